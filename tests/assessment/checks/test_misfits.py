"""Faults that a fit hides: a spike in y, a basis that is too small, an input that acts elsewhere."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest

import bayesgp as bg
from bayesgp import kernels as k
from bayesgp.assessment.checks.basis import basis_findings
from bayesgp.assessment.checks.hyperparameter_checks import hyperparameter_findings
from bayesgp.assessment.checks.spikes import spike_findings, zero_findings
from bayesgp.methods.copies import copied_rows
from bayesgp.model.reading import read_model
from tests.helpers import quick_fit

rng = np.random.default_rng(0)
x = rng.uniform(0, 10, 150)
AMOUNT, RATE, KEPT = (
    (20 + 6 * x) * rng.lognormal(0, 0.4, 150),
    np.exp(1.5 + 0.7 * np.sin(x)),
    rng.random(150) > 0.3,
)


@pytest.mark.parametrize(
    ("y", "codes"),
    [
        (AMOUNT * KEPT, ["excess-zeros"]),
        (np.round(AMOUNT) * KEPT, ["excess-zeros"]),
        (np.minimum(AMOUNT, 70), ["spike"]),
        (np.round(np.sin(x) + rng.normal(0, 0.3, 150)), []),
        (rng.poisson(0.3, 150), []),
    ],
    ids=["zeros", "whole amounts", "a ceiling", "coarse rounding", "small counts"],
)
def test_a_spike_is_told_from_rounding(y, codes):
    assert [finding.code for finding in spike_findings(read_model(bg.gp_model(x, y)).process)] == codes


def test_a_spike_is_not_sent_to_heavy_tails_and_its_remedy_works():
    found = bg.diagnose(quick_fit(bg.gp_model(x, AMOUNT * KEPT), starts=1), folds=2, cores=1)
    assert [each.code for each in found] == ["excess-zeros"] and "hurdle" in found[0].remedy
    mended = quick_fit(bg.gp_model(x, AMOUNT * KEPT, likelihood="hurdle"), starts=1)
    assert not bg.diagnose(mended, folds=2, cores=1)


OWN = np.random.default_rng(3)
LEVEL = np.sin(x) + OWN.normal(0, 0.4, 150)
STARS = np.digitize(LEVEL, [-1.0, -0.4, 0.1, 0.7])
CEILING = {"censored": LEVEL > 0.5}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("y", "first", "named", "mended"),
    [
        (np.minimum(LEVEL, 0.5), {}, "censored=np.where(y == 0.5, 'right'", CEILING),
        (STARS - 2, {}, "'ordinal'", {"likelihood": "ordinal"}),
        (STARS + 1, {"likelihood": "poisson"}, "'ordinal'", {"likelihood": "ordinal"}),
        (
            OWN.poisson(3 * RATE) * KEPT,
            {"likelihood": "poisson"},
            "'zero-inflated'",
            {"likelihood": "zero-inflated"},
        ),
        (OWN.gamma(3, RATE**2), {}, "'gamma'", {"likelihood": "gamma"}),
        (OWN.beta(RATE**3 / 40 + 0.5, 80), {}, "'beta'", {"likelihood": "beta"}),
    ],
)
def test_the_likelihood_that_is_named_leaves_no_finding(y, first, named, mended):
    before, after = (
        bg.diagnose(quick_fit(bg.gp_model(x, y, **options), starts=1), folds=2, cores=1)
        for options in (first, mended)
    )
    assert any(named in each.remedy for each in before)
    assert not after


def test_equal_bounds_are_no_copies():
    dose, y = np.repeat(np.arange(10.0), 2), np.maximum(np.arange(20.0), 14.0)
    model = bg.gp_model(dose, y, censored=np.where(y == 14, "left", "none"))
    assert not len(copied_rows(read_model(model))[0])
    assert len(copied_rows(read_model(bg.gp_model(dose, y)))[0]) == 7


@pytest.mark.parametrize(
    ("y", "count"),
    [(rng.poisson(3 * RATE) * KEPT, 1), (rng.negative_binomial(0.6, 0.6 / (0.6 + RATE)), 0)],
    ids=["inflated", "dispersed"],
)
def test_excess_zeros_are_told_from_dispersion(y, count):
    fit = quick_fit(bg.gp_model(x, y, likelihood="negative-binomial"), starts=1)
    assert len(list(zero_findings(fit.process, fit.left_out()))) == count


@pytest.mark.parametrize(("size", "count"), [(6, 1), (50, 0)])
def test_a_basis_that_is_too_small_is_named(size, count):
    y = np.sin(4 * x) + np.random.default_rng(1).normal(0, 0.2, 150)
    assert len(list(basis_findings(quick_fit(bg.gp_model(x, y, solver=bg.solvers.Sparse(size)))))) == count


@pytest.mark.parametrize("part", ["linear mean", "own mean", "kernel"])
def test_only_an_input_that_acts_nowhere_is_to_be_dropped(part):
    rng = np.random.default_rng(2)
    X = pd.DataFrame(rng.uniform(size=(40, 3)), columns=["x", "dose", "idle"])
    with pm.Model() as model:
        # The prior holds the last two lengthscales near infinity, and the input of the first matters.
        kernel = k.SE(pm.LogNormal("lengthscale", np.log([0.3, 1e5, 1e5]), 0.1), 1.0)
        slope = pm.Normal("slope", 0, 5) if part != "kernel" else None
        mean = {"linear mean": lambda X: slope * X[:, 1], "own mean": lambda X: pm.math.exp(slope * X[:, 1])}
        kernel = kernel + k.SE(1.0, 3.0, columns="dose") if part == "kernel" else kernel
        y = np.sin(6 * X.x) + 3 * X.dose + rng.normal(0, 0.2, 40)
        bg.Marginal("y", X, y, kernel=kernel, noise=0.2, mean=mean.get(part, 0.0))
    found = list(hyperparameter_findings(quick_fit(model, starts=1)))
    assert [("drop" in str(each).lower(), len(each.subjects)) for each in found] == [(True, 1), (False, 1)]
    assert any(name in found[0].subjects[0] for name in ("idle", "[2]"))
