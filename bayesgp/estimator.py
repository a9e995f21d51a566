"""`GPRegressor`: `gp_model` and `fit` behind scikit-learn's interface."""

from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from bayesgp._types import Array
from bayesgp.data.tables import as_frame
from bayesgp.kernels.base import Kernel
from bayesgp.model.gp_model import gp_model
from bayesgp.model.priors.base import Prior
from bayesgp.results.fit import record_of
from bayesgp.results.fitting import fit
from bayesgp.results.predictor import ensemble_of
from bayesgp.solvers.base import Solver


class GPRegressor(RegressorMixin, BaseEstimator):
    """Gaussian-process regression with hyperpriors, as a scikit-learn estimator. It needs no scaler.

    Parameters
    ----------
    kernel, ard, prior, mean, solver
        As for `gp_model`.
    noise : float, optional
        A known standard deviation of the noise. Default: learned.
    method : str, default "map"
        As for `fit`. "nuts" predicts better on few rows, and takes longer.
    options : dict, optional
        Further arguments of `fit`, such as ``{"draws": 500}`` or ``{"starts": 8}``.
    random_state : int, RandomState or None, default 0
        The seed, under scikit-learn's name.
    cores : int or None, default 1
        As for `fit`. One, because cross-validation and searches run fits side by side.

    Attributes
    ----------
    fit_ : Fit
        For `diagnose`, `loo`, `plots` and the rest.
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        If `X` had column names.
    """

    def __init__(
        self,
        kernel: str | Kernel = "matern52",
        *,
        ard: bool = True,
        prior: str | Prior = "shrinkage",
        noise: float | None = None,
        mean: str | float = "constant",
        solver: str | Solver = "auto",
        method: str = "map",
        options: dict[str, Any] | None = None,
        random_state: Any = 0,
        cores: int | None = 1,
    ) -> None:
        self.kernel, self.ard, self.prior = kernel, ard, prior
        self.noise, self.mean, self.solver = noise, mean, solver
        self.method, self.options, self.random_state, self.cores = method, options, random_state, cores

    def fit(self, X: Any, y: Any) -> Self:
        """Build the model and fit it.

        Parameters
        ----------
        X : array_like or table of shape (rows, inputs)
            A table may have text, categorical and date columns.
        y : array_like of shape (rows,)

        Returns
        -------
        GPRegressor
        """
        if _is_table(X) and y is not None:
            validate_data(self, X, skip_check_array=True)
            y = y if isinstance(y, pd.Series) else column_or_1d(y, warn=True)
        else:
            X, y = validate_data(self, X, y, y_numeric=True, ensure_min_samples=2)
        names = ("kernel", "ard", "prior", "noise", "mean", "solver")
        model = gp_model(X, y, **{name: getattr(self, name) for name in names})
        seed = _as_seed(self.random_state)
        options = {"seed": seed, "progressbar": False, "cores": self.cores} | (self.options or {})
        self.fit_ = fit(model, self.method, **options)
        return self

    def predict(self, X: Any, return_std: bool = False) -> Array | tuple[Array, Array]:
        """Predict at new inputs.

        Parameters
        ----------
        X : array_like or table of shape (rows, inputs)
        return_std : bool, default False
            Whether to return the standard deviation of a new observation too, noise included.

        Returns
        -------
        mean : ndarray of shape (rows,)
        std : ndarray of shape (rows,)
            Only with `return_std`.
        """
        X = self._checked(X)
        chunks = ensemble_of(self.fit_).predictives(X, bool(return_std))
        mean, sd = np.hstack([mixture.moments() for _, mixture in chunks])
        return (mean, sd) if return_std else mean

    def sample_y(self, X: Any, n_samples: int = 1, random_state: Any = 0) -> Array:
        """Draw functions from the posterior, without noise.

        Parameters
        ----------
        X : array_like or table of shape (rows, inputs)
        n_samples : int, default 1
        random_state : int, RandomState or None, default 0

        Returns
        -------
        ndarray of shape (rows, n_samples)
        """
        X = self._checked(X)
        return self.fit_.sample_functions(X, draws=n_samples, seed=_as_seed(random_state)).values.T

    def _checked(self, X: Any) -> Any:
        check_is_fitted(self, "fit_")
        checked = validate_data(self, X, reset=False, skip_check_array=_is_table(X))
        if not _is_table(X) or hasattr(self, "feature_names_in_"):
            return checked
        # Fitted without names, so columns go by position, as scikit-learn has just warned.
        return as_frame(X)[0].set_axis(
            [c.name for c in record_of(self.fit_).process.data.encoder.columns], axis=1
        )


def _as_seed(random_state: Any) -> Any:
    if isinstance(random_state, int | np.integer | np.random.Generator):
        return random_state
    return check_random_state(random_state).randint(2**31 - 1)


def _is_table(X: Any) -> bool:
    return hasattr(X, "columns")
