"""`Record`: all that is known of one fit. Whatever assesses, plots or stores a fit takes this."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayesgp._parallel.run import blas_threads
from bayesgp._types import Array
from bayesgp.likelihoods.base import Conjugate
from bayesgp.methods.base import DrawTerms, Estimate, terms_along
from bayesgp.methods.table import METHODS
from bayesgp.model.numeric.problem import Problem
from bayesgp.model.numeric.process import Process
from bayesgp.results.ensemble import Component, Ensemble
from bayesgp.results.inference_data import build_tree, cavity_part, named_draws
from bayesgp.results.predictive import Predictive
from bayesgp.results.tables import hyperparameter_table
from bayesgp.solvers.base import Solver

#: How many draws of a fit enter its predictions: under normal noise, and where each takes several sweeps.
#: More would change them by far less than their sd.
PREDICTIVE_DRAWS = (500, 200)


@dataclass(eq=False)
class Record:
    """A fit's arguments and result. The rest is derived on first use, or set by `load` as it was saved.

    Attributes
    ----------
    model : pymc.Model
    method : str
        A key of `METHODS`.
    options : dict
        The method's.
    seed : int
    solver : Solver
        As the model has it, before the method prepared it.
    estimate : Estimate
    cache : dict
        Results of assessments, which can take minutes.
    """

    model: Any
    method: str
    options: dict[str, Any]
    seed: int
    solver: Solver
    estimate: Estimate
    cache: dict[Hashable, Any] = field(default_factory=dict)

    @property
    def process(self) -> Process:
        """The GP, with its solver prepared."""
        return self.estimate.problem.process

    @property
    def posed(self) -> Problem:
        """The problem as it was before the method prepared its solver, from which refits start."""
        return self.estimate.problem.with_solver(self.solver)

    @property
    def name(self) -> str:
        """The observed variable's name."""
        return self.model.observed_RVs[0].name

    @property
    def is_point(self) -> bool:
        """Whether there is one value of the hyperparameters, and not draws."""
        return METHODS[self.method].kind == "point"

    @cached_property
    def theta(self) -> Array:
        """θ by chain and draw."""
        prior = self.estimate.problem.prior
        return np.array([[prior.theta(u) for u in chain] for chain in self.estimate.u])

    @property
    def median_theta(self) -> Array:
        """The median of θ over all draws."""
        return np.median(np.concatenate(self.theta), axis=0)

    @cached_property
    def terms(self) -> DrawTerms:
        """The evidence and the leave-one-out terms, by chain and draw."""
        with blas_threads(self.process.seconds):
            return self.estimate.terms or terms_along(self.process, self.theta)

    def picks(self) -> Array:
        """Return the positions, among all chains' draws, of those that predict."""
        count = self.estimate.u.shape[0] * self.estimate.u.shape[1]
        most = PREDICTIVE_DRAWS[not isinstance(self.process.likelihood, Conjugate)]
        return np.linspace(0, count - 1, min(count, most)).round().astype(int)

    @cached_property
    def ensemble(self) -> Ensemble:
        """The mixture that predicts."""
        (u, theta), picks = map(np.concatenate, (self.estimate.u, self.theta)), self.picks()
        return Ensemble(
            [Component(1 / len(picks), self.process, theta[i], u[i], self.is_point) for i in picks]
        )

    def left_out(self, weights: Array | None = None) -> Predictive:
        """Predict each row from the others. Without weights by draw and row, θ has seen the row."""
        picks = self.picks() if weights is None and self.process.likelihood.nodes > 1 else slice(None)
        part = cavity_part(self.process, self.theta, self.terms, picks)
        return Predictive([part if weights is None else part._replace(weights=weights)])

    @cached_property
    def posterior(self) -> xr.Dataset:
        """The variables that a user reads, by chain and draw."""
        return named_draws(self.model, self.estimate.problem, self.estimate.u, self.estimate.uses_prior)

    @cached_property
    def table(self) -> pd.DataFrame:
        """A summary of `posterior`, with a row for each scalar."""
        return hyperparameter_table(self.posterior, chains=bool(self.estimate.sample_stats))

    @cached_property
    def idata(self) -> xr.DataTree:
        """The fit for ArviZ."""
        return build_tree(self.model, self.estimate, self.posterior, self.theta, self.terms, self.seed)

    @cached_property
    def criteria(self) -> dict[str, float]:
        """The three criteria on the training rows, averaged over the draws."""
        terms, has_loo = self.terms, "loo" in self.process.gives
        return {
            "nle": float(terms.nle.mean()),
            "nlp_loo": -float(terms.log_density.sum(axis=-1).mean()) if has_loo else np.nan,
            "mse_loo": float(self.left_out().squared_error(self.process.data.y).mean())
            if has_loo
            else np.nan,
        }

    @cached_property
    def nle_se(self) -> float:
        """The standard error of the evidence, which only a solver without leave-one-out terms estimates."""
        if "loo" in self.process.gives:
            return 0.0
        with blas_threads(self.process.seconds):
            return self.ensemble.components[0].condition().function.nle_se

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "ensemble"}
