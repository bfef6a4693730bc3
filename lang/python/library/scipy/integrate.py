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
