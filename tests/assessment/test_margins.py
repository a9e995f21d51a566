import numpy as np
import pandas as pd
import pytest

from bayesgp.assessment.comparison import doubt


@pytest.mark.parametrize(
    ("gap", "optimism", "doubted"),
    [
        (5.9, 4.0, False),
        (6.1, 4.0, True),
        (9.9, 4.0, True),
        (10.1, 4.0, False),
        (7, np.nan, False),
        (7, -4, False),
    ],
)
def test_a_lead_is_doubted_between_the_two_margins(gap, optimism, doubted):
    columns = {"elpd_diff": [0, -gap], "dse": [0, 3.0], "optimism": [optimism, 100.0]}
    assert (doubt(pd.DataFrame(columns, index=["a", "b"])) is not None) == doubted
