"""Models of the convolutions and correlations of `scipy.signal`."""

from __future__ import annotations

import math
from typing import Any, Literal

import numpy as np

from chad.lang.python.library import intrinsics
from chad.lang.python.library.scipy.ndimage.boundaries import extended, slid
from chad.lang.python.values.registry import written

_Overlap = Literal["full", "same", "valid"]
_Method = Literal["auto", "direct", "fft"]
_Boundary = Literal["fill", "pad", "wrap", "circular", "symm", "symmetric"]
_PRODUCTS_IN_A_TRANSFORM = 150  # a transform takes as long as this many products for each element


def _operands(in1: Any, in2: Any) -> Any:
    a, b = np.asarray(in1), np.asarray(in2)
    if a.ndim != b.ndim:
        raise ValueError("the two arrays must have the same number of axes")
    if intrinsics.is_known_empty(a) or intrinsics.is_known_empty(b):
        raise NotImplementedError("the two arrays cannot be empty")
    dtype = intrinsics.common_dtype(a, b)
    if dtype == np.bool_:
        raise NotImplementedError("the two arrays cannot both hold bools")
    return a.astype(dtype), b.astype(dtype)


def _kept(a: Any, b: Any, axes: Any, mode: str) -> Any:
    """Return the start and the length, on each axis, of the part of the convolution to keep."""
    sizes = [(a.shape[axis], b.shape[axis]) for axis in axes]
    if mode == "full":
        return [(0, n + m - 1) for n, m in sizes]
    if mode == "same":
        return [((m - 1) // 2, n) for n, m in sizes]
    if any(n < m for n, m in sizes) and any(n > m for n, m in sizes):
        raise ValueError("in the mode 'valid', one array must be at least as large on every axis")
    return [(min(n, m) - 1, max(n, m) - min(n, m) + 1) for n, m in sizes]


def summed(
    a: Any, kernel: Any, axes: Any, parts: Any, edge: str = "constant", fill: Any = 0
) -> Any:
    """Return a part of the convolution along some axes, by its definition."""
    for k, (start, count) in enumerate(parts):
        before, after = kernel.shape[k] - 1 - start, start + count - a.shape[axes[k]]
        a = extended(a, axes[k], max(before, 0), max(after, 0), edge, fill)
        a = a[(slice(None),) * axes[k] + (slice(max(-before, 0), None),)]
    return slid(a, np.flip(kernel), axes, [count for _, count in parts])


def _directly(a: Any, b: Any, axes: Any, parts: Any) -> Any:
    if a.size < b.size:  # or most products would be with the padding
        return summed(b, a, axes, parts)
    return summed(a, b, axes, parts)


def _fast_length(least: Any) -> Any:
    """Return a length of at least this, which is a power of two times a small factor."""
    return min([odd * 2 ** math.ceil(math.log2(max(least / odd, 1))) for odd in (1, 3, 5, 9, 15)])


def _by_transform(a: Any, b: Any, axes: Any, parts: Any) -> Any:
    # What wraps around may spoil the part that is not kept.
    lengths = [
        _fast_length(max(a.shape[axis] + b.shape[axis] - 1 - start, start + count))
        for axis, (start, count) in zip(axes, parts, strict=True)
    ]
    product = np.fft.rfftn(a, lengths, axes) * np.fft.rfftn(b, lengths, axes)
    found = np.fft.irfftn(product, lengths, axes)
    for axis, (start, count) in zip(axes, parts, strict=True):
        found = np.take(found, start + np.arange(count), axis)
    return found


@written("scipy.signal.convolve")
def _convolve(in1: Any, in2: Any, mode: _Overlap = "full", method: _Method = "auto") -> Any:
    a, b = _operands(in1, in2)
    if a.ndim == 0:
        return a * b
    axes = intrinsics.counted(a.ndim)
    parts = _kept(a, b, axes, mode)
    if method == "direct" or a.dtype.kind != "f":
        return _directly(a, b, axes, parts)
    products = math.prod([count for _, count in parts]) * min(a.size, b.size)
    if method == "fft" or products > _PRODUCTS_IN_A_TRANSFORM * (a.size + b.size):
        return _by_transform(a, b, axes, parts)
    return _directly(a, b, axes, parts)


@written("scipy.signal.correlate")
def _correlate(in1: Any, in2: Any, mode: _Overlap = "full", method: _Method = "auto") -> Any:
    return _convolve(in1, np.flip(in2), mode, method)


@written("scipy.signal.fftconvolve scipy.signal.oaconvolve")
def _fftconvolve(in1: Any, in2: Any, mode: _Overlap = "full", axes: Any = None) -> Any:
    a, b = _operands(in1, in2)
    if a.ndim == 0:
        return a * b
    every = intrinsics.counted(a.ndim)
    given = every if axes is None else intrinsics.axes(axes, a.ndim)
    if not given:
        raise ValueError("`axes` cannot be empty")
    # Along any other axis the arrays broadcast.
    axes = [k for k in given if not (_is_flat(a, k) or _is_flat(b, k))]
    found = _by_transform(a / 1, b / 1, axes, _kept(a, b, axes, mode)) if axes else a * b
    for axis in every:
        if mode == "same" and axis not in axes and _is_flat(a, axis):
            found = np.take(found, [(found.shape[axis] - 1) // 2], axis)
    return found


def _is_flat(a: Any, axis: int) -> Any:
    return intrinsics.has_one_row(np.moveaxis(a, axis, 0))


@written("scipy.signal.convolve2d")
def _convolve2d(
    in1: Any, in2: Any, mode: _Overlap = "full", boundary: _Boundary = "fill", fillvalue: Any = 0
) -> Any:
    return _in_the_plane(in1, in2, mode, boundary, fillvalue, False)


@written("scipy.signal.correlate2d")
def _correlate2d(
    in1: Any, in2: Any, mode: _Overlap = "full", boundary: _Boundary = "fill", fillvalue: Any = 0
) -> Any:
    return _in_the_plane(in1, np.flip(in2), mode, boundary, fillvalue, True)


def _in_the_plane(in1: Any, in2: Any, mode: str, boundary: str, fill: Any, is_late: bool) -> Any:
    """Convolve two matrices. `is_late` takes the later of the two middles of an even kernel."""
    if np.ndim(in1) != 2 or np.ndim(in2) != 2:
        raise ValueError("this function needs two matrices")
    a, b = _operands(in1, in2)
    parts = _kept(a, b, (0, 1), mode)
    if np.ndim(fill):
        raise NotImplementedError("`fillvalue` must be one number")
    if mode == "valid":
        return _directly(a, b, (0, 1), parts)
    if mode == "same" and is_late:
        parts = [(b.shape[axis] // 2, a.shape[axis]) for axis in (0, 1)]
    if boundary in ("fill", "pad"):
        return summed(a, b, (0, 1), parts, "constant", fill)
    return summed(a, b, (0, 1), parts, "wrap" if boundary in ("wrap", "circular") else "reflect")
