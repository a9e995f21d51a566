"""Which terms of a kernel share inducing points.

The levels of a `Group` share nothing. Inducing values that held a level's part too would no longer fix the
part that all rows have in common, so each kind of term gets points of its own.
"""

from collections.abc import Callable, Hashable

import numpy as np

from bayesgp._types import Array, Index
from bayesgp.kernels.base import Kernel
from bayesgp.kernels.combine import Sum
from bayesgp.kernels.features import Features
from bayesgp.kernels.group import Group

#: Stands for the family of the terms without levels. Any other goes by the position of its first term.
SHARED = -1
# Offsets are exact with a point for each level. Past either size, those would be most of the time or memory.
_MOST_LEVELS, _MOST_NUMBERS = 1000, 5e7
# A level's curve gains nothing from fewer points than this.
_LEAST_EACH = 8


def _is_offset(term: Kernel) -> bool:
    return all(isinstance(leaf, Group) for leaf, _ in Sum(term).leaves())


def family_of(term: Kernel) -> Hashable:
    """Return what a term's family has in common: its levels, and whether it is constant within them."""
    return None if isinstance(term, Features) else (term.levels, _is_offset(term)) if term.levels else ()


def members(kernel: Kernel, family: Hashable) -> Kernel | None:
    """Return the sum of a kernel's terms of one family, if it has any."""
    parts = [part for part in Sum(kernel).parts if family_of(part) == family]
    return Sum(*parts) if len(parts) > 1 else parts[0] if parts else None


def _one_of_each_level(term: Kernel, X: Array) -> Array:
    return X[np.unique(X[:, np.concatenate(term.levels)], axis=0, return_index=True)[1]]


def has_too_many_levels(term: Kernel, X: Array) -> bool:
    """Whether even its offsets are left to the neighbors."""
    return bool(term.levels) and len(_one_of_each_level(term, X)) > min(_MOST_LEVELS, _MOST_NUMBERS / len(X))


def inducing_points(
    kernel: Kernel, X: Array, size: int, choose: Callable[[Kernel], Array]
) -> tuple[Array, Index]:
    """Return the points and the family of each. `choose` gives up to `size` points for some terms."""
    parts, shared = Sum(kernel).parts, members(kernel, ())
    # One point will serve a constant that is added later.
    found = {SHARED: choose(shared) if shared and size else X[: min(size, 1)]}
    families = [family_of(part) for part in parts]
    for i, part in enumerate(parts):
        if size and part.levels and families.index(families[i]) == i and not has_too_many_levels(part, X):
            levels = _one_of_each_level(part, X)
            if _is_offset(part):
                found[i] = levels
            elif _LEAST_EACH * len(levels) <= size:
                found[i] = choose(members(kernel, families[i]) or part)
    return np.vstack(list(found.values())), np.repeat(list(found), [len(each) for each in found.values()])
