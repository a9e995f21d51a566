"""``gp_model(linear=)``: inputs that act only through a slope, and so leave the kernel."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from bayesgp._checks import check_choice
from bayesgp.data.encoding import Encoder
from bayesgp.kernels.base import Kernel, Leaf
from bayesgp.kernels.combine import Product, Sum, group_columns
from bayesgp.kernels.coregion import Coregion
from bayesgp.kernels.zero import Zero


def linear_names(linear: Any, encoder: Encoder) -> list[str]:
    """Check the user's labels, and return the names of those inputs in the table's order."""
    labels = [] if linear is None else list(linear) if pd.api.types.is_list_like(linear) else [linear]
    names, kinds = list(map(encoder.name_of, labels)), {c.name: c.kind for c in encoder.columns}
    for name in names:
        check_choice("column in linear", name, kinds)
        if name not in encoder.names or kinds[name] == "group":
            why = {"group": "holds the labels of a Group", "ignored": "is constant"}
            raise ValueError(
                f"Column {name!r} {why.get(kinds[name], 'is read by the likelihood')}, so it can have no "
                "slope. Leave it out of linear."
            )
    return [name for name in encoder.names if name in names]


def beside_slopes(kernel: Kernel, linear: Sequence[str], encoder: Encoder) -> Kernel:
    """Keep the kernel off these inputs, and drop any part that is left with none.

    What multiplies a `Group` keeps them: that is how a level departs from the population's slope.
    """
    taken = {*linear, *group_columns(kernel, [c.name for c in encoder.columns], Coregion)}
    rest = tuple(c.name for c in encoder.inputs if c.kind != "group" and c.name not in taken)
    places = encoder.positions()

    def kept(part: Kernel) -> list[Kernel]:
        if part.levels and not isinstance(part, Sum):
            return [part]
        if isinstance(part, Sum | Product):
            parts = [each for inner in part.parts for each in kept(inner)]
            return [type(part)(*parts)] if len(parts) > 1 else parts
        if not isinstance(part, Leaf):
            raise TypeError(f"linear= needs kernels that take columns=, such as bg.kernels.SE, not {part!r}.")
        if part.columns is None:
            return [part._with(columns=rest)] if rest else []
        for name in (encoder.names[j] for column in part.columns for j in places.get(column, ())):
            if name in linear:
                raise ValueError(
                    f"Column {name!r} is in linear, so {part!r} cannot read it too. Leave it out of one of "
                    "them or, for a slope and a curve, use mean='linear'."
                )
        return [part]

    return next(iter(kept(kernel)), Zero()) if linear else kernel
