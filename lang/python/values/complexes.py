"""Recognise complex numbers and arrays, and take them apart.

Note [Complex numbers]
The IR has only real numbers. A complex number or array is a stand-in (Note [Stand-ins]) with two
attributes, `real` and `imag`, of one dtype and shape. Each is an ordinary number or array, so
views, writes, loops and derivatives need nothing new. Only a literal such as `1j` stays a live
constant, until it meets a computed value.

The usual models are for real operands. A call with a complex operand goes to the function's entry
in `COMPLEX_MODELS`, and else to the function's own Python. If the operand is hidden, as in a long
list or in `dtype=complex`, the usual model stops with a `ComplexOperandError`, which does the same.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, ClassVar

import numpy as np

from chad.lang import nested
from chad.lang.python.values.lookalikes import StandIn
from chad.lang.python.values.objects import Instance, ListBox, Object
from chad.lang.python.values.state import ReaderState

PARTS = ("real", "imag")


class Pair(StandIn):
    """The base of `library.stand_ins.complex.Complex`, which has the operations."""

    written: ClassVar[type[Pair]]
    priority = -1
    is_complex = True

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        Pair.written = cls


def is_pair(value: Object) -> bool:
    return isinstance(value, Instance) and issubclass(value.kind, Pair)


def is_complex(value: Object) -> bool:
    return is_pair(value) or nested.is_complex(value)


def are_among(values: Iterable[Object]) -> bool:
    """Tell whether any value is complex, or is in tuples and short lists that hold one."""
    for each in values:
        items = each.cell.content if isinstance(each, ListBox) else each
        if are_among(items) if type(items) is tuple else is_complex(each):
            return True
    return False


def new(state: ReaderState, real: Object, imag: Object) -> Object:
    """Return the value with these very parts, which must have one type and one shape."""
    return state.new_box(Pair.written, {"real": real, "imag": imag})


def converted(state: ReaderState, value: Any) -> Object:
    """Return the pair for a live complex value, and any other value as it is."""
    if not nested.is_complex(value):
        return value
    if isinstance(value, np.ndarray):
        return new(state, *(state.host.call(getattr, (value, it), {}, it) for it in PARTS))
    return new(state, value.real, value.imag)


def parts(state: ReaderState, value: Object) -> tuple[Object, Object]:
    """Return the real and the imaginary part of a complex value."""
    pair = converted(state, value)
    assert isinstance(pair, Instance)
    entries = state.store.entries(pair)
    return entries["real"], entries["imag"]


def class_of(state: ReaderState, value: Object) -> type:
    """Return the class that a complex value has in CPython."""
    kind = state.type_of(parts(state, value)[0])
    wider: dict[type, type] = {float: complex, np.float32: np.complex64, np.float64: np.complex128}
    return wider.get(kind, kind)
