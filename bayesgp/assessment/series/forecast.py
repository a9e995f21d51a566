"""`Forecast`: the scheme that scores later rows from earlier ones only."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, NoReturn

import numpy as np
import pandas as pd
from arviz_stats.utils import ELPDData
from scipy import fft, stats

from bayesgp._checks import check_count
from bayesgp._parallel.run import Report, Run
from bayesgp._text import counted
from bayesgp._types import Array, Index
from bayesgp.assessment.baselines import Baseline, baselines_for
from bayesgp.assessment.cross_validation import Assessment, refitter
from bayesgp.assessment.schemes import Scheme
from bayesgp.assessment.series.last_value import LastValue
from bayesgp.assessment.units import standard_error
from bayesgp.averaging.rolling import forecasts
from bayesgp.averaging.stack import Fitted
from bayesgp.data.training import Training
from bayesgp.fits.fit import Fit
from bayesgp.fits.inference_data import by_row
from bayesgp.fits.predictive import Predictive, covered
from bayesgp.likelihoods.zeros import Hurdle
from bayesgp.methods.procedure import Procedure
from bayesgp.series.clock import time_column, times_of
from bayesgp.series.schedule import Schedule

#: The intervals whose coverage is reported, as by `Fit.score`.
PROB = 0.9
LAST_VALUE = "last value"


@dataclass(kw_only=True, repr=False)
class ForecastScore(ELPDData):
    """What `loo` returns for forecasts. ``horizons`` has ``rmse``, ``coverage`` and ``elpd`` by horizon."""

    how: str
    horizons: pd.DataFrame

    @property
    def kind(self) -> NoReturn:
        """Refuse `az.compare`, which asks for this first and then takes the rows as independent."""
        raise TypeError(
            "ArviZ would understate the error of a gap between forecast scores, since forecasts overlap. Use "
            "bg.compare(fits, forecast=h)."
        )

    def __str__(self) -> str:
        head = (
            f"elpd {self.elpd:.2f}, se {self.se:.2f}, over {counted(self.n_data_points, 'row')} ({self.how})"
        )
        return f"{head}\n\n{self.horizons.to_string(float_format='{:.3g}'.format, max_rows=14)}"


class Scored(NamedTuple):
    """By forecast, that is by origin and row."""

    log_density: Array
    expected: Array
    covered: Array

    @classmethod
    def of(cls, predictive: Predictive, rows: Training) -> "Scored":
        """Score the forecasts of some rows."""
        inside = covered(*predictive.levels(rows.y), PROB, rows.censored)
        return cls(predictive.log_density(rows.y), predictive.moments()[0], inside.astype(float))


class Forecast(Scheme):
    """The rows of the next few times, from each of many origins. A row's elpd averages over its forecasts."""

    rivals = (*Scheme.rivals, LAST_VALUE)

    def __init__(self, subject: Fitted, horizon: int, along: Hashable | None, folds: int | None) -> None:
        check_count("folds", folds := 5 if folds is None else folds)
        self._data, self._along = subject.process.data, along
        self._schedule = schedule = Schedule.of(self._times(subject), horizon)
        self._runs = np.array_split(schedule.origins, min(folds, len(schedule.origins)))
        blocks = [schedule.ahead(origin) for origin in schedule.origins]
        self._steps = np.concatenate(
            [schedule.ticks[rows] - origin + 1 for origin, rows in zip(schedule.origins, blocks, strict=True)]
        )
        self._rows, self._row_of = np.unique(np.concatenate(blocks), return_inverse=True)
        self.y = self._data.values[self._rows[self._row_of]]

    def _times(self, subject: Fitted) -> Array:
        return times_of(subject.process.data, time_column(subject.process.data, self._along))

    def score(self, subject: Fitted, run: Run, prefix: str = "") -> Assessment:
        """Repeat the whole fit before the first origin of each run, and update the function at the others."""
        schedule = self._schedule
        if not np.array_equal(np.unique(self._times(subject), return_inverse=True)[1], schedule.ticks):
            raise ValueError(f"{prefix}the rows are in another order of time. Give every fit the same times.")
        if (key := (schedule.ticks.tobytes(), schedule.horizon, len(self._runs))) not in subject.cache:
            shares = list(_procedures(subject))
            seconds = sum(procedure.seconds for _, procedure in shares)
            found = run.map(partial(_roll, shares, schedule, subject.seed), self._runs, seconds)
            subject.cache[key] = self._assess(scored for each in found for scored in each)
        return subject.cache[key]

    def baselines(self, subjects: Sequence[Fitted]) -> dict[str, Assessment]:
        """Give them the same past, and add the last value."""
        results = {name: self._assess(self._lines(each)) for name, each in baselines_for(subjects).items()}
        widest = max((s.process for s in subjects), key=lambda p: (bool(p.likelihood.column), p.X.shape[1]))
        if widest.likelihood.multiclass or isinstance(widest.likelihood, Hurdle) or self._data.bounds.any():
            # A random walk gives no probability to one of several classes, to a zero, or beyond a bound.
            return results
        last, found = LastValue(widest, self._schedule), []
        for origin in self._schedule.origins:
            predictive, repeated = last.forecast(origin)
            found.append(Scored.of(predictive, self._targets(origin))._replace(expected=repeated))
        return results | {LAST_VALUE: self._assess(found)}

    def _targets(self, origin: int) -> Training:
        return self._data.select(self._schedule.ahead(origin))

    def _lines(self, baseline: Baseline) -> Iterator[Scored]:
        before, ahead = self._schedule.before, self._schedule.ahead
        for origins in self._runs:
            prior, rows = baseline.tuned_on(before(origins[0]))
            for origin in origins:
                line = prior.given(rows.at(before(origin)))[0]
                yield Scored.of(line.score(rows.at(ahead(origin))).predictive, self._targets(origin))

    def _assess(self, by_origin: Iterable[Scored]) -> Assessment:
        log_density, expected, inside = np.hstack(list(by_origin))
        columns = {"rmse": (self.y - expected) ** 2, "coverage": inside, "elpd": log_density}
        by_step = pd.DataFrame(columns).groupby(pd.Index(self._steps, name="horizon"))
        horizons = by_step.agg(lambda each: each.mean(skipna=False))
        horizons["rmse"] **= 0.5
        elpd = np.bincount(self._row_of, log_density) / np.bincount(self._row_of)
        schedule, refits = self._schedule, counted(len(self._runs), "refit")
        how = f"forecast of {schedule.horizon}, {counted(len(schedule.origins), 'origin')}, {refits}"
        return Assessment(elpd, np.nan * elpd, how, expected, horizons=horizons)

    def standard_error(self, pointwise: Array) -> float:
        """Return it from the slowest variation in time, since near rows share origins and so their errors."""
        tick = np.unique(self._schedule.ticks[self._rows], return_inverse=True)[1]
        return overlapping_error(np.bincount(tick, pointwise - pointwise.mean()), self._schedule.horizon)

    def annotate(self, table: pd.DataFrame, results: dict[str, Assessment]) -> pd.DataFrame:
        """Add the coverage, and attach the tables by horizon."""
        horizons = pd.concat({name: results[name].horizons for name in table.index}, names=["fit"])
        table = table.assign(coverage=horizons["coverage"].groupby("fit", sort=False).mean())
        # Plain lists, because pandas compares attrs when it joins tables.
        table.attrs["horizons"] = horizons.reset_index().to_dict("list")
        return table

    def report(self, subject: Fitted, run: Run) -> ForecastScore:
        """Return what `loo` does."""
        result = self.score(subject, run)
        assert result.horizons is not None
        pointwise = by_row("elpd_i", np.zeros(len(self._data.y)), self._data)["elpd_i"][self._rows]
        return ForecastScore(
            elpd=float(result.elpd.sum()),
            se=self.standard_error(result.elpd),
            p=np.nan,
            n_samples=len(subject.ensemble.components),
            n_data_points=len(self._rows),
            scale="log",
            warning=False,
            good_k=np.nan,
            elpd_i=pointwise.copy(data=result.elpd.copy()),
            how=result.how,
            horizons=result.horizons.copy(),
        )


def overlapping_error(values: Array, horizon: int) -> float:
    """Return the standard error of the sum of a series that is correlated over about `horizon` steps.

    This is the equal-weighted cosine estimator (Lazarus, Lewis, Stock & Watson, 2018), kept to cosines that
    are much longer than the horizon. Few cosines make it uncertain, so it is widened by their Student t until
    two of it span 95%. It is NaN with fewer than two horizons' worth of values.
    """
    if len(values) < 2 * horizon:
        return np.nan
    count = max(int(min(0.4 * len(values) ** (2 / 3), len(values) / horizon / 1.5)), 1)
    variance = len(values) * np.mean(fft.dct(values, norm="ortho")[1 : count + 1] ** 2)
    widened = np.sqrt(variance) * stats.t.ppf(0.975, count) / stats.norm.ppf(0.975)
    # A cosine or two can be small by chance.
    return float(max(widened, standard_error(values)))


def _procedures(subject: Fitted, share: float = 1.0) -> Iterator[tuple[float, Procedure]]:
    """Yield what made a subject, with its share of the whole."""
    if isinstance(subject, Fit):
        yield share, refitter(subject)
    elif subject.procedure is not None:
        yield share, subject.procedure
    elif subject.compared:
        raise ValueError(
            "This stack's weights come from a comparison that saw the later rows, so its forecasts of them "
            "cannot be scored: compare its members, or score it on newer rows with validation=."
        )
    else:
        for name, weight in subject.used.items():
            yield from _procedures(subject.fits[name], share * weight)


def _roll(
    shares: list[tuple[float, Procedure]], schedule: Schedule, seed: int, origins: Index, report: Report
) -> list[Scored]:
    rows = schedule.before(origins[0])
    members = [m._replace(weight=share * m.weight) for share, procedure in shares for m in procedure(rows)]
    select = members[0].whole.data.select
    found = zip(origins, forecasts(members, schedule, origins, Run(seed)), strict=True)
    return [Scored.of(predictive, select(schedule.ahead(origin))) for origin, predictive in found]


def forecast_scheme(
    subject: Fitted, horizon: int | None, along: Hashable | None, folds: int | None, **others: bool
) -> Forecast | None:
    """Return the scheme if the user asks for it. `others` says which conflicting arguments were given."""
    if horizon is None:
        if along is not None:
            raise ValueError("along= names the time for forecast=. Give forecast= too, or omit it.")
        return None
    for name in (name for name, given in others.items() if given):
        raise ValueError(f"forecast= chooses the rows to score and always refits, so it takes no {name}=.")
    if subject.process.likelihood.nominal:
        raise ValueError("forecast= needs one function. For classes, pass the later rows as validation=.")
    return Forecast(subject, horizon, along, folds)
