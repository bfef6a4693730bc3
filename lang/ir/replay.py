"""Emit existing IR through a builder again. Most passes are a `Replay` with a few cases changed."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, assert_never

from chad.lang import ir
from chad.lang.ir import Atom, Var
from chad.lang.ir.regions import Differentiand, Steps, ruled

if TYPE_CHECKING:
    from chad.lang.ir.builder import Builder


class Replay:
    """A copy of some IR in the making. Call it with an old atom to get the new one.

    `values` maps old atoms to new ones. Without `effects`, the copy leaves out asserts, and adds
    to accumulators that were opened before the copy began.
    """

    def __init__(
        self, builder: Builder, effects: bool = True, values: dict[Atom, Atom] | None = None
    ) -> None:
        self.builder = builder
        self.effects = effects
        self.values = {} if values is None else values
        self.opened: set[Var] = set()

    def __call__(self, atom: Atom) -> Atom:
        return self.values.get(atom, atom)

    def each(self, atoms: Iterable[Atom]) -> list[Atom]:
        values = self.values
        return [values.get(atom, atom) for atom in atoms]

    def bind(self, old: Var, new: Atom) -> None:
        self.values[old] = new
        ir.adopt_name(new, old.name)

    def block(self, block: ir.Block) -> list[Atom]:
        for statement in block.statements:
            self.statement(statement)
        return self.each(block.results)

    def statement(self, statement: ir.Statement) -> None:
        self.builder.location = statement.location
        for old, new in zip(statement.results, self._emit(statement), strict=True):
            self.bind(old, new)

    def _accumulator(self, old: Var) -> Var:
        new = self(old)
        assert isinstance(new, Var)
        return new

    def _emit(self, statement: ir.Statement) -> Sequence[Atom]:
        builder, op = self.builder, statement.op
        match op:
            case ir.Apply():
                return [builder.apply(op.primitive, *self.each(op.arguments))]
            case ir.Index():
                return [builder.index(self(op.array), self.each(op.indices))]
            case ir.For():
                return self._loop(statement, op)
            case ir.If():
                return builder.branch(
                    self(op.condition), lambda holds: self.block(op.then if holds else op.otherwise)
                )
            case ir.Add():
                if self.effects or op.accumulator in self.opened:
                    accumulator = self._accumulator(op.accumulator)
                    builder.add(accumulator, self.each(op.indices), self(op.value))
                return []
            case ir.Copy():
                return [self(op.value)]
            case ir.Fill():
                return [builder.fill(self.each(op.shape), self(op.value))]
            case ir.Stack():
                return [builder.stack(self.each(op.elements))]
            case ir.Reshape():
                return [builder.reshape(self(op.array), self.each(op.shape))]
            case ir.Sweep():
                return [builder.sweep(op.kind, *self.each(op.vectors))]
            case ir.Call():
                return builder.call(op.name, *self.each(op.operands))
            case ir.Update():
                indices = self.each(op.indices)
                return [builder.update(self(op.array), indices, op.spans, self(op.value))]
            case ir.Loop():
                return self._steps(op)
            case ir.Derivative():
                return self.derivative(op)
            case ir.Ruled():
                values, arguments = self.each(op.values), self.each(op.arguments)
                return ruled(builder, values, arguments, self.each(op.captured), op.rule)
            case ir.Open():
                self.opened.add(statement.results[0])
                return [builder.open(self(op.start))]
            case ir.Close():
                return [builder.close(self._accumulator(op.accumulator))]
            case ir.Assert():
                if self.effects:
                    details = self.each(op.details)
                    builder.require(
                        self(op.condition), op.message, op.template, details, op.implied, op.raises
                    )
                return []
            case _:
                assert_never(op)

    def _loop(self, statement: ir.Statement, op: ir.For) -> list[Atom]:
        builder, bound = self.builder, self(op.bound)
        if bound is ir.ONE:
            self.values[op.index] = ir.ZERO
            pairs = zip(self.block(op.body), op.summed, strict=True)
            return [value if summed else builder.stack([value]) for value, summed in pairs]
        loop = builder.begin_loop(bound, op.index.name)
        self.values[op.index] = loop.index
        with builder.inside(loop.scope):
            yields = self.block(op.body)
        builder.location = statement.location
        return builder.end_loop(loop, yields, op.summed)

    def begin_steps(self, op: ir.Loop) -> Steps:
        """Begin a copy of the loop, and bind its index and states. The caller emits its body."""
        steps = Steps(self.builder, op.bound and self(op.bound), op.index.name)
        self.values[op.index] = steps.index
        for state, start in zip(op.states, self.each(op.starts), strict=True):
            self.values[state] = steps.carry(start, state.name)
        return steps

    def _steps(self, op: ir.Loop) -> list[Atom]:
        steps = self.begin_steps(op)
        with self.builder.inside(steps.scope):
            results = self.block(op.body)
        return steps.finish(results[: len(op.states)], results[len(op.states) :])

    def derivative(self, op: ir.Derivative) -> list[Atom]:
        function = Differentiand(self.builder, self.each(op.at))
        for old, new in zip(op.inputs, function.inputs, strict=True):
            self.bind(old, new)
        with self.builder.inside(function.scope):
            values, seeds = op.split(self.block(op.body))
        return function.finish(values, op.forward, seeds)
