"""Users' nested values: tuples, lists, dicts and dataclasses with numbers and arrays at the end."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from typing import Any

from chad.lang.python.capture.argument_types import parts_of

Path = tuple[Hashable, ...]


def map_leaves(change: Callable[..., Any], value: Any, *others: Any) -> Any:
    """`others` are nested like `value`, and `change` is given their parts too."""
    if (parts := parts_of(value)) is None:
        return change(value, *others)
    beside = [parts_of(each) or dict(enumerate(each)) for each in others] if parts else []
    return container(
        type(value),
        {
            label: map_leaves(change, part, *(each[label] for each in beside))
            for label, part in parts.items()
        },
    )


def container(kind: type, parts: dict[Any, Any]) -> Any:
    if issubclass(kind, tuple | list):
        return getattr(kind, "_make", kind)(parts.values())
    return parts if issubclass(kind, dict) else instance(kind, parts)


def instance(kind: type, fields: dict[str, Any]) -> Any:
    """A dataclass gets its fields as they are: its own checks may not hold for a gradient."""
    made: Any = object.__new__(kind)
    for name, value in fields.items():
        object.__setattr__(made, name, value)
    return made


def leaves(value: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    if (parts := parts_of(value)) is None:
        yield path, value
    for label, part in (parts or {}).items():
        yield from leaves(part, (*path, label))
