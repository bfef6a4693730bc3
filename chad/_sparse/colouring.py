"""Colour a pattern, so that columns of one colour share no row and can share one pass.

Rows are coloured for reverse mode as columns are for forward mode. One dense row would need a
colour for each column, so the longest rows may be left to the other mode. So may the
longest columns.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from chad._sparse import compiled

_FEW = 32  # colours, up to which it pays to look for the very fewest
_SECOND_MODE = 3  # passes, which one more program must save


@dataclass(frozen=True)
class Colouring:
    """The entries that one mode computes, and the colours of its columns or rows."""

    is_forward: bool
    colours: Any  # -1 for one that has none of those entries
    entries: Any  # marks them, in the order of the pattern

    @property
    def count(self) -> int:
        return int(self.colours.max(initial=0)) + 1


def _in_order(row_starts: Any, columns: Any, column_starts: Any, rows: Any) -> Any:
    """Give each column in turn the first colour that is free."""
    count = len(column_starts) - 1
    colours, taken = np.full(count, count, np.int32), np.full(count + 1, -1, np.int32)
    for column in range(count):
        for at in range(column_starts[column], column_starts[column + 1]):
            for other in range(row_starts[rows[at]], row_starts[rows[at] + 1]):
                taken[colours[columns[other]]] = column
        colour = 0
        while taken[colour] == column:
            colour += 1
        colours[column] = colour
    return colours


def _by_saturation(row_starts: Any, columns: Any, column_starts: Any, rows: Any) -> Any:
    """Colour next the column that has the fewest colours left, as in Brélaz's DSATUR.

    That finds five colours for a five-point stencil, where `_in_order` takes seven. A column that
    finds all colours taken gets `_FEW`.
    """
    count = len(column_starts) - 1
    colours, taken = np.full(count, -1, np.int32), np.zeros((count, _FEW + 1), np.bool_)
    # A ring for each level, of the columns that have so many colours taken. Its head comes last.
    levels = np.zeros(count, np.int32)
    after, before = np.arange(count + _FEW + 2), np.arange(count + _FEW + 2)
    for column in range(count + 1):
        after[column], before[(column + 1) % (count + 1)] = (column + 1) % (count + 1), column
    top = np.int64(0)
    for _ in range(count):
        while after[count + top] == count + top:
            top -= 1
        column, colour = after[count + top], 0
        after[count + top], before[after[column]] = after[column], count + top
        while colour < _FEW and taken[column, colour]:
            colour += 1
        colours[column] = colour
        for at in range(column_starts[column], column_starts[column + 1]):
            for other in range(row_starts[rows[at]], row_starts[rows[at] + 1]):
                near = columns[other]
                if colours[near] < 0 and not taken[near, colour]:
                    taken[near, colour] = True
                    left, right, level = before[near], after[near], np.int64(levels[near] + 1)
                    after[left], before[right], levels[near] = right, left, level
                    right = after[count + level]
                    after[near], before[near] = right, count + level
                    after[count + level], before[right] = near, near
                    top = max(top, level)
    return colours


def colours_of(pattern: csr_array) -> Any:
    """Return a colour for each column, so that no row has one twice. An empty column gets -1."""
    lengths, transpose = np.diff(pattern.indptr), pattern.tocsc()
    is_used, least = np.diff(transpose.indptr) > 0, lengths.max(initial=0)
    best = np.cumsum(is_used) - 1
    steps = float(np.sum(np.square(lengths, dtype=float))) + len(is_used)
    arrays = pattern.indptr, pattern.indices, transpose.indptr, transpose.indices
    if least >= max(_FEW, is_used.sum() / 2):  # little could be saved, and that slowly
        return np.where(is_used, best, -1)
    for method in [_by_saturation] * bool(least <= _FEW / 2) + [_in_order]:
        if best.max(initial=-1) >= least:
            found = compiled.run(method, steps, *arrays)
            if found.max() < (best.max() if method is _in_order else min(best.max(), _FEW)):
                best = found
    return np.where(is_used, best, -1)


class _Entries:
    """A pattern as forward mode sees it, or else its transpose."""

    def __init__(self, rows: Any, columns: Any, shape: tuple[int, int], is_forward: bool) -> None:
        self.rows, self.columns, self.shape, self.is_forward = rows, columns, shape, is_forward
        self.lengths = np.bincount(rows, minlength=shape[0])

    def splits(self) -> Iterator[tuple[int, int, int]]:
        """Yield lengths above which rows are left out, with the least colours for each part."""
        lengths = np.unique(self.lengths[self.lengths > 0])
        for longest in lengths[:-1][lengths[1:] > 2 * lengths[:-1]].tolist():
            others = np.bincount(self.columns[self.longer(longest)]).max()
            yield longest, longest, int(others)
        # If the lengths have no such gap, the few longest rows may still be worth leaving out.
        ordered = np.sort(self.lengths)[::-1]
        if len(ordered) and (count := int(np.argmin(ordered + np.arange(len(ordered))))):
            yield int(ordered[count]), int(ordered[count]), count
        yield (longest := int(lengths.max(initial=0))), longest, 0

    def longer(self, length: int) -> Any:
        return (self.lengths > length)[self.rows]

    def coloured(self, entries: Any) -> Colouring:
        places = self.rows[entries], self.columns[entries]
        pattern = csr_array((np.ones(len(places[0]), bool), places), shape=self.shape)
        return Colouring(self.is_forward, colours_of(pattern), entries)


def rows_of(pattern: csr_array) -> Any:
    """Return the row of each entry."""
    return np.repeat(np.arange(pattern.shape[0], dtype=np.int32), np.diff(pattern.indptr))


def colourings(pattern: csr_array, costs: Mapping[bool, float]) -> list[Colouring]:
    """Return one or two colourings that cover a pattern in few passes.

    `costs` has the cost of a pass for each mode that may be used, with True for forward mode.
    """
    rows, columns, (height, width) = rows_of(pattern), pattern.indices, pattern.shape
    views = {
        True: _Entries(rows, columns, (height, width), True),
        False: _Entries(columns, rows, (width, height), False),
    }

    def cost(mode: bool, own: int, others: int) -> float:
        rest = others * costs.get(not mode, math.inf) + _SECOND_MODE if others else 0
        return own * costs[mode] + rest

    choices = [
        (cost(mode, own, others), not mode, longest)
        for mode in costs
        for longest, own, others in views[mode].splits()
    ]
    best, lowest = list[Colouring](), math.inf
    for least, is_reverse, longest in sorted(set(choices)):
        if least >= 0.7 * lowest:  # colourings seldom reach the least
            break
        mode = not is_reverse
        left = views[mode].longer(longest)
        found = [views[mode].coloured(~left)]
        if left.any():
            found.append(views[not mode].coloured(left))
        if (total := cost(mode, found[0].count, sum(it.count for it in found[1:]))) < lowest:
            best, lowest = found, total
    return best
