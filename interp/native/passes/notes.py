"""Describe how each loop of a kernel runs, for `--explain`."""

from __future__ import annotations

from collections.abc import Iterator

from chad.interp.native.passes.schedule import Schedule
from chad.interp.native.passes.variance import callee_of
from chad.lang import ir
from chad.lang.errors import Location, counted


def describe_loops(
    source: ir.Function, final: ir.Function, schedule: Schedule, threads: int
) -> list[tuple[Location, str]]:
    """Return a note for each loop, with its location.

    `source` is the function before the passes, and `final` is after them. One loop of the source
    may have become several, or none.
    """
    found = list(_notes(final.body, schedule, threads, None))
    left = {each.location for each in final.body.walk() if each.loops}
    for statement in source.body.walk():
        if isinstance(statement.op, ir.For | ir.Loop) and statement.location not in left:
            if statement.op.index.name and statement.op.index.name.written:
                found.append((statement.location, "this loop is unrolled, or part of another"))
    return found


def _named(loop: ir.For) -> str:
    name = loop.index.name
    return f"this `for {name.text}`" if name and name.written else "a `for` here"


def _notes(
    block: ir.Block, schedule: Schedule, threads: int, around: int | None
) -> Iterator[tuple[Location, str]]:
    """Yield the notes on a block. If it runs in lanes, `around` is the line of their loop."""
    for statement in block.statements:
        op, at = statement.op, statement.location
        lanes, shared = schedule.lanes.get(statement), f"on up to {counted(threads, 'thread')}"
        if nest := schedule.nests.get(statement):
            by = "BLAS" if schedule.uses_blas(nest) else "chad's own kernel"
            yield nest.term.steps[0].location, f"this sum is a matrix product, by {by}"
            continue
        if isinstance(op, ir.Call):
            yield at, f"`{op.name}` calls {callee_of(op)}"
        elif isinstance(op, ir.For | ir.Loop) and around:
            yield at, f"each step of this loop serves all the lanes of line {around}"
        elif isinstance(op, ir.Loop):
            yield at, "this loop is not vectorised, since each step needs the one before"
        elif isinstance(op, ir.For):
            how = f"in {lanes.widths[0]} lanes" if lanes else "one step at a time"
            how += f", {shared}" * (statement in schedule.threaded and threads > 1)
            why = schedule.obstacles.get(statement)
            yield at, f"{_named(op)} runs {how}{f'; it has no lanes, since {why}' if why else ''}"
        for inner in ir.blocks(op):
            yield from _notes(inner, schedule, threads, at.line if lanes else around)
