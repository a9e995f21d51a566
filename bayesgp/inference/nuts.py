"""Marginalizing the hyperparameters by nutpie's NUTS, on coordinates whitened at the mode."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesgp._checks import check_count, check_fraction
from bayesgp._types import Array
from bayesgp.inference.estimate import Estimate, Terms, terms_of
from bayesgp.inference.mode import Mode, find_mode
from bayesgp.inference.objective import Objective
from bayesgp.inference.running import Report, Run
from bayesgp.model.problem import Problem

_STATS = ("diverging", "energy", "step_size", "n_steps", "depth", "maxdepth_reached", "mean_tree_accept")
_ARVIZ_NAMES = {
    "depth": "tree_depth",
    "maxdepth_reached": "reached_max_treedepth",
    "mean_tree_accept": "acceptance_rate",
}
# A rival optimum within this many nats of the best gets a chain, so that R-hat can notice it.
_RIVAL_NATS = 3.0


def fit_nuts(
    problem: Problem,
    run: Run,
    *,
    starts: int | None = None,
    draws: int = 1000,
    tune: int | None = None,
    chains: int = 4,
    target_accept: float = 0.8,
) -> Estimate:
    """Draw from the posterior."""
    check_count("draws", draws, least=4)
    check_count("chains", chains)
    check_count("tune", 1 if tune is None else tune)
    check_fraction("target_accept", target_accept)
    mode = find_mode(problem, starts, run)
    problem = mode.objective.problem
    center = mode.optima[0].u if mode.proper else problem.prior.initial
    tune = tune or (150 if mode.proper else 1000)
    chain = _Chain(mode.objective, center, mode.root, draws, tune, target_accept)
    seeds = run.rng(4).integers(2**62, size=chains).tolist()
    items = list(zip(seeds, _initial_points(mode, chains, run.rng(5)), strict=True))
    results = run.map(chain.sample, items, 8 * (draws + tune) * problem.seconds)
    stacked = {name: np.stack([result[name] for result in results]) for name in results[0]}
    terms = Terms(*(stacked.pop(name) for name in Terms._fields))
    return Estimate(problem, stacked.pop("u"), terms, mode.optima, sample_stats=stacked)


def _initial_points(mode: Mode, chains: int, rng: np.random.Generator) -> Array:
    best = mode.optima[0]
    rivals = [o.u for o in mode.optima if o.value < best.value + _RIVAL_NATS] if mode.proper else [best.u]
    offsets = np.linalg.solve(mode.root, (np.array(rivals) - best.u).T).T
    # The last chains take the poorest of the rivals.
    picks = np.linspace(0, len(rivals) - 1, chains).round().astype(int)
    return offsets[picks] + rng.uniform(-1, 1, size=(chains, len(best.u)))


@dataclass(frozen=True, eq=False)
class _Chain:
    objective: Objective
    center: Array
    root: Array
    draws: int
    tune: int
    target_accept: float

    def sample(self, item: tuple[int, Array], report: Report) -> dict[str, np.ndarray]:
        import nutpie
        from nutpie.compiled_pyfunc import from_pyfunc

        seed, initial = item
        process = self.objective.problem.process
        has_loo = process.solver.has_loo
        # The gradient has already inverted K at every point of a trajectory; one of them is the next draw.
        visited: dict[bytes, Terms] = {}
        kept: list[tuple[Any, ...]] = []

        def log_density(z: Array) -> tuple[float, Array]:
            with np.errstate(all="ignore"):
                value, gradient, conditioned, _ = self.objective(self.center + self.root @ z)
                if conditioned is not None:
                    visited[z.tobytes()] = terms_of(conditioned, has_loo)
            return -value, -(gradient @ self.root)

        def keep(z: Array) -> dict[str, Array]:
            key = z.tobytes()
            terms = visited[key]
            visited.clear()
            visited[key] = terms
            kept.append((self.center + self.root @ z, *terms))
            report(len(kept) / (self.draws + self.tune))
            return {"z": z}

        while not np.isfinite(self.objective.value(self.center + self.root @ initial)) and initial.any():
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
            save_warmup=False,
            progress_bar=False,
            blocking=False,
        )
        try:
            stats = sampler.wait()["sample_stats"]
        except BaseException:
            sampler.cancel()
            raise
        columns = zip(("u", *Terms._fields), zip(*kept[-self.draws :], strict=True), strict=True)
        return {name: np.array(values) for name, values in columns} | {
            _ARVIZ_NAMES.get(name, name): stats[name].values[0] for name in _STATS
        }
