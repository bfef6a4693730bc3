"""Split an inner loop at the places where tests of its index change. See Note [Stencils].

    for j < 128 { f(u[(j - 1) % 128]) }
        =>
    zeros(128) with [0] = f(u[127]) with [1:] = for k < 127 { f(u[k]) }

The long middle then has no tests, and reads whole vectors. `joining.Places` makes each piece where
it ends up.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import pairwise

from chad.interp.native.passes.refolding import refold
from chad.lang import ir
from chad.lang.ir import Atom, Const, Statement, constant
from chad.lang.ir.integers import Integers
from chad.lang.ir.replay import Replay
from chad.lang.ops.primitives import COMPARISONS

_SHORTEST_MIDDLE = 8
_MOST_STATEMENTS = 3000  # in all the pieces of a loop, before their tests are folded


def split_off_edges(function: ir.Function) -> ir.Function:
    integers, cuts = Integers(function.body), dict[Statement, list[int]]()
    for statement in function.body.walk():
        if isinstance(op := statement.op, ir.For) and (found := _cuts(op, integers)):
            cuts[statement] = found

    class Splitter(Replay):
        def _emit(self, statement: Statement) -> Sequence[Atom]:
            if statement in cuts:
                return _in_pieces(self, statement, cuts[statement])
            return super()._emit(statement)

    return refold(function, Splitter) if cuts else function


def _cuts(loop: ir.For, integers: Integers) -> list[int]:
    """Return the ends of a loop's pieces, or nothing if it is to stay whole."""
    if not isinstance(loop.bound, Const) or any(each.loops for each in loop.body.statements):
        return []
    inside, count = list(loop.body.walk()), loop.bound.value
    changes = {at for each in inside for at in _changes(each.op, loop, integers) if 0 < at < count}
    long = [(a, b) for a, b in pairwise([0, *sorted(changes), count]) if b - a >= _SHORTEST_MIDDLE]
    ends = sorted({0, count, *(end for piece in long for end in piece)})
    return ends if 2 < len(ends) <= _MOST_STATEMENTS / max(len(inside), 1) else []


def _changes(op: ir.Operation, loop: ir.For, integers: Integers) -> Iterator[int]:
    """Yield each index from which on an operation is another linear function, or another answer."""
    if not (
        isinstance(op, ir.Apply) and len(op.arguments) == 2 and op.arguments[0].dtype is ir.I64
    ):
        return
    name, (a, b) = op.primitive, op.arguments
    if name in ("remainder", "floor_divide") and isinstance(b, Const):
        if (offset := integers.gap(a, loop.index)) is not None and b.value >= _SHORTEST_MIDDLE:
            yield from (-offset, b.value - offset)
    elif name in COMPARISONS or name in ("min", "max"):
        slope, rest = (integers.polynomial(a) - integers.polynomial(b)).split(loop.index)
        if slope.constant in (1, -1) and rest.constant is not None:
            meeting = -rest.constant * slope.constant  # the index at which the operands are equal
            is_strict = name in ("less", "greater_equal", "min", "max")
            if name in ("equal", "not_equal"):
                yield from (meeting, meeting + 1)
            else:
                yield meeting + (is_strict != (slope.constant == 1))


def _in_pieces(replay: Replay, statement: Statement, ends: list[int]) -> list[Atom]:
    builder, loop = replay.builder, statement.op
    assert isinstance(loop, ir.For)
    pieces = []
    for start, stop in pairwise(ends):
        inner = Replay(builder, values=replay.values)
        if stop - start == 1:
            inner.values[loop.index] = constant(start)
            pieces.append(inner.block(loop.body))
            continue
        own = builder.begin_loop(constant(stop - start), loop.index.name)
        with builder.inside(own.scope):
            inner.values[loop.index] = builder.apply("add", own.index, constant(start))
            yields = inner.block(loop.body)
        builder.location = statement.location
        pieces.append(builder.end_loop(own, yields, loop.summed))
    builder.location, results = statement.location, []
    for old, parts, summed in zip(
        statement.results, zip(*pieces, strict=True), loop.summed, strict=True
    ):
        if summed:
            results.append(builder.fold("add_terms", parts))
            continue
        whole = builder.zeros(replay.each(old.shape), old.dtype)
        for (start, stop), part in zip(pairwise(ends), parts, strict=True):
            whole = builder.update(whole, [constant(start)], [stop - start > 1], part)
        results.append(whole)
    return results
