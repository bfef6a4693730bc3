"""The `match` statement gives what CPython gives, for constant and for computed subjects."""

import enum
from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pytest
from support import BACKENDS, assert_close, central_difference

import chad

X = np.array([0.5, -1.5, 2.5, 3.25, 1.125])


class Mode(enum.Enum):
    SOFT = "soft"
    HARD = "hard"


class Level(enum.IntEnum):
    LOW = 1


@dataclass
class Circle:
    radius: float


@dataclass
class Plate:
    width: float
    height: float


class Point(NamedTuple):
    x: float
    y: float


class Scaled:
    __match_args__ = ("doubled",)

    def __init__(self, by):
        self.by = by

    @property
    def doubled(self):
        return 2 * self.by

    def first(self, items):
        match items:
            case [__head, *__rest]:
                return __head * len(__rest)


def described(x, subject):
    match subject:
        case None:
            return x
        case True:
            return 2 * x
        case "tanh" | "sigmoid" | Mode.SOFT:
            return np.tanh(x)
        case 0 | -1 | 2.5 | Level.LOW:
            return 3 * x
        case int(n) if n > 5:
            return x**n
        case float() as rate:
            return rate * x
        case str():
            return 4 * x
        case Circle(radius) | Point(0, radius):
            return radius**2 * x
        case Plate(width, height=height) if width > height:
            return width * x
        case Scaled(doubled, by=1.5):
            return doubled + x
        case Scaled(missing=_):
            return -x
        case []:
            return 5 * x
        case [only]:
            return only * x
        case ("sum", *terms, last):
            return sum(terms) * x + last
        case [[a, b], *_]:
            return a * x + b
        case {"scale": scale, "more": {"shift": shift}}:
            return scale * x + shift
        case {"scale": scale, **others}:
            return scale * x + sum(others.values())
    return 6 * x


@pytest.mark.parametrize(
    "subject",
    [
        *(None, True, False, np.True_, "tanh", "other", b"tanh", Mode.SOFT, Mode.HARD, np.sin),
        *(0, 1, -1, 3, 7, np.int64(7), 2.5, 0.25, np.float64(0.25), np.float32(0.25)),
        *(Circle(2.0), Point(0.0, 3.0), Point(1.0, 3.0), Plate(3.0, 2.0), Plate(2.0, 3.0)),
        *(Scaled(1.5), Scaled(2.0), (), [], (2.0,), [2.0], [1.0, 2.0], ("sum", 1.0, 2.0, 3.0)),
        *(("sum", 1.0), [[2.0, 3.0], [4.0, 5.0]], ([1.0, 2.0, 3.0], "x"), range(3, 4), {}),
        *({"scale": 2.0, "more": {"shift": 1.0}}, {"scale": 2.0, "a": 1.0, "b": 3.0}),
    ],
    ids=lambda subject: type(subject).__name__,
)
def test_each_kind_of_pattern(subject):
    value, slope = chad.value_and_grad(described, backend="reference")(0.75, subject)
    assert_close(value, described(0.75, subject))
    assert_close(slope, central_difference(described, (0.75, subject), {0: 1.0}), 1e-6)


def by_step(x):
    total = 0.0
    for step, each in enumerate(x):
        match step % 3, bool(each > 1):
            case 0, False:
                term = each**2
            case (1 | 2 as kind, True) if each < 3:
                term = kind * np.sin(each)
            case _:
                term = -each
        total += term
    return total


def leaving(x):
    total = 0.0
    for each in x:
        match int(each):
            case -1:
                continue
            case 3:
                break
            case 9:
                return -total
        total += each**2
    return total


def returning_from_a_loop(x):
    for each in x:
        match int(each):
            case 2:
                return each**3
    return 0.0


def of_a_computed_length(x):
    match [each**2 for each in x if each > 2]:
        case []:
            return x[0]
        case [only]:
            return only
        case [first, *middle, last]:
            return first * last + sum(middle)


def sometimes_none(x):
    best = None
    if x[0] > 0:
        best = x[1]
    match best, x[2]:
        case None, other:
            return other
        case found, other:
            return found * other


def bound_by_a_failed_guard(x):
    a = b = 1.0
    match x[0], int(x[1]):
        case a, 7:
            pass
        case b, _ if b > 100:
            pass
    return a * 10 + b


def one_option_only(x):
    match int(x[0]), x[1], x[2]:
        case (0, y, _) | (_, _, y) if y > 0:
            return y**2
    return x[3]


def through_an_alias(x):
    own = x.copy()
    match {"rows": [own, 1]}:
        case {"rows": [row, 1]}:
            row[0] = 0.0
    match own:
        case [*_]:  # an array is no sequence
            return 0.0
        case np.ndarray(shape=(size,)):
            return size * np.sum(own**2)


def of_instances_made_here(x):
    total = Scaled(x[0]).first([x[1], x[2]])
    for shape in (Circle(x[0]), Plate(x[1], x[2]), Scaled(x[3]), Point(x[4], x[0])):
        match shape:
            case Circle(radius=size) | Scaled(size):
                total += size**2
            case Plate(a, b) | (a, b):
                total += a * b
    return total


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    "f",
    [
        *(by_step, leaving, returning_from_a_loop, of_a_computed_length, sometimes_none),
        *(bound_by_a_failed_guard, one_option_only, through_an_alias, of_instances_made_here),
    ],
)
def test_computed_subjects(f, backend):
    step = chad.value_and_grad(f, backend=backend)
    for x in (X, -X, X * 0.7, X[::-1], X + 2.1, X + 9):
        value, slope = step(x)
        assert_close(value, f(x))
        assert_close(slope @ X, central_difference(f, (x,), {0: X}), 1e-6)


def test_a_name_that_no_case_has_bound():
    def f(x):
        match int(x), x:
            case 0, found:
                pass
        return found

    assert chad.compile(f)(0.5) == 0.5
    with pytest.raises(UnboundLocalError):
        chad.compile(f)(1.5)


def test_a_change_of_the_subject_is_seen():
    settings = {"mode": "tanh"}
    compiled = chad.compile(lambda x: described(x, settings["mode"]))
    for settings["mode"] in ("tanh", None, Mode.HARD):
        assert_close(compiled(0.5), described(0.5, settings["mode"]))


def test_too_many_patterns_raise_as_in_python():
    def f(x):
        match Circle(x):
            case Circle(a, b):
                return a + b

    for each in (f, chad.compile(f)):
        with pytest.raises(TypeError):
            each(1.0)


def test_what_cannot_be_followed_is_refused():
    with pytest.raises(chad.CompileError, match="its own way to look up keys"):
        chad.compile(described)(1.0, Counter(scale=2))
    with pytest.raises(chad.CompileError, match="neither true nor false"):
        chad.compile(lambda x: by_zero(x))(X)
    merged = chad.compile(lambda x: described(x, True if x > 0 else 3))
    assert merged(-1.0) == -6
    with pytest.raises(chad.CompileError):
        merged(1.0)


def by_zero(x):
    match x:
        case 0:
            return 1.0
    return 2.0
