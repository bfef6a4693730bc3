"""Find the accumulators where different iterations of a `for` may add to the same element."""

from __future__ import annotations

from chad.lang import ir
from chad.lang.ir import Atom, Statement, Var


def contended(statement: Statement, loop: ir.For) -> list[Var]:
    """Return the accumulators that have an element to which two iterations may add."""
    inside = list(loop.body.walk())
    made = {result: each.op for each in inside for result in each.results}
    bounds = {
        each.op.index: each.op.bound for each in inside if isinstance(each.op, ir.For | ir.Loop)
    }

    def operands(atom: Atom | None, *primitives: str) -> list[tuple[Atom, ...]]:
        op = made.get(atom) if isinstance(atom, Var) else None
        applies = isinstance(op, ir.Apply) and op.primitive in primitives
        return [ir.operands(op), ir.operands(op)[::-1]] if op and applies else []

    def is_outside(atom: Atom) -> bool:
        return isinstance(atom, ir.Const) or atom in statement.free

    def slice_of(position: Atom) -> Atom | None:
        """Return an atom that identifies the iteration's own range of an axis, or None.

        The position must be `i`, `i + fixed` or `i * length + j`, where `j < length`.
        """
        if position is loop.index:
            return position
        for first, second in operands(position, "add"):
            if first is loop.index and is_outside(second):
                return position
            bound = bounds.get(second) if isinstance(second, Var) else None
            limits = [bound, *(pair[0] for pair in operands(bound, "min"))]
            for index, length in operands(first, "multiply"):
                if index is loop.index and is_outside(length) and length in limits:
                    return first
        return None

    common: dict[Var, set[tuple[int, Atom | None]]] = {}
    for each in inside:
        if isinstance(op := each.op, ir.Add):
            found = {pair for pair in enumerate(map(slice_of, op.indices)) if pair[1]}
            common[op.accumulator] = common.get(op.accumulator, found) & found
    return [each for each in ir.in_order(statement.writes) if not common[each]]
