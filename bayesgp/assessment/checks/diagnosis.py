"""`diagnose`: what is wrong with a fit, in plain words."""

import html
import textwrap

from bayesgp._checks import check_count
from bayesgp._findings import Finding
from bayesgp._parallel.run import Run, blas_threads
from bayesgp.assessment.checks.basis import basis_findings
from bayesgp.assessment.checks.hyperparameter_checks import hyperparameter_findings
from bayesgp.assessment.checks.row_checks import row_findings, subset_caveat
from bayesgp.assessment.checks.smoothness import smoothness_findings
from bayesgp.assessment.checks.time_checks import interpolation_caveat, time_findings
from bayesgp.averaging.findings import heaviest, member_findings
from bayesgp.averaging.stack import Stack, require_fitted
from bayesgp.fits.convergence import convergence_findings
from bayesgp.fits.fit import Fit
from bayesgp.fits.suitability import suitability_findings
from bayesgp.series.clock import evident_time

_HEALTHY = "No problems found."


class Diagnosis(tuple[Finding, ...]):
    """A tuple of findings that prints as a list of advice. It is empty, and false, for a healthy fit."""

    #: What the checks cannot vouch for. It is printed last, and is no finding.
    _caveat = ""

    def __repr__(self) -> str:
        lines = (
            textwrap.fill(f"- [{f.code}] {f}", 100, subsequent_indent="  ", break_on_hyphens=False)
            for f in self
        )
        return "\n".join(["\n".join(lines) or _HEALTHY, *textwrap.wrap(self._caveat, 100)])

    def _repr_html_(self) -> str:
        items = "".join(
            f"<li><code>{f.code}</code> {html.escape(f.message)} <em>{html.escape(f.remedy)}</em></li>"
            for f in self
        )
        plain = 'class="tex2jax_ignore mathjax_ignore"'
        caveat = f"<p {plain}>{html.escape(self._caveat)}</p>" if self._caveat else ""
        return (f"<ul {plain}>{items}</ul>" if self else f"<p>{_HEALTHY}</p>") + caveat


def diagnose(
    fit: Fit | Stack, *, folds: int | None = None, progressbar: bool = True, cores: int | None = None
) -> Diagnosis:
    """Look for what would make a fit misleading, and say what to do about it.

    A point fit with few rows per hyperparameter is cross-fitted for this, as in `loo`. Under a solver
    without leave-one-out terms, residuals are those of the exact GP, on at most 2,000 random rows.

    Parameters
    ----------
    fit : Fit or Stack
        A stack's predictions are checked as a whole, and the fits that carry weight each on its own.
    folds, progressbar, cores
        As for `loo`, whose refits are shared if `folds` is the same.

    Returns
    -------
    tuple of findings
        Empty for a healthy fit. Each finding has a ``message``, a ``remedy``, the ``subjects`` (rows, inputs
        or hyperparameters) that it concerns, and a ``code``: "overfitted", "unidentified", "collapsed-noise",
        "on-bound", "not-converged", "rival-optima", "isotropic-mode", "jitter", "outliers", "remote-value",
        "duplicate-rows", "copied-rows", "miscalibrated", "varying-noise", "over-dispersion",
        "excess-zeros", "spike", "small-basis", "discrete-target", "too-smooth", "autocorrelated", "cycle",
        "short-period", "period-in-rows", "ignored-data", "divergences", "r-hat", "ess", "pareto-k" or
        "laplace-failed".
    """
    fitted = require_fitted(fit)
    if folds is not None:
        check_count("folds", folds, least=2)
    record = heaviest(fitted)
    run = Run.checked(record.seed, cores, "diagnose" if progressbar else None)
    with blas_threads(record.process.seconds, run.cores):
        checks = convergence_findings, suitability_findings, hyperparameter_findings, smoothness_findings
        found = member_findings(fitted, *checks, basis_findings)
        rows, timed = list(row_findings(fitted, run, folds)), list(time_findings(record))
    diagnosis, column = Diagnosis([*found, *rows, *timed]), evident_time(record.process.data)
    caveats = [subset_caveat(record)]
    # A series can pass every check and forecast badly. Evenly spaced numbers need not be a time.
    if not timed and column is not None and column.kind != "number":
        caveats.append(interpolation_caveat(column))
    diagnosis._caveat = " ".join(filter(None, caveats))
    return diagnosis
