"""The comments that tie each block of a printed program to its line of source."""

from __future__ import annotations

import os
import re
from typing import NamedTuple

from chad.lang import ir
from chad.lang.errors import Location, printable


def is_derivative(name: ir.Name | None) -> bool:
    """Tell whether a name is that of a cotangent, of a part of its formula, or of a tangent."""
    if name is None or name.cotangent_of:
        return name is not None
    return not name.is_users and (name.text.endswith("_dot") or "_in_d_" in name.text)


class Origin(NamedTuple):
    """The place in the source that a statement computes, or differentiates."""

    location: Location
    is_derivative: bool


def origins(body: ir.Block) -> dict[ir.Statement, Origin]:
    """Find the origin of each statement. That of a `for` is the origin of its last step."""
    found: dict[ir.Statement, Origin] = {}
    slopes: set[ir.Var] = set()

    def read(block: ir.Block) -> None:
        for statement in block.statements:
            op = statement.op
            named = [it for it in (*statement.results, *ir.bound_by(op)) if is_derivative(it.name)]
            slopes.update(named)
            for inner in ir.blocks(op):
                read(inner)
            is_slope = bool(named) or not slopes.isdisjoint(statement.free)
            slopes.update(statement.results if is_slope and len(statement.results) == 1 else ())
            last = op.body.statements[-1:] if isinstance(op, ir.For) else ()
            found[statement] = Origin(
                found[last[0]].location if last else statement.location, is_slope
            )

    read(body)
    return found


class Remarks:
    """Makes the comments for one function, which is defined at `home`."""

    def __init__(self, home: Location) -> None:
        self._home = home
        self._latest: tuple[object, ...] = ()
        self._lines: dict[object, list[str]] = {}

    def _quote(self, location: Location) -> str:
        source, line = location.source, location.line
        if source not in self._lines:
            self._lines[source] = source.text.split("\n")
        quote = "".join(self._lines[source][line - 1 : line]).strip()
        is_head = source.name == self._home.source.name and line == self._home.line
        if is_head and (quote.startswith("@") or quote.endswith((":", "{", "("))):
            return ""
        return re.sub(r"\blet (?=[\w(])|;?  #.*|;$", "", quote)  # which say nothing here

    def reference(self, location: Location, is_derivative: bool) -> str:
        """Return a comment that only names a statement's line, or "" if the latest one does."""
        name = location.source.name
        if (name, location.line, is_derivative) == self._latest or not self._quote(location):
            return ""
        is_own = name == self._home.source.name
        place = f"line {location.line}" + ("" if is_own else f" of {os.path.basename(name)}")
        return printable(f"# Derivative of {place}" if is_derivative else f"# L{place[1:]}")

    def before(self, location: Location, is_derivative: bool, room: int) -> str:
        """Return the comment for a statement, or "" if the latest one still holds.

        The source is quoted without control characters, so that it cannot end the comment.
        """
        if not (lead := self.reference(location, is_derivative)):
            return ""
        self._latest = (location.source.name, location.line, is_derivative)
        whole, room = f"{lead}: {printable(self._quote(location))}", max(room, len(lead) + 20)
        return whole if len(whole) <= room else whole[: room - 4].rstrip() + " ..."
