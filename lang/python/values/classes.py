"""Questions about live Python classes: who wrote them, and what their instances can do."""

from __future__ import annotations

import collections
import datetime
import enum
import numbers
from abc import ABC, ABCMeta
from types import BuiltinFunctionType, FunctionType, ModuleType

import numpy as np

from chad.lang.python.values.libraries import is_users, package_of
from chad.lang.python.values.objects import Object

MISSING = object()

_IMMUTABLE = (
    *(type(None), numbers.Number, np.generic, str, bytes, range, enum.Enum, datetime.timedelta),
    *(datetime.date, np.dtype, type, ModuleType, FunctionType, BuiltinFunctionType, np.ufunc),
)
# Their own versions of their base's methods give the same values.
_FAITHFUL = (collections.OrderedDict, collections.defaultdict, np.memmap)
# To define these changes nothing that a function can compute from an existing container or array.
_HARMLESS = {
    *dir(object),
    *("__module__", "__setstate__", "__class_getitem__", "__array_finalize__", "__array_wrap__"),
    *("__array__", "__array_priority__", "__array_interface__", "__copy__", "__deepcopy__"),
} - {"__eq__", "__ne__", "__lt__", "__le__", "__gt__", "__ge__", "__getattribute__"}
_DESCRIPTIVE = {"__len__", "shape", "dtype", "ndim", "data"}


def member(kind: type, name: str) -> Object:
    """Return what a class or one of its bases holds under a name, without binding it."""
    for each in kind.__mro__:
        if name in (members := each.__dict__):
            return members[name]
    return MISSING


def is_generated(function: Object) -> bool:
    """Tell whether a function was made from a string, as a dataclass's methods are."""
    return isinstance(function, FunctionType) and function.__code__.co_filename == "<string>"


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


def behaves_as(kind: type, base: type) -> bool:
    """Tell whether a class leaves the operations of `base` with their usual meaning.

    The class need not inherit from `base`. Then it may also describe itself, as with `shape`.
    """
    if kind is base:
        return True
    operations = {*dir(base), "__missing__", "__bool__"} - _HARMLESS
    operations -= set() if issubclass(kind, base) else _DESCRIPTIVE
    own = (each for each in kind.__mro__ if each not in (*base.__mro__, *_FAITHFUL))
    return all(operations.isdisjoint(vars(each)) for each in own)
