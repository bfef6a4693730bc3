"""Models of `scipy.integrate`."""

from __future__ import annotations

from typing import Any

import numpy as np

from chad.lang.python.library import intrinsics
from chad.lang.python.library.numpy.differences import trapezoid
from chad.lang.python.values.registry import written


@written("scipy.integrate.trapezoid")
def _trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: Any = -1) -> Any:
    if x is not None and np.ndim(x) != 1:  # the versions of SciPy broadcast it differently
        if np.ndim(x) != np.ndim(y) or np.size(x, axis) != np.size(y, axis):
            raise NotImplementedError("`x` must be a vector, or have the shape of `y`")
    found = trapezoid(y, x, dx, axis)
    return found.astype(intrinsics.real_dtype("scipy.integrate.trapezoid", y, x, dx))


@written("scipy.integrate.cumulative_trapezoid")
def _cumulative_trapezoid(
    y: Any, x: Any = None, dx: Any = 1.0, axis: Any = -1, initial: Any = None
) -> Any:
    y = np.asarray(y)
    if y.shape[axis] == 0:
        raise ValueError("`cumulative_trapezoid` needs at least one point")
    if np.ndim(dx) or y.dtype == np.bool_:
        raise NotImplementedError("`dx` must be one number, and `y` must not hold bools")
    rows, steps = np.moveaxis(y, axis, -1), dx
    if x is not None:
        if np.ndim(x) not in (1, y.ndim):
            raise ValueError("`x` must be a vector, or have as many axes as `y`")
        steps = np.diff(x if np.ndim(x) == 1 else np.moveaxis(x, axis, -1))
        if steps.shape[-1] != rows.shape[-1] - 1:
            raise ValueError("`x` and `y` must have as many points along the axis")
    if initial is not None and (np.ndim(initial) or initial != 0):
        raise ValueError("`initial` must be None or 0")
    areas = steps * (rows[..., 1:] + rows[..., :-1]) / 2.0
    found = np.cumulative_sum(areas, axis=-1, include_initial=initial is not None)
    return np.moveaxis(found, -1, axis)
