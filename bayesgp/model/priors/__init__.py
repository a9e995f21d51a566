"""Hyperpriors relative to the spread of the data, for `gp_model` and for your own models."""

from bayesgp.model.priors.base import Prior
from bayesgp.model.priors.pc import PC
from bayesgp.model.priors.ridge import Ridge
from bayesgp.model.priors.shrinkage import Shrinkage
from bayesgp.model.priors.sparse import Sparse
from bayesgp.model.priors.weak import Weak

__all__ = ["PC", "Prior", "Ridge", "Shrinkage", "Sparse", "Weak"]

_NAMED: dict[str, type[Prior]] = {
    "weak": Weak,
    "shrinkage": Shrinkage,
    "sparse": Sparse,
    "ridge": Ridge,
    "pc": PC,
}
