"""Cache a property without the lock of Python 3.11's own, which took a tenth of compile time."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Generic, TypeVar

_Result = TypeVar("_Result")


class cached(Generic[_Result]):
    def __init__(self, compute: Callable[[Any], _Result]) -> None:
        self._compute = compute
        self.__doc__ = compute.__doc__

    def __get__(self, instance: Any, owner: type | None = None) -> _Result:
        value = instance.__dict__[self._compute.__name__] = self._compute(instance)
        return value
