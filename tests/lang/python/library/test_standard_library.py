"""Python's standard library in whole programs, which the table's single calls do not reach."""

import bisect
import dataclasses
import functools
import itertools
import math
import operator
import statistics
import typing

import numpy as np
import pytest
from numpy.typing import NDArray
from support import BACKENDS, assert_close, central_difference

import chad

X = np.array([0.55, -1.75, 2.25, 3.375, 1.125])
second, weight = operator.itemgetter(1), operator.attrgetter("inner.w")
summed = operator.methodcaller("sum", axis=0)


@dataclasses.dataclass
class Part:
    w: object
    inner: object = None


@functools.singledispatch
def size(value):
    return value**2


@size.register
def _(value: np.ndarray):
    return sum(size(each) for each in value) * 2


@size.register(list)
@size.register(Part)
def _(value):
    return size(value.w) + 1 if isinstance(value, Part) else size(value[0]) * 3


def getters(x):
    best = max(enumerate(x), key=second)
    ordered = sorted(zip(x, x**2, strict=True), key=operator.itemgetter(1))
    total = weight(Part(0, Part(x[0]))) * best[1] + ordered[1][0] + summed(x * x)
    return functools.reduce(operator.iadd, map(operator.neg, x), total)


def counting(x):
    total = sum(k * each for k, each in zip(itertools.count(1, 2), x))
    total += sum(map(operator.pow, x, itertools.repeat(2)))
    total += sum(itertools.islice(itertools.count(x[0], x[1]), 2, 9, 3))
    for step in itertools.count(1):
        if step > 3 * x[2]:
            break
        total += x[0] / step
    return total + sum(itertools.repeat(x[3], len(x)))


def slicing(x):
    total = sum(itertools.islice((each**3 for each in x), 1, None, 2))
    total += sum(itertools.starmap(operator.mul, itertools.zip_longest(x, x[2:], fillvalue=2.0)))
    for a, b in itertools.zip_longest(x[:2], x):
        total += b if a is None else a * b
    return total + sum(itertools.chain.from_iterable(np.outer(x, x)))


def selecting(x):
    total = sum(a * b**2 * c**3 for a, b, c in itertools.combinations(x, 3))
    for k, (a, b, c) in enumerate(itertools.permutations(x, 3)):
        total += k * (a - b) * c
    for k, (a, b, c) in enumerate(itertools.combinations_with_replacement(x, 3)):
        total += k * a * b + c
    return total + sum(f(g(x[0])) for f, g in itertools.permutations((np.sin, np.exp)))


def wrapping(x):
    def doubling(f):
        @functools.wraps(f)
        def wrapper(*given, **named):
            return 2 * f(*given, **named)

        return wrapper

    @doubling
    def cubed(value):
        return value**3

    return cubed(x[0]) + functools.update_wrapper(lambda v: cubed(v), cubed)(x[1])


def dispatching(x):
    return size(x) + size(x[0]) + size([x[1]]) + size(Part(x))


def converting(x):
    part = Part(x, [Part(x[0], 2.0)])
    plain = dataclasses.asdict(part)
    plain["w"][0] = 0.0  # it is a copy
    total = sum(np.sum(getattr(part, each.name)) for each in dataclasses.fields(part)[:1])
    (inner,) = dataclasses.astuple(part)[1]
    return total + plain["w"] @ x + plain["inner"][0]["w"] * math.prod(inner)


def parts_of_floats(x):
    total = 0.0
    for each in x:
        total += math.prod(math.modf(each)) + math.prod(math.frexp(each))
        total += math.ldexp(each, 3) * math.remainder(each, 0.4 * x[4] + 0.06)
    return total


def summarising(x):
    found = statistics.mean(x) * statistics.fmean(x, x**2) + statistics.median(x)
    return found + statistics.stdev(x) * statistics.pvariance(each**2 for each in x)


def interpolating(x):
    knots = typing.cast(NDArray[np.float64], np.sort(x))
    right = bisect.bisect(knots, 1.0)
    return knots[right] * knots[bisect.bisect_left([-1.0, 0.0, 0.4, 5.0], x[0])]


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    "f",
    [
        *(getters, counting, slicing, selecting, wrapping, dispatching, converting),
        *(parts_of_floats, summarising, interpolating),
    ],
)
def test_values_and_slopes(f, backend):
    value, slope = chad.value_and_grad(f, backend=backend)(X)
    direction = np.cos(np.arange(5.0))
    assert_close(value, f(X))
    assert_close(slope @ direction, central_difference(f, (X,), {0: direction}), 1e-6)


@pytest.mark.parametrize("backend", BACKENDS)
def test_parts_of_floats_are_exact(backend):
    def parts(x):
        return [(*math.frexp(each), math.ldexp(each, -7), *math.modf(each)) for each in x]

    x = np.array([0.1, -8.0, np.nextafter(8, 0), 1.7e308, 3e-300, 0.0, np.inf])
    assert np.array_equal(chad.compile(lambda x: np.array(parts(x)), backend=backend)(x), parts(x))


def test_a_version_that_is_registered_later_is_seen():
    generic = functools.singledispatch(lambda x: x)
    slope = chad.grad(lambda x: generic(x))
    assert slope(3.0) == 1
    generic.register(float, lambda x: x**2)
    assert slope(3.0) == 6


def test_an_endless_iterator_is_never_run_to_its_end():
    first_above = chad.compile(lambda x: next(k for k in itertools.count() if k > x))
    assert [first_above(each) for each in (2.5, 70.5, -1.0)] == [3, 71, 0]
    with pytest.raises(chad.CompileError, match="has no end here"):
        chad.compile(lambda x: sum(itertools.islice(itertools.repeat(x), 0, None, 5)))(2.5)


def test_too_little_data_raises_as_in_python():
    with pytest.raises(statistics.StatisticsError):
        chad.compile(lambda x: statistics.variance(x))(X[:1])
