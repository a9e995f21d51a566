"""Pictures of fits and comparisons. Each takes ``ax=`` and returns the Matplotlib axes that it drew on.

For traces, predictive checks and Pareto k, use ArviZ's plots on `Fit.idata`, `replicate` and `loo`.
"""

from bayesgp.plots.criteria import optimization, profile, surface
from bayesgp.plots.explanations import effects, importance
from bayesgp.plots.hyperparameters import prior_posterior, relevance
from bayesgp.plots.maps import map
from bayesgp.plots.one_page import overview
from bayesgp.plots.predictions import prediction
from bayesgp.plots.reliability import calibration
from bayesgp.plots.scores import comparison, path
from bayesgp.plots.series import forecast, terms
from bayesgp.plots.study import critical_difference

__all__ = [
    "calibration",
    "comparison",
    "critical_difference",
    "effects",
    "forecast",
    "importance",
    "map",
    "optimization",
    "overview",
    "path",
    "prediction",
    "prior_posterior",
    "profile",
    "relevance",
    "surface",
    "terms",
]
