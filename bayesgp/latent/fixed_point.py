"""Anderson's acceleration of an iteration x → x + step(x), falling back on damping.

SciPy's version cannot keep x feasible, nor measure steps in units that change as x does.
"""

from collections.abc import Callable

import numpy as np

from bayesgp._types import Array

#: Converged runs take 5 to 30 sweeps; this leaves room for one that is damped tenfold.
MAX_SWEEPS = 300
# As is usual for Anderson's method; older steps describe another point's slopes.
_MEMORY = 6
# An extrapolation may overshoot now and then. More often, it is the fixed point that is infeasible.
_SETBACKS = 4
#: The largest last step that a search accepts.
ROUGH = 0.003
# Rounding can keep the steps from shrinking. A search passes such a point by luck, so a run that may not give
# up must accept well more. This many standard deviations move a 90% interval's coverage by under 1%.
_STALLED, _STALLED_AFTER = 10 * ROUGH, 150

type Sweep = Callable[[Array], tuple[Array, Callable[[Array], Array]]]


class NotConverged(np.linalg.LinAlgError):
    """No fixed point was found. Optimizers and samplers treat that as a failed evaluation."""


def settle(sweep: Sweep, x: Array, tolerance: float, patience: float = np.inf, rough: bool = False) -> Array:
    """Return the last x, at which the step was within `tolerance`.

    `sweep` returns the step, and a linear map from steps, along the last axis, to numbers without units. At
    an infeasible x it either moves x in place, or raises LinAlgError and is given a point half as far. After
    `patience` sweeps, it gives up unless it is closing in. If `rough`, a small share of the first step is
    tolerated too.
    """
    points: list[Array] = []
    steps: list[Array] = []
    damping, least, setbacks = 1.0, np.inf, 0
    for done in range(1, MAX_SWEEPS + 1):
        try:
            step, scaled = sweep(x)
        except np.linalg.LinAlgError:
            if not points or (setbacks := setbacks + 1) > _SETBACKS:
                raise
            x = (x + points[-1]) / 2
            continue
        error = scaled(step)
        size = np.abs(error).max()
        if rough and done == 1:
            # The evidence errs by the square of this, far less than a descent gains by the step.
            tolerance = max(tolerance, min(0.02 * size, ROUGH))
        if patience == np.inf and done > _STALLED_AFTER:
            tolerance = _STALLED
        if size < tolerance:
            return x
        if not np.isfinite(size) or (done > patience and size > 0.05):
            break
        # The iteration is diverging: forget its history, and take shorter steps.
        if size > 1.5 * least:
            points, steps, damping, least = [], [], max(damping * 0.7, 0.1), size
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
