"""Whether the likelihood suits the target, and a period the spacing of the rows."""

from collections.abc import Iterator

import numpy as np

from bayesgp._findings import Advice, Finding, Option
from bayesgp._slots import Role
from bayesgp._text import listing
from bayesgp._types import Array
from bayesgp.data.training import spacing
from bayesgp.fits.fit import Fit
from bayesgp.series.clock import CALENDAR, span_text

# From about this mean on, a Poisson's 90% interval is a normal's, and stays above zero.
_SMALL_COUNT = 5
# The longest usual rating scale runs from 0 to 10.
_MOST_RATINGS = 11
# Twice what a 90% interval leaves out on a side.
_END_SHARE = 0.1


def suitability_findings(fit: Fit) -> Iterator[Finding]:
    """Report what is wrong with the model for this data, whatever the fit."""
    yield from _discrete_target(fit)
    yield from _short_periods(fit)
    others = [rv.name for rv in fit.model.observed_RVs if rv.name != fit.observed]
    if len(fit.model.observed_RVs) > 1 and not fit.estimate.uses_prior:
        message = f"The data of {listing(others)} count as prior, which {fit.method!r} ignores."
        yield Finding("ignored-data", message, Advice("Use {}.", Option(method="map")), tuple(others))


def _short_periods(fit: Fit) -> Iterator[Finding]:
    """Report a period that falls between one row and the next, or that seems to count rows of dates."""
    process, encoder = fit.process, fit.process.data.encoder
    for position, slot in enumerate(process.slots):
        if slot.role is not Role.PERIOD:
            continue
        learned, columns = position in process.spans, slot.columns or range(len(encoder.owner))
        value = fit.median_theta[process.spans[position]] if learned else slot.value
        for j, period in zip(columns, np.resize(value, len(columns)), strict=True):
            column, gap = encoder.inputs[encoder.owner[j]], spacing(process.data.X[:, j], 0.05)
            dated = column.kind in ("date", "duration")
            bare = dated and not learned and not any(slot.timed)
            if bare and period > 1.001 * gap and (meant := _counted_cycle(period, process.data.X[:, j])):
                yield Finding(
                    "period-in-rows",
                    f"On dates, a bare number means days, so the kernel's {slot.name} is {period:.4g} days. "
                    f"But {period:.4g} steps of {column.name!r} make one {meant}.",
                    f"For a {meant}, give period=pd.Timedelta(days={CALENDAR[meant]:.7g}). If you do mean "
                    f"days, give pd.Timedelta(days={period:.7g}).",
                    (slot.name,),
                )
            if not (dated or len(columns) == 1) or not period <= 1.001 * gap < np.inf:
                continue
            apart = span_text(gap, column) if dated else f"{gap:.4g}"
            message = (
                f"The kernel's {slot.name} is {period:.4g}, but rows are {apart} or more "
                f"apart in {column.name!r}, so they cannot show such a cycle."
            )
            remedy = "Give a period longer than that, in the units of the column, or remove the term."
            if bare:
                message += (
                    f" On dates, a bare number means days: period={period:.4g} is no count of years or rows."
                )
                remedy = "Give a duration, such as period=pd.DateOffset(years=1)."
            yield Finding("short-period", message, remedy, (slot.name,))


def _counted_cycle(period: float, days: Array) -> str | None:
    """Name the cycle that so many steps make, if the period is none itself: 24 on hourly rows is a day."""

    def cycle(span: float) -> str | None:
        return next((name for name in ("year", "week", "day") if abs(span / CALENDAR[name] - 1) < 0.02), None)

    return None if cycle(period) else cycle(period * spacing(days, 0.5))


def is_scale(y: Array) -> bool:
    """Whether y takes a few evenly spaced values, each many times, as ratings do."""
    steps = np.diff(values := np.unique(y))
    return 2 < len(values) <= min(_MOST_RATINGS, len(y) / 5) and np.allclose(steps, steps[0], atol=0)


def _discrete_target(fit: Fit) -> Iterator[Finding]:
    """Report a y of two values, of small counts or of ratings, under a continuous likelihood."""
    data = fit.process.data
    values = np.unique(data.y)
    # Without repeats, whole numbers say nothing about the kind of variable.
    if fit.process.likelihood.discrete or not 2 <= len(values) <= len(data.y) / 2:
        return
    ordinal = Option(likelihood="ordinal")
    if len(values) == 2:
        yield Finding(
            "discrete-target",
            f"{data.target} is binary (only {values[0]:g} and {values[1]:g}), but the likelihood is "
            f"{fit.process.likelihood.describe()}: predictions are not probabilities, and "
            "intervals and densities are wrong.",
            Advice("Use {}.", Option(likelihood="bernoulli")),
            (data.target,),
        )
    # Zeros are left out of the median, or large amounts beside a spike at zero would pass for small counts.
    elif (
        values[0] >= 0 and (values == values.round()).all() and np.median(data.y[data.y > 0]) <= _SMALL_COUNT
    ):
        yield Finding(
            "discrete-target",
            f"{data.target} looks like small counts (whole numbers with median {np.median(data.y):g}), but "
            f"the likelihood is {fit.process.likelihood.describe()}: intervals can go below 0, and ignore "
            "that noise grows with counts.",
            Advice(
                "Use {}, or 'negative-binomial'.{}",
                Option(likelihood="poisson"),
                Advice(" If they are ratings, use {}.", ordinal) if is_scale(data.y) else "",
            ),
            (data.target,),
        )
    # Rounding, too, leaves few values, but then the outermost are rare and no interval passes them.
    elif is_scale(data.y) and max(np.mean(data.y == end) for end in values[[0, -1]]) > _END_SHARE:
        yield Finding(
            "discrete-target",
            f"{data.target} looks like ratings ({len(values)} values from {values[0]:g} to {values[-1]:g}), "
            f"but the likelihood is {fit.process.likelihood.describe()}: intervals can pass the ends of the "
            "scale, and no rating has a probability.",
            Advice("Use {}.", ordinal),
            (data.target,),
        )
