import os

import pytest


@pytest.fixture(scope="package", autouse=True)
def compilation_cache(tmp_path_factory):
    """A cache of this test run alone, which its workers share."""
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "tracker-cache"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("JVO_CACHE", str(folder))
        yield folder
