"""The stand-in for NumPy's masked arrays."""

from __future__ import annotations

import math
import operator
import sys
from functools import partial
from typing import Any

import numpy as np

from chad.lang.python.library.stand_ins.arithmetic import (
    InPlace,
    converted,
    deferred,
    in_python,
    is_a,
    linked,
    plain,
    with_plain_operands,
)
from chad.lang.python.values.lookalikes import StandIn

_ALL_MASKED = "every element is masked, so NumPy gives `masked` and no number"
_REDUCTIONS = (
    "sum",
    "mean",
    "prod",
    "var",
    "std",
    "min",
    "max",
    "count",
    "cumsum",
    "filled",
    "any",
    "all",
)
# NumPy masks the results of these where they are not defined.
_PARTIAL = ("divide", "true_divide", "truediv", "floordiv", "floor_divide", "mod", "remainder")
_PARTIAL += ("fmod", "log", "log2", "log10", "sqrt", "arcsin", "arccos", "arccosh", "arctanh")  # type: ignore[assignment]


def _parts(live: Any) -> Any:
    return np.asarray(np.ma.getdata(live)), np.ma.getmaskarray(live)


def _made(data: Any, mask: Any) -> Any:
    return np.ma.array(data, mask=mask)


def _split(value: Any) -> Any:
    value = converted(value)
    return (value.numbers, value.hidden) if is_a(value, Masked) else (plain(value), False)


def _applied(function: Any, name: str, operands: Any, masks_all_faults: bool) -> Any:
    """Apply an elementwise function, and mask what is masked in an operand or is not defined."""
    parts = [_split(each) for each in operands]
    found = function(*[numbers for numbers, _ in parts])
    mask = np.zeros(np.shape(found), bool)
    for _, own in parts:
        mask = mask | own
    if masks_all_faults and (name in _PARTIAL or name in ("pow", "power")):
        mask = mask | ~np.isfinite(found)
    elif name in _PARTIAL:  # only its domain counts, and a NaN is within that
        has_nan = np.isnan(parts[0][0]) | np.isnan(parts[-1][0])
        mask = mask | ~(np.isfinite(found) | has_nan | np.isinf(parts[0][0]))
    return _result(found, linked(mask, parts[0][1]) if len(parts) == 1 else mask)


def _result(numbers: Any, mask: Any) -> Any:
    if np.ndim(numbers):
        return Masked(numbers, mask, False)
    if mask:
        raise NotImplementedError(_ALL_MASKED)
    return numbers


def _array(data: Any, mask: Any = False, dtype: Any = None, copy: bool = False) -> Any:
    if isinstance(data, (list, tuple)) and is_a(converted(data[0]), Masked):
        data = _joined(np.stack, data)
    data = converted(data)
    numbers, own = _split(data)
    numbers = np.array(numbers, dtype) if copy else np.asarray(numbers, dtype)
    found = np.zeros(numbers.shape, bool) | np.asarray(mask, bool) | own
    found = found if copy else linked(linked(found, mask), own)
    return Masked(numbers, found, data.is_exact if is_a(data, Masked) else True)


def _masked_where(condition: Any, a: Any, copy: bool = True) -> Any:
    if not copy:
        raise NotImplementedError("a mask for differentiated values needs `copy=True`")
    flags, hidden = _split(condition)
    return _array(a, np.asarray(flags, bool) | hidden, None, True)


def _joined(function: Any, arrays: Any, *given: Any, **named: Any) -> Any:
    parts = [_array(each) for each in arrays]
    return Masked(
        function([each.numbers for each in parts], *given, **named),
        function([each.hidden for each in parts], *given, **named),
        all(each.is_exact for each in parts),
    )


def _where(condition: Any, x: Any, y: Any) -> Any:
    (flags, unknown), (first, left), (second, right) = _split(condition), _split(x), _split(y)
    found = np.where(flags, first, second)
    return _result(found, np.zeros(found.shape, bool) | np.where(flags, left, right) | unknown)


def _dot(a: Any, b: Any) -> Any:
    a, b = _array(a), _array(b)
    pairs = np.dot((~a.hidden).astype(int), (~b.hidden).astype(int))
    return _result(np.dot(a.filled(0), b.filled(0)), pairs == 0)


def _average(a: Any, axis: Any = None, weights: Any = None) -> Any:
    a = _array(a)
    if weights is None:
        return a.mean(axis)
    if np.shape(weights) != a.shape:
        raise NotImplementedError("the weights of a masked array need its shape")
    return (a * weights).sum(axis) / (weights * Masked(~a.hidden, a.hidden, False)).sum(axis)


def _masked_invalid(a: Any) -> Any:
    return _array(a, ~np.isfinite(_split(a)[0]), None, True)


class _NoMask(StandIn):
    """A mask that hides nothing. NumPy has it as an array or as one False, by how it was made."""

    def _refuse(self, *_: Any) -> Any:
        raise NotImplementedError("an empty mask may be one False; use `np.ma.getmaskarray`")

    _plain = _real = __getattr__ = __bool__ = __invert__ = __eq__ = __getitem__ = _refuse

    def any(self) -> Any:
        return np.False_

    def _numpy(self, function: Any, name: str, arguments: Any, keywords: Any) -> Any:
        return (
            np.False_
            if function is np.any and len(arguments) + len(keywords) == 1
            else self._refuse()
        )

    @classmethod
    def real_class(cls) -> type:
        return np.ndarray


class Masked(InPlace):
    """`is_exact` says that the numbers under the mask are NumPy's too. An operator loses that.

    Whether NumPy shares a mask between two arrays depends on how they were made. So each has its
    own `hidden`, which is `linked` to those that it may share with.
    """

    priority = 1
    makers = {  # noqa: RUF012
        "numpy.ma.MaskedArray": _array,
        "numpy.ma.array": _array,
        "numpy.ma.asarray": _array,
        "numpy.ma.masked_where": _masked_where,
        "numpy.ma.masked_invalid": _masked_invalid,
        "numpy.ma.where": _where,
        "numpy.ma.dot": _dot,
        "numpy.ma.average": _average,
        "numpy.ma.concatenate": partial(_joined, np.concatenate),
        "numpy.ma.stack": partial(_joined, np.stack),
        "numpy.ma.hstack": partial(_joined, np.hstack),
        "numpy.ma.vstack": partial(_joined, np.vstack),
    }

    def __init__(self, numbers: Any, mask: Any, is_exact: bool) -> None:
        self.numbers, self.hidden, self.is_exact = numbers, mask, is_exact

    @classmethod
    def stands_for(cls, kind: type) -> bool:
        return "numpy.ma" in sys.modules and kind is np.ma.MaskedArray

    @classmethod
    def real_class(cls) -> type:
        return np.ma.MaskedArray

    @staticmethod
    def _of(live: Any) -> Any:
        numbers, mask = in_python("numpy.ma.getdata", _parts, live)
        return Masked(plain(numbers), mask, True)

    def _plain(self) -> Any:
        if not self.is_exact:
            raise NotImplementedError("this would use the numbers under a mask; use `.filled(0)`")
        return self.numbers

    def _real(self) -> Any:
        return deferred(_made, self.numbers, self.hidden)

    def _combined(self, function: Any, a: Any, b: Any) -> Any:
        return _applied(function, function.__name__, (a, b), True)

    def _changed(self, function: Any, other: Any) -> Any:
        name = function.__name__
        if name not in ("add", "sub", "mul", "truediv"):
            raise NotImplementedError(
                "write this change of a masked array as `a = a ** b` or the like"
            )
        found = _applied(function, name, (self, other), False)
        if found.numbers.dtype.kind != self.numbers.dtype.kind:
            raise TypeError("the result does not fit the dtype of this array")
        if name == "truediv" or is_a(converted(other), Masked):
            self.hidden[...] = found.hidden
        self.numbers[...] = np.where(found.hidden, self.numbers, found.numbers)
        return self

    @property
    def mask(self) -> Any:
        return self.hidden if np.any(self.hidden) else _NoMask()

    @mask.setter
    def mask(self, value: Any) -> None:
        self.hidden[...] = value

    def _compared(self, function: Any, a: Any, b: Any) -> Any:
        return _applied(function, "", (a, b), False)

    def _mapped(self, function: Any) -> Any:
        return _applied(function, "", (self,), False)

    def _numpy(self, function: Any, name: str, arguments: Any, keywords: Any) -> Any:
        own, is_of_module = (
            name.rpartition(".")[2].removeprefix("a" * (name[-4:] in ("amin", "amax"))),
            ".ma." in name,
        )
        if isinstance(function, np.ufunc) and function is not np.matmul and not keywords:
            return _applied(function, own, arguments, False)
        if is_of_module and isinstance(getattr(np, own, None), np.ufunc) and not keywords:
            return _applied(getattr(np, own), own, arguments, True)
        if own in _REDUCTIONS and arguments[0] is self:
            return getattr(self, own)(*arguments[1:], **keywords)
        if own in ("getmask", "getmaskarray"):
            return self.mask if own == "getmask" else self.hidden
        if own in ("array", "asarray", "getdata") and not (is_of_module and own != "getdata"):
            return with_plain_operands(
                np.asarray if is_of_module else function, arguments, keywords
            )
        raise NotImplementedError(f"`{name}` of a masked array has no derivative; use `.filled(0)`")

    def filled(self, fill_value: Any = None) -> Any:
        if fill_value is None:
            raise NotImplementedError("say what to fill this array with, as in `.filled(0)`")
        return np.where(self.hidden, np.asarray(fill_value, self.numbers.dtype), self.numbers)

    def compressed(self) -> Any:
        return self.numbers[~self.hidden]

    def count(self, axis: Any = None, keepdims: bool = False) -> Any:
        return np.sum(~self.hidden, axis, keepdims=keepdims)

    def _reduced(self, function: Any, neutral: Any, axis: Any, keepdims: bool) -> Any:
        found = function(self.filled(neutral), axis, keepdims=keepdims)
        return _result(found, self.count(axis, keepdims) == 0)

    def sum(self, axis: Any = None, *, keepdims: bool = False) -> Any:
        return self._reduced(np.sum, 0, axis, keepdims)

    def prod(self, axis: Any = None, *, keepdims: bool = False) -> Any:
        return self._reduced(np.prod, 1, axis, keepdims)

    def max(self, axis: Any = None, *, keepdims: bool = False) -> Any:
        return self._reduced(np.max, -math.inf, axis, keepdims)

    def min(self, axis: Any = None, *, keepdims: bool = False) -> Any:
        return self._reduced(np.min, math.inf, axis, keepdims)

    def mean(self, axis: Any = None, *, keepdims: bool = False) -> Any:
        count = self.count(axis, keepdims)
        return _result(np.sum(self.filled(0), axis, keepdims=keepdims) / count, count == 0)

    def var(self, axis: Any = None, *, ddof: Any = 0, keepdims: bool = False) -> Any:
        squares = Masked(
            (self.numbers - self.mean(axis, keepdims=True).numbers) ** 2, self.hidden, False
        )
        count = self.count(axis, keepdims) - ddof
        return _result(np.sum(squares.filled(0), axis, keepdims=keepdims) / count, count <= 0)

    def std(self, axis: Any = None, *, ddof: Any = 0, keepdims: bool = False) -> Any:
        return self.var(axis, ddof=ddof, keepdims=keepdims) ** 0.5

    def any(self, axis: Any = None, *, keepdims: bool = False) -> Any:
        return self._reduced(np.any, False, axis, keepdims)

    def all(self, axis: Any = None, *, keepdims: bool = False) -> Any:
        return self._reduced(np.all, True, axis, keepdims)

    def cumsum(self, axis: Any = None) -> Any:
        found = np.cumsum(self.filled(0), axis)
        return Masked(found, linked(self.hidden.reshape(found.shape).copy(), self.hidden), False)

    def __getitem__(self, key: Any) -> Any:
        if np.ndim(self.numbers[key]):
            return self._rearranged(lambda each: each[key])
        return _result(self.numbers[key], self.hidden[key])

    def __setitem__(self, key: Any, value: Any) -> None:
        if value is np.ma.masked:
            self.hidden[key] = True
            return
        numbers, hidden = _split(value)
        self.numbers[key], self.hidden[key] = numbers, hidden
        if is_a(value, Masked) and not value.is_exact:
            self.is_exact = False

    def __len__(self) -> int:
        return len(self.numbers)

    def _rearranged(self, change: Any) -> Any:
        hidden = change(self.hidden)
        return Masked(change(self.numbers), linked(hidden.copy(), hidden), self.is_exact)

    def __getattr__(self, name: str) -> Any:
        if name in ("shape", "ndim", "size", "dtype"):
            return getattr(self.numbers, name)
        if name in ("reshape", "ravel", "flatten", "transpose", "copy", "squeeze"):
            return lambda *given: self._rearranged(lambda each: getattr(each, name)(*given))
        if name == "T":
            return self._rearranged(operator.attrgetter("T"))
        if name == "data":
            return self._plain()
        return in_python(f"numpy.ma.MaskedArray.{name}", getattr, self, name)
