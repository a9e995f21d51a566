"""A gp_model is rebuilt from its arguments only while it is unchanged."""

import cloudpickle
import pymc as pm
import pytest

import bayesgp as bg
from bayesgp.model.reading import read_model, recipe_of
from tests.helpers import base_data

X, y = base_data(15)


@pytest.mark.parametrize("prior", ["shrinkage", "weak", "sparse", "ridge", "pc"])
def test_copies_and_derived_quantities_keep_the_recipe(prior):
    with bg.gp_model(X, y, prior=prior, mean="linear", override={"noise": pm.HalfNormal.dist(1)}) as model:
        pm.Deterministic("variance", model["noise"] ** 2)
    for same in (model, model.copy(), cloudpickle.loads(cloudpickle.dumps(model))):
        assert recipe_of(same)["mean"] == "linear"


@pytest.mark.parametrize(
    ("change", "relative"),
    [
        (lambda m: pm.Potential("pin", -(m["noise"] ** 2)), True),
        (lambda m: pm.do(m, {"noise": 0.3}), True),
        (lambda m: pm.do(m, {"noise": m["amplitude"] / 10}), True),
        (lambda m: pm.set_data({"y_scale": 5.0}), False),
        (lambda m: pm.observe(m, {"y": 3 * y}), False),
    ],
)
def test_a_changed_model_has_no_recipe(change, relative):
    with bg.gp_model(X, y) as model:
        changed = change(model)
    changed = changed if isinstance(changed, pm.Model) else model
    assert recipe_of(changed) is None
    assert read_model(changed).relative == relative
