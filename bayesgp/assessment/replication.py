"""`replicate`: simulated data sets for predictive checks."""

from collections.abc import Callable

import numpy as np
import xarray as xr

from bayesgp._checks import check_choice, check_count
from bayesgp._parallel.run import Run, blas_threads
from bayesgp._types import Array
from bayesgp.assessment.cross_validation import left_out
from bayesgp.fits.ensemble import MAX_JOINT_ROWS, covariance_root
from bayesgp.fits.fit import Fit, require_fit
from bayesgp.fits.inference_data import by_row, named_draws
from bayesgp.model.tracing.prior_draws import draw_prior


def replicate(
    fit: Fit,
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
    fit : Fit
    kind : str
        - "prior": hyperparameters from their priors, then a new function and noise. *Do the priors allow
          data like mine?*
        - "new-function": fitted hyperparameters, with a new function and noise. *Is my data a typical draw
          of the fitted GP, in roughness, range and shape?*
        - "same-function": the fitted function, with new noise. *Does the noise model fit?* It uses each row
          twice, so a flexible model passes easily.
        - "loo": each row from its prediction by all other rows, with hyperparameters that have not seen it.
          *Are predictions of new rows calibrated?* Rows are drawn separately, so use pointwise checks only.
          A point fit is cross-fitted for this, as in `loo`.
    draws : int, default 500
    seed, progressbar, cores
        As for `fit`.

    Returns
    -------
    xarray.DataTree
        With ``observed_data`` and ``posterior_predictive`` or, for "prior", ``prior`` and
        ``prior_predictive``. ``constant_data`` holds the inputs.
    """
    require_fit(fit)
    check_choice("kind", kind, ("prior", *_FROM_POSTERIOR))
    check_count("draws", draws)
    data, name = fit.process.data, fit.observed
    if kind != "loo" and len(data.y) > MAX_JOINT_ROWS:
        raise ValueError(f"Joint replicates are limited to {MAX_JOINT_ROWS:,} rows. Use kind='loo'.")
    run = Run.checked(seed, cores, "replicate" if progressbar else None)
    observed = by_row(name, data.y.copy(), data)
    inputs = xr.DataArray(data.X, {"row": observed["row"], "column": data.encoder.terms}, ("row", "column"))
    groups = {"observed_data": observed, "constant_data": inputs.copy().to_dataset(name="X")}
    with blas_threads(fit.process.seconds, run.cores):
        if kind == "prior":
            u = draw_prior(fit.model, fit.estimate.problem.prior, draws, run.rng("prior draws"))
            groups["prior"] = named_draws(fit.model, fit.estimate.problem, u[None])
            groups["prior_predictive"] = by_row(name, _from_prior(fit, u, run)[None], data)
        else:
            groups["posterior_predictive"] = by_row(name, _FROM_POSTERIOR[kind](fit, draws, run)[None], data)
    return xr.DataTree.from_dict(groups)


def _from_prior(fit: Fit, u: Array, run: Run) -> Array:
    process, prior = fit.process, fit.estimate.problem.prior
    z = run.rng("replicates").normal(size=(len(u), 1, len(process.data.y)))
    return np.concatenate(
        [process.simulate(prior.theta(point), part) for point, part in zip(u, z, strict=True)]
    )


def _by_draw(fit: Fit, draws: int, run: Run, simulate: Callable[[Array, Array], Array]) -> Array:
    """Call ``simulate(θ, z)`` once per distinct draw of θ, with a row of normal numbers per replicate."""
    theta, rng = np.concatenate(fit.theta), run.rng("replicates")
    picks = np.linspace(0, len(theta) - 1, draws).round().astype(int)
    out = np.empty((draws, len(fit.process.data.y)))
    for pick in np.unique(picks):
        out[picks == pick] = simulate(theta[pick], rng.normal(size=((picks == pick).sum(), out.shape[1])))
    return out


def _new_function(fit: Fit, draws: int, run: Run) -> Array:
    return _by_draw(fit, draws, run, fit.process.simulate)


def _same_function(fit: Fit, draws: int, run: Run) -> Array:
    process, rng = fit.process, run.rng("replicated noise")

    def simulate(theta: Array, z: Array) -> Array:
        function, setting = process.condition(theta).function, process.setting(theta)
        covariance = function.covariance(process.X) + process.nugget * np.eye(len(process.X))
        f = setting.mean + function.predict(process.X)[0] + z @ covariance_root(covariance).T
        return setting.placed.draw(f, rng)

    return _by_draw(fit, draws, run, simulate)


def _leave_one_out(fit: Fit, draws: int, run: Run) -> Array:
    return left_out(fit, run).draw(draws, run.rng("replicates"))


_FROM_POSTERIOR = {"new-function": _new_function, "same-function": _same_function, "loo": _leave_one_out}
