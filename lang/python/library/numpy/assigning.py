"""Models of NumPy's functions that write into an array, such as `np.copyto` and `np.put`."""

from __future__ import annotations

from typing import Any

import numpy as np

from chad.lang.python.library import intrinsics
from chad.lang.python.library.numpy import indexing
from chad.lang.python.library.ufuncs import Casting, masked_by
from chad.lang.python.values.registry import written


@written("numpy.copyto")
def _copyto(dst: Any, src: Any, casting: Casting = "same_kind", where: Any = True) -> None:
    dst = intrinsics.target(dst, "`dst`")
    if isinstance(src, (int, float)) and not isinstance(src, (bool, np.generic)):
        if casting in ("no", "equiv"):
            raise NotImplementedError("this `casting` is not supported for Python's numbers")
        src = np.array(src, intrinsics.common_dtype(dst, src))
    values = intrinsics.cast_by_rule(src, dst.dtype, casting)
    if not intrinsics.is_masked(where):
        dst[...] = values
    else:
        spread = np.empty_like(dst)
        spread[...] = values
        dst[...] = np.where(np.broadcast_to(masked_by(where), dst.shape), spread, dst)


def _converted(values: Any, dtype: Any) -> Any:
    """Return the values as a vector. NumPy converts an array only if that is safe."""
    if isinstance(values, np.ndarray):
        return np.ravel(intrinsics.cast_by_rule(values, dtype, "safe"))
    if not np.can_cast(np.asarray(values).dtype, dtype) and not intrinsics.is_pythons(values):
        raise NotImplementedError("give these values the dtype of the array")
    return np.ravel(np.array(values, dtype))


def _flat_mask(mask: Any, a: Any) -> Any:
    if np.size(mask) != a.size:
        raise ValueError("the mask must have as many elements as the array")
    return np.ravel(np.asarray(mask).astype(bool))


def _fill_in(a: Any, mask: Any, values: Any, steps: Any) -> None:
    """Where the flat mask is true, write the values at these steps, going round them."""
    chosen = np.append(values, np.zeros(1, a.dtype))[steps % max(len(values), 1)]
    a[...] = np.where(mask & (len(values) > 0), chosen, a.flatten()).reshape(a.shape)


@written("numpy.putmask")
def _putmask(a: Any, /, mask: Any, values: Any) -> None:
    a = intrinsics.target(a, "the first argument of `putmask`")
    _fill_in(a, _flat_mask(mask, a), _converted(values, a.dtype), np.arange(a.size))


@written("numpy.place")
def _place(arr: Any, mask: Any, vals: Any) -> None:
    a = intrinsics.target(arr, "the first argument of `place`")
    mask, values = _flat_mask(mask, a), _converted(vals, a.dtype)
    if len(values) == 0 and np.any(mask):
        raise ValueError("`place` has no values to write")
    _fill_in(a, mask, values, np.cumsum(mask) - 1)


@written("numpy.put array:put")
def put(a: Any, indices: Any, values: Any, mode: indexing.Mode = "raise") -> None:
    """Write the values at flat indices, going round them if they are fewer."""
    a = intrinsics.target(a, "the first argument of `put`")
    at, values = np.ravel(intrinsics.integers(indices)), np.ravel(np.array(values, a.dtype))
    if len(at) and a.size == 0:
        raise IndexError("an empty array has no element to replace")
    if len(values):
        at = indexing.in_bounds(at, a.size, mode)
        chosen = values[np.arange(len(at)) % len(values)]
        if a.ndim == 1:
            a[at] = chosen
        else:
            flat = a.flatten()
            flat[at] = chosen
            a[...] = flat.reshape(a.shape)


@written("numpy.put_along_axis")
def _put_along_axis(arr: Any, indices: Any, values: Any, axis: Any) -> None:
    if axis is None:  # whether NumPy writes to the array or to a copy depends on its layout
        raise NotImplementedError("`put_along_axis` needs an axis; use `np.put`")
    arr[indexing.along_axis(arr, indices, axis)] = values
