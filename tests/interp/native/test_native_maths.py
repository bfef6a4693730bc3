"""Native arithmetic against NumPy and SciPy, at ordinary and odd values."""

import itertools

import numpy as np
import pytest
from support import assert_close, define

import chad
from chad.interp.native.codegen import maths, scalars
from chad.lang.ops.primitives import PRIMITIVES

RANDOM = np.random.default_rng(0)
ODD = [0.0, -0.0, 1.0, -1.0, 0.5, -2.5, 3.0, np.inf, -np.inf, np.nan, 1e-310, 1e300, -1e30]


def native(text):
    return chad.compile(define(text), backend="native")


def samples(dtype):
    limits = np.finfo(dtype)
    magnitudes = np.exp(
        RANDOM.uniform(np.log(limits.smallest_subnormal), np.log(limits.max), 20_000)
    )
    turns = np.pi / 2 * RANDOM.integers(1, 700_000, 20_000)
    ranges = [RANDOM.uniform(0, top, 40_000) for top in (0.01, 2, 30, 750, 2e6)]
    positive = np.concatenate([magnitudes, turns, 1 + ranges[0], 1 - ranges[0], *ranges, ODD])
    with np.errstate(over="ignore"):
        return np.concatenate([positive, -positive]).astype(dtype)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("name", maths.INLINE)
def test_within_four_ulp(name, dtype):
    x = samples(dtype)
    with np.errstate(all="ignore"):
        exact = getattr(np, name)(x.astype(np.longdouble))
        rounded = exact.astype(dtype)
    ordinary = np.isfinite(rounded) & (rounded != 0)
    in_lanes = native(f"def f(x: real[n]) {{ {name}(x) }}")(x)
    one_by_one = native(
        f"def f(x: real[n]) {{ (scan k = 0 for i < n {{ (k + 1, {name}(x[k])) }}).1 }}"
    )(x)
    for found in (in_lanes, one_by_one):
        errors = np.abs(found[ordinary] - exact[ordinary]) / np.spacing(np.abs(rounded[ordinary]))
        assert errors.max() <= 4
        np.testing.assert_array_equal(found[~ordinary], rounded[~ordinary])
        assert (np.signbit(found) == np.signbit(rounded))[rounded == 0].all()


def test_every_primitive_has_code():
    unspelled = {name for name, each in PRIMITIVES.items() if each.native is None}
    assert unspelled == scalars.OPERATIONS.keys() - {"bool"}  # a cast that only native code has


def check_elementwise(kind, expressions, values, tolerance=0):
    a, b = np.array(
        list(itertools.product(values, repeat=2)), kind.replace("i", "int").replace("f", "float")
    ).T
    f = define(f"def f(a: {kind}[n], b: {kind}[n]) {{ ({expressions}) }}")
    found, wanted = (chad.compile(f, backend=each)(a, b) for each in ("native", "reference"))
    for own, theirs in zip(found, wanted, strict=True):
        assert own.dtype == theirs.dtype
        np.testing.assert_allclose(
            own, theirs, tolerance
        ) if tolerance else np.testing.assert_array_equal(own, theirs)


def test_floats_at_odd_values():
    exact = "a // b, a % b, max(a, b), min(a, b), sign(a), round(a), floor(a), scale(a, b), a != b"
    check_elementwise("f64", f"{exact}, i64(a), i32(a), f32(a), a ** 0.5, a ** 2", ODD)
    check_elementwise("f64", "a ** b, a ** 7, a ** -1, a ** -3, atan2(a, b), erf(a)", ODD, 1e-14)


@pytest.mark.parametrize("kind", ["i64", "i32"])
def test_integers_at_odd_values(kind):
    limits = np.iinfo(kind.replace("i", "int"))
    divisor = "where(b == 0, 1, b)"
    expressions = f"a // {divisor}, a % {divisor}, a // 4, a % 8, a % 3, a * b, abs(a), f64(a)"
    values = [0, 1, -1, 2, -7, 7, limits.min, limits.max]
    check_elementwise(kind, f"{expressions}, sign(a), a ** (b % 70)", values)


def test_derivatives_of_lgamma():
    x = np.concatenate([RANDOM.uniform(-9, 30, 200), [0, -1, 1e-9, 1e9, -1000.3, np.inf]])
    f = define(
        "def f(x: f64[n]) { (digamma(x), polygamma(1, x), polygamma(2, x), polygamma(5, x)) }"
    )
    found, wanted = (chad.compile(f, backend=each)(x) for each in ("native", "numpy"))
    np.testing.assert_allclose(found, wanted, 1e-9, 1e-13)


@pytest.mark.parametrize("length", [1, 3, 9, 37, 300])
def test_sweeps_with_ties_and_nan(length):
    f = define("def f(x: f64[n]) { (max(x), min(x), argmax(x), argmin(x), argsort(x), cumsum(x)) }")
    x = RANDOM.integers(5, size=length).astype(float)
    for position in (None, length - 1, length // 2):
        x[position or slice(0)] = np.nan
        assert_close(*(chad.compile(f, backend=each)(x) for each in ("native", "reference")))
