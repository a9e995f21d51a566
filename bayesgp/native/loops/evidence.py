"""The criteria of an exact GP with normal noise, and their gradients.

The covariance of rows i ≤ j is a sum over terms t, each with its own columns k:

    Kᵢⱼ = Σₜ scaleₜ · profileₜ(sₜᵢⱼ),    sₜᵢⱼ = Σₖ weightₖ · featureₖᵢⱼ

A stationary term has the features (xᵢₖ − xⱼₖ)² and the weights 1/ℓₖ², so that s = r². A term with nothing to
learn is its own one feature. What belongs to the pairs of rows is one vector, ordered as `np.triu_indices`.

With P = (K + diag(variance))⁻¹ and α = P (y − mean), the criteria are those of Rasmussen & Williams (2006),
equations 5.8 and 5.10 to 5.12. Each has ∂criterion/∂K = Q = ½ (C − α βᵀ − β αᵀ), with

    C = P,                        β = α / 2     for the evidence
    C = −2 P diag(∂/∂Pᵢᵢ) P,      β = P ∂/∂α    for leave-one-out
"""

import math
from typing import Any

import numpy as np
from numba import carray

from bayesgp._types import Array, Index
from bayesgp.kernels.stationary import EXPONENT_LIMIT
from bayesgp.native.loops import linalg
from bayesgp.native.loops.codes import Criterion, Profile, Want
from bayesgp.native.loops.linalg import decay, dot
from bayesgp.native.loops.memory import jitted, matrix, vector, whole


def evidence(table: Any, want: Any, arguments: Any, out: Any) -> None:
    """Evaluate a criterion in nats, as a `Routine` of the vector that `_split` cuts up."""
    criterion, n, terms = whole(table, 0), whole(table, 1), matrix(table, 2, np.int64)
    features, floors = matrix(table, 3, np.float64), vector(table, 4, np.float64)
    lapack, count, pairs = vector(table, 5, np.int64), len(terms), features.shape[1]
    size = 4 * n + 1 + count + len(features)
    x, result = carray(arguments, size), carray(out, 1 + size)
    y, log_slope, mean, noise, nugget, scales, weights = _split(x, n, count)
    result[0] = math.nan
    if not math.isfinite(dot(weights, weights)):
        return

    # One block, which the allocator hands out again at the next call; it would return several to the system.
    space = np.empty(2 * n * n + (2 * count + 1) * pairs)
    squares = space[: 2 * n * n].reshape((2 * n, n))
    by_pair = space[2 * n * n :].reshape((2 * count + 1, pairs))
    A, scratch, K, profiles, slopes = squares[:n], squares[n:], by_pair[0], by_pair[1:], by_pair[1 + count :]
    rows = np.empty((6, n))
    floor, alpha, precision, beta, d_alpha, d_precision = rows[0], rows[1], rows[2], rows[3], rows[4], rows[5]

    K.fill(0.0)
    for t in range(count):
        kind, own = terms[t, 0], slice(terms[t, 1], terms[t, 2])
        linalg.multiply(lapack, linalg.N, 1.0, features[own], weights[own], slopes[t])
        _add_term(kind, scales[t], K, profiles[t], slopes[t])
    jitter = _factorize(lapack, K, noise, nugget[0], floors, A, floor)
    if math.isnan(jitter):
        return
    for i in range(n):
        alpha[i] = y[i] - mean[i]
    linalg.solve(lapack, A, alpha)
    result[0] = 0.0
    for i in range(n):
        result[0] += ((y[i] - mean[i]) * alpha[i] + np.log(2 * np.pi)) / 2 + math.log(A[i, i]) - log_slope[i]
    if criterion == Criterion.nle and want[0] == Want.NOTHING:
        return

    linalg.invert_triangle(lapack, A)
    for i in range(n):
        precision[i] = dot(A[i, i:], A[i, i:])
    if want[0] == Want.TERMS:
        result[1], cavities = jitter, result[2 : 2 + 3 * n].reshape((3, n))
        for i in range(n):
            cavities[0, i], cavities[1, i] = y[i] - alpha[i] / precision[i], 1 / precision[i] - noise[i]
            cavities[2, i] = log_slope[i] - _surprise(alpha[i], precision[i])
        return
    if criterion != Criterion.nle:
        result[0] = _leave_one_out(criterion, alpha, precision, log_slope, d_alpha, d_precision)
    if want[0] == Want.NOTHING:
        return

    linalg.square_triangle(lapack, A)
    if criterion == Criterion.nle:
        for i in range(n):
            beta[i] = alpha[i] / 2
    else:
        linalg.multiply_symmetric(lapack, A, d_alpha, beta)
        linalg.sandwich(lapack, A, d_precision, scratch)
    d_y, d_log_slope, d_mean, d_noise, _, d_scales, d_weights = _split(result[1:], n, count)
    for i in range(n):
        d_y[i] = alpha[i] if criterion == Criterion.nle else beta[i]
        d_mean[i], d_log_slope[i] = -d_y[i], 0.0 if criterion == Criterion.mse_loo else -1.0
    d_K = K
    _differentiate(A, alpha, beta, floor, d_K, d_noise)
    for t in range(count):
        own, d_s = slice(terms[t, 1], terms[t, 2]), slopes[t]
        d_scales[t] = dot(d_K, profiles[t])
        for pair in range(pairs):
            d_s[pair] *= d_K[pair]
        linalg.multiply(lapack, linalg.T, scales[t], features[own], d_s, d_weights[own])


@jitted
def _split(x: Array, n: int, terms: int) -> tuple[Array, ...]:
    """Return, by row, g(y), log g′(y), the mean and the noise's variance; the nugget; scales; and weights."""
    rest = x[4 * n :]
    by_row = x[:n], x[n : 2 * n], x[2 * n : 3 * n], x[3 * n : 4 * n]
    return (*by_row, rest[:1], rest[1 : 1 + terms], rest[1 + terms :])


@jitted
def _add_term(kind: int, scale: float, K: Array, profile: Array, slope: Array) -> None:
    """Add a term to K, and keep its profile. `slope` holds s, and is left holding ∂profile/∂s."""
    # A loop for each kind, because one with a branch in it is not vectorized.
    if kind == Profile.SE:
        for pair in range(len(K)):
            e = decay(slope[pair] / 2)
            profile[pair], slope[pair] = e, -e / 2
    elif kind == Profile.MATERN12:
        for pair in range(len(K)):
            r = math.sqrt(slope[pair])
            e = decay(r)
            profile[pair], slope[pair] = e, -e / (2 * r) if r > 0 else 0.0
    elif kind == Profile.MATERN32:
        for pair in range(len(K)):
            r = min(math.sqrt(3 * slope[pair]), EXPONENT_LIMIT)
            e = decay(r)
            profile[pair], slope[pair] = (1 + r) * e, -3 / 2 * e
    elif kind == Profile.MATERN52:
        for pair in range(len(K)):
            r = min(math.sqrt(5 * slope[pair]), EXPONENT_LIMIT)
            e = decay(r)
            profile[pair], slope[pair] = (1 + r + r * r * (1 / 3)) * e, -5 / 6 * (1 + r) * e
    else:
        for pair in range(len(K)):
            profile[pair], slope[pair] = slope[pair], 1.0
    for pair in range(len(K)):
        K[pair] += scale * profile[pair]


@jitted
def _factorize(
    lapack: Index, K: Array, noise: Array, nugget: float, floors: Array, U: Array, floor: Array
) -> float:
    """Do as `solvers.cholesky.factorize`, into U and `floor`. Return the jitter, or NaN on failure."""
    n, diagonal = len(U), np.empty(len(U))
    for share in floors:
        jitter, start = 0.0, 0
        for i in range(n):
            row, packed = U[i, i:], K[start : start + n - i]
            for j in range(len(row)):
                row[j] = packed[j]
            shortfall = share * row[0] - (noise[i] + nugget)
            floor[i], jitter = share if shortfall > 0 else 0.0, max(jitter, shortfall)
            diagonal[i] = row[0] = row[0] + (share * row[0] if shortfall > 0 else noise[i] + nugget)
            start += n - i
        sound = linalg.cholesky(lapack, U)
        for i in range(n):
            sound &= U[i, i] * U[i, i] >= 0.99 * floors[1] * diagonal[i]
        if sound:
            return jitter
    return math.nan


@jitted
def _surprise(alpha: float, precision: float) -> float:
    """Return −log p(yᵢ | the other rows)."""
    return (alpha * alpha / precision - math.log(precision) + np.log(2 * np.pi)) / 2


@jitted
def _leave_one_out(
    criterion: int, alpha: Array, precision: Array, log_slope: Array, d_alpha: Array, d_precision: Array
) -> float:
    """Return the criterion. Fill `d_alpha` with ∂/∂α, and `d_precision` with −2 ∂/∂Pᵢᵢ."""
    n, surprise, squares = len(alpha), 0.0, 0.0
    for i in range(n):
        error = alpha[i] / precision[i]
        surprise, squares = (
            surprise + _surprise(alpha[i], precision[i]) - log_slope[i],
            squares + error * error,
        )
    for i in range(n):
        error, variance = alpha[i] / precision[i], 1 / precision[i]
        if criterion == Criterion.nlp_loo:
            d_alpha[i], d_precision[i] = error, error * error + variance
        else:
            d_alpha[i] = n / squares * error * variance
            d_precision[i] = 2 * error * d_alpha[i]
    return surprise if criterion == Criterion.nlp_loo else n / 2 * math.log(squares / n)


@jitted
def _differentiate(C: Array, alpha: Array, beta: Array, floor: Array, d_K: Array, d_noise: Array) -> None:
    """Fill in the derivative for each pair, which is Qᵢⱼ + Qⱼᵢ or Qᵢᵢ, and for each row's noise variance."""
    n, start = len(C), 0
    for i in range(n):
        row, packed, a, b = C[i, i:], d_K[start : start + n - i], alpha[i:], beta[i:]
        a_i, b_i = a[0], b[0]
        for j in range(len(row)):
            packed[j] = row[j] - a_i * b[j] - b_i * a[j]
        # A floor that stands in for the noise moves with the kernel.
        packed[0], d_noise[i] = packed[0] / 2 * (1 + floor[i]), 0.0 if floor[i] else packed[0] / 2
        start += n - i
