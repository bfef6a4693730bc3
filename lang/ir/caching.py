"""Quicker versions of `cached_property` and of frozen dataclasses, for the objects of the IR."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar, dataclass_transform

_Result = TypeVar("_Result")


class cached(Generic[_Result]):
    """Caches a property without the lock of Python 3.11's own, which is slow."""

    def __init__(self, compute: Callable[[Any], _Result]) -> None:
        self._compute = compute
        self.__doc__ = compute.__doc__

    def __get__(self, instance: Any, owner: type | None = None) -> _Result:
        value = instance.__dict__[self._compute.__name__] = self._compute(instance)
        return value


@dataclass_transform(frozen_default=True)
def record(kind: type[_Result]) -> type[_Result]:
    """Make a dataclass that is compared by value, and that only the type checker keeps frozen.

    One that is really frozen takes three times as long to make.
    """
    return dataclass(unsafe_hash=True, slots=True)(kind)
