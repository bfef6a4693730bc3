"""Models of the recursive filters of `scipy.signal`. They work with time on the first axis."""

from __future__ import annotations

from typing import Any, Literal

import numpy as np

from chad.lang.python.library import intrinsics
from chad.lang.python.library.scipy.ndimage.boundaries import along
from chad.lang.python.library.scipy.signal.convolution import summed
from chad.lang.python.values.registry import written

_Padding = Literal["odd", "even", "constant", None]
_MOST_DELAYS = 16  # up to this many are variables of the loop, and so stay in registers


def _coefficients(given: Any) -> Any:
    found = np.atleast_1d(given)
    if found.ndim != 1 or len(found) == 0:
        raise ValueError("the coefficients of a filter must be a vector that is not empty")
    return found


def _sections(given: Any) -> Any:
    sos = np.atleast_2d(given)
    if sos.ndim != 2 or sos.shape[1] != 6:
        raise ValueError("`sos` must have six numbers for each section")
    if intrinsics.holds_anywhere(sos[:, 3] != 1):
        raise ValueError("the first coefficient of each section's denominator must be 1")
    return sos


def _samples(given: Any, axis: Any, *others: Any) -> Any:
    """Return a signal with time first, in the dtype that it has in common with the others."""
    x = np.asarray(given)
    if x.ndim == 0:
        raise ValueError("a signal must have at least one axis")
    dtype = intrinsics.common_dtype(x, *[np.asarray(each) for each in others if each is not None])
    if dtype.kind != "f" or intrinsics.is_known_empty(x):
        raise NotImplementedError("this filter needs some floats")
    return np.moveaxis(x.astype(dtype), intrinsics.axis(axis, x.ndim), 0)


def _lengthened(rows: Any, count: Any) -> Any:
    return np.concatenate((rows, np.zeros((count - len(rows), *rows.shape[1:]), rows.dtype)))


def _filtered(b: Any, a: Any, x: Any, state: Any) -> Any:
    """Return the output and the last state. `a[0]` is 1, and `state` is None for zeros."""
    order = max(len(a), len(b)) - 1
    if state is None:
        state = np.zeros((order, *x.shape[1:]), x.dtype)
    if not intrinsics.has_one_row(a):
        order = intrinsics.known(order, "the order of a filter")
        if order <= _MOST_DELAYS:
            return _by_delays(_lengthened(b, order + 1), _lengthened(a, order + 1), x, state, order)
    count = len(x)
    y = summed(x, b, (0,), [(0, count + order)])
    y[:order] += state
    if not intrinsics.has_one_row(a):
        feedback = along(a[1:], 0, x.ndim)
        for i in range(count):
            y[i + 1 : i + len(a)] -= feedback * y[i]
    return y[:count], y[count:]


def _by_delays(b: Any, a: Any, x: Any, state: Any, order: int) -> Any:
    """Run the transposed direct form II, with SciPy's order of operations."""
    y, steps = np.empty_like(x), intrinsics.counted(order)
    delays = tuple([state[k].copy() for k in steps])
    for i in range(len(x)):
        new = delays[0] + b[0] * x[i]
        y[i] = new
        later = (*delays[1:], 0.0)
        delays = tuple([later[k] + x[i] * b[k + 1] - new * a[k + 1] for k in steps])
    return y, np.stack(delays)


@written("scipy.signal.lfilter")
def _lfilter(b: Any, a: Any, x: Any, axis: Any = -1, zi: Any = None) -> Any:
    b, a = _coefficients(b), _coefficients(a)
    x, state = _samples(x, axis, b, a, zi), None
    if not intrinsics.has_one_row(a) and a[0] == 0:
        raise ValueError("the first coefficient of the denominator cannot be zero")
    if zi is not None:
        order = max(len(a), len(b)) - 1
        if np.ndim(zi) != x.ndim or np.shape(zi)[axis] != order:
            raise ValueError("`zi` must have the axes of `x`, with one element for each delay")
        state = np.moveaxis(np.asarray(zi, x.dtype), axis, 0)
        state = np.broadcast_to(state, (order, *x.shape[1:]))
    b, a = b.astype(x.dtype), a.astype(x.dtype)
    y, last = _filtered(b / a[0], a / a[0], x, state)
    y = np.moveaxis(y, 0, axis)
    return y if zi is None else (y, np.moveaxis(last, 0, axis))


@written("scipy.signal.sosfilt")
def _sosfilt(sos: Any, x: Any, axis: Any = -1, zi: Any = None) -> Any:
    sos = _sections(sos)
    y = _samples(x, axis, sos, zi)
    axis, shape = intrinsics.axis(axis, y.ndim), (len(sos), 2, *y.shape[1:])
    states = np.zeros(shape, y.dtype)
    if zi is not None:
        if np.ndim(zi) != y.ndim + 1 or np.moveaxis(zi, axis + 1, 1).shape != shape:
            raise ValueError("`zi` must have two elements for each section and each signal")
        states[...] = np.moveaxis(zi, axis + 1, 1)
    sos, last = sos.astype(y.dtype), np.zeros(shape, y.dtype)
    for k in range(len(sos)):
        y, last[k] = _by_delays(sos[k, :3], sos[k, 3:], y, states[k], 2)
    y = np.moveaxis(y, 0, axis)
    return y if zi is None else (y, np.moveaxis(last, 1, axis + 1))


@written("scipy.signal.lfilter_zi")
def _lfilter_zi(b: Any, a: Any) -> Any:
    """Return the state that a constant input of 1 leaves unchanged."""
    b, a = _coefficients(b), _coefficients(a)
    count = max(len(a), len(b))
    if a[0] == 0 or np.sum(a) == 0 or count == 1:
        raise NotImplementedError("this filter has no steady state, or its `a` starts with zero")
    terms = (_lengthened(b, count) - np.sum(b) / np.sum(a) * _lengthened(a, count)) / a[0]
    return np.cumsum(terms[:0:-1])[::-1]


@written("scipy.signal.sosfilt_zi")
def _sosfilt_zi(sos: Any) -> Any:
    if np.ndim(sos) != 2 or np.shape(sos)[1] != 6:
        raise ValueError("`sos` must have six numbers for each section")
    sos = intrinsics.floats(sos)
    states, level = np.zeros((len(sos), 2), sos.dtype), sos.dtype.type(1)
    for k in range(len(sos)):
        states[k] = level * _lfilter_zi(sos[k, :3], sos[k, 3:])
        level = level * (np.sum(sos[k, :3]) / np.sum(sos[k, 3:]))
    return states


@written("scipy.signal.filtfilt")
def _filtfilt(
    b: Any, a: Any, x: Any, axis: Any = -1, padtype: _Padding = "odd", padlen: Any = None
) -> Any:
    b, a = _coefficients(b), _coefficients(a)
    width = 3 * max(len(a), len(b)) if padlen is None else padlen
    steady = _lfilter_zi(b, a)
    return _both_ways(lambda y, zi: _lfilter(b, a, y, 0, zi), steady, x, axis, padtype, width)


@written("scipy.signal.sosfiltfilt")
def _sosfiltfilt(
    sos: Any, x: Any, axis: Any = -1, padtype: _Padding = "odd", padlen: Any = None
) -> Any:
    sos = _sections(sos)
    taps = 2 * len(sos) + 1 - min(np.sum(sos[:, 2] == 0), np.sum(sos[:, 5] == 0))
    width = 3 * taps if padlen is None else padlen
    steady = _sosfilt_zi(sos)
    return _both_ways(lambda y, zi: _sosfilt(sos, y, 0, zi), steady, x, axis, padtype, width)


def _both_ways(run: Any, steady: Any, given: Any, axis: Any, padtype: Any, width: Any) -> Any:
    """Filter a padded signal forwards and then backwards, each time from the steady state."""
    x = _samples(given, axis, steady)
    count, width = len(x), 0 if padtype is None else intrinsics.constant_if_possible(width)
    if count <= width:
        raise ValueError("the signal must be longer than `padlen`")
    width = max(width, 0)
    steps = np.arange(width) if padtype != "constant" else None
    if steps is None:
        head, tail = np.repeat(x[:1], width, 0), np.repeat(x[-1:], width, 0)
    else:
        head, tail = x[width - steps], x[count - 2 - steps]
    if padtype == "odd":
        head, tail = 2 * x[0] - head, 2 * x[-1] - tail
    y = np.concatenate((head, x, tail))
    for _ in (0, 1):
        y = run(y, np.multiply.outer(steady, y[0]))[0][::-1]
    return np.moveaxis(y[width + np.arange(count)], 0, axis)
