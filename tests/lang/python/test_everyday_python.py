"""Exceptions, context managers, generators, classes and recursion mean what they do in CPython."""

import contextlib
import functools
import math
import numbers
import threading

import numpy as np
import pytest
from in_step import W, assert_in_step, cases_of
from support import BACKENDS, assert_close

import chad

LOCK = threading.Lock()

# Exceptions


class TooLargeError(ValueError):
    def __init__(self, value):
        super().__init__("too large")
        self.value = value


def _checked(x):
    if x > 1:
        raise TooLargeError(x)
    return x**2


def catches_a_failed_factorisation(w):
    try:
        return np.linalg.cholesky(np.diag(abs(w)) + w[0] * np.eye(3) * 2).sum()
    except np.linalg.LinAlgError:
        return 1e3 + np.sum(w**3)


def catches_in_a_loop(w):
    total = 0.0
    for each in w:
        try:
            total += math.log(each)
        except ValueError:
            total -= each**2
            continue
        else:
            total *= 2
        finally:
            total += 1
        total += each
    return total


def catches_from_a_loop(w):
    scale = w[1]
    try:
        scale = scale * 2
        total = sum(math.sqrt(each + 1.5) for each in w)
    except (ArithmeticError, ValueError):
        total = w[0] ** 2
    return total * scale


def chooses_among_handlers(w):
    try:
        try:
            found = _checked(w[2]) + 1 / float(math.floor(w[0]))
        except ZeroDivisionError:
            found = w[0] * 3
    except TooLargeError as error:
        found = w[1] ** 2 + 0 * len(error.args)
    return found


def catches_what_is_certain(w):
    try:
        len(w[0])
    except TypeError:
        w = w * 2
    try:
        import no_such_module  # noqa: F401
    except ImportError:
        w = w + 1
    try:
        scale = {"a": 1.0}["b"]
    except KeyError:
        scale = 3.0
    try:
        raise TooLargeError(w[0])
    except ValueError as error:
        return scale * np.sum(w**2) * error.value


def catches_from_cpython(w):
    try:
        scale = float("no number")
    except ValueError as error:
        scale = len(str(error))
    return scale * np.sum(w**2)


def catches_an_index(w):
    try:
        return w[int(2 * w[2])] ** 2
    except IndexError:
        return w[0] ** 3


def raises_again(w):
    try:
        try:
            return _checked(w[2])
        except ValueError:
            raise
    except Exception:
        return w[0] * w[1]


def catches_from_a_while(w):
    x = w[0]
    try:
        while x < 5:
            x = x + math.sqrt(x)
    except ValueError:
        return w[1] ** 2
    return x


# Context managers


class Scaled:
    def __init__(self, log):
        self.log = log

    def __enter__(self):
        self.log.append(2.0)
        return 3.0

    def __exit__(self, kind, error, trace):
        self.log.append(5.0)
        return kind is KeyError


@contextlib.contextmanager
def _doubled(box):
    box["x"] = box["x"] * 2
    try:
        yield box["x"]
    finally:
        box["x"] = box["x"] + 1


def manages(w):
    log, box = [], {"x": w}
    with Scaled(log) as scale, _doubled(box) as twice, LOCK:
        total = scale * np.sum(twice**2)
    with Scaled(log):
        raise KeyError
    with contextlib.suppress(ValueError):
        total += math.log(w[0])
    return total * sum(log) + box["x"][0]


def silences_in_a_loop(w):
    for _ in range(100):
        with np.errstate(divide="ignore", invalid="ignore"):
            w = np.where(w > 0, np.sqrt(w), w * 0.99)
    return np.sum(w**2)


# Generators


def _pairs(x):
    for k in range(len(x) - 1):
        yield x[k], x[k + 1]


def _both_ways(x):
    yield from _pairs(x)
    if x[0] > 0:
        return
    yield from _pairs(x[::-1])


def _iterates(x):
    while True:
        x = np.cos(x)
        yield x


def generates(w):
    return sum(a * b**2 for a, b in _both_ways(w)) + np.array(list(_pairs(w))).prod()


def stops_an_endless_generator(w):
    last = w[0]
    for each in _iterates(w[0]):
        if abs(each - last) < 0.05:
            break
        last = each
    return each * w[1]


def takes_items_one_by_one(w):
    items = iter(_pairs(w))
    (a, b), (c, d) = next(items), next(items)
    return a * b + c * d**2 + next(items, 2.0)


# Classes and questions about types


class Positive:
    def __set_name__(self, owner, name):
        self.name = f"_{name}"

    def __get__(self, instance, owner):
        return np.exp(getattr(instance, self.name))

    def __set__(self, instance, value):
        setattr(instance, self.name, value / 2)


class Registered(type):
    def __call__(cls, *arguments):
        made = super().__call__(*arguments)
        made.extra = 1.5
        return made


class Spring(metaclass=Registered):
    stiffness = Positive()

    def __new__(cls, *_):
        made = super().__new__(cls)
        made.rest = 0.25
        return made

    def __init__(self, stiffness):
        self.stiffness = stiffness

    def __setattr__(self, name, value):
        super().__setattr__(name, value * 3 if name == "extra" else value)

    def __getattr__(self, name):
        if name.startswith("double_"):
            return 2 * getattr(self, name[7:])
        raise AttributeError(name)

    @classmethod
    def stiff(cls, stiffness):
        return cls(stiffness + 1)


class Point:
    __slots__ = ("x", "y")

    def __init__(self, x):
        self.x = x

    @functools.singledispatchmethod
    def unused(self): ...


def makes_instances(w):
    spring, point = Spring.stiff(w[0]), Point(w[1])
    assert not hasattr(point, "y") and not hasattr(spring, "colour")
    return spring.double_stiffness * spring.extra + spring.rest * point.x**2


def asks_about_types(w):
    facts = [
        hasattr(w, "shape"),
        hasattr(w[0], "__len__"),
        callable(np.sin),
        callable(w),
        isinstance(w[0], numbers.Real),
        np.issubdtype(w.dtype, np.floating),
        type(w).__name__ == "ndarray",
        w.__class__ is np.ndarray,
        getattr(w, "units", None) is None,
        np.asarray(w) is w,
        w.copy() is w,
        issubclass(type(w[0]), float),
    ]
    return np.sum(w**2) * sum(2**k for k, each in enumerate(facts) if each)


def imports(w):
    import os.path
    from math import sin

    from scipy import special

    return sin(w[0]) * special.expit(w[1]) * len(os.path.basename("a/bc"))


def mixes_kinds_after_a_branch(w):
    name, extra = ("sin", None) if w[0] > 0 else ("cos", w[1:])
    return np.sum(getattr(np, name)(w)) + _total(extra)


def _total(extra):
    return 0.0 if extra is None else np.sum(extra**2)


def has_a_side_that_is_never_taken(w):
    return np.sum(w**2) if w[0] < 100 else np.frombuffer(w.tobytes()).sum()


# Recursion and growth


def _reflected(x):
    return 1 / _reflected(1 - x) if x < 0.5 else x**3


def _halved(x):
    return x if abs(x) < 0.02 else np.sin(_halved(x / 2)) * 2


def _tree_sum(x):
    return x[0] ** 2 if len(x) == 1 else _tree_sum(x[: len(x) // 2]) + _tree_sum(x[len(x) // 2 :])


def _adaptive(f, a, b, depth):
    middle = (a + b) / 2
    if depth == 0 or abs(f(middle) - (f(a) + f(b)) / 2) < 0.05:
        return (b - a) * f(middle)
    return _adaptive(f, a, middle, depth - 1) + _adaptive(f, middle, b, depth - 1)


def recurses(w):
    return _reflected(w[1]) + _halved(w[0]) + _tree_sum(w) + sum(_reflected(each) for each in w)


def recurses_adaptively(w):
    return _adaptive(lambda t: np.exp(w[0] * t), 0.0, 1.0, 30)


def grows_in_a_while(w):
    x, rows = w**2, []
    while x.sum() < 17.3:
        x = np.append(x, x[-1] + 1)
        rows.append(x[1:])
    return x @ x + sum(each.sum() for each in rows)


@pytest.mark.parametrize("function", cases_of(globals()), ids=lambda each: each.__name__)
def test_agrees_with_cpython(function):
    assert_in_step(function)


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_handler_is_compiled_and_needs_no_prologue(backend):
    assert_in_step(catches_in_a_loop, backend=backend)
    (slope := chad.grad(catches_a_failed_factorisation, backend=backend))(W)
    assert not slope._latest.variant.reading.prologue


def test_an_exception_that_no_handler_takes_is_raised():
    def partly(w):
        try:
            return math.log(w[0]) + _checked(w[2])
        except TooLargeError:
            return w[1]

    slope = chad.grad(partly, backend="numpy")
    assert_close(slope(W), [0, 1, 0])
    with pytest.raises(ValueError, match="math domain"):
        slope(-W)


def test_a_handler_never_sees_a_statement_half_done():
    def half_done(w):
        total = 0.0
        try:
            for each in w:
                total += math.log(each)
        except ValueError:
            pass
        return total

    assert_close(chad.grad(half_done)(abs(W)), 1 / abs(W))
    with contextlib.suppress(chad.CompileError):
        assert_close(chad.grad(half_done)(W), [1 / W[0], 0, 0])


def test_a_refusal_is_not_caught():
    def hides(w):
        try:
            return np.frombuffer(w.tobytes()).sum()
        except Exception:
            return 0.0

    with pytest.raises(chad.CompileError, match="tobytes"):
        chad.grad(hides)(W)


def test_a_lock_is_released_after_a_refusal():
    def locked(w):
        with LOCK:
            return np.frombuffer(w.tobytes()).sum()

    with pytest.raises(chad.CompileError):
        chad.grad(locked)(W)
    assert not LOCK.locked()


def test_a_refused_side_is_reported_when_it_is_taken():
    with pytest.raises(chad.CompileError, match="tobytes"):
        chad.grad(has_a_side_that_is_never_taken)(W * 1000)
