"""NumPy's functions in the Python subset itself. They are read, and never called."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from chad.lang.python import numpy_library
from chad.lang.python.registry import written

_ir: Any = numpy_library


def _floats(x: Any) -> Any:
    return np.asarray(x) / 1


def _listless(x: Any) -> Any:
    """A Python number stays one, so that it takes the type of what it meets."""
    return np.array(x) if isinstance(x, (list, tuple)) else x


# Element by element


@written("numpy.square")
def _square(x: Any, /) -> Any:
    return np.asarray(x) ** 2


@written("numpy.fabs")
def _fabs(x: Any, /) -> Any:
    return np.abs(_floats(x))


@written("numpy.real numpy.conj array:conj")
def _real(x: Any, /) -> Any:
    return _ir.linked(np.array(x), x)


@written("numpy.reciprocal")
def _reciprocal(x: Any, /) -> Any:
    assert np.asarray(x).dtype.kind == "f", "`reciprocal` of integers rounds; use `1 / x`"
    return np.divide(1, x)


@written("numpy.cbrt")
def _cbrt(x: Any, /) -> Any:
    return np.sign(x) * np.abs(x) ** (1 / 3)


@written("numpy.sinc")
def _sinc(x: Any, /) -> Any:
    angle = math.pi * _floats(x)
    small = np.abs(angle) < 1e-3
    safe = np.where(small, 1, angle)
    return np.where(small, 1 - angle**2 / 6 + angle**4 / 120, np.sin(safe) / safe)


@written("numpy.trunc numpy.fix")
def _trunc(x: Any, /) -> Any:
    return np.where(np.less(x, 0), np.ceil(x), np.floor(x))


@written("numpy.copysign")
def _copysign(x: Any, y: Any, /) -> Any:
    size, model = np.fabs(np.where(True, x, y)), _ir.stop_gradient(y)
    return np.where((model < 0) | (1 / model < 0), -size, size)  # -0.0 counts


@written("numpy.heaviside")
def _heaviside(x: Any, middle: Any, /) -> Any:
    return np.where(np.equal(x, 0), middle, (np.sign(_floats(x)) + 1) / 2)


@written("numpy.fmod")
def _fmod(x: Any, y: Any, /) -> Any:
    size = np.remainder(np.abs(x), abs(_listless(y)))
    return np.where(np.less(x, 0), -size, size)


@written("numpy.fmax")
def _fmax(a: Any, b: Any, /) -> Any:
    return np.where(np.isnan(a), b, np.where(np.isnan(b), a, np.maximum(a, b)))


@written("numpy.fmin")
def _fmin(a: Any, b: Any, /) -> Any:
    return np.where(np.isnan(a), b, np.where(np.isnan(b), a, np.minimum(a, b)))


@written("numpy.logical_xor")
def _logical_xor(a: Any, b: Any, /) -> Any:
    return np.logical_not(a) != np.logical_not(b)


@written("numpy.log2")
def _log2(x: Any, /) -> Any:
    return np.log(x) / math.log(2)


@written("numpy.log10")
def _log10(x: Any, /) -> Any:
    return np.log(x) / math.log(10)


@written("numpy.exp2")
def _exp2(x: Any, /) -> Any:
    return 2.0 ** np.asarray(x)


@written("numpy.radians numpy.deg2rad")
def _radians(x: Any, /) -> Any:
    return np.multiply(x, math.pi / 180)


@written("numpy.degrees numpy.rad2deg")
def _degrees(x: Any, /) -> Any:
    return np.multiply(x, 180 / math.pi)


@written("numpy.isfinite")
def _isfinite(x: Any, /) -> Any:
    return np.abs(x) < math.inf


@written("numpy.isinf")
def _isinf(x: Any, /) -> Any:
    return np.abs(x) == math.inf


@written("numpy.hypot")
def _hypot(a: Any, b: Any, /) -> Any:
    unit = _ir.stop_gradient(
        np.maximum(abs(_listless(a)), abs(_listless(b)))
    )  # keeps the squares in range
    unit = np.where((unit > 0) & (unit < math.inf), unit, 1)
    return unit * np.sqrt((a / unit) ** 2 + (b / unit) ** 2)


@written("numpy.arcsinh")
def _arcsinh(x: Any, /) -> Any:
    size = np.where(np.less(x, 0), np.negative(x), x)
    found = np.log1p(size + size * (size / (1 + np.hypot(1, size))))
    return np.where(np.less(x, 0), -found, found)


@written("numpy.arccosh")
def _arccosh(x: Any, /) -> Any:
    return np.log1p(np.subtract(x, 1) + np.sqrt(np.subtract(x, 1)) * np.sqrt(np.add(x, 1)))


@written("numpy.arctanh")
def _arctanh(x: Any, /) -> Any:
    return 0.5 * (np.log1p(x) - np.log1p(np.negative(x)))


@written("numpy.logaddexp")
def _logaddexp(a: Any, b: Any, /) -> Any:
    high, low = np.where(np.greater(a, b), a, b), np.where(np.greater(a, b), b, a)
    return high + np.log1p(np.exp(np.where(np.isinf(high), 0, low - high)))


@written("numpy.clip array:clip")
def _clip(a: Any, /, a_min: Any = None, a_max: Any = None, min: Any = None, max: Any = None) -> Any:
    low, high = min if a_min is None else a_min, max if a_max is None else a_max
    a = np.array(a) if low is None else np.maximum(a, low)
    return a if high is None else np.minimum(a, high)


@written("numpy.round numpy.around array:round")
def _round(a: Any, /, decimals: Any = 0) -> Any:
    if decimals < 0:
        found = np.rint(np.divide(a, 10.0**-decimals)) * 10.0**-decimals
    else:
        found = np.rint(np.multiply(a, 10.0**decimals)) / 10.0**decimals
    kind = np.asarray(a).dtype
    return found if kind.kind == "f" else np.where(decimals < 0, found.astype(kind), a)


# Reductions


@written("numpy.var array:var")
def _var(a: Any, /, axis: Any = None, *, ddof: Any = 0, keepdims: bool = False) -> Any:
    centre = np.mean(a, axis, keepdims=True)
    count = np.size(a) / max(np.size(centre), 1)
    return np.sum((a - centre) ** 2, axis, keepdims=keepdims) / max(count - ddof, 0.0)


@written("numpy.std array:std")
def _std(a: Any, /, axis: Any = None, *, ddof: Any = 0, keepdims: bool = False) -> Any:
    return np.sqrt(np.var(a, axis, ddof=ddof, keepdims=keepdims))


@written("numpy.average")
def _average(a: Any, /, axis: Any = None, weights: Any = None) -> Any:
    if weights is None:
        return np.mean(a, axis)
    if np.ndim(weights) == np.ndim(a):
        return np.sum(np.multiply(a, weights), axis) / np.sum(weights, axis)
    return np.moveaxis(a, axis, -1) @ np.asarray(weights) / np.sum(weights)


@written("numpy.count_nonzero")
def _count_nonzero(a: Any, /, axis: Any = None) -> Any:
    return np.sum(np.not_equal(a, 0), axis)


@written("numpy.trapezoid scipy.integrate.trapezoid")
def _trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: Any = -1) -> Any:
    y = np.moveaxis(y, axis, -1)
    if x is not None:
        dx = np.diff(x if np.ndim(x) == 1 else np.moveaxis(x, axis, -1))
    return np.sum(dx * (y[..., 1:] + y[..., :-1]) / 2.0, -1)


@written("numpy.polyval")
def _polyval(p: Any, x: Any) -> Any:
    total = np.zeros_like(x)
    for coefficient in p:
        total = total * x + coefficient
    return total


# Shapes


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
    for axis in _ir.counted(array.ndim):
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
    span = _listless(stop) - _listless(start)
    steps = np.arange(num)[(slice(None),) + (None,) * np.ndim(span)]
    spaced = start + steps.astype(_floats(span).dtype) * (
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
        cuts = [k * (len(a) // cuts) for k in _ir.counted(cuts)[1:]]
    ends = (None, *cuts, None)
    return [np.moveaxis(a[ends[k] : ends[k + 1]], 0, axis) for k in _ir.counted(len(ends) - 1)]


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
