"""What `gp_model` learns for each level of a `Coregion`: its mean, scale, correlations and noise."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy.linalg import helmert

from bayesgp._slots import Slot
from bayesgp.data.encoding import Column, Encoder
from bayesgp.data.training import Scales, Training
from bayesgp.kernels.base import Kernel
from bayesgp.kernels.combine import Sum
from bayesgp.kernels.coregion import Coregion
from bayesgp.likelihoods.base import Likelihood
from bayesgp.likelihoods.gaussian import ByOutput, Gaussian
from bayesgp.likelihoods.transformed import Transformed
from bayesgp.model.priors.base import RAW, Prior

#: The correlations of this many levels are 435 hyperparameters.
MAX_LEVELS = 30
#: Outputs whose spreads differ by more than this are taken to be in different units.
_ALIKE = 5.0


def outputs_of(kernel: Kernel, encoder: Encoder) -> int | None:
    """Return the position of the input that the kernel's first `Coregion` reads, if it has one."""
    places, found = encoder.positions(), []
    for leaf in (leaf for leaf, _ in Sum(kernel).leaves() if isinstance(leaf, Coregion)):
        (label,) = leaf.columns or ()
        if not places.get(label):
            raise ValueError(f"Coregion needs a column with two or more levels, and {label!r} is none.")
        found += places[label]
        if (count := encoder.inputs[found[-1]].width) > MAX_LEVELS:
            raise ValueError(
                f"Coregion takes up to {MAX_LEVELS} levels, and {label!r} has {count:,}. For many that are "
                f"alike, use kernels.Group(columns={label!r})."
            )
        if encoder.inputs[found[-1]].kind == "group":
            raise ValueError(f"Coregion and Group both read {label!r}. Give Group a copy of that column.")
    return next(iter(found), None)


def with_noise_by_output(likelihood: Likelihood, data: Training) -> Likelihood:
    """Give each output a noise of its own, if the noise is normal."""
    noise = ByOutput(columns=tuple(np.flatnonzero(data.encoder.owner == data.outputs).tolist()))
    if isinstance(likelihood, Transformed):
        return replace(likelihood, inner=noise)
    return noise if isinstance(likelihood, Gaussian) else likelihood


class Outputs:
    """Adds variables to the current model. Their scales are data variables, so a fold measures its own."""

    def __init__(self, data: Training, scales: Scales, y_scale: Any, kernel: Kernel) -> None:
        self._data, self._scales, self._y_scale = data, scales, y_scale
        leaves = zip(Sum(kernel).leaves(), Sum(kernel).prefixes(), strict=True)
        self._ranks = {f"{name}_correlation": getattr(leaf, "rank", None) for (leaf, _), name in leaves}
        self._ranks["correlation"] = getattr(kernel, "rank", None)

    def require_alike(self, likelihood: Likelihood, recipe: Mapping[str, Any]) -> None:
        """Refuse to share a noise or a slope among outputs that are in different units."""
        spreads, names = self._scales.output_scale, {slot.name for slot in likelihood.slots()}
        if spreads is None or (ratio := spreads.max() / spreads.min()) <= _ALIKE:
            return
        given = not isinstance(recipe["noise"], str | None) or "noise" in recipe["override"]
        sloped = recipe["mean"] == "linear" or recipe.get("linear")
        if sloped or not (given or "noise_scale" in names):
            shared = "each slope" if sloped else f"the scatter of the likelihood ({likelihood.describe()})"
            raise ValueError(
                f"The outputs' spreads differ {ratio:,.0f}-fold, but they would share {shared}. Bring them "
                "to like units, or keep to a constant mean and the Gaussian's default noise."
            )

    def _column(self, position: Any) -> tuple[Column, str]:
        column = self._data.encoder.inputs[position]
        pm.modelcontext(None).add_coord(dim := f"{column.name}_level", column.levels)
        return column, dim

    @cached_property
    def _spreads(self) -> Any:
        spreads = self._scales.output_scale
        return pt.specify_shape(pm.Data("output_scale", spreads), len(spreads))

    def mean(self) -> Callable[[Any], Any]:
        """Add each output's level, and return it as a function of the encoded inputs, centered or not."""
        (column, dim), centers = self._column(self._data.outputs), self._scales.output_center
        moves = self._spreads * pm.Normal("intercept" + RAW, 0, 1.5, shape=column.width)
        levels = pm.Deterministic("intercept", pm.Data("output_center", centers) + moves, dims=dim)
        columns = np.flatnonzero(self._data.encoder.owner == self._data.outputs)
        first, last = int(columns[0]), int(columns[-1]) + 1
        return lambda X: pt.dot(pt.eq(X[:, first:last], X[:, first:last].max(axis=1, keepdims=True)), levels)

    def value(self, slot: Slot) -> Any:
        """Return the variable of a `Coregion`'s scale or correlation, or of the noise's scale."""
        position = slot.columns[0] if slot.columns else self._data.outputs
        column, dim = self._column(position)
        if slot.value is not None:
            raise TypeError(f"gp_model learns {slot.name}, or takes numbers. For a prior, use bg.Marginal.")
        if slot.name in self._ranks:
            return _correlation(slot.name, column, dim, self._ranks[slot.name])
        # The factors' product is fixed, since the amplitude or the noise has that.
        moves = pm.Normal(slot.name + RAW, 0, 0.7 if slot.columns else 1.0, shape=column.width - 1)
        factors = pt.exp(pt.dot(moves, helmert(column.width)))
        units = self._spreads / self._y_scale if position == self._data.outputs else 1.0
        if slot.owner == "kernel":
            return pm.Deterministic(slot.name, units * factors, dims=dim)
        pm.Deterministic("noise", self._noise * units * factors, dims=dim)
        return units * factors

    def noise(self, prior: Prior) -> Any:
        """Return the noise of a typical output. `value` reports that of each."""
        self._noise = self._y_scale * prior._noise("noise")
        return self._noise


def _correlation(name: str, column: Column, dim: str, rank: int | None) -> Any:
    """Add the correlation of each pair of levels, and return the flat matrix.

    Each level is a unit of its own plus loadings on shared factors, which are triangular so that they
    cannot rotate. Only the correlations are reported, so a factor's sign does not enter R-hat.
    """
    count = column.width
    # At full rank the levels' own parts serve as the factors. That leaves no sign, and for two levels
    # makes the variable Fisher's z, whose standard normal prior is nearly uniform on the correlation.
    full = rank is None or rank >= count - 1
    free = np.tri(count, k=-1, dtype=bool) if full else np.tri(count, rank, dtype=bool)
    # A search cannot leave a start where all of a factor's loadings are zero.
    raw = pm.Normal(name + RAW, 0.7 * np.eye(*free.shape)[free], 1.0)
    loadings = pt.sinh(raw)[np.maximum(free.cumsum() - 1, 0).reshape(free.shape)] * free
    root = loadings + np.eye(count) if full else loadings
    covariance = pt.dot(root, root.T) + (0.0 if full else np.eye(count))
    sd = pt.sqrt(1 + pt.sum(loadings**2, axis=1))
    matrix = covariance / (sd[:, None] * sd)
    pm.modelcontext(None).add_coord(f"{dim}s", [", ".join(pair) for pair in combinations(column.levels, 2)])
    pm.Deterministic(name, matrix[np.triu_indices(count, 1)], dims=f"{dim}s")
    return matrix.ravel()
