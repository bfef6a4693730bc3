"""Vectorise a function: turn its loops, at known sizes, into the whole-array IR of `graph`.

Every `for` becomes an axis and every branch a mask, so no Python loop runs over elements. For
example, `for i < n { sin(x[i]) }` becomes one `sin` of the whole of `x`. Since the sizes are known,
all arithmetic on sizes and loop indices is done here, once.

Note [Capacities]
An array's axis may be longer than the length that the IR gives it, with padding at the end.
A length that varies between lanes gets the greatest of its values. One that depends on data gets
a capacity that the caller chooses, and a check that reports `Overflow` if that is too small.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from chad.interp.failures import failure_of
from chad.interp.rounding import rounded_products
from chad.interp.vector import array_forms, calls, loops, sequential, updates
from chad.interp.vector.graph import Node, Region
from chad.interp.vector.lanes import Affine, Axis, Lanes, Scalar, Value, sizes, union
from chad.interp.vector.reading import read
from chad.interp.vector.writing import Accumulator, Write
from chad.lang import ir
from chad.lang.frozen import frozen
from chad.lang.ir import BOOL, I64, Atom, Statement
from chad.lang.ir.ownership import Ownership

_FIRST_CAPACITY = 8  # used only in the outer loops, since nested capacities multiply


@frozen
class Overflow:
    """What a check reports when a capacity is too small. Its one detail is the size needed."""

    key: Hashable


@dataclass
class Choices:
    """The decisions that a `Plan` makes for one run of the vectoriser."""

    careful: bool  # see Note [Optimism] in `graph`
    columns_first: bool  # see `reading.read`
    fuses: bool  # see `Lanes`
    most_windows: float
    capacities: dict[Hashable, int]
    split: frozenset[int]  # the lengths of the axes that are split over devices
    chunks: dict[Statement, int] = field(default_factory=dict)  # each chunked loop's chunk size


class _CertainFailureError(Exception):
    """A check fails whatever the data, so nothing after it needs to be lowered."""


class Vectoriser:
    """Lowers the statements of one function, at known sizes, into a graph.

    `masks` holds the conditions that are in force, outermost first. A lane is live if all hold.
    """

    def __init__(self, choices: Choices, ownership: Ownership) -> None:
        self.choices = choices
        self.ownership = ownership
        self.lanes = Lanes(choices.careful, choices.fuses, choices.most_windows, choices.split)
        self.rounded: set[Atom] = set()
        self.values: dict[Atom, Scalar] = {}
        self.accumulators: dict[Atom, Accumulator] = {}
        self.masks: list[Value] = []
        # One entry for each flattened loop that is open; see `loops.lower_flattened`. It maps each
        # axis that was replaced to the index on that axis of every flat position.
        self.moves: list[dict[Axis, Value]] = []
        # The conditions under which the current code runs at all. Only checks need them: a check
        # that a `repeat` does not change is lifted out of it, though the loop may take no step.
        self.guards: list[Value] = []
        self.keeping: dict[Atom, int] = {}  # see Note [Keeping] in `sequential`
        self.state_lanes: dict[Hashable, set[int]] = {}
        self.limits: dict[Node, int] = {}  # upper bounds of integers that are not affine
        self.notes: dict[Statement, str] = {}  # for `--explain`
        self.kept: dict[Statement, int] = {}  # the most elements that outlive each loop

    def function(
        self, function: ir.Function, shapes: Sequence[Sequence[int]], known: Mapping[int, int]
    ) -> Region:
        """Return the graph of a function. Its results come first, and then all their lengths.

        `known` maps the position of each static parameter to its value.
        """
        lanes, self.rounded = self.lanes, rounded_products(function.body)
        for position, (parameter, shape) in enumerate(
            zip(function.parameters, shapes, strict=True)
        ):
            axes = tuple(Axis(size, depth) for depth, size in enumerate(shape))
            if position in known:
                self.bind(parameter, lanes.number(known[position], parameter.dtype))
            else:
                self.bind(
                    parameter,
                    Value(
                        lanes.graph.fresh("input", (), (position,), shape, parameter.dtype),
                        axes,
                        axes,
                    ),
                )
            self.values.update(zip(parameter.shape, map(Affine, shape), strict=True))
        try:
            results = [lanes.value(each) for each in self.block(function.body)]
        except _CertainFailureError:
            return lanes.graph.schedule([])
        lengths = [
            self.value(size).node for result in function.body.results for size in result.shape
        ]
        return lanes.graph.schedule(
            [*(lanes.spread(each, each.dimensions) for each in results), *lengths]
        )

    # Values

    def bind(self, variable: ir.Var, value: Scalar) -> None:
        is_known = isinstance(value, Value) and value.node.op == "constant" and not value.axes
        if is_known and isinstance(value, Value) and value.dtype is I64 and not variable.shape:
            value = Affine(int(value.node.value))
        self.values[variable] = value

    def get(self, atom: Atom) -> Scalar:
        """Return the lowered value of an atom, which stays an `Affine` if it is one."""
        if isinstance(atom, ir.Const):
            return (
                Affine(atom.value)
                if atom.dtype is I64
                else self.lanes.number(atom.value, atom.dtype)
            )
        return self.moved(self.values[atom])

    def moved(self, scalar: Scalar, indices: Mapping[Axis, Scalar] | None = None) -> Scalar:
        """Express a value in the lanes that are open, and read it at `indices` in the same step.

        The lanes differ from the value's own inside a flattened loop; see `moves`.
        """
        places: dict[Axis, Scalar] = {}
        for move in reversed(self.moves):
            places |= {lane: self.read(place, places) for lane, place in move.items()}
        if not indices and places.keys().isdisjoint(
            scalar.axes if isinstance(scalar, Value) else scalar.terms
        ):
            return scalar
        value = self.lanes.value(scalar)
        dimensions = tuple(axis for axis in value.dimensions if axis not in (indices or ()))
        return replace(self.read(value, {**places, **(indices or {})}), dimensions=dimensions)

    def read(self, value: Value, indices: Mapping[Axis, Scalar]) -> Value:
        return read(self.lanes, value, indices, self.choices.columns_first)

    def value(self, atom: Atom) -> Value:
        return self.lanes.value(self.get(atom))

    def new_axis(self, size: int, loop: Statement | None = None, inner: int = 0) -> Axis:
        return Axis(size, len(self.lanes.open) + inner, loop)

    # Checks and masks

    def check(self, failed: Value, report: object, details: Sequence[Scalar] = ()) -> None:
        """Add a check that stops the run with `report` if `failed` holds in any live lane."""
        lanes = self.lanes
        if failed.known() is not False:
            failed = lanes.all_of([*self.guards, *self.masks, failed])
        if failed.known() is False:
            return
        values = [failed, *map(lanes.value, details)]
        failed_node, *shown = (lanes.aligned(each, union(values)) for each in values)
        lanes.graph.check(failed_node, report, shown)
        if failed.node.op == "constant" and not lanes.repeats:
            raise _CertainFailureError

    def check_indices(
        self, statement: Statement, indices: Sequence[Scalar], shape: Sequence[Atom]
    ) -> None:
        """Check a statement's indices against the shape, unless they are known to be in bounds."""
        lanes = self.lanes
        for index, size in zip(indices, shape if statement.can_fail else (), strict=False):
            length = self.length(size)
            if isinstance(index, Affine) and isinstance(length, Affine):
                room = length.plus(index.times(-1))
                if index.extent()[0] >= 0 and room.extent()[0] > 0:
                    continue
            outside = lanes.apply(
                "logical_or",
                lanes.apply("less", index, Affine(0)),
                lanes.apply("greater_equal", index, length),
            )
            self.check(outside, failure_of(statement), (index, length))

    @contextmanager
    def masked(self, mask: Value) -> Iterator[None]:
        self.masks.append(mask)
        yield
        self.masks.pop()

    @contextmanager
    def guarded(self, runs: Value) -> Iterator[None]:
        self.guards.append(runs)
        yield
        self.guards.pop()

    def kept_from(self, version: Atom) -> int:
        """Return the position of the first mask that the write of this array must obey.

        See Note [Keeping] in `sequential`.
        """
        return self.keeping.get(version, len(self.masks))

    def keep(self, block: ir.Block, position: int, origin: Atom | None, level: int) -> bool:
        """Tell whether a block's result is `origin` updated in place. If so, mask its writes.

        They then obey the masks from position `level` on. See Note [Keeping] in `sequential`.
        """
        thread = self.ownership.thread(block, position)
        if in_place := thread[-1:] == [origin]:
            self.keeping.update(dict.fromkeys(thread[:-1], level))
        return in_place

    @contextmanager
    def unmasked(self) -> Iterator[None]:
        """Lift the masks, for code that dead lanes cannot reach.

        Each mask is replaced by `true`, since accumulators refer to masks by position.
        """
        outer, self.masks = self.masks, [self.lanes.number(True, BOOL)] * len(self.masks)
        yield
        self.masks = outer

    # Sizes

    def length(self, size: Atom) -> Scalar:
        """Return the length of an axis of this size, which is never negative."""
        return self.apply("max", self.get(size), Affine(0))

    def capacity(self, length: Scalar, key: Hashable) -> int:
        """Return how long an axis must be to hold `length` elements. See Note [Capacities].

        `key` identifies the capacity, so that a later run can be given a larger one.
        """
        lanes = self.lanes
        if isinstance(length, Affine):
            return max(length.extent()[1], 0)
        if length.node in self.limits:
            return max(self.limits[length.node], 0)
        masks = [
            mask
            for mask in (*self.guards, *self.masks)
            if length.node.op != "constant" or mask.node.op == "constant"
        ]
        live = lanes.apply("where", lanes.all_of(masks), length, Affine(0))
        if live.node.op == "constant":
            return int(live.node.value.max(initial=0))
        needed = lanes.reduced("max", live)
        capacity = self.choices.capacities.get(key, _FIRST_CAPACITY if len(lanes.open) < 3 else 1)
        lanes.graph.check(
            lanes.apply("greater", needed, Affine(capacity)).node, Overflow(key), [needed.node]
        )
        return capacity

    def within(self, index: Affine, length: Scalar) -> Value:
        """Return the mask `index < length`, which marks the positions that are not padding."""
        return self.lanes.value(self.apply("less", index, length))

    def axes_for(self, shape: Sequence[Atom]) -> tuple[Axis, ...]:
        """Return new axes that have room for an array of this shape."""
        return tuple(
            self.new_axis(self.capacity(self.get(size), size), inner=k)
            for k, size in enumerate(shape)
        )

    def zeros(self, result: ir.Var) -> Value:
        return replace(self.lanes.number(0, result.dtype), dimensions=self.axes_for(result.shape))

    # Statements

    def block(self, block: ir.Block) -> list[Scalar]:
        for statement in block.statements:
            for result, value in zip(statement.results, self.statement(statement), strict=False):
                self.bind(result, value)
        return [self.get(result) for result in block.results]

    def statement(self, statement: Statement) -> Sequence[Scalar]:
        lanes, op = self.lanes, statement.op
        match op:
            case ir.Apply():
                return [self.primitive(statement, op)]
            case ir.Index():
                array, indices = (
                    lanes.value(self.values[op.array]),
                    [self.get(each) for each in op.indices],
                )
                self.check_indices(statement, indices, op.array.shape)
                return [self.moved(array, dict(zip(array.dimensions, indices, strict=False)))]
            case ir.For():
                return loops.lower(self, statement, op)
            case ir.If():
                return self.branch(statement, op)
            case ir.Loop():
                return sequential.lower(self, statement, op)
            case ir.Update():
                return updates.lower(self, statement, op)
            case ir.Call():
                return calls.lower(self, statement.results, op)
            case ir.Fill():
                return [replace(self.value(op.value), dimensions=self.axes_for(op.shape))]
            case ir.Stack():
                return [array_forms.stack(self, [self.value(each) for each in op.elements])]
            case ir.Reshape():
                return [array_forms.reshape(self, statement, op)]
            case ir.Sweep():
                return [array_forms.sweep(self, statement, op)]
            case ir.Open():
                start = self.value(op.start)
                first = None if start.equals(0) else Value(start.node, start.axes)
                level = self.kept_from(statement.results[0])
                opened = Accumulator(start.dtype, start.dimensions, tuple(lanes.open), level, first)
                self.accumulators[statement.results[0]] = opened
            case ir.Add():
                self.add(statement, op)
            case ir.Close():
                return [self.accumulators.pop(op.accumulator).result(lanes)]
            case ir.Assert():
                failed = lanes.apply("logical_not", self.get(op.condition))
                self.check(failed, failure_of(statement), [self.get(each) for each in op.details])
        return []

    def primitive(self, statement: Statement, op: ir.Apply) -> Scalar:
        lanes, operands = self.lanes, [self.get(each) for each in op.arguments]
        if statement.can_fail:
            dtype = op.arguments[1].dtype
            failed = lanes.apply(
                "less" if op.primitive == "power" else "equal", operands[1], lanes.number(0, dtype)
            )
            self.check(failed, failure_of(statement))
            operands[1] = lanes.apply("where", failed, lanes.number(1, dtype), operands[1])
        result = self.apply(op.primitive, *operands)
        if statement.results[0] in self.rounded and isinstance(result, Value):
            lanes.graph.rounded.add(result.node)
        if op.primitive == "i64" and isinstance(result, Value) and not result.axes:
            if result.node.op == "constant":  # such as a size that was rounded from a root
                return Affine(int(result.node.value))
        return result

    def apply(self, primitive: str, *operands: Scalar) -> Scalar:
        """Apply a primitive. The result stays an `Affine` where it can."""
        affine = [each for each in operands if isinstance(each, Affine)]
        result = _affine(self.lanes, primitive, affine) if len(affine) == len(operands) else None
        if result is None:
            result = self.lanes.apply(primitive, *operands)
            if primitive in ("min", "max") and len(affine) == 2:
                extreme = min if primitive == "min" else max
                self.limits[result.node] = extreme(each.extent()[1] for each in affine)
            elif primitive == "min" or (primitive == "where" and len(affine) == 2):
                most = max((each.extent()[1] for each in affine), default=_FIRST_CAPACITY)
                if most < _FIRST_CAPACITY:  # a larger limit may be far above what the data needs
                    self.limits[result.node] = most
        return result

    def branch(self, statement: Statement, op: ir.If) -> Sequence[Scalar]:
        """Lower both sides of an `If` under masks, and choose each result with `where`."""
        lanes, test = self.lanes, self.value(op.condition)
        origins = [self.ownership.origin(result) for result in statement.results]
        for block in ir.blocks(op):
            for position, result in enumerate(statement.results):
                self.keep(block, position, origins[position], self.kept_from(result))
        if (known := test.known()) is not None:
            return self.block(op.then if known else op.otherwise)
        sides = []
        for mask, block in ((test, op.then), (lanes.apply("logical_not", test), op.otherwise)):
            with self.masked(mask):
                sides.append([lanes.value(each) for each in self.block(block)])
            # For an array that is updated in place, the second side writes into the first's result.
            self.values.update((a, b) for a, b in zip(origins, sides[-1], strict=True) if a)
        results = []
        for origin, pair in zip(origins, zip(*sides, strict=True), strict=True):
            dimensions, values = self.side_by_side(pair)
            chosen = values[1] if origin else lanes.apply("where", test, *values)
            results.append(replace(chosen, dimensions=dimensions))
        return results

    def side_by_side(self, arrays: Sequence[Value]) -> tuple[tuple[Axis, ...], list[Value]]:
        """Move arrays of one shape onto common axes. Return those axes and the arrays."""
        columns = zip(*(each.dimensions for each in arrays), strict=True)
        dimensions = tuple(
            self.new_axis(max(sizes(column)), inner=k + 1) for k, column in enumerate(columns)
        )
        return dimensions, [self.lanes.fitted(each, dimensions) for each in arrays]

    def add(self, statement: Statement, op: ir.Add) -> None:
        target, indices = self.accumulators[op.accumulator], [self.get(each) for each in op.indices]
        self.check_indices(statement, indices, op.accumulator.shape)
        value = self.lanes.fitted(self.value(op.value), target.dimensions[len(indices) :])
        self.add_to(target, dict(zip(target.dimensions, indices, strict=False)), value)

    def add_to(self, target: Accumulator, indices: dict[Axis, Scalar], value: Value) -> None:
        """Add a value to an accumulator at these indices, from every live lane."""
        lanes = self.lanes
        replaced = [lane for lane in target.lanes if lane not in lanes.open]
        indices |= {lane: self.moved(Affine(0, {lane: 1})) for lane in replaced}
        inner = [lane for lane in lanes.open if lane not in target.lanes]
        masks = [mask for mask in self.masks[target.masks :] if mask.known() is not True]
        in_bounds = all(mask.known() for mask in self.masks)
        Write(lanes, target, inner, masks, self.choices.columns_first, in_bounds).add(
            indices, value
        )


def _affine(lanes: Lanes, primitive: str, operands: list[Affine]) -> Scalar | None:
    """Apply a primitive to affine integers. Return None unless the result is affine or constant."""
    a, b = operands[0], operands[-1]
    gap = b.plus(a.times(-1))
    low, high = gap.extent()
    result: Affine | None = None
    match primitive:
        case "add" | "add_terms":
            result = a.plus(b)
        case "subtract":
            result = gap.times(-1)
        case "negative":
            result = a.times(-1)
        case "multiply" | "product" if not (a.terms and b.terms):
            result = a.times(b.constant) if a.terms else b.times(a.constant)
        case "max" | "min" if low >= 0 or high <= 0:
            result = b if (low >= 0) == (primitive == "max") else a
        case "less" | "greater_equal" if low > 0 or high <= 0:
            return lanes.number((low > 0) == (primitive == "less"), BOOL)
        case "less_equal" | "greater" if low >= 0 or high < 0:
            return lanes.number((low >= 0) == (primitive == "less_equal"), BOOL)
    # A larger value might overflow, so it is left to array arithmetic, which wraps as it should.
    return result if result and max(map(abs, result.extent())) < 1 << 62 else None
