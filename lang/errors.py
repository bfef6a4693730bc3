"""Located errors: the one way a fault in a program or its input reaches a user."""

from __future__ import annotations

import difflib
from collections.abc import Iterable
from dataclasses import dataclass, field

_SHOWN_COLUMNS = 120


@dataclass(frozen=True, eq=False)
class Source:
    name: str
    text: str = field(default="", repr=False)


@dataclass(frozen=True, slots=True)
class Location:
    source: Source
    line: int = 1
    column: int = 1

    def __str__(self) -> str:
        return f"{self.source.name}:{self.line}:{self.column}"

    def excerpt(self) -> str:
        """The source line with a caret under the column, or nothing if there is no text."""
        lines = self.source.text.split("\n")
        if not self.source.text or self.line > len(lines):
            return ""
        start = max(0, self.column - _SHOWN_COLUMNS + 20)
        line = lines[self.line - 1].rstrip("\r").replace("\t", " ")
        indent = len(printable(line[start : self.column - 1]))
        return f"  {printable(line[start : start + _SHOWN_COLUMNS])}\n  {' ' * indent}^"


NOWHERE = Location(Source("<generated>"))


class Error(Exception):
    """A fault in a program or in its input. `str` gives the whole report."""

    def __init__(self, message: str, location: Location | None = None) -> None:
        super().__init__(message, location)
        self.message = message
        self.location = location

    def __str__(self) -> str:
        if self.location is None:
            return printable(f"error: {self.message}")
        headline = printable(f"{self.location}: error: {self.message}")
        return f"{headline}\n{self.location.excerpt()}".rstrip("\n")


class CompileError(Error):
    """The source does not parse or does not type-check."""


class InputError(Error):
    """An argument or a data file does not fit its parameter."""


class RunError(Error):
    """A check failed while the program ran."""


def printable(text: str) -> str:
    """Users' text with control characters spelled out, so that it cannot drive a terminal."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def suggestion(name: str, known: Iterable[str]) -> str:
    close = difflib.get_close_matches(name, list(known), n=1)
    return f"; did you mean `{close[0]}`?" if close else ""


def counted(count: int, singular: str, plural: str = "") -> str:
    return f"{count} {singular if count == 1 else plural or singular + 's'}"
