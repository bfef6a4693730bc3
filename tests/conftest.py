import gc
import os
import signal

import numpy as np
import pytest

from chad._calling.pipeline import Recipe
from chad._calling.prologue import replayed
from chad._calling.python_function import PythonFunction
from chad.lang.ad import frontend
from chad.lang.python import entry


@pytest.fixture(autouse=True, scope="session")
def _cache_of_our_own(tmp_path_factory):
    os.environ["CHAD_CACHE_DIR"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(autouse=True)
def _cache_for_a_patched_compiler(request, _cache_of_our_own):
    """A test that may change the compiler must neither find programs, nor leave any to others."""
    if "monkeypatch" in request.fixturenames:
        folder = request.getfixturevalue("tmp_path_factory").mktemp("cache")
        request.getfixturevalue("monkeypatch").setenv("CHAD_CACHE_DIR", str(folder))


def pytest_configure():
    # A run in the background inherits an ignored SIGINT, and would hand that on to its processes.
    signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_collection_finish():
    # The compiler makes many objects and few cycles, so collecting often wastes a tenth of the run.
    gc.freeze()
    gc.set_threshold(50_000)


@pytest.fixture(scope="module")
def _programs_of_this_module():
    return {}


@pytest.fixture
def compiled_once(monkeypatch, _programs_of_this_module):
    """Read and simplify each program once for all back ends, which is most of a test's time.

    Do not use this in a test that changes the compiler, or anything that its functions read.
    """

    def share(owner, name, key_of):
        compute = getattr(owner, name)

        def shared(*arguments, **named):
            if (key := (name, key_of(*arguments, **named))) not in _programs_of_this_module:
                _programs_of_this_module[key] = arguments, compute(*arguments, **named)
            return _programs_of_this_module[key][1]  # the arguments stay alive, for their ids

        monkeypatch.setattr(owner, name, shared)

    def of_recipe(recipe, *rest, **named):
        options = recipe.derivations, recipe.options.simplify, recipe.inner
        return id(recipe.module), recipe.name, *options, *rest, *named.items()

    def of_call(call, changing, journal):
        sizes = (each if isinstance(each, int) else np.shape(each) for each in call.leaves)
        return id(call.function), call.role, *call.forms, *sizes

    share(frontend, "load", lambda source: source)
    share(Recipe, "program", of_recipe)
    share(PythonFunction, "_when_read", lambda f: (id(f._function), f._derivations))
    share(entry, "read", of_call)
    shared_read = entry.read

    def read(call, changing, journal):
        reading, _ = shared_read(call, changing, journal)
        leaves = [*call.leaves, *(leaf for each in reading.inputs for leaf in each.leaves())]
        assert replayed(reading.prologue, journal, leaves) is None
        return reading, leaves

    monkeypatch.setattr(entry, "read", read)
