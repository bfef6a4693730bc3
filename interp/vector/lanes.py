"""The values of a vectorised program, which are arrays with named axes, and their arithmetic.

Each enclosing `for` is an axis, and so is each axis of an IR array. The iterations of those loops
run side by side, and are called lanes; in the code a `lane` is also the axis of such a loop. A lane
is dead if a branch or padding masks it out.

A value has only the axes that it depends on, and is never broadcast over the others. Making an
array of a loop's results, or reading an array at a loop's index, just renames an axis.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import field, replace

from chad.interp.vector.graph import Graph, Node
from chad.lang import ir
from chad.lang.frozen import frozen
from chad.lang.ir import I64, DType
from chad.lang.ops.primitives import PRIMITIVES

SHORT = 16  # an innermost axis no longer than this leaves vector loops mostly idle


@frozen(eq=False)
class Axis:
    """A named axis. Axes are compared by identity, so two of one size are still different."""

    size: int
    depth: int = 0  # inner loops have greater depths, and by default come later in memory
    loop: ir.Statement | None = field(default=None, repr=False)
    # If this is set, the "axis" is a single integer below `size`, such as the step of a `repeat`.
    counter: Node | None = None


@frozen
class Value:
    """A node of the graph, with a name for each of its axes.

    It is the same all along any axis that is not in `axes`, even one of its `dimensions`.
    """

    node: Node
    axes: tuple[Axis, ...] = ()  # the axes of the node, in order
    dimensions: tuple[Axis, ...] = ()  # the axes of the IR array, or none for an IR scalar

    @property
    def dtype(self) -> DType:
        return self.node.dtype

    def renamed(self, names: Mapping[Axis, Axis]) -> Value:
        return Value(self.node, tuple(names.get(axis, axis) for axis in self.axes))

    def known(self) -> bool | None:
        """Return the value of a boolean that is the same constant everywhere, or else None."""
        if self.node.op == "constant" and self.node.value.all() == self.node.value.any():
            return bool(self.node.value.all())
        return None

    def equals(self, number: float) -> bool:
        """Tell whether the value is this constant scalar."""
        return self.node.op == "constant" and not self.axes and bool(self.node.value == number)


@frozen
class Affine:
    """An integer that is a constant plus multiples of loop indices, such as `2 * i + j + 1`.

    Reading an array at such an index gives a view, and needs no gather.
    """

    constant: int
    terms: Mapping[Axis, int] = field(default_factory=dict)

    def plus(self, other: Affine) -> Affine:
        terms = {
            axis: self.terms.get(axis, 0) + other.terms.get(axis, 0)
            for axis in (*self.terms, *other.terms)
        }
        return Affine(
            self.constant + other.constant, {axis: step for axis, step in terms.items() if step}
        )

    def times(self, factor: int) -> Affine:
        return Affine(
            self.constant * factor,
            {axis: step * factor for axis, step in self.terms.items() if factor},
        )

    def extent(self) -> tuple[int, int]:
        """Return the least and the greatest value."""
        spans = [step * (axis.size - 1) for axis, step in self.terms.items()]
        return self.constant + sum(min(span, 0) for span in spans), self.constant + sum(
            max(span, 0) for span in spans
        )

    def is_below(self, size: int) -> bool:
        """Tell whether the integer is always a valid index into an axis of that size."""
        low, high = self.extent()
        return low >= 0 and high < size

    def lanes(self) -> dict[Axis, int]:
        """Return the terms that differ between lanes, which are those that are not counters."""
        return {axis: step for axis, step in self.terms.items() if not axis.counter}

    def moving(self) -> Affine:
        """Return the part that changes from one step of a `repeat` to the next."""
        return Affine(0, {axis: step for axis, step in self.terms.items() if axis.counter})


Scalar = Value | Affine


def lanes_of(index: Scalar) -> set[Axis]:
    """Return the axes along which an index varies."""
    return set(index.axes if isinstance(index, Value) else index.lanes())


def sizes(axes: Iterable[Axis]) -> list[int]:
    return [axis.size for axis in axes]


def volume(axes: Iterable[Axis]) -> int:
    return math.prod(sizes(axes))


def union(values: Iterable[Value]) -> list[Axis]:
    """Return every axis of these values once, in order of first appearance."""
    return list(dict.fromkeys(axis for value in values for axis in value.axes))


def natural_order(axes: Iterable[Axis]) -> tuple[Axis, ...]:
    """Order axes for memory: as the loops nest, but the longest last if the innermost is short."""
    order = sorted(axes, key=lambda axis: axis.depth)
    if order and order[-1].size <= SHORT:
        longest = max(order, key=lambda axis: axis.size)
        if longest.size > 2 * SHORT:
            order.remove(longest)
            order.append(longest)
    return tuple(order)


@frozen
class Elementwise:
    """How an elementwise node was made.

    Each operand is given as its node, and the positions of its axes among those of the result.
    """

    primitive: str
    operands: tuple[tuple[Node, tuple[int, ...]], ...]


class Lanes:
    """Emits operations on values with named axes into a `Graph`, and lines up their axes."""

    def __init__(
        self, careful: bool, fuses: bool, most_windows: float, split: frozenset[int]
    ) -> None:
        self.fuses = fuses  # True if slices and pads cost nothing, since they fuse with their users
        # Windows with more elements than this are best left to the back end's convolution.
        self.most_windows = most_windows
        self.split = split  # the lengths of the axes that are split over devices
        self.graph = Graph()
        self.careful = careful
        self.open: list[Axis] = []  # the loops being vectorised, outermost first
        self.repeats = 0  # the number of `repeat`s that are open
        self.elementwise: dict[Node, Elementwise] = {}
        # The inflated nodes: products that are larger than their factors, and what is made of
        # those. A sum looks through them, so that they need not be stored.
        self.inflated: set[Node] = set()
        # Maps each node to the open loops that it has an axis for, which could run in chunks.
        self.spans: dict[Node, list[tuple[Axis, ...]]] = {}

    def emit(
        self,
        op: str,
        arguments: Sequence[Node],
        attributes: tuple[object, ...],
        axes: Sequence[Axis],
        dtype: DType | None = None,
    ) -> Value:
        node = self.graph.emit(op, arguments, attributes, sizes(axes), dtype)
        self.spans.setdefault(node, []).append(tuple(axis for axis in self.open if axis in axes))
        return Value(node, tuple(axes))

    def is_split(self, axes: Iterable[Axis]) -> bool:
        return any(axis.size in self.split for axis in axes)

    def number(self, value: object, dtype: DType) -> Value:
        return Value(self.graph.scalar(value, dtype))

    def value(self, scalar: Scalar) -> Value:
        """Return a scalar as a `Value`, by computing it if it is an `Affine`."""
        if isinstance(scalar, Value):
            return scalar
        total = self.number(scalar.constant, I64)
        for axis, step in sorted(
            scalar.terms.items(), key=lambda term: (not term[0].counter, term[0].depth)
        ):
            term = Value(axis.counter) if axis.counter else self.emit("iota", (), (), [axis], I64)
            term = term if step == 1 else self.apply("multiply", term, self.number(step, I64))
            total = term if total.equals(0) else self.apply("add", total, term)
        return total

    def apply(self, primitive: str, *operands: Scalar) -> Value:
        """Apply a primitive to each element. The result has every axis that an operand has."""
        values = [self.value(each) for each in operands]
        if primitive == "power" and values[1].equals(2):
            primitive, values = "multiply", [values[0], values[0]]
        risky = (
            primitive == "scale"
            and not self.careful
            and any(each.node.op != "constant" for each in values)
        )
        if risky or primitive in ("product", "add_terms"):
            primitive = "add" if primitive == "add_terms" else "multiply"
        if shortcut := _shortcut(primitive, values):
            return Value(shortcut.node, shortcut.axes)
        order = _layout(values)
        values = [self._transpose_product(each, order) for each in values]
        dtype = PRIMITIVES[primitive].gives or values[-1].dtype
        result = self.emit(
            "map", [self._operand(each, order) for each in values], (primitive,), order, dtype
        )
        node = result.node
        if node.op == "map":
            self.elementwise[node] = Elementwise(
                primitive, tuple((each.node, tuple(map(order.index, each.axes))) for each in values)
            )
            self.graph.risky.update([node] * risky)
            self.inflated.update([node] * self._inflates(primitive, values, len(order)))
        return result

    def _inflates(self, primitive: str, operands: list[Value], rank: int) -> bool:
        """Tell whether the result of this operation belongs in `inflated`."""
        whole = [each for each in operands if len(each.axes) == rank]
        if primitive == "where":
            if self.careful:
                return False
            if not whole and any(each.equals(0) for each in operands[1:]):
                return True
        elif primitive == "multiply" and not whole:
            return True
        elif primitive not in ("multiply", "add", "subtract", "negative", "divide"):
            return False
        return any(
            each.node in self.inflated for each in operands[: 1 if primitive == "divide" else 3]
        )

    def made_from(self, value: Value) -> tuple[str, list[Value]]:
        """Return the primitive and the operands that made a value, or `("", [])` if none did."""
        made = self.elementwise.get(value.node)
        if made is None:
            return "", []
        return made.primitive, [
            Value(node, tuple(value.axes[k] for k in places)) for node, places in made.operands
        ]

    def _operand(self, value: Value, order: tuple[Axis, ...]) -> Node:
        """Return the node of an operand, ready to broadcast over the axes `order`."""
        own = tuple(axis for axis in order if axis in value.axes)
        if (
            own
            and own[-1] is order[-1]
            and own[-1] is not value.axes[-1]
            and 4 * volume(own) <= volume(order)
        ):
            # This operand is read many times over, so it pays to make its innermost axis
            # contiguous.
            value = self.emit("copy", [self.aligned(value, own)], (), own)
        return self.aligned(value, order) if own else value.node

    def _transpose_product(self, value: Value, order: Sequence[Axis]) -> Value:
        """Have a matrix product give its axes in `order`, if swapping its operands does that.

        That costs nothing, and saves a transposition. Any other value is returned as it is.
        """
        node = value.node
        if node.op != "contract" or len(order) != len(value.axes) or tuple(order) == value.axes:
            return value
        left, right, blocked = node.attributes
        kept = range(len(order))
        turned = sorted(kept, key=lambda k: (k not in right or k not in left, k not in right))
        if not blocked or [value.axes[k] for k in turned] != list(order):
            return value
        right, left = (
            tuple(turned.index(k) if k in kept else k for k in each) for each in (right, left)
        )
        result = self.emit("contract", node.arguments[::-1], (right, left, blocked), order)
        self.graph.risky.update([result.node] * (node in self.graph.risky))
        return result

    def aligned(self, value: Value, order: Sequence[Axis]) -> Node:
        """Return the node with its axes in that order, and an axis of size 1 for each it lacks."""
        if value.axes == tuple(order):
            return value.node
        node, axes = value.node, value.axes
        if node.op == "align" and all(node.attributes[1]):
            node, axes = (
                node.arguments[0],
                tuple(axes[node.attributes[0].index(k)] for k in range(len(axes))),
            )
            if axes == tuple(order):
                return node
        permutation = tuple(axes.index(axis) for axis in order if axis in axes)
        present = tuple(axis in axes for axis in order)
        shape = [axis.size if axis in axes else 1 for axis in order]
        return self.graph.emit("align", [node], (permutation, present), shape)

    def spread(self, value: Value, order: Sequence[Axis]) -> Node:
        """Return the node with exactly those axes, broadcast along each that it lacks."""
        value = self._transpose_product(value, order) if set(order) == set(value.axes) else value
        node = self.aligned(value, order) if value.axes else value.node
        return (
            node
            if list(node.shape) == sizes(order)
            else self.graph.emit("broadcast", [node], (), sizes(order))
        )

    def reshaped(self, node: Node, shape: Sequence[int]) -> Node:
        source = node.arguments[0] if node.op == "reshape" else node
        return (
            source
            if source.shape == tuple(shape)
            else self.graph.emit("reshape", [source], (), shape)
        )

    def padded(self, value: Value, axis: Axis, before: int, after: int) -> tuple[Value, Axis]:
        """Pad one axis with zeros. Return the padded value and its new, longer axis."""
        longer = replace(axis, size=before + axis.size + after)
        result = value.renamed({axis: longer})
        return self.emit("pad", [value.node], (value.axes.index(axis), before), result.axes), longer

    def sliced(
        self,
        value: Value,
        axis: Axis,
        onto: Axis,
        start: int = 0,
        step: int = 1,
        offset: Node | None = None,
    ) -> Value:
        """Slice `axis` to the axis `onto`, whose position k reads position `start + step * k`.

        `offset` is a scalar that is added to the start at run time.
        """
        result = value.renamed({axis: onto})
        if axis not in value.axes or (start, step, offset, onto.size) == (0, 1, None, axis.size):
            return result
        arguments = [value.node, *([offset] if offset else [])]
        return self.emit("slice", arguments, (value.axes.index(axis), start, step), result.axes)

    def fitted(self, array: Value, dimensions: Sequence[Axis]) -> Value:
        """Move an array onto other axes, which have the same lengths but may differ in padding."""
        staged = [replace(axis) for axis in array.dimensions]  # the old and new names may overlap
        value = array.renamed(dict(zip(array.dimensions, staged, strict=True)))
        for axis, target in zip(staged, dimensions, strict=True):
            if axis in value.axes and axis.size < target.size:
                value, axis = self.padded(value, axis, 0, target.size - axis.size)
            value = self.sliced(value, axis, target)
        return value

    def reduced(self, kind: str, value: Value) -> Value:
        """Reduce a value over all its axes, with a sweep such as `max` or `any`."""
        if not value.axes:
            return value
        return self.emit("sweep", [self.reshaped(value.node, [value.node.size])], (kind, 0), ())

    def clamped(self, index: Scalar, size: int) -> Scalar:
        """Clamp an index that is the same in every lane to below `size`, and make it affine.

        An index that varies between lanes is returned as it is.
        """
        if lanes_of(index) or (isinstance(index, Affine) and index.is_below(size)):
            return index
        inside = self.apply("min", self.apply("max", index, Affine(0)), Affine(size - 1)).node
        if inside.op == "constant":
            return Affine(int(inside.value))
        return Affine(0, {Axis(size, counter=inside): 1})

    def all_of(self, masks: Iterable[Value]) -> Value:
        total = self.number(True, ir.BOOL)
        for mask in masks:
            total = self.apply("logical_and", total, mask)
        return total


def _shortcut(primitive: str, values: list[Value]) -> Value | None:
    """Return an operand that is already the result, as for `1 * x`, or else None.

    The simplifier could not find these, since they may depend on the sizes.
    """
    if primitive == "stop_gradient" or primitive == values[0].dtype.value:
        return values[0]
    if primitive == "where":
        known = values[0].known()
        return None if known is None else values[2 - known]
    if primitive in ("logical_and", "logical_or"):
        for one, other in (values, values[::-1]):
            if (known := one.known()) is not None:
                return other if known == (primitive == "logical_and") else one
    if primitive == "multiply":
        return next((other for one, other in (values, values[::-1]) if one.equals(1)), None)
    return None


def _layout(operands: Sequence[Value]) -> tuple[Axis, ...]:
    """Choose the order of axes for an elementwise result.

    It follows an operand that has every axis, if there is one, since transposed reads are slow.
    """
    axes = union(operands)
    whole = [each for each in operands if len(each.axes) == len(axes)]
    if not whole:
        return natural_order(axes)
    return min(whole, key=lambda each: each.node.op == "contract").axes
