"""Whether counts vary more than their likelihood allows."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from bayesgp._findings import Advice, Finding
from bayesgp._parallel.run import Run
from bayesgp._slots import Role
from bayesgp.assessment.checks import RIVAL_ROWS
from bayesgp.assessment.checks.remedies import for_tails, has_slot
from bayesgp.fits.fit import Fit
from bayesgp.methods.table import estimate

#: A variance that is truly zero gains this much with the chance `FALSE_ALARMS` (Self & Liang, 1987).
_DECISIVE_NATS = 4.0


def dispersion_findings(fit: Fit) -> Iterator[Finding]:
    """Try independent noise on each row's f.

    Residuals cannot show over-dispersion, because a short lengthscale passes it off as a rough function.
    """
    likelihood = fit.process.likelihood
    if not likelihood.discrete or likelihood.classifies or has_slot(fit.process, Role.DISPERSION):
        return
    problem = fit.posed.select(np.sort(np.random.default_rng(0).permutation(len(fit.process.X))[:RIVAL_ROWS]))

    def refit(nugget: float) -> tuple[float, float]:
        """Return the loss at the posterior's mode, and the typical variance of f given the other rows."""
        process = replace(problem.process, nugget=nugget)
        found = estimate(replace(problem, process=process), "map", {"starts": 2}, Run(fit.seed))
        cavities = process.condition(problem.prior.theta(found.u[0, 0])).cavities()
        return found.optima[0].value, float(np.median(cavities.variance))

    loss, unexplained = refit(0.0)
    site = float(np.median(problem.process.arguments(fit.theta[0, 0])[3]))
    gain = loss - min(refit(nugget)[0] for nugget in (0.7 * unexplained, 0.5 * min(site, 1.0)))
    if gain > _DECISIVE_NATS:
        yield Finding(
            "over-dispersion",
            f"The counts are over-dispersed: they vary more than the {likelihood.describe()} likelihood "
            f"allows, by {gain:,.0f} nats of evidence. The function then follows noise, or the intervals are "
            "too narrow.",
            Advice("To repair it, {}.", for_tails(fit.process)),
        )
