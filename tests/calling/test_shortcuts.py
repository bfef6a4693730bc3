"""A call that skips the checks of its arguments gives what a checked call would."""

import numpy as np
import pytest
from support import define

import chad
from chad._calling.python_function import PythonFunction

X = np.array([1.0, 2.0])
SCALE = 2.0


def scaled(x, by=None):
    return np.sum(x) * (SCALE if by is None else by)


def in_a_dict(model):
    return scaled(model["x"]) + model["pair"][0] * model["pair"][1]


@pytest.fixture
def checked_calls(monkeypatch):
    """Return a list that gets an item for each checked call of a Python function."""
    calls, checked = [], PythonFunction._checked_call

    def counting(*arguments):
        calls.append(None)
        return checked(*arguments)

    monkeypatch.setattr(PythonFunction, "_checked_call", counting)
    return calls


@pytest.mark.parametrize("backend", ["native", "numpy"])
def test_nested_arguments_and_alternating_sizes_are_checked_once(backend, checked_calls):
    f = chad.compile(in_a_dict, backend=backend)
    models = [{"x": np.ones(size), "pair": (3.0, 4.0)} for size in (2, 5)]
    assert [f(each) for each in models * 3] == [16.0, 22.0] * 3
    assert len(checked_calls) == 2


@pytest.mark.parametrize("backend", ["native", "numpy"])
def test_a_changed_or_deleted_global_and_a_changed_default_are_seen(backend, monkeypatch):
    f = chad.compile(scaled, backend=backend)
    assert [f(X), f(X)] == [6.0, 6.0]
    monkeypatch.setitem(globals(), "SCALE", 3.0)
    assert [f(X), f(X)] == [9.0, 9.0]
    monkeypatch.delitem(globals(), "SCALE")
    with pytest.raises(NameError):
        f(X)
    monkeypatch.setitem(globals(), "SCALE", 2.0)
    assert [f(X), f(X)] == [6.0, 6.0]
    monkeypatch.setattr(scaled, "__defaults__", (10.0,))
    assert [f(X), f(X)] == [30.0, 30.0]


def test_an_integer_that_became_a_constant_is_not_reused_for_another():
    f = chad.compile(lambda a, axis: np.sum(a, axis), backend="native")
    a = np.arange(4.0).reshape(2, 2)
    assert [f(a, axis).tolist() for axis in (0, 0, 1, 1, 0)] == [
        a.sum(axis).tolist() for axis in (0, 0, 1, 1, 0)
    ]


def test_a_masked_array_does_not_follow_a_plain_one():
    f = chad.compile(lambda x: np.sum(x), backend="native")
    assert [f(X), f(X)] == [3.0, 3.0]
    with pytest.raises(chad.CompileError, match="operations of its own"):
        f(np.ma.array(X, mask=[True, False]))


def test_the_source_is_for_the_latest_call():
    f = chad.compile(lambda x: np.sum(x), backend="native")
    for dtype, name in [(np.float32, "f32"), (np.float64, "f64")] * 2:
        f(X.astype(dtype))
        assert f"x: {name}[n]" in f.source


def test_named_arguments_share_the_shortcut_of_positional_ones():
    f = chad.compile(define("def f(x: f64[n], y: f64) { sum(x) - y }"), backend="native")
    assert [f(X, 1.0), f(y=2.0, x=X), f(X, y=4.0)] == [2.0, 1.0, -1.0]
    assert len(f._shortcuts) == 1
