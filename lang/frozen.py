"""A frozen dataclass that is quick to define, since the compiler has hundreds of them.

`dataclass` compiles six methods for each class, which took a fifth of the wait for a first call.
Here it compiles only `__init__`. The others are shared, and only mypy keeps the fields frozen.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, fields
from functools import partial
from operator import attrgetter
from typing import Any, TypeVar, dataclass_transform, overload

_Class = TypeVar("_Class", bound=type)


@overload
def frozen(kind: _Class, /) -> _Class: ...
@overload
def frozen(*, eq: bool) -> Callable[[_Class], _Class]: ...
@dataclass_transform(frozen_default=True, field_specifiers=(field,))
def frozen(kind: Any = None, /, *, eq: bool = True) -> Any:
    """Make a class of values. With `eq=False` its instances are compared by identity."""
    if kind is None:
        return partial(frozen, eq=eq)
    kind.__doc__ = kind.__doc__ or kind.__name__  # or else `dataclass` would inspect it for one
    kind = dataclass(kind, repr=False, eq=False)
    # The first two make it a tuple, however few the fields are.
    key = attrgetter("__doc__", "__module__", *(each.name for each in fields(kind) if each.compare))

    def equals(self: Any, other: Any) -> Any:
        return key(self) == key(other) if type(other) is type(self) else NotImplemented

    methods = {"__eq__": equals, "__hash__": lambda self: hash(key(self)[2:])} if eq else {}
    for name, method in {**methods, "__repr__": _shown}.items():
        if vars(kind).get(name) is None:
            setattr(kind, name, method)
    return kind


def _shown(self: Any) -> str:
    parts = (f"{each.name}={getattr(self, each.name)!r}" for each in fields(self) if each.repr)
    return f"{type(self).__qualname__}({', '.join(parts)})"
