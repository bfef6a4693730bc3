"""Models of the linear filters of `scipy.ndimage`. Like SciPy's, they compute in float64."""

from __future__ import annotations

from typing import Any

import numpy as np

from chad.lang.python.library import intrinsics
from chad.lang.python.library.scipy.ndimage.arguments import (
    chosen_axes,
    delivered,
    for_each_axis,
    image,
    result_dtype,
)
from chad.lang.python.library.scipy.ndimage.boundaries import extended, extension, slid
from chad.lang.python.values.objects import Builtin
from chad.lang.python.values.registry import written

_NEGLIGIBLE = 2.0**-52  # SciPy compares weights with this, whatever their scale
_is_constant: Any = Builtin("is_constant", lambda state, value: isinstance(value, int))


def _around(a: Any, axis: int, width: Any, mode: Any, cval: Any, origin: Any) -> Any:
    """Extend an axis so that each element has a whole window."""
    before = width // 2 + intrinsics.constant_if_possible(origin)
    if not 0 <= before < width:
        raise ValueError("`origin` must lie within the filter")
    return extended(a.astype(float), axis, before, width - 1 - before, extension(mode), float(cval))


@written("scipy.ndimage.correlate1d")
def _correlate1d(
    input: Any,
    weights: Any,
    axis: Any = -1,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    origin: Any = 0,
) -> Any:
    a, weights = image(input), np.asarray(weights, float)
    if weights.ndim != 1 or len(weights) == 0:
        raise RuntimeError("the weights must be a vector that is not empty")
    axis = intrinsics.axis(axis, a.ndim)
    wider = _around(a, axis, len(weights), mode, cval, origin)
    return delivered(slid(wider, _evened(weights), axis, a.shape[axis]), a, output)


def _evened(weights: Any) -> Any:
    """Return the weights that SciPy uses. If they are nearly even or odd, it reads only half."""
    fixed, count = intrinsics.stop_gradient(weights), len(weights)
    is_late = (np.arange(count) > count // 2) & (count % 2 == 1)
    even, odd = (
        np.where(is_late, fixed[::-1] - fixed, 0),
        np.where(is_late, -fixed[::-1] - fixed, 0),
    )
    change = np.where(np.all(abs(odd) <= _NEGLIGIBLE), odd, 0)
    return weights + np.where(np.all(abs(even) <= _NEGLIGIBLE), even, change)


@written("scipy.ndimage.correlate")
def _correlate(
    input: Any,
    weights: Any,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    origin: Any = 0,
    *,
    axes: Any = None,
) -> Any:
    a, weights = image(input), np.asarray(weights, float)
    axes = chosen_axes(axes, a.ndim)
    if weights.ndim != len(axes) or weights.size == 0:
        raise RuntimeError("the weights must have some elements along each axis that is filtered")
    if axes != tuple(sorted(axes)):
        raise NotImplementedError("`axes` must be in rising order")
    if intrinsics.holds_anywhere(np.isinf(weights)):
        raise NotImplementedError("the weights of this filter cannot be infinite")
    wider = a
    for k, shift in enumerate(for_each_axis(origin, len(axes))):
        wider = _around(wider, axes[k], weights.shape[k], mode, cval, shift)
    # SciPy skips a weight that is negligible or NaN. It becomes a zero that keeps its slope, and
    # `scale` makes its product 0 even with NaN.
    weights = np.where(np.isnan(weights), 0, weights)
    weights = weights - intrinsics.stop_gradient(np.where(abs(weights) > _NEGLIGIBLE, 0, weights))
    counts = [a.shape[axis] for axis in axes]
    return delivered(slid(wider, weights, axes, counts, "scale"), a, output)


@written("scipy.ndimage.convolve")
def _convolve(
    input: Any,
    weights: Any,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    origin: Any = 0,
    *,
    axes: Any = None,
) -> Any:
    weights = np.asarray(weights)
    origins = for_each_axis(origin, weights.ndim)
    mirrored = [weights.shape[k] % 2 - 1 - each for k, each in enumerate(origins)]
    return _correlate(input, np.flip(weights), output, mode, cval, mirrored, axes=axes)


def _gaussian(sigma: Any, order: Any, truncate: Any, radius: Any) -> Any:
    """Return the weights of a Gaussian, or of one of its derivatives, for a correlation."""
    sigma, order = float(sigma), intrinsics.known(order, "`order`")
    radius = int(truncate * sigma + 0.5) if radius is None else radius
    if not isinstance(radius, (int, np.integer)) or radius < 0 or order < 0:
        raise ValueError("the radius and the order must be integers, and not negative")
    if sigma == 0:
        raise ZeroDivisionError("`sigma` cannot be zero")
    x = np.arange(2 * radius + 1) - radius
    bell = np.exp(-0.5 / sigma**2 * x**2)
    earlier, found = 0.0, bell / np.sum(bell)
    for k in intrinsics.counted(order):  # the recurrence of Hermite's polynomials
        earlier, found = found, (x * found - k * earlier) / sigma**2
    return found


def _blurred(a: Any, weights: Any, axis: int, mode: Any, cval: Any) -> Any:
    """Apply weights whose number may depend on `sigma`.

    If it does, the padding gets a fixed size, since jax compiles again for each size that grows.
    """
    size, mode = a.shape[axis], extension(mode)
    if _is_constant(len(weights)):
        return slid(_around(a, axis, len(weights), mode, cval, 0), weights, axis, size)
    offsets = np.arange(len(weights)) - len(weights) // 2 + size
    if mode in ("constant", "nearest"):
        offsets = np.clip(offsets, 0, 2 * size)
    else:
        offsets = offsets % max(2 * (size - (mode == "mirror")), 1)
    wider = _around(a, axis, 2 * size + 1, mode, cval, 0)
    return slid(wider, weights, axis, size, offsets=offsets)


@written("scipy.ndimage.gaussian_filter1d")
def _gaussian_filter1d(
    input: Any,
    sigma: Any,
    axis: Any = -1,
    order: Any = 0,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    truncate: Any = 4.0,
    *,
    radius: Any = None,
) -> Any:
    a, weights = image(input), _gaussian(sigma, order, truncate, radius)
    return delivered(_blurred(a, weights, intrinsics.axis(axis, a.ndim), mode, cval), a, output)


@written("scipy.ndimage.gaussian_filter")
def _gaussian_filter(
    input: Any,
    sigma: Any,
    order: Any = 0,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    truncate: Any = 4.0,
    *,
    radius: Any = None,
    axes: Any = None,
) -> Any:
    a = image(input)
    axes, dtype = chosen_axes(axes, a.ndim), result_dtype(a, output)
    settings = [for_each_axis(each, len(axes)) for each in (sigma, order, mode, radius)]
    found = a.astype(float)
    for axis, width, degree, edge, reach in zip(axes, *settings, strict=True):
        if width > 1e-15:
            weights = _gaussian(width, degree, truncate, reach)
            found = _blurred(found, weights, axis, edge, cval).astype(dtype).astype(float)
    return delivered(found, a, output)


@written("scipy.ndimage.uniform_filter1d")
def _uniform_filter1d(
    input: Any,
    size: Any,
    axis: Any = -1,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    origin: Any = 0,
) -> Any:
    """Keep a running sum, as SciPy does. So the size costs nothing, and a NaN spoils the rest."""
    a, size = image(input), intrinsics.constant_if_possible(size)
    axis = intrinsics.axis(axis, a.ndim)
    if size < 1:
        raise RuntimeError("the size of a filter must be at least 1")
    rows = np.moveaxis(_around(a, axis, size, mode, cval, origin), axis, 0)
    steps = np.arange(a.shape[axis] - 1)
    changes = np.concatenate((np.sum(rows[:size], 0)[None], rows[size + steps] - rows[steps]))
    return delivered(np.moveaxis(np.cumsum(changes, 0), 0, axis) / size, a, output)
