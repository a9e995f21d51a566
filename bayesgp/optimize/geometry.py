"""How the free parameters u relate to the hyperparameters θ, and to the scales of the data.

Starts and bounds are natural in θ, but a user's model may reach θ by any route. The route is measured here,
so that no method needs to know it.
"""

from functools import cached_property

import numpy as np
from scipy.optimize import least_squares

from bayesgp._slots import Slot
from bayesgp._types import Array, Index
from bayesgp.data.training import spacing
from bayesgp.model.numeric.problem import Problem

#: Bounds by role, as multiples of the typical value.
BOUNDS = {
    "lengthscale": (1e-4, 1e4),
    "period": (1e-5, 1e3),
    "amplitude": (1e-4, 1e4),
    "factor": (1e-4, 1e4),
    "offset": (1e-6, 1e6),
    "shape": (2e-2, 1e3),
    "noise": (1e-5, 1e2),
    "dispersion": (1e-4, 1e5),
}
# Of any other role, the data's scales say nothing.
_GUIDED = (*BOUNDS, "mean", "slope", "weights")


def _columns(slot: Slot) -> slice | list[int]:
    return slice(None) if slot.columns is None else list(slot.columns)


class Geometry:
    """Measures θ in ψ: the log of its ratio to a typical value or, for a mean, its distance from one."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self.prior = problem, problem.prior
        process = problem.process
        self.slots = [(process.slots[i], span) for i, span in process.spans.items()]
        sizes = [span.stop - span.start for _, span in self.slots]
        roles = [slot.role if slot.role in _GUIDED else "other" for slot, _ in self.slots]
        self.roles = np.repeat(np.array(roles, dtype=str), sizes)
        self.positive = np.isin(self.roles, list(BOUNDS))
        self.column_scales = problem.scales.x_scale[process.data.encoder.owner]
        self.typical = np.concatenate([np.empty(0), *(self._typical(slot) for slot, _ in self.slots)])
        self._gains = np.repeat([slot.gain for slot, _ in self.slots], sizes)
        self.typical /= self._gains
        self._origin = np.where(self.roles == "mean", problem.scales.y_center, 0.0)
        self._probe()

    @cached_property
    def signal(self) -> Array:
        """The centered y, on the scale of the GP's function. Guesses at starts read y only here."""
        process = self.problem.process
        y = process.likelihood.given(process.data.known).signal(process.data.y)
        return y - y.mean()

    def scales_of(self, slot: Slot) -> Array:
        """Return the spread of each matrix column that a slot applies to."""
        return self.column_scales[_columns(slot)]

    def inputs_of(self, slot: Slot) -> Array:
        """Return the matrix columns that a slot applies to."""
        return self.problem.process.X[:, _columns(slot)]

    def owners_of(self, slot: Slot) -> Index:
        """Return the input behind each matrix column that a slot applies to."""
        return self.problem.process.data.encoder.owner[_columns(slot)]

    @cached_property
    def finest(self) -> Array:
        """For each lengthscale and period, the ψ of the spacing of its column's values; 0 for the rest."""
        finest = np.zeros(len(self.roles))
        for slot, span in self.slots:
            if slot.role in ("lengthscale", "period"):
                gaps = np.array([spacing(x, 0.25) for x in self.inputs_of(slot).T])
                finest[span] = np.log(
                    (gaps if span.stop - span.start > 1 else gaps.min()) / self.typical[span]
                )
        return np.minimum(finest, 0.0)

    @cached_property
    def has_ard(self) -> bool:
        """Whether some kernel has lengthscales that can move apart."""
        return self.directions(False, True).shape != self.directions(False).shape

    def sharpness(self, u: Array) -> Array:
        """Return a factor on each `unit` near u: a period of many cycles is lost in a far smaller move."""
        periods = self.roles == "period"
        if not periods.any():
            return np.ones(len(u))
        share = np.exp(np.clip(self.psi(u)[periods], -20.0, 0.0))
        return np.where(self.drives[:, periods], share, 1.0).min(axis=1)

    def _typical(self, slot: Slot) -> Array:
        scales, size = self.problem.scales, np.size(slot.value)
        if slot.role in ("lengthscale", "period"):
            spread = self.scales_of(slot)
            inputs = 1 if slot.alone else len(set(self.owners_of(slot)))
            spread = spread if size > 1 else np.sqrt(np.mean(spread**2, keepdims=True))
            return spread * (np.sqrt(inputs) if slot.role == "lengthscale" else 1.0)
        if slot.role == "slope":
            return scales.y_scale / self.column_scales
        process, mean = self.problem.process, self.problem.process.places["mean"]
        if slot.role == "amplitude" and mean not in process.spans:
            # With a fixed mean, the function must also cover y's distance from it.
            offset = scales.y_center - np.mean(process.slots[mean].value)
            return np.full(size, np.hypot(scales.y_scale, offset))
        return np.full(size, scales.y_scale if slot.role in ("amplitude", "noise", "mean") else slot.default)

    def psi(self, u: Array) -> Array:
        """Return θ(u) on the unit scale."""
        return self.measure(self.prior.theta(u))

    def measure(self, theta: Array) -> Array:
        """Return θ on the unit scale."""
        ratio = (theta - self._origin) / self.typical
        # A sign is immaterial: these parameters only enter squared.
        return np.where(self.positive, np.log(np.maximum(np.abs(ratio), 1e-300)), ratio)

    def _probe(self) -> None:
        """Find which u drive which ψ, and which do so alone and linearly."""
        initial = self.prior.initial
        self._base = initial + 0.1 + 0.01 * np.cos(np.arange(len(initial)))
        self._base_psi = self.psi(self._base)
        steps = np.eye(len(initial))
        shape = (len(initial), len(self.roles))
        ahead = np.reshape([self.psi(self._base + step) - self._base_psi for step in steps], shape)
        behind = np.reshape([self._base_psi - self.psi(self._base - step / 16) for step in steps], shape) * 16
        self.drives = (ahead != 0) | (behind != 0)
        alone = ~(self.drives & (self.drives.sum(axis=0) > 1)).any(axis=1)
        linear = np.isclose(ahead, behind, rtol=1e-6, atol=0).all(axis=1)
        self.active = self.drives.any(axis=1)
        self.direct = self.active & alone & linear
        self.slopes = np.where(self.direct[:, None], ahead, behind)
        known = np.where(self.roles == "other", 0.0, np.abs(np.nan_to_num(self.slopes))).max(
            axis=1, initial=0
        )
        #: The move in each u that moves ψ by about 1.
        self.unit = 1 / np.where(
            self.direct | (known > 3) | (known < 0.03), np.where(known > 0, known, 1.0), 1.0
        )

    def locate(self, target: Array, start: Array | None = None) -> Array:
        """Find the u whose ψ is nearest to `target`. NaN entries are left as at `start`."""
        u = (self.prior.initial if start is None else start).copy()
        wanted = np.isfinite(target)
        slopes = self.slopes[:, wanted]
        touched = (slopes != 0).any(axis=1)
        direct, rest = self.direct & touched, np.flatnonzero(~self.direct & touched)
        gap = (target - self._base_psi)[wanted]
        u[direct] = self._base[direct] + slopes[direct] @ gap / (slopes[direct] ** 2).sum(axis=1)
        if len(rest):
            anchor, unit = np.where(u[rest] == 0, self._base[rest], u[rest]), self.unit[rest]

            def misfit(move: Array) -> Array:
                u[rest] = anchor + unit * move
                # The pull to the anchor settles redundant directions, and targets outside a prior's support.
                return np.concatenate([np.nan_to_num(self.psi(u) - target)[wanted], 1e-2 * move])

            misfit(least_squares(misfit, np.zeros(len(rest)), max_nfev=30).x)
        return u

    @cached_property
    def limits(self) -> Array:
        """The lower and upper bounds of ψ, in two rows."""
        pairs = [np.log(BOUNDS[role]) if role in BOUNDS else (-np.inf, np.inf) for role in self.roles]
        limits = np.array(pairs, dtype=float).reshape(-1, 2).T.copy()
        # Clustered rows can resolve more than the usual bounds allow.
        limits[0] = np.minimum(limits[0], self.finest - 1.0)
        amplitude = self.roles == "amplitude"
        limits[0, amplitude] += np.log(self.problem.scales.y_scale / (self._gains * self.typical)[amplitude])
        return limits

    def bounds(self, widen: float = 0.0) -> Array:
        """Return the lower and upper bounds of u, in two rows. Only direct parameters have any."""
        limits = self.limits + np.array([[-widen], [widen]]) - self._base_psi
        moves, entries = np.nonzero(self.drives & self.direct[:, None])
        ends = np.sort(limits[:, entries] / self.slopes[moves, entries], axis=0)
        bounds = np.tile([[-np.inf], [np.inf]], len(self._base))
        np.maximum.at(bounds[0], moves, ends[0])
        np.minimum.at(bounds[1], moves, ends[1])
        return self._base + np.sort(bounds, axis=0)

    def directions(self, penalized: bool, isotropic: bool = False) -> Array:
        """Return the moves in u to optimize over, as columns; `isotropic` ties each kernel's lengthscales."""
        free = np.ones(len(self.unit), dtype=bool) if penalized else self.active.copy()
        tied = []
        for slot, span in self.slots if isotropic else ():
            members = free & self.drives[:, span].any(axis=1)
            if slot.role == "lengthscale" and members.sum() > 1 and self.direct[members].all():
                tied.append(members * self.unit * np.sign(self.slopes[:, span].sum(axis=1)))
                free &= ~members
        return np.column_stack([*tied, np.diag(self.unit)[:, free]])
