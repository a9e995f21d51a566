"""A model as numbers and plain functions: what every method works on. Needs no PyMC."""

from dataclasses import dataclass, replace
from typing import Self

from bayesgp._types import Index
from bayesgp.data.training import Scales
from bayesgp.model.numeric.hyperprior import Hyperprior
from bayesgp.model.numeric.integrated import Integrated
from bayesgp.model.numeric.process import Process, measure
from bayesgp.solvers.base import Solver


@dataclass(frozen=True, eq=False)
class Problem:
    """A GP and the prior of its hyperparameters."""

    process: Process
    prior: Hyperprior
    scales: Scales
    #: Whether the prior is relative to `scales`, as `gp_model`'s is.
    relative: bool
    #: The model's variables that the kernel stands in for, if there are any.
    integrated: Integrated | None = None

    def select(self, rows: Index) -> Self:
        """Keep some rows, and leave the meaning of u as it is."""
        return replace(self, process=self.process.select(rows))

    def refit_on(self, rows: Index) -> Self:
        """Pose the problem as if only these rows existed: the others no longer inform any scale."""
        process = self.process.select(rows)
        process = replace(process, data=process.data.imputed())
        warp = process.warp.learn(process.data.X, process.warp.columns, process.warp.kind)
        likelihood = process.likelihood.trained_on(process.data.y, process.data.known)
        process = replace(process, warp=warp, likelihood=likelihood)
        scales = measure(process.data, process.likelihood, fallback=self.scales)
        if not self.relative:
            return replace(self, process=process, scales=scales)
        prior = self.prior.with_data(**scales._asdict())
        origin = scales.x_center if process.origin.any() else process.origin
        return replace(self, process=replace(process, origin=origin), prior=prior, scales=scales)

    def with_solver(self, solver: Solver) -> Self:
        """Use another solver."""
        return replace(self, process=replace(self.process, solver=solver))

    @property
    def seconds(self) -> float:
        """A guess at the time of one gradient."""
        return self.process.seconds
