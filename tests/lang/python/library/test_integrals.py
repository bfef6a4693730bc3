"""The quadratures of `scipy.integrate` have SciPy's values, and slopes by Leibniz's rule."""

import math

import numpy as np
import pytest
from scipy import integrate, special
from scipy.integrate import quad
from support import assert_close

import chad

P, ALONG = np.array([1.3, 0.7, 2.1]), np.array([0.3, -0.5, 0.8])
X = np.linspace(0, 2, 20)


def broken(x, p):
    return np.exp(x) if x < p[0] else p[1]


# Each integral, and its closed form.
CASES = {
    "reversed limits": (
        lambda p: quad(lambda x, a: math.sin(a * x), p[2], p[1], args=p[0])[0],
        lambda p: (np.cos(p[0] * p[2]) - np.cos(p[0] * p[1])) / p[0],
    ),
    "the whole line": (
        lambda p: quad(lambda x: np.exp(-p[0] * np.abs(x - p[1])), -np.inf, np.inf, epsabs=0)[0],
        lambda p: 2 / p[0],
    ),
    "singular ends": (
        lambda p: quad(lambda x: x ** (p[1] - 1) * (1 - x) ** (p[1] - 1), 0, 1)[0],
        lambda p: special.beta(p[1], p[1]),
    ),
    "a jump at a point": (
        lambda p: quad(broken, 0, p[2], (p,), points=[p[0], 5])[0],
        lambda p: np.expm1(p[0]) + p[1] * (p[2] - p[0]),
    ),
    "a slope that is rougher than the value": (
        lambda p: quad(lambda x: 1 + (p[0] - 1.3) * np.sin(60 * x), 0, 3)[0],
        lambda p: 3 + (p[0] - 1.3) * (1 - np.cos(180)) / 60,
    ),
    "fixed_quad": (
        lambda p: integrate.fixed_quad(lambda x, a: a * x**3, 0, p[1], (p[0],))[0],
        lambda p: p[0] * p[1] ** 4 / 4,
    ),
    "simpson": (
        lambda p: integrate.simpson(p[0] * (p[1] * X) ** 2, x=p[1] * X),
        lambda p: p[0] * (2 * p[1]) ** 3 / 3,
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_values_and_slopes(name):
    f, exact = CASES[name]
    value, slope = chad.value_and_grad(f, backend="numpy")(P)
    assert_close(value, f(P), 1e-10)
    assert_close(slope, chad.grad(exact)(P), 1e-7)


def tail(p, starts):
    return sum(quad(lambda x: np.exp(-p[0] * x), p[1] * each, np.inf)[0] for each in starts)


def exact_tail(p, starts):
    return np.sum(np.exp(-p[0] * p[1] * starts)) / p[0]


def test_in_a_loop_to_second_order():
    found = chad.hvp(tail, backend="native")(P, X, ALONG)
    assert_close(found, chad.hvp(exact_tail)(P, X, ALONG), 1e-8)


def test_forward_mode_and_the_source():
    change = chad.jvp(tail, backend="reference")
    assert_close(change(P, X[:2], ALONG), chad.jvp(exact_tail)(P, X[:2], ALONG), 1e-8)
    chad.parse(change.source)


def test_on_jax():
    slope = chad.grad(lambda p: quad(lambda x: np.exp(p * x), 0, 1)[0], backend="jax")
    assert_close(slope(1.0), 1.0)


def test_a_double_integral():
    def f(p):
        return integrate.dblquad(lambda y, x: p[0] * x * y, 0, 1, 0, lambda x: p[1] * x)[0]

    assert_close(chad.grad(f, backend="numpy")(P), [P[1] ** 2 / 8, P[0] * P[1] / 4, 0])


def test_the_error_and_a_failure_are_scipys():
    def f(power, end):
        return quad(lambda x: x**power * np.cos(x), 0, end)

    slope = chad.value_and_grad(f, (0, 1), has_aux=True, backend="numpy")
    for power in (2.0, 0.5, -0.5):
        (value, error), _ = slope(power, 3.0)
        assert np.allclose([value, error], f(power, 3.0), rtol=[1e-11, 0.1], atol=0)
    assert_close(slope(0.0, 0.0), ((0, 0), (0, 1)))
    with pytest.warns(integrate.IntegrationWarning, match="subdivisions"):
        assert np.isnan(slope(-1.0, 3.0)[1]).all()


def test_a_jump_that_moves_is_reported():
    slope = chad.grad(lambda p: quad(broken, 0, 2.6, (p,))[0], backend="numpy")
    for place in (1.3, 1.0):  # the first lies on the border of two pieces
        with pytest.raises(chad.RunError, match="points"):
            slope(np.array([place, 0.7]))


def test_the_error_has_no_slope():
    with pytest.raises(chad.CompileError, match="has no slope"):
        chad.grad(lambda p: quad(lambda x: p * x, 0, 3)[1])(1.0)
