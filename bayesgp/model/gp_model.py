"""`gp_model`: a ready-made model with priors relative to the data."""

from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
import pymc as pm

from bayesgp import kernels
from bayesgp._checks import check_choice
from bayesgp._slots import is_symbolic
from bayesgp.data.reading import training_set
from bayesgp.kernels.base import Kernel
from bayesgp.likelihoods.base import Likelihood
from bayesgp.likelihoods.choose import choose_likelihood
from bayesgp.model import priors
from bayesgp.model.assembly import known_noise, require_kernel
from bayesgp.model.builder import build
from bayesgp.model.linear_inputs import linear_names
from bayesgp.model.priors.base import Prior
from bayesgp.model.reduction.pymc_kernels import as_kernel, is_pymc_kernel
from bayesgp.solvers.base import Solver


def gp_model(
    X: Any,
    y: Any,
    *,
    kernel: str | Kernel = "matern52",
    ard: bool = True,
    prior: str | Prior = "shrinkage",
    override: Mapping[str, Any] | None = None,
    noise: Any = None,
    mean: str | float = "constant",
    solver: str | Solver = "auto",
    dropna: bool = False,
    likelihood: str | Likelihood = "gaussian",
    transform: str | None = None,
    warp_inputs: bool | Literal["log"] = False,
    event: Any = None,
    censored: Any = None,
    linear: Any = None,
    missing: str | None = None,
) -> pm.Model:
    """Build a GP model with hyperpriors relative to the data.

    The priors are set as if y and each column were standardized. The model's variables, and everything
    computed from it, are in your units and carry your column names.

    Parameters
    ----------
    X : array_like or table of shape (rows, inputs) or (rows,)
        NumPy, pandas, polars or xarray. Text and categorical columns are one-hot encoded, with one
        lengthscale per column. Dates and periods become days. Constant columns are ignored, with a warning.
        A column that a `kernels.Group` names holds labels, of any number.
    y : array_like of shape (rows,)
    kernel : str or Kernel, default "matern52"
        "se", "matern12", "matern32", "matern52", "matern" (ν learned), "rq", "poly2", or a kernel object.
        Its unset parameters get priors; numbers stay fixed, in your units. A `pm.gp.cov` object works too,
        with unnamed distributions for the parameters to learn.
    ard : bool, default True
        Whether each input has a lengthscale of its own. If not, all are one multiple of their column's
        standard deviation.
    prior : str or Prior, default "shrinkage"
        "shrinkage", "weak", "sparse", "ridge", "pc", or an object from `priors`.
    override : mapping, optional
        From a hyperparameter's name to its prior in your units, such as
        ``{"noise": pm.HalfNormal.dist(0.1)}``.
    noise : float, array_like or "varying", optional
        A known standard deviation of Gaussian noise, one or per row. "varying" learns it as a smooth function
        of the inputs, shrunk towards a constant. Default: one learned value.
    mean : {"constant", "linear"} or float, default "constant"
        The average of y, or under a link or censoring a learned intercept; an intercept and a slope for each
        column, which are integrated out; or a number.
    solver : str or solver object, default "auto"
        "exact", "state-space", "vecchia", "sparse", "cg", or an object from `solvers`. "auto" is exact for a
        series and up to 5,000 rows, and approximates beyond; the fit's summary names the solver.
    dropna : bool, default False
        Whether to drop rows with missing or infinite cells, rather than refuse them.
    likelihood : str or likelihood object, default "gaussian"
        "gaussian", "student-t", "bernoulli", "poisson", "negative-binomial", "zero-inflated", "gamma",
        "hurdle", "beta", "ordinal", "categorical", or an object from `likelihoods`, whose unset parameters
        get priors.
    transform : {"log", "logit", "box-cox"}, optional
        Fit Gaussian noise to this transform of y; "box-cox" learns a power between 0 and 2. The amplitude,
        noise and mean are on the transformed scale. Predictions and densities are in y's own units.
    warp_inputs : bool or "log", default False
        For skewed inputs. With "log" the model sees each column that has a long upper tail through the
        shifted logarithm that makes it symmetric, and with True every column through the Yeo-Johnson power
        that makes it most nearly normal. A column keeps its mean and standard deviation; lengthscales and
        slopes refer to the warped column. Dates, and columns that have a period, are left as they are.
    event : label, optional
        Of two classes, the one whose probability is predicted. Default: the later in sorted order, or in the
        order of an ordered categorical.
    censored : array_like of shape (rows,), optional
        True or "right" where y is only a lower bound, as for a subject who is still alive; "left" where it is
        only an upper bound, such as a detection limit; False or "none" elsewhere. Predictions are of y
        itself, uncensored.
    linear : list of column labels, optional
        Inputs that act only through a slope, or for a category an offset per level; `Fit.coefficients` has
        them. The kernel leaves them out, except where it multiplies a `kernels.Group`, as for random slopes.
    missing : {"impute"}, optional
        Keep the rows that lack inputs, at fitting and at prediction. A missing cell is estimated from the
        other inputs, anew in each fold. A training row then counts for less, by a learned ``gap_noise``, and
        a prediction averages over the cell's plausible values. y, dates, exposures and the labels of a
        `kernels.Group` or `kernels.Coregion` are never imputed; `dropna` drops the rows that lack those.

    Returns
    -------
    pymc.Model
        With the observed variable "y".
    """
    if isinstance(kernel, str):
        check_choice("kernel", kernel, kernels._NAMED)
        kernel = kernels._NAMED[kernel]
    own = None if is_pymc_kernel(kernel) else require_kernel(kernel)
    prior = as_prior(prior)
    if not isinstance(ard, bool | np.bool_):
        raise TypeError(f"ard must be True or False, not {ard!r}.")
    if not isinstance(warp_inputs, bool | np.bool_) and str(warp_inputs) != "log":
        raise TypeError(f"warp_inputs must be True or False, or 'log', not {warp_inputs!r}.")
    if missing is not None:
        check_choice("missing", missing, ("impute",))
    if isinstance(mean, str):
        check_choice("mean", mean, ("constant", "linear"))
    elif is_symbolic(mean) or np.ndim(mean) or callable(mean) or not np.isfinite(mean):
        raise ValueError(
            "mean must be 'constant', 'linear' or a finite number. For other means, use bg.Marginal."
        )

    chosen = choose_likelihood(likelihood, transform, noise)
    if callable(noise) and not is_symbolic(noise):
        raise TypeError("gp_model takes noise='varying'. For a noise function of your own, use bg.Marginal.")

    reading = {"dropna": bool(dropna), "event": event, "censored": censored, "impute": bool(missing)}
    data = training_set(X, y, own, chosen, drop_constant=True, **reading)
    if noise is not None and not isinstance(noise, str):
        single = is_symbolic(noise) or np.size(noise) == 1
        noise = known_noise(noise if single else data.per_row(noise, "noise", X), None, data.labels)
    options = {
        "ard": bool(ard),
        "override": dict(override or {}),
        "noise": noise,
        "mean": mean,
        "solver": solver,
        "likelihood": likelihood,
        "transform": transform,
        "warp_inputs": warp_inputs if isinstance(warp_inputs, str) else bool(warp_inputs),
    }
    if names := linear_names(linear, data.encoder):
        options["linear"] = names
    return build(data, kernel=own or as_kernel(kernel, data), prior=prior, **options)


def as_prior(prior: str | Prior) -> Prior:
    """Look a prior up by name."""
    if isinstance(prior, Prior):
        return prior
    if is_symbolic(prior) or isinstance(prior, Mapping):
        raise TypeError("To set one hyperparameter's prior, pass override={name: distribution}, not prior=.")
    check_choice("prior", prior, priors._NAMED)
    return priors._NAMED[prior]()
