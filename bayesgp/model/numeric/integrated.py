"""The variables that were integrated out, and the way back to their posterior. Needs no PyMC."""

from dataclasses import dataclass
from typing import Any

from bayesgp._types import Array
from bayesgp.model.numeric.hyperprior import Layout, split
from bayesgp.model.numeric.program import Frozen


@dataclass(frozen=True, eq=False)
class Integrated:
    """Normal variables of the model, as a function of standard normal weights z and of u.

    Attributes
    ----------
    names : tuple of str
    reported : tuple of str
        Those, and the deterministics that depend on them.
    """

    names: tuple[str, ...]
    reported: tuple[str, ...]
    _report: Frozen
    _layout: Layout

    def report(self, z: Array, u: Array) -> dict[str, Any]:
        """Return the `reported` variables."""
        return dict(zip(self.reported, self._report(z, *split(u, self._layout)), strict=True))
