"""Building `gp_model`'s PyMC model from its recipe: a variable for each slot."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.shape_utils import change_dist_size
from pytensor.graph import ancestors, graph_replace
from pytensor.tensor.random.type import RandomGeneratorType

from bayesgp._checks import check_choice
from bayesgp._slots import LIKELIHOOD_SHAPES, Role, Slot, is_symbolic
from bayesgp._types import Index
from bayesgp.data.training import Training
from bayesgp.kernels.base import Kernel, checked_value
from bayesgp.kernels.combine import Sum, regrouped
from bayesgp.kernels.durations import in_days
from bayesgp.kernels.features import Traced
from bayesgp.kernels.polynomial import Polynomial
from bayesgp.kernels.sphere import spread_in_km
from bayesgp.likelihoods.base import Likelihood
from bayesgp.likelihoods.censored import censor
from bayesgp.likelihoods.choose import choose_likelihood
from bayesgp.model.assembly import likelihood_slots, require_coordinates, require_times
from bayesgp.model.linear_inputs import beside_slopes
from bayesgp.model.marginal import add_likelihood
from bayesgp.model.numeric.process import GAP_NOISE, measure
from bayesgp.model.priors.base import RAW, add_log_normal, add_log_normals
from bayesgp.model.priors.noise import add_weights, weight_labels
from bayesgp.model.priors.outputs import Outputs, outputs_of, with_noise_by_output
from bayesgp.model.priors.slopes import WIDE_SLOPE, slope_root
from bayesgp.model.tracing.linker import graph_work, shape_of

_AMPLITUDES = (Role.AMPLITUDE, Role.FACTOR)
#: The standard deviation of the logarithm, by role, where it is not 1.
_SPREADS = {Role.DEGREES: 1.3, Role.DISPERSION: 2.0}


@graph_work()
def build(data: Training, **recipe: Any) -> pm.Model:
    """Make the model from checked data and the other arguments of `gp_model`, kept as its recipe."""
    mean, linear = recipe["mean"], recipe.get("linear", ())
    kernel = _with_amplitudes(beside_slopes(recipe["kernel"], linear, data.encoder), recipe["override"])
    likelihood = choose_likelihood(
        recipe.get("likelihood", "gaussian"), recipe.get("transform"), recipe["noise"]
    ).for_classes(data.classes)
    data = replace(data, outputs=outputs_of(kernel, data.encoder))
    if data.outputs is not None and recipe["noise"] is None and "noise" not in recipe["override"]:
        likelihood = with_noise_by_output(likelihood, data)
    likelihood = censor(likelihood, None if data.censored is None else 0.0)
    if likelihood.nominal:
        kernel, mean = _for_classes(kernel, mean, linear), 0.0
    slots = [*kernel.resolve(data.encoder.positions()).slots(), *likelihood_slots(kernel, likelihood)]
    by_output = data.outputs is not None and isinstance(mean, str)
    if not by_output and (mean == "linear" or (mean == "constant" and (linear or likelihood.learns_level))):
        # A line's band needs the uncertainty of its level.
        slots.append(Slot("intercept", Role.MEAN, None, owner="mean"))
    if mean == "linear" or linear:
        slots.append(Slot("slope", Role.SLOPE, None, per_column=True, owner="mean"))
    gap_noise = None
    if gappy := tuple(np.flatnonzero(data.gaps_in().any(axis=0)).tolist()):
        slots.append(gap_noise := Slot(GAP_NOISE, Role.IMPUTED, None, gappy, per_column=True, owner="gaps"))
    recipe["override"] = {
        name: _overriding(name, value, slots, data) for name, value in recipe["override"].items()
    }
    with pm.Model(model=None) as model:
        builder = _Builder(model, data, kernel, likelihood, recipe)
        values = {
            s.name: builder.padded(replace(s, value=recipe["override"].get(s.name, s.value))) for s in slots
        }
        owned = {o: [values[s.name] for s in slots if s.owner == o] for o in ("kernel", "likelihood")}
        functions, inputs = {"mean": builder.outputs.mean()} if by_output else {}, pt.constant(data.X)
        if by_output:
            level = functions["mean"](inputs)
        else:
            level = values.get("intercept", builder.y_center) if isinstance(mean, str) else float(mean)
        add_likelihood(
            "y",
            data,
            kernel=kernel.bind(owned["kernel"]),
            likelihood=likelihood.bind(owned["likelihood"]),
            mean=level,
            slope=values.get("slope"),
            gap_noise=gap_noise and replace(gap_noise, value=values[GAP_NOISE]),
            functions=functions,
            # A compiled covariance may read the inputs themselves, as `pm.gp.cov.Coregion` does.
            origin=None
            if any(isinstance(k, Traced) for k, _ in Sum(kernel).leaves())
            else builder.scales.x_center,
            warp_inputs=recipe.get("warp_inputs", False),
            unwarped=linear,
            solver=recipe["solver"],
            inputs=inputs,
            observed=data.y,
            recipe=recipe,
        )
    return model


def _for_classes(kernel: Kernel, mean: Any, linear: Sequence[str]) -> Kernel:
    """Put a linear mean into the kernel, from which each class draws slopes of its own."""
    if linear:
        raise ValueError("linear= needs one function, and each class has its own. Use mean='linear'.")
    return kernel + Polynomial(degree=1) if mean == "linear" else kernel


def _with_amplitudes(kernel: Kernel, override: Mapping[str, Any]) -> Kernel:
    """Put in the amplitudes of `override`, which decide what is left to learn in a product."""
    values = [
        checked_value(s, override[s.name]).value if s.role in _AMPLITUDES and s.name in override else s.value
        for s in kernel.slots()
    ]
    return regrouped(kernel.bind(values))


def _overriding(name: str, value: Any, slots: list[Slot], data: Training) -> Any:
    """Check one entry of `override`, and turn durations into days."""
    closed = (Role.UNITS, Role.CENTER, Role.CUTPOINT, Role.OTHER)
    named = {slot.name: slot for slot in slots if slot.role not in closed}
    check_choice("hyperparameter", name, named)
    if named[name].role is Role.IMPUTED and not is_symbolic(value):
        return np.broadcast_to(checked_value(named[name], value).value, len(named[name].columns or ())).copy()
    if is_symbolic(value) or not (in_days(value)[1] or named[name].role in LIKELIHOOD_SHAPES):
        return value
    slot = checked_value(named[name], value)
    require_times(slot, data.encoder)
    return slot.value


class _Builder:
    """Gives each slot its variable. The scales are data variables, so other data needs no new program."""

    def __init__(
        self, model: pm.Model, data: Training, kernel: Kernel, likelihood: Likelihood, recipe: dict[str, Any]
    ) -> None:
        self.model, self.data, self.encoder = model, data, data.encoder
        self.prior, self.ard = recipe["prior"], recipe["ard"]
        #: The matrix columns that act only through a slope, and all that have one.
        self.linear = np.isin(self.encoder.names, recipe.get("linear", ()))[self.encoder.owner]
        self.sloped = ~self.encoder.coded if recipe["mean"] == "linear" else self.linear
        self.scales, self.clustering = measure(data, likelihood), data.clustering()
        self.last_cutpoint: tuple[Any, float] | None = None
        model.add_coord("input", self.encoder.names)
        self.x_scale = pt.specify_shape(pm.Data("x_scale", self.scales.x_scale), len(self.encoder.names))
        self.y_scale = pm.Data("y_scale", self.scales.y_scale)
        self.outputs = Outputs(data, self.scales, self.y_scale, kernel)
        self.noise_by_output = any(slot.name == "noise_scale" for slot in likelihood.slots())
        self.outputs.require_alike(likelihood, recipe)

    @cached_property
    def y_center(self) -> Any:
        return pm.Data("y_center", self.scales.y_center)

    def value(self, slot: Slot) -> Any:
        name, role = slot.name, slot.role
        if slot.value is not None and not is_symbolic(slot.value):
            return slot.value
        if role in (Role.FACTOR, Role.OFFSET) and slot.value is None and not slot.weighs:
            return slot.default
        if role in (Role.UNITS, Role.CENTER):
            return self.x_scale[self.encoder.owner] if role is Role.UNITS else self.y_center
        if role is Role.IMPUTED:
            return self._gap_noise(slot)
        if role is Role.OTHER and self.data.outputs is not None:
            return self.outputs.value(slot)
        if role is Role.WEIGHTS:
            return self._weights(slot)
        if role is Role.SLOPE:
            return self._slope(slot)
        if role.units != "x":
            return self._given(slot, None, None) if slot.value is not None else self._scalar(slot)
        if slot.distance:
            require_coordinates(slot, self.data)
            return self._given(slot, None, None) if slot.value is not None else self._shared_lengthscale(slot)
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
        clustering = self.clustering if slot.columns is None else self.clustering[list(slot.columns)]
        if role is Role.PERIOD:
            unit = add_log_normals(name, -0.5, 1.5, clustering)
        else:
            unit = self.prior._standardized(name, clustering, self.ard, 1 if slot.alone else len(names))
        return pm.Deterministic(name, x_scale * unit, dims=dim)

    def _shared_lengthscale(self, slot: Slot) -> Any:
        inputs = list(slot.columns or range(len(self.encoder.names)))
        if slot.distance == "great-circle":
            spread = spread_in_km(self.data.X[:, [list(self.encoder.owner).index(i) for i in inputs]])
        else:
            spread = pt.sqrt(pt.sum(self.x_scale[inputs] ** 2) / len(inputs))
        unit = self.prior._standardized(slot.name, self.clustering[inputs], False, len(inputs))
        return pm.Deterministic(slot.name, spread * unit[0])

    def _scalar(self, slot: Slot) -> Any:
        if slot.role is Role.AMPLITUDE:
            scale = self.y_scale if slot.gain == 1 else self.y_scale / slot.gain
            return pm.Deterministic(slot.name, scale * self.prior._amplitude(slot.name))
        if slot.role is Role.NOISE and self.noise_by_output:
            return self.outputs.noise(self.prior)
        if slot.role is Role.NOISE:
            return pm.Deterministic(slot.name, self.y_scale * self.prior._noise(slot.name))
        if slot.role is Role.PRECISION:
            noise = self.y_scale * self.prior._noise(slot.name)
            return pm.Deterministic(slot.name, slot.default / noise**2)
        if slot.role is Role.SHARE:
            return pm.Deterministic(slot.name, pt.sigmoid(pm.Normal(slot.name + RAW, -1.0, 1.5)))
        if slot.role is Role.CUTPOINT:
            return self._cutpoint(slot)
        if slot.role is Role.MEAN:
            return pm.Deterministic(
                slot.name, self.y_center + self.y_scale * pm.Normal(slot.name + RAW, 0, 1.5)
            )
        if slot.role is Role.POWER:
            return pm.Deterministic(slot.name, 2 * pt.sigmoid(pm.Normal(slot.name + RAW, -1.1, 1.5)))
        value = add_log_normal(slot.name, float(np.log(slot.default)), _SPREADS.get(slot.role, 1.0))
        return pm.Deterministic(slot.name, 2 + value if slot.role is Role.DEGREES else value)

    def _gap_noise(self, slot: Slot) -> Any:
        """Expect little: where few rows are complete, larger values would pass for the noise of all rows."""
        names = [self.encoder.names[j] for j in slot.columns or ()]
        self.model.add_coord("imputed_input", names)
        if slot.value is not None:
            return self._given(slot, len(names), "imputed_input")
        unit = add_log_normal(slot.name, -1.5 - np.log(len(self.encoder.names)) / 2, 1.0, (len(names),))
        return pm.Deterministic(slot.name, self.y_scale * unit, dims="imputed_input")

    def _cutpoint(self, slot: Slot) -> Any:
        """Give the first cutpoint an intercept's prior, and each later one a positive step."""
        if self.last_cutpoint is None:
            value = slot.default + self.y_scale * pm.Normal(slot.name + RAW, 0, 1.5)
        else:
            below, usual = self.last_cutpoint
            value = below + add_log_normal(slot.name, float(np.log(slot.default - usual)), 1.0)
        self.last_cutpoint = value, slot.default
        return pm.Deterministic(slot.name, value)

    def _quantities(self, used: np.ndarray, purpose: str) -> tuple[list[str], Index]:
        """Return the names and positions of some matrix columns."""
        kept = np.flatnonzero(used)
        if not len(kept):
            raise ValueError(f"X has only columns of groups, so {purpose} has no input. Leave it out.")
        return [self.encoder.terms[j] for j in kept], kept

    def padded(self, slot: Slot) -> Any:
        """Return `value`, with zeros for the unused columns if it runs along the matrix columns."""
        values, used = self.value(slot), self.sloped if slot.role is Role.SLOPE else ~self.encoder.coded
        if slot.role not in (Role.SLOPE, Role.WEIGHTS) or used.all() or not used.any():
            return values
        values = values if is_symbolic(values) else np.atleast_1d(values)
        size = shape_of(values)[0] if is_symbolic(values) else len(values)
        if size % used.sum():
            raise ValueError(f"{slot.name} needs values for {used.sum()} columns: a group's has none.")
        used = np.repeat(used, size // used.sum())
        return values[np.maximum(np.cumsum(used) - 1, 0)] * used

    def _weights(self, slot: Slot) -> Any:
        dim = slot.name.replace("weights", "term")
        if dim == "zero_term" and self.encoder.coded.all():
            return 0.0
        terms = self._quantities(~self.encoder.coded, "noise='varying'")[0]
        labels = weight_labels(terms)
        self.model.add_coord(dim, labels)
        if slot.value is not None:
            return self._given(slot, len(labels), dim)
        return pm.Deterministic(slot.name, add_weights(slot.name, len(terms), len(labels)), dims=dim)

    def _slope(self, slot: Slot) -> Any:
        terms, kept = self._quantities(self.sloped, "mean='linear'")
        self.model.add_coord("term", terms)
        if slot.value is not None:
            return self._given(slot, len(terms), "term")
        unit = pm.Normal("slope" + RAW, 0.0, 1.0, shape=len(terms))
        root = slope_root(self.data, self.scales.x_scale, self.sloped)
        root = np.where(self.linear[kept], WIDE_SLOPE, 1.0)[:, None] * root
        if not np.array_equal(root, np.eye(len(terms))):
            unit = pt.dot(root, unit)
        spreads = self.x_scale[self.encoder.owner[kept]]
        return pm.Deterministic("slope", self.y_scale * unit / spreads, dims="term")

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
