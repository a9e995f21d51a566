"""Covariance functions, in Rasmussen & Williams' conventions.

Parameters are numbers or PyMC variables. Kernels combine with ``+`` and ``*``.
"""

from bayesgp.kernels.additive import Additive
from bayesgp.kernels.base import Kernel
from bayesgp.kernels.coregion import Coregion
from bayesgp.kernels.group import Group
from bayesgp.kernels.matern import Matern
from bayesgp.kernels.periodic import Periodic
from bayesgp.kernels.polynomial import Polynomial
from bayesgp.kernels.rational_quadratic import RationalQuadratic
from bayesgp.kernels.squared_exponential import SE
from bayesgp.kernels.wendland import Wendland

__all__ = [
    "SE",
    "Additive",
    "Coregion",
    "Group",
    "Kernel",
    "Matern",
    "Periodic",
    "Polynomial",
    "RationalQuadratic",
    "Wendland",
]

_NAMED: dict[str, Kernel] = {
    "se": SE(),
    "matern12": Matern(nu=0.5),
    "matern32": Matern(nu=1.5),
    "matern52": Matern(nu=2.5),
    "matern": Matern(nu=None),
    "rq": RationalQuadratic(),
    "poly2": Polynomial(degree=2),
}
