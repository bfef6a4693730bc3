"""Vectorise a `Call`. The loops around it become the axes of a batch.

A loop that changes only operands with columns, such as the right side of a solve, gives more
columns instead. A matrix is factorised as it lies in memory, so that it and its transpose share one
factorisation.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from chad.interp.calls import ResultType, padded_sizes
from chad.interp.vector.lanes import Affine, Axis, Value, sizes, union, volume
from chad.lang import ir
from chad.lang.ops.operations import OPERATIONS
from chad.lang.ops.records import COLUMNS, ArrayType

if TYPE_CHECKING:
    from chad.interp.vector.graph import Node
    from chad.interp.vector.vectorise import Vectoriser


def lower(vectoriser: Vectoriser, results: Sequence[ir.Var], op: ir.Call) -> list[Value]:
    """Return the value of each result."""
    given = [vectoriser.value(each) for each in op.operands]
    if is_callback := OPERATIONS[op.name].is_callback:  # see Note [Callbacks]
        lanes = vectoriser.lanes
        live = lanes.all_of([*vectoriser.guards, *vectoriser.masks])
        given[0] = lanes.value(lanes.apply("where", live, given[0], lanes.number(0, ir.F64)))
    if is_callback or all(volume(each.dimensions) for each in given):
        return _Lowering(vectoriser, results, op, given).values()
    number, filler = vectoriser.lanes.number, OPERATIONS[op.name].if_empty
    return [
        replace(number(filler, each.dtype), dimensions=vectoriser.axes_for(each.shape))
        for each in results
    ]


class _Lowering:
    """The axes and the operands of one call."""

    def __init__(
        self, vectoriser: Vectoriser, results: Sequence[ir.Var], op: ir.Call, given: list[Value]
    ) -> None:
        self.vectoriser, self.lanes, self.results = vectoriser, vectoriser.lanes, results
        self.operation = operation = OPERATIONS[op.name]
        named = operation.named_sizes([each.shape for each in op.operands])
        self.capacities: dict[str, int] = {}
        for wanted, value in zip(operation.takes[::-1], given[::-1], strict=True):
            pairs = list(zip(wanted.sizes, sizes(value.dimensions), strict=False))
            self.capacities |= sorted(pairs)  # the first operand decides, by its longest axis
        for wanted, result in zip(operation.gives, results, strict=True):
            for name, size in zip(wanted.sizes, result.shape, strict=False):
                if name not in named:
                    named[name] = size
                    self.capacities[name] = vectoriser.capacity(vectoriser.get(size), size)
        self.lengths = {name: vectoriser.get(size) for name, size in named.items()}
        # All operands and results share this axis, unless they are vectors.
        self.columns: list[Axis] = []
        if COLUMNS in named:
            self.columns.append(vectoriser.new_axis(self.capacities[COLUMNS], inner=1))
        self.dimensions = [self._dimensions(each) for each in operation.takes]
        self.operands = [
            self.lanes.fitted(value, (*own, *self.columns * wanted.has_columns))
            for wanted, value, own in zip(operation.takes, given, self.dimensions, strict=True)
        ]

    def _dimensions(self, array: ArrayType) -> list[Axis]:
        """Return new axes for an operand or a result, leaving out its columns."""
        names = (name for name in array.sizes if name != COLUMNS)
        new_axis = self.vectoriser.new_axis
        return [new_axis(self.capacities[name], inner=k) for k, name in enumerate(names)]

    def _inside(self, name: str, axis: Axis) -> Value:
        return self.vectoriser.within(Affine(0, {axis: 1}), self.lengths[name])

    def _is_padded(self) -> bool:
        return any(
            self._inside(name, Axis(capacity)).known() is not True
            for name, capacity in self.capacities.items()
            if name != COLUMNS
        )

    def _fill_padding(self) -> None:
        """Extend the first operand by an identity, and the others by zeros."""
        lanes = self.lanes
        for k, (wanted, own) in enumerate(zip(self.operation.takes, self.dimensions, strict=True)):
            value = self.operands[k]
            filler = lanes.number(0, value.dtype)
            if k == 0:
                diagonal = lanes.apply("equal", *(Affine(0, {axis: 1}) for axis in own))
                filler = lanes.apply(value.dtype.value, diagonal)
            inside = lanes.all_of(map(self._inside, wanted.sizes, own))
            self.operands[k] = lanes.apply("where", inside, value, filler)

    def values(self) -> list[Value]:
        lanes, operation, lengths = self.lanes, self.operation, list[Value]()
        is_padded = self._is_padded()
        if is_padded and operation.pads_with_identity:
            self._fill_padding()
            is_padded = False
        elif is_padded:
            lengths = [lanes.value(self.lengths[name]) for name in padded_sizes(operation)]
        own = {axis for axes in self.dimensions for axis in axes}
        pairs = zip(operation.takes, self.operands, strict=True)
        whole = [value for wanted, value in pairs if not wanted.has_columns]
        batch = [axis for axis in union([*whole, *lengths]) if axis not in own]
        others = [axis for axis in union(self.operands) if axis not in own and axis not in batch]

        transposed = False
        if operation.transposable and not is_padded:
            in_memory = [axis for axis in self.operands[0].axes if axis in own]
            if transposed := in_memory == self.dimensions[0][::-1]:
                self.dimensions[0] = in_memory

        def shape_of(array: ArrayType, axes: list[Axis]) -> tuple[int, ...]:
            return (*sizes(batch), *sizes(axes), *[volume(others)] * array.has_columns)

        nodes = [
            self._shaped(
                lanes.spread(value, [*batch, *axes, *others * wanted.has_columns]),
                shape_of(wanted, axes),
            )
            for wanted, value, axes in zip(
                operation.takes, self.operands, self.dimensions, strict=True
            )
        ]
        outputs = [(each, self._dimensions(each)) for each in operation.gives]
        types = tuple(
            ResultType(shape_of(*output), result.dtype.numpy)
            for output, result in zip(outputs, self.results, strict=True)
        )
        largest = max((each.shape for each in types), key=math.prod)
        if is_padded:
            nodes += [lanes.spread(each, batch) for each in lengths]
            call = lanes.graph.emit("padded_call", nodes, (operation.name, types), largest)
        else:
            if operation.factorisation:
                first = [*batch, *self.dimensions[0]]
                nodes[0] = lanes.emit(
                    "factorise", nodes[:1], (operation.factorisation,), first
                ).node
            call = lanes.graph.emit("call", nodes, (operation.name, types, transposed), largest)

        found = []
        for k, ((wanted, axes), result) in enumerate(zip(outputs, self.results, strict=True)):
            if wanted.has_columns:
                part = lanes.graph.emit("part", [call], (k,), types[k].shape, result.dtype)
                order = (*batch, *axes, *others)
                value = Value(self._shaped(part, sizes(order)), order)
            else:
                value = lanes.emit("part", [call], (k,), [*batch, *axes], result.dtype)
            found.append(replace(value, dimensions=(*axes, *self.columns * wanted.has_columns)))
        return found

    def _shaped(self, node: Node, shape: Sequence[int]) -> Node:
        return node if node.shape == tuple(shape) else self.lanes.reshaped(node, shape)
