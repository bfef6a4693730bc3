"""Turn programs and readings into bytes for the cache, and back.

They are pickled. The cache holds machine code too, so it has to be trusted in any case.
"""

from __future__ import annotations

import functools
import importlib
import io
import pickle
from collections.abc import Mapping, Sequence
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any

import numpy as np

from chad.lang import ir
from chad.lang.errors import NOWHERE, Source
from chad.lang.python.values import libraries

FAULTS = (pickle.PicklingError, AttributeError, RecursionError)  # the second for a local function
_BY_VALUE = (range, slice, complex, np.generic, np.dtype, type(...), functools.partial)


def frozen(value: object, shared: Mapping[int, int], function: ir.Function | None = None) -> bytes:
    """Pickle a value, or raise one of the `FAULTS` if it has an object that is only this process's.

    `shared` numbers the objects, by their `id`, that `thawed` will be given and that are left out.
    `function` is the IR in the value, if it has any.
    """
    # The inner statements go first, since a deep program would overflow the stack of C.
    statements = list(function.body.walk())[::-1] if function else []
    _Pickler(file := io.BytesIO(), shared).dump((statements, value))
    return file.getvalue()


def thawed(contents: bytes, shared: Sequence[object], files: Mapping[str, str]) -> Any:
    """Return the value that `frozen` was given. `files` has the new names of its source files."""

    class Unpickler(pickle.Unpickler):
        def find_class(self, module: str, name: str) -> Any:
            found = super().find_class(module, name)
            if found is Source:
                return lambda name, text: Source(files.get(name, name), text)
            return found

        def persistent_load(self, number: int) -> object:
            return shared[number]

    return Unpickler(io.BytesIO(contents)).load()[1]


def _nowhere() -> object:
    return NOWHERE


class _Pickler(pickle.Pickler):
    def __init__(self, file: io.BytesIO, shared: Mapping[int, int]) -> None:
        super().__init__(file)
        self._shared, self._next_serial = shared, ir.Var(ir.BOOL).serial

    def persistent_id(self, item: object) -> int | None:
        return self._shared.get(id(item))

    def reducer_override(self, item: Any) -> Any:
        if (kind := type(item)) is ir.Var:  # older than any variable of the process that loads it
            return ir.Var, (item.dtype, item.shape, item.name, item.serial - self._next_serial)
        if kind is ir.Const:
            return ir.constant, (item.value, item.dtype)
        if item is NOWHERE:
            return _nowhere, ()
        if libraries.package_of(kind) == "chad":  # a record goes without what it has cached
            if (names := getattr(kind, "__match_args__", None)) is None:
                return NotImplemented
            return kind, tuple([getattr(item, each) for each in names])
        if kind is ModuleType and not libraries.is_users_package(item.__name__):
            return importlib.import_module, (item.__name__,)
        is_named = isinstance(item, type | FunctionType | BuiltinFunctionType)
        if (is_named and not libraries.is_users(item)) or isinstance(item, _BY_VALUE):
            return NotImplemented
        raise pickle.PicklingError(f"a {kind.__name__} cannot be stored")
