"""Functions of single numbers: whole results, `out`, exact sums, and the checks of `math`."""

import math
from fractions import Fraction

import mpmath
import numpy as np
import pytest
import scipy.special
from numpy.testing import assert_allclose, assert_array_equal
from support import BACKENDS, check_printed, define

import chad

each_backend = pytest.mark.parametrize("backend", BACKENDS)


def whole_results(k, tens, twos):
    roots = np.cbrt(k**3), np.hypot(3 * k, 4 * k), 49 * k / 49, k / k[48] * 0 + k[48:49] / k[48]
    return *roots, np.log10(tens), np.log2(twos), np.exp2(k), scipy.special.gamma(k[:11])


@each_backend
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_whole_results_are_the_librarys(dtype, backend):
    k = np.arange(1, 60, dtype=dtype)
    given = k, (10.0 ** np.arange(-20, 23)).astype(dtype), (2.0 ** np.arange(-90, 90)).astype(dtype)
    found = chad.compile(whole_results, backend=backend)(*given)
    # On some processors NumPy's cube roots and logarithms miss by a rounding. We need not follow.
    for own, theirs in zip(found, whole_results(*given), strict=True):
        assert ((own == theirs) | (own == np.rint(theirs))).all()


def extremes(x):
    curvature = chad.grad(chad.grad(lambda z: np.log(scipy.special.ndtr(z))))(-9e170 * x)
    return chad.grad(lambda a: np.arctan2(a, 4e-170))(x), (1e170 * x) ** 2, x / x / x, curvature


@each_backend
def test_no_overflow_on_the_way(backend):
    curvature = float(mpmath.diff(lambda z: mpmath.log(mpmath.ncdf(z)), -27, 2))
    found = chad.compile(extremes, backend=backend)(3e-170)
    assert_allclose(found, [1.6e169, 9, 1 / 3e-170, curvature], 1e-9)


@each_backend
def test_tails_of_the_activations(backend):
    f = define("def f(x: f64[3]) -> f64 { tanh(x[0]) + sigmoid(x[1]) + softplus(x[2]) }")
    wanted = [4 * math.exp(-44), math.exp(-300), math.exp(-300)]
    assert_allclose(chad.grad(f, backend=backend)(np.array([22.0, 300, -300])), wanted, 1e-13)


@each_backend
def test_polygamma_of_any_order_below_zero(backend):
    f = chad.compile(define("def f(k: f64[n], x: f64[n]) { polygamma(k, x) }"), backend=backend)
    orders, points = np.array([0.0, 1, 2, 3, 2, 4]), np.array([-2.3, -1e-20, -9.5, -0.7, -7.2, 3])
    wanted = [float(mpmath.psi(int(k), x)) for k, x in zip(orders, points, strict=True)]
    assert_allclose(f(orders, points), wanted, 1e-12)


def log_sum_exp(x):
    return scipy.special.logsumexp(x, axis=1)


@each_backend
def test_logsumexp_keeps_small_terms(backend):
    x = np.array([[0, -50], [1, 1], [-np.inf, -np.inf], [np.inf, 0], [np.nan, 0], [1e308, -1e308]])
    wanted = [math.exp(-50), 1 + math.log(2), -np.inf, np.inf, np.nan, 1e308]
    assert_allclose(chad.compile(log_sum_exp, backend=backend)(x), wanted, 1e-14)


def weighted_log_sum_exp(x, weights):
    return scipy.special.logsumexp(x, b=weights)


@pytest.mark.parametrize("first", [1.0, 1e-9])
def test_logsumexp_with_weights(first):
    x, weights = np.array([0.0, -50, 2]), np.array([first, 3, 0])
    value, slopes = chad.value_and_grad(weighted_log_sum_exp, (0, 1))(x, weights)
    assert_allclose(value, math.log(first) + math.log1p(3 * math.exp(-50) / first), 1e-14)
    assert_allclose(slopes, [weights * np.exp(x - value), np.exp(x - value)], 1e-13)


# The library of .ad


def test_a_file_may_define_the_names_of_new_functions():
    f = define("""
        def sech2(x: f64) -> f64 { 2 * x }
        def expit(x: f64) -> f64 { 3 * x }
        def f(gamma: f64, hypot: f64) -> f64 {
          let logaddexp = sech2(gamma) + expit(gamma);
          logaddexp + softplus(gamma) + sigmoid(hypot) + tanh(gamma) + atan2(gamma, hypot)
        }""")
    assert_allclose(f(0.0, 1.0), math.log(2) + 1 / (1 + math.exp(-1)))
    check_printed(f, 0.3, 0.8)


def special_sum(x, gamma):
    terms = scipy.special.betaln(x, gamma) + scipy.special.gamma(x) + scipy.special.xlogy(x, gamma)
    return np.sum(terms + np.logaddexp(x, gamma) + np.hypot(x, gamma) + np.fmod(x, gamma))


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_printed_gradient_runs(dtype):
    given = np.array([0.4, 2.5], dtype), np.array([1.1, 0.7], dtype)
    slope = chad.grad(special_sum)
    wanted = slope(*given)
    assert_allclose(define(slope.source)(*given)["grad"]["x"], wanted, 1e-6)


# Arguments and types


def with_out(x):
    y, z = x.copy(), np.zeros((2, 4), np.float32)
    np.clip(y, 2, 3, y)
    np.add(y[:-1], x[1:], y[1:])
    np.sqrt(x, out=z)[0, 0] = 7
    x.round(1, z[1])
    scipy.special.expit(y, y)
    y.clip(0.9, out=y)
    return np.concatenate([y, z.ravel()])


def of_integers(k):
    bounded = np.clip(k, -1, 2.5), k.clip(max=2), np.round(k * 15, -1), np.round(k, 1), np.fix(k)
    signed = np.fmod(k, 3), np.fmod(k, -3), np.reciprocal(k), np.square(k), np.copysign(k, -1)
    return *bounded, *signed, np.abs(k > 0), np.hypot(k, 2), scipy.special.gammaln(k), np.sinc(k)


def lengths(x):
    far = (
        math.hypot(1e200 * x[0], 1e200 * x[1]),
        math.hypot(*(1e-200 * each for each in (3, x[1], 0))),
    )
    return *far, math.dist(1e200 * x, 0 * x), math.hypot(), math.hypot(math.nan, x[0], math.inf)


X = np.array([1.26, 2.5, 3.5, 4.0])


@pytest.mark.parametrize(
    ("function", "argument"),
    [
        (with_out, X),
        (of_integers, np.array([-7, -1, 1, 3, 5])),
        (of_integers, np.array([-7, -1, 1, 3, 5], np.int32)),
        (lengths, X),
    ],
)
def test_as_in_python(function, argument):
    for found, wanted in zip(chad.compile(function)(argument), function(argument), strict=True):
        assert np.asarray(found).dtype == np.asarray(wanted).dtype
        assert_allclose(found, wanted, 1e-14)


@pytest.mark.parametrize(
    ("function", "kind"),
    [
        (lambda x: np.exp(x, np.zeros(4, int)), TypeError),
        (lambda x: np.exp(x, np.zeros(3)), ValueError),
        (lambda x: np.exp(x, np.zeros(1)), ValueError),
        (lambda x: np.negative(x > 0), TypeError),
        (lambda x: np.clip(x, 1), TypeError),
        (lambda x: np.round(x, 1.0), TypeError),
        (lambda x: abs([x[0]]), TypeError),
        (lambda x: math.log(x[0], x[3] / 4), ZeroDivisionError),
        (lambda x: int(x[0] * math.nan), ValueError),
        (lambda x: round(x[0] * math.inf), OverflowError),
        (lambda x: math.comb(int(-x[3]), 2), ValueError),
        (lambda x: math.factorial(int(-x[3])), ValueError),
        (lambda x: math.dist(x, x[:1]), ValueError),
        (lambda x: math.isclose(x[0], x[1], rel_tol=-1), ValueError),
        (lambda x: math.fsum([x[0] * math.inf, -math.inf]), ValueError),
        (lambda x: math.fsum(x * 4e307), OverflowError),
        (lambda x: sum(math.sqrt(3 - each) for each in x), ValueError),
    ],
)
def test_raises_as_python_does(function, kind):
    with pytest.raises(kind):
        function(X)
    with pytest.raises(kind) as caught:
        chad.compile(function)(X)
    assert isinstance(caught.value, chad.Error)


# Checks


def guarded_roots(x):
    return sum(math.sqrt(each) if each > 0 else 0.0 for each in x)


@each_backend
def test_a_branch_that_is_not_taken_does_not_raise(backend):
    assert_allclose(chad.grad(guarded_roots, backend=backend)(np.array([-1.0, 4])), [0, 0.25])


def always_inside(x):
    total = math.sqrt(np.sum(x**2)) + math.log(1 + x[0] * x[0]) + math.exp(-abs(x[1]))
    for i in range(len(x)):
        total += math.log(i + 1) * math.acos(math.tanh(x[i])) + math.sqrt(max(x[i], 0.0))
    return total


def test_needless_checks_are_dropped():
    compiled = chad.compile(always_inside)
    assert_allclose(compiled(X), always_inside(X))
    assert "math " not in compiled.source


# Exact sums and counts


def exact_sum(x):
    return math.fsum(x)


def sum_of_some(x):
    return math.fsum(each**2 for each in x if each > 2) + math.fsum((x[0], 1)) + math.fsum([])


@each_backend
def test_fsum_rounds_once(backend):
    random, compiled = np.random.default_rng(0), chad.compile(exact_sum, backend=backend)
    rows = [
        [1e100, 1, -1e100, 1e-100, 1e50, -1, -1e50, 0],
        *(
            [1, side * 2.0**-53, nudge, 0, 0, 0, 0, 0]
            for side in (1, -0.5)
            for nudge in (-1e-99, 0, 1e-99)
        ),
        [1.7e308, -1e308, 1, 0, 0, 0, 0, 0],
        [np.inf, 1, 0, 0, 0, 0, 0, 0],
        [np.nan, 1, 0, 0, 0, 0, 0, 0],
    ]
    for spread in (1, 20, 200) * 20:
        terms = random.normal(size=5) * 10 ** random.uniform(-spread, spread, 5)
        rows.append([*terms, -terms[0], -terms[1], -float(sum(map(Fraction, terms[2:])))])
    assert_array_equal([compiled(np.array(row)) for row in rows], list(map(math.fsum, rows)))


def test_fsum_has_the_slopes_of_a_sum():
    value, slopes = chad.value_and_grad(sum_of_some)(X)
    assert value == sum_of_some(X)
    assert_allclose(slopes, [1, 5, 7, 8])


def ways(n, k):
    return math.comb(n, k)


@each_backend
def test_comb_fails_only_if_its_result_does_not_fit(backend):
    compiled = chad.compile(ways, backend=backend)
    for n, k in [(62, 31), (66, 33), (2**40, 1), (3, 5)]:
        assert compiled(np.int64(n), np.int32(k)) == math.comb(n, k)
    with pytest.raises(chad.Error, match="64 bits"):
        compiled(np.int64(68), np.int32(34))
