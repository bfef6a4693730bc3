"""Objects keep the meaning that their classes give them, and each call sees their changes."""

import collections
import copy
import dataclasses
import enum
import functools
import math
import types
from fractions import Fraction
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from in_step import assert_in_step
from support import assert_close

import chad

X = np.array([1.0, 2, 4])


def compiled(function):
    return chad.compile(function, backend="reference")


# Classes


class Base:
    def __init__(self, x):
        self.__gain = 2 * x

    def gain(self):
        return self.__gain

    @property
    def half(self):
        return self.__gain / 2

    def __add__(self, other):
        return 1.0

    def __eq__(self, other):
        return other is None

    def __iadd__(self, other):
        return NotImplemented


class Derived(Base):
    def __init__(self, x):
        super().__init__(x)
        self.__gain = 10 * x

    @property
    def half(self):
        return super().half + self.__gain

    def __radd__(self, other):
        return 2.0


class Rate(collections.namedtuple("Rate", "share")):
    def __new__(cls, share):
        return super().__new__(cls, share / 100)


class Point(NamedTuple):
    x: float
    y: float = 7.0

    def count(self):
        return self.x + self.y


@dataclasses.dataclass
class Scaled:
    size: float
    unit: dataclasses.InitVar[float] = 1.0
    history: list = dataclasses.field(default_factory=list, init=False)

    def __post_init__(self, unit):
        self.size = self.size * unit


@dataclasses.dataclass
class Plain:
    size: float


class Undecorated(Plain):
    def __post_init__(self):  # the inherited `__init__` does not call this
        self.size = 0.0


@dataclasses.dataclass
class Clipped:
    size: float

    def __setattr__(self, name, value):
        super().__setattr__(name, min(value, 0.5))


@dataclasses.dataclass(frozen=True)
class Frozen:
    size: float


@dataclasses.dataclass
class OwnStart:
    size: float

    def __init__(self, size):
        self.size = size + 1


class Doubling:
    def __get__(self, instance, owner):
        return 0.0 if instance is None else 2 * instance.data[0]


class Owner:
    twice = Doubling()

    def __init__(self, data):
        self.data = data

    def __copy__(self):
        return Owner(self.data.copy())

    def __deepcopy__(self, memo):
        return self


class Mode(enum.IntEnum):
    FAST = 3


def own_copy(x):
    first = Owner(x.copy())
    copy.copy(first).data[0] = 9
    return first.data


def declines_in_place(x):
    total = Base(x[0])
    total += 1
    return total


def positional_only(x, /, **named):
    return x + named["x"]


@pytest.mark.parametrize(
    "function",
    [
        lambda x: (Derived(x).gain(), Derived(x).half),
        lambda x: (Base(x) + Derived(x), Derived(x) + Base(x)),
        lambda x: (Base(x) == None, Base(x) != None, Base(x) == "a"),  # noqa: E711
        lambda x: (Scaled(x, 3.0).size, Scaled(x).size, Scaled(x, unit=x).history),
        lambda x: (Undecorated(x).size, OwnStart(x).size, Frozen(x).size),
        lambda x: (Point(x[0]).count(), Point(x[0])._replace(y=x[1]).count()),
        lambda x: x * Mode.FAST.value * float("name"[:2] == "na"),
        lambda x: positional_only(x, x=2.0),
        lambda x: isinstance((v for v in x), collections.abc.Iterator),
        lambda x: isinstance(lambda: x, types.FunctionType),
        lambda x: (getattr(1.5, "size", 3), getattr(x[0], "size", 3), getattr(x, "unit", 2)),
        lambda x: (Rate(x).share, Clipped(x[0]).size, Owner(x).twice),
        lambda x: copy.deepcopy(Owner(x)).data,
        lambda x: f"{x}" == "{}".format(Plain(x)),  # noqa: UP032
        own_copy,
        declines_in_place,
    ],
)
def test_classes_have_pythons_meaning(function):
    assert_close(compiled(function)(X), function(X))


def thaws(x):
    held = Frozen(x)
    held.size = 2 * x
    return held.size


def never_yields(x):
    return x
    yield


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda x: copy.deepcopy(Owner(x)).data, "own `__deepcopy__`"),
        (lambda x: x[0] * float(f"{x[1]}"), "differentiated value reaches `str`"),
        (thaws, "frozen"),
        (never_yields, "a result must be numbers and arrays"),
    ],
)
def test_what_cannot_be_followed_is_refused(function, words):
    with pytest.raises(chad.CompileError, match=words):
        chad.jacobian(function)(X)


@pytest.mark.parametrize(
    "function",
    [
        lambda w: np.sum(Rate(w).share ** 2),
        lambda w: Clipped(w[0]).size * Clipped(w[1]).size,
        lambda w: Owner(w).twice ** 2,
    ],
)
def test_slopes_pass_through_the_hooks_of_a_class(function):
    assert_in_step(function)


def test_a_named_tuple_is_not_made_twice():
    assert compiled(lambda rate: rate)(Rate(5.0)) == (0.05,)


# Subclasses and look-alikes


class Percent(dict):
    def __getitem__(self, key):
        return dict.__getitem__(self, key) / 100


class Defaulting(dict):
    def __missing__(self, key):
        return 3.0


class Settings(dict):
    def describe(self):
        return "settings"


class FromOne(tuple):
    def __getitem__(self, at):
        return 7.0


class Tagged(np.ndarray):
    unit = "m"


class Squaring(np.ndarray):
    def sum(self):
        return float(np.asarray(self) @ np.asarray(self))


class Holder:
    def __array__(self, dtype=None, copy=None):
        return X


class Tensor(Holder):
    def __dlpack__(self): ...


@pytest.mark.parametrize(
    ("function", "argument"),
    [
        (lambda d: d["a"] + d["b"] + len(d), collections.Counter(a=2)),
        (lambda d: d["a"] + isinstance(d, collections.OrderedDict), collections.OrderedDict(a=2.0)),
        (lambda d: d["a"] + (type(d) is dict), Settings(a=2.0)),
        (lambda t: t[0], FromOne((1.0, 2.0))),
        (lambda a: a.sum(), X.view(Tagged)),
        (lambda a: np.sum(a), Holder()),
        (lambda a: a.std(), jnp.asarray(X)),
        (lambda s: np.asarray(s).std() + s.values[0] + s.to_numpy()[1] + len(s), pd.Series(X)),
        (lambda table: table.values[0] * table.shape[1], pd.DataFrame({"a": X, "b": X})),
    ],
)
def test_subclasses_and_conversions(function, argument):
    assert_close(chad.compile(function)(argument), function(argument), 1e-6)
    assert_close(chad.compile(lambda: function(argument))(), function(argument), 1e-6)


@pytest.mark.parametrize(
    ("function", "argument"),
    [
        (lambda s: s.std(), pd.Series(X)),
        (lambda s: s[0], pd.Series([4.0, 1, 2]).sort_values()),
        (lambda s: np.sum(s), pd.Series([1.0, np.nan])),
        (lambda s: s[1:] - s[:-1], pd.Series(X)),
        (lambda table: table - table.mean(), pd.DataFrame({"a": X})),
        (lambda a: np.sum(a), np.ma.array(X, mask=[0, 1, 0])),
        (lambda a: a.sum(), X.view(Squaring)),
        (lambda d: d["a"], Percent(a=5.0)),
        (lambda d: d.get("a", 1.0), Defaulting()),
    ],
)
def test_a_lookalike_is_not_taken_for_an_array_or_a_dict(function, argument):
    wanted = np.asarray(function(argument))
    for closed in (functools.partial(function, argument), lambda: function(argument)):
        np.testing.assert_allclose(compiled(closed)(), wanted, rtol=1e-14)
    np.testing.assert_allclose(compiled(function)(argument), wanted, rtol=1e-14)


def spread(a):
    return (2 * a).std()


def test_a_tensor_is_not_given_the_methods_of_numpy():
    tensor = Tensor()
    for function, arguments in [
        (compiled(spread), [tensor]),
        (compiled(functools.partial(spread, tensor)), []),
        (compiled(lambda: spread(tensor)), []),
        (chad.grad(lambda w, a: w * spread(a)), [1.0, tensor]),
    ]:
        with pytest.raises(chad.CompileError, match="of a Tensor is not NumPy's") as raised:
            function(*arguments)
        assert raised.value.location.source.name == __file__


# Changes between calls


def follows(function, *changes):
    """Check that a function that has already run gives what Python gives after each change."""
    native = chad.compile(function, backend="native")
    for change in (lambda: None, *changes):
        change()
        assert [native(1.0) for _ in range(3)] == [function(1.0)] * 3


def test_changed_methods_are_seen():
    class Layer:
        def activation(self, x):
            return 9 * x

        def __call__(self, x):
            return self.activation(x) + self.bias

        @property
        def bias(self):
            return 1.0

    class Other(Layer):
        bias = 4.0

    layer = Layer()
    follows(
        lambda x: layer(x),
        lambda: setattr(layer, "activation", lambda x: 2 * x),
        lambda: delattr(layer, "activation"),
        lambda: setattr(Layer, "bias", property(lambda self: 3.0)),
        lambda: setattr(layer, "__class__", Other),
        lambda: setattr(Layer, "__call__", lambda self, x: -x),
    )


def test_changed_constructors_and_operators_are_seen():
    class Box:
        def __init__(self, x):
            self.x = x

    follows(
        lambda x: Box(x).x if Box(x) else 0.0,
        lambda: (
            setattr(Box, "__init__", lambda self, x: Base.__init__(self, x))
            or setattr(Box, "x", 5.0)
        ),
        lambda: setattr(Box, "__len__", lambda self: 0),
    )


def test_changed_containers_are_seen():
    switches, queue, wanted = set(), collections.deque(), {"a"}
    first, second, counts = Plain(1.0), Plain(1.0), collections.Counter()

    def function(x):
        flags = (switches, queue, switches == wanted, "b" in switches, first == second)
        return x * sum(2**k for k, each in enumerate(flags) if each) + counts["a"] + len(switches)

    follows(
        function,
        lambda: switches.add("a"),
        lambda: queue.append(1),
        lambda: switches.add("b"),
        lambda: setattr(first, "size", 2.0),
        lambda: counts.update("aa"),
    )


def test_immutable_constants_are_folded():
    third = Fraction(1, 3)
    assert compiled(lambda x: x * (third + third < 1))(2.0) == 2


def test_max_gives_one_of_its_operands_itself():
    def later_write(a, b):
        larger = max(a, b)
        a[...] = 7.0
        return larger + 0.0

    def of_its_own_arrays(w, x):
        a, b = np.array(x[1]), np.array(x[0])
        larger = max(a, b)
        a[...] = 7.0
        return w * larger

    with pytest.raises(chad.CompileError, match="may share memory"):
        chad.compile(later_write)(np.array(2.0), np.array(1.0))
    with pytest.raises(chad.CompileError, match="may share memory"):
        chad.grad(of_its_own_arrays)(1.0, X)
    assert chad.compile(lambda flag: max(flag, True))(False) is np.True_


def test_cpython_can_write_to_an_array_with_no_axes():
    def filled(w, x):
        total = np.array(x[0])
        eval("total.fill(5.0)", {"total": total})
        return w[0] * total

    def drawn(w, x):
        np.random.default_rng(0).random(out=(total := np.array(x[0])))
        return w[0] * total

    assert_in_step(filled, X)
    assert_in_step(drawn, X)


@pytest.mark.parametrize(
    "search",
    [
        lambda items, x: x in items,
        lambda items, x: x in (items[0], items[1]),
        lambda items, x: items.count(x),
        lambda items, x: (items[1], 1.0) == (x, 1.0),
    ],
)
def test_a_search_for_nan_among_nans_is_refused(search):
    compiled, nan = chad.compile(search), float("nan")
    assert compiled([1.0, 2.0], 2.0) == 1
    assert compiled([1.0, 2.0], nan) == 0
    with pytest.raises(chad.RunError, match="depends on its identity"):
        compiled([1.0, nan], nan)


def test_floor_takes_a_numpy_integer_as_a_float():
    assert chad.compile(lambda k: math.floor(k))(np.int64(2**53 + 1)) == 2**53
    assert chad.compile(lambda k: math.floor(k))(2**53 + 1) == 2**53 + 1
