"""Make a `Loop` a `For` if each step writes a part of its own, and reads none that another wrote.

    loop a for s < n { a with [t + 1, s] = f(a[t, s - 1]) }
        =>
    a with [t + 1, 0:] = for s < n { f(a[t, s - 1]) }

The inner loop of a dynamic program is often of this kind, and so is a stencil that keeps its
history. Each step leaves one `Loop` fewer.
"""

from __future__ import annotations

from functools import cache, partial
from itertools import compress

from chad.lang import ir
from chad.lang.ir import ONE, ZERO, Atom, Block, Statement, Var
from chad.lang.ir.builder import Builder
from chad.lang.ir.integers import Integers
from chad.simplify.drafting import drafted, each_statement, read, stacked


def free_independent_steps(body: Block) -> Block:
    integers = cache(partial(Integers, body))

    def change(statement: Statement) -> list[Statement]:
        loop = statement.op
        if not isinstance(loop, ir.Loop):
            return [statement]
        writes = [each for k, _ in enumerate(loop.states) if (each := _write(loop, k))]
        if len(writes) < len(loop.states):
            return [statement]
        axes = [_own_axis(loop, each, integers()) for each in writes]
        found = [each for each in axes if each]
        return _as_for(statement, loop, writes, found, integers()) if found == axes else [statement]

    return each_statement(body, change)


def _write(loop: ir.Loop, position: int) -> Statement | None:
    """Return the one update that makes a next state, if there is one."""
    state, result = loop.states[position], loop.body.results[position]
    maker = loop.body.definitions.get(result) if isinstance(result, Var) else None
    if not (maker and isinstance(op := maker.op, ir.Update) and op.array is state):
        return None
    is_shared = loop.body.results.count(result) > 1 or state in loop.body.results
    return None if op.checked or is_shared else maker


def _own_axis(loop: ir.Loop, write: Statement, integers: Integers) -> tuple[int, int] | None:
    """Return the axis along which the steps write and their direction, if they are independent."""
    update = write.op
    assert isinstance(update, ir.Update)
    places = list(map(integers.polynomial, update.indices))
    moving = [axis for axis, each in enumerate(places) if loop.index in each.unknowns]
    if len(moving) != 1 or update.spans[axis := moving[0]]:
        return None
    direction = places[axis].split(loop.index)[0].constant
    inner = {*loop.states, *loop.body.definitions}
    is_fixed = inner.isdisjoint(unknown for each in places for unknown in each.unknowns)
    is_rectangular = ir.variables(update.value.shape).isdisjoint((loop.index, *inner))
    if not (direction in (1, -1) and is_fixed and is_rectangular):
        return None

    def misses_earlier_writes(read: ir.Index) -> bool:
        for position, (index, place) in enumerate(zip(read.indices, places, strict=False)):
            gap = (integers.polynomial(index) - place).constant
            if gap is not None and not update.spans[position]:
                if gap * direction >= 0 if position == axis else gap != 0:
                    return True
        return False

    for each in loop.body.walk():
        op, used = each.op, each.reads
        if write.results[0] in used:
            return None
        if update.array in used and each is not write:
            if not (isinstance(op, ir.Index) and misses_earlier_writes(op)):
                return None
    return axis, direction


def _as_for(
    statement: Statement,
    loop: ir.Loop,
    writes: list[Statement],
    axes: list[tuple[int, int]],
    integers: Integers,
) -> list[Statement]:
    assert loop.bound
    updates = [each.op for each in writes if isinstance(each.op, ir.Update)]
    values = (*(each.value for each in updates), *loop.body.results[len(writes) :])
    body = Block(tuple(each for each in loop.body.statements if each not in writes), values)
    parallel = ir.For(loop.bound, loop.index, body, (False,) * len(values))
    tables = [stacked(parallel, each.value) for each in updates]
    pairs = zip(loop.states, loop.starts, strict=True)
    found = [read(state, start, (), statement) for state, start in pairs]
    results = (*tables, *statement.results[len(writes) :])
    found.append(Statement(results, parallel, statement.location))
    for result, update, table, own in zip(statement.results, updates, tables, axes, strict=False):
        # The update's indices are computed again, for the step that writes the lowest position.
        lowest = ir.Apply("subtract", (loop.bound, ONE)) if own[1] < 0 else ir.Copy(ZERO)
        found.append(Statement((loop.index,), lowest, statement.location))
        steps, whole = drafted(
            statement, partial(_written, update, table, _always_fits(update, integers), *own)
        )
        found += [*body.needed_for(update.indices), *steps]
        found.append(read(result, whole, (), statement))
    return found


def _written(
    update: ir.Update, table: Var, fits: bool, axis: int, direction: int, builder: Builder
) -> Atom:
    """Emit the one update that does the work of all the steps, whose values are in `table`."""
    count, place = table.shape[0], sum(update.spans[:axis])

    def element(at: tuple[Atom, ...]) -> Atom:
        last = builder.apply("subtract", count, ONE)
        step = at[place] if direction > 0 else builder.apply("subtract", last, at[place])
        return builder.index(table, (step, *at[:place]))

    block = builder.array((*table.shape[1 : place + 1], count), element)
    indices, spans = list(update.indices), list(update.spans)
    runs = builder.apply("greater", count, ZERO)
    spans[axis], indices[axis] = True, builder.apply("where", runs, indices[axis], ZERO)
    whole = partial(builder.update, update.array, indices, spans, block)
    return whole() if fits else builder.choose(runs, whole, lambda: update.array)


def _always_fits(update: ir.Update, integers: Integers) -> bool:
    """Tell whether an update's slices are in bounds even if no step has checked them."""
    slices = compress(zip(update.indices, update.array.shape, strict=False), update.spans)
    for (start, size), length in zip(slices, update.value.shape, strict=False):
        offset = integers.start_of_slice(start, length)
        room = integers.gap(size, length)
        if offset is None or room is None or not 0 <= offset <= room:
            return False
    return True
