"""`itertools`, `operator`, `copy`, and the rarer built-in functions and methods."""

from __future__ import annotations

import ast
import dataclasses
import math
from functools import partial
from typing import Any

import numpy as np

from chad.lang.python import containers, lists, operators, trees
from chad.lang.python.objects import Array, Box, Builtin, Number, Object, Rows, number
from chad.lang.python.registry import builtin, define, written
from chad.lang.python.run import Run


def _operator(op: ast.AST, run: Run, a: Object, b: Object, /) -> Object:
    return operators.binary(run, op, a, b)


_OPERATORS = {
    "add": ast.Add,
    "sub": ast.Sub,
    "mul": ast.Mult,
    "truediv": ast.Div,
    "matmul": ast.MatMult,
}
for _name, _op in _OPERATORS.items():
    define(f"operator.{_name}", partial(_operator, _op()))


def _outer(name: str, run: Run, a: Object, b: Object, /) -> Object:
    return run.call(_all_pairs, getattr(np, name), a, b)


def _all_pairs(function: Any, a: Any, b: Any) -> Any:
    return function(np.reshape(a, np.shape(a) + (1,) * np.ndim(b)), b)


for _name in ("add", "subtract", "multiply", "maximum", "minimum"):
    define(f"numpy.{_name}.outer", partial(_outer, _name))


@written("math.isclose")
def _isclose(a: Any, b: Any, *, rel_tol: Any = 1e-9, abs_tol: Any = 0.0) -> Any:
    gap = abs(a - b)
    return bool(a == b or (gap < math.inf and gap <= max(rel_tol * max(abs(a), abs(b)), abs_tol)))


@written("math.fmod")
def _fmod(x: Any, y: Any, /) -> Any:
    return float(np.fmod(float(x), float(y)))


@written("math.comb")
def _comb(n: Any, k: Any, /) -> Any:
    assert n >= 0 and k >= 0, "`comb` of a negative number"
    ways = int(k <= n)
    for step in range(min(k, n - k)):
        ways = ways * (n - step) // (step + 1)
    return ways


# Iterators


@written("builtins.filter")
def _filter(function: Any, items: Any, /) -> Any:
    return (each for each in items if (each if function is None else function(each)))


@written("builtins.next")
def _next(items: Any, /, *default: Any) -> Any:
    found = list(items)
    return default[0] if default and not len(found) else found[0]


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
def _accumulate(items: Any, /) -> Any:
    return (total for each in (items,) for total in np.cumsum(list(each), 0))


@written("itertools.chain")
def _chain(*given: Any) -> Any:
    return (item for each in given for item in each)


def _on_demand(run: Run, count: Object, item: Object) -> Object:
    rows = Rows(run.integer(count, "a count"), lambda index: run.call(item, number(index)))
    return containers.iterator(run, lambda: rows)


_lazily: Any = Builtin("lazily", _on_demand)

# Lists and dicts


@written("list:index")
def _index(items: Any, value: Any, /) -> Any:
    for position, each in enumerate(items):
        if each == value:
            return position
    raise ValueError("this value is not in the list")


@written("list:count")
def _count(items: Any, value: Any, /) -> Any:
    return sum(1 for each in items if each == value)


@written("list:insert")
def _insert(items: Any, index: Any, item: Any, /) -> None:
    items[index:index] = [item]


@builtin("list:sort")
def _sort(run: Run, owner: Object, /, **options: Object) -> None:
    if not isinstance(owner, Box):
        run.fail("a row of this list cannot be sorted in place; use `sorted`")
    lists.replace_items(run, owner, lists.items(run, run.call(sorted, owner, **options)))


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
def _pop(entries: Any, key: Any, /, *default: Any) -> Any:
    if default and key not in entries:
        return default[0]
    value = entries[key]
    del entries[key]
    return value


# Any value


def _copied(run: Run, value: Object, /, seen: dict[object, Object] | None) -> Object:
    """A deep copy has `seen`, so that what was one object stays one."""

    def part(item: Object) -> Object:
        return item if seen is None else _copied(run, item, seen)

    if isinstance(value, tuple):
        return trees.tuple_like(type(value), [part(each) for each in value])
    if not isinstance(value, Array | Box):
        if not (lists.is_number(value) or isinstance(value, str | None)):
            run.wrong("only numbers, arrays and containers can be copied", value)
        return value
    if seen is not None and value in seen:
        return seen[value]
    if isinstance(value, Array) and not value.lists:
        made = run.wrap(run.elements(value))
    elif not lists.is_list(value) and isinstance(value, Box):
        if not isinstance(fields := run.store.read(value.cell), dict):
            run.wrong("only numbers, arrays and containers can be copied", value)
        made = run.new_box(value.kind, {key: part(each) for key, each in fields.items()})
    elif isinstance(content := lists.items(run, value), tuple):
        made = run.new_box(list, tuple(map(part, content)))
    elif seen is not None and (array := content.array) and not array.cell.links:
        made = run.new_box(
            list, run.rows_of(run.new_array(run.elements(array), array.lists, array.weak))
        )
    else:
        made = containers.as_list(run, content)
    if seen is not None:
        seen[value] = made
    return made


define("copy.copy", lambda run, value, /: _copied(run, value, None))
define("copy.deepcopy", lambda run, value, /: _copied(run, value, {}))


@builtin("dataclasses.replace")
def _replace(run: Run, value: Object, /, **changes: Object) -> Object:
    if not (isinstance(value, Box) and dataclasses.is_dataclass(value.kind)):
        run.wrong("`replace` needs a dataclass that is an argument, or is made here", value)
    held = run.store.read(value.cell)
    kept = {each.name: held[each.name] for each in dataclasses.fields(value.kind) if each.init}
    return run.call(value.kind, **{**kept, **changes})


@builtin("builtins.type")
def _type(run: Run, value: Object, /) -> Object:
    if isinstance(value, Number):
        sample = value.atom.dtype.numpy.type(0)
        return type(sample.item() if value.weak else sample)
    if isinstance(value, Array):
        return list if value.lists else np.ndarray
    return (
        value.kind if isinstance(value, Box) else range if isinstance(value, Rows) else type(value)
    )


@builtin("builtins.str")
def _str(run: Run, value: Object, /) -> Object:
    return str(
        value if isinstance(value, str | int | float) else run.known(value, "a number in a string")
    )


@builtin("numpy.finfo")
def _finfo(run: Run, dtype: Object, /) -> Object:
    if dtype not in (float, np.float64, np.float32):
        run.fail("`finfo` takes float64 or float32")
    return np.finfo(dtype)
