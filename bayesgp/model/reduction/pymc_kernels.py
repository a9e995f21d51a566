"""A `pm.gp.cov` object as one of our kernels, for `Marginal` and `gp_model`."""

import warnings
from functools import reduce
from operator import add
from typing import Any

import pymc as pm
import pytensor
from pytensor.graph import ancestors
from pytensor.tensor.random.op import RNGConsumerOp

from bayesgp.data.training import Training
from bayesgp.kernels.base import Kernel
from bayesgp.model.reduction.covariances import CovarianceReader
from bayesgp.model.reduction.inputs import InputRows, Inputs
from bayesgp.model.tracing.compiler import free_ancestors, trial_point
from bayesgp.model.tracing.linker import freeze, graph_work
from bayesgp.model.tracing.rows import Trial


def is_pymc_kernel(kernel: Any) -> bool:
    """Whether it is a `pm.gp.cov` object."""
    return isinstance(kernel, pm.gp.cov.BaseCovariance)


@graph_work()
def as_kernel(covariance: Any, data: Training, model: pm.Model | None = None) -> Kernel:
    """Translate a covariance on these rows. Its variables are a `model`'s, or else unnamed distributions."""
    if any(column.width != 1 or column.levels for column in data.encoder.columns):
        raise ValueError(
            "A pm.gp.cov kernel reads X by position, so each column must hold numbers that vary. Encode "
            "or drop the others, or use bg.kernels."
        )
    X = pytensor.shared(data.X, shape=data.X.shape)
    with warnings.catch_warnings():
        warnings.filterwarnings("error", r"Only \d+ column")
        try:
            K = covariance(X)
        except (UserWarning, IndexError) as error:
            raise ValueError(
                f"The kernel's input_dim must be X's {data.X.shape[1]} columns. {error}"
            ) from None
    if model:
        point = trial_point(model, free_ancestors(model, [K]))
    else:
        random = [v for v in ancestors([K]) if v.owner and isinstance(v.owner.op, RNGConsumerOp)]
        point = dict(zip(random, freeze([], random, tuned=False)(), strict=True))
    model = model or pm.Model(model=None)
    rows = InputRows(Trial(point), inputs := Inputs(model, len(data.y)), [])
    rows.rebuild(X, inputs.X, None)
    kernels, noises = CovarianceReader(model, rows).read(K)
    if noises or inputs.matrix.shape != data.X.shape:
        raise ValueError(
            "The kernel holds white noise, or an array over the training rows. Give white noise as noise=, "
            "and write the rest as a function of X."
        )
    return reduce(add, kernels)
