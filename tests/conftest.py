import os

import pytest


@pytest.fixture(autouse=True, scope="session")
def _cache_of_our_own(tmp_path_factory):
    os.environ["CHAD_CACHE_DIR"] = str(tmp_path_factory.mktemp("cache"))
