"""How often each kind of 90% interval holds the truth, on simulated tables.

python -m tests.benchmarks.coverage [--tables 40] [--method nuts] [--draws 250] [--log FILE] [SCENARIO ...]

Each table has a truth of its own. Intervals within a table are correlated, so the error is over tables.
"""

import argparse
import zlib

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import expit

import bayesgp as bg
from bayesgp.explain.members import thinned
from bayesgp.explain.terms import shapes
from bayesgp.plots.reliability import band_reach
from tests.benchmarks.tables import collect

k, ROWS, NEW = bg.kernels, 60, 30
GRID = np.linspace(-1.2, 1.2, 5)
QUIET = {"cores": 1, "progressbar": False}


def random_function(rng, lengthscale, amplitude, nu=2.5):
    """Return a draw from a Matérn GP, made of random waves so that it can be evaluated anywhere."""
    frequencies = rng.normal(size=(len(lengthscale), 500)) / np.sqrt(rng.chisquare(2 * nu, 500) / (2 * nu))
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


def total_shares(function, X):
    crossed = function(np.stack(np.meshgrid(X["a"], X["b"], indexing="ij"), -1))
    return [crossed.var(axis=axis).mean() / crossed.var() for axis in (0, 1)]


def in_relevance(fit, truths):
    ax = bg.plots.relevance(fit)
    lower, upper = np.array(ax.collections[0].get_segments())[:, :, 0].T
    names = [label.get_text() for label in ax.get_yticklabels()]
    plt.close(ax.figure)
    return inside({"lower": lower, "upper": upper}, truths[names].to_numpy())


def in_calibration(fit, pit):
    return float(stats.kstest(pit, "uniform").statistic < band_reach(fit.process, 0.9))


def normal(rng, fit):
    X, (f, lengthscale), noise = inputs(rng), surface(rng), rng.uniform(0.15, 0.5)
    y, train, new = f(X) + noise * rng.normal(size=len(X)), X[:ROWS], X[ROWS:]
    found = fit(train, y[:ROWS])
    slope = (averaged(f, train, GRID + 1e-4) - averaged(f, train, GRID - 1e-4)) / 2e-4
    left_out = bg.loo_predict(found, folds=5, **QUIET)
    covered = {
        "new y": inside(found.predict(new), y[ROWS:]),
        "function": inside(found.predict(new, noise=False), f(new)),
        "left-out y": inside(left_out, y[:ROWS]),
        "effect": inside(bg.effects(found, "a", grid=GRID), averaged(f, train, GRID)),
        "effect's slope": inside(bg.effects(found, "a", grid=GRID, slope=True), slope),
        "importance": inside(bg.importance(found).loc[["a", "b"]], total_shares(f, train)),
        "calibration band": in_calibration(found, left_out["pit"]),
    }
    if found.is_point:
        return covered
    return covered | {
        "noise": in_summary(found, {"noise": noise}),
        "amplitude": in_summary(found, {"amplitude": 1.0}),
        "lengthscales": in_summary(found, {f"lengthscale[{n}]": lengthscale[j] for j, n in enumerate(X)}),
        "relevance": in_relevance(found, train.std(ddof=0) / lengthscale),
    }


def spread_out(rng, fit):
    """Lengthscales as varied as the default prior expects. Those of `surface` are all near its center."""
    X, lengthscale = inputs(rng, ROWS), np.exp(rng.normal(1.0, 1.0) + rng.normal(0, 1.25, 2))
    found = fit(X, random_function(rng, lengthscale, 1.0)(X) + 0.3 * rng.normal(size=ROWS))
    pit = bg.loo_predict(found, folds=5, **QUIET)["pit"]
    covered = {"calibration band": in_calibration(found, pit)}
    if not found.is_point:
        covered |= {
            "lengthscales": in_summary(found, {f"lengthscale[{n}]": lengthscale[j] for j, n in enumerate(X)}),
            "relevance": in_relevance(found, X.std(ddof=0) / lengthscale),
        }
    return {f"varied lengthscales: {kind}": share for kind, share in covered.items()}


def linear_mean(rng, fit):
    X = inputs(rng, ROWS).assign(c=rng.normal(size=ROWS), treated=rng.integers(0, 2, ROWS))
    slopes, curve = rng.normal(size=3), random_function(rng, [1.0], 0.7)
    y = curve(X[["a"]]) + X[["b", "c", "treated"]] @ slopes + 0.7 * rng.normal(size=ROWS)
    found = fit(X, y, mean="linear", kernel=k.Matern(columns="a"))
    return {
        "linear mean: slopes": in_summary(
            found, {f"slope[{name}]": b for name, b in zip(X.columns[1:], slopes, strict=True)}
        ),
        "linear mean: treatment effect": inside(bg.effects(found, "treated", slope=True), slopes[2]),
    }


def groups(rng, fit):
    X = pd.DataFrame({"subject": np.repeat(range(12), 5), "a": rng.uniform(-1.5, 1.5, 60)})
    f, offsets = random_function(rng, [1.5], 1.0), rng.normal(size=12)
    y = f(X[["a"]]) + offsets[X["subject"]] + 0.3 * rng.normal(size=60)
    found = fit(X, y, kernel=k.Matern() + k.Group(columns="subject"))
    strangers = pd.DataFrame({"subject": 100 + np.arange(NEW), "a": rng.uniform(-1.5, 1.5, NEW)})
    own = bg.effects(found, "a", by="subject", grid={"a": GRID, "subject": [0, 1, 2]}).transpose("a", ...)
    return {
        "Group: population's effect": inside(bg.effects(found, "a", grid=GRID), f(GRID[:, None])),
        "Group: one subject's effect": inside(own, f(GRID[:, None])[:, None] + offsets[:3]),
        "Group: new subject's y": inside(
            found.predict(strangers), f(strangers[["a"]]) + np.hypot(1, 0.3) * rng.normal(size=NEW)
        ),
        "Group: left-out subject's y": inside(bg.loo_predict(found, X["subject"], folds=4, **QUIET), y),
    }


def trial(name, **model):
    """Half of 16 subjects are treated, so the effect must be told from the subjects' own offsets."""

    def scenario(rng, fit):
        subject, effect = np.repeat(range(16), 5), 1.5 * rng.normal()
        X = pd.DataFrame({"subject": subject, "week": np.tile(range(5), 16), "treated": subject % 2})
        y = random_function(rng, [3.0], 1.0)(X[["week"]]) + effect * X["treated"]
        y += rng.normal(size=16)[subject] + 0.3 * rng.normal(size=len(X))
        found = fit(X, y, kernel=k.Matern() + k.Group(columns="subject"), **model)
        return {name: inside(bg.effects(found, "treated", slope=True), effect)}

    return scenario


def in_contrasts(name, found, expected):
    """`expected` gives the true average of y under each treatment."""
    truths = {"difference": expected(1) - expected(0), "ratio": expected(1) / expected(0)}
    return {
        f"contrast, {name}: {scale}": inside(bg.contrast(found, {"treated": 1}, {"treated": 0}, scale), truth)
        for scale, truth in truths.items()
    }


def treated_rows(name, draw, link, confounding=0.0, **model):
    """The effect varies with an input, on which the chance of treatment may depend too."""

    def scenario(rng, fit):
        X, f, effect = inputs(rng, 80), surface(rng)[0], rng.normal(0, [0.5, 0.15])

        def mean(treated):
            return link(f(X) + treated * (effect[0] + effect[1] * X["b"].to_numpy()))

        treated = rng.binomial(1, expit(confounding * X["b"]))
        found = fit(X.assign(treated=treated), draw(rng, mean(treated)), **model)
        return in_contrasts(name, found, lambda value: mean(value).mean())

    return scenario


def treated_groups(name, draw, link, factor=1.0, spread=1.0, **model):
    """As `trial`. The subjects' `spread` under the link multiplies the population's mean by `factor`."""

    def scenario(rng, fit):
        subject, effect = np.repeat(range(16), 5), 1.5 * spread * rng.normal()
        X = pd.DataFrame({"subject": subject, "week": np.tile(range(5), 16), "treated": subject % 2})
        f = random_function(rng, [3.0], spread)(X[["week"]])
        y = draw(rng, link(f + effect * X["treated"].to_numpy() + spread * rng.normal(size=16)[subject]))
        found = fit(X, y, kernel=k.Matern() + k.Group(columns="subject"), **model)
        return in_contrasts(name, found, lambda value: factor * link(f + effect * value).mean())

    return scenario


def series(rng, fit):
    t = np.arange(ROWS + 6.0)
    trend = random_function(rng, [25.0], 1.0)(t[:, None])
    # Periodic is SE on a circle. No data inform a term's level, so its truth must come from its own kernel.
    season = random_function(rng, [1.0, 1.0], 1.0, nu=1e6)(
        np.c_[np.cos(t * np.pi / 6), np.sin(t * np.pi / 6)]
    )
    y, X = trend + season + 0.3 * rng.normal(size=len(t)), pd.DataFrame({"t": t})
    found = fit(X[:ROWS], y[:ROWS], kernel=k.Matern() + k.Periodic(period=12))
    _, lower, upper = shapes(thinned(found.ensemble, 1e7, 20), X[:ROWS], ROWS, 0.9)[1]["periodic"]
    return {
        "forecast": inside(found.predict(X[ROWS:]), y[ROWS:]),
        "one term": inside(found.predict(X[:12], term="periodic"), season[:12]),
        "one term's shape, as plotted": inside(
            {"lower": lower, "upper": upper}, season[:ROWS] - season[:ROWS].mean()
        ),
    }


def with_likelihood(name, draw, link=lambda f: f, expected=None, **model):
    """`expected` turns the linked function into the mean of y, where the explanations are checked too."""

    def scenario(rng, fit):
        X, f = inputs(rng), surface(rng)[0]
        y, train, new = draw(rng, link(f(X)), X), X[:ROWS], X[ROWS:]
        found = fit(train, y[:ROWS], **model)
        covered = {"function": inside(found.predict(new, noise=False), link(f(new)))}
        if y.dtype.kind == "f":
            covered["new y"] = inside(found.predict(new), y[ROWS:])
        else:
            # An interval of whole numbers must hold more than its level, so a row on its end counts in part.
            pit = bg.loo_predict(found, folds=5, **QUIET)["pit"]
            covered["left-out y"] = inside({"lower": 0.05, "upper": 0.95}, pit.values)
        if expected:

            def mean(rows):
                return expected * link(f(rows))

            covered["effect"] = inside(bg.effects(found, "a", grid=GRID), averaged(mean, train, GRID))
            covered["importance"] = inside(bg.importance(found).loc[["a", "b"]], total_shares(mean, train))
        return {f"{name}: {kind}": share for kind, share in covered.items()}

    return scenario


def automatic(rng, fit):
    X, f = inputs(rng), surface(rng)[0]
    y = f(X) + 0.3 * rng.normal(size=len(X))
    found = bg.auto(X[:ROWS], y[:ROWS], seed=0, **QUIET)
    return {
        "auto: new y": inside(found.predict(X[ROWS:]), y[ROWS:]),
        "auto: function": inside(found.predict(X[ROWS:], noise=False), f(X[ROWS:])),
    }


def lognormal(rng, median, X):
    return median * rng.lognormal(0, 0.3, len(median))


SCENARIOS = {
    "normal": normal,
    "spread-out": spread_out,
    "linear": linear_mean,
    "groups": groups,
    "trial": trial("Group: treatment of whole groups"),
    "linear-trial": trial("Group: the same with a linear mean", mean="linear"),
    "contrast": treated_rows("randomized", lambda rng, m: rng.normal(m, 0.5), lambda f: 10 + f),
    "contrast-confounded": treated_rows("confounded", lambda rng, m: rng.normal(m, 0.5), lambda f: 10 + f, 2),
    "contrast-log": treated_rows(
        "log", lambda rng, m: m * rng.lognormal(-0.125, 0.5, 80), np.exp, transform="log"
    ),
    "contrast-classes": treated_rows(
        "classes", lambda rng, p: rng.binomial(1, p), expit, likelihood="bernoulli"
    ),
    "contrast-groups": treated_groups("whole groups", lambda rng, m: rng.normal(m, 0.3), lambda f: 10 + f),
    "contrast-counts": treated_groups(
        "counts of whole groups",
        lambda rng, m: rng.poisson(m),
        lambda f: 5 * np.exp(f),
        np.exp(0.125),
        0.5,
        likelihood="poisson",
    ),
    "series": series,
    "log": with_likelihood("log", lognormal, np.exp, np.exp(0.3**2 / 2), transform="log"),
    "box-cox": with_likelihood("Box-Cox", lognormal, np.exp, transform="box-cox"),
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

    return SCENARIOS[scenario](np.random.default_rng([seed, zlib.crc32(scenario.encode())]), fit)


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
