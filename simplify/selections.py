"""Sum over the elements that a mask selects without gathering them, as in `np.mean(x[mask])`.

    let order = argsort(for i < n { i64(not mask[i]) });
    sum(for k < sum(for i < n { i64(mask[i]) }) { f(x[order[k]]) })
        =>
    sum(for i < n { if mask[i] { f(x[i]) } else { 0 } })

An array over the selection gets a *twin* over the whole mask, which such sums read in its place.
This rewrite knows the form that the Python front end emits, so it comes before the others. Each
step leaves one sum over a selection fewer.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from chad.lang import ir
from chad.lang.ir import Atom, Block, Statement, Var
from chad.simplify.drafting import each_block, each_statement, read, zeros


@dataclass
class _Selection:
    mask: Atom
    order: Var
    twins: dict[Atom, Var] = field(default_factory=dict)


def sum_under_masks(body: Block) -> Block:
    return each_block(body, _sum_in)


def _sum_in(block: Block) -> Block:
    """A sum in an inner loop stays as it is, since the selection may be far the shorter."""
    orders = {
        mask: each.results[0]
        for each in block.statements
        if isinstance(each.op, ir.Sweep) and each.op.kind == "argsort"
        if (mask := _mask_of(block, each.op.vectors[0], "i64", "logical_not"))
    }
    if not orders:
        return block
    selections: dict[Atom, _Selection] = {
        count: _Selection(mask, orders[mask])
        for count in block.definitions
        if not count.shape and (mask := _mask_of(block, count, "i64")) in orders and mask
    }
    statements, has_changed = list[Statement](), False
    for statement in block.statements:
        op = statement.op
        own = selections.get(op.bound) if isinstance(op, ir.For) else None
        whole = own and _over_mask(statement, own)
        if whole and isinstance(op, ir.For) and all(op.summed):
            statements.append(whole)
            has_changed = True
        else:
            statements += [statement, whole] if whole else [statement]
    return block.with_statements(statements) if has_changed else block


def _mask_of(block: Block, value: Atom, *primitives: str) -> Atom | None:
    """Return the vector if a loop makes this value of its elements, by just these primitives."""
    maker = block.definitions.get(value) if isinstance(value, Var) else None
    if not (maker and isinstance(loop := maker.op, ir.For)):
        return None
    made: dict[Atom, ir.Operation] = {key: each.op for key, each in loop.body.definitions.items()}
    op = made.get(loop.body.results[maker.results.index(value)])
    for name in primitives:
        if not (isinstance(op, ir.Apply) and op.primitive == name):
            return None
        op = made.get(op.arguments[0])
    if not (isinstance(op, ir.Index) and op.indices == (loop.index,)):
        return None
    return op.array if op.array.dtype is ir.BOOL and op.array.shape == (loop.bound,) else None


def _over_mask(statement: Statement, selection: _Selection) -> Statement | None:
    """Return a loop over the whole mask, or None if the loop needs its place in the selection."""
    loop, position = statement.op, Var(ir.I64)
    assert isinstance(loop, ir.For)
    if not all(loop.summed) and (any(loop.summed) or not statement.pure):
        return None

    def moved(each: Statement) -> list[Statement]:
        op = each.op
        if isinstance(op, ir.Index) and op.indices[0] is loop.index:
            if op.array is selection.order:
                return [read(each.results[0], position, (), each)]
            if twin := selection.twins.get(op.array):
                checked = op.checked and len(op.indices) > 1
                return [replace(each, op=ir.Index(twin, (position, *op.indices[1:]), checked))]
        return [each]

    moved_body, test = each_statement(loop.body, moved), Var(ir.BOOL)
    if loop.index in moved_body.free:
        return None
    inside = _masked(moved_body, test, statement, is_twin=not all(loop.summed))
    body = inside.with_statements(
        [read(test, selection.mask, [position], statement), *inside.statements]
    )
    (length,), results = selection.mask.shape, statement.results
    if not all(loop.summed):
        results = tuple(Var(each.dtype, (length, *each.shape[1:]), each.name) for each in results)
        selection.twins.update(zip(statement.results, results, strict=True))
    return Statement(results, ir.For(length, position, body, loop.summed), statement.location)


def _masked(block: Block, test: Var, like: Statement, is_twin: bool) -> Block:
    """Put a block under the test, as far in as is safe. A twin's other elements may be anything."""
    *first, last = block.statements or (like,)
    if is_twin and all(each.pure and not each.can_fail for each in block.statements):
        return block
    if all(each.pure and not each.can_fail for each in first) and last is not like:
        if isinstance(last.op, ir.For) and last.results == block.results:
            inner = last.map_blocks(lambda body: _masked(body, test, like, is_twin))
            return block.with_statements([*first, inner])
    blanks = [zeros(each.dtype, each.shape, like) for each in block.results]
    otherwise = Block(tuple(blanks), tuple(each.results[0] for each in blanks))
    values = tuple(Var(each.dtype, each.shape) for each in block.results)
    return Block((Statement(values, ir.If(test, block, otherwise), like.location),), values)
