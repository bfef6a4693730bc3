"""Build the forms whose blocks have inputs of their own: `Loop` and `Derivative`.

steps = Steps(builder, bound)
total = steps.carry(start)
with builder.inside(steps.scope):
    following = ...
(last,) = steps.finish([following])
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from chad.lang import ir
from chad.lang.ir import Atom, Statement, Var

if TYPE_CHECKING:
    from chad.lang.ir.builder import Builder, OpenLoop


class Steps:
    """A `Loop` under construction. Without a bound, its first state is its condition."""

    def __init__(self, builder: Builder, bound: Atom | None, name: ir.Name | None = None) -> None:
        self.builder = builder
        self.location = builder.location
        self.range: OpenLoop | None = builder.begin_loop(bound, name) if bound else None
        self.index = self.range.index if self.range else Var(ir.I64)
        self.scope = self.range.scope if self.range else builder.new_scope([self.index])
        self.states: list[Var] = []
        self.starts: list[Atom] = []

    def carry(self, start: Atom, name: ir.Name | None = None) -> Var:
        """Add a state to the loop, and return the variable that holds it in the body."""
        state = Var(start.dtype, start.shape, name)
        self.builder.declare([state], self.scope)
        self.states.append(state)
        self.starts.append(start)
        return state

    def finish(self, following: Sequence[Atom], outputs: Sequence[Atom] = ()) -> list[Atom]:
        """Emit the loop. Return the last states, and then the array of each output."""
        builder, bound = self.builder, self.range.bound if self.range else None
        builder.location = self.location
        if self.range and not self.states:
            return builder.end_loop(self.range, outputs, [False] * len(outputs))
        distinct = list(dict.fromkeys(outputs))
        body = self.scope.block([*following, *distinct])
        results = [Var(each.dtype, each.shape, each.name) for each in self.states]
        for output in distinct:
            assert bound is not None
            shape = builder.stacked_shape(bound, [self.index, *self.states], body, output)
            results.append(Var(output.dtype, shape))
        op = ir.Loop(bound, self.index, tuple(self.states), tuple(self.starts), body)
        placed = builder.place_compound(Statement(tuple(results), op, self.location))
        stacked = placed[len(self.states) :]
        return [*placed[: len(self.states)], *(stacked[distinct.index(each)] for each in outputs)]


class Differentiand:
    """The function of a `Derivative` under construction."""

    def __init__(self, builder: Builder, at: Sequence[Atom]) -> None:
        self.builder = builder
        self.location = builder.location
        self.at = tuple(at)
        self.inputs = tuple(Var(it.dtype, it.shape, getattr(it, "name", None)) for it in at)
        self.scope = builder.new_scope(self.inputs)

    def finish(self, values: Sequence[Atom], forward: bool, seeds: Sequence[Atom]) -> list[Atom]:
        """Emit the `Derivative`. Return the function's values, and then the derivatives."""
        sizes = dict.fromkeys(size for value in values for size in value.shape)
        hidden = [size for size in sizes if not self.builder.visible(size)]
        results: list[Var] = []
        outside: dict[Atom, Atom] = {}
        for value in (*hidden, *values):
            results.append(Var(value.dtype, tuple(outside.get(size, size) for size in value.shape)))
            if value in hidden:
                outside.setdefault(value, results[-1])
        models = ir.floats(results) if forward else self.inputs
        results += [Var(each.dtype, each.shape) for each in models]
        body = self.scope.block([*hidden, *values, *seeds])
        op = ir.Derivative(forward, self.inputs, self.at, len(seeds), body)
        placed = self.builder.place_compound(Statement(tuple(results), op, self.location))
        return list(placed[len(hidden) :])


def ruled(
    builder: Builder,
    values: Sequence[Atom],
    arguments: Sequence[Atom],
    captured: Sequence[Atom],
    rule: ir.Rule,
) -> list[Atom]:
    results = tuple(Var(each.dtype, each.shape) for each in values)
    op = ir.Ruled(tuple(values), tuple(arguments), tuple(captured), rule)
    return list(builder.place_compound(Statement(results, op, builder.location)))
