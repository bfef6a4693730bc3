"""NumPy's ways to join, split, pad and reorder arrays. See Note [Written functions]."""

from __future__ import annotations

from typing import Any

import numpy as np

from chad.lang.python.library import intrinsics
from chad.lang.python.registry import written


@written("numpy.stack")
def _stack(arrays: Any, axis: Any = 0) -> Any:
    return np.moveaxis(np.array(arrays), 0, axis)


@written("numpy.atleast_1d")
def _atleast_1d(a: Any, /) -> Any:
    return np.asarray(a) if np.ndim(a) else np.array([a])


@written("numpy.atleast_2d")
def _atleast_2d(a: Any, /) -> Any:
    return np.asarray(a) if np.ndim(a) > 1 else np.atleast_1d(a)[None]


@written("numpy.vstack")
def _vstack(arrays: Any, /) -> Any:
    return np.concatenate([np.atleast_2d(each) for each in arrays])


@written("numpy.hstack")
def _hstack(arrays: Any, /) -> Any:
    return np.concatenate([np.atleast_1d(each) for each in arrays], int(np.ndim(arrays[0]) > 1))


@written("numpy.column_stack")
def _column_stack(arrays: Any, /) -> Any:
    return np.concatenate(
        [each if np.ndim(each) > 1 else np.atleast_2d(each).T for each in arrays], 1
    )


@written("numpy.append")
def _append(arr: Any, values: Any, axis: Any = None) -> Any:
    return np.concatenate((arr, values), axis)


@written("numpy.swapaxes array:swapaxes")
def _swapaxes(a: Any, axis1: Any, axis2: Any, /) -> Any:
    return np.moveaxis(a, (axis1, axis2), (axis2, axis1))


@written("numpy.flip")
def _flip(a: Any, /, axis: Any = None) -> Any:
    if axis is None:
        return np.asarray(a)[(slice(None, None, -1),) * np.ndim(a)]
    for each in axis if isinstance(axis, (tuple, list)) else (axis,):
        a = np.moveaxis(np.moveaxis(a, each, 0)[::-1], 0, each)
    return a


@written("numpy.take array:take")
def _take(a: Any, indices: Any, axis: Any = None) -> Any:
    if axis is None:
        return np.ravel(a)[indices]
    return np.array(np.asarray(a)[(slice(None),) * (axis % np.ndim(a)) + (indices,)])


@written("numpy.roll")
def _roll(a: Any, shift: Any, axis: Any = None) -> Any:
    if axis is None:
        return np.roll(np.ravel(a), shift, 0).reshape(np.shape(a)).copy()
    if isinstance(axis, (tuple, list)):
        for position, each in enumerate(axis):
            a = np.roll(a, shift[position] if np.ndim(shift) else shift, each)
        return a
    shift = np.sum(shift) if np.ndim(shift) else shift
    size = np.shape(a)[axis]
    return np.take(a, (np.arange(size) - shift) % max(size, 1), axis)


@written("numpy.repeat array:repeat")
def _repeat(a: Any, repeats: Any, axis: Any = None) -> Any:
    size = np.size(a) if axis is None else np.shape(a)[axis]
    if np.ndim(repeats):
        ends = np.cumsum(np.broadcast_to(repeats, (size,)))
        return np.take(a, np.searchsorted(ends, np.arange(ends[-1]), "right"), axis)
    return np.take(a, np.arange(size * int(repeats)) // max(repeats, 1), axis)


@written("numpy.tile")
def _tile(a: Any, reps: Any) -> Any:
    reps = tuple(reps) if isinstance(reps, (tuple, list)) else (reps,)
    a = np.atleast_1d(a)
    a = a[(None,) * max(len(reps) - np.ndim(a), 0)]
    for back, count in enumerate(reps[::-1]):
        size = a.shape[-1 - back]
        a = np.take(a, np.arange(size * count) % max(size, 1), -1 - back)
    return a


@written("numpy.diff")
def _diff(a: Any, /, n: Any = 1, axis: Any = -1, prepend: Any = None, append: Any = None) -> Any:
    a = np.moveaxis(a, axis, 0)
    if prepend is not None and n:
        a = np.concatenate((_as_end(prepend, a, axis), a))
    if append is not None and n:
        a = np.concatenate((a, _as_end(append, a, axis)))
    for _ in (0,) * n:
        a = a[1:] != a[:-1] if a.dtype == np.bool_ else a[1:] - a[:-1]
    return np.moveaxis(a, 0, axis)


def _as_end(end: Any, a: Any, axis: Any) -> Any:
    return np.moveaxis(end, axis, 0) if np.ndim(end) else np.full((1, *a.shape[1:]), end)


def _for_axis(given: Any, axis: Any) -> Any:
    """What `pad` is told for before and after."""
    if np.ndim(given) == 2:
        given = given[axis if len(given) > 1 else 0]
    return (given[0], given[-1]) if np.ndim(given) else (given, given)


@written("numpy.pad")
def _pad(array: Any, pad_width: Any, mode: str = "constant", constant_values: Any = 0) -> Any:
    array = np.asarray(array)
    for axis in intrinsics.counted(array.ndim):
        before, after = _for_axis(pad_width, axis)
        array = np.moveaxis(array, axis, 0)
        size = len(array)
        at = np.arange(before + size + after) - before
        if mode == "constant":
            first, last = _for_axis(constant_values, axis)
            head = np.full((before, *array.shape[1:]), first, array.dtype)
            array = np.concatenate(
                (head, array, np.full((after, *array.shape[1:]), last, array.dtype))
            )
        elif mode == "edge":
            array = array[np.clip(at, 0, size - 1)]
        elif mode == "wrap":
            array = array[at % size]
        elif mode in ("reflect", "symmetric"):
            repeats = int(mode == "symmetric")
            period = max(2 * (size - 1 + repeats), 1)
            array = array[np.minimum(at % period, period - repeats - at % period)]
        else:
            raise ValueError("this mode of `pad` is not supported; use `np.concatenate`")
        array = np.moveaxis(array, 0, axis)
    return array


@written("numpy.linspace")
def _linspace(
    start: Any, stop: Any, num: Any = 50, endpoint: bool = True, *, dtype: Any = None
) -> Any:
    assert num >= 0, "`linspace` needs a count that is not negative"
    span = intrinsics.listless(stop) - intrinsics.listless(start)
    steps = np.arange(num)[(slice(None),) + (None,) * np.ndim(span)]
    spaced = start + steps.astype(intrinsics.floats(span).dtype) * (
        span / max(num - 1 if endpoint else num, 1)
    )
    if endpoint:
        spaced = np.where((steps == num - 1) & (steps > 0), stop, spaced)
    if dtype is None:
        return spaced
    return (spaced if np.zeros((), dtype).dtype.kind == "f" else np.floor(spaced)).astype(dtype)


@written("numpy.meshgrid")
def _meshgrid(*axes: Any, indexing: str = "xy") -> Any:
    shape = tuple([np.size(each) for each in axes])
    grids = [
        np.broadcast_to(
            np.ravel(each)[(slice(None),) + (None,) * (len(axes) - 1 - k)], shape
        ).copy()
        for k, each in enumerate(axes)
    ]
    swapped = indexing == "xy" and len(axes) > 1
    return tuple([np.swapaxes(each, 0, 1) if swapped else each for each in grids])


@written("numpy.logspace")
def _logspace(start: Any, stop: Any, num: Any = 50, endpoint: bool = True, base: Any = 10.0) -> Any:
    return float(base) ** np.linspace(start, stop, num, endpoint)


@written("numpy.ix_")
def _ix(*axes: Any) -> Any:
    picks = [
        np.flatnonzero(each) if np.asarray(each).dtype == np.bool_ else np.asarray(each)
        for each in axes
    ]
    return tuple(
        [
            each[(None,) * k + (slice(None),) + (None,) * (len(axes) - 1 - k)]
            for k, each in enumerate(picks)
        ]
    )


@written("numpy.apply_along_axis")
def _apply_along_axis(func1d: Any, axis: Any, arr: Any, *rest: Any) -> Any:
    if np.ndim(arr) != 2:
        raise TypeError("`apply_along_axis` needs a matrix; use a comprehension")
    found = np.array([func1d(each, *rest) for each in np.moveaxis(arr, axis, 1)])
    return found if axis % 2 else np.moveaxis(found, 0, -1)


@written("numpy.flipud")
def _flipud(a: Any, /) -> Any:
    return np.flip(a, 0)


@written("numpy.fliplr")
def _fliplr(a: Any, /) -> Any:
    return np.flip(a, 1)


@written("numpy.split")
def _split(a: Any, indices_or_sections: Any, /, axis: Any = 0) -> Any:
    a, cuts = np.moveaxis(a, axis, 0), indices_or_sections
    if not np.ndim(cuts):
        assert len(a) % cuts == 0, "`split` does not give equal parts"
        cuts = [k * (len(a) // cuts) for k in intrinsics.counted(cuts)[1:]]
    ends = (None, *cuts, None)
    return [
        np.moveaxis(a[ends[k] : ends[k + 1]], 0, axis) for k in intrinsics.counted(len(ends) - 1)
    ]


@written("numpy.insert")
def _insert(arr: Any, obj: Any, values: Any) -> Any:
    flat, at = np.ravel(arr), int(obj)
    return np.concatenate((flat[:at], np.ravel(values).astype(flat.dtype), flat[at:]))


@written("numpy.delete")
def _delete(arr: Any, obj: Any, axis: Any = None) -> Any:
    size = np.size(arr) if axis is None else np.shape(arr)[axis]
    if not isinstance(obj, slice) and not np.ndim(obj):
        kept = np.arange(size - 1)
        return np.take(arr, kept + (kept >= np.arange(size)[obj]), axis)
    wanted = np.ones(size, bool)
    wanted[obj if isinstance(obj, slice) else np.asarray(obj)] = False
    return np.take(arr, np.flatnonzero(wanted), axis)


@written("array:sort")
def _sort(a: Any, /, axis: Any = -1) -> None:
    a[...] = np.sort(a, axis)


@written("numpy.fromiter")
def _fromiter(items: Any, /, dtype: Any) -> Any:
    return np.array(list(items), dtype)


@written("numpy.isscalar")
def _isscalar(value: Any, /) -> Any:
    return isinstance(value, (int, float, str, np.generic))


@written("array:fill")
def _fill(a: Any, value: Any, /) -> None:
    a[...] = value


@written("numpy.add.at")
def _add_at(a: Any, indices: Any, b: Any, /) -> None:
    positions = indices if isinstance(indices, tuple) else (indices,)
    terms = np.broadcast_to(b, (len(positions[0]), *a.shape[len(positions) :]))
    for k in range(len(positions[0])):
        a[tuple([int(each[k]) for each in positions])] += terms[k]
