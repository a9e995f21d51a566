"""The exact GP's criteria with Gaussian noise, in loops around LAPACK.

Matrices are in Fortran order, with `ld` numbers to a column, and only their lower triangles mean anything.
Every hyperparameter is read from `source`, at the position that its ``at_`` array gives, and its gradient
is added to `pulled` at the same position.
"""

from typing import Any

from bayesgp.optimize.compiled.routine import fortran
from bayesgp.optimize.compiled.writer import LANES, WHOLE, WIDE, Total, Writer
from bayesgp.solvers.base import LOG_2PI
from bayesgp.solvers.cholesky import _FLOORS

#: The shares of the kernel's diagonal that stand in for too small a noise variance, tried in turn.
FLOORS = (0.0, *_FLOORS)
# LAPACK inverts a triangle at a fraction of the speed at which it multiplies by one.
_BLOCK = 32


def write_factor(w: Writer) -> None:
    """Factorize K into A, and find α, the jitter and the negative log evidence, which is NaN on failure."""
    source, A, signal, floors, nle, jitter = w.arrays("source A signal floors nle jitter")
    y, offset, nugget, design = w.arrays("y offset nugget design")
    residual, alpha, variance, floored = w.arrays("residual alpha variance floored")
    at_noise, at_mean, at_slope = w.arrays("at_noise at_mean at_slope", WHOLE)
    n, ld, linear, build, build_table = w.sizes("n ld linear build build_table")
    for i in w.range(0, n):
        residual[i] = y[i] - source[at_mean[i]]
        for k in w.range(0, linear):
            residual[i] -= design[i * linear + k] * source[at_slope[k]]
        alpha[i] = residual[i]
    status = w.cell("i32")
    for attempt in w.range(0, len(FLOORS)):
        w.call(build, w.pointer(build_table))
        least, jitter[0] = floors[attempt] * signal[0], 0
        for i in w.range(0, n):
            own = source[at_noise[i]] * source[at_noise[i]] + nugget[0]
            variance[i], floored[i] = w.where(own < least, least, own), w.where(own < least, 1.0, 0.0)
            jitter[0] = w.where(least - own > jitter[0], least - own, jitter[0])
            A[i * ld + i] = signal[0] + variance[i]
        w.call(fortran("dpotrf"), "L", n, A, ld, status)
        faults, total = Total(w, WHOLE), Total(w)
        faults += w.cast(status[0], WHOLE)
        for i in w.range(0, n):
            pivot = A[i * ld + i]
            faults += w.where(pivot * pivot >= 0.99 * FLOORS[1] * (signal[0] + variance[i]), 0, 1)
        with w.when(faults.value < 1):
            for transposed in "NT":
                w.call(fortran("dtrsv"), "L", transposed, "N", n, A, ld, alpha, 1)
            for i in w.range(0, n):
                total += 0.5 * (residual[i] * alpha[i] + LOG_2PI) + w.math("log", A[i * ld + i]) - offset[i]
            nle[0] = total.value
            w.leave()
    nle[0] = float("nan")


def write_inverse(w: Writer) -> None:
    """Turn the factor in A into its inverse, and find the diagonal of P = K⁻¹."""
    (A, precision, rows), (n, ld), status = w.arrays("A precision rows"), w.sizes("n ld"), w.cell("i32")
    for j in w.range((n - 1) // _BLOCK * _BLOCK, -1, -_BLOCK):
        size, corner = w.minimum(n - j, _BLOCK), A + j * (ld + 1)
        rest, below = n - j - size, corner + size
        w.call(fortran("dtrtri"), "L", "N", size, corner, ld, status)
        with w.when(rest > 0):
            w.call(fortran("dtrmm"), "R", "L", "N", "N", rest, size, -1.0, corner, ld, below, ld)
            w.call(fortran("dtrmm"), "L", "L", "N", "N", rest, size, 1.0, below + size * ld, ld, below, ld)
    for j in w.range(0, n):
        total = Total(w, WIDE)
        for i in w.range(j // LANES * LANES, n, LANES):
            entry = w.where(rows[i:] >= j, A[j * ld + i :], 0.0)
            total += entry * entry
        precision[j] = w.across(total.value)


def write_leave_one_out(w: Writer, criterion: str) -> None:
    """Find a leave-one-out criterion in nats, and its derivatives for α and for the diagonal of P."""
    alpha, precision, value, d_alpha, d_precision = w.arrays("alpha precision value d_alpha d_precision")
    (nle, offset), (n,), total = w.arrays("nle offset"), w.sizes("n"), Total(w)
    for i in w.range(0, n):
        error, variance = alpha[i] / precision[i], 1 / precision[i]
        if criterion == "nlp_loo":
            total += 0.5 * (error * alpha[i] + w.math("log", variance) + LOG_2PI) - offset[i]
            d_alpha[i], d_precision[i] = error, -0.5 * (error * error + variance)
        else:
            total += error * error
            d_alpha[i], d_precision[i] = error * variance, -error * error * variance
    found: Any = total.value
    if criterion == "mse_loo":
        for i in w.range(0, n):
            d_alpha[i] *= n / found
            d_precision[i] *= n / found
        found = 0.5 * n * w.math("log", found / n)
    # A failed factorization shows in nle alone.
    value[0] = found + 0 * nle[0]


def write_gradient(w: Writer, leave_one_out: bool) -> None:
    """Differentiate a criterion for all but the kernel, given the factor's inverse in A.

    With Q = ∂criterion/∂K, this leaves 2Q in A, and the derivative for the kernel's diagonal in `d_signal`.
    """
    source, pulled, A, signal, d_signal = w.arrays("source pulled A signal d_signal")
    design, alpha, variance, floored_rows, partner = w.arrays("design alpha variance floored partner")
    at_noise, at_mean, at_slope = w.arrays("at_noise at_mean at_slope", WHOLE)
    n, ld, linear, sources = w.sizes("n ld linear sources")
    w.call(fortran("dlauum"), "L", n, A, ld, w.cell("i32"))
    if leave_one_out:
        B, d_alpha, d_precision = w.arrays("B d_alpha d_precision")
        w.call(fortran("dsymv"), "L", n, 1.0, A, ld, d_alpha, 1, 0.0, partner, 1)
        for j in w.range(0, n):
            root = w.math("llvm.sqrt", -2 * d_precision[j])
            for i in w.range(0, j):
                B[j * ld + i] = root * A[i * ld + j]
            for i in w.range(j, n):
                B[j * ld + i] = root * A[j * ld + i]
        w.call(fortran("dsyrk"), "L", "N", n, n, 1.0, B, ld, 0.0, A, ld)
    else:
        for i in w.range(0, n):
            partner[i] = 0.5 * alpha[i]
    w.call(fortran("dsyr2"), "L", n, -1.0, alpha, 1, partner, 1, A, ld)

    for i in w.range(0, sources):
        pulled[i] = 0
    d_signal[0] = 0
    for i in w.range(0, n):
        noise, own = source[at_noise[i]], A[i * ld + i]
        # A floor that stands in for the noise moves with the kernel.
        floored = floored_rows[i] > 0
        d_signal[0] += 0.5 * own * w.where(floored, 1 + variance[i] / signal[0], 1.0)
        pulled[at_noise[i]] += w.where(floored, 0.0, own * noise)
        d_residual = partner[i] if leave_one_out else alpha[i]
        pulled[at_mean[i]] -= d_residual
        for k in w.range(0, linear):
            pulled[at_slope[k]] -= d_residual * design[i * linear + k]
