"""Read the chosen columns of a table whose layout is known, and note what is skipped."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any, NoReturn

import numpy as np

from chad._data.tables import numbers
from chad._data.tables.doubts import DROP, Doubts
from chad._data.tables.layout import Layout
from chad._data.tables.rows import SPACES, Row, Skipped, lines_of
from chad._data.tables.summaries import Summaries
from chad.lang.errors import InputError, counted

_BATCH_CELLS = 2048  # a batch that dies young costs the garbage collector little
_NOTED_TITLES = 5
_BLANK = re.compile(r"\n[ \t]*\n")


@dataclass
class Reader:
    layout: Layout
    positions: list[int]
    picked: bool
    noted: list[tuple[int, str]]
    grouped: bool = False  # a thousands separator has been noted

    def read(self, kind: str) -> Any:
        layout, skipped = self.layout, Skipped()
        if not kind and layout.body:
            cells = layout.body[0].cells
            kind = "b" * all(numbers.is_truth("".join(cells[at : at + 1])) for at in self.positions)
        doubts = Doubts(layout, self.positions, self.picked)
        doubts.check_top()
        mark = self.decimal_mark()
        if (plain := self.plain_table(mark, kind)) is not None:
            layout.splitter.sample(skipped)  # all that is skipped is above the data
            doubts.check_skipped(skipped, [], layout.body[0].line + 1)
            self.note_skipped(skipped)
            return plain
        parts, blank, last = [], list[int](), 0
        summaries = Summaries(layout, self.positions)
        for rows in self.batches(skipped):
            parts.append(self.values(rows, mark, kind))
            summaries.see(rows)
            for row in rows:
                if layout.width == 1 and last:
                    blank += range(last + 1, row.line)
                if '"' in row.text:
                    doubts.check_quoted(row)
                last = row.line
        doubts.check_skipped(skipped, blank, last)
        self.note_skipped(skipped)
        if not parts:
            return np.zeros((0, len(self.positions)), bool if kind == "b" else float)
        table = np.concatenate(parts).reshape(-1, len(self.positions))
        summaries.check(table)
        return table

    def plain_table(self, mark: str, kind: str) -> Any:
        """The quick way, for data with only plain numbers and delimiters in it. Else None."""
        layout = self.layout
        text, delimiter = layout.splitter.source.text, layout.splitter.delimiter
        kept = self.picked or len(self.positions) + layout.labelled == layout.width
        if not layout.body or not kept or kind in ("b", "O") or delimiter == mark:
            return None
        start = sum(len(line) + 1 for line in islice(lines_of(text), layout.body[0].line - 1))
        plain = re.compile(f"[-+0-9eEnNaA \n{mark}{re.escape(delimiter)}]*")
        if not plain.fullmatch(text, start) or (layout.width == 1 and _BLANK.search(text, start)):
            return None
        whole = kind != "f" and not re.compile(f"[{mark}eEnN]").search(text, start)
        if not whole and (kind == "i" or (not kind and len(self.positions) < layout.width)):
            return None  # the columns that are read may still be integers
        lines = lines_of(text, start)
        try:
            table = np.loadtxt(
                lines if mark == "." else (line.replace(",", ".") for line in lines),
                np.int64 if whole else np.float64,
                delimiter=None if delimiter == SPACES else delimiter,
                ndmin=2,
            )
        except (ValueError, OverflowError):
            return None
        if table.shape[1] != layout.width or np.isinf(table).any():
            return None
        return table if self.positions == [*range(layout.width)] else table.take(self.positions, 1)

    def fail(self, row: Row, position: int, problem: str) -> NoReturn:
        names = self.layout.names
        name = f" (`{names[position]}`)" if names and names[position] else ""
        raise InputError(
            f"in column {position + 1}{name}, {problem}",
            self.layout.splitter.locate(row, position),
        )

    def batches(self, skipped: Skipped | None = None) -> Iterator[list[Row]]:
        """The rows of data, each with a cell for every column."""
        layout, width = self.layout, self.layout.width
        after = layout.above[-1].line if layout.above else 0
        read = set(self.positions)
        spare = (
            [] if self.picked else [at for at in range(layout.labelled, width) if at not in read]
        )
        size, batch = _BATCH_CELLS // max(width, 1) + 1, list[Row]()
        for row in layout.splitter.rows(skipped):
            if row.line <= after:
                continue
            cells = row.cells
            if len(cells) != width and (len(cells) < width or "".join(cells[width:]).strip()):
                if batch:
                    yield batch  # a fault in an earlier row comes first
                self.refuse_ragged(row)
            for at in spare:
                if cells[at].strip():
                    self.fail(row, at, "this cell is filled, but those above it are empty")
            batch.append(row)
            if len(batch) == size:
                yield batch
                batch = []
        if batch:
            yield batch

    def refuse_ragged(self, row: Row) -> NoReturn:
        layout = self.layout
        if row.cells == [""]:
            self.fail(row, 0, "the cell is empty")
        count = max(len(row.filled()), min(len(row.cells), layout.width))
        problem = f"this row has {counted(count, 'cell')}, but the table has {layout.width}"
        problem += f"; to keep it as data, give it one cell for each column; {DROP}"
        raise InputError(
            problem, layout.splitter.locate(row, layout.width * (count > layout.width))
        )

    def decimal_mark(self) -> str:
        """That of the first number that can have only one: `1,5` tells, but `1,500` does not."""
        splitter = self.layout.splitter
        text, delimiter = splitter.source.text, splitter.delimiter
        commas = '"' in text if delimiter == "," else "," in text
        if not commas and (delimiter != ";" or "." not in text):
            return "."
        doubtful: dict[str, tuple[Row, int]] = {}
        for rows in self.batches():
            for row in rows:
                for at in self.positions:
                    if "," in (cell := row.cells[at]) or "." in cell:
                        if len(marks := numbers.marks(cell)) == 1:
                            return marks
                        if marks:
                            doubtful.setdefault("," if "," in cell else ".", (row, at))
        if not doubtful:
            return "."
        others = {numbers.marks(cell) for row in self.layout.body for cell in row.judged()}
        if len(told := others & {".", ","}) == 1:
            return told.pop()
        # A file has semicolons because its commas are decimal ones.
        semicolons = delimiter == ";" and (splitter.declared or ";" in self.layout.body[0].text)
        usual = "," if semicolons else "."
        if unusual := doubtful.get("." if semicolons else ","):
            row, at = unusual
            cell = row.cells[at].strip()
            whole = re.sub("[.,]", "", cell)
            self.fail(
                row,
                at,
                f"`{cell}` is ambiguous: it is {cell.replace(',', '.')} or {whole}; write `{cell}0`"
                " for the first, or save the file without thousands separators",
            )
        return usual

    def values(self, rows: list[Row], mark: str, kind: str) -> Any:
        cells = [row.cells[at] for row in rows for at in self.positions]
        if (plain := numbers.plain_numbers(cells, mark, kind)) is not None:
            return plain
        found = [self.value(row, at, mark, kind) for row in rows for at in self.positions]
        return np.array(found, object if kind == "O" else None)

    def value(self, row: Row, at: int, mark: str, kind: str) -> float:
        cell, layout = row.cells[at], self.layout
        try:
            value = numbers.value(cell, mark, kind)
        except numbers.CellError as fault:
            self.fail(row, at, f"{fault}{self.remedy(row, at)}")
        if not self.grouped and numbers.has_thousands(cell, mark):
            self.grouped = True
            self.noted.append((row.line, f"read `{cell.strip()}` as {value}, and others alike"))
        if layout.splitter.delimiter == "," and " " in cell.strip():
            self.fail(row, at, f"`{cell.strip()}` is ambiguous: it is one number or two")
        return value

    def remedy(self, faulty: Row, position: int) -> str:
        """How to leave out a row or a column of text."""
        layout = self.layout
        cells = faulty.judged()
        if len(layout.body) > 1 and len(cells) > 1 and not any(map(numbers.is_value, cells)):
            return f"; {DROP}"
        numeric = [
            at
            for at in self.positions
            if any(numbers.is_value("".join(row.cells[at : at + 1])) for row in layout.body)
        ]
        if self.picked or not layout.header or not numeric or position in numeric:
            return f"; {DROP}"
        names = ",".join(layout.names[at] for at in numeric[:4])
        return f"; pick columns by name, as in `@{layout.splitter.source.name}:{names}`"

    def note_skipped(self, skipped: Skipped) -> None:
        layout, header = self.layout, self.layout.header
        others = [row for row in layout.above if not header or row.line != header.line]
        if header and len(others) < len(layout.above):
            columns = counted(layout.width - layout.labelled, "column")
            self.noted.append((header.line, f"skipped a header of {columns}: {_shown(header)}"))
        for row in others[:_NOTED_TITLES]:
            what = "a row under the header" if header and row.line > header.line else "a title"
            self.noted.append((row.line, f"skipped {what}: {_shown(row)}"))
        for what, lines in (
            ("more title row", [row.line for row in others[_NOTED_TITLES:]]),
            ("comment line", [line for line, _ in skipped.comments]),
            ("empty row", [line for line, _ in skipped.empty_rows]),
        ):
            if lines:
                last = f", the last on line {lines[-1]}" * (len(lines) > 1)
                self.noted.append((lines[0], f"skipped {counted(len(lines), what)}{last}"))


def _shown(row: Row) -> str:
    return f"`{numbers.shortened(' '.join(row.text.split()))}`"
