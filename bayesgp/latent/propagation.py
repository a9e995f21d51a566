"""Expectation propagation, updating all sites at once (Rasmussen & Williams, section 3.6).

A site is a normal observation of f less its prior mean, with precision τ and value ν/τ. The solver conditions
on the sites, and its leave-one-out terms are the cavities N(m, v). The likelihood turns each cavity into the
slope g and the weight w of a new site. "Expectation propagation" in docs/architecture.md derives it all.
"""

from collections.abc import Callable
from contextlib import suppress
from copy import copy
from functools import partial
from typing import NamedTuple, cast

import numpy as np

from bayesgp._types import Array
from bayesgp.latent.base import Cavities, Near, Posterior, Setting, Slopes
from bayesgp.latent.fixed_point import ROUGH, NotConverged, settle
from bayesgp.likelihoods.base import Approximated, Sites, Tilted
from bayesgp.likelihoods.student_t import StudentT
from bayesgp.solvers.base import Conditioned, Gradient, log_normal

# In posterior standard deviations. The evidence errs by about its square, and a gradient by itself.
_TOLERANCE = 1e-6
# Searches probe hyperparameters under which most rows are outliers, and sweeps there lead nowhere.
_PATIENCE = 25
# A site holds at least this share of its row's posterior precision, and leaves at least this share. A cavity
# is a difference with the site's variance, so 1e-7 leaves it nine digits.
_WEAKEST, _STRONGEST = 1e-7, 1e-10
# Derivatives for a weight lose twice as many digits, so that of a site weaker than this is held.
_FAINT = 1e-4
# Where rows conflict, there may be no fixed point whose cavities are proper. A site may then widen its
# cavity's variance only by the last of these factors with which there is one.
_WIDENINGS = (1.5, 2.0, 4.0)


class _State(NamedTuple):
    """What one sweep finds."""

    tau: Array
    nu: Array
    function: Conditioned
    m: Array
    v: Array
    tilted: Tilted
    #: Of the new sites; minus the tilted curvature, unless a bound holds it.
    w: Array
    #: Where a bound holds v.
    held: np.ndarray

    @property
    def left_out(self) -> tuple[Array, Array]:
        """Each site's residual and variance under its cavity."""
        return self.nu / self.tau - self.m, self.v + 1 / self.tau


def _weight(curvature: Array, v: Array, widening: float) -> Array:
    w = np.clip(-curvature, (1 - widening) / v, (1 - _STRONGEST) / v)
    return np.where(np.abs(w * v) < _WEAKEST, _WEAKEST / v, w)


class Propagated(Posterior):
    """The posterior under the sites that match each row's tilted mean and variance.

    A row whose y is in doubt widens the posterior, so its site has negative precision (Jylänki, Vanhatalo &
    Vehtari, 2011). A site that is held at a bound still matches the mean.
    """

    _state: _State

    def __init__(self, setting: Setting, near: Near = None, rough: bool = False) -> None:
        self._setting, self._likelihood, self._rough = setting, cast(Approximated, setting.placed), rough
        self._condition = setting.solver.conditioner(setting.kernel, setting.X)
        self._prior_variance = setting.kernel.diagonal(setting.X)[0] + setting.nugget + 1e-200
        try:
            # Among neighbors the evidence is not stationary in the sites, so it errs as much as they do.
            self._settle(self._guess(near), np.inf, _PATIENCE, rough and not setting.solver.local)
        except np.linalg.LinAlgError:
            try:
                self._settle_within_bounds(self._guess(), 2 * _PATIENCE if near else np.inf)
            except np.linalg.LinAlgError:
                # A search can step back instead.
                if (near and rough) or not isinstance(self._likelihood, StudentT):
                    raise
                self._anneal(self._likelihood)
        self.jitter = self.function.jitter

    def _guess(self, near: Near = None) -> Sites:
        if not isinstance(near, Cavities):
            return near.sites if near else self._likelihood.sites(self._setting.y)
        g, curvature = self._likelihood.tilted(self._setting.y, near.mean, near.variance).slopes
        w = _weight(curvature, near.variance, np.inf)
        return Sites(near.mean + g / w, 1 / w - near.variance)

    def _anneal(self, target: StudentT) -> None:
        """Approach the scale from above, so that outliers are let go a few at a time, the wildest first."""
        sites = None
        for wider in target.wider(self._setting.y):
            self._likelihood = wider
            with suppress(NotConverged):
                self._settle(sites or self._guess(), 1.0, _PATIENCE, rough=True)
            sites = self.sites
        self._likelihood = target
        try:
            self._settle(sites or self._guess(), np.inf, _PATIENCE)
        except np.linalg.LinAlgError:
            self._settle_within_bounds(sites or self._guess(), np.inf)

    def _settle_within_bounds(self, start: Sites, patience: float) -> None:
        """Start anew with positive sites, whose cavities are always proper, and relax that step by step."""
        self._settle(start, 1.0, patience)
        state = self._state
        with suppress(np.linalg.LinAlgError):
            for widening in _WIDENINGS:
                self._settle(self.sites, widening, _PATIENCE)
                state = self._state
        self._state = state

    def _settle(self, start: Sites, widening: float, patience: float, rough: bool = False) -> None:
        tau = np.ones(len(start.value)) / start.variance
        self._doubtful = tau < 0
        natural = np.concatenate([tau, tau * (start.value - self._setting.mean)])
        # A cavity is only as exact as the solve, whose condition number is at most this sum.
        rounding = np.finfo(float).eps * np.sum(np.abs(tau) * self._prior_variance)
        self._tolerance = float(np.clip(rounding, _TOLERANCE, ROUGH))
        settle(partial(self._sweep, widening=widening), natural, self._tolerance, patience, rough)

    def _sweep(self, natural: Array, widening: float) -> tuple[Array, Callable[[Array], Array]]:
        (tau, nu), setting, least = natural.reshape(2, -1), self._setting, _WEAKEST / self._prior_variance
        # An extrapolation may not take a precision below zero unless the row has asked for that.
        np.copyto(tau, least, where=np.where(self._doubtful, np.abs(tau), tau) < least)
        function = self._condition(nu / tau, 1 / tau + setting.nugget)
        residual, variance = function.leave_one_out()
        m, v = nu / tau - residual, variance - 1 / tau
        if tau.min() < 0 and min(v.min(), (tau * variance).min()) <= 0:
            raise NotConverged("A cavity is improper.")
        # No GP's cavity is narrower than if all sites saw this one row. An approximate solver's can be.
        narrowest = self._prior_variance * max(1 / (1 + np.abs(tau) @ self._prior_variance), 1e-14)
        held, v = v < narrowest, np.maximum(v, narrowest)
        tilted = self._likelihood.tilted(setting.y, m + setting.mean, v)
        g, curvature = tilted.slopes
        w = _weight(curvature, v, widening)
        self._state, self._doubtful = _State(tau, nu, function, m, v, tilted, w, held), w < 0
        kept, spread = 1 - v * w, v / (1 + v * tau)
        mean, sd, n = m + v * residual / variance, np.sqrt(spread), len(m)

        def scaled(steps: Array) -> Array:
            """Return the change of each marginal's log variance, and of its mean in standard deviations."""
            moved = (steps[..., n:] - steps[..., :n] * mean) * sd
            return np.concatenate([steps[..., :n] * spread, moved], axis=-1)

        return np.concatenate([w / kept, (g + w * m) / kept]) - natural, scaled

    @property
    def function(self) -> Conditioned:
        """The GP given the sites."""
        return self._state.function

    @property
    def sites(self) -> Sites:
        """The sites."""
        return Sites(self._state.nu / self._state.tau + self._setting.mean, 1 / self._state.tau)

    @property
    def definite(self) -> Posterior:
        """A copy in which each negative site keeps only its pull on the mean."""
        tau, nu, _, m, v, *_ = self._state
        if tau.min() > 0:
            return self
        other, change = copy(self), np.where(tau < 0, _WEAKEST / v - tau, 0.0)
        other._sweep(np.concatenate([tau + change, nu + change * (m + v * nu) / (1 + v * tau)]), 1.0)
        return other

    def cavities(self) -> Cavities:
        """Leave each row's site out (Vehtari et al., 2016)."""
        return Cavities(self._state.m + self._setting.mean, self._state.v, self._state.tilted.log_mass)

    def value(self, criterion: str) -> float:
        """Evaluate "nle" or "nlp_loo"."""
        if criterion == "nlp_loo":
            return -float(self._state.tilted.log_mass.sum())
        return self.function.nle() - float(self.offsets().sum())

    def offsets(self) -> Array:
        """Return how much more each row's y scores under its cavity than its site does."""
        return self._state.tilted.log_mass - log_normal(*self._state.left_out)

    def gradient(self, criterion: str) -> Slopes:
        """Differentiate, through the sites too where the criterion is not stationary in them."""
        _, _, function, m, v, tilted, w, held = self._state
        g, curvature = tilted.slopes
        residual, variance = self._state.left_out
        alpha, units = residual / variance, np.concatenate([np.sqrt(v), v])
        free = (w == -curvature) & (np.abs(v / variance) > _FAINT)

        def to_update(d_value: Array, d_variance: Array) -> tuple[Array, Array]:
            """Turn derivatives for the sites' values and variances into those for g and w."""
            return d_value * variance, -(d_value * alpha + d_variance) * variance**2

        # The criterion's own derivatives: for the solver's arguments, for the sites, and for the cavities.
        if criterion == "nle":
            own = function.nle_gradient()
            by_site = own.residual - alpha, own.variance - (1 / variance - alpha**2) / 2
            by_cavity = np.concatenate([0 * m, -(curvature + w) / 2])
        else:
            own, by_site = None, (0 * m, 0 * m)
            by_cavity = np.concatenate([-g, -(g**2 + curvature) / 2])
        d_g, d_w = to_update(*by_site)
        unmatched = np.abs([by_cavity * units, np.concatenate([d_g, d_w * free]) / units])
        stationary = unmatched.max() < self._tolerance
        if self._likelihood.slots() or not stationary:
            tilted = self._likelihood.tilted(self._setting.y, m + self._setting.mean, v, whole=True)
        setting = self._setting
        for_slots = partial(cast(Approximated, setting.likelihood).through_rows, setting.y, setting.X)
        if own and stationary:
            likelihood = for_slots([-slot[0] for slot in tilted.by_slot])
            return Slopes(own.kernel, likelihood, -g, own.solver, own.variance)

        # Z solves the heat equation in (m, v), so derivatives for v follow from those for m.
        third, fourth = tilted.slopes[2:]
        g_by_v, w_by_m = third / 2 + g * curvature, -third * free
        w_by_v = np.where(free, -(fourth / 2 + curvature**2 + g * third), (w != -curvature) * -w / v)

        moving = np.array([np.ones_like(held), ~held])

        def for_sites(d_m: Array, d_v: Array, through: Gradient) -> tuple[Array, Array]:
            return by_site[0] + d_m + through.residual, by_site[1] - d_v + through.variance

        def sweep(adjoint: Array) -> tuple[Array, Callable[[Array], Array]]:
            d_m, d_v = adjoint.reshape(2, -1) * moving
            d_value, d_variance = for_sites(d_m, d_v, function.pull_leave_one_out(-d_m, d_v, kernel=False))
            d_g, d_w = to_update(d_value, d_variance)
            back = [d_value + d_g * curvature + d_w * w_by_m, d_g * g_by_v + d_w * w_by_v - d_variance]
            return by_cavity + np.concatenate(back) - adjoint, lambda steps: steps * units

        adjoint = settle(sweep, by_cavity.copy(), self._tolerance, rough=self._rough)
        d_m, d_v = adjoint.reshape(2, -1) * moving
        through = function.pull_leave_one_out(-d_m, d_v)
        d_g, d_w = to_update(*for_sites(d_m, d_v, through))
        likelihood = [-mass + d_g * slope - d_w * free * bend for mass, slope, bend in tilted.by_slot]
        kernel, solver = through.kernel, cast(Array, through.solver)
        if own:
            kernel, solver = kernel + own.kernel, solver if own.solver is None else solver + own.solver
        nugget = through.variance + (own.variance if own else 0.0)
        return Slopes(kernel, for_slots(likelihood), d_g * curvature + d_w * w_by_m - g, solver, nugget)
