"""A loop whose steps do not meet becomes a `for`. One whose steps do meet stays as it is."""

import numpy as np
import pytest
from in_step import assert_in_step
from support import BACKENDS

import chad


def table_of(w):
    return np.sin(np.arange(120.0).reshape(4, 5, 6) * w[0]) + w[1]


def from_the_row_before(w, n):
    a = table_of(w)[:, 0].copy()
    for t in range(1, 4):
        for s in range(1, 6):
            a[t, s] = np.cos(a[t - 1, s - 1] * w[2]) + a[t, s]
    return np.sum(a**2)


def downwards(w, n):
    a = table_of(w)[:, 0].copy()
    for t in range(3):
        for s in range(5, 0, -1):
            a[t, s] = a[t, s - 1] * w[2] + a[t + 1, s]
    return np.sum(a**2)


def with_a_history(w, n):
    u = table_of(w)
    for t in range(3):
        for j in range(1, 5):
            for i in range(1, 4):
                u[t + 1, i, j] = w[2] * u[t, i - 1, j + 1] * u[t, i + 1, j]
    return np.sum(u**2)


def with_few_steps(w, n):
    u = table_of(w)
    for t in range(3):
        for i in range(min(n, 4)):
            u[t + 1, i + 1, 2:] = w[2] * u[t, i, :-2]
    return np.sum(u**2)


def from_the_step_before(w, n):
    a = table_of(w)[:, 0].copy()
    for t in range(1, 4):
        for s in range(1, 6):
            a[t, s] = np.cos(a[t, s - 1] * w[2]) + a[t - 1, s]
    return np.sum(a**2)


def from_any_row(w, n):
    a = table_of(w)[:, 0].copy()
    for t in range(1, 4):
        for s in range(1, 6):
            a[t, s] = np.cos(a[n, s - 1] * w[2])
    return np.sum(a**2)


SEQUENTIAL_LOOPS = {
    from_the_row_before: 1,
    downwards: 0,
    with_a_history: 1,
    with_few_steps: 1,
    from_the_step_before: 2,
    from_any_row: 2,
}


@pytest.mark.parametrize("function", SEQUENTIAL_LOOPS)
def test_only_independent_steps_are_freed(function):
    compiled = chad.compile(function, backend="numpy")
    compiled(np.ones(3), 2)
    assert compiled.source.count("loop ") == SEQUENTIAL_LOOPS[function]
    for count in (0, 2):
        assert_in_step(function, count)


@pytest.mark.parametrize("backend", BACKENDS)
def test_on_each_back_end(backend):
    assert_in_step(with_a_history, 0, backend=backend)
    assert_in_step(with_few_steps, -1, backend=backend)
