"""SciPy's interpolators, made from differentiated values or called at them."""

import numpy as np
import pytest
from against_scipy import check
from scipy import interpolate, sparse
from scipy.sparse.linalg import spsolve
from support import assert_close, define, normal

import chad

KNOTS = np.array([0.0, 0.2, 0.35, 0.6, 0.7, 1.0])
VALUES, TABLE = normal(6), normal(6, 6)
POINTS = np.array([[-0.3, 0.1], [0.45, 0.9], [0.65, 1.4]])

MADE = {
    "not a knot": lambda x, y, at: interpolate.CubicSpline(x, y)(at),
    "parabola": lambda x, y, at: interpolate.CubicSpline(x[:3], y[:3])(at, 1),
    "given ends": lambda x, y, at: interpolate.CubicSpline(x, y, 0, ("clamped", (2, y[0])))(at),
    "periodic": lambda x, y, at: interpolate.CubicSpline(
        x, np.append(y[1:], y[1]), bc_type="periodic"
    ).integrate(at[0, 0], 2 * at[2, 1]),
    "monotone": lambda x, y, at: interpolate.PchipInterpolator(x, y * TABLE[:2], 1)(at),
    "Akima": lambda x, y, at: interpolate.Akima1DInterpolator(x, y).antiderivative()(at),
    "falling": lambda x, y, at: interpolate.PPoly(y[1:] * TABLE[:3, 1:], x[::-1]).derivative()(at),
    "B-spline": lambda x, y, at: interpolate.BSpline(x, y, 1, "periodic").antiderivative()(at),
    "fitted": lambda x, y, at: interpolate.make_interp_spline(x, y, 2, None, (None, "clamped"))(at),
    "previous": lambda x, y, at: interpolate.interp1d(
        x, y, "previous", bounds_error=False, fill_value=(y[2], 1.0)
    )(at),
    "quadratic": lambda x, y, at: interpolate.interp1d(x, y, "quadratic", bounds_error=False)(at),
    "grid": lambda x, y, at: interpolate.interpn(
        (x, -x), y * TABLE, at - 0.33, "linear", False, None
    ),
    "cubic grid": lambda x, y, at: interpolate.RegularGridInterpolator(
        (x,), y, "cubic", False, 2.0, solver=spsolve
    )(at.ravel()),
}


@pytest.mark.parametrize("name", MADE)
def test_by_knots_values_and_points(name):
    check(MADE[name], KNOTS, VALUES, POINTS)


SPLINE = interpolate.CubicSpline(KNOTS, VALUES)
LINE = interpolate.interp1d(KNOTS, VALUES)
SMOOTH = interpolate.UnivariateSpline(KNOTS, VALUES, k=2, s=1, ext="const")
SURFACE = interpolate.RectBivariateSpline(KNOTS, KNOTS, TABLE, kx=1, ky=2)
GRID = interpolate.RegularGridInterpolator((KNOTS, KNOTS), TABLE, "slinear", False)


def test_live_interpolators():
    def sampled(at):
        return SMOOTH(at[:, 1]) + SURFACE.ev(at[:, 0], at[:, 1]), GRID(at)

    check(lambda at: np.stack(sampled(at)), POINTS)


def test_a_loop_that_calls_live_interpolators_is_compiled():
    def drift(position):
        for _ in range(5001):  # too many to unroll
            position = position + 1e-5 * (SPLINE(position) + LINE(position))
        return position

    slope = chad.grad(drift, backend="native")(0.4)
    # A flow in one dimension stretches by the ratio of its speeds.
    speeds = [SPLINE(each) + LINE(each) for each in (0.4, chad.compile(drift)(0.4))]
    assert_close(slope, speeds[1] / speeds[0], 1e-3)


def test_a_live_interpolator_is_read_at_each_call():
    spline = interpolate.CubicSpline(KNOTS, VALUES)
    slope = chad.grad(lambda at: spline(at), backend="numpy")
    for _ in range(3):
        assert_close(slope(0.3), spline(0.3, 1))
        spline.c = 2 * spline.c
    assert_close(slope(1.0), spline(1.0, 1))


def test_second_order_and_printing():
    def height(x, y, at):
        return interpolate.CubicSpline(x, y + at)(at)

    bend = chad.hessian(height, 2, backend="numpy")
    assert_close(bend(KNOTS, VALUES, 0.3), SPLINE(0.3, 2))
    assert_close(define(bend.source)(KNOTS, VALUES, 0.3), SPLINE(0.3, 2))


@pytest.mark.parametrize(
    ("function", "error", "words"),
    [
        (lambda y: interpolate.PchipInterpolator(-KNOTS, y)(0.1), ValueError, "increasing"),
        (lambda y: interpolate.interpn((KNOTS,), y, [1.5])[0], ValueError, "outside"),
        (lambda y: interpolate.UnivariateSpline(KNOTS, y)(0.1), chad.CompileError, "s=0"),
        (
            lambda y: interpolate.interpn((KNOTS,), y, [0.5], "cubic")[0],
            chad.CompileError,
            "solver",
        ),
        (lambda y: interpolate.PPoly([y[1:]], KNOTS).roots()[0], chad.CompileError, "derivative"),
        (lambda y: interpolate.PPoly([y[1:]], KNOTS), chad.CompileError, "its arrays"),
    ],
)
def test_errors_and_refusals(function, error, words):
    with pytest.raises(error, match=words):
        chad.jvp(function, backend="reference")(VALUES, VALUES)


def test_a_live_sparse_matrix_is_not_mistaken_for_an_interpolator():
    matrix = sparse.eye(4, format="csr") * 3

    def loss(y):
        return interpolate.CubicSpline(np.arange(4.0), matrix @ y)(1.0)

    np.testing.assert_allclose(chad.grad(loss)(np.ones(4)), [0, 3, 0, 0], atol=1e-12)
