"""Python's built-in functions, `math`, and the methods of lists and dicts."""

from __future__ import annotations

import ast
import math
from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np

from chad.lang import ir
from chad.lang.ir import F64, I64, ONE, ZERO, Atom
from chad.lang.python import containers, lists, numbers, operators
from chad.lang.python.containers import iterated, iterator
from chad.lang.python.objects import UNBOUND, Array, Box, Builtin, Number, Object, Rows, number
from chad.lang.python.registry import builtin, define, written
from chad.lang.python.run import Run

# Numbers


def _as_float(run: Run, x: Object, what: str) -> Atom:
    return run.builder.cast(run.scalar(x, f"`{what}`").atom, F64)


def _math(name: str, run: Run, /, *operands: Object) -> Object:
    if len(operands) != 1 + (name in ("atan2", "power")):
        run.dead_end(f"wrong number of arguments for `{name}`")
    return number(run.builder.apply(name, *(_as_float(run, each, name) for each in operands)))


def _whole(name: str, run: Run, x: Object, /) -> Object:
    builder, atom = run.builder, run.scalar(x, f"`{name or 'int'}`").atom
    return number(
        builder.cast(builder.apply(name, atom) if name and atom.dtype.is_float else atom, I64)
    )


_PLAIN = "exp expm1 log1p sqrt sin cos tan asin acos atan atan2 sinh cosh tanh erf lgamma isnan"
for _name in _PLAIN.split():
    define(f"math.{_name}", partial(_math, _name))
define("math.pow", partial(_math, "power"))
define("math.fabs", partial(_math, "abs"))
define("math.floor", partial(_whole, "floor"))
define("math.ceil", partial(_whole, "ceil"))
define("builtins.int math.trunc", partial(_whole, ""))


@builtin("math.log")
def _log(run: Run, x: Object, base: Object = None, /) -> Object:
    found = _math("log", run, x)
    return (
        found if base is None else operators.binary(run, ast.Div(), found, _math("log", run, base))
    )


@builtin("builtins.float")
def _float(run: Run, x: Object, /) -> Object:
    return number(_as_float(run, x, "float"))


@builtin("builtins.bool")
def _bool(run: Run, x: Object, /) -> Object:
    return number(run.truth(x))


@builtin("builtins.round")
def _round(run: Run, x: Object, /) -> Object:
    return _whole("round", run, x)


@builtin("builtins.abs")
def _abs(run: Run, x: Object, /) -> Object:
    found = numbers.computed(run, "abs", [run.numeric(x, "`abs`")], python=True)
    return run.wrap(found.atom, found.weak)


def _extreme(
    name: str, run: Run, /, *given: Object, key: Object = None, default: Object = UNBOUND
) -> Object:
    """Python keeps the first unless a later one beats it, so a NaN counts only if it is first."""
    if key is not None or default is not UNBOUND:
        return run.call(
            _extreme_by,
            name == "max",
            given if given[1:] else given[0],
            key,
            None if default is UNBOUND else default,
        )
    builder, content = run.builder, given if len(given) != 1 else iterated(run, given[0])
    if isinstance(content, Rows):
        vector = run.numeric(content).atom
        weak = run.scalar(content.item(ZERO), f"`{name}`").weak
        if vector.dtype.is_float:
            first, missing = builder.index(vector, [ZERO]), builder.map("isnan", vector)
            vector = numbers.applied(run, "where", missing, first, vector)
        return number(lists.builtin(run, name, vector), weak)
    if not content:
        run.dead_end(f"`{name}` of nothing")
    best, *others = (run.scalar(each, f"`{name}`") for each in content)
    for other in others:
        found = numbers.computed(run, name, [best, other], python=True)
        if other.atom.dtype.is_float:
            found = Number(
                numbers.selected(run, builder.apply("isnan", other.atom), best, found), found.weak
            )
        best = found
    return number(best.atom, best.weak)


define("builtins.max", partial(_extreme, "max"))
define("builtins.min", partial(_extreme, "min"))


def _extreme_by(largest: bool, items: Any, key: Any, default: Any) -> Any:
    best, score = default, None
    for item in items:
        own = item if key is None else key(item)
        if score is None or (own > score if largest else own < score):
            best, score = item, own
    return best


@written("builtins.sum math.fsum")
def _sum(items: Iterable[Any], /, start: Any = 0) -> Any:
    total = start
    for item in items:
        total = total + item
    return total


@written("math.prod")
def _prod(items: Iterable[Any], /, start: Any = 1) -> Any:
    total = start
    for item in items:
        total = total * item
    return total


@written("functools.reduce")
def _reduce(function: Any, items: Any, /, *start: Any) -> Any:
    items = list(items)
    total = start[0] if start else items[0]
    for item in items if start else items[1:]:
        total = function(total, item)
    return total


@builtin("functools.partial")
def _partial(run: Run, function: Object, /, *first: Object, **named: Object) -> Object:
    return Builtin(
        "partial",
        lambda run, /, *rest, **more: run.call(function, *first, *rest, **{**named, **more}),
    )


@written("builtins.any")
def _any(items: Iterable[Any], /) -> Any:
    return sum(1 for item in items if item) > 0


@written("builtins.all")
def _all(items: Iterable[Any], /) -> Any:
    return sum(1 for item in items if not item) == 0


@written("builtins.pow")
def _pow(base: Any, exp: Any) -> Any:
    return base**exp


@written("builtins.divmod")
def _divmod(a: Any, b: Any, /) -> Any:
    return a // b, a % b


@written("math.hypot")
def _hypot(*sides: Any) -> Any:
    return float(np.linalg.norm(np.array(sides, dtype=float)))


@written("math.dist")
def _dist(p: Any, q: Any, /) -> Any:
    return float(np.linalg.norm(np.array(p, dtype=float) - np.array(q, dtype=float)))


def _through_numpy(function: Any, run: Run, /, *operands: Object) -> Object:
    given = (Number(_as_float(run, each, function.__name__)) for each in operands)
    return number(run.scalar(run.call(function, *given), "").atom)


_AS_IN_NUMPY = "log2 log10 asinh acosh atanh isfinite isinf radians degrees"
for _name in _AS_IN_NUMPY.split():
    define(f"math.{_name}", partial(_through_numpy, getattr(np, _name)))


@written("math.factorial")
def _factorial(n: Any, /) -> Any:
    assert n >= 0, "the factorial of a negative number"
    return math.prod(range(1, n + 1))


# Sequences


@builtin("builtins.len")
def _len(run: Run, x: Object, /) -> Object:
    if isinstance(x, Box) and x.kind is containers.Iterator:
        run.dead_end("an iterator has no `len`; make it a `list`")
    return number(containers.length(run, iterated(run, x)))


@builtin("builtins.range")
def _range(run: Run, first: Object, second: Object = None, step: Object = 1, /) -> Object:
    ends = (0, first) if second is None else (first, second)
    return containers.counted(
        run, *(run.integer(each, "a bound of `range`") for each in (*ends, step))
    )


@builtin("builtins.slice")
def _slice(run: Run, /, *ends: Object) -> Object:
    return slice(*ends)


@builtin("builtins.zip")
def _zip(run: Run, /, *given: Object, strict: Object = False) -> Object:
    contents = [iterated(run, each) for each in given]
    lengths = [containers.length(run, each) for each in contents]
    for other in lengths[1:] if strict else ():
        run.same_size(lengths[0], other, "the arguments of `zip` differ in length")
    count = run.builder.fold("min", lengths or [ZERO])
    fixed = [len(each) for each in contents if isinstance(each, tuple)]
    if fixed and not isinstance(count, ir.Const):  # the items of a tuple may differ in kind
        count = ir.constant(min(fixed))
        for each in lengths:
            message = "an array given to `zip` is shorter than a tuple; cut the tuple to its length"
            run.builder.require(run.builder.apply("less_equal", count, each), message)
    rows = Rows(
        count, lambda index: tuple(containers.item_at(each, run, index) for each in contents)
    )
    return iterator(run, containers.unrolled(run, rows, "the length of a `zip`") if fixed else rows)


@builtin("builtins.enumerate")
def _enumerate(run: Run, iterable: Object, start: Object = 0) -> Object:
    content, first = iterated(run, iterable), run.integer(start, "`start`")

    def pair(index: Atom) -> Object:
        return number(run.builder.apply("add", first, index)), containers.item_at(
            content, run, index
        )

    return iterator(run, _like(run, content, Rows(containers.length(run, content), pair)))


@builtin("builtins.reversed")
def _reversed(run: Run, sequence: Object, /) -> Object:
    content, apply = iterated(run, sequence), run.builder.apply
    if isinstance(content, tuple):
        return iterator(run, content[::-1])
    last = apply("subtract", content.length, ONE)
    return iterator(
        run, Rows(content.length, lambda index: content.item(apply("subtract", last, index)))
    )


def _like(run: Run, model: lists.Items, rows: Rows) -> lists.Items:
    return containers.unrolled(run, rows, "a length") if isinstance(model, tuple) else rows


@written("builtins.map")
def _map(function: Any, /, *given: Any) -> Any:
    return (function(*items) for items in zip(*given, strict=False))


@written("builtins.sorted")
def _sorted(items: Any, /, *, reverse: bool = False) -> Any:
    ordered = np.sort(np.array(list(items))).tolist()
    return ordered[::-1] if reverse else ordered


@builtin("builtins.list list:copy")
def _list(run: Run, items: Object = (), /) -> Object:
    return containers.as_list(run, iterated(run, items))


@builtin("builtins.tuple")
def _tuple(run: Run, items: Object = (), /) -> Object:
    return containers.unrolled(run, iterated(run, items), "the length of a tuple")


@builtin("builtins.dict dict:copy")
def _dict(run: Run, source: Object = (), /, **more: Object) -> Object:
    if isinstance(source, Box) and source.kind is dict:
        return run.new_box(dict, {**run.store.read(source.cell), **more})
    pairs = (containers.unpacked(run, each, 2, None) for each in _tuple(run, source))
    return run.new_box(
        dict, {**{containers.key_of(run, key): value for key, value in pairs}, **more}
    )


@builtin("builtins.isinstance")
def _isinstance(run: Run, value: Object, kinds: Object, /) -> Object:
    if isinstance(value, Number):
        sample = value.atom.dtype.numpy.type(0)
        value = sample.item() if value.weak else sample
    elif isinstance(value, Array | Box):
        return issubclass(
            value.kind if isinstance(value, Box) else list if value.lists else np.ndarray, kinds
        )
    return isinstance(value, kinds)


def _own_list(run: Run, value: Object) -> Box:
    if not isinstance(value, Box):
        run.fail("a row of this list cannot change its length; build each row before it goes in")
    return value


@builtin("list:append")
def _append(run: Run, owner: Object, item: Object, /) -> None:
    lists.extend(run, _own_list(run, owner).cell, (item,))


@builtin("list:extend")
def _extend(run: Run, owner: Object, items: Object, /) -> None:
    lists.extend(run, _own_list(run, owner).cell, iterated(run, items))


@builtin("list:pop")
def _pop(run: Run, owner: Object, index: Object = -1, /) -> Object:
    item, content = containers.get(run, owner, index), list(_tuple(run, owner))
    del content[run.known(index, "the index of `pop`")]
    lists.replace_items(run, _own_list(run, owner), tuple(content))
    return item


@builtin("list:reverse")
def _reverse(run: Run, owner: Object, /) -> None:
    lists.replace_items(
        run, _own_list(run, owner), lists.items(run, _list(run, _reversed(run, owner)))
    )


@builtin("dict:get")
def _get(run: Run, owner: Box, key: Object, default: Object = None, /) -> Object:
    return run.store.read(owner.cell).get(containers.key_of(run, key), default)


def _dict_view(name: str, run: Run, owner: Box, /) -> Object:
    return tuple(getattr(run.store.read(owner.cell), name)())


for _name in ("keys", "values", "items"):
    define(f"dict:{_name}", partial(_dict_view, _name))
