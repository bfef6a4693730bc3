"""Tell a subclass that acts like a list, a dict or an array from one with a meaning of its own."""

from __future__ import annotations

import collections

import numpy as np

# These classes override methods of their base, but the overrides give the same values.
_FAITHFUL = (collections.OrderedDict, collections.defaultdict, np.memmap)
# Defining these changes nothing that a function can compute from an existing container or array.
_HARMLESS = {
    *dir(object),
    *("__module__", "__setstate__", "__class_getitem__", "__array_finalize__", "__array_wrap__"),
    *("__array__", "__array_priority__", "__array_interface__", "__copy__", "__deepcopy__"),
} - {"__eq__", "__ne__", "__lt__", "__le__", "__gt__", "__ge__", "__getattribute__"}
_DESCRIPTIVE = {"__len__", "shape", "dtype", "ndim", "data"}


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
