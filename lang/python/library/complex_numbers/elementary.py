"""NumPy's elementwise functions of complex numbers, in terms of their real and imaginary parts.

Each follows the sign of a zero on its branch cuts, and has the slope of that side. The inverse
functions use the formulas of Kahan's "Branch Cuts for Complex Elementary Functions".
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from chad.lang.python.library.stand_ins.complex import complex_of, is_complex, operands, parts
from chad.lang.python.library.ufuncs import primitive
from chad.lang.python.values.objects import Builtin, Object
from chad.lang.python.values.registry import COMPLEX_MODELS, for_complex
from chad.lang.python.values.state import ReaderState

_LONGEST_PRODUCT = 100  # as in NumPy, a whole power below this is a product
_DEFAULTS = {"where": True, "casting": "same_kind", "order": "K", "subok": True}
_is_constant: Any = Builtin("is_constant", lambda state, value: type(value) in (int, float))


def _as_ufunc(function: Any, count: int, *given: Any, out: Any = None, dtype: Any = None) -> Any:
    """Call a function as a ufunc, whose operands are NumPy's, and which may take an `out`."""
    inputs = [np.asarray(each, dtype) if dtype or np.ndim(each) else each for each in given[:count]]
    if all(type(each) in (complex, float, int, bool) for each in inputs):
        inputs = [np.asarray(each) for each in inputs]
    if not any(map(is_complex, inputs)):
        raise NotImplementedError("compute this with real numbers, and then assign the result")
    found = function(*inputs)
    target = given[count] if len(given) > count else out
    if target is None:
        return found
    target = target[0] if isinstance(target, tuple) else target
    target[...] = found
    return target


def _apply(function: Object, count: int, state: ReaderState, /, *given: Any, **named: Any) -> Any:
    for name in named.keys() - {"out", "dtype"}:
        value = named.pop(name)
        if not isinstance(value, bool | str | None) or value != _DEFAULTS.get(name):
            state.needs_real(f"a call with `{name}`")
    return state.call(_as_ufunc, function, count, *given, **named)


def _ufunc(names: str, count: int = 1) -> Callable[[Any], Any]:
    def register(function: Any) -> Any:
        for name in names.split():
            name = name if "." in name else f"numpy.{name}"
            COMPLEX_MODELS[name] = Builtin(name, partial(_apply, function, count))
        return function

    return register


_OPERATORS = {
    "add": "add",
    "subtract": "sub",
    "multiply": "mul",
    "divide": "truediv",
    "equal": "eq",
    "not_equal": "ne",
    "less": "lt",
    "less_equal": "le",
    "greater": "gt",
    "greater_equal": "ge",
}
for _name, _operator in _OPERATORS.items():
    _ufunc(_name, 2)(getattr(operator, _operator))
for _name, _function in (("negative", operator.neg), ("positive", operator.pos), ("abs", abs)):
    _ufunc(_name)(_function)


def _turned(z: Any, sign: int) -> Any:
    """Multiply by i or by -i, without changing the sign of any zero by a sum."""
    return complex_of(-sign * z.imag, sign * z.real)


@_ufunc("conj")
def _conjugate(z: Any) -> Any:
    return z.conjugate()


@_ufunc("square")
def _square(z: Any) -> Any:
    return z * z


@_ufunc("reciprocal")
def _reciprocal(z: Any) -> Any:
    return 1 / z


@_ufunc("sign")
def _sign(z: Any) -> Any:
    size = np.where(z == 0, 1, abs(z))
    return np.where(z == 0, 0, complex_of(z.real / size, z.imag / size))


@_ufunc("isnan")
def _isnan(z: Any) -> Any:
    return np.isnan(z.real) | np.isnan(z.imag)


@_ufunc("isinf")
def _isinf(z: Any) -> Any:
    return np.isinf(z.real) | np.isinf(z.imag)


@_ufunc("isfinite")
def _isfinite(z: Any) -> Any:
    return np.isfinite(z.real) & np.isfinite(z.imag)


@for_complex("numpy.angle")
def _angle(z: Any, deg: Any = False) -> Any:
    real, imag = parts(z)
    return np.arctan2(imag, real) * (180 / math.pi if deg else 1)


# Powers and logarithms

_times = primitive("scale")  # a factor of 0 stays 0, even if the size has overflowed


@_ufunc("exp")
def _exp(z: Any) -> Any:
    size = np.exp(z.real)
    return complex_of(size * np.cos(z.imag), _times(size, np.sin(z.imag)))


@_ufunc("exp2")
def _exp2(z: Any) -> Any:
    return _exp(complex_of(z.real * math.log(2), z.imag * math.log(2)))


@_ufunc("expm1")
def _expm1(z: Any) -> Any:
    real = np.expm1(z.real) * np.cos(z.imag) - 2 * np.sin(z.imag / 2) ** 2
    return complex_of(real, _times(np.exp(z.real), np.sin(z.imag)))


@_ufunc("log")
def _log(z: Any) -> Any:
    return complex_of(np.log(abs(z)), np.arctan2(z.imag, z.real))


@_ufunc("log2")
def _log2(z: Any) -> Any:
    found = _log(z)
    return complex_of(found.real / math.log(2), found.imag / math.log(2))


@_ufunc("log10")
def _log10(z: Any) -> Any:
    found = _log(z)
    return complex_of(found.real / math.log(10), found.imag / math.log(10))


@_ufunc("log1p")
def _log1p(z: Any) -> Any:
    x, y = z.real, z.imag
    is_near = abs(z) < 0.5
    near = np.log1p(np.where(is_near, x * (2 + x) + y * y, 0)) / 2
    return complex_of(np.where(is_near, near, np.log(np.hypot(1 + x, y))), np.arctan2(y, 1 + x))


@_ufunc("sqrt")
def _sqrt(z: Any) -> Any:
    x, y, side = z.real, z.imag, np.copysign(1, z.imag)
    long = np.sqrt(np.where(x >= 0, x, -x) / 2 + abs(z) / 2)
    short = y / np.where(long == 0, 1, 2 * long)
    return complex_of(np.where(x >= 0, long, short * side), np.where(x >= 0, short, long * side))


def _whole_power(z: Any, count: int) -> Any:
    if count < 2:
        return +z
    half = _whole_power(z, count // 2)
    return half * half * z if count % 2 else half * half


@_ufunc("power", 2)
def _power(x: Any, y: Any) -> Any:
    a, b, c, d = operands(x, y)
    z, exponent = complex_of(a, b), complex_of(c, d)
    if _is_constant(y) and y == 0.5:
        return _sqrt(z)
    if _is_constant(y) and abs(y) < _LONGEST_PRODUCT and y == int(y):
        found = _whole_power(z, abs(int(y))) if y else np.ones_like(z)
        return 1 / found if y < 0 else found
    found = _exp(exponent * _log(np.where(z == 0, 1, z)))
    at_zero = np.where(exponent == 1, z, np.where(exponent == 2, z * z, 0))
    at_zero = np.where(exponent == 0, 1, np.where(c > 0, at_zero, complex(math.nan, math.nan)))
    return np.where(z == 0, at_zero, found)


@_ufunc("float_power", 2)
def _float_power(x: Any, y: Any) -> Any:
    return _power(np.asarray(x, complex), y)


# Circular and hyperbolic functions


@_ufunc("sinh")
def _sinh(z: Any) -> Any:
    return complex_of(np.sinh(z.real) * np.cos(z.imag), _times(np.cosh(z.real), np.sin(z.imag)))


@_ufunc("cosh")
def _cosh(z: Any) -> Any:
    return complex_of(np.cosh(z.real) * np.cos(z.imag), _times(np.sinh(z.real), np.sin(z.imag)))


@_ufunc("tanh")
def _tanh(z: Any) -> Any:
    limit = 40 if z.real.dtype == np.float32 else 350  # past this, the square would overflow
    x, cosine = np.clip(z.real, -limit, limit), np.cos(z.imag)
    size = np.sinh(x) ** 2 + cosine**2
    # The real part is tanh(x) times a factor near 1, so its slope does not cancel for a large x.
    factor = 1 + np.sin(z.imag) ** 2 / size
    return complex_of(np.tanh(x) * factor, np.sin(z.imag) * cosine / size)


@_ufunc("sin")
def _sin(z: Any) -> Any:
    return _turned(_sinh(_turned(z, 1)), -1)


@_ufunc("cos")
def _cos(z: Any) -> Any:
    return _cosh(_turned(z, 1))


@_ufunc("tan")
def _tan(z: Any) -> Any:
    return _turned(_tanh(_turned(z, 1)), -1)


def _roots(z: Any) -> Any:
    """Return the parts of the square roots of 1 - z and of 1 + z."""
    return operands(_sqrt(complex_of(1 - z.real, -z.imag)), _sqrt(complex_of(1 + z.real, z.imag)))


@_ufunc("arcsin")
def _arcsin(z: Any) -> Any:
    a, b, c, d = _roots(z)
    return complex_of(np.arctan2(z.real, a * c - b * d), np.arcsinh(a * d - b * c))


@_ufunc("arccos")
def _arccos(z: Any) -> Any:
    a, b, c, d = _roots(z)
    return complex_of(2 * np.arctan2(a, c), np.arcsinh(c * b - d * a))


@_ufunc("arcsinh")
def _arcsinh(z: Any) -> Any:
    return _turned(_arcsin(_turned(z, 1)), -1)


@_ufunc("arccosh")
def _arccosh(z: Any) -> Any:
    a, b, c, d = operands(*[_sqrt(complex_of(z.real + each, z.imag)) for each in (-1, 1)])
    return complex_of(np.arcsinh(a * c + b * d), 2 * np.arctan2(b, c))


@_ufunc("arctanh")
def _arctanh(z: Any) -> Any:
    a, b, c, d = operands(_log1p(z), _log1p(-z))
    return complex_of((a - c) / 2, (b - d) / 2)


@_ufunc("arctan")
def _arctan(z: Any) -> Any:
    return _turned(_arctanh(_turned(z, 1)), -1)


@for_complex("numpy.sinc")
def _sinc(x: Any) -> Any:
    z = math.pi * np.asarray(x)
    is_near = abs(z) < 1e-3
    away = np.where(is_near, 1, z)
    return np.where(is_near, 1 - z * z / 6 * (1 - z * z / 20), _sin(away) / away)


# Questions


@for_complex("numpy.real")
def _real(val: Any) -> Any:
    return parts(val)[0]


@for_complex("numpy.imag")
def _imag(val: Any) -> Any:
    return parts(val)[1]


@for_complex("numpy.iscomplex")
def _iscomplex(x: Any) -> Any:
    return np.asarray(x).imag != 0


@for_complex("numpy.isreal")
def _isreal(x: Any) -> Any:
    return np.imag(x) == 0


@for_complex("numpy.iscomplexobj")
def _iscomplexobj(x: Any) -> Any:
    return is_complex(np.asarray(x))


@for_complex("numpy.isrealobj")
def _isrealobj(x: Any) -> Any:
    return not np.iscomplexobj(x)


@for_complex("numpy.isscalar")
def _isscalar(element: Any) -> Any:
    return is_complex(element) and np.isscalar(element.real)


@for_complex("numpy.real_if_close")
def _real_if_close(a: Any, tol: Any = 100) -> Any:
    a = np.asarray(a)
    limit = tol * np.finfo(a.real.dtype).eps if tol > 1 else tol
    return a.real if np.all(np.abs(a.imag) < limit) else a


@for_complex("numpy.isclose")
def _isclose(a: Any, b: Any, rtol: Any = 1e-05, atol: Any = 1e-08) -> Any:
    a, b = np.asarray(a), np.asarray(b)
    return (np.abs(a - b) <= atol + rtol * np.abs(b)) & np.isfinite(b) | (a == b)


@for_complex("numpy.allclose")
def _allclose(a: Any, b: Any, rtol: Any = 1e-05, atol: Any = 1e-08) -> Any:
    return bool(np.all(np.isclose(a, b, rtol, atol)))
