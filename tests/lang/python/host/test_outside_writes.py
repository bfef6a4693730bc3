"""A function can change outside objects, and code in CPython never sees a stale one."""

import collections
import functools

import numpy as np
import pytest
from in_step import W, assert_in_step, cases_of
from support import assert_close

import chad

CALLS = 0


class Model:
    def __init__(self):
        self.w, self.calls, self.history, self.notes = np.zeros(3), 0, [], {}
        self.buffer, self.data = np.zeros(3), np.array([1.0, 2.0, 2.0])

    def predict(self):
        return self.w**2 @ self.data

    def rescale(self):
        self.data *= 1 + len(np.trim_zeros(self.data.tobytes()[:1]) or "x") / 8

    @functools.cached_property
    def total(self):
        return self.data.sum()


def sets_a_parameter(w, model):
    model.w = w
    return model.predict() * model.total


def counts_its_calls(w, model):
    model.calls += 1
    return np.sum(w**2) * model.calls


def counts_in_a_loop(w, model):
    for each in w:
        if each > 0:
            model.calls += 1
    return np.sum(w**2) * model.calls


def steps_its_state(w, model):
    model.w = w
    for _ in range(30):
        model.w = model.w + 0.1 * np.sin(model.w)
    return model.predict()


def keeps_a_history(w, model):
    loss = np.sum(w**2)
    model.history.append(loss)
    model.notes["last"] = (w * 2, "text")
    return loss * len(model.history) + model.notes["last"][0][1]


def fills_a_buffer(w, model):
    model.buffer[:2] = w[1:] ** 2
    model.buffer[2] = w[0]
    return model.buffer @ model.data


def is_changed_by_cpython(w, model):
    data, first = model.data, w**2 @ model.data
    model.rescale()
    return first + w @ data + model.data[0] * w[0]


def restores_a_parameter(w, model):
    old, model.w = model.w, w
    try:
        return model.predict()
    finally:
        model.w = old


def goes_through_its_dict(w, model):
    model.calls = 7
    vars(model).update(w=w)
    return model.predict() * model.__dict__["calls"]


def collects_in_library_containers(w, model):
    terms, recent = collections.defaultdict(list), collections.deque(maxlen=2)
    for name, each in zip("aba", w, strict=True):
        terms[name].append(each)
        recent.append(each**2)
    return np.prod(terms["a"]) + sum(recent) + collections.OrderedDict(a=w[1])["a"]


def _plain(value):
    return [*map(_plain, value.values())] if isinstance(value, dict) else value


@pytest.mark.parametrize("function", cases_of(globals()), ids=lambda each: each.__name__)
def test_agrees_with_cpython(function):
    (ours,), (theirs,) = assert_in_step(function, Model())
    assert vars(ours).keys() == vars(theirs).keys()
    for name in ("w", "calls", "history", "buffer", "data"):
        assert_close(getattr(ours, name), getattr(theirs, name))


def test_globals_and_closures_are_really_written():
    count = 0

    def counted(x):
        global CALLS
        nonlocal count
        CALLS, count = CALLS + 1, count + 2
        return x * (CALLS + count)

    slope, before = chad.grad(counted), CALLS
    assert [slope(1.0) - before for _ in range(4)] == [3, 6, 9, 12]
    assert (CALLS - before, count) == (4, 8)
    assert sum(map(len, slope._readings._variants.values())) <= 2


def test_code_that_cannot_be_read_never_sees_the_old_value():
    model = Model()
    hidden = eval("lambda: model and model.w.sum()", {"model": model})

    def loss(w):
        model.w = w
        return hidden() + w[0]

    with pytest.raises(chad.CompileError):
        chad.grad(loss)(W)
    assert_close(model.w, np.zeros(3))


def test_a_bare_except_cannot_hide_the_use_of_a_withheld_value():
    model, space = Model(), {}
    exec("def hidden(m):\n try: return m.w.sum()\n except: return 0.0", space)

    def loss(w):
        model.w = w
        return space["hidden"](model) + w[0]

    with pytest.raises(chad.CompileError):
        chad.grad(loss)(W)


def _cached_in_attributes(w, model):
    if not np.array_equal(w, model.w):
        model.w, model.calls = w.copy(), np.sum(w**2)
    return model.calls


def _cached_in_a_dict(w, model):
    if "value" not in model.notes:
        model.notes["value"] = np.sum(w**2)
    return model.notes["value"]


def _cached_in_a_buffer(w, model):
    if np.any(w != model.w):
        model.w[:], model.buffer[:] = w, w**2
    return model.buffer.sum()


@pytest.mark.parametrize(
    "function", [_cached_in_attributes, _cached_in_a_dict, _cached_in_a_buffer]
)
def test_a_cached_result_never_gets_a_slope_of_zero(function):
    slope, model = chad.grad(function), Model()
    with pytest.raises(chad.CompileError, match="lost its slope"):
        for _ in range(2):
            assert_close(slope(W, model), 2 * W)
