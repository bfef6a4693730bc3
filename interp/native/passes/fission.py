"""Loop transformations: split a `for` into several, swap two, or cut one into tiles.

All of them return drafts. A split gives the statement `K` a loop of its own:

    for i < n { let a = f(i); K(a); g(a) }
        =>
    let table = for i < n { f(i) };  for i < n { K(table[i]) };  for i < n { g(table[i]) }

An accumulator that is open across a split becomes a table too, with a row for each iteration.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from chad.lang import ir
from chad.lang.ir import Atom, Block, Statement, Var
from chad.simplify.drafting import each_statement, loop_like, stacked

Test = Callable[[Statement], bool]


@dataclass
class _Part:
    """One of the new loops, with the statements that go before it."""

    own: list[Statement] = field(default_factory=list)
    before: list[Statement] = field(default_factory=list)
    # Maps each result to the value that is yielded, and to whether that is summed.
    results: dict[Var, tuple[Atom, bool]] = field(default_factory=dict)
    alone: bool = False


def _read(result: Var, array: Atom, indices: Sequence[Atom], like: Statement) -> Statement:
    return Statement((result,), ir.Index(array, tuple(indices), checked=False), like.location)


def split(statement: Statement, alone: Test, repeatable: Test) -> list[Statement] | None:
    """Split a loop so that each statement that is `alone` has a loop of its own.

    Only `repeatable` statements may share that loop, and they are repeated wherever they are
    needed.

    Return None if a table would be ragged.
    """
    assert isinstance(statement.op, ir.For)
    splitter = _Splitter(statement, statement.op, repeatable)
    spanning = _open_across(statement.op.body, alone)
    for each in statement.op.body.statements:
        splitter.place(each, alone(each), spanning)
    return splitter.finish()


def _open_across(body: Block, alone: Test) -> set[Var]:
    """Return the body's accumulators that are open at a statement that must be alone."""
    opened, spanning = set[Var](), set[Var]()
    for statement in body.statements:
        if isinstance(statement.op, ir.Open):
            opened.update(statement.results)
        elif isinstance(statement.op, ir.Close):
            opened.discard(statement.op.accumulator)
        elif alone(statement):
            spanning |= opened
    return spanning


class _Splitter:
    """Deals the statements of a loop's body out to the new loops, in order."""

    def __init__(self, statement: Statement, loop: ir.For, repeatable: Test) -> None:
        self.statement, self.loop, self.repeatable = statement, loop, repeatable
        self.varying = {loop.index}
        self.lifted: list[Statement] = []
        self.parts = [_Part()]
        self.homes: dict[Atom, _Part] = {}
        # The statement by which a later loop gets a value again.
        self.recipes: dict[Atom, Statement] = {}
        self.tables: dict[Var, Var] = {}  # the table that replaces each accumulator
        self.order: dict[Statement, int] = {}
        self.ragged = False

    def place(self, statement: Statement, alone: bool, spanning: set[Var]) -> None:
        """Put the next statement in a part, or lift it out, or keep it to be repeated."""
        op, index = statement.op, self.loop.index
        if statement.pure and not (statement.can_fail or statement.free & self.varying):
            self.lifted.append(statement)
            return
        self.varying.update(statement.results)
        if isinstance(op, ir.Open) and statement.results[0] in spanning:
            start = self._stack(op.start, self.homes.get(op.start) or self._new_part())
            table = self.tables[statement.results[0]] = stacked(self.loop, op.start)
            self._new_part().before.append(Statement((table,), ir.Open(start), statement.location))
        elif isinstance(op, ir.Close) and op.accumulator in spanning:
            closed = stacked(self.loop, statement.results[0])
            closing = ir.Close(self.tables[op.accumulator])
            self._new_part().before.append(Statement((closed,), closing, statement.location))
            self._remember(_read(statement.results[0], closed, [index], statement))
        elif self.repeatable(statement):
            self._remember(statement)
        else:
            if not statement.writes.isdisjoint(self.tables):
                (statement,) = each_statement(Block((statement,)), self._in_table).statements
            part = self._new_part() if alone else self._part_for(statement)
            part.own.append(statement)
            part.alone = alone
            self.order[statement] = len(self.order)
            self.homes.update(dict.fromkeys(statement.results, part))

    def _part_for(self, statement: Statement) -> _Part:
        """Choose the last part for a statement, or start a new one.

        Operands that have nothing in common stay apart, since only one of them may depend on an
        outer loop.
        """
        last = self.parts[-1]
        if last.alone:
            return self._new_part()
        innermost = not any(each.loops for each in self.loop.body.statements)
        if innermost and all(each.pure for each in (statement, *last.own)):
            needs = Block(tuple(self._recipes_for(statement.free))).free | statement.free
            if all(self.homes.get(each) is not last for each in needs):
                return self._new_part()
        return last

    def _new_part(self) -> _Part:
        self.parts.append(_Part())
        return self.parts[-1]

    def _remember(self, statement: Statement) -> None:
        self.recipes[statement.results[0]] = statement
        self.order[statement] = len(self.order)

    def _in_table(self, statement: Statement) -> list[Statement]:
        op = statement.op
        if isinstance(op, ir.Add) and op.accumulator in self.tables:
            table, indices = self.tables[op.accumulator], (self.loop.index, *op.indices)
            return [replace(statement, op=replace(op, accumulator=table, indices=indices))]
        return [statement]

    def _stack(self, value: Atom, part: _Part) -> Var:
        """Have a part stack a value into a table, and return that table."""
        for table, known in part.results.items():
            if known == (value, False):
                return table
        self.ragged |= not self.varying.isdisjoint(value.shape)
        table = stacked(self.loop, value)
        part.results[table] = (value, False)
        return table

    def _recipes_for(self, wanted: set[Var]) -> list[Statement]:
        found, pending = set[Statement](), list(wanted)
        while pending:
            if (recipe := self.recipes.get(pending.pop())) and recipe not in found:
                found.add(recipe)
                pending += recipe.free
        return sorted(found, key=self.order.__getitem__)

    def finish(self) -> list[Statement] | None:
        """Return the statements that replace the loop, or None if a table would be ragged."""
        last = self._new_part() if self.parts[-1].alone else self.parts[-1]
        outputs = zip(self.statement.results, self.loop.body.results, self.loop.summed, strict=True)
        for result, value, summed in outputs:
            home = self.homes.get(value, last)
            (last if summed and home.alone else home).results[result] = (value, summed)
        statements: list[Statement] = []
        for part in reversed(self.parts):  # backwards, so each knows what later parts need of it
            statements[:0] = [*part.before, *self._loop_of(part)]
        return None if self.ragged else [*self.lifted, *statements]

    def _loop_of(self, part: _Part) -> list[Statement]:
        if not (part.own or part.results):
            return []
        values = tuple(value for value, _ in part.results.values())
        steps = [*part.own, *self._recipes_for(Block(tuple(part.own), values).free)]
        steps.sort(key=self.order.__getitem__)
        reads = [
            _read(each, self._stack(each, self.homes[each]), [self.loop.index], self.statement)
            for each in ir.in_order(Block(tuple(steps), values).free)
            if each in self.homes
        ]
        summed = [sums for _, sums in part.results.values()]
        return [
            loop_like(self.statement, Block((*reads, *steps), values), list(part.results), summed)
        ]


def can_swap(statement: Statement) -> bool:
    """Tell whether a loop ends in an inner `for` whose bound comes from outside both."""
    assert isinstance(statement.op, ir.For)
    body, index = statement.op.body, statement.op.index
    inner = body.statements[-1].op
    return isinstance(inner, ir.For) and inner.bound not in (index, *body.definitions)


def swap(statement: Statement) -> tuple[Statement, Statement, list[Statement]]:
    """Swap a loop with its inner loop.

    Return the new outer loop, the loop inside it, and views of the results in their old order.

    The inner loop must be last in the body, after repeatable statements, and neither may sum.
    """
    outer = statement.op
    assert isinstance(outer, ir.For)
    *steps, child = outer.body.statements
    inner = child.op
    assert isinstance(inner, ir.For)
    elements: dict[Atom, Atom] = dict(zip(child.results, inner.body.results, strict=True))
    values = [elements[each] for each in outer.body.results]
    rows = [stacked(outer, each) for each in values]
    moved = loop_like(statement, Block((*steps, *inner.body.statements), tuple(values)), rows)
    tables = [stacked(inner, each) for each in rows]
    views = [
        _transposed(statement, child, table, result)
        for table, result in zip(tables, statement.results, strict=True)
    ]
    return loop_like(child, Block((moved,), tuple(rows)), tables), moved, views


def _transposed(outer: Statement, inner: Statement, table: Var, result: Var) -> Statement:
    indices = [each for loop in (inner, outer) for each in ir.bound_by(loop.op)]
    element, row = Var(table.dtype, table.shape[2:]), Var(table.dtype, result.shape[1:])
    columns = loop_like(inner, Block((_read(element, table, indices, outer),), (element,)), [row])
    return loop_like(outer, Block((columns,), (row,)), [result])


def sums_to_adds(statement: Statement, chosen: Mapping[Var, Sequence[Atom]]) -> list[Statement]:
    """Turn the chosen sums of a loop into adds to accumulators, one for each of the given terms.

    Before:  let s = sum(for i < n { e });
    After:   let s = accum s = 0 { for i < n { s += e; } };
    """
    loop, at = statement.op, statement.location
    assert isinstance(loop, ir.For)
    opens, adds, closes, kept = [], list[Statement](), [], []
    for result, value, summed in zip(
        statement.results, loop.body.results, loop.summed, strict=True
    ):
        if result in chosen:
            total = Var(result.dtype)
            opens.append(Statement((total,), ir.Open(ir.constant(0, result.dtype)), at))
            adds += (
                Statement((), ir.Add(total, (), it, checked=False), at) for it in chosen[result]
            )
            closes.append(Statement((result,), ir.Close(total), at))
        else:
            kept.append((result, value, summed))
    results, values, sums = zip(*kept, strict=True) if kept else ((), (), ())
    body = Block((*loop.body.statements, *adds), tuple(values))
    body = body.with_statements(_without_unused(body))
    return [*opens, loop_like(statement, body, results, sums), *closes]


def cut_into_tiles(statement: Statement, tile: int, even: bool) -> tuple[list[Statement], Var]:
    """Cut a loop into tiles of up to `tile` steps. Return the new code and the inner index.

    With `even`, there is an even number of tiles, of about equal size.
    """
    loop, at = statement.op, statement.location
    assert isinstance(loop, ir.For)
    steps: list[Statement] = []

    def apply(primitive: str, *operands: Atom | int) -> Var:
        atoms = tuple(ir.constant(each) if isinstance(each, int) else each for each in operands)
        steps.append(Statement((Var(ir.I64),), ir.Apply(primitive, atoms), at))
        return steps[-1].results[0]

    def rounded_up(divisor: Atom | int) -> Var:
        return apply("add", apply("floor_divide", last, divisor), 1)

    last = apply("max", apply("subtract", loop.bound, 1), 0)
    count = apply("multiply", rounded_up(2 * tile), 2) if even else rounded_up(tile)
    length = apply("multiply", rounded_up(apply("multiply", count, 4)), 4) if even else tile
    before, steps = steps, []
    number, within = Var(ir.I64), Var(ir.I64)
    start = apply("multiply", number, length)
    bound = apply("min", length, apply("subtract", loop.bound, start))

    # A stacked result is added to an array of -0.0, which leaves every value as it is, even its
    # sign.
    position = Statement((loop.index,), ir.Apply("add", (start, within)), at)
    body, after, sums = [position, *loop.body.statements], [], {}
    for result, value in zip(statement.results, loop.body.results, strict=True):
        if not result.shape:
            sums[result] = value
            continue
        zeros, table = (Var(result.dtype, result.shape) for _ in range(2))
        fill = ir.Fill(result.shape, ir.constant(-0.0, result.dtype))
        before += [Statement((zeros,), fill, at), Statement((table,), ir.Open(zeros), at)]
        body.append(Statement((), ir.Add(table, (loop.index,), value, checked=False), at))
        after.append(Statement((result,), ir.Close(table), at))
    summed, parts = (True,) * len(sums), tuple(Var(each.dtype) for each in sums)
    inner = ir.For(bound, within, Block(tuple(body), tuple(sums.values())), summed)
    outer = ir.For(count, number, Block((*steps, Statement(parts, inner, at)), parts), summed)
    return [*before, Statement(tuple(sums), outer, at), *after], within


def _without_unused(block: Block) -> list[Statement]:
    effects = [each for each in block.statements if not each.pure]
    needed = {
        *effects,
        *block.needed_for([*block.results, *(it for each in effects for it in each.free)]),
    }
    return [each for each in block.statements if each in needed]
