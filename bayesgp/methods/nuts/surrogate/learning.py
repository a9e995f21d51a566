"""Learning the surrogate in rounds: sample it too wide, find where it is wrong, and evaluate there."""

from dataclasses import replace

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import logsumexp

from bayesgp._parallel.run import Run
from bayesgp._types import Array
from bayesgp.methods.batches import VALUE_COST, values_at
from bayesgp.methods.nuts.chain import Chain
from bayesgp.methods.nuts.coordinates import Coordinates
from bayesgp.methods.nuts.surrogate.design import Design
from bayesgp.methods.nuts.surrogate.interpolant import interpolate
from bayesgp.methods.nuts.surrogate.posterior import Surrogate
from bayesgp.methods.nuts.surrogate.warp import axes_of
from bayesgp.optimize.geometry import Geometry
from bayesgp.optimize.mode import Mode
from bayesgp.optimize.objective import Objective

# The most rounds, the least, and the exact values that each checks the surrogate against.
_ROUNDS, _LEAST_ROUNDS, _SCREENED = 10, 3, 300
# The chains of a round, so that rival optima get their own.
_EXPLORERS = 4
# Past this, another round would cost more than the draws that it saves.
_GOOD_EFFICIENCY = 0.8
# In the interpolant's distances, how far an exact point mends the surrogate.
_REACH = 0.5


def most_points(objective: Objective, size: int) -> int:
    """Return the size of a full design. Its interpolant solves for 1 + `size` numbers at each point."""
    # That solve must not outlast the exact evaluations, which are cheap for few rows in machine code.
    cheap = objective.compiled and len(objective.problem.process.X) < 300
    return min((2600 if cheap else 4000) // (1 + size), 40 * size, 320)


def learning_gradients(objective: Objective) -> float:
    """Guess the cost of learning, in gradients; infinite if a full design could not span the parameters."""
    size = int(Geometry(objective.problem).active.sum())
    points = most_points(objective, size)
    return points + VALUE_COST * _SCREENED * _LEAST_ROUNDS if size and points >= 4 * size else np.inf


def _power(size: int, efficiency: float) -> float:
    """Return the power of a normal density whose draws are worth this share of exact ones."""
    return 1 - np.sqrt(1 - efficiency ** (2 / size))


def _scattered(x: Array, worth: Array, count: int) -> list[int]:
    """Pick the rows of most worth; each pick takes worth from its neighbors, which it will also mend."""
    gaps, picks = cdist(x, x), []
    left = -np.expm1(-gaps / _REACH)
    for _ in range(min(count, len(x))):
        picks.append(int(worth.argmax()))
        worth = worth * left[picks[-1]] ** 0.5
    return picks


class Learner:
    """A surrogate, and the search for its errors."""

    def __init__(self, mode: Mode, run: Run) -> None:
        self._mode, self._run, self._rng = mode, run.labelled("surrogate"), run.rng("surrogate")
        self._axes = axes_of(Geometry(mode.objective.problem))
        self._design = design = Design(mode, self._run)
        size = len(self._axes.active)
        self._most = most_points(mode.objective, size)
        self._batch = -(-self._most // 8)
        # Weights cannot see mass that is never proposed, so both densities err wide.
        self._wide, self._final = max(_power(size, 0.3), 0.3), _power(size, 0.92)
        peaks = [mode.optima[0].u]
        for optimum in mode.optima:
            apart = np.linalg.norm(np.linalg.solve(mode.root, (optimum.u - peaks).T), axis=0).min() > 1
            if apart and optimum.value < mode.optima[0].value + design.depth / 2:
                peaks.append(optimum.u)
        self._peaks = np.array(peaks)
        offsets = (
            self._rng.normal(size=(max(3 * self._batch // 2, 2 * size + 4), len(mode.root))) @ mode.root.T
        )
        design.add(np.r_[peaks, np.resize(peaks, offsets.shape) + offsets])

    def learn(self) -> tuple[Surrogate, float]:
        """Return the best surrogate of some rounds, and the share of its draws that should be effective."""
        design, tried = self._design, []
        while True:
            interpolant = interpolate(self._axes, design.u, design.values, design.gradients, design.excess)
            surrogate = Surrogate(design.evidence.problem.prior, interpolant, self._final)
            efficiency, worst = self._check(surrogate)
            tried.append((surrogate, efficiency))
            if len(tried) >= _LEAST_ROUNDS and efficiency > _GOOD_EFFICIENCY:
                return surrogate, efficiency
            if len(tried) == _ROUNDS or len(design) > 1.15 * self._most:
                return max(tried[-_LEAST_ROUNDS:], key=lambda pair: pair[1])
            design.add(worst)

    def mend(self, surrogate: Surrogate, points: Array, errors: Array) -> None:
        """Add points at which a surrogate has proved most wrong."""
        # Mass that it hides matters more than mass that it invents.
        harm = np.abs(np.clip(errors, -2, 10))
        worst = np.argsort(-harm)[:_SCREENED]
        picks = _scattered(surrogate.interpolant.place(points[worst]), harm[worst], self._batch)
        self._design.add(points[worst[picks]])

    def _check(self, surrogate: Surrogate) -> tuple[float, Array]:
        """Sample too wide. Return the efficiency that exact values foretell, and the worst points."""
        root, wide = self._mode.root, replace(surrogate, power=self._wide)
        peaks = np.resize(self._peaks, (_EXPLORERS, len(root)))
        starts = np.linalg.solve(root, (peaks - peaks[0]).T).T + self._rng.uniform(-0.3, 0.3, peaks.shape)
        chain = Chain(wide, Coordinates(peaks[0], root), 3 * _SCREENED // _EXPLORERS, 80, 0.8, max_depth=6)
        points = np.concatenate(chain.run(starts, self._rng, self._run)["u"][:, ::3])
        exact, guess = -values_at(self._design.evidence, points, self._run), wide.log_evidence(points)
        truth, proposal = exact - self._wide * guess, (self._final - self._wide) * guess
        efficiency = np.exp(2 * logsumexp(truth) - logsumexp(proposal) - logsumexp(2 * truth - proposal))
        # An error matters by the mass that it hides or invents, and hiding is worse.
        error, mass = np.clip(exact - guess, -5, 5), np.maximum(exact, guess) - self._wide * guess
        harm = np.maximum(2 * error, -error) * np.exp(0.3 * np.minimum(mass - np.quantile(mass, 0.75), 0))
        picks = _scattered(surrogate.interpolant.place(points), harm, self._batch)
        return float(np.nan_to_num(efficiency)), points[picks]
