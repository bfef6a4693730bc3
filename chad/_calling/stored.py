"""Keep a simplified program in the cache, so that a new process need not differentiate it again.

It is pickled. The cache holds machine code too, so it has to be trusted in any case.
"""

from __future__ import annotations

import io
import pickle
from dataclasses import fields
from typing import Any

from chad._calling.pipeline import Recipe
from chad.interp import cache
from chad.lang import ir
from chad.lang.ad.modules import Module
from chad.lang.arrays.types import Program
from chad.lang.compiling import compiling
from chad.lang.errors import NOWHERE


def key_of(recipe: Recipe, real: ir.DType) -> str:
    """Return the cache's key for a program, or "" if it was not read from .ad text."""
    if isinstance(recipe.module, Program):
        return ""
    modules: dict[Module, None] = {}
    pending = [recipe.module]
    while pending:
        if (module := pending.pop()) not in modules:
            modules[module] = None
            pending += [*module.definition_homes.values(), *module.alias_homes.values()]
    sources = [(each.source.name, each.source.text) for each in modules]
    options = (recipe.name, recipe.derivations, recipe.options.simplify, recipe.inner)
    return cache.key_of(sources, options, real)


def load(key: str) -> Program | None:
    stored = cache.read(key)
    return pickle.loads(stored) if stored else None


def save(key: str, program: Program) -> None:
    file = io.BytesIO()
    with compiling(program.location):
        _Pickler(file).dump(program)
    cache.write(key, file.getvalue())


def _nowhere() -> object:
    return NOWHERE


class _Pickler(pickle._Pickler):  # in Python, since deep programs would overflow the C stack
    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self._next_serial = ir.Var(ir.BOOL).serial

    def reducer_override(self, item: Any) -> Any:
        if item is NOWHERE:
            return _nowhere, ()
        if isinstance(item, ir.Const):
            return ir.constant, (item.value, item.dtype)
        if isinstance(item, ir.Var):  # older than any variable of the process that loads it
            return ir.Var, (item.dtype, item.shape, item.name, item.serial - self._next_serial)
        if isinstance(item, ir.Statement | ir.Block | ir.Function):  # without what they cache
            return type(item), tuple(getattr(item, each.name) for each in fields(item))
        return NotImplemented
