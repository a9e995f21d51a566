"""How the free parameters u relate to the hyperparameters θ, and to the scales of the data.

Starts and bounds are natural in θ, but a user's model may reach θ by any route. The route is measured here,
so that no method needs to know it.
"""

from functools import cached_property

import numpy as np
from scipy.optimize import least_squares

from bayesgp._slots import Role, Slot
from bayesgp._types import Array, Index
from bayesgp.data.training import spacing
from bayesgp.kernels.sphere import in_space, spread_in_km
from bayesgp.model.numeric.problem import Problem

#: Bounds by role, as multiples of the typical value: past them the criteria are flat, or lost in rounding.
BOUNDS = {
    Role.LENGTHSCALE: (1e-4, 1e4),
    Role.PERIOD: (1e-5, 1e3),
    Role.AMPLITUDE: (1e-4, 1e4),
    Role.FACTOR: (1e-4, 1e4),
    Role.OFFSET: (1e-6, 1e6),
    Role.SHAPE: (2e-2, 1e3),
    Role.NOISE: (1e-5, 1e2),
    Role.DISPERSION: (1e-4, 1e5),
    Role.PRECISION: (1e-4, 1e7),
}
# Of any other role, the data's scales say nothing.
_GUIDED = (*BOUNDS, Role.MEAN, Role.SLOPE, Role.WEIGHTS)


def _columns(slot: Slot) -> slice | list[int]:
    return slice(None) if slot.columns is None else list(slot.columns)


class Geometry:
    """Scales θ by the data, and measures how u moves it.

    A *scaled* hyperparameter is the log of its ratio to a typical value or, for a mean, its distance from one
    in typical steps. So 0 is a fair guess on any data, and 1 is a large change.

    Attributes
    ----------
    roles, typical, positive : ndarray
        For each entry of θ.
    drives, slopes : ndarray of shape (len(u), len(θ))
        Whether an entry of u moves one of θ, and how fast on that scale.
    active, direct, guided : ndarray of bool
        For each entry of u: whether it moves θ; whether it does so alone and linearly; and whether, besides,
        the data's scales say where it should be.
    unit : ndarray
        The move in each entry of u that changes scaled θ by about 1.
    """

    def __init__(self, problem: Problem) -> None:
        self.problem, self.prior = problem, problem.prior
        process = problem.process
        self.slots = [(process.slots[i], span) for i, span in process.spans.items()]
        sizes = [span.stop - span.start for _, span in self.slots]
        roles = [slot.role if slot.role in _GUIDED else Role.OTHER for slot, _ in self.slots]
        self.roles = np.repeat(np.array(roles, dtype=str), sizes)
        self.positive = np.isin(self.roles, list(BOUNDS))
        self.column_scales = problem.scales.x_scale[process.data.encoder.owner]
        self.typical = np.concatenate([np.empty(0), *(self._typical(slot) for slot, _ in self.slots)])
        self._gains = np.repeat([slot.gain for slot, _ in self.slots], sizes)
        self.typical /= self._gains
        self._origin = np.where(self.roles == Role.MEAN, problem.scales.y_center, 0.0)
        self._probe()

    @cached_property
    def signal(self) -> Array:
        """The centered y, on the scale of the GP's function. Guesses at starts read y only here."""
        process = self.problem.process
        y = process.likelihood.given(process.data.known).signal(process.data.y)
        return y - y.mean()

    def of_role(self, *roles: Role) -> list[tuple[Slot, slice]]:
        """Return the learned slots of some roles, with their spans in θ."""
        return [(slot, span) for slot, span in self.slots if slot.role in roles]

    def moving(self, *roles: Role) -> Index:
        """Return the entries of u that move a hyperparameter of these roles."""
        return np.flatnonzero(self.drives[:, np.isin(self.roles, roles)].any(axis=1))

    def scales_of(self, slot: Slot) -> Array:
        """Return the spread of each matrix column that a slot applies to."""
        if slot.distance == "great-circle":
            return np.full(2, spread_in_km(self.problem.process.data.X[:, _columns(slot)]))
        return self.column_scales[_columns(slot)]

    def inputs_of(self, slot: Slot) -> Array:
        """Return the matrix columns that a slot applies to, in its units."""
        if slot.distance == "great-circle":
            return in_space(self.problem.process.data.X[:, _columns(slot)])
        return self.problem.process.X[:, _columns(slot)]

    def owners_of(self, slot: Slot) -> Index:
        """Return the input behind each matrix column that a slot applies to."""
        return self.problem.process.data.encoder.owner[_columns(slot)]

    @cached_property
    def finest(self) -> Array:
        """For each lengthscale and period, the scaled spacing of its column's values; 0 for the rest."""
        finest = np.zeros(len(self.roles))
        for slot, span in self.of_role(Role.LENGTHSCALE, Role.PERIOD):
            gaps = np.array([spacing(x, 0.25) for x in self.inputs_of(slot).T])
            finest[span] = np.log((gaps if span.stop - span.start > 1 else gaps.min()) / self.typical[span])
        return np.minimum(finest, 0.0)

    @cached_property
    def has_ard(self) -> bool:
        """Whether some kernel has lengthscales that can move apart."""
        return self.directions(False, ard=False).shape != self.directions(False).shape

    def sharpness(self, u: Array) -> Array:
        """Return a factor on each `unit` near u: a period of many cycles is lost in a far smaller move."""
        periods = self.roles == Role.PERIOD
        if not periods.any():
            return np.ones(len(u))
        share = np.exp(np.clip(self.scaled(u)[periods], -20.0, 0.0))
        return np.where(self.drives[:, periods], share, 1.0).min(axis=1)

    def _typical(self, slot: Slot) -> Array:
        scales, size = self.problem.scales, np.size(slot.value)
        if slot.role in (Role.LENGTHSCALE, Role.PERIOD):
            spread = self.scales_of(slot)
            inputs = 1 if slot.alone else len(set(self.owners_of(slot)))
            spread = spread if size > 1 else np.sqrt(np.mean(spread**2, keepdims=True))
            return spread * (np.sqrt(inputs) if slot.role is Role.LENGTHSCALE else 1.0)
        if slot.role is Role.PRECISION:
            return np.full(size, slot.default / scales.y_scale**2)
        if slot.role is Role.SLOPE:
            return scales.y_scale / self.column_scales
        process, mean = self.problem.process, self.problem.process.places["mean"]
        if slot.role is Role.AMPLITUDE and mean not in process.spans:
            # With a fixed mean, the function must also cover y's distance from it.
            offset = scales.y_center - np.mean(process.slots[mean].value)
            return np.full(size, np.hypot(scales.y_scale, offset))
        return np.full(
            size,
            scales.y_scale if slot.role in (Role.AMPLITUDE, Role.NOISE, Role.MEAN) else slot.default or 1.0,
        )

    def scaled(self, u: Array) -> Array:
        """Return θ(u), scaled."""
        return self.measure(self.prior.theta(u))

    def measure(self, theta: Array) -> Array:
        """Return θ, scaled."""
        ratio = (theta - self._origin) / self.typical
        # A sign is immaterial: these parameters only enter squared.
        return np.where(self.positive, np.log(np.maximum(np.abs(ratio), 1e-300)), ratio)

    def _probe(self) -> None:
        """Find which u drive which entries of θ, and which do so alone and linearly."""
        initial = self.prior.initial
        self._base = initial + 0.1 + 0.01 * np.cos(np.arange(len(initial)))
        self._at_base = self.scaled(self._base)
        steps = np.eye(len(initial))
        shape = (len(initial), len(self.roles))
        ahead = np.reshape([self.scaled(self._base + step) - self._at_base for step in steps], shape)
        behind = (
            np.reshape([self._at_base - self.scaled(self._base - step / 16) for step in steps], shape) * 16
        )
        self.drives = (ahead != 0) | (behind != 0)
        alone = ~(self.drives & (self.drives.sum(axis=0) > 1)).any(axis=1)
        linear = np.isclose(ahead, behind, rtol=1e-6, atol=0).all(axis=1)
        self.active = self.drives.any(axis=1)
        self.direct = self.active & alone & linear
        self.guided = self.direct & self.drives[:, self.roles != Role.OTHER].any(axis=1)
        self.slopes = np.where(self.direct[:, None], ahead, behind)
        known = np.where(self.roles == Role.OTHER, 0.0, np.abs(np.nan_to_num(self.slopes))).max(
            axis=1, initial=0
        )
        self.unit = 1 / np.where(
            self.direct | (known > 3) | (known < 0.03), np.where(known > 0, known, 1.0), 1.0
        )

    def locate(self, target: Array, start: Array | None = None) -> Array:
        """Find the u whose scaled θ is nearest to `target`. NaN entries are left as at `start`."""
        u = (self.prior.initial if start is None else start).copy()
        wanted = np.isfinite(target)
        slopes = self.slopes[:, wanted]
        touched = (slopes != 0).any(axis=1)
        direct, rest = self.direct & touched, np.flatnonzero(~self.direct & touched)
        gap = (target - self._at_base)[wanted]
        u[direct] = self._base[direct] + slopes[direct] @ gap / (slopes[direct] ** 2).sum(axis=1)
        if len(rest):
            anchor, unit = np.where(u[rest] == 0, self._base[rest], u[rest]), self.unit[rest]

            def misfit(move: Array) -> Array:
                u[rest] = anchor + unit * move
                # The pull to the anchor settles redundant directions, and targets outside a prior's support.
                return np.concatenate([np.nan_to_num(self.scaled(u) - target)[wanted], 1e-2 * move])

            misfit(least_squares(misfit, np.zeros(len(rest)), max_nfev=30).x)
        return u

    @cached_property
    def _limits(self) -> Array:
        pairs = [np.log(BOUNDS[role]) if role in BOUNDS else (-np.inf, np.inf) for role in self.roles]
        limits = np.array(pairs, dtype=float).reshape(-1, 2).T.copy()
        # Clustered rows can resolve more than the usual bounds allow.
        limits[0] = np.minimum(limits[0], self.finest - 1.0)
        amplitude = self.roles == Role.AMPLITUDE
        limits[0, amplitude] += np.log(self.problem.scales.y_scale / (self._gains * self.typical)[amplitude])
        return limits

    def bounds(self, penalized: bool = False) -> Array:
        """Return the lower and upper bounds of u, in two rows. Only direct parameters have any."""
        limits = self._limits - self._at_base
        if penalized:
            # A prior holds its mode in place, so the bounds are only a guard, a thousand times as far out.
            limits += [[-7.0], [7.0]]
        moves, entries = np.nonzero(self.drives & self.direct[:, None])
        ends = np.sort(limits[:, entries] / self.slopes[moves, entries], axis=0)
        bounds = np.tile([[-np.inf], [np.inf]], len(self._base))
        np.maximum.at(bounds[0], moves, ends[0])
        np.minimum.at(bounds[1], moves, ends[1])
        return self._base + np.sort(bounds, axis=0)

    def directions(self, penalized: bool, ard: bool = True) -> Array:
        """Return the moves in u to optimize over, as columns. Without `ard`, lengthscales are tied."""
        free = np.ones(len(self.unit), dtype=bool) if penalized else self.active.copy()
        tied = []
        for _, span in () if ard else self.of_role(Role.LENGTHSCALE):
            members = free & self.drives[:, span].any(axis=1)
            if members.sum() > 1 and self.direct[members].all():
                tied.append(members * self.unit * np.sign(self.slopes[:, span].sum(axis=1)))
                free &= ~members
        return np.column_stack([*tied, np.diag(self.unit)[:, free]])
