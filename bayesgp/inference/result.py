"""`Fit`: a model with its hyperparameters estimated."""

import os
from collections.abc import Hashable
from functools import cached_property
from typing import TYPE_CHECKING, Any

import cloudpickle
import numpy as np
import pandas as pd
import xarray as xr

from bayesgp._types import Array
from bayesgp.inference.estimate import Estimate, Terms, terms_of
from bayesgp.inference.inference_data import (
    as_tree,
    build_tree,
    named_draws,
    standardized_names,
    with_free_variables,
)
from bayesgp.inference.prediction import PREDICTIVE_DRAWS, Component, Predictor
from bayesgp.inference.running import blas_threads
from bayesgp.inference.summary import Facts, as_html, as_text, facts, hyperparameter_table, optima_table
from bayesgp.model.problem import Problem
from bayesgp.model.process import Process
from bayesgp.solvers.base import Solver, log_normal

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

    def __init__(
        self,
        model: "pm.Model",
        method: str,
        options: dict[str, Any],
        seed: int,
        solver: Solver,
        estimate: Estimate,
    ) -> None:
        self.model, self.method, self.seed = model, method, seed
        self._options, self._solver, self._estimate = options, solver, estimate
        #: Results of `loo`, which can take minutes.
        self._loo_cache: dict[Hashable, Any] = {}

    @property
    def _process(self) -> Process:
        return self._estimate.problem.process

    @property
    def _problem(self) -> Problem:
        """The problem as it was posed, before the method prepared its solver."""
        return self._estimate.problem.with_solver(self._solver)

    @property
    def _name(self) -> str:
        """The observed variable's name."""
        return self.model.observed_RVs[0].name

    @property
    def _is_point(self) -> bool:
        return self._estimate.u.shape[:2] == (1, 1)

    @cached_property
    def _theta(self) -> Array:
        """θ by chain and draw."""
        prior = self._estimate.problem.prior
        return np.array([[prior.theta(u) for u in chain] for chain in self._estimate.u])

    @cached_property
    def _terms(self) -> Terms:
        if self._estimate.terms is not None:
            return self._estimate.terms
        with blas_threads(self._estimate.problem.seconds):
            terms = terms_of(self._components[0].condition(), self._process.solver.has_loo)
        return Terms(*(np.asarray(term)[None, None] for term in terms))

    @property
    def _log_likelihood(self) -> Array:
        """Log p(yᵢ | y₋ᵢ, θ) by chain, draw and row."""
        return log_normal(self._terms.residual, self._terms.variance)

    @cached_property
    def _components(self) -> list[Component]:
        u, theta = (np.concatenate(draws) for draws in (self._estimate.u, self._theta))
        picks = np.linspace(0, len(u) - 1, min(len(u), PREDICTIVE_DRAWS)).round().astype(int)
        return [Component(1 / len(picks), self._process, theta[i], u[i], keep=self._is_point) for i in picks]

    @cached_property
    def _posterior(self) -> xr.Dataset:
        return named_draws(self.model, self._estimate.problem, self._estimate.u, self._estimate.uses_prior)

    @cached_property
    def idata(self) -> xr.DataTree:
        """The fit as an ArviZ ``DataTree``, in your units. A point fit is one draw.

        With draws, ``log_likelihood`` holds log p(yᵢ | y₋ᵢ, θ) and ``posterior_predictive`` holds draws from
        those same conditionals, which is what ``az.loo`` and ``az.loo_pit`` need. ArviZ's in-sample checks
        are refused: use `replicate` and `sensitivity`. ``posterior`` also has the priors' standardized
        variables, named ``*_raw``, which PyMC's own functions need.
        """
        return build_tree(self.model, self._estimate, self._posterior, self._terms, self.seed)

    def _restore(self, theta: Array, groups: dict[str, xr.Dataset]) -> None:
        """Take saved hyperparameters and groups as they are, whatever the priors are now."""
        hidden = standardized_names(self.model, self._estimate.problem)
        shown = groups["posterior"].drop_vars(hidden, errors="ignore")
        shown = shown.drop_dims([dim for dim in shown.dims if str(dim).rpartition("_dim_")[0] in hidden])
        posterior = with_free_variables(shown, self.model, self._estimate)
        vars(self).update(
            _theta=theta, _posterior=shown.copy(deep=True), idata=as_tree(groups | {"posterior": posterior})
        )

    @property
    def criteria(self) -> dict[str, float]:
        """``nle``, ``nlp_loo`` and ``mse_loo`` on the training rows; posterior means if there are draws.

        They have seen the rows that they score. To compare fits, use `compare`. The last two are NaN for a
        solver that has no leave-one-out terms.
        """
        terms, has_loo = self._terms, self._process.solver.has_loo
        return {
            "nle": float(terms.nle.mean()),
            "nlp_loo": -float(self._log_likelihood.sum(axis=-1).mean()) if has_loo else np.nan,
            "mse_loo": float(np.mean(terms.residual**2)) if has_loo else np.nan,
        }

    @property
    def optima(self) -> pd.DataFrame:
        """The distinct optima that the starts reached, best first.

        ``excess`` is the objective above the best, in nats, and ``starts`` counts those that ended there.
        The hyperparameters follow. For NUTS and Laplace fits these are posterior modes.
        """
        return optima_table(self.model, self._estimate)

    def summary(self) -> pd.DataFrame:
        """Tabulate the hyperparameters: their values or, with draws, quantiles and diagnostics."""
        return self._table.copy()

    @cached_property
    def _table(self) -> pd.DataFrame:
        return hyperparameter_table(self._posterior, chains=bool(self._estimate.sample_stats))

    def _facts(self) -> Facts:
        return facts(self.method, self._estimate, self._terms, self.criteria, self._table, self._nle_se)

    @cached_property
    def _nle_se(self) -> float:
        """The standard error of the evidence, which only a solver without leave-one-out terms estimates."""
        if self._process.solver.has_loo:
            return 0.0
        with blas_threads(self._estimate.problem.seconds):
            return self._components[0].condition().nle_se

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fit, with its training data, to one netCDF file for `load` and ``az.from_netcdf``.

        The file holds no code. If saving fails, a file that was at `path` stays whole.
        """
        from bayesgp.inference.storage import save

        save(self, path)

    def __getstate__(self) -> bytes:
        # A PyMC model holds local functions, which only cloudpickle takes.
        return cloudpickle.dumps({name: value for name, value in vars(self).items() if name != "_components"})

    def __setstate__(self, state: bytes) -> None:
        vars(self).update(cloudpickle.loads(state))

    def __repr__(self) -> str:
        return as_text(self._facts(), self._table)

    def _repr_html_(self) -> str:
        return as_html(self._facts(), self._table)
