"""Vectorise `Stack`, `Reshape` and `Sweep`, whose arrays may have padding.

See Note [Capacities] in `vectorise`.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from chad.interp.failures import failure_of
from chad.interp.vector.lanes import Affine, Scalar, Value, sizes, union
from chad.lang import ir
from chad.lang.ir import Statement
from chad.lang.ops.sweeps import SWEEPS

if TYPE_CHECKING:
    from chad.interp.vector.vectorise import Vectoriser


def stack(vectoriser: Vectoriser, elements: Sequence[Value]) -> Value:
    """Lower an array literal."""
    lanes, first = vectoriser.lanes, vectoriser.new_axis(len(elements))
    dimensions, values = vectoriser.side_by_side(elements)
    if len(values) == 1:
        return replace(values[0], dimensions=(first, *dimensions))
    order = union(sorted(values, key=lambda each: -len(each.axes)))
    stacked = lanes.emit(
        "stack", [lanes.spread(each, order) for each in values], (0,), [first, *order]
    )
    return replace(stacked, dimensions=(first, *dimensions))


def reshape(vectoriser: Vectoriser, statement: Statement, op: ir.Reshape) -> Value:
    """Lower a `Reshape`: to a plain reshape if there is no padding, and else to a gather."""
    lanes, array = vectoriser.lanes, vectoriser.value(op.array)
    old, new = ([vectoriser.length(size) for size in shape] for shape in (op.array.shape, op.shape))
    counts = [_fold(vectoriser, "multiply", [Affine(1), *each]) for each in (old, new)]
    if op.checked:
        vectoriser.check(
            lanes.value(vectoriser.apply("not_equal", *counts)), failure_of(statement), counts
        )
    dimensions = vectoriser.axes_for(op.shape)
    unpadded = old + new == [Affine(axis.size) for axis in (*array.dimensions, *dimensions)]
    if unpadded and counts[0] == counts[1]:
        outer = [axis for axis in array.axes if axis not in array.dimensions]
        node = lanes.reshaped(
            lanes.spread(array, [*outer, *array.dimensions]), sizes([*outer, *dimensions])
        )
        return Value(node, (*outer, *dimensions), dimensions)
    flat: Scalar = Affine(0)
    for axis, length in zip(dimensions, new, strict=True):
        flat = vectoriser.apply(
            "add", vectoriser.apply("multiply", flat, length), Affine(0, {axis: 1})
        )
    indices = {}
    for axis, length in reversed(list(zip(array.dimensions, old, strict=True))):
        divisor = vectoriser.apply("max", length, Affine(1))
        flat, indices[axis] = (
            vectoriser.apply(each, flat, divisor) for each in ("floor_divide", "remainder")
        )
    return replace(
        vectoriser.read(array, indices) if all(sizes(dimensions)) else lanes.number(0, array.dtype),
        dimensions=dimensions,
    )


def _fold(vectoriser: Vectoriser, primitive: str, operands: Sequence[Scalar]) -> Scalar:
    result = operands[0]
    for operand in operands[1:]:
        result = vectoriser.apply(primitive, result, operand)
    return result


def sweep(vectoriser: Vectoriser, statement: Statement, op: ir.Sweep) -> Value:
    """Lower a `Sweep`, such as `max` or `cumsum`, with a harmless value in any padding."""
    lanes, kind, length = (
        vectoriser.lanes,
        SWEEPS[op.kind],
        vectoriser.length(op.vectors[0].shape[0]),
    )
    if op.checked:
        vectoriser.check(
            lanes.value(vectoriser.apply("less", length, Affine(1))), failure_of(statement)
        )
    (axis,), vectors = vectoriser.side_by_side([vectoriser.value(each) for each in op.vectors])
    dtype, dimensions = statement.results[0].dtype, () if kind.reduces else (axis,)
    padding = lanes.number(_padding(kind.padding, vectors[0].dtype), vectors[0].dtype)
    if not axis.size:
        return replace(lanes.number(0, dtype) if kind.gives else padding, dimensions=dimensions)
    vectors = [
        lanes.apply("where", vectoriser.within(Affine(0, {axis: 1}), length), each, padding)
        for each in vectors
    ]
    order = list(dict.fromkeys([*union(vectors), axis]))
    axes = [each for each in order if each is not axis or not kind.reduces]
    swept = lanes.emit(
        "sweep",
        [lanes.spread(each, order) for each in vectors],
        (op.kind, order.index(axis)),
        axes,
        dtype,
    )
    return replace(swept, dimensions=dimensions)


def _padding(padding: int | str, dtype: ir.DType) -> object:
    """Return the number of this type that a sweep's kind of padding stands for."""
    if isinstance(padding, int):
        return padding
    if dtype.is_float:
        return {"least": -math.inf, "greatest": math.inf, "last": math.nan}[padding]
    limits = np.iinfo(dtype.numpy)
    return limits.min if padding == "least" else limits.max
