"""Models of `copy.copy` and `copy.deepcopy`."""

from __future__ import annotations

from chad.lang import nested
from chad.lang.python.values import containers, libraries, lists, views
from chad.lang.python.values.objects import Array, Box, Object
from chad.lang.python.values.registry import define
from chad.lang.python.values.state import ReaderState

# A class can change how it is copied by defining one of these.
_COPYING = ("__reduce__", "__reduce_ex__", "__getstate__", "__setstate__", "__getnewargs__")


def _copied(state: ReaderState, value: Object, /, seen: dict[object, Object] | None) -> Object:
    """Return a shallow copy of a value if `seen` is None, and else a deep one.

    `seen` maps each object that has been copied to its copy, so that shared parts stay shared.
    """

    def part(item: Object) -> Object:
        return item if seen is None else _copied(state, item, seen)

    if seen is None and (method := state.special_method(value, "__copy__")):
        return state.call(method, value)
    for name in (*_COPYING, *["__deepcopy__"] * (seen is not None)):
        if state.special_method(value, name):
            state.fail(f"{state.describe(value)} has its own `{name}`; copy its fields instead")
    if isinstance(value, Box) and value.subclass not in (None, value.kind):
        if libraries.is_users(value.subclass):
            state.fail(f"a {value.subclass.__name__} cannot be copied here; use `dict` or `list`")
    if isinstance(value, tuple):
        return nested.tuple_like(type(value), [part(each) for each in value])
    if not isinstance(value, Array | Box):
        if not (lists.is_number(value) or isinstance(value, str | None)):
            state.wrong("only numbers, arrays and containers can be copied", value)
        return value
    if seen is not None and value in seen:
        return seen[value]
    if isinstance(value, Array) and not value.lists:
        made = state.wrap(state.elements(value))
    elif not lists.is_list(value) and isinstance(value, Box):
        if not isinstance(fields := state.store.read(value.cell), dict):
            state.wrong("only numbers, arrays and containers can be copied", value)
        made = state.new_box(value.kind, {key: part(each) for key, each in fields.items()})
    elif isinstance(content := lists.items(state, value), tuple):
        made = state.new_list(tuple(map(part, content)))
    elif seen is not None and (array := content.array) and not array.cell.links:
        made = state.new_list(
            views.rows_of(state, state.new_array(state.elements(array), array.lists, array.weak))
        )
    else:
        made = containers.as_list(state, content)
    if seen is not None:
        seen[value] = made
    return made


define("copy.copy", lambda state, value, /: _copied(state, value, None))
define("copy.deepcopy", lambda state, value, /: _copied(state, value, {}))
