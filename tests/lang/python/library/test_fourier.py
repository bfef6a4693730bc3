"""The FFTs and the cosine and sine transforms have SciPy's values, and exact transposes."""

import numpy as np
import pytest
import scipy.fft
from support import BACKENDS, assert_close

import chad

RANDOM = np.random.default_rng(0)


def _like(value):
    shape = np.shape(value)
    real = RANDOM.normal(size=shape)
    return real + 1j * RANDOM.normal(size=shape) if np.iscomplexobj(value) else real


X = _like(np.zeros((3, 4, 5)))
Z = _like(X * 1j)


def assert_linear(function, x, backend="numpy"):
    """Check the value, and that reverse mode is the transpose of the function."""
    wanted, way = function(x), _like(x)
    weights = _like(wanted)
    value, slope = chad.vjp(lambda x: function(x), backend=backend)(x, weights)
    assert (value.dtype, value.shape) == (wanted.dtype, wanted.shape)
    assert_close(value, wanted)
    assert_close(np.vdot(slope, way).real, np.vdot(weights, function(way)).real)


@pytest.mark.parametrize("name", ["fft", "ifft", "rfft", "irfft", "hfft", "ihfft"])
@pytest.mark.parametrize(
    ("module", "options"),
    [
        (np.fft, {}),
        (np.fft, {"n": 7, "axis": 1, "norm": "ortho"}),
        (scipy.fft, {"n": 2, "axis": 0, "norm": "forward", "workers": 2}),
        (scipy.fft, {"n": 12}),
    ],
)
def test_one_axis(name, module, options):
    function = getattr(module, name)
    assert_linear(lambda x: function(x, **options), X if name in ("rfft", "ihfft") else Z)


@pytest.mark.parametrize("name", ["fft", "ifft", "rfft", "irfft"])
@pytest.mark.parametrize(
    ("rank", "options"),
    [
        ("2", {}),
        ("n", {"norm": "ortho"}),
        ("n", {"s": (3, 6), "axes": (2, 0)}),
        ("2", {"s": [-1, 7]}),
    ],
)
def test_several_axes(name, rank, options):
    function = getattr(scipy.fft, name + rank)
    assert_linear(lambda x: function(x, **options), Z if name == "irfft" else X)


@pytest.mark.parametrize("name", ["dct", "dst", "idct", "idst"])
@pytest.mark.parametrize("kind", [1, 2, 3, 4])
def test_cosines_and_sines(name, kind):
    one, several = getattr(scipy.fft, name), getattr(scipy.fft, name + "n")

    def function(x):
        first = one(x, kind, 6, 0, "ortho") + one(x, kind, 6, 0, "forward", orthogonalize=True)
        return several(first, kind)

    assert_linear(function, X[0])


@pytest.mark.parametrize("backend", BACKENDS)
def test_in_a_loop_on_every_back_end(backend):
    def function(x):
        k = np.fft.fftfreq(x.shape[1], 0.5)
        for _ in range(3):
            x = np.fft.irfft2(np.fft.rfft2(x) * 0.5j, x.shape) + x
            x = np.fft.ifft2(np.fft.fftshift(np.fft.fft2(x), 1) * np.exp(1j * k)).real
        return np.fft.ifftshift(x)

    assert_linear(function, X[0], backend)


def test_second_order_and_the_printed_gradient():
    def power(x):
        return np.sum(np.abs(np.fft.rfft(x, 8)) ** 2) + np.sum(np.fft.irfft(x, 5) ** 2)

    x = X[0, 0]
    curvature = np.array([chad.grad(power)(each) for each in np.eye(5)])
    assert_close(chad.hessian(power)(x), curvature)
    step = chad.value_and_grad(power)
    value, slope = step(x)
    found = chad.parse(step.source).power_grad(x)
    assert_close((found["value"], found["grad"]["x"]), (value, slope))


def test_float32_stays():
    assert chad.compile(lambda x: np.fft.fft(x))(X.astype(np.float32)).dtype == np.complex64


@pytest.mark.parametrize(
    ("function", "error"),
    [
        (lambda x: np.fft.fft(x, 0), ValueError),
        (lambda x: np.fft.fft(x, norm="none"), ValueError),
        (lambda x: np.fft.fft(x, axis=3), IndexError),
        (lambda x: np.fft.rfft(x * 1j), TypeError),
        (lambda x: scipy.fft.fftn(x, (2, 2), (0,)), ValueError),
        (lambda x: scipy.fft.dct(x, 5), ValueError),
    ],
)
def test_bad_input_raises_as_the_library_does(function, error):
    for each in (function, chad.compile(function)):
        with pytest.raises(error):
            each(X)
