import numpy as np
import pymc as pm
import pytest

import bayesgp as bg
from tests.helpers import base_data

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
X, y = base_data(60)
noise = np.random.default_rng(1).normal(size=150)
t = np.linspace(0, 1, 150)


def findings(model, method, **options):
    fit = bg.fit(model, method, seed=0, cores=1, **options)
    return {finding.code: finding for finding in bg.diagnose(fit, cores=1)}


# Seed 0 has a row whose Pareto k under NUTS is about 0.7, which a finding may fairly go either way on.
@pytest.mark.parametrize(
    ("method", "seed"), [*((m, s) for m in ("ml", "map") for s in range(3)), ("nuts", 2), ("laplace", 0)]
)
def test_silent_on_clean_data(method, seed):
    X, y = base_data(60, seed)
    assert findings(bg.gp_model(X[:, :2] if method == "ml" else X, y), method) == {}


def funnel():
    with pm.Model() as model:
        spread = pm.LogNormal("spread", 0, 3)
        bg.Marginal(
            "y",
            X[:8],
            y[:8],
            kernel=bg.kernels.SE(),
            noise=0.3,
            mean=pm.Normal("z", 0, spread, shape=3).sum(),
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
    "pareto-k": lambda: (bg.gp_model(X[:25], y[:25] + 20 * (np.arange(25) == 7)), "laplace"),
}
SUBJECTS = {
    "unidentified": ("lengthscale[x2]",),
    "outliers": (7,),
    "duplicate-rows": (4, 60),
    "varying-noise": ("x0",),
}


@pytest.mark.parametrize("code", FAULTS)
def test_each_fault_is_found(code):
    finding = findings(*FAULTS[code]())[code]
    assert finding.subjects == SUBJECTS.get(code, finding.subjects)
    assert finding.remedy in str(finding)


def test_a_failing_sampler_is_found():
    assert {"divergences", "r-hat", "ess"} <= set(
        findings(funnel(), "nuts", draws=150, tune=100, target_accept=0.6)
    )


def test_a_diagnosis_reads_as_advice():
    diagnosis = bg.diagnose(bg.fit(*FAULTS["duplicate-rows"]()))
    assert "groups=" in repr(diagnosis) and "<li>" in diagnosis._repr_html_()
