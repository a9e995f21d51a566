"""`GPRegressor` and `GPClassifier`: `gp_model` and `fit` behind scikit-learn's interface."""

from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from bayesgp._types import Array
from bayesgp.averaging.either import fit_table
from bayesgp.data.response import holds_words
from bayesgp.data.tables import as_column, as_frame, require_complete, to_pandas
from bayesgp.fits.predictor import Predictor
from bayesgp.kernels.base import Kernel
from bayesgp.likelihoods.base import Likelihood
from bayesgp.likelihoods.binomial import Bernoulli
from bayesgp.likelihoods.choose import choose_likelihood
from bayesgp.model.priors.base import Prior
from bayesgp.solvers.base import Solver


class _Estimator(BaseEstimator):
    fit_: Any

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = bool(self.missing)
        return tags

    def _validated(self, *data: Any, **options: Any) -> Any:
        return validate_data(self, *data, ensure_all_finite="allow-nan" if self.missing else True, **options)

    def _training(self, X: Any, y: Any) -> tuple[Any, pd.Series]:
        if not _is_table(X) or y is None:
            X, y = self._validated(X, y, ensure_min_samples=2)
            return X, pd.Series(y)
        X, y = validate_data(self, to_pandas(X), skip_check_array=True), to_pandas(y)
        y = y if isinstance(y, pd.Series) else column_or_1d(y, warn=True)
        # By position, whatever the indexes say: a step of a pipeline may have reset that of X.
        return X, as_column(y, "y", None, X.index)

    def _fit(self, X: Any, y: Any, **more: Any) -> Predictor:
        model = {name: getattr(self, name) for name in ("kernel", "ard", "prior", "mean", "missing")} | more
        options = {"seed": _as_seed(self.random_state), "progressbar": False, "cores": self.cores}
        return fit_table(X, y, model, self.method, **options | (self.options or {}))

    def _checked(self, X: Any) -> Any:
        check_is_fitted(self, "fit_")
        if not _is_table(X):
            return self._validated(X, reset=False)
        X = validate_data(self, to_pandas(X), reset=False, skip_check_array=True)
        if hasattr(self, "feature_names_in_"):
            return X
        # Fitted without names, so columns go by position, as scikit-learn has just warned.
        encoder = self.fit_.process.data.encoder
        return as_frame(X)[0].set_axis([column.name for column in encoder.columns], axis=1)


class GPRegressor(RegressorMixin, _Estimator):
    """Gaussian-process regression with hyperpriors, as a scikit-learn estimator. It needs no scaler.

    Parameters
    ----------
    kernel, ard, prior, mean, solver, likelihood, transform, missing
        As for `gp_model`, and ``kernel="auto"`` uses `auto`. For classes, use `GPClassifier`.
    noise : float or "varying", optional
        A known standard deviation of the noise, or one learned as a function. Default: one learned value.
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
    fit_ : Fit or Stack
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
        noise: float | str | None = None,
        mean: str | float = "constant",
        solver: str | Solver = "auto",
        likelihood: str | Likelihood = "gaussian",
        transform: str | None = None,
        missing: str | None = None,
        method: str = "map",
        options: dict[str, Any] | None = None,
        random_state: Any = 0,
        cores: int | None = 1,
    ) -> None:
        self.kernel, self.ard, self.prior = kernel, ard, prior
        self.noise, self.mean, self.solver = noise, mean, solver
        self.likelihood, self.transform, self.missing = likelihood, transform, missing
        self.method, self.options, self.random_state, self.cores = method, options, random_state, cores

    # scikit-learn takes whatever has the attribute `transform` for a transformer, so that one is write-only.
    transform = property(fset=lambda self, value: vars(self).update(transform=value))

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the parameters by name. This is the only way to read ``transform``."""
        return {name: vars(self)[name] for name in self._get_param_names()}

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
        X, y = self._training(X, y)
        if choose_likelihood(self.likelihood).classifies or holds_words(y):
            raise ValueError("GPRegressor predicts numbers, not classes. Use bg.GPClassifier.")
        noise = self.noise.to_numpy() if isinstance(self.noise, pd.Series) else self.noise
        names = ("solver", "likelihood", "transform")
        self.fit_ = self._fit(X, y, noise=noise, **{name: vars(self)[name] for name in names})
        return self

    def predict(self, X: Any, return_std: bool = False) -> Array | tuple[Array, Array]:
        """Predict the expected y at new inputs.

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
        # Noise moves the mean only under a transform, so otherwise a noise per row need not be known.
        noisy = return_std or vars(self)["transform"] is not None or not np.asarray(self.noise).ndim
        mean, sd = _moments(self.fit_, X, bool(noisy))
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


class GPClassifier(ClassifierMixin, _Estimator):
    """Gaussian-process classification with hyperpriors, as a scikit-learn estimator. It needs no scaler.

    Two classes get the likelihood "bernoulli", and more "categorical".

    Parameters
    ----------
    kernel, ard, prior, mean, missing
        As for `gp_model`, and ``kernel="auto"`` uses `auto`.
    link : {"probit", "logit"}, default "probit"
        For two classes, as for `likelihoods.Bernoulli`.
    method, options, random_state, cores
        As for `GPRegressor`.

    Attributes
    ----------
    classes_ : ndarray
        The labels in sorted order, which is that of the probabilities.
    fit_ : Fit or Stack
        For `diagnose`, `loo`, `effects` and the rest.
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
        mean: str | float = "constant",
        link: str = "probit",
        missing: str | None = None,
        method: str = "map",
        options: dict[str, Any] | None = None,
        random_state: Any = 0,
        cores: int | None = 1,
    ) -> None:
        self.kernel, self.ard, self.prior = kernel, ard, prior
        self.mean, self.link, self.missing = mean, link, missing
        self.method, self.options, self.random_state, self.cores = method, options, random_state, cores

    def fit(self, X: Any, y: Any) -> Self:
        """Build the model and fit it.

        Parameters
        ----------
        X : array_like or table of shape (rows, inputs)
            A table may have text, categorical and date columns.
        y : array_like of shape (rows,)
            Text, booleans, whole numbers or categories.

        Returns
        -------
        GPClassifier
        """
        X, y = self._training(X, y)
        y = require_complete(y.infer_objects(), "y", "Drop those rows.")
        check_classification_targets(np.asarray(y))
        classes, codes = np.unique(y, return_inverse=True)
        # scikit-learn's metrics assume sorted order, even for an ordered categorical.
        labels = pd.Series(pd.Categorical.from_codes(codes, classes, ordered=True), y.index, name=y.name)
        two = Bernoulli(self.link)
        self.fit_ = self._fit(X, labels, likelihood="categorical" if len(classes) > 2 else two)
        self.classes_ = classes
        return self

    def predict_proba(self, X: Any) -> Array:
        """Predict the probability of each class, averaged over the uncertain function.

        Parameters
        ----------
        X : array_like or table of shape (rows, inputs)

        Returns
        -------
        ndarray of shape (rows, classes)
        """
        X = self._checked(X)
        chances = _moments(self.fit_, X, True)[0]
        return chances if chances.ndim > 1 else np.c_[1 - chances, chances]

    def predict(self, X: Any) -> np.ndarray:
        """Predict the most probable class.

        Parameters
        ----------
        X : array_like or table of shape (rows, inputs)

        Returns
        -------
        ndarray of shape (rows,)
        """
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]


def _moments(fitted: Predictor, X: Any, noise: bool) -> Array:
    return np.hstack([mixture.moments() for _, mixture in fitted.ensemble.predictives(X, noise)])


def _as_seed(random_state: Any) -> Any:
    if isinstance(random_state, int | np.integer | np.random.Generator):
        return random_state
    return check_random_state(random_state).randint(2**31 - 1)


def _is_table(X: Any) -> bool:
    return hasattr(X, "columns")
