"""Read the text of a table into the array that its parameter wants."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple, NoReturn

import numpy as np

from chad._data.tables import doubts, numbers
from chad._data.tables.layout import Layout, find_layout
from chad._data.tables.numbers import quoted
from chad._data.tables.rows import Row, Skipped, Splitter, find_splitter, lines_of
from chad.lang.errors import InputError, Source, counted, printable

_Notes = list[tuple[int, str]]  # each note has its line


class Wanted(NamedTuple):
    """What the parameter's type says about the table. A Python function says nothing."""

    rank: int | None = None
    kind: str = ""  # "f", "i" or "b" as in NumPy, "O" for a mix of those, or "" for any one
    columns: int | None = None


def read_table(source: Source, picked: str | None, wanted: Wanted, notes: list[str]) -> Any:
    """Read the `picked` columns, such as "a,b", or else all. Add what was skipped to `notes`."""
    noted: _Notes = []
    layout = _layout(source, picked, wanted, noted)
    table = (reader := _Reader(layout, wanted.kind, noted)).read()
    notes += [printable(f"{source.name}:{line}: note: {note}") for line, note in sorted(noted)]
    if wanted.rank == 0 and table.size == 1:
        table = table.reshape(())
    elif wanted.rank in (0, 1, None) and (1 in table.shape or not table.size):
        table = table.reshape(-1)
    elif wanted.rank == 1:
        problem = f"one column is wanted, but this table has {table.shape[1]}"
        if layout.header and picked is None:
            problem += f"; pick one, as in `@{source.name}:{layout.names[reader.columns[0]]}`"
        raise InputError(problem, layout.splitter.locate(layout.body[0], reader.columns[1]))
    return table.tolist() if wanted.kind == "O" else table


def _layout(source: Source, picked: str | None, wanted: Wanted, noted: _Notes) -> Layout:
    """Find the layout, deciding whether a row such as `1,5` is two integers or one decimal."""
    splitter = find_splitter(source)
    layout = find_layout(splitter, picked, wanted.columns)
    header, body = layout.header, layout.body
    commas = [row for row in body if "," in row.text]
    decimals = [row for row in commas if numbers.marks(row.text)]
    if splitter.delimiter != "," or splitter.declared or 2 * len(decimals) <= len(commas):
        return layout
    if (header and "," in header.text and header.filled()[1:]) or not numbers.marks(body[0].text):
        return layout
    single = find_layout(Splitter(source, ";"), picked, wanted.columns)
    row, shown = decimals[0], quoted(decimals[0].text.strip())
    is_named = bool(single.above) and single.above[-1].line + 1 == body[0].line
    is_even = len({len(each.cells) for each in body}) == 1
    is_padded = any(re.search(r",0\d", each.text) for each in decimals)  # no integer is written so
    if picked is not None or wanted.kind == "i":
        is_one = picked is not None
    elif wanted.rank is None or (wanted.rank == 2 and is_padded and not wanted.columns):
        if (is_one := is_named) and is_even:
            raise InputError(
                f"{shown} is ambiguous: it is one number with a decimal comma, or a row of several;"
                " put `sep=;` on the first line for one, or `sep=,` for several",
                splitter.locate(row, 0),
            )
    else:
        is_vector = wanted.rank == 1 and (is_named or len(single.body) > 1)
        is_one = is_vector or wanted.rank == 0 or wanted.columns == 1
    if is_one:
        noted.append((row.line, f"read {shown} as one number; `sep=,` on line 1 would split it"))
    elif is_even and wanted.kind != "i" and (is_named or wanted.rank == 1):
        noted.append((row.line, f"split {shown} at commas; `sep=;` on line 1 would keep it whole"))
    return single if is_one else layout


class _Reader:
    """Reads the numbers of a table whose layout is known."""

    def __init__(self, layout: Layout, kind: str, noted: _Notes) -> None:
        self.layout, self.columns, self.noted = layout, layout.columns(), noted
        first = [cell for row in layout.body[:1] for cell in row.cells]
        cells = {first[at].strip().lower() for at in self.columns if at < len(first)}
        self.kind = kind or ("b" if cells and cells <= numbers.TRUTHS.keys() else "")
        doubts.check_above(layout)
        self.mark = self._decimal_mark()

    def read(self) -> Any:
        layout, columns, skipped = self.layout, self.columns, Skipped()
        # The label of a summary row is in an unread column, to the left of its numbers if any is.
        unread = [at for at in range(layout.width) if at not in columns]
        left = [at for at in unread[1:] if at < min(columns) and not layout.is_numeric(at)]
        labelling, labels, lines = unread[:1] + left, list[str](), list[int]()
        if (table := self._plain_table()) is not None:
            last = layout.splitter.sample(skipped)[-1].line
        else:
            parts, last, rows = [], 0, self._rows(skipped)
            # A small batch is freed soon, which saves the garbage collector work.
            while batch := list(islice(rows, 2048 // layout.width + 1)):
                parts.append(self._values(batch))
                labels += [row.cells[at].strip() for row in batch for at in labelling]
                lines += [row.line for row in batch if labelling]
                last = batch[-1].line
            empty = np.zeros(0, bool if self.kind == "b" else float)
            table = np.concatenate(parts or [empty]).reshape(-1, len(columns))
        doubts.check_skipped(layout, columns, skipped, last)
        if labels:
            doubts.check_summaries(layout, lines, labels, table)
        if layout.body:
            doubts.check_first_row(layout, table)
        self._note_skipped(skipped)
        return table

    def _plain_table(self) -> Any:
        """Read data that has only plain numbers and delimiters in one call. Else return None."""
        layout, is_whole = self.layout, self.columns == [*range(self.layout.width)]
        if not layout.body:
            return None
        text = layout.splitter.source.text.split("\n", layout.body[0].line - 1)[-1]
        if layout.width == 1 and re.search(r"\n[ \t]*\n", text):
            return None
        delimiter = layout.splitter.delimiter
        # Without a type, the columns that are read may be integers though the others are not.
        kind = self.kind or ("" if is_whole else "i")
        table = numbers.load_plain(text, lines_of(text), delimiter, self.mark, kind)
        if table is None or table.shape[1] != layout.width:
            return None
        return table if is_whole else table.take(self.columns, 1)

    def _rows(self, skipped: Skipped) -> Iterator[Row]:
        """Yield the rows of data, and refuse one that lacks a cell or has one too many."""
        layout, width = self.layout, self.layout.width
        for row in islice(layout.splitter.rows(skipped), len(layout.above), None):
            cells = row.cells
            if len(cells) < width or (len(cells) > width and "".join(cells[width:]).strip()):
                count = max(len(row.filled()), min(len(cells), width))
                raise InputError(
                    f"this row has {counted(count, 'cell')}, but the table has {width}; to keep it"
                    f" as data, give it one cell for each column; {doubts.DROP}",
                    layout.splitter.locate(row, width if count > width else 0),
                )
            if '"' in row.text and "\n" in "".join(cells):
                doubts.check_quotes(layout, self.columns, row)
            yield row

    def _decimal_mark(self) -> str:
        """Return the mark of the first number that shows it: `1,5` does, but `1,500` does not."""
        splitter, body = self.layout.splitter, self.layout.body
        text, delimiter = splitter.source.text, splitter.delimiter
        if ('"' if delimiter == "," else ",") not in text and (delimiter != ";" or "." not in text):
            return "."
        doubtful: dict[str, tuple[Row, int]] = {}
        for row in self._rows(Skipped()):
            for at in self.columns:
                cell = row.cells[at]
                marks = numbers.marks(cell) if "," in cell or "." in cell else ""
                if len(marks) == 1:
                    return marks
                if marks:
                    doubtful.setdefault("," if "," in cell else ".", (row, at))
        shown = {numbers.marks(cell) for row in body for cell in row.words()} & {".", ","}
        if len(shown) == 1 or not doubtful:
            return min(shown, default=".")
        # A file has semicolons because its commas are decimal marks.
        has_semicolons = delimiter == ";" and (splitter.declared or ";" in body[0].text)
        usual, other = (",", ".") if has_semicolons else (".", ",")
        if other in doubtful:
            row, at = doubtful[other]
            cell = row.cells[at].strip()
            readings = f"{cell.replace(',', '.')} or {cell.replace(other, '')}"
            remedy = f"write `{cell}0` for the first, or save the file without thousands separators"
            self._fail(row, at, f"`{cell}` is ambiguous: it is {readings}; {remedy}")
        return usual

    def _values(self, rows: list[Row]) -> Any:
        cells = [row.cells[at] for row in rows for at in self.columns]
        line = "|".join(cells)
        plain = (
            numbers.load_plain(line, [line], "|", self.mark, self.kind) if line.strip() else None
        )
        if plain is not None and plain.shape == (1, len(cells)):
            return plain[0]
        values = [self._value(row, at) for row in rows for at in self.columns]
        return np.array(values, object if self.kind == "O" else None)

    def _value(self, row: Row, at: int) -> float:
        cell, layout = row.cells[at].strip(), self.layout
        try:
            value = numbers.parse(cell, self.mark, self.kind)
        except ValueError as fault:
            names = [name for each, name in enumerate(layout.names) if layout.is_numeric(each)]
            remedy, example = doubts.DROP, ",".join(filter(None, names[:4]))
            if example and not (layout.picked or layout.is_numeric(at)):
                remedy = f"pick columns by name, as in `@{layout.splitter.source.name}:{example}`"
            self._fail(row, at, f"{fault}; {remedy}")
        if layout.splitter.delimiter == "," and " " in cell:
            self._fail(row, at, f"`{cell}` is ambiguous: it is one number or two")
        return value

    def _fail(self, row: Row, at: int, problem: str) -> NoReturn:
        names, location = self.layout.names, self.layout.splitter.locate(row, at)
        name = f" (`{names[at]}`)" if names and names[at] else ""
        raise InputError(f"in column {at + 1}{name}, {problem}", location)

    def _note_skipped(self, skipped: Skipped) -> None:
        layout, header = self.layout, self.layout.header
        for row in layout.above:
            what = "a row under the header" if header and row.line > header.line else "a title"
            if header and row.line == header.line:
                what = f"a header of {counted(layout.width - layout.labelled, 'column')}"
            self.noted.append((row.line, f"skipped {what}: {quoted(' '.join(row.text.split()))}"))
        if layout.labelled and layout.body and not layout.picked:
            note = "skipped the first column, which labels the rows"
            self.noted.append((layout.body[0].line, note))
        for what, rows in (("comment line", skipped.comments), ("empty row", skipped.empty_rows)):
            if rows:
                last = f", the last on line {rows[-1].line}" if len(rows) > 1 else ""
                self.noted.append((rows[0].line, f"skipped {counted(len(rows), what)}{last}"))
