"""Models of `itertools`."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from chad.lang import ir, limits
from chad.lang.ir import Atom
from chad.lang.python.library import intrinsics
from chad.lang.python.values import containers, lists
from chad.lang.python.values.branches import choose
from chad.lang.python.values.objects import (
    Builtin,
    Items,
    Object,
    Rows,
    as_items,
    number,
)
from chad.lang.python.values.registry import builtin, define, written
from chad.lang.python.values.state import ReaderState

_FEW = 16  # tuples, which are written out
_ENDLESS = 1 << 60


@written("itertools.product")
def _product(*given: Any, repeat: int = 1) -> Any:
    pools = tuple([list(each) for each in given]) * repeat
    count = math.prod([len(each) for each in pools])
    return _lazily(count, lambda position: _digits(pools, position))


def _digits(pools: Any, position: Any) -> Any:
    """Return the tuple at this position in the product of the pools."""
    found: Any = ()
    for pool in pools[::-1]:
        found = (pool[position % max(len(pool), 1)], *found)
        position //= max(len(pool), 1)
    return found


def _selections(name: str, state: ReaderState, iterable: Object, r: Object) -> Object:
    """Model the function of this name, which gives tuples of `r` of the items."""
    pool = containers.as_list(state, containers.iterated(state, iterable))
    content = containers.iterated(state, pool)
    if r is None and name == "permutations":
        r = number(containers.length(state, content))
    if (size := state.known(r, f"`r` of `{name}`")) < 0:
        state.dead_end(f"`r` of `{name}` cannot be negative", ValueError)
    if not size or isinstance(content, tuple):
        # Numbers can be picked by a computed index, so many tuples of them need not be written out.
        items = content if isinstance(content, tuple) else ()
        most = _FEW if all(map(lists.is_number, items)) else limits.UNROLLED
        found = tuple(itertools.islice(getattr(itertools, name)(items, size), most + 1))
        if len(found) <= most:
            return containers.iterator(state, lambda: found)
    return state.call(_selected, name, pool, size)


for _name in ("combinations", "combinations_with_replacement"):
    define(f"itertools.{_name}", partial(_selections, _name))


@builtin("itertools.permutations")
def _permutations(state: ReaderState, iterable: Object, r: Object = None) -> Object:
    return _selections("permutations", state, iterable, r)


def _selected(name: str, pool: Any, r: int) -> Any:
    """List the positions of each tuple's items, by extending the shorter tuples in every way."""
    places = np.arange(len(pool))
    columns: Any = (places,)
    if r == 2 and name != "permutations":  # this one's size is known in advance
        columns = np.triu_indices(len(pool), int(name == "combinations"))
    for taken in intrinsics.counted(r)[len(columns) :]:
        last = columns[-1][:, None]
        if name == "permutations":
            allowed = np.all(np.stack([each[:, None] != places for each in columns]), 0)
        elif name == "combinations":  # leave room for the items that are still to come
            allowed = (last < places) & (places <= len(pool) - r + taken)
        else:
            allowed = last <= places
        rows, new = np.nonzero(allowed)
        columns = (*[each[rows] for each in columns], new)
    return _lazily(len(columns[0]), lambda k: tuple([pool[each[k]] for each in columns]))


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


@written("itertools.chain.from_iterable")
def _from_iterable(iterable: Any, /) -> Any:
    return (item for each in iterable for item in each)


@written("itertools.starmap")
def _starmap(function: Any, iterable: Any, /) -> Any:
    return (function(*each) for each in iterable)


@builtin("itertools.islice")
def _islice(state: ReaderState, iterable: Object, /, *ends: Object) -> Object:
    if not 1 <= len(ends) <= 3:
        state.dead_end("`islice` takes an iterable, and one to three integers", TypeError)
    part, problem = slice(*ends), "`islice` needs integers of at least 0, and a step of at least 1"
    for each, least in ((part.start, ir.ZERO), (part.stop, ir.ZERO), (part.step, ir.ONE)):
        if each is not None:
            if not lists.is_number(each) or state.numeric(each).atom.dtype.is_float:
                state.dead_end(problem, ValueError)
            holds = state.builder.apply("less_equal", least, state.integer(each, "this bound"))
            state.builder.require(holds, problem, raises=ValueError)
    inner, key = containers.source(state, iterable), state.call_chain
    if containers.is_lazy(state, inner, key):
        start, step = (
            0 if part.start is None else part.start,
            1 if part.step is None else part.step,
        )
        return state.call(_sliced_in_turn, state.new_iterator(inner), start, part.stop, step)

    def items() -> Items:
        content, _ = containers.looked_ahead(state, inner, key, may_stop=True)
        return as_items(containers.get(state, content, part))

    return containers.iterator(state, items, inner)


def _sliced_in_turn(items: Any, start: int, stop: int | None, step: int) -> Any:
    """Slice a generator that must not make one item more than CPython would take."""
    count = 0
    if stop is None or max(start, stop) > 0:
        for item in items:
            if count >= start and (count - start) % step == 0 and (stop is None or count < stop):
                yield item
            count += 1
            if stop is not None and count >= max(start, stop):
                break


@builtin("itertools.zip_longest")
def _zip_longest(state: ReaderState, /, *iterables: Object, fillvalue: Object = None) -> Object:
    sources, builder = [containers.source(state, each) for each in iterables], state.builder

    def item(content: Items, index: Atom) -> Object:
        inside = builder.apply("less", index, containers.length(state, content))
        if content == ():
            return fillvalue
        return choose(
            state,
            inside,
            lambda holds: containers.item_at(content, state, index) if holds else fillvalue,
        )

    def items() -> Items:
        with state.store.watching(writes=True) as changed:
            contents = [each.items() for each in sources]
        if changed and len(contents) > 1:  # Python would interleave those effects
            state.fail(containers.HAS_EFFECTS)
        lengths = [containers.length(state, each) for each in contents]
        for each in lengths if not lists.is_number(fillvalue) else ():
            state.fix_sources(each)  # so that each step knows whether it has an item or the filler
        count = builder.fold("max", [ir.ZERO, *lengths])
        rows = Rows(count, lambda index: tuple([item(each, index) for each in contents]))
        is_uniform = lists.is_number(fillvalue) and any(isinstance(it, Rows) for it in contents)
        return rows if is_uniform else containers.unrolled(state, rows, "the length of this zip")

    return containers.iterator(state, items, *sources)


@builtin("itertools.repeat")
def _repeat(state: ReaderState, object: Object, times: Object = ...) -> Object:
    if times is ...:
        return _endless(state, "repeat", lambda _: object)
    rows = Rows(state.builder.length(state.integer(times, "`times`")), lambda _: object)
    return containers.iterator(state, lambda: rows)


@builtin("itertools.count")
def _count(state: ReaderState, start: Object = 0, step: Object = 1) -> Object:
    if not (lists.is_number(start) and lists.is_number(step)):
        state.fail("`count` needs numbers", TypeError)
    if state.numeric(step).atom.dtype.is_float:
        return _endless(state, "count", lambda at: state.call(_after, start, step, number(at)))
    return _endless(state, "count", lambda at: state.call(_multiple, start, step, number(at)))


def _multiple(start: Any, step: Any, steps: Any) -> Any:
    return start + steps * step


def _after(start: Any, step: Any, steps: Any) -> Any:
    return start + steps * step if steps else start  # the step may be infinite


def _endless(state: ReaderState, name: str, item: Callable[[Atom], Object]) -> Object:
    """Return an iterator that never ends. It has a huge length, up to which no loop may count."""

    def checked(index: Atom) -> Object:
        for each in state.sources(index):
            if state.builder.ranges.constant_bound(each) > _ENDLESS >> 20:  # it may have a step
                state.fail(
                    f"this `{name}` has no end here; put it in a `zip` or an `islice`,"
                    " or loop over it with a `break`"
                )
        return item(index)

    return containers.iterator(state, lambda: Rows(ir.constant(_ENDLESS), checked))


def _on_demand(state: ReaderState, count: Object, item: Object) -> Object:
    """Return an iterator of `count` items, which calls `item(index)` for each as it is needed."""
    rows = Rows(state.integer(count, "a count"), lambda index: state.call(item, number(index)))
    return containers.iterator(state, lambda: rows)


_lazily: Any = Builtin("lazily", _on_demand)
