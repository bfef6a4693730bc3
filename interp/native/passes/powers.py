"""Compute each power in a polynomial from the one before, by multiplying.

    for j < m { g(t ** j) }   =>   let table = scan p = 1 for j < m { (p * t, p) };  g(table[j])

Each product rounds once, so this applies only to short loops in f64.
"""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial

from chad.interp.sizes import Estimates
from chad.lang import ir
from chad.lang.ir import Atom, Block, Statement, Var
from chad.lang.ir.builder import Builder
from chad.lang.ir.regions import Steps
from chad.lang.ops.formulas import Term, call, where
from chad.simplify.drafting import drafted, each_statement, read

_MOST_STEPS = 1023
# The limit for the first power and for the ratio, which are products themselves.
_MOST_EXPONENT = 16


def tabulate_powers(body: Block, sizes: Estimates) -> Block:
    """Return a draft in which loops read such powers from tables."""

    def change(statement: Statement) -> list[Statement]:
        loop = statement.op
        if not (isinstance(loop, ir.For | ir.Loop) and loop.bound and sizes.knows(loop.bound)):
            return [statement]
        before, inside = list[Statement](), list(loop.body.statements)
        for position, each in enumerate(inside if sizes(loop.bound) <= _MOST_STEPS else ()):
            op = each.op
            if (
                isinstance(op, ir.Apply)
                and op.primitive == "power"
                and each.results[0].dtype is ir.F64
            ):
                base, exponent = op.arguments
                step, first = _line(exponent, loop.index, loop.body.definitions) or (0, 0)
                if ir.variables([base]) <= statement.free and 0 < step <= _MOST_EXPONENT >= abs(
                    first
                ):
                    steps, table = drafted(each, partial(_table, loop.bound, base, step, first))
                    before += steps
                    inside[position] = read(each.results[0], table, [loop.index], each)
        return [*before, statement.map_blocks(lambda block: block.with_statements(inside))]

    return each_statement(body, change)


def _line(atom: Atom, index: Var, made: Mapping[Var, Statement]) -> tuple[int, int] | None:
    """Return the integers (a, b) if the atom is `a * index + b`, or else None."""
    if isinstance(atom, ir.Const):
        return (0, int(atom.value)) if float(atom.value).is_integer() else None
    if atom is index:
        return 1, 0
    op = made[atom].op if atom in made else None
    if not isinstance(op, ir.Apply) or op.primitive not in ("f64", "add", "subtract", "multiply"):
        return None
    left = _line(op.arguments[0], index, made)
    if op.primitive == "f64" or not left:
        return left
    if not (right := _line(op.arguments[1], index, made)):
        return None
    (a, b), (c, d), sign = left, right, -1 if op.primitive == "subtract" else 1
    if op.primitive == "multiply":
        return None if a and c else (a * d + b * c, b * d)
    return a + sign * c, b + sign * d


def _table(bound: Atom, base: Atom, step: int, first: int, builder: Builder) -> Atom:
    """Emit the table of `base ** (step * j + first)` for each `j < bound`."""
    t, loop = Term(builder, base), Steps(builder, bound)
    power = Term(builder, loop.carry((t**first).atom))
    with builder.inside(loop.scope):
        # A negative power of 0 is infinite, and no later power can be computed from that. So each
        # power is computed directly until the exponent is no longer negative.
        for position, exponent in enumerate(range(first + step, step, step), 1):
            power = where(call("equal", Term(builder, loop.index), position), t**exponent, power)
        following = power * t**step
    return loop.finish([following.atom], [power.atom])[1]
