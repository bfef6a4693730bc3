"""Subscripts and assignments give what CPython gives, and raise where it raises."""

import copy
import dataclasses
import inspect
import sys

import numpy as np
import pytest

import chad

ARGUMENTS = {
    "x": np.array([0.5, -1.25, 2.0, 0.75]),
    "a": np.arange(12.0).reshape(4, 3),
    "counts": np.array([-(2**31), 1, 2, 5], np.int32),
    "at": np.array([0, 2, 7]),
    "k": 7,
}


def arguments_of(function):
    return [copy.copy(ARGUMENTS[name]) for name in inspect.signature(function).parameters]


class Doubled:
    def __init__(self, halves):
        self.halves = halves

    @property
    def values(self):
        return 2 * self.halves

    @values.setter
    def values(self, values):
        self.halves = values / 2

    def __getitem__(self, key):
        return self.values[key]

    def __setitem__(self, key, values):
        self.halves[key] = values / 2


@dataclasses.dataclass(frozen=True)
class Frozen:
    values: np.ndarray


def property_in_place(x):
    holder = Doubled(x)
    holder.values += 1
    return holder.halves


def own_item_in_place(x):
    holder = Doubled(x)
    holder[1:] += 1
    return holder.halves


def owner_is_evaluated_once(x):
    holders = [Doubled(x), Doubled(x * 3)]
    last = holders[-1]
    last.scale = 1.0
    holders.pop().scale += 1
    return x * last.scale * len(holders)


def right_side_rebinds_the_target(x):
    def step():
        nonlocal x
        x = x * 10
        return 1.0

    x += step()
    return x


def list_plus_array_in_place(x):
    items = [1.0]
    items += x
    return items


def subtracts_the_lowest_integer(x, counts):
    total = x[0]
    for i in range(len(x)):
        total -= counts[i]
        x[i] -= counts[i]
    return x + total


def array_in_a_long_list_of_numbers(x, k):
    items = [0.0] * 30
    items[k] = x[:1]
    return items[k]


def huge_slices(x):
    return x[:: sys.maxsize] + x[: 10**30] + x[sys.maxsize : -sys.maxsize - 1 : -1]


@pytest.mark.parametrize(
    "function",
    [
        property_in_place,
        own_item_in_place,
        owner_is_evaluated_once,
        right_side_rebinds_the_target,
        list_plus_array_in_place,
        subtracts_the_lowest_integer,
        array_in_a_long_list_of_numbers,
        huge_slices,
    ],
)
def test_gives_what_cpython_gives(function):
    found = chad.compile(function, backend="numpy")(*arguments_of(function))
    np.testing.assert_allclose(found, function(*arguments_of(function)), rtol=1e-14, strict=True)


def unused_read(x, k):
    _ = x[k]
    return x[0]


def unused_write(x, a, k):
    a[k] = 0
    return x[0]


def only_the_length_of_a_row(a, k):
    return a[0, 0] * len(a[k])


def part_of_a_gather(x, at):
    return (2 * x[at])[0]


def unused_in_a_loop(x, at):
    total, _ = 0.0, 0.0
    for i in range(len(at)):
        total += x[i]
        _ += x[at[i]]
    return total


@pytest.mark.parametrize("backend", ["numpy", "native"])
@pytest.mark.parametrize(
    "function",
    [unused_read, unused_write, only_the_length_of_a_row, part_of_a_gather, unused_in_a_loop],
)
def test_index_out_of_bounds_raises_though_its_value_is_unused(function, backend):
    for each in (function, chad.value_and_grad(function, backend=backend)):
        with pytest.raises(IndexError):
            each(*arguments_of(function))


def used_subscripts(x, at, a):
    total = np.sum(np.sin(x[at]) * 2)
    rows = np.zeros(len(a))
    for i in range(len(a)):
        rows[i] = x[i]
    for i in range(len(x)):
        total += rows[i]
    for i in range(len(at)):
        if total > 0:
            total = total * x[at[i]]
    return total + x[3]


def test_subscripts_that_are_used_get_no_assert():
    compiled = chad.compile(used_subscripts, backend="numpy")
    compiled(ARGUMENTS["x"], np.array([0, 2, 1]), ARGUMENTS["a"])
    assert "out of bounds" not in compiled.source


def store(array, key, value):
    array[key] = value
    return array


def more_axes_in_place(x):
    x += x[None]
    return x


def more_axes_in_a_loop(x):
    for _ in range(len(x)):
        x[1:] += x[None, 1:]
    return x


def narrower_product_in_place(a):
    a @= a[:3, :1]
    return a


def item_of_a_tuple(x):
    pair = (x, x)
    pair[0] += 1
    return x


def field_of_a_frozen_dataclass(x):
    Frozen(x).values += 1
    return x


@pytest.mark.parametrize(
    ("function", "error"),
    [
        (lambda x: x[x[:0]], IndexError),
        (lambda x: store(x, x > 0, x[None, :3]), TypeError),
        (lambda counts, k: store(counts, 0, k * 2**40), OverflowError),
        (lambda counts, x: store(counts, slice(None), x[0] * 1e10), OverflowError),
        (lambda at, x: store(at, 0, x[0] * np.nan), ValueError),
        (lambda x: (x[x > 9].max(), x[0])[1], ValueError),
        (lambda x, k: (x.reshape(k, 2), x[0])[1], ValueError),
        (more_axes_in_place, ValueError),
        (more_axes_in_a_loop, ValueError),
        (narrower_product_in_place, ValueError),
        (item_of_a_tuple, TypeError),
        (field_of_a_frozen_dataclass, AttributeError),
    ],
)
def test_raises_what_cpython_raises(function, error):
    for each in (function, chad.compile(function, backend="numpy")):
        with pytest.raises(error):
            each(*arguments_of(function))


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_array_of_one_element_is_stored_only_where_numpy_allows_it():
    def outcome(function):
        try:
            return function(np.arange(3.0), 0, np.ones(1)).tolist()
        except ValueError:
            return ValueError

    assert outcome(chad.compile(store, backend="numpy")) == outcome(store)


def one_array_in_two_lists(x):
    first, second = [], []
    for i in range(len(x)):
        row = x * i
        first.append(row)
        second.append(row)
    first[0][0] = 9.0
    return second[0]


def right_side_changes_the_indices(x, at):
    def step():
        at[0] = 1
        return 1.0

    x[at[:2]] += step()
    return x


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (right_side_changes_the_indices, "changes the indices"),
        (one_array_in_two_lists, "may be the same array"),
    ],
)
def test_is_refused(function, message):
    with pytest.raises(chad.Error, match=message):
        chad.compile(function, backend="numpy")(*arguments_of(function))


@pytest.mark.parametrize("backend", ["reference", "native"])
def test_a_float32_in_a_list_leaves_the_other_items_whole(backend):
    def added(x, k):
        totals = [1e300] * len(x)
        totals[k] = x[0]
        for each in x:
            totals[k] += each
        return np.array(totals)

    x = np.arange(20, dtype=np.float32)
    assert chad.compile(added, backend=backend)(x, 3).tolist() == added(x, 3).tolist()
