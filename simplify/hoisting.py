"""Hoist heavy work out of a loop that does not change it.

Work that depends only on inner loops is hoisted as a table over their indices:

    for i < n { for j < k { g(i, f(j)) } }
        =>
    let table = for j < k { f(j) };
    for i < n { for j < k { g(i, table[j]) } }

The builder already lifts statements that cannot fail and need no table. Here, work that can fail
moves under `if n > 0`, so that an empty loop gains no error. Each step takes a heavy statement out
of a loop for good.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from chad.lang import ir
from chad.lang.ir import ZERO, Block, Statement, Var
from chad.lang.ir.variation import reached
from chad.lang.ops.primitives import is_heavy
from chad.simplify.dead_code import slice_of
from chad.simplify.drafting import each_statement, loop_like, read, stacked, zeros


def hoist_invariants(body: Block) -> Block:
    return each_statement(body, _hoist)


@dataclass
class _Split:
    """The body of a loop, split into the statements that leave the loop and those that stay.

    A cheap statement that does not vary is in both lists.
    """

    lifted: list[Statement] = field(default_factory=list)
    kept: list[Statement] = field(default_factory=list)
    handed_over: list[Var] = field(default_factory=list)  # what `kept` reads from `lifted`


def _hoist(statement: Statement) -> list[Statement]:
    """Return the statements that replace a loop: its hoisted work, and then the rest of it."""
    loop = statement.op
    if not isinstance(loop, ir.For | ir.Loop):
        return [statement]
    seeds = {*ir.bound_by(loop), *statement.writes}
    split = _split(loop.body, seeds, statement.free, tabled=False)
    if split is None:
        return [statement]
    lifted = split.lifted
    needed = Block(tuple(lifted)).needed_for(split.handed_over)
    if any(each.can_fail for each in needed) or any(each.asserts for each in lifted):
        lifted = _guarded(statement, split)
    return [*lifted, statement.map_blocks(lambda body: body.with_statements(split.kept))]


def _varying(block: Block, seeds: set[Var], outside: set[Var]) -> set[Var]:
    """Return the variables of a block that depend on the seeds, and the seeds themselves.

    An accumulator depends on them if any statement that adds to it does.
    """
    varying = set(seeds)
    while True:
        again = False
        for statement in block.statements:
            if not varying.isdisjoint(statement.free):
                again = again or not statement.writes <= varying
                fixed = _fixed_results(statement, varying, outside)
                varying.update(statement.writes, set(statement.results) - fixed)
        if not again:
            return varying


def _fixed_results(statement: Statement, varying: set[Var], outside: set[Var]) -> set[Var]:
    """Return the results of a loop or a branch that do not vary, though its other results may.

    For example, in a `for` over `jvp`s the tangent varies and the value does not.
    """
    divisible = isinstance(statement.op, ir.For | ir.Loop | ir.If) and not statement.asserts
    if len(statement.results) < 2 or not divisible:
        return set()
    moving = reached(statement, varying & statement.free)
    return {v for v in statement.results if v not in moving and ir.variables(v.shape) <= outside}


def _split(block: Block, seeds: set[Var], outside: set[Var], tabled: bool) -> _Split | None:
    """Split a block by what depends on the seeds. Return None if nothing is worth lifting.

    `outside` holds the variables from outside the outer loop. `tabled` says that the block is the
    body of an inner loop, so its lifted values will be stored in tables.
    """
    if tabled:  # a table must be rectangular, so its sizes come from outside the outer loop
        ragged = (each for each in block.definitions if not ir.variables(each.shape) <= outside)
        seeds = seeds.union(ragged)
    varying, split = _varying(block, seeds, outside), _Split()
    used = ir.variables(block.results).union(*(each.free for each in block.statements))
    for statement in block.statements:
        op = statement.op
        if varying.isdisjoint(statement.free) and varying.isdisjoint(statement.results):
            split.lifted.append(statement)
            if statement.pure and not is_heavy(statement):
                split.kept.append(statement)
            elif not isinstance(op, ir.Open):
                split.handed_over += statement.results
        elif _lift_results(statement, used.intersection(statement.results) - varying, split):
            continue
        elif isinstance(op, ir.For) and ir.variables([op.bound]) <= outside:
            _tabulate(statement, op, _split(op.body, varying, outside, tabled=True), split)
        else:
            split.kept.append(statement)
    return split if split.handed_over else None


def _lift_results(statement: Statement, fixed: set[Var], split: _Split) -> bool:
    """Lift the part of a statement that computes `fixed`, and tell whether that saves real work.

    A cheap part is also added to `split.lifted`, since later lifted statements may need it. The
    caller then keeps the whole statement in the loop.
    """
    if not fixed:
        return False
    split.lifted.append(part := slice_of(statement, fixed))
    if not is_heavy(part):
        return False
    # In a draft, the blocks of the kept statement may bind these very variables. So their values
    # are saved under new names, and bound again after it.
    saved = {each: Var(each.dtype, each.shape, each.name) for each in ir.in_order(fixed)}
    split.lifted += [read(new, old, (), statement) for old, new in saved.items()]
    split.handed_over += saved.values()
    results = tuple(Var(v.dtype, v.shape) if v in fixed else v for v in statement.results)
    split.kept.append(replace(statement, results=results))
    split.kept += [read(old, new, (), statement) for old, new in saved.items()]
    return True


def _tabulate(statement: Statement, loop: ir.For, inner: _Split | None, outer: _Split) -> None:
    """Hoist the invariant part of an inner loop as tables, which the loop then reads."""
    if inner is None:
        outer.kept.append(statement)
        return
    tables = [stacked(loop, value) for value in inner.handed_over]
    outer.lifted.append(
        loop_like(statement, Block(tuple(inner.lifted), tuple(inner.handed_over)), tables)
    )
    outer.handed_over += tables
    reads = [
        read(value, table, [loop.index], statement)
        for value, table in zip(inner.handed_over, tables, strict=True)
    ]
    body = Block((*reads, *inner.kept), loop.body.results)
    outer.kept.append(loop_like(statement, body, statement.results, loop.summed))


def _guarded(loop: Statement, split: _Split) -> list[Statement]:
    """Wrap the lifted statements in an `if`, so that they run only if the loop takes a step."""
    runs, first = Var(ir.BOOL), ir.operands(loop.op)[0]  # a bound, or the condition of a `while`
    test = ir.Copy(first) if first.dtype is ir.BOOL else ir.Apply("greater", (first, ZERO))
    # A size that is computed under the `if` has to leave it along with its array.
    inside = Block(tuple(split.lifted)).definitions
    sizes = [size for value in split.handed_over for size in value.shape if size in inside]
    results = (*ir.in_order(ir.variables(sizes) - {*split.handed_over}), *split.handed_over)
    placeholders = [
        zeros(
            value.dtype,
            [
                size if size in loop.free or isinstance(size, ir.Const) else ZERO
                for size in value.shape
            ],
            loop,
        )
        for value in results
    ]
    then = Block(tuple(split.lifted), results)
    otherwise = Block(tuple(placeholders), tuple(each.results[0] for each in placeholders))
    return [
        Statement((runs,), test, loop.location),
        Statement(results, ir.If(runs, then, otherwise), loop.location),
    ]
