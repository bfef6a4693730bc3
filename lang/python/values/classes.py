"""Questions about live Python classes: who wrote them, and what their instances can do."""

from __future__ import annotations

import datetime
import enum
import numbers
from abc import ABC, ABCMeta
from types import BuiltinFunctionType, FunctionType, ModuleType

import numpy as np

from chad.lang.python.values.libraries import is_users, package_of
from chad.lang.python.values.objects import Object

MISSING = object()
IMMUTABLE_CLASS = 1 << 8  # the bit in the `__flags__` of a class whose members cannot be changed

_IMMUTABLE = (
    *(type(None), numbers.Number, np.generic, str, bytes, range, enum.Enum, datetime.timedelta),
    *(datetime.date, np.dtype, type, ModuleType, FunctionType, BuiltinFunctionType, np.ufunc),
)


def member(kind: type, name: str) -> Object:
    """Return what a class or one of its bases holds under a name, without binding it."""
    for each in kind.__mro__:
        if name in (members := each.__dict__):
            return members[name]
    return MISSING


def is_generated(function: Object) -> bool:
    """Tell whether a function was made from a string, as a dataclass's methods are."""
    if not (isinstance(function, FunctionType) and function.__code__.co_filename == "<string>"):
        return False
    # The code that `python -c` runs has that file name too.
    is_typed = function.__globals__.get("__name__") == "__main__"
    return not is_typed or function.__code__.co_qualname.startswith("__create_fn__")


def is_plain(kind: type) -> bool:
    """Tell whether a class is the user's, and its instances are no more than their attributes."""
    magic = {"__new__", "__getattr__", "__getattribute__", "__setattr__", "__del__"}
    own = [each for each in kind.__mro__ if each not in (object, ABC)]
    return (
        bool(own)
        and type(kind) in (type, ABCMeta)
        and all(is_users(each) and magic.isdisjoint(vars(each)) for each in own)
    )


def is_immutable(value: Object) -> bool:
    """Tell whether all that is computed from a value now will still hold at a later call."""
    if isinstance(value, tuple | frozenset):
        return all(map(is_immutable, value))
    is_ours = package_of(type(value)) == "chad"
    return isinstance(value, _IMMUTABLE) or is_ours or type(value) is object
