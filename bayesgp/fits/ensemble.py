"""A weighted mixture of GPs: the draws of one fit, or of several stacked fits."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self, cast

import numpy as np
import pandas as pd

from bayesgp._checks import check_choice
from bayesgp._findings import Advice
from bayesgp._parallel.run import blas_threads
from bayesgp._slots import Role
from bayesgp._text import listing
from bayesgp._types import Array, Index
from bayesgp.data.censoring import checked_sides, read_sides, without_bounds
from bayesgp.data.imputation import COMPLETIONS
from bayesgp.data.tables import as_frame
from bayesgp.data.times import require_clock
from bayesgp.fits.extrapolation import Region
from bayesgp.fits.predictive import Part, Predictive
from bayesgp.kernels import SE
from bayesgp.kernels.base import Kernel
from bayesgp.kernels.combine import without_groups
from bayesgp.latent.base import Posterior
from bayesgp.latent.choose import condition
from bayesgp.latent.corrections import WIDE, corrected_moments, is_corrected
from bayesgp.likelihoods.base import Likelihood
from bayesgp.likelihoods.categorical import indicator_moments
from bayesgp.likelihoods.gaussian import Gaussian
from bayesgp.model.assembly import known_noise
from bayesgp.model.numeric.process import Process, measure
from bayesgp.solvers.base import Conditioned
from bayesgp.solvers.cholesky import covariance_root
from bayesgp.solvers.contrasts import Contrasts
from bayesgp.solvers.threads import spans

#: Their covariance takes 800 MB.
MAX_JOINT_ROWS = 10_000
#: How many numbers an array for one chunk of new rows may hold: 32 MB.
_CELLS = 4_000_000
#: How many draws correct the leave-one-out means of all. Each must be conditioned again.
_CORRECTING_DRAWS = 25


@dataclass(frozen=True, eq=False)
class Component:
    """One GP of a mixture. `term` below is "mean", a key of `Process.terms`, or None for the whole of f."""

    weight: float
    process: Process
    theta: Array
    u: Array
    #: Whether to keep the factorization between calls; too large for hundreds of draws.
    keep: bool = False
    #: The matrix columns of the groups whose terms are left out of f.
    excluded: tuple[int, ...] = ()

    @cached_property
    def _kept(self) -> Posterior:
        return self.process.condition(self.theta)

    def condition(self, near: Posterior | None = None) -> Posterior:
        """Condition on the data, or reuse that."""
        return self._kept if self.keep else self.process.condition(self.theta, near)

    def _split(self, X: Array, term: str | None) -> tuple[Array, Any]:
        """Return the known part of f or of a term, and the kernel of the rest, if it has one of its own."""
        process, theta = self.process, self.theta
        level = process.mean_at(X, theta, self.u) if term in (None, "mean") else np.zeros(len(X))
        kernel = process.terms(theta).get(term) if term else process.function_kernel(theta)
        if self.excluded and (kernel or not term):
            kernel = without_groups(kernel or process.unpack(theta).kernel, self.excluded)
        return level, kernel

    def _predict(self, gp: Conditioned, X: Array, kernel: Kernel | None) -> Array:
        blocks = spans(len(X), max(gp.batch(_CELLS // 4), 256))
        return np.hstack([gp.predict(self.process.inputs(X[b]), kernel) for b in blocks])

    def moments(self, posterior: Posterior, X: Array, term: str | None = None) -> tuple[Array, Array]:
        """Return the mean and variance of f, or of one term, at encoded inputs. A term it lacks is zero."""
        level, kernel = self._split(X, term)
        if term and kernel is None:
            return level, np.zeros(len(X))
        mean, variance = self._predict(posterior.function, X, kernel)
        return level + mean, variance

    def by_class(self, posterior: Posterior, X: Array) -> tuple[Array, Array]:
        """Return, in each row, the mean and the covariance of the functions of `nominal` classes."""
        return cast(Contrasts, posterior.function).marginals(self.process.inputs(X), self._split(X, None)[1])

    def with_free_level(self) -> tuple[Conditioned, Kernel]:
        """Add a constant with a wide prior, to restore a plug-in mean's error. Return the GP and it."""
        process, setting = self.process, self.process.setting(self.theta)
        level = SE(1e100, 10 * measure(process.data, process.likelihood).y_scale)
        return condition(setting._replace(kernel=setting.kernel + level)).function, level

    def _free_term(self, X: Array, term: str | None) -> tuple[Conditioned, Kernel]:
        (gp, level), kernel = self.with_free_level(), self._split(X, term)[1]
        return gp, level if term == "mean" else kernel if term else kernel + level

    def marginals(
        self, posterior: Posterior, X: Array, term: str | None = None, free: bool = False
    ) -> list[Array]:
        """Return `moments` and, where a `Part` has them, their corrections. For `free`, see `frees`."""
        if self.process.likelihood.nominal and not term:
            return [*indicator_moments(*self.by_class(posterior, X))]
        process, moments = self.process, self.moments(posterior, X, term)
        if free:
            gp, kernel = self._free_term(X, term)
            return [moments[0], self._predict(gp, X, kernel)[1]]
        if term or self.excluded or not is_corrected(process.likelihood):
            return [*moments]
        setting = process.setting(self.theta)
        return [*moments, *corrected_moments(setting, posterior, process.inputs(X), *moments)]

    def predictive(self, posterior: Posterior, X: Array, likelihood: Likelihood) -> Predictive:
        """Return the distribution of y at encoded inputs, under a likelihood that is placed at them."""
        mean, variance, *corrected = np.array(self.marginals(posterior, X))[:, None]
        return Predictive([Part.of(1.0, mean, variance, [likelihood], *corrected)])

    def joint(self, X: Array, term: str | None = None, free: bool = False) -> tuple[Array, Array]:
        """Return the mean and covariance of f, or of one term, at encoded inputs."""
        posterior, kernel = self.condition(), self._split(X, term)[1]
        mean = self.moments(posterior, X, term)[0]
        gp, kernel = self._free_term(X, term) if free else (posterior.function, kernel)
        if term and kernel is None:
            return mean, np.zeros((len(X), len(X)))
        return mean, gp.covariance(self.process.inputs(X), kernel)

    def draw(self, X: Array, z: Array, term: str | None = None, free: bool = False) -> Array:
        """Turn rows of standard normal numbers into draws from `joint`."""
        mean, covariance = self.joint(X, term, free)
        return mean + z @ covariance_root(covariance).T

    def likelihood(self, X: Array, known: Array | None, noise: Any) -> Likelihood:
        """Return the likelihood of new rows; `noise` is True, False, or their standard deviations."""
        process = self.process
        # Normal noise that is about to be replaced need not be known at the new rows.
        replaced = noise is not True and process.likelihood.uncensored.conjugate
        likelihood = (
            process.unpack(self.theta).likelihood
            if replaced
            else process.new_likelihood(X, self.theta, self.u)
        )
        if likelihood is None:
            raise ValueError(
                "This model has a noise per row, so a noisy prediction needs that of the new rows. Pass "
                "noise=<their standard deviations>, or noise=False to predict the function alone."
            )
        given = likelihood.uncensored.given(known)
        return given if noise is True else given.noiseless() if noise is False else given.with_noise(noise)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in self.__dict__.items() if name != "_kept"}


class NewRows:
    """A user's new inputs, matched to the columns of every model in a mixture."""

    def __init__(self, X: Any, processes: Sequence[Process]) -> None:
        self._frames = {process: process.data.encoder.match(X) for process in processes}
        self.labels: pd.Index = self._frames[processes[0]].index
        if not len(self.labels):
            raise ValueError("X has no rows to predict at.")
        clocked = {(c.name, c.zone or ""): process for process in processes for c in process.clocked}
        for (name, zone), process in clocked.items():
            require_clock(self._frames[process][name], zone, f"Column {name!r}")

    def frame(self, process: Process) -> pd.DataFrame:
        """Return the columns that a model reads."""
        return self._frames[process]

    def known(self, process: Process, rows: slice = slice(None)) -> Array | None:
        """Return the column that the likelihood reads, if it has one."""
        if (known := process.data.encoder.known(self._frames[process].iloc[rows])) is not None:
            process.likelihood.check_known(known, self.labels[rows])
        return known

    def _matrix(self, process: Process, rows: slice) -> Array:
        encoder = process.data.encoder
        offer = not any(column.imputed for column in encoder.inputs)
        remedy = "Drop or fill those rows" + ", or fit a gp_model with missing='impute'" * offer + "."
        return encoder.encode(self._frames[process].iloc[rows], remedy)

    def encode(self, process: Process, rows: slice = slice(None)) -> tuple[Array, Array | None]:
        """Return some rows' matrix, with any missing cell at its expected value, and `known`."""
        X = self._matrix(process, rows)
        return process.data.imputer.fill(X) if np.isnan(X).any() else X, self.known(process, rows)

    def completions(self, process: Process, rows: slice) -> Array:
        """Return equally likely versions of some rows' matrix: only one, if no cell is missing."""
        X = self._matrix(process, rows)
        return process.data.imputer.completions(X) if np.isnan(X).any() else X[None]

    def complete(self, process: Process) -> tuple[Array, Array | None]:
        """Return `encode` of rows that are taken jointly, which must lack no cell."""
        X = self._matrix(process, slice(None))
        if (lacking := np.isnan(X).any(axis=1)).any():
            raise ValueError(
                f"Rows {listing(self.labels[lacking])} lack inputs, which are imputed only for each row "
                "alone, as in predict and score. Drop or fill those rows."
            )
        return X, self.known(process, slice(None))


@dataclass(frozen=True, eq=False)
class Ensemble:
    """Components whose weights sum to 1."""

    components: Sequence[Component]

    @classmethod
    def mixed(cls, ensembles: Sequence["Ensemble"], weights: Iterable[float]) -> Self:
        """Join mixtures, with weights that sum to 1."""
        pairs = zip(ensembles, weights, strict=True)
        return cls([replace(c, weight=c.weight * weight) for each, weight in pairs for c in each.components])

    @cached_property
    def members(self) -> dict[Process, list[Component]]:
        """The components, by their process."""
        processes = dict.fromkeys(component.process for component in self.components)
        return {process: [c for c in self.components if c.process is process] for process in processes}

    @cached_property
    def terms(self) -> dict[str, str]:
        """The titles of the terms of f that any member has, by name. Members may differ in their inputs."""
        found = {"mean": "mean"}
        for process, (first, *_) in self.members.items():
            for name, title in process.term_titles(first.theta).items():
                taken = name not in found and title in found.values()
                found[name] = name if taken or found.get(name, title) != title else title
        return found

    def find_term(self, term: str | None) -> str | None:
        """Return the name for a name or title. Refuse terms of members whose f is on different scales."""
        if term is None:
            return None
        names = {title: name for name, title in self.terms.items()}
        if term not in tuple(self.terms):
            check_choice("term", term, list(names))
        if len(self._scales) > 1:
            raise ValueError(
                "The stacked fits differ in transform or link, so their terms are on different scales and "
                "cannot be averaged. Take the terms of one of the stack's .fits, or give auto transform=None."
            )
        return names.get(term, term)

    @cached_property
    def _scales(self) -> list[list[Component]]:
        """The components, by the scale of their f. Transforms and links each have their own inverse."""
        scales: dict[bytes, list[Component]] = {}
        for process, components in self.members.items():
            likelihood = process.unpack(components[0].theta).likelihood.given(np.ones(2))
            scales.setdefault(likelihood.response(np.array([0.3, 0.7])).tobytes(), []).extend(components)
        return list(scales.values())

    def on_one_scale(self) -> tuple[Self, float]:
        """Return the heaviest part of the mixture whose terms can be averaged, and its share."""
        share, kept = max(((sum(c.weight for c in each), each) for each in self._scales), key=lambda p: p[0])
        return type(self)([replace(c, weight=c.weight / share) for c in kept]), share

    def rows(self, X: Any) -> NewRows:
        """Check new inputs."""
        return NewRows(X, list(self.members))

    def excluding(self, X: Any, exclude: Any) -> tuple[Self, Any]:
        """Leave out the terms of some groups. Return that mixture, and `X` with any such column added."""
        if exclude is None:
            return self, X
        (frame, named), columns = as_frame(X), {}
        labels = exclude if isinstance(exclude, list | tuple) else [exclude]
        names = [self.components[0].process.data.encoder.name_of(label) for label in labels]
        inputs = [column for process in self.members for column in process.data.encoder.inputs]
        for name in names:
            if {column.kind for column in inputs if column.name == name} != {"group"}:
                groups = dict.fromkeys(column.name for column in inputs if column.kind == "group")
                raise ValueError(
                    f"exclude takes a column that only kernels.Group reads, and {name!r} is none. "
                    + (f"The groups are {listing(groups)}." if groups else "The model has no Group.")
                )
            if named and name not in frame:
                X = frame = frame.assign(**{name: next(c.levels[0] for c in inputs if c.name == name)})
        for process in self.members:
            columns[process] = tuple(np.flatnonzero(np.isin(process.data.encoder.terms, names)).tolist())
        return type(self)([replace(c, excluded=columns[c.process]) for c in self.components]), X

    def _noise(self, noise: Any, X: Any, labels: pd.Index) -> Any:
        """Check a user's ``noise=``."""
        noise = bool(noise) if isinstance(noise, bool | np.bool_) else known_noise(noise, X, labels)
        if not isinstance(noise, bool) and np.any(noise) and len(self._scales) > 1:
            raise ValueError(
                "The stacked fits differ in transform, so one noise would mean something else to each. Pass "
                "noise=True or False, or leave transforms out, as auto(X, y, transform=None) does."
            )
        return noise

    def predictives(
        self, X: Any, noise: Any = True, term: str | None = None
    ) -> Iterator[tuple[slice, Predictive]]:
        """Yield the distribution of y, or of one term of f, in chunks of bounded size."""
        new = self.rows(X)
        noise = self._noise(noise, X, new.labels)
        width = max(len(self.components), 16, *(process.X.shape[1] for process in self.members))
        if any(column.imputed for process in self.members for column in process.data.encoder.inputs):
            width *= COMPLETIONS
        for rows in spans(len(new.labels), max(_CELLS // width, 256)):
            given = noise[rows] if np.ndim(noise) else noise
            yield rows, Predictive([self._part(p, new, rows, given, term) for p in self.members])

    def frees(self, process: Process, term: str | None) -> bool:
        """Whether a part of f must add the error of a plug-in mean, with which it shares its level."""
        first, *_ = components = self.members[process]
        partial = term in ("mean", *process.terms(first.theta)) if term else bool(first.excluded)
        return partial and is_plug_in(components)

    def _part(self, process: Process, new: NewRows, rows: slice, noise: Any, term: str | None) -> Part:
        free, known, near = self.frees(process, term), new.known(process, rows), None
        weights, likelihoods, found = [], [], []
        with blas_threads(process.seconds):
            for component, versions in paired(self.members[process], new.completions(process, rows)):
                near = component.condition(near)
                for X in versions:
                    weights.append([component.weight / len(versions)])
                    likelihoods.append(Gaussian(0.0) if term else component.likelihood(X, known, noise))
                    found.append(component.marginals(near, X, term, free))
        mean, variance, *corrected = np.swapaxes(found, 0, 1)
        return Part.of(weights, mean, variance, likelihoods, *corrected)

    @cached_property
    def _regions(self) -> dict[Process, Region]:
        """Where each distinct table of inputs has rows. A new level of a group is what a model expects."""
        distinct = {p.data.X.tobytes(): p for p in self.members if not p.data.encoder.coded.all()}
        return {p: Region(p.data.X[:, ~p.data.encoder.coded]) for p in distinct.values()}

    def outside(self, X: Any) -> np.ndarray:
        """Mark the rows that are far outside the data of any member."""
        new = self.rows(X)
        outside = np.zeros(len(new.labels), dtype=bool)
        for process, region in self._regions.items():
            for rows in spans(len(outside), max(_CELLS // 4 // process.X.shape[1], 256)):
                outside[rows] |= region.excludes(new.encode(process, rows)[0][:, ~process.data.encoder.coded])
        return outside

    def read_target(self, X: Any, y: Any) -> Array:
        """Check and encode y for new rows. It must be possible under at least one member."""
        new, refusals = self.rows(X), []
        values = self.components[0].process.data.read_target(y, X, new.labels)
        for process in self.members:
            known = new.known(process)
            try:
                process.likelihood.given(known).check(values, new.labels)
            except ValueError as error:
                refusals.append(error)
        if len(refusals) == len(self.members):
            raise refusals[0]
        return values

    def read_sides(self, X: Any, censored: Any) -> Array | None:
        """Check which y of new rows are bounds."""
        data = self.components[0].process.data
        if censored is None and data.censored is not None:
            text = "The training rows had bounds, so say which y of these rows are bounds, with "
            fix = "censored=. If none is, pass censored=False."
            raise ValueError(Advice(text + fix, shell=text + "--censored COLUMN=VALUE."))
        sides = checked_sides(read_sides(censored, X, self.rows(X).labels), "Drop those rows.")
        if sides is not None and data.classes:
            raise ValueError("censored= marks bounds on numbers, but y holds classes. Leave it out.")
        return sides

    def held_out(self, X: Any, y: Any, noise: Any = True, sides: Array | None = None) -> Array:
        """Return each row's error, which is NaN for a bound, its log density and two `Predictive.levels`."""
        y, found = self.read_target(X, y), []
        values = without_bounds(y, sides)
        for rows, each in self.predictives(X, noise):
            seen = each if sides is None else each.censored(sides[rows])
            found.append([each.error(values[rows]), seen.log_density(y[rows]), *seen.levels(y[rows])])
        return np.hstack(found)

    def jointly(self, X: Any, term: str | None) -> dict[Process, tuple[Array, Array | None]]:
        """Check and encode rows whose joint distribution is wanted."""
        new = self.rows(X)
        if len(new.labels) > MAX_JOINT_ROWS:
            raise ValueError(
                f"Joint draws and covariances are limited to {MAX_JOINT_ROWS:,} rows, not "
                f"{len(new.labels):,}. Use predict, for each row alone."
            )
        for process in self.members:
            process.data.encoder.require_one_unseen(X)
        return {process: new.complete(process) for process in self.members}

    def functions(
        self, X: Any, draws: int, rng: np.random.Generator, term: str | None = None, noise: Any = False
    ) -> Array:
        """Draw what `predictives` describes, jointly over the rows; by draw and row."""
        encoded, labels, components = self.jointly(X, term), self.rows(X).labels, self.components
        noise = self._noise(noise, X, labels)
        picks = rng.choice(len(components), size=draws, p=[component.weight for component in components])
        out = rng.normal(size=(draws, len(labels)))
        for pick in np.unique(picks):
            component, mine = components[pick], picks == pick
            matrix, known = encoded[component.process]
            f = component.draw(matrix, out[mine], term, self.frees(component.process, term))
            out[mine] = f if term else component.likelihood(matrix, known, noise).draw(f, rng)
        return out


def paired(components: list[Component], versions: Array) -> Iterator[tuple[Component, Array]]:
    """Give each component all `completions` or, where each still gets several components, one in turn."""
    for i, component in enumerate(components):
        yield component, versions[i % len(versions), None] if len(components) >= 4 * COMPLETIONS else versions


def is_plug_in(components: list[Component]) -> bool:
    """Whether a fit's mean is one estimate from y: neither given, nor drawn, nor integrated out."""
    process = components[0].process
    if process.features(components[0].theta):
        return False
    spans = [span for i, span in process.spans.items() if process.slots[i].role is Role.MEAN]
    return any(not np.ptp([each.theta[span] for each in components], axis=0).any() for span in spans)


def corrected_cavities(part: Part, process: Process, theta: Array, rows: Index) -> Part:
    """Correct the means of a part that holds the cavities of some training rows, for each of these θ.

    In a row where any of a few evenly spaced draws needs that, those draws stand for their neighbors.
    """
    if not part.corrected or not (part.variance > WIDE).any():
        return part
    count, posterior, found, plain = min(len(theta), _CORRECTING_DRAWS), None, [], []
    for draw in ((np.arange(count) + 0.5) * len(theta) / count).astype(int):
        setting, latent = process.setting(theta[draw]), (part.mean[draw], part.variance[draw])
        posterior = process.condition(theta[draw], posterior)
        found.append(corrected_moments(setting, posterior, setting.X[rows], *latent, own=rows))
        plain.append(setting.placed.g.moments(*latent))
    missing = np.isnan(found)
    filled = np.where(missing & ~missing.all(axis=0), plain, found)
    return part._replace(corrected=tuple(filled[np.arange(len(theta)) * count // len(theta)].swapaxes(0, 1)))
