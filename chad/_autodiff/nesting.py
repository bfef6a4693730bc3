"""Expand pending derivatives, the innermost first, so each pass sees only first-order code.

Each has inputs of its own, so an inner derivative cannot mistake an outer one's for them.
"""

from __future__ import annotations

from collections.abc import Callable

from chad._autodiff import repeats
from chad._autodiff.cotangents import Setting
from chad._autodiff.forward import forward
from chad._autodiff.reverse import reverse
from chad.lang import ir, limits
from chad.lang.errors import CompileError
from chad.lang.ir import Atom, Block, Function, Statement
from chad.lang.ir.builder import Builder
from chad.lang.ir.rebuild import rebuild
from chad.lang.ir.replay import Replay
from chad.simplify.drafting import each_statement, read

_MOST_ROUNDS = 100


def expanded(
    function: Function, setting: Setting, tidy: Callable[[Function], Function]
) -> Function:
    """Replace every `Derivative` by first-order code. `tidy` simplifies after each round."""
    rounds, before = 0, _size(function)
    while first := _pending(function.body):
        if (rounds := rounds + 1) > _MOST_ROUNDS:
            message = "this derivative never ends: an `adjoint` differentiates its own function"
            raise CompileError(message, first.location)
        builder = Builder(function.parameters)
        function = builder.finish(_Expander(builder, setting).block(function.body))
        function = without_rules(function, repeats.MARK)
        limits.check_derived(_size(function), before, first.location)
        function = tidy(function)
    return function


def without_rules(function: Function, name: str = "") -> Function:
    """Remove the markers of rules once they are no longer needed: all, or those with this name."""

    def change(statement: Statement) -> list[Statement]:
        if not isinstance(statement.op, ir.Ruled) or name not in ("", statement.op.rule.name):
            return [statement]
        pairs = zip(statement.results, statement.op.values, strict=True)
        return [read(result, value, (), statement) for result, value in pairs]

    draft = each_statement(function.body, change)
    return function if draft is function.body else rebuild(Function(function.parameters, draft))


def _size(function: Function) -> int:
    return sum(1 for _ in function.body.walk())


def _pending(block: Block) -> Statement | None:
    return next((each for each in block.walk() if isinstance(each.op, ir.Derivative)), None)


class _Expander(Replay):
    def __init__(self, builder: Builder, setting: Setting) -> None:
        super().__init__(builder)
        self.setting = setting

    def derivative(self, op: ir.Derivative) -> list[Atom]:
        if _pending(op.body):
            return super().derivative(op)
        builder, (outputs, seeds) = self.builder, op.split(op.body.results)
        values: dict[Atom, Atom] = {each: self(each) for each in op.body.free}
        values.update(zip(op.inputs, self.each(op.at), strict=True))
        body = repeats.prepared(Block(op.body.statements, tuple(outputs)), op.inputs)
        steps = Block(tuple(op.body.needed_for(seeds)), tuple(seeds))
        given = iter(Replay(builder, effects=False, values=dict(values)).block(steps))
        if op.forward:
            results, tangents = forward(
                builder, body, dict(zip(op.inputs, given, strict=True)), values
            )
            return results + tangents
        results, backpropagate = reverse(builder, body, op.inputs, self.setting, values)
        return results + backpropagate([next(given) if v.dtype.is_float else None for v in outputs])
