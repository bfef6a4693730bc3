"""Models of NumPy's medians and quantiles, and of their versions that leave NaN out."""

from __future__ import annotations

import math
from functools import partial
from typing import Any, Literal

import numpy as np

from chad.lang.python.library import intrinsics
from chad.lang.python.values.objects import Object
from chad.lang.python.values.registry import define, written
from chad.lang.python.values.state import ReaderState

_Method = Literal[
    "linear", "lower", "higher", "nearest", "midpoint", "inverted_cdf", "averaged_inverted_cdf",
    "closest_observation", "interpolated_inverted_cdf", "hazen", "weibull", "median_unbiased",
    "normal_unbiased",
]  # fmt: skip


def _ordered(a: Any, axis: Any, keepdims: bool) -> Any:
    """Sort the elements along `axis`, which may be several axes, and put them on the first axis."""
    a = np.asarray(a)
    chosen = intrinsics.counted(a.ndim) if axis is None else intrinsics.axes(axis, a.ndim)
    ordered = np.sort(intrinsics.gathered(a, chosen), 0)
    return np.expand_dims(ordered, tuple([k + 1 for k in chosen])) if keepdims else ordered


def _unless_missing(found: Any, ordered: Any) -> Any:
    """Return `found`, with NaN wherever the sorted values end in a NaN."""
    if ordered.dtype.kind != "f":
        return found
    return np.where(np.any(np.isnan(ordered[-1:]), 0), math.nan, found)


def _picked(ordered: Any, places: Any) -> Any:
    """Return the sorted values at these places. Their last axes are those of a row, or are 1."""
    others = np.ix_(*[np.arange(each) for each in ordered.shape[1:]])
    return ordered[(np.maximum(places, 0), *others)]


@written("numpy.median")
def _median(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    ordered = _ordered(a, axis, keepdims)
    middle = ordered[(len(ordered) - 1) // 2 : len(ordered) // 2 + 1]
    return _unless_missing(np.mean(middle, 0), ordered)


@written("numpy.nanmedian")
def _nanmedian(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    _require_elements(a)
    ordered = intrinsics.floats(_ordered(a, axis, keepdims))
    count = np.sum(~np.isnan(ordered), 0)
    below, above = _picked(ordered, (count - 1) // 2), _picked(ordered, count // 2)
    return np.where(count % 2 == 1, below, (below + above) / 2)


def _require_elements(a: Any) -> None:
    if np.size(a) == 0:
        raise NotImplementedError("an empty array has no median and no quantiles")


def _quantile(
    name: str,
    state: ReaderState,
    a: Object,
    q: Object,
    axis: Object = None,
    *,
    method: _Method = "linear",
    keepdims: Object = False,
) -> Object:
    if method not in ("linear", "lower", "higher", "nearest", "midpoint"):
        state.fail(f"the method {method!r} is not supported; use 'linear'")
    whole = 100 if name.endswith("percentile") else None
    found = state.call(_quantiles, a, q, whole, axis, method, keepdims, "nan" in name)
    return state.call(
        np.asarray, found, state.call(intrinsics.real_dtype, name, a, q, method=method)
    )


for _name in ("quantile", "percentile", "nanquantile", "nanpercentile"):
    define(f"numpy.{_name}", partial(_quantile, f"numpy.{_name}"))


def _quantiles(
    a: Any, q: Any, whole: Any, axis: Any, method: str, keepdims: bool, skips_nan: bool
) -> Any:
    share = np.asarray(q if whole is None else intrinsics.listless(q) / whole)
    if share.ndim > 2:
        raise ValueError("the quantiles must be a number or a vector")
    if intrinsics.holds_anywhere(~((share >= 0) & (share <= 1))):
        raise ValueError("quantiles must be from 0 to 1, and percentiles from 0 to 100")
    if skips_nan:
        _require_elements(a)
        if share.ndim > 1 or share.dtype.kind != "f":
            raise NotImplementedError("the quantiles must be a float or a vector of floats")
    ordered = _ordered(a, axis, keepdims)
    if len(ordered) == 0:
        raise IndexError("an empty array has no quantiles")
    if skips_nan:
        last = np.sum(~np.isnan(ordered), 0) - 1
        place = np.reshape(share, share.shape + (1,) * last.ndim) * last.astype(share.dtype)
        return _at_places(lambda at: _picked(ordered, at), place, last, method, 0)
    place, last = share * (len(ordered) - 1), len(ordered) - 1
    found = _at_places(lambda at: np.take(ordered, at, 0), place, last, method, ordered.ndim - 1)
    return _unless_missing(found, ordered)


def _at_places(value_at: Any, place: Any, last: Any, method: str, more_axes: Any) -> Any:
    """Return the sorted values at places that may lie between two of them."""
    if place.dtype.kind != "f":
        if method != "linear":
            raise NotImplementedError("with this method, the quantiles must be floats")
        return value_at(place)
    if method in ("lower", "higher", "nearest"):
        rounded: Any = {"lower": np.floor, "higher": np.ceil, "nearest": np.rint}[method]
        return value_at(rounded(place).astype(int))
    if method == "midpoint":
        place = (np.floor(place) + np.ceil(place)) / 2
    low = np.floor(place).astype(int)
    below, above = value_at(low), value_at(np.minimum(low + 1, last))
    part = np.reshape(place - np.floor(place), place.shape + (1,) * more_axes)
    rise = above - below
    return np.where(part < 0.5, below + rise * part, above - rise * (1 - part))
