"""The functions of how a float is stored must give NumPy's very bits, on every back end."""

import numpy as np
import pytest
from support import BACKENDS, assert_close

import chad


def floats_of(dtype, backend):
    """Return floats at and beside powers of two, and the special ones."""
    limits = np.finfo(dtype)
    lowest = limits.minexp + 2 * limits.nmant  # jax gives zero for what is not normal
    exponents = np.array([lowest, -20, -1, 0, 1, 2, 49, limits.maxexp - 1])
    powers = np.ldexp(dtype(1), exponents)
    beside = [np.nextafter(powers, dtype(end)) for end in (0, np.inf)]
    special = [0.3, 1234.5, limits.max, np.inf]
    if backend != "jax":
        special += [0, limits.smallest_subnormal, limits.tiny / 3, limits.tiny]
    sizes = np.concatenate([powers, *beside, special], dtype=dtype)
    return np.concatenate([sizes, -sizes, [np.nan]], dtype=dtype)


def parts(x, exponents):
    return (
        *np.frexp(x),
        *np.modf(x),
        np.signbit(x),
        np.spacing(x),
        np.nextafter(x[:, None], x),
        np.ldexp(x[:, None], exponents),
    )


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_the_bits_are_numpys(dtype, backend):
    x = floats_of(dtype, backend)
    exponents = np.array([0, 1, -3, 100, 1500, 5000, *([] if backend == "jax" else [-130, -1070])])
    with np.errstate(all="ignore"):
        wanted = parts(x, exponents)
    for own, real in zip(chad.compile(parts, backend=backend)(x, exponents), wanted, strict=True):
        np.testing.assert_array_equal(own, real, strict=True)
        np.testing.assert_array_equal(np.signbit(own[own == 0]), np.signbit(real[real == 0]))


def test_the_parts_of_a_float_have_slopes():
    def total(x):
        return np.sum(np.ldexp(x, 3) + np.frexp(x)[0] + np.modf(x)[0] + np.divmod(x, 2.0)[1])

    assert_close(chad.grad(total)(np.array([0.3, -5.5])), [8 + 2 + 1 + 1, 8 + 1 / 8 + 1 + 1])
