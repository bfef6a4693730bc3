"""Lay text out within a line width, following Wadler's "A prettier printer".

A `Document` is a tree of strings and of places where a line may break. `render` puts each group on
one line if it fits, and else takes the group's breaks.
"""

from __future__ import annotations

from collections.abc import Iterable

from chad.lang.frozen import frozen

WIDTH = 100
_INDENT = 2
_DEEPEST_MARGIN = 64  # so that deeply nested code still has room, and its text grows linearly


@frozen
class Break:
    """A place for a new line. If its group fits on one line, it is written as `flat` instead."""

    flat: str = " "
    forced: bool = False


@frozen
class Remark:
    """A comment, or a blank line if it has no text. Whatever follows it starts a new line."""

    text: str = ""
    trailing: bool = False  # True if it goes at the end of the previous line of text


@frozen
class Parts:
    """A sequence of documents. `text`, `group` and `indent` make its three kinds."""

    parts: tuple[Document, ...]
    width: int  # the width if it is all written on one line
    grouped: bool = False
    indented: bool = False


Document = str | Break | Remark | Parts

SPACE, NOTHING, NEW_LINE = Break(), Break(""), Break(forced=True)


def width(document: Document) -> int:
    """Return the width of a document on one line. One that must break is wider than any line."""
    if isinstance(document, Remark):
        return 10 * WIDTH
    if isinstance(document, Break):
        return 10 * WIDTH if document.forced else len(document.flat)
    return len(document) if isinstance(document, str) else document.width


def text(*parts: Document) -> Parts:
    """Join documents into one. Their breaks belong to the enclosing group."""
    return Parts(parts, sum(map(width, parts)))


def group(*parts: Document) -> Parts:
    """Join documents into a group, whose own breaks are either all taken or all left out."""
    return Parts(parts, sum(map(width, parts)), grouped=True)


def indent(*parts: Document) -> Parts:
    """Join documents, and indent the new lines that start inside them by one more level."""
    return Parts(parts, sum(map(width, parts)), indented=True)


def join(separator: Document, items: Iterable[Document]) -> Parts:
    return text(*[part for item in items for part in (separator, item)][1:])


def render(document: Document) -> str:
    """Choose the line breaks of a document, and return its text."""
    lines: list[str] = []
    pending: list[tuple[int, bool, Document]] = [(0, False, document)]
    pieces: list[str] = []
    column = 0
    while pending:
        margin, flat, item = pending.pop()
        if isinstance(item, Parts):
            if item.grouped and not flat:
                room = WIDTH - column - item.width
                flat = room >= 0 and _rest_fits(pending, room, whole=item.parts == (SPACE,))
            margin = min(margin + _INDENT * item.indented, _DEEPEST_MARGIN)
            pending += [(margin, flat, part) for part in reversed(item.parts)]
        elif isinstance(item, str) or (flat and isinstance(item, Break)):
            pieces.append(item if isinstance(item, str) else item.flat)
            column += len(pieces[-1])
        else:
            if line := "".join(pieces).rstrip(" "):
                lines.append(line)
            if isinstance(item, Remark) and item.trailing:
                lines[-1] += f"  {item.text}"
            elif isinstance(item, Remark):
                lines.append(item.text and " " * margin + item.text)
            pieces, column = [" " * margin], margin
    return "\n".join([*lines, "".join(pieces)])


def _rest_fits(pending: list[tuple[int, bool, Document]], room: int, whole: bool) -> bool:
    """Tell whether the pending text fits in `room` columns, up to its first chance to break.

    With `whole`, the next item must fit without any break.
    """
    for _, _, following in reversed(pending):
        stack = [following]
        while stack:
            item = stack.pop()
            if isinstance(item, Break | Remark):
                return True
            if isinstance(item, Parts) and not whole:
                stack += reversed(item.parts)
            else:
                room, whole = room - width(item), False
            if room < 0:
                return False
    return True
