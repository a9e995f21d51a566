"""Names for the entries of θ."""

import re

from bayesgp._slots import Role
from bayesgp.fits.fit import Fit
from bayesgp.fits.tables import flatten


def hyperparameter_name(fit: Fit, name: str) -> str:
    """Read ``lengthscale[0]`` as ``lengthscale[x0]``, where the user's columns are only numbered."""
    if fit.process.data.encoder.named or name in fit.table.index:
        return name
    return re.sub(r"\[(\d+)\]$", r"[x\1]", str(name))


def theta_names(fit: Fit) -> list[str]:
    """Name each entry of θ as the fit's summary does or, if it is not there, like ``lengthscale[age]``."""
    process, encoder = fit.process, fit.process.data.encoder
    names = []
    for position, span in process.spans.items():
        slot, size = process.slots[position], span.stop - span.start
        if size > 1 and slot.per_column:
            names += [f"{slot.name}[{encoder.names[encoder.owner[j]]}]" for j in slot.columns or range(size)]
        elif slot.role is Role.SLOPE:
            names += [f"slope[{term}]" for term in encoder.terms]
        else:
            names += [slot.name] * size
    # A model's own variable is recognized by its value.
    reported: dict[float, list[str]] = {}
    for name, values in flatten(fit.posterior).items():
        reported.setdefault(values[0, 0], []).append(name)
    matches = (reported.get(value, []) for value in fit.theta[0, 0])
    return [found[0] if len(found) == 1 else name for name, found in zip(names, matches, strict=True)]
