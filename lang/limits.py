"""How large a program and its data may be. docs/limits.md states each of these for users."""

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
UNROLLED = 5000  # steps of one Python loop
GROWTH = 150_000  # steps of reading again, in one function; see `Growth`
GROWTH_PER_EXPRESSION = 100  # on top of that, so that a long function may call on each line
DERIVED = 10_000  # statements that nested derivatives may grow a function to
DERIVED_PER_STATEMENT = 100  # on top of that, for each that it had
PARTS = 100_000  # of one type or value
AXES = 32
IMPORT_DEPTH = 100
IMPORTED_FILES = 1000
TEXT_BYTES = 1 << 30  # of a JSON file or a table
DATA_NESTING = 100  # of JSON, and of the paths in an .npz
ELEMENTS = 1 << 40  # of one array, which keeps its size in bytes far from overflowing

_STEPS_PER_VALUE = 5  # making one takes about as long as reading that many expressions


class LimitError(CompileError):
    """Reading the program in another way would not help, so nothing tries again."""


def too_long(location: Location) -> LimitError:
    return LimitError(f"this is over the limit of {in_units(SOURCE_BYTES)} of source", location)


def too_deep(location: Location) -> LimitError:
    return LimitError(f"this is nested too deeply; the limit is {NESTING:,} levels", location)


def too_many_axes(location: Location) -> LimitError:
    return LimitError(f"this array is over the limit of {AXES} axes", location)


def check_growth(steps: int, expressions: int, location: Location) -> None:
    if steps > GROWTH + GROWTH_PER_EXPRESSION * expressions:
        raise LimitError(
            f"inlining and unrolling grow this by over the limit of {GROWTH:,} steps;"
            " repeat work with a loop",
            location,
        )


def check_derived(statements: int, before: int, location: Location) -> None:
    if statements > DERIVED + DERIVED_PER_STATEMENT * before:
        raise LimitError(
            f"nested derivatives grow this past the limit of {DERIVED:,} statements, and"
            f" {DERIVED_PER_STATEMENT} more for each of its own",
            location,
        )


def check_parts(count: int, depth: int, location: Location) -> None:
    """A pair of pairs of pairs doubles with each line of source."""
    if depth > NESTING:
        raise too_deep(location)
    if count > PARTS:
        raise LimitError(f"this is over the limit of {PARTS:,} parts in one value", location)


class Growth:
    """The first reading of an expression is free, since the size of the source bounds that."""

    def __init__(self) -> None:
        self._seen: set[Hashable] = set()
        self._repeats = self._made = 0

    def count(self, expression: Hashable, made: int, location: Location) -> None:
        """`made` is the values in the IR so far, of which one expression on arrays makes many."""
        if expression in self._seen:
            self._repeats += 1 + _STEPS_PER_VALUE * (made - self._made)
        self._seen.add(expression)
        self._made = made
        check_growth(self._repeats, len(self._seen), location)


def has_too_many_elements(shape: Iterable[int]) -> bool:
    """An empty axis does not help, since the strides of the others would still overflow."""
    return math.prod(max(size, 1) for size in shape) > ELEMENTS


def memory_bytes() -> int:
    """The least of the machine's memory, its container's, and what `ulimit -v` allows."""
    return machine.usable_memory() or ELEMENTS


def read_up_to(path: Path, most: int) -> bytes | None:
    """None if it has more. A pipe or a device tells no size, and may never end."""
    with path.open("rb") as file:
        if os.fstat(file.fileno()).st_size > most:
            return None
        pieces, left = [], most
        while left >= 0 and (piece := file.read(1 << 20)):
            pieces.append(piece)
            left -= len(piece)
    return b"".join(pieces) if left >= 0 else None


def in_units(count: int) -> str:
    """Of bytes."""
    power = min(max(count.bit_length() - 1, 0) // 10, 4)
    return f"{count / 1024**power:.4g} {('bytes', 'KiB', 'MiB', 'GiB', 'TiB')[power]}"
