"""Prepare a function that is defined in compiled code, so that a callback can run it in CPython.

Such a function exists only as a `Closure`. Its syntax tree is compiled, and the variables that it
closes over become more operands of the callback, from which each call makes a real function.
"""

from __future__ import annotations

import ast
from collections.abc import Sequence
from dataclasses import dataclass, replace
from types import CellType, CodeType, FunctionType
from typing import Any

from chad.lang.custom import CustomFunction
from chad.lang.python.library import changes
from chad.lang.python.values import instance_attributes
from chad.lang.python.values.objects import Instance
from chad.lang.python.values.scopes import Closure
from chad.lang.python.values.state import ReaderState
from chad.lang.python.values.trees import Tree


@dataclass(frozen=True)  # with `frozen`, mypy would take `home` for a method
class Maker:
    """Makes a function from the values of its `variables`, and then those of its `defaults`."""

    code: CodeType
    home: FunctionType  # which has its globals, and the variables from outside the compiled code
    variables: Sequence[str]
    defaults: Sequence[str]

    def __call__(self, values: Sequence[Any]) -> FunctionType:
        code, home = self.code, self.home
        cells = dict(zip(home.__code__.co_freevars, home.__closure__ or (), strict=True))
        cells.update(zip(self.variables, map(CellType, values), strict=False))
        named = dict(zip(self.defaults, values[len(self.variables) :], strict=True))
        first = [named.pop(each) for each in code.co_varnames[: code.co_argcount] if each in named]
        closure = tuple(cells[each] for each in code.co_freevars)
        function = FunctionType(code, home.__globals__, None, tuple(first), closure)
        function.__kwdefaults__ = named
        return function


def prepared(state: ReaderState, tree: Tree, within: tuple[Closure, ...] = ()) -> Tree:
    """Return the tree with a `Maker` for each `Closure`, whose items are what that needs.

    A function stays as it is if it calls itself, assigns to an outer variable or has attributes.
    """
    held = tree.value
    if within and isinstance(held, Instance) and issubclass(held.kind, CustomFunction):
        body = state.store.entries(held)["fun"]  # all that CPython needs; its rule leads back here
        return prepared(state, changes.snapshot(state, body), within)
    if not isinstance(held, Closure):
        return replace(tree, items=tuple(prepared(state, each, within) for each in tree.items))
    if held in within or any(isinstance(each, ast.Nonlocal) for each in ast.walk(held.node)):
        return tree
    if instance_attributes.of_function(state, held):
        return tree
    code, frame = held.code(), held.parent
    cells = {name: cell for name in code.co_freevars if frame and (cell := frame.find(name))}
    values = [*map(state.store.read, cells.values()), *held.defaults.values()]
    items = (prepared(state, changes.snapshot(state, each), (*within, held)) for each in values)
    return Tree("static", tuple(items), value=Maker(code, held.home, [*cells], [*held.defaults]))
