"""NUTS on the exact posterior, with a second and more careful run if the first fails."""

from typing import NamedTuple

import numpy as np

from bayesgp._parallel.run import Run
from bayesgp.methods.chain_diagnostics import health
from bayesgp.methods.nuts.chain import MAX_DEPTH, TYPICAL_STEPS, Chain
from bayesgp.methods.nuts.coordinates import choose_coordinates
from bayesgp.optimize.geometry import Geometry
from bayesgp.optimize.mode import Mode

# Draws for each chain: PyMC's default, and enough for a second run to lift an ESS of 160 to 400.
DRAWS, MORE_DRAWS = 1000, 2500
# Warm-up where the mode has set the scales, where it has not (nutpie's default), and in a second run.
_SHORT_TUNE, _LONG_TUNE, _MORE_TUNE = 150, 400, 500
# With fewer rows than this per hyperparameter, the posterior is far from normal and needs shorter steps.
_ROWS_FOR_NORMALITY = 25
# In a funnel the step can shrink without end. So a run's trajectories may average as many steps as fit in
# about this time, guessed from the sizes, or 2 to the power of its least depth if that is more.
_BUDGET_SECONDS = 60.0
_LEAST_DEPTH, _LEAST_DEPTH_AGAIN = 6, 4
# Chains this far apart most likely sit in separate modes, which more effort will not join.
_HOPELESS_R_HAT = 1.5


class Settings(NamedTuple):
    """What the user asked for; None leaves the choice to us."""

    chains: int
    draws: int | None
    tune: int | None
    target_accept: float | None

    @property
    def automatic(self) -> bool:
        """Whether an unhealthy run may be redone."""
        return (self.draws, self.tune, self.target_accept) == (None, None, None)


def direct_gradients(settings: Settings) -> int:
    """Guess how many gradients an easy posterior takes."""
    return TYPICAL_STEPS * settings.chains * ((settings.draws or DRAWS) + (settings.tune or _SHORT_TUNE))


def sample_directly(mode: Mode, run: Run, settings: Settings) -> tuple[dict[str, np.ndarray], bool]:
    """Return u and the sampler's statistics by chain and draw, and whether our settings failed to mix."""
    objective, chains, problem = mode.objective, settings.chains, mode.objective.problem

    def affordable_depth(iterations: int) -> int:
        return min(int(np.log2(_BUDGET_SECONDS / (chains * iterations * objective.seconds))), MAX_DEPTH)

    normal = len(problem.process.data.y) >= _ROWS_FOR_NORMALITY * len(mode.root)
    accept = settings.target_accept or (0.8 if normal else 0.9)
    geometry = Geometry(problem)
    # Where parameters multiply, as in a non-centered hierarchy, the mode is far from the mass and unlike it.
    whiten = geometry.drives.sum(axis=0).max(initial=0) <= 1
    coordinates, initial, scaled = choose_coordinates(mode, chains, run.rng("chain starts"), whiten)
    draws, tune = settings.draws or DRAWS, settings.tune or (_SHORT_TUNE if scaled else _LONG_TUNE)
    # Whoever sets target_accept has chosen the length of the steps, and their cost.
    depth = MAX_DEPTH if settings.target_accept else max(affordable_depth(draws + tune), _LEAST_DEPTH)
    chain = Chain(objective, coordinates, draws, tune, accept, depth)
    drawn = chain.run(initial, run.rng("draws"), run)
    if not settings.automatic or (found := health(geometry, drawn)).good:
        return drawn, False

    depth, steps = affordable_depth(MORE_DRAWS + _MORE_TUNE), drawn["n_steps"].mean()
    costly, depth = depth < _LEAST_DEPTH, max(depth, _LEAST_DEPTH_AGAIN)
    if steps > 2**depth or (costly and found.r_hat > _HOPELESS_R_HAT):
        return drawn, not found._replace(diverged=False).good
    # The mode's curvature has not served, so this run learns its own scales.
    coordinates, initial, _ = choose_coordinates(mode, chains, run.rng("chain starts"), whiten=False)
    accept = 0.96 if found.diverged or steps < 2 * TYPICAL_STEPS else accept
    depth = min(depth, round(np.log2(steps + 1)) + 2)
    chain = Chain(objective, coordinates, MORE_DRAWS, _MORE_TUNE, accept, depth)
    drawn = chain.run(initial, run.rng("draws"), run.labelled("again, longer"))
    return drawn, not health(geometry, drawn)._replace(diverged=False).good
