"""The table of the operations on whole arrays, which the IR form `Call` names."""

from __future__ import annotations

from typing import ClassVar
from weakref import WeakValueDictionary

from chad.lang.ops import (
    algebra,
    eigenvalues,
    equations,
    factors,
    fourier,
    singular_values,
    solver_warnings,
    sparse,
)
from chad.lang.ops.records import ArrayOperation


class _Table(dict[str, ArrayOperation]):
    """Lists the built-in operations. A look-up also finds the records of `callbacks.py`."""

    temporary: ClassVar[WeakValueDictionary[str, ArrayOperation]] = WeakValueDictionary()

    def __missing__(self, name: str) -> ArrayOperation:
        return self.temporary[name]


_FILES = (
    algebra,
    eigenvalues,
    equations,
    factors,
    fourier,
    singular_values,
    solver_warnings,
    sparse,
)
OPERATIONS = _Table({operation.name: operation for each in _FILES for operation in each.TABLE})
