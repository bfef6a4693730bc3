"""Tell the titles, the header and the row labels of a table from its data, by its first rows."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import pairwise

from chad._data.tables.numbers import is_spoiled, is_value
from chad._data.tables.rows import SPACES, Row, Skipped, Splitter
from chad.lang.errors import InputError, Location, counted

# What a row of units has for a column of names or dates.
_UNIT_OF_TEXT = re.compile(r"-+|[(\[].*|units?|text|utc|(yy|dd|mm|hh)[-ymdhs/:. ]*", re.IGNORECASE)


@dataclass
class Layout:
    splitter: Splitter
    above: list[Row]  # titles, the header and units
    body: list[Row]  # the first rows of data
    width: int
    header: Row | None = None
    names: list[str] = field(default_factory=list)  # one for each column, if there is a header
    labelled: bool = False  # the first column names the rows, as pandas and R write it


def normalized(name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", name).split())


def find_layout(splitter: Splitter, picked: str | None, columns: int | None) -> Layout:
    """`picked` names the columns that are asked for, and `columns` is how many the type has."""
    skipped = Skipped()
    rows = splitter.sample(skipped)
    start = _start(splitter, rows, picked)
    above, body = rows[:start], rows[start:]
    if not body:
        for _ in splitter.rows():  # a quote that is never closed may be why
            pass
        if not rows:
            message = "this file is empty; write `[]` for an empty array"
            raise InputError(message, Location(splitter.source))
        return Layout(splitter, above, [], len(names := _names(rows[-1])), rows[-1], names)
    least, most = _widths(body)
    layout = Layout(splitter, above, body, least)
    comments = [
        Row(line, text, Splitter(splitter.source, each).split(text.lstrip("# \t").replace('"', "")))
        for line, text in skipped.comments
        if line < body[0].line
        for each in (splitter.delimiter, ",", SPACES)
    ]
    # `np.savetxt` writes its header as a comment.
    candidates = [*(_regrouped(splitter, row, least) for row in reversed(above)), *comments[::-1]]
    fitting = [row for row in candidates if least <= len(row.filled()) <= most]
    if picked is not None:
        fitting.sort(key=lambda row: -_mentions(row, picked))
    elif fitting[:2] == above[:-3:-1] and len(above) > 1 and _is_units(*fitting[:2]):
        del fitting[0]
    if above and not any(row.line == above[-1].line for row in fitting):
        if _is_short_header(layout, picked, columns):
            layout.header, layout.labelled = above[-1], True
            layout.names = ["", *_names(_regrouped(splitter, above[-1], least - 1))]
            return layout
        if not any(row.line == each.line for row in fitting for each in above):
            fitting = _unfit_header(layout) or fitting
    if fitting:
        layout.header, names = fitting[0], _names(fitting[0])
        layout.width = max(least, len(names))
        layout.names = names + [""] * (layout.width - len(names))
        unnamed = layout.names[0] in ("", "Unnamed: 0")
        layout.labelled = layout.width > 1 and unnamed and _has_labels(body)
    return layout


def _names(row: Row) -> list[str]:
    return [normalized(cell) for cell in row.filled()]


def _mentions(row: Row, picked: str) -> int:
    asked = "," + ",".join(normalized(part.strip('" ')) for part in picked.split(",")) + ","
    return sum(f",{name.replace(', ', ',')}," in asked for name in _names(row) if name)


def _is_units(row: Row, above: Row) -> bool:
    short = 4 if len(above.judged()) > 1 else 0  # a single cell above is more likely a title
    cells = row.judged()
    return not _is_data(above) and all(len(cell) <= short or cell[0] in "([" for cell in cells)


def _regrouped(splitter: Splitter, row: Row, width: int) -> Row:
    """Between aligned columns, single spaces may be part of a name."""
    if splitter.delimiter == SPACES and len(row.cells) != width:
        for pattern in (r"\s{2,}|\t", ","):
            if len(cells := re.split(pattern, row.text.strip())) == width > 1:
                return row._replace(cells=cells)
    return row


def _widths(body: list[Row]) -> tuple[int, int]:
    """The usual number of cells in a row, without and with empty ones at its end."""
    most = Counter(len(row.cells) for row in body).most_common(1)[0][0]
    return max(1, *(len(row.filled()) for row in body if len(row.cells) == most)), most


def _is_data(row: Row) -> bool:
    cells = row.judged()
    return any(map(is_value, cells)) or all(map(is_spoiled, cells))


def _start(splitter: Splitter, rows: list[Row], picked: str | None) -> int:
    """Where the data starts. In doubt a row is data, so that it is refused and not dropped."""
    patterns = [tuple(map(is_value, row.judged())) for row in rows]

    def first(test: Callable[[int], bool], start: int, stop: int) -> int:
        return next((at for at in range(start, stop) if test(at)), stop)

    last = [at for at, pattern in enumerate(patterns) if any(pattern)][-20:]
    if not last:  # it has only a header, or else words where the numbers should be
        return first(lambda at: at > 0 or _is_data(rows[at]), 0, len(rows))
    counts = Counter(patterns[at] for at in last)
    usual = max(counts, key=lambda pattern: (counts[pattern], sum(pattern)))
    least, most = _widths([rows[at] for at in last if patterns[at] == usual])

    def is_surely_data(at: int) -> bool:
        pattern = patterns[at]
        return pattern == usual or (pattern[:1] == (True,) and 2 * sum(pattern) >= len(pattern))

    def fits(at: int) -> bool:
        return least <= len(_regrouped(splitter, rows[at], least).filled()) <= most

    sure = first(is_surely_data, 0, len(rows))
    for at in range(min(sure + 1, len(rows) - 1)):
        if fits(at) and _is_header_of_numbers(rows[at], rows[at + 1 :], picked):
            return first(lambda each: _is_data(rows[each]), at + 1, len(rows))
    # Above a header, a row with a number in it is a title, such as `Sample rate,100`.
    whole = first(lambda at: is_surely_data(at) and fits(at), sure, len(rows))
    headers = [at for at in range(whole) if fits(at) and not _is_data(rows[at])]
    if not headers:
        start = first(lambda at: _is_data(rows[at]) and fits(at), 0, sure)
        gaps = [below.line - row.line > 1 for row, below in pairwise(rows[start : start + 3])]
        return sure if start + 1 == sure and gaps == [True, False] else start
    if picked is not None:
        headers = [max(headers, key=lambda at: (_mentions(rows[at], picked), at))]
    model = rows[patterns.index(usual)]
    start = first(lambda at: _is_data(rows[at]), headers[-1] + 1, whole)
    under = headers[0] + 1
    return first(lambda at: _lacks_its_numbers(rows[at], model, picked), under, start)


def _lacks_its_numbers(row: Row, model: Row, picked: str | None) -> bool:
    """Whether a row under the header is data with no numbers, such as `Ann,NA`, and not units."""
    if len(row.cells) != len(model.cells):
        return False
    pairs = [(own.strip(), each.strip()) for own, each in zip(row.cells, model.cells, strict=True)]
    labels = [own for own, each in pairs if each and not is_value(each)]
    if not labels or not all(labels) or any(map(_UNIT_OF_TEXT.fullmatch, labels)):
        return False
    # Only a name that is picked shows for sure that the header is above this row.
    return picked is not None or all(
        not own or is_spoiled(own) for own, each in pairs if is_value(each)
    )


def _is_header_of_numbers(row: Row, below: list[Row], picked: str | None) -> bool:
    """Such as `country,2019,2020`, or pandas' `,0,1` for columns without names."""
    cells, names = row.filled(), row.judged()
    if not any(map(is_value, names)):
        return False
    numbered = names == [str(at) for at in range(len(names))]
    if picked is None:
        return numbered and not cells[0] and _counts_rows(below)
    # A short number may be meant as a position, and be in a row of data by chance.
    plausible = numbered or not all(map(is_value, cells)) or min(map(len, names)) >= 4
    return plausible and _mentions(row, picked) > 0


def _counts_rows(body: list[Row]) -> bool:
    labels = [row.cells[0].strip() for row in body]
    return any(labels == [str(at + first) for at in range(len(body))] for first in (0, 1))


def _has_labels(body: list[Row]) -> bool:
    labels = [row.cells[0].strip() for row in body]
    return all(label and (label.isdigit() or not is_value(label)) for label in labels)


def _is_short_header(layout: Layout, picked: str | None, columns: int | None) -> bool:
    """Whether the row above the data names all the columns but the first, as R writes it."""
    splitter, body = layout.splitter, layout.body
    row = _regrouped(splitter, layout.above[-1], layout.width - 1)
    if len(row.filled()) != layout.width - 1 or len(row.cells) >= layout.width:
        return False
    if not _has_labels(body) or (picked is None and columns == layout.width):
        return False
    if row.text.startswith('"') and body[0].text.startswith('"') and body[0].text[-1] != '"':
        return True
    if picked is not None and _mentions(row, picked):
        return _counts_rows(body) or not any(is_value(each.cells[0]) for each in body)
    if not _counts_rows(body) or len(body) == 1 or row.line + 1 < body[0].line:
        return False
    if columns == layout.width - 1 or (splitter.delimiter == SPACES and row.text[0] == " "):
        return True
    if layout.width > 2 and splitter.delimiter == SPACES:
        raise InputError(
            "this row is ambiguous: it is a title, or a header over all but a first column of row"
            " numbers; start it with `#` if it is a title, or else pick columns by name",
            Location(splitter.source, row.line),
        )
    return layout.width > 2 and not is_prose(row, layout)


def is_prose(row: Row, layout: Layout) -> bool:
    """Tell whether it has a space after a delimiter, as a sentence does and the data does not."""
    spaced = layout.splitter.delimiter + " "
    return spaced in row.text and spaced not in layout.body[0].text


def _unfit_header(layout: Layout) -> list[Row]:
    """The row above the data has too many or too few cells. Only a title may."""
    row, splitter = layout.above[-1], layout.splitter
    count = len(row.filled())
    if count == 1 or splitter.delimiter == SPACES or _is_data(row) or is_prose(row, layout):
        return []
    if count < layout.width <= len(row.cells):  # the last columns have no names
        return [row]
    if row.line + 1 < layout.body[0].line:
        return []
    problem = (
        f"this row has {counted(layout.width, 'cell')}, but the header on line {row.line} has"
        f" {count}"
    )
    if splitter.delimiter == "," and count < layout.width:
        problem += "; a number with a comma in it needs quotes, or semicolons between cells"
    data = next(
        (each for each in layout.body if len(each.filled()) == layout.width), layout.body[0]
    )
    raise InputError(problem, splitter.locate(data, min(count, layout.width)))
