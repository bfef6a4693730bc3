"""Models of `dataclasses`."""

from __future__ import annotations

import copy
import dataclasses
from typing import Any

from chad.lang.python.values.objects import Instance, Object
from chad.lang.python.values.registry import builtin, written
from chad.lang.python.values.state import ReaderState


@builtin("dataclasses.replace")
def _replace(state: ReaderState, value: Object, /, **changes: Object) -> Object:
    if not (isinstance(value, Instance) and dataclasses.is_dataclass(value.kind)):
        state.wrong("`replace` needs a dataclass that is an argument, or is made here", value)
    held = state.store.entries(value)
    kept = {each.name: held[each.name] for each in dataclasses.fields(value.kind) if each.init}
    return state.call(value.kind, **{**kept, **changes})


def _class_of(state: ReaderState, value: Object) -> type:
    return value if isinstance(value, type) else state.type_of(value)


@builtin("dataclasses.is_dataclass")
def _is_dataclass(state: ReaderState, obj: Object) -> Object:
    return dataclasses.is_dataclass(_class_of(state, obj))


@builtin("dataclasses.fields")
def _fields(state: ReaderState, class_or_instance: Object) -> Object:
    if not _is_dataclass(state, class_or_instance):
        state.dead_end("`fields` needs a dataclass, or an instance of one", TypeError)
    return state.outside.fixed("fields", _fields_of, _class_of(state, class_or_instance))


def _fields_of(kind: Any) -> Object:
    return dataclasses.fields(kind)


@written("dataclasses.asdict")
def _asdict(obj: Any, *, dict_factory: Any = dict) -> Any:
    if isinstance(obj, type) or not dataclasses.is_dataclass(obj):
        raise TypeError("`asdict` needs an instance of a dataclass")
    return _converted(obj, dict_factory)


@written("dataclasses.astuple")
def _astuple(obj: Any, *, tuple_factory: Any = tuple) -> Any:
    if isinstance(obj, type) or not dataclasses.is_dataclass(obj):
        raise TypeError("`astuple` needs an instance of a dataclass")
    return _converted(obj, lambda pairs: tuple_factory([value for _, value in pairs]))


def _converted(value: Any, make: Any) -> Any:
    """Return a deep copy, with `make(pairs)` for each dataclass and its names and values."""
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        names = [each.name for each in dataclasses.fields(value)]
        return make([(name, _converted(getattr(value, name), make)) for name in names])
    if isinstance(value, dict):
        return {key: _converted(each, make) for key, each in value.items()}
    if not isinstance(value, (list, tuple)):
        return copy.deepcopy(value)
    items = [_converted(each, make) for each in value]
    if isinstance(value, list):
        return items
    return type(value)(*items) if getattr(value, "_fields", None) else tuple(items)
