"""Questions about live Python classes: who wrote them, and what their instances can do."""

from __future__ import annotations

import datetime
import enum
import numbers
from types import (
    BuiltinFunctionType,
    CodeType,
    FunctionType,
    GenericAlias,
    MethodDescriptorType,
    ModuleType,
    UnionType,
    WrapperDescriptorType,
)

import numpy as np

from chad.lang.compiled import Compiled
from chad.lang.python.values.libraries import package_of
from chad.lang.python.values.objects import Object, Symbolic

MISSING = object()
IMMUTABLE_CLASS = 1 << 8  # the bit in the `__flags__` of a class whose members cannot be changed

_IMMUTABLE = (
    *(type(None), numbers.Number, np.generic, str, bytes, range, enum.Enum, datetime.timedelta),
    *(datetime.date, np.dtype, type(...), type(NotImplemented), UnionType, GenericAlias, CodeType),
)
_CODE = (type, ModuleType, FunctionType, np.ufunc, type(np.sum), CodeType, Compiled)
_DESCRIPTORS = (MethodDescriptorType, WrapperDescriptorType, property, staticmethod, classmethod)
_DATA = object()


def member(kind: type, name: str) -> Object:
    """Return what a class or one of its bases holds under a name, without binding it."""
    for each in kind.__mro__:
        if name in (members := each.__dict__):
            return members[name]
    return MISSING


def code_member(kind: type, name: str) -> Object:
    """Return a member as `member` does, but one marker for any data, which may keep changing."""
    found = member(kind, name)
    is_data = not (found is MISSING or found is None or callable(found))
    return _DATA if is_data and not hasattr(type(found), "__get__") else found


def is_generated(function: Object) -> bool:
    """Tell whether a function was made from a string, as a dataclass's methods are."""
    if not (isinstance(function, FunctionType) and function.__code__.co_filename == "<string>"):
        return False
    # The code that `python -c` runs has that file name too.
    is_typed = function.__globals__.get("__name__") == "__main__"
    return not is_typed or function.__code__.co_qualname.startswith("__create_fn__")


def is_plain(kind: type) -> bool:
    """Tell whether the instances of a class are no more than their attributes."""
    if member(kind, "__del__") is not MISSING or kind is object:
        return False
    return all(each is object or _is_written_in_python(each) for each in kind.__mro__)


def wrapped_base(kind: type) -> type | None:
    """Return `float`, `list` or `dict`, if a class adds only Python code to that one."""
    compiled = [each for each in kind.__mro__[:-1] if not _is_written_in_python(each)]
    is_plain_enough = member(kind, "__missing__") is member(kind, "__del__") is MISSING
    is_wrapper = compiled in ([float], [list], [dict]) and kind not in compiled
    return compiled[0] if is_wrapper and is_plain_enough else None


def _is_written_in_python(kind: type) -> bool:
    own = vars(kind).get("__new__")
    return not (kind.__flags__ & IMMUTABLE_CLASS or isinstance(own, BuiltinFunctionType))


def is_code(value: Object) -> bool:
    """Tell whether a value is a function, a class, a module or the like, or is `MISSING`."""
    return issubclass(type(value), (*_CODE, *_DESCRIPTORS)) or value is MISSING or value is _DATA


def is_label(value: Object) -> bool:
    """Tell whether an immutable value chooses among cases, as a dtype or an enum's member does."""
    kinds = (enum.Enum, np.dtype, str, int, float, UnionType, GenericAlias, type(NotImplemented))
    is_set = type(value) is frozenset and is_immutable(value)
    return issubclass(type(value), kinds) or type(value) is object or is_set


def is_immutable(value: Object) -> bool:
    """Tell whether all that is computed from a value now will still hold at a later call."""
    if issubclass(kind := type(value), tuple | frozenset):
        return all(map(is_immutable, value))  # type: ignore[call-overload]
    if kind is BuiltinFunctionType:
        return is_immutable(value.__self__)  # type: ignore[attr-defined]
    is_ours = package_of(kind) == "chad"
    return issubclass(kind, (*_IMMUTABLE, *_CODE, *_DESCRIPTORS[:2])) or is_ours or kind is object


def is_constant(value: Object) -> bool:
    """Tell whether a value is immutable, and holds nothing that is only known at run time."""
    if type(value) is tuple:
        return all(map(is_constant, value))
    return not isinstance(value, Symbolic) and is_immutable(value)
