"""Find the places at which the right side of an equation can jump or bend, such as `t < start`.

Each such *switch* has an *outcome*, which is a whole number that stays the same between jumps. Most
also have a *gap*, which is smooth and changes its sign where the outcome changes: here `t - start`.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from chad.lang import ir
from chad.lang.ir import F64, Atom, Block, Statement, Var
from chad.lang.ir.builder import Builder
from chad.lang.ir.replay import Replay
from chad.lang.ir.variation import dependences, reachable
from chad.lang.ops.formulas import Term, call


def _at_whole_numbers(x: Term) -> Term:
    return call("sin", math.pi * x)


def _bend(gap: Term) -> tuple[Term, Term]:
    return call("sign", gap), gap


# Each takes the result and the operands of a primitive, and gives its outcome and its gap.
_PRIMITIVES: dict[str, Callable[..., tuple[Term, Term]]] = {
    name: rule
    for names, rule in (
        ("less less_equal greater greater_equal", lambda y, a, b: (y, a - b)),
        ("floor ceil trunc i64 i32", lambda y, x: (y, _at_whole_numbers(x))),
        ("round", lambda y, x: (y, _at_whole_numbers(x + 0.5))),
        ("floor_divide", lambda y, a, b: (y, _at_whole_numbers(a / b))),
        ("remainder fmod", lambda y, a, b: (call("round", (a - y) / b), _at_whole_numbers(a / b))),
        ("sign abs atan2", lambda y, x, *others: _bend(x)),
        ("copysign", lambda y, size, sign: _bend(sign * size)),
        ("max min", lambda y, a, b: _bend(a - b)),
    )
    for name in names.split()
}
_SWEEPS = ("argmax", "argmin", "argsort")  # which have no gap
_PRIME = 65521


class _Site(NamedTuple):
    statement: Statement
    loops: tuple[ir.For | ir.Loop, ...]  # those around it
    outermost: Statement  # the function's own statement that it is in


def _is_switch(op: ir.Operation) -> bool:
    if isinstance(op, ir.Apply):
        return op.primitive in _PRIMITIVES and op.arguments[0].dtype.is_float
    return isinstance(op, ir.Sweep) and op.kind in _SWEEPS and op.vectors[0].dtype.is_float


def _sites(site: _Site) -> Iterator[_Site]:
    op = site.statement.op
    if _is_switch(op):
        yield site
    loops = (*site.loops, op) if isinstance(op, ir.For | ir.Loop) else site.loops
    for each in site.statement.children():
        yield from _sites(_Site(each, loops, site.outermost))


def _flows(statement: Statement, with_sealed: bool) -> Iterator[tuple[Atom, Atom]]:
    """Yield what depends on what. A value whose slope is stopped counts only `with_sealed`."""
    op = statement.op
    if isinstance(op, ir.Derivative):
        yield from zip(op.at, op.inputs, strict=True)
        yield from ((each, result) for each in op.body.results for result in statement.results)
    if isinstance(op, ir.Ruled) and not with_sealed:
        yield from ((each, result) for each in op.arguments for result in statement.results)
    elif with_sealed or not (isinstance(op, ir.Apply) and op.primitive == "stop_gradient"):
        yield from dependences(statement)


def _reached(body: Block, roots: Sequence[Atom], with_sealed: bool, step: int = 1) -> set[Atom]:
    """Return what depends on the roots, or with a `step` of -1 what they depend on."""
    edges = defaultdict[Atom, list[Atom]](list)
    for statement in body.walk():
        for pair in _flows(statement, with_sealed):
            source, target = pair[::step]
            edges[source].append(target)
    return reachable(roots, edges)


class Switches:
    """The switches of a function, whose first parameters are the time and the state."""

    def __init__(self, builder: Builder, function: ir.Function, varied: Sequence[Atom]) -> None:
        self._builder, self._function = builder, function
        body, (t, y, *_) = function.body, function.parameters
        used = _reached(body, body.results, with_sealed=False, step=-1)
        by_time, by_state = (_reached(body, [each], with_sealed=True) for each in (t, y))
        by_slopes = _reached(body, [y, *varied], with_sealed=False)
        found = (site for each in body.statements for site in _sites(_Site(each, (), each)))
        sites = {each.statement.results[0]: each for each in found}
        sites = {result: each for result, each in sites.items() if result in used}
        self.timed = [each for it, each in sites.items() if it in by_time and it not in by_state]
        self.moving = [
            each
            for it, each in sites.items()
            if it in by_slopes and (it in by_time or it in by_state)
        ]

    def clock(self, operands: Sequence[Atom]) -> list[Atom]:
        """Emit a hash of the outcomes of the switches that only the time throws."""
        return self._hash(self.timed, operands)

    def signature(self, operands: Sequence[Atom]) -> list[Atom]:
        """Emit a hash of the outcomes of the switches whose times have slopes."""
        return self._hash(self.moving, operands)

    def _hash(self, sites: Sequence[_Site], operands: Sequence[Atom]) -> list[Atom]:
        builder, total = self._builder, self._builder.open(ir.constant(0.0, F64))

        def note(site: _Site, indices: Sequence[Atom], outcome: Atom, gap: Atom | None) -> None:
            def weighted(at: Sequence[Atom]) -> Atom:
                key: Atom = ir.constant(sites.index(site) + 1)
                for index in (*indices, *at, ir.ZERO):  # whole weights make the sum exact
                    mixed = builder.apply("multiply", key, ir.constant(40507))
                    key = builder.apply("add", mixed, index)
                    key = builder.apply("remainder", key, ir.constant(_PRIME))
                factors = (builder.cast(it, F64) for it in (key, builder.index(outcome, at)))
                return builder.apply("multiply", *factors)

            builder.add(total, [], builder.total(outcome.shape, weighted))

        _Recorder(builder, self._function, operands, sites, note).block(self._function.body)
        return [builder.close(total)]

    def gaps(self, operands: Sequence[Atom]) -> list[Atom]:
        """Emit an array of gaps for each moving switch that has some. One not reached is 0."""
        builder, arrays = self._builder, dict[Statement, Var]()

        def note(site: _Site, indices: Sequence[Atom], outcome: Atom, gap: Atom | None) -> None:
            if gap is not None and site.statement in arrays:
                builder.add(arrays[site.statement], indices, builder.cast(gap, F64))

        replay = _Recorder(builder, self._function, operands, self.moving, note)
        for statement in self._function.body.statements:
            for site in (each for each in self.moving if each.outermost is statement):
                bounds = [each.bound for each in site.loops if each.bound]
                if len(bounds) == len(site.loops) and ir.variables(bounds) <= statement.free:
                    arrays[site.statement] = builder.open(builder.zeros(replay.each(bounds), F64))
            replay.statement(statement)
        return [*map(builder.close, arrays.values())]


class _Recorder(Replay):
    """Copies a function, and gives the outcome and the gap of each of some switches to `note`."""

    def __init__(
        self,
        builder: Builder,
        function: ir.Function,
        operands: Sequence[Atom],
        sites: Sequence[_Site],
        note: Callable[[_Site, Sequence[Atom], Atom, Atom | None], None],
    ) -> None:
        super().__init__(builder, False, dict(zip(function.parameters, operands, strict=True)))
        self._sites, self._note = {each.statement: each for each in sites}, note

    def statement(self, statement: Statement) -> None:
        super().statement(statement)
        if site := self._sites.get(statement):
            op, result = statement.op, self(statement.results[0])
            indices = self.each(each.index for each in site.loops if each.bound)
            if isinstance(op, ir.Apply):
                given = (Term(self.builder, each) for each in (result, *self.each(op.arguments)))
                outcome, gap = _PRIMITIVES[op.primitive](*given)
                self._note(site, indices, outcome.atom, gap.atom)
            else:
                self._note(site, indices, result, None)

    def derivative(self, op: ir.Derivative) -> list[Atom]:
        """Record the switches of a plain copy, since a derivative's body can add to nothing."""
        self.values.update(zip(op.inputs, self.each(op.at), strict=True))
        self.block(op.body)
        return Replay(self.builder, False, self.values).derivative(op)
