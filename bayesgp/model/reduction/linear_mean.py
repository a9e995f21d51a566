"""Moving the normal variables of a GP's mean into its kernel, which integrates them out."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph import ancestors, graph_replace

from bayesgp._slots import is_symbolic
from bayesgp.data.encoding import Encoder
from bayesgp.data.training import Scales
from bayesgp.kernels.combine import Sum
from bayesgp.model.numeric.process import Process
from bayesgp.model.reduction.block import Block, find_block
from bayesgp.model.reduction.weights import features_of
from bayesgp.model.tracing.compiler import trial_point
from bayesgp.model.tracing.linker import shape_of
from bayesgp.model.tracing.row_functions import RowFunction
from bayesgp.model.tracing.rows import Trial


class Reading(NamedTuple):
    """A model's GP, before its prior is compiled."""

    process: Process
    #: The tensors that make up θ, one for each of `Process.learned`.
    theta: list[Any]
    #: By the name of a slot that has a value per row, its value at any rows.
    functions: dict[str, RowFunction]
    block: Block | None = None
    #: η on the training rows, if the block is more than the kernel's term "mean".
    predictor: Any = None
    #: Whether the block is all that is uncertain about f, as it is unless y is observed as one vector.
    whole: bool = False


def integrate_mean(
    model: pm.Model, reading: Reading, priors: list[Any], among: Collection[str] | None
) -> Reading:
    """Return the same model with the Gaussian block of its mean as the kernel's term "mean"."""
    process, theta, functions, *_ = reading
    values = [slot.value for slot in process.slots]
    for position, tensor in zip(process.learned, theta, strict=True):
        values[position] = tensor
    places = [process.places["mean"], process.places["slope"]]
    level, slope = (values[place] for place in places)
    if process.is_per_row("mean") and "mean" not in functions:
        return reading
    others = [values[i] for i in process.learned if i not in places]
    predictors = [v for v in (level, slope) if is_symbolic(v)]
    upstream = set(ancestors(predictors))
    if not (free := [rv for rv in model.free_RVs if rv in upstream]):
        return reading
    block = find_block(model, predictors, [*others, *priors], Trial(trial_point(model, free)), among)
    if block is None:
        return reading

    X = pt.tensor(shape=(None, process.X.shape[1]), dtype="float64")
    if mean := functions.get("mean"):
        level = graph_replace(mean.values, {mean.X: _quantities(X, process.data.encoder)}, strict=False)
        functions = functions | {"mean": mean._replace(values=block.at_prior_mean([mean.values])[0])}
    slopes = X @ slope if np.size(process.slots[places[1]].value) else 0.0
    # A refit on other rows measures the data's scales anew, so they must not be frozen in.
    scales = [variable for variable in model.data_vars if variable.name in Scales._fields]
    features = features_of(model, block, block.variables, X, pt.as_tensor(level + slopes), "mean", scales)
    for place in set(places).intersection(process.learned):
        values[place] = block.at_prior_mean([values[place]])[0]

    # The new slots go last among the kernel's, and hold stand-ins of their shapes as the others do.
    cut, tensors = len(process.kernel.slots()), [slot.value for slot in features.slots()]
    features = features.bind([np.ones(shape_of(tensor))[()] for tensor in tensors])
    values[cut:cut] = tensors
    reduced = replace(
        process,
        kernel=Sum(process.kernel, features),
        slots=(*process.slots[:cut], *features.slots(), *process.slots[cut:]),
        learned=tuple(i for i, value in enumerate(values) if is_symbolic(value)),
    )
    return Reading(reduced, [values[i] for i in reduced.learned], functions, block)


def _quantities(X: Any, encoder: Encoder) -> Any:
    """Do as `Encoder.indicators`, to a tensor."""
    floor = encoder.indicators(np.full((1, len(encoder.owner)), -np.inf))[0]
    return pt.maximum(X, floor) * ~encoder.coded if np.isfinite(floor).any() else X
