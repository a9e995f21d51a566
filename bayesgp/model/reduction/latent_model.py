"""From a user's own PyMC model to a GP: η = mean + GPs + features × weights, and a likelihood of η."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import fields, replace
from functools import reduce
from operator import add
from typing import Any, cast

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph import ancestors, graph_replace
from pytensor.graph.basic import Variable

from bayesgp._slots import is_symbolic
from bayesgp.data.reading import training_set
from bayesgp.kernels.base import Kernel
from bayesgp.kernels.combine import Sum
from bayesgp.likelihoods.base import Likelihood
from bayesgp.likelihoods.gaussian import Gaussian
from bayesgp.model.assembly import assemble
from bayesgp.model.numeric.reduced import Constant, Reduced, White
from bayesgp.model.reduction.block import Block, find_block
from bayesgp.model.reduction.covariances import CovarianceReader, Summands, root
from bayesgp.model.reduction.families import find_predictor, plain_distribution, read_likelihood
from bayesgp.model.reduction.inputs import InputRows, Inputs, Use, is_centered_basis
from bayesgp.model.reduction.linear_mean import Reading
from bayesgp.model.reduction.observation import JITTER, Joint, is_joint, name_of, prior_terms, read_joint
from bayesgp.model.reduction.vectors import Vector, find_vectors
from bayesgp.model.reduction.weights import design_of, features_of, traced_features
from bayesgp.model.tracing.compiler import free_ancestors, trial_point
from bayesgp.model.tracing.linker import fixed_value, gradient, shape_of
from bayesgp.model.tracing.row_functions import RowFunction
from bayesgp.model.tracing.rows import MISFITS, Trial, agree, some_rows
from bayesgp.model.tracing.signs import collapsed, settled


def read_latent_model(model: pm.Model, observed: Variable, gp: Any, among: Collection[str] | None) -> Reading:
    """Reduce a model whose observed variable is one of PyMC's own."""
    priors, upstream = prior_terms(model, observed), set(ancestors([observed]))
    joint = read_joint(model, observed, gp) if is_joint(observed) else None
    trial = Trial(trial_point(model, [rv for rv in model.free_RVs if rv in upstream]))
    likelihood: Likelihood = Gaussian(0.0)
    if joint:
        y, predictor = joint.y, joint.mean + pt.zeros(len(joint.y), "float64")
        others = [part for part in (joint.covariance, joint.noise) if part is not None]
        block = find_block(model, [predictor], [*others, *priors], trial, among)
    else:
        y = fixed_value(model.rvs_to_values[observed], "y")
        distribution = plain_distribution(observed, y.shape, trial)
        predictor, block = find_predictor(model, distribution, y.shape, trial, priors, among)
        likelihood = read_likelihood(model, distribution, predictor, y, trial)
        predictor, y = predictor.ravel() if y.ndim > 1 else predictor, y.ravel()
    X = joint.X if joint else getattr(gp, "X", None)
    vectors = list(find_vectors(model, [observed]))
    return _Reduction(model, trial, block, predictor, vectors, X).finish(observed, y, likelihood, joint)


class _Reduction:
    """The predictor as a function of any rows, from which the kernel's terms and the mean are read."""

    def __init__(
        self,
        model: pm.Model,
        trial: Trial,
        block: Block | None,
        predictor: Variable,
        vectors: list[Vector],
        X: Any,
    ) -> None:
        self.model, self.trial, self.block, self.predictor = model, trial, block, predictor
        self.integrated = block.variables if block else []
        self.nugget = 0.0
        # A GP that cannot be a kernel is tried as weights on its Cholesky factor, and then row by row.
        for taken in (vectors, []):
            self._start(X, taken)
            with suppress(*MISFITS):
                self.eta = self._on_rows(predictor)
                self.kernels = [kernel for use in self._gps for kernel in self._gp_terms(use)]
                return
        self._start(X, [])
        why = (
            "its predictor is no function of each row's inputs alone. Write y as one vector without gaps, "
            "and pick each row's entry of the GP by an index in a pm.Data"
        )
        self.eta, self.kernels = self.rows.by_number(predictor, (self.X,), why), []

    def _start(self, X: Any, vectors: list[Vector]) -> None:
        self.inputs, self.nugget = Inputs(self.model, len(self.trial(self.predictor))), 0.0
        self.rows, self.X = InputRows(self.trial, self.inputs, vectors), self.inputs.X
        if X is not None and len(self.trial(X := pt.as_tensor(X))) == self.inputs.count:
            self.rows.rebuild(X, self.X, None)

    @property
    def _gps(self) -> list[Use]:
        return [use for use in self.rows.uses if use.vector.variable in self.integrated]

    def _on_rows(self, tensor: Variable) -> Variable:
        """Rebuild a tensor that has one value per row, and check that. Integrated GPs stay placeholders."""
        rebuilt, expected = self.rows.rebuild(tensor, self.X), self.trial(tensor)
        given = {self.X: self.inputs.matrix} | {
            use.values: self.trial(use.vector.draw)[use.rows.picks] for use in self.rows.uses
        }
        for some in some_rows(self.inputs.count):
            found = self.trial.run([rebuilt], {key: values[some] for key, values in given.items()})[0]
            if found.shape != some.shape or not agree(found, expected[some], expected):
                raise ValueError("It is no function of each row alone.")
        sampled = {use.values: self._interpolated(use) for use in self.rows.uses if use not in self._gps}
        return graph_replace(rebuilt, sampled, strict=False)

    def _interpolated(self, use: Use) -> Variable:
        """Return the conditional mean of a GP that stays among the hyperparameters, as a log noise does."""
        covariance = use.vector.covariance
        weights = pt.linalg.solve(covariance, use.vector.draw, assume_a="pos")
        return use.rows.rebuild(covariance, self.X, None) @ weights

    def _without_gps(self, tensor: Variable, but: Use | None = None) -> Variable:
        """Set the GPs to 0, and the one left out to 1."""
        ones = pt.ones(self.X.shape[0], "float64")
        return graph_replace(
            tensor, {use.values: ones * float(use is but) for use in self._gps}, strict=False
        )

    def _gp_terms(self, use: Use) -> list[Kernel]:
        """Return the kernels of c(x) f(x), where the coefficient c is most often 1."""
        block, variable = self.block, use.vector.variable
        assert block is not None
        uses = [other for other in self._gps if other.vector.variable is variable]
        if len(uses) > 1 or block.weights[variable] in ancestors(block.in_weights([self.eta])):
            raise ValueError("The GP enters more than once.")
        reader = CovarianceReader(self.model, use.rows)
        terms, noises = reader.read(use.vector.covariance)
        (change,) = block.at_prior_mean([self._without_gps(self.eta, use) - self._without_gps(self.eta)])
        matrix = self.inputs.matrix
        values = self.trial.run([change], {self.X: matrix})[0]
        level = agree(values, values[0], values) and self._stays_level(use, values[0])
        plain = level and np.allclose(values, 1.0, 0, 1e-9)
        for variance in map(settled, noises):
            if not is_symbolic(variance) and not np.ndim(variance) and variance <= JITTER:
                self.nugget += float(variance) * plain
            else:
                terms = [*terms, self._white(variance, use)]
        if plain:
            return terms
        if level:
            scalar = graph_replace(change, {self.X: pt.constant(matrix[:1])}, strict=False)[0]
            return reader.scaled(Summands(terms, []), scalar**2).kernels
        return [traced_features(self.model, self.X, change[:, None], "coefficient") * term for term in terms]

    def _stays_level(self, use: Use, value: float) -> bool:
        """Whether a GP's coefficient also has this value far beyond the rows, along each input."""
        matrix = self.inputs.matrix
        (slope,) = gradient(self.eta.sum(), [use.values])
        (slope,) = cast(Block, self.block).at_prior_mean([self._without_gps(slope)])
        for step in np.diag(np.ptp(matrix, axis=0) + np.abs(matrix).max(axis=0) + 1):
            for times in (-1e3, -1.0, 1.0, 1e3):
                # An index has no values beyond its entries.
                with suppress(IndexError):
                    found = self.trial.run([slope], {self.X: matrix + times * step})[0]
                    if not np.allclose(found[~np.isnan(found)], value, 1e-7, 0):
                        return False
        return True

    def _white(self, variance: Any, use: Use) -> Kernel:
        """Return white noise within a GP, which rows share if they share its inputs."""
        columns = sorted(
            {j for s in self.inputs.sources.values() if s.index is use.rows.index for j in s.columns}
        )
        if np.ndim(variance) or len(np.unique(self.inputs.matrix[:, columns], axis=0)) < len(
            set(use.rows.picks)
        ):
            raise ValueError("The inputs do not tell the GP's entries apart.")
        return White(tuple(columns)).bind([root(variance)])

    def _features(self, as_mean: bool) -> list[Kernel]:
        """Return a term for each variable whose prior is learned, and "mean" for the others."""
        if not self.block:
            return []
        eta, gps = self._without_gps(self.eta), [use.vector.variable for use in self._gps]
        terms: dict[str, list[Variable]] = {}
        for rv in (rv for rv in self.integrated if rv not in gps):
            learned = not as_mean and free_ancestors(self.model, [design_of(self.block, [rv], eta)])
            terms.setdefault(rv.name.split("_hsgp_")[0].rstrip("_") if learned else "mean", []).append(rv)
        names = sorted(terms, key=lambda name: name == "mean")
        return [features_of(self.model, self.block, terms[name], self.X, eta, name) for name in names]

    def _at_new_rows(self, values: Any) -> RowFunction | None:
        """Return a likelihood's parameter at any rows; None if it is a plain array that X does not hold."""
        with suppress(*MISFITS):
            return RowFunction(self.X, self._on_rows(pt.as_tensor(values)))
        return None

    def finish(
        self, observed: Variable, y: np.ndarray, likelihood: Likelihood, joint: Joint | None
    ) -> Reading:
        """Put the terms, the mean and the likelihood together."""
        kernels, noise, solver = self.kernels, Summands([], []), joint.solver if joint else "exact"
        if joint:
            reader = CovarianceReader(self.model, self.rows)
            function = reader.read(joint.covariance)
            noise = noise if joint.noise is None else reader.read(joint.noise)
            kernels, likelihood = kernels + function.kernels, _white_noise(function.noises + noise.noises)
            self.nugget += joint.jitter
        features = self._features(as_mean=bool(joint))
        kernels = kernels or ([] if features else [Constant(1.0).bind([0.0])])
        first_noise = len(Sum(*kernels).parts)

        (mean,) = self.block.at_prior_mean([self._without_gps(self.eta)]) if self.block else [self.eta]
        functions = {"mean": RowFunction(self.X, mean)}
        # A known noise is asked for at prediction. Trials, limits and the like are inputs.
        self.rows.open = not likelihood.conjugate
        for slot in likelihood.slots():
            if slot.per_row and np.ndim(slot.value):
                # Only now may it become numbers, which no longer show the `pm.Data` behind them.
                likelihood = likelihood._with(**{slot.name: settled(slot.value)})
                if found := self._at_new_rows(slot.value):
                    functions[slot.name] = found
        if features and not joint and is_centered_basis(self.inputs, self.trial, self.predictor):
            self.inputs.refuse("PyMC has centered its X, which loses the origin. Put X in a pm.Data")

        table, encoder = self.inputs.finished()
        labels = self.model.coords.get(next(iter(self.model.named_vars_to_dims.get(observed.name, ())), None))
        data = training_set(table, y, likelihood=likelihood)
        labels = pd.Index(labels) if labels is not None and len(labels) == len(y) else data.labels
        level = settled(collapsed(graph_replace(mean, {self.X: pt.constant(data.X)}, strict=False)))
        process, theta = assemble(
            replace(data, encoder=encoder, labels=labels, target=name_of(observed)),
            kernel=reduce(add, [*kernels, *noise.kernels, *features]),
            likelihood=likelihood,
            mean=level if is_symbolic(level) or np.ptp(level) else float(np.ravel(level)[0]),
            solver=solver,
            shape_of=shape_of,
        )
        held: dict[str, Any] = {field.name: getattr(process, field.name) for field in fields(process)}
        noise_terms = range(first_noise, first_noise + len(Sum(*noise.kernels).parts))
        held.update(nugget=self.nugget, interpolates=len(self._gps) < len(self.rows.uses))
        reduced = Reduced(**held, noise_terms=noise_terms)
        in_mean = [term.label for term in features] == ["mean"] and not self._gps
        return Reading(reduced, theta, functions, self.block, None if in_mean else self.predictor, not joint)


def _white_noise(variances: list[Any]) -> Gaussian:
    deviation = root(reduce(add, variances)) if variances else 0.0
    if not is_symbolic(deviation) and np.isnan(deviation).any():
        raise ValueError("The covariance's white noise adds up to a negative variance. Check its signs.")
    return Gaussian(deviation)
