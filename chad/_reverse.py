"""The reverse pass, after CHAD: each construct gives its value and a backpropagator.

The backpropagators are the methods of `_Backward`. They run while compiling and emit IR, so the
gradient program is first order, and zeros and inactive variables emit nothing. With accumulators
(`_cotangents`) and tapes (`_tapes`), it takes a constant times the operations of the function.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from contextlib import nullcontext
from functools import partial

from chad._cotangents import Cotangents, Frame, Setting
from chad._tapes import Tapes
from chad.lang import ir
from chad.lang.builder import Builder
from chad.lang.formulas import Term
from chad.lang.ir import Atom, Block, Statement, Var
from chad.lang.primitives import PRIMITIVES
from chad.lang.rebuild import Replay
from chad.lang.sweeps import SWEEPS

Backpropagator = Callable[[Sequence[Atom | None]], list[Atom]]


def reverse(
    builder: Builder, body: Block, inputs: Sequence[Var], setting: Setting
) -> tuple[list[Atom], Backpropagator]:
    """Emit the block, whose free variables the builder must already have.

    Gives its results, and a function that takes their cotangents (None for zero), emits the
    backward sweep, and gives the cotangents of `inputs`.
    """
    tapes = Tapes()
    recorded = tapes.record(body)
    forward = Replay(builder)
    results = forward.block(recorded)

    def backpropagate(seeds: Sequence[Atom | None]) -> list[Atom]:
        primal = Replay(builder, effects=False, values=dict(forward.values))
        cotangents = Cotangents(primal, setting, _active(recorded, inputs))
        _Backward(primal, tapes, cotangents).block(recorded, seeds)
        return [cotangents.finish(each) or cotangents.zeros(each) for each in inputs]

    return results, backpropagate


def _active(body: Block, inputs: Collection[Var]) -> set[Atom]:
    """The floats that change with the inputs."""
    active: set[Atom] = set(inputs)

    def visit(block: Block) -> None:
        for statement in block.statements:
            op = statement.op
            if active.isdisjoint(statement.free):
                continue
            if isinstance(op, ir.For | ir.If):
                for inner in ir.blocks(op):
                    visit(inner)
                    pairs = zip(statement.results, inner.results, strict=True)
                    active.update([result for result, value in pairs if value in active])
            elif isinstance(op, ir.Add):
                active.update([op.accumulator] if op.value in active else [])
            elif not isinstance(op, ir.Apply) or any(
                slope and operand in active
                for slope, operand in zip(
                    PRIMITIVES[op.primitive].slopes, op.arguments, strict=True
                )
            ):
                active.update(result for result in statement.results if result.dtype.is_float)

    visit(body)
    return active


class _Backward:
    def __init__(self, primal: Replay, tapes: Tapes, cotangents: Cotangents) -> None:
        self.builder = primal.builder
        self.primal = primal
        self.tapes = tapes
        self.cotangents = cotangents
        # An accumulator's cotangent is that of its final value, and every add reads from it.
        self.closed: dict[Var, Atom] = {}

    def block(self, block: Block, seeds: Sequence[Atom | None]) -> None:
        for statement in block.statements:
            if isinstance(statement.op, ir.Index) and statement.results[0].shape:
                self.cotangents.rows[statement.results[0]] = statement.op
        for result, seed in zip(block.results, seeds, strict=True):
            if seed:
                self.cotangents.add(result, seed)
        for statement in reversed(block.statements):
            self.builder.location = statement.location
            self.statement(statement)

    def statement(self, statement: Statement) -> None:
        builder, op, add = self.builder, statement.op, self.cotangents.add
        seeds = [self.cotangents.finish(result) for result in statement.results]
        if isinstance(op, ir.Open):
            seeds = [self.closed.pop(statement.results[0], None)]
        if not any(seeds) and self.closed.keys().isdisjoint(statement.writes):
            return
        match op, seeds:
            case ir.For() as loop, _:
                self.loop(statement, loop, seeds)
            case ir.If() as branch, _:
                self.branch(statement, branch, seeds)
            case ir.Add(accumulator, indices, value), _:
                add(value, builder.index(self.closed[accumulator], self.primal.each(indices)))
            case _, [seed] if seed:
                self.simple(op, statement.results[0], seed)

    def simple(self, op: ir.Operation, result: Var, seed: Atom) -> None:
        builder, add = self.builder, self.cotangents.add

        def terms(operands: Sequence[Atom]) -> list[Term]:
            return [Term(builder, each) for each in (seed, *self.primal.each((result, *operands)))]

        match op:
            case ir.Apply(arguments=(a, b)) if a is b and op.primitive in ("multiply", "product"):
                doubled = builder.apply("scale", ir.constant(2, seed.dtype), seed)
                add(
                    a,
                    builder.apply(
                        "scale" if op.primitive == "multiply" else "product",
                        doubled,
                        self.primal(a),
                    ),
                )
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

    def restore(self, block: Block, fetch: Callable[[Atom], Atom]) -> None:
        """Bind the block's variables again: from a tape where there is one, else by running it."""
        primal, saved = self.primal, self.tapes.saved[block]
        rerun = {
            statement.op.accumulator
            for statement in block.statements
            if isinstance(statement.op, ir.Close) and statement.results[0] not in saved
        }
        tapes = {value: primal(tape) for value, tape in saved.items()}
        primal.opened.clear()
        for statement in block.statements:
            if isinstance(statement.op, ir.Open):
                needed = statement.results[0] in rerun
            else:
                needed = any(each not in saved for each in statement.results) or bool(
                    statement.writes & rerun
                )
            if needed:
                primal.statement(statement)
            for result in statement.results:
                if result in saved:
                    primal.bind(result, fetch(tapes[result]))

    def loop(self, statement: Statement, op: ir.For, seeds: Sequence[Atom | None]) -> None:
        # y = for i < n { f(i, a, s) }     backwards is
        # d_s = sum(for i < n { d_a[...] += ...; the cotangent that d_y[i] gives s })
        builder, cotangents, frame = self.builder, self.cotangents, Frame()
        with cotangents.accumulating(self.read_by(statement)):
            loop = builder.begin_loop(self.primal(op.bound), op.index.name)
            with builder.inside(loop.scope), cotangents.within(frame):
                self.primal.values[op.index] = loop.index
                self.restore(op.body, lambda tape: builder.index(tape, [loop.index]))
                builder.location = statement.location
                own = [
                    builder.index(seed, [loop.index]) if seed and not summed else seed
                    for seed, summed in zip(seeds, op.summed, strict=True)
                ]
                self.block(op.body, own)
                scalars = ir.in_order(frame.unfinished())
                terms = [cotangents.finish(each) or cotangents.zeros(each) for each in scalars]
            builder.location = statement.location
            totals = builder.end_loop(loop, terms, [True] * len(terms))
        for scalar, total in zip(scalars, totals, strict=True):
            cotangents.add(scalar, total)

    def branch(self, statement: Statement, op: ir.If, seeds: Sequence[Atom | None]) -> None:
        # Only the side that was taken runs backwards, so the other cannot make a NaN.
        builder, cotangents, condition = self.builder, self.cotangents, self.primal(op.condition)
        with (
            cotangents.accumulating(self.read_by(statement))
            if cotangents.setting.case
            else nullcontext()
        ):
            scopes = [builder.begin_branch(condition, holds) for holds in (True, False)]
            frames = [Frame(), Frame()]
            for block, scope, frame in zip(ir.blocks(op), scopes, frames, strict=True):
                with builder.inside(scope), cotangents.within(frame):
                    self.restore(block, lambda tape: tape)
                    self.block(block, seeds)
            outer, sides = ir.in_order(frames[0].unfinished() | frames[1].unfinished()), []
            for scope, frame in zip(scopes, frames, strict=True):
                with builder.inside(scope), cotangents.within(frame):
                    sides.append(
                        [cotangents.finish(each) or cotangents.zeros(each) for each in outer]
                    )
            builder.location = statement.location
            terms = builder.end_branches(condition, scopes, list(zip(*sides, strict=True)))
        for variable, term in zip(outer, terms, strict=True):
            cotangents.add(variable, term)

    def read_by(self, statement: Statement) -> set[Var]:
        return statement.free - statement.writes
