"""Hard posteriors, the second run, and the bounds on cost."""

import logging

import numpy as np
import pymc as pm
import pytest

import bayesgp as bg
from bayesgp._parallel import notice
from bayesgp.methods.nuts import direct, method
from bayesgp.methods.nuts.chain import Chain
from tests.helpers import base_data, quick_fit, three_parameter_model

X, y = base_data(16)


@pytest.fixture
def runs(monkeypatch):
    """The settings of every run of chains."""
    seen, run = [], Chain.run
    monkeypatch.setattr(Chain, "run", lambda self, *rest: seen.append(self) or run(self, *rest))
    return seen


def test_an_unhealthy_run_is_redone_and_the_second_is_returned(monkeypatch, runs):
    monkeypatch.setattr(direct, "DRAWS", 30)
    fit = bg.fit(three_parameter_model(X[:, 0], y), seed=0, cores=1)
    assert [chain.draws for chain in runs] == [30, 2500]
    assert fit.idata.posterior.sizes["draw"] == 2500 and fit.summary()["ess_bulk"].min() > 2000


def test_a_healthy_run_and_one_with_settings_are_not_redone(runs):
    quick_fit(three_parameter_model(X[:, 0], y), "nuts")
    with pytest.warns(UserWarning) as caught:
        bg.fit(three_parameter_model(X[:, 0], y), seed=0, cores=1, draws=30)
    assert [chain.draws for chain in runs] == [1000, 30]
    assert any("effective sample size" in str(warning.message) for warning in caught)


@pytest.mark.parametrize("kernel", [bg.kernels.SE, bg.kernels.RationalQuadratic])
def test_long_trajectories_are_cut_and_get_no_second_run(monkeypatch, runs, kernel):
    """Only the product of two parameters is known, and closely, so the posterior is a thin bent ridge."""
    for name, value in {"_BUDGET_SECONDS": 1e-9, "_LEAST_DEPTH": 4, "_LEAST_DEPTH_AGAIN": 3}.items():
        monkeypatch.setattr(direct, name, value)
    monkeypatch.setattr(direct, "DRAWS", 40)
    with pm.Model() as model:
        a, b = pm.Normal("a", 1), pm.Normal("b", 1)
        pm.Potential("ridge", -(((a * b - 1) / 1e-4) ** 2))
        bg.Marginal("y", X, y, kernel=kernel(), noise=0.3, mean=a)
    steps = quick_fit(model, "nuts", chains=1).idata.sample_stats["n_steps"]
    assert len(runs) == 1 and steps.max() == 15


def test_a_non_centered_hierarchical_mean_mixes():
    rng, group = np.random.default_rng(0), np.repeat(np.arange(6), 5)
    x = np.tile(np.linspace(0, 3, 5), 6)
    with pm.Model() as model:
        offset = pm.HalfNormal("tau", 3) * pm.Normal("z", shape=6)
        kernel = bg.kernels.SE(pm.LogNormal("ls"), pm.LogNormal("eta"))
        values = np.sin(x) + rng.normal(0, 2, 6)[group] + rng.normal(0, 0.15, 30)
        bg.Marginal("y", x, values, kernel=kernel, noise=pm.LogNormal("sigma", -1, 1), mean=offset[group])
    summary = quick_fit(model, "nuts", draws=400).summary()
    assert summary["ess_bulk"].min() > 80


def test_a_long_call_says_so_before_it_starts(monkeypatch, caplog):
    def stop(*_):
        raise KeyboardInterrupt

    quick_fit(bg.gp_model(X, y), "nuts", draws=20)
    assert not caplog.records
    monkeypatch.setattr(method, "find_mode", stop)
    with caplog.at_level(logging.WARNING, "bayesgp"), pytest.raises(KeyboardInterrupt):
        quick_fit(bg.gp_model(*base_data(3000), solver="exact"), "nuts")
    (message,) = caplog.messages
    assert "'nuts' will take roughly" in message and "minutes" in message and "'map'" in message


def test_a_notice_speaks_again_only_if_the_outlook_doubles(caplog):
    told = notice.Notice("Work", "less of it")
    for seconds in (59, 200, 390, 100, 7200):
        told.expect(seconds)
    assert caplog.messages == [
        "Work will take roughly 3 minutes. Quicker: less of it.",
        "Work is slower than expected, and needs roughly 2 hours. Quicker: less of it.",
    ]
