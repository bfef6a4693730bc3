"""Roots and minimisers of `scipy.optimize` have SciPy's values, and the implicit slopes."""

import math
import warnings
from functools import partial

import numpy as np
import pytest
from scipy import optimize, special
from support import BACKENDS, assert_close

import chad

P, ALONG = np.array([1.3, 0.7, 2.1]), np.array([0.3, -0.5, 0.8])
X = np.linspace(0.1, 2, 20)


def differences(f, step=1e-3):
    def along(e):
        return (8 * (f(P + e) - f(P - e)) - f(P + 2 * e) + f(P - 2 * e)) / 12 / step

    return np.array([along(each) for each in step * np.eye(3)])


def slope_of(f):
    return chad.grad(f, backend="numpy")(P)


def kepler(angle, eccentricity, mean):
    return angle - eccentricity * np.sin(angle) - mean


class Cubic:
    def __init__(self, p):
        self.a, self.b = p[0], p[1]

    def __call__(self, x):
        return x**3 + self.a * x - self.b

    def slope(self, x):
        return 3 * x * x + self.a


def system(v, p):
    return [v[0] ** 2 - p[0], v[0] * v[1] - p[1]]


def bowl(x, p):
    return np.sum((x - p[:2]) ** 2) + p[2] * np.exp(0.3 * x[0] * x[1])


def decay(x, a, b):
    return a * np.exp(-b * x)


def counted(found):
    return found.root + found.iterations + 100 * found.function_calls


def bracket_or_else(p):
    try:
        return optimize.brentq(kepler, 0, 0.1, args=(p[1], p[0]))
    except ValueError:
        return p[2] ** 2


def fsolve_in_full(p):
    x, found, status, message = optimize.fsolve(system, [1, 1], (p,), full_output=True)
    if status != 1:
        raise RuntimeError(message)
    return x[1] + found["fvec"][0]


def held_at_a_bound(p):
    bounds = [(None, p[1]), (-1, None)]
    found = optimize.minimize(bowl, [0, 0], args=(p,), bounds=bounds, tol=1e-13)
    return found.x @ found.x + found.fun


def robust_fit(p):
    options = {"bounds": (0, [9, p[1]]), "loss": "soft_l1", "ftol": 1e-15, "xtol": 1e-15}
    found = optimize.least_squares(lambda w: decay(X, *w) - p[2] * np.exp(-X), [1, 0.1], **options)
    return found.x.sum() + found.cost


ROOTS = {
    "several roots": lambda p: optimize.brentq(lambda x: math.sin(9 * x) - p[1] * x / 9, 0.1, 3.3),
    "brenth": lambda p: counted(optimize.brenth(Cubic(p), 0, 4, full_output=True)[1]) % 1,
    "bisect": lambda p: optimize.bisect(partial(kepler, eccentricity=p[1], mean=p[0]), 0, 4),
    "ridder": lambda p: optimize.ridder(Cubic(p), 0, 4, xtol=1e-15),
    "toms748": lambda p: optimize.toms748(kepler, 0, 4, (p[1], p[0])),
    "secant": lambda p: optimize.newton(Cubic(p), p[2]),
    "halley": lambda p: optimize.newton(Cubic(p), 1, Cubic(p).slope, fprime2=lambda x: 6 * x),
    "arrays": lambda p: np.sum(optimize.newton(kepler, X, args=(p[1], p[0] * X)) ** 2),
    "arrays with slopes": lambda p: np.sum(optimize.newton(Cubic(p), X, Cubic(p).slope)),
    "root_scalar": lambda p: optimize.root_scalar(Cubic(p), x0=1.0).root,
    "joint slopes": lambda p: (
        optimize.root_scalar(lambda x: (x * x - p[0], 2 * x), x0=1, fprime=True).root
    ),
    "fixed_point": lambda p: optimize.fixed_point(lambda x: p[1] * np.cos(x), 0.5),
    "coupled": lambda p: optimize.fixed_point(lambda z: np.sqrt(p / (z[::-1] + 3)), P, xtol=1e-12)[
        0
    ],
    "fsolve": fsolve_in_full,
    "root": lambda p: optimize.root(system, [1, 1], (p,), "lm").x[1],
    "nested": lambda p: optimize.brentq(
        lambda m: optimize.brentq(kepler, 0, 7, (p[1], m)) - p[0], 0, 3
    ),
    "caught": bracket_or_else,
    "start": lambda p: p[2] * optimize.newton(lambda x: x * x - 2, p[0]),
}
MINIMA = {
    "bounds": held_at_a_bound,
    "simplex": lambda p: optimize.minimize(bowl, [0, 0], p, "Nelder-Mead", tol=1e-13).x[0],
    "scalar": lambda p: optimize.minimize_scalar(lambda x: np.cosh(x - p[0]) + p[1] * x).fun,
    "least_squares": robust_fit,
    "curve_fit": lambda p: optimize.curve_fit(decay, X, 1 / (p[0] + X), sigma=1 + p[1] * X)[0][1],
}


@pytest.mark.parametrize("name", [*ROOTS, *MINIMA])
def test_values_and_slopes(name):
    f = (ROOTS | MINIMA)[name]
    value, slope = chad.value_and_grad(f, backend="numpy")(P)
    assert_close(value, f(P), 1e-7 if name in MINIMA else 1e-12)
    step, tolerance = (1e-2, 1e-4) if name in MINIMA else (1e-3, 1e-7)
    assert_close(slope, differences(f, step), tolerance)


@pytest.mark.parametrize("options", [{"bracket": (0, 4)}, {"x0": 3.0, "x1": 2.0}])
def test_the_counts_are_scipys(options):
    def f(p):
        return counted(optimize.root_scalar(Cubic(p), **options))

    assert_close(chad.value_and_grad(f, backend="numpy")(P)[0], f(P))


@pytest.mark.parametrize("backend", BACKENDS)
def test_in_a_loop_to_second_order(backend):
    def f(p):
        total = 0.0
        for mean in X:
            total += optimize.brentq(lambda x: x**3 - p[0] * mean, 0, 3)  # noqa: B023
            total += optimize.fsolve(system, [1, 1], (p * mean,))[1]
        return total

    def exact(p):
        return np.sum(np.cbrt(p[0] * X) + p[1] * X / np.sqrt(p[0] * X))

    assert_close(chad.hvp(f, backend=backend)(P, ALONG), chad.hvp(exact)(P, ALONG), 1e-7)


def test_forward_mode_the_third_order_and_the_source():
    def f(p):
        return (
            optimize.brentq(lambda x: x**3 - p, 0, 3) + optimize.fsolve(lambda x: x * x - p, 2)[0]
        )

    assert_close(chad.jvp(f)(1.0, 1.0)[1], 1 / 3 + 1 / 2)
    assert_close(chad.grad(chad.hessian(f))(1.0), 10 / 27 + 3 / 8)
    assert_close((slope := chad.grad(f))(1.0), 1 / 3 + 1 / 2)
    chad.parse(slope.source)


def test_only_the_slopes_that_are_needed_are_taken():
    def f(p, orders):
        return optimize.brentq(lambda x: special.hyp2f1(orders[0], 1.0, 2.0, -x * p[0]) - 0.8, 0, 3)

    orders = np.array([1.5, 2.0])
    assert_close(chad.grad(f)(P, orders)[0], -f(P, orders) / P[0])


NO_SLOPE = {
    "no root": lambda p: optimize.root(lambda x: x**2 + p[0], 1.0).x[0],
    "too few steps": lambda p: optimize.brentq(Cubic(p), 0, 4, maxiter=3, disp=False),
    "a jump": lambda p: optimize.brentq(lambda x: x / 9 + np.sign(x - p[0]), 0, 3),
    "a double root": lambda p: optimize.newton(lambda x: x * x + (1.3 - p[0]), 1, lambda x: 2 * x),
    "a valley": lambda p: optimize.minimize(lambda x: (x[0] * x[1] - p[0]) ** 2, [1, 2]).x[0],
    "a kink": lambda p: optimize.minimize_scalar(lambda x: 5 * abs(x - p[0]) + x * x).x,
}


@pytest.mark.parametrize("name", NO_SLOPE)
def test_no_slope_is_made_up(name):
    f = NO_SLOPE[name]
    value, slope = chad.value_and_grad(f, backend="numpy")(P)
    assert_close(value, f(P), 1e-6)
    assert np.isnan(slope[0])
    assert np.isnan(chad.jvp(f, backend="numpy")(P, ALONG)[1])


def test_a_failed_root_that_is_not_used_does_no_harm():
    def f(p):
        found = optimize.root_scalar(lambda x: x * x + p[0], x0=1.0, x1=2.0)
        return np.where(found.converged, found.root, p[0])

    assert_close(slope_of(f), [1, 0, 0])


@pytest.mark.parametrize("backend", BACKENDS)
def test_only_a_solve_that_fails_warns(backend):
    def root(c):
        return optimize.newton(
            lambda x: x * x - c, 0.0 if c < 0 else 1.0, lambda x: 2 * x, disp=False
        )

    slope = chad.grad(lambda x: sum(root(c) if c > -5 else 0.0 for c in x), backend=backend)
    with warnings.catch_warnings(action="error"):
        assert_close(slope(np.array([4.0, -9.0])), [0.25, 0])
    with pytest.warns(RuntimeWarning, match="Derivative was zero"):
        assert np.isnan(slope(np.array([4.0, -1.0]))).tolist() == [False, True]


def test_failures_are_reported_as_scipy_does():
    with pytest.raises(ValueError, match="different signs"):
        slope_of(lambda p: optimize.brentq(Cubic(p), 2, 3))
    with pytest.raises(RuntimeError, match="converge"):
        slope_of(lambda p: optimize.newton(lambda x: x * x + p[0], 1.0))
    with pytest.warns(RuntimeWarning, match="progress"):
        assert np.isnan(slope_of(lambda p: optimize.fsolve(lambda x: x**2 + p[0], 1.0)[0])[0])


def on_a_line(p):
    line = {"type": "eq", "fun": lambda x: x[0] - x[1]}
    return optimize.minimize(bowl, [0, 0], (p,), constraints=line).fun


@pytest.mark.parametrize(
    ("f", "message"),
    [
        (on_a_line, "constraints"),
        (lambda p: optimize.minimize(bowl, [0, 0], (p,)).hess_inv[0, 0], "hess_inv"),
        (lambda p: optimize.curve_fit(decay, X, 1 / (p[0] + X))[1][0, 0], "has no slope"),
        (lambda p: optimize.fsolve(lambda x: print(x) or x - p, p)[0], "cannot print"),
    ],
)
def test_refusals(f, message):
    with pytest.raises(chad.CompileError, match=message):
        slope_of(f)


def test_a_solve_without_slopes_runs_in_cpython():
    def f(p):
        return p[0] * optimize.minimize(optimize.rosen, [0, 0]).hess_inv[0, 0]

    assert_close(slope_of(f), [f(P) / P[0], 0, 0])
