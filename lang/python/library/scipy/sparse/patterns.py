"""Work out in CPython where the entries of a result come from. See Note [Sparse patterns]."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from chad.lang.memo import Memo

PLAIN_FORMATS = ("csr", "csc", "coo")  # whose `data` is a vector of all the entries
_MOST_TERMS = 1 << 28  # of a product of two sparse matrices, each of which takes three indices

remembered = Memo(capacity=1 << 28, least=24).call  # so a large model's plans outlast its call


def _stored(matrix: Any) -> Any:
    """Return a matrix like this one whose `data` is an array."""
    return matrix.tocsr() if matrix.format in ("lil", "dok") else matrix


class Pattern:
    """The class and the layout of a matrix. Its entries are the nonzero numbers of a sample.

    A matrix with one axis counts as one row.
    """

    def __init__(self, sample: Any) -> None:
        if sample.ndim > 2:
            raise NotImplementedError("a sparse array with over two axes has no derivative")
        self.kind, self.format, self.shape = type(sample), sample.format, sample.shape
        self.is_thin = tuple(each == 1 for each in self.shape)
        self._sample = _stored(sample).copy()
        data = self._sample.data
        listed = self._holding((data != 0) * (np.arange(data.size) + 1).reshape(data.shape)).tocoo()
        order = np.argsort(listed.data, kind="stable")[np.count_nonzero(listed.data == 0) :]
        self.slots = listed.data[order].astype(np.int64) - 1  # in the flat `data`
        self.rows, self.columns = (it[order].astype(np.int64) for it in (listed.row, listed.col))
        self.marks = data.ravel()[self.slots].astype(np.int64)  # the sample's own numbers
        self.count, self.nbytes = len(order), 48 * data.size
        major, minor = (self.rows, self.columns)[:: -1 if self.format == "csc" else 1]
        self.is_sorted = bool(np.all(np.diff(major * max(self.shape) + minor) > 0))  # strictly
        self.shows_all = self.format in PLAIN_FORMATS and self.count == data.size

    def _holding(self, data: Any) -> Any:
        found = self._sample.copy()
        found.data = data
        return found

    def filled(self, entries: Any = 1.0) -> Any:
        """Return the real matrix with these entries."""
        data = np.zeros(self._sample.data.shape, np.asarray(entries).dtype)
        data.flat[self.slots] = entries
        return self._holding(data).asformat(self.format)

    def numbered(self) -> Any:
        return self.filled(np.arange(1.0, self.count + 1))

    def places_of(self, rows: Any, columns: Any) -> Any:
        """Return the positions of some entries. An axis of length 1 is stretched."""
        height, width = (1, *self.shape)[-2:]
        keys = self.rows * width + self.columns
        order = np.argsort(keys, kind="stable")
        return order[np.searchsorted(keys[order], rows % height * width + columns % width)]


def attribute(pattern: Pattern, name: str) -> Any:
    """Return an attribute of the real matrix that does not depend on its numbers."""
    return getattr(pattern.filled(), name)


def real(pattern: Pattern, entries: Any, is_exact: bool) -> Any:
    found = pattern.filled(entries)
    if not is_exact and pattern.format in PLAIN_FORMATS:
        found.eliminate_zeros()
    return found


def has_attribute(kind: type, name: str) -> bool:
    return hasattr(kind((1, 1)), name)


def _laid_out(kind: Any, shape: Any, data_shape: Any, indices: Any) -> Pattern:
    return Pattern(kind((np.ones(data_shape), *indices), shape=shape))


def of_indices(kind: type, shape: Any, *indices: Any) -> Any:
    """Return the pattern of a matrix in one of the `PLAIN_FORMATS`."""
    first = indices[0] if len(indices) > 1 else indices[0][0]
    return remembered(_laid_out, kind, shape, first.shape, indices)


def _converted(pattern: Pattern, format: str) -> Pattern:
    return Pattern(pattern.filled().asformat(format))


def taken_apart(live: Any) -> tuple[Pattern, Any]:
    """Return the pattern and the entries of a matrix in any format."""
    stored = _stored(live)
    names = {"dia": ["offsets"], "coo": ["coords"]}.get(live.format, ["indices", "indptr"])
    indices = tuple(getattr(stored, each) for each in names)
    pattern = remembered(_laid_out, type(stored), live.shape, stored.data.shape, indices)
    if stored is not live:
        pattern = remembered(_converted, pattern, live.format)
    return pattern, stored.data.ravel()[pattern.slots]


def merged(pattern: Pattern) -> tuple[Pattern, Any] | None:
    """Return the pattern with no duplicates and each entry's place there, if it has any."""
    if not hasattr(matrix := pattern.filled(), "sum_duplicates"):
        return None
    matrix.sum_duplicates()
    found = Pattern(matrix)
    if found.count == pattern.count:
        return None
    return found, found.places_of(pattern.rows, pattern.columns)


# Operations that only move entries


class Move(NamedTuple):
    """What a function does with the entries of its operands, which are laid end to end."""

    pattern: Pattern | None  # of the result, or None if that is dense
    sources: Any  # the position of each entry, with -1 for a zero; None if they all stay in place
    is_matrix: bool = False  # a dense result is an `np.matrix`
    merges: bool = False  # the duplicates of each operand must first be added up
    is_itself: bool = False  # the result is the first operand
    shares: bool = False  # the result has the first operand's memory
    drops_zeros: bool = False
    sorts_operand: bool = False  # it changes the order of an operand's own entries


# A sparse operand has a pattern, and a dense one a shape.
Part = Pattern | tuple[int, ...]


def _operands(parts: Sequence[Part], numbers: Callable[[int, int], Any]) -> list[Any]:
    """Make real operands. `numbers` gives the entries between two positions."""
    found, start = [], 0
    for part in parts:
        is_sparse = isinstance(part, Pattern)
        count = part.count if isinstance(part, Pattern) else math.prod(part)
        entries = numbers(start, start + count)
        found.append(part.filled(entries) if is_sparse else entries.reshape(part)[()])  # type: ignore[union-attr]
        start += count
    return found


def _numbers_of(value: Any) -> Any:
    return _stored(value).data if sparse.issparse(value) else np.asarray(value)


def move(function: Any, parts: Sequence[Part], options: Any) -> Move:
    """Find what `function(operands, *options)` does."""
    operands = _operands(parts, lambda start, end: np.arange(start, end) + 1.0)
    before = [_numbers_of(each).copy() for each in operands]
    result = function(operands, *options)
    after = [*map(_numbers_of, operands)]
    sorts = not all(map(np.array_equal, before, after))
    plans = [isinstance(each, Pattern) and remembered(merged, each) for each in parts]
    if any(plans):
        of_ones = function(_operands(parts, lambda start, end: np.ones(end - start)), *options)
        if np.any(_numbers_of(of_ones) > 1):
            parts = [plan[0] if plan else each for plan, each in zip(plans, parts, strict=True)]
            found = move(function, parts, options)
            return found._replace(merges=True, is_itself=False, sorts_operand=sorts)
    if not sparse.issparse(result):
        sources = np.asarray(result).astype(np.int64)[()] - 1
        return Move(None, sources, isinstance(result, np.matrix), sorts_operand=sorts)
    pattern = Pattern(result)
    count = sum(map(np.count_nonzero, before))
    stays = np.array_equal(pattern.marks, np.arange(count) + 1)
    of_zeros = function(_operands(parts, lambda start, end: np.zeros(end - start)), *options)
    return Move(
        pattern,
        None if stays else pattern.marks - 1,
        is_itself=result is operands[0] and not sorts,
        shares=np.may_share_memory(_numbers_of(result), after[0]),
        drops_zeros=of_zeros.nnz < result.nnz,
        sorts_operand=sorts,
    )


def called(operands: Any, name: str, arguments: Any, keywords: Any) -> Any:
    """Call a method of the first operand. One that works in place gives that operand."""
    found = getattr(operands[0], name)(*operands[1:], *arguments, **keywords)
    return operands[0] if found is None else found


def on_copy(operands: Any, function: Any, options: Any) -> Any:
    return function([operands[0].copy(), *operands[1:]], *options)


def assigned(operands: Any, key: Any) -> Any:
    """Assign the second operand, or a zero if there is none, to a part of the first."""
    operands[0][key] = operands[1] if len(operands) > 1 else 0.0
    return operands[0]


def stretched(operands: Any, shape: Any) -> Any:
    """Return a product with a dense array of ones."""
    return operands[0].multiply(np.ones(shape))


def has_same_layout(old: Pattern, new: Pattern) -> bool:
    return np.array_equal(old.rows, new.rows) and np.array_equal(old.columns, new.columns)


# Operations on pairs of entries. Each returns the result's pattern, and then positions of entries.


def added(function: Any, a: Pattern, b: Pattern) -> tuple[Pattern, Any, Any]:
    """Give the place in a sum or a difference for each entry of `a`, and for each of `b`."""
    found = Pattern(function(a.filled(), b.filled(function(0.0, 1.0))))
    return found, found.places_of(a.rows, a.columns), found.places_of(b.rows, b.columns)


def multiplied(a: Pattern, b: Pattern) -> tuple[Pattern, Any, Any]:
    """Give both factors of each entry of an elementwise product. Neither has duplicates."""
    found = Pattern(a.filled().multiply(b.filled()))
    return found, a.places_of(found.rows, found.columns), b.places_of(found.rows, found.columns)


def kronecker(a: Pattern, b: Pattern, format: Any) -> tuple[Pattern, Any, Any]:
    """Give both factors of each entry of a Kronecker product. Neither has duplicates."""
    left = Pattern(sparse.kron(a.numbered(), b.filled(), format))
    right = Pattern(sparse.kron(a.filled(), b.numbered(), format))
    return left, left.marks - 1, right.marks - 1


def product(a: Pattern, b: Pattern) -> tuple[Pattern, Any, Any, Any]:
    """Give both factors of each term of a matrix product, and the entry that it is added to."""
    if len(a.shape) != 2 or len(b.shape) != 2:
        raise NotImplementedError("a product of two sparse arrays needs two axes in each")
    found = Pattern(a.filled() @ b.filled())
    by_row, lengths = np.argsort(b.rows, kind="stable"), np.bincount(b.rows, minlength=b.shape[0])
    counts = lengths[a.columns]
    if counts.sum() > _MOST_TERMS:
        raise NotImplementedError("this product has too many terms; make one of its factors dense")
    left = np.repeat(np.arange(a.count), counts)
    shifts = np.cumsum(lengths)[a.columns] - np.cumsum(counts)
    right = by_row[np.arange(len(left)) + shifts[left]]
    return found, left, right, found.places_of(a.rows[left], b.columns[right])


def on_diagonal(pattern: Pattern, k: int) -> tuple[int, Any, Any]:
    """Give the length of a diagonal, the entries that lie on it, and their places along it."""
    chosen = np.flatnonzero(pattern.columns - pattern.rows == k)
    return len(pattern.filled().diagonal(k)), chosen, pattern.rows[chosen] + min(k, 0)


def in_triangle(pattern: Pattern, lower: bool, unit: bool) -> tuple[Any, Any, Any, Any]:
    """Give the entries outside a triangle, and then those inside, with their rows and columns.

    With `unit`, the diagonal has the position -1.
    """
    below = (pattern.rows - pattern.columns) * (1 if lower else -1)
    chosen, added = np.flatnonzero(below >= unit), np.arange(pattern.shape[0] * unit)
    rows, columns = (np.append(each[chosen], added) for each in (pattern.rows, pattern.columns))
    return np.flatnonzero(below < 0), np.append(chosen, np.full(len(added), -1)), rows, columns
