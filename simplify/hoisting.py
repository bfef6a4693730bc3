"""Move heavy work that a loop does not change out of it, as a table over inner indices if need be.

    for i < n { for j < k { g(i, f(j)) } }
        =>
    let table = for j < k { f(j) };
    for i < n { for j < k { g(i, table[j]) } }

The builder already lifts what cannot fail and needs no table. What can fail moves under
`if n > 0`, so no error is added. Each step takes a heavy statement out of a loop for good.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from chad.lang import ir
from chad.lang.ir import ZERO, Block, Statement, Var
from chad.lang.ops.primitives import is_heavy
from chad.simplify.dead_code import slice_of
from chad.simplify.drafting import each_statement, loop_like, read, stacked, zeros
from chad.simplify.variation import reached


def hoist_invariants(body: Block) -> Block:
    return each_statement(body, _hoist)


@dataclass
class _Split:
    """A block in two parts. Cheap invariant statements are in both."""

    lifted: list[Statement] = field(default_factory=list)
    kept: list[Statement] = field(default_factory=list)
    handed_over: list[Var] = field(default_factory=list)  # made by `lifted`, and not by `kept`


def _hoist(statement: Statement) -> list[Statement]:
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
    """What depends on the seeds. An accumulator does if any statement that adds to it does."""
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
    """Those that do not vary although others may, as a value beside its tangent does not."""
    divisible = isinstance(statement.op, ir.For | ir.Loop | ir.If) and not statement.asserts
    if len(statement.results) < 2 or not divisible:
        return set()
    moving = reached(statement, varying & statement.free)
    return {v for v in statement.results if v not in moving and ir.variables(v.shape) <= outside}


def _split(block: Block, seeds: set[Var], outside: set[Var], tabled: bool) -> _Split | None:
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
    """Whether they were worth lifting. Later statements that are may need them in any case."""
    if not fixed:
        return False
    split.lifted.append(part := slice_of(statement, fixed))
    if not is_heavy(part):
        return False
    # In a draft its blocks may bind these very variables, so they are bound again after it.
    saved = {each: Var(each.dtype, each.shape, each.name) for each in ir.in_order(fixed)}
    split.lifted += [read(new, old, (), statement) for old, new in saved.items()]
    split.handed_over += saved.values()
    results = tuple(Var(v.dtype, v.shape) if v in fixed else v for v in statement.results)
    split.kept.append(replace(statement, results=results))
    split.kept += [read(old, new, (), statement) for old, new in saved.items()]
    return True


def _tabulate(statement: Statement, loop: ir.For, inner: _Split | None, outer: _Split) -> None:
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
    runs, first = Var(ir.BOOL), ir.operands(loop.op)[0]  # a bound, or the condition of a `while`
    test = ir.Copy(first) if first.dtype is ir.BOOL else ir.Apply("greater", (first, ZERO))
    placeholders = [
        zeros(
            value.dtype,
            [
                size if size in loop.free or isinstance(size, ir.Const) else ZERO
                for size in value.shape
            ],
            loop,
        )
        for value in split.handed_over
    ]
    then = Block(tuple(split.lifted), tuple(split.handed_over))
    otherwise = Block(tuple(placeholders), tuple(each.results[0] for each in placeholders))
    return [
        Statement((runs,), test, loop.location),
        Statement(tuple(split.handed_over), ir.If(runs, then, otherwise), loop.location),
    ]
