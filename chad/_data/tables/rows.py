"""Split the text of a table into rows and cells, and find what separates the cells."""

from __future__ import annotations

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain
from typing import NamedTuple

from chad._data.tables.numbers import FAILED_FORMULA, is_value
from chad.lang.errors import InputError, Location, Source

SPACES = " "  # as a delimiter, any run of spaces and tabs
_DELIMITERS = ("\t", ";", "|", ",", SPACES)  # one that is rarer inside a cell comes first
_DECLARED = re.compile(r'\s*"?sep=(.)"?[,;\t ]*$', re.IGNORECASE | re.MULTILINE)
_COMMENT = re.compile(rf"\s*(?!{FAILED_FORMULA}|#{{3,}}[,;\t]-?\d)#")
_COMMENT_AFTER_NUMBERS = re.compile(rf"([-+\d.,;eEdD \t]*[\d.])[ \t]+(?!{FAILED_FORMULA})#")
# A space that does not break is left alone only where it may separate thousands.
_ODD_SPACE = re.compile(r"(?<!\d)[^\S \t]|[^\S \t](?!\d{3}(?!\d))")
_SAMPLE_ROWS, _SAMPLE_CELLS, _JUDGED_CELLS = 500, 50_000, 64


class Row(NamedTuple):
    line: int
    text: str
    cells: list[str]

    def filled(self) -> list[str]:
        """Without the empty cells that a spreadsheet pads a row with."""
        cells = [cell.strip() for cell in self.cells]
        while cells and not cells[-1]:
            cells.pop()
        return cells

    def judged(self) -> list[str]:
        """Enough of the cells that are not empty to tell what sort of row this is."""
        return [text for cell in self.cells[:_JUDGED_CELLS] if (text := cell.strip())]


@dataclass
class Skipped:
    """The lines that hold no row."""

    comments: list[tuple[int, str]] = field(default_factory=list)
    # The line of each row that has only delimiters, and how many cells those make.
    empty_rows: list[tuple[int, int]] = field(default_factory=list)


@dataclass(frozen=True)
class Splitter:
    source: Source
    delimiter: str
    declared: bool = False  # by Excel's first line, such as `sep=;`

    def rows(self, skipped: Skipped | None = None) -> Iterator[Row]:
        skipped = skipped or Skipped()
        lines = enumerate(lines_of(self.source.text), 1)
        if self.declared:
            next(line for _, line in lines if line.strip())
        delimiter, padding = self.delimiter, self.delimiter + " \t"
        for number, line in lines:
            text = line if line.isascii() else _ODD_SPACE.sub(" ", line)
            if "#" in text:
                if _COMMENT.match(text):
                    skipped.comments.append((number, text))
                    continue
                if numbers := _COMMENT_AFTER_NUMBERS.match(text):
                    text = numbers[1]
            if '"' in text:
                cells = self._quoted(number, text, lines)
                # A lone `""` is how pandas writes a missing value in a single column.
                if len(cells) == 1 or any(cells):
                    yield Row(number, line, cells)
                else:
                    skipped.empty_rows.append((number, len(cells)))
            elif text.strip(padding):
                yield Row(number, line, self.split(text))
            elif delimiter in text.strip(" "):
                skipped.empty_rows.append((number, len(self.split(text))))

    def split(self, text: str) -> list[str]:
        if self.delimiter != SPACES:
            return text.split(self.delimiter)
        return text.split() if text.isascii() else re.findall(r"[^ \t]+", text)

    def split_quoted(self, text: str) -> list[str]:
        """Split one line that may have quotes in it."""
        return self._quoted(1, text, iter(())) if '"' in text else self.split(text)

    def _quoted(self, number: int, text: str, lines: Iterator[tuple[int, str]]) -> list[str]:
        if self.delimiter == SPACES:
            text = text.replace("\t", " ").strip()
        elif '" ' in text:
            text = re.sub(rf'" +(?={re.escape(self.delimiter)}|$)', '"', text)
        # Strict, or else a quote that is never closed would swallow the rows after it.
        reader = csv.reader(
            chain([text + "\n"], (line + "\n" for _, line in lines)),
            delimiter=self.delimiter,
            skipinitialspace=True,
            strict=True,
        )
        try:
            return next(reader)
        except csv.Error:
            if reader.line_num == 1:  # as in a title such as `"Iris" data`
                return self.split(text)
            location = Location(self.source, number, text.rfind('"') + 1)
            raise InputError("this quote is never closed", location) from None

    def sample(self, skipped: Skipped | None = None) -> list[Row]:
        """The first rows. A fault among them is left for the reading of them all."""
        found, cells = [], 0
        try:
            for row in self.rows(skipped):
                found.append(row)
                cells += len(row.cells)
                if len(found) >= _SAMPLE_ROWS or (cells > _SAMPLE_CELLS and len(found) > 10):
                    break
        except InputError:
            pass
        return found

    def locate(self, row: Row, position: int) -> Location:
        """Where a cell starts, or the end of the line if the row is too short for it."""
        mark = re.escape(self.delimiter)
        pattern = (
            r'("[^"]*"|[^ \t]+)'
            if self.delimiter == SPACES
            else rf' *((?:"[^"]*")*[^{mark}]*)(?:{mark}|$)'
        )
        starts = [match.start(1) for match in re.finditer(pattern, row.text)]
        start = starts[position] if position < len(starts) else len(row.text)
        return Location(self.source, row.line, start + 1)


def lines_of(text: str, start: int = 0) -> Iterator[str]:
    """A block at a time, as a list of all the lines would take several times the file's size."""
    while (end := text.find("\n", start + 65536)) >= 0:
        yield from text[start:end].split("\n")
        start = end + 1
    yield from text[start:].split("\n")


def find_splitter(source: Source) -> Splitter:
    """By the content alone, since a suffix is often wrong."""
    if (declared := _DECLARED.match(source.text)) and declared[1] != '"':
        return Splitter(source, declared[1], declared=True)
    samples = {each: Splitter(source, each).sample() for each in _DELIMITERS}
    split = {each: [row for row in rows if _splits(row, each)] for each, rows in samples.items()}
    most = max(map(len, split.values()))
    with_numbers = {row.line for rows in split.values() for row in rows}

    def merit(delimiter: str) -> tuple[bool, ...]:
        rows, numeric = samples[delimiter], split[delimiter]
        clean = [row for row in numeric if _is_clean(row, delimiter)]
        # Titles may outnumber the rows of a short table, but they do not come last.
        common = bool(numeric) and (2 * len(numeric) > most or numeric[-1] is rows[-1])
        if not common:
            return (False,)
        width = len(numeric[-1].filled())
        headers = {
            row.line for row in rows if row.line < numeric[0].line and len(row.filled()) == width
        }
        is_clean = 2 * len(clean) > most or rows[-1] in clean[-1:]
        return (True, is_clean, bool(headers - with_numbers), bool(headers))

    best = max(_DELIMITERS, key=merit)
    if not merit(best)[0]:  # one column, or no numbers at all
        last = {each: rows[-1].cells for each, rows in samples.items() if rows}
        best = next((each for each in ("\t", ";", ",") if len(last.get(each, ())) > 1), ";")
    elif best == "\t" and _aligned_by_tabs(samples["\t"], split["\t"], split[SPACES]):
        best = SPACES
    return Splitter(source, best)


def _splits(row: Row, delimiter: str) -> bool:
    cells = row.judged()
    return len(row.cells if delimiter == ";" else cells) > 1 and any(map(is_value, cells))


def _is_clean(row: Row, delimiter: str) -> bool:
    cells = row.judged()
    # `1 234,5 678,9` is three numbers between spaces, and `1,\t2` two around a comma.
    if any(cell.endswith(",") or (delimiter == "," and " " in cell) for cell in cells):
        return False
    return all(map(is_value, cells))


def _aligned_by_tabs(rows: list[Row], by_tabs: list[Row], by_spaces: list[Row]) -> bool:
    """Whether runs of tabs only line the columns up, and so hold no empty cells."""
    return (
        any("\t\t" in row.text.strip() for row in by_tabs)
        and len({len(row.cells) for row in by_tabs}) > 1
        and len({len(row.cells) for row in by_spaces}) == 1
        and all(len(row.judged()) <= len(by_spaces[0].cells) for row in rows)
    )
