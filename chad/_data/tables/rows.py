"""Find a table's delimiter, and split its text into rows and cells."""

from __future__ import annotations

import csv
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from itertools import chain, islice
from typing import Any, NamedTuple

from chad._data.tables.numbers import FAILED_FORMULA, is_value
from chad.lang.errors import InputError, Location, Source

SPACES = " "  # as a delimiter, this stands for any run of spaces and tabs
_DELIMITERS = ("\t", ";", "|", ",", SPACES)  # the rarer one is inside a cell, the earlier it comes
_DECLARED = re.compile(r'\s*"?sep=([^"\n])"?[,;\t ]*$', re.IGNORECASE | re.MULTILINE)
_COMMENT = re.compile(rf"\s*(?!{FAILED_FORMULA}|#{{3,}}[,;\t]-?\d)#")
_COMMENT_AFTER_NUMBERS = re.compile(rf"^([-+\d.,;eEdD \t]*[\d.])[ \t]+(?!{FAILED_FORMULA})#.*")
# A no-break space counts as a plain one, except where it may separate thousands.
_ODD_SPACE = re.compile(r"(?<!\d)[^\S \t]|[^\S \t](?!\d{3}(?!\d))")


class Row(NamedTuple):
    line: int
    text: str
    cells: list[str]

    def filled(self) -> list[str]:
        """Return the cells, without the empty ones that a spreadsheet adds at the end."""
        cells = [cell.strip() for cell in self.cells]
        while cells and not cells[-1]:
            cells.pop()
        return cells

    def words(self) -> list[str]:
        """Return enough of the non-empty cells to tell what sort of row this is."""
        return [text for cell in self.cells[:64] if (text := cell.strip())]


@dataclass
class Skipped:
    """The lines that hold no row. An empty row is a line with only delimiters."""

    comments: list[Row] = field(default_factory=list)
    empty_rows: list[Row] = field(default_factory=list)
    blank_lines: list[int] = field(default_factory=list)


class Splitter(NamedTuple):
    source: Source
    delimiter: str
    declared: bool = False  # the first line names the delimiter, as in `sep=;`

    def rows(self, skipped: Skipped) -> Iterator[Row]:
        lines = enumerate(lines_of(self.source.text), 1)
        if self.declared:
            next(line for _, line in lines if line.strip())
        for number, line in lines:
            text = line if line.isascii() else _ODD_SPACE.sub(" ", line)
            if "#" in text and _COMMENT.match(text):
                skipped.comments.append(Row(number, line, self.split(text)))
                continue
            if "#" in text:
                text = _COMMENT_AFTER_NUMBERS.sub(r"\1", text)
            cells = self.split(text, lines, number)
            # A lone `""` is how pandas writes a missing value in a single column.
            if "".join(cells).strip() or text == '""':
                yield Row(number, line, cells)
            elif len(cells) > 1:
                skipped.empty_rows.append(Row(number, line, cells))
            else:
                skipped.blank_lines.append(number)

    def split(
        self, text: str, rest: Iterator[tuple[int, str]] | None = None, line: int = 1
    ) -> list[str]:
        """Split a line into cells. A quoted cell may continue into the `rest` of the lines."""
        if '"' in text:
            tidy = text.replace("\t", " ").strip() if self.delimiter == SPACES else text
            if '" ' in text:
                tidy = re.sub(rf'" +(?={re.escape(self.delimiter)}|$)', '"', tidy)
            lines = chain([f"{tidy}\n"], (f"{each}\n" for _, each in rest or ()))
            reader = csv.reader(lines, _dialect(self.delimiter))
            try:
                return next(reader)
            except csv.Error:
                if reader.line_num > 1:  # else the quote is plain text, as in `"Iris" data`
                    location = Location(self.source, line, text.rfind('"') + 1)
                    raise InputError("this quote is never closed", location) from None
        if self.delimiter != SPACES:
            return text.split(self.delimiter)
        return text.split() if text.isascii() else re.findall(r"[^ \t]+", text)

    def sample(self, skipped: Skipped) -> list[Row]:
        """Return the first 500 rows, or fewer if they are long or a quote is never closed."""
        found, size = [], 0
        with suppress(InputError):
            for row in islice(self.rows(skipped), 500):
                found.append(row)
                if (size := size + len(row.cells)) > 50_000 and len(found) > 10:
                    break
        return found

    def locate(self, row: Row, column: int) -> Location:
        """Return where a cell starts, or the end of the line if the row has no such cell."""
        mark = re.escape(self.delimiter)
        cell = r'("[^"]*"|[^ \t]+)' if mark == r"\ " else rf' *((?:"[^"]*")*[^{mark}]*){mark}?'
        starts = [match.start(1) for match in re.finditer(cell, row.text)]
        return Location(self.source, row.line, [*starts[column:], len(row.text)][0] + 1)


@cache
def _dialect(delimiter: str) -> Any:
    # Without `strict`, a quote that is never closed would swallow the rows after it.
    return csv.reader([], delimiter=delimiter, skipinitialspace=True, strict=True).dialect


def lines_of(text: str) -> Iterator[str]:
    """Yield the lines a block at a time, since a list of all would take several times the text."""
    start = 0
    while (end := text.find("\n", start + 65536)) >= 0:
        yield from text[start:end].split("\n")
        start = end + 1
    yield from text[start:].split("\n")


def find_splitter(source: Source) -> Splitter:
    """Choose the delimiter that yields numbers. `csv.Sniffer` is misled by titles and by `1,5`."""
    if declared := _DECLARED.match(source.text):
        return Splitter(source, declared[1], declared=True)
    samples = {each: Splitter(source, each).sample(Skipped()) for each in _DELIMITERS}
    numeric = {each: [row for row in samples[each] if _splits(row, each)] for each in _DELIMITERS}
    numeric_lines = {row.line for rows in numeric.values() for row in rows}

    def is_usual(rows: list[Row], delimiter: str) -> bool:
        # Titles may outnumber the rows of a short table, but they do not come last.
        is_last = bool(rows) and rows[-1] is samples[delimiter][-1]
        return is_last or 2 * len(rows) > max(map(len, numeric.values()))

    def merit(delimiter: str) -> tuple[bool, ...]:
        rows = numeric[delimiter]
        # `1 234,5 678,9` is three numbers between spaces, and `1,\t2` is two around a comma.
        odd = re.compile(" " if delimiter == "," else ",$")
        clean = [row for row in rows if all(is_value(w) and not odd.search(w) for w in row.words())]
        above = [row for row in samples[delimiter] if row.line < rows[0].line]
        headers = {row.line for row in above if len(row.filled()) == len(rows[-1].filled())}
        return is_usual(clean, delimiter), bool(headers - numeric_lines), bool(headers)

    if usual := [each for each in _DELIMITERS if is_usual(numeric[each], each)]:
        return Splitter(source, max(usual, key=merit))
    # The table has one column, or no numbers at all.
    splitting = (each for each in "\t;," for row in samples[each][-1:] if len(row.cells) > 1)
    return Splitter(source, next(splitting, ";"))


def _splits(row: Row, delimiter: str) -> bool:
    words = row.words()
    return len(row.cells if delimiter == ";" else words) > 1 and any(map(is_value, words))
