"""`add_loo`: the right leave-one-out groups for a trace from ``pm.sample``."""

from functools import partial

import numpy as np
import pymc as pm
import xarray as xr
from pytensor.graph import ancestors
from pytensor.graph.basic import Variable

from bayesgp._parallel.run import Run, blas_threads
from bayesgp._text import listing
from bayesgp._types import Array
from bayesgp.fits.inference_data import SAMPLE, leave_one_out_groups
from bayesgp.methods.base import DrawTerms, terms_along
from bayesgp.model.numeric.hyperprior import join
from bayesgp.model.reading import reduce_model
from bayesgp.model.reduction.observation import observed_of
from bayesgp.model.tracing.compiler import free_ancestors
from bayesgp.model.tracing.linker import evaluate, freeze, shape_of, unlabelled

_MARK = "leave_one_out"


def add_loo(
    idata: xr.DataTree,
    model: pm.Model | None = None,
    *,
    observed: str | None = None,
    seed: int | None = None,
    progressbar: bool = True,
    cores: int | None = None,
) -> xr.DataTree:
    """Give a trace that you have sampled what ``az.loo`` and ``az.compare`` need.

    For each draw, ``log_likelihood`` gets log p(yᵢ | y₋ᵢ, θ), and ``loo_predictive`` a draw from those same
    conditionals. θ is what `fit` would not integrate out, so the terms are stable where those given a GP's
    latent values are not. What PyMC had stored for y moves to the groups ``joint_log_likelihood`` and
    ``joint_posterior_predictive``, since ArviZ would misread it beside these terms.

    Parameters
    ----------
    idata : xarray.DataTree
        From ``pm.sample``. It is changed in place.
    model : pymc.Model, optional
        The model that was sampled. Default: that of the enclosing ``with`` block.
    observed, seed, progressbar, cores
        As for `fit`.

    Returns
    -------
    xarray.DataTree
        `idata`.
    """
    if not isinstance(idata, xr.DataTree) or "posterior" not in idata.children:
        raise TypeError("idata must be a trace with a posterior group, as pm.sample returns.")
    model = pm.modelcontext(model)
    run, rv = Run.checked(seed, cores, "add_loo" if progressbar else None), observed_of(model, observed)
    _require_same_data(model, rv, _group(idata, "constant_data"))
    process, parts, *_ = reduce_model(model, None, name := rv.name)
    if "loo" not in process.gives:
        raise ValueError(f"The solver ({process.solver.describe()}) has no leave-one-out terms.")
    y = _group(idata, "observed_data").get(name)
    if y is not None and not np.array_equal(y.values, process.data.y):
        raise ValueError(f"The trace was sampled with other values of {name!r} than the model now holds.")
    posterior = _group(idata, "posterior")
    theta = _theta(model, parts, posterior)
    with blas_threads(process.seconds, run.cores):
        chains = run.map(partial(terms_along, process), list(theta), process.seconds * theta.shape[1])
    terms = DrawTerms(*map(np.array, zip(*chains, strict=True)))
    if y is None:
        y = xr.DataArray(process.data.y, dims="row", coords={"row": np.arange(len(process.data.y))})
        _put(idata, "observed_data", name, y)
    coords = {dim: posterior[dim] for dim in SAMPLE} | dict(y.to_dataset(name=name).coords)
    for group in ("log_likelihood", "posterior_predictive"):
        old = _group(idata, group).get(name)
        if old is not None and _MARK not in old.attrs:
            _put(idata, f"joint_{group}", name, old)
            _put(idata, group, name, None)
    for group, values in leave_one_out_groups(name, process, theta, terms, run.seed).items():
        new = xr.DataArray(values[name].values, coords, (*SAMPLE, *y.dims), attrs={_MARK: 1})
        _put(idata, group, name, new)
    return idata


def _require_same_data(model: pm.Model, observed: Variable, sampled: xr.Dataset) -> None:
    """Refuse data that `pm.set_data` has changed since sampling, as it does for predictions."""
    upstream = set(ancestors([observed], blockers=model.free_RVs))
    changed = [
        variable.name
        for variable in model.data_vars
        if variable in upstream
        and variable.name in sampled
        and not np.array_equal(np.ravel(sampled[variable.name]), np.ravel(evaluate(variable)), equal_nan=True)
    ]
    if changed:
        raise ValueError(
            f"The trace was sampled with other values of {listing(changed)} than the model now holds. "
            "Put those of idata.constant_data back with pm.set_data."
        )


def _theta(model: pm.Model, parts: list, posterior: xr.Dataset) -> Array:
    """Return θ by chain and draw."""
    free = free_ancestors(model, parts)
    if missing := [rv.name for rv in free if rv.name not in posterior]:
        raise ValueError(f"The trace has no draws of {listing(missing)}. Pass the model that was sampled.")
    draws = [posterior[rv.name].transpose(*SAMPLE, ...).values for rv in free]
    if odd := [
        rv.name
        for rv, values in zip(free, draws, strict=True)
        if values.shape[2:] != shape_of(unlabelled(rv))
    ]:
        raise ValueError(f"The trace has another shape for {listing(odd)}. Pass the model that was sampled.")
    theta, (chains, count) = freeze(free, parts), (posterior.sizes[dim] for dim in SAMPLE)
    return np.array([[join(theta(*(v[c, d] for v in draws))) for d in range(count)] for c in range(chains)])


def _group(idata: xr.DataTree, group: str) -> xr.Dataset:
    return idata.children[group].to_dataset() if group in idata.children else xr.Dataset()


def _put(idata: xr.DataTree, group: str, name: str, values: xr.DataArray | None) -> None:
    """Set or remove one variable of a group, and keep its others."""
    others = _group(idata, group).drop_vars(name, errors="ignore")
    if values is not None:
        idata[group] = xr.DataTree(others.assign({name: values}) if others else values.to_dataset(name=name))
    elif others:
        idata[group] = xr.DataTree(others)
    else:
        del idata[group]
