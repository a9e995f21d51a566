"""`Fit`: a model with its hyperparameters estimated, and all that follows from them."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayesgp._parallel.run import blas_threads
from bayesgp._types import Array
from bayesgp.fits.ensemble import Component, Ensemble
from bayesgp.fits.inference_data import build_tree, cavity_part, hyperparameter_draws, named_draws, readable
from bayesgp.fits.latent_draws import latent_draws
from bayesgp.fits.predictive import Predictive
from bayesgp.fits.predictor import Predictor
from bayesgp.fits.summary import as_html, as_text
from bayesgp.fits.tables import hyperparameter_table, optima_table
from bayesgp.fits.updating import updated
from bayesgp.methods.base import DrawTerms, Estimate, terms_along, terms_of
from bayesgp.methods.table import METHODS
from bayesgp.model.numeric.problem import Problem
from bayesgp.model.numeric.process import Process
from bayesgp.solvers.base import Solver

#: How many draws of a fit enter its predictions: under normal noise, and where each takes several sweeps.
#: More would change them by far less than their sd.
PREDICTIVE_DRAWS = (500, 200)
# This many evenly spread draws put a 5% quantile within about a hundredth of a standard deviation.
_QUANTILE_DRAWS = 2048


@dataclass(eq=False, repr=False)
class Fit(Predictor):
    """A GP whose hyperparameters have been optimized or drawn. `fit` and `load` make one.

    Attributes
    ----------
    model : pymc.Model
        The model that was fitted.
    method : str
    options : dict
        The method's.
    seed : int
        The seed that repeats the fit, even if none was given.
    """

    model: Any
    method: str
    options: dict[str, Any]
    seed: int
    #: As the model has it, before the method prepared it.
    solver: Solver
    estimate: Estimate
    #: Results of assessments, which can take minutes.
    cache: dict[Hashable, Any] = field(default_factory=dict)
    #: After `update`, how many rows a point fit's hyperparameters have seen.
    searched: int | None = None

    @cached_property
    def idata(self) -> xr.DataTree:
        """The fit as an ArviZ ``DataTree``, in your units. A point fit is one draw.

        ``posterior`` has the `integrated` variables too, for a point fit at their posterior mean, and the
        priors' standardized variables, named ``*_raw``, which PyMC's own functions need. With draws,
        ``log_likelihood`` holds log p(yᵢ | y₋ᵢ, θ), which is what ``az.loo`` and ``az.compare`` need. For
        predictive checks use `replicate`, and for power-scaling `sensitivity`.
        """
        posterior = hyperparameter_draws(
            self.model, self.estimate.problem, self.estimate.u, self.estimate.uses_prior
        )
        if self.integrated:
            count = 0 if self.is_point else 1
            posterior = posterior.merge(self.latent_draws(count))
        return build_tree(self.estimate, posterior, self.theta, self.draw_terms, self.seed)

    @property
    def integrated(self) -> list[str]:
        """The model's normal variables that enter linearly, and so were integrated out."""
        found = self.estimate.problem.integrated
        return list(found.names) if found else []

    @cached_property
    def criteria(self) -> dict[str, float]:
        """``nle``, ``nlp_loo`` and ``mse_loo`` on the training rows; posterior means if there are draws.

        They have seen the rows that they score. To compare fits, use `compare`. The last two are NaN for a
        solver that has no leave-one-out terms.
        """
        terms, has_loo = self.draw_terms, "loo" in self.process.gives
        return {
            "nle": float(terms.nle.mean()),
            "nlp_loo": -float(terms.log_density.sum(axis=-1).mean()) if has_loo else np.nan,
            "mse_loo": float(self.left_out().squared_error(self.process.data.values).mean())
            if has_loo
            else np.nan,
        }

    @property
    def optima(self) -> pd.DataFrame:
        """The distinct optima that the starts reached, best first.

        ``excess`` is the objective above the best, in nats, and ``starts`` counts those that ended there.
        The hyperparameters follow. For NUTS and Laplace fits these are posterior modes.
        """
        return optima_table(self.model, self.estimate)

    def summary(self) -> pd.DataFrame:
        """Tabulate the hyperparameters: their values or, with draws, quantiles and diagnostics.

        Variables that were integrated out, such as a linear mean's slopes, follow. They have a 90% interval
        in a point fit too.
        """
        return pd.concat([self.table, *self._integrated_tables])

    @cached_property
    def _integrated_tables(self) -> list[pd.DataFrame]:
        problem = self.estimate.problem
        if not problem.integrated:
            return []
        if self.is_point:
            draws = self.latent_draws(_QUANTILE_DRAWS)
        else:
            draws = self.idata["posterior"].to_dataset()[list(problem.integrated.reported)]
        table = hyperparameter_table(readable(draws, self.model, problem), bool(self.estimate.sample_stats))
        return [table.rename(columns={"median": "value"}) if self.is_point else table]

    @property
    def process(self) -> Process:
        """The GP, with its solver prepared."""
        return self.estimate.problem.process

    @property
    def posed(self) -> Problem:
        """The problem as it was before the method prepared its solver, from which refits start."""
        return self.estimate.problem.with_solver(self.solver)

    @property
    def observed(self) -> str:
        """The observed variable's name."""
        return self.process.observed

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
    def draw_terms(self) -> DrawTerms:
        """The evidence and the leave-one-out terms, by chain and draw."""
        if self.estimate.terms:
            return self.estimate.terms
        with blas_threads(self.process.seconds):
            if self.process.likelihood.conjugate or not self.is_point:
                return terms_along(self.process, self.theta)
            # Propagation takes many sweeps, so the one that predicts serves here too.
            terms = terms_of(self.process, self.ensemble.components[0].condition())
            return DrawTerms(*(np.asarray(part)[None, None] for part in terms))

    def latent_draws(self, count: int) -> xr.Dataset:
        """Draw the `integrated` variables `count` times for each draw of θ. A count of 0 takes their mean."""
        terms = None if self.process.likelihood.conjugate else self.draw_terms
        return latent_draws(self.model, self.estimate, self.theta, terms, self.seed, count)

    def picks(self) -> Array:
        """Return the positions, among all chains' draws, of those that predict."""
        count = self.estimate.u.shape[0] * self.estimate.u.shape[1]
        most = PREDICTIVE_DRAWS[not self.process.likelihood.conjugate]
        return np.linspace(0, count - 1, min(count, most)).round().astype(int)

    @cached_property
    def ensemble(self) -> Ensemble:
        """The mixture that predicts."""
        (u, theta), picks = map(np.concatenate, (self.estimate.u, self.theta)), self.picks()
        return Ensemble(
            [Component(1 / len(picks), self.process, theta[i], u[i], self.is_point) for i in picks]
        )

    def _updated(self, X: Any, y: Any, noise: Any, censored: Any) -> "Fit":
        return updated(self, X, y, noise, censored)

    def left_out(self) -> Predictive:
        """Predict each row from the others, with a θ that has seen it."""
        picks = self.picks() if self.process.likelihood.nodes > 1 else slice(None)
        return Predictive([cavity_part(self.process, self.theta, self.draw_terms, picks)])

    @cached_property
    def posterior(self) -> xr.Dataset:
        """The variables that a user reads, by chain and draw."""
        return named_draws(self.model, self.estimate.problem, self.estimate.u, self.estimate.uses_prior)

    @cached_property
    def table(self) -> pd.DataFrame:
        """A summary of `posterior`, with a row for each scalar."""
        return hyperparameter_table(self.posterior, chains=bool(self.estimate.sample_stats))

    @cached_property
    def nle_se(self) -> float:
        """The standard error of the evidence, which only a solver without leave-one-out terms estimates."""
        if "loo" in self.process.gives:
            return 0.0
        with blas_threads(self.process.seconds):
            return self.ensemble.components[0].condition().function.nle_se

    def __repr__(self) -> str:
        return as_text(self)

    def _repr_html_(self) -> str:
        return as_html(self)


def require_fit(fit: Any) -> Fit:
    """Return a fit, and refuse anything else."""
    if isinstance(fit, Predictor) and not isinstance(fit, Fit):
        raise TypeError("This needs a single Fit, not a stack: pass one of the stack's .fits.")
    if not isinstance(fit, Fit):
        raise TypeError(f"Expected a Fit from bg.fit, not {type(fit).__name__}.")
    return fit
