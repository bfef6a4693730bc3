"""`converged` is true only at a minimum, and a fit backs off from where a loss is undefined."""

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
    assert not chad.fit(valley, START, scale, steps=5, optimizer="adam").converged


@pytest.mark.parametrize("optimizer", ["adam", "lbfgs", "newton"])
def test_a_start_at_a_perfect_fit_has_converged(optimizer):
    found = chad.fit(valley, np.array([1, 1 + 1e-9]), 1.0, optimizer=optimizer)
    assert found.converged and (found.steps == 0 or optimizer != "adam")


@on_numpy
def stretched(p, units, scale):
    x = p / units
    return scale * np.array([10 * (x[1] - x[0] ** 2), 1 - x[0], 1.0])


@pytest.mark.parametrize("optimizer", ["least_squares", "newton"])
@pytest.mark.parametrize("scale", [1e-40, 1e40])
@pytest.mark.parametrize("units", [[1e-20, 1e15], [1e12, 1e12]])
def test_trust_regions_do_not_depend_on_scales(optimizer, scale, units):
    found = chad.fit(stretched, START * units, np.array(units), scale, optimizer=optimizer)
    assert found.converged and found.steps < 50
    assert_close(found.params / units, [1, 1], 1e-6)


@pytest.mark.parametrize("optimizer", ["least_squares", "newton", "lbfgs", "adam"])
def test_a_tiny_gradient_in_large_units_is_not_a_minimum(optimizer):
    units = np.array([1e12, 1e12])
    assert not chad.fit(
        stretched, START * units, units, 1.0, optimizer=optimizer, steps=2
    ).converged


@pytest.mark.parametrize("optimizer", ["least_squares", "newton", "lbfgs"])
def test_a_fit_leaves_a_saddle(optimizer):
    f = on_numpy(lambda p: np.array([p[0] * p[1] - 1]))
    found = chad.fit(f, np.zeros(2), optimizer=optimizer)
    assert found.converged and found.value < 1e-20


@pytest.mark.parametrize("size", [3, 200])
def test_a_minimum_of_zero_at_zero_is_reached(size):
    found = chad.fit(on_numpy(lambda p: np.sum(p**2 + p**4)), np.linspace(1, 2, size))
    assert found.converged and found.value < 1e-20 and found.steps < 100


@pytest.mark.parametrize("optimizer", ["least_squares", "newton", "lbfgs"])
def test_a_wrong_slope_is_not_taken_for_noise(optimizer):
    f = on_numpy(lambda p: 2 * chad.stop_gradient(p) - p - 3)
    assert not chad.fit(f, np.ones(2), optimizer=optimizer).converged


def test_a_loss_with_no_minimum_has_not_converged():
    assert not chad.fit(on_numpy(lambda x: x), 1.0, steps=100).converged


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
@pytest.mark.parametrize("optimizer", ["least_squares", "newton", "lbfgs"])
def test_a_fit_backs_off_from_a_trial_point_that_fails(check, optimizer):
    result = "[log(100 * x)]" if optimizer == "least_squares" else "100 * x - log(x)"
    f = define(f"def f(x: f64) {{ {check} {result} }}")
    found = chad.fit(f, 0.5, optimizer=optimizer, backend="numpy")
    assert found.converged and not found.stopped
    assert_close(found.params, 0.01, 1e-6)


@pytest.mark.parametrize("optimizer", ["least_squares", "newton", "lbfgs"])
def test_a_fit_names_the_check_that_it_cannot_get_past(optimizer):
    f = define('def f(x: f64) { assert x > 0, "low"; [x + 1] }')
    with pytest.warns(UserWarning, match="low"):
        found = chad.fit(f, 1.005, optimizer=optimizer, backend="numpy")
    assert not found.converged and 0 < found.params < 1e-3
