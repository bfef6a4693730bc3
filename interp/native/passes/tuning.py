"""Small rewrites that only machine code gains from. They come last, as `fold` would undo some."""

from __future__ import annotations

from dataclasses import replace

from chad.interp.native.passes.sites import Dependence, Nest
from chad.interp.sizes import Estimates
from chad.lang import ir
from chad.lang.ir import Atom, Block, Statement, Var
from chad.simplify.drafting import each_block, each_statement

_LONGEST_ROW = 128
_FEWEST_PASSES = 4


def merge_adds(body: Block) -> Block:
    """Merge the adds to one element, so that no add waits for another's store.

    Before:  h[i] += a;  h[i] += b;
    After:   h[i] += a + b;
    """

    def merge(block: Block) -> Block:
        adds = {each: each.op for each in block.statements if isinstance(each.op, ir.Add)}
        last = {(op.accumulator, op.indices): each for each, op in adds.items()}
        statements, sums = list[Statement](), dict[object, Atom]()
        for statement in block.statements:
            op = adds.get(statement)
            if not (op and op.value.dtype.is_float) or op.value.shape:
                statements.append(statement)
                continue
            place, total = (op.accumulator, op.indices), op.value
            if place in sums:
                adding, total = ir.Apply("add_terms", (sums[place], total)), Var(total.dtype)
                statements.append(Statement((total,), adding, statement.location))
            sums[place] = total
            if last[place] is statement:
                statements.append(
                    statement
                    if total is op.value
                    else replace(statement, op=replace(op, value=total))
                )
        return block.with_statements(statements)

    return each_block(body, merge)


def copy_reused_rows(body: Block, sizes: Estimates) -> Block:
    """Copy an iteration's short row of a matrix, if its inner loops pass over that many times.

    In lanes, the copies of neighbouring iterations are interleaved (Note [Lanes]), so reading them
    is one vector load. The rows themselves are far apart.
    """
    dependence = Dependence(body)

    def reads(block: Block, index: Var, around: list[ir.For]) -> list[Statement]:
        found = []
        for statement in block.statements:
            op = statement.op
            if isinstance(op, ir.For):
                found += reads(op.body, index, [*around, op])
            elif isinstance(op, ir.Index) and len(op.indices) == 2 == len(op.array.shape):
                moving, length = dependence.on(op.array, op.indices[1]), op.array.shape[1]
                passes = sizes.count(each.bound for each in around if each.index not in moving)
                short = sizes.knows(length) and sizes(length) <= _LONGEST_ROW
                if op.indices[0] is index and index not in moving and not op.checked and short:
                    whole = any(
                        each.index is op.indices[1] and each.bound is length for each in around
                    )
                    found += [statement] * (whole and passes >= _FEWEST_PASSES)
        return found

    def change(statement: Statement) -> list[Statement]:
        loop = statement.op
        if not isinstance(loop, ir.For):
            return [statement]
        found = [
            each
            for each in reads(loop.body, loop.index, [])
            if ir.operands(each.op)[0] in statement.free
        ]
        if not found or any(
            Nest.of(each, dependence, sizes) for each in Block((statement,)).walk()
        ):
            return [statement]
        copies = {
            ir.operands(each.op)[0]: _copy_of(ir.operands(each.op)[0], loop.index, each)
            for each in found
        }

        def from_copy(each: Statement) -> list[Statement]:
            if each not in found:
                return [each]
            array, _, column = ir.operands(each.op)
            return [replace(each, op=ir.Index(copies[array].results[0], (column,), checked=False))]

        inside = each_statement(loop.body, from_copy)
        return [
            statement.map_blocks(
                lambda _: inside.with_statements([*copies.values(), *inside.statements])
            )
        ]

    return each_statement(body, change)


def _copy_of(array: Atom, row: Var, like: Statement) -> Statement:
    column, element = Var(ir.I64), Var(array.dtype)
    read = Statement((element,), ir.Index(array, (row, column), checked=False), like.location)
    loop = ir.For(array.shape[1], column, Block((read,), (element,)), (False,))
    return Statement((Var(array.dtype, array.shape[1:]),), loop, like.location)
