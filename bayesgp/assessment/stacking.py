"""`stack`: predictions from several fits at once."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayesgp._text import listing
from bayesgp.assessment.comparison import check_fits, compare
from bayesgp.results.ensemble import Ensemble
from bayesgp.results.fit import Fit
from bayesgp.results.predictor import Predictor, ensemble_of


class Stack(Predictor):
    """A weighted mixture of fits, with their `predict`, `score` and `sample_functions`.

    Attributes
    ----------
    weights : pandas.Series
        By name; they sum to 1.
    """

    def __init__(self, fits: Mapping[str, Fit], weights: pd.Series) -> None:
        self._fits, self.weights = dict(fits), weights

    @cached_property
    def _ensemble(self) -> Ensemble:
        used = self.weights[self.weights > 1e-9]
        return Ensemble.mixed([ensemble_of(self._fits[name]) for name in used.index], used / used.sum())

    def __repr__(self) -> str:
        return f"Stack({', '.join(f'{name}: {weight:.3f}' for name, weight in self.weights.items())})"


def stack(fits: Mapping[str, Fit], weights: Any = None) -> Stack:
    """Mix the predictive distributions of several fits of the same data.

    Parameters
    ----------
    fits : mapping from name to Fit
    weights : DataFrame or mapping from name to float, optional
        A table from `compare`, or your own weights. Default: those of ``compare(fits)``.

    Returns
    -------
    Stack
        It has `Fit`'s ``predict``, ``score`` and ``sample_functions``, and ``weights``.
    """
    check_fits(fits)
    weights = compare(fits) if weights is None else weights
    weights = pd.Series(weights["weight"] if isinstance(weights, pd.DataFrame) else weights, dtype=float)
    if set(weights.index) != set(fits):
        raise ValueError(f"The weights are for {listing(weights.index)}, but the fits are {listing(fits)}.")
    if not (np.isfinite(weights).all() and (weights >= 0).all() and weights.sum() > 0):
        raise ValueError("The weights must be finite, not negative, and not all zero.")
    return Stack(fits, weights / weights.sum())
