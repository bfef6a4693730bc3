"""The base class of the reader's parts."""

from __future__ import annotations

import ast
from typing import TYPE_CHECKING

from chad.lang.python.values.objects import Object
from chad.lang.python.values.scopes import Frame

if TYPE_CHECKING:
    from chad.lang.python.reader.reader import Reader


class Part:
    """Reads one kind of syntax. It reaches the parts for the other kinds through `reader`."""

    def __init__(self, reader: Reader) -> None:
        self.reader, self.state = reader, reader.state
        self.builder, self.store = reader.state.builder, reader.state.store

    def evaluate(self, node: ast.expr, frame: Frame, summed: bool = False) -> Object:
        """Return the value of an expression. `summed` says that it is a term of a sum."""
        return self.reader.expressions.evaluate(node, frame, summed)

    def locate(self, node: ast.AST, frame: Frame) -> None:
        """Report later errors at this node. Inside a model, they stay at the user's call."""
        if not frame.is_model:
            self.builder.location = self.state.context.place = frame.file.locate(node)
