"""Make nodes by their positional axes, and simplify each as it is made."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from chad.interp.vector.graph import Graph, Node
from chad.interp.vector.lanes import Affine, Axis
from chad.lang.ir import I64, DType
from chad.lang.ops.primitives import PRIMITIVES

Part = tuple[int, int, int]  # the start, the count and the step of a slice

_MOST_PATCHES = 8


class Builder(Graph):
    """A graph that looks through moves of data. At most a zero's sign may change."""

    def emit(
        self,
        op: str,
        arguments: Sequence[Node],
        attributes: tuple[Any, ...],
        shape: Sequence[int],
        dtype: DType | None = None,
    ) -> Node:
        shape, simpler = tuple(shape), None
        if op in ("copy", "reshape", "broadcast") and arguments[0].shape == shape:
            simpler = arguments[0]
        elif op == "reshape" and _only_reshapes(arguments[0]):
            simpler = self.reshaped(arguments[0].arguments[0], shape)
        elif op in ("row", "item"):
            indices = dict(zip(attributes[0], arguments[1:], strict=True))
            simpler = self._simpler_row(arguments[0], indices, shape)
        elif op == "slice" and len(arguments) == 1:
            axis, start, step = attributes
            simpler = self._slice_of_one_side(arguments[0], axis, start, step, shape)
        elif op == "update" and covers(attributes[0], shape):
            base, value = arguments[:2]
            adds = attributes[2] and not is_zero(base)
            simpler = self.apply("add", base, value) if adds else self.spread(value, shape)
        elif op == "update" and attributes[1:] == ((), True):
            simpler = self._without_padding(arguments[0], arguments[1], attributes[0])
        elif op == "map" and attributes[0] == "where":
            simpler = _already_masked(arguments, shape)
        return simpler or super().emit(op, arguments, attributes, shape, dtype)

    def _simpler_row(
        self, array: Node, indices: Mapping[int, Node], shape: tuple[int, ...]
    ) -> Node | None:
        """Read a row from where it was written, or return None if that is not known."""
        if (fill := fill_of(array)) is not None:
            return self.filled(fill, shape, array.dtype)
        if array.op == "align" and all(array.attributes[1]) and _is_patched(array.arguments[0]):
            order = array.attributes[0]
            row = self.row(array.arguments[0], {order[k]: index for k, index in indices.items()})
            rest = [each for k, each in enumerate(order) if k not in indices]
            return self.aligned(row, [rest.index(each) for each in sorted(rest)], len(rest))
        if not _is_patched(array):
            return None
        (base, value), (parts, _, adds) = array.arguments, array.attributes
        inside, tests = {}, []
        for axis, index in indices.items():
            (start, count, step), position = parts[axis], affine(index)
            if position is None or step != 1 or not position.is_below(array.shape[axis]):
                return None
            low, high = position.extent()
            if high < start or low >= start + count:
                return self.row(base, indices)
            inside[axis] = self.integer(position.plus(Affine(-start)))
            tests += [("greater_equal", index, start)] * (low < start)
            tests += [("less", index, start + count)] * (high >= start + count)
        is_moving = any(each.op != "constant" for each in inside.values())
        if is_moving and not (adds and _is_patched(array, on_fill=True)):
            return None  # to write the array once costs less than to write each row as it is read
        row = self.row(self.spread(value, [count for _, count, _ in parts]), inside)
        for primitive, index, limit in tests:
            holds = self.apply(primitive, index, self.scalar(limit, I64))
            row = self.apply("where", holds, row, self.scalar(-0.0, row.dtype))
        others = tuple(part for axis, part in enumerate(parts) if axis not in indices)
        return self.emit("update", [self.row(base, indices), row], (others, (), adds), shape)

    def _without_padding(self, base: Node, value: Node, parts: Sequence[Part]) -> Node | None:
        """Add only what was written into the value, if that is zero elsewhere, or return None."""
        order = range(len(value.shape))
        if value.op == "align" and all(value.attributes[1]):
            order, value = value.attributes[0], value.arguments[0]
        if value.op != "update" or value.attributes[1] or not is_zero(value.arguments[0]):
            return None
        if [value.shape[k] for k in order] != [count for _, count, _ in parts]:
            return None
        inner = (value.attributes[0][k] for k in order)
        both = tuple(
            (start + step * first, count, step * stride)
            for (start, _, step), (first, count, stride) in zip(parts, inner, strict=True)
        )
        term = self.aligned(value.arguments[1], np.argsort(order).tolist(), len(order))
        return self.emit("update", [base, term], (both, (), True), base.shape)

    def _slice_of_one_side(
        self, array: Node, axis: int, start: int, step: int, shape: tuple[int, ...]
    ) -> Node | None:
        """Slice the side that a `where` is known to choose there, or return None."""
        if (array.op, array.attributes) != ("map", ("where",)):
            return None
        test, *sides = array.arguments
        if test.op != "constant" or test.shape[axis:][:1] != (array.shape[axis],):
            return None
        chosen = test.value.take(range(start, start + shape[axis] * step, step), axis)
        if chosen.all() != chosen.any():
            return None
        side = self.spread(sides[not chosen.all()], array.shape)
        return self.sliced(side, axis, (start, shape[axis], step))

    def apply(self, primitive: str, *operands: Node) -> Node:
        shape = np.broadcast_shapes(*(each.shape for each in operands))
        dtype = PRIMITIVES[primitive].gives or operands[-1].dtype
        return self.emit("map", operands, (primitive,), shape, dtype)

    def integer(self, position: Affine) -> Node:
        """Return the node that computes an affine function of loops' counters."""
        total = self.scalar(position.constant, I64)
        for axis, step in position.terms.items():
            assert axis.counter
            term = axis.counter
            term = term if step == 1 else self.apply("multiply", term, self.scalar(step, I64))
            total = term if is_zero(total) else self.apply("add", total, term)
        return total

    def reshaped(self, node: Node, shape: Sequence[int]) -> Node:
        return self.emit("reshape", [node], (), shape)

    def aligned(self, node: Node, places: Sequence[int], rank: int) -> Node:
        """Move a node's axes to these places among `rank`, ready to broadcast over the others."""
        if not node.shape or list(places) == list(range(rank)):
            return node
        order = tuple(sorted(range(len(places)), key=places.__getitem__))
        sizes = dict(zip(places, node.shape, strict=True))
        attributes = (order, tuple(k in sizes for k in range(rank)))
        return self.emit("align", [node], attributes, [sizes.get(k, 1) for k in range(rank)])

    def spread(self, node: Node, shape: Sequence[int]) -> Node:
        return self.emit("broadcast", [node], (), shape)

    def filled(self, number: Any, shape: Sequence[int], dtype: DType) -> Node:
        return self.spread(self.scalar(number, dtype), shape)

    def blank(self, shape: Sequence[int], dtype: DType) -> Node:
        """Return an array whose elements will all be set before any is read."""
        return self.fresh("blank", (), (), shape, dtype)

    def stored(self, node: Node) -> Node:
        """Return the same array, which XLA must store in this layout. See `jax.fusion`."""
        return node if node.op == "constant" else self.emit("stored", [node], (), node.shape)

    def row(self, array: Node, indices: Mapping[int, Node]) -> Node:
        """Read an array at one index on each of some axes."""
        if not indices:
            return array
        axes = tuple(sorted(indices))
        shape = [size for axis, size in enumerate(array.shape) if axis not in indices]
        arguments = [array, *(indices[axis] for axis in axes)]
        return self.emit("row" if shape else "item", arguments, (axes,), shape)

    def sliced(self, array: Node, axis: int, part: Part) -> Node:
        start, count, step = part
        if part == (0, array.shape[axis], 1):
            return array
        shape = (*array.shape[:axis], count, *array.shape[axis + 1 :])
        return self.emit("slice", [array], (axis, start, step), shape)

    def with_row(self, array: Node, axis: int, position: Affine, row: Node) -> Node:
        """Return the array with one row of that axis replaced."""
        parts = [(0, size, 1) for size in array.shape]
        parts[axis] = (position.constant, 1, 1)
        offsets = [self.integer(position.moving())] if position.terms else []
        arguments = [array, self.reshaped(row, [count for _, count, _ in parts]), *offsets]
        attributes = (tuple(parts), (axis,) * len(offsets), False)
        return self.emit("update", arguments, attributes, array.shape)


def affine(node: Node) -> Affine | None:
    """Return an integer as a function of the counters of loops of known length, or else None."""
    if node.shape or node.dtype is not I64:
        return None
    if node.op == "constant":
        return Affine(int(node.value))
    if node.op == "parameter" and node.attributes:
        return Affine(0, {node.attributes[0]: 1})
    if node.op != "map" or node.attributes[0] not in ("add", "multiply"):
        return None
    # Following only sums and products with a constant keeps this linear in the graph's size.
    known, other = sorted(node.arguments, key=lambda each: each.op != "constant")
    if known.op != "constant" or (found := affine(other)) is None:
        return None
    number = int(known.value)
    return found.plus(Affine(number)) if node.attributes[0] == "add" else found.times(number)


def steps_of(loop: Node) -> Axis | None:
    """Return the axis that stands for a loop's counter in `affine`, if its length is known."""
    return next(iter(loop.attributes[1].parameters[0].attributes), None)


def covers(parts: Sequence[Part], shape: Sequence[int]) -> bool:
    """Tell whether these slices are the whole of an array."""
    return all(part == (0, size, 1) for part, size in zip(parts, shape, strict=True))


def fill_of(node: Node) -> Any:
    """Return the number that is known to be every element of a node, or else None."""
    while node.op in ("broadcast", "align", "reshape"):
        node = node.arguments[0]
    if node.op != "constant" or not node.size:
        return None
    bits = node.value.view(f"u{node.value.itemsize}")
    return node.value.flat[0] if (bits == bits.flat[0]).all() else None


def is_zero(node: Node) -> bool:
    fill = fill_of(node)
    return fill is not None and not any(fill.tobytes())


def _is_patched(array: Node, on_fill: bool = False) -> bool:
    """Tell whether an array comes from another by a few writes to fixed slices.

    In a loop that other must be a fill, since a read of an array's earlier version could make XLA
    copy it at every step.
    """
    on_fill = on_fill or array.depth > 0
    for count in range(_MOST_PATCHES + 1):
        if array.op != "update" or array.attributes[1]:
            return count > 0 and not (on_fill and fill_of(array) is None)
        array = array.arguments[0]
    return False


def _only_reshapes(node: Node) -> bool:
    order = node.attributes[0] if node.op == "align" else None
    return node.op == "reshape" or (order is not None and list(order) == sorted(order))


def _already_masked(operands: Sequence[Node], shape: tuple[int, ...]) -> Node | None:
    """Return the `pad` if a `where` only puts zeros into its padding, and else None."""
    test, a, b = operands
    for padded, other, chosen in ((a, b, True), (b, a, False)):
        if (padded.op, padded.shape, test.op) == ("pad", shape, "constant") and is_zero(other):
            axis, before = padded.attributes
            inside = range(before, before + padded.arguments[0].shape[axis])
            kept = test.value == chosen
            if (kept.take(inside, axis) if kept.shape[axis:][:1] > (1,) else kept).all():
                return padded
    return None
