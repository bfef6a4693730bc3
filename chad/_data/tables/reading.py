"""From the text of a table, and what its parameter wants, to an array."""

from __future__ import annotations

import csv
import re
from dataclasses import dataclass
from typing import Any

from chad._data.tables import numbers
from chad._data.tables.cells import Reader
from chad._data.tables.layout import Layout, find_layout, normalized
from chad._data.tables.rows import Splitter, find_splitter
from chad.lang.errors import InputError, Location, Source, counted, printable, suggestion


@dataclass(frozen=True)
class Wanted:
    """What the parameter's type says of the table, as far as it is known."""

    rank: int | None = None
    kind: str = ""  # as for `numbers.value`
    columns: int | None = None


def read_table(source: Source, picked: str | None, wanted: Wanted, notes: list[str]) -> Any:
    """An array. For a vector, one row or one column will do; for a scalar, one cell.

    `picked` has the names of the columns to read, with commas between them.
    """
    noted: list[tuple[int, str]] = []
    layout = _layout(source, picked, wanted, noted)
    reader = Reader(layout, _positions(layout, picked, noted), picked is not None, noted)
    table = reader.read(wanted.kind)
    notes += [printable(f"{source.name}:{line}: note: {note}") for line, note in sorted(noted)]
    if wanted.rank == 0 and table.size == 1:
        table = table.reshape(())
    elif wanted.rank in (0, 1, None) and (1 in table.shape or not table.size):
        table = table.reshape(-1)
    elif wanted.rank == 1:
        problem = f"one column is wanted, but this table has {table.shape[1]}"
        if layout.header and picked is None:
            problem += f"; pick one, as in `@{source.name}:{layout.names[reader.positions[0]]}`"
        raise InputError(problem, layout.splitter.locate(layout.body[0], reader.positions[1]))
    return table.tolist() if wanted.kind == "O" else table


def _layout(
    source: Source, picked: str | None, wanted: Wanted, noted: list[tuple[int, str]]
) -> Layout:
    """Rows such as `1,5` are two integers or one decimal; the header or the type must say which."""
    splitter = find_splitter(source)
    if splitter.delimiter != "," or splitter.declared:
        return find_layout(splitter, picked, wanted.columns)
    try:
        single = find_layout(Splitter(source, ";"), picked, wanted.columns)
    except InputError:
        return find_layout(splitter, picked, wanted.columns)
    decimals = [row for row in single.body if "," in row.text and numbers.marks(row.text)]
    if single.width > 1 or 2 * len(decimals) <= sum("," in row.text for row in single.body):
        return find_layout(splitter, picked, wanted.columns)
    layout = find_layout(splitter, picked, wanted.columns)
    row = decimals[0]
    if (header := layout.header) and "," in header.text and len(header.filled()) > 1:
        return layout
    if layout.body[0].line < single.body[0].line and all(
        map(numbers.is_value, layout.body[0].judged())
    ):
        return layout  # `NaN,NaN` is a row of two, and no header of one
    shown = f"`{numbers.shortened(row.text.strip())}`"
    named = bool(single.above) and single.above[-1].line + 1 == single.body[0].line
    even = len({len(each.cells) for each in layout.body}) == 1
    padded = any(re.search(r",0\d", each.text) for each in decimals)  # as no integer is
    if wanted.kind == "i" or picked is not None:
        is_one = picked is not None
    elif wanted.rank is None or (wanted.rank == 2 and named and padded and not wanted.columns):
        is_one = named
        if named and even:
            raise InputError(
                f"{shown} is ambiguous: it is one number with a decimal comma, or a row of several;"
                " put `sep=;` on the first line for one, or `sep=,` for several",
                splitter.locate(row, 0),
            )
    elif wanted.rank == 1:
        is_one = named or len(single.body) > 1
    else:
        is_one = wanted.rank == 0 or wanted.columns == 1
    if is_one:
        noted.append((row.line, f"read {shown} as one number; `sep=,` on line 1 would split it"))
    elif even and wanted.kind != "i" and (named or wanted.rank == 1):
        noted.append((row.line, f"split {shown} at commas; `sep=;` on line 1 would keep it whole"))
    return single if is_one else layout


def _positions(layout: Layout, picked: str | None, noted: list[tuple[int, str]]) -> list[int]:
    """The columns to read."""
    if picked is not None:
        return _picked_positions(layout, picked)
    positions = list(range(layout.labelled, layout.width))
    if layout.labelled:
        noted.append((layout.body[0].line, "skipped the first column, which labels the rows"))
    for at in list(positions[:-1]):
        # Without a header, only a margin is sure to be no gap in the data.
        spare = not layout.names[at] if layout.names else at == positions[0] and layout.body[1:]
        if (
            spare
            and layout.body
            and not any("".join(row.cells[at : at + 1]).strip() for row in layout.body)
        ):
            positions.remove(at)
            noted.append((layout.body[0].line, f"skipped column {at + 1}, which is empty"))
    return positions


def _picked_positions(layout: Layout, picked: str) -> list[int]:
    header, source = layout.header, layout.splitter.source
    if header is None:
        problem = (
            f"cannot pick `{picked}`, as no header names the {counted(layout.width, 'column')}"
        )
        row = layout.above[-1] if layout.above else layout.body[0]
        raise InputError(problem, Location(source, row.line))
    parts = next(csv.reader([normalized(picked)])) or [""]
    positions = []
    while parts:
        # A name may have commas in it, so the longest that the header has is taken.
        joined = [normalized(",".join(parts[:count])) for count in range(1, len(parts) + 1)]
        name = next((each for each in joined[::-1] if each in layout.names), joined[0])
        if not name:
            raise InputError("a column's name is missing after `:` or `,`", Location(source))
        found = [at for at, each in enumerate(layout.names) if each == name]
        if not found:
            problem = f"there is no column `{name}`{_alternatives(name, layout.names)}"
            raise InputError(problem, Location(source, header.line))
        if len(found) > 1:
            problem = f"columns {found[0] + 1} and {found[1] + 1} are both called `{name}`"
            location = layout.splitter.locate(header, found[1])
            raise InputError(f"{problem}; rename one", location)
        positions += found
        parts = parts[joined.index(name) + 1 :]
    return positions


def _alternatives(name: str, names: list[str]) -> str:
    known = [each for each in names if each]
    for each in known:
        if each.casefold() == name.casefold():
            return f"; did you mean `{each}`?"
    listed = ", ".join(f"`{each}`" for each in known[:10]) + ", ..." * (len(known) > 10)
    return suggestion(name, known) or f"; the header has {listed}"
