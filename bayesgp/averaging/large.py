"""How much of `auto`'s work a large table or a long series gets."""

import numpy as np

#: What keeps the cost near that of a few fits. Up to each number of rows: the size of the sample that ranks
#: the structures, and how many of them see all rows.
EFFORT = ((400, None, None), (1000, 300, 4), (2000, 400, 3), (5000, 500, 2), (np.inf, 800, 1))


def effort(rows: int) -> tuple[int | None, int | None]:
    """Look `EFFORT` up."""
    return next((sample, kept) for most, sample, kept in EFFORT if rows <= most)
