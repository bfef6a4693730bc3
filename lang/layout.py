"""Lay text out within a line width, after Wadler's "A prettier printer"."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

WIDTH = 100
_INDENT = 2


@dataclass(frozen=True)
class Break:
    """A place for a new line: `flat` if its group fits on one line, else `broken` and a break."""

    flat: str = " "
    broken: str = ""
    forced: bool = False


@dataclass(frozen=True)
class Parts:
    parts: tuple[Document, ...]
    width: int  # on one line
    grouped: bool = False
    indented: bool = False


Document = str | Break | Parts

SPACE, NOTHING, NEW_LINE = Break(), Break(""), Break(forced=True)


def width(document: Document) -> int:
    if isinstance(document, Break):
        return 10 * WIDTH if document.forced else len(document.flat)
    return len(document) if isinstance(document, str) else document.width


def text(*parts: Document) -> Parts:
    return Parts(parts, sum(map(width, parts)))


def group(*parts: Document) -> Parts:
    """Its own breaks are all taken, or none is."""
    return Parts(parts, sum(map(width, parts)), grouped=True)


def indent(*parts: Document) -> Parts:
    return Parts(parts, sum(map(width, parts)), indented=True)


def join(separator: Document, items: Iterable[Document]) -> Parts:
    return text(*[part for item in items for part in (separator, item)][1:])


def filled(items: Iterable[Document]) -> Parts:
    """Items between commas, as many to a line as fit."""
    return join(text(",", group(SPACE)), items)


def bracketed(opening: str, items: Iterable[Document], closing: str) -> Parts:
    return group(opening, indent(NOTHING, filled(items)), NOTHING, closing)


def render(document: Document) -> str:
    pieces: list[str] = []
    column = 0
    pending: list[tuple[int, bool, Document]] = [(0, False, document)]
    while pending:
        margin, flat, item = pending.pop()
        if isinstance(item, Parts):
            if item.grouped and not flat:
                room = WIDTH - column - item.width
                flat = room >= 0 and _rest_fits(pending, room, whole=item.parts == (SPACE,))
            margin += _INDENT * item.indented
            pending += [(margin, flat, part) for part in reversed(item.parts)]
        elif isinstance(item, Break) and not flat:
            pieces.append(f"{item.broken}\n{' ' * margin}")
            column = margin
        else:
            pieces.append(item if isinstance(item, str) else item.flat)
            column += len(pieces[-1])
    return "".join(pieces)


def _rest_fits(pending: list[tuple[int, bool, Document]], room: int, whole: bool) -> bool:
    """Whether what follows fits up to its first chance to break. `whole` keeps the next item so."""
    for _, _, following in reversed(pending):
        stack = [following]
        while stack:
            item = stack.pop()
            if isinstance(item, Break):
                return room >= len(item.broken)
            if isinstance(item, Parts) and not whole:
                stack += reversed(item.parts)
            else:
                room, whole = room - width(item), False
            if room < 0:
                return False
    return True
