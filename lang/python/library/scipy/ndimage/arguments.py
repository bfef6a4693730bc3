"""The arguments that the functions of `scipy.ndimage` share."""

from __future__ import annotations

from typing import Any

import numpy as np

from chad.lang.python.library import intrinsics


def image(given: Any) -> Any:
    found = np.asarray(given)
    if found.ndim == 0 or intrinsics.is_known_empty(found):
        raise NotImplementedError("this function needs an array with some axes and elements")
    return found


def for_each_axis(given: Any, count: int) -> Any:
    """Return a tuple of settings, given one for all axes or a sequence with one for each."""
    if not (isinstance(given, (list, tuple)) or (isinstance(given, np.ndarray) and given.ndim)):
        return (given,) * count
    if len(given) != count:
        raise RuntimeError("this sequence must have one item for each axis")
    return tuple([given[k] for k in intrinsics.counted(count)])


def chosen_axes(axes: Any, rank: int) -> Any:
    return intrinsics.counted(rank) if axes is None else intrinsics.axes(axes, rank)


def delivered(found: Any, input: Any, output: Any) -> Any:
    """Return a result as `output` asks, which is an array, a dtype, or None for that of `input`."""
    if not isinstance(output, np.ndarray):
        return found.astype(result_dtype(input, output))
    if output.shape != found.shape:
        raise RuntimeError("`output` does not have the shape of the result")
    output[...] = found.astype(result_dtype(input, output))
    return output


def result_dtype(input: Any, output: Any) -> Any:
    given = input if output is None else output
    dtype = given.dtype if isinstance(given, np.ndarray) else np.zeros(1, given).dtype
    if dtype.kind != "f":
        raise NotImplementedError("SciPy cuts this result to whole numbers; pass `output=float`")
    return dtype
