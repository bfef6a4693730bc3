"""Natural spellings that would cost an order too much get the form that an expert would write."""

import numpy as np
import pytest
from in_step import assert_in_step
from support import BACKENDS, normal

import chad

DATA, TABLE = normal(40), normal(20, 19)


def masked_means(w):
    x = np.sin(DATA * w[0])
    return sum(np.std(x[(low < DATA) & (low + 2 > DATA)] * w[1]) for low in np.arange(-2.0, 0))


def masked_rows(w):
    return np.sum(np.sqrt((TABLE * w[0] ** 2)[TABLE[:, 0] > 0, :1]) * w[1])


def masked_assignment(w):
    x = TABLE * w[0] ** 2
    x[x > 0] = np.log(x[x > 0]) * w[1]
    return np.sum(x**2)


def by_place_in_the_selection(w):
    chosen = (DATA * w[0])[DATA > 0]
    return np.sum(chosen * np.arange(len(chosen))) + chosen[-1] * w[1]


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    "function", [masked_means, masked_assignment, masked_rows, by_place_in_the_selection]
)
def test_selections(function, backend):
    assert_in_step(function, backend=backend)


@pytest.mark.parametrize("function", [masked_means, masked_assignment])
def test_a_sum_over_a_selection_does_not_list_it(function):
    (slope := chad.grad(function, backend="numpy"))(np.ones(3))
    assert "argsort" not in slope.source


def upper(w, x):
    x, out = np.sin(x * w[0]), np.zeros((x.shape[1], x.shape[1]))
    for i in range(x.shape[1]):
        out[i:, i] = out[i, i:] = x[:, i] @ x[:, i:] * w[1]
    return np.sum(out**2)


def lower(w, x):
    x, out = np.sin(x * w[0]), np.zeros((len(x), len(x)))
    for i in range(len(x)):
        out[i, :i] = out[:i, i] = x[:i] @ x[i] * w[1]
    return np.sum(out**2)


@pytest.mark.parametrize("function", [upper, lower])
def test_a_triangle_of_products_leaves_its_loop(function):
    assert_in_step(function, TABLE)
    (compiled := chad.compile(function, backend="numpy"))(np.ones(3), TABLE)
    in_loop = compiled.source.partition("loop ")[2].partition("\n  }")[0]
    assert "with" in in_loop
    assert "sum(" not in in_loop


def test_einsum_contracts_in_pairs():
    def f(a):
        return np.einsum("ij,jk,kl,lm,m->i", a, a, a, a, a[0])

    a = normal(300, 300)  # one nest of loops would take 10¹² steps
    np.testing.assert_allclose(
        chad.compile(f, backend="native")(a), a @ (a @ (a @ (a @ a[0]))), 1e-8
    )


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_history_needs_no_log(backend):
    def f(w):
        u = np.ones((6, 9))
        for t in range(8):
            u[1:, t + 1] = np.sin(w[0] * u[:-1, t]) + w[1]
            u[0, t + 1] = w[2]
        return np.sum(u**2)

    assert_in_step(f, backend=backend)
    (slope := chad.grad(f, backend="numpy"))(np.ones(3))
    assert "scan " not in slope.source
