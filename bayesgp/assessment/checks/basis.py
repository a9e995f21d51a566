"""Whether an approximate solver misses part of the function."""

from collections.abc import Iterator

import numpy as np
from scipy import stats

from bayesgp._findings import Advice, Finding, Option
from bayesgp._parallel.run import Run
from bayesgp.assessment.checks import FALSE_ALARMS, RIVAL_ROWS
from bayesgp.assessment.held_out import left_out_mean
from bayesgp.fits.fit import Fit
from bayesgp.methods.table import estimate
from bayesgp.solvers.exact import MAX_ROWS, Exact

#: The exact fit has tuned its hyperparameters on the rows that score it, which can be worth a tenth or two.
_ERROR_RATIO = 1.3


def basis_findings(fit: Fit) -> Iterator[Finding]:
    """Compare the fit's leave-one-out errors with those of an exact fit to some neighboring rows alone.

    The fit itself cannot show the fault: its lengthscales have grown to suit the basis, and the noise has
    taken up the rest.
    """
    process, data = fit.process, fit.process.data
    if "loo" not in process.gives or not process.solver.approximate:
        return
    X = data.encoder.indicators(data.X) / fit.posed.scales.x_scale[data.encoder.owner]
    rows = np.sort(np.argsort(np.linalg.norm(X - np.median(X, axis=0), axis=1))[:RIVAL_ROWS])
    rival = estimate(fit.posed.refit_on(rows).with_solver(Exact()), "map", {}, Run(fit.seed))
    theta = rival.problem.prior.theta(rival.u[0, 0])
    means = left_out_mean(process, fit.median_theta)[rows], left_out_mean(rival.problem.process, theta)
    own, other = (np.abs(data.y[rows] - mean)[data.bounds[rows] == 0] for mean in means)
    ratio = np.sum(own**2) / max(np.sum(other**2), 1e-300)
    if ratio > _ERROR_RATIO and stats.wilcoxon(own, other, alternative="greater").pvalue < FALSE_ALARMS:
        yield Finding(
            "small-basis",
            f"The solver's basis is too small for this function: on {len(rows):,} neighboring rows, the "
            f"squared error is {ratio:,.1f} times that of an exact fit to those rows alone.",
            Advice(
                "Use {}, or a basis several times as large: solver=bg.solvers.Sparse(size).",
                Option(solver="exact") if len(data.y) <= MAX_ROWS else "a fit for each part of the rows",
                shell="Use {}.",
            ),
        )
