"""The elementary and special functions: the value of each, and its slope in each operand.

`primitives` makes a primitive of each row, and says what a slope is. A value is NumPy's or SciPy's.

A slope is differentiated in its turn for second derivatives. So it is written such that neither it
nor its derivative cancels or overflows where the true value is an ordinary float. That is why some
differ from the textbook's formula. test_library_slopes.py compares both with mpmath.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from chad.lang.ops.formulas import Term, call, scale, where

Slope = Callable[..., Term] | None

# Values


def _from_scipy(name: str) -> Callable[..., Any]:
    def evaluate(*operands: Any) -> Any:
        import scipy.special  # slow to import, and most programs never need it

        return getattr(scipy.special, name)(*operands).astype(operands[-1].dtype, copy=False)

    return evaluate


# These two work in place, since a fresh large array costs as much as the function itself.


def _expit(x: Any) -> Any:
    """This is SciPy's formula. Importing SciPy would slow the start of a small program."""
    found = np.asarray(-x)
    np.exp(found, out=found)
    found += 1
    return np.reciprocal(found, out=found)[()]


def _sech2(x: Any) -> Any:
    found = np.asarray(np.abs(x))
    found *= -2
    divisor = np.exp(found, out=found) + 1
    divisor *= divisor
    found *= 4
    return np.divide(found, divisor, out=found)[()]


def _polygamma(order: Any, x: Any) -> Any:
    import scipy.special

    wide_order, wide = order.astype(np.float64), x.astype(np.float64)
    if np.any(x < 0):  # there SciPy adds a term for each unit below 0, and the terms cancel
        total = reflected_zeta(np, scipy.special.zeta, wide_order + 1, wide)
    else:
        total = scipy.special.zeta(wide_order + 1, wide)
    found = (-1.0) ** (wide_order + 1) * scipy.special.gamma(wide_order + 1) * total
    if np.any(order == 0):
        found = np.where(order == 0, scipy.special.digamma(wide), found)[()]
    return found.astype(x.dtype)


def reflected_zeta(arrays: Any, zeta: Callable[[Any, Any], Any], power: Any, x: Any) -> Any:
    """Return the sum of (x + k) ** -power over k >= 0, given a `zeta` that needs x >= 0.

    `arrays` is NumPy or JAX's NumPy. For a negative x, this is the sum over all integers k, which
    depends only on the distance to the nearest integer, less the terms with k < 0.
    """
    offset, sign = x - arrays.rint(x), arrays.where(power % 2 == 0, 1.0, -1.0)
    near = zeta(power, arrays.abs(arrays.where(x < 0, offset, x)))
    both_ways = near + sign * zeta(power, 1 - arrays.abs(offset))
    below = arrays.where(offset < 0, sign, 1) * both_ways - sign * zeta(power, 1 + arrays.abs(x))
    return arrays.where(x < 0, below, near)


# Slopes


def _one_less_square(x: Term) -> Term:
    """Return 1 - x^2. Near 1 only the product is exact, and near 0 only the difference's slope."""
    return where(call("abs", x) < 0.5, 1 - x**2, (1 - x) * (1 + x))


def _atan(d: Term, y: Term, x: Term) -> Term:
    # 1 / (1 + x^2) is t^2 / (1 + t^2) for t = 1 / x.
    far = call("abs", x) > 1
    square = where(far, 1 / x, x) ** 2
    return scale(d, where(far, square, 1) / (1 + square))


def _over_squares(top: Term, a: Term, b: Term) -> Term:
    """Return top / (a^2 + b^2), without forming the squares."""
    length = call("hypot", a, b)
    return top.over(length).over(length)


def _hypot(position: int) -> Slope:
    """The slope is side / hypot(a, b), but the derivative of that cancels for the longer side."""

    def slope(d: Term, y: Term, a: Term, b: Term) -> Term:
        first = call("abs", a) > call("abs", b)
        long, short = where(first, a, b), where(first, b, a)
        ratio = short / where(call("equal", long, 0), 1, long)
        of_long = call("sign", long) / call("sqrt", 1 + ratio**2)
        factor = where(first, 1, ratio) if position == 0 else where(first, ratio, 1)
        return scale(d, factor * of_long)

    return slope


def _gap(a: Term, b: Term) -> Term:
    """Return a - b, or 0 if they are the same infinity."""
    if a.is_finite_constant or b.is_finite_constant:
        return a - b
    infinite = call("equal", call("abs", a), math.inf)
    return where(call("logical_and", infinite, call("equal", a, b)), 0, a - b)


def _logarithm_times(name: str, pole: float) -> tuple[Slope, Slope]:
    """The slopes of x * log(y - pole). Where only x = 0 makes that finite, they are both 0."""

    def by_factor(d: Term, _: Term, x: Term, y: Term) -> Term:
        outside = call("logical_and", call("equal", x, 0), call("less_equal", y, pole))
        return scale(d, where(outside, 0, call(name, y)))

    return by_factor, lambda d, _, x, y: scale(d, x.over(y - pole))


def _digamma_rise(x: Term, step: Term) -> Term:
    """Return digamma(x + step) - digamma(x).

    The difference cancels if the step is short beside the distance to the nearest pole. It is then
    the integral of the trigamma function, by Gauss's rule of two points.
    """
    kind, x, step = x.atom.dtype.value, call("f64", x), call("f64", step)
    room = where(x > 0, x, call("abs", x - call("round", x)))
    short = call("abs", step) < 1e-3 * room
    start = where(short, x, math.inf)  # SciPy is ten times quicker where the result is not needed
    points = (start + step * (0.5 + side / math.sqrt(12)) for side in (-1, 1))
    left, right = (call("polygamma", 1, each) for each in points)
    difference = call("digamma", x + step) - call("digamma", x)
    return call(kind, where(short, step * (left + right) / 2, difference))


def _bell(x: Term) -> Term:
    return 2 / math.sqrt(math.pi) * call("exp", -(x**2))


FUNCTIONS: dict[str, tuple[Callable[..., Any], *tuple[Slope, ...]]] = {
    "exp": (np.exp, lambda d, y, x: scale(d, y)),
    "exp2": (np.exp2, lambda d, y, x: scale(d, math.log(2) * y)),
    "expm1": (np.expm1, lambda d, y, x: scale(d, call("exp", x))),
    "log": (np.log, lambda d, y, x: d.over(x)),
    "log2": (np.log2, lambda d, y, x: scale(1 / math.log(2), d).over(x)),
    "log10": (np.log10, lambda d, y, x: scale(1 / math.log(10), d).over(x)),
    "log1p": (np.log1p, lambda d, y, x: d.over(1 + x)),
    "sqrt": (np.sqrt, lambda d, y, x: scale(0.5, d).over(y)),
    "cbrt": (np.cbrt, lambda d, y, x: d.over(3 * y**2)),
    "hypot": (np.hypot, _hypot(0), _hypot(1)),
    "sin": (np.sin, lambda d, y, x: scale(d, call("cos", x))),
    "cos": (np.cos, lambda d, y, x: -scale(d, call("sin", x))),
    "tan": (np.tan, lambda d, y, x: scale(d, 1 + y**2)),
    "asin": (np.arcsin, lambda d, y, x: d.over(call("sqrt", _one_less_square(x)))),
    "acos": (np.arccos, lambda d, y, x: -d.over(call("sqrt", _one_less_square(x)))),
    "atan": (np.arctan, _atan),
    "atan2": (
        np.arctan2,
        lambda d, y, a, b: scale(d, _over_squares(b, a, b)),
        lambda d, y, a, b: -scale(d, _over_squares(a, a, b)),
    ),
    "sinh": (np.sinh, lambda d, y, x: scale(d, call("cosh", x))),
    "cosh": (np.cosh, lambda d, y, x: scale(d, call("sinh", x))),
    # The square of the hyperbolic secant equals 1 - tanh(x)^2, which has no digits left at x = 20.
    "tanh": (np.tanh, lambda d, y, x: scale(d, call("sech2", x))),
    "sech2": (_sech2, lambda d, y, x: scale(d, -2 * y * call("tanh", x))),
    "asinh": (np.arcsinh, lambda d, y, x: d.over(call("hypot", 1, x))),
    "acosh": (np.arccosh, lambda d, y, x: d.over(call("sqrt", x - 1) * call("sqrt", x + 1))),
    "atanh": (np.arctanh, lambda d, y, x: d.over(_one_less_square(x))),
    "expit": (_expit, lambda d, y, x: scale(d, scale(0.25, call("sech2", scale(0.5, x))))),
    "logit": (_from_scipy("logit"), lambda d, y, x: d.over(x * (1 - x))),
    "logaddexp": (
        np.logaddexp,
        lambda d, y, a, b: scale(d, call("expit", _gap(a, b))),
        lambda d, y, a, b: scale(d, call("expit", -_gap(a, b))),
    ),
    "xlogy": (_from_scipy("xlogy"), *_logarithm_times("log", 0)),
    "xlog1py": (_from_scipy("xlog1py"), *_logarithm_times("log1p", -1)),
    "erf": (_from_scipy("erf"), lambda d, y, x: scale(d, _bell(x))),
    "erfc": (_from_scipy("erfc"), lambda d, y, x: -scale(d, _bell(x))),
    "ndtr": (
        _from_scipy("ndtr"),
        lambda d, y, x: scale(d, 1 / math.sqrt(2 * math.pi) * call("exp", -0.5 * x**2)),
    ),
    "gamma": (_from_scipy("gamma"), lambda d, y, x: scale(d, y * call("digamma", x))),
    "lgamma": (_from_scipy("gammaln"), lambda d, y, x: scale(d, call("digamma", x))),
    "digamma": (_from_scipy("digamma"), lambda d, y, x: scale(d, call("polygamma", 1, x))),
    "polygamma": (
        _polygamma,
        None,
        lambda d, y, order, x: scale(d, call("polygamma", order + 1, x)),
    ),
    "betaln": (
        _from_scipy("betaln"),
        lambda d, y, a, b: -scale(d, _digamma_rise(a, b)),
        lambda d, y, a, b: -scale(d, _digamma_rise(b, a)),
    ),
    "fmod": (
        np.fmod,
        lambda d, y, a, b: d,
        lambda d, y, a, b: -scale(d, call("round", (a - y) / b)),
    ),
}

# These can give a number although an operand is NaN, as `hypot(inf, nan)` does.
LOSE_NAN = frozenset({"hypot", "betaln"})
