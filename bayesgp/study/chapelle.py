"""Chapelle's (2005) step function: the evidence against leave-one-out when the kernel is wrong."""

import numpy as np
import pandas as pd
import xarray as xr
from scipy import linalg

from bayesgp._checks import check_count
from bayesgp._parallel.run import Report, Run, blas_threads
from bayesgp._types import Array
from bayesgp.fits.fitting import fit
from bayesgp.kernels import SE
from bayesgp.model.assembly import criteria
from bayesgp.model.gp_model import gp_model
from bayesgp.solvers.base import CRITERIA

#: As in the slides.
ROWS, NOISE_VARIANCE = 100, 0.01
TARGETS = ("step", "control")
#: The control is drawn from the GP with this a and θ, which are near those fitted to the step.
CONTROL = 1.0, 200.0
#: Multiples of the evidence's θ. The middle one is 1.
FACTORS = 2.0 ** (np.arange(-20, 21) / 20)
#: Where the true error is measured.
GRID = (np.arange(500) + 0.5) / 500


def step_function(
    *, replications: int = 100, seed: int = 0, cores: int | None = None, progressbar: bool = True
) -> xr.Dataset:
    """Run the toy experiment of Chapelle's "Some thoughts about Gaussian Processes" (2005), and a control.

    Each replication draws 100 points uniformly on [0, 1], with noise of variance 0.01, and fits
    a exp(−θ (x − x′)²) + σ²δ with mean zero by the evidence. With a and σ fixed, each criterion then picks
    θ from 41 values in [θ/2, 2θ]. The target "step" goes from −1 to 1 at x = 0.5, which is our reading of
    the slides. The target "control" is drawn from the GP with a = 1 and θ = 200.

    Parameters
    ----------
    replications : int, default 100
    seed : int, default 0
    cores : int, optional
        The most processor cores to use. Default: all.
    progressbar : bool, default True

    Returns
    -------
    xarray.Dataset
        By ``target`` and ``replication``: the evidence's ``a``, ``theta`` and ``noise_variance``; ``nle``,
        ``nlp_loo``, ``mse_loo`` and ``true_mse`` at each ``factor`` of θ; by ``criterion``, the ``chosen``
        factor and the ``ratio`` of its true MSE to the best in the interval; the data ``x`` and ``y``; and,
        along ``grid``, the ``truth`` and the evidence's ``prediction``.
    """
    check_count("replications", replications)
    run = Run.checked(seed, cores, "step function" if progressbar else None)
    items = [(run.seed, target, index) for target in TARGETS for index in range(replications)]
    found = run.map(_replicate, items, seconds=0.2)
    nested = [found[:replications], found[replications:]]
    results = xr.combine_nested(nested, ["target", "replication"], data_vars="all", join="exact")
    results = results.assign_coords(target=list(TARGETS), replication=range(replications))
    results = results.assign_attrs(seed=run.seed)
    chosen = results[list(CRITERIA)].to_dataarray("criterion").idxmin("factor").transpose(..., "criterion")
    true_mse = results["true_mse"]
    return results.assign(
        chosen=chosen,
        ratio=true_mse.sel(factor=chosen, drop=True).reset_coords(drop=True) / true_mse.min("factor"),
    )


def _kernel(a: float, theta: float) -> SE:
    return SE(lengthscale=(2 * theta) ** -0.5, amplitude=a**0.5)


def _draw(target: str, rng: np.random.Generator) -> tuple[Array, Array, Array]:
    """Return x, y, and the function on the grid."""
    points = np.r_[rng.uniform(size=ROWS), GRID]
    noise = rng.normal(scale=NOISE_VARIANCE**0.5, size=ROWS)
    if target == "step":
        f = np.where(points < 0.5, -1.0, 1.0)
    else:
        covariance = _kernel(*CONTROL)(points) + 1e-9 * np.eye(len(points))
        f = rng.multivariate_normal(np.zeros(len(points)), covariance, method="cholesky")
    return points[:ROWS], f[:ROWS] + noise, f[ROWS:]


def _replicate(item: tuple[int, str, int], report: Report) -> xr.Dataset:
    seed, target, index = item
    with blas_threads(0.0):
        x, y, truth = _draw(target, np.random.default_rng([seed, index]))
        fitted = fit(gp_model(x, y, kernel="se", mean=0.0), "ml", seed=seed, progressbar=False, cores=1)
        amplitude, lengthscale, noise = (
            fitted.posterior[name].item() for name in ("amplitude", "lengthscale", "noise")
        )
        a, theta = amplitude**2, 0.5 / lengthscale**2
        kernels = [_kernel(a, theta * factor) for factor in FACTORS]
        curves = [criteria(x, y, kernel=kernel, noise=noise) for kernel in kernels]
        means = np.array([k(GRID, x) @ linalg.solve(k(x) + noise**2 * np.eye(ROWS), y) for k in kernels])
    return xr.Dataset(
        {
            "a": a,
            "theta": theta,
            "noise_variance": noise**2,
            **{name: ("factor", [curve[name] for curve in curves]) for name in CRITERIA},
            "true_mse": ("factor", ((means - truth) ** 2).mean(axis=1)),
            "x": ("row", x),
            "y": ("row", y),
            "truth": ("grid", truth),
            "prediction": ("grid", means[len(FACTORS) // 2]),
        },
        {"factor": FACTORS, "grid": GRID},
    )


def summarize(results: xr.Dataset) -> pd.DataFrame:
    """Tabulate the ratios by target and criterion, with each one's paired difference from the evidence's."""
    ratio = results["ratio"]
    gap, root = ratio - ratio.sel(criterion="nle", drop=True), results.sizes["replication"] ** 0.5
    table = {
        "mean ratio": ratio.mean("replication"),
        "se": ratio.std("replication", ddof=1) / root,
        "median ratio": ratio.median("replication"),
        "minus evidence": gap.mean("replication"),
        "se of that": gap.std("replication", ddof=1) / root,
    }
    return xr.Dataset(table).to_dataframe(dim_order=["target", "criterion"])
