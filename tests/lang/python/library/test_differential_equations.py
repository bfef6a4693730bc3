"""`solve_ivp` and `odeint`, against equations whose solutions are known."""

import warnings

import numpy as np
import pytest
from scipy.integrate import DOP853, ODEintWarning, odeint, solve_ivp

import chad

TIGHT = {"rtol": 1e-10, "atol": 1e-12}
TIMES = np.array([0.0, 0.3, 1.1, 2.0])


def agree(solved, exact, *point, derivative=chad.jacobian, tolerance=1e-7, **options):
    """Compare the values and slopes of a solve with those of a formula."""

    def with_values(p, function):
        values = function(p)
        return values, values

    found, wanted = (
        derivative(with_values, has_aux=True, **chosen)(np.array(point), function)
        for function, chosen in ((solved, options), (exact, {"backend": "numpy"}))
    )
    for own, other in zip(found, wanted, strict=True):
        np.testing.assert_allclose(own, other, tolerance, tolerance * np.abs(other).max() / 100)


def logistic(p):
    found = solve_ivp(
        lambda t, y, rate: rate * y * (1 - y), (0, 2), p[1:], t_eval=TIMES, args=(p[0],), **TIGHT
    )
    return np.sum(found.y * found.t)


def logistic_formula(p):
    return np.sum(TIMES / (1 + (1 / p[1] - 1) * np.exp(-p[0] * TIMES)))


@pytest.mark.parametrize("backend", ["reference", "numpy", "native", "jax"])
def test_a_gradient_on_each_back_end(backend):
    agree(logistic, logistic_formula, 1.3, 0.2, derivative=chad.grad, backend=backend)


def test_second_derivatives():
    agree(logistic, logistic_formula, 1.3, 0.2, derivative=chad.hessian)


def test_a_printed_gradient_reloads():
    slope, point = chad.grad(logistic), np.array([1.3, 0.2])
    wanted = slope(point)
    found = chad.parse(slope.source).logistic_grad(point, TIMES)
    np.testing.assert_allclose(found["grad"]["p"], wanted)


@pytest.mark.parametrize("method", ["RK45", "BDF"])
def test_a_system_at_rest_has_accurate_slopes(method):
    def solved(p):
        def rates(t, y):
            return [-p[0] * y[0], p[2] * np.cos(9 * t)]

        return solve_ivp(rates, (0, 20), [p[1], 0], method, rtol=1e-9, atol=1e-20).y[:, -1]

    found = chad.jacobian(solved)(np.array([1.0, 0.0, 0.0]))
    np.testing.assert_allclose(found, [[0, np.exp(-20), 0], [0, 0, np.sin(180) / 9]], 1e-6)


@pytest.mark.parametrize("is_odeint", [False, True])
def test_a_stiff_system(is_odeint):
    """An explicit method would need a billion steps."""

    def solved(p):
        def rates(t, y):
            return [-1e9 * (y[0] - y[1] ** 2), -p[0] * y[1] + t]

        if is_odeint:
            return np.sum(odeint(rates, [5.0, p[1]], TIMES, tfirst=True, **TIGHT)[1:, 0])
        return np.sum(solve_ivp(rates, (0, 2), [5.0, p[1]], "Radau", TIMES[1:], **TIGHT).y[0])

    def exact(p):
        t = TIMES[1:]
        return np.sum(((p[1] + p[0] ** -2) * np.exp(-p[0] * t) + t / p[0] - p[0] ** -2) ** 2)

    agree(solved, exact, 0.7, 1.5, derivative=chad.grad)


def test_dense_output_backwards_with_slopes_by_every_time():
    def solved(p):
        found = solve_ivp(
            lambda t, y: t * y, p[:2], [1.0], DOP853, dense_output=True, vectorized=True, **TIGHT
        )
        return np.array([found.sol(p[2])[0], found.sol([0.0, p[2]])[0, 0], found.y[0][-1]])

    def exact(p):
        return np.exp((np.array([p[2], 0, p[1]]) ** 2 - p[0] ** 2) / 2)

    agree(solved, exact, 1.5, -1.0, 0.4)


def test_a_complex_state():
    def solved(p):
        return solve_ivp(lambda t, y: 1j * p[0] * y, (0, 2), [p[1] + 1j], **TIGHT).y.T[-1].real

    agree(solved, lambda p: p[1:] * np.cos(2 * p[0]) - np.sin(2 * p[0]), 1.2, 0.5)


def test_events_and_their_slopes():
    def solved(p):
        def falls(t, y):
            return y[0] - p[1]

        falls.terminal, falls.direction = 2, -1
        events = [falls, lambda t, y: y[0]]
        found = solve_ivp(
            lambda t, y: (y[1], -(p[0] ** 2) * y[0]), (0, np.inf), [1, 0], events=events, **TIGHT
        )
        zeros = np.sum(found.t_events[1])  # the third is in the last step, but after the end
        return found.t[-1] + 2 * found.y_events[0][0, 1] + zeros + found.status

    def exact(p):
        return (np.arccos(p[1]) + 4 * np.pi) / p[0] - 2 * p[0] * np.sqrt(1 - p[1] ** 2) + 1

    agree(solved, exact, 1.3, 0.01, derivative=chad.grad)


def test_short_pulses_and_the_slopes_by_their_times():
    def solved(p):
        def rates(t, y):
            return [-y[0] + (1e3 if t % p[0] > p[0] - p[1] else 0.0)]

        return solve_ivp(rates, (0, 5), [0.0]).y[0, -1]

    def exact(p):
        return 1e3 * (1 - np.exp(-p[1])) * np.sum(np.exp(p[0] * np.array([1, 2]) - 5))

    agree(solved, exact, 2.2, 1e-3, derivative=chad.grad, tolerance=1e-5)


def test_a_threshold_on_the_state_to_second_order():
    def solved(p):
        found = solve_ivp(lambda t, y: np.where(y > p[0], -p[1] * y, -y), (0, 2), [1.0], **TIGHT)
        return found.y[0, -1]

    def exact(p):
        return p[0] * np.exp(-2 - np.log(p[0]) / p[1])

    agree(solved, exact, 0.6, 3.0, derivative=chad.hessian, tolerance=1e-6)


def test_a_jump_without_a_slope_is_refused():
    def solved(p):
        def rates(t, y):
            return np.array([1.0, 3.0])[np.argmax([1.0 + 0 * t, p[0] * t])]

        return solve_ivp(rates, (0, 2), [0.0]).y[0, -1]

    with pytest.raises(chad.CompileError, match="time of the jump"):
        chad.grad(solved)(np.ones(1))


def test_a_failure_is_reported_and_gets_no_slope():
    def solved(p):
        ends, points = [solve_ivp(lambda t, y: y * y, (0, 2), p, t_eval=it) for it in (None, TIMES)]
        return np.array([ends.y[0, -1], np.sum(points.y)]), (points.t, ends.status, ends.success)

    slopes, (times, status, success) = chad.jacobian(solved, has_aux=True)(np.ones(1))
    assert (times.tolist(), status, success) == ([0.0, 0.3], -1, False)
    np.testing.assert_allclose(slopes[:, 0], [np.nan, 1 + 1 / 0.49], 1e-5)


def test_odeint_warns_only_when_it_fails():
    slope = chad.grad(lambda p: odeint(lambda y, t: y * y, p, TIMES)[-1, 0])
    with warnings.catch_warnings(action="error"):
        np.testing.assert_allclose(slope(0.25), 4, 1e-6)
    with pytest.warns(ODEintWarning):
        assert np.isnan(slope(1.0))


def test_a_grid_that_outgrows_its_first_array():
    def solved(p):
        return solve_ivp(lambda t, y: -p * y, (0, 1), [1.0], max_step=2e-4).y[:, -1]

    agree(solved, lambda p: np.exp(-p), 0.7)


@pytest.mark.parametrize(
    "read",
    [
        lambda found: np.max(found.y[0]),
        lambda found: found.y[0, 1],
        lambda found: found.t[-1] / len(found.t),
        lambda found: found.nfev * 1.0,
    ],
)
def test_the_solvers_own_grid_is_refused(read):
    with pytest.raises(chad.CompileError, match="pass `t_eval`"):
        chad.grad(lambda p: read(solve_ivp(lambda t, y: -p * y, (0, 1), [1.0])))(0.5)


def test_a_solve_of_data_alone_is_scipys_own():
    def loss(p):
        def half(t, y):
            return y[0] - 0.5

        half.terminal = True
        found = solve_ivp(lambda t, y: -y, (0, 9), [1.0], events=half)
        return p * (np.sum(found.t) + found.nfev + half.terminal)

    assert chad.grad(loss)(2.0) == loss(1.0)


@pytest.mark.parametrize(
    "wrong", [{"t_eval": [0.5, 0.2]}, {"t_eval": [2.0]}, {"method": "Euler"}, {"atol": -1.0}]
)
def test_bad_arguments_raise_as_in_scipy(wrong):
    def loss(p):
        return solve_ivp(lambda t, y: -p * y, (0, 1), [1.0], **wrong).y[0, -1]

    for function in (loss, chad.grad(loss, backend="numpy")):
        with pytest.raises(ValueError):
            function(0.5)
