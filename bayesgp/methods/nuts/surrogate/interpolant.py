"""A smooth model of the log evidence, through exact values and gradients."""

from typing import NamedTuple

import numpy as np
from scipy import linalg

from bayesgp._types import Array
from bayesgp.methods.nuts.surrogate.warp import Axes, Warp, choose_warp
from bayesgp.native.routine import Routine, address_of

# The root mean square distance of the points from their center, as the Matérn kernel measures it.
_RADIUS = 1.3
# Noise, as a share of the kernel's variance: at every point, and more for a gradient on a plateau.
_NUGGET, _PLATEAU_NUGGET = 1e-5, 1e-4
# A point this many nats too deep is as much noise as signal.
_DOUBTFUL_NATS = 250.0
# Far from the points, an interpolant can soar. It levels off this far above the highest of them.
_HEADROOM = 5.0


class Interpolant(NamedTuple):
    """A concave quadratic in x = metric @ (z − center), plus a Matérn-5/2 interpolant of what it leaves."""

    active: np.ndarray
    warp: Warp
    center: Array
    metric: Array
    #: The quadratic's value, gradient and Hessian at x = 0.
    level: Array
    slope: Array
    hessian: Array
    #: The points, one to a column, and the weights of their values (row 0) and gradients.
    points: Array
    weights: Array
    ceiling: Array

    def place(self, u: Array) -> Array:
        """Return x for rows of u."""
        return (self.warp(u[:, self.active]) - self.center) @ self.metric.T

    def routine(self, factor: float) -> Routine:
        """Return `factor` times the interpolant, as a function of z."""
        numbers = np.r_[self.level, self.ceiling, factor]
        fields = self.center, self.metric, self.slope, self.hessian, self.points, self.weights, numbers
        return Routine(
            address_of("interpolant"), len(self.center), tuple(map(np.ascontiguousarray, fields)), 5e-6
        )


def interpolate(axes: Axes, u: Array, values: Array, gradients: Array, excess: Array) -> Interpolant:
    """Fit the log evidence at rows of u; loosely at those with an `excess` of depth.

    Raises
    ------
    numpy.linalg.LinAlgError
        If the points are degenerate.
    """
    u, gradients = u[:, axes.active], gradients[:, axes.active]
    near = excess == 0
    if near.sum() < 2 + u.shape[1]:
        raise np.linalg.LinAlgError("Too few points are plausible.")
    warp = choose_warp(axes, u[near], gradients[near])
    z, share, gradients = warp(u), warp.share(u), warp.gradients(u, gradients)
    if not np.isfinite(z.sum() + gradients.sum()):
        raise np.linalg.LinAlgError("The gradients overflow.")
    center = z[near].mean(axis=0)
    root = np.linalg.cholesky(np.atleast_2d(np.cov(z[near].T)))
    white, gradients = np.linalg.solve(root, (z - center).T).T, gradients @ root
    slope, hessian = _quadratic(white[near], gradients[near])
    left = values - white @ slope - (white @ hessian * white).sum(axis=1) / 2
    gradients = gradients - slope - white @ hessian

    # Distances count in each direction by how much of the gradient is left to explain there.
    spreads, directions = np.linalg.eigh(gradients[near].T @ gradients[near])
    spreads = np.sqrt(spreads + 1e-3 * spreads.max() + 1e-100)
    spreads *= _RADIUS / np.linalg.norm(spreads)
    forth, back = directions * spreads, directions / spreads
    x, level = white @ forth, left[near].mean(keepdims=True)
    metric = np.linalg.solve(root.T, forth).T
    # Deep points only mark a cliff. And on a plateau, the gradient for z is one for u over a share near 0.
    doubt = _NUGGET + (excess / _DOUBTFUL_NATS) ** 2
    blur = (1 / share.clip(1e-5) - 1)[:, :, None] * np.linalg.norm(metric, axis=0)[:, None] * (root @ back)
    noise = doubt[:, None, None] * np.eye(1 + len(root))
    noise[:, 1:, 1:] += (doubt + _PLATEAU_NUGGET)[:, None, None] * (blur.mT @ blur) / 3
    weights = _weights(x, np.c_[left - level, gradients @ back], noise)
    quadratic = level, slope @ back, back.T @ hessian @ back
    return Interpolant(
        axes.active, warp, center, metric, *quadratic, x.T, weights.T, values.max(keepdims=True) + _HEADROOM
    )


def _quadratic(white: Array, gradients: Array) -> tuple[Array, Array]:
    """Fit gradients at points with no mean and unit covariance. Nothing may rise faster far from them."""
    fitted = white.T @ gradients / (len(white) - 1)
    curvatures, directions = np.linalg.eigh((fitted + fitted.T) / 2)
    return gradients.mean(axis=0), directions * np.minimum(curvatures, -0.02) @ directions.T


def _weights(x: Array, observed: Array, noise: Array) -> Array:
    """Condition a GP with k = (1 + r + r²/3) exp(−r) on a value and a gradient at each point."""
    count, size = x.shape
    gaps = x[:, None] - x
    r = np.linalg.norm(gaps, axis=2)
    second = np.exp(-r) / 3
    first = second * (1 + r)
    gram = np.empty((count, 1 + size, count, 1 + size))
    across = gaps.transpose(0, 2, 1)
    np.multiply((-second[:, None] * across)[..., None], gaps[:, None], out=gram[:, 1:, :, 1:])
    for k in range(1, 1 + size):
        gram[:, k, :, k] += first
    gram[:, 0, :, 0] = 3 * first + second * r * r
    gram[:, 0, :, 1:] = first[..., None] * gaps
    gram[:, 1:, :, 0] = -first[:, None] * across
    gram[range(count), :, range(count)] += noise
    gram = gram.reshape(observed.size, -1)
    factor = linalg.cho_factor(gram.T, lower=True, overwrite_a=True, check_finite=False)
    return linalg.cho_solve(factor, observed.ravel(), check_finite=False).reshape(observed.shape)
