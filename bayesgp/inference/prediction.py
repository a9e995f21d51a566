"""Predicting from a mixture of GPs: the draws of one fit, or of several stacked fits."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from scipy.optimize.elementwise import find_root
from scipy.special import logsumexp, ndtr, ndtri

from bayesgp._checks import check_count, check_fraction
from bayesgp._types import Array
from bayesgp.data.tables import per_row
from bayesgp.inference.running import as_seed, blas_threads
from bayesgp.model.assembly import known_noise
from bayesgp.model.process import Process
from bayesgp.solvers.base import Conditioned, log_normal

#: How many draws of a fit enter its predictions. More would change them by far less than their sd.
PREDICTIVE_DRAWS = 500
MAX_JOINT_ROWS = 10_000
_CELLS = 4_000_000
#: A row is far outside the data if an input is beyond its training range by this share of that range.
_MARGIN = 0.25


@dataclass(frozen=True, eq=False)
class Component:
    """One GP of a mixture."""

    weight: float
    process: Process
    theta: Array
    u: Array
    #: Whether to keep the factorization between calls; too large for hundreds of draws.
    keep: bool = False

    @cached_property
    def _kept(self) -> Conditioned:
        return self.process.condition_function(self.theta)

    def condition(self) -> Conditioned:
        """Factorize, or reuse the factorization."""
        return self._kept if self.keep else self.process.condition_function(self.theta)

    def noise(self) -> float:
        """Return the noise of a new row."""
        noise = self.process.new_noise(self.theta)
        if np.ndim(noise):
            raise ValueError(
                "This model has a noise per row, so a noisy prediction needs that of the new rows. Pass "
                "noise=<their standard deviations>, or noise=False to predict the function alone."
            )
        return float(noise)

    def moments(self, X: Array) -> tuple[Array, Array]:
        """Return the function's mean and variance at encoded inputs."""
        process, conditioned = self.process, self.condition()
        step = max(_CELLS // 4 // len(process.data.y), 256)
        parts = [conditioned.predict(X[i : i + step] - process.origin) for i in range(0, len(X), step)]
        mean, variance = (np.concatenate(part) for part in zip(*parts, strict=True))
        return mean + process.mean_at(X, self.theta, self.u), variance

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in self.__dict__.items() if name != "_kept"}


class Mixture(NamedTuple):
    """Normal components, in rows, for each of several test points, in columns."""

    weights: Array
    means: Array
    variances: Array

    def moments(self) -> tuple[Array, Array]:
        """Return the mean and standard deviation."""
        mean = self.weights @ self.means
        return mean, np.sqrt(self.weights @ (self.variances + (self.means - mean) ** 2))

    def cdf(self, y: Array, columns: Any = slice(None)) -> Array:
        """Return the probability below `y`."""
        sd = np.sqrt(np.maximum(self.variances[:, columns], 1e-300))
        return self.weights @ ndtr((y - self.means[:, columns]) / sd)

    def log_density(self, y: Array) -> Array:
        """Return the log density at `y`."""
        densities = log_normal(y - self.means, np.maximum(self.variances, 1e-300))
        return logsumexp(densities, b=self.weights[:, None], axis=0)

    def quantile(self, level: float) -> Array:
        """Return a quantile of the mixture itself, not of a normal fitted to it."""
        each = self.means + ndtri(level) * np.sqrt(self.variances)
        low, width = each.min(axis=0), np.ptp(each, axis=0)
        if len(each) == 1:
            return low
        # It lies between the components' quantiles.
        found = find_root(
            lambda t, at: self.cdf(low[at] + t * width[at], at) - level,
            (0.0, 1.0),
            args=(np.arange(len(low)),),
            tolerances={"fatol": 1e-10, "xatol": 1e-12},
        )
        return low + width * np.where(found.success, found.x, 0.5)


class Predictor(ABC):
    """The predictions of a weighted mixture of GPs."""

    @property
    @abstractmethod
    def _components(self) -> list[Component]: ...

    def _encode(self, X: Any) -> tuple[pd.Index, Callable[[Process, slice], Array]]:
        """Check new inputs for every model in the mixture; return their labels and an encoder of chunks."""
        encoders = dict.fromkeys(component.process.data.encoder for component in self._components)
        frames = {id(encoder): encoder.match(X) for encoder in encoders}
        labels = next(iter(frames.values())).index
        if not len(labels):
            raise ValueError("X has no rows to predict at.")
        last: dict[str, Any] = {}

        def encode(process: Process, rows: slice) -> Array:
            encoder = process.data.encoder
            if last.get("key") != (id(encoder), rows):
                frame = frames[id(encoder)] if id(encoder) in frames else encoder.match(X)
                last.update(key=(id(encoder), rows), matrix=encoder.encode(frame.iloc[rows]))
            return last["matrix"]

        return labels, encode

    def _mixtures(self, X: Any, noise: Any) -> tuple[pd.Index, Iterator[tuple[slice, Mixture]]]:
        """Return the rows' labels, and the predictive mixture in chunks of bounded size."""
        components = self._components
        labels, encode = self._encode(X)
        if isinstance(noise, bool | np.bool_):
            sd = np.array([[component.noise() if noise else 0.0] for component in components])
        else:
            sd = np.reshape(known_noise(noise, X, labels), (1, -1))
        added = np.broadcast_to(sd**2, (len(components), len(labels)))
        weights = np.array([component.weight for component in components])
        process = components[0].process
        step = max(_CELLS // max(len(components), process.data.X.shape[1], 16), 256)

        def chunks() -> Iterator[tuple[slice, Mixture]]:
            for start in range(0, len(labels), step):
                rows = slice(start, start + step)
                with blas_threads(process.solver.seconds(*process.data.X.shape)):
                    moments = np.array([c.moments(encode(c.process, rows)) for c in components])
                yield rows, Mixture(weights, moments[:, 0], moments[:, 1] + added[:, rows])

        return labels, chunks()

    def predict(self, X: Any, noise: Any = True, *, prob: float = 0.9) -> xr.Dataset:
        """Predict at new inputs.

        Parameters
        ----------
        X : array_like or table
            Columns are matched by name if it has names, else by position.
        noise : bool, float or array_like, default True
            True predicts a new observation, False the function alone. Numbers are the noise's standard
            deviation at the new rows, which a model with a noise per row needs.
        prob : float, default 0.9
            The probability between ``lower`` and ``upper``, with equal tails.

        Returns
        -------
        xarray.Dataset
            ``mean``, ``sd``, ``lower`` and ``upper`` of the mixture over draws, along ``row``. The
            attribute ``outside`` holds the positions in `X` of rows with an input beyond its training range
            by over a quarter of that range. No check vouches for the prediction there.
        """
        check_fraction("prob", prob)
        labels, chunks = self._mixtures(X, noise)
        out = np.empty((4, len(labels)))
        for rows, mixture in chunks:
            out[:, rows] = (
                *mixture.moments(),
                mixture.quantile((1 - prob) / 2),
                mixture.quantile((1 + prob) / 2),
            )
        variables = {
            name: ("row", values) for name, values in zip(("mean", "sd", "lower", "upper"), out, strict=True)
        }
        # A variable or a coordinate would add a column to every caller's to_dataframe().
        attrs = {"prob": prob, "outside": np.flatnonzero(self._outside(X))}
        return xr.Dataset(variables, coords={"row": row_coordinate(labels)}, attrs=attrs)

    def _outside(self, X: Any) -> np.ndarray:
        """Mark the rows that are far outside the data of any model in the mixture."""
        labels, encode = self._encode(X)
        outside = np.zeros(len(labels), dtype=bool)
        for process in dict.fromkeys(component.process for component in self._components):
            low, high = process.data.X.min(axis=0), process.data.X.max(axis=0)
            margin, step = _MARGIN * (high - low), max(_CELLS // len(low), 256)
            for rows in (slice(start, start + step) for start in range(0, len(labels), step)):
                new = encode(process, rows)
                outside[rows] |= ((new < low - margin) | (new > high + margin)).any(axis=1)
        return outside

    def score(self, X: Any, y: Any, noise: Any = True, *, prob: float = 0.9) -> dict[str, float]:
        """Score the predictions on held-out rows.

        Parameters
        ----------
        X, noise, prob
            As for `predict`.
        y : array_like of shape (rows,)

        Returns
        -------
        dict
            ``mse`` and ``nlpd`` (negative log predictive density), both per row, and ``coverage``, the
            share of rows inside the central interval of probability `prob`.
        """
        check_fraction("prob", prob)
        error, log_density, level = self._held_out(X, y, noise)
        return {
            "mse": float(np.mean(error**2)),
            "nlpd": -float(log_density.mean()),
            "coverage": float(np.mean(np.abs(level - 0.5) <= prob / 2)),
        }

    def _held_out(self, X: Any, y: Any, noise: Any = True) -> Array:
        """Return each row's error, log predictive density and predictive CDF."""
        labels, chunks = self._mixtures(X, noise)
        y = per_row(y, "y", X, labels)
        out = np.empty((3, len(y)))
        for rows, mixture in chunks:
            out[:, rows] = y[rows] - mixture.moments()[0], mixture.log_density(y[rows]), mixture.cdf(y[rows])
        return out

    def sample_functions(self, X: Any, *, draws: int = 100, seed: int | None = None) -> xr.DataArray:
        """Draw whole functions from the posterior, jointly over the rows of `X` and without noise.

        Parameters
        ----------
        X : array_like or table
            Up to 10,000 rows.
        draws : int, default 100
        seed : int, optional

        Returns
        -------
        xarray.DataArray
            With the dimensions ``draw`` and ``row``.
        """
        check_count("draws", draws)
        labels, encode = self._encode(X)
        if len(labels) > MAX_JOINT_ROWS:
            raise ValueError(
                f"Joint draws are limited to {MAX_JOINT_ROWS:,} rows, not {len(labels):,}. Use predict."
            )
        rng, components = np.random.default_rng(as_seed(seed)), self._components
        for encoder in {id(c.process.data.encoder): c.process.data.encoder for c in components}.values():
            encoder.require_one_unseen(X)
        picks = rng.choice(len(components), size=draws, p=[component.weight for component in components])
        out = rng.normal(size=(draws, len(labels)))
        for pick in np.unique(picks):
            component = components[pick]
            out[picks == pick] = draw_functions(
                component, encode(component.process, slice(None)), out[picks == pick]
            )
        return xr.DataArray(out, dims=("draw", "row"), coords={"row": row_coordinate(labels)}, name="f")


def draw_functions(component: Component, X: Array, z: Array) -> Array:
    """Turn rows of standard normal numbers into draws of one GP's function at encoded inputs."""
    process, conditioned = component.process, component.condition()
    centered = X - process.origin
    mean = conditioned.predict(centered)[0] + process.mean_at(X, component.theta, component.u)
    return mean + z @ covariance_root(conditioned.covariance(centered)).T


def covariance_root(covariance: Array) -> Array:
    """Return R with R Rᵀ = covariance. A function's covariance is often singular, so this adds no jitter."""
    try:
        return np.linalg.cholesky(covariance)
    except np.linalg.LinAlgError:
        variances, axes = np.linalg.eigh(covariance)
        return axes * np.sqrt(np.maximum(variances, 0.0))


def row_coordinate(labels: pd.Index) -> Any:
    """Return a table's row labels in a form that xarray takes."""
    return np.asarray(labels.map(str) if isinstance(labels, pd.MultiIndex) else labels)
