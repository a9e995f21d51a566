"""`gp_model`: a ready-made model with priors relative to the data."""

import warnings
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.shape_utils import change_dist_size
from pytensor.graph import ancestors, graph_replace
from pytensor.tensor.random.type import RandomGeneratorType

from bayesgp import kernels
from bayesgp._checks import check_choice
from bayesgp._text import counted, listing
from bayesgp.data.tables import as_frame
from bayesgp.data.training import Training, read_training, require_varying
from bayesgp.kernels.base import Kernel, Slot, checked_value, is_symbolic
from bayesgp.kernels.combine import regrouped
from bayesgp.kernels.durations import in_days
from bayesgp.model import priors
from bayesgp.model.assembly import known_noise, require_kernel, require_times
from bayesgp.model.marginal import add_likelihood, shape_of
from bayesgp.model.priors.base import RAW, Prior, log_normal
from bayesgp.solvers.base import Solver

_AMPLITUDES = ("amplitude", "factor")


def gp_model(
    X: Any,
    y: Any,
    *,
    kernel: str | Kernel = "matern52",
    ard: bool = True,
    prior: str | Prior = "shrinkage",
    override: Mapping[str, Any] | None = None,
    noise: Any = None,
    mean: str | float = "constant",
    solver: str | Solver = "auto",
    dropna: bool = False,
) -> pm.Model:
    """Build a GP regression model with hyperpriors relative to the data.

    The priors are set as if y and each column were standardized. The model's variables, and everything
    computed from it, are in your units and carry your column names.

    Parameters
    ----------
    X : array_like or table of shape (rows, inputs) or (rows,)
        NumPy, pandas, polars or xarray. Text and categorical columns are one-hot encoded, with one
        lengthscale per column. Dates and periods become days. Constant columns are ignored, with a warning.
    y : array_like of shape (rows,)
    kernel : str or Kernel, default "matern52"
        "se", "matern12", "matern32", "matern52", "matern" (ν learned), "rq", "poly2", or a kernel object.
        Its unset parameters get priors; numbers stay fixed, in your units.
    ard : bool, default True
        Whether each input has a lengthscale of its own. If not, all are one multiple of their column's
        standard deviation.
    prior : str or Prior, default "shrinkage"
        "shrinkage", "weak", "sparse", "ridge", "pc", or an object from `priors`.
    override : mapping, optional
        From a hyperparameter's name to its prior in your units, such as
        ``{"noise": pm.HalfNormal.dist(0.1)}``.
    noise : float or array_like, optional
        A known standard deviation of the noise, one or per row. Default: learned.
    mean : {"constant", "linear"} or float, default "constant"
        The average of y; that plus a learned slope for each column; or a number.
    solver : str or solver object, default "auto"
        "exact", "sparse", "cg", or an object from `solvers`. "auto" is exact up to 5,000 rows and
        approximates beyond; the fit's summary names the solver.
    dropna : bool, default False
        Whether to drop rows with missing or infinite cells, rather than refuse them.

    Returns
    -------
    pymc.Model
        With the observed variable "y".
    """
    if isinstance(kernel, str):
        check_choice("kernel", kernel, kernels._NAMED)
        kernel = kernels._NAMED[kernel]
    require_kernel(kernel)
    prior = as_prior(prior)
    if not isinstance(ard, bool | np.bool_):
        raise TypeError(f"ard must be True or False, not {ard!r}.")
    if isinstance(mean, str):
        check_choice("mean", mean, ("constant", "linear"))
    elif is_symbolic(mean) or np.ndim(mean) or callable(mean) or not np.isfinite(mean):
        raise ValueError(
            "mean must be 'constant', 'linear' or a finite number. For other means, use bg.Marginal."
        )

    data, kept = read_training(X, y, dropna=dropna, remedy="Pass dropna=True to drop incomplete rows.")
    require_varying(data.y)
    if noise is not None:
        noise = known_noise(noise, X, as_frame(X)[0].index)
        noise = noise[kept] if isinstance(noise, np.ndarray) else noise
    constant = data.constant_inputs()
    if constant == data.encoder.names:
        raise ValueError("Every column of X is constant, so there is nothing to predict from. Check X.")
    if constant:
        warnings.warn(
            f"Ignoring {counted(len(constant), 'constant column')}: {listing(constant, 20)}.", stacklevel=2
        )
        data = data.without(constant)
    options = {
        "ard": bool(ard),
        "override": dict(override or {}),
        "noise": noise,
        "mean": mean,
        "solver": solver,
    }
    return build(data, kernel=kernel, prior=prior, **options)


def as_prior(prior: str | Prior) -> Prior:
    """Look a prior up by name."""
    if isinstance(prior, Prior):
        return prior
    if is_symbolic(prior) or isinstance(prior, Mapping):
        raise TypeError("To set one hyperparameter's prior, pass override={name: distribution}, not prior=.")
    check_choice("prior", prior, priors._NAMED)
    return priors._NAMED[prior]()


def build(data: Training, **recipe: Any) -> pm.Model:
    """Make the model from checked data and the other arguments of `gp_model`, kept as its recipe."""
    kernel, mean = _with_amplitudes(recipe["kernel"], recipe["override"]), recipe["mean"]
    slots = [*kernel.resolve(data.encoder.positions()).slots(), Slot("noise", "noise", recipe["noise"])]
    if mean == "linear":
        slots.append(Slot("slope", "slope", None, per_column=True))
    recipe["override"] = {
        name: _overriding(name, value, slots, data) for name, value in recipe["override"].items()
    }
    with pm.Model(model=None) as model:
        builder = _Builder(model, data, recipe["prior"], recipe["ard"])
        values = {
            s.name: builder.value(replace(s, value=recipe["override"].get(s.name, s.value))) for s in slots
        }
        noise, slope = values.pop("noise"), values.pop("slope", None)
        add_likelihood(
            "y",
            data,
            kernel=kernel.bind(list(values.values())),
            noise=noise,
            mean=pm.Data("y_center", builder.scales.y_center) if isinstance(mean, str) else float(mean),
            slope=slope,
            origin=builder.scales.x_center,
            solver=recipe["solver"],
            inputs=pt.constant(data.X),
            observed=data.y,
            recipe=recipe,
        )
    return model


def _with_amplitudes(kernel: Kernel, override: Mapping[str, Any]) -> Kernel:
    """Put in the amplitudes of `override`, which decide what is left to learn in a product."""
    values = [
        checked_value(s, override[s.name]).value if s.role in _AMPLITUDES and s.name in override else s.value
        for s in kernel.slots()
    ]
    return regrouped(kernel.bind(values))


def _overriding(name: str, value: Any, slots: list[Slot], data: Training) -> Any:
    """Check one entry of `override`, and turn durations into days."""
    named = {slot.name: slot for slot in slots}
    check_choice("hyperparameter", name, named)
    if is_symbolic(value) or not in_days(value)[1]:
        return value
    slot = checked_value(named[name], value)
    require_times(slot, data.encoder)
    return slot.value


def as_fitted(recipe: dict[str, Any], learned: Collection[str]) -> dict[str, Any]:
    """Fix at 1 the unset amplitudes that a saved fit did not learn: the first release learned fewer."""
    unset = [s.name for s in recipe["kernel"].slots() if s.role in _AMPLITUDES and s.value is None]
    return recipe | {"override": {name: 1.0 for name in unset if name not in learned} | recipe["override"]}


class _Builder:
    """Gives each slot its variable. The scales are data variables, so other data needs no new program."""

    def __init__(self, model: pm.Model, data: Training, prior: Prior, ard: bool) -> None:
        self.model, self.encoder, self.prior, self.ard = model, data.encoder, prior, ard
        self.scales = data.scales()
        model.add_coord("input", self.encoder.names)
        self.x_scale = pt.specify_shape(pm.Data("x_scale", self.scales.x_scale), len(self.encoder.names))
        self.y_scale = pm.Data("y_scale", self.scales.y_scale)

    def value(self, slot: Slot) -> Any:
        name, role = slot.name, slot.role
        if slot.value is not None and not is_symbolic(slot.value):
            return slot.value
        if role in ("factor", "offset") and slot.value is None and not slot.weighs:
            return slot.default
        if role == "slope":
            return self._slope(slot)
        if role not in ("lengthscale", "period"):
            return self._given(slot, None, None) if slot.value is not None else self._scalar(slot)
        x_scale, names, dim = self.x_scale, self.encoder.names, "input"
        if slot.columns is not None:
            x_scale, names, dim = (
                x_scale[list(slot.columns)],
                [names[j] for j in slot.columns],
                f"{name}_input",
            )
            self.model.add_coord(dim, names)
        if slot.value is not None:
            return self._given(slot, len(names) if self.ard else None, dim)
        if role == "period":
            unit = log_normal(name, -0.5, 1.5, (len(names),))
        else:
            unit = self.prior._lengthscale(name, len(names) if self.ard else 1, len(names))
        return pm.Deterministic(name, x_scale * unit, dims=dim)

    def _scalar(self, slot: Slot) -> Any:
        if slot.role == "amplitude":
            scale = self.y_scale if slot.gain == 1 else self.y_scale / slot.gain
            return pm.Deterministic(slot.name, scale * self.prior._amplitude(slot.name))
        if slot.role == "noise":
            return pm.Deterministic(slot.name, self.y_scale * self.prior._noise(slot.name))
        return pm.Deterministic(slot.name, log_normal(slot.name, float(np.log(slot.default)), 1.0))

    def _slope(self, slot: Slot) -> Any:
        terms = self.encoder.terms
        self.model.add_coord("term", terms)
        if slot.value is not None:
            return self._given(slot, len(terms), "term")
        unit = pm.Normal("slope" + RAW, 0.0, 1.0, shape=len(terms))
        return pm.Deterministic("slope", self.y_scale * unit / self.x_scale[self.encoder.owner], dims="term")

    def _given(self, slot: Slot, size: int | None, dim: str | None) -> Any:
        """Register a copy of the user's distribution, so that theirs can be used again."""
        given = slot.value
        rngs = [v for v in ancestors([given]) if isinstance(v.type, RandomGeneratorType) and not v.owner]
        if given.name or not given.owner or not any(v in rngs for v in given.owner.inputs):
            raise TypeError(
                f"The prior for {slot.name} must be an unnamed distribution, such as pm.Gamma.dist(2, 1). "
                "To use variables of your own model, use bg.Marginal."
            )
        rv = graph_replace(given, {rng: pm.pytensorf.normalize_rng_param(None) for rng in rngs})
        if size is not None and shape_of(rv) == ():
            rv = change_dist_size(rv, (size,))
        return self.model.register_rv(rv, slot.name, dims=dim if shape_of(rv) == (size,) else None)
