"""`select`: which inputs a fit can do without."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, product
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logsumexp

from bayesgp._checks import check_count
from bayesgp._parallel.notice import Notice
from bayesgp._parallel.run import Report, Run, blas_threads
from bayesgp._types import Array, Index
from bayesgp.assessment.cross_validation import refitter
from bayesgp.assessment.held_out import score_members
from bayesgp.assessment.units import DEFAULT_FOLDS, find_units, split
from bayesgp.assessment.verdict import Entry, gap_error
from bayesgp.averaging.stack import Fitted, Stack, require_fitted
from bayesgp.explain.inputs import Inputs
from bayesgp.explain.projection import Projection
from bayesgp.fits.ensemble import Component, Ensemble
from bayesgp.methods.procedure import Member, Procedure
from bayesgp.solvers.choose import AUTO_EXACT_ROWS
from bayesgp.solvers.exact import Exact

#: A gap in elpd under this is too small to matter, whatever its error (Sivula et al., 2020).
SMALL_GAP = 4.0
# A fold needs means, not tails: so many draws are made, and so many of them are projected.
_BRIEF: dict[str, dict[str, Any]] = {"nuts": {"chains": 1, "draws": 100}, "laplace": {"draws": 200}}
_PROJECTED = 20
# Dropping an input seldom makes another cheaper to drop, so only this many of the cheapest are priced again.
_RIVALS = 6
# A member this light moves a row's log density by about a hundredth.
_LIGHT = 0.01


def select(
    fit: Fitted,
    groups: Any = None,
    *,
    folds: int = DEFAULT_FOLDS,
    progressbar: bool = True,
    cores: int | None = None,
) -> pd.DataFrame:
    """Find the fewest inputs that predict as well as all of them, by projecting the fit on subsets.

    The inputs are dropped one at a time, always the one whose loss leaves a GP nearest to the fit. To score
    the subsets, the fit and that search are both repeated without each fold.

    Parameters
    ----------
    fit : Fit or Stack
        Of up to 5,000 rows.
    groups : array_like of shape (rows,), optional
        As for `loo`: the inputs are then judged by how they predict new groups.
    folds : int, default 10
    progressbar, cores
        As for `fit`.

    Returns
    -------
    pandas.DataFrame
        By input, in order of entry. A column of categories is one input.

        - ``elpd_diff``, ``dse``: the fair elpd of this many inputs less that of the whole fit, and its error.
        - ``keep``: marks the fewest that come within 4 nats, or one error, of the best number. That may be
          none, whose ``elpd_diff`` and ``dse`` are in ``attrs["no inputs"]``.
        - ``frequency``: the share of folds whose own search put the input among that many. A kept input
          that is low here has a substitute.
    """
    ensemble, data = require_fitted(fit).ensemble, fit.process.data
    check_count("folds", folds, least=2)
    if fit.process.likelihood.nominal:
        raise ValueError(
            "select needs one function. For classes, use importance, or one class against the rest."
        )
    _require_projectable(ensemble)
    run = Run.checked(fit.seed, cores, "select" if progressbar else None, Notice("select", "folds=5"))
    names, units = Inputs(ensemble).names, find_units(data.labels, groups)[0]
    held = [[units[i] for i in part] for part in split(units, folds)]
    if len(data.y) - max(sum(map(len, part)) for part in held) < 2:
        raise ValueError("Leaving out a fold leaves fewer than 2 rows to fit. Use more groups or rows.")
    procedure, members = _procedure(fit), _members(fit)
    # A step of the search takes about 20 gradients.
    seconds = procedure.seconds + 20 * len(names) * sum(member.whole.seconds for member in members)
    task = partial(_search_without, procedure, members, names)
    (order, _), *found = run.map(task, [[], *held], seconds)

    scores = np.hstack([each for _, each in found])
    whole, prefixes = scores[0], scores[:0:-1]
    best = prefixes[prefixes.sum(axis=1).argmax()]
    size = next(
        k
        for k, p in enumerate(prefixes)
        if np.sum(best - p) <= max(SMALL_GAP, gap_error(Entry(p), Entry(best)))
    )
    # With every input there is nothing to project.
    none, *gaps = [
        (float(np.sum(p - whole)), gap_error(Entry(p), Entry(whole))) for p in (*prefixes[:-1], whole)
    ]
    table = pd.DataFrame(gaps, pd.Index(order, name="input"), ["elpd_diff", "dse"])
    table["keep"] = np.arange(len(order)) < size
    table["frequency"] = [np.mean([name in own[:size] for own, _ in found]) for name in order]
    table.attrs["no inputs"] = dict(zip(("elpd_diff", "dse"), none, strict=True))
    return table


def _require_projectable(ensemble: Ensemble) -> None:
    for process, (first, *_) in ensemble.members.items():
        if len(process.X) > AUTO_EXACT_ROWS:
            raise ValueError(f"select takes up to {AUTO_EXACT_ROWS:,} rows. Fit a sample of them for it.")
        process.require(["loo"], "select", "Use importance")
        # Slopes that are integrated out are part of the kernel, and leave a constant behind.
        if set(process.functions) - {"mean"} or np.ptp(process.setting(first.theta).mean):
            raise ValueError(
                "select cannot take an input out of a mean or noise that the model computes row by row, so "
                "fit the models with and without it, and use compare."
            )


@dataclass(frozen=True, eq=False)
class _Mixed:
    """Several procedures, with fixed weights."""

    parts: Sequence[tuple[float, Procedure]]
    seconds: float

    def __call__(self, rows: Index) -> list[Member]:
        return [m._replace(weight=m.weight * weight) for weight, each in self.parts for m in each(rows)]


def _procedure(fitted: Fitted) -> Procedure:
    """Return what repeats a fit on fewer rows."""
    if not isinstance(fitted, Stack):
        refit = refitter(fitted)
        if not (brief := _BRIEF.get(refit.method)):
            return refit
        # Warming up takes about twice as long as so few draws.
        share = 3 * brief["draws"] / np.prod(fitted.estimate.u.shape[:2])
        return replace(refit, options=refit.options | brief, seconds=float(share * refit.seconds))
    if fitted.procedure:
        return fitted.procedure
    parts = [(weight, _procedure(fitted.fits[str(name)])) for name, weight in fitted.used.items()]
    return _Mixed(parts, sum(each.seconds for _, each in parts))


def _members(fitted: Fitted, weight: float = 1.0) -> list[Member]:
    if isinstance(fitted, Stack):
        return [
            m for name, own in fitted.used.items() for m in _members(fitted.fits[str(name)], weight * own)
        ]
    return [Member(weight, fitted.process, fitted.estimate)]


def _project(member: Member, rows: Index) -> Projection:
    fitted, u = member.fitted, np.concatenate(member.fitted.u)
    theta = np.array([fitted.problem.prior.theta(point) for point in u])
    # A parameter of either sign may have mirrored modes, and no median that means anything.
    center = np.where((theta > 0).all(axis=0), np.median(theta, axis=0), theta[-1])
    process = replace(fitted.on(member.whole), solver=Exact())
    return Projection(process, rows, theta[:: -(-len(theta) // _PROJECTED)], center)


class _Submodel:
    """The projections of a mixture's members, which all keep the same inputs."""

    def __init__(self, members: Sequence[Member], rows: Index) -> None:
        members = [member for member in members if member.weight >= _LIGHT / len(members)]
        weights = np.array([member.weight for member in members])
        self._weights, self._projections = weights / weights.sum(), [_project(m, rows) for m in members]
        inputs = Inputs(Ensemble([Component(m.weight, m.whole, np.empty(0), np.empty(0)) for m in members]))
        self._owners = [np.full(member.whole.X.shape[1], None) for member in members]
        for (member, owners), name in product(zip(members, self._owners, strict=True), inputs.names):
            owners[inputs.columns(member.whole, name)] = name

    def _each(self, kept: Collection[str]) -> Iterator[tuple[Projection, np.ndarray]]:
        marks = (np.array([name in kept for name in owners]) for owners in self._owners)
        return zip(self._projections, marks, strict=True)

    def divergence(self, kept: Collection[str]) -> float:
        return self._weights @ [projection.divergence(at) for projection, at in self._each(kept)]

    def eliminate(self, names: list[str]) -> Iterator[list[str]]:
        """Drop the inputs one at a time. Yield those that are left, from all to none, once tuned to them."""
        prices = dict.fromkeys(names, 0.0)
        while True:
            for projection, at in self._each(kept := list(prices)):
                projection.tune(at)
            yield kept
            if not kept:
                return
            rivals = kept if kept == names else sorted(kept, key=prices.__getitem__)[:_RIVALS]
            now = self.divergence(kept)
            prices |= {name: self.divergence(set(kept) - {name}) - now for name in rivals}
            del prices[min(rivals, key=prices.__getitem__)]

    def score(self, kept: Collection[str], units: list[Index]) -> Array:
        """Return each unit's log density given all other rows."""
        rows, posteriors = np.concatenate(units), [each.posterior(at) for each, at in self._each(kept)]
        grouped = len(rows) > len(units)
        found = [p.leave_groups_out(units) if grouped else p.cavities().log_density[rows] for p in posteriors]
        return logsumexp(found, axis=0, b=self._weights[:, None])


def _search_without(
    procedure: Procedure, members: Sequence[Member], names: list[str], units: list[Index], report: Report
) -> tuple[list[str], Array]:
    """Order the inputs without some units. Score those by the whole fit, and by all to none of the inputs."""
    rows, scores, subsets = np.arange(len(members[0].whole.X)), [], []
    if units:
        members = procedure(rows := np.setdiff1d(rows, np.concatenate(units)))
        scores.append(score_members(members, units).log_density)
    with blas_threads(0.0):
        submodel = _Submodel(members, rows)
        for kept in submodel.eliminate(names):
            subsets.append(kept)
            scores += [submodel.score(kept, units)] if units else []
            report(len(subsets) / (len(names) + 1))
    return list(dict.fromkeys(chain(*reversed(subsets)))), np.array(scores)
