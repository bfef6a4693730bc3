"""Keep the checks of values that are not used, such as the bounds check of a subscript.

The IR checks an index where it reads or writes, and drops the check with a value that nobody needs.
Python raises an IndexError all the same. An assert at every subscript would slow down loops, so
only those subscripts get one whose own check might be dropped.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from chad.lang import ir
from chad.lang.errors import Location
from chad.lang.frozen import frozen
from chad.lang.ir import Atom
from chad.lang.ir.builder import Builder
from chad.lang.ir.replay import Replay
from chad.lang.python.values.decisions import AssertBounds, Decisions


@frozen
class Subscript:
    """An index that was not proved to lie within its axis, and that has no assert."""

    location: Location
    index: Atom
    size: Atom


def with_checks_kept(
    function: ir.Function, subscripts: Sequence[Subscript], decisions: Decisions
) -> ir.Function:
    """Return the function with an assert before each unused reduction or reshape that can fail.

    If a subscript could lose its check, the function is read again with an assert there. The IR
    alone does not show which reads are the user's.
    """
    fallible = [
        each
        for each in function.body.walk()
        if isinstance(each.op, ir.Sweep | ir.Reshape) and each.op.checked
    ]
    if not (subscripts or fallible):
        return function
    graph = _Dependencies(function.body)
    needed = graph.needed()
    checked = {pair for owner, pairs in graph.checks if owner in needed for pair in pairs}
    if lost := {each.location for each in subscripts if (each.index, each.size) not in checked}:
        decisions.take_all(map(AssertBounds, lost))
    if unused := {each for each in fallible if each.results[0] not in needed}:
        builder = Builder(function.parameters)
        return builder.finish(_Asserting(builder, unused).block(function.body))
    return function


class _Asserting(Replay):
    """Copies a function, and asserts that some of its statements will succeed."""

    def __init__(self, builder: Builder, statements: set[ir.Statement]) -> None:
        super().__init__(builder)
        self._statements = statements

    def statement(self, statement: ir.Statement) -> None:
        builder, op = self.builder, statement.op
        if statement in self._statements:
            builder.location = statement.location
            count = builder.count(self(ir.operands(op)[0]).shape)
            if isinstance(op, ir.Sweep):
                holds = builder.apply("greater", count, ir.ZERO)
                problem = f"`{op.kind}` of an empty array"
            else:
                wanted = builder.count(tuple(self.each(ir.operands(op)[1:])))
                holds = builder.apply("equal", count, wanted)
                problem = "`reshape` cannot change an array's size"
            builder.require(holds, problem, raises=ValueError)
        super().statement(statement)


class _Dependencies:
    """Records which values each value is computed from. The key None stands for the function."""

    def __init__(self, body: ir.Block) -> None:
        self.checks: list[tuple[Atom, list[tuple[Atom, Atom]]]] = []  # of indices against sizes
        self._sources: dict[Atom | None, list[Atom]] = defaultdict(list, {None: [*body.results]})
        self._partly_read: dict[Atom | None, Atom] = {}  # the array that a read takes a part of
        self._bounds: dict[Atom, Atom | None] = {}  # of the loops' indices
        # Arrays whose elements may be computed only where they are read, each with the number of
        # branches around it.
        self._inlined: dict[Atom, int] = {}
        self._inside_for: set[Atom] = set()
        self._visit(body, (), 0, False)

    def _visit(self, block: ir.Block, controls: tuple[Atom, ...], ifs: int, in_for: bool) -> None:
        """Record a block's dependencies. `controls` are the atoms that decide whether it runs."""
        for statement in block.statements:
            op, results = statement.op, statement.results
            self._note(statement, controls, ifs)
            if in_for:
                self._inside_for.update(results)
            own = ir.operands(op)[:1]
            if isinstance(op, ir.For | ir.Loop):
                self._bounds[op.index] = op.bound
            if isinstance(op, ir.Loop) and op.bound is None:
                own = op.states[:1]
            for inner in ir.blocks(op):
                branches, is_for = ifs + isinstance(op, ir.If), isinstance(op, ir.For)
                self._visit(inner, (*controls, *own), branches, in_for or is_for)

    def _note(self, statement: ir.Statement, controls: tuple[Atom, ...], ifs: int) -> None:
        op, results, sources = statement.op, statement.results, self._sources
        match op:
            case ir.Assert():
                sources[None] += [op.condition, *controls]
            case ir.Add():
                sources[op.accumulator] += [*op.indices, op.value, *controls]
                self._note_check(op.accumulator, op.accumulator, op.indices)
            case ir.Index():
                sources[results[0]] += op.indices
                self._note_check(results[0], op.array, op.indices)
                if op.array in self._inlined and not self._reads_all(op, ifs):
                    self._partly_read[results[0]] = op.array
                else:
                    sources[results[0]].append(op.array)
                if op.array in self._inlined and results[0].shape:
                    self._inlined[results[0]] = ifs
            case ir.For():
                for result, value in zip(results, op.body.results, strict=True):
                    sources[result] += [op.bound, value]
                    if result.shape:
                        self._inlined[result] = ifs
            case ir.If():
                for result, *sides in zip(
                    results, op.then.results, op.otherwise.results, strict=True
                ):
                    sources[result] += [op.condition, *sides]
            case ir.Loop():
                for result, value in zip(results, op.body.results, strict=True):
                    sources[result] += [op.bound or op.states[0], value]
                for result, state, start in zip(results, op.states, op.starts, strict=False):
                    sources[state].append(result)
                    sources[result].append(start)
            case ir.Derivative():
                for result in results:
                    sources[result] += [*op.at, *op.body.results]
            case _:
                sources[results[0]] += ir.operands(op)
                for result in results[1:]:
                    sources[result].append(results[0])
                if isinstance(op, ir.Update):
                    self._note_check(results[0], op.array, op.indices)
                if isinstance(op, ir.Reshape) and op.array in self._inlined:
                    self._inlined[results[0]] = ifs

    def _note_check(self, owner: Atom, array: Atom, indices: Sequence[Atom]) -> None:
        self.checks.append((owner, list(zip(indices, array.shape, strict=False))))

    def _reads_all(self, read: ir.Index, ifs: int) -> bool:
        """Tell whether the loops around a read take it to every element, with no condition."""
        pairs = zip(read.indices, read.array.shape, strict=False)
        axes = [(index, size) for index, size in pairs if size is not ir.ONE]
        spans = all(self._bounds.get(index) is size for index, size in axes)
        return spans and len(dict(axes)) == len(axes) and ifs == self._inlined[read.array]

    def needed(self) -> set[Atom | None]:
        """Return the values that are computed in full."""
        seen, pending = set[tuple[Atom | None, bool]](), list[tuple[Atom | None, bool]]()
        pending.append((None, True))
        while pending:
            if (entry := pending.pop()) in seen:
                continue
            seen.add(entry)
            value, fully = entry
            for source in self._sources.get(value, ()):
                is_lazy = source in self._inlined or source in self._inside_for
                pending.append((source, fully or not is_lazy))
            if value in self._partly_read:
                pending.append((self._partly_read[value], False))
        return {value for value, fully in seen if fully}
