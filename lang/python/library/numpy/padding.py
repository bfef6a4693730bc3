"""The model of `np.pad`. It pads one axis after another."""

from __future__ import annotations

from typing import Any, Literal

import numpy as np

from chad.lang.python.library import intrinsics
from chad.lang.python.values.registry import written

_Mode = Literal[
    "constant", "edge", "wrap", "reflect", "symmetric",
    "empty", "linear_ramp", "maximum", "mean", "median", "minimum",
]  # fmt: skip
_REPEATS = ("edge", "wrap", "reflect", "symmetric")
_STATISTICS = ("maximum", "mean", "median", "minimum")


@written("numpy.pad")
def _pad(
    array: Any,
    pad_width: Any,
    mode: _Mode = "constant",
    *,
    constant_values: Any = ...,
    end_values: Any = ...,
    stat_length: Any = ...,
    reflect_type: Any = ...,
) -> Any:
    if np.asarray(pad_width).dtype.kind != "i":
        raise TypeError("`pad` needs integers for its widths")
    if np.ndim(array) == 0:
        raise NotImplementedError("`pad` needs an array with at least one axis")
    setting = None
    for given, modes in (
        (constant_values, ("constant",)),
        (end_values, ("linear_ramp",)),
        (stat_length, _STATISTICS),
        (reflect_type, ("reflect", "symmetric")),
    ):
        if given is not ...:
            if mode not in modes:
                raise ValueError("this keyword of `pad` is for another mode")
            if given is None and mode not in _STATISTICS:
                raise NotImplementedError("this keyword of `pad` cannot be None; leave it out")
            setting = given
    array = np.asarray(array)
    widths = np.broadcast_to(pad_width, (array.ndim, 2))
    for axis in intrinsics.counted(array.ndim):
        before = intrinsics.size(widths[axis, 0], "the width of `pad`")
        after = intrinsics.size(widths[axis, 1], "the width of `pad`")
        pair = setting
        if setting is not None and mode not in ("reflect", "symmetric"):
            pair = np.broadcast_to(setting, (array.ndim, 2))[axis]
        if mode in _REPEATS and not (isinstance(setting, str) and setting == "odd"):
            array = np.take(array, _positions(array.shape[axis], before, after, mode), axis)
        else:
            head, tail = _margins(np.moveaxis(array, axis, 0), before, after, mode, pair)
            array = np.concatenate(
                (np.moveaxis(head, 0, axis), array, np.moveaxis(tail, 0, axis)), axis
            )
    return array


def _margins(rows: Any, before: Any, after: Any, mode: str, setting: Any) -> Any:
    """Return the rows to put before and after. `setting` is the mode's keyword, for this axis."""
    first, last = (0, 0) if setting is None or isinstance(setting, str) else setting
    if mode in ("constant", "empty"):
        head, tail = np.asarray(first).item(), np.asarray(last).item()
    else:
        _require_rows(len(rows), before, after)
        if mode in _REPEATS:
            even = rows[_positions(len(rows), before, after, mode)]
            return _made_odd(even, rows, before, after, mode)
        if rows.size == 0 or rows.dtype == np.bool_:
            raise NotImplementedError("this mode of `pad` needs an array with some numbers")
        if mode == "linear_ramp":
            head, tail = _ramp(first, rows[0], before), _ramp(last, rows[-1], after)[::-1]
        else:
            if setting is None:
                first = last = len(rows)
            head, tail = _statistic(rows, first, mode), _statistic(rows[::-1], last, mode)
    return (
        np.full((before, *rows.shape[1:]), head, rows.dtype),
        np.full((after, *rows.shape[1:]), tail, rows.dtype),
    )


def _require_rows(size: Any, before: Any, after: Any) -> None:
    if size == 0 and before + after > 0:
        raise ValueError("an empty axis can only be padded with a constant")


def _positions(size: Any, before: Any, after: Any, mode: str) -> Any:
    """Return the index into the original axis of each element of the padded axis."""
    _require_rows(size, before, after)
    at = np.arange(before + size + after) - before
    if mode == "edge":
        return np.clip(at, 0, size - 1)
    if mode == "wrap":
        return at % max(size, 1)
    repeats = int(mode == "symmetric")
    period = max(2 * (size - 1 + repeats), 1)
    return np.minimum(at % period, period - repeats - at % period)


def _made_odd(even: Any, rows: Any, before: Any, after: Any, mode: str) -> Any:
    """Mirror the values of a reflection in the value at its edge."""
    if max(before, after, 0) > len(rows) - (mode == "reflect") or rows.dtype == np.bool_:
        raise NotImplementedError("an odd reflection must be of numbers, and shorter than its axis")
    return 2 * rows[:1] - even[:before], 2 * rows[-1:] - even[before + len(rows) :]


def _ramp(end: Any, edge: Any, width: Any) -> Any:
    if edge.dtype.kind != "f":
        raise NotImplementedError("a ramp of whole numbers depends on rounding; pad floats")
    return np.linspace(end, edge, width, False, dtype=edge.dtype)


def _statistic(rows: Any, length: Any, mode: str) -> Any:
    """Return the statistic that `mode` names, of the first rows."""
    count = intrinsics.size(length, "`stat_length`")
    if count == 0:
        raise NotImplementedError("`stat_length` must be at least 1")
    function: Any = {"maximum": np.max, "minimum": np.min, "mean": np.mean, "median": np.median}
    found = function[mode](rows[:count], 0)
    return found if found.dtype == rows.dtype else np.rint(found)
