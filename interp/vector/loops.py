"""Vectorise a `For`, in one of three ways.

Usually all its iterations run at once, along a new axis. If that would take too much memory, they
run in chunks. A sum whose length varies with data from lane to lane is flattened.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from chad.interp.vector.contraction import total
from chad.interp.vector.lanes import Affine, Axis, Scalar, Value, volume
from chad.interp.vector.repeats import Repeat
from chad.interp.vector.writing import Accumulator, Write
from chad.lang import ir
from chad.lang.ir import I64, Statement

if TYPE_CHECKING:
    from chad.interp.vector.vectorise import Vectoriser


def lower(vectoriser: Vectoriser, statement: Statement, op: ir.For) -> Sequence[Scalar]:
    """Lower a `For` in the way that suits it, and return its results."""
    bound = vectoriser.get(op.bound)
    if isinstance(bound, Value) and bound.axes and bound.node.op != "constant" and all(op.summed):
        vectoriser.notes[statement] = "is vectorised, with its rows laid end to end"
        return lower_flattened(vectoriser, statement, op, bound)
    count = vectoriser.capacity(bound, op.bound)
    if count == 0:
        return [vectoriser.zeros(result) for result in statement.results]
    chunk = vectoriser.choices.chunks.get(statement, count)
    if chunk < count:
        vectoriser.notes[statement] = f"is vectorised {chunk} steps at a time, to save memory"
        return lower_in_chunks(vectoriser, statement, op, count, chunk)
    axis = vectoriser.new_axis(count, statement)
    results = lower_at_once(vectoriser, op, axis, Affine(0))
    outliving = [volume(each.dimensions) * volume(vectoriser.lanes.open) for each in results]
    targets = [vectoriser.accumulators[each] for each in statement.writes]
    outliving += [volume((*target.lanes, *target.dimensions)) for target in targets]
    vectoriser.kept[statement] = max(outliving, default=0)
    return results


def lower_at_once(vectoriser: Vectoriser, op: ir.For, axis: Axis, first: Affine) -> list[Value]:
    """Lower the iterations from `first` on, as many as the axis is long, side by side."""
    lanes, single = vectoriser.lanes, axis.size == 1
    index = vectoriser.values[op.index] = first if single else first.plus(Affine(0, {axis: 1}))
    live = vectoriser.within(index, vectoriser.get(op.bound))
    lanes.open.append(axis)
    with vectoriser.masked(live):
        yields = [lanes.value(each) for each in vectoriser.block(op.body)]
    results = [
        total(lanes, value, [axis], [live])
        if summed
        else replace(value, dimensions=(axis, *value.dimensions))
        for value, summed in zip(yields, op.summed, strict=True)
    ]
    lanes.open.pop()
    return results


def lower_in_chunks(
    vectoriser: Vectoriser, statement: Statement, op: ir.For, count: int, chunk: int
) -> list[Value]:
    """Lower a loop to run `chunk` iterations at a time, so that its temporaries stay small."""
    lanes, outer, masks = vectoriser.lanes, tuple(vectoriser.lanes.open), len(vectoriser.masks)
    outputs = []
    for result in statement.results:
        dimensions = (
            (vectoriser.new_axis(count), *vectoriser.axes_for(result.shape[1:]))
            if result.shape
            else ()
        )
        outputs.append(Accumulator(result.dtype, dimensions, outer, masks))

    def run(size: int, first: Affine) -> None:
        axis = vectoriser.new_axis(size)
        for output, value in zip(outputs, lower_at_once(vectoriser, op, axis, first), strict=True):
            write = Write(lanes, output, [axis], [], False, True)
            if output.dimensions:
                element = lanes.fitted(
                    replace(value, dimensions=value.dimensions[1:]), output.dimensions[1:]
                )
                write.update(
                    {output.dimensions[0]: first.plus(Affine(0, {axis: 1}))}, element, adds=False
                )
            else:
                write.add_whole(value)

    targets = outputs + [vectoriser.accumulators[each] for each in ir.in_order(statement.writes)]
    repeat = Repeat(lanes, targets)
    run(chunk, Affine(0, {Axis(count // chunk, counter=repeat.counter): chunk}))
    repeat.close(lanes.graph.scalar(count // chunk, I64))
    if count % chunk:
        run(count % chunk, Affine(count - count % chunk))
    return [each.result(lanes) for each in outputs]


def lower_flattened(
    vectoriser: Vectoriser, statement: Statement, op: ir.For, bound: Value
) -> list[Value]:
    """Lay sums of data-dependent lengths end to end on one axis, like a sparse matrix's rows.

    Padding each to the longest would cost rows times the longest row.
    """
    lanes, outer = vectoriser.lanes, tuple(vectoriser.lanes.open)
    lengths = lanes.apply(
        "where", lanes.all_of(vectoriser.masks), lanes.apply("max", bound, Affine(0)), Affine(0)
    )
    rows = Axis(volume(lengths.axes))
    counts = Value(lanes.reshaped(lengths.node, [rows.size]), (rows,))
    ends = lanes.emit("sweep", [counts.node], ("cumsum", 0), [rows])
    count = vectoriser.read(ends, {rows: Affine(rows.size - 1)})
    with vectoriser.unmasked():
        flat = vectoriser.new_axis(max(vectoriser.capacity(count, statement), 1))
    position = Affine(0, {flat: 1})

    # The row of a position is the number of rows that end at or before it.
    marks = Accumulator(I64, (Axis(flat.size + 1),), (), 0)
    Write(lanes, marks, [rows], [], True, False).add(
        {marks.dimensions[0]: ends}, lanes.number(1, I64)
    )
    assert marks.total is not None
    passed = lanes.emit("sweep", [marks.total.node], ("cumsum", 0), marks.dimensions)
    row = lanes.apply(
        "min", vectoriser.read(passed, {marks.dimensions[0]: position}), Affine(rows.size - 1)
    )
    lanes.graph.rising.add(row.node)
    start = vectoriser.read(lanes.apply("subtract", ends, counts), {rows: row})
    move: dict[Axis, Value] = {}
    for lane in reversed(lengths.axes[1:]):
        row, move[lane] = (
            lanes.apply(each, row, Affine(lane.size)) for each in ("floor_divide", "remainder")
        )
    move[lengths.axes[0]] = row

    totals = [
        Accumulator(result.dtype, (), outer, len(vectoriser.masks)) for result in statement.results
    ]
    lanes.open[:] = [*(lane for lane in outer if lane not in move), flat]
    vectoriser.moves.append(move)
    vectoriser.values[op.index] = lanes.apply("subtract", position, start)
    with vectoriser.unmasked(), vectoriser.masked(lanes.apply("less", position, count)):
        for target, value in zip(totals, vectoriser.block(op.body), strict=True):
            vectoriser.add_to(target, {}, lanes.value(value))
    vectoriser.moves.pop()
    lanes.open[:] = outer
    return [each.result(lanes) for each in totals]
