"""Groups of leave-one-out terms, which refuse the ArviZ functions that would misread them."""

import re
import sys
from traceback import walk_stack
from typing import Any

import xarray as xr

_REMEDIES = {
    "psense|power_scale": "needs the joint likelihood. Pass it bg.sensitivity(fit)",
    "ppc|^(metrics|bayesian_r2|residual_r2|plot_lm)$": (
        "needs replicates of the whole data set. Pass it bg.replicate(fit, 'same-function'), or use "
        "ArviZ's loo_ version of the check"
    ),
}


class LeaveOneOutGroup(xr.DataTree):
    """A ``log_likelihood`` or ``posterior_predictive`` group made of p(yᵢ | y₋ᵢ, θ).

    ArviZ reads these two groups in the same way for leave-one-out, where they are right, and for in-sample
    checks, where they are not. Only the function that the user called tells the two apart.
    """

    __slots__ = ()

    def _to_dataset_view(self, *args: Any, **kwargs: Any) -> Any:
        _refuse_in_sample_use()
        return super()._to_dataset_view(*args, **kwargs)

    def to_dataset(self, *args: Any, **kwargs: Any) -> xr.Dataset:
        """Return the group's data."""
        _refuse_in_sample_use()
        return super().to_dataset(*args, **kwargs)


def _refuse_in_sample_use() -> None:
    called = ""
    for frame, _ in walk_stack(sys._getframe()):
        if str(frame.f_globals.get("__name__")).partition(".")[0] in ("arviz_stats", "arviz_plots"):
            called = frame.f_code.co_name
    for pattern, remedy in _REMEDIES.items():
        if re.search(pattern, called):
            raise ValueError(f"This trace holds leave-one-out terms, and az.{called} {remedy}.")
