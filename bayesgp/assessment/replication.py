"""`replicate`: simulated data sets for predictive checks."""

import numpy as np
import pymc as pm
import xarray as xr

from bayesgp._checks import check_choice, check_count
from bayesgp._parallel.run import Run, blas_threads
from bayesgp._types import Array
from bayesgp.assessment.schemes import LeaveOut
from bayesgp.fits.ensemble import MAX_JOINT_ROWS, covariance_root
from bayesgp.fits.fit import Fit, require_fit
from bayesgp.fits.inference_data import by_row, labelled, named_draws, readable
from bayesgp.model.numeric.problem import Problem
from bayesgp.model.numeric.process import Process
from bayesgp.model.reading import read_model
from bayesgp.model.reduction.vectors import with_student_t_scales
from bayesgp.model.tracing.prior_draws import draw_prior


def replicate(
    fit: Fit | pm.Model,
    kind: str,
    *,
    draws: int = 500,
    seed: int | None = None,
    progressbar: bool = True,
    cores: int | None = None,
) -> xr.DataTree:
    """Simulate data sets at the training inputs, for ArviZ's predictive-check plots.

    Parameters
    ----------
    fit : Fit or pymc.Model
        A model will do for "prior".
    kind : str
        - "prior": hyperparameters from their priors, then a new function and noise. *Do the priors allow
          data like mine?*
        - "new-function": fitted hyperparameters, with a new function and noise. *Is my data a typical draw
          of the fitted GP, in roughness, range and shape?*
        - "same-function": the fitted function, with new noise. *Does the noise model fit?* It uses each row
          twice, so a flexible model passes easily.
        - "loo": each row from its prediction by all other rows, with hyperparameters that have not seen it.
          *Are predictions of new rows calibrated?* Rows are drawn separately, so use pointwise checks only,
          such as ``az.plot_loo_pit``. A point fit is cross-fitted for this, as in `loo`.
    draws : int, default 500
    seed, progressbar, cores
        As for `fit`.

    Returns
    -------
    xarray.DataTree
        With ``observed_data`` and ``posterior_predictive`` or, for "prior", ``prior`` and
        ``prior_predictive``. ``constant_data`` holds the inputs. For "loo" the draws are already fair, so
        ``log_likelihood`` repeats each row's elpd, and ArviZ's ``loo_`` functions weigh them equally.
        Draws are never censored. If rows are lower bounds, and none an upper one, ``constant_data`` marks the
        others with 1 under y's name, which ``az.plot_ppc_censored`` reads.
    """
    check_choice("kind", kind, ("prior", "new-function", "same-function", "loo"))
    check_count("draws", draws)
    if isinstance(fit, pm.Model) and kind != "prior":
        raise TypeError(f"Only kind='prior' takes a model. For {kind!r}, pass bg.fit(model).")
    problem = read_model(fit) if isinstance(fit, pm.Model) else require_fit(fit).estimate.problem
    process = problem.process
    data, name = process.data, process.observed
    if kind != "loo" and len(data.y) > MAX_JOINT_ROWS:
        raise ValueError(
            f"Joint replicates are limited to {MAX_JOINT_ROWS:,} rows. Use fewer, or a fit's kind='loo'."
        )
    run = Run.checked(seed, cores, "replicate" if progressbar else None)
    observed = by_row(name, data.y.copy(), data)
    inputs = xr.DataArray(data.X, {"row": observed["row"], "column": data.encoder.terms}, ("row", "column"))
    groups = {"observed_data": observed, "constant_data": inputs.copy().to_dataset(name="X")}
    # ArviZ takes every marked row for a lower bound.
    if data.censored is not None and data.censored.min() >= 0:
        groups["constant_data"][name] = observed[name].copy(data=1 - np.abs(data.censored))
    rng = run.rng("replicates")
    with blas_threads(process.seconds, run.cores):
        if kind == "prior":
            model = fit.model if isinstance(fit, Fit) else fit
            u, groups["prior"] = from_prior(model, problem, draws, run.rng("prior draws"))
            y = [process.simulate(problem.prior.theta(at), rng.normal(size=len(data.y))) for at in u]
        elif kind == "loo":
            fair = LeaveOut(fit, None, None, False).score(fit, run)
            assert fair.predictive is not None
            y = list(fair.predictive.draw(draws, rng))
            # ArviZ refuses weights that are exactly equal, and counts chains in the posterior.
            log_likelihood = fair.elpd + np.linspace(0, 1e-6, draws)[:, None]
            groups["log_likelihood"] = by_row(name, log_likelihood[None], data)
            groups["posterior"] = groups["log_likelihood"].drop_dims("row")
        else:
            theta = np.concatenate(fit.theta)
            picks = np.unique(np.linspace(0, len(theta) - 1, draws).round().astype(int), return_counts=True)
            y = [_simulate(process, kind, theta[i], count, rng) for i, count in zip(*picks, strict=True)]
    group = "prior_predictive" if kind == "prior" else "posterior_predictive"
    groups[group] = by_row(name, np.vstack(y)[None], data)
    return xr.DataTree.from_dict(groups)


def from_prior(
    model: pm.Model, problem: Problem, draws: int, rng: np.random.Generator
) -> tuple[Array, xr.Dataset]:
    """Draw u from its prior, and the variables that a user reads, the integrated ones too."""
    u = draw_prior(with_student_t_scales(model), problem.prior, draws, rng)
    named = named_draws(model, problem, u[None])
    if problem.integrated:
        weights = rng.normal(size=(draws, problem.integrated.size))
        reports = [list(map(problem.integrated.report, weights, u))]
        named = named.merge(
            readable(labelled(model, problem, reports, problem.integrated.reported), model, problem)
        )
    return u, named


def _simulate(process: Process, kind: str, theta: Array, count: int, rng: np.random.Generator) -> Array:
    """Draw several data sets at one value of the hyperparameters."""
    z, posterior = rng.normal(size=(count, len(process.X))), process.condition(theta)
    if kind == "new-function":
        return process.simulate(theta, z, posterior)
    function, setting = posterior.function, process.setting(theta)
    covariance = function.covariance(process.X) + setting.nugget * np.eye(len(process.X))
    f = setting.mean + function.mean(process.X) + z @ covariance_root(covariance).T
    return setting.placed.draw(f, rng)
