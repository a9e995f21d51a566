"""Data and references that several test modules use."""

import numpy as np

from bayesgp import kernels as k


def base_data(rows=40, seed=0, noise=0.2):
    """Three inputs on the unit cube; the last is irrelevant."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(size=(rows, 3))
    return X, np.sin(6 * X[:, 0]) + X[:, 1] + noise * rng.normal(size=rows)


def finite_difference(function, x, step=1e-5):
    x = np.asarray(x, dtype=float)
    gradient = np.empty(x.shape)
    for index in np.ndindex(x.shape):
        move = np.zeros(x.shape)
        move[index] = step
        gradient[index] = (function(x + move) - function(x - move)) / (2 * step)
    return gradient


def flat_values(kernel):
    return np.concatenate([slot.value for slot in kernel.slots()], axis=None)


def with_flat_values(kernel, flat):
    shapes = [np.shape(slot.value) for slot in kernel.slots()]
    parts = np.split(flat, np.cumsum([int(np.prod(shape)) for shape in shapes])[:-1])
    return kernel.bind([part if shape else part[0] for part, shape in zip(parts, shapes, strict=True)])


ARD = np.array([0.7, 1.3, 2.1])

#: One of every kind of kernel, for three inputs.
KERNELS = {
    "se": k.SE(0.9, 1.4),
    "se-ard": k.SE(ARD, 1.4),
    "matern12": k.Matern(ARD, 0.8, nu=0.5),
    "matern32": k.Matern(ARD, 0.8, nu=1.5),
    "matern52": k.Matern(ARD, 0.8),
    "matern52-iso": k.Matern(1.1, 0.8),
    "matern-0.8": k.Matern(ARD, 0.8, nu=0.8),
    "matern-7": k.Matern(0.9, 0.8, nu=7.0),
    "rq": k.RationalQuadratic(ARD, 1.2, alpha=0.7),
    "poly1": k.Polynomial(1.5, 0.9, degree=1, offset=0.4),
    "poly3": k.Polynomial(ARD, 0.9, degree=3, offset=0.4),
    "periodic": k.Periodic(0.9, 1.1, period=1.7),
    "periodic-ard": k.Periodic(ARD, 1.1, period=ARD[::-1]),
    "wendland1": k.Wendland(2 * ARD, 1.1, order=1),
    "wendland2": k.Wendland(0.9, 1.1),
    "wendland3": k.Wendland(2 * ARD, 1.1, order=3),
    "additive": k.Additive(k.Matern(ARD, 0.8)),
    "additive-rq": k.Additive(k.RationalQuadratic(0.9, 1.2, alpha=0.7, columns=[2, 0])),
    "sum": k.SE(ARD[:2], 1.0, columns=[2, 0]) + k.Matern(0.6, 0.5, nu=1.5, columns=1),
    "nested": (k.SE(2.0, 1.2) + k.Polynomial(ARD, 0.3, offset=1.0))
    * k.Periodic(1.0, 0.9, period=0.8, columns=0),
}


def three_parameter_model(x, y):
    """Log-normal priors with the centers `LOG_CENTERS` and sd 0.7."""
    import pymc as pm

    import bayesgp as bg

    with pm.Model() as model:
        ls, eta, sigma = (pm.LogNormal(name, mu, 0.7) for name, mu in LOG_CENTERS.items())
        bg.Marginal("y", x, y, kernel=k.SE(ls, eta), noise=sigma)
    return model


LOG_CENTERS = {"ls": -1.0, "eta": 0.0, "sigma": -1.0}


def quick_fit(model, method="map", **options):
    """Fit with a fixed seed, on one core, with no progress bar and no convergence warnings."""
    import warnings

    import bayesgp as bg

    with warnings.catch_warnings(action="ignore", category=UserWarning):
        return bg.fit(model, method, **{"seed": 0, "cores": 1, "progressbar": False} | options)
