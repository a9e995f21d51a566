import arviz as az
import numpy as np
import pymc as pm
import pytest

import bayesgp as bg
from tests.helpers import base_data, quick_fit

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
X, y = base_data(60)
noise = np.random.default_rng(1).normal(size=150)
t = np.linspace(0, 1, 150)


def findings(model, method, **options):
    fit = bg.fit(model, method, seed=0, cores=1, **options)
    return {finding.code: finding for finding in bg.diagnose(fit, cores=1)}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("method", ["ml", "map"])
def test_silent_on_clean_data(method, seed):
    X, y = base_data(60, seed)
    assert findings(bg.gp_model(X[:, :2] if method == "ml" else X, y), method) == {}


@pytest.mark.parametrize("method", ["nuts", "laplace"])
def test_draws_on_clean_data_get_only_the_pareto_findings_that_arviz_confirms(method):
    fit = quick_fit(bg.gp_model(X, y), method)
    theirs = az.loo(fit.idata, pointwise=True)
    high = tuple(np.flatnonzero(theirs.pareto_k > theirs.good_k))
    assert len(high) <= 1
    assert {f.code: f.subjects for f in bg.diagnose(fit, cores=1)} == ({"pareto-k": high} if high else {})


def test_a_moved_row_gets_the_pareto_finding_that_arviz_confirms():
    fit = quick_fit(bg.gp_model(X[:25], y[:25] + 20 * (np.arange(25) == 7)), "laplace")
    theirs = az.loo(fit.idata, pointwise=True)
    rows = {f.code: f.subjects for f in bg.diagnose(fit, cores=1)}["pareto-k"]
    assert 7 in rows and rows == tuple(np.flatnonzero(theirs.pareto_k > theirs.good_k))


def funnel():
    with pm.Model() as model:
        spread = pm.LogNormal("spread", 0, 3)
        bg.Marginal(
            "y",
            X[:8],
            y[:8],
            kernel=bg.kernels.SE(),
            noise=0.3,
            mean=pm.math.arcsinh(pm.Normal("z", 0, spread, shape=3).sum()),
        )
    return model


def two_stories():
    """A slow trend with much noise, or a quick function with little."""
    x = np.linspace(0, 1, 20)
    for wiggle in np.arange(0.2, 1, 0.02):
        model = bg.gp_model(x, 6 * x + wiggle * np.sin(28 * x) + 0.25 * noise[:20], kernel="se")
        excess = bg.fit(model, "ml").optima["excess"]
        if len(excess) > 1 and excess[1] < 1:
            return model
    raise AssertionError("no data set had rival optima")


FAULTS = {
    "overfitted": lambda: (bg.gp_model(np.random.default_rng(0).normal(size=(30, 12)), noise[:30]), "ml"),
    "unidentified": lambda: (bg.gp_model(X, y), "ml"),
    "collapsed-noise": lambda: (bg.gp_model(*base_data(30, noise=0), kernel="se"), "ml"),
    "on-bound": lambda: (bg.gp_model(np.tile(X[:15], (2, 1)), np.tile(y[:15], 2)), "ml"),
    "jitter": lambda: (bg.gp_model(np.tile(X[:15], (2, 1)), np.tile(y[:15], 2), noise=0), "map"),
    "rival-optima": lambda: (two_stories(), "ml"),
    "outliers": lambda: (bg.gp_model(X, y + 3 * (np.arange(60) == 7)), "map"),
    "duplicate-rows": lambda: (bg.gp_model(X[[*range(60), 4]], y[[*range(60), 4]]), "map"),
    "miscalibrated": lambda: (bg.gp_model(X, y, noise=1.5), "map"),
    "varying-noise": lambda: (
        bg.gp_model(t, np.sin(6 * t) + (0.02 + t**2 / 2) * noise, ard=False),
        "laplace",
    ),
    "discrete-target": lambda: (bg.gp_model(X, y > 0.5), "map"),
    "too-smooth": lambda: (bg.gp_model(t[::6], np.abs(t[::6] - 0.43), kernel="se", noise=0), "map"),
}
SUBJECTS = {
    "overfitted": (),
    "collapsed-noise": ("noise",),
    "on-bound": ("noise",),
    "jitter": (),
    "rival-optima": (),
    "miscalibrated": (),
    "discrete-target": ("y",),
    "too-smooth": (),
    "unidentified": ("lengthscale[x2]",),
    "outliers": (7,),
    "duplicate-rows": (4, 60),
    "varying-noise": ("x0",),
}


@pytest.mark.parametrize("code", FAULTS)
def test_each_fault_is_found(code):
    finding = findings(*FAULTS[code]())[code]
    assert finding.subjects == SUBJECTS[code]


@pytest.mark.parametrize(
    "moves",
    [
        dict.fromkeys([3, 17, 29, 41, 50], -999),
        dict.fromkeys(range(0, 60, 4), 999),
        dict.fromkeys([3, 17, 29, 41, 50], 4),
        {3: 1e4, 17: -100, 29: 3},
    ],
    ids=["sentinels", "a quarter", "moderate", "three sizes"],
)
def test_outliers_do_not_hide_each_other(moves):
    moved = y.copy()
    moved[list(moves)] += list(moves.values())
    assert set(findings(bg.gp_model(X, moved), "map")["outliers"].subjects) == set(moves)


def test_a_run_of_sentinels_is_found_and_its_neighbors_are_not():
    target = np.sin(6 * t) + 0.1 * noise
    target[70:74] = -999
    assert set(findings(bg.gp_model(t, target), "map")["outliers"].subjects) == {70, 71, 72, 73}


def test_a_narrow_peak_is_no_outlier():
    assert "outliers" not in findings(
        bg.gp_model(t, np.exp(-(((t - 0.5) / 0.03) ** 2)) + 0.03 * noise), "map"
    )


def test_a_smooth_noise_free_function_suits_a_smooth_kernel():
    assert "too-smooth" not in findings(
        bg.gp_model(t[::10], np.sin(6 * t[::10]), kernel="se", noise=0), "map"
    )


@pytest.mark.parametrize(
    ("target", "words"),
    [(np.sign(y - 0.5), "binary"), (np.random.default_rng(0).poisson(np.exp(y)), "counts")],
)
def test_a_discrete_target_is_warned_of_at_fitting(target, words):
    with pytest.warns(UserWarning, match=words):
        bg.fit(bg.gp_model(X, target), "map", starts=1)


def test_large_whole_numbers_are_not_small_counts():
    assert "discrete-target" not in findings(bg.gp_model(X, np.round(50 + 4 * y)), "map")


def test_a_failing_sampler_is_found():
    assert {"divergences", "r-hat", "ess"} <= set(
        findings(funnel(), "nuts", draws=150, tune=100, target_accept=0.6)
    )


def test_a_diagnosis_reads_as_advice():
    diagnosis = bg.diagnose(bg.fit(*FAULTS["duplicate-rows"]()))
    for text in (repr(diagnosis), diagnosis._repr_html_(), *map(str, diagnosis)):
        assert "(4, 60)" in text and "groups=" in text


def test_a_huge_lengthscale_under_a_huge_amplitude_is_an_effect():
    with pm.Model() as model:
        lengthscale = pm.LogNormal("lengthscale", np.log(2000), 0.1, shape=2)
        kernel = bg.kernels.Matern(lengthscale, pm.LogNormal("amplitude", np.log(2000), 0.1))
        bg.Marginal("y", X[:, :2], X[:, 0] + X[:, 1] + 0.1 * noise[:60], kernel=kernel, noise=0.1)
    assert "unidentified" not in findings(model, "map", starts=1)
