"""`Fit`: a model with its hyperparameters estimated."""

import os
from functools import cached_property
from typing import TYPE_CHECKING, Any

import cloudpickle
import pandas as pd
import xarray as xr

from bayesgp.results.ensemble import Ensemble
from bayesgp.results.predictor import Predictor
from bayesgp.results.record import Record
from bayesgp.results.storage.container import write
from bayesgp.results.storage.saving import contents_of
from bayesgp.results.summary import as_html, as_text
from bayesgp.results.tables import optima_table

if TYPE_CHECKING:
    import pymc as pm


class Fit(Predictor):
    """A GP whose hyperparameters have been optimized or drawn. `fit` and `load` make one.

    Attributes
    ----------
    model : pymc.Model
        The model that was fitted.
    method : str
    seed : int
        The seed that repeats the fit, even if none was given.
    """

    def __init__(self, record: Record) -> None:
        self._record = record
        self.model: pm.Model = record.model
        self.method, self.seed = record.method, record.seed

    @property
    def _ensemble(self) -> Ensemble:
        return self._record.ensemble

    @cached_property
    def idata(self) -> xr.DataTree:
        """The fit as an ArviZ ``DataTree``, in your units. A point fit is one draw.

        With draws, ``log_likelihood`` holds log p(yᵢ | y₋ᵢ, θ) and ``posterior_predictive`` holds draws from
        those same conditionals, which is what ``az.loo`` and ``az.loo_pit`` need. ArviZ's in-sample checks
        are refused: use `replicate` and `sensitivity`. ``posterior`` also has the priors' standardized
        variables, named ``*_raw``, which PyMC's own functions need.
        """
        return self._record.idata

    @property
    def criteria(self) -> dict[str, float]:
        """``nle``, ``nlp_loo`` and ``mse_loo`` on the training rows; posterior means if there are draws.

        They have seen the rows that they score. To compare fits, use `compare`. The last two are NaN for a
        solver that has no leave-one-out terms.
        """
        return dict(self._record.criteria)

    @property
    def optima(self) -> pd.DataFrame:
        """The distinct optima that the starts reached, best first.

        ``excess`` is the objective above the best, in nats, and ``starts`` counts those that ended there.
        The hyperparameters follow. For NUTS and Laplace fits these are posterior modes.
        """
        return optima_table(self.model, self._record.estimate)

    def summary(self) -> pd.DataFrame:
        """Tabulate the hyperparameters: their values or, with draws, quantiles and diagnostics."""
        return self._record.table.copy()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fit, with its training data, to one netCDF file for `load` and ``az.from_netcdf``.

        The file holds no code. If saving fails, a file that was at `path` stays whole.
        """
        # A user may have added groups to idata, or replaced it.
        write(contents_of(self._record, self.idata), path)

    def __getstate__(self) -> bytes:
        # A PyMC model holds local functions, which only cloudpickle takes.
        return cloudpickle.dumps(vars(self))

    def __setstate__(self, state: bytes) -> None:
        vars(self).update(cloudpickle.loads(state))

    def __repr__(self) -> str:
        return as_text(self._record)

    def _repr_html_(self) -> str:
        return as_html(self._record)


def record_of(fit: Any) -> Record:
    """Return the record behind a fit, and refuse anything else."""
    if isinstance(fit, Predictor) and not isinstance(fit, Fit):
        raise TypeError("This needs a single Fit, not a stack: pass one of the stack's .fits.")
    if not isinstance(fit, Fit):
        raise TypeError(f"Expected a Fit from bg.fit, not {type(fit).__name__}.")
    return fit._record
