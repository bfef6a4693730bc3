"""`functools`, `operator`, `itertools`, `copy` and `dataclasses`."""

from __future__ import annotations

import ast
import dataclasses
import math
from functools import partial
from typing import Any

import numpy as np

from chad.lang import nested
from chad.lang.python.library.python.builtins import ABSENT
from chad.lang.python.values import containers, libraries, lists, operators
from chad.lang.python.values.objects import Array, Box, Builtin, Object, Rows, number
from chad.lang.python.values.registry import builtin, define, written
from chad.lang.python.values.state import ReaderState


@written("functools.reduce")
def _reduce(function: Any, items: Any, /, initial: Any = ABSENT) -> Any:
    if initial is ABSENT:
        if not (items := list(items)):
            raise TypeError("`reduce` of nothing; give it an initial value")
        initial, items = items[0], items[1:]
    total = initial
    for item in items:
        total = function(total, item)
    return total


@builtin("functools.partial")
def _partial(state: ReaderState, function: Object, /, *first: Object, **named: Object) -> Object:
    return Builtin(
        "partial",
        lambda state, /, *rest, **more: state.call(function, *first, *rest, **{**named, **more}),
    )


def _operator(op: ast.AST, state: ReaderState, a: Object, b: Object, /) -> Object:
    return operators.binary(state, op, a, b)


_OPERATORS = {
    "add": ast.Add,
    "sub": ast.Sub,
    "mul": ast.Mult,
    "truediv": ast.Div,
    "matmul": ast.MatMult,
}
for _name, _op in _OPERATORS.items():
    define(f"operator.{_name}", partial(_operator, _op()))


@written("itertools.product")
def _product(*given: Any, repeat: int = 1) -> Any:
    pools = tuple([list(each) for each in given]) * repeat
    count = math.prod([len(each) for each in pools])
    return _lazily(count, lambda position: _digits(pools, position))


def _digits(pools: Any, position: Any) -> Any:
    found: Any = ()
    for pool in pools[::-1]:
        found = (pool[position % max(len(pool), 1)], *found)
        position //= max(len(pool), 1)
    return found


@written("itertools.combinations")
def _combinations(items: Any, r: int) -> Any:
    assert r == 2, "`combinations` gives only pairs; write nested loops"
    pool = list(items)
    first, second = np.triu_indices(len(pool), 1)
    return _lazily(len(first), lambda k: (pool[first[k]], pool[second[k]]))


@written("itertools.pairwise")
def _pairwise(items: Any, /) -> Any:
    def pairs(pool: Any) -> Any:
        return zip(pool[:-1], pool[1:], strict=True)  # noqa: RUF007

    return (pair for each in (items,) for pair in pairs(list(each)))


@written("itertools.accumulate")
def _accumulate(iterable: Any, func: Any = None, *, initial: Any = None) -> Any:
    return (total for each in (iterable,) for total in _running_totals(each, func, initial))


def _running_totals(items: Any, combine: Any, total: Any) -> Any:
    found = [] if total is None else [total]
    for item in items:
        if total is None:
            total = item
        elif combine is None:
            total = total + item
        else:
            total = combine(total, item)
        found.append(total)
    return found


@written("itertools.chain")
def _chain(*given: Any) -> Any:
    return (item for each in given for item in each)


def _on_demand(state: ReaderState, count: Object, item: Object) -> Object:
    rows = Rows(state.integer(count, "a count"), lambda index: state.call(item, number(index)))
    return containers.iterator(state, lambda: rows)


_lazily: Any = Builtin("lazily", _on_demand)


_COPYING = ("__reduce__", "__reduce_ex__", "__getstate__", "__setstate__", "__getnewargs__")


def _copied(state: ReaderState, value: Object, /, seen: dict[object, Object] | None) -> Object:
    """A deep copy has `seen`, so that what was one object stays one."""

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
        made = state.new_box(list, tuple(map(part, content)))
    elif seen is not None and (array := content.array) and not array.cell.links:
        made = state.new_box(
            list, state.rows_of(state.new_array(state.elements(array), array.lists, array.weak))
        )
    else:
        made = containers.as_list(state, content)
    if seen is not None:
        seen[value] = made
    return made


define("copy.copy", lambda state, value, /: _copied(state, value, None))
define("copy.deepcopy", lambda state, value, /: _copied(state, value, {}))


@builtin("dataclasses.replace")
def _replace(state: ReaderState, value: Object, /, **changes: Object) -> Object:
    if not (isinstance(value, Box) and dataclasses.is_dataclass(value.kind)):
        state.wrong("`replace` needs a dataclass that is an argument, or is made here", value)
    held = state.store.read(value.cell)
    kept = {each.name: held[each.name] for each in dataclasses.fields(value.kind) if each.init}
    return state.call(value.kind, **{**kept, **changes})
