import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayesgp as bg
from bayesgp.averaging.groups import group_names

QUIET = {"seed": 0, "cores": 1, "progressbar": False}
rng = np.random.default_rng(0)
X = pd.DataFrame({"subject": np.repeat(list("ABCDEFGHIJKL"), 4), "week": rng.uniform(0, 10, 48)})
OFFSETS = rng.normal(size=12)
y = np.sin(X["week"] / 2) + np.repeat(OFFSETS, 4) + 0.1 * rng.normal(size=48)


def test_a_new_subject_gets_the_shared_curve_and_the_spread_between_subjects():
    found = bg.auto(X, y, **QUIET).predict(pd.DataFrame({"subject": ["A", "new"], "week": 5.0}))
    assert_allclose(found["mean"], np.sin(2.5) + np.r_[OFFSETS[0], OFFSETS.mean()], atol=0.2)
    assert found["sd"][0] < 0.25
    assert found["sd"][1] == pytest.approx(OFFSETS.std(), rel=0.35)
    numbered = bg.auto(np.c_[np.repeat(np.arange(12), 4), X["week"]], y, group=0, **QUIET)
    assert_allclose(numbered.predict([[0, 5.0], [99, 5.0]]).to_dataarray(), found.to_dataarray(), rtol=1e-6)
    assert "new ones can be predicted: 'x0'" in repr(numbered)


def test_only_many_repeated_unordered_labels_are_taken_for_groups():
    table = X.assign(
        few=list("uvw") * 16,
        unique=[f"row {i}" for i in range(48)],
        ordered=pd.Categorical(X["subject"], ordered=True),
        number=np.arange(48) // 4,
        digits=(np.arange(48) // 4).astype(str),
        declared=pd.Categorical(np.arange(48) // 4),
    )
    assert group_names(table, None, None) == ["subject", "digits", "declared"]
    assert group_names(table, None, ["declared"]) == ["subject", "digits"]
    # Where no number is typed as one, digits say nothing.
    assert group_names(table[["subject", "digits"]], None, None) == ["subject"]
    assert group_names(table, [], None) == []
    with pytest.raises(ValueError, match="Did you mean 'subject'"):
        bg.auto(X, y, group="subjet")
