"""Schemes: which rows are scored, and what a fit may know when it predicts them."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayesgp._checks import check_count
from bayesgp._parallel.run import Run
from bayesgp._text import listing
from bayesgp._types import Array
from bayesgp.assessment.baselines import NAMES, baselines_for
from bayesgp.assessment.cross_validation import Assessment, assess, gather
from bayesgp.assessment.new_groups import joint_log_density
from bayesgp.assessment.units import DEFAULT_FOLDS, find_units, split, standard_error
from bayesgp.averaging.stack import Fitted
from bayesgp.data.censoring import without_bounds


class Scheme(ABC):
    """One test that every row of a comparison takes."""

    #: The targets of the scored rows, with NaN for a bound.
    y: Array
    #: The names of the `baselines`.
    rivals: tuple[str, ...] = NAMES

    @abstractmethod
    def score(self, fitted: Fitted, run: Run, prefix: str = "") -> Assessment:
        """Score a fit or a stack. Warnings start with `prefix`."""

    @abstractmethod
    def baselines(self, fits: Sequence[Fitted]) -> dict[str, Assessment]:
        """Score the simple rivals of these fits."""

    def standard_error(self, pointwise: Array) -> float:
        """Return the standard error of a sum over the units."""
        return standard_error(pointwise)

    def annotate(self, table: pd.DataFrame, results: dict[str, Assessment]) -> pd.DataFrame:
        """Add what only this scheme knows to a comparison."""
        return table


class LeaveOut(Scheme):
    """Each training row, or group, given all the others."""

    def __init__(self, fitted: Fitted, groups: Any, folds: int | None, refit: bool) -> None:
        if folds is not None:
            check_count("folds", folds, least=2)
        self.y, self._folds, self._refit = fitted.process.data.values, folds, refit
        self._units, self.labels = find_units(fitted.process.data.labels, groups)
        if groups is not None and len(self.y) - max(map(len, self._units)) < 2:
            raise ValueError(
                "Leaving out the largest group leaves fewer than 2 rows to fit. Use more groups."
            )

    def score(self, fitted: Fitted, run: Run, prefix: str = "") -> Assessment:
        """Score, and warn about the units for which importance sampling failed."""
        result = assess(fitted, self._units, self._folds, self._refit, run)
        if (bad := result.unreliable).any():
            warnings.warn(
                f"{prefix}Pareto k is too high for {bad.sum()} of {len(bad)} ({listing(self.labels[bad])}), "
                "so elpd is probably too optimistic. Fit with more draws. Or, in loo, loo_predict and "
                "compare, pass refit=True to fit again without each of them.",
                stacklevel=3,
            )
        return result

    def baselines(self, fits: Sequence[Fitted]) -> dict[str, Assessment]:
        """Cross-fit them, as a point fit is."""
        units, results = self._units, {}
        parts = split(units, self._folds or DEFAULT_FOLDS)
        for name, baseline in baselines_for(fits).items():
            found = [baseline.score_without([units[i] for i in part]) for part in parts]
            elpd, predictive = gather(found, units, parts)
            results[name] = Assessment.of(elpd, np.nan * elpd, f"cross-fit, {len(parts)} folds", predictive)
        return results


class Validation(Scheme):
    """New rows, or groups of them, given the training rows."""

    def __init__(self, fitted: Fitted, groups: Any, validation: tuple[Any, ...], censored: Any) -> None:
        if not isinstance(validation, tuple | list) or len(validation) not in (2, 3):
            raise TypeError("validation must be the pair (X, y) of held-out rows.")
        self._given, labels = validation, fitted.ensemble.rows(validation[0]).labels
        self._seen = fitted.process.data.read_target(validation[1], validation[0], labels)
        self._sides = fitted.ensemble.read_sides(validation[0], censored)
        self.y = without_bounds(self._seen, self._sides)
        self._groups = None if groups is None else find_units(labels, groups)[0]

    def score(self, fitted: Fitted, run: Run, prefix: str = "") -> Assessment:
        """Predict the rows."""
        X, y, *noise = self._given
        error, elpd = fitted.ensemble.held_out(X, y, noise[0] if noise else True, self._sides)[:2]
        if self._groups is not None:
            elpd = joint_log_density(fitted.ensemble, X, self._seen, self._sides, self._groups, *noise)
        return Assessment(elpd, np.nan * elpd, "validation", self.y - error)

    def baselines(self, fits: Sequence[Fitted]) -> dict[str, Assessment]:
        """Fit them to all training rows."""
        results = {}
        for name, baseline in baselines_for(fits).items():
            new = baseline.read(self._given[0], self._seen, self._sides)
            elpd, predictive = baseline.fit(np.arange(len(baseline.rows.y))).score(new, self._groups)
            results[name] = Assessment(elpd, np.nan * elpd, "validation", predictive.moments()[0])
        return results
