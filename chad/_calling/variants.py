"""The values of `Maybe` and `Either` in Python. An absent `Maybe` is plain `None`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Generic, TypeVar

_Payload = TypeVar("_Payload")


@dataclass(frozen=True)
class Some(Generic[_Payload]):
    """A `Maybe` that holds `value`."""

    value: _Payload


@dataclass(frozen=True)
class Left(Generic[_Payload]):
    """The first case of an `Either`."""

    value: _Payload


@dataclass(frozen=True)
class Right(Generic[_Payload]):
    """The second case of an `Either`."""

    value: _Payload
