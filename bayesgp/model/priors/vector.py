"""Joint distributions over a vector of log lengthscales, with a shared scale integrated out."""

from functools import cache
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.distributions.distribution import SymbolicRandomVariable, _support_point
from pymc.logprob.abstract import _logprob
from pymc.pytensorf import normalize_rng_param
from scipy.special import gammaln

from bayesgp._types import Array


def towards_clusters(clustering: Any) -> tuple[Any, Any]:
    """Return the shift and stretch of a log length: centered within clusters, with their spread in 2 sd."""
    return -clustering, pt.sqrt(1 + clustering**2 / 4)


class VectorRV(SymbolicRandomVariable):
    """A vector whose parameters are a center, which has its length, and a scale.

    A third parameter, each entry's `Training.clustering`, mixes it evenly with a copy that is moved
    `towards_clusters`: the function may vary between clusters of rows, or within them.
    """

    @staticmethod
    def degrees(size: int) -> float:
        """Return the t's degrees of freedom."""
        return 3.0

    @staticmethod
    def transform(normal: Any, t: Any, center: Any, scale: Any) -> Any:
        """Make a draw from a standard normal vector and, apart from it, a standard multivariate t."""
        raise NotImplementedError

    @staticmethod
    def log_density(value: Any, center: Any, scale: Any) -> Any:
        """Return the log density."""
        raise NotImplementedError

    @classmethod
    def add(cls, name: str, center: float, scale: float, size: int, clustering: Array | float = 0.0) -> Any:
        """Add the variable to the current model."""
        inputs = normalize_rng_param(None), pt.constant(np.full(size, center)), pt.constant(np.float64(scale))
        # As data, so that other rows need no new program.
        mixing = [pytensor.shared(clustering, shape=(size,))] if np.any(clustering) else []
        kind: type = cls
        return pm.modelcontext(None).register_rv(_operator(kind, size, bool(mixing))(*inputs, *mixing), name)


class NormalsRV(VectorRV):
    """Independent normal entries."""

    name = "normals"
    _print_name = ("Normals", "\\operatorname{Normals}")

    @staticmethod
    def transform(normal: Any, t: Any, center: Any, scale: Any) -> Any:
        """Make a draw."""
        return center + scale * normal

    @staticmethod
    def log_density(value: Any, center: Any, scale: Any) -> Any:
        """Return the log density."""
        return -(((value - center) / scale) ** 2 / 2 + pt.log(scale * np.sqrt(2 * np.pi))).sum()


def log_t(squared_norm: Any, scale: Any, size: int, degrees: float) -> Any:
    """Return the log density of an isotropic multivariate t."""
    constant = gammaln((degrees + size) / 2) - gammaln(degrees / 2) - size / 2 * np.log(degrees * np.pi)
    return (
        constant - size * pt.log(scale) - (degrees + size) / 2 * pt.log1p(squared_norm / (degrees * scale**2))
    )


@cache
def _operator(kind: type[VectorRV], size: int, mixed: bool) -> VectorRV:
    first, center, scale = normalize_rng_param(None).type(), pt.tensor(shape=(size,)), pt.dscalar()
    rng, z = pt.random.normal(size=(2, size), rng=first, return_next_rng=True)
    degrees = kind.degrees(size)
    rng, precision = pt.random.gamma(degrees / 2, scale=2 / degrees, rng=rng, return_next_rng=True)
    draw = kind.transform(z[0], z[1] / pt.sqrt(precision), center, scale)
    mixing = [pt.tensor(shape=(size,))] if mixed else []
    if mixed:
        rng, within = pt.random.bernoulli(0.5, rng=rng, return_next_rng=True)
        shift, stretch = towards_clusters(within * mixing[0])
        draw = center + shift + stretch * (draw - center)
    return kind(
        inputs=[first, center, scale, *mixing],
        outputs=[rng, pt.specify_shape(draw, (size,))],
        extended_signature=f"[rng],(n),(){',(n)' * mixed}->[rng],(n)",
    )


@_logprob.register(VectorRV)
def _vector_logprob(
    op: VectorRV, values: list[Any], rng: Any, center: Any, scale: Any, *mixing: Any, **_: Any
) -> Any:
    usual = op.log_density(values[0], center, scale)
    if not mixing:
        return usual
    shift, stretch = towards_clusters(*mixing)
    within = op.log_density(center + (values[0] - center - shift) / stretch, center, scale)
    within -= pt.log(stretch).sum()
    return within + pt.softplus(usual - within) - np.log(2)


@_support_point.register(VectorRV)
def _vector_support_point(op: VectorRV, rv: Any, rng: Any, center: Any, *others: Any) -> Any:
    return center
