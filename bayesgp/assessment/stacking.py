"""`stack`: predictions from several fits at once."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayesgp._text import listing
from bayesgp.assessment.comparison import check_fits, compare
from bayesgp.averaging.stack import Fitted, Stack


def stack(fits: Mapping[str, Fitted], weights: Any = None) -> Stack:
    """Mix the predictive distributions of several fits of the same data.

    Parameters
    ----------
    fits : mapping from name to Fit or Stack
    weights : DataFrame or mapping from name to float, optional
        A table from `compare`, or your own weights. Default: those of ``compare(fits)``. `loo` takes your
        own weights as fixed before y was seen, and chooses a table's again without each fold.

    Returns
    -------
    Stack
        It has `Fit`'s ``predict``, ``score``, ``sample_functions`` and ``save``, and ``weights``.
    """
    if len({fit.process.likelihood.nominal for fit in check_fits(fits).values()}) > 1:
        raise ValueError("A categorical fit can be stacked only with other categorical fits. Leave it out.")
    weights = compare(fits) if weights is None else weights
    validated = isinstance(weights, pd.DataFrame) and set(weights.get("estimator", ())) == {"validation"}
    weights = pd.Series(weights["weight"] if isinstance(weights, pd.DataFrame) else weights, dtype=float)
    compared = weights.name == "weight" and not validated
    # A table's baselines have no weight.
    weights = weights[weights.notna() | weights.index.isin(list(fits))]
    if set(weights.index) != set(fits):
        raise ValueError(f"The weights are for {listing(weights.index)}, but the fits are {listing(fits)}.")
    if not (np.isfinite(weights).all() and (weights >= 0).all() and weights.sum() > 0):
        raise ValueError("The weights must be finite, not negative, and not all zero.")
    return Stack(dict(fits), weights / weights.sum(), compared=compared)
