"""The reverse pass, after CHAD: each construct gives its value and a backpropagator.

The backpropagators are the methods of `_Backward`. They run while compiling and emit IR, so the
gradient program is first order, and zeros and inactive variables emit nothing. With accumulators
and tapes (see `cotangents.py` and `tapes.py`), it takes a constant times the operations of
the function.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from chad._autodiff.activity import activity
from chad._autodiff.cells import Cell
from chad._autodiff.checkpoint import checkpointed
from chad._autodiff.cotangents import Cotangents, Frame, Setting, cotangent_name
from chad._autodiff.ragged import Flat
from chad._autodiff.rebinding import overwriting
from chad._autodiff.rules import Primal, applied
from chad._autodiff.tapes import Tape, Tapes, versions_of
from chad._autodiff.weighing import Scales
from chad.lang import ir
from chad.lang.ir import Atom, Block, Statement, Var
from chad.lang.ir.builder import Builder
from chad.lang.ir.ownership import Ownership
from chad.lang.ir.regions import Steps
from chad.lang.ops.formulas import Term
from chad.lang.ops.operations import OPERATIONS
from chad.lang.ops.primitives import PRIMITIVES
from chad.lang.ops.sweeps import SWEEPS

Backpropagator = Callable[[Sequence[Atom | None]], list[Atom]]


def reverse(
    builder: Builder,
    body: Block,
    inputs: Sequence[Var],
    setting: Setting,
    values: dict[Atom, Atom] | None = None,
) -> tuple[list[Atom], Backpropagator]:
    """Emit the block, whose free variables the builder must have, or have `values` for.

    Return its results, and a function that takes their cotangents (None for zero), emits the
    backward sweep, and gives the cotangents of `inputs`.
    """
    body, saving_whole = overwriting(body), set[Var]()
    if (thrift := setting.thrift).levels > 1:
        body, saving_whole = checkpointed(body, activity(body, inputs), thrift)
    scales, active = Scales(body, builder, dict(values or {})), activity(body, inputs)
    tapes = Tapes(Ownership(body), scales, active, saving_whole, thrift.forgets)
    recorded = tapes.record(body)
    forward = Primal(builder, tapes.active, values)
    results = forward.block(recorded)

    def backpropagate(seeds: Sequence[Atom | None]) -> list[Atom]:
        primal = Primal(builder, tapes.active, dict(forward.values), effects=False)
        active = tapes.active | {v for k, v in tapes.twins.items() if k in tapes.active}
        cotangents = Cotangents(primal, setting, active)
        _Backward(primal, tapes, cotangents).block(recorded, seeds)
        return list(map(cotangents.dense, inputs))

    return results, backpropagate


class _Backward:
    """Emits the backward sweep. Each method pulls cotangents back through one form."""

    def __init__(self, primal: Primal, tapes: Tapes, cotangents: Cotangents) -> None:
        self.builder = primal.builder
        self.primal = primal
        self.tapes = tapes
        self.cotangents = cotangents
        # An accumulator's cotangent is that of its final value, and every add reads from it.
        self.closed: dict[Var, Atom] = {}

    def block(self, block: Block, seeds: Sequence[Atom | None]) -> None:
        versions = self.versions(block)  # whose cotangents are overwritten too, so cannot be shared
        for statement in block.statements:
            op = statement.op
            if isinstance(op, ir.Index) and statement.results[0].shape and op.array not in versions:
                self.cotangents.rows[statement.results[0]] = op
        for result, seed in zip(block.results, seeds, strict=True):
            if seed:
                self.cotangents.add(result, seed)
        for statement in reversed(block.statements):
            copies, values = self.tapes.snapshots.get(statement, {}), self.primal.values
            versions_before = {each: self.primal(each) for each in copies}
            values.update(zip(copies, self.primal.each(copies.values()), strict=True))
            self.statement(statement)
            values.update(versions_before)

    def versions(self, block: Block) -> set[Atom]:
        return versions_of(self.tapes.threads.get(block, {}))

    def statement(self, statement: Statement) -> None:
        builder, op, add = self.builder, statement.op, self.cotangents.add
        seeds = [self.cotangents.finish(result) for result in statement.results]
        builder.location = statement.location  # their terms have come from the lines after this
        if isinstance(op, ir.Open):
            seeds = [self.closed.pop(statement.results[0], None)]
        undoes = any(result in self.tapes.earlier for result in statement.results)
        if not (undoes or any(seeds)) and self.closed.keys().isdisjoint(statement.writes):
            return
        match op, seeds:
            case ir.For() as loop, _:
                self.loop(statement, loop, seeds)
            case ir.If() as branch, _:
                self.branch(statement, branch, seeds)
            case ir.Loop() as loop, _:
                self.steps(statement, loop, seeds)
            case ir.Call() as call, _:
                self.call(statement, call, seeds)
            case ir.Ruled() as ruled, _:
                pairs = zip(seeds, statement.results, strict=True)
                dense = [seed or self.cotangents.zeros(result) for seed, result in pairs]
                terms = applied(ruled.rule.function, statement, self.primal, dense)
                for argument, term in zip(ruled.arguments, terms, strict=True):
                    add(argument, term)
            case ir.Add(accumulator, indices, value), _:
                add(value, builder.index(self.closed[accumulator], self.primal.each(indices)))
            case _, [seed] if seed:
                self.simple(op, statement.results[0], seed)
        if undoes and not ir.blocks(op):
            self.undo(op, statement.results[0])

    def undo(self, op: ir.Operation, result: Var) -> None:
        """Bind the version before `result`. See Note [Undo] in `tapes.py`."""
        primal, log = self.primal, self.tapes.logs.get(result)
        if log is None:  # a `Close`, whose `Open` has the log
            return
        old = primal(log)
        if isinstance(op, ir.Update):
            old = self.builder.update(primal(result), primal.each(op.indices), op.spans, old)
        primal.values[self.tapes.earlier[result]] = old

    def call(self, statement: Statement, op: ir.Call, seeds: Sequence[Atom | None]) -> None:
        """Pull back the cotangent of each result that has one."""
        builder, known = self.builder, self.primal.each((*statement.results, *op.operands))
        operation, given = OPERATIONS[op.name], [Term(builder, each) for each in known]
        changes = [seed and Term(builder, seed) for seed in seeds]
        if operation.pullback:
            found = [operation.pullback(changes, *given)]
        else:
            pairs = zip(changes, operation.rules, strict=True)
            found = [rules.pullback(d, *given) for d, rules in pairs if d and rules]
        for terms in found:
            for operand, term in zip(op.operands, terms, strict=True):
                if term:
                    self.cotangents.add(operand, term.atom)

    def simple(self, op: ir.Operation, result: Var, seed: Atom) -> None:
        """Pull `seed` back through a statement that has one result and no block."""
        builder, add = self.builder, self.cotangents.add

        def terms(operands: Sequence[Atom]) -> list[Term]:
            return [Term(builder, each) for each in (seed, *self.primal.each((result, *operands)))]

        match op:
            case ir.Apply(arguments=(a, b)) if a is b and op.primitive in ("multiply", "product"):
                doubled = builder.apply("scale", ir.constant(2, seed.dtype), seed)
                add(a, builder.apply("scale", doubled, self.primal(a)))
            case ir.Apply():
                for operand, slope in zip(
                    op.arguments, PRIMITIVES[op.primitive].slopes, strict=True
                ):
                    if slope and operand in self.cotangents.active:
                        add(operand, slope(*terms(op.arguments)).atom)
            case ir.Index():
                add(op.array, seed, self.primal.each(op.indices))
            case ir.Sweep():
                pullback = SWEEPS[op.kind].pullback
                assert pullback is not None
                for vector, term in zip(op.vectors, pullback(*terms(op.vectors)), strict=True):
                    add(vector, term.atom)
            case ir.Update():
                place, like = self.primal.each(op.indices), self.primal(op.value).shape
                add(op.value, builder.part(seed, place, op.spans, like))
                blank = builder.zeros(like, seed.dtype)
                add(op.array, builder.update(seed, place, op.spans, blank))
            case ir.Copy():
                add(self.tapes.twins.get(result, op.value), seed)
            case ir.Fill():
                add(
                    op.value, builder.total(self.primal(result).shape, partial(builder.index, seed))
                )
            case ir.Stack():
                for position, element in enumerate(op.elements):
                    add(element, builder.index(seed, [ir.constant(position)]))
            case ir.Reshape():
                add(op.array, builder.reshape(seed, self.primal(op.array).shape))
            case ir.Close():
                self.closed[op.accumulator] = seed
            case ir.Open():
                add(op.start, seed)

    def restore(
        self, block: Block, step: Atom | None, ends: Sequence[Atom] = (), states: Sequence[Var] = ()
    ) -> None:
        """Bind the block's variables again: from a tape where there is one, else by running it.

        `ends` are its first results: the next states of a `Loop`, or all that an `If` gave.
        """
        primal, saved, versions = self.primal, self.tapes.saved[block], self.versions(block)

        def fetch(value: Var, tape: Tape) -> None:
            if isinstance(tape, Flat):
                assert step is not None
                primal.bind(value, tape.fetch(primal, self.builder, value, step))
            elif isinstance(tape, Cell):
                primal.bind(value, tape.fetch(self.builder, primal(tape.array)))
            elif isinstance(tape, int):
                primal.bind(value, ends[tape])
            else:
                primal.bind(value, self.builder.index(primal(tape), [step] if step else []))

        # Until they are undone, the earlier versions only lend their shapes.
        primal.values.update(zip(states, ends, strict=False))
        for position, thread in self.tapes.threads[block].items():
            primal.values.update(dict.fromkeys(thread, ends[position]))
        for state in states:
            if state in saved:
                fetch(state, saved[state])
        known = versions.union(saved, self.tapes.unread.intersection(block.definitions))
        boxes = {self.tapes.boxed[each]: each for each in saved if each in self.tapes.boxed}
        known.update(boxes)
        rerun = {
            statement.op.accumulator
            for statement in block.statements
            if isinstance(statement.op, ir.Close) and statement.results[0] not in known
        }
        primal.opened.clear()
        for statement in block.statements:
            if isinstance(statement.op, ir.Open):
                needed = statement.results[0] in rerun
            else:
                needed = not (
                    known.issuperset(statement.results) and rerun.isdisjoint(statement.writes)
                )
            if needed:
                primal.statement(statement)
            for result in statement.results:
                if result in saved and result not in versions:
                    fetch(result, saved[result])
                elif box := boxes.get(result):
                    fetch(box, saved[box])
                    primal.bind(result, self.builder.index(primal(box), [ir.ZERO]))

    def loop(self, statement: Statement, op: ir.For, seeds: Sequence[Atom | None]) -> None:
        # y = for i < n { f(i, a, s) }     backwards is
        # d_s = sum(for i < n { d_a[...] += ...; the cotangent that d_y[i] gives s })
        builder, cotangents, frame = self.builder, self.cotangents, Frame()
        with cotangents.accumulating(self.read_by(statement)):
            loop = builder.begin_loop(self.primal(op.bound), op.index.name)
            with builder.inside(loop.scope), cotangents.within(frame):
                self.primal.values[op.index] = loop.index
                self.restore(op.body, loop.index)
                builder.location = statement.location
                own = [
                    builder.index(seed, [loop.index]) if seed and not summed else seed
                    for seed, summed in zip(seeds, op.summed, strict=True)
                ]
                self.block(op.body, own)
                scalars = ir.in_order(frame.unfinished())
                terms = list(map(cotangents.dense, scalars))
            builder.location = statement.location
            totals = builder.end_loop(loop, terms, [True] * len(terms))
        for scalar, total in zip(scalars, totals, strict=True):
            cotangents.add(scalar, total)

    def steps(self, statement: Statement, op: ir.Loop, seeds: Sequence[Atom | None]) -> None:
        # y = loop s = a for i < n { f(i, s) }     backwards is
        # (a, d_a) = loop (s, d_s) = (y, d_y) for k < n { step n - 1 - k, undone and pulled back }
        builder, cotangents, primal = self.builder, self.cotangents, self.primal
        assert op.bound is not None
        bound, count, frame = primal(op.bound), len(op.states), Frame()
        lasts = statement.results[:count]
        moving = [k for k in range(count) if {op.states[k], lasts[k]} & cotangents.active]
        with cotangents.accumulating(op.body.free & self.read_by(statement)):
            steps = Steps(builder, bound, ir.Name("back"))
            names = map(_next_name, lasts, op.body.results)
            ends = [*map(steps.carry, primal.each(lasts), names)]
            carried = {
                k: steps.carry(seeds[k] or cotangents.zeros(lasts[k]), cotangent_name(op.states[k]))
                for k in moving
            }
            with builder.inside(steps.scope), cotangents.within(frame):
                last_step = builder.apply("subtract", bound, ir.ONE)
                step = builder.apply("subtract", last_step, steps.index)
                primal.bind(op.index, step)
                self.restore(op.body, step, ends, op.states)
                builder.location = statement.location
                rows = [seed and builder.index(seed, [step]) for seed in seeds[count:]]
                self.block(op.body, [*map(carried.get, range(count)), *rows])
                following = primal.each(op.states)
                following += [cotangents.dense(op.states[k]) for k in moving]
                scalars = ir.in_order(frame.unfinished())
                for scalar in scalars:
                    so_far = steps.carry(ir.constant(0, scalar.dtype), cotangent_name(scalar))
                    following.append(builder.apply("add_terms", so_far, cotangents.dense(scalar)))
            results = steps.finish(following)
        for last, start, first in zip(lasts, op.starts, results, strict=False):
            if last in self.tapes.earlier:
                primal.values[start] = first
        targets = [*(op.starts[k] for k in moving), *scalars]
        for target, term in zip(targets, results[count:], strict=True):
            cotangents.add(target, term)

    def branch(self, statement: Statement, op: ir.If, seeds: Sequence[Atom | None]) -> None:
        # Only the side that was taken runs backwards, so the other cannot make a NaN.
        builder, cotangents, condition = self.builder, self.cotangents, self.primal(op.condition)
        ends, earlier = self.primal.each(statement.results), self.tapes.earlier
        overwritten = [earlier[each] for each in statement.results if each in earlier]
        read = self.read_by(statement).difference(overwritten)
        with cotangents.accumulating(read if cotangents.setting.case else ()):
            scopes = [builder.begin_branch(condition, holds) for holds in (True, False)]
            frames, sides = [Frame(), Frame()], []
            for block, scope, frame in zip(ir.blocks(op), scopes, frames, strict=True):
                with builder.inside(scope), cotangents.within(frame):
                    self.restore(block, None, ends)
                    self.block(block, seeds)
                    sides.append(self.primal.each(overwritten))
            outer = ir.in_order(frames[0].unfinished() | frames[1].unfinished())
            for scope, frame, side in zip(scopes, frames, sides, strict=True):
                with builder.inside(scope), cotangents.within(frame):
                    side += map(cotangents.dense, outer)
            builder.location = statement.location
            terms = builder.end_branches(condition, scopes, list(zip(*sides, strict=True)))
        self.primal.values.update(zip(overwritten, terms, strict=False))
        for variable, term in zip(outer, terms[len(overwritten) :], strict=True):
            cotangents.add(variable, term)

    def read_by(self, statement: Statement) -> set[Var]:
        return statement.free - statement.writes


def _next_name(state: Var, following: Atom) -> ir.Name | None:
    """Name what a state is after a step, as the step does if it has a name of its own for that."""
    own = following.name if isinstance(following, Var) else None
    if own and own.is_users and state.name and own.text != state.name.text:
        return own
    return ir.Name(f"{state.name.text}_after") if state.name else None
