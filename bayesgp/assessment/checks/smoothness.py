"""Whether a kernel is too smooth for noise-free data."""

import warnings
from collections.abc import Iterator

import numpy as np

from bayesgp._findings import Advice, Finding, Option
from bayesgp.assessment.checks import NOISE_FREE
from bayesgp.fits.fit import Fit
from bayesgp.fits.fitting import fit as fit_model
from bayesgp.model.gp_model import gp_model

#: A Bayes factor of 150, which is "very strong" (Kass & Raftery, 1995).
_DECISIVE_NATS = 5.0
#: The rival needs all rows, and with more it would take minutes.
_MOST_ROWS = 1000


def smoothness_findings(fit: Fit) -> Iterator[Finding]:
    """Try a rough kernel on a noise-free fit, which has no noise to absorb a kink."""
    process, data = fit.process, fit.process.data
    variance = process.arguments(fit.median_theta)[3]
    # With repeated inputs, both evidences would only measure the jitter.
    if (
        not (process.likelihood.conjugate and process.likelihood.linear)
        or np.sqrt(variance.max()) > NOISE_FREE * data.y.std()
        or data.encoder.coded.any()
        or len(data.y) > _MOST_ROWS
        or len(np.unique(data.X, axis=0)) < len(data.y)
        or not np.ptp(data.X, axis=0).any()
    ):
        return
    with warnings.catch_warnings(action="ignore"):
        model = gp_model(data.X, data.y, kernel="matern32", noise=0)
        rough = fit_model(model, "map", seed=fit.seed, cores=1, progressbar=False).criteria
    gain = fit.criteria["nle"] - rough["nle"]
    if gain > _DECISIVE_NATS and not fit.criteria["nlp_loo"] < rough["nlp_loo"]:
        yield Finding(
            "too-smooth",
            f"The fit is noise-free, and a rougher kernel has {gain:,.0f} nats more evidence. A kernel too "
            "smooth for a kink or a jump rings around it, with intervals that are too narrow.",
            Advice("Use {}, or let the noise be learned.", Option(kernel="matern32")),
        )
