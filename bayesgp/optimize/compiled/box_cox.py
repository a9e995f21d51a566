"""The Box-Cox transform of y, and the gradient for its power, on the arrays that `evidence` describes."""

from bayesgp.optimize.compiled.writer import WHOLE, Writer


def write_transform(w: Writer) -> None:
    """Fill `y` with g(y), and `offset` with log g′(y)."""
    source, log_y, y, offset = w.arrays("source log_y y offset")
    (at_transform,), (n,) = w.arrays("at_transform", WHOLE), w.sizes("n")
    power, pivot = source[at_transform[0]], source[at_transform[1]]
    for i in w.range(0, n):
        t = power * (log_y[i] - pivot)
        y[i], offset[i] = pivot + w.math("expm1", t) / power, t - log_y[i]


def write_pullback(w: Writer, leave_one_out: bool) -> None:
    """Add the power's gradient to `pulled`, after `evidence.write_gradient`."""
    source, pulled, log_y, d_y = w.arrays(f"source pulled log_y {'partner' if leave_one_out else 'alpha'}")
    (at_transform,), (n,) = w.arrays("at_transform", WHOLE), w.sizes("n")
    power, pivot = source[at_transform[0]], source[at_transform[1]]
    for i in w.range(0, n):
        x = log_y[i] - pivot
        t = power * x
        curve = w.where(t * t < 1e-8, 0.5 + t / 3, (t * w.math("exp", t) - w.math("expm1", t)) / (t * t))
        pulled[at_transform[0]] += x * (x * curve * d_y[i] - 1)
