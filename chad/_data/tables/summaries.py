"""Refuse a row of totals or means, which would pass for data if its label is not read."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np

from chad._data.tables import numbers, words
from chad._data.tables.doubts import refuse
from chad._data.tables.layout import Layout
from chad._data.tables.rows import Row

_KEPT = "_"  # a label that ends with this is data
_TELLING_DIGITS = 4  # a sum of this many digits is not matched by chance
_OF_NOTE = re.compile(
    f"^(?:{words.SUMMARY.pattern}|{words.PERHAPS_SUMMARY.pattern}|)$", re.IGNORECASE | re.MULTILINE
)


class Summaries:
    """It is shown every row, and then the numbers that were read from them."""

    def __init__(self, layout: Layout, positions: Sequence[int]) -> None:
        self._layout, self._positions = layout, positions
        unread = [at for at in range(layout.width) if at not in positions]
        # A label stands to the left of its numbers if any column does.
        first = [at for at in unread if at < min(positions)] or unread[:1]
        texts = [at for at in unread if not layout.body or not _is_number(layout.body[0], at)]
        self._places = [at for at in first if at in texts or at == first[0]]
        self._first: tuple[Row, str] | None = None  # the first row that is surely a summary
        self._last: list[tuple[Row, str]] = []  # those at the end that may be
        self._categories: set[str] = set()  # labels like a summary's that stand among the data
        self._has_ordinary_rows, self._unlabelled = False, 0
        self._latest: Row | None = None

    def see(self, rows: list[Row]) -> None:
        """Note which of these rows have the label of a summary."""
        if not self._places:
            return
        # Most batches have no such label and no empty one, which one search can show.
        if not _OF_NOTE.search(
            "\n".join([row.cells[at].strip() for at in self._places for row in rows])
        ):
            rows = rows[-1:]
        for row in rows:
            labels = [text for at in self._places if (text := row.cells[at].strip())]
            self._latest, self._unlabelled = row, self._unlabelled + (not labels)
            labels = [] if any(each.endswith(_KEPT) for each in labels) else labels
            if label := next(filter(words.SUMMARY.fullmatch, labels), ""):
                self._first = self._first or (row, label)
            elif label := next(filter(words.PERHAPS_SUMMARY.fullmatch, labels), ""):
                self._last.append((row, label))
            else:
                self._categories.update(label for _, label in self._last)
                self._has_ordinary_rows, self._last = True, []

    def check(self, table: Any) -> None:
        """Refuse the first summary, unless the table holds nothing else."""
        if not self._has_ordinary_rows or self._latest is None:
            return
        if self._first:
            self._refuse(*self._first)
        table = table.astype(float)
        above = table[: len(table) - len(self._last)]
        for (row, label), values in zip(self._last, table[len(above) :], strict=True):
            match = words.PERHAPS_SUMMARY.fullmatch(label)
            end = match and match["end"]  # `Max` is a name too, so its numbers have to agree
            agrees = not end or (getattr(np, end.lower())(above, 0) == values).all()
            if agrees and label not in self._categories:
                self._refuse(row, label)
        if self._adds_up(self._latest, table):
            doubt = "this row may be a summary, as it has the sums or the means of those above"
            refuse(self._layout, self._latest.line, doubt, f"end its label with `{_KEPT}`")

    def _refuse(self, row: Row, label: str) -> NoReturn:
        shown = numbers.shortened(label)
        doubt = f"the row `{shown}` may be a summary of the others"
        refuse(self._layout, row.line, doubt, f"write its label as `{shown}{_KEPT}`")

    def _adds_up(self, row: Row, table: Any) -> bool:
        """Tell whether the numbers of the last row show it to be a summary, whatever its label."""
        labels = [row.cells[at].strip() for at in self._places]
        above, last = table[:-1], table[-1]
        if len(above) < 2 or any(each.endswith(_KEPT) for each in labels) or not last.any():
            return False
        with np.errstate(all="ignore"):
            is_sum = np.allclose(above.sum(0), last, 1e-9, 0)
            if not any(labels):
                is_mean = np.allclose(above.mean(0), last, 5e-3, 0)
                return self._unlabelled == 1 and bool(is_sum or is_mean)
        digits = sum(len(f"{abs(each):.12g}".replace(".", "").strip("0")) for each in last)
        is_named = not any(map(numbers.is_value, labels)) and not any(
            map(numbers.is_spoiled, labels)
        )
        is_telling = digits >= _TELLING_DIGITS and np.count_nonzero(above.any(1)) > 2
        return bool(is_sum and is_named and is_telling)


def _is_number(row: Row, at: int) -> bool:
    return numbers.is_value("".join(row.cells[at : at + 1]).strip())
