"""Python functions give CPython's value and the right gradient, or are refused at their line."""

import copy
import dataclasses
import inspect
import re

import numpy as np
import pytest
import python_arrays
import python_loops
from in_step import assert_in_step
from python_cases import CASES, X
from python_corners import CORNERS
from python_refused import REFUSED
from support import BACKENDS, ROOT, assert_close, define

import chad
from chad.lang.ir.verify import verify
from chad.lang.python import library

assert python_arrays.MODEL and python_loops.horner  # they fill `CASES`


def mapped(change, value, *others):
    """Apply `change` to the floats and the arrays of floats in nested values."""
    if dataclasses.is_dataclass(value):
        return type(value)(**mapped(change, vars(value), *map(vars, others)))
    if isinstance(value, dict):
        return {key: mapped(change, *(each[key] for each in (value, *others))) for key in value}
    if isinstance(value, list | tuple):
        assert all(type(each) is type(value) for each in others)
        items = [mapped(change, *each) for each in zip(value, *others, strict=True)]
        return getattr(value, "_make", type(value))(items)
    return change(value, *others) if np.asarray(value).dtype.kind == "f" else value


def holds_float(value):
    found = []
    mapped(found.append, value) if not dataclasses.is_dataclass(value) else found.append(1)
    return bool(found)


@pytest.mark.usefixtures("compiled_once")
@pytest.mark.parametrize("name", CASES)
def test_against_python_and_differences(name):
    function, arguments = CASES[name]
    kept, random = copy.deepcopy(arguments), np.random.default_rng(0)
    wrt = tuple(k for k, each in enumerate(arguments) if holds_float(each))
    direction = mapped(lambda each: random.normal(size=np.shape(each))[()], arguments)

    def moved(by):
        return function(*mapped(lambda at, along: at + by * along, arguments, direction))

    value, slope = moved(0), (moved(1e-6) - moved(-1e-6)) / 2e-6
    assert_close(chad.compile(function)(*arguments), value)
    for backend in BACKENDS:
        step, terms = chad.value_and_grad(function, wrt, backend=backend), []
        found, gradient = step(*arguments)
        assert_close(found, value)
        along = tuple(direction[each] for each in wrt)
        mapped(lambda a, b, terms=terms: terms.append(np.sum(a * b)), along, gradient)
        assert_close(sum(terms), slope, 1e-5)
    mapped(np.testing.assert_array_equal, arguments, kept)
    define(step._printable(step._latest.call).text(trace=lambda stage, program: verify(program)))


@pytest.mark.parametrize("function", CORNERS, ids=lambda each: each.__name__)
def test_corners_at_several_sizes(function):
    compiled = chad.compile(function, backend="reference")
    for size in (6, 4, 6):
        for found, value in zip(compiled(X[:size]), function(X[:size].copy()), strict=True):
            assert np.shape(found) == np.shape(value)
            assert np.asarray(found).dtype == np.asarray(value).dtype
            np.testing.assert_allclose(found, value, rtol=1e-9, atol=1e-12)


def test_rows_that_are_one_list_cannot_be_changed():
    def changes(rows):
        rows[0][0] = 9.0
        return rows[1][0]

    compiled = chad.compile(changes, backend="reference")
    assert compiled([[1.0, 2.0], [1.0, 2.0]]) == 1
    with pytest.raises(chad.Error, match="separate lists"):
        compiled([[1.0, 2.0]] * 2)


def test_a_dataclass_keeps_what_is_no_field():
    @dataclasses.dataclass
    class Rod:
        length: float
        half = 0.0

        def __post_init__(self):
            self.half = self.length / 2

    assert chad.compile(lambda rod: rod.half, backend="reference")(Rod(3.0)) == 1.5


def test_there_are_enough():
    assert len(CASES) >= 60
    assert len(REFUSED) >= 20


@pytest.mark.parametrize(("function", "words"), REFUSED, ids=[each.__name__ for each, _ in REFUSED])
def test_refused(function, words):
    lines, first = inspect.getsourcelines(function)
    (line,) = (first + k for k, each in enumerate(lines) if each.endswith("# here\n"))
    with pytest.raises(chad.Error) as raised:
        chad.grad(function)(X)
    assert re.search(words, raised.value.message)
    assert (raised.value.location.source.name, raised.value.location.line) == (
        inspect.getfile(function),
        line,
    )


def changes_rank(w):
    y = w
    if w[0] > 0:
        y = w[0]
    return np.sum(y**2)


def keeps_a_changing_array(w):
    state, path = w.copy(), []
    for k in range(1 + int(4 * abs(w[0]))):
        state *= w + k
        path.append(state)
    return np.sum(np.array(path))


def grows(w):
    while w.sum() < 9:
        w = np.append(w, w[0] ** 2 + 1)
    return w @ w


def recurses(w):
    return w[0] * w[1] if w[0] > 9 else recurses(w + 1)


def uses_bits_and_sets(w):
    return w[len(w) ^ 2] * len({1, 2} | {len(w)})


@pytest.mark.parametrize(
    "function", [changes_rank, keeps_a_changing_array, grows, recurses, uses_bits_and_sets]
)
def test_outside_long_loops_cpython_decides_what_cannot_be_compiled(function):
    assert_in_step(function, backend="reference")


def test_the_manual_lists_what_the_tables_hold():
    assert library.manual() in (ROOT / "docs" / "python-subset.md").read_text()


def test_a_sum_is_parallel_however_it_is_spelled():
    def total(x):
        first = second = 0.0
        for v in x:
            first = first + v * v - np.sin(v)
            second = np.exp(v) + second
        return first * second

    compiled = chad.compile(total, backend="reference")
    assert_close(compiled(X), total(X))
    assert "loop" not in compiled.source
