"""The Kalman filter, and de Jong's (1989) smoother. docs/architecture.md has the equations in these symbols.

From one row to the next the state moves as x ← A x + N(0, Q), and a row sees y = h·x + N(0, R). The state is
made of parts, each of them c copies of a process of b states, with state i of all copies side by side. For
each part that moves, `parts` has its first state, b, c, where its A and then its Q lie in the vector AQ,
where its first node lies in `series`, and the number of its last node.

The caller allocates everything; T is room to work in. `forward` and `backward` also take complex numbers.
"""

from numba import njit, uint64

from bayesgp._types import Array, Index
from bayesgp.native.jit import kept

#: The length of each Taylor series.
TERMS = 16
# Counting references to the arrays would take longer than the arithmetic.
_loop = kept(_nrt=False)
_OPTIONS = {"_nrt": False, "error_model": "numpy", "fastmath": {"contract", "reassoc"}}
_step = njit(forceinline=True, **_OPTIONS)


@njit(**_OPTIONS)
def _discretize(gap: float, series: Array, rates: Array, parts: Index, AQ: Array) -> None:
    """Write each part's A and Q over a gap, by their Taylor series around the nearest node."""
    for part in range(len(parts)):
        x, size, last = gap * rates[part], 2 * parts[part, 1] ** 2, parts[part, 5]
        # Between two series x is not finite, and the last node has forgotten all.
        node = int(x + 0.5) if x < last else last
        x = x - node if x < last else 0.0
        coefficients, out = series[parts[part, 4] + node * TERMS * size :], AQ[parts[part, 3] :]
        for i in range(size):
            total = 0.0
            for k in range(TERMS):
                # An index that cannot be negative needs no test, so that entries are taken side by side.
                total = total * x + coefficients[uint64(k * size + i)]
            out[i] = total


@_step
def _mix(M: Array, starts: range, length: int, A: Array, b: int, ahead: bool, T: Array) -> None:
    """From each start, take M's next b stretches of this length as rows, and multiply them by A or Aᵀ."""
    x, a, t = M.flat, A.flat, T.flat
    down, across = (b, 1) if ahead else (1, b)
    # The usual Matérns are written out, so that their A stays in registers.
    if b == 1:
        a0 = a[0]
        for start in starts:
            for k in range(start, start + length):
                x[k] *= a0
    elif b == 2:
        a0, a1, b0, b1 = a[0], a[across], a[down], a[3]
        for start in starts:
            for k in range(start, start + length):
                u, v = x[k], x[k + length]
                x[k], x[k + length] = a0 * u + a1 * v, b0 * u + b1 * v
    elif b == 3:
        a0, a1, a2 = a[0], a[across], a[2 * across]
        b0, b1, b2 = a[down], a[4], a[down + 2 * across]
        c0, c1, c2 = a[2 * down], a[2 * down + across], a[8]
        for start in starts:
            for k in range(start, start + length):
                u, v, w = x[k], x[k + length], x[k + 2 * length]
                x[k] = a0 * u + a1 * v + a2 * w
                x[k + length] = b0 * u + b1 * v + b2 * w
                x[k + 2 * length] = c0 * u + c1 * v + c2 * w
    else:
        for start in starts:
            for k in range(start, start + length):
                for j in range(b):
                    t[j] = x[k + j * length]
                for i in range(b):
                    total = a[i * down] * t[0]
                    for j in range(1, b):
                        total += a[i * down + j * across] * t[j]
                    x[k + i * length] = total


@_step
def _move(M: Array, AQ: Array, parts: Index, T: Array, ahead: bool, square: bool) -> None:
    """Multiply M by A if going `ahead`, and else by Aᵀ. A `square` P in it becomes A P Aᵀ + Q, or Aᵀ P A."""
    width, x = M.shape[1], M.flat
    for part in range(len(parts)):
        first, b, c, at = parts[part, 0], parts[part, 1], parts[part, 2], parts[part, 3]
        _mix(M, range(first * width, first * width + 1), c * width, AQ[at:], b, ahead, T)
        if square:
            _mix(M, range(first, M.size, width), c, AQ[at:], b, ahead, T)
        for i in range(b if square and ahead else 0):
            for copy in range(first, first + c):
                for j in range(b):
                    x[(copy + i * c) * width + copy + j * c] += AQ.flat[at + (b + i) * b + j]


@_step
def _dots(vector: Array, M: Array, out: Array) -> None:
    """Multiply a vector by M."""
    for j in range(M.shape[1]):
        out[j] = 0.0
    for i in range(len(M)):
        a = vector[i]
        if a != 0:
            for j in range(M.shape[1]):
                out[j] += a * M[i, j]


@_step
def _dot(A: Array, B: Array, a: int, b: int, length: int) -> float:
    """Multiply two stretches of numbers, which begin at a and b."""
    total, x, y = 0 * A.flat[a], A.flat, B.flat
    for k in range(length):
        total += x[a + k] * y[b + k]
    return total


@_loop
def forward(
    H: Array, gaps: Array, series: Array, rates: Array, parts: Index, AQ: Array,
    y: Array, R: Array, M: Array, T: Array,
    G: Array, e: Array, hg: Array, saved: Array,
) -> None:  # fmt: skip
    """Take M = [P m] through the rows. Write each one's g = P h, e = y − h·m and h·g; M too, given room."""
    d, g = len(M), T[1]
    for k in range(len(H)):
        if k == 0 or gaps[k] != gaps[k - 1]:
            _discretize(gaps[k], series, rates, parts, AQ)
        _move(M, AQ, parts, T, True, True)
        for i in range(M.size if len(saved) else 0):
            saved.flat[k * M.size + i] = M.flat[i]
        _dots(H[k], M, g)
        e[k], variance = y[k] - g[d], 0 * g[d]
        for i in range(d):
            G[k, i] = g[i]
            variance += H[k, i] * g[i]
        # P ← P − g gᵀ/s and m ← m + g e/s.
        hg[k], g[d], inverse = variance, -e[k], 1 / (variance + R[k])
        for i in range(d):
            gain = G[k, i] * inverse
            for j in range(d + 1):
                M[i, j] -= gain * g[j]


@_loop
def backward(
    H: Array, gaps: Array, series: Array, rates: Array, parts: Index, AQ: Array,
    G: Array, e: Array, s: Array, B: Array, T: Array,
    gr: Array, gNg: Array, U: Array, saved: Array, d_H: Array, d_FW: Array,
) -> None:  # fmt: skip
    """Take B = [N r] back through the rows. Write each one's g·r and gᵀNg, and its u if there is room.

    Given the `saved` M, also write the derivatives of nle for H, and add those for each part's F and W, which
    lie as its A and Q do.
    """
    d, w, u, x = len(B), T[1], T[2], T[3]
    for k in range(len(H) - 1, -1, -1):
        if k == len(H) - 1 or gaps[k] != gaps[k + 1]:
            _discretize(gaps[k], series, rates, parts, AQ)
        _dots(G[k], B, w)
        gr[k], gNg[k], inverse = w[d], _dot(G, w, k * d, 0, d), 1 / s[k]
        alpha, c = (e[k] - gr[k]) * inverse, 1 + gNg[k] * inverse
        for i in range(d):
            u[i] = c * H[k, i] - w[i]
        for i in range(d if len(U) else 0):
            U[k, i] = u[i]
        # N ← N + (u hᵀ − h wᵀ)/s with w = N g, and r ← r + α h.
        for i in range(d):
            v, h = inverse * u[i], inverse * H[k, i]
            for j in range(d):
                B[i, j] += v * H[k, j] - h * w[j]
            B[i, d] += alpha * H[k, i]
        if len(saved):
            # The state's mean given all rows is x = m + P r, and ∂/∂h = P u/s − α x.
            M = saved[k]
            for j in range(d):
                x[j], d_H[k, j] = M[j, d], 0.0
            for i in range(d):
                r, v = B[i, d], inverse * u[i]
                for j in range(d):
                    x[j] += r * M[i, j]
                    d_H[k, j] += v * M[i, j]
            for j in range(d):
                d_H[k, j] -= alpha * x[j]
                M[j, d] = -x[j]
            _add_slopes(B, M, AQ, parts, gaps[k], d_FW)
        _move(B, AQ, parts, T, False, True)


@_step
def _add_slopes(B: Array, M: Array, AQ: Array, parts: Index, length: float, d_FW: Array) -> None:
    """Over a gap, ∂/∂F = N P − r xᵀ and ∂/∂W = (N − r rᵀ)/2. Here M is [P −x]."""
    d, n, out = len(B), B.flat, d_FW.flat
    for part in range(len(parts)):
        first, b, c, at = parts[part, 0], parts[part, 1], parts[part, 2], parts[part, 3]
        # Where A is zero the two cancel, and a long or endless gap would magnify their rounding.
        for i in range(b if AQ[at] != 0 or AQ[at + b * b - 1] != 0 else 0):
            for j in range(b):
                left, right, total = (first + i * c) * (d + 1), (first + j * c) * (d + 1), 0 * n[0]
                out[at + i * b + j] += length * _dot(B, M, left, right, c * (d + 1))
                for copy in range(c):
                    row = copy * (d + 1)
                    total += n[left + row + first + j * c + copy] - n[left + row + d] * n[right + row + d]
                out[at + (b + i) * b + j] += length * total / 2


@_loop
def innovations(
    H: Array, gaps: Array, series: Array, rates: Array, parts: Index, AQ: Array,
    G: Array, s: Array, m: Array, T: Array, Y: Array,
) -> None:  # fmt: skip
    """Replace each column of Y by its e, taking along the states' means `m`, one column for each."""
    hm = T[1]
    for k in range(len(H)):
        if k == 0 or gaps[k] != gaps[k - 1]:
            _discretize(gaps[k], series, rates, parts, AQ)
        _move(m, AQ, parts, T, True, False)
        _dots(H[k], m, hm)
        for j in range(m.shape[1]):
            Y[k, j] -= hm[j]
        for i in range(len(m)):
            gain = G[k, i] / s[k]
            for j in range(m.shape[1]):
                m[i, j] += gain * Y[k, j]


@_loop
def residuals(
    H: Array, gaps: Array, series: Array, rates: Array, parts: Index, AQ: Array,
    G: Array, s: Array, r: Array, T: Array, E: Array,
    place: Index, U: Array,
) -> None:  # fmt: skip
    """Replace columns of e by e − g·r, which is s α. Row k is at ``place[k]`` in E; at −1, its e is zero.

    Given U, each row that has a place also has a column, whose r starts there as that row's u.
    """
    rest = T[1]
    for k in range(len(H) - 1, -1, -1):
        if k == len(H) - 1 or gaps[k] != gaps[k + 1]:
            _discretize(gaps[k], series, rates, parts, AQ)
        _dots(G[k], r, rest)
        for j in range(r.shape[1] if place[k] >= 0 else 0):
            rest[j] -= E[place[k], j]
            E[place[k], j] = -rest[j]
        for i in range(len(r)):
            h = H[k, i] / s[k]
            for j in range(r.shape[1]):
                r[i, j] -= h * rest[j]
            if len(U) and place[k] >= 0:
                r[i, place[k]] = U[k, i]
        _move(r, AQ, parts, T, False, False)
