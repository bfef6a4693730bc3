"""Models of `typing`."""

from __future__ import annotations

from chad.lang.python.values.objects import Object
from chad.lang.python.values.registry import builtin
from chad.lang.python.values.state import ReaderState


@builtin("typing.cast")
def _cast(state: ReaderState, typ: Object, val: Object) -> Object:
    return val
