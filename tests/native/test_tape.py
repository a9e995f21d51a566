"""The tape's operations against NumPy, and their derivatives against finite differences."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special

from bayesgp.native.routine import from_python
from bayesgp.optimize.compiled.tracing import compose, variables
from tests.helpers import finite_difference

SMOOTH = [np.negative, np.reciprocal, np.square, np.absolute, np.sign, np.exp, np.expm1, np.sin, np.cos]
SMOOTH += [np.tanh, special.erf, special.erfc, special.expit, special.exprel]
BINARY = [np.add, np.subtract, np.multiply, np.divide, np.minimum, np.maximum, np.logaddexp]
TESTS = [np.less, np.less_equal, np.greater, np.greater_equal, np.equal, np.not_equal]
FUNCTIONS = {
    **{f.__name__: lambda a, b, f=f: f(a * b) for f in SMOOTH},
    **{f.__name__: lambda a, b, f=f: f(a * a) for f in (np.log, np.log1p, np.sqrt)},
    **{f.__name__: f for f in BINARY},
    **{f.__name__: lambda a, b, f=f: np.where(f(a, b), a, 3 * b) + 2 * f(a, a) for f in TESTS},
    "power": lambda a, b: (a * a) ** b + a**3.0 + b**2.0,
    "logic": lambda a, b: np.where((a > 0) & (b > 0), a, 2.0) + np.where((a > 0) | ~(b > 0), b, 0.0),
    "any number but zero is true": lambda a, b: np.where(a, b, 7.0) + np.where(a - a, 5.0, a),
    "NaN on the side not taken": lambda a, b: np.where(a > 0, np.sqrt(a), b),
    "exprel at and near zero": lambda a, b: special.exprel(a - 0.7) + special.exprel(1e-7 * b),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_an_operation_and_its_gradient(name):
    function, x = FUNCTIONS[name], variables(2)
    routine = compose(x, from_python(lambda y: (2 * y[0], [2.0]), 1, []), function(x[0], x[1]), x[0] * x[1])

    def expected(point):
        with np.errstate(invalid="ignore"):
            return 2 * function(*point) + point.prod()

    for point in np.array([[0.7, 1.3], [-0.4, 0.9], [1.1, -2.0], [-0.6, -0.2]]):
        value, gradient = routine(point)
        assert_allclose([value, routine.value(point)], expected(point), rtol=1e-13)
        assert_allclose(gradient, finite_difference(expected, point), rtol=1e-6, atol=1e-8)
