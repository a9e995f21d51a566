"""`sensitivity`: whether a fit's answers depend on its prior."""

import warnings
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy.optimize import minimize

from bayesgp._parallel.notice import Notice
from bayesgp._parallel.run import Run
from bayesgp._text import listing
from bayesgp._types import Array
from bayesgp.assessment.cross_validation import assess
from bayesgp.assessment.units import find_units
from bayesgp.explain.inputs import Inputs
from bayesgp.explain.selection import SMALL_GAP
from bayesgp.explain.shares import totals
from bayesgp.fits.convergence import convergence_findings
from bayesgp.fits.fit import Fit, require_fit
from bayesgp.fits.inference_data import SAMPLE
from bayesgp.fits.summary import page
from bayesgp.methods.table import estimate
from bayesgp.model.reduction.vectors import with_student_t_scales
from bayesgp.model.tracing.prior_draws import draw_prior

_WIDTHS = {"narrower": 0.5, "wider": 2.0}
#: By answer, the largest change that is negligible, and what it measures. Either of the first two costs about
#: 0.03 nats a row. The third is about half of a strong input's 90% interval on a small table.
_ANSWERS = {
    "predictions": (0.25, "shift, in predictive sd"),
    "intervals": (0.15, "relative change of width"),
    "importance": (0.1, "largest change of a share"),
    "elpd": (SMALL_GAP, "change, in nats"),
}
# Their median is within a twentieth of a standard deviation of the prior's.
_PRIOR_DRAWS = 1000
# They put a share within about 0.01.
_SHARE_DRAWS = 200
_TITLE = "The answers under a prior half as wide, and twice as wide"


class Sensitivity(xr.DataTree):
    """The groups for ArviZ's power-scaling, which show themselves as the group ``answers``."""

    __slots__ = ()

    @property
    def table(self) -> pd.DataFrame:
        """How each answer changes, and whether that matters."""
        return self["answers"].to_dataset().to_dataframe()

    def _conclusion(self) -> str:
        table = self.table
        if changed := ", ".join(table.index[table["matters"]]):
            return f"The prior matters for: {changed}. Choose it with care, or report the range."
        if bounded := self["answers"].attrs.get("bounded"):
            return (
                f"No verdict: the prior puts hard bounds on {bounded}, which stayed where they are and may "
                "decide these answers. Fit again with a prior that has none, and compare."
            )
        return "The prior hardly changes these answers." if len(table) else "This fit has none of them."

    # A branch of the tree, or a selection from it, is of this class too.
    def __repr__(self) -> str:  # type: ignore[override]
        if "answers" not in self.children:
            return super().__repr__()
        body = self.table.to_string(float_format="{:.2f}".format, index_names=False)
        return "\n\n".join([_TITLE, body, self._conclusion()])

    def __str__(self) -> str:
        return repr(self)

    def _repr_html_(self) -> str:
        if "answers" not in self.children:
            return super()._repr_html_()
        body = self.table.to_html(border=0, float_format="{:.2f}".format, index_names=False)
        return page(_TITLE, body, [self._conclusion()])


def sensitivity(fit: Fit, *, progressbar: bool = True, cores: int | None = None) -> Sensitivity:
    """Say whether the prior changes the predictions, the inputs' importance or the elpd.

    The fit is repeated twice: with the prior of all hyperparameters half as wide, and twice as wide, about
    its median. For a positive parameter, that is the width of its logarithm. Hard bounds, such as a uniform
    prior's, do not move.

    Parameters
    ----------
    fit : Fit
        From "nuts" or "laplace".
    progressbar, cores
        As for `fit`.

    Returns
    -------
    xarray.DataTree
        It prints as its ``table``, a DataFrame with the change under the ``narrower`` and the ``wider``
        prior, the ``limit`` beyond which that ``matters``, and the ``measure``, for these answers:

        - ``predictions``: the root mean square shift of the left-out rows' means, in predictive sd.
        - ``intervals``: the relative change of their sd, as a geometric mean.
        - ``importance``: the largest change of an input's ``total`` share.
        - ``elpd``: the change of the fair elpd.

        To look at single hyperparameters, give it to ``az.psense_summary``. It has the ``posterior``, the
        joint ``log_likelihood``, and the ``log_prior`` of the variables as the model declares them.
    """
    if require_fit(fit).is_point:
        raise ValueError("sensitivity needs draws, and a point fit has none. Fit by 'nuts' or 'laplace'.")
    run = Run.checked(fit.seed, cores, "sensitivity" if progressbar else None, Notice("sensitivity"))
    own, center, changes, where = _answers(fit, run), _center(fit, run), {}, {}
    for name, width in _WIDTHS.items():
        prior = replace(fit.posed.prior, width=width, center=center)
        found = estimate(replace(fit.posed, prior=prior), fit.method, fit.options, run.labelled(name))
        other = replace(fit, estimate=found, cache={})
        for finding in convergence_findings(other):
            warnings.warn(f"The column {name!r} is rough. {finding.message}", stacklevel=2)
        changes[name], where[name] = _changes(own, _answers(other, run))
    table = pd.DataFrame(changes, dtype=float).rename_axis("answer")
    limit, measure = (pd.Series({name: _ANSWERS[name][i] for name in table.index}) for i in range(2))
    if "importance" in measure:
        measure["importance"] += f" ({where[table.loc['importance'].abs().idxmax()]})"
    table = table.assign(limit=limit, matters=table.abs().max(axis=1) > limit, measure=measure)
    answers = table.to_xarray().assign_attrs(bounded=_bounded(fit))
    return Sensitivity.from_dict(_for_power_scaling(fit) | {"answers": answers})


def _bounded(fit: Fit) -> str:
    """Name the hyperparameters whose priors have ends of their own, as a uniform or truncated one has."""
    free, transforms = fit.posed.prior.structure.free, fit.model.rvs_to_transforms.items()
    names = [rv.name for rv, transform in transforms if rv.name in free and hasattr(transform, "args_fn")]
    return listing(names) if names else ""


def _center(fit: Fit, run: Run) -> Array:
    """Return the prior's median or, where it cannot be drawn from, its mode."""
    prior = fit.posed.prior
    # Other observed variables are part of the prior, and its draws would ignore them.
    if len(fit.model.observed_RVs) == 1:
        with suppress(ValueError, NotImplementedError):
            model = with_student_t_scales(fit.model)
            return np.median(draw_prior(model, prior, _PRIOR_DRAWS, run.rng("prior draws")), axis=0)
    return minimize(lambda u: tuple(-part for part in prior.log_density(u)), prior.initial, jac=True).x


def _answers(fit: Fit, run: Run) -> dict[str, Any]:
    """Return those that this model and solver can give."""
    found: dict[str, Any] = {}
    if "loo" in fit.process.gives:
        # A heavy tail can leave no sd to measure by.
        if np.isfinite(moments := fit.left_out().moments()).all():
            found["moments"] = moments
        found["elpd"] = assess(fit, find_units(fit.process.data.labels, None)[0], None, False, run).elpd.sum()
    if not fit.process.data.encoder.obstacle:
        found["shares"] = totals(fit.ensemble, Inputs(fit.ensemble), _SHARE_DRAWS)
    return found


def _changes(own: dict[str, Any], other: dict[str, Any]) -> tuple[dict[str, float], Any]:
    """Return the change of each answer, and the input whose share changes most."""
    changes, where = {}, None
    if "moments" in own and "moments" in other:
        (mean, sd), (new_mean, new_sd) = own["moments"], other["moments"]
        changes["predictions"] = np.sqrt(np.mean(((new_mean - mean) / sd) ** 2))
        changes["intervals"] = np.expm1(np.mean(np.log(new_sd / sd)))
    if "shares" in own:
        moves = other["shares"] - own["shares"]
        changes["importance"] = moves[where := moves.abs().idxmax()]
    if "elpd" in own:
        changes["elpd"] = other["elpd"] - own["elpd"]
    return changes, where


def _for_power_scaling(fit: Fit) -> dict[str, xr.Dataset]:
    """`Fit.idata` will not do: it holds leave-one-out terms, whose sum is no likelihood."""
    prior, posterior = fit.estimate.problem.prior, fit.posterior.copy(deep=True)
    coords = {dim: posterior[dim] for dim in SAMPLE}
    log_prior = [[prior.log_density(u, jacobian=False)[0] for u in chain] for chain in fit.estimate.u]
    return {
        "posterior": posterior,
        "log_prior": xr.Dataset({"hyperparameters": (SAMPLE, log_prior)}, coords),
        "log_likelihood": xr.Dataset({fit.observed: (SAMPLE, -fit.draw_terms.nle)}, coords),
    }
