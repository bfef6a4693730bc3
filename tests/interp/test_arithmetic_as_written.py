"""No back end rewrites float arithmetic in a way that changes more than its rounding."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import chad

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

ODD = np.array([0, 1, -1, np.inf, -np.inf, np.nan, 800, -800, 1e300, 1e-300, 0.1, 1e-17])
USUAL = np.random.default_rng(0).random(40) + 0.5


def identities(x):
    return (
        np.log(np.exp(x)),
        np.log(x**3.5),
        np.sqrt(x * x),
        np.exp(x) * np.exp(-x),
        np.exp(x) ** 0.5,
        (x + 1) - 1,
        (1e17 - x) - 1e17,
        x * 1e20 * 1e-20,
        np.abs(x) >= 0,
        x * x >= 0,
        (x > 0) * x,
    )


def cancellations(x, same, squares):
    return (
        x * x - same * x,
        np.cross(x[:3], same[:3]),
        np.sqrt(squares - x * same),
        np.floor(squares - same**2),
        x * x - squares == 0,
        np.floor(1 / (x * 0 + 10) ** -2),
    )


def scaled_squares(x, factor):
    return np.sum((x * factor) ** 2), np.sum((x * 1e200) ** 2), (x * factor) @ (x * factor)


@pytest.mark.parametrize("backend", ["numpy", "native", "jax"])
@pytest.mark.parametrize(
    ("function", "arguments"),
    [
        (identities, [ODD]),
        (cancellations, [USUAL, USUAL.copy(), USUAL * USUAL]),
        (scaled_squares, [USUAL * 1e-200, 1e200]),
    ],
)
def test_agrees_with_numpy(function, arguments, backend):
    found = chad.compile(function, backend=backend)(*arguments)
    for own, wanted in zip(found, function(*arguments), strict=True):
        assert_allclose(own, wanted, rtol=1e-12)
