"""The limits on the size of a program and its data. docs/limits.md states each one for users."""

from __future__ import annotations

import math
import os
from collections.abc import Hashable, Iterable
from pathlib import Path

from chad.lang import machine
from chad.lang.errors import CompileError, Location

SOURCE_BYTES = 8 << 20
NESTING = 1000
CALL_DEPTH = 200
PYTHON_CALL_DEPTH = 60
FIXED_LENGTH = 1000  # the longest axis of an argument that may be taken as a constant
UNROLLED = 5000  # the most steps of one Python loop that may be unrolled
SIDE_OF_PACKAGE = 3000  # the most expressions in a branch of a package that is compiled whole
FOLLOWED = 500  # the most conditions and sizes that one call may have CPython decide
GROWTH = 150_000  # the most steps that inlining and unrolling may add to a function; see `Growth`
GROWTH_PER_EXPRESSION = 100  # added to GROWTH, so that a long function may make a call on each line
READINGS = 4  # all attempts to read a Python function may take this many times the work of GROWTH
# The most statements that a function may have after nested derivatives are expanded.
DERIVED = 10_000
DERIVED_PER_STATEMENT = 100  # added to DERIVED for each statement that the function had before
PARTS = 100_000  # the most parts, such as tuple items and fields, in one type or value
AXES = 32
IMPORT_DEPTH = 100
IMPORTED_FILES = 1000
TEXT_BYTES = 1 << 30  # the largest JSON file or table
DATA_NESTING = 100  # the deepest nesting of JSON, and of the paths in an .npz
ELEMENTS = 1 << 40  # the most elements in one array, so that its size in bytes cannot overflow

_STEPS_PER_VALUE = 5  # making one IR value takes about as long as reading this many expressions


class LimitError(CompileError):
    """A program is over a limit. No other way of reading it would help, so no caller retries."""


def too_long(location: Location) -> LimitError:
    return LimitError(f"this is over the limit of {in_units(SOURCE_BYTES)} of source", location)


def too_deep(location: Location) -> LimitError:
    return LimitError(f"this is nested too deeply; the limit is {NESTING:,} levels", location)


def too_many_axes(location: Location) -> LimitError:
    return LimitError(f"this array is over the limit of {AXES} axes", location)


def check_growth(steps: int, expressions: int, location: Location) -> None:
    """Raise if inlining and unrolling have added too many steps for this many expressions."""
    if steps > GROWTH + GROWTH_PER_EXPRESSION * expressions:
        raise LimitError(
            f"inlining and unrolling grow this by over the limit of {GROWTH:,} steps;"
            " repeat work with a loop",
            location,
        )


def check_derived(statements: int, before: int, location: Location) -> None:
    """Raise if nested derivatives have grown a function too far from its size `before`."""
    if statements > DERIVED + DERIVED_PER_STATEMENT * before:
        raise LimitError(
            f"nested derivatives grow this past the limit of {DERIVED:,} statements, and"
            f" {DERIVED_PER_STATEMENT} more for each of its own",
            location,
        )


def check_parts(count: int, depth: int, location: Location) -> None:
    """Raise if a type or a value has too many parts, or nests too deeply.

    A short program can get there: a pair of pairs of pairs doubles with each line of source.
    """
    if depth > NESTING:
        raise too_deep(location)
    if count > PARTS:
        raise LimitError(f"this is over the limit of {PARTS:,} parts in one value", location)


class Growth:
    """Counts the work that inlining and unrolling add, and raises when it is over the limit.

    The first reading of an expression is not counted, since the size of the source bounds that
    work.
    """

    def __init__(self) -> None:
        self._seen: set[Hashable] = set()
        self._repeats = self._made = self._first_made = 0

    def count(self, expression: Hashable, made: int, location: Location) -> None:
        """Count one reading of an expression.

        `made` is the number of values in the IR so far. They count too, since one expression on
        arrays can make many.
        """
        if expression in self._seen:
            self._repeats += 1 + _STEPS_PER_VALUE * (made - self._made)
        else:
            self._first_made += made - self._made
        self._seen.add(expression)
        self._made = made
        check_growth(self._repeats, len(self._seen), location)

    @property
    def expressions(self) -> int:
        return len(self._seen)

    @property
    def steps(self) -> int:
        """All the work so far, with that of the first reading of each expression."""
        return self._repeats + len(self._seen) + self._first_made * _STEPS_PER_VALUE


class Rereading:
    """Counts the work of the readings of a Python function that are thrown away."""

    def __init__(self) -> None:
        self._steps = self._expressions = 0

    def count(self, reading: Growth, location: Location) -> None:
        """Count one such reading, which has stopped at `location`."""
        self._steps += max(reading.steps, GROWTH // 100)  # so that small ones end too
        self._expressions = max(self._expressions, reading.expressions)
        if self._steps > READINGS * (GROWTH + GROWTH_PER_EXPRESSION * self._expressions):
            raise LimitError(
                f"reading this function again and again is over the limit of {READINGS * GROWTH:,}"
                " steps; it has too many loops that must be unrolled, or values that must be"
                " constants",
                location,
            )


def has_too_many_elements(shape: Iterable[int]) -> bool:
    """Tell whether an array of this shape is over the limit.

    An empty axis counts as 1, since the strides of the other axes would still overflow.
    """
    return math.prod(max(size, 1) for size in shape) > ELEMENTS


def memory_bytes() -> int:
    """Return how many bytes of memory this process may use, or a huge number if that is unknown."""
    return machine.usable_memory() or ELEMENTS


def read_up_to(path: Path, most: int) -> bytes | None:
    """Return the contents of a file, or None if it has more than `most` bytes.

    The file is read in pieces, since a pipe or a device reports no size and may never end.
    """
    with path.open("rb") as file:
        if os.fstat(file.fileno()).st_size > most:
            return None
        pieces, left = [], most
        while left >= 0 and (piece := file.read(1 << 20)):
            pieces.append(piece)
            left -= len(piece)
    return b"".join(pieces) if left >= 0 else None


def in_units(count: int) -> str:
    """Format a number of bytes for a message, such as "8 MiB"."""
    power = min(max(count.bit_length() - 1, 0) // 10, 4)
    return f"{count / 1024**power:.4g} {('bytes', 'KiB', 'MiB', 'GiB', 'TiB')[power]}"
