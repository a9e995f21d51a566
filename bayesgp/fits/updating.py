"""New rows without a new search, for `Fit.update`."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesgp._parallel.run import Run, blas_threads
from bayesgp._text import listing
from bayesgp.data.labels import as_text, group_levels
from bayesgp.data.training import Training
from bayesgp.methods.base import DrawTerms, Estimate
from bayesgp.methods.batches import terms_at
from bayesgp.methods.importance import effective_size, resample_chains
from bayesgp.methods.table import estimate
from bayesgp.model.assembly import known_noise
from bayesgp.model.numeric.longer import Longer
from bayesgp.model.reading import longer_of, with_rows
from bayesgp.optimize.objective import Objective

if TYPE_CHECKING:
    from bayesgp.fits.fit import Fit

#: This many distinct draws put a prediction within a tenth of the spread that the hyperparameters cause.
_ENOUGH = 100
_AGAIN = "Build the model on all rows, and fit it."


def updated(fit: Fit, X: Any, y: Any, noise: Any, censored: Any) -> Fit:
    """Do the work of `Predictor.update`."""
    if (integrated := fit.estimate.problem.integrated) and integrated.tied_to_rows:
        raise ValueError(f"update cannot add rows to the model's {listing(integrated.names)}. {_AGAIN}")
    data, run = _joined(fit, X, y, censored), Run(fit.seed)
    own = earlier.own if (earlier := longer_of(fit.model)) else len(fit.process.X)
    longer = Longer(data, _per_row(fit, X, noise, data), own)
    posed = replace(fit.posed, process=longer.extend(fit.posed.process))
    process = longer.extend(fit.process)
    kernel, inputs, residual, variance = process.arguments(fit.theta[0, 0])
    posed.process.solver.check(kernel, *inputs.shape)
    with blas_threads(process.seconds):
        # A basis from the earlier rows would miss the new ones. One that was optimized is an estimate too.
        solver = process.solver
        solver = (
            solver
            if solver.free.size
            else solver.prepare(kernel, inputs, residual, variance, run.rng("solver"))
        )
    found = replace(fit.estimate, problem=posed.with_solver(solver), terms=None, optima=[])
    if not fit.is_point:
        found = _reweighted(found, fit.draw_terms, run) or estimate(posed, fit.method, fit.options, run)
    model = with_rows(fit.model, longer)
    searched = (fit.searched or len(fit.process.X)) if fit.is_point else None
    return replace(fit, model=model, solver=posed.process.solver, estimate=found, cache={}, searched=searched)


def _joined(fit: Fit, X: Any, y: Any, censored: Any) -> Training:
    """Check the new rows, and put them below the training rows."""
    data, new = fit.process.data, fit.ensemble.rows(X)
    frame, (_, known), levels = new.frame(fit.process), new.encode(fit.process), {}
    for column in (column for column in data.encoder.inputs if column.levels):
        cells = frame[column.name].dropna()
        fresh = group_levels(cells[~as_text(cells).isin(column.levels)])
        if set(fresh).intersection(column.unseen):
            raise ValueError(f"No training row had {listing(fresh)} in column {column.name!r}. {_AGAIN}")
        levels[column.name] = column.levels + fresh
    encoder, labels = data.encoder.with_groups(levels), new.labels
    values = fit.ensemble.read_target(X, np.atleast_1d(y) if np.isscalar(y) else y)
    sides = fit.ensemble.read_sides(X, censored)
    bounds = np.r_[data.bounds, np.zeros(len(values)) if sides is None else sides]
    numbered = data.labels if data.complete is None else data.complete.index
    if numbered.dtype.kind == labels.dtype.kind == "i" and labels.isin(numbered).any():
        labels = pd.RangeIndex(len(labels)) + numbered.max() + 1
    gaps = np.isnan(matrix := encoder.encode(frame))
    if (first := gaps.any(axis=0) & ~np.isnan(data.as_given).any(axis=0)).any():
        names = listing(dict.fromkeys(encoder.names[j] for j in encoder.owner[first]))
        raise ValueError(f"No training row lacked {names}, so the fit cannot weigh one that does. {_AGAIN}")
    return replace(
        data,
        X=np.vstack([data.X, data.imputer.fill(matrix) if gaps.any() else matrix]),
        gaps=None if data.gaps is None else np.vstack([data.gaps, gaps]),
        y=np.r_[data.y, values],
        encoder=encoder,
        labels=data.labels.append(labels),
        known=None if known is None else np.r_[data.known, known],
        complete=None if data.complete is None else pd.concat([data.complete, pd.Series(True, labels)]),
        censored=bounds if bounds.any() else None,
    )


def _per_row(fit: Fit, X: Any, noise: Any, data: Training) -> dict[str, Any]:
    """Lengthen the slots that have a value for each row."""
    process, count = fit.process, len(fit.process.X)
    found = {name: process.slots[i].value for name, i in process.places.items() if process.is_per_row(name)}
    if noise is not None and ("noise" not in found or "noise" in process.functions):
        raise ValueError("This model has its own noise for new rows, so leave out noise=.")
    if list(found) == ["mean"] and process.data.outputs is not None:
        return {}
    for name, values in found.items():
        if process.places[name] in process.learned:
            raise ValueError(f"update cannot extend a {name} that the model computes for each row. {_AGAIN}")
        if name in process.functions:
            more = process.functions[name](data.encoder.indicators(data.X[count:]), fit.estimate.u[0, 0])
        elif name == "noise" and noise is not None:
            more = known_noise(noise, X, fit.ensemble.rows(X).labels)
        else:
            fix = "Pass noise=<their standard deviations>." if name == "noise" else _AGAIN
            raise ValueError(f"This model has a {name} per row, and lacks that of the new rows. {fix}")
        found[name] = np.r_[values, np.broadcast_to(more, len(data.y) - count)]
    return found


def _reweighted(found: Estimate, before: DrawTerms, run: Run) -> Estimate | None:
    """Resample the draws by how well each predicted the new rows. Return None if too few are left."""
    problem = found.problem
    if not found.u.size:
        return found
    with blas_threads(problem.seconds):
        terms = terms_at(Objective(problem), found.u, run)
    picks = resample_chains(
        before.nle - terms.nle, found.u.shape[1], run.rng("update", len(problem.process.X))
    )
    # Counting the repeats counts what earlier updates have cost too.
    left = effective_size(np.log(np.unique(np.concatenate(found.u[picks]), axis=0, return_counts=True)[1]))
    if left < min(_ENOUGH, terms.nle.size / 4):
        return None
    return replace(
        found,
        u=found.u[picks],
        terms=DrawTerms(*(each[picks] for each in terms)),
        sample_stats={name: values[picks] for name, values in found.sample_stats.items()},
        diagnostics={key: min(v, left) if key == "ess" else v for key, v in found.diagnostics.items()},
    )
