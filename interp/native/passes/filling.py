"""Fill a large array by a loop, so that threads can share the cost of its new pages."""

from __future__ import annotations

from chad.interp.sizes import Estimates
from chad.lang import ir
from chad.lang.ir import Atom, Block, Statement, Var

_FEWEST_ELEMENTS = 1 << 17


def fill_by_loops(block: Block, sizes: Estimates) -> Block:
    """Return valid IR, which must not be folded again. An array that is to be updated is left."""
    updated = {each.op.array for each in block.statements if isinstance(each.op, ir.Update)}

    def change(statement: Statement) -> Statement:
        op = statement.op
        if not isinstance(op, ir.Fill) or sizes.count(op.shape) < _FEWEST_ELEMENTS:
            return statement
        return statement if statement.results[0] in updated else _loop(statement, op.value)

    return block.with_statements(map(change, block.statements))


def _loop(statement: Statement, value: Atom) -> Statement:
    (array,) = statement.results
    body = Block((), (value,))
    if len(array.shape) > 1:
        row = Var(array.dtype, array.shape[1:])
        body = Block((_loop(Statement((row,), statement.op, statement.location), value),), (row,))
    return Statement(
        (array,), ir.For(array.shape[0], Var(ir.I64), body, (False,)), statement.location
    )
