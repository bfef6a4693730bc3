"""Extend an array past its edges, and slide a kernel over it. `scipy.signal` uses these too."""

from __future__ import annotations

from typing import Any

import numpy as np

from chad.lang.python.library import intrinsics

_SYNONYMS = (("grid-mirror", "reflect"), ("grid-wrap", "wrap"), ("grid-constant", "constant"))


def extension(mode: Any) -> Any:
    """Return the name of the way in which a filter with this mode extends its input."""
    for synonym, name in _SYNONYMS:
        if mode == synonym:
            return name
    if mode not in ("reflect", "wrap", "constant", "nearest", "mirror"):
        raise RuntimeError("there is no such boundary mode")
    return mode


def positions(at: Any, size: Any, mode: str) -> Any:
    """Return the element of an axis that each position repeats, however far outside it lies."""
    if mode == "wrap":
        return at % max(size, 1)
    if mode in ("reflect", "mirror"):
        repeats = int(mode == "reflect")
        period = max(2 * (size - 1 + repeats), 1)
        at = np.minimum(at % period, period - repeats - at % period)
    return np.maximum(np.minimum(at, size - 1), 0)


def extended(a: Any, axis: int, before: Any, after: Any, mode: str, fill: Any) -> Any:
    """Return `a` with more elements at both ends of an axis."""
    size, ends = a.shape[axis], []
    for start, count in ((-before, before), (size, after)):
        if mode == "constant":
            ends.append(np.full((*a.shape[:axis], count, *a.shape[axis + 1 :]), fill, a.dtype))
        else:
            ends.append(np.take(a, positions(start + np.arange(count), size, mode), axis))
    return np.concatenate((ends[0], a, ends[1]), axis)


def along(vector: Any, axis: int, rank: int) -> Any:
    """Return a vector as an array of this rank, with its elements along one axis."""
    return vector[(None,) * axis + (slice(None),) + (None,) * (rank - axis - 1)]


def slid(a: Any, kernel: Any, axes: Any, counts: Any, multiply: Any = np.multiply) -> Any:
    """Return the sums of `kernel[k] * a[i + k]`, for `counts` values of `i` along the axes.

    The windows are never stored, since each element is computed where it is summed.
    """
    rank = a.ndim + kernel.ndim
    at = [along(np.arange(a.shape[axis]), axis, rank) for axis in intrinsics.counted(a.ndim)]
    for k, axis in enumerate(axes):
        offsets = along(np.arange(kernel.shape[k]), a.ndim + k, rank)
        at[axis] = along(np.arange(counts[k]), axis, rank) + offsets
    terms = multiply(kernel, a[tuple(at)])
    return np.sum(terms, intrinsics.counted(rank)[a.ndim :], terms.dtype)
