"""Python's built-in functions, `math`, and the methods of lists and dicts."""

from __future__ import annotations

import ast
import contextlib
import math
from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np

from chad.lang import ir
from chad.lang.ir import F64, I64, ONE, ZERO, Atom
from chad.lang.python import containers, lists, numbers, operators
from chad.lang.python.containers import iterated, iterator, source
from chad.lang.python.objects import (
    UNBOUND,
    Array,
    Box,
    Builtin,
    DictView,
    Iterator,
    Number,
    Object,
    Rows,
    Source,
    number,
)
from chad.lang.python.registry import builtin, define, written
from chad.lang.python.run import Run, special_method

_LARGEST_FACTORIAL = 170  # that a float can hold

# Numbers


def _as_float(run: Run, x: Object, what: str) -> Atom:
    return run.builder.cast(run.scalar(x, f"`{what}`").atom, F64)


def _math(name: str, run: Run, /, *operands: Object) -> Object:
    if len(operands) != 1 + (name in ("atan2", "power")):
        run.dead_end(f"wrong number of arguments for `{name}`")
    return number(run.builder.apply(name, *(_as_float(run, each, name) for each in operands)))


def _whole(name: str, run: Run, x: Object, /) -> Object:
    builder, atom = run.builder, run.scalar(x, f"`{name or 'int'}`").atom
    if atom.dtype.is_float:
        fits = builder.apply("less", builder.apply("abs", atom), ir.constant(2.0**63, atom.dtype))
        builder.require(fits, "this float is no 64-bit integer; keep it a float, with `np.floor`")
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
def _round(run: Run, x: Object, /, ndigits: Object = None) -> Object:
    if ndigits is None:
        return _whole("round", run, x)
    if run.scalar(x, "`round`").weak:
        run.fail("Python rounds to digits in decimal, which is not supported; use `np.round`")
    return run.call(np.round, x, ndigits)


@builtin("builtins.abs")
def _abs(run: Run, x: Object, /) -> Object:
    if method := special_method(x, "__abs__"):
        return run.call(method, x)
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


@written("builtins.sum")
def _sum(items: Iterable[Any], /, start: Any = 0) -> Any:
    total = start
    for item in items:
        total = total + item
    return total


@written("math.fsum")
def _fsum(items: Iterable[Any], /) -> Any:
    """Neumaier's sum, which keeps what each addition rounds away."""
    total = lost = 0.0
    for item in items:
        term = float(item)
        new = total + term
        lost += (total - new) + term if abs(total) >= abs(term) else (term - new) + total
        total = new
    return total + lost if math.isfinite(total) else total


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


_AS_IN_NUMPY = "log2 log10 asinh acosh atanh isfinite isinf radians degrees copysign cbrt exp2"
for _name in _AS_IN_NUMPY.split():
    define(f"math.{_name}", partial(_through_numpy, getattr(np, _name)))


@builtin("math.factorial")
def _factorial(run: Run, n: Object, /) -> Object:
    """Only a constant can be beyond 64 bits, as the later terms of a series are."""
    count = run.integer(n, "the argument of `factorial`")
    fits = run.builder.decide(run.builder.apply("less_equal", count, ir.constant(20)))
    if fits is not ir.TRUE and run.could_be_known(count):
        if 0 <= (known := run.known(n, "the argument of `factorial`")) <= _LARGEST_FACTORIAL:
            return math.factorial(known)
    return run.call(_small_factorial, n)


def _small_factorial(n: Any, /) -> Any:
    assert n >= 0, "the factorial of a negative number"
    return math.prod(range(1, n + 1))


# Sequences


@builtin("builtins.len")
def _len(run: Run, x: Object, /) -> Object:
    if method := special_method(x, "__len__"):
        return run.call(method, x)
    if isinstance(x, Box) and x.kind is Iterator:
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
    sources = [source(run, each) for each in given]
    return iterator(run, lambda: _zipped(run, [each.items() for each in sources], strict), *sources)


def _zipped(run: Run, contents: list[lists.Items], strict: Object) -> lists.Items:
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
    return containers.unrolled(run, rows, "the length of a `zip`") if fixed else rows


@builtin("builtins.enumerate")
def _enumerate(run: Run, iterable: Object, start: Object = 0) -> Object:
    inner, first = source(run, iterable), run.integer(start, "`start`")

    def pairs() -> lists.Items:
        content = inner.items()

        def pair(index: Atom) -> Object:
            position = number(run.builder.apply("add", first, index))
            return position, containers.item_at(content, run, index)

        return _like(run, content, Rows(containers.length(run, content), pair))

    return iterator(run, pairs, inner)


@builtin("builtins.reversed")
def _reversed(run: Run, sequence: Object, /) -> Object:
    inner, apply = source(run, sequence), run.builder.apply

    def backwards() -> lists.Items:
        if isinstance(content := inner.items(), tuple):
            return content[::-1]
        last = apply("subtract", content.length, ONE)
        return Rows(content.length, lambda index: content.item(apply("subtract", last, index)))

    return iterator(run, backwards, inner)


@builtin("builtins.iter")
def _iter(run: Run, items: Object, /) -> Object:
    return run.new_box(Iterator, source(run, items))


def _like(run: Run, model: lists.Items, rows: Rows) -> lists.Items:
    return containers.unrolled(run, rows, "a length") if isinstance(model, tuple) else rows


@written("builtins.map")
def _map(function: Any, /, *given: Any) -> Any:
    return (function(*items) for items in zip(*given, strict=False))


@builtin("builtins.sorted")
def _sorted(run: Run, items: Object, /, *, key: Object = None, reverse: Object = False) -> Object:
    listed = _list(run, items)
    content, backwards = lists.items(run, listed), bool(run.known(reverse, "`reverse`"))
    if isinstance(content, tuple):
        keys = [each if key is None else run.call(key, each) for each in content]
        # The first parts of tuples decide alone if they differ, as the names of `.items()` do.
        heads = [each[0] if isinstance(each, tuple) and each else each for each in keys]
        if operators.is_known(tuple(heads)) and len(set(heads)) == len(heads):
            with contextlib.suppress(TypeError):
                order = sorted(range(len(heads)), key=heads.__getitem__, reverse=backwards)
                return run.new_box(list, tuple(content[each] for each in order))
    return run.call(_sorted_by, listed, key, backwards)


def _sorted_by(items: Any, key: Any, reverse: bool) -> Any:
    keys = np.array(items if key is None else [key(each) for each in items])
    if keys.ndim != 1:
        raise TypeError("`sorted` can only compare numbers; give it a `key`")
    return [items[each] for each in np.argsort(-keys if reverse else keys)]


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
    if isinstance(value, Rows):
        return issubclass(range, kinds)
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
    item = containers.get(run, owner, index)
    containers.delete(run, _own_list(run, owner), index)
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
    return run.new_box(DictView, Source(lambda: tuple(getattr(run.store.read(owner.cell), name)())))


for _name in ("keys", "values", "items"):
    define(f"dict:{_name}", partial(_dict_view, _name))
