"""A smooth model of the log evidence, through exact values and gradients."""

from typing import NamedTuple

import numpy as np
from scipy import linalg

from bayesgp._types import Array
from bayesgp.methods.nuts.surrogate.warp import Axes, Warp, choose_warp
from bayesgp.optimize.compiled.routine import Step, padded, routine
from bayesgp.optimize.compiled.writer import LANES, WHOLE, WIDE, Total, Writer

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
        return (self.warp(u[:, self.active])[0] - self.center) @ self.metric.T

    def step(self, u: Array, result: Array, factor: float) -> Step:
        """Make the step that fills `result` with `factor` times the value at `u`, and its gradient."""
        size, count = self.points.shape
        points, weights, (first, second) = padded(size, count), padded(1 + size, count), padded(2, count)
        points[:, :count], weights[:, :count] = self.points, self.weights
        arrays = self._asdict() | self.warp._asdict()
        arrays = {name: np.ascontiguousarray(a) for name, a in arrays.items() if name != "warp"}
        arrays |= {name: np.zeros(size) for name in ("z", "share", "x", "d_x")}
        arrays |= {"points": points, "weights": weights, "first": first, "second": second}
        return routine(_write).on(
            **arrays, u=u, result=result, factor=np.full(1, factor), p=size, m=len(first)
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
    (z, share), gradients = warp(u), warp.gradients(u, gradients)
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


def _write(w: Writer) -> None:
    u, result, factor, z, share, x, d_x = w.arrays("u result factor z share x d_x")
    rates, links, floors, center, metric = w.arrays("rates links floors center metric")
    level, slope, hessian, points, weights, ceiling = w.arrays("level slope hessian points weights ceiling")
    (first, second), (active,), (p, m) = w.arrays("first second"), w.arrays("active", WHOLE), w.sizes("p m")

    for k in w.range(0, p):
        own, floor = (
            rates[k] * u[active[k]],
            floors[k] + w.sum(links[k * p + j] * u[active[j]] for j in w.range(0, p)),
        )
        lesser = w.math("exp", -2 * w.math("llvm.fabs", own - floor))
        z[k] = w.where(own > floor, own, floor) + 0.5 * w.math("log", 1 + lesser) - center[k]
        share[k] = w.where(own > floor, 1.0, lesser) / (1 + lesser)
    for k in w.range(0, p):
        x[k] = w.sum(metric[k * p + j] * z[j] for j in w.range(0, p))

    total = Total(w, WIDE)
    for i in w.range(0, m, LANES):
        squared, along = Total(w, WIDE), Total(w, WIDE)
        for k in w.range(0, p):
            gap = x[k] - points[k * m + i :]
            squared += gap * gap
            along += gap * weights[(k + 1) * m + i :]
        r = w.minimum(w.math("llvm.sqrt", squared.value), 100)
        third = w.decay(r) * (1 / 3)
        first[i:] = third * (1 + r)
        second[i:] = first[i:] * weights[i:] + third * along.value
        total += (3 * first[i:] + third * r * r) * weights[i:] + first[i:] * along.value
    value = Total(w)
    value += level[0] + w.across(total.value)
    for k in w.range(0, p):
        total = Total(w, WIDE)
        for i in w.range(0, m, LANES):
            total += first[i:] * weights[(k + 1) * m + i :] - second[i:] * (x[k] - points[k * m + i :])
        bend = w.sum(hessian[k * p + j] * x[j] for j in w.range(0, p))
        value += (slope[k] + 0.5 * bend) * x[k]
        d_x[k] = slope[k] + bend + w.across(total.value)

    room = ceiling[0] - value.value
    lesser = w.math("exp", -w.math("llvm.fabs", room))
    result[0] = factor[0] * (w.minimum(value.value, ceiling[0]) - w.math("log", 1 + lesser))
    gain = factor[0] * w.where(room > 0, 1.0, lesser) / (1 + lesser)
    # From here on, z holds its own gradient.
    for k in w.range(0, p):
        z[k] = gain * w.sum(metric[j * p + k] * d_x[j] for j in w.range(0, p))
    for k in w.range(0, p):
        linked = w.sum(z[j] * (1 - share[j]) * links[j * p + k] for j in w.range(0, p))
        result[1 + active[k]] = z[k] * share[k] * rates[k] + linked
