"""Findings about rows in time: what is left in the errors of predicting each from the earlier ones.

Leave-one-out residuals would not do, since even the right model makes neighbors' correlate. These errors are
independent if the model is right.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy import linalg, stats

from bayesgp._findings import Advice, Finding, Option
from bayesgp._types import Array, Index
from bayesgp.assessment.checks import FALSE_ALARMS
from bayesgp.data.encoding import Column
from bayesgp.fits.fit import Fit
from bayesgp.series.clock import ORDERED, evident_time, series_of, span_text, times_of
from bayesgp.series.seasons import leftover_season
from bayesgp.solvers.exact import Exact

# The errors take a dense factorization, and the latest rows matter most to a forecast.
_LATEST_ROWS = 2000
# Fewer times leave the tests no power.
_LEAST_TIMES = 20
# With many rows any model fails a test; less than these is not worth a finding.
_CORRELATION, _CYCLE_SHARE = 0.15, 0.02
# Errors below this share of y's steps are those of interpolating a formula, and are smooth under any model.
_EXACT = 0.02
_MISSED = ", so the kernel misses some structure and forecast intervals are probably wrong"


def interpolation_caveat(column: Column) -> str:
    """Say what leave-one-out cannot tell about a series."""
    return Advice(
        "Leave-one-out measures interpolation between neighbors in {!r}: to judge forecasts, pass forecast= "
        "to loo or compare.",
        column.name,
        shell="Leave-one-out measures interpolation between neighbors in {!r}, not forecasts.",
    )


def time_findings(fit: Fit) -> Iterator[Finding]:
    """Look for autocorrelation and for a cycle, if one input is evidently the time."""
    column = evident_time(fit.process.data)
    if column is None or fit.process.likelihood.nominal or (found := _innovations(fit, column)) is None:
        return
    times = found.index.unique("time").to_numpy()
    z = _pooled(found, ["time"]).to_numpy()
    common = list(_common(column, times, z)) if len(times) >= _LEAST_TIMES and np.ptp(z) else []
    # What is common to all series shows in each of them too.
    yield from common or _within_series(fit, column, found)


def _within_series(fit: Fit, column: Column, errors: pd.Series) -> Iterator[Finding]:
    """Look at each series of a panel, whose departures from the others cancel in a sum over them."""
    z = _pooled(errors, ["series", "time"])
    series = z.index.get_level_values("series").to_numpy()
    if np.ptp(series) and (correlated := _autocorrelation(z.to_numpy(), series)):
        labels = [c.name for c in fit.process.data.encoder.inputs if c.kind not in ORDERED]
        given = labels[0] if len(labels) == 1 else labels
        remedy = Advice(
            "Give each level a curve of its own: add kernels.Group(columns={!r}) * kernels.Matern(nu=0.5).",
            given,
            shell="Fit each level of {!r} on its own.",
        )
        yield _finding(
            "autocorrelated", f"{correlated} within each level of {given!r}{_MISSED}", remedy, column, *labels
        )


def _common(column: Column, times: Array, z: Array) -> Iterator[Finding]:
    """Look at what all rows of a time have in common."""
    if correlated := _autocorrelation(z, np.zeros(len(z), dtype=int)):
        rough = "Add a rough term, such as kernels.Matern(nu=0.5), or one for a cycle."
        yield _finding(
            "autocorrelated",
            correlated + _MISSED,
            Advice(rough, Option(kernel="matern12"), shell="Try {}."),
            column,
        )
    season, share = leftover_season(column, times, z, FALSE_ALARMS) or (None, 0.0)
    if season and share > _CYCLE_SHARE:
        fault = (
            f"hold a cycle with a period of {span_text(season.period, column)}: {share:.0%} of their variance"
        )
        remedy = Advice(
            "Add {} to the kernel.", season.source, shell="Add the time within the cycle as a column."
        )
        yield _finding("cycle", fault, remedy, column)


def _finding(code: str, fault: str, remedy: str, column: Column, *labels: str) -> Finding:
    message = f"The errors of predicting each row from the earlier ones along {column.name!r} {fault}."
    return Finding(
        code, message, Advice("{} {}", remedy, interpolation_caveat(column)), (column.name, *labels)
    )


def _innovations(fit: Fit, column: Column) -> pd.Series | None:
    """Return the latest rows' standardized errors given the earlier rows, by time and series."""
    process = fit.process
    rows = np.argsort(times_of(process.data, column), kind="stable")[-_LATEST_ROWS:]
    times, series = times_of(process.data, column)[rows], series_of(process.data)[rows]
    index = pd.MultiIndex.from_arrays([times, series], names=["time", "series"])
    if index.nunique() < _LEAST_TIMES:
        return None
    theta = np.concatenate(fit.theta)[0 if fit.is_point else fit.draw_terms.nle.argmin()]
    if "loo" not in process.gives:
        process, rows = fit.posed.select(rows).with_solver(Exact()).process, np.arange(len(rows))
    function, backwards = process.condition(theta).definite.function, rows[::-1]
    residual = pd.Series(process.arguments(theta)[2][rows])
    # Offsets between series are no steps.
    steps = np.fmin(residual.diff().std(ddof=0), residual.groupby(series).diff().std(ddof=0))
    if np.median(np.abs(function.leave_one_out()[0][rows])) < _EXACT * steps:
        return None
    try:
        root = np.linalg.cholesky(function.precision_blocks([backwards])[0])
    except np.linalg.LinAlgError:
        return None
    # The precision's factor, latest row first, whitens as the covariance's does earliest first.
    z = linalg.solve_triangular(root, function.weights[backwards], lower=True)[::-1]
    return pd.Series(z, index)


def _pooled(errors: pd.Series, by: list[str]) -> pd.Series:
    """Join the errors of rows that agree in these, to one of unit variance; in sorted order."""
    groups = errors.groupby(level=by)
    z = groups.sum() / np.sqrt(groups.size())
    # Clipped, so that an outlier does not hide the rest.
    z = (z - z.mean()).clip(-3 * z.std(ddof=0), 3 * z.std(ddof=0))
    return z - z.mean()


def _autocorrelation(z: Array, series: Index) -> str | None:
    """Describe the largest autocorrelation within series, if a portmanteau test rejects."""
    most = min(max(int(np.bincount(series).max()) // 5, 2), 30)
    products = [z[lag:] * z[:-lag] * (series[lag:] == series[:-lag]) for lag in range(1, most + 1)]
    # Each lag has its own variance, which holds under varying noise too (Lobato, Nankervis & Savin, 2001).
    squares = np.array([p.sum() ** 2 / max(float(p @ p), 1e-300) for p in products])
    chance = min(stats.chi2.sf(squares[:lags].sum(), lags) for lags in (2, len(squares)))
    correlations = np.array([p.sum() for p in products]) / max(z @ z, 1e-300)
    worst = int(np.abs(correlations).argmax())
    found = chance < FALSE_ALARMS / 2 and abs(correlations[worst]) > _CORRELATION
    return f"are autocorrelated ({correlations[worst]:.2f} at lag {worst + 1})" if found else None
