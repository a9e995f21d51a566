"""`importance`: Sobol' indices of the fitted function."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import qmc

from bayesgp._checks import check_fraction
from bayesgp._types import Array
from bayesgp.averaging.stack import Fitted, require_fitted
from bayesgp.explain.classes import drawn_chances
from bayesgp.explain.dependence import partners
from bayesgp.explain.inputs import Inputs
from bayesgp.explain.members import WORK, Member, conditioned, thinned
from bayesgp.fits.ensemble import Ensemble
from bayesgp.model.numeric.process import Process

#: The least number of draws of the hyperparameters, and how many functions are drawn in all.
_DRAWS, _FUNCTIONS = 12, 2000
#: The pairs of points at which a function is drawn.
_PAIRS = 128
#: The sample falls into this many balanced blocks, whose scatter measures the integration's error.
_BLOCKS = 8


def importance(fit: Fitted, *, prob: float = 0.9) -> pd.DataFrame:
    """Share out the variance of the fitted function among the inputs.

    The function is the ``mean`` of ``predict``, so it is in y's units and includes the model's mean. The
    inputs vary independently, each over its training values; an exposure is held at its median. For
    unordered classes, the variances of their probabilities are summed.

    Parameters
    ----------
    fit : Fit or the result of `stack`
    prob : float, default 0.9
        The probability between ``lower`` and ``upper``.

    Returns
    -------
    pandas.DataFrame
        By input, largest ``total`` first. ``main`` is the share that the input explains alone, and ``total``
        adds its interactions. ``lower`` and ``upper`` bound ``total`` over the posterior of the function and
        the hyperparameters. ``correlated_with`` is empty, or names the inputs that move so closely with this
        one that the data cannot tell their shares apart.
    """
    check_fraction("prob", prob)
    ensemble = require_fitted(fit).ensemble
    inputs, rng = Inputs(ensemble), np.random.default_rng(0)
    width, rows = len(inputs.names), len(inputs.data.y)
    per_point = (width + 2) * (rows + 50) * (1 if all(p.likelihood.linear for p in ensemble.members) else 3)
    power = np.log2(WORK / 2 / per_point / min(len(ensemble.components), _DRAWS))
    pairs = _Pairs(inputs, int(np.clip(power, 9, 13)), rng)
    ensemble = thinned(ensemble, pairs.count * per_point + 6 * _PAIRS * width * (rows + 2 * _PAIRS), _DRAWS)
    fitted, totals, weights = np.zeros(()), [], []
    for member in conditioned(ensemble):
        own = pairs.evaluate(member.process, member.predicted)
        fitted = fitted + member.weight * own
        count = max(round(_FUNCTIONS * member.weight), 20)
        totals.append(_drawn_totals(member, pairs, own, count, rng))
        weights.append(np.full(count, member.weight / count))

    main, total = _shares(fitted)
    error = _shares(fitted.reshape(width + 2, _BLOCKS, -1))[1].std(axis=1, ddof=1) / np.sqrt(_BLOCKS)
    draws = np.hstack(totals)
    draws += error[:, None] * rng.normal(size=draws.shape[1])
    levels = (1 - prob) / 2, (1 + prob) / 2
    lower, upper = np.quantile(draws, levels, axis=1, weights=np.concatenate(weights), method="inverted_cdf")
    total = total.clip(0, 1)
    columns = {
        "main": main.clip(0, total),
        "total": total,
        # The fitted function is smoother than any draw, so its share can lie beyond theirs.
        "lower": lower.clip(0, total),
        "upper": upper.clip(total, 1),
        "correlated_with": [", ".join(names) for names in partners(inputs).values()],
    }
    table = pd.DataFrame(columns, index=pd.Index(inputs.names, name="input"))
    table.attrs["prob"] = prob
    return table.sort_values("total", ascending=False, kind="stable")


def totals(ensemble: Ensemble, inputs: Inputs, draws: int = 4) -> pd.Series:
    """Return rough total shares, which are enough to rank the inputs."""
    pairs, members = (
        _Pairs(inputs, 9, np.random.default_rng(0)),
        conditioned(thinned(ensemble, WORK, draws, draws)),
    )
    fitted: Any = sum(member.weight * pairs.evaluate(member.process, member.predicted) for member in members)
    return pd.Series(_shares(fitted)[1], index=inputs.names)


class _Pairs:
    """Two quasi-random samples A and B, where each input is taken from a training row of its own."""

    def __init__(self, inputs: Inputs, power: int, rng: np.random.Generator) -> None:
        self._inputs, self.count, width = inputs, 2**power, len(inputs.names)
        ranks = (qmc.Sobol(2 * width, rng=rng).random_base2(power).T * len(inputs.data.y)).astype(int)
        self._rows = {
            name: np.argsort(inputs.numbers(name), kind="stable")[ranks[2 * j : 2 * j + 2]]
            for j, name in enumerate(inputs.names)
        }

    def evaluate(
        self, process: Process, function: Callable[[Array], Array], part: slice = slice(None)
    ) -> Array:
        """Return a function at A, at B, and at A with each input in turn from B, by point and class."""
        (A, B), places = self.matrices(process, part), self.places(process)
        values = [function(A), function(B)]
        values += [function(swapped(A, B, at)) if len(at) else values[0] for at in places]
        # Classes go end to end with the points, which sums their variances.
        return np.reshape(values, (len(values), -1))

    def places(self, process: Process) -> list[np.ndarray]:
        """Return each input's matrix columns."""
        return [self._inputs.columns(process, name) for name in self._rows]

    def matrices(self, process: Process, part: slice) -> Array:
        """Return part of A and B, as a member encodes them."""
        both = np.empty((2, len(range(self.count)[part]), process.data.X.shape[1]))
        for rows, at in zip(self._rows.values(), self.places(process), strict=True):
            both[:, :, at] = process.data.plausible[:, at][rows[:, part]]
        return both


def swapped(A: Array, B: Array, columns: np.ndarray) -> Array:
    """Return A with some columns from B."""
    mixed = A.copy()
    mixed[:, columns] = B[:, columns]
    return mixed


def _ratio(part: Array, whole: Array) -> Array:
    return np.divide(part, whole, out=np.zeros(np.broadcast(part, whole).shape), where=whole > 0)


def _shares(values: Array) -> tuple[Array, Array]:
    """Return the main and total shares, from `_Pairs.evaluate`.

    Only differences enter, so the level of y does not; both are exact for an unused input and a sole one.
    """
    a, b, mixed = values[0], values[1], values[2:]
    twice = np.mean((b - a) ** 2, axis=-1)
    twice = np.where(twice > (1e-14 * np.abs(a).max()) ** 2, twice, 0.0)
    main = np.mean((mixed - a) * (2 * b - a - mixed), axis=-1)
    return _ratio(main, twice), _ratio(np.mean((mixed - a) ** 2, axis=-1), twice)


def _drawn_totals(member: Member, pairs: _Pairs, own: Array, count: int, rng: np.random.Generator) -> Array:
    """Return the total shares of functions drawn from one GP, by input and draw.

    A joint draw affords few points. So each is compared with the GP's mean at those points, and the
    difference is added to the mean's share at all points, `own`.
    """

    def share(f: Array) -> Array:
        f = f.reshape(len(f), 2 * _PAIRS, -1)
        return _ratio(np.mean((f[:, :_PAIRS] - f[:, _PAIRS:]) ** 2, axis=1).sum(1), 2 * f.var(axis=1).sum(1))

    first = _PAIRS * rng.integers(pairs.count // _PAIRS)
    part, z = slice(first, first + _PAIRS), rng.normal(size=(count, 2 * _PAIRS))
    (A, B), totals = pairs.matrices(member.process, part), np.repeat(_shares(own)[1][:, None], count, axis=1)
    for j, at in enumerate(pairs.places(member.process)):
        if 0 < len(at) < A.shape[1]:
            X = np.vstack([A, swapped(A, B, at)])
            if member.process.likelihood.nominal:
                drawn = drawn_chances(member, X, count, int(rng.integers(2**31)))
            else:
                mean, root = member.joint(X)
                drawn = member.expectation(X)(mean + z @ root.T)
            totals[j] += share(drawn) - share(own.reshape(len(own), pairs.count, -1)[None, [0, 2 + j], part])
    return totals
