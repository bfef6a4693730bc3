"""Refuse a table in which a line may or may not be a row of data.

Each refusal says how to keep the row and how to drop it. A line that starts with `#` and a space is
always a comment, so that is the way to drop any row.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NoReturn

from chad._data.tables import numbers, words
from chad._data.tables.layout import Layout, is_prose
from chad._data.tables.numbers import is_value
from chad._data.tables.rows import SPACES, Row, Skipped
from chad.lang.errors import InputError, Location

DROP = "to drop the row, start it with `# `"
_AS_NUMBERS = "write a number or NaN in each cell"
_YEARS = range(1800, 2200)
_MISTYPED = re.compile(r"(?=.*\d)[-+]?[\dOolI]*[.,] ?[\dOolI]+")  # as in `l.5`


def refuse(layout: Layout, line: int, doubt: str, keep: str) -> NoReturn:
    """Stop at a row that is in doubt. `keep` says how to have it read as data."""
    problem = f"{doubt}; to keep it as data, {keep}; {DROP}"
    raise InputError(problem, Location(layout.splitter.source, line))


@dataclass(frozen=True)
class Doubts:
    """The checks for one table, of which the columns at `positions` are read."""

    layout: Layout
    positions: Sequence[int]
    picked: bool

    # The top of the table

    def check_top(self) -> None:
        """Check the rows that are skipped above the data, and the first that is not."""
        layout = self.layout
        if not layout.body:
            return
        for before, row in zip([None, *layout.above], layout.above, strict=False):
            if doubt := self._doubt_above(row, before):
                refuse(layout, row.line, doubt, _AS_NUMBERS)
        if not self._has_header() and _may_name_columns(layout.body):
            first = layout.body[0]
            doubt = "this row may be data, or a header of numbers"
            refuse(layout, first.line, doubt, f"write its first number as `+{first.judged()[0]}`")

    def _has_header(self) -> bool:
        """A remark in a comment may have as many words as there are columns, and is no header."""
        header, delimiter = self.layout.header, self.layout.splitter.delimiter
        return header is not None and (
            self.picked or delimiter in header.text.lstrip("# ") or "#" not in header.text[:1]
        )

    def _doubt_above(self, row: Row, before: Row | None) -> str:
        """Say why a row above the data may be data itself, or give an empty string."""
        layout, header, cells = self.layout, self.layout.header, row.judged()
        if header and row.line < header.line:
            same = (each for each in layout.above if each.line < row.line)
            if any(each.filled() == header.filled() for each in same):
                return f"this row may be data, as the header is repeated on line {header.line}"
            return ""
        is_header = header is not None and row.line == header.line
        if is_header and (self.picked or layout.labelled):
            return ""
        if self._is_damaged_data(cells):
            return (
                "this row may be a title or a header, or data whose numbers are missing or mistyped"
            )
        if is_header:
            if before and self._is_other_header(before, row):
                return (
                    f"this row may be a header under a title, or data under the header on line"
                    f" {before.line} (if that is a title, start it with `# `)"
                )
        elif header and (self.picked or self._is_plain_row(header)):
            if not all(map(words.is_unit, self._cells_read(row) or cells)):
                return "this row under the header may be units, or data that has no numbers"
        return ""

    def _cells_read(self, row: Row) -> list[str]:
        """Give the filled cells of the columns that are read."""
        return [text for at in self.positions if (text := "".join(row.cells[at : at + 1]).strip())]

    def _is_damaged_data(self, cells: list[str]) -> bool:
        if self.layout.splitter.delimiter in (SPACES, "|") and not "".join(cells).strip("-"):
            return False  # a rule under the header
        if self.layout.width == 1 and len(cells) == 1:
            number, _, unit = cells[0].partition(" ")
            if (is_value(number) and words.is_unit(unit)) or _MISTYPED.fullmatch(cells[0]):
                return True
        lacking = [each for each in cells if not is_value(each)]
        return bool(lacking) and all(map(words.is_no_reading, lacking))

    def _is_plain_row(self, row: Row) -> bool:
        """Tell whether it is cut into the table's columns on purpose, as a sentence is not."""
        layout = self.layout
        return (
            layout.splitter.delimiter != SPACES
            and len(row.filled()) == layout.width > 1
            and not (is_prose(row, layout) or row.text.lstrip().startswith("#"))
        )

    def _is_other_header(self, before: Row, row: Row) -> bool:
        """Tell whether the title just above the header could be the header itself."""
        names = before.judged()
        return (
            before.line + 1 == row.line
            and self._is_plain_row(before)
            and len(set(names)) == self.layout.width
            and not any(
                each.endswith(":") or is_value(each) or numbers.is_spoiled(each) for each in names
            )
            and not all(map(words.is_unit, row.judged()))
        )

    # Among the data

    def check_skipped(self, skipped: Skipped, blank: Sequence[int], last: int) -> None:
        """Check the lines that gave no row, given the line of the last that did.

        `blank` has the blank lines between the rows of a single column.
        """
        layout = self.layout
        top = layout.above[-1].line if layout.above else layout.header.line if layout.header else 0
        for line, text in skipped.comments:
            if line > top and self._may_be_label(text):
                doubt = "this row may be a comment, or data whose first cell starts with `#`"
                refuse(layout, line, doubt, "put that cell in double quotes")
        if not layout.body:
            return
        start = top if self._is_under_header() else layout.body[0].line
        for line, count in skipped.empty_rows:
            if start < line < last and count >= layout.width and not self._has_labels():
                doubt = "every cell of this row is empty, so it may be a gap or missing values"
                refuse(layout, line, doubt, "write NaN in each cell")
        if layout.width == 1:
            self._check_blank(
                [*range(start + 1, layout.body[0].line), *blank], skipped, start, last
            )

    def _check_blank(self, blank: list[int], skipped: Skipped, start: int, last: int) -> None:
        if len(blank) > 1 and blank == [*range(start + 1, last, 2)]:
            return  # the whole file is double-spaced
        comments = {line for line, _ in skipped.comments}
        for line in blank:
            if comments.isdisjoint((line - 1, line, line + 1)):
                doubt = "a blank line in a single column may be a gap, or an empty cell"
                refuse(self.layout, line, doubt, "write NaN")

    def _is_under_header(self) -> bool:
        """Tell whether the data surely has a header of its own, and not only a title."""
        header = self.layout.header
        if header is None or not self.layout.above:
            return False
        is_one_name = self.layout.width == 1 == len(header.text.split())
        return self.picked or is_one_name or self._is_plain_row(header)

    def _has_labels(self) -> bool:
        """Tell whether the first column names each row, so that a row without a name is none."""
        return self.layout.labelled or (0 not in self.positions and not self._starts_with_numbers())

    def _starts_with_numbers(self) -> bool:
        body = self.layout.body
        return bool(body) and all(is_value(row.cells[0].strip()) for row in body)

    def _may_be_label(self, comment: str) -> bool:
        """Tell whether a comment could be a row such as `#12,3.5` or `#ff0000,3.5`."""
        layout, text = self.layout, comment.lstrip()
        if text.startswith("# "):
            return False
        if layout.body and (0 in self.positions or self._starts_with_numbers()):
            return False  # a cell that starts with `#` would be out of place there
        row = Row(0, text, layout.splitter.split_quoted(text))
        return (
            len(row.filled()) <= layout.width <= len(row.cells)
            and any(map(is_value, self._cells_read(row)))
            and not words.SUMMARY.fullmatch(row.cells[0][1:])
        )

    def check_quoted(self, row: Row) -> None:
        """Check that two stray quotes, such as ditto marks, have not made one cell of some rows."""
        splitter = self.layout.splitter
        for at, cell in enumerate(row.cells):
            if "\n" not in cell:
                continue
            first, *_, final = cell.split("\n")
            opening = row.cells[:at] + splitter.split(f'"{first}')
            closing = splitter.split(f'{final}"') + row.cells[at + 1 :]
            if self._is_row(opening) and self._is_row(closing):
                raise InputError(
                    "this quote runs on into what looks like another row; to keep that row as"
                    " data, remove the quotes; if it is all one cell, remove the line break",
                    splitter.locate(row, at),
                )

    def _is_row(self, cells: list[str]) -> bool:
        is_whole = len(cells) == self.layout.width
        return is_whole and all(is_value(cells[at].strip()) for at in self.positions)


def _may_name_columns(body: list[Row]) -> bool:
    """Tell whether the first row is like `0,1,2` or `2019,2020`, and unlike those below it."""
    names, rest = body[0].judged(), [cell for row in body[1:] for cell in row.judged()]
    if not (rest and all(re.fullmatch(r"0|[1-9]\d{0,8}", each, re.ASCII) for each in names)):
        return False
    given = [*map(int, names)]
    decimals = [each for each in rest if re.search(r"[.,]|\de", each, re.IGNORECASE)]
    values = [float(each) for cell in rest if _is_plain(each := cell.replace(",", "."))]
    is_ordered = _is_monotonic(given) and len(set(given)) == len(given)
    if is_ordered and all(each in _YEARS for each in given):
        is_alike = 2 * sum(1000 < each < 3000 for each in values) > len(values)
        return not is_alike and (len(given) > 1 or len(decimals) == len(rest) > 1)
    if given == [0]:  # a program that writes `2.0` would have written `0.0`
        is_odd = any(each.endswith((".0", ",0")) for each in rest) or not _is_monotonic(
            [0, *values]
        )
        return len(decimals) == len(rest) > 1 and is_odd
    is_long = len(given) > 2 and len(body) > 3
    if given == [*range(len(given))]:  # as pandas writes for columns that have no names
        return bool(decimals) or (is_long and all(abs(each) > 10 * len(given) for each in values))
    return is_ordered and is_long and len(decimals) == len(rest)


def _is_plain(cell: str) -> bool:
    return bool(re.fullmatch(r"[-+]?\d+\.?\d*(e[-+]?\d+)?", cell, re.IGNORECASE))


def _is_monotonic(values: Sequence[float]) -> bool:
    return list(values) in (sorted(values), sorted(values, reverse=True))
