"""Models of the functions of `scipy.signal` that fit polynomials."""

from __future__ import annotations

import functools
from typing import Any, Literal

import numpy as np

from chad.lang.python.library import intrinsics
from chad.lang.python.library.scipy.ndimage.arguments import image
from chad.lang.python.library.scipy.ndimage.boundaries import along, extended, slid
from chad.lang.python.values.lookups import Lookup
from chad.lang.python.values.objects import Builtin, Object
from chad.lang.python.values.registry import written
from chad.lang.python.values.state import ReaderState


@functools.lru_cache(32)
def _weights(width: int, degree: int, deriv: int, at_edges: bool) -> Any:
    """Return SciPy's own weights, since its fit of a high degree is far from the exact one."""
    from scipy import signal

    if at_edges:
        return np.ascontiguousarray(
            signal.savgol_filter(np.eye(width), width, degree, deriv, axis=0)
        )
    return signal.savgol_coeffs(width, degree, deriv)[::-1].copy()


def _read_weights(state: ReaderState, *settings: Object) -> Object:
    known = (state.known(each, "this setting of the filter") for each in settings)
    return state.outside.read("weights", Lookup(_weights, *known))


_savgol_weights: Any = Builtin("savgol_weights", _read_weights)


@written("scipy.signal.savgol_filter")
def _savgol_filter(
    x: Any,
    window_length: Any,
    polyorder: Any,
    deriv: Any = 0,
    delta: Any = 1.0,
    axis: Any = -1,
    mode: Literal["interp", "mirror", "constant", "nearest", "wrap"] = "interp",
    cval: Any = 0.0,
) -> Any:
    x = intrinsics.floats(image(x))
    settings = [
        intrinsics.known(each, "this setting") for each in (window_length, polyorder, deriv)
    ]
    width, degree, deriv = settings
    if degree >= width:
        raise ValueError("`polyorder` must be less than `window_length`")
    if min(settings) < 0:
        raise NotImplementedError("`polyorder` and `deriv` cannot be negative")
    rows, half = np.moveaxis(x.astype(float), axis, 0), width // 2
    count, weights = len(rows), _savgol_weights(*settings, False)
    if mode != "interp":
        wider = extended(rows, 0, width - 1 - half, half, mode, float(cval))
        found = slid(wider, weights, (0,), (count,))
    else:
        if width > count:
            raise ValueError("in the mode 'interp', the window cannot be longer than the data")
        if intrinsics.holds_anywhere(~np.isfinite(rows[:width] + rows[count - width :])):
            raise NotImplementedError("the first and the last window must be finite")
        edges = _savgol_weights(*settings, True)
        head = np.tensordot(edges[:half], rows[:width], 1)
        tail = np.tensordot(edges[width - half :], rows[count - width :], 1)
        middle = slid(rows[1 - width % 2 :], weights, (0,), (count - 2 * half,))
        found = np.concatenate((head, middle, tail))
    return np.moveaxis(found / float(delta) ** deriv, 0, axis).astype(x.dtype)


@written("scipy.signal.detrend")
def _detrend(
    data: Any, axis: Any = -1, type: Literal["linear", "l", "constant", "c"] = "linear", bp: Any = 0
) -> Any:
    data = intrinsics.floats(image(data))
    if type in ("constant", "c"):
        return data - np.mean(data, axis, keepdims=True)
    rows, breaks = np.moveaxis(data, axis, 0), np.sort(np.ravel(intrinsics.integers(bp)))
    if intrinsics.holds_anywhere(breaks > len(rows)):
        raise ValueError("a breakpoint lies past the end of the data")
    if intrinsics.holds_anywhere(breaks < 0):
        raise NotImplementedError("a breakpoint cannot be negative")
    if intrinsics.holds_anywhere(~np.isfinite(rows)):
        raise ValueError("the data must not contain infinities or NaN")
    if isinstance(bp, int) and intrinsics.known(bp, "`bp`") == 0:
        return np.moveaxis(_without_line(rows), 0, axis).astype(data.dtype)
    found, ends = np.empty_like(rows), np.concatenate(([0], breaks, [len(rows)]))
    for k in range(len(ends) - 1):
        found[ends[k] : ends[k + 1]] = _without_line(rows[ends[k] : ends[k + 1]])
    return np.moveaxis(found, 0, axis)


def _without_line(rows: Any) -> Any:
    count = len(rows)
    time = along(np.arange(count) - (count - 1) / 2, 0, rows.ndim)
    centred = rows - np.sum(rows, 0) / max(count, 1)
    return centred - time * (np.sum(time * centred, 0) / max(np.sum(time**2), 0.5))
