"""Tell a table's titles, header and row labels from its data, by looking at its first rows."""

from __future__ import annotations

import re
import unicodedata
from dataclasses import dataclass, field
from itertools import pairwise
from statistics import mode

from chad._data.tables.numbers import is_damaged, is_value
from chad._data.tables.rows import SPACES, Row, Skipped, Splitter
from chad._data.tables.words import is_unit
from chad.lang.errors import InputError, Location, counted, suggestion


@dataclass
class Layout:
    splitter: Splitter
    picked: str | None  # the names of the columns to read, with commas between them
    above: list[Row]  # the titles, the header and the units
    body: list[Row]  # the first rows of data
    width: int
    header: Row | None = None
    names: list[str] = field(default_factory=list)  # one for each column, if there is a header
    labelled: bool = False  # the first column names the rows, as pandas and R write it

    def cells(self, column: int) -> list[str]:
        """Return the cells of a column in the first rows of data."""
        return [cell.strip() for row in self.body for cell in row.cells[column : column + 1]]

    def is_numeric(self, column: int) -> bool:
        return any(map(is_value, self.cells(column)))

    def is_units(self, row: Row) -> bool:
        return all(is_unit(cell, self.is_numeric(at)) for at, cell in enumerate(row.filled()))

    def is_prose(self, row: Row) -> bool:
        """Tell whether the row has a space after a delimiter, as a sentence does and data not."""
        spaced = self.splitter.delimiter + " "
        return spaced == "  " or (spaced in row.text and spaced not in (self.body or [row])[0].text)

    def has_sure_header(self) -> bool:
        """Tell whether the header cannot be a title that happens to fit the columns."""
        if self.header is None or self.picked:
            return self.header is not None
        return self.width > 1 and not self.is_prose(self.header) and self.header.text[0] != "#"

    def columns(self) -> list[int]:
        """Return the positions of the columns to read."""
        if self.picked is None:
            return list(range(self.labelled, self.width))
        source, found = self.splitter.source, list[int]()
        if self.header is None:
            problem = f"cannot pick `{self.picked}`, as no header names the columns"
            raise InputError(problem, Location(source, (self.above[-1:] or self.body)[0].line))
        parts = self.picked.split(",")
        while parts:  # a name may have commas in it, so the longest that the header has is taken
            joined = [_name(",".join(parts[: count + 1])) for count in range(len(parts))]
            name = max(set(joined) & set(self.names), key=len, default=joined[0])
            matches = [at for at, each in enumerate(self.names) if each == name]
            if not name:
                raise InputError("a column's name is missing after `:` or `,`", Location(source))
            if not matches:
                listed = ", ".join(f"`{each}`" for each in self.names[:10] if each)
                hint = suggestion(name, self.names) or f"; the header starts with {listed}"
                location = Location(source, self.header.line)
                raise InputError(f"there is no column `{name}`{hint}", location)
            if len(matches) > 1:
                problem = f"columns {matches[0] + 1} and {matches[1] + 1} are both called `{name}`"
                location = self.splitter.locate(self.header, matches[1])
                raise InputError(f"{problem}; rename one", location)
            found, parts = found + matches, parts[joined.index(name) + 1 :]
        return found


def find_layout(splitter: Splitter, picked: str | None, columns: int | None) -> Layout:
    """Find the layout of a table. `columns` is how many the parameter's type has, if it says."""
    rows = splitter.sample(skipped := Skipped()) or list(splitter.rows(Skipped()))
    if not rows:
        problem = "this file is empty; write `[]` for an empty array"
        raise InputError(problem, Location(splitter.source))
    start = _start_of_data(splitter, rows, picked)
    above, body = rows[:start], rows[start:]
    widths = _widths(body or rows)
    layout = Layout(splitter, picked, above, body, widths.start)
    fitting = [row for each in above if (row := _fitted(splitter, each, widths))]
    if above and above[-1].line not in [row.line for row in fitting]:
        if short := _short_header(layout, columns):
            fitting = [short._replace(cells=["", *short.cells])]
        elif not fitting:
            _check_header_width(layout)
    commented = [  # `np.savetxt` writes its header as a comment
        row._replace(cells=Splitter(splitter.source, delimiter).split(row.text.lstrip("# ")))
        for row in skipped.comments
        for delimiter in (SPACES, ",", splitter.delimiter)
        if row.line < (body or rows)[0].line
    ]
    if picked is None and len(fitting) > 1 and fitting[-2].line + 1 == fitting[-1].line:
        # Of two rows of words, the upper is the header if it names each column and is no title.
        names = {each for each in fitting[-2].filled() if not each.endswith(":")}
        is_full = len(names) == layout.width > 1 and not layout.is_prose(fitting[-2])
        if (is_full or layout.is_units(fitting[-1])) and not _is_data(fitting[-2]):
            fitting.pop()
    if candidates := [row for row in (commented + fitting)[::-1] if len(row.filled()) in widths]:
        layout.header = max(candidates, key=lambda row: _mentions(row, picked))
        layout.names = [*map(_name, layout.header.filled())]
        layout.width = len(layout.names)
        is_unnamed = layout.width > 1 and layout.names[0] in ("", "Unnamed: 0")
        layout.labelled = is_unnamed and _has_labels(body)
    return layout


def _name(cell: str) -> str:
    return " ".join(unicodedata.normalize("NFC", cell).strip('" ').split())


def _mentions(row: Row, picked: str | None) -> int:
    """Count the picked names that the row has."""
    asked = f",{','.join(map(_name, (picked or '').split(',')))},"
    return sum(f",{_name(cell).replace(', ', ',')}," in asked for cell in row.filled() if cell)


def _widths(rows: list[Row]) -> range:
    """Return how many cells a row usually has, from without its trailing empty cells to with."""
    most = mode(len(row.cells) for row in rows)
    return range(max(1, *(len(row.filled()) for row in rows if len(row.cells) == most)), most + 1)


def _fitted(splitter: Splitter, row: Row, widths: range) -> Row | None:
    """Return the row if it has a cell for each column. Aligned names may have single spaces."""
    if splitter.delimiter == SPACES and len(row.cells) not in widths:
        row = row._replace(cells=re.split(r"\s{2,}|\t|,", row.text.strip()))
    return row if len(row.filled()) in widths else None


def _is_data(row: Row) -> bool:
    return any(map(is_value, row.words())) or all(map(is_damaged, row.words()))


def _start_of_data(splitter: Splitter, rows: list[Row], picked: str | None) -> int:
    """Return the index of the first row of data. A doubtful row is data, and so gets refused."""
    patterns = {row.line: tuple(map(is_value, row.words())) for row in rows}
    if not (last := [row for row in rows if any(patterns[row.line])][-20:]):
        return 0 if _is_data(rows[0]) else 1
    usual = mode(sorted((patterns[row.line] for row in last), key=sum, reverse=True))
    widths = _widths([row for row in last if patterns[row.line] == usual])
    headers, data = [], []
    for at, row in enumerate(rows):
        pattern, fitted = patterns[row.line], _fitted(splitter, row, widths)
        is_usual = pattern == usual or (pattern[:1] == (True,) and 2 * sum(pattern) >= len(pattern))
        if fitted and (not _is_data(row) or _is_header_of_numbers(row, rows[at + 1 :], picked)):
            headers.append((_mentions(fitted, picked), at))
        elif fitted or is_usual:
            data.append(at)
            if fitted and is_usual:  # else it may be a title above a header, such as `Rate,100`
                break
    if not headers:
        # A line such as `Run 3` is also a title if a gap sets it apart from the rows.
        gaps = [below.line - row.line > 1 for row, below in pairwise(rows[data[0] :][:3])]
        return data[1] if data[1:] and gaps == [True, False] else data[0]
    # If the header is repeated, the data starts under its first copy.
    header = next(at for _, at in headers if rows[at].cells == rows[max(headers)[1]].cells)
    return next((at for at in range(header + 1, len(rows)) if _is_data(rows[at])), header)


def _is_header_of_numbers(row: Row, below: list[Row], picked: str | None) -> bool:
    """Recognise `country,2019,2020`, or the `,0,1` that pandas writes for unnamed columns."""
    words = row.words()
    is_numbered = words == [str(at) for at in range(len(words))]
    if picked is None or not below:
        return is_numbered and not row.cells[0] and _counts_rows(below)
    # A short number may be meant as a position, and be in a row of data by chance.
    is_likely = is_numbered or not all(map(is_value, row.filled())) or min(map(len, words)) >= 4
    return is_likely and _mentions(row, picked) > 0


def _counts_rows(body: list[Row]) -> bool:
    labels = [row.cells[0].strip() for row in body]
    return any(labels == [str(at + first) for at in range(len(body) or 1)] for first in (0, 1))


def _has_labels(body: list[Row]) -> bool:
    return all(row.cells[0].strip().isdigit() or not is_value(row.cells[0]) for row in body)


def _short_header(layout: Layout, columns: int | None) -> Row | None:
    """Return the row above the data if it names all the columns but the first, as R writes it."""
    splitter, body, width = layout.splitter, layout.body, layout.width
    row = _fitted(splitter, layout.above[-1], range(width - 1, width))
    is_whole = layout.picked is None and columns == width
    if not row or len(row.cells) >= width or is_whole or not _has_labels(body):
        return None
    is_quoted = row.text[0] == body[0].text[0] == '"' != body[0].text[-1]
    is_labelled = _counts_rows(body) or not layout.is_numeric(0)
    if is_quoted or (is_labelled and _mentions(row, layout.picked)):
        return row
    if not _counts_rows(body) or len(body) == 1 or row.line + 1 < body[0].line:
        return None
    if columns == width - 1 or row.text[0] == " ":
        return row
    if width > 2 and splitter.delimiter == SPACES:
        raise InputError(
            "this row is ambiguous: it is a title, or a header over all but a first column of row"
            " numbers; start it with `# ` if it is a title, or else pick columns by name",
            Location(splitter.source, row.line),
        )
    return row if width > 2 and not layout.is_prose(row) else None


def _check_header_width(layout: Layout) -> None:
    """Refuse a row directly above the data that does not fit the columns, unless it is a title."""
    row, first, width = layout.above[-1], layout.body[0], layout.width
    count = len(row.filled())
    if count == 1 or _is_data(row) or layout.is_prose(row) or row.line + 1 < first.line:
        return
    problem = (
        f"this row has {counted(width, 'cell')}, but the header on line {row.line} has {count}"
    )
    if layout.splitter.delimiter == "," and count < width:
        problem += "; a number with a comma in it needs quotes, or semicolons between cells"
    raise InputError(problem, layout.splitter.locate(first, min(count, width)))
