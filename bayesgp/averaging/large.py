"""How much of `auto`'s work a large table or a long series gets."""

import numpy as np

from bayesgp.data.training import Training
from bayesgp.solvers.choose import AUTO_EXACT_ROWS
from bayesgp.solvers.vecchia.neighbors import FEW_INPUTS

#: What keeps the cost near that of a few fits. Up to each number of rows: the size of the sample that ranks
#: the structures, and how many of them see all rows.
EFFORT = ((400, None, None), (1000, 300, 4), (2000, 400, 3), (5000, 500, 2), (np.inf, 800, 1))


def is_dense(data: Training) -> bool:
    """Whether the rows fill a few inputs, as on a map, so that a sample misses the scale of their spacing."""
    return len(data.y) > AUTO_EXACT_ROWS and 0 < sum(not c.levels for c in data.encoder.inputs) <= FEW_INPUTS


def effort(rows: int) -> tuple[int | None, int | None]:
    """Look `EFFORT` up."""
    return next((sample, kept) for most, sample, kept in EFFORT if rows <= most)
