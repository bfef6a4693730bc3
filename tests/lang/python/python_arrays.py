"""Python functions of arrays and of nested parameters, as people write them."""

import functools
import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy
import numpy as np
import scipy.linalg
from numpy import tanh as squash
from numpy.linalg import norm
from python_cases import M, X, Y, case
from scipy import special
from scipy.special import expit, logsumexp

import chad

SQUARE = M.T @ M + np.eye(3)
LABELS = np.array([2, 0, 1, 2])
SETTINGS = {"decay": 0.1, "data": Y}
MODEL = chad.parse("""
def smooth(v: real[n], by: real) { {top: logsumexp(v * by), rest: v[1:]} }
def cube(x: f64) { x ** 3 }
""")


@case(X[:3], M, Y[:4])
def least_squares(w, a, y):
    return np.mean((a @ w - y) ** 2) + SETTINGS["decay"] * norm(w) + np.dot(SETTINGS["data"][:3], w)


@case(X[:3], M, np.array([1.0, 0, 0, 1]))
def logistic(w, a, y):
    p = np.clip(expit(a.dot(w)), 1e-9, 1 - 1e-9)
    return -numpy.sum(y * np.log(p) + (1 - y) * np.log1p(-p))


@case(M, LABELS)
def cross_entropy(logits, labels):
    return (logsumexp(logits, axis=1) - logits[np.arange(len(labels)), labels]).mean()


@case(M)
def by_hand_softmax(z):
    e = np.exp(z - z.max(axis=-1, keepdims=True))
    p = e / e.sum(axis=1)[:, None]
    return (p * special.log_softmax(z, 1) + special.softmax(z, axis=0) ** 2).sum()


@case(M[:, :1], M[:1], X[:1])
def broadcasting(column, row, one):
    return np.sum(np.sin(column * row + one) * (column + row)[:1] * (column - row)[..., -1:])


@case(M)
def distances(points):
    gaps = points[:, None, :] - points[np.newaxis]
    return np.triu(np.sqrt((gaps**2).sum(-1) + 1e-9), 1).sum()


@case(X)
def slices(x):
    return x[::2] @ x[1::2] + x[::-1] @ x + x[-2:].prod() + x[4:1:-2].sum() + x[3:99].sum() ** 2


@case(X)
def differences(x):
    return np.sum(np.diff(x, 2) ** 2) + np.sum((np.roll(x, 1) - x) ** 2 * np.roll(x, -2))


@case(M)
def laplacian(u):
    out = np.zeros_like(u)
    out[1:-1] = u[2:] - 2 * u[1:-1] + u[:-2]
    out[:, 0] += np.roll(u, 1, axis=0)[:, 1]
    out[0, ::2] = 3.0, u[0, 0]
    return np.sum(out * np.cos(u))


@case(X)
def masks(x):
    y = x.copy()
    y[y < 0] = 0
    y[(x > 0.5) & ~(x > 1)] *= x[0]
    return x[x > 0.2].mean() + y @ y + np.where(x > 0, np.sqrt(np.abs(x)), -x).sum()


@case(X)
def repeated_indices(x):
    once, each, at = np.zeros(3), np.zeros(3), np.array([0, 2, 0, -1, 1, 0])
    once[at] += x
    np.add.at(each, at, x)
    return once @ each + x[[0, 0, -1]].prod()


@case(M, SQUARE)
def einsums(a, s):
    stacked = np.stack([a, a**2])
    batched = np.einsum("...ij,jk->...ik", stacked, s)
    return np.einsum("ij,jk,ik", a, s, a) + np.einsum("ii->", s) + batched.std()


@case(X, Y)
def joining(x, y):
    tall, wide = np.vstack((x, y)), np.column_stack([x, y])
    long = np.concatenate([[0.5], x, np.append(y, 2), np.hstack([x[0], y])])
    return np.sum(tall.T * wide**2) + np.cumsum(long) @ long + np.stack([x, y], -1)[2, 1]


@case(X)
def reshaping(x):
    a = x.reshape(2, -1)
    b = np.expand_dims(a, 0).transpose(2, 0, 1).squeeze(1)
    return (a @ b).ravel() @ np.arange(4) + np.flip(a, 1).flatten()[1] * a.size / a.ndim


@case(SQUARE, X[:3])
def gaussian(k, y):
    factor = np.linalg.cholesky(k)
    z = scipy.linalg.solve_triangular(factor, y, lower=True)
    return z @ z + y @ np.linalg.solve(k, y) + np.log(np.diag(factor)).sum()


@case(M[:3])
def determinants(a):
    sign, logarithm = np.linalg.slogdet(a)
    return sign * logarithm + np.linalg.det(a[::-1]) + np.trace(np.linalg.inv(a))


@case(M)
def norms(a):
    return (
        norm(a) + norm(a, axis=1).max() + norm(a[0], 1) + norm(a[1], np.inf) + a.var(0, ddof=1)[0]
    )


@case(np.abs(X) + 0.5)
def special_functions(x):
    return np.sum(special.gammaln(x) + special.erf(x) + special.xlogy(x, x)) + math.lgamma(x[0])


@case(X, Y)
def more_maths(x, y):
    z = np.logaddexp(x, y) + np.hypot(x, y) + np.arctan2(x, y) + np.arcsinh(x) + np.log10(y**2)
    return np.sum(np.maximum(z, np.square(y)) + np.minimum(x, 0) + np.round(x + 0.01, 1) + x % 0.4)


@case(M)
def geometry(v):
    return np.cross(v[0], v[1]) @ v[2] + (np.outer(v[0], v[1]) * np.eye(3)).sum() + np.sort(v)[0, 0]


@case(X[:3])
def curves(p):
    t = np.linspace(0, p[0], 11)
    u, v = np.meshgrid(t, p)
    return np.trapezoid(np.polyval(p, t), t) + np.average(u * v, axis=0, weights=p**2).sum()


@case(X)
def tiles(x):
    return np.tile(x, 2) @ np.repeat(x, 2) + np.pad(x, 1)[:-2] @ x + x[np.argmax(x)] * x.argmin()


@case(X)
def integer_arrays(x):
    whole = np.zeros(len(x), dtype=int)
    whole[:] = 3 * x
    return x @ whole + x @ (x > 0).astype(float) + int(4 * x[2]) // 4 * round(x[2]) * x[0]


@case({"w": M, "b": X[:4], "scale": 0.5, "kind": "tanh"}, Y[:3])
def parameters_in_a_dict(params, x):
    z = params["w"] @ x + params["b"]
    z = squash(z) if params["kind"] == "tanh" else z
    return params["scale"] * z.sum() + sum(np.sum(params[key] ** 2) for key in ("w", "b"))


@case([(M, X[:4]), (M.T[:2], Y[:2])], Y[:3])
def layers_in_a_list(layers, x):
    for w, b in layers[:-1]:
        x = np.maximum(0, w @ x + b)
    w, b = layers[-1]
    return np.sum((w @ x + b) ** 2)


@case([M, M.T[:2]], Y[:3])
def layers_by_number(weights, x):
    for k in range(len(weights)):
        x = np.tanh(weights[k] @ x)
    return x[0]


class Spring(NamedTuple):
    stiffness: float
    rest: float = 1.0


@dataclass
class Chain:
    spring: Spring
    points: np.ndarray

    @property
    def lengths(self):
        return np.abs(np.diff(self.points))

    def energy(self):
        return self.spring.stiffness * np.sum((self.lengths - self.spring.rest) ** 2)


@case(Chain(Spring(2.0, 0.4), X))
def objects(chain):
    other = Chain(Spring(chain.spring.rest), chain.points**2)
    other.points = other.points + chain.points
    return chain.energy() + other.energy()


@case([0.5, -1.5, 2.0], [[1.0, 2.0], [3.0, -4.0]])
def plain_lists(xs, rows):
    both = xs + [row[1] for row in rows]
    first, *others = xs[-1], xs[0], xs[1]
    return sum(v * v for v in both) * first + max(others) + np.sum(rows) * len(both)


def _doubled(function):
    @functools.wraps(function)
    def wrapper(*arguments, **options):
        return 2 * function(*arguments, **options)

    return wrapper


def _penalty(x, *, order=2, weight=1.0):
    return weight * np.sum(np.abs(x) ** order)


@case(X)
@_doubled
def wrapped(x):
    return functools.partial(_penalty, order=3)(x, weight=0.5) + _penalty(x)


@case(M, 1)
def axis_as_an_argument(a, axis):
    return np.sum(a.sum(axis) ** 2) + np.max(a, axis=(0, 1))


@case(X)
def calls_the_language(x):
    found = MODEL.smooth(x, by=2)
    return found["top"] + found["rest"] @ x[:-1] + chad.grad(MODEL.cube)(x[0])


@case(X)
def gradient_penalty(x):
    slope = chad.grad(lambda v: np.sum(np.sin(v) * x))(x**2)
    return slope @ slope


case(0.3, 0.9)(lambda a, b: (lambda c: c * a)(b) if a < b else b)
