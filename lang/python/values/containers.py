"""Subscripts, operators and iteration for tuples, lists, dicts and ranges."""

from __future__ import annotations

from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable, Hashable
from functools import partial
from operator import contains, delitem, getitem, setitem
from types import EllipsisType
from typing import Any, NoReturn

import numpy as np

from chad.lang import ir, limits
from chad.lang.errors import CompileError, Error
from chad.lang.foreign import is_lookalike
from chad.lang.ir import Atom
from chad.lang.python.values import (
    classes,
    doubts,
    indexing,
    lists,
    lookalikes,
    result_types,
    trees,
    views,
)
from chad.lang.python.values.decisions import IterateLazily, StackList
from chad.lang.python.values.objects import (
    Array,
    Box,
    Cell,
    DeadEndError,
    DictBox,
    DictViewBox,
    Instance,
    Items,
    IteratorBox,
    LazyItems,
    ListBox,
    Number,
    Object,
    Poison,
    Rows,
    Symbolic,
    as_atom,
    number,
)
from chad.lang.python.values.state import ReaderState
from chad.lang.subclasses import behaves_as

HAS_EFFECTS = "this iterator changes a variable as it makes its items; make it a `list` first"


def length(state: ReaderState, content: Items) -> Atom:
    return (
        ir.constant(len(content))
        if isinstance(content, tuple)
        else state.builder.length(content.length)
    )


def iterator(state: ReaderState, items: Callable[[], Items], *of: LazyItems) -> Box:
    """Return an iterator over `items()`, which takes its items from the iterators `of`."""
    return state.new_iterator(LazyItems(items, all(each.repeatable for each in of)))


def source(state: ReaderState, value: Object) -> LazyItems:
    """Return the items of an iterable lazily. As `iter` does, this takes over an iterator."""
    if method := state.special_method(value, "__iter__"):
        if (found := state.call(method, value)) is not value:
            return source(state, found)
    if hasattr(state.type_of(value), "__next__") and not isinstance(value, IteratorBox):
        return _of_live_iterator(state, value)
    if not isinstance(value, IteratorBox | DictViewBox):
        if lists.is_number(value) or value is None:
            iterated(state, value)  # which raises, as `iter` does
        return LazyItems(lambda: iterated(state, value))
    items = state.store.lazy_items(value)
    if isinstance(value, IteratorBox):
        state.store.write(value.cell, Poison("this iterator has been used up; make it a `list`"))
    return items


def _of_live_iterator(state: ReaderState, value: Object) -> LazyItems:
    """Return the items of an iterator that CPython runs, or of an instance with `__next__`."""
    mark = Cell(None, serial=-1)

    def items() -> Items:
        if not state.host.can_run([value]):
            state.host.refuse("next", [value])
        if state.host.imports.is_lasting(value):  # taking too many items would be seen later
            state.store.put(mark, None)
        return state.host.items_of(value)

    def each(visit: Callable[[Object], object], stops: list[Cell]) -> None:
        for _ in range(limits.UNROLLED):
            if (item := state.call(next, value, classes.MISSING)) is classes.MISSING:
                return
            visit(item)
            for flag in stops:
                is_set = state.known(number(as_atom(flag.content)), "the end of this loop")
                state.store.put(flag, ir.constant(bool(is_set), ir.BOOL))
            if any(flag.content is ir.TRUE for flag in stops):
                return
        state.fail(f"this iterator has over {limits.UNROLLED:,} items; make them an array first")

    return LazyItems(items, repeatable=False, each=each)


def is_lazy(state: ReaderState, found: LazyItems, key: Hashable) -> bool:
    """Tell whether `looked_ahead` has found that a generator must make its items one at a time."""
    return bool(found.each) and IterateLazily(key) in state.decisions


def looked_ahead(
    state: ReaderState, found: LazyItems, key: Hashable, may_stop: bool
) -> tuple[Items, set[Cell]]:
    """Make all of an iterator's items at once, and return them with the cells that this wrote.

    Python makes each item only when it is needed. The difference shows if making one has an effect,
    or if it can fail and the consumer `may_stop` first. Then a generator is read again, lazily.
    """
    statements = state.builder.scope.statements
    start = len(statements)
    count, acts = len(state.looking_ahead), state.host.acts
    state.looking_ahead += [IterateLazily(key)] * bool(found.each and key)
    try:
        with state.store.watching(writes=True) as written:
            content = found.items()
    except limits.LimitError:
        raise
    except CompileError as error:
        is_certain = isinstance(error, DeadEndError)
        if found.each and key and (may_stop or state.handled or not is_certain):
            state.decisions.take(IterateLazily(key))
        raise
    finally:
        del state.looking_ahead[count:]
    if found.each and (written or (may_stop and any(it.can_fail for it in statements[start:]))):
        state.decisions.take(IterateLazily(key))
    if may_stop and (written or state.host.acts > acts):
        state.fail(HAS_EFFECTS)
    return content, written


def iterated(state: ReaderState, value: Object) -> Items:
    """Return all the items of an iterable."""
    value = state.host.forced(state.host.writes.resolved(value))
    lazy = isinstance(value, DictViewBox) or hasattr(state.type_of(value), "__next__")
    if lazy or state.special_method(value, "__iter__"):
        return source(state, value).items()
    if lists.is_number(value) or (isinstance(value, Array) and not value.shape):
        state.dead_end(f"this needs something to loop over, not {state.describe(value)}", TypeError)
    if isinstance(value, Array | ListBox):
        return lists.items(state, value)
    if isinstance(value, DictBox):
        return tuple(state.store.entries(value))
    if isinstance(value, range):
        return counted(
            state, ir.constant(value.start), ir.constant(value.stop), ir.constant(value.step)
        )
    if isinstance(value, Rows):
        return value
    if state.is_live_container(value):
        return state.host.items_of(value)
    if isinstance(value, tuple | str):
        return tuple(value)
    if method := state.special_method(value, "__len__"):  # with `__getitem__`, that is a sequence
        count = state.integer(state.call(method, value), "a length")
        return Rows(count, lambda index: get(state, value, number(index)))
    state.wrong("this needs something to loop over", value)


def counted(state: ReaderState, start: Atom, stop: Atom, step: Atom) -> Rows:
    """Return the items of `range(start, stop, step)`."""
    apply = state.builder.apply
    state.builder.require(
        apply("not_equal", step, ir.ZERO), "the step of a `range` cannot be zero", raises=ValueError
    )
    sign = apply("sign", step)
    distance = apply("multiply", sign, apply("subtract", stop, start))
    size = apply("abs", step)
    count = apply("floor_divide", apply("add", distance, apply("subtract", size, ir.ONE)), size)
    return Rows(count, lambda index: number(apply("add", start, apply("multiply", step, index))))


def item_at(content: Items, state: ReaderState, index: Atom) -> Object:
    """Return the item at an index. If that is computed, a tuple's items must all be alike."""
    if isinstance(content, Rows):
        return content.item(index)
    if isinstance(index, ir.Const):
        return content[index.value]
    shapes = {
        tuple(
            each.leaf.atom.shape
            for each in trees.opened(trees.snapshot(state, item)).nodes()
            if each.leaf
        )
        for item in content
    }
    try:
        if len(shapes) == 1:
            return lists.Table.of(state, content).rows(state).item(index)
        state.fix_sources(index)
        state.fail("the items differ in size or kind, so their index must be known while compiling")
    except (DeadEndError, limits.LimitError):
        raise
    except CompileError:
        if not state.host.is_at_top or (position := state.host.decided(index)) is None:
            raise
    return item_at(content, state, _position(state, content, position))


def unrolled(state: ReaderState, content: Items, what: str) -> tuple[Object, ...]:
    """Return the items as a tuple, so their number must be known. `what` names it in an error."""
    if isinstance(content, tuple):
        return content
    count = state.known(Number(content.length), what)
    if count > limits.UNROLLED:
        state.fail(f"{what} is over {limits.UNROLLED}, which is too long to write out")
    return tuple(content.item(ir.constant(each)) for each in range(count))


def unpacked(state: ReaderState, value: Object, count: int, star: int | None) -> list[Object]:
    """Return the values for `count` targets of an assignment, with `*rest` at position `star`."""
    content = iterated(state, value)
    if isinstance(content, Rows) and star is None:
        state.same_size(
            content.length, ir.constant(count), "the number of items to unpack is wrong"
        )
        return [content.item(ir.constant(each)) for each in range(count)]
    found = list(unrolled(state, content, "the number of items to unpack"))
    if star is not None and len(found) >= count - 1:
        end = star + len(found) - count + 1
        found[star:end] = [state.new_list(tuple(found[star:end]))]
    if len(found) != count:
        state.dead_end(f"cannot unpack {len(found)} items into {count}", ValueError)
    return found


def key_of(state: ReaderState, key: Object) -> Object:
    """Return a dict's key as a live Python value. It must be known while compiling."""
    if isinstance(key, tuple):
        return tuple(key_of(state, each) for each in key)
    if isinstance(key, Number) and key.atom.dtype.is_float:
        state.fail("a computed float cannot be a key")
    if isinstance(key, Instance) and state.member(key.kind, "__hash__") is object.__hash__:
        return key
    if isinstance(key, Number | Array | Box):
        return state.known(key, "a key")
    return state.host.pinned(state.host.forced(key))


def _fixed_slice(state: ReaderState, key: slice) -> slice:
    ends = (key.start, key.stop, key.step)
    return slice(
        *(each if each is None else state.known(each, "a slice of a tuple") for each in ends)
    )


def _position(state: ReaderState, content: Items, key: Object) -> Atom:
    builder, size = state.builder, length(state, content)
    index = views.wrapped(state, state.integer(key, "an index"), size)
    if (
        isinstance(index, ir.Const)
        and isinstance(size, ir.Const)
        and not 0 <= index.value < size.value
    ):
        state.dead_end(f"index out of bounds: {key} among {size.value} items", IndexError)
    if isinstance(content, Rows) and content.array is None:
        builder.require(builder.is_within(index, size), "index out of bounds", raises=IndexError)
    return index


def is_opaque(value: Object) -> bool:
    """Tell whether a value is a live dict or list, of a class that has operations of its own."""
    return isinstance(value, dict | list | set | frozenset | deque)


def entries_of(state: ReaderState, value: Object) -> dict[Any, Object]:
    """Return the entries of any mapping, as `**` and `dict` take them."""
    if classes.member(state.type_of(value), "__iter__") is dict.__iter__:
        value = state.unwrapped(value)  # CPython then passes over a subclass's own `__getitem__`
    if isinstance(value, DictBox):
        return dict(state.store.entries(value))
    if not hasattr(state.type_of(value), "keys"):
        state.wrong("this needs a dict", value)
    is_live_dict = isinstance(value, dict) and type(value).__iter__ is dict.__iter__
    keys = value if is_live_dict else state.call(state.call(getattr, value, "keys"))
    listed = unrolled(state, iterated(state, keys), "the number of keys")
    return {key_of(state, each): get(state, value, each) for each in listed}


def _of_live(state: ReaderState, owner: Object, key: Object) -> Object:
    """Return an item of a live object."""
    host = state.host
    if type(owner) in (list, dict, OrderedDict, Counter, str):  # which only look
        if isinstance(key, slice):
            key = _fixed_slice(state, key)
        elif isinstance(key, Symbolic | tuple):  # any other may differ from call to call
            key = key_of(state, key)
        if isinstance(key, slice) and isinstance(owner, list):
            return get(state, as_list(state, iterated(state, owner)), key)
        host.writes.flush_if_seen(owner)
        try:
            return state.outside.computed(getitem, owner, key)
        except (LookupError, TypeError) as error:
            if isinstance(error, Error):
                raise
            if isinstance(error, KeyError):
                _lacks_key(state, key)
            state.dead_end(f"{state.describe(owner)} has no item {key!r}", type(error))
    if isinstance(owner, defaultdict):
        if state.is_true(state.outside.computed(contains, owner, key_of(state, key))):
            return state.outside.computed(getitem, owner, key_of(state, key))
    if isinstance(owner, dict | list | tuple | deque):
        adds = isinstance(owner, defaultdict)
        return host.run_or_refuse(_item_or_default if adds else getitem, (owner, key), {}, True)
    return lookalikes.applied(state, getitem, (owner, key), partial(get, state))


def _lacks_key(state: ReaderState, key: Object) -> NoReturn:
    error = DeadEndError(f"this dict has no key {key!r}", state.builder.location, KeyError)
    error.exception = state.new_box(KeyError, {"args": (key,)})
    raise error


def _item_or_default(owner: Any, key: Any) -> Any:
    """Index a `defaultdict`. Unlike `getitem`, this is not taken to be pure."""
    return owner[key]


def get(state: ReaderState, owner: Object, key: Object) -> Object:
    """Return `owner[key]`."""
    owner = state.host.forced(owner)
    if method := state.special_method(owner, "__getitem__"):
        return state.call(method, owner, key)
    if isinstance(owner, DictBox):
        entries, key = state.store.entries(owner), key_of(state, key)
        if key not in entries and owner.subclass and issubclass(owner.subclass, defaultdict):
            state.store.about_to_change(owner.cell)
            state.fail(f"this `defaultdict` has no key {key!r} yet; add it before the call")
        return entries[key] if key in entries else _lacks_key(state, key)
    if isinstance(owner, Box) and (last := owner.cell.last) and type(key) is int and key == -1:
        held = last.content
        if state.store.loops and not (isinstance(held, Poison) and not held.decision):
            return state.store.read(last)
    if isinstance(owner, Array) and not (owner.lists and isinstance(key, slice)):
        found = indexing.read(state, indexing.place(state, owner, key))
        return doubts.given(state, found, doubts.for_item(owner, found))
    result_types.need_array(state, owner)
    if isinstance(owner, Number | np.generic) and not state.numeric(owner).weak:
        if isinstance(key, tuple | EllipsisType | None):
            return get(state, state.new_array(state.numeric(owner).atom), key)
        state.dead_end("a number has no items", IndexError)
    if lists.is_number(owner):
        state.dead_end("a number has no items", TypeError)
    is_live = not isinstance(owner, Symbolic | range | tuple | None)
    if isinstance(owner, list) and isinstance(key, Number) and behaves_as(type(owner), list):
        owner, is_live = state.new_list(iterated(state, owner)), False
    if is_live or (isinstance(owner, tuple) and state.is_live_container(owner)):
        return _of_live(state, owner, key)
    if isinstance(key, str):
        state.dead_end(f"{state.describe(owner)} cannot be indexed by a string", TypeError)
    if not (isinstance(owner, tuple | range | Rows) or lists.is_list(owner)):
        state.wrong("only arrays, lists, tuples and dicts have items", owner)
    content = iterated(state, owner)
    if not isinstance(key, slice):
        return item_at(content, state, _position(state, content, key))
    if isinstance(content, tuple):
        part: Items = content[_fixed_slice(state, key)]
    else:
        start, step, count = views.span(state, key, content.length)
        apply, item = state.builder.apply, content.item
        part = Rows(count, lambda index: item(apply("add", start, apply("multiply", step, index))))
    return as_list(state, part) if lists.is_list(owner) else part


def as_list(state: ReaderState, content: Items) -> ListBox:
    """Return a new list of the items as they are now."""
    if isinstance(content, Rows):
        short = isinstance(content.length, ir.Const) and content.length.value <= 16
        content = (
            unrolled(state, content, "") if short else lists.Table.of(state, content).rows(state)
        )
    return state.new_list(content)


def array_under(state: ReaderState, owner: Object, key: Object) -> Array | None:
    """Return the array that `owner[key] = ...` writes to, or None if it writes to none."""
    if isinstance(owner, ListBox) and not isinstance(key, slice):
        content = state.store.readable(state.store.peek(owner.cell))
        if (
            isinstance(content, tuple)
            and isinstance(key, Number)
            and not isinstance(key.atom, ir.Const)
        ):
            if StackList(owner.cell.key) not in state.decisions and all(
                map(lists.is_number, content)
            ):
                state.decisions.take(StackList(owner.cell.key))
        if isinstance(content, Rows):
            state.store.read(owner.cell)
            if content.array is None or len(content.array.shape) > 1:
                return None  # to replace a row is not to write to it
            state.store.about_to_change(owner.cell)
            owner = content.array
    if isinstance(owner, Array) and owner.lists and len(owner.shape) > 1:
        state.fail("a row of this list cannot be replaced; assign to its items, or use an array")
    return owner if isinstance(owner, Array) else None


def forget_last(state: ReaderState, owner: Object) -> None:
    """Note that the last item of a list may have changed. See `Cell.last`."""
    if isinstance(owner, Box) and (last := owner.cell.last):
        if not isinstance(last.content, Poison) or last.content.decision:
            state.store.overwrite(last, Poison())


def put(state: ReaderState, owner: Object, key: Object, value: Object) -> None:
    """Do `owner[key] = value`."""
    result_types.need_array(state, owner)
    if method := state.special_method(owner, "__setitem__"):
        state.call(method, owner, key, value)
    elif array := array_under(state, owner, key):
        with state.unsure_of_none():
            indexing.write(state, indexing.place(state, array, key), value)
        forget_last(state, owner)
    elif isinstance(owner, DictBox):
        state.store.write(owner.cell, {**state.store.entries(owner), key_of(state, key): value})
    elif isinstance(owner, ListBox):
        content = list(unrolled(state, lists.items(state, owner), "the length of this list"))
        if isinstance(key, slice):
            content[_fixed_slice(state, key)] = unrolled(
                state, iterated(state, value), "the length of this slice"
            )
        else:
            content[state.known(Number(_position(state, tuple(content), key)), "this index")] = (
                value
            )
        lists.replace_items(state, owner, tuple(content))
    elif lists.is_number(owner) or isinstance(owner, tuple | str):
        state.dead_end(f"{state.describe(owner)} cannot have an item assigned to it", TypeError)
    elif isinstance(owner, Symbolic | None):
        state.wrong("only arrays, lists and dicts can be assigned to", owner)
    elif isinstance(owner, list | dict) and not (
        isinstance(key, slice) or can_go_as_it_is(state, value)
    ):
        state.host.writes.store_in(owner, "__setitem__", (key, value))
    elif is_lookalike(owner) and not state.host.can_run([key, value]):
        if (found := lookalikes.stand_in_for(state, owner)) is owner:
            state.wrong("this needs an array", owner)
        put(state, found, key, value)
    else:
        state.host.run_or_refuse(setitem, (owner, key, value), {}, may_withhold=True)


def can_go_as_it_is(state: ReaderState, value: Object) -> bool:
    """Tell whether a value can go into a live container as it is. Any other is withheld."""
    return not isinstance(value, Array | Box) and state.host.can_run([value])


def delete(state: ReaderState, owner: Object, key: Object) -> None:
    """Do `del owner[key]`."""
    if isinstance(owner, DictBox):
        get(state, owner, key)
        entries = dict(state.store.entries(owner))
        del entries[key_of(state, key)]
        state.store.write(owner.cell, entries)
    elif isinstance(owner, ListBox):
        content = list(unrolled(state, lists.items(state, owner), "the length of this list"))
        if isinstance(key, slice):
            del content[_fixed_slice(state, key)]
        else:
            del content[state.known(Number(_position(state, tuple(content), key)), "this index")]
        lists.replace_items(state, owner, tuple(content))
    elif method := state.special_method(owner, "__delitem__"):
        state.call(method, owner, key)
    elif isinstance(owner, Symbolic | None):
        state.wrong("only a whole list or a dict can lose an item", owner)
    else:
        state.host.run_or_refuse(delitem, (owner, key), {}, may_withhold=True)
