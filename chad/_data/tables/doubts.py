"""Refuse a line that may or may not be a row of data, and say how to keep it and how to drop it."""

from __future__ import annotations

import re
from typing import Any, NoReturn

import numpy as np

from chad._data.tables import words
from chad._data.tables.layout import Layout
from chad._data.tables.numbers import is_damaged, is_value, quoted
from chad._data.tables.rows import Row, Skipped
from chad.lang.errors import InputError, Location

DROP = "to drop the row, start it with `# `"


def _refuse(layout: Layout, line: int, doubt: str, keep: str) -> NoReturn:
    problem = f"{doubt}; to keep it as data, {keep}; {DROP}"
    raise InputError(problem, Location(layout.splitter.source, line))


def check_above(layout: Layout) -> None:
    """Refuse a header, or a row under it, that may be data whose numbers are damaged."""
    header, keep = layout.header.line if layout.header else 0, "write a number or NaN in each cell"
    for row in layout.above:
        if row.line < header or (row.line == header and (layout.picked or layout.labelled)):
            continue
        text = [each for each in row.words() if not is_value(each)]
        if text and all(map(words.is_no_reading, text)):
            doubt = "this row may be a title or a header, or data with missing or mistyped numbers"
            _refuse(layout, row.line, doubt, keep)
        if row.line > header and layout.has_sure_header() and not layout.is_units(row):
            doubt = "this row may be data without numbers, or units (if so, put them in brackets)"
            _refuse(layout, row.line, f"{doubt}, or the header (if so, drop line {header})", keep)


def check_first_row(layout: Layout, table: Any) -> None:
    """Refuse a first row such as `0,1,2` or `2019,2020` that is unlike the rows below it."""
    header, names = layout.header, layout.body[0].words()
    # A remark in a comment may have one word for each column, and still be no header.
    if header and (header.text[0] != "#" or layout.splitter.delimiter in header.text[2:]):
        return
    if layout.picked or not all(re.fullmatch(r"0|[1-9]\d{0,8}", each) for each in names):
        return
    first, rest = [*map(int, names)], np.abs(table[1:500].astype(float))
    decimals = [bool(re.search("[.,eE]", each)) for row in layout.body[1:] for each in row.words()]
    is_ordered = first in (sorted(set(first)), sorted(set(first), reverse=True))
    is_years = is_ordered and all(1800 <= each < 2200 for each in first)
    is_count = first == [*range(len(first))]  # as pandas writes for columns without names
    if len(first) == 1:
        is_header = (is_years or is_count) and len(rest) > 1 and all(decimals)
    elif is_years:
        is_header = 2 * ((rest > 1000) & (rest < 3000)).sum() <= rest.size > 0
    elif is_count:
        is_header = any(decimals) or (min(rest.shape) > 2 and rest.min() > 10 * len(first))
    else:
        is_header = is_ordered and min(rest.shape) > 2 and all(decimals)
    if is_header:
        doubt = "this row may be data, or a header of numbers"
        _refuse(layout, layout.body[0].line, doubt, f"write its first number as `+{names[0]}`")


def check_skipped(layout: Layout, columns: list[int], skipped: Skipped, last: int) -> None:
    """Refuse a comment, an empty row or a blank line that may be data. The data ends at `last`."""
    width, heading = layout.width, layout.above or [*filter(None, [layout.header])]
    top = heading[-1].line if heading else 0
    has_labels = 0 not in columns and (layout.labelled or not layout.is_numeric(0))
    for row in skipped.comments:
        may_be_label = has_labels and not re.match(r"\s*# ", row.text)
        is_whole = row.line > top and len(row.filled()) <= width <= len(row.cells)
        if may_be_label and is_whole and any(is_value(row.cells[at]) for at in columns):
            doubt = "this row may be a comment, or data whose first cell starts with `#`"
            _refuse(layout, row.line, doubt, "put that cell in double quotes")
    if not layout.body:
        return
    is_name = width == 1 and layout.header and len(layout.header.text.split()) == 1
    if not (layout.above and (is_name or layout.has_sure_header())):
        top = layout.body[0].line  # a gap under a title is no row
    has_labels = has_labels and any(layout.cells(0))
    for row in skipped.empty_rows:
        if top < row.line < last and len(row.cells) >= width and not has_labels:
            doubt = "every cell of this row is empty, so it may be a gap or missing values"
            _refuse(layout, row.line, doubt, "write NaN in each cell")
    blank = [line for line in skipped.blank_lines if top < line < last and width == 1]
    is_double_spaced = len(blank) > 1 and blank == [*range(top + 1, last, 2)]
    comments = {row.line for row in skipped.comments}
    for line in blank:
        if not is_double_spaced and comments.isdisjoint((line - 1, line + 1)):
            doubt = "a blank line in a single column may be a gap, or an empty cell"
            _refuse(layout, line, doubt, "write NaN")


def check_quotes(layout: Layout, columns: list[int], row: Row) -> None:
    """Refuse two stray quotes, such as ditto marks, that have joined several rows into one cell."""
    splitter = layout.splitter
    for at, cell in enumerate(row.cells):
        first, *later = cell.split("\n")
        if not later or at + len(splitter.split(f'"{first}')) != layout.width:
            continue
        final = splitter.split(later[-1]) + row.cells[at + 1 :]
        if len(final) == layout.width and all(is_value(final[each]) for each in columns):
            raise InputError(
                "this quote runs on into what looks like another row; to keep that row as data,"
                " remove the quotes; if it is all one cell, remove the line break",
                splitter.locate(row, at),
            )


def check_summaries(layout: Layout, lines: list[int], labels: list[str], table: Any) -> None:
    """Refuse a row of totals or means. `labels` has as many unread cells from each of the rows."""
    count = len(labels) // len(lines)
    earlier, last = set(labels[:-count]), labels[-count:]
    suspects = set(filter(words.SUMMARY.fullmatch, earlier.union(last)))
    suspects |= {each for each in last if words.LAST_SUMMARY.fullmatch(each)} - earlier
    if all(each in suspects or words.LAST_SUMMARY.fullmatch(each) for each in labels):
        return  # the table holds nothing but statistics
    if suspects:
        at = next(at for at, label in enumerate(labels) if label in suspects)
        doubt = f"the row {quoted(labels[at])} may be a summary of the others"
        _refuse(layout, lines[at // count], doubt, f"write its label as {quoted(labels[at] + '_')}")
    if len(table) < 3 or any(
        each.endswith("_") or is_value(each) or is_damaged(each) for each in last
    ):
        return
    above, values = table[:-1].astype(float), table[-1].astype(float)
    with np.errstate(all="ignore"):
        is_sum = np.allclose(above.sum(0), values, 1e-9, 0)
        is_mean = np.allclose(above.mean(0), values, 5e-3, 0)
    # Small numbers may add up by chance, but four digits seldom do.
    digits = sum(len(f"{abs(each):.12g}".replace(".", "").strip("0")) for each in values)
    lacks_label = not any(last) and all(labels[:-count:count])
    if (lacks_label and (is_sum or is_mean)) or (is_sum and digits >= 4 and above.any(1).sum() > 2):
        doubt = "this row may be a summary, as it has the sums or the means of those above"
        _refuse(layout, lines[-1], doubt, "end its label with `_`")
