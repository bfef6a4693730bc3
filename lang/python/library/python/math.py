"""Models of `math`. They raise where CPython's functions do."""

from __future__ import annotations

import ast
import math
import sys
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np

from chad.lang import ir
from chad.lang.ir import F64, I64
from chad.lang.ops.formulas import Term, call, where
from chad.lang.ops.primitives import PRIMITIVES
from chad.lang.python.library import intrinsics
from chad.lang.python.values import bounds, operators, result_types
from chad.lang.python.values.objects import Array, Builtin, Number, Object, number
from chad.lang.python.values.registry import builtin, define, written
from chad.lang.python.values.state import ReaderState

_LARGEST_FACTORIAL = 170  # the largest n for which n! fits in a float
_LARGEST_EXPONENT = math.log(sys.float_info.max)

# Functions of floats


def _both(a: Term, b: Term) -> Term:
    return call("logical_and", a, b)


def _is_finite(x: Term) -> Term:
    return call("abs", x) < math.inf


def _is_infinite(x: Term) -> Term:
    return call("equal", call("abs", x), math.inf)


def _is_pole(x: Term) -> Term:
    return _both(call("less_equal", x, 0), call("equal", x, call("floor", x)))


def _has_no_power(x: Term, k: Term) -> Term:
    """Tell whether `math.pow(x, k)` raises a `ValueError`."""
    imaginary = _both(_both(call("floor", k) < k, x < 0), _is_finite(x))
    infinite = _both(_both(k < 0, _is_finite(k)), call("equal", x, 0))
    return call("logical_or", imaginary, infinite)


def _has_no_remainder(x: Term, y: Term) -> Term:
    """Tell whether `math.fmod(x, y)` raises a `ValueError`."""
    numbers = _both(call("equal", x, x), call("equal", y, y))
    return _both(numbers, call("logical_or", _is_infinite(x), call("equal", y, 0)))


# For each primitive: the test for operands that raise ValueError, and what the message asks for.
_OUTSIDE: dict[str, tuple[Callable[..., Term], str]] = {
    "sqrt": (lambda x: x < 0, "a number of at least 0"),
    **dict.fromkeys(
        ("log", "log2", "log10"), (lambda x: call("less_equal", x, 0), "a number above 0")
    ),
    "log1p": (lambda x: call("less_equal", x, -1), "a number above -1"),
    **dict.fromkeys(("sin", "cos", "tan"), (_is_infinite, "a finite number")),
    **dict.fromkeys(("asin", "acos"), (lambda x: call("abs", x) > 1, "a number from -1 to 1")),
    "acosh": (lambda x: x < 1, "a number of at least 1"),
    "atanh": (lambda x: call("greater_equal", call("abs", x), 1), "a number between -1 and 1"),
    "gamma": (_is_pole, "a number that is not 0 or a negative integer"),
    "lgamma": (
        lambda x: _both(_is_pole(x), _is_finite(x)),
        "a number that is not 0 or a negative integer",
    ),
    "power": (_has_no_power, "a whole power of a negative number, and no negative power of 0"),
    "fmod": (_has_no_remainder, "a finite number, and a divisor that is not 0"),
}
# These raise OverflowError if finite operands give infinity.
_OVERFLOWING = ("exp2", "sinh", "cosh", "gamma", "lgamma", "power")


def as_float(state: ReaderState, x: Object, what: str) -> Term:
    """Return one number as a float64. `what` names the function, for error messages."""
    return Term(state.builder, state.builder.cast(state.scalar(x, f"`{what}`").atom, F64))


def _math(title: str, name: str, state: ReaderState, /, *given: Object) -> Object:
    """Apply the primitive `name` for the function `title`, with that function's checks."""
    if len(given) != PRIMITIVES[name].arity:
        state.dead_end(f"wrong number of arguments for `{title}`", TypeError)
    operands = [as_float(state, each, title) for each in given]
    if name in _OUTSIDE:
        is_outside, needed = _OUTSIDE[name]
        message = f"math domain error: `{title}` needs {needed}"
        bounds.forbid(message, ValueError, is_outside(*operands))
    x, result = operands[0], call(name, *operands)
    message = f"math range error: the result of `{title}` is too large for a float"
    if name in ("exp", "expm1"):  # test the operand, so that an unused result is not computed
        bounds.forbid(message, OverflowError, _both(x > _LARGEST_EXPONENT, x < math.inf))
    elif name in _OVERFLOWING:
        finite = _both(_is_finite(x), _is_finite(operands[-1]))
        bounds.forbid(message, OverflowError, _both(finite, _is_infinite(result)))
    if name == "lgamma":  # at minus infinity the primitive follows SciPy
        result = where(call("equal", x, -math.inf), math.inf, result)
    return number(result.atom)


_SAME_NAME = (
    "exp exp2 expm1 log2 log10 log1p sqrt cbrt sin cos tan asin acos atan atan2 sinh cosh tanh"
    " asinh acosh atanh erf erfc gamma lgamma copysign fmod isnan"
)
for _name in _SAME_NAME.split():
    define(f"math.{_name}", partial(_math, f"math.{_name}", _name))
define("math.pow", partial(_math, "math.pow", "power"))
define("math.fabs", partial(_math, "math.fabs", "abs"))


@builtin("math.log")
def _log(state: ReaderState, x: Object, base: Object = ..., /) -> Object:
    found = _math("math.log", "log", state, x)
    if base is ...:
        return found
    divisor = _math("math.log", "log", state, base)
    is_one = call("equal", as_float(state, divisor, "math.log"), 0)
    bounds.forbid("division by zero: the base of `math.log` is 1", ZeroDivisionError, is_one)
    return operators.binary(state, ast.Div(), found, divisor)


def _through_numpy(function: Any, state: ReaderState, x: Object, /) -> Object:
    """Apply a NumPy function to one number, and return a Python number."""
    given = Number(as_float(state, x, function.__name__).atom)
    return number(state.scalar(state.call(function, given), "").atom)


for _name in ("isfinite", "isinf", "radians", "degrees"):
    define(f"math.{_name}", partial(_through_numpy, getattr(np, _name)))


@written("math.isclose")
def _isclose(a: Any, b: Any, *, rel_tol: Any = 1e-9, abs_tol: Any = 0.0) -> Any:
    if rel_tol < 0 or abs_tol < 0:
        raise ValueError("the tolerances of `math.isclose` cannot be negative")
    a, b = float(a), float(b)
    gap, relative = abs(a - b), float(rel_tol) * max(abs(a), abs(b))
    finite = math.isfinite(a) and math.isfinite(b)
    return bool(a == b or (finite and (gap <= relative or gap <= float(abs_tol))))


# Parts of floats


@written("math.modf")
def _modf(x: Any, /) -> Any:
    x = _as_real(x)
    sign = math.copysign(1, x)  # unlike `abs`, a product with this has a slope at 0
    whole = float(np.trunc(sign * x))
    return sign * (0.0 if math.isinf(x) else sign * x - whole), sign * whole


@written("math.ldexp")
def _ldexp(x: Any, i: Any, /) -> Any:
    if not isinstance(i, int):
        raise TypeError("the exponent of `math.ldexp` must be one of Python's integers")
    found = _scaled(_as_real(x), max(-2200, min(int(i), 2200)))
    if math.isfinite(x) and math.isinf(found):
        raise OverflowError("math range error: the result of `math.ldexp` is too large for a float")
    return found


def _scaled(x: Any, exponent: Any) -> Any:
    """Return `x * 2**exponent`. That power may not fit a float, but its cube root does."""
    third = exponent // 3
    for part in (third, (exponent - third) // 2, (exponent - third + 1) // 2):
        x = x * math.exp2(part)
    return x


@written("math.frexp")
def _frexp(x: Any, /) -> Any:
    x = _as_real(x)
    if x == 0 or not math.isfinite(x):
        return x, 0
    exponent = math.floor(math.log2(abs(x))) + 1
    guess = abs(_scaled(x, -exponent))  # the logarithm may have been rounded to an integer
    exponent += int(guess >= 1) - int(guess < 0.5)
    return _scaled(x, -exponent), exponent


@written("math.remainder")
def _remainder(x: Any, y: Any, /) -> Any:
    sign, size = math.copysign(1, x), abs(_as_real(y))
    x = sign * _as_real(x)
    below = math.fmod(x, size)
    above = size - below
    is_odd = below == above and math.fmod((x - below) / 2, size) != 0  # a tie goes to the even side
    return sign * (-above if above < below or is_odd else below)


_as_real: Any = Builtin("as_real", lambda state, x: number(as_float(state, x, "math").atom))

# Conversions


def as_integer(name: str, state: ReaderState, x: Object, /) -> Object:
    """Convert to an integer, after rounding with the primitive `name` if there is one."""
    given = Term(state.builder, state.scalar(x, f"`{name or 'int'}`").atom)
    if given.atom.dtype.is_float:
        bounds.forbid("cannot convert NaN to an integer", ValueError, call("isnan", given))
        bounds.forbid("cannot convert infinity to an integer", OverflowError, _is_infinite(given))
        outside = call("greater_equal", call("abs", given), 2.0**63)
        message = "this float fits no 64-bit integer; use `np.floor`, which gives a float"
        bounds.forbid(message, None, outside)
        given = call(name, given) if name else given
    return number(state.builder.cast(given.atom, I64))


def _rounded(name: str, state: ReaderState, x: Object, /) -> Object:
    """Model `math.floor` or `math.ceil`, which convert any number but a Python int to a float."""
    given = state.scalar(x, f"`{name}`")
    return as_integer(name, state, x if given.weak else Number(as_float(state, x, name).atom))


def require_method(state: ReaderState, x: Object, method: str) -> None:
    """Raise as Python does if a number's class lacks a method such as `__trunc__`."""
    result_types.need_array(state, x)
    if isinstance(x, Number | Array | np.generic) and not hasattr(kind := state.type_of(x), method):
        state.dead_end(f"a {kind.__name__} has no `{method}`; use NumPy's function", TypeError)


@builtin("math.trunc")
def _trunc(state: ReaderState, x: Object, /) -> Object:
    require_method(state, x, "__trunc__")
    return as_integer("", state, x)


define("math.floor", partial(_rounded, "floor"))
define("math.ceil", partial(_rounded, "ceil"))


# Sums and lengths


@written("math.fsum")
def _fsum(items: Iterable[Any], /) -> Any:
    """Return the exact sum, rounded once. Its slopes are those of the plain sum."""
    given = np.array([float(item) for item in items])
    plain, terms = np.sum(given), intrinsics.stop_gradient(given)
    finite = np.isfinite(terms)
    # Split the exact sum into three floats. Each is the rest after subtracting the earlier ones.
    pieces = np.zeros(3)
    for position in range(3):
        pieces[position] = _faithful_sum(np.concatenate([np.where(finite, terms, 0), -pieces]))
    first, second, third = pieces
    total = first + second
    if not math.isfinite(total):
        raise OverflowError("the sum in `math.fsum` is too large for a float")
    if np.any(terms == math.inf) and np.any(terms == -math.inf):
        raise ValueError("-inf + inf in `math.fsum`")
    # If the first two pieces sum to a tie between two floats, the third breaks the tie.
    beyond = first + 2 * second
    if third != 0 and beyond - first == 2 * second and total - first != second:
        total = beyond if (third > 0) == (second > 0) else first
    change = plain - intrinsics.stop_gradient(plain) if math.isfinite(plain) else np.float64(0)
    return float(total + change + np.sum(np.where(finite, 0, given)))


def _faithful_sum(terms: Any) -> Any:
    """Return one of the two floats next to the exact sum, by the method of Rump, Ogita and Oishi.

    Each step takes the leading bits of all the terms, and so few bits that their sum is exact.
    """
    total = lost = np.float64(0)
    top = np.max(np.abs(terms))
    while lost == 0 and top > 0:
        unit = np.exp2(np.ceil(np.log2(top) + np.log2(len(terms))) - 51)
        leading = np.where(unit > 0, np.trunc(terms / unit) * unit, terms)
        part, terms = np.sum(leading), terms - leading
        rounded = total + part
        taken = rounded - total
        total, lost = rounded, (total - (rounded - taken)) + (part - taken)
        top = np.max(np.abs(terms))
    return total + (lost + np.sum(terms))


@written("math.sumprod")
def _sumprod(p: Any, q: Any, /) -> Any:
    return sum(a * b for a, b in zip(p, q, strict=True))


@written("math.hypot")
def _hypot(*sides: Any) -> Any:
    if len(sides) == 2:
        return float(np.hypot(float(sides[0]), float(sides[1])))
    return _length(np.array([float(side) for side in sides]))


@written("math.dist")
def _dist(p: Any, q: Any, /) -> Any:
    p, q = np.array(p, dtype=float), np.array(q, dtype=float)
    if p.ndim != 1 or q.ndim != 1:
        raise TypeError("`math.dist` needs two sequences of numbers")
    if len(p) != len(q):
        raise ValueError("both points of `math.dist` must have the same number of dimensions")
    return _length(p - q)


def _length(sides: Any) -> Any:
    """Return the Euclidean length of a vector.

    Huge and tiny sides are first scaled by a power of two, which is exact, so their squares fit.
    """
    total = np.sum(np.abs(sides))
    unit = np.where(total > 2.0**256, 2.0**-700, np.where(total < 2.0**-256, 2.0**700, 1.0))
    # `abs` keeps the compiler from pulling the unit out of the sum.
    found = np.sqrt(np.sum(np.abs(sides * unit) ** 2)) / unit
    return float(np.where(np.any(np.isinf(sides)), math.inf, found))


@written("math.prod")
def _prod(items: Iterable[Any], /, *, start: Any = 1) -> Any:
    total = start
    for item in items:
        total = total * item
    return total


# Counting


@builtin("math.factorial")
def _factorial(state: ReaderState, n: Object, /) -> Object:
    """Return the factorial. Only that of a constant may need more than 64 bits.

    Such constants are common in the later terms of a Taylor series.
    """
    count = state.integer(n, "the argument of `factorial`")
    fits = state.builder.decide(state.builder.apply("less_equal", count, ir.constant(20)))
    if fits is not ir.TRUE and state.could_be_known(count):
        if 0 <= (known := state.known(n, "the argument of `factorial`")) <= _LARGEST_FACTORIAL:
            return math.factorial(known)
    return state.call(_small_factorial, number(count))


def _small_factorial(n: Any, /) -> Any:
    if n < 0:
        raise ValueError("the factorial of a negative number")
    return math.prod(range(1, n + 1))


@builtin("math.comb")
def _comb(state: ReaderState, n: Object, k: Object, /) -> Object:
    """Convert the counts to Python integers first, whose arithmetic is checked for overflow."""
    counts = (number(state.integer(each, "an argument of `comb`")) for each in (n, k))
    return state.call(_ways, *counts)


def _ways(n: Any, k: Any) -> Any:
    if n < 0 or k < 0:
        raise ValueError("`comb` of a negative number")
    ways = int(k <= n)
    for step in range(min(k, n - k)):
        # This is ways * (n - step) // (step + 1), with no product larger than the result.
        whole, rest = ways // (step + 1), ways % (step + 1)
        ways = whole * (n - step) + rest * (n - step) // (step + 1)
    return ways
