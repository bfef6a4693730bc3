"""Plain tables of numbers: commas (.csv), tabs (.tsv) or spaces (.txt), with an optional header."""

from __future__ import annotations

import csv
import re
from collections.abc import Iterator
from typing import Any

from chad.lang.errors import InputError, Location, Source, counted

# Python's own `float` would also take `1_000` and digits of other scripts.
_NUMBER = re.compile(
    r"[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|nan|inf|infinity)", re.ASCII | re.IGNORECASE
)
_INTEGER = re.compile(r"[+-]?\d{1,19}", re.ASCII)
_WORDS = {"true": True, "false": False}
_DELIMITERS = {".csv": ",", ".tsv": "\t"}


def read_table(source: Source, suffix: str, rank: int | None, notes: list[str]) -> Any:
    """Rows of numbers. For a vector, one row or one column will do; for a scalar, one cell."""
    rows: list[list[Any]] = []
    width = 0
    for line, cells in _lines(source, suffix):
        values = [_cell(cell) for cell in cells]
        if width and len(cells) != width:
            message = f"this row has {counted(len(cells), 'cell')}, but the first has {width}"
            raise InputError(message, Location(source, line))
        # A first row with a digit at the start of a cell is more likely bad data than a header.
        if not width and not any(
            value is not None or re.match(r"[+-]?\.?\d", cell)
            for value, cell in zip(values, cells, strict=True)
        ):
            notes.append(
                f"{source.name}:{line}: note: skipped a header of {counted(len(cells), 'column')}"
            )
        elif None in values:
            raise _not_a_number(source, line, cells, values.index(None), suffix)
        else:
            rows.append(values)
        width = len(cells)
    if not width:
        raise InputError("this file is empty; write `[]` for an empty array", Location(source))
    if rank in (0, 1) and (width <= 1 or len(rows) == 1):
        flat = [value for row in rows for value in row]
        return flat[0] if rank == 0 and len(flat) == 1 else flat
    return rows


def _lines(source: Source, suffix: str) -> Iterator[tuple[int, list[str]]]:
    delimiter = _DELIMITERS.get(suffix, "," if "," in source.text else "")
    for number, line in enumerate(source.text.rstrip().split("\n"), 1):
        try:
            cells = (
                next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
                if delimiter
                else line.split()
            )
        except csv.Error as fault:
            raise InputError(f"cannot read this row: {fault}", Location(source, number)) from None
        if line.strip():
            yield number, [cell.strip() for cell in cells]


def _cell(text: str) -> Any:
    if _INTEGER.fullmatch(text):
        return int(text)
    return float(text) if _NUMBER.fullmatch(text) else _WORDS.get(text.lower())


def _not_a_number(
    source: Source, line: int, cells: list[str], position: int, suffix: str
) -> InputError:
    text, column = source.text.split("\n")[line - 1], 0
    for cell in cells[:position]:
        column = text.find(cell, column) + len(cell) + 1
    cell = cells[position]
    problem = f"`{cell}` is not a number" if cell else "the cell is empty"
    if re.search(r"[;\t ]", cell) and suffix == ".csv":
        problem += "; a .csv file needs commas between cells, and points in decimals"
    return InputError(
        f"in column {position + 1}, {problem}",
        Location(source, line, max(text.find(cell, column), 0) + 1),
    )
