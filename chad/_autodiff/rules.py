"""Apply the rule of a `Ruled` statement, for the reverse and the forward pass.

Note [Restated values]
A rule of `custom_jvp` or `custom_vjp` computes the function's result again, beside its derivative.
As in JAX, a second derivative differentiates that code, and does not apply the rule once more
unless the code calls the function. So a pass that uses such a rule gives the statement's results
the slopes of that code. Their values stay those of the function, which is what CPython computes.
"""

from __future__ import annotations

from collections.abc import Sequence

from chad.lang import ir
from chad.lang.ir import Atom, rules
from chad.lang.ir.builder import Builder
from chad.lang.ir.regions import ruled
from chad.lang.ir.replay import Replay


def applied(
    code: rules.Code, statement: ir.Statement, primal: Primal, seeds: Sequence[Atom]
) -> list[Atom]:
    """Emit one direction of a statement's rule, and return what it makes of the seeds."""
    op, builder = statement.op, primal.builder
    assert isinstance(op, ir.Ruled)
    captured, arguments = primal.each(op.captured), primal.each(op.arguments)
    results = primal.each(statement.results)
    if op.rule.restated:  # to the rule, these stand for a call of its own function
        results = ruled(builder, results, arguments, captured, op.rule)
    moving = [each in primal.active for each in op.arguments]
    function = code(moving) if op.rule.is_selective else code()
    return rules.inlined(builder, function, [*captured, *arguments, *results, *seeds])


class Primal(Replay):
    """Copies the code that a pass differentiates. See Note [Restated values]."""

    def __init__(
        self,
        builder: Builder,
        active: set[Atom],
        values: dict[Atom, Atom] | None,
        effects: bool = True,
    ) -> None:
        super().__init__(builder, effects, values)
        self.active = active

    def statement(self, statement: ir.Statement) -> None:
        super().statement(statement)
        op, results = statement.op, statement.results
        if isinstance(op, ir.Ruled) and op.rule.restated and not self.active.isdisjoint(results):
            given = self.each((*op.captured, *op.arguments, *results))
            models = rules.inlined(self.builder, op.rule.restated, given, effects=False)
            if models != self.each(results):
                self.builder.location = statement.location
                found = rules.with_slopes_of(self.builder, self.each(op.values), models)
                self.values.update(zip(results, found, strict=True))
