"""Small data sets whose best optimum is hard to find. Each family maps a generator to X, y and a kernel."""

import numpy as np

from bayesgp.kernels import Periodic


def wave(t, period):
    return np.sin(2 * np.pi * t / period)


def noisy(rng, f):
    return f + rng.normal(0, rng.uniform(0.08, 0.3), len(f))


def seasons(rng, rows=30):
    return np.concatenate([365 * year + rng.uniform(0, rng.uniform(25, 45), rows) for year in range(3)])


def fast_cycle(rng):
    t = np.arange(120.0)
    return t, noisy(rng, wave(t, rng.uniform(4.5, 9))), "matern52"


def cycle_on_a_trend(rng):
    t = np.arange(120.0)
    return t, noisy(rng, wave(t, rng.uniform(6, 10)) + rng.uniform(1, 5) * wave(t, 170)), "se"


def gaps(rng):
    t = seasons(rng)
    return t, noisy(rng, wave(t, rng.uniform(6, 12))), "matern52"


def sites(rng):
    X = np.repeat(rng.uniform(0, 10 ** rng.uniform(2, 4), (3, 2)), 30, axis=0) + rng.uniform(0, 5, (90, 2))
    return X, noisy(rng, 2 * np.sin(1.2 * X[:, 0]) * np.cos(1.2 * X[:, 1])), "matern52"


def remote_value(rng):
    X = rng.normal(size=(60, 2))
    y = noisy(rng, np.sin(2 * X[:, 0]))
    X[3, 0] = rng.choice([-9999, 999, 1e6])
    return X, y, "matern52"


def one_short(rng):
    X = rng.uniform(size=(100, 4))
    return X, noisy(rng, wave(X[:, 2], rng.uniform(0.07, 0.2)) + rng.uniform(0, 2) * X[:, 0]), "se"


def panel(rng):
    t, size = np.tile(np.arange(10.0), 10), np.repeat(rng.lognormal(0, 1.3, 10), 10)
    X = size[:, None] * rng.lognormal(0, [0.15, 0.3], (100, 2)) * np.c_[np.ones(100), 1 + t / 3]
    y = size * np.repeat(rng.lognormal(0, 0.5, 10), 10) * (1 + t / 8) * rng.lognormal(0, 0.15, 100)
    return np.c_[X, t], y / y.std(), "se"


def two_periods(rng):
    t = np.arange(120.0)
    f = wave(t, rng.uniform(5, 9)) + rng.uniform(0.4, 1.5) * wave(t, rng.uniform(19, 33))
    return t, noisy(rng, f), Periodic() + Periodic()


def period_across_gaps(rng):
    t = seasons(rng, 25)
    return t, noisy(rng, wave(t, rng.uniform(4, 9))), Periodic()


FAMILIES = {
    family.__name__: family
    for family in (
        fast_cycle, cycle_on_a_trend, gaps, sites, remote_value, one_short, panel,
        two_periods, period_across_gaps
    )
}  # fmt: skip
