"""`contrast`: the expected y under one setting of some inputs, against another."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayesgp._checks import check_choice, check_fraction
from bayesgp._text import listing
from bayesgp._types import Array, Index
from bayesgp.averaging.stack import Fitted, require_fitted
from bayesgp.explain.averages import Rows
from bayesgp.explain.inference import DRAWS, for_inference
from bayesgp.explain.inputs import Inputs
from bayesgp.explain.members import Member, conditioned, mixture, thinned
from bayesgp.explain.population import NEW_LEVEL, Population
from bayesgp.fits.ensemble import Ensemble, covariance_root, is_plug_in
from bayesgp.fits.predictive import Predictive
from bayesgp.model.numeric.process import Process

#: By an input's name, its value in each training row.
type Setting = Mapping[str, pd.Series]
#: This many drawn functions put an interval's ends within a thirtieth of a standard deviation.
_FUNCTIONS = 4000
#: The most rows to average over, in closed form and by draws, and the most from which those are chosen.
_ROWS, _POOL = (1000, 300), 20_000


def contrast(
    fit: Fitted,
    a: Mapping[Hashable, Any],
    b: Mapping[Hashable, Any],
    scale: str = "difference",
    prob: float = 0.9,
) -> pd.Series:
    """Compare the expected y under two settings, averaged over the training rows' other inputs.

    The interval is meant for reporting. It allows for the hyperparameters' uncertainty in a point fit too,
    and does not let a learned lengthscale shrink the effect away. So a weak effect can be larger here than
    `predict` and `effects` have it.

    Parameters
    ----------
    fit : Fit or Stack
    a, b : mapping from column label to value
        Such as ``{"treatment": "drug"}`` and ``{"treatment": "placebo"}``. Under each, the inputs that it
        does not name keep their values. With `kernels.Group`, the average is over all levels that there
        could be, unless the group is named.
    scale : {"difference", "ratio"}, default "difference"
        Of the two averages, in y's units. For two classes, these are the risk difference and risk ratio.
    prob : float, default 0.9
        The probability between ``lower`` and ``upper``, with equal tails.

    Returns
    -------
    pandas.Series
        ``mean``, ``lower``, ``upper``, and ``p_positive``, the probability that `a` gives more than `b`.
        A ratio's ``mean`` is that of the two posterior means.
    """
    check_choice("scale", scale, ("difference", "ratio"))
    check_fraction("prob", prob)
    inputs = Inputs(require_fitted(fit).ensemble)
    if fit.process.likelihood.nominal:
        raise ValueError("contrast needs one function. For classes, effects(slope=True) gives differences.")
    settings = _setting(inputs, a, "a"), _setting(inputs, b, "b")
    if not (names := {*settings[0], *settings[1]}):
        raise ValueError("a and b set no input. Name one, as in contrast(fit, {'dose': 2}, {'dose': 1}).")
    mean, found = difference(
        for_inference(fit, inputs.spellings(names), together=True), settings, scale == "ratio"
    )
    table = summarized(found, prob, none=float(scale == "ratio")).assign(mean=mean)
    return table.drop(columns="sd").iloc[0].rename(scale)


def _setting(inputs: Inputs, given: Any, label: str) -> Setting:
    if not isinstance(given, Mapping | pd.Series):
        raise TypeError(f"{label} must map inputs to values, as in {{'dose': 2}}, not be {given!r}.")
    found = {inputs.find(key): value for key, value in given.items()}
    for name, value in found.items():
        if pd.api.types.is_list_like(value) or pd.isna(value):
            raise ValueError(f"{label} must give {name!r} one value, not {value!r}.")
        column = inputs.column(name)
        code = column.encode(pd.Series([value], [label]), "Give a finite value.")[0, 0]
        if column.kind == "group" and code not in range(len(column.levels)):
            raise ValueError(
                f"{name!r} has no level {value!r}, but {listing(column.levels)}. For the average over all "
                f"levels that there could be, leave {name!r} out."
            )
    return {name: pd.Series(value, range(len(inputs.data.y))) for name, value in found.items()}


def summarized(found: Predictive, prob: float, none: float = 0.0) -> pd.DataFrame:
    """Tabulate the posteriors of some effects; `none` is the value that means no effect."""
    (mean, sd), ends = found.moments(), [found.quantile((1 + side * prob) / 2) for side in (-1, 1)]
    chance = found.above(np.full(len(mean), none))
    return pd.DataFrame({"mean": mean, "sd": sd, "lower": ends[0], "upper": ends[1], "p_positive": chance})


def difference(
    ensemble: Ensemble, settings: tuple[Setting, Setting], ratio: bool = False
) -> tuple[float, Predictive]:
    """Return the posterior mean and the distribution of the first setting's average against the second's."""
    inputs, rng = Inputs(ensemble), np.random.default_rng(0)
    placed = {process: _placed(inputs, process, settings) for process in ensemble.members}
    rows = _rows(ensemble, {process: ends for process, (ends, _) in placed.items()})
    points, training = 2 * len(rows.positions), len(inputs.data.y)
    work = 5e7 * max(process.seconds for process in ensemble.members) + 4 * points * (training + points)
    means, parts = np.zeros(2), list[Any]()
    for member in conditioned(thinned(ensemble, 4 * work, *DRAWS)):
        ends, pooled = placed[member.process]
        if pooled:
            # A difference of f does not depend on its level.
            free = (ratio or not member.linear) and is_plug_in(ensemble.members[member.process])
            member = Population(member, pooled, free)
        A, B = ends[:, rows.positions]
        mean = np.array([member.predicted(X, rows.positions) @ rows.weights for X in (A, B)])
        means += member.weight * mean
        if member.linear and not ratio:
            parts.append([[member.weight, mean[0] - mean[1], _variance(member, [A, B], rows, [1, -1])]])
            continue
        count = 2 * max(round(_FUNCTIONS * member.weight / 2), 10)
        a, b = _drawn(member, A, B, rows, mean, count, rng)
        parts.append(np.c_[np.full(count, member.weight / count), a / b if ratio else a - b, np.zeros(count)])
        parts[-1][ratio & (b <= 0), 1] = np.nan
    weights, centers, variances = np.vstack(parts).T
    if weights[np.isnan(centers)].sum() > 0.01:
        raise ValueError("The expected y under b may be zero or less, so no ratio exists. Use a difference.")
    found = mixture(weights, np.c_[np.nan_to_num(centers, nan=np.nanmax(centers))], np.c_[variances])
    return means[0] / means[1] if ratio else means[0] - means[1], found


def _placed(
    inputs: Inputs, process: Process, settings: tuple[Setting, Setting]
) -> tuple[Array, tuple[int, ...]]:
    """Return a member's training rows under each setting, and the columns of the groups that neither sets."""
    ends, pooled = np.array([process.data.plausible] * 2), process.data.encoder.coded.copy()
    for X, setting in zip(ends, settings, strict=True):
        for name, values in setting.items():
            columns = inputs.columns(process, name)
            X[:, columns], pooled[columns] = inputs.encode(process, name, values), False
    ends[..., pooled] = NEW_LEVEL
    return ends, tuple(np.flatnonzero(pooled).tolist())


def _rows(ensemble: Ensemble, ends: Mapping[Process, Array]) -> Rows:
    """Choose the rows to average over: all, or some that are spread evenly over both predictions."""
    count, most = len(ensemble.components[0].process.X), _ROWS[any(not p.likelihood.linear for p in ends)]
    chosen: Index = np.arange(count)
    if count > most:
        member = next(conditioned(Ensemble([max(ensemble.components, key=lambda each: each.weight)])))
        pool = np.random.default_rng(0).permutation(count)[:_POOL]
        a, b = (member.expectation(X, pool)(member.center(X)[None])[0] for X in ends[member.process][:, pool])
        order = pool[np.lexsort((b, np.argsort(np.argsort(a - b)) * most // (3 * len(pool))))]
        chosen = order[((np.arange(most) + 0.5) * len(order) / most).astype(int)]
    return Rows(chosen, np.full(len(chosen), 1 / len(chosen)))


def _variance(member: Member, ends: list[Array], rows: Rows, signs: list[int]) -> float:
    """Return the posterior variance of a signed sum of the averages of f."""
    X, inverse = np.unique(np.vstack(ends), axis=0, return_inverse=True)
    sums = [(member.process.inputs(X), np.bincount(inverse, np.outer(signs, rows.weights).ravel()))]
    return max(member.band_gp.sums(sums, member.band_kernel)[1][0], 0.0)


def _drawn(
    member: Member, A: Array, B: Array, rows: Rows, mean: Array, count: int, rng: np.random.Generator
) -> Array:
    """Draw the two averages jointly, by setting and draw."""

    def normal(size: int) -> Array:
        half = rng.normal(size=(count // 2, size))
        return np.vstack([half, -half])

    if member.linear:
        b, apart = _variance(member, [B], rows, [1]), _variance(member, [A, B], rows, [1, -1])
        shared = (_variance(member, [A], rows, [1]) - b - apart) / 2
        errors = normal(2) @ covariance_root(np.array([[apart, shared], [shared, b]])).T
        return np.array([mean[0] + errors.sum(axis=1), mean[1] + errors[:, 1]])
    X, inverse = np.unique(np.vstack([A, B]), axis=0, return_inverse=True)
    center, root = member.joint(X)
    f = (center + normal(len(X)) @ root.T)[:, inverse]
    expected = member.expectation(X[inverse], np.tile(rows.positions, 2))(f)
    return (expected.reshape(count, 2, -1) @ rows.weights).T
