"""Writes that overlap their own reads, and sizes that a Python function computes."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import chad

each_backend = pytest.mark.parametrize("backend", ["numpy", "native", "jax"])


def assert_matches_python(function, x, backend):
    value, slope = chad.value_and_grad(function, backend=backend)(x)
    assert_allclose(value, function(x))
    step = 1e-6 * np.random.default_rng(0).normal(size=x.shape)
    change = (function(x + step) - function(x - step)) / 2
    assert_allclose(np.sum(slope * step), change, rtol=1e-5)


def shifted(x):
    a = np.cumsum(x)
    a[1:] = a[:-1]
    return np.sum(np.sin(a))


def shifted_by_two_and_added(x):
    a = np.cumsum(x)
    a[2:] += np.sin(a[:-2])
    return np.sum(np.sin(a))


def shifted_after_a_reshape(x):
    a = (np.outer(x, x) @ np.outer(x, np.cos(x))).ravel().copy()
    a[1:] = a[:0:-1]
    return np.sin(a) @ np.arange(len(a))


def shifted_in_a_loop(x):
    a = np.cumsum(x)
    for _ in range(len(x) - 4):
        a[1:] = a[:-1]
    return np.sum(np.sin(a))


def shifted_afresh_at_each_step(x):
    for _ in range(3):
        x = np.cumsum(x)
        x[1:] = x[:-1]
    return np.sum(np.sin(x))


@each_backend
@pytest.mark.parametrize(
    "function",
    [
        shifted,
        shifted_by_two_and_added,
        shifted_after_a_reshape,
        shifted_in_a_loop,
        shifted_afresh_at_each_step,
    ],
)
def test_an_overlapping_write_reads_the_old_values(function, backend):
    assert_matches_python(function, np.linspace(0.1, 1, 5), backend)


def last_of_an_inner_loop(p):
    y = np.ones(len(p))
    for i in range(len(p)):
        for j in range(i):
            y[i] = p[j, 0]
    return y @ y


def newton(p):
    u = p[0]
    for _ in range(50):
        h = np.bincount(np.arange(3), weights=2 * u, minlength=3)
        u = u - (u * u - p[0]) / h
        if np.abs(u * u - p[0]).max() < 1e-12:
            break
    return h.sum()


def masked_in_a_loop(p):
    for t in range(len(p)):
        kept = p[t][p[t] > 0]
    return kept @ kept


def perspective(p):
    return np.sum(p[:, :2] / p[:, 2:])


def assigned_from_a_last_column(p):
    q = p.copy()
    q[:, :2] = p[:, 2:5]
    return np.sum(np.where(p[:, 2:] > 4, q * q, p[:, 1:2]))


def one_row_at_a_time(p):
    total, i = 0.0, 0
    while total < 100:
        total += np.sum(p[i : i + 1] * p)
        i += 1
    return total


@each_backend
@pytest.mark.parametrize(
    "function",
    [
        last_of_an_inner_loop,
        newton,
        masked_in_a_loop,
        perspective,
        assigned_from_a_last_column,
        one_row_at_a_time,
    ],
)
def test_computed_sizes(function, backend):
    assert_matches_python(function, np.arange(1.0, 13).reshape(4, 3), backend)


def test_only_a_size_of_one_stretches():
    compiled = chad.compile(perspective, backend="numpy")
    for columns in (3, 4):
        p = np.arange(1.0, 1 + 5 * columns).reshape(5, columns)
        assert_allclose(compiled(p), perspective(p))
    with pytest.raises(ValueError, match="array sizes do not match"):
        compiled(np.ones((5, 6)))


@pytest.mark.parametrize("step", [1, 2, -1, -2])
@pytest.mark.parametrize("gap", [1, -1])
def test_a_slice_whose_ends_are_one_apart(step, gap):
    def part(x, start):
        return x[start : start + gap : step]

    compiled, x = chad.compile(part, backend="reference"), np.arange(4.0)
    for start in range(-6, 7):
        assert compiled(x, start).tolist() == part(x, start).tolist()
