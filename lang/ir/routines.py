"""Hold a function of one value as IR, so that a solver and its rule can emit it again and again.

Note [Solvers]
A solver's callback is read once, into a `Routine`. All that it closes over becomes the routine's
`floats` and `others`, so it makes no difference how a value has reached it. The solver's answer is
then marked by a `Ruled` statement whose arguments are those floats. No slope flows through the
solver's own steps, or from its starting point. The rule is made only when a pass asks for it, for
just the floats that need a derivative. It is marked in its turn, and so it serves every order.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from itertools import compress

from chad.lang import ir
from chad.lang.errors import Location
from chad.lang.frozen import frozen
from chad.lang.ir import Atom, Var
from chad.lang.ir.builder import Builder
from chad.lang.ir.regions import Differentiand
from chad.lang.ir.replay import Replay
from chad.lang.ir.scopes import Scope

Emitter = Callable[[Sequence[Atom]], Sequence[Atom]]


@frozen(eq=False)
class Routine:
    """A block that computes its results from `point`. See Note [Solvers]."""

    point: Var
    body: ir.Block

    @classmethod
    def of(cls, builder: Builder, like: Atom, emit: Callable[[Var], Sequence[Atom]]) -> Routine:
        """Record what `emit` emits. What does not depend on the point is computed here, once."""
        point, location = Var(ir.F64, like.shape), builder.location
        depth = builder.scope.depth + 1
        builder.declare([point], scope := Scope(depth, depth))
        with builder.inside(scope):
            results = emit(point)
        varying, rest, replay = {point}, [], Replay(builder)
        for each in _live(scope.block(results)):
            if isinstance(each.op, ir.Open) or not varying.isdisjoint(each.free):
                varying.update(each.results)
                rest.append(each)
            else:
                replay.statement(each)
        builder.declare([point], scope := Scope(depth, depth))
        with builder.inside(scope):
            results = replay.block(ir.Block(tuple(rest), tuple(results)))
        builder.location = location
        return cls(point, scope.block(results))

    @property
    def _free(self) -> list[Var]:
        found = self.body.free - {self.point}
        shaped = (self.point, *found, *self.body.results)
        sizes = ir.variables(size for each in shaped for size in each.shape)
        return ir.in_order(found | sizes.difference(self.body.definitions))

    @property
    def floats(self) -> list[Var]:
        return [each for each in self._free if each.dtype.is_float]

    @property
    def others(self) -> list[Var]:
        return [each for each in self._free if not each.dtype.is_float]

    def at(self, builder: Builder, point: Atom, checks: bool = False) -> list[Atom]:
        """Emit the results at a point."""
        return self._emitted(builder, checks, [self.point], [point])

    def of_point(self, builder: Builder) -> Emitter:
        return partial(self._emitted, builder, False, [self.point])

    def of_floats(self, builder: Builder, point: Atom, chosen: Sequence[Var]) -> Emitter:
        """Return what emits the results at a point, for other values of some of the floats."""
        return lambda new: self._emitted(builder, False, [self.point, *chosen], [point, *new])

    def _emitted(
        self, builder: Builder, checks: bool, old: Sequence[Atom], new: Sequence[Atom]
    ) -> list[Atom]:
        location = builder.location
        found = Replay(builder, checks, dict(zip(old, new, strict=True))).block(self.body)
        builder.location = location
        return found


def _live(block: ir.Block) -> list[ir.Statement]:
    """Return what the results and the checks need. The reader leaves abandoned tries behind."""
    live, kept = ir.variables(block.results), []
    for each in reversed(block.statements):
        if each.asserts or not (live.isdisjoint(each.results) and live.isdisjoint(each.writes)):
            live |= each.free
            kept.append(each)
    return kept[::-1]


def derived(
    builder: Builder, forward: bool, emit: Emitter, at: Sequence[Atom], seeds: Sequence[Atom]
) -> list[Atom]:
    """Emit the tangents of a function's results, or else the cotangents of its inputs."""
    function = Differentiand(builder, at)
    with builder.inside(function.scope):
        values = emit(function.inputs)
    return function.finish(values, forward, seeds)[-len(values if forward else at) :]


def columns(builder: Builder, emit: Emitter, at: Atom) -> Atom:
    """Emit the transposed Jacobian of a function from a vector to a vector."""

    def column(k: Sequence[Atom]) -> Atom:
        return derived(builder, True, emit, [at], [unit(builder, at, k[0])])[0]

    return builder.array(at.shape, column)


def unit(builder: Builder, like: Atom, position: Atom) -> Atom:
    return builder.array(
        like.shape, lambda at: builder.cast(builder.apply("equal", at[0], position), ir.F64)
    )


def selective(
    name: str, location: Location, code: Callable[..., ir.Function], *given: object
) -> ir.Rule:
    """Return the rule that `code(location, *given, forward, moving)` makes."""
    pullback, pushforward = (partial(code, location, *given, it) for it in (False, True))
    return ir.Rule(name, pullback, pushforward, is_selective=True)


def spread(
    builder: Builder, arguments: Sequence[Atom], moving: Sequence[bool], found: Sequence[Atom]
) -> list[Atom]:
    """Return a cotangent for every argument, given those of the moving ones."""
    given = dict(zip(compress(arguments, moving), found, strict=True))
    return [given.get(each) or builder.zeros(each.shape, each.dtype) for each in arguments]
