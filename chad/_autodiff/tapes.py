"""Decide what the forward sweep saves for the backward one.

Inside a loop or a branch, what took a loop to compute is saved and the rest is computed again:
computing everything again would multiply the cost by the depth of nesting. The operands of
comparisons are saved too, since a fused multiply-add could make them come out differently.
A `Loop` saves its states as well.

Two things are not saved. One is an array whose size varies with the loop. The other is an array
inside a branch, since the side not taken would have to pay for a stand-in. The statement that
makes such an array runs again inside its own backward step.

Note [Undo]
A state that is updated in place (Note [Threads] in `ownership`) is not saved. Each update logs
what it overwrites, and the backward sweep carries the array and undoes the log as it goes. Since
the earlier versions are gone when a step is restored, whatever is computed from them has to be
saved, even if it is ragged or in a branch (`ragged.py`). Often that leaves no use for the array
in the backward sweep, and then the log is dead code.

Note [Light steps]
A step may do far less work than its array is large (`weighing.py`), and then must not save all of
it. So what a branch saves has one more axis, of length 1 if that side ran and else 0, which makes
it ragged. An accumulator has to log its whole start, since an add cannot be undone exactly. So
there each statement saves what it reads of the array, which leaves that log dead.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import pairwise

from chad._autodiff.cells import Cell, Cells
from chad._autodiff.counting import counted, renamed, without_asserts
from chad._autodiff.ragged import Finding, Flat, Recorded, also_giving, in_branch, in_loop
from chad._autodiff.weighing import Scales
from chad.lang import ir
from chad.lang.ir import Atom, Block, Statement, Var
from chad.lang.ir.builder import Builder
from chad.lang.ir.ownership import Ownership
from chad.lang.ops.primitives import COMPARISONS
from chad.lang.text.descriptions import default_name, describe, tape_name
from chad.simplify.drafting import drafted, read

_DECISIONS = COMPARISONS | {"max", "min", "abs", "sign", "floor", "ceil", "round", "i64", "i32"}

Threads = dict[int, list[Atom]]  # by the position of a result: its versions, the last first
# Where a saved variable is: in a result of its statement, or in the next state at that position.
Tape = Var | Flat | Cell | int


@dataclass
class Tapes:
    """Decides what to save, and extends loops and branches to give that as more results."""

    ownership: Ownership
    scales: Scales
    active: set[Atom]
    saving_whole: Collection[Var]  # the indices of loops that keep no undo log
    forgets: bool  # see `Thrift`
    saved: dict[Block, dict[Var, Tape]] = field(default_factory=dict)
    threads: dict[Block, Threads] = field(default_factory=dict)
    # `earlier` maps each version to the one before. `logs` maps a write to what it overwrote.
    earlier: dict[Atom, Atom] = field(default_factory=dict)
    logs: dict[Atom, Atom] = field(default_factory=dict)
    twins: dict[Var, Var] = field(default_factory=dict)  # see `_while`
    unread: set[Var] = field(default_factory=set)  # results that rehearsals give by the way
    # For a statement that reads all of a version: the copy that its backward step reads instead.
    snapshots: dict[Statement, dict[Atom, Var]] = field(default_factory=dict)
    boxed: dict[Var, Var] = field(default_factory=dict)  # by the array of one row that saves it
    _unlogged: frozenset[Atom] = frozenset()  # the versions whose readers save what they read
    _box_lengths: set[Atom] = field(default_factory=set)
    _cells: Cells = field(default_factory=Cells)
    _checked: bool = False  # whether an earlier run has passed the asserts here

    def record(self, block: Block) -> Block:
        """Return a draft of the block that also computes its tapes."""
        describe(block)  # so that each cotangent can be named after its value
        return Block(tuple(self._block(block, {})[0].statements), block.results)

    def _block(self, block: Block, threads: Threads) -> tuple[Recorded, list[Var]]:
        """Record a block. Also return its variables that cannot be computed again."""
        whole = Recorded()
        self.earlier.update(pair for each in threads.values() for pair in pairwise(each))
        for statement in block.statements:
            if statement.results and statement.results[0] in self.earlier:
                whole.statements += self._log(statement)
            whole.extend(self._reader(statement))
        for statement, (sizes, _) in whole.rehearsals.items():
            self.unread.update(each for each in statement.results if each not in sizes)
        versions = versions_of(threads)
        gone, lost = versions - {each[0] for each in threads.values()}, list[Var]()
        gone |= self._unlogged
        for statement in whole.statements if gone else ():
            if not gone.isdisjoint(statement.free):
                gone |= statement.writes
                if isinstance(statement.op, ir.Open):
                    gone.update(statement.results)
                else:
                    lost += [each for each in statement.results if each not in versions]
                    for result in statement.results:
                        result.name = default_name(statement, result)
        return whole, [each for each in lost if each not in self.unread]

    def _log(self, statement: Statement) -> list[Statement]:
        """Return statements that save what an update or an accumulator will overwrite."""
        op, result = statement.op, statement.results[0]
        if isinstance(op, ir.Update):
            steps, self.logs[result] = drafted(
                statement, lambda new: new.part(op.array, op.indices, op.spans, op.value.shape)
            )
            if self.logs[result] is not op.array:
                ir.adopt_name(self.logs[result], ir.Name("old"))
                return steps
        elif not isinstance(op, ir.Open):
            return []
        whole = self.logs[result] = Var(result.dtype, result.shape, result.name)
        return [read(whole, self.earlier[result], (), statement)]

    def _reader(self, statement: Statement) -> Recorded:
        """Record a statement, with a copy of each unlogged version that it may read all of."""
        unlogged = self._unlogged
        copies: dict[Atom, Var] = {
            each: renamed([each])[0]
            for each in ir.in_order(statement.free.intersection(unlogged) - statement.wants)
            if each not in statement.writes and not self.scales.outweighs(each, statement)
        }
        self._unlogged = unlogged.difference(copies)
        recorded = self._statement(statement)
        self._unlogged = unlogged
        if copies:
            self.snapshots.update(dict.fromkeys(recorded.statements, copies))
            recorded.statements[:0] = (read(v, k, (), statement) for k, v in copies.items())
        return recorded

    def _statement(self, statement: Statement) -> Recorded:
        op, made = statement.op, [*statement.results, *statement.writes]
        if any(each in self.active or each in self.earlier for each in made):
            if isinstance(op, ir.Loop) and op.bound is None:
                return self._while(statement, op)
            if isinstance(op, ir.For | ir.Loop):
                return self._loop(statement, op, self._threads(op))
            if isinstance(op, ir.If):
                return self._branch(statement, op)
        kept = without_asserts(statement) if self._checked else [statement]
        return Recorded(kept, [kept.copy()])

    def _threads(self, op: ir.For | ir.Loop) -> Threads:
        if isinstance(op, ir.For) or op.index in self.saving_whole:
            return {}
        found = {k: self.ownership.thread(op.body, k) for k, _ in enumerate(op.states)}
        return {
            k: versions
            for k, versions in found.items()
            if versions and versions[0].shape and not self._is_rewritten(op.body, versions)
        }

    def _is_rewritten(self, block: Block, thread: list[Atom]) -> bool:
        """Tell whether a step writes most of an array, so a log would be no smaller than a copy."""
        writes = [each for each in block.statements if any(it in thread for it in each.results)]
        if any(ir.blocks(each.op) for each in writes):
            return False
        return any(
            self.scales.is_most_of(each.op.value, each.op.array)
            if isinstance(each.op, ir.Update)
            else not self.scales.outweighs_step(each.results[0], each)
            for each in writes
        )

    def _while(self, statement: Statement, op: ir.Loop) -> Recorded:
        """Record a `while`. It counts its steps, and runs again as a counted loop with tapes."""
        (counter, again), threads = counted(statement, op), self._threads(op)
        count, results = counter.results[-1], statement.results
        if not (threads or statement.writes or any(each in self.earlier for each in results)):
            # The values come from the first run, so the second is dropped where its tapes are.
            counter = replace(counter, results=renamed(counter.results, [count]))
            again = replace(again, results=renamed(results))
            self.twins.update(zip(results, again.results, strict=True))
            pairs = zip(results, counter.results, strict=False)
            copies = [read(result, value, (), statement) for result, value in pairs]
            assert isinstance(again.op, ir.Loop)
            checked, self._checked = self._checked, True
            taped = self._loop(again, again.op, {}).statements
            self._checked = checked
            return Recorded([counter, *taped, *copies], [[counter, *copies]])
        assert isinstance(again.op, ir.Loop)
        whole, taped_again = Recorded([], [[statement]]), self._loop(again, again.op, threads)
        whole.rehearse([], counter, [count])
        whole.stages += ([*whole.statements, *each] for each in taped_again.stages[1:])
        whole.statements += taped_again.statements
        for each, (sizes, stage) in taped_again.rehearsals.items():
            whole.rehearsals[each] = Finding(sizes, stage + 1)
        return whole

    def _accumulated(self, block: Block, thread: list[Atom]) -> tuple[list[Atom], bool]:
        """Return a thread's versions at any depth, and whether a light step adds to one."""
        versions, is_light = list(thread), False
        for version in thread:
            if isinstance(version, Var) and (statement := block.definitions.get(version)):
                if isinstance(statement.op, ir.Open):
                    is_light = is_light or self.scales.outweighs_step(version, statement)
                for inner in ir.blocks(statement.op):
                    own = self.ownership.thread(inner, statement.results.index(version))
                    found, adds = self._accumulated(inner, own)
                    versions, is_light = versions + found, is_light or adds
        return versions, is_light

    def _loop(self, statement: Statement, op: ir.For | ir.Loop, threads: Threads) -> Recorded:
        outer, self._cells, unlogged = self._cells, Cells(), self._unlogged
        for thread in threads.values():
            found, is_light = self._accumulated(op.body, thread)
            self._unlogged = self._unlogged.union(found if is_light else ())
        inside, lost = self._block(op.body, threads)
        self._cells, self._unlogged = outer, unlogged
        body = Block(tuple(inside.statements), op.body.results)
        inner = {*ir.bound_by(op), *body.definitions}
        states = op.states if isinstance(op, ir.Loop) else ()
        versions = versions_of(threads)
        worthy = self._worth_saving(body)
        if self.forgets and any(each.shape for each in worthy):
            worthy = []  # the scalars too, so that they agree with the arrays to the last bit
        wanted = [v for v in dict.fromkeys([*states, *worthy, *lost]) if v not in versions]
        saved: dict[Var, Tape] = {}
        for k, (value, result) in enumerate(zip(body.results, statement.results, strict=True)):
            if isinstance(value, Var) and value in body.definitions:
                if k >= len(states) and not (isinstance(op, ir.For) and op.summed[k]):
                    saved[value] = result
                elif k < len(states) and (value in wanted or (value.shape and k not in threads)):
                    saved[value] = k
        assert op.bound is not None
        extra = {
            value: Var(value.dtype, (op.bound, *value.shape), _tape_name(value, bool(states)))
            for value in wanted
            if value not in saved and inner.isdisjoint(value.shape)
        }
        saved |= extra
        taping = replace(op, body=Block(body.statements, (*body.results, *extra)))
        if isinstance(taping, ir.For):
            taping = replace(taping, summed=(*taping.summed, *[False] * len(extra)))
        taped = Statement((*statement.results, *extra.values()), taping, statement.location)
        whole = Recorded([taped], [[statement]])
        if states and (ragged := [value for value in lost if value not in saved]):
            whole, flats = in_loop(statement, taped, inside, ragged)
            saved |= flats
        (recorded,) = ir.blocks(whole.statements[-1].op)
        self.saved[recorded], self.threads[recorded] = saved, threads
        return whole

    def _branch(self, statement: Statement, op: ir.If) -> Recorded:
        positions = [k for k, result in enumerate(statement.results) if result in self.earlier]
        threads = [{k: self.ownership.thread(side, k) for k in positions} for side in ir.blocks(op)]
        cells = self._cells = self._cells if self._cells.depth else Cells()
        cells.depth += 1
        sides, lost = zip(*map(self._block, ir.blocks(op), threads), strict=True)
        whole, condition = self._boxing(statement, op, sides, lost)
        rehearsed, sizes = in_branch(
            replace(statement, op=replace(op, condition=condition)), sides, lost
        )
        for length in ir.in_order(ir.variables(self._box_lengths.intersection(sizes))):
            # This changes nothing, but shows the vectoriser how much room a box needs.
            bounded = ir.Apply("min", (sizes[length], ir.ONE))
            sizes[length] = Var(ir.I64)
            self._box_lengths.add(sizes[length])
            for statements in (rehearsed.statements, rehearsed.stages[-1]):
                statements.append(Statement((sizes[length],), bounded, statement.location))
        whole.extend(rehearsed)
        blocks, stored, extra = list[Block](), dict[Var, Tape](), dict[Var, Var]()
        for side, plain, own in zip(sides, ir.blocks(op), lost, strict=True):
            worthy = self._worth_saving(Block(tuple(side.statements)))
            for value in dict.fromkeys([*(each for each in worthy if not each.shape), *own]):
                if value not in plain.results and cells.takes(value):
                    add, stored[value] = cells.store(value, statement)
                    side.statements.append(add)
                elif value not in plain.results:
                    shape = tuple(sizes.get(size, size) for size in value.shape)
                    extra[value] = Var(value.dtype, shape, value.name)
            blocks.append(Block(tuple(side.statements), plain.results))
        results = (*statement.results, *extra.values())
        for position, block in enumerate(blocks):
            taped = also_giving(block, extra, statement)
            blocks[position], self.threads[taped] = taped, threads[position]
            self.saved[taped] = {
                value: tape
                for value, tape in (*zip(taped.results, results, strict=True), *stored.items())
                if isinstance(value, Var) and value in block.definitions
            }
        cells.depth -= 1
        nest = Statement(results, ir.If(condition, *blocks), statement.location)
        whole.statements += [nest] if cells.depth else cells.around(nest)
        return whole

    def _boxing(
        self, branch: Statement, op: ir.If, sides: Sequence[Recorded], lost: Sequence[list[Var]]
    ) -> tuple[Recorded, Atom]:
        """Put boxes in place of the large arrays that a branch must save. See Note [Light steps].

        Return the statements that find the lengths of the boxes, and the condition to branch on.
        """
        decided, lengths = Var(ir.BOOL, name=ir.Name("taken")), list[Statement]()
        for holds, side, plain, own in zip((True, False), sides, ir.blocks(op), lost, strict=True):
            inner = Block(tuple(side.statements)).definitions
            steps, length = drafted(branch, partial(_one_if, decided, holds))
            for at, value in enumerate(own):
                if value in plain.results or any(size in inner for size in value.shape):
                    continue
                if value.shape and self.scales.outweighs_step(value, branch):
                    own[at] = Var(value.dtype, (length, *value.shape), value.name)
                    row = ir.For(length, Var(ir.I64), Block((), (value,)), (False,))
                    box = Statement((own[at],), row, branch.location)
                    side.statements.insert(side.statements.index(inner[value]) + 1, box)
                    self.boxed[own[at]] = value
                    self._box_lengths.add(length)
                    lengths += [each for each in steps if each not in lengths]
        if not lengths:
            return Recorded(), op.condition
        # The real run follows the rehearsal's choice, lest rounding make it choose otherwise.
        deciding = read(decided, op.condition, (), branch)
        whole = Recorded([deciding], [[deciding], [deciding]], {deciding: Finding([decided], 1)})
        whole.extend(Recorded(lengths, [lengths.copy()]))
        return whole, decided

    def _worth_saving(self, block: Block) -> list[Var]:
        found: dict[Var, None] = {}
        for statement in block.statements:
            op = statement.op
            if (
                statement.loops
                or isinstance(op, ir.Close)
                or (isinstance(op, ir.If) and _decides(statement))
            ):
                found.update(dict.fromkeys(statement.results))
            elif isinstance(op, ir.Apply) and op.primitive in _DECISIONS:
                for operand in op.arguments:
                    maker = block.definitions.get(operand) if isinstance(operand, Var) else None
                    if maker and operand.dtype.is_float and not isinstance(maker.op, ir.Index):
                        found.update(dict.fromkeys(maker.results))
        return [each for each in found if each not in self.unread]


def versions_of(threads: Threads) -> set[Atom]:
    return {version for thread in threads.values() for version in thread}


def _one_if(condition: Atom, holds: bool, builder: Builder) -> Atom:
    return builder.apply("where", condition, ir.constant(int(holds)), ir.constant(int(not holds)))


def _tape_name(value: Var, sequential: bool) -> ir.Name | None:
    return tape_name(value.name) if sequential and value.name else value.name


def _decides(statement: Statement) -> bool:
    op = statement.op
    if isinstance(op, ir.Apply):
        return op.primitive in _DECISIONS and op.arguments[0].dtype.is_float
    return any(map(_decides, statement.children()))
