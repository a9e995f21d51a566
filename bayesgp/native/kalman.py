"""The Kalman filter, and de Jong's (1989) smoother. docs/architecture.md has the equations in these symbols.

From one row to the next the state moves as x ← A x + N(0, Q), and a row sees y = h·x + N(0, R). The state is
made of parts, each of them c copies of a process of b states, with state i of all copies side by side. For
each part that moves, `parts` has its first state, b, c, and where its A and then its Q lie in a row of
`table`. Row k of the data has the row ``gap[k]`` there.

The caller allocates everything; T is room to work in. `forward` and `backward` also take complex numbers.
"""

from numba import njit

from bayesgp._types import Array, Index
from bayesgp.native.jit import kept

# Counting references to the arrays would take longer than the arithmetic.
_loop = kept(_nrt=False)
_step = njit(_nrt=False, forceinline=True, error_model="numpy", fastmath={"contract", "reassoc"})


@_loop
def discretize(series: Array, gaps: Array, table: Array, at: int, b: int, T: Array) -> None:
    """Write A and Q for each gap: by their Taylor `series` over a short gap, which is then doubled."""
    q, size = at + b * b, 2 * b * b
    for k in range(len(gaps)):
        x, doublings, out = gaps[k], 0, table[k, at : at + size]
        # Past this, A is zero for any process that moves at all.
        if not x < 1e18:
            for i in range(size):
                out[i] = i >= b * b and (i - b * b) % (b + 1) == 0
            continue
        while x > 0.5:
            x, doublings = x / 2, doublings + 1
        for i in range(size):
            out[i] = series[0, i]
        for term in range(1, len(series)):
            for i in range(size):
                out[i] = out[i] * x + series[term, i]
        for _ in range(doublings):
            # A ← A A and Q ← Q + A Q Aᵀ.
            for i in range(b):
                for j in range(b):
                    AA, AQ = 0.0, 0.0
                    for m in range(b):
                        AA += out[i * b + m] * table[k, at + m * b + j]
                        AQ += out[i * b + m] * table[k, q + m * b + j]
                    T[i, j], T[i, b + j] = AA, AQ
            for i in range(b):
                for j in range(b):
                    for m in range(b):
                        table[k, q + i * b + j] += T[i, b + m] * out[j * b + m]
            for i in range(b):
                for j in range(b):
                    out[i * b + j] = T[i, j] if abs(T[i, j]) > 1e-100 else 0.0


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
    H: Array, gap: Index, table: Array, parts: Index, y: Array, R: Array, M: Array, T: Array,
    G: Array, e: Array, hg: Array, saved: Array,
) -> None:  # fmt: skip
    """Take M = [P m] through the rows. Write each one's g = P h, e = y − h·m and h·g; M too, given room."""
    d, g = len(M), T[1]
    for k in range(len(H)):
        _move(M, table[gap[k]], parts, T, True, True)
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
    H: Array, gap: Index, table: Array, parts: Index, G: Array, e: Array, s: Array, B: Array, T: Array,
    gr: Array, gNg: Array, U: Array, saved: Array, lengths: Array, d_H: Array, d_FW: Array,
) -> None:  # fmt: skip
    """Take B = [N r] back through the rows. Write each one's g·r and gᵀNg, and its u if there is room.

    Given the `saved` M, also write the derivatives of nle for H, and add those for each part's F and W, which
    lie as its A and Q do.
    """
    d, w, u, x = len(B), T[1], T[2], T[3]
    for k in range(len(H) - 1, -1, -1):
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
            _add_slopes(B, M, table[gap[k]], parts, lengths[gap[k]], d_FW)
        _move(B, table[gap[k]], parts, T, False, True)


@_step
def _add_slopes(B: Array, M: Array, AQ: Array, parts: Index, length: float, d_FW: Array) -> None:
    """Over a gap, ∂/∂F = N P − r xᵀ and ∂/∂W = (N − r rᵀ)/2. Here M is [P −x]."""
    d, n, out = len(B), B.flat, d_FW.flat
    for part in range(len(parts)):
        first, b, c, at = parts[part, 0], parts[part, 1], parts[part, 2], parts[part, 3]
        # Where A is zero the two cancel, and a long gap would magnify their rounding.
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
    H: Array, gap: Index, table: Array, parts: Index, G: Array, s: Array, m: Array, T: Array, Y: Array
) -> None:
    """Replace each column of Y by its e, taking along the states' means `m`, one column for each."""
    hm = T[1]
    for k in range(len(H)):
        _move(m, table[gap[k]], parts, T, True, False)
        _dots(H[k], m, hm)
        for j in range(m.shape[1]):
            Y[k, j] -= hm[j]
        for i in range(len(m)):
            gain = G[k, i] / s[k]
            for j in range(m.shape[1]):
                m[i, j] += gain * Y[k, j]


@_loop
def residuals(
    H: Array, gap: Index, table: Array, parts: Index, G: Array, s: Array, r: Array, T: Array, E: Array,
    place: Index, U: Array,
) -> None:  # fmt: skip
    """Replace columns of e by e − g·r, which is s α. Row k is at ``place[k]`` in E; at −1, its e is zero.

    Given U, each row that has a place also has a column, whose r starts there as that row's u.
    """
    rest = T[1]
    for k in range(len(H) - 1, -1, -1):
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
        _move(r, table[gap[k]], parts, T, False, False)
