"""A NaN or an infinity that is not used puts no NaN into a derivative, through any product."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import define, normal

import chad

each_backend = pytest.mark.parametrize("backend", ["numpy", "native", "jax"])
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def kept(values):
    return np.sum(np.sin(np.where(np.isfinite(values), values, 0)))


def skipping(w, rows):
    total = 0.0
    for row in rows:
        residual = row @ w[0] - 1
        if np.isfinite(residual):
            total += residual * residual
    return total


def by_matmul(w, rows):
    return kept(rows @ w)


def by_other_names(w, rows):
    products = np.dot(rows, w[0]), np.tensordot(rows, w, 1), np.einsum("ij,jk,kl->il", rows, w, w)
    return sum(kept(each) for each in products)


def by_generator(w, rows):
    return kept(np.array([sum(a * b for a, b in zip(row, w[0], strict=True)) for row in rows]))


def by_outer_and_convolution(w, rows):
    smoothed = np.array([np.convolve(row, w[0, :2], "valid") for row in rows])
    return kept(np.outer(rows[:, 0], w[0])) + kept(smoothed)


def by_running_products(w, rows):
    return kept(np.cumprod(rows * w[0], 1)) + kept(np.prod(rows * w[1], 1))


def with_missing_rows(rows):
    return np.insert(rows, [1, 2], [[np.nan], [np.inf]], 0)


@pytest.mark.parametrize(
    ("loss", "backend"),
    [
        (skipping, "native"),
        (skipping, "jax"),
        (by_other_names, "numpy"),
        (by_generator, "numpy"),
        (by_outer_and_convolution, "native"),
        (by_running_products, "numpy"),
    ],
)
def test_missing_rows(loss, backend):
    w, rows = normal(3, 3), normal(4, 3)
    slope = chad.grad(loss, backend=backend)
    wanted = chad.grad(loss, backend="reference")(w, rows)
    assert_allclose(slope(w, with_missing_rows(rows)), wanted)


@pytest.mark.parametrize(
    ("size", "backend"), [(30, "numpy"), (30, "jax"), (30, "native"), (300, "native")]
)
def test_large_products(size, backend):
    w, rows = normal(size, size) / size, normal(size + 1, size)
    slope = chad.grad(by_matmul, backend=backend)
    assert_allclose(slope(w, with_missing_rows(rows)), rows.T @ np.cos(rows @ w), atol=1e-10)


@pytest.mark.parametrize("backend", ["numpy", "native"])
def test_second_order_forward_mode_and_printing(backend):
    w, rows, along = normal(3, 3), normal(4, 3), normal(9).reshape(3, 3)
    missing = with_missing_rows(rows)
    wanted = -rows.T @ (np.sin(rows @ w) * (rows @ along))
    assert_allclose(chad.hvp(by_matmul, backend=backend)(w, missing, along), wanted)
    slope = chad.grad(by_matmul, backend=backend)
    assert_allclose(chad.vjp(slope, backend=backend)(w, missing, along)[1], wanted)
    wanted = slope(w, missing)
    printed = chad.compile(define(slope.source), backend=backend)
    assert_allclose(printed(w, missing)["grad"]["w"], wanted)
    product = define("def f(w: f64[n], rows: f64[m, n]) { rows @ w }")
    rows[:, 0] = np.nan
    value, change = chad.jvp(product, backend=backend)(w[0], rows, np.array([0.0, 1, 0]))
    assert np.isnan(value).all()
    assert_allclose(change, rows[:, 1])


@each_backend
def test_what_is_used_still_shows(backend):
    """A sum of `scale`s is the same whether or not it is taken as a matrix product."""
    f = define("""def f(a: f64[n, k], b: f64[k, m]) {
      (for i < n, j < m { sum(for t < k { scale(a[i, t], b[t, j]) }) }, a @ b)
    }""")
    odd = [0, 1, -2, np.inf, -np.inf, np.nan]
    a, b = np.random.default_rng(0).choice(odd, (2, 40, 40), p=[0.5, 0.24, 0.23, 0.01, 0.01, 0.01])
    terms = a[:, :, None] * b
    careful, plain = chad.compile(f, backend=backend)(a, b)
    assert_allclose(careful, np.where((a[:, :, None] == 0) | (b == 0), 0, terms).sum(1))
    assert_allclose(plain, terms.sum(1))


@each_backend
def test_an_unused_matrix(backend):
    f = define("""def f(b: f64[n], shift: f64, all: f64[m, n, n]) {
      let values = for k < m {
        let a = all[k] * shift;
        sum(solve(a, b)) + sum(solve_lower(cholesky(a), b)) + logdet(a)
      };
      sum(sin(where(abs(values) < inf, values, 0)))
    }""")
    b, good = normal(2), np.array([[[2.0, 1], [1, 3]]])
    stack = np.concatenate([good, np.zeros((1, 2, 2)), np.full((1, 2, 2), np.nan)])
    wanted = chad.grad(f, ("b", "shift"), backend="reference")(b, 1.5, good)
    found = chad.grad(f, ("b", "shift"), backend=backend)(b, 1.5, stack)
    assert_allclose(np.hstack(found), np.hstack(wanted))
    if backend == "numpy":
        curvature = chad.hessian(f, "shift", backend=backend)
        assert_allclose(curvature(b, 1.5, stack), curvature(b, 1.5, good))


def test_curvature_where_the_cotangent_of_a_solve_is_zero():
    f = define("def f(b: f64[n], a: f64[n, n]) { sum(solve(a, b) ** 2) }")
    a = np.array([[2.0, 1], [0, 3]])
    assert_allclose(chad.hessian(f)(np.zeros(2), a), 2 * np.linalg.inv(a @ a.T))
