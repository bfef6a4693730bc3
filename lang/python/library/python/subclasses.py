"""Models of what a subclass of `float`, `list`, `dict` or `tuple` inherits."""

from __future__ import annotations

import operator
from functools import partial
from typing import Any

from chad.lang import nested
from chad.lang.python.values import attributes, classes, containers
from chad.lang.python.values.objects import WRAPPED, Builtin, Instance, Object
from chad.lang.python.values.registry import Implementation
from chad.lang.python.values.state import ReaderState

_OPERATORS = "getitem contains eq ne add mul or"
_SPECIAL: dict[str, Object] = {
    **{f"__{each}__": getattr(operator, f"__{each}__") for each in _OPERATORS.split()},
    "__setitem__": Builtin("__setitem__", containers.put),
    "__delitem__": Builtin("__delitem__", containers.delete),
    "__len__": len,
    "__iter__": iter,
    "__reversed__": reversed,
}


def _new(state: ReaderState, kind: Object, /, *arguments: Object, **_: Object) -> Object:
    if not (isinstance(kind, type) and (base := classes.wrapped_base(kind))):
        state.fail(f"an instance of `{getattr(kind, '__name__', '')}` cannot be made here")
    return state.new_box(kind, {WRAPPED: state.call(base, *arguments * (base is float))})


def _new_tuple(state: ReaderState, kind: Object, items: Object = (), /) -> Object:
    if not (isinstance(kind, type) and issubclass(kind, tuple)):
        state.wrong("this needs a subclass of `tuple`", kind)
    for name in ("__iter__", "__len__", "__getitem__"):  # which the reader itself would call
        if classes.member(kind, name) is not getattr(tuple, name):
            state.fail(f"`{kind.__name__}` has its own `{name}`; make it outside the function")
    content = containers.unrolled(state, containers.iterated(state, items), "a tuple's length")
    return nested.tuple_like(kind, content)


def _inherited(
    method: Any, state: ReaderState, owner: Object, /, *arguments: Object, **keywords: Object
) -> Object:
    """Apply a method of the base class itself, as `list.append(self, x)` does."""
    name, base, inner = method.__name__, method.__objclass__, state.unwrapped(owner)
    if not isinstance(owner, Instance) and state.type_of(owner) is not base:
        return state.host.run_or_refuse(method, (owner, *arguments), keywords, may_withhold=True)
    if name == "__init__":
        if base is list:
            state.call(attributes.get(state, inner, "clear"))
        fill = attributes.get(state, inner, "extend" if base is list else "update")
        return state.call(fill, state.call(base, *arguments, **keywords))
    if name == "__iadd__":
        state.call(attributes.get(state, inner, "extend"), *arguments)
        return owner
    if name in _SPECIAL:
        is_operator = name not in ("__getitem__", "__setitem__", "__delitem__", "__contains__")
        given = map(state.unwrapped, arguments) if is_operator else arguments
        return state.call(_SPECIAL[name], inner, *given)
    if name.startswith("__"):
        state.fail(f"`{base.__name__}.{name}` is not supported for a subclass")
    return state.call(attributes.get(state, inner, name), *arguments, **keywords)


MODELS: dict[Any, Implementation] = {
    tuple.__new__: _new_tuple,
    **{base.__new__: _new for base in (float, list, dict)},
    **{
        method: partial(_inherited, method)
        for base in (list, dict)
        for name, method in vars(base).items()
        if getattr(method, "__objclass__", None) is base and name != "__getattribute__"
    },
}
