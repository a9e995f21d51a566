"""One chain of nutpie's NUTS."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesgp._parallel.run import Report
from bayesgp._types import Array
from bayesgp.methods.base import DrawTerms, terms_of
from bayesgp.methods.nuts.coordinates import Whitened
from bayesgp.optimize.objective import Objective

_STATS = ("diverging", "energy", "step_size", "n_steps", "depth", "maxdepth_reached", "mean_tree_accept")
_ARVIZ_NAMES = {
    "depth": "tree_depth",
    "maxdepth_reached": "reached_max_treedepth",
    "mean_tree_accept": "acceptance_rate",
}


@dataclass(frozen=True, eq=False)
class Chain:
    """The settings of a chain."""

    objective: Objective
    coordinates: Whitened
    draws: int
    tune: int
    target_accept: float
    max_depth: int

    def sample(self, item: tuple[int, Array], report: Report) -> dict[str, np.ndarray]:
        """Run from a seed and an initial point; return u, the terms and the sampler's statistics by draw."""
        import nutpie
        from nutpie.compiled_pyfunc import from_pyfunc

        seed, initial = item
        process = self.objective.problem.process
        objective = self.objective.warm()
        # The gradient has already inverted K at every point of a trajectory; one of them is the next draw.
        visited: dict[bytes, DrawTerms] = {}
        kept: list[tuple[Any, ...]] = []

        def log_density(z: Array) -> tuple[float, Array]:
            with np.errstate(all="ignore"):
                value, gradient, posterior, _ = objective(self.coordinates.to_u(z))
                if posterior is not None:
                    visited[z.tobytes()] = terms_of(process, posterior)
                extra, gradient = self.coordinates.pull_back(z, -gradient)
            return extra - value, gradient

        def keep(z: Array) -> dict[str, Array]:
            key = z.tobytes()
            terms = visited[key]
            visited.clear()
            visited[key] = terms
            kept.append((self.coordinates.to_u(z), *terms))
            report(len(kept) / (self.draws + self.tune))
            return {"z": z}

        while not np.isfinite(self.objective.value(self.coordinates.to_u(initial))) and initial.any():
            initial = np.trunc(initial * 50) / 100
        size = len(initial)
        model = from_pyfunc(
            size,
            lambda: log_density,
            lambda *_: keep,
            [np.dtype(float)],
            [(size,)],
            ["z"],
            make_initial_point_fn=lambda _: initial,
        )
        # Not blocking, because nutpie would answer Ctrl-C with a silently shortened trace.
        sampler = nutpie.sample(
            model,
            draws=self.draws,
            tune=self.tune,
            chains=1,
            cores=1,
            seed=seed,
            target_accept=self.target_accept,
            maxdepth=self.max_depth,
            save_warmup=False,
            progress_bar=False,
            blocking=False,
        )
        try:
            stats = sampler.wait()["sample_stats"]
        except BaseException:
            sampler.cancel()
            raise
        columns = zip(("u", *DrawTerms._fields), zip(*kept[-self.draws :], strict=True), strict=True)
        return {name: np.array(values) for name, values in columns} | {
            _ARVIZ_NAMES.get(name, name): stats[name].values[0] for name in _STATS
        }
