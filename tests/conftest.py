import gc
import os
import signal

import pytest


@pytest.fixture(autouse=True, scope="session")
def _cache_of_our_own(tmp_path_factory):
    os.environ["CHAD_CACHE_DIR"] = str(tmp_path_factory.mktemp("cache"))


def pytest_configure():
    # A run in the background inherits an ignored SIGINT, and would hand that on to its processes.
    signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_collection_finish():
    # The compiler makes many objects and few cycles, so collecting often wastes a tenth of the run.
    gc.freeze()
    gc.set_threshold(50_000)
