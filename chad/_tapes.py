"""Decide what the forward sweep saves for the backward one.

Inside a loop or a branch, what took a loop to compute is saved and the rest is computed again:
computing everything again would multiply the cost by the depth of nesting. The operands of
comparisons are saved too, since a fused multiply-add could make them come out differently.

Two things are never saved. One is an array whose size varies with the loop. The other is an
array inside a branch, since the side not taken would have to pay for a stand-in. The statement
that makes such an array runs again inside its own backward step.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from chad.lang import ir
from chad.lang.ir import Block, Statement, Var
from chad.lang.naming import default_name
from chad.lang.primitives import COMPARISONS

_DECISIONS = COMPARISONS | {"max", "min", "abs", "sign", "floor", "ceil", "round", "i64", "i32"}


@dataclass
class Tapes:
    """Extends loops and branches to give what they save as more results. That makes a draft."""

    # For each block, the result of its statement that holds each saved variable.
    saved: dict[Block, dict[Var, Var]] = field(default_factory=dict)

    def record(self, block: Block) -> Block:
        return Block(tuple(map(self._statement, block.statements)), block.results)

    def _statement(self, statement: Statement) -> Statement:
        for result in statement.results:
            if result.shape or statement.loops:  # so that its cotangent can be named after it
                result.name = default_name(statement, result)
        op = statement.op
        if isinstance(op, ir.For):
            return self._loop(statement, op)
        return self._branch(statement, op) if isinstance(op, ir.If) else statement

    def _loop(self, statement: Statement, op: ir.For) -> Statement:
        body = self.record(op.body)
        inner = {op.index, *body.definitions}
        given = zip(body.results, statement.results, op.summed, strict=True)
        saved = {
            value: result
            for value, result, summed in given
            if not summed and value in body.definitions
        }
        extra = {
            value: Var(value.dtype, (op.bound, *value.shape), value.name)
            for value in _worth_saving(body)
            if value not in saved and inner.isdisjoint(value.shape)
        }
        body = Block(body.statements, (*body.results, *extra))
        self.saved[body] = {**saved, **extra}
        op = replace(op, body=body, summed=(*op.summed, *[False] * len(extra)))
        return Statement((*statement.results, *extra.values()), op, statement.location)

    def _branch(self, statement: Statement, op: ir.If) -> Statement:
        sides = [self.record(op.then), self.record(op.otherwise)]
        extra = {
            value: Var(value.dtype, (), value.name)
            for side in sides
            for value in _worth_saving(side)
            if not value.shape and value not in side.results
        }
        results = (*statement.results, *extra.values())
        for position, side in enumerate(sides):
            values = (
                each if each in side.definitions else ir.constant(0, each.dtype) for each in extra
            )
            side = sides[position] = Block(side.statements, (*side.results, *values))
            pairs = zip(side.results, results, strict=True)
            self.saved[side] = {
                value: result for value, result in pairs if value in side.definitions
            }
        return Statement(results, ir.If(op.condition, *sides), statement.location)


def _worth_saving(block: Block) -> list[Var]:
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
    return list(found)


def _decides(statement: Statement) -> bool:
    op = statement.op
    if isinstance(op, ir.Apply):
        return op.primitive in _DECISIONS and op.arguments[0].dtype.is_float
    return any(map(_decides, statement.children()))
