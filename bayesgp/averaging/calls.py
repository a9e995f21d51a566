"""`gp_model`'s arguments as the text that a user would type."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from bayesgp.kernels import Kernel
from bayesgp.likelihoods.base import Likelihood
from bayesgp.model.priors.base import Prior
from bayesgp.solvers.base import Solver

_MODULES = {Kernel: "kernels", Likelihood: "likelihoods", Prior: "priors", Solver: "solvers"}


def model_call(arguments: Mapping[str, Any]) -> str:
    """Write the call."""
    return f"bg.gp_model({', '.join(['X', 'y', *(f'{n}={_source(n, v)}' for n, v in arguments.items())])})"


def _source(name: str, value: Any) -> str:
    for kind, module in _MODULES.items():
        if isinstance(value, kind) and type(value).__module__.startswith("bayesgp."):
            # Class names get their module; quoted column names stay as they are.
            return re.sub(
                r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|\b([A-Z]\w*\()""",
                lambda match: f"bg.{module}.{match[1]}" if match[1] else match[0],  # noqa: B023
                repr(value),
            )
    value = value.item() if isinstance(value, np.generic) else value
    return repr(value) if isinstance(value, str | float | int | None) else name
