"""Python's own numbers and iterators keep Python's rules, where NumPy's would differ."""

import functools
import itertools
import math
import sys

import numpy as np
import pytest
from support import BACKENDS, assert_close

import chad

X = np.array([1.0, 2.5, 3.0, -4.0])


def compiled(function):
    return chad.compile(function, backend="reference")


def assert_same(function, *arguments):
    found = compiled(function)(*arguments)
    assert_close(
        found, function(*(np.copy(it) if type(it) is np.ndarray else it for it in arguments))
    )


@pytest.mark.parametrize(
    ("function", "arguments"),
    [
        (lambda a, b: a / b, (1.0, 0.0)),
        (lambda a, b: a / b, (1, 0)),
        (lambda a, b: a // b, (1.0, -0.0)),
        (lambda a, b: divmod(a, b), (1.0, 0.0)),
        (lambda a, b: (a % b, a)[1], (1, 0)),
        (lambda a, b: a**b, (0.0, -1.0)),
        (lambda a: 1 / pow(a, 2), (1e200,)),
        (lambda a: a[0] / a[1], ([1.0, 0.0],)),
        (lambda a, n: a >> n, (8, -1)),
        (lambda k: k + 2**31, (np.arange(3, dtype="i4"),)),
        (lambda k, n: k * n, (np.arange(3, dtype="i4"), 2**40)),
        (lambda x: max(v for v in x if v > 9), (X,)),
        (lambda x: max([v for v in x if v > 9], key=abs), (X,)),
        (lambda x: next(x), (X,)),
        (lambda x: min(x[0], x[1], default=0), (X,)),
        (lambda x: functools.reduce(max, x), ([],)),
    ],
)
@pytest.mark.parametrize("backend", ["numpy", "native"])
def test_what_raises_in_python_raises(function, arguments, backend):
    with pytest.raises(Exception) as wanted:
        function(*arguments)
    with pytest.raises(wanted.type) as raised:
        chad.compile(function, backend=backend)(*arguments)
    assert isinstance(raised.value, chad.Error)


def test_numpys_numbers_do_not_raise():
    inverse = chad.compile(lambda a: 1 / a, backend="native")
    assert [inverse(2.0), inverse(2.0), inverse(np.float64(0))] == [0.5, 0.5, np.inf]
    with pytest.raises(ZeroDivisionError):
        inverse(0.0)
    assert compiled(lambda a: 1 / a[0])([np.float64(0)]) == np.inf
    assert compiled(lambda a: 1 / a if a else 7.0)(0.0) == 7
    assert_same(lambda a, b: (a**b, a**2.0, (-math.inf) ** 0.5), -2.0, 3.0)
    assert_same(lambda k, n: (k < 2**31, k > -n, k / n), np.arange(3, dtype="i4"), 2**40)


def quotients(a, b):
    return a // b, a % b, np.fmod(a, b), a // 0, a[0] % b[0], np.where(b != 0, a // b, -1)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_numpys_integers_give_zero_for_a_divisor_of_zero(dtype, backend):
    a, b = np.array([[4, 5, -6, -7], [0, 2, 4, 0]], dtype)
    with np.errstate(divide="ignore"):
        wanted = quotients(a, b)
    assert_close(chad.compile(quotients, backend=backend)(a, b), wanted)


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_remainder_is_no_index_of_an_empty_array(backend):
    with pytest.raises(IndexError):
        chad.compile(lambda x, k: (x[k[0] % len(x)], k)[1], backend=backend)(X[:0], np.arange(3))


def test_a_quotient_that_does_not_fit_is_refused():
    quotient = compiled(lambda a, b: a // b)
    assert quotient(1 - 2**63, -1) == 2**63 - 1
    with pytest.raises(chad.Error, match="does not fit 64 bits"):
        quotient(-(2**63), -1)


def unreachable(costs):
    best = 0 if costs[0] < 0 else sys.maxsize
    return min(best + 1, 5)


def table_of_powers(n):
    table = [0] * n
    for i in range(n):
        table[i % 2] += 2**62
    return table[0]


def digits(x):
    return (len(x) * 10**20 + 7) % 10


def integer_start(x):
    y = np.full(3, 0 if x[0] < 100 else 0.5)
    y[0] = x[1]
    return y


def rectified(x, shift=9):
    y = np.zeros_like(np.array([max(0, v - shift) for v in x]) * 2)
    for i in range(len(x)):
        y[i] += x[i]
    return y


def no_terms(x, limit=9):
    y = np.array([sum(v for v in x if v > limit), 1])
    y[1] = x[1]
    return y


def changes_an_item(x):
    items = [{"a": x[0]}, {"a": x[1]}]
    chosen = items[int(x[0])]
    items[1]["a"] = 9.0
    return chosen["a"]


def first_item(items):
    y = np.full(2, items[0])
    y[0] = items[1]
    return y


@pytest.mark.parametrize(
    ("function", "argument", "words"),
    [
        (lambda a: abs(a ** (1 / 3)), -8.0, "complex"),
        (unreachable, X, "64 bits"),
        (lambda n: n + 1, 2**63 - 1, "64 bits"),
        (lambda n: sum(10**18 + i for i in range(n)), 10, "64 bits"),
        (lambda x: len(x) ** 2 * len(x) * 2**30 * 2**27, X, "64 bits"),
        (table_of_powers, 6, "64 bits"),
        (digits, X, "may be an integer"),
        (integer_start, X, "may be an integer"),
        (rectified, X, "may be an integer"),
        (no_terms, X, "may be an integer"),
        (first_item, [1, 2.5], "may be an integer"),
        (lambda x: np.full_like(np.ones(2, int) * max(5, x[0]), 0.5), X, "may be an integer"),
        (lambda x: isinstance(max(1, x[0] / 2), int), X, "may be an integer"),
        (lambda x: x.astype(np.array(min(1, x[1])).dtype), X, "may be an integer"),
        (lambda x: (v := True if x[0] > 0 else x[1] > 0) + v, X, "NumPy's bools"),
        (lambda x: np.square(x > 0), X, "cannot have the dtype int8"),
        (lambda x: x[1:], np.ones(3, np.float16), "cannot have the dtype float16"),
        (changes_an_item, X, "share memory"),
        (lambda x: sorted(x), np.array([3, np.nan, 1]), "NaN"),
    ],
)
def test_a_number_that_would_differ_is_refused(function, argument, words):
    with pytest.raises(chad.CompileError, match=words):
        compiled(function)(argument)


def test_bools_on_one_side_of_a_branch_stay_bools():
    def doubled(x):
        return (v := x > 0 if x[0] > 0 else x) + v

    function = compiled(doubled)
    for x in (X, -X, X):
        np.testing.assert_array_equal(function(x), doubled(x), strict=True)


def zero_sums(x):
    y = np.array([sum(0 * a * b for b in x) for a in x])
    y[0] = 0.5
    return y


def test_a_float_that_may_be_an_integer_runs_where_it_cannot_matter():
    assert_same(rectified, X, 2)
    assert_same(no_terms, X, 2)
    assert_same(zero_sums, X)
    assert_same(first_item, [1.5, 2])
    assert_same(lambda x: np.sqrt(np.array([max(0, v - 9) for v in x]) + 2).sum(), X)
    assert_same(lambda x: isinstance(max(1, x[1]), float), X)
    assert_same(lambda n: sum(i**3 for i in range(n)), 50)


# Arrays with no axes


def bump(total, by):
    total += by


def through_a_helper(x):
    total = np.zeros(())
    for v in x:
        if v > 0:
            bump(total, v)
    return total


def through_an_alias(x):
    a = np.asarray(x[0])
    b, c = np.asarray(a), a.copy()
    b *= 3
    a[...] = a[()] + 1
    c.fill(7)
    return a, b, c, isinstance(np.where(x[0] > 0, 1, 2), np.ndarray)


def swaps_through_a_view(x):
    first = x[..., 0]
    x[..., 0] = x[..., 1]
    x[..., 1] = first
    return x


def of_an_argument(a):
    b = a
    b += 1
    return a


@pytest.mark.parametrize("function", [through_a_helper, through_an_alias, swaps_through_a_view])
def test_an_array_with_no_axes_is_an_array(function):
    assert_same(function, X)


def test_an_argument_with_no_axes():
    assert [compiled(of_an_argument)(each) for each in (np.array(1.0), np.float64(1))] == [2, 1]
    assert_close(chad.grad(lambda x: through_a_helper(x) ** 2)(X), 13 * (X > 0))


# Iterators


def visiting(consume):
    def function(x):
        seen = np.zeros(len(x))

        def visit(i):
            seen[i] = 1 + seen.sum()
            return x[i] > 2

        return consume(visit, range(len(x)), seen), seen

    return function


def until_true(visit, positions, seen):
    for found in map(visit, positions):
        if found:
            break
    return found


def reads_between_items(visit, positions, seen):
    return [seen.sum() for _ in (visit(i) for i in positions)]


@pytest.mark.parametrize(
    "function",
    [
        visiting(lambda visit, positions, _: any(visit(i) for i in positions)),
        visiting(lambda visit, positions, _: all(not visit(i) for i in positions)),
        visiting(lambda visit, positions, _: next(filter(visit, positions))),
        visiting(lambda visit, positions, _: next((i for i in positions if visit(i) > 1), -1)),
        visiting(until_true),
        visiting(reads_between_items),
        lambda x: next(i for i in range(10) if x[i] > 2),
        lambda x: any(x[i] * x[j] > 7 for i in range(10) for j in range(i)),
        lambda x: any((x[0], x[1])[i] > 2 for i in (0, 1, 2) if i < 2 or x[1] < 0),
        lambda x: list(itertools.accumulate([(x[0],), (x[1],)]))[1],
        lambda x: list(itertools.accumulate(x, max, initial=2.0)) + list(itertools.accumulate(x)),
    ],
)
def test_items_are_made_only_as_they_are_needed(function):
    assert_same(function, X)


@pytest.mark.parametrize(
    "consume",
    [
        lambda visit, positions, _: True in map(visit, positions),
        lambda visit, positions, _: len(list(zip((1, 2), map(visit, positions), strict=False))),
        lambda visit, positions, seen: [seen.sum() for _ in enumerate(map(visit, positions))],
    ],
)
def test_effects_that_would_come_too_early_are_left_to_cpython_or_refused(consume):
    assert_same(visiting(consume), X)
    with pytest.raises(chad.CompileError, match="make it a `list`"):
        chad.grad(lambda x: x @ visiting(consume)(x)[1])(X)


# Arguments


def test_a_change_that_the_caller_could_not_see_is_refused():
    def only_changes(x):
        x[0] = 1.0

    def remembers(x, calls=[0.0]):  # noqa: B006
        calls[0] += 1
        return x * calls[0]

    def writes_one(a, b):
        a[0] = 5.0
        return a[1] * b[0]

    with pytest.raises(chad.CompileError, match="return the new values"):
        compiled(only_changes)(X)
    with pytest.raises(chad.CompileError, match="default value would last until the next call"):
        compiled(remembers)(1.0)
    assert compiled(remembers)(1.0, [1.0]) == 2
    for function in (chad.grad(writes_one), lambda a, b: chad.grad(writes_one)(a, a)):
        with pytest.raises(chad.Error, match="share memory"):
            compiled(function)(X, X)
