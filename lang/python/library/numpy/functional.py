"""Models of NumPy's functions that take a function, such as `np.apply_along_axis`."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from chad.lang.python.library import intrinsics
from chad.lang.python.values.registry import written


@written("numpy.apply_along_axis")
def _apply_along_axis(func1d: Any, axis: Any, arr: Any, *args: Any, **kwargs: Any) -> Any:
    axis = intrinsics.axis(axis, np.ndim(arr))
    rows = np.moveaxis(arr, axis, -1)
    if math.prod(rows.shape[:-1]) == 0:
        raise ValueError("`apply_along_axis` has nothing to apply its function to")
    found = _for_each_row(func1d, rows, args, kwargs)
    own = intrinsics.counted(found.ndim - rows.ndim + 1)
    return np.moveaxis(found, [rows.ndim - 1 + k for k in own], [axis + k for k in own])


def _for_each_row(function: Any, rows: Any, args: Any, kwargs: Any) -> Any:
    if rows.ndim == 1:
        return np.array(function(rows, *args, **kwargs))
    return np.array([_for_each_row(function, each, args, kwargs) for each in rows])


@written("numpy.piecewise")
def _piecewise(x: Any, condlist: Any, funclist: Any, *args: Any, **kw: Any) -> Any:
    """Give each function only its own elements, as NumPy does, so that none meets a bad one."""
    x = np.asarray(x)
    if np.isscalar(condlist) or (x.ndim and not isinstance(condlist[0], (list, np.ndarray))):
        condlist = [condlist]
    conditions = np.asarray(condlist, bool)
    if conditions.shape[1:] != x.shape:
        raise NotImplementedError("each condition of `piecewise` must have the shape of `x`")
    pieces = [funclist[k] for k in intrinsics.counted(len(funclist))]
    masks = [conditions[k] for k in intrinsics.counted(len(conditions))]
    if len(pieces) == len(masks) + 1:
        masks.append(~np.any(conditions, 0))
    if len(pieces) != len(masks):
        raise ValueError("`piecewise` needs a function for each condition, and may have one more")
    flat, found = x.flatten(), np.zeros(x.size, x.dtype)
    for mask, piece in zip(masks, pieces, strict=True):
        chosen = np.ravel(mask)
        if not intrinsics.is_function(piece):
            found = _replaced(found, chosen, piece)
        elif np.any(chosen):
            found = _replaced(found, chosen, piece(flat[chosen], *args, **kw))
    return found.reshape(x.shape).copy()


def _replaced(old: Any, chosen: Any, values: Any) -> Any:
    """Return what `old[chosen] = values` would leave. This gathers, so it needs no loop."""
    values = np.asarray(values, old.dtype)
    if values.ndim > 1:
        raise TypeError("a piece of `piecewise` must give a number or a vector")
    if values.ndim:
        if len(values) != 1 and len(values) != np.sum(chosen):
            raise ValueError("a piece of `piecewise` must give a number for each of its elements")
        at = np.minimum(np.cumsum(chosen), len(values))
        values = np.concatenate((np.zeros(1, old.dtype), values))[at]
    return np.where(chosen, values, old)
