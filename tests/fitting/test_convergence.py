"""`converged` is true only at a minimum, and L-BFGS backs off from where a loss is undefined."""

import numpy as np
import pytest
from support import assert_close, define

import chad

START = np.array([-1.2, 1])


def on_numpy(f):
    return chad.compile(f, backend="numpy")


@on_numpy
def valley(p, scale):
    return scale * (100 * (p[1] - p[0] ** 2) ** 2 + (1 - p[0]) ** 2)


@on_numpy
def mean_square(w, x, y):
    return np.mean((x @ w - y) ** 2)


def columns(*scales):
    return (np.random.default_rng(0).normal(size=(200, 3)) * scales).astype("f4")


@pytest.mark.parametrize(
    ("scale", "tolerance"), [(1e-18, 1e-26), (1e-18, None), (1e-200, None), (1e200, None)]
)
def test_lbfgs_finds_the_minimum_at_any_scale(scale, tolerance):
    found = chad.fit(valley, START, scale, optimizer="lbfgs", tolerance=tolerance)
    assert found.converged
    assert_close(found.params, [1, 1], 1e-3)


@pytest.mark.parametrize("scale", [1e-18, 1e-200])
def test_adam_does_not_take_a_tiny_loss_for_a_minimum(scale):
    assert not chad.fit(valley, START, scale, steps=5).converged


@pytest.mark.parametrize("optimizer", ["adam", "lbfgs"])
def test_a_start_at_a_perfect_fit_has_converged(optimizer):
    found = chad.fit(valley, np.array([1, 1 + 1e-9]), 1.0, optimizer=optimizer)
    assert (found.converged, found.steps) == (True, 0)


def test_a_small_float32_loss_reaches_the_tolerance():
    x, truth = columns(1, 0.1, 0.01), np.array([0.001, 0.01, 0.1], "f4")
    found = chad.fit(mean_square, np.zeros(3, "f4"), x, x @ truth, optimizer="lbfgs")
    assert found.converged and found.gradient_norm <= 1e-6


def test_a_minimum_that_rounding_blurs_has_converged():
    x = columns(100, 100, 100)
    y = x.sum(1) + np.cos(np.arange(200, dtype="f4"))
    found = chad.fit(mean_square, np.zeros(3, "f4"), x, y, optimizer="lbfgs")
    assert found.converged and found.gradient_norm > 1e-6
    assert_close(found.params, np.linalg.lstsq(x, y)[0], 1e-4)


def test_being_stuck_in_a_narrow_valley_is_not_converging():
    x, truth = columns(1e4, 1, 1e-4), np.array([1e-4, 1, 1e4], "f4")
    found = chad.fit(mean_square, np.zeros(3, "f4"), x, x @ truth, optimizer="lbfgs")
    assert found.converged == (found.value < 1e-6)


def test_being_stuck_at_a_kink_is_not_converging():
    ridge = on_numpy(lambda p: 10 * abs(p[0] - p[1] ** 2) + (1 - p[1]) ** 2)
    found = chad.fit(ridge, np.array([-1.2, -1]), optimizer="lbfgs")
    assert not found.converged or found.value < 1e-8


@pytest.mark.parametrize("check", ["", "assert x > 0;"], ids=["NaN", "a failed check"])
def test_lbfgs_backs_off_from_a_trial_point_that_fails(check):
    f = define(f"def f(x: f64) {{ {check} 100 * x - log(x) }}")
    found = chad.fit(f, 0.5, optimizer="lbfgs", backend="numpy")
    assert found.converged and not found.stopped
    assert_close(found.params, 0.01, 1e-6)


def test_lbfgs_names_the_check_that_it_cannot_get_past():
    f = define('def f(x: f64) { assert x > 0, "low"; x }')
    with pytest.warns(UserWarning, match="low"):
        found = chad.fit(f, 1.005, optimizer="lbfgs", backend="numpy")
    assert not found.converged and 0 < found.params < 1e-3
