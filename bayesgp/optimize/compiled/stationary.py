"""One stationary term of a kernel, and its gradient, on the arrays that `evidence` describes."""

from collections.abc import Iterator

from bayesgp.kernels.stationary import EXPONENT_LIMIT
from bayesgp.optimize.compiled.writer import LANES, WHOLE, WIDE, Total, Value, Writer

#: Matérn's ν, or None for the squared exponential.
SMOOTHNESS = (0.5, 1.5, 2.5, None)


def _profile(w: Writer, nu: float | None, squared: Value) -> tuple[Value, Value]:
    """Return the correlation at r², and −2 times its derivative."""
    if nu is None:
        decay = w.decay(w.minimum(squared * 0.5, EXPONENT_LIMIT))
        return decay, decay
    s = w.minimum(w.math("llvm.sqrt", 2 * nu * squared), EXPONENT_LIMIT)
    decay = w.decay(s)
    if nu == 0.5:
        return decay, w.where(s > 0, decay / s, 0.0)
    if nu == 1.5:
        return decay * (1 + s), 3 * decay
    return decay * (1 + s + s * s * (1 / 3)), decay * (1 + s) * (5 / 3)


def _triangle(w: Writer, n: Value) -> Iterator[tuple[Value, Value]]:
    """Loop over the lanes from row i of column j that cover the lower triangle."""
    for j in w.range(0, n):
        for i in w.range(j // LANES * LANES, n, LANES):
            yield i, j


def write_term(w: Writer, nu: float | None, first: bool) -> None:
    """Add the term to A, and its variance, `share` × amplitude², to `signal`; the `first` overwrites them."""
    source, X, Z, A, signal, shapes, slopes, share = w.arrays("source X Z A signal shapes slopes share")
    (at_length, at_amplitude), (n, ld, d) = w.arrays("at_length at_amplitude", WHOLE), w.sizes("n ld d")
    for k in w.range(0, d):
        inverse = 1 / source[at_length[k]]
        for i in w.range(k * ld, (k + 1) * ld, LANES):
            Z[i:] = X[i:] * inverse
    own = source[at_amplitude[0]] * source[at_amplitude[0]] * share[0]
    signal[0] = own if first else own + signal[0]
    for i, j in _triangle(w, n):
        squared, at = Total(w, WIDE), j * ld + i
        for k in w.range(0, d):
            gap = Z[k * ld + i :] - Z[k * ld + j]
            squared += gap * gap
        shape, slopes[at:] = _profile(w, nu, squared.value)
        shapes[at:] = shape
        A[at:] = own * shape if first else own * shape + A[at:]


def write_pullback(w: Writer) -> None:
    """Add the term's gradient to `pulled`, given 2Q below A's diagonal. This uses up `slopes`."""
    source, pulled, Z, A, d_signal = w.arrays("source pulled Z A d_signal")
    shapes, slopes, rows, share = w.arrays("shapes slopes rows share")
    (at_length, at_amplitude), (n, ld, d) = w.arrays("at_length at_amplitude", WHOLE), w.sizes("n ld d")
    amplitude, total = source[at_amplitude[0]], Total(w, WIDE)
    for i, j in _triangle(w, n):
        at, below = j * ld + i, rows[i:] > j
        total += w.where(below, A[at:] * shapes[at:], 0.0)
        slopes[at:] = w.where(below, A[at:] * slopes[at:], 0.0)
    pulled[at_amplitude[0]] += 2 * amplitude * share[0] * (w.across(total.value) + d_signal[0])
    for k in w.range(0, d):
        total = Total(w, WIDE)
        for i in w.range(0, n, LANES):
            z = Z[k * ld + i :]
            for j in w.range(0, w.minimum(i + LANES, n)):
                gap = z - Z[k * ld + j]
                total += slopes[j * ld + i :] * gap * gap
        pulled[at_length[k]] += (
            w.across(total.value) * amplitude * amplitude * share[0] / source[at_length[k]]
        )
