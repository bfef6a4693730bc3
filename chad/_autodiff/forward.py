"""The forward pass: each statement again, with its tangent beside it.

It needs no tapes. A loop or a branch gives the tangents of its active results as more results, and
a `Loop` carries those of its states.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import compress

from chad._autodiff.activity import activity
from chad._autodiff.rules import Primal, applied
from chad.lang import ir
from chad.lang.ir import Atom, Block, Statement, Var
from chad.lang.ir.builder import Builder
from chad.lang.ir.regions import Differentiand
from chad.lang.ops.formulas import Term
from chad.lang.ops.operations import OPERATIONS
from chad.lang.ops.primitives import CASTS, PRIMITIVES
from chad.lang.ops.sweeps import SWEEPS


def forward(
    builder: Builder, body: Block, tangents: dict[Atom, Atom], values: dict[Atom, Atom]
) -> tuple[list[Atom], list[Atom]]:
    """Emit the block, given `values` for its free variables and `tangents` for some of them.

    Gives its results, and the tangents of those that are floats.
    """
    replay = _Forward(builder, values, tangents, activity(body, tangents))
    return replay.block(body), replay.dense(ir.floats(body.results))


class _Forward(Primal):
    def __init__(
        self,
        builder: Builder,
        values: dict[Atom, Atom],
        tangents: dict[Atom, Atom],
        active: set[Atom],
    ) -> None:
        super().__init__(builder, active, values)
        self.tangents = tangents

    def dense(self, atoms: Iterable[Atom]) -> list[Atom]:
        return [
            self.tangents.get(each) or self.builder.zeros(self(each).shape, each.dtype)
            for each in atoms
        ]

    def statement(self, statement: Statement) -> None:
        builder, op, results = self.builder, statement.op, statement.results
        moving = [each in self.active for each in results]
        if not any(moving) and self.active.isdisjoint(statement.writes):
            return super().statement(statement)
        builder.location = statement.location
        if isinstance(op, ir.For):
            found = self.loop(statement, op, moving)
        elif isinstance(op, ir.Loop):
            found = self.steps(statement, op, moving)
        elif isinstance(op, ir.If):
            found = builder.branch(
                self(op.condition),
                lambda holds: self.both(op.then if holds else op.otherwise, moving),
            )
        elif isinstance(op, ir.Call):
            super().statement(statement)
            found = [*self.each(results), *self.call(statement, op, moving)]
        else:
            super().statement(statement)
            found = [*self.each(results), *compress(self.simple(statement), moving)]
        for old, new in zip(results, found, strict=False):
            self.bind(old, new)
        for old, new in zip(compress(results, moving), found[len(results) :], strict=True):
            self.tangents[old] = new
            ir.adopt_name(new, _tangent_name(old))
        return None

    def both(self, block: Block, moving: Sequence[bool]) -> list[Atom]:
        return self.block(block) + self.dense(compress(block.results, moving))

    def loop(self, statement: Statement, op: ir.For, moving: list[bool]) -> list[Atom]:
        builder = self.builder
        loop = builder.begin_loop(self(op.bound), op.index.name)
        self.values[op.index] = loop.index
        with builder.inside(loop.scope):
            yields = self.both(op.body, moving)
        builder.location = statement.location
        return builder.end_loop(loop, yields, [*op.summed, *compress(op.summed, moving)])

    def steps(self, statement: Statement, op: ir.Loop, moving: list[bool]) -> list[Atom]:
        """Emit a `Loop` with tangents. A state that only the steps need is added to `moving`."""
        steps, count = self.begin_steps(op), len(op.states)
        for k, (state, start) in enumerate(zip(op.states, op.starts, strict=True)):
            moving[k] = moving[k] or state in self.active
            if moving[k]:
                self.tangents[state] = steps.carry(self.dense([start])[0], _tangent_name(state))
        with self.builder.inside(steps.scope):
            values = self.block(op.body)
            tangents = self.dense(compress(op.body.results, moving))
        carried, outputs = sum(moving[:count]), len(values) - count
        found = steps.finish(
            values[:count] + tangents[:carried], values[count:] + tangents[carried:]
        )
        stacked = found[count + carried :]
        return (
            found[:count] + stacked[:outputs] + found[count : count + carried] + stacked[outputs:]
        )

    def terms(self, atoms: Iterable[Atom]) -> list[Term]:
        return [Term(self.builder, each) for each in atoms]

    def call(self, statement: Statement, op: ir.Call, moving: list[bool]) -> list[Atom]:
        """Return the tangents of the moving results. The others' rules may assume too much."""
        changes = (self.tangents.get(each) for each in op.operands)
        tangents = [each and Term(self.builder, each) for each in changes]
        given = self.terms(self.each((*statement.results, *op.operands)))
        chosen = compress(OPERATIONS[op.name].rules, moving)
        return [rules.pushforward(*tangents, *given).atom for rules in chosen if rules]

    def simple(self, statement: Statement) -> list[Atom]:
        """Return the tangents of a statement that has no block."""
        builder, op, dense = self.builder, statement.op, self.dense
        given = self.terms(self.each((*statement.results, *ir.operands(op))))
        match op:
            case ir.Apply() if op.primitive in CASTS:
                return [builder.apply(op.primitive, *dense(op.arguments))]
            case ir.Apply():
                parts = [
                    slope(Term(builder, self.tangents[operand]), *given).atom
                    for operand, slope in zip(
                        op.arguments, PRIMITIVES[op.primitive].slopes, strict=True
                    )
                    if slope and operand in self.tangents
                ]
                return [builder.fold("add_terms", parts)]
            case ir.Index():
                return [builder.index(self.tangents[op.array], self.each(op.indices))]
            case ir.Fill():
                return [builder.fill(self.each(op.shape), self.tangents[op.value])]
            case ir.Stack():
                return [builder.stack(dense(op.elements))]
            case ir.Reshape():
                return [builder.reshape(self.tangents[op.array], self.each(op.shape))]
            case ir.Sweep():
                pushforward = SWEEPS[op.kind].pushforward
                assert pushforward is not None
                return [pushforward(*self.terms(dense(op.vectors)), *given).atom]
            case ir.Update():
                array, value = dense([op.array, op.value])
                return [builder.update(array, self.each(op.indices), op.spans, value)]
            case ir.Open():
                return [builder.open(*dense([op.start]))]
            case ir.Add() if op.value in self.tangents:
                place = self.each(op.indices)
                builder.add(self.accumulator(op.accumulator), place, self.tangents[op.value])
            case ir.Close():
                return [builder.close(self.accumulator(op.accumulator))]
            case ir.Ruled() if op.rule.pushforward:
                return applied(op.rule.pushforward, statement, self, dense(op.arguments))
            case ir.Ruled():
                return self.transposed_rule(statement, op)
        return []

    def accumulator(self, primal: Var) -> Var:
        tangent = self.tangents[primal]
        assert isinstance(tangent, Var)
        return tangent

    def transposed_rule(self, statement: Statement, op: ir.Ruled) -> list[Atom]:
        """Push tangents through an `adjoint`, by transposing it.

        It is linear in the cotangent, so its reverse derivative is its transpose.
        """
        builder, results = self.builder, self.each(statement.results)
        seeds = self.dense(op.arguments)
        rule = Differentiand(builder, [builder.zeros(each.shape, each.dtype) for each in results])
        with builder.inside(rule.scope):
            found = applied(op.rule.function, statement, self, rule.inputs)
        moving = [each in self.tangents for each in op.arguments]
        values = list(compress(found, moving))
        return rule.finish(values, False, list(compress(seeds, moving)))[len(values) :]


def _tangent_name(variable: Var) -> ir.Name | None:
    return ir.Name(f"{variable.name.text}_dot") if variable.name else None
