"""NumPy's evenly spaced numbers, grids, and arrays from iterables. See Note [Written functions]."""

from __future__ import annotations

from typing import Any, Literal

import numpy as np

from chad.lang.python.library import intrinsics
from chad.lang.python.values.registry import written


@written("numpy.linspace")
def _linspace(
    start: Any, stop: Any, num: Any = 50, endpoint: bool = True, *, dtype: Any = None
) -> Any:
    num, kind = intrinsics.size(num, "`num`"), intrinsics.common_dtype(start, stop, 1.0)
    start, stop = np.asarray(start, kind), np.asarray(stop, kind)
    span = stop - start
    steps = np.arange(num)[(slice(None),) + (None,) * span.ndim]
    spaced = start + steps.astype(kind) * (span / max(num - 1 if endpoint else num, 1))
    if endpoint:
        spaced = np.where((steps == num - 1) & (steps > 0), stop, spaced)
    if dtype is None:
        return spaced
    return (np.floor(spaced) if np.zeros((), dtype).dtype.kind == "i" else spaced).astype(dtype)


@written("numpy.logspace")
def _logspace(start: Any, stop: Any, num: Any = 50, endpoint: bool = True, base: Any = 10.0) -> Any:
    if np.ndim(base):
        raise NotImplementedError("`logspace` takes one base; use `base ** np.linspace(...)`")
    return np.power(base, np.linspace(start, stop, num, endpoint))


def _on_axis(vector: Any, axis: Any, rank: Any) -> Any:
    return vector[(None,) * axis + (slice(None),) + (None,) * (rank - 1 - axis)]


@written("numpy.meshgrid")
def _meshgrid(*xi: Any, indexing: Literal["xy", "ij"] = "xy") -> Any:
    shape = tuple([np.size(each) for each in xi])
    grids = [
        np.broadcast_to(_on_axis(np.ravel(each), k, len(xi)), shape).copy()
        for k, each in enumerate(xi)
    ]
    swapped = indexing == "xy" and len(xi) > 1
    return tuple([np.swapaxes(each, 0, 1) if swapped else each for each in grids])


@written("numpy.ix_")
def _ix(*args: Any) -> Any:
    return tuple([_on_axis(_picks(each), k, len(args)) for k, each in enumerate(args)])


def _picks(given: Any) -> Any:
    if np.ndim(given) != 1:
        raise ValueError("`ix_` takes vectors")
    picks = intrinsics.indices(given)
    return np.flatnonzero(picks) if picks.dtype == np.bool_ else picks


@written("numpy.fromiter")
def _fromiter(items: Any, /, dtype: Any) -> Any:
    found = np.array(list(items), float if dtype is None else dtype)
    if found.ndim != 1:
        raise ValueError("the items for `fromiter` must be numbers")
    return found


@written("numpy.isscalar")
def _isscalar(value: Any, /) -> Any:
    return isinstance(value, (int, float, str, np.generic))
