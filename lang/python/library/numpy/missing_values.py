"""Models of NumPy's reductions that leave NaN out, such as `np.nansum`.

Each replaces NaN before any arithmetic, so the slope in a missing element is 0.
"""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import numpy as np

from chad.lang.python.library import intrinsics
from chad.lang.python.library.numpy import reductions, statistics
from chad.lang.python.values.objects import Object
from chad.lang.python.values.registry import define, written
from chad.lang.python.values.state import ReaderState


def _filled(a: Any, value: Any) -> Any:
    a = np.asarray(a)
    return np.where(np.isnan(a), value, a) if a.dtype.kind == "f" else a


def _total(
    function: Object,
    neutral: float,
    state: ReaderState,
    a: Object,
    axis: Object = None,
    dtype: Object = None,
    *,
    keepdims: Object = False,
    initial: Object = ...,
    where: Object = True,
) -> Object:
    terms = state.call(_filled, a, neutral)
    return state.call(function, terms, axis, dtype, keepdims=keepdims, initial=initial, where=where)


def _running(
    function: Object,
    neutral: float,
    state: ReaderState,
    a: Object,
    axis: Object = None,
    dtype: Object = None,
) -> Object:
    return state.call(function, state.call(_filled, a, neutral), axis, dtype)


def _limit(
    ufunc: np.ufunc,
    state: ReaderState,
    a: Object,
    axis: Object = None,
    *,
    keepdims: Object = False,
    initial: Object = None,
    where: Object = True,
) -> Object:
    if (initial is not None or where is not True) and state.type_of(a) is not np.ndarray:
        state.fail("with `initial` or `where`, this needs an array; use `np.array`")
    return state.call(ufunc.reduce, a, axis, keepdims=keepdims, initial=initial, where=where)


define("numpy.nansum", partial(_total, np.sum, 0.0))
define("numpy.nanprod", partial(_total, np.prod, 1.0))
define("numpy.nancumsum", partial(_running, np.cumsum, 0.0))
define("numpy.nancumprod", partial(_running, np.cumprod, 1.0))
define("numpy.nanmax", partial(_limit, np.fmax))
define("numpy.nanmin", partial(_limit, np.fmin))


@written("numpy.nanargmax")
def _nanargmax(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    _require_numbers(a, axis)
    return np.argmax(_filled(a, -math.inf), axis, keepdims=keepdims)


@written("numpy.nanargmin")
def _nanargmin(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    _require_numbers(a, axis)
    return np.argmin(_filled(a, math.inf), axis, keepdims=keepdims)


def _require_numbers(a: Any, axis: Any) -> None:
    if np.size(a) and intrinsics.holds_anywhere(np.all(np.isnan(np.asarray(a, float)), axis)):
        raise ValueError("all of these elements are NaN, so none is the largest or the smallest")


@written("numpy.nanmean")
def _nanmean(
    a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False, where: Any = True
) -> Any:
    if np.asarray(a).dtype.kind != "f":
        return np.mean(a, axis, dtype, keepdims=keepdims, where=where)
    statistics.require_float_dtype(dtype)
    total = np.nansum(a, axis, dtype, keepdims=keepdims, where=where)
    return total / np.sum(~np.isnan(a), axis, keepdims=keepdims, where=where).astype(total.dtype)


@written("numpy.nanvar")
def _nanvar(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    *,
    ddof: Any = 0,
    keepdims: bool = False,
    where: Any = True,
    mean: Any = None,
    correction: Any = None,
) -> Any:
    a, lost = np.asarray(a), statistics.lost_degrees(ddof, correction)
    if a.dtype.kind != "f":
        return np.var(a, axis, dtype, ddof=lost, keepdims=keepdims, where=where, mean=mean)
    statistics.require_float_dtype(dtype)
    present = ~np.isnan(a) & reductions.kept(a, where)
    centre = np.nanmean(a, axis, dtype, keepdims=True, where=where) if mean is None else mean
    gaps = np.broadcast_to(a - intrinsics.listless(centre), a.shape).astype(a.dtype)
    total = np.sum(np.where(present, gaps, 0) ** 2, axis, dtype, keepdims=keepdims)
    count = (np.sum(present, axis, keepdims=keepdims) - lost).astype(total.dtype)
    return np.where(count > 0, total / np.where(count > 0, count, 1), math.nan)


statistics.define_root("numpy.nanstd", _nanvar)
