"""Joint distributions over a vector of log lengthscales, with a shared scale integrated out."""

from functools import cache
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.distribution import SymbolicRandomVariable, _support_point
from pymc.logprob.abstract import _logprob
from pymc.pytensorf import normalize_rng_param
from scipy.special import gammaln


class VectorRV(SymbolicRandomVariable):
    """A vector whose parameters are a center, which has its length, and a scale."""

    extended_signature = "[rng],(n),()->[rng],(n)"

    @staticmethod
    def degrees(size: int) -> float:
        """Return the t's degrees of freedom."""
        return 3.0

    @staticmethod
    def transform(normal: Any, t: Any, center: Any, scale: Any) -> Any:
        """Make a draw from a standard normal number and a standard multivariate t vector."""
        raise NotImplementedError

    @staticmethod
    def log_density(value: Any, center: Any, scale: Any) -> Any:
        """Return the log density."""
        raise NotImplementedError

    @classmethod
    def add(cls, name: str, center: float, scale: float, size: int) -> Any:
        """Add the variable to the current model."""
        inputs = normalize_rng_param(None), pt.constant(np.full(size, center)), pt.constant(np.float64(scale))
        kind: type = cls
        return pm.modelcontext(None).register_rv(_operator(kind, size)(*inputs), name)


class SharedSpreadRV(VectorRV):
    """Normal entries whose common spread is learned: a multivariate t."""

    name = "shared_spread"
    _print_name = ("SharedSpread", "\\operatorname{SharedSpread}")

    @staticmethod
    def transform(normal: Any, t: Any, center: Any, scale: Any) -> Any:
        """Make a draw."""
        return center + scale * t

    @staticmethod
    def log_density(value: Any, center: Any, scale: Any) -> Any:
        """Return the log density."""
        return log_t(((value - center) ** 2).sum(), scale, center.type.shape[0], 3.0)


def log_t(squared_norm: Any, scale: Any, size: int, degrees: float) -> Any:
    """Return the log density of an isotropic multivariate t."""
    constant = gammaln((degrees + size) / 2) - gammaln(degrees / 2) - size / 2 * np.log(degrees * np.pi)
    return (
        constant - size * pt.log(scale) - (degrees + size) / 2 * pt.log1p(squared_norm / (degrees * scale**2))
    )


@cache
def _operator(kind: type[VectorRV], size: int) -> VectorRV:
    rng, center, scale = normalize_rng_param(None).type(), pt.tensor(shape=(size,)), pt.dscalar()
    second, z = pt.random.normal(size=(size + 1,), rng=rng, return_next_rng=True)
    degrees = kind.degrees(size)
    third, precision = pt.random.gamma(degrees / 2, scale=2 / degrees, rng=second, return_next_rng=True)
    draw = kind.transform(z[0], z[1:] / pt.sqrt(precision), center, scale)
    return kind(inputs=[rng, center, scale], outputs=[third, pt.specify_shape(draw, (size,))])


@_logprob.register(VectorRV)
def _vector_logprob(op: VectorRV, values: list[Any], rng: Any, center: Any, scale: Any, **kwargs: Any) -> Any:
    return op.log_density(values[0], center, scale)


@_support_point.register(VectorRV)
def _vector_support_point(op: VectorRV, rv: Any, rng: Any, center: Any, scale: Any) -> Any:
    return center
