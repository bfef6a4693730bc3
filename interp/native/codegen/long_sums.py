"""Keep long sums of f32 as accurate as NumPy's, which uses pairwise summation.

A term that is added to a large total loses most of its digits. So a long loop runs in stretches.
Each stretch sums in f32 from zero, at full speed, and is then added to a total that is kept in f64.
A loop whose steps are slow anyway simply adds each term in f64.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from chad.interp.native.assembly import DOUBLE, FLOAT, Cell, Ramp, Value
from chad.interp.native.codegen.frame import Frame
from chad.interp.native.codegen.memory import View
from chad.interp.native.passes.contention import contended
from chad.interp.native.runtime.workspace import give_back
from chad.lang import ir
from chad.lang.ir import Statement, Var

_STRETCH = 256  # the terms that each lane adds in one stretch
_LARGEST_ACCUMULATOR = 4096  # for a larger one, its class of sizes says too little about the cost
_CYCLES_FOR_ELEMENT = 10  # a stretch must take this long for each element that it clears and adds
_SLOW_STEP = 8  # beside a step of this many cycles, converting a term costs nothing


def sums_in_f64(frame: Frame, statement: Statement, loop: ir.For) -> bool:
    """Tell whether this loop is long and slow enough to add each term of its sums in f64."""
    schedule = frame.kernel.schedule
    is_long = schedule.steps(loop) > _STRETCH
    return is_long and schedule.cycles[statement] >= _SLOW_STEP * schedule.steps(loop)


@contextmanager
def in_stretches(
    frame: Frame, statement: Statement, sums: Sequence[Cell], start: Value, stop: Value, width: int
) -> Iterator[tuple[Value, Value]]:
    """Emit a loop over the stretches of a `for` with `width` lanes, and yield the range of one.

    If the `for` has no long sum of f32, this emits nothing and yields its whole range.
    """
    loop, code, sizes = statement.op, frame.code, frame.kernel.schedule.sizes
    assert isinstance(loop, ir.For)
    length = _STRETCH * width
    if sizes.knows(loop.bound) and sizes(loop.bound) <= length:
        yield start, stop
        return
    cells = [each for each in sums if each.element == FLOAT]
    targets = {each: frame.view(each) for each in _accumulators(frame, statement, loop, length)}
    if not (cells or targets):
        yield start, stop
        return
    totals = [code.cell(each.value.cast("fpext", DOUBLE)) for each in cells]
    wide = {each: frame.fresh(view.shape, DOUBLE) for each, view in targets.items()}
    for accumulator, view in targets.items():
        _move(frame, view, wide[accumulator], adds=False)
    with code.count(stop, start, length) as first:
        for cell in cells:
            cell.set(0)
        for view in targets.values():
            frame.fill(view, code.number(0, FLOAT))
        yield first, (first + length).at_most(stop)
        for cell, total in zip(cells, totals, strict=True):
            total.set(total.value + cell.value.cast("fpext", DOUBLE))
        for accumulator, view in targets.items():
            _move(frame, view, wide[accumulator], adds=True)
    for cell, total in zip(cells, totals, strict=True):
        cell.set(total.value.cast("fptrunc", FLOAT))
    for accumulator, view in wide.items():
        _move(frame, view, targets[accumulator], adds=False)
        if view.pooled:
            give_back(frame.workspace, view.pointer)


def _accumulators(frame: Frame, statement: Statement, loop: ir.For, length: int) -> list[Var]:
    """List the small accumulators of f32 where several iterations add to the same element."""
    if frame.lanes > 1 or not any(each.dtype is ir.F32 for each in statement.writes):
        return []
    schedule, sizes = frame.kernel.schedule, frame.kernel.schedule.sizes
    cycles = length * schedule.cycles[statement] / max(schedule.steps(loop), 1)
    largest = min(_LARGEST_ACCUMULATOR, cycles / _CYCLES_FOR_ELEMENT)
    return [
        each
        for each in contended(statement, loop)
        if each.dtype is ir.F32 and each not in frame.shared
        if all(map(sizes.knows, each.shape)) and sizes.count(each.shape) <= largest
    ]


def _move(frame: Frame, source: View, target: View, adds: bool) -> None:
    """Copy or add an array into one of the other float type."""
    code, count, width = frame.code, source.count, frame.kernel.module.host.lanes(DOUBLE)
    conversion = "fpext" if target.element == DOUBLE else "fptrunc"
    for start, stop, lanes in ((count.like(0), count & -width, width), (count & -width, count, 1)):
        with code.count(stop, start, lanes) as at:
            position = Ramp(at, at.like(1), lanes) if lanes > 1 else at
            value = source.flat(position).load().cast(conversion, target.element)
            if adds:
                target.flat(position).add(value, lanes)
            else:
                target.flat(position).store(value)
