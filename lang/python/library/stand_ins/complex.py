"""The stand-in for complex numbers and arrays. See Note [Complex numbers].

A model for complex operands is a written function with `@for_complex("numpy.linalg.solve")`, from
`values/registry.py`. It can use the operators and NumPy's functions on them, and these helpers:

    is_complex(x)          whether `x` is a complex number or array, which is known while compiling
    parts(x)               its real and imaginary part; those of a real `x` are `x` and 0.0
    complex_of(real, imag) a new complex value, whose parts are broadcast and promoted to floats

Any written model may return a `complex_of`, as that of `np.fft.rfft` does for real operands.
"""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from chad.lang import ir
from chad.lang.python.library.stand_ins.arithmetic import InPlace
from chad.lang.python.values import complexes, lists, lookalikes, numbers
from chad.lang.python.values.objects import Builtin, Number, Object
from chad.lang.python.values.state import ReaderState

# The methods that are NumPy's function of the same name, and those that apply to each part.
_REDUCTIONS = ("sum", "mean", "prod", "cumsum", "cumprod", "var", "std", "any", "all", "trace")
_FUNCTIONS = (*_REDUCTIONS, "dot", "round", "repeat", "take", "nonzero")
_OF_PARTS = ("reshape", "transpose", "ravel", "flatten", "squeeze", "swapaxes", "diagonal", "copy")


def _parts(state: ReaderState, value: Object) -> tuple[Object, Object]:
    if isinstance(value, tuple) or lists.is_list(value):
        value = state.call(np.asarray, value)
    if complexes.is_complex(value):
        return complexes.parts(state, value)
    if lookalikes.is_special(value) and state.call(type, value) is not np.ndarray:
        state.fail(f"{state.describe(value)} cannot meet complex numbers; use `np.asarray`")
    return lookalikes.plain(state, value), 0.0


def _floats(state: ReaderState, /, *values: Object) -> list[Number]:
    """Convert values to their common float type."""
    found = [state.numeric(each, "this operator") for each in values]
    dtype, weak = numbers.promoted(found)
    dtype = dtype if dtype.is_float else ir.F64
    return [Number(state.builder.cast(each.atom, dtype), weak) for each in found]


def _complex_of(state: ReaderState, real: Object, imag: Object) -> Object:
    a, b = _floats(state, real, imag)
    if a.atom.shape != b.atom.shape:
        pairs = ((a.atom, b.atom), (b.atom, a.atom))
        a, b = (Number(numbers.applied(state, "where", ir.TRUE, *each)) for each in pairs)
    return complexes.new(state, state.value_of(a), state.value_of(b))


def _operands(state: ReaderState, a: Object, b: Object) -> Object:
    return tuple(map(state.value_of, _floats(state, *_parts(state, a), *_parts(state, b))))


is_complex: Any = Builtin("is_complex", lambda state, value: complexes.is_complex(value))
parts: Any = Builtin("parts", _parts)
complex_of: Any = Builtin("complex_of", _complex_of)
operands: Any = Builtin("operands", _operands)  # the four parts of two values, in one type
viewing: Any = Builtin("viewing", complexes.new)  # unlike `complex_of`, it shares their memory
_refuse: Any = Builtin("refuse", lambda state: state.needs_real("this"))


def multiplied(x: Any, y: Any) -> Any:
    """Keep the terms of a real operand's 0, since the sign of a 0 picks a side of a branch cut."""
    a, b, c, d = operands(x, y)
    return complex_of(a * c - b * d, a * d + b * c)


def divided(x: Any, y: Any) -> Any:
    """Divide by Smith's method, as NumPy does, which does not overflow on the way."""
    a, b, c, d = operands(x, y)
    is_wide = np.abs(c) >= np.abs(d)
    long, short = np.where(is_wide, c, d), np.where(is_wide, d, c)
    ratio = short / np.where(long == 0, 1, long)
    size = long + short * ratio
    real = np.where(is_wide, a + b * ratio, a * ratio + b)
    return complex_of(real / size, np.where(is_wide, b - a * ratio, b * ratio - a) / size)


def as_pythons(z: Any, problem: str) -> Any:
    """Return a NumPy scalar as a Python `complex`. Python raises for most that are not finite."""
    if not (np.isfinite(z.real) and np.isfinite(z.imag)):
        raise NotImplementedError(problem)
    return complex_of(float(z.real), float(z.imag))


class Complex(complexes.Pair, InPlace):
    real: Any
    imag: Any

    @classmethod
    def stands_for(cls, kind: type) -> bool:
        return True

    @staticmethod
    def _of(live: Any) -> Any:
        return viewing(*parts(live))

    def _plain(self) -> Any:
        _refuse()

    def _numpy(self, *_: Any) -> Any:
        _refuse()

    # Operators

    def _combined(self, function: Any, x: Any, y: Any) -> Any:
        if type(x) is complex and type(y) is np.float64:  # which Python takes for its own float
            y = float(y)
        if function is operator.mul:
            return multiplied(x, y)
        a, b, c, d = operands(x, y)
        if function is operator.add or function is operator.sub:
            return complex_of(function(a, c), function(b, d))
        if function is not operator.truediv and function is not operator.pow:
            raise TypeError("this operator does not take complex numbers")
        found = divided(x, y) if function is operator.truediv else np.power(x, y)
        if type(a) is not float:
            return found
        if function is operator.truediv and c == 0 and d == 0:
            raise ZeroDivisionError("complex division by zero")
        return as_pythons(found, "this is not finite; compute it with NumPy's numbers")

    def _compared(self, function: Any, x: Any, y: Any) -> Any:
        if x is None or y is None or isinstance(x, str) or isinstance(y, str):
            return function is operator.ne if np.ndim(self.real) == 0 else _refuse()
        a, b, c, d = operands(x, y)
        if function is operator.eq:
            return (a == c) & (b == d)
        if function is operator.ne:
            return (a != c) | (b != d)
        if type(a) is float:
            raise TypeError("Python's complex numbers have no order")
        return np.where(a == c, function(b, d), function(a, c) & (b == b) & (d == d))

    def _mapped(self, function: Any) -> Any:
        if function is not abs:
            return complex_of(function(self.real), function(self.imag))
        size = np.hypot(self.real, self.imag)
        return float(size) if type(self.real) is float else size

    def _changed(self, function: Any, other: Any) -> Any:
        if np.ndim(self.real) == 0:
            return function(self, other)
        real, imag = self.real, self.imag
        if function is operator.add or function is operator.sub:  # which a loop need not read
            a, b = parts(other)
            change: Any = operator.iadd if function is operator.add else operator.isub
            a, b = np.copy(a), np.copy(b)
            change(real, a)
            change(imag, b)
            return self
        found = function(self, other)
        if found.ndim != self.ndim:
            raise ValueError("an operator in place cannot change the shape of its array")
        self[...] = found
        return self

    def __matmul__(self, other: Any) -> Any:
        return np.matmul(self, other)

    def __rmatmul__(self, other: Any) -> Any:
        return np.matmul(other, self)

    def __imatmul__(self, other: Any) -> Any:
        return self._changed(operator.matmul, other)

    def __bool__(self) -> bool:
        return bool(self != 0)

    def __complex__(self) -> Any:
        return complex_of(float(self.real), float(self.imag))

    # Elements

    def __len__(self) -> int:
        return len(self.real)

    def __getitem__(self, key: Any) -> Any:
        return viewing(self.real[key], self.imag[key])

    def __setitem__(self, key: Any, value: Any) -> None:
        real, imag = parts(value)
        imag = np.copy(imag) if np.ndim(imag) else imag  # it may be a view of our real part
        self.real[key] = real
        self.imag[key] = imag

    def fill(self, value: Any) -> None:
        self[...] = complex(value)

    def item(self, *at: Any) -> Any:
        return complex_of(self.real.item(*at), self.imag.item(*at))

    def tolist(self) -> Any:
        rows: Any = self  # the reader iterates over it by index
        return [each.tolist() for each in rows] if self.ndim else self.item()

    # Other attributes

    def conjugate(self) -> Any:
        return complex_of(self.real, -self.imag)

    conj = conjugate

    def astype(self, dtype: Any, copy: Any = True) -> Any:
        dtype = float if dtype is None else dtype
        return np.array(self, dtype) if copy else np.asarray(self, dtype)

    def __array_namespace__(self) -> Any:
        return np

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "shape":
            self._set("real", self.real.reshape(value))
            self._set("imag", self.imag.reshape(value))
        elif name in ("real", "imag") and np.ndim(self.real):
            getattr(self, name)[...] = value
        else:
            raise NotImplementedError("this attribute of a complex value cannot be assigned to")

    def __getattr__(self, name: str) -> Any:
        real, imag = self.real, self.imag
        if not hasattr(type(self), name):
            raise AttributeError("a complex value has no such attribute")
        if name in ("shape", "ndim", "size", "flags", "device"):
            return getattr(real, name)
        if name in ("itemsize", "nbytes"):
            return 2 * getattr(real, name)
        if name == "dtype":
            return np.dtype(np.complex64 if real.dtype == np.float32 else np.complex128)
        if name in ("T", "mT"):
            return viewing(getattr(real, name), getattr(imag, name))
        if name in _FUNCTIONS:
            return lambda *given, **named: getattr(np, name)(self, *given, **named)
        if name in _OF_PARTS:
            return lambda *given, **named: viewing(
                getattr(real, name)(*given, **named), getattr(imag, name)(*given, **named)
            )
        raise NotImplementedError(f"`.{name}` is not supported for complex values")
