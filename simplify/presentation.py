"""Rewrites that make a program easier to read, just before it is printed.

They keep the program's meaning and its cost. A fused loop runs well and reads badly. So a loop that
computes several things is split into one formula for each, as a textbook would have them, unless
they share arrays that the loop makes.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

from chad.lang import ir
from chad.lang.ir import Atom, Block, Function, Statement, Var
from chad.lang.ops.primitives import COMPARISONS, is_trivial
from chad.simplify.accumulators import dissolve_accumulators
from chad.simplify.dead_code import remove_dead_code
from chad.simplify.drafting import each_block, each_statement, loop_like, read, stacked, zeros
from chad.simplify.driver import Trace, fold, rewritten
from chad.simplify.plain_indices import plainly

_MOST_NEW_ARRAYS = 6


def present(function: Function, has_long_axes: bool, trace: Trace | None = None) -> Function:
    """Return the function, rewritten for printing. `has_long_axes` is as for `plainly`."""
    function = rewritten(
        clarified(function, has_long_axes),
        (distribute_loops, swap_adding_loops, dissolve_accumulators),
        trace,
    )
    draft = each_statement(function.body, _sums_as_adds)
    return function if draft is function.body else fold(Function(function.parameters, draft))


def clarified(function: Function, has_long_axes: bool) -> Function:
    """Return the function without the guards and the index arithmetic that cannot matter."""
    function = Function(function.parameters, each_block(function.body, _without_refills))
    function = fold(plainly(function, has_long_axes))
    _unname_positions(function.body)
    _name_terms(function.body)
    return function


def _without_refills(block: Block) -> Block:
    """Drop the steps that take an element out of an array and then add it back.

    Before:  accum d = a with [i] = 0 { d[i] += a[i]; ... }
    After:   accum d = a { ... }
    """

    def made(atom: Atom) -> ir.Operation | None:
        maker = block.definitions.get(atom) if isinstance(atom, Var) else None
        return maker.op if maker else None

    changed: dict[Statement, list[Statement]] = {}
    for statement in block.statements:
        if not (
            isinstance(add := statement.op, ir.Add)
            and isinstance(opened := made(add.accumulator), ir.Open)
        ):
            continue
        cleared, value, first = (
            made(opened.start),
            made(add.value),
            block.definitions[add.accumulator],
        )
        if not (isinstance(cleared, ir.Update) and isinstance(value, ir.Index)) or first in changed:
            continue
        is_same = value.array is cleared.array and add.indices == value.indices == cleared.indices
        if is_same and ir.equals(cleared.value, 0):
            changed |= {statement: [], first: [replace(first, op=ir.Open(cleared.array))]}
    return block.with_statements(
        it for each in block.statements for it in changed.get(each, [each])
    )


def _name_terms(body: Block) -> None:
    """Tell the terms of a scalar's cotangent from their sum, which has the same name."""
    loops = [each for each in body.walk() if isinstance(each.op, ir.For)]
    for loop in reversed(loops):
        op = loop.op
        assert isinstance(op, ir.For)
        for result, term, is_sum in zip(loop.results, op.body.results, op.summed, strict=True):
            if is_sum and isinstance(term, Var) and term in op.body.definitions and term.name:
                primal, own = term.name.cotangent_of, result.name or term.name
                if primal and own.text == term.name.text and not primal.text.endswith("_term"):
                    result.name, text = own, f"{primal.text}_term"
                    term.name = ir.Name(f"d_{text}", cotangent_of=ir.Name(text), subject=own.text)


def _unname_positions(body: Block) -> None:
    """In `for row in table`, the element is `row`, so its position must be called otherwise."""
    for statement in body.walk():
        if isinstance(op := statement.op, ir.Index) and (name := statement.results[0].name):
            for index in ir.variables(op.indices):
                if name.is_users and index.name and index.name.text == name.text:
                    index.name = ir.Name(f"{name.text}_index", inherited=True)


def without_implied_asserts(function: Function) -> Function:
    """Drop the asserts that only restate the signature, since that is printed too."""
    body = function.body
    kept = (
        each for each in body.statements if not (isinstance(each.op, ir.Assert) and each.op.implied)
    )
    return remove_dead_code(Function(function.parameters, body.with_statements(kept)))


def distribute_loops(body: Block) -> Block:
    """Split a loop that computes several things into one loop for each.

      Before:  for i < n { let y = e; (f(y), g(y)) }
      After:   let y = for i < n { e };
               (for i < n { f(y[i]) }, for i < n { g(y[i]) })

    Each new loop computes one thing, so it cannot be split again.
    """
    return each_statement(body, _distribute)


@dataclass(eq=False)
class _Part:
    """One of the loops that a loop is split into."""

    value: Atom | None  # what it yields, or None if it only has effects
    result: Var | None
    summed: bool
    statements: list[Statement]


def _distribute(statement: Statement) -> list[Statement]:
    loop = statement.op
    if not isinstance(loop, ir.For) or len(statement.results) + (not statement.pure) < 2:
        return [statement]
    body = loop.body
    if statement.asserts or any(
        isinstance(each.op, ir.Open) or len(each.results) + (not each.pure) > 1
        for each in body.statements
    ):
        return [statement]
    effects = _Part(None, None, False, [])
    outputs = [
        _Part(*triple, [])
        for triple in zip(body.results, statement.results, loop.summed, strict=True)
    ]
    users: dict[Atom, set[_Part]] = {}
    for part in outputs:
        assert part.value is not None
        users.setdefault(part.value, set()).add(part)
    shared: dict[Var, _Part] = {}
    for step in reversed(body.statements):
        needers = {effects} if not step.pure else users.get(step.results[0], set())
        if len(needers) > 1 and not _is_worth_repeating(step):
            value = step.results[0]
            own = [part for part in outputs if part.value is value and not part.summed]
            if value.shape and not own:
                return [statement]
            shared[value] = own[0] if own else _Part(value, stacked(loop, value), False, [])
            needers = {shared[value]}
        for part in needers:
            part.statements.append(step)
        for used in step.free:
            users.setdefault(used, set()).update(needers)
    if sum(part not in outputs for part in shared.values()) > _MOST_NEW_ARRAYS:
        return [statement]
    ordered = [*reversed(shared.values()), *outputs, *([effects] if effects.statements else [])]
    return [_loop_for(statement, loop, part, shared) for part in dict.fromkeys(ordered)]


def _is_worth_repeating(step: Statement) -> bool:
    """Tell whether a statement is simple enough to repeat in each loop that needs it."""
    op = step.op
    return is_trivial(step) or (
        isinstance(op, ir.Apply)
        and op.primitive in COMPARISONS
        and any(isinstance(each, ir.Const) for each in op.arguments)
    )


def _loop_for(model: Statement, loop: ir.For, part: _Part, shared: dict[Var, _Part]) -> Statement:
    """Build the loop for one part. It reads each shared value from that value's array."""
    own = Block(tuple(reversed(part.statements)), (part.value,) if part.value else ())
    reads = [
        read(value, maker.result, [loop.index], model)
        for value, maker in shared.items()
        if value in own.free and maker.result
    ]
    results = [part.result] if part.result else []
    return loop_like(
        model, Block((*reads, *own.statements), own.results), results, [part.summed] * len(results)
    )


def swap_adding_loops(body: Block) -> Block:
    """Reorder a nest of loops around an add, so that the add's own indices are outermost.

      Before:  for i < n, j < m { h[j] += e; }
      After:   for j < m, i < n { h[j] += e; }

    This is done only if `h` can then dissolve into `for j < m { sum(for i < n { e }) }`.
    """
    return each_block(body, _swap_in)


def _swap_in(block: Block) -> Block:
    swapped: dict[Statement, Statement] = {}
    for accumulator in block.definitions:
        writers = (
            [each for each in block.statements if accumulator in each.writes]
            if _is_opened(block, accumulator)
            else []
        )
        nests = [_in_index_order(each, accumulator) for each in writers]
        if all(nests):
            swapped.update((old, new) for old, new in zip(writers, nests, strict=True) if new)
    return block.with_statements(swapped.get(each, each) for each in block.statements)


def _is_opened(block: Block, variable: Var) -> bool:
    return isinstance(block.definitions[variable].op, ir.Open)


def _in_index_order(nest: Statement, accumulator: Var) -> Statement | None:
    """Reorder a nest of loops around one add to follow the add's indices, or return None."""
    loops: dict[Atom, Statement] = {}
    steps: list[Statement] = []
    statement = nest
    while isinstance(statement.op, ir.For) and not statement.results:
        if not all(map(is_trivial, steps)) or not ir.variables([statement.op.bound]) <= nest.free:
            return None
        loops[statement.op.index] = statement
        steps += statement.op.body.statements
        statement = steps.pop()
    add = statement.op
    if not (isinstance(add, ir.Add) and all(each.pure for each in steps)):
        return None
    bounds = [ir.operands(loops[index].op)[0] if index in loops else None for index in add.indices]
    if bounds != list(accumulator.shape) or len(set(add.indices)) < len(add.indices):
        return None
    order = [*add.indices, *(index for index in loops if index not in add.indices)]
    if order == list(loops):
        return nest
    steps.append(statement)
    for index in reversed(order):
        steps = [loop_like(loops[index], Block(tuple(steps)), [])]
    return steps[0]


def _sums_as_adds(statement: Statement) -> Iterator[Statement]:
    """Write each sum of a loop that does several things as `total += term`, which reads best."""
    loop = statement.op
    has_sums = isinstance(loop, ir.For) and any(loop.summed)
    if not has_sums or len(statement.results) + bool(statement.writes) < 2:
        yield statement
        return
    assert isinstance(loop, ir.For)
    adds, closes, kept = [], [], {}
    for result, value, summed in zip(
        statement.results, loop.body.results, loop.summed, strict=True
    ):
        if not summed:
            kept[result] = value
            continue
        start, accumulator = zeros(result.dtype, (), statement), Var(result.dtype, name=result.name)
        yield start
        yield replace(start, results=(accumulator,), op=ir.Open(start.results[0]))
        adds.append(replace(start, results=(), op=ir.Add(accumulator, (), value)))
        closes.append(replace(start, results=(result,), op=ir.Close(accumulator)))
    yield loop_like(
        statement, Block((*loop.body.statements, *adds), tuple(kept.values())), list(kept)
    )
    yield from closes
