"""How often each kind of 90% interval holds the truth, on simulated tables.

python -m tests.benchmarks.coverage [--tables 40] [--method nuts] [SCENARIO ...]
"""

import argparse

import numpy as np
import pandas as pd
from scipy.special import expit

import bayesgp as bg
from tests.benchmarks.tables import collect

k, ROWS, NEW = bg.kernels, 60, 30
QUIET = {"cores": 1, "progressbar": False}


def random_function(rng, lengthscale, amplitude):
    """Return a draw from a Matérn-5/2 GP, made of random waves so that it can be evaluated anywhere."""
    frequencies = rng.normal(size=(len(lengthscale), 500)) / np.sqrt(rng.chisquare(5, 500) / 5)
    phases, weights = rng.uniform(0, 2 * np.pi, 500), amplitude * rng.normal(size=500) / np.sqrt(250)
    return lambda X: np.cos(np.asarray(X, float) / lengthscale @ frequencies + phases) @ weights


def inside(band, truth):
    return float(np.mean((np.asarray(band["lower"]) <= truth) & (truth <= np.asarray(band["upper"]))))


def in_summary(fit, truths):
    return inside(
        fit.summary().loc[list(truths)].rename(columns={"5%": "lower", "95%": "upper"}), list(truths.values())
    )


def inputs(rng, rows=ROWS + NEW):
    return pd.DataFrame(rng.uniform(-1.5, 1.5, (rows, 2)), columns=["a", "b"])


def surface(rng):
    lengthscale = np.exp(rng.normal(0.5, 0.4, 2))
    return random_function(rng, lengthscale, 1.0), lengthscale


def averaged(function, X, values):
    return np.array([function(X.assign(a=value)).mean() for value in values])


def normal(rng, fit):
    X, (f, lengthscale), noise = inputs(rng), surface(rng), rng.uniform(0.15, 0.5)
    y, grid = f(X) + noise * rng.normal(size=len(X)), np.linspace(-1.2, 1.2, 5)
    train, new = X[:ROWS], X[ROWS:]
    found = fit(train, y[:ROWS])
    crossed = f(np.stack(np.meshgrid(train["a"], train["b"], indexing="ij"), -1))
    slope = (averaged(f, train, grid + 1e-4) - averaged(f, train, grid - 1e-4)) / 2e-4
    shares = [crossed.var(axis=axis).mean() / crossed.var() for axis in (0, 1)]
    return {
        "new y": inside(found.predict(new), y[ROWS:]),
        "function": inside(found.predict(new, noise=False), f(new)),
        "left-out y": inside(bg.loo_predict(found, folds=5, **QUIET), y[:ROWS]),
        "effect": inside(bg.effects(found, "a", grid=grid), averaged(f, train, grid)),
        "effect's slope": inside(bg.effects(found, "a", grid=grid, slope=True), slope),
        "importance": inside(bg.importance(found).loc[["a", "b"]], shares),
    } | (
        {}
        if found.is_point
        else {
            "hyperparameters": in_summary(
                found,
                {"noise": noise, "amplitude": 1.0}
                | {f"lengthscale[{name}]": value for name, value in zip(X, lengthscale, strict=True)},
            )
        }
    )


def linear_mean(rng, fit):
    X, slopes = (
        inputs(rng, ROWS).assign(c=rng.normal(size=ROWS), treated=rng.integers(0, 2, ROWS)),
        rng.normal(size=3),
    )
    y = (
        random_function(rng, [1.0], 0.7)(X[["a"]])
        + X[["b", "c", "treated"]] @ slopes
        + 0.7 * rng.normal(size=ROWS)
    )
    found = fit(X, y, mean="linear", kernel=k.Matern(columns="a"))
    return {
        "slopes of a linear mean": in_summary(
            found, {f"slope[{name}]": b for name, b in zip(X.columns[1:], slopes, strict=True)}
        ),
        "treatment effect": inside(bg.effects(found, "treated", slope=True), slopes[2]),
    }


def groups(rng, fit):
    X = pd.DataFrame({"subject": np.repeat(range(12), 5), "a": rng.uniform(-1.5, 1.5, 60)})
    f, grid = random_function(rng, [1.5], 1.0), np.linspace(-1.2, 1.2, 5)
    y = f(X[["a"]]) + rng.normal(size=12)[X["subject"]] + 0.3 * rng.normal(size=60)
    found = fit(X, y, kernel=k.Matern() + k.Group(columns="subject"))
    strangers = pd.DataFrame({"subject": 100 + np.arange(NEW), "a": rng.uniform(-1.5, 1.5, NEW)})
    return {
        "population's effect, with Group": inside(bg.effects(found, "a", grid=grid), f(grid[:, None])),
        "new subject's y": inside(
            found.predict(strangers), f(strangers[["a"]]) + np.hypot(1, 0.3) * rng.normal(size=NEW)
        ),
    }


def series(rng, fit):
    t = np.arange(ROWS + 6.0)
    trend, season = random_function(rng, [25.0], 1.0)(t[:, None]), random_function(rng, [1.5, 1.5], 1.0)
    season = season(np.c_[np.cos(t * np.pi / 6), np.sin(t * np.pi / 6)])
    y = trend + season + 0.3 * rng.normal(size=len(t))
    found = fit(t[:ROWS], y[:ROWS], kernel=k.Matern() + k.Periodic(period=12))
    return {
        "forecast": inside(found.predict(t[ROWS:]), y[ROWS:]),
        "one term": inside(found.predict(t[:12], term="periodic"), season[:12]),
    }


def with_likelihood(name, draw, link=lambda f: f, **model):
    def scenario(rng, fit):
        X, f = inputs(rng), surface(rng)[0]
        y = draw(rng, link(f(X)), X)
        found = fit(X[:ROWS], y[:ROWS], **model)
        covered = {f"{name}: function": inside(found.predict(X[ROWS:], noise=False), link(f(X[ROWS:])))}
        # An interval of whole numbers must hold more than its level, so it is not held to 90%.
        return covered | (
            {f"{name}: new y": inside(found.predict(X[ROWS:]), y[ROWS:])} if y.dtype.kind == "f" else {}
        )

    return scenario


def automatic(rng, fit):
    X, f = inputs(rng), surface(rng)[0]
    y = f(X) + 0.3 * rng.normal(size=len(X))
    return {"auto: new y": inside(bg.auto(X[:ROWS], y[:ROWS], seed=0, **QUIET).predict(X[ROWS:]), y[ROWS:])}


SCENARIOS = {
    "normal": normal,
    "linear": linear_mean,
    "groups": groups,
    "series": series,
    "log": with_likelihood(
        "log", lambda rng, m, X: m * rng.lognormal(0, 0.3, len(m)), np.exp, transform="log"
    ),
    "varying": with_likelihood(
        "varying noise", lambda rng, m, X: rng.normal(m, 0.3 * np.exp(0.7 * X["a"])), noise="varying"
    ),
    "student-t": with_likelihood(
        "Student-t", lambda rng, m, X: m + 0.2 * rng.standard_t(3, len(m)), likelihood="student-t"
    ),
    "bernoulli": with_likelihood(
        "classes", lambda rng, p, X: rng.binomial(1, p), lambda f: expit(2 * f), likelihood="bernoulli"
    ),
    "poisson": with_likelihood(
        "counts", lambda rng, m, X: rng.poisson(m), lambda f: 5 * np.exp(f), likelihood="poisson"
    ),
    "auto": automatic,
}


def one_table(scenario, seed, method, draws):
    def fit(X, y, **model):
        options = {"draws": draws, "chains": 2} if method == "nuts" and draws else {}
        return bg.fit(bg.gp_model(X, y, **model), method, seed=seed, **options, **QUIET)

    return SCENARIOS[scenario](np.random.default_rng([seed, list(SCENARIOS).index(scenario)]), fit)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenarios", nargs="*", default=list(SCENARIOS))
    parser.add_argument("--tables", type=int, default=40)
    parser.add_argument("--method", default="nuts")
    parser.add_argument("--draws", type=int, help="two chains of this length, in place of the default four")
    parser.add_argument("--log", help="a file that keeps finished tables, so that a run can be resumed")
    args = parser.parse_args()
    cases = [(name, seed, args.method, args.draws) for seed in range(args.tables) for name in args.scenarios]
    covered = 100 * collect(one_table, cases, args.log)
    print(
        pd.DataFrame({"coverage": covered.mean(), "error": covered.sem(), "tables": covered.count()}).round(1)
    )
