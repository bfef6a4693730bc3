"""Instances of subclasses of `float`, `list`, `dict` and `tuple` can hold differentiated values."""

import collections
import math

import numpy as np
import pytest
from in_step import W, assert_in_step, cases_of

import chad


class Length(float):
    def __new__(cls, value, unit="m"):
        made = float.__new__(cls, value)
        made.unit = unit
        return made

    def __neg__(self):
        return Length(-2 * float(self))

    @property
    def kilometres(self):
        return self / 1000


class Doubling(list):
    def __init__(self, items, name="doubling"):
        super().__init__(items)
        self.name = name

    def __add__(self, other):
        return Doubling([a + b for a, b in zip(self, other, strict=True)])

    def __getitem__(self, key):
        return 2 * list.__getitem__(self, key)


class Reversed(list):
    def __iter__(self):
        return reversed(self)


class Settings(dict):
    def __getattr__(self, key):
        try:
            return self[key]
        except KeyError:
            raise AttributeError(key) from None

    def __getitem__(self, key):
        return super().__getitem__(key) + 1

    def __setitem__(self, key, value):
        super().__setitem__(key, 3 * value)


class Vector(tuple):
    __slots__ = ()

    def __new__(cls, x, y):
        return super().__new__(cls, (x, 2 * y))

    def __add__(self, other):
        return Vector(self[0] + other[0], self[1] + other[1])


class Square(collections.namedtuple("Square", "side area")):
    __slots__ = ()

    def __new__(cls, side):
        return super().__new__(cls, side, side * side)


class Node:
    def __init__(self, value, parent=None):
        self.value, self.parent, self.children = value, parent, []
        if parent:
            parent.children.append(self)


def floats(w):
    a, b = Length(w[0]), Length(w[1], "ft")
    compared = (a > b) + (a == b) + bool(a) + isinstance(a, float) + len(b.unit)
    return math.sin(a) * b - (-a) + a.kilometres + max(a, b) + compared * np.array([a, b]) @ w[:2]


def a_float_in_a_loop(w):
    length = Length(w[1])
    for each in w:
        length = Length(length * each) if length > 0 else Length(length + 1)
    return length


def lists(w):
    items = Doubling([w[0], w[1]])
    items.append(w[2])
    for k in range(3):
        items[k] = items[k] * w[k]
    return (items + items)[1] + sum(items) * len(items.name) + (1 if Doubling([]) else len(items))


def numpy_takes_a_list_through_its_own_iterator(w):
    return np.array(Reversed([*w**2])) @ w


def dicts(w):
    settings = Settings(a=w[0])
    settings["b"] = w[1] ** 2
    settings.update(c=w[2])
    total = settings.a * dict(settings)["b"] + sum(settings.values()) ** 2
    return total * (hasattr(settings, "c") + hasattr(settings, "d") + ("a" in settings))


def tuples(w):
    x, y = Vector(w[0], w[1]) + Vector(w[2], 1.0)
    return x * y + Square(w[0]).area


def objects_that_point_at_each_other(w):
    root = Node(w[0])
    first, second = Node(w[1], root), Node(w[2], root)
    chosen = root if w[0] > 0 else first.parent
    nearest = sorted(chosen.children, key=lambda node: abs(node.value))[0]
    return nearest.value * second.parent.value


@pytest.mark.parametrize("function", cases_of(globals()), ids=lambda each: each.__name__)
def test_agrees_with_cpython(function):
    assert_in_step(function)


def test_cpython_is_given_the_real_classes(capsys):
    def shows(w):
        length, items = Length(w[0], "ft"), Doubling([1.0])
        print(f"{length:.1f}", length.unit, items, type(items).__name__)
        return length

    chad.grad(shows)(W)
    assert capsys.readouterr().out == "0.7 ft [1.0] Doubling\n"
