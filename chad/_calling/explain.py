"""What `--explain` says: how each loop runs, and where an update has to copy its array."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping

from chad.lang import ir
from chad.lang.errors import Location
from chad.lang.ir import Block, Statement
from chad.lang.ir.ownership import Copied, Ownership


def vectorised(
    function: ir.Function, notes: Mapping[Statement, str] | None
) -> list[tuple[Location, str]]:
    """Describe each loop. `notes` are the vectoriser's, or None on the reference back end."""
    return list(_loops(function.body, notes, under_for=False))


def explanation(function: ir.Function, loops: Iterable[tuple[Location, str]]) -> list[str]:
    """Return the lines that `--explain` prints: the notes on loops, and those on copies."""
    ownership = Ownership(function.body)
    found = list(loops)
    found += filter(None, (_copy(each, ownership, function) for each in ownership.copies))
    ordered = sorted(dict.fromkeys(found), key=lambda note: (note[0].line, note[0].column))
    return [f"{location}: note: {text}" for location, text in ordered]


def _loops(
    block: Block, notes: Mapping[Statement, str] | None, under_for: bool
) -> Iterator[tuple[Location, str]]:
    for statement in block.statements:
        op = statement.op
        if isinstance(op, ir.Loop):
            text = "this loop is not vectorised, since each step needs the one before"
            if under_for and notes is not None:
                text += "; each step serves the whole of the `for` around it"
            yield statement.location, text
        elif isinstance(op, ir.For) and notes is None:
            yield statement.location, "this `for` is not vectorised on the reference back end"
        elif isinstance(op, ir.For) and notes is not None:
            if statement in notes or (op.index.name and op.index.name.written):
                yield statement.location, f"this `for` {notes.get(statement, 'is vectorised')}"
        for inner in ir.blocks(op):
            yield from _loops(inner, notes, under_for or isinstance(op, ir.For))


def _copy(
    copied: Copied, ownership: Ownership, function: ir.Function
) -> tuple[Location, str] | None:
    statement, array, op = copied.statement, copied.array, copied.statement.op
    if isinstance(op, ir.Loop):
        # A state that each step makes anew costs its size anyway.
        position = op.starts.index(array)
        if not ownership.updates_in_place(op.body, position):
            return None
        what = "this loop starts by copying"
    elif isinstance(op, ir.Update):
        what = "this update copies"
    else:
        return None
    if array in function.parameters:
        why = "it is an argument"
    elif not copied.owned:
        why = "it is part of another array, or is needed again outside this block"
    elif copied.reader:
        why = f"line {copied.reader.location.line} still reads it"
    else:
        why = "it is also a result"
    name = f"`{array.name.text}`" if array.name else "its array"
    return statement.location, f"{what} {name}, because {why}"
