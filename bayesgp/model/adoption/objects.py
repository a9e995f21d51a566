"""Reading a covariance from its `pm.gp.cov` objects, which also define it at new inputs."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.gp import cov

from bayesgp._types import Array
from bayesgp.model.adoption.parts import Compiled
from bayesgp.model.adoption.terms import KNOWN, Reader, Terms, collapsed, known_kernel, uniform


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

    def simple(self, node: Any) -> Terms | None:
        """Translate white noise or a known class."""
        if type(node) is cov.WhiteNoise:
            return Terms([], [collapsed(node.diag(self.X))])
        if type(node) not in KNOWN:
            return None
        other = KNOWN[type(node)][2]
        columns = tuple(np.arange(self.X.shape[1])[node.active_dims].tolist())
        return Terms([known_kernel(type(node), columns, node.ls, other and getattr(node, other))], [])

    def operands(self, node: Any, operation: str) -> list[Any]:
        """Return the parts of a sum or a product."""
        return node._factor_list if type(node) is {"Add": cov.Add, "Mul": cov.Prod}[operation] else []

    def opaque(self, node: Any) -> Terms:
        """Compile the covariance between two sets of inputs."""
        A, B = (pt.tensor(shape=(None, self.X.shape[1]), dtype="float64") for _ in range(2))
        kernel = self.compile(Compiled, pt.as_tensor(node(A, B)), [A, B])
        # White noise shows only where a covariance is called with one set of inputs.
        noises = [pt.diagonal(node(self.X) - node(self.X, self.X))] if _has_white_noise(node) else []
        return Terms([kernel], noises)


def _has_white_noise(node: Any) -> bool:
    if isinstance(node, list | tuple):
        return any(map(_has_white_noise, node))
    inner = list(vars(node).values()) if isinstance(node, cov.BaseCovariance) else []
    return isinstance(node, cov.WhiteNoise) or any(map(_has_white_noise, inner))
