"""Models of `.astype`, of questions about dtypes, and of scalar types such as `np.float32`."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from chad.lang.ir import F64
from chad.lang.python.library import layouts
from chad.lang.python.library.arrays import copied, dtype_from, is_array, linked
from chad.lang.python.library.numpy.creation import asarray
from chad.lang.python.library.numpy.ndarray import dtype_of
from chad.lang.python.library.ufuncs import Casting
from chad.lang.python.values import doubts
from chad.lang.python.values.objects import Number, Object
from chad.lang.python.values.registry import builtin, define, written
from chad.lang.python.values.state import ReaderState


@builtin("array:astype")
def _astype(
    state: ReaderState,
    a: Object,
    /,
    dtype: Object,
    order: Object = "K",
    casting: Casting = "unsafe",
    *,
    copy: Object = True,
) -> Object:
    dtype = dtype_from(state, dtype, F64).numpy
    if not _can_cast(state, dtype_of(state, a), dtype, casting):
        state.dead_end(f"the rule {casting!r} does not allow a conversion to {dtype}", TypeError)
    copies = copy is not None and state.known(copy, "`copy`")
    if not copies and layouts.checked(state, order) == "A":  # it copies unless `a` is contiguous
        return linked(state, copied(state, a, dtype), a)
    return asarray(state, a, dtype, order, copy=True if copies else None)


@written("numpy.astype")
def _astype_function(x: Any, dtype: Any, /, *, copy: Any = True) -> Any:
    if isinstance(x, (list, tuple)):
        raise TypeError("`np.astype` takes an array")
    if not isinstance(x, np.ndarray):
        raise NotImplementedError("`np.astype` takes an array with axes; use `.astype`")
    return x.astype(dtype, copy=copy)


def _stand_in(state: ReaderState, value: Object) -> Any:
    """Return a live value that has the same type as a number or an array, or else the value."""
    if is_array(value):
        return np.zeros(1, state.dtype(value).numpy)
    if isinstance(value, Number):
        return state.type_of(value)(0)
    if not isinstance(value, np.dtype | np.generic | type | str | int | float | None):
        state.fail("this needs a dtype, a number or an array")
    return value


def _asked(function: Any, state: ReaderState, *values: Object) -> Object:
    """Ask the real function a question about types."""
    for each in values:
        doubts.rule_out(state, doubts.of(each))
    try:
        return function(*(_stand_in(state, each) for each in values))
    except (TypeError, ValueError) as error:
        state.dead_end(str(error), TypeError if isinstance(error, TypeError) else ValueError)


@builtin("numpy.result_type")
def _result_type(state: ReaderState, *arrays_and_dtypes: Object) -> Object:
    return _asked(np.result_type, state, *arrays_and_dtypes)


@builtin("numpy.can_cast")
def _can_cast(state: ReaderState, from_: Object, to: Object, casting: Casting = "safe") -> Object:
    return _asked(np.can_cast, state, from_, to, casting)


def _as_scalar_type(dtype: str, state: ReaderState, value: Object, /) -> Object:
    return asarray(state, value, dtype)


@builtin("numpy.finfo")
def _finfo(state: ReaderState, dtype: Object, /) -> Object:
    if dtype not in (float, np.float64, np.float32):
        state.fail("`finfo` takes float64 or float32")
    return state.outside.fixed("finfo", np.finfo, dtype)


for _name in ("float64", "float32", "int64", "int32", "bool_"):
    define(f"numpy.{_name}", partial(_as_scalar_type, _name))
