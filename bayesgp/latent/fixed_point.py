"""Anderson's acceleration of an iteration x → x + step(x), falling back on damping.

SciPy's version cannot keep x feasible, nor measure steps in units that change as x does.
"""

from collections.abc import Callable

import numpy as np

from bayesgp._types import Array

MAX_SWEEPS = 300
_MEMORY, _CLOSING = 6, 0.05
_SHARE, _ROUGHEST = 0.02, 0.003


class NotConverged(np.linalg.LinAlgError):
    """No fixed point was found. Optimizers and samplers treat that as a failed evaluation."""


def settle(
    sweep: Callable[[Array], tuple[Array, Callable[[Array], Array]]],
    x: Array,
    tolerance: float,
    patience: float = np.inf,
    rough: bool = False,
) -> Array:
    """Return the last x, at which the step was within `tolerance`.

    `sweep` may move x, in place, to a feasible point. It returns the step, and a linear map from steps, along
    the last axis, to numbers without units. After `patience` sweeps, it gives up unless it is closing in.
    If `rough`, a small share of the first step is tolerated too.
    """
    points: list[Array] = []
    steps: list[Array] = []
    damping, least = 1.0, np.inf
    for done in range(1, MAX_SWEEPS + 1):
        step, scaled = sweep(x)
        error = scaled(step)
        size = np.abs(error).max()
        if rough and done == 1:
            tolerance = max(tolerance, min(_SHARE * size, _ROUGHEST))
        if size < tolerance:
            return x
        if not np.isfinite(size) or (done > patience and size > _CLOSING):
            break
        if size > 1.5 * least:
            points, steps, damping = [], [], max(damping * 0.7, 0.1)
            least = size
        least = min(least, size)
        points, steps = [*points[-_MEMORY:], x], [*steps[-_MEMORY:], step]
        x = x + damping * step
        # Far from the fixed point, the iteration is not linear enough to extrapolate.
        if len(points) > 1 and size < 1:
            moves, changes = np.diff(points, axis=0), np.diff(steps, axis=0)
            basis = scaled(changes)
            gram = basis @ basis.T
            gram.flat[:: len(gram) + 1] *= 1 + 1e-8
            x -= np.linalg.solve(gram, basis @ error) @ (moves + damping * changes)
    raise NotConverged(
        f"Expectation propagation did not converge in {done} sweeps. Use priors that keep the "
        "amplitude moderate and, with Student-t noise, the scale and nu off zero."
    )
