"""Models of the methods of lists and dicts."""

from __future__ import annotations

from functools import partial
from typing import Any

from chad.lang.python.library.python.builtins import ABSENT, backwards, listed
from chad.lang.python.values import containers, lists, operators
from chad.lang.python.values.containers import iterated
from chad.lang.python.values.objects import Builtin, DictBox, LazyItems, ListBox, Object, number
from chad.lang.python.values.registry import builtin, define, written
from chad.lang.python.values.state import ReaderState


def _own_list(state: ReaderState, value: Object) -> ListBox:
    """Return a list whose length can change. Refuse a row of nested lists that are one array."""
    if not isinstance(value, ListBox):
        state.fail("a row of this list cannot change its length; build each row before it goes in")
    return value


@builtin("list:append")
def _append(state: ReaderState, owner: Object, item: Object, /) -> None:
    lists.extend(state, _own_list(state, owner).cell, (item,))


@builtin("list:extend")
def _extend(state: ReaderState, owner: Object, items: Object, /) -> None:
    lists.extend(state, _own_list(state, owner).cell, iterated(state, items))


@builtin("list:pop")
def _pop(state: ReaderState, owner: Object, index: Object = -1, /) -> Object:
    item = containers.get(state, owner, index)
    containers.delete(state, _own_list(state, owner), index)
    return item


@builtin("list:reverse")
def _reverse(state: ReaderState, owner: Object, /) -> None:
    lists.replace_items(
        state, _own_list(state, owner), lists.items(state, listed(state, backwards(state, owner)))
    )


@builtin("list:clear dict:clear")
def _clear(state: ReaderState, owner: ListBox | DictBox, /) -> None:
    if isinstance(owner, DictBox):
        state.store.write(owner.cell, {})
    else:
        lists.replace_items(state, _own_list(state, owner), ())


@written("list:remove")
def _remove(items: Any, value: Any, /) -> None:
    del items[items.index(value)]


@builtin("dict:get")
def _get(state: ReaderState, owner: DictBox, key: Object, default: Object = None, /) -> Object:
    return state.store.entries(owner).get(containers.key_of(state, key), default)


def _dict_view(name: str, state: ReaderState, owner: DictBox, /) -> Object:
    view = getattr(dict, name)
    items = LazyItems(lambda: tuple(view(state.store.entries(owner))))
    return state.new_box(type(view({})), items)


for _name in ("keys", "values", "items"):
    define(f"dict:{_name}", partial(_dict_view, _name))


_matches: Any = Builtin("matches", lambda state, a, b: number(operators.matches(state, a, b)))


@written("list:index")
def _index(items: Any, value: Any, /) -> Any:
    for position, each in enumerate(items):
        if _matches(each, value):
            return position
    raise ValueError("this value is not in the list")


@written("list:count")
def _count(items: Any, value: Any, /) -> Any:
    return sum(1 for each in items if _matches(each, value))


@written("list:insert")
def _insert(items: Any, index: Any, item: Any, /) -> None:
    items[index:index] = [item]


@builtin("list:sort")
def _sort(state: ReaderState, owner: Object, /, **options: Object) -> None:
    if not isinstance(owner, ListBox):
        state.fail("a row of this list cannot be sorted in place; use `sorted`")
    lists.replace_items(state, owner, iterated(state, state.call(sorted, owner, **options)))


@written("dict:update")
def _update(entries: Any, other: Any = (), /, **more: Any) -> None:
    for key, value in dict(other, **more).items():
        entries[key] = value


@written("dict:setdefault")
def _setdefault(entries: Any, key: Any, default: Any = None, /) -> Any:
    if key not in entries:
        entries[key] = default
    return entries[key]


@written("dict:pop")
def _pop_entry(entries: Any, key: Any, default: Any = ABSENT, /) -> Any:
    if default is not ABSENT and key not in entries:
        return default
    value = entries[key]
    del entries[key]
    return value
