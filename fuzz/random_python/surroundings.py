"""What a program may use from its module: helpers, classes, and state that changes later."""

import ast
import re

# A program gets only the definitions that it needs.
_DEFINITIONS = """
import collections
import contextlib
import copy
import dataclasses
import functools
import heapq
import itertools
import math
import types
import typing

import numpy as np
import pandas as pd

def blend(a, b, weight=0.5, *, shift=0.0):
    return weight * a + (1 - weight) * b + shift

def first_above(values, limit):
    for position, value in enumerate(values):
        if value > limit:
            return value * (position % 3 + 1)
    return values.sum()

def halved(value):
    while abs(value) > 0.613:
        value = value / 2
    return value

def bumped(values, by):
    values[0] += by
    return values[-1]

def shift_in(values, item):
    values[1:] = values[:-1]
    values[0] = item

def running_total(total):
    def add(term):
        nonlocal total
        total = 0.5 * total + term
        return total
    return add

class Pair(typing.NamedTuple):
    first: np.ndarray
    second: float

class Moving:
    drag = 0.5

    @property
    def energy(self):
        return self.mass * np.mean(self.force() ** 2)

    @property
    def level(self):
        return 2 * self.mass

    @level.setter
    def level(self, value):
        self.mass = value / 2

    def weight(self):
        return self.mass * self.drag

    def force(self):
        return -self.drag * self.position

    def push(self, by, rate=0.5):
        self.position += rate * by
        return self

    def drain(self, amount):
        self.mass = self.mass * 0.5 - amount
        return self.mass

    def __add__(self, other):
        return Body(self.position + other.position, self.mass)

class Body(Moving):
    def __init__(self, position, mass=1.0):
        self.position = position
        self.mass = mass

class Spring(Body):
    drag = 0.25

    def __init__(self, position, mass=2.0):
        super().__init__(position.copy(), mass)
        self.rest = position[0]

    def force(self):
        return super().force() + self.rest

    def push(self, by, rate=0.75):
        self.position = self.position - rate * by
        return self

@dataclasses.dataclass
class Particle(Moving):
    position: np.ndarray
    mass: float = 0.5

RATE = 0.75
COUNT = 2
ENABLED = True
MODE = "fast"
TABLE = np.linspace(0.3, 1.5, 5)
ROW = TABLE[1:4]
WEIGHTS = [0.5, 1.25, -0.75]
SERIES = [0.1 * step for step in range(20)]
CONFIG = {"gain": 1.25, "inner": {"offsets": [0.25, 0.5]}}
SEEN = {1, 2}
OPTIONS = types.SimpleNamespace(scale=0.5, table=np.array([0.5, 2.0]))
activation = np.tanh

def damped(value, factor=0.5, *, offset=0.25):
    return value * factor + offset

def make_gain(gain):
    def get():
        return gain
    def put(value):
        nonlocal gain
        gain = value
    return get, put

get_gain, put_gain = make_gain(1.5)
PARTIAL = functools.partial(damped, factor=1.5)

class Settings:
    shared = 0.25

    def __init__(self):
        self.own = 1.5
        self.history = [0.5]

    @property
    def both(self):
        return self.own + self.shared

    def scaled(self, value):
        return value * self.own

class Tuned(Settings):
    def scaled(self, value):
        return super().scaled(value) + 0.5

SETTINGS = Tuned()

@dataclasses.dataclass
class Limits:
    low: float
    values: np.ndarray

LIMITS = Limits(0.25, np.array([1.0, 0.5]))

class Meter:
    def __init__(self):
        self.count, self.level = 0, 0.5
        self.bins, self.buffer = np.arange(3), np.zeros(3)

    def tick(self):
        self.count += 1
        return self.count

    def record(self, value):
        self.level = value
        return self.level * (self.tick() % 3)

    def rotate(self):
        self.bins[:] = list(collections.deque(self.bins.tolist(), 2)) + [self.count % 4]

generator = np.random.default_rng(0)
METER = Meter()
CALLS = 0
HISTORY = []
NOTES = {}
VISITED = {0}

def shown(value):
    print("shown", value)
    return value

class Rejected(ValueError):
    def __init__(self, amount):
        super().__init__(amount)
        self.amount = 2 * amount

def checked(value):
    if value < -0.291:
        raise Rejected(value)
    return value * 0.5

class Scaling:
    def __init__(self, values, factor):
        self.values, self.factor = values, factor

    def __enter__(self):
        self.values *= self.factor
        return self.values.sum()

    def __exit__(self, *raised):
        self.values /= self.factor

class Forgiving:
    def __init__(self, kinds):
        self.kinds, self.failures = kinds, 0

    def __enter__(self):
        return self

    def __exit__(self, kind, error, trace):
        self.failures += kind is not None
        return isinstance(error, self.kinds)

@contextlib.contextmanager
def shifted(values, by):
    values += by
    try:
        yield values.sum()
    finally:
        values -= 0.5 * by

@contextlib.contextmanager
def counted():
    METER.count += 2
    yield
    METER.count -= 1

def running_means(values):
    total = 0.0
    for count, value in enumerate(values, 1):
        total += value
        yield total / count

def noted(values):
    for value in values:
        METER.count += 1
        yield value * 0.5
    print("exhausted")

def decaying(values, count):
    buffer = values * 1.0
    for _ in range(count):
        buffer *= 0.5
        yield buffer

class Slotted:
    __slots__ = ("amount", "spare")

    def __init__(self, amount):
        self.amount = amount

class Doubling:
    def __init__(self, amount):
        self.amount = amount

    def __setattr__(self, name, value):
        super().__setattr__(name, 2 * value)

class Halved:
    def __set_name__(self, owner, name):
        self.name = "_" + name

    def __get__(self, instance, owner):
        return getattr(instance, self.name) + 0.25

    def __set__(self, instance, value):
        setattr(instance, self.name, value / 2)

class Described:
    amount = Halved()

    def __init__(self, amount):
        self.amount = amount

class Tagged:
    def __new__(cls, amount):
        made = super().__new__(cls)
        made.tag = amount * 3
        return made

    def __init__(self, amount):
        self.amount = amount + self.tag

def nested(value, depth):
    return value if depth <= 0 else np.sin(nested(value, depth - 1)) + value

def shrunk(value):
    if abs(value) < 0.613:
        return value
    return shrunk(value / 2) + 0.25

def tree_sum(values):
    if len(values) <= 1:
        return values.sum()
    return 0.5 * tree_sum(values[: len(values) // 2]) + tree_sum(values[len(values) // 2 :])

def shuffled(count):
    return np.argsort(np.sin(np.arange(count) * 2.5 + 1))

def table(count):
    rows = np.arange(count)
    reading = np.where(rows % 4 == 1, np.nan, np.cos(rows))
    site = np.array(["a", "b", "c"])[rows % 3]
    return pd.DataFrame({"reading": reading, "site": site}, shuffled(count)[::-1])

def levels(count, dtype):
    return (np.arange(count) * 97 + 200).astype(dtype)
"""

# The globals that a program may write to.
WRITTEN = ("generator", "METER", "CALLS", "HISTORY", "NOTES", "VISITED")

# Expressions that give a float from outside, each with statements that change what it gives.
OUTSIDE = {
    "RATE": ["global RATE; RATE = -1.25", "global RATE; RATE = 2"],
    "(COUNT / 4)": ["global COUNT; COUNT += 1", "global COUNT; COUNT = 2.5"],
    "sum(0.25 for _ in range(COUNT))": ["global COUNT; COUNT += 1"],
    "(0.5 if ENABLED else 1.5)": ["global ENABLED; ENABLED = False"],
    '(0.5 if MODE == "fast" else 1.5)': ['global MODE; MODE = "exact"'],
    "TABLE[<int> % 5]": ["TABLE[:] *= 2", "global TABLE; TABLE = np.arange(7.0)"],
    "ROW.sum()": ["TABLE[2] = -1", "ROW[0] += 1"],
    "WEIGHTS[-1]": ["WEIGHTS[2] = 2.0", "WEIGHTS.append(1.5)", "WEIGHTS.reverse()"],
    "sum(WEIGHTS)": ["WEIGHTS.pop()", "WEIGHTS[0] += 1"],
    "SERIES[<int> % 4]": ["SERIES.reverse()", "del SERIES[:10]"],
    'CONFIG["gain"]': ['CONFIG["gain"] = 0.5', 'global CONFIG; CONFIG = {**CONFIG, "gain": 3.0}'],
    'CONFIG.get("extra", 0.5)': ['CONFIG["extra"] = 1.5'],
    'CONFIG["inner"]["offsets"][1]': ['CONFIG["inner"]["offsets"][1] = 2.0'],
    "(0.5 if SEEN else 1.5)": ["SEEN.clear()"],
    "OPTIONS.scale": ["OPTIONS.scale = 1.5"],
    "OPTIONS.table[1]": ["OPTIONS.table[1] = 0.25", "OPTIONS.table = np.arange(3.0) - 2"],
    "activation(<float>)": ["global activation; activation = np.cos"],
    "damped(<float>)": [
        "damped.__defaults__ = (1.5,)",
        'damped.__kwdefaults__["offset"] = 1.0',
        "damped.__code__ = (lambda value, factor=0, *, offset=0: value - factor).__code__",
    ],
    "get_gain()": ["put_gain(0.25)"],
    "PARTIAL(<float>)": ['PARTIAL.keywords["factor"] = 0.25'],
    "SETTINGS.both": ["SETTINGS.own = 0.25", "Settings.shared = 1.0", "SETTINGS.shared = 2.0"],
    "SETTINGS.history[-1]": ["SETTINGS.history.append(1.5)"],
    "SETTINGS.scaled(<float>)": [
        "SETTINGS.own = 0.25",
        "SETTINGS.scaled = lambda value: value - 1",
        "Settings.scaled = lambda self, value: value - 1",
        "SETTINGS.__class__ = Settings",
    ],
    "(LIMITS.low + LIMITS.values[0])": ["LIMITS.low = 1.0", "LIMITS.values[0] = -2"],
    "Body(TABLE).weight()": ["Moving.drag = 1.5", "Body.drag = 0.125"],
}


def _defined_by(node):
    if isinstance(node, ast.Import):
        return {each.asname or each.name for each in node.names}
    if isinstance(node, ast.Assign):
        return {each.id for each in ast.walk(node.targets[0]) if isinstance(each, ast.Name)}
    return {node.name}


_PIECES = [(_defined_by(node), ast.unparse(node)) for node in ast.parse(_DEFINITIONS).body]


def words_of(text):
    """Give the names that a text mentions, other than attributes."""
    return set(re.findall(r"(?<![.\w])\w+", text))


def needed_by(text):
    """Give the definitions that a text uses, directly or through others, in their order."""
    chosen, words = set(), words_of(text)
    while more := {piece for names, piece in _PIECES if names & words} - chosen:
        chosen |= more
        words |= words_of("\n".join(more))
    return [piece for _, piece in _PIECES if piece in chosen]
