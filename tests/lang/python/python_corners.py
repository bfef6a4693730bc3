"""Corners of Python and NumPy. Each takes a vector, and gives a tuple of what CPython gives."""

import copy
import dataclasses
import functools
import itertools
import math
from typing import NamedTuple

import numpy as np
import scipy.linalg
import scipy.special
import scipy.stats

CORNERS = []


def corner(function):
    CORNERS.append(function)
    return function


@corner
def iterators_are_lazy(x):
    scale, a, entries = 1.0, [x[0], 2.0, 3.0], {"a": x[1]}
    scaled, values = (scale * v for v in x), entries.values()
    scale, entries["a"], seen = 3.0, x[2], 0.0
    for i, v in enumerate(a):
        a[i], a[2], seen = v * v, 7.0, seen + v
    for v in reversed(a):
        a[0], seen = 9.0, seen + v
    return sum(scaled), sum(values), seen, isinstance(range(3), range)


@corner
def loops_that_change_kind_or_size(x):
    total, terms, curve, grown = 0, [1.0, x[0]], list(x), np.array([])
    for v in x:
        total += v * x
    for k in range(2, len(x)):
        terms.append(terms[-1] * x[k] + terms[-2])
        grown = np.append(grown, terms[k])
    while len(curve) > 1:
        curve = [(p + 2 * q) / 3 for p, q in itertools.pairwise(curve)]
    first, *rest = x
    rows = [v * x for v in x]
    for i in range(1, len(rows)):
        rows[i] = rows[i - 1] + 1
    series = sum(first**k / math.factorial(k) for k in range(25))
    pairs, some = [(v, v * v) for v in x], sum(v * x for v in x if v > 0)
    return total, terms, grown, curve, sum(rest), rows, series, pairs, some


@corner
def lists_and_dicts(x):
    bins, slots, rows = [0.0] * 3, [None] * len(x), [[0.0] * 2] * 2
    for i, v in enumerate(x):
        bins[i % 3] += v
        slots[i] = v * v
    rows[0][0] = x[0]
    entries = {"b": x[0]} | {"a": x[1]}
    kept = copy.deepcopy(entries)
    entries.update(c=entries.pop("b"))
    return (
        bins,
        slots,
        rows,
        [kept[key] for key in sorted(kept)] + list(entries.values()),
        sorted(x, key=abs, reverse=True),
        slots.index(max(slots)),
        math.fsum([1e100, x[0], -1e100]),
        sum(x[i] * 10**-i * (-1) ** (i - 2) + (i >> 1) + (i & 1) for i in range(len(x))),
        sum(a * b for a, b in itertools.combinations(x, 2)),
        sum(i * x[j] for i, j in itertools.product(range(len(x)), repeat=2)),
        next(v for v in x if v < 0),
    )


@corner
def appends_before_a_break(x):
    found = []
    for i in range(len(x)):
        for j in range(1, len(x)):
            if x[i] > 0:
                break
            found.append(x[i] * x[j])
    return (sum(found),)


class Pair(NamedTuple):
    a: float
    b: float

    def __add__(self, other):
        return Pair(self.a + other.a, self.b + other.b)

    def __rmul__(self, scale):
        return Pair(scale * self.a, scale * self.b)


@dataclasses.dataclass
class Bag:
    items: list

    def __len__(self):
        return len(self.items)


class Scaling:
    def __init__(self, scale):
        self.scale = scale

    def __call__(self, v):
        return self.scale * v


class Shifted(Scaling):
    def __call__(self, v):
        return super().__call__(v) + 1


@functools.cache
def fibonacci(n):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


@corner
def classes(x):
    pair, empty = Pair(x[0], x[1]), Bag([])
    full = dataclasses.replace(empty, items=[pair])
    return pair + 2 * pair, bool(empty), len(full), Shifted(x[0])(x), fibonacci(40)


@corner
def shapes(x):
    m, whole = np.outer(x, x[:3] + 1), np.arange(len(x))
    return (
        np.linspace(x, 2 * x, len(x)),
        np.flip(m, (0, 1)),
        np.sort(m, axis=None),
        np.round(whole) + np.floor(whole),
        np.fabs(whole),
        np.tril(m > 0),
        np.pad(m, ((1, 0), (0, 2)), constant_values=(1, 2)),
        [np.pad(x, 7, mode) for mode in ("edge", "wrap", "reflect", "symmetric")],
        np.meshgrid(x, x[:2], x[:3]),
        np.diff(x, prepend=0),
        np.repeat(x, whole),
        np.split(x, 2),
        np.r_[np.delete(x, 1), np.insert(x, 1, 2)],
        np.take_along_axis(m, whole[:, None] % 3, 1),
        np.where(m > 0),
        np.r_[m, m],
        x.reshape(len(x), -1) * x,
    )


@corner
def matrices(x):
    m = np.outer(x[:3], x[1:4]) + 5 * np.eye(3)
    stack = np.array([m, m.T @ m])
    np.fill_diagonal(m, x[:3] + 4)
    return (
        np.diag(x, -1) + np.diag(x, 1),
        np.trace(stack, axis1=1, axis2=2),
        np.kron(m, m[:2]),
        np.block([[m, m], [m.T, m]]),
        np.inner(stack, stack),
        np.linalg.solve(stack, stack.mT),
        np.linalg.cholesky(stack),
        np.linalg.det(stack),
        np.linalg.matrix_power(m, -2),
        scipy.linalg.cho_solve(scipy.linalg.cho_factor(m), x[:3]),
        m[np.triu_indices(3, 1)],
    )


@corner
def statistics(x):
    knots = np.linspace(-0.5, 1, 4)
    return (
        np.percentile(x, [10, 50]),
        np.corrcoef(x, x**2),
        np.interp(x, knots, x[:4]),
        np.searchsorted(knots, np.append(x, knots)),
        np.concatenate([np.convolve(x, x[:4], mode) for mode in ("full", "same", "valid")]),
        np.gradient(x, np.cumsum(x**2)),
        np.bincount((x > 0).astype(int), x, 3),
        np.log(scipy.special.erfc(9 * x)),
        scipy.special.gamma(x),
        scipy.special.logsumexp(x, b=x**2),
        scipy.stats.norm.logpdf(x, x[0], 2) + scipy.stats.poisson.logpmf(3, x**2),
    )


@corner
def sums_in_any_spelling(x):
    a, b, c, count, grows, doubles = 0, 0.5, np.float32(1), 0, 0.0, 1.0
    for v in x:
        a = a + v * v - 2 * v + 1
        b = np.sin(v) + b - v
        c = c - 0.5 + 0.25
        count = count + (v > 0) + (v > 0.2) - (v > 1)
        count -= v > 0.5
        grows = v * x + grows - 1
        doubles = doubles + v + 2 * doubles
    return a, b, c, count, grows, doubles, f"{True}{len(x)}" == f"True{len(x)}"


@corner
def a_later_term_changes_an_earlier(x):
    a, total = x.copy(), 0.0

    def doubles():
        a[0] *= 2
        return 1.0

    for _ in x:
        total = total + a + doubles()
    return total, a
