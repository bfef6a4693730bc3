"""The edges of SciPy's filters and distances that the random calls of the table seldom reach."""

import numpy as np
import pytest
from against_scipy import check
from scipy import ndimage, signal
from scipy.spatial import distance
from support import assert_close, normal

import chad

IMAGE, KERNEL, SHORT, LONG = normal(4, 5), normal(2, 3), normal(4), normal(30)
MODES = ("reflect", "constant", "nearest", "mirror", "wrap", "grid-wrap", "grid-constant")
HALVES = np.arange(-25, 25)[None] / 2


@pytest.mark.parametrize("mode", MODES)
def test_modes_far_outside(mode):
    def sampled(data, kernel, at, fill):
        parts = (
            ndimage.convolve1d(data, kernel, mode=mode, cval=fill, origin=2),
            ndimage.map_coordinates(data, at, mode=mode, cval=fill),
            ndimage.map_coordinates(data, HALVES, order=0, mode=mode),
        )
        return np.concatenate(parts)

    check(sampled, SHORT, LONG, HALVES + 0.13, 0.7)


def test_a_gaussian_by_its_width():
    check(
        lambda a, s: ndimage.gaussian_filter(a, s, (1, 2), mode=("mirror", "nearest")), KERNEL, 1.3
    )


def test_a_zero_weight_hides_nan_and_keeps_its_slope():
    holed = np.where(IMAGE.max() == IMAGE, np.nan, IMAGE)
    check(lambda a: ndimage.correlate(a, np.eye(3)), holed)
    check(lambda w: ndimage.correlate(IMAGE, w), np.eye(3))


def test_filters_that_are_read_from_scipy():
    check(lambda a: ndimage.sobel(a) + ndimage.laplace(a) + ndimage.uniform_filter(a, 2), IMAGE)


def test_a_volume():
    check(
        lambda a, at: ndimage.map_coordinates(a, at, order=2, prefilter=False),
        normal(3, 3, 3),
        abs(KERNEL.T),
    )


def test_a_kernel_longer_than_the_signal():
    check(
        lambda x, h: signal.convolve(x, h, "same") * signal.fftconvolve(x, h, "same"), SHORT, LONG
    )


@pytest.mark.parametrize("taps", [3, 20])
def test_recursive_filters_with_a_state(taps):
    def filtered(b, a, x, state):
        return np.concatenate(signal.lfilter(b, a, x, 0, state))

    check(filtered, LONG[:taps], np.array([1.2, -0.5, 0.2]), IMAGE, normal(taps - 1, 5))


def test_complex_operands():
    check(
        lambda a, k: abs(signal.correlate2d(a + 1j * a**2, k + 2j, "same", "symm")), IMAGE, KERNEL
    )


def test_the_diagonal_of_a_kernel_matrix_has_no_nan():
    def energy(x):
        tables = distance.cdist(x, x) + distance.squareform(distance.pdist(x, "minkowski", p=3))
        return np.sum(np.exp(-tables))

    check(energy, IMAGE, backend="native")
    assert np.isfinite(chad.hvp(energy, backend="numpy")(IMAGE, IMAGE)).all()


def test_weights_and_callable_metrics():
    def tables(x, w):
        by_name = distance.pdist(x, "correlation", w=w) + distance.pdist(x, "chebyshev", w=w)
        return by_name + distance.pdist(x, lambda u, v: w @ (u * v))

    check(tables, IMAGE, abs(normal(5)))


def test_one_value_through_a_mask_needs_no_list_of_places():
    def cleared(a, row):
        a = a.copy()
        a[a[:, 0] > 0] = row
        a.T[a.T < -0.5] = row[0]
        return a

    check(cleared, IMAGE, normal(5))
    compiled = chad.compile(cleared, backend="reference")
    assert_close(compiled(IMAGE, normal(5)), cleared(IMAGE, normal(5)))
    assert "argsort" not in compiled.source
