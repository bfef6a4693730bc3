"""The records of the elementary functions. `records.Primitive` says what each field means.

A slope is differentiated in its turn for second derivatives. So it is written such that neither it
nor its derivative cancels or overflows where the true value is an ordinary float. That is why some
differ from the textbook's formula. test_library_slopes.py compares both with mpmath.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from chad.lang.ops import expansions
from chad.lang.ops.formulas import Term, call, scale, where
from chad.lang.ops.records import Primitive, Slope, function
from chad.lang.ops.spellings import CLibrary, Formula, Own, Vector

# Values


def _sech2(x: Any) -> Any:
    """Work in place, since a fresh large array costs as much as the function itself."""
    found = np.asarray(np.abs(x))
    found *= -2
    divisor = np.exp(found, out=found) + 1
    divisor *= divisor
    found *= 4
    return np.divide(found, divisor, out=found)[()]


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
    """Return a slope of `hypot`. The derivative of side / hypot would cancel for the long side."""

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


def _of_numpy(name: str, ufunc: np.ufunc, *slopes: Slope, **fields: Any) -> Primitive:
    """Return the record of a function of NumPy. Unless told otherwise, native code calls C's."""
    defaults = {"python": f"numpy.{ufunc.__name__}", "native": CLibrary(name)}
    return function(name, ufunc, *slopes, **defaults | fields)


_UNIT, _ANGLE, _POSITIVE = (-1.0, 1.0), (-4.0, 4.0), (0.0, math.inf)

TABLE = [
    _of_numpy("exp", np.exp, lambda d, y, x: scale(d, y), native=Vector("exp")),
    _of_numpy("exp2", np.exp2, lambda d, y, x: scale(d, math.log(2) * y), jax=Own("exp2")),
    _of_numpy("expm1", np.expm1, lambda d, y, x: scale(d, call("exp", x)), native=Vector("expm1")),
    _of_numpy("log", np.log, lambda d, y, x: d.over(x), native=Vector("log")),
    _of_numpy("log2", np.log2, lambda d, y, x: scale(1 / math.log(2), d).over(x), jax=Own("log2")),
    _of_numpy(
        "log10", np.log10, lambda d, y, x: scale(1 / math.log(10), d).over(x), jax=Own("log10")
    ),
    _of_numpy("log1p", np.log1p, lambda d, y, x: d.over(1 + x), native=Vector("log1p")),
    _of_numpy(
        "sqrt", np.sqrt, lambda d, y, x: scale(0.5, d).over(y), bounds=_POSITIVE, native=None
    ),
    _of_numpy(
        "cbrt", np.cbrt, lambda d, y, x: d.over(3 * y**2), jax=Own("cbrt"), native=Vector("cbrt")
    ),
    _of_numpy(
        "hypot",
        np.hypot,
        _hypot(0),
        _hypot(1),
        keeps_nan=False,  # hypot(inf, nan) is inf
        bounds=_POSITIVE,
        jax=Formula(expansions.hypot),
        native=Formula(expansions.hypot),
    ),
    _of_numpy(
        "sin", np.sin, lambda d, y, x: scale(d, call("cos", x)), bounds=_UNIT, native=Vector("sin")
    ),
    _of_numpy(
        "cos", np.cos, lambda d, y, x: -scale(d, call("sin", x)), bounds=_UNIT, native=Vector("cos")
    ),
    _of_numpy("tan", np.tan, lambda d, y, x: scale(d, 1 + y**2)),
    _of_numpy(
        "asin", np.arcsin, lambda d, y, x: d.over(call("sqrt", _one_less_square(x))), bounds=_ANGLE
    ),
    _of_numpy(
        "acos", np.arccos, lambda d, y, x: -d.over(call("sqrt", _one_less_square(x))), bounds=_ANGLE
    ),
    _of_numpy("atan", np.arctan, _atan, bounds=_ANGLE),
    _of_numpy(
        "atan2",
        np.arctan2,
        lambda d, y, a, b: scale(d, _over_squares(b, a, b)),
        lambda d, y, a, b: -scale(d, _over_squares(a, a, b)),
        bounds=_ANGLE,
    ),
    _of_numpy("sinh", np.sinh, lambda d, y, x: scale(d, call("cosh", x))),
    _of_numpy("cosh", np.cosh, lambda d, y, x: scale(d, call("sinh", x)), bounds=_POSITIVE),
    # The square of the hyperbolic secant equals 1 - tanh(x)^2, which has no digits left at x = 20.
    _of_numpy(
        "tanh",
        np.tanh,
        lambda d, y, x: scale(d, call("sech2", x)),
        bounds=_UNIT,
        native=Vector("tanh"),
    ),
    function(
        "sech2",
        _sech2,
        lambda d, y, x: scale(d, -2 * y * call("tanh", x)),
        jax=Formula(expansions.sech2),
        native=Formula(expansions.sech2),
    ),
    _of_numpy("asinh", np.arcsinh, lambda d, y, x: d.over(call("hypot", 1, x))),
    _of_numpy(
        "acosh", np.arccosh, lambda d, y, x: d.over(call("sqrt", x - 1) * call("sqrt", x + 1))
    ),
    _of_numpy("atanh", np.arctanh, lambda d, y, x: d.over(_one_less_square(x))),
    _of_numpy(
        "logaddexp",
        np.logaddexp,
        lambda d, y, a, b: scale(d, call("expit", _gap(a, b))),
        lambda d, y, a, b: scale(d, call("expit", -_gap(a, b))),
        jax=Formula(expansions.logaddexp),
        native=Formula(expansions.logaddexp),
    ),
    _of_numpy(
        "fmod",
        np.fmod,
        lambda d, y, a, b: d,
        lambda d, y, a, b: -scale(d, call("round", (a - y) / b)),
        python="",  # `np.fmod` also takes integers, so it has a model of its own
    ),
]
