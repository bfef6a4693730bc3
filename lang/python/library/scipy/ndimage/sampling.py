"""Models of the functions of `scipy.ndimage` that sample an array between its elements."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from chad.lang.python.library import intrinsics
from chad.lang.python.library.scipy.ndimage.arguments import delivered, for_each_axis, image
from chad.lang.python.library.scipy.ndimage.boundaries import along, extended, extension, positions
from chad.lang.python.library.scipy.ndimage.taps import blended
from chad.lang.python.values.registry import written

# For each order, the roots inside the unit circle of the B-spline's values at the integers.
_POLES = (
    (),
    (),
    (math.sqrt(8) - 3,),
    (math.sqrt(3) - 2,),
    (-0.36134122590022018, -0.013725429297339121),
    (-0.43057534709997379, -0.043096288203264654),
)
_MARGIN = 12  # SciPy pads by this for the modes that have no exact prefilter


def _order(given: Any) -> Any:
    order = intrinsics.known(given, "`order`")
    if not 0 <= order <= 5:
        raise RuntimeError("the order of a spline must be from 0 to 5")
    return order


def _spline_extension(mode: Any) -> Any:
    """Return how a mode extends the coefficients of a spline."""
    return "mirror" if mode in ("constant", "wrap") else extension(mode)


@written("scipy.ndimage.spline_filter1d")
def _spline_filter1d(
    input: Any, order: Any = 3, axis: Any = -1, output: Any = np.float64, mode: Any = "mirror"
) -> Any:
    a = image(input)
    found = _coefficients(a.astype(float), _order(order), axis, mode)
    return delivered(found, a, output)


def _coefficients(a: Any, order: int, axis: Any, mode: Any) -> Any:
    """Return the coefficients of the spline that goes through the elements along an axis."""
    if order < 2:
        return a
    rows, ends = np.moveaxis(a, intrinsics.axis(axis, a.ndim), 0), _spline_extension(mode)
    if intrinsics.has_one_row(rows):
        return a
    for pole in _POLES[order]:
        rows = _both_ways(rows * ((1 - pole) * (1 - 1 / pole)), pole, ends)
    return np.moveaxis(rows, 0, axis)


def _both_ways(rows: Any, z: float, ends: str) -> Any:
    """Run a filter with one pole forwards and then backwards, in place."""
    n = len(rows)
    powers = along(z ** np.arange(n), 0, rows.ndim)
    if ends == "wrap":
        rows[0] = (rows[0] + np.sum(powers[1:] * rows[:0:-1], 0)) / (1 - z**n)
    elif ends in ("reflect", "nearest"):
        total = np.sum((powers * (rows + z**n * rows[::-1]))[:-1], 0)
        # For the last term SciPy reads the first row, where it has put the sum so far.
        rows[0] += (total + z ** (n - 1) * (rows[-1] + z**n * total)) * z / (1 - z ** (2 * n))
    else:
        total = np.sum((powers * (rows + z ** (n - 1) * rows[::-1]))[:-1], 0)
        rows[0] = total / (1 - z ** (2 * n - 2))
    for i in range(1, n):
        rows[i] += z * rows[i - 1]
    if ends == "wrap":
        rows[-1] = (rows[-1] + np.sum(powers[1:] * rows[:-1], 0)) * z / (z**n - 1)
    elif ends in ("reflect", "nearest"):
        rows[-1] *= z / (z - 1)
    else:
        rows[-1] = (z * rows[-2] + rows[-1]) * z / (z * z - 1)
    for i in range(n - 2, -1, -1):
        rows[i] = z * (rows[i + 1] - rows[i])
    return rows


def _folded(x: Any, size: Any, mode: str) -> Any:
    """Return the coordinate in or near the array that a periodic mode takes `x` for."""
    if mode == "wrap":  # in which the first and the last element lie on each other
        period = max(size - 1, 1)
        inside = np.where(x < 0, period - -x % period, x % period)
    elif mode == "grid-wrap":
        inside = x % size
    else:
        repeats = int(mode != "mirror")
        period = max(2 * (size - 1 + repeats), 1)
        inside = x % period
        is_beyond = np.where(x < 0, inside > size - 1, inside >= size)
        inside = np.where(is_beyond, period - repeats - inside, inside)
    return np.where((x < 0) | (x > size - 1), inside * (size > 1), x)


def _taps(x: Any, size: Any, order: int, mode: str) -> Any:
    """Return the index and the weight of each coefficient that counts at the coordinates `x`."""
    if mode not in ("constant", "nearest", "grid-constant"):
        x = _folded(x, size, mode)
    x = x if order % 2 else x + 0.5
    weights, part = [1.0], x - np.floor(x)
    for degree in intrinsics.counted(order + 1)[1:]:  # the recurrence of B-splines
        rising = [(part + (degree - 1 - k)) / degree * each for k, each in enumerate(weights)]
        falling = [(k + 1 - part) / degree * each for k, each in enumerate(weights)]
        inner = [a + b for a, b in zip(rising[:-1], falling[1:], strict=True)]
        weights = [falling[0], *inner, rising[-1]]
    near = np.where(x > -_MARGIN, np.minimum(np.floor(x), size + _MARGIN), -_MARGIN)
    first, ends = near.astype(int) - order // 2, _spline_extension(mode)
    return [(positions(first + k, size, ends), each) for k, each in enumerate(weights)]


def _sampled(a: Any, coordinates: Any, order: Any, mode: Any, cval: Any, prefilter: Any) -> Any:
    """Return the spline's values, given coordinates for each axis that broadcast together."""
    order, cval, ends = _order(order), float(cval), _spline_extension(mode)
    grid, axes, margin = a.astype(float), intrinsics.counted(a.ndim), 0
    if order > 1 and intrinsics.known(bool(prefilter), "`prefilter`"):
        if mode in ("nearest", "grid-constant"):
            margin = _MARGIN
            for axis in axes:
                grid = extended(grid, axis, margin, margin, ends, cval)
        for axis in axes:
            grid = _coefficients(grid, order, axis, mode)
    if mode == "grid-constant":  # every index outside is moved to this border
        margin += 1
        for axis in axes:
            grid = extended(grid, axis, 1, 1, ends, cval)
    taps, is_inside = [], np.True_
    for axis, x in enumerate(coordinates):
        if mode == "constant":
            is_inside = is_inside & (x >= 0) & (x <= a.shape[axis] - 1)
        elif intrinsics.holds_anywhere(~(abs(x) < 2.0**52)):
            raise NotImplementedError(
                "in this mode, SciPy's value at NaN or so far out is arbitrary"
            )
        taps.append(_taps(x + margin, grid.shape[axis], order, mode))
    return np.where(is_inside, blended(grid, taps), cval)


def _indices(shape: Any) -> Any:
    return [along(np.arange(size), axis, len(shape)) for axis, size in enumerate(shape)]


@written("scipy.ndimage.map_coordinates")
def _map_coordinates(
    input: Any,
    coordinates: Any,
    output: Any = None,
    order: Any = 3,
    mode: Any = "constant",
    cval: Any = 0.0,
    prefilter: Any = True,
) -> Any:
    a, coordinates = image(input), np.asarray(coordinates, float)
    if coordinates.ndim < 2:
        raise RuntimeError("`coordinates` must have an array for each axis")
    found = _sampled(a, for_each_axis(coordinates, a.ndim), order, mode, cval, prefilter)
    return delivered(found, a, output)


@written("scipy.ndimage.shift")
def _shift(
    input: Any,
    shift: Any,
    output: Any = None,
    order: Any = 3,
    mode: Any = "constant",
    cval: Any = 0.0,
    prefilter: Any = True,
) -> Any:
    a = image(input)
    pairs = zip(_indices(a.shape), for_each_axis(shift, a.ndim), strict=True)
    coordinates = [index - float(by) for index, by in pairs]
    return delivered(_sampled(a, coordinates, order, mode, cval, prefilter), a, output)


@written("scipy.ndimage.affine_transform")
def _affine_transform(
    input: Any,
    matrix: Any,
    offset: Any = 0.0,
    output_shape: Any = None,
    output: Any = None,
    order: Any = 3,
    mode: Any = "constant",
    cval: Any = 0.0,
    prefilter: Any = True,
) -> Any:
    a, matrix = image(input), np.asarray(matrix, float)
    if output_shape is None:
        output_shape = output.shape if isinstance(output, np.ndarray) else a.shape
    rank, indices = a.ndim, _indices(output_shape)
    if matrix.ndim != 2 or len(indices) != rank:
        raise NotImplementedError("this transform needs a matrix, and must keep the number of axes")
    rows, columns = [intrinsics.known(each, "the size of this matrix") for each in matrix.shape]
    if (rows, columns) not in ((rank, rank), (rank, rank + 1), (rank + 1, rank + 1)):
        raise RuntimeError("this matrix does not fit the number of axes")
    if rows > rank and np.any(matrix[rank] != np.eye(rows)[rank]):
        raise ValueError("the last row of this matrix must be zeros and then a one")
    coordinates = []
    for axis, start in enumerate(
        for_each_axis(matrix[:rank, rank] if columns > rank else offset, rank)
    ):
        x = float(start)
        for k, index in enumerate(indices):
            x = x + matrix[axis, k] * index
        coordinates.append(x)
    return delivered(_sampled(a, coordinates, order, mode, cval, prefilter), a, output)


@written("scipy.ndimage.zoom")
def _zoom(
    input: Any,
    zoom: Any,
    output: Any = None,
    order: Any = 3,
    mode: Any = "constant",
    cval: Any = 0.0,
    prefilter: Any = True,
) -> Any:
    a, coordinates = image(input), []
    factors = for_each_axis(zoom, a.ndim)
    for axis, factor in enumerate(factors):
        count = intrinsics.size(round(a.shape[axis] * factor), "the size of the result")
        step = (a.shape[axis] - 1) / max(count - 1, 1)
        coordinates.append(along(np.arange(count), axis, a.ndim) * step)
    return delivered(_sampled(a, coordinates, order, mode, cval, prefilter), a, output)
