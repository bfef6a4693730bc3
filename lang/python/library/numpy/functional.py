"""Models of NumPy's functions that take a function, such as `np.apply_along_axis`."""

from __future__ import annotations

from typing import Any

import numpy as np

from chad.lang.python.library import intrinsics
from chad.lang.python.values.registry import written


@written("numpy.apply_along_axis")
def _apply_along_axis(func1d: Any, axis: Any, arr: Any, *rest: Any) -> Any:
    axis = intrinsics.axis(axis, np.ndim(arr))
    if np.ndim(arr) != 2:
        raise NotImplementedError("`apply_along_axis` needs a matrix; use a comprehension")
    rows = np.moveaxis(arr, axis, 1)
    if len(rows) == 0:
        raise ValueError("`apply_along_axis` has nothing to apply its function to")
    found = np.array([func1d(each, *rest) for each in rows])
    return found if axis else np.moveaxis(found, 0, -1)
