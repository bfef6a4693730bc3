"""The first and second slopes of special functions against mpmath: in far tails, for extreme shapes,
at removable singularities, and on both sides of each switch between formulas.
"""

import functools
import itertools
import math

import mpmath as mp
import numpy as np
import pytest
import scipy.special

import chad


def gammainc(a, x):
    return x**a * mp.exp(-x) / mp.gamma(a + 1) * mp.hyp1f1(1, a + 1, x, maxterms=10**5)


def betainc(a, b, x):
    """Evaluate the continued fraction. mpmath's own function takes minutes for large shapes."""
    if x > (a + 1) / (a + b + 2):
        return 1 - betainc(b, a, 1 - x)
    fraction = 1
    for m in range(60, -1, -1):
        even = (m + 1) * (b - m - 1) * x / ((a + 2 * m + 1) * (a + 2 * m + 2))
        odd = (a + m) * (a + b + m) * x / ((a + 2 * m) * (a + 2 * m + 1))
        fraction = 1 - odd / (1 + even / fraction)
    return x**a * (1 - x) ** b / (a * mp.beta(a, b)) / fraction


def stdtr(df, t):
    tail = betainc(df / 2, mp.mpf(0.5), df / (df + t * t)) / 2
    return tail if t < 0 else 1 - tail


def voigt_profile(x, sigma, gamma):
    z = mp.mpc(x, gamma) / (sigma * mp.sqrt(2))
    return (mp.exp(-z * z) * mp.erfc(-1j * z)).real / (sigma * mp.sqrt(2 * mp.pi))


def inverse(name, function):
    """Refine SciPy's answer by the secant method, on a logarithmic scale."""

    def formula(*operands):
        *shapes, p = operands
        start = mp.mpf(getattr(scipy.special, name)(*map(float, operands)))
        starts = (start, start * (1 + mp.mpf(1e-14)))
        return mp.findroot(
            lambda x: mp.log(function(*shapes, x) / p), starts, verify=False, maxsteps=5
        )

    return formula


def scaled(function, sign):
    return lambda v, x: function(v, x) * mp.exp(sign * abs(x))


CASES = {
    "gammainc": (
        gammainc,
        [(1e-5, 0.7), (0.5, 1e-200), (2.5, 3.49), (2.5, 3.51), (900, 300), (1e4, 9e3)],
    ),
    "gammaincc": (lambda a, x: 1 - gammainc(a, x), [(1e-4, 1.1), (0.5, 600), (100, 400)]),
    "gammaincinv": (inverse("gammaincinv", gammainc), [(2.5, 1e-100), (0.1, 0.9)]),
    "gammainccinv": (inverse("gammainccinv", lambda a, x: 1 - gammainc(a, x)), [(2.5, 1e-100)]),
    "betainc": (
        betainc,
        [(1e-3, 7.5, 0.01), (3, 0.01, 0.9), (400, 7.5, 0.3), (0.5, 2000, 7e-4), (3, 2.5, 1e-90)],
    ),
    "betaincc": (lambda a, b, x: betainc(b, a, 1 - x), [(0.5, 20, 1 - 1e-12), (3, 2000, 0.2)]),
    "betaincinv": (inverse("betaincinv", betainc), [(2.5, 4, 1e-80)]),
    "stdtr": (stdtr, [(0.05, -30), (4.5, 1e-3), (4.5, 8), (1000, -30), (3, -1e10), (1e9, -9)]),
    "stdtrit": (inverse("stdtrit", stdtr), [(4.5, 1e-30)]),
    "fdtrc": (lambda m, n, x: betainc(n / 2, m / 2, n / (n + m * x)), [(3, 5, 0.7), (4, 30, 1e5)]),
    "erfcx": (lambda x: mp.exp(x * x) * mp.erfc(x), [-20, 9.9, 10.1, 1e8]),
    "dawsn": (lambda x: mp.sqrt(mp.pi) / 2 * mp.exp(-x * x) * mp.erfi(x), [-20, 9.9, 1e8]),
    "log_ndtr": (lambda x: mp.log(mp.ncdf(x)), [-1e8, -40, -3.1, -2.9, 30]),
    "ndtri": (inverse("ndtri", mp.ncdf), [1e-150, 0.3]),
    "voigt_profile": (voigt_profile, [(0.3, 1, 0.5), (13, 1, 0.1), (20, 1, 1e-9), (1e4, 1, 2)]),
    "iv": (mp.besseli, [(-3.3, 1), (-0.5, 0.01), (0.3, 30), (80, 300)]),
    "ive": (scaled(mp.besseli, -1), [(1, 220), (0.7, 1e6), (300, 2000)]),
    "kv": (mp.besselk, [(-3.3, 1), (0.2, 1e-20), (2.5, 1e-40), (80.5, 30), (0.3, 500)]),
    "kve": (scaled(mp.besselk, 1), [(0.2, 150), (0.7, 1e6)]),
    "i0e": (functools.partial(scaled(mp.besseli, -1), 0), [-3, 190, 210, -1e8]),
    "i1e": (functools.partial(scaled(mp.besseli, -1), 1), [1e-9, 0.9, -220]),
    "j1": (lambda x: mp.besselj(1, x), [1e-9, 0.99, 50]),
    "zeta": (mp.zeta, [(1.001, 0.01), (7.5, 40), (60, 1)]),
    "zetac": (mp.zeta, [-30.5, -4, -0.6, -0.4, 0.9, 50]),
    "rgamma": (mp.rgamma, [-30.5, -4, 0, 50]),
    "binom": (mp.binomial, [(2, 5), (4.5, -1), (1e6, 3), (-2.5, 3)]),
    "poch": (mp.rf, [(0, 2), (-1, 3.5), (1e8, 0.5)]),
    "boxcox": (lambda x, k: mp.log(x) * mp.hyp1f1(1, 2, k * mp.log(x)), [(2, 0), (0.1, 0.09)]),
    "exprel": (lambda x: mp.hyp1f1(1, 2, x), [0, 0.19, 0.21, -1e8, 600]),
    "ellipk": (mp.ellipk, [0, 1 - 1e-12, -1e9]),
    "ellipeinc": (mp.ellipe, [(1, 0), (math.pi / 2, 0.5), (-7, 0.9), (0.3, 5)]),
    "elliprj": (mp.elliprj, [(1, 1, 1, 1), (1e-6, 1, 1e5, 30)]),
    "spence": (lambda x: mp.polylog(2, 1 - x).real, [1, 30]),
    "hyp1f1": (mp.hyp1f1, [(2.5, 4, -900), (-3, 1.5, 2), (0.5, 1.5, 300), (0, -2.5, 1)]),
    "hyp2f1": (mp.hyp2f1, [(0.5, 1.3, 2.4, 0.8), (2.2, 0.7, 3.1, -4), (-3, 2, 1.5, 0.3)]),
}


def exact_slopes(formula, point, bits):
    """Return the gradient and the Hessian by differences, whose steps are far below rounding."""
    with mp.workprec(bits):
        steps = [mp.ldexp(min(abs(each), 1) or 1, -70) for each in point]

        @functools.cache
        def at(*moves):
            moved = list(map(mp.mpf, point))
            for k, way in moves:
                moved[k] += way * steps[k]
            return mp.re(formula(*moved))

        def second(i, j):
            if i == j:
                return at((i, 1)) - 2 * at() + at((i, -1))
            return at(*sorted([(i, 1), (j, 1)])) - at((i, 1)) - at((j, 1)) + at()

        pairs = itertools.product(range(len(point)), repeat=2)
        first = [(at((k, 1)) - at((k, -1))) / (2 * step) for k, step in enumerate(steps)]
        return [*map(float, first), *(float(second(i, j) / steps[i] / steps[j]) for i, j in pairs)]


def total(operands, function):
    return np.sum(function(*operands))


def our_slopes(function, points):
    operands, count = tuple(points.T.copy()), points.shape[1]
    found, second = chad.grad(total, backend="numpy")(operands, function), chad.hvp(total, backend="numpy")
    for direction in np.eye(count):
        found += second(operands, function, tuple(np.outer(direction, np.ones(len(points)))))
    return np.stack(found, 1)


@pytest.mark.parametrize("name", CASES)
def test_hard_points(name):
    function, (formula, points) = getattr(scipy.special, name), CASES[name]
    points = np.array(points, float).reshape(len(points), -1)
    found = our_slopes(function, points)
    # A complement that is tiny needs more bits, since its formula is a difference from 1.
    bits = 1200 if name.startswith(("gammaincc", "log_ndtr")) else 330
    wanted = np.array([exact_slopes(formula, each, bits) for each in points.tolist()])
    count = points.shape[1]
    np.testing.assert_allclose(found[:, :count], wanted[:, :count], 1e-9)
    is_zero = (found == 0) & (np.abs(wanted) < 1e-18)  # which differences cannot tell
    np.testing.assert_allclose(found, np.where(is_zero, 0, wanted), 1e-7)
