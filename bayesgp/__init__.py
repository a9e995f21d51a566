"""Gaussian processes for PyMC: fit, check, repair, compare and explain."""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING as _TYPE_CHECKING
from typing import Any as _Any

from bayesgp._version import __version__ as __version__

if _TYPE_CHECKING:
    from bayesgp import datasets as datasets
    from bayesgp import kernels as kernels
    from bayesgp import likelihoods as likelihoods
    from bayesgp import plots as plots
    from bayesgp import priors as priors
    from bayesgp import solvers as solvers
    from bayesgp import study as study
    from bayesgp.assessment.checks.diagnosis import diagnose as diagnose
    from bayesgp.assessment.comparison import compare as compare
    from bayesgp.assessment.leave_out import loo as loo
    from bayesgp.assessment.leave_out import loo_predict as loo_predict
    from bayesgp.assessment.path import regularization_path as regularization_path
    from bayesgp.assessment.replication import replicate as replicate
    from bayesgp.assessment.stacking import stack as stack
    from bayesgp.assessment.strategies import compare_strategies as compare_strategies
    from bayesgp.averaging.auto import auto as auto
    from bayesgp.estimator import GPClassifier as GPClassifier
    from bayesgp.estimator import GPRegressor as GPRegressor
    from bayesgp.explain.contrasts import contrast as contrast
    from bayesgp.explain.curves import effects as effects
    from bayesgp.explain.selection import select as select
    from bayesgp.explain.sensitivity import sensitivity as sensitivity
    from bayesgp.explain.shares import importance as importance
    from bayesgp.fits.fit import Fit as Fit
    from bayesgp.fits.fitting import fit as fit
    from bayesgp.fits.traces import add_loo as add_loo
    from bayesgp.model.assembly import criteria as criteria
    from bayesgp.model.gp_model import gp_model as gp_model
    from bayesgp.model.marginal import Marginal as Marginal
    from bayesgp.storage.files import load as load

# Names load on first use: PyMC takes seconds to import, which `bayesgp --help` and workers should not pay.
_MODULES = ("datasets", "kernels", "likelihoods", "plots", "priors", "solvers", "study")
_OBJECTS = {
    "Fit": "fits.fit",
    "GPClassifier": "estimator",
    "GPRegressor": "estimator",
    "Marginal": "model.marginal",
    "add_loo": "fits.traces",
    "auto": "averaging.auto",
    "compare": "assessment.comparison",
    "compare_strategies": "assessment.strategies",
    "contrast": "explain.contrasts",
    "criteria": "model.assembly",
    "diagnose": "assessment.checks.diagnosis",
    "effects": "explain.curves",
    "fit": "fits.fitting",
    "gp_model": "model.gp_model",
    "importance": "explain.shares",
    "load": "storage.files",
    "loo": "assessment.leave_out",
    "loo_predict": "assessment.leave_out",
    "regularization_path": "assessment.path",
    "replicate": "assessment.replication",
    "select": "explain.selection",
    "sensitivity": "explain.sensitivity",
    "stack": "assessment.stacking",
}
__all__ = sorted([*_MODULES, *_OBJECTS])


def __getattr__(name: str) -> _Any:
    if name in _MODULES:
        return _import_module(f"bayesgp.{name}")
    if name in _OBJECTS:
        return getattr(_import_module(f"bayesgp.{_OBJECTS[name]}"), name)
    raise AttributeError(f"module 'bayesgp' has no attribute {name!r}")


def __dir__() -> list[str]:
    return list(__all__)
