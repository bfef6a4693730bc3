"""Take inner products from a whole matrix product, where a loop fills a triangle with them.

    loop c for i < n { c with [i, i:] = for k < n - i { dot(x[i], x[i + k]) } }
        =>
    let table = for p < n, q < n { dot(x[p], x[q]) };
    loop c for i < n { c with [i, i:] = for k < n - i { table[i, i + k] } }

That is twice the arithmetic, but a matrix product runs many times as fast as a row at a time. The
table is no larger than the loop's own matrix. Each step takes one sum out of a loop.
"""

from __future__ import annotations

from functools import cache, partial

from chad.lang import ir
from chad.lang.ir import Atom, Block, Statement, Var
from chad.lang.ir.integers import Integers
from chad.lang.ops.primitives import PRODUCTS
from chad.simplify.drafting import each_statement, read


def complete_triangles(body: Block) -> Block:
    integers = cache(partial(Integers, body))

    def change(statement: Statement) -> list[Statement]:
        loop = statement.op
        if not (isinstance(loop, ir.Loop) and loop.bound):
            return [statement]
        sides = [each.shape[0] for each in loop.states if each.shape == each.shape[:1] * 2 != ()]
        tables: list[Statement] = []

        def in_row(row: Statement) -> Statement:
            if not (isinstance(row.op, ir.For) and _is_triangle(loop, row.op, sides, integers())):
                return row
            inner = {
                *ir.bound_by(loop),
                *loop.body.definitions,
                row.op.index,
                *row.op.body.definitions,
            }
            steps = [_from_table(each, inner, sides, tables) for each in row.op.body.statements]
            return row.map_blocks(lambda block: block.with_statements(steps))

        rows = list(map(in_row, loop.body.statements)) if sides else loop.body.statements
        return [*tables, statement.map_blocks(lambda block: block.with_statements(rows))]

    return each_statement(body, change)


def _is_triangle(outer: ir.Loop, inner: ir.For, sides: list[Atom], integers: Integers) -> bool:
    """Tell whether two loops cover about half of a square with one of these sides."""
    assert outer.bound
    slope, rest = integers.polynomial(inner.bound).split(outer.index)
    longest = rest + integers.polynomial(outer.bound) if slope.constant == 1 else rest
    return slope.constant in (1, -1) and any(
        integers.gap(side, outer.bound) in (0, 1)
        and (integers.polynomial(side) - longest).constant in (-1, 0, 1)
        for side in sides
    )


def _from_table(
    total: Statement, inner: set[Var], sides: list[Atom], tables: list[Statement]
) -> Statement:
    """Return a read in place of an inner product of two rows or columns, and add its table."""
    op = total.op
    if not (isinstance(op, ir.For) and op.summed == (True,) and len(op.body.statements) == 3):
        return total
    *reads, product = (each.op for each in op.body.statements)
    places = [
        at
        for each in reads
        if isinstance(each, ir.Index) and not each.checked
        for at, size in zip(each.indices, each.array.shape, strict=False)
        if isinstance(at, Var) and at in inner and size in sides
    ]
    is_product = isinstance(product, ir.Apply) and product.primitive in PRODUCTS
    if not (is_product and len(places) == 2 == len({*places}) and total.free & inner == {*places}):
        return total
    if op.bound in inner:
        return total
    table = total
    for each, at in zip(reads[::-1], places[::-1], strict=True):
        if not (isinstance(each, ir.Index) and at in each.indices):
            return total
        size, (value,) = each.array.shape[each.indices.index(at)], table.results
        loop = ir.For(size, at, Block((table,), (value,)), (False,))
        table = Statement((Var(value.dtype, (size, *value.shape)),), loop, total.location)
    tables.append(table)
    return read(total.results[0], table.results[0], places, total)
