"""A call that skips the checks of its arguments gives what a checked call would."""

import copy
import dataclasses
import functools

import numpy as np
import pytest
import scipy.stats
from support import assert_close, define

import chad
from chad._calling.python_function import PythonFunction
from chad.lang.python import entry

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
    assert len(checked_calls) == 1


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
    masked = np.ma.array(X, mask=[True, False])
    assert [f(masked), f(masked), f(X)] == [X[1], X[1], 3.0]


def test_the_source_is_for_the_latest_call():
    f = chad.compile(lambda x: np.sum(x), backend="native")
    for dtype, name in [(np.float32, "f32"), (np.float64, "f64")] * 2:
        f(X.astype(dtype))
        assert f"x: {name}[n]" in f.source


def test_named_arguments_share_the_shortcut_of_positional_ones():
    f = chad.compile(define("def f(x: f64[n], y: f64) { sum(x) - y }"), backend="native")
    assert [f(X, 1.0), f(y=2.0, x=X), f(X, y=4.0)] == [2.0, 1.0, -1.0]
    assert len(f._shortcuts) == 1


class Base:
    def term(self, x, power=2):
        return self.rate * x**power


class Model(Base):
    rate = 3.0


@dataclasses.dataclass
class Parameters:
    weights: np.ndarray
    bias: float = 1.0


MODEL, WEIGHTS, SETTINGS, STEP = Model(), np.array([3.0, 4.0]), {"rates": [1.0, 2]}, 0


def with_everything(x, width=2.0, *, shift=WEIGHTS):
    scattered = np.zeros(2)
    np.add.at(scattered, np.array([1, 1]), x)
    fit = scipy.stats.norm.logpdf(x, shift, width)
    return MODEL.term(x) * SETTINGS["rates"][1] + scattered * WEIGHTS + fit


def changes_its_argument(x, y):
    x[0] = 5.0
    return x + y


CALLS = {
    "defaults, a method, globals and SciPy": (with_everything, [X], {}),
    "keywords": (with_everything, [], {"shift": X, "x": X}),
    "a partial": (functools.partial(with_everything, width=3.0), [X], {}),
    "a bound method": (MODEL.term, [X], {}),
    "constants": (lambda x, f, mode, _: f(x) * len(mode), [X, np.sin, "ab", None], {}),
    "a dataclass": (lambda p: p.weights * p.bias, [Parameters(X)], {}),
    "lists": (lambda x, layers: layers[0] * x[1] + layers[1]["b"], [[1.0, 2], [X, {"b": X}]], {}),
    "a view and a scalar array": (lambda x, k: x * k, [X[::-1], np.array(2.0)], {}),
    "a write to an argument": (changes_its_argument, [X.copy(), X.copy()], {}),
    "any keywords": (lambda **named: next(iter(named.values())), [], {"b": X, "a": -X}),
}


@pytest.mark.parametrize("backend", ["native", "numpy"])
@pytest.mark.parametrize("name", CALLS)
def test_every_kind_of_call_is_checked_once(name, backend, checked_calls):
    function, arguments, named = CALLS[name]
    compiled = chad.compile(function, backend=backend)
    for _ in range(3):
        assert_close(compiled(*arguments, **named), function(*copy.deepcopy(arguments), **named))
    assert len(checked_calls) == 1


@pytest.mark.parametrize(
    "change",
    [
        lambda patch: patch.setattr(Model, "rate", 4.0),
        lambda patch: patch.setitem(vars(MODEL), "rate", 4.0),
        lambda patch: patch.setitem(vars(MODEL), "term", np.cos),
        lambda patch: patch.setattr(Model, "term", lambda self, x: -x, raising=False),
        lambda patch: patch.setattr(Base.term, "__defaults__", (3,)),
        lambda patch: patch.setattr(with_everything, "__defaults__", (5.0,)),
        lambda patch: patch.setitem(with_everything.__kwdefaults__, "shift", X),
        lambda patch: patch.setitem(SETTINGS, "rates", (1.0, 7)),
        lambda patch: patch.setitem(globals(), "WEIGHTS", np.ones(2)),
        lambda patch: patch.setitem(globals(), "WEIGHTS", np.ones((3, 1))),
    ],
)
def test_a_shortcut_sees_each_change_outside(change, monkeypatch):
    compiled = chad.compile(with_everything, backend="native")
    before = compiled(X)
    change(monkeypatch)
    assert not np.allclose(with_everything(X), before)
    assert_close(compiled(X), with_everything(X))


def test_a_shortcut_serves_only_arguments_of_its_types():
    def f(x, y, **named):
        return x * y + next(iter(named.values()))

    compiled = chad.compile(f, backend="native")
    for x, y in [(X, X), (X, X[:1]), (X.astype("f4"), 2.0), (X.astype("f4"), np.float64(2))] * 2:
        for named in ({"a": 1.0, "b": 2.0}, {"b": 2.0, "a": 1.0}):
            found, wanted = compiled(x, y, **named), f(x, y, **named)
            assert (found.dtype, found.tolist()) == (wanted.dtype, wanted.tolist())


def test_a_shortcut_still_refuses_arguments_that_share_memory():
    compiled = chad.compile(changes_its_argument, backend="native")
    compiled(X, X.copy())
    with pytest.raises(chad.InputError, match="share memory"):
        compiled(X, X)


def test_an_integer_that_keeps_changing_becomes_an_input(checked_calls, monkeypatch):
    compiled = chad.compile(lambda x: x * 10**STEP)
    for step in range(9):
        monkeypatch.setitem(globals(), "STEP", step)
        assert_close(compiled(X), X * 10**step)
    assert len(checked_calls) == 3
    for step in (-1, 30):  # only a constant can do these
        monkeypatch.setitem(globals(), "STEP", step)
        assert_close(compiled(X), X * 10.0**step)


def test_explain_says_why_a_function_is_read_again(monkeypatch):
    def f(x, axis):
        return np.sum(x, axis) * SCALE

    compiled = chad.compile(f)
    compiled(X, 0)
    monkeypatch.setitem(globals(), "SCALE", 3.0)
    first, second, *_ = compiled._explanation([X, 0], {})
    assert first.startswith(f"{__file__}:{f.__code__.co_firstlineno + 1}:34: note: ")
    assert first.endswith("was read again, since `SCALE` has changed")
    assert second.endswith("is read again for each value of `axis`")


def test_a_function_that_is_new_at_each_look_up_is_read_once(monkeypatch):
    class Fresh:
        def __getattr__(self, name):
            return lambda x: x * SCALE

    fresh, readings, read = Fresh(), [], entry.read
    monkeypatch.setattr(entry, "read", lambda *given: readings.append(1) or read(*given))
    compiled = chad.compile(lambda x: fresh.step(x))
    assert [compiled(2.0) for _ in range(3)] == [2 * SCALE] * 3
    assert len(readings) == 1
