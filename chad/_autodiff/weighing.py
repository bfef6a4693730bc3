"""Tell whether an array may be far larger than the work that a step of its loop is sure to do.

To save such an array at each step would cost steps times size, where the function does not.
The answer only chooses between two right ways to save it, so it may err to either side.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from math import prod

from chad.lang import ir
from chad.lang.frozen import frozen
from chad.lang.ir import Atom, Block, Statement
from chad.lang.ir.builder import Builder
from chad.lang.ir.caching import cached
from chad.lang.ops.primitives import PRIMITIVES

_SLACK = 16  # elements that may be saved for each unit of work
_LEAST_WORK = 4  # of any step


@frozen
class _Order:
    """An order of magnitude: a number times some unknown sizes."""

    factor: float = 1
    unknowns: tuple[Atom, ...] = ()

    def covers(self, size: _Order) -> bool:
        missing = Counter(size.unknowns) - Counter(self.unknowns)
        return not missing and size.factor <= _SLACK * self.factor


def _product(orders: Iterable[_Order]) -> _Order:
    given = list(orders)
    unknowns = (unknown for each in given for unknown in each.unknowns)
    return _Order(prod(each.factor for each in given), tuple(unknowns))


def is_arithmetic(statement: Statement) -> bool:
    """Tell whether a statement has no costly function in it, so that memory sets its speed."""
    op = statement.op
    if isinstance(op, ir.Apply):
        is_fixed_power = op.primitive == "power" and isinstance(op.arguments[1], ir.Const)
        return is_fixed_power or not PRIMITIVES[op.primitive].costly
    return not isinstance(op, ir.Call) and all(map(is_arithmetic, statement.children()))


class Scales:
    """Weighs the arrays of one function against its statements. It does no work until asked."""

    def __init__(self, body: Block, builder: Builder, values: Mapping[Atom, Atom]) -> None:
        """The builder has made the body's free variables, or else their `values`."""
        self._body, self._builder, self._values = body, builder, values

    def outweighs_step(self, array: Atom, statement: Statement) -> bool:
        """Tell whether the array outweighs a step of the `Loop` around the statement that runs it.

        The work in the statement's branches, or in any other, does not count.
        """
        size, work = self._size(array), [_Order(_LEAST_WORK)]
        inner: Statement | None = statement
        while inner:
            block, inner = self._places[inner]
            work += (each for own in block.statements for each in self._work(own))
            if inner and isinstance(inner.op, ir.Loop):
                return not any(each.covers(size) for each in work)
        return False

    def outweighs(self, array: Atom, statement: Statement) -> bool:
        """Tell whether the array outweighs the work of the statement itself."""
        size = self._size(array)
        return not any(each.covers(size) for each in self._work(statement))

    def matches(self, array: Atom, statement: Statement) -> bool:
        """Tell whether the array is about as large as all the work that the statement must do."""
        return all(map(self._size(array).covers, self._work(statement)))

    def is_most_of(self, part: Atom, array: Atom) -> bool:
        """Tell whether one array has at least about half the elements of another."""
        own, whole = self._size(part), self._size(array)
        return own.covers(whole) and whole.factor <= 2 * own.factor

    def _work(self, statement: Statement) -> Iterator[_Order]:
        """Yield an order of magnitude for each part of the work that a statement always does."""
        op = statement.op
        if isinstance(op, ir.For | ir.Loop) and op.bound:
            steps = self._order(op.bound, self._equals)
            yield steps
            for inner in op.body.statements:
                yield from (_product([steps, each]) for each in self._work(inner))
        elif isinstance(op, ir.Update | ir.Add):
            yield self._size(op.value)
        elif isinstance(op, ir.Sweep | ir.Call | ir.Reshape):
            yield from map(self._size, ir.operands(op))
        elif isinstance(op, ir.Stack):
            yield self._size(statement.results[0])

    def _size(self, array: Atom) -> _Order:
        return _product(self._order(each, self._equals) for each in array.shape)

    def _order(self, size: Atom, equals: dict[Atom, Atom]) -> _Order:
        if isinstance(size := self._values.get(size, size), ir.Const):
            return _Order(max(size.value, 1))
        op = self._arithmetic.get(size) or self._builder.operation(size)
        name, arguments = (op.primitive, op.arguments) if isinstance(op, ir.Apply) else ("", ())
        constants = [each for each in arguments if isinstance(each, ir.Const)]
        if name == "multiply":
            return _product(self._order(each, equals) for each in arguments)
        if constants and name in ("min", "remainder"):
            return self._order(constants[0], equals)
        if name == "floor_divide" and arguments[1] in constants:
            whole, divisor = (self._order(each, equals) for each in arguments)
            return _Order(whole.factor / divisor.factor, whole.unknowns)
        if constants and name in ("add", "max"):
            return self._order(next(each for each in arguments if each not in constants), equals)
        if name in ("subtract", "min"):
            return self._order(arguments[0], equals)
        return _Order(1, (equals.get(size, size),))

    @cached
    def _arithmetic(self) -> dict[Atom, ir.Apply]:
        return {
            each.results[0]: each.op
            for each in self._places
            if isinstance(each.op, ir.Apply) and ir.variables(each.op.arguments)
        }

    @cached
    def _equals(self) -> dict[Atom, Atom]:
        """Map each unknown that an assert compares with others to one that stands for all."""
        found: dict[Atom, Atom] = {}
        for statement in self._places:
            op = statement.op
            test = self._arithmetic.get(op.condition) if isinstance(op, ir.Assert) else None
            if test and test.primitive == "equal" and test.arguments[0].dtype is ir.I64:
                sides = [self._order(each, found).unknowns for each in test.arguments]
                if len(sides[0]) == len(sides[1]) == 1:
                    (old,), (new,) = sides
                    found = {k: new if v is old else v for k, v in found.items()} | {old: new}
        return found

    @cached
    def _places(self) -> dict[Statement, tuple[Block, Statement | None]]:
        """Map each statement to its block, and to the statement that has that block."""
        found: dict[Statement, tuple[Block, Statement | None]]
        found = dict.fromkeys(self._body.statements, (self._body, None))
        for statement in self._body.walk():
            for block in ir.blocks(statement.op):
                found.update(dict.fromkeys(block.statements, (block, statement)))
        return found
