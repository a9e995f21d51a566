"""One call for the estimators, studies and the command line, where the kernel may be "auto"."""

import inspect
from collections.abc import Mapping
from typing import Any

from bayesgp.averaging.auto import auto
from bayesgp.averaging.stack import Stack
from bayesgp.data.tables import as_column, as_frame
from bayesgp.fits.fit import Fit
from bayesgp.fits.fitting import fit
from bayesgp.model.gp_model import gp_model


def fit_table(X: Any, y: Any, model: Mapping[str, Any], method: str, **options: Any) -> Fit | Stack:
    """Fit `gp_model` with the arguments `model`, or `auto` with those that differ from the defaults."""
    if model["kernel"] != "auto":
        return fit(gp_model(X, y, **model), method, **options)
    usual = {name: each.default for name, each in inspect.signature(gp_model).parameters.items()}
    given = {
        name: value
        for name, value in model.items()
        if name != "kernel" and not (isinstance(value, str | bool | None) and value == usual.get(name))
    }
    # Only the caller may turn a regression into a classification.
    if as_column(y, "y", X, as_frame(X)[0].index).nunique() == 2:
        given.setdefault("likelihood", "gaussian")
    return auto(X, y, method, **given, **options)
