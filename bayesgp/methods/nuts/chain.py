"""One chain of nutpie's NUTS."""

from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from bayesgp._parallel.run import Report, Run
from bayesgp._types import Array
from bayesgp.methods.nuts.coordinates import Coordinates
from bayesgp.native.loops.codes import CREDIT, DRAWN, EARNED
from bayesgp.native.routine import Routine, from_python
from bayesgp.native.sampler import nutpie_model

#: ArviZ's name for each statistic that is kept, and nutpie's.
_STATS = {name: name for name in ("diverging", "energy", "step_size", "n_steps")} | {
    "tree_depth": "depth",
    "reached_max_treedepth": "maxdepth_reached",
    "acceptance_rate": "mean_tree_accept",
}
#: nutpie's and Stan's limit, and the steps of a draw from an easy posterior.
MAX_DEPTH, TYPICAL_STEPS = 10, 10
# Trajectories are long until the first scales are learned, so a chain starts with the credit of some draws.
_ADVANCE = 100


class Target(Protocol):
    """A negative log density of u."""

    def __call__(self, u: Array) -> Any:
        """Return the value and the gradient first."""

    @property
    def seconds(self) -> float:
        """A guess at the time of one call."""

    def warm(self) -> "Target":
        """Return a copy for one run of nearby evaluations."""

    @property
    def compiled(self) -> Routine | None:
        """The same in machine code, if there is any."""


@dataclass(frozen=True, eq=False)
class Chain:
    """The settings of a chain.

    A chain whose trajectories average more than 2^`mean_depth` steps starts again with that as their limit,
    which bounds its cost whatever the posterior.
    """

    target: Target
    coordinates: Coordinates
    draws: int
    tune: int
    target_accept: float
    mean_depth: int = MAX_DEPTH
    max_depth: int = MAX_DEPTH
    #: Whether warm-up learns the main correlations, as well as the scales.
    low_rank: bool = False

    def run(self, initial: Array, rng: np.random.Generator, run: Run) -> dict[str, np.ndarray]:
        """Run a chain from each row of `initial`; return u and the statistics by chain and draw."""
        items = list(zip(rng.integers(2**62, size=len(initial)).tolist(), initial, strict=True))
        seconds = TYPICAL_STEPS * (self.draws + self.tune) * self.target.seconds
        results = run.map(self.sample, items, seconds, threads=self.target.compiled is not None)
        return {name: np.stack([result[name] for result in results]) for name in results[0]}

    def sample(self, item: tuple[int, Array], report: Report) -> dict[str, np.ndarray]:
        """Run from a seed and an initial point; return u and the sampler's statistics by draw."""
        import nutpie

        (seed, initial), target, errors = item, self.target.warm(), list[BaseException]()
        routine = self.coordinates.around(
            target.compiled or from_python(target, len(self.coordinates.to_u(initial)), errors)
        )
        # A start outside the posterior's support moves to the center, by halves.
        while not np.isfinite(target(self.coordinates.to_u(initial))[0]) and initial.any():
            initial = np.trunc(initial * 50) / 100
        counters = np.zeros(3, dtype=np.int64)
        counters[EARNED] = 2**self.mean_depth if self.mean_depth < self.max_depth else 2**32
        counters[CREDIT] = _ADVANCE * counters[EARNED]
        # Not blocking, because nutpie would answer Ctrl-C with a silently shortened trace.
        sampler = nutpie.sample(
            nutpie_model(routine, self.coordinates.root, initial, counters),
            draws=self.draws,
            tune=self.tune,
            chains=1,
            cores=1,
            seed=seed,
            target_accept=self.target_accept,
            maxdepth=self.max_depth,
            adaptation="low_rank" if self.low_rank else "diag",
            progress_bar=False,
            blocking=False,
            return_raw_trace=True,
        )
        trace = None
        try:
            while counters[CREDIT] >= 0 and not errors and (trace := _wait(sampler)) is None:
                report(counters[DRAWN] / (self.draws + self.tune))
        finally:
            if trace is None:
                sampler.cancel()
            if errors:
                raise errors[0]
        if trace is None or counters[CREDIT] < 0:
            return replace(self, max_depth=self.mean_depth).sample(item, report)
        (points,), (stats,) = trace.get_arrow_trace()
        z = _column(points, "z").reshape(-1, len(initial))[-self.draws :]
        kept = {ours: _column(stats, theirs)[-self.draws :] for ours, theirs in _STATS.items()}
        return kept | {"u": self.coordinates.to_u(z)}


def _wait(sampler: Any) -> Any:
    try:
        return sampler.wait(timeout=0.1)
    except TimeoutError:
        return None


def _column(batch: Any, name: str) -> np.ndarray:
    import pyarrow

    column = pyarrow.array(batch.column(name))
    return (column.flatten() if hasattr(column, "flatten") else column).to_numpy(zero_copy_only=False)
