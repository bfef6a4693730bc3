"""Lower linear algebra. The lanes of the matrix are a batch; other lanes are more columns.

A matrix is factorised as it lies in memory, so that it and its transpose share one factorisation.
"""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from chad.interp.vector.lanes import Affine, Value, sizes, volume
from chad.lang import ir

if TYPE_CHECKING:
    from chad.interp.vector.vectorise import Vectoriser


def lower(vectoriser: Vectoriser, result: ir.Var, op: ir.Algebra) -> Value:
    lanes, given = vectoriser.lanes, [vectoriser.value(each) for each in op.arrays]
    size = max(sizes(given[0].dimensions))
    if not all(volume(each.dimensions) for each in given):
        return lanes.number(1, result.dtype) if op.kind == "det_sign" else vectoriser.zeros(result)
    row, column = (vectoriser.new_axis(size, inner=k) for k in (0, 1))
    i, j = Affine(0, {row: 1}), Affine(0, {column: 1})
    length, zero = vectoriser.get(op.arrays[0].shape[0]), lanes.number(0, result.dtype)
    inside = [vectoriser.within(each, length) for each in (i, j)]
    matrix = lanes.fitted(given[0], (row, column))
    if inside[0].known() is not True:  # an identity in the padding changes nothing
        identity = lanes.apply(result.dtype.value, lanes.apply("equal", i, j))
        matrix = lanes.apply("where", lanes.all_of(inside), matrix, identity)
    batch = [axis for axis in matrix.axes if axis not in (row, column)]
    transposed = [axis for axis in matrix.axes if axis not in batch] == [column, row]
    axes = [*batch, column, row] if transposed else [*batch, row, column]
    square = lanes.spread(matrix, axes)
    if op.kind == "cholesky":
        factor = lanes.emit("cholesky", [square], (), [*batch, row, column])
        return replace(factor, dimensions=(row, column))
    if op.kind in ("solve", "logdet", "det_sign"):
        square = lanes.emit("lu", [square], (), axes).node
    if not result.shape:
        return lanes.emit(f"lu_{op.kind}", [square], (), batch)

    dimensions = (row, *(replace(axis) for axis in given[1].dimensions[1:]))
    side = lanes.apply("where", inside[0], lanes.fitted(given[1], dimensions), zero)
    others = [axis for axis in side.axes if axis not in (*batch, row)]
    shape = [*sizes(batch), size, volume(others)]
    columns = lanes.reshaped(lanes.spread(side, [*batch, row, *others]), shape)
    if op.kind == "solve":
        solved = lanes.graph.emit("lu_solve", [square, columns], (transposed,), shape)
    else:
        lower_half = (op.kind == "solve_lower") != transposed
        solved = lanes.graph.emit("triangular", [square, columns], (lower_half, transposed), shape)
    order = (*batch, row, *others)
    return Value(lanes.reshaped(solved, sizes(order)), order, dimensions)
