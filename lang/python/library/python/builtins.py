"""Models of Python's built-in functions."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable
from functools import partial
from types import FunctionType
from typing import Any

import numpy as np

from chad.lang import ir
from chad.lang.ir import ONE, ZERO, Atom
from chad.lang.python.library.arrays import only_element
from chad.lang.python.library.python.math import as_float, as_integer, require_method
from chad.lang.python.values import (
    attributes,
    classes,
    containers,
    doubts,
    lists,
    numbers,
    operators,
    result_types,
)
from chad.lang.python.values.containers import iterated, iterator, source
from chad.lang.python.values.objects import (
    UNBOUND,
    Array,
    Builtin,
    Deferred,
    Items,
    IteratorBox,
    LazyItems,
    ListBox,
    Number,
    Object,
    Rows,
    Symbolic,
    number,
)
from chad.lang.python.values.registry import builtin, define, written
from chad.lang.python.values.state import ReaderState

_FLOAT_TAKES_ONE_ELEMENT = np.lib.NumpyVersion(np.__version__) < "2.4.0"  # of any rank
ABSENT = object()  # marks a missing argument, where None is a valid one


def _extreme(
    name: str, state: ReaderState, /, *given: Object, key: Object = None, default: Object = UNBOUND
) -> Object:
    """Model `max` or `min`.

    Python keeps the first value unless a later one beats it. So a NaN wins only if it comes first.
    """
    if not given or (given[1:] and default is not UNBOUND):
        state.dead_end(f"`{name}` takes several values, or one iterable and a `default`", TypeError)
    if key is not None or default is not UNBOUND:
        return state.call(
            _extreme_by,
            name == "max",
            given if given[1:] else given[0],
            key,
            *([] if default is UNBOUND else [default]),
        )
    builder, content = state.builder, given if len(given) != 1 else iterated(state, given[0])
    if isinstance(content, Rows):
        some = builder.apply("greater", content.length, ZERO)
        if not state.is_positive(content.length):
            builder.require(some, f"`{name}` of nothing", raises=ValueError)
        vector, model = state.numeric(content).atom, state.scalar(content.item(ZERO), f"`{name}`")
        if vector.dtype.is_float:
            first, missing = builder.index(vector, [ZERO]), builder.map("isnan", vector)
            vector = numbers.applied(state, "where", missing, first, vector)
        return state.value_of(numbers.merged([model], lists.builtin(state, name, vector)))
    if not content:
        state.dead_end(f"`{name}` of nothing", ValueError)
    best, *others = (state.scalar(each, f"`{name}`") for each in content)
    if any(isinstance(each, Array) for each in content):  # see Note [Arrays with no axes]
        state.fail(f"`{name}` may share memory with an array that is changed; use `np.{name}imum`")
    if all(each.atom.dtype is ir.BOOL for each in (best, *others)):  # which stay bools
        return state.call(_extreme_by, name == "max", content, None)
    for other in others:
        found = numbers.computed(state, name, [best, other], python=True).atom
        if other.atom.dtype.is_float:
            is_nan = builder.apply("isnan", other.atom)
            found = builder.apply("where", is_nan, builder.cast(best.atom, found.dtype), found)
        best = numbers.merged([best, other], found)
    return state.value_of(best)


define("builtins.max", partial(_extreme, "max"))
define("builtins.min", partial(_extreme, "min"))


def _extreme_by(largest: bool, items: Any, key: Any, *default: Any) -> Any:
    """Model `max` or `min` with a `key` or a `default`."""
    best, score = default[0] if default else None, None
    for item in items:
        own = item if key is None else key(item)
        if score is None or (own > score if largest else own < score):
            best, score = item, own
    if not default and score is None:
        raise ValueError("`max` or `min` of nothing")
    return best


@written("builtins.sum")
def _sum(items: Iterable[Any], /, start: Any = 0) -> Any:
    total = start
    for item in items:
        total = total + item
    return total


def _all_at_once(state: ReaderState, items: Object, /) -> tuple[Object, bool]:
    """Return an iterator over the items, and whether they may all be computed in advance.

    `any` and `next` stop at the item that decides. Computing the later items too is faster, but is
    right only if that has no effects and cannot fail.
    """
    found = source(state, items)
    if containers.is_lazy(state, found, state.call_chain):
        return state.new_iterator(found), False
    content, _ = containers.looked_ahead(state, found, state.call_chain, may_stop=True)
    return iterator(state, lambda: content), True


_gathered: Any = Builtin("gathered", _all_at_once)


@written("builtins.any")
def _any(items: Iterable[Any], /) -> Any:
    items, at_once = _gathered(items)
    if at_once:  # a sum runs in parallel
        return sum(1 for item in items if item) > 0
    for item in items:  # noqa: SIM110
        if item:
            return True
    return False


@written("builtins.all")
def _all(items: Iterable[Any], /) -> Any:
    return not any(not item for item in items)


@written("builtins.pow")
def _pow(base: Any, exp: Any) -> Any:
    return base**exp


@written("builtins.divmod")
def _divmod(a: Any, b: Any, /) -> Any:
    return a // b, a % b


@builtin("builtins.len")
def _len(state: ReaderState, x: Object, /) -> Object:
    if method := state.special_method(x, "__len__"):
        return state.call(method, x)
    if isinstance(x, IteratorBox):
        state.dead_end("an iterator has no `len`; make it a `list`", TypeError)
    if lists.is_number(x) or not hasattr(state.type_of(x), "__len__"):
        state.dead_end(f"{state.describe(x)} has no `len`", TypeError)
    if operators.is_live(x) and not isinstance(x, range):
        state.host.writes.flush_if_seen(x)
        return state.outside.computed(len, x)
    return number(containers.length(state, iterated(state, x)))


@builtin("builtins.range")
def _range(state: ReaderState, first: Object, second: Object = None, step: Object = 1, /) -> Object:
    ends = (0, first) if second is None else (first, second)
    return containers.counted(
        state, *(state.integer(each, "a bound of `range`") for each in (*ends, step))
    )


@builtin("builtins.slice")
def _slice(state: ReaderState, /, *ends: Object) -> Object:
    if not 1 <= len(ends) <= 3:
        state.dead_end("`slice` takes one, two or three arguments", TypeError)
    return slice(*ends)


@builtin("builtins.zip")
def _zip(state: ReaderState, /, *given: Object, strict: Object = False) -> Object:
    sources = [source(state, each) for each in given]

    def items() -> Items:
        with state.store.watching(writes=True) as written:
            contents = [each.items() for each in sources]
        if written and len(contents) > 1:  # Python would interleave those effects
            state.fail(containers.HAS_EFFECTS)
        return _zipped(state, contents, state.known(strict, "`strict`"))

    return iterator(state, items, *sources)


def _zipped(state: ReaderState, contents: list[Items], strict: Object) -> Items:
    """Return the items of `zip`, given the items of each of its arguments."""
    lengths = [containers.length(state, each) for each in contents]
    for other in lengths[1:] if strict else ():
        state.same_size(lengths[0], other, "the arguments of `zip` differ in length")
    count = state.builder.fold("min", lengths or [ZERO])
    fixed = [len(each) for each in contents if isinstance(each, tuple)]
    if fixed and not isinstance(count, ir.Const):  # the items of a tuple may differ in kind
        count = ir.constant(min(fixed))
        for each in lengths:
            message = "an array given to `zip` is shorter than a tuple; cut the tuple to its length"
            state.builder.require(state.builder.apply("less_equal", count, each), message)
    rows = Rows(
        count, lambda index: tuple(containers.item_at(each, state, index) for each in contents)
    )
    return containers.unrolled(state, rows, "the length of a `zip`") if fixed else rows


@builtin("builtins.enumerate")
def _enumerate(state: ReaderState, iterable: Object, start: Object = 0) -> Object:
    inner, first = source(state, iterable), state.integer(start, "`start`")

    def pairs() -> Items:
        content = inner.items()

        def pair(index: Atom) -> Object:
            position = number(state.builder.apply("add", first, index))
            return position, containers.item_at(content, state, index)

        return _like(state, content, Rows(containers.length(state, content), pair))

    return iterator(state, pairs, inner)


@builtin("builtins.reversed")
def backwards(state: ReaderState, sequence: Object, /) -> Object:
    """Return an iterator over a sequence from its end, as `reversed` does."""
    if method := state.special_method(sequence, "__reversed__"):
        return state.call(method, sequence)
    if state.special_method(sequence, "__getitem__"):  # Python passes over its `__iter__`
        count = state.integer(state.call(len, sequence), "a length")
        sequence = Rows(count, partial(_item_of, state, sequence))
    inner, apply = source(state, sequence), state.builder.apply

    def from_the_end() -> Items:
        if isinstance(content := inner.items(), tuple):
            return content[::-1]
        last = apply("subtract", content.length, ONE)
        return Rows(content.length, lambda index: content.item(apply("subtract", last, index)))

    return iterator(state, from_the_end, inner)


def _item_of(state: ReaderState, sequence: Object, index: Atom) -> Object:
    return containers.get(state, sequence, number(index))


@builtin("builtins.iter")
def _iter(state: ReaderState, items: Object, /) -> Object:
    if hasattr(state.type_of(items), "__next__"):
        return items
    return state.new_iterator(source(state, items))


def _like(state: ReaderState, model: Items, rows: Rows) -> Items:
    """Return `rows` as a tuple if `model` is a tuple, and else as they are."""
    return containers.unrolled(state, rows, "a length") if isinstance(model, tuple) else rows


@written("builtins.map")
def _map(function: Any, /, *given: Any) -> Any:
    if len(given) == 1:
        return (function(item) for item in given[0])
    return (function(*items) for items in zip(*given, strict=False))


@builtin("builtins.sorted")
def _sorted(
    state: ReaderState, items: Object, /, *, key: Object = None, reverse: Object = False
) -> Object:
    copy = listed(state, items)
    content, descending = lists.items(state, copy), bool(state.known(reverse, "`reverse`"))
    if isinstance(content, tuple):
        keys = [each if key is None else state.call(key, each) for each in content]
        # Tuples with distinct constant first items, as from `dict.items()`, are sorted right here.
        heads: list[Any] = [each[0] if isinstance(each, tuple) and each else each for each in keys]
        if operators.is_known(tuple(heads)) and len(set(heads)) == len(heads):
            with contextlib.suppress(TypeError):
                order = sorted(range(len(heads)), key=heads.__getitem__, reverse=descending)
                return state.new_list(tuple(content[each] for each in order))
    return state.call(_sorted_by, copy, key, descending)


def _sorted_by(items: Any, key: Any, reverse: bool) -> Any:
    """Sort a list by keys that are numbers, and are known only at run time."""
    keys = np.array(items if key is None else [key(each) for each in items])
    if keys.ndim != 1:
        raise TypeError("`sorted` can only compare numbers; give it a `key`")
    assert not np.any(keys != keys), "Python's order is arbitrary with a NaN; use `np.sort`"
    return [items[each] for each in np.argsort(-keys if reverse else keys)]


@builtin("builtins.list list:copy")
def listed(state: ReaderState, items: Object = (), /) -> ListBox:
    """Return a new list of the items, as `list` does."""
    return containers.as_list(state, iterated(state, items))


@builtin("builtins.tuple")
def _tuple(state: ReaderState, items: Object = (), /) -> tuple[Object, ...]:
    return containers.unrolled(state, iterated(state, items), "the length of a tuple")


@builtin("builtins.dict dict:copy")
def _dict(state: ReaderState, source: Object = (), /, **more: Object) -> Object:
    if hasattr(state.type_of(source), "keys"):
        return state.new_dict({**containers.entries_of(state, source), **more})
    pairs = (containers.unpacked(state, each, 2, None) for each in _tuple(state, source))
    return state.new_dict(
        {**{containers.key_of(state, key): value for key, value in pairs}, **more}
    )


@builtin("builtins.isinstance")
def _isinstance(state: ReaderState, value: Object, kinds: Any, /) -> Object:
    try:
        if operators.is_known(value) and not isinstance(value, tuple | Symbolic):
            return state.outside.computed(isinstance, value, kinds)
        found = bool(
            state.outside.fixed("isinstance", issubclass, attributes.class_of(state, value), kinds)
        )
        if isinstance(value, Number) and issubclass(np.ndarray, kinds) != found:
            result_types.need_array(state, value)
        if isinstance(value, Number) and {issubclass(it, kinds) for it in (int, np.int64)} != {
            found
        }:
            doubts.rule_out(state, value.doubts)
        return found
    except TypeError as error:
        state.fail(f"this use of `isinstance` is not supported: {error}", TypeError)


@written("builtins.filter")
def _filter(function: Any, items: Any, /) -> Any:
    return (each for each in items if (each if function is None else function(each)))


@builtin("builtins.next")
def _next(state: ReaderState, items: Object, /, *default: Object) -> Object:
    if method := state.special_method(items, "__next__"):
        return state.call(_next_by, method, items, *default)
    if not hasattr(state.type_of(items), "__next__"):
        state.dead_end("`next` needs an iterator; make one with `iter`", TypeError)
    if not isinstance(items, IteratorBox):
        return state.host.run_or_refuse(next, (items, *default), {})
    found, at_once = _all_at_once(state, items)
    if not at_once:
        return state.call(_first_of, found, *default)
    content = iterated(state, found)
    if isinstance(content, tuple):
        rest: Items = content[1:]
    else:
        apply = state.builder.apply
        rest = Rows(
            apply("subtract", content.length, ONE), lambda at: content.item(apply("add", at, ONE))
        )
    state.store.write(items.cell, LazyItems(lambda: rest, repeatable=False))
    return state.call(_head_of, content, *default)


def _next_by(method: Any, items: Any, *default: Any) -> Any:
    if not default:
        return method(items)
    try:
        return method(items)
    except StopIteration:
        return default[0]


def _first_of(items: Any, *default: Any) -> Any:
    for item in items:
        return item
    return _head_of((), *default)


def _head_of(items: Any, *default: Any) -> Any:
    if len(items):
        return items[0]
    if not default:
        raise StopIteration("`next` has found no item; give it a default")
    return default[0]


@builtin("builtins.type")
def _type(state: ReaderState, value: Object, /) -> Object:
    result_types.need_array(state, value)
    doubts.rule_out(state, value.doubts if isinstance(value, Number) else doubts.NONE)
    return attributes.class_of(state, value)


def text(function: Any, state: ReaderState, /, *operands: Object) -> Object:
    """Return the text that a function such as `str` makes. That is put off unless constant."""
    if classes.is_constant(operands) and not state.host.holds(operands):
        if not any(isinstance(each, FunctionType) for each in operands):  # which shows its address
            with contextlib.suppress(TypeError, ValueError):
                return state.outside.fixed("text", function, *operands)
    host, may_change = state.host, state.host.keeps_order and not classes.is_immutable(operands)
    if may_change and operators.is_live(operands[0]) and host.is_at_top and host.can_run(operands):
        return Deferred(str, (host.later(function, operands),))
    return operators.deferred(state, function, operands)


for _function in (str, repr, format):
    define(f"builtins.{_function.__name__}", partial(text, _function))


define("builtins.int", partial(as_integer, ""))


@builtin("builtins.float")
def _float(state: ReaderState, x: Object, /) -> Object:
    if method := state.special_method(x, "__float__"):
        return state.call(method, x)
    if isinstance(x, Array) and x.shape and not x.lists:
        count = state.builder.count(x.shape)
        is_one = state.builder.apply("equal", count, ONE)
        if _FLOAT_TAKES_ONE_ELEMENT and state.known(number(is_one), "the size of this array"):
            return number(as_float(state, Number(only_element(state, x)), "float").atom)
    if issubclass(state.type_of(x), list | tuple | dict) or (isinstance(x, Array) and x.shape):
        state.dead_end(f"`float` needs one number, not {state.describe(x)}", TypeError)
    return number(as_float(state, x, "float").atom)


@builtin("builtins.bool")
def _bool(state: ReaderState, x: Object, /) -> Object:
    return number(state.truth(x))


@builtin("builtins.round")
def _round(state: ReaderState, x: Object, /, ndigits: Object = None) -> Object:
    require_method(state, x, "__round__")
    if ndigits is None:
        return as_integer("round", state, x)
    if state.scalar(x, "`round`").weak:
        state.fail("Python rounds to digits in decimal, which is not supported; use `np.round`")
    return state.call(np.round, x, ndigits)


@builtin("builtins.abs")
def _abs(state: ReaderState, x: Object, /) -> Object:
    if method := state.special_method(x, "__abs__"):
        return state.call(method, x)
    if issubclass(state.type_of(x), list | tuple | range):
        state.wrong("`abs` needs a number or an array", x)
    if not (given := state.numeric(x, "`abs`")).weak:
        return state.call(np.abs, x)
    return state.value_of(numbers.computed(state, "abs", [given], python=True))
