"""The errors that users see. Each reports a fault in a program or its input, and where it is."""

from __future__ import annotations

import difflib
import functools
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Self

# The class of exception that CPython or NumPy would raise for a fault, if they would raise one.
Raises = type[Exception] | None

_SHOWN_COLUMNS = 120
_SHOWN_CALLS = 16


@dataclass(frozen=True, eq=False)
class Source:
    """The name and the text of a source file. The text may be empty, if it is not known."""

    name: str
    text: str = field(default="", repr=False)


@dataclass(frozen=True, slots=True)
class Location:
    """A position in a source file. Lines and columns count from 1."""

    source: Source
    line: int = 1
    column: int = 1

    def __str__(self) -> str:
        return f"{self.source.name}:{self.line}:{self.column}"

    def excerpt(self) -> str:
        """Return the source line with a caret under the column, or "" if the text is not known."""
        lines = self.source.text.split("\n")
        if not self.source.text or self.line > len(lines):
            return ""
        start = max(0, self.column - _SHOWN_COLUMNS + 20)
        line = lines[self.line - 1].rstrip("\r").replace("\t", " ")
        indent = len(printable(line[start : self.column - 1]))
        return f"  {printable(line[start : start + _SHOWN_COLUMNS])}\n  {' ' * indent}^"


NOWHERE = Location(Source("<generated>"))
# The calls from the user's function down to a fault: where each is, and what it calls.
Calls = tuple[tuple[Location, str], ...]


class Error(Exception):
    """A fault in a program or in its input. `str` gives the whole report.

    Where Python would have raised an exception, the error is an instance of that class too. So
    `except np.linalg.LinAlgError` around a call still works once the function is compiled.
    """

    def __new__(cls, message: str, location: Location | None = None, raises: Raises = None) -> Self:
        return Exception.__new__(_combined(cls, raises) if raises else cls)  # type: ignore[arg-type]

    def __init__(
        self, message: str, location: Location | None = None, raises: Raises = None
    ) -> None:
        self.args = (message, location)
        self.message, self.location, self.raises = message, location, raises
        self.calls: Calls = ()

    def __reduce__(self) -> tuple[Any, ...]:
        ours = vars(type(self)).get("_ours", type(self))  # a combined class has no importable name
        return ours, (self.message, self.location, self.raises), {"calls": self.calls}

    def __str__(self) -> str:
        if self.location is None:
            return printable(f"error: {self.message}")
        headline = printable(f"{self.location}: error: {self.message}")
        lines = [headline, self.location.excerpt()]
        if self.calls:
            lines += ["These calls lead there:", *(f"  {each}" for each in listed(self.calls))]
        return "\n".join(filter(None, lines))


def listed(calls: Calls) -> list[str]:
    """Describe each call, but leave out the middle of a long list, as recursion makes."""
    lines = [printable(f"{at}: calls `{name}`") for at, name in calls]
    half, hidden = _SHOWN_CALLS // 2, len(lines) - _SHOWN_CALLS
    return lines if hidden < 2 else [*lines[:half], f"({hidden} more calls)", *lines[-half:]]


@functools.lru_cache(256)
def _combined(ours: type[Error], theirs: type[Exception]) -> Any:
    """Return an exception class that inherits from both classes, and has the name of `ours`."""
    # An error that was also a StopIteration would never be reported: it would silently end the
    # first loop or generator that it passed through.
    if issubclass(theirs, StopIteration | StopAsyncIteration) or issubclass(ours, theirs):
        return ours
    return type(ours.__name__, (ours, theirs), {"__module__": ours.__module__, "_ours": ours})


class CompileError(Error):
    """The source does not parse, does not type-check, or is refused."""


class InputError(Error):
    """An argument or a data file does not fit its parameter."""


class RunError(Error):
    """A check failed while the program ran."""


def printable(text: str) -> str:
    """Escape the control characters in a user's text, so that it cannot drive a terminal."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def suggestion(name: str, known: Iterable[str]) -> str:
    """Return a "did you mean" hint to end an error message with, or "" if no name is close."""
    close = difflib.get_close_matches(name, list(known), n=1)
    return f"; did you mean `{close[0]}`?" if close else ""


def counted(count: int, singular: str, plural: str = "") -> str:
    """Return a count with its noun, such as "1 axis" or "2 axes"."""
    return f"{count} {singular if count == 1 else plural or singular + 's'}"
