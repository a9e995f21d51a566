import os
from pathlib import Path

import matplotlib
import pytest
from threadpoolctl import threadpool_limits

matplotlib.use("Agg")


@pytest.fixture(scope="session", autouse=True)
def one_blas_thread():
    """Test processes run side by side, so each keeps to one core."""
    import scipy.linalg  # noqa: F401

    with threadpool_limits(1):
        yield


@pytest.fixture(scope="session", autouse=True)
def compiled_loops():
    """The first fit after an install says that it compiles, which would surprise tests of what is printed."""
    from bayesgp.native.build import compiled

    compiled()


@pytest.fixture(scope="session")
def data_dir():
    folder = os.environ.get("BAYESGP_TEST_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("needs the reference data: set BAYESGP_TEST_DATA to its folder")
    return Path(folder)
