"""y, with the function integrated out, as a PyMC random variable, with PyTensor Ops that call the solver."""

import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.distribution import SymbolicRandomVariable, _support_point
from pymc.logprob.abstract import _logprob
from pymc.pytensorf import normalize_rng_param
from pytensor.gradient import grad_not_implemented
from pytensor.graph import Apply, Op
from pytensor.link.numba.dispatch.basic import generate_fallback_impl, numba_funcify

from bayesgp._types import Array
from bayesgp.likelihoods.gaussian import Gaussian
from bayesgp.model.numeric.process import Process


@dataclass(frozen=True, eq=False)
class Specification:
    """What a likelihood knows besides its symbolic inputs."""

    process: Process
    #: The user's functions of X, under "mean" or "noise".
    functions: dict[str, Any]
    #: For a `gp_model`, the arguments that rebuild it.
    recipe: dict[str, Any] | None = None

    def on(self, X: Array, y: Array) -> Process:
        """Return the process on the current values of its data, which `pm.set_data` may have changed."""
        data = self.process.data
        if np.array_equal(X, data.X) and np.array_equal(y, data.y):
            return self.process
        if X.shape != data.X.shape or y.shape != data.y.shape:
            raise ValueError(
                "The data changed shape after the model was built. Build the model again to fit other rows, "
                "or use Fit.predict to predict at them."
            )
        self.process.likelihood.given(data.known).check(y, data.labels)
        likelihood = self.process.likelihood.trained_on(y, data.known)
        return replace(self.process, data=replace(data, X=X, y=y), likelihood=likelihood)


class _SolverOp(Op):
    __props__ = ("specification",)

    def __init__(self, specification: Specification) -> None:
        self.specification = specification

    def __str__(self) -> str:
        return type(self).__name__


class _LogEvidence(_SolverOp):
    """(θ, X, y) → log p(y | θ) and its gradients for θ and y, from one factorization."""

    def make_node(self, theta: Any, X: Any, y: Any) -> Apply:
        theta, X, y = (pt.as_tensor(x).astype("float64") for x in (theta, X, y))
        return Apply(self, [theta, X, y], [pt.dscalar(), theta.type(), y.type()])

    def perform(self, node: Apply, inputs: list[Array], outputs: list[list[Any]]) -> None:
        theta, X, y = inputs
        process = self.specification.on(X, y)
        try:
            with np.errstate(all="ignore"):
                posterior = process.condition(theta)
                slopes = posterior.gradient("nle")
                results = -posterior.value("nle"), -process.pull_back(slopes, theta), slopes.mean
        except np.linalg.LinAlgError:
            results = -np.inf, np.zeros(len(theta)), np.zeros(len(y))
        for output, result in zip(outputs, results, strict=True):
            output[0] = np.asarray(result)

    def pullback(self, inputs: list[Any], outputs: list[Any], cotangents: list[Any]) -> list[Any]:
        if not all("Disconnected" in type(cotangent.type).__name__ for cotangent in cotangents[1:]):
            return [grad_not_implemented(self, i, x, "No second derivatives.") for i, x in enumerate(inputs)]
        # Only under additive noise is moving y the same as moving the mean back.
        additive = isinstance(self.specification.process.likelihood, Gaussian)
        for_y = cotangents[0] * outputs[2] if additive else grad_not_implemented(self, 2, inputs[2])
        return [cotangents[0] * outputs[1], grad_not_implemented(self, 1, inputs[1]), for_y]


class _Draw(_SolverOp):
    """(θ, X, standard normal z) → a draw of y."""

    def make_node(self, theta: Any, X: Any, z: Any) -> Apply:
        return Apply(self, [theta, X, z], [z.type()])

    def perform(self, node: Apply, inputs: list[Array], outputs: list[list[Any]]) -> None:
        theta, X, z = inputs
        process = self.specification.on(X, self.specification.process.data.y)
        if process is not self.specification.process:
            warnings.warn(
                "X has changed since the model was built. PyMC draws a new function at these rows, which "
                "ignores the observed y and so is no prediction. To predict, use bg.fit(model).predict(X).",
                stacklevel=1,
            )
        outputs[0][0] = process.simulate(theta, z)


@numba_funcify.register(_SolverOp)
def _call_python(op: Op, node: Apply, **kwargs: Any) -> Any:
    # The time goes to LAPACK, so PyTensor's warning that object mode is slow would mislead.
    with warnings.catch_warnings(action="ignore"):
        return generate_fallback_impl(op, node, **kwargs)


class MarginalRV(SymbolicRandomVariable):
    """y given θ and X, with the function integrated out."""

    name = "gp_marginal"
    extended_signature = "[rng],(p),(n,d)->[rng],(n)"
    _print_name = ("GPMarginal", "\\operatorname{GPMarginal}")

    @property
    def specification(self) -> Specification:
        """The GP behind this variable."""
        return self.fgraph.outputs[1].owner.op.specification


def marginal_rv(specification: Specification, theta: Any, X: Any) -> Any:
    """Make the likelihood's unregistered random variable."""
    rng = normalize_rng_param(None)
    inner_rng, inner_theta, inner_X = rng.type(), theta.type(), X.type()
    rows = len(specification.process.data.y)
    next_rng, z = pt.random.normal(size=(rows,), rng=inner_rng, return_next_rng=True)
    draw = _Draw(specification)(inner_theta, inner_X, z)
    return MarginalRV(inputs=[inner_rng, inner_theta, inner_X], outputs=[next_rng, draw])(rng, theta, X)


@_logprob.register(MarginalRV)
def _marginal_logprob(op: MarginalRV, values: list[Any], rng: Any, theta: Any, X: Any, **kwargs: Any) -> Any:
    return _LogEvidence(op.specification)(theta, X, values[0])[0]


@_support_point.register(MarginalRV)
def _marginal_support_point(op: MarginalRV, *inputs: Any) -> Any:
    return pt.as_tensor(op.specification.process.data.y)
