"""Reading a covariance from its `pm.gp.cov` objects, which also define it at new inputs."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.gp import cov
from pytensor.graph.basic import Variable

from bayesgp._types import Array
from bayesgp.model.adoption.parts import Compiled, Listed
from bayesgp.model.adoption.signs import operation
from bayesgp.model.adoption.summands import KNOWN, Reader, Summands, collapsed, known_kernel, uniform
from bayesgp.model.tracing.compiler import free_ancestors, trial_point
from bayesgp.model.tracing.linker import freeze


class ObjectReader(Reader):
    """Reads `pm.gp.cov` objects on the inputs `X`. Subclasses of theirs are compiled, not translated."""

    def __init__(self, model: pm.Model, X: Array) -> None:
        super().__init__(model)
        self.X = X

    def scalar(self, node: Any) -> Any:
        """Return the value of a number, a scalar variable or a ``Constant``."""
        node = node.c if type(node) is cov.Constant else node
        if isinstance(node, cov.BaseCovariance):
            return None
        if (scalar := uniform(pt.as_tensor(node))) is None:
            raise ValueError(
                "The covariance includes a matrix over the training rows, so it is unknown at new inputs. "
                "Fit without gp=."
            )
        return scalar

    def simple(self, node: Any) -> Summands | None:
        """Translate white noise or a known class."""
        if type(node) is cov.WhiteNoise:
            return Summands([], [collapsed(node.diag(self.X))])
        if type(node) not in KNOWN:
            return None
        other = KNOWN[type(node)][2]
        columns = tuple(np.arange(self.X.shape[1])[node.active_dims].tolist())
        return Summands([known_kernel(type(node), columns, node.ls, other and getattr(node, other))], [])

    def operands(self, node: Any, operation: str) -> list[Any]:
        """Return the parts of a sum or a product."""
        return node._factor_list if type(node) is {"Add": cov.Add, "Mul": cov.Prod}[operation] else []

    def opaque(self, node: Any) -> Summands:
        """Compile the covariance between two sets of inputs, if it is a function of two rows alone.

        A class is free to be something else, so it is tried out near the model's initial point.
        """
        own, cross = (pt.as_tensor(K).astype("float64") for K in (node(self.X), node(self.X, self.X)))
        point = trial_point(self.model, free_ancestors(self.model, [own, cross]))
        with np.errstate(all="ignore"):
            own_values, cross_values = freeze(list(point), [own, cross])(*point.values())
        if isinstance(node, cov.WhiteNoise) and _is_diagonal(own_values, 0.0):
            variances = own.owner.inputs[0] if operation(own) == "AllocDiag" else pt.diagonal(own)
            # One variance for all rows holds for new rows too.
            return Summands([], [variances[0] if np.ptp(own_values.diagonal()) == 0 else variances])
        # White noise shows only where a covariance is called with one set of inputs.
        white, tolerance = own_values - cross_values, 1e-7 * np.abs(np.nan_to_num(own_values)).max()
        if not _is_diagonal(white, tolerance):
            return Summands([self._listed(own, own_values, tolerance)], [])
        has_noise = _has_white_noise(node) or (np.abs(white) > tolerance).any()
        noises = [pt.diagonal(own - cross)] if has_noise else []
        A, B = (pt.tensor(shape=(None, self.X.shape[1]), dtype="float64") for _ in range(2))
        cut = (len(self.X) + 2) // 3
        try:
            K = pt.as_tensor(node(A, B))
            corner = freeze([A, B, *point], [K])(self.X[:cut], self.X[cut:], *point.values())[0]
            by_rows = not (np.abs(corner - cross_values[:cut, cut:]) > tolerance).any()
        except (ValueError, IndexError, AssertionError):
            # It holds something of the training rows' length.
            by_rows = False
        kernel = (
            self.compile(Compiled, K, [A, B]) if by_rows else self._listed(cross, cross_values, tolerance)
        )
        return Summands([kernel._with(label=type(node).__name__)], noises)

    def _listed(self, K: Variable, values: Array, tolerance: float) -> Listed:
        _, first, copies = np.unique(self.X, axis=0, return_index=True, return_inverse=True)
        if (np.abs(values - values[first[copies]]) > tolerance).any():
            raise ValueError(
                "The covariance tells apart rows with equal inputs, so it is no function of X. "
                "Fit without gp=."
            )
        return self.compile(Listed, K, []).on(self.X)


def _is_diagonal(K: Array, tolerance: float) -> bool:
    return not (np.abs(K - np.diag(K.diagonal())) > tolerance).any()


def _has_white_noise(node: Any) -> bool:
    if isinstance(node, list | tuple):
        return any(map(_has_white_noise, node))
    inner = list(vars(node).values()) if isinstance(node, cov.BaseCovariance) else []
    return isinstance(node, cov.WhiteNoise) or any(map(_has_white_noise, inner))
