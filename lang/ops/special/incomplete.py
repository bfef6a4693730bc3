"""The derivatives of the regularised incomplete gamma and beta functions.

A slope by a shape is the integral of the density's slope over the nearer tail, so it keeps its digits
however far out that is. See Note [Slopes by quadrature]. A small shape would make the tail long, so a
step of the recurrence first raises that shape by 1.
"""

from __future__ import annotations

import math

from chad.lang.ops.formulas import Term, call, where
from chad.lang.ops.special.common import digamma_rise
from chad.lang.ops.special.writing import over_half_line


def _poisson(count: Term, x: Term) -> Term:
    """Return x^count e^-x / count!. For a large count, Stirling's series keeps it from cancelling."""
    plain = call("xlogy", count, x) - x - call("lgamma", count + 1)
    if count.known and count.atom.value < 1000:  # type: ignore[union-attr]
        return call("exp", plain)
    excess = (x - count) / count
    rest = (1 / 12 - 1 / (360 * count**2)) / count + 0.5 * call("log", 2 * math.pi * count)
    large = count * (call("log1p", excess) - excess) - rest
    return call("exp", where(count < 1000, plain, large))


def gamma_density(a: Term, x: Term) -> Term:
    return where((x < 0) | (x >= math.inf), 0, _poisson(a - 1, x))


def gamma_by_shape(a: Term, x: Term) -> Term:
    """Return the slope of `gammainc` by a. The variable of integration is log(t / x)."""
    is_lower, logarithm = x < a + 1, call("log", x)
    shape = where(is_lower, a + 1, a)
    offset = logarithm - where(is_lower, call("digamma", a + 1), call("digamma", a))

    def integrand(u: Term) -> Term:
        move = where(is_lower, -u, u)
        return (offset + move) * call("exp", shape * move - x * call("expm1", move))

    tail = over_half_line(1 / (abs(x - shape) + call("sqrt", x)), integrand)
    found = _poisson(a, x) * where(is_lower, offset + x * tail, -a * tail)
    return where((x <= 0) | (x >= math.inf), 0, found)


def beta_density(a: Term, b: Term, x: Term) -> Term:
    powers = call("xlogy", a - 1, x) + call("xlog1py", b - 1, -x)
    return call("exp", powers - call("betaln", a, b))


def _log_expit(z: Term) -> Term:
    return -call("logaddexp", 0, -z)


def beta_by_odds(a: Term, b: Term, z: Term) -> Term:
    """Return the slope of `betainc` by z, which is the logit of x, and so holds 1 - x exactly too."""
    return call("exp", a * _log_expit(z) + b * _log_expit(-z) - call("betaln", a, b))


def beta_by_first(a: Term, b: Term, z: Term) -> Term:
    """Return the slope of `betainc` by a. The variable of integration is the distance from z."""
    is_lower = z < call("log", (a + 1) / (b + 1))
    x, rest = call("expit", z), call("expit", -z)
    raised_a, raised_b = where(is_lower, a + 1, a), where(is_lower, b, b + 1)
    logarithm = _log_expit(z)
    rise = digamma_rise(a + 1, b)
    of_step = rise + where(is_lower, -1, b / a) / (a + b)
    offset = logarithm + rise + where(is_lower, 0, 1 / a)

    def integrand(u: Term) -> Term:
        move = where(is_lower, -u, u)
        x_falls = call("log1p", rest * call("expm1", -move))
        rest_falls = call("log1p", x * call("expm1", move))
        return (offset - x_falls) * call("exp", -raised_a * x_falls - raised_b * rest_falls)

    rate = abs(raised_a * rest - raised_b * x) + call("sqrt", (a + b + 1) * x * rest)
    tail = (a + b) * where(is_lower, x, rest) * over_half_line(1 / rate, integrand)
    found = beta_by_odds(a, b, z) / where(is_lower, a, -b) * (logarithm + of_step + tail)
    return where(abs(z) >= math.inf, 0, found)


def beta_by_second(a: Term, b: Term, z: Term) -> Term:
    return -beta_by_first(b, a, -z)
