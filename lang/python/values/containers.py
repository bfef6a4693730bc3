"""Subscripts, operators and iteration for tuples, lists, dicts and ranges."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from operator import getitem

import numpy as np

from chad.lang import ir, limits
from chad.lang.ir import Atom
from chad.lang.python.values import classes, doubts, indexing, lists, result_types, trees
from chad.lang.python.values.lists import Items
from chad.lang.python.values.objects import (
    Array,
    Box,
    Cell,
    DeadEndError,
    DictView,
    Iterator,
    Number,
    Object,
    Poison,
    Rows,
    Source,
    number,
)
from chad.lang.python.values.state import Run

HAS_EFFECTS = "this iterator changes a variable as it makes its items; make it a `list` first"


def length(run: Run, content: Items) -> Atom:
    return (
        ir.constant(len(content))
        if isinstance(content, tuple)
        else run.builder.length(content.length)
    )


def iterator(run: Run, items: Callable[[], Items], *of: Source) -> Box:
    return run.new_box(Iterator, Source(items, all(each.repeatable for each in of)))


def source(run: Run, value: Object) -> Source:
    """As `iter` does, it takes over an iterator and reads no item yet."""
    if method := run.special_method(value, "__iter__"):
        return source(run, run.call(method, value))
    if not (isinstance(value, Box) and value.kind in (Iterator, DictView)):
        return Source(lambda: iterated(run, value))
    found: Source = run.store.read(value.cell)
    if value.kind is Iterator:
        run.store.write(value.cell, Poison("this iterator has been used up; make it a `list`"))
    return found


def is_lazy(run: Run, found: Source, key: Hashable) -> bool:
    """Tell whether `looked_ahead` has found that a generator must make its items one at a time."""
    return bool(found.each) and (key, "lazily") in run.choices


def looked_ahead(run: Run, found: Source, key: Hashable, may_stop: bool) -> tuple[Items, set[Cell]]:
    """Make all of an iterator's items at once, and return them with the cells that this wrote.

    Python makes each item only when it is needed. The difference shows if making one has an effect,
    or if it can fail and the consumer `may_stop` first. Then a generator is read again, lazily.
    """
    statements = run.builder.scope.statements
    start = len(statements)
    try:
        with run.store.watching(writes=True) as written:
            content = found.items()
    except DeadEndError:
        if found.each and may_stop:
            run.store.choose((key, "lazily"))
        raise
    if found.each and (written or (may_stop and any(it.can_fail for it in statements[start:]))):
        run.store.choose((key, "lazily"))
    if written and may_stop:
        run.fail(HAS_EFFECTS)
    return content, written


def iterated(run: Run, value: Object) -> Items:
    lazy = isinstance(value, Box) and value.kind in (Iterator, DictView)
    if lazy or run.special_method(value, "__iter__"):
        return source(run, value).items()
    if isinstance(value, Array) or lists.is_list(value):
        return lists.items(run, value)
    if isinstance(value, Box) and value.kind is dict:
        return tuple(run.store.read(value.cell))
    if isinstance(value, range):
        return counted(
            run, ir.constant(value.start), ir.constant(value.stop), ir.constant(value.step)
        )
    if isinstance(value, Rows):
        return value
    if isinstance(value, tuple | str):
        return tuple(value)
    run.wrong("this needs something to loop over", value)


def counted(run: Run, start: Atom, stop: Atom, step: Atom) -> Rows:
    apply = run.builder.apply
    run.builder.require(
        apply("not_equal", step, ir.ZERO), "the step of a `range` cannot be zero", raises=ValueError
    )
    sign = apply("sign", step)
    distance = apply("multiply", sign, apply("subtract", stop, start))
    size = apply("abs", step)
    count = apply("floor_divide", apply("add", distance, apply("subtract", size, ir.ONE)), size)
    return Rows(count, lambda index: number(apply("add", start, apply("multiply", step, index))))


def item_at(content: Items, run: Run, index: Atom) -> Object:
    """Of a tuple whose items are alike, any one."""
    if isinstance(content, Rows):
        return content.item(index)
    if isinstance(index, ir.Const):
        return content[index.value]
    shapes = {
        tuple(
            each.leaf.atom.shape
            for each in trees.opened(trees.freeze(run, item)).nodes()
            if each.leaf
        )
        for item in content
    }
    if len(shapes) != 1:
        run.freeze_sources(index)
        run.fail("the items differ in size or kind, so their index must be known while compiling")
    return lists.Table.of(run, content).rows(run).item(index)


def unrolled(run: Run, content: Items, what: str) -> tuple[Object, ...]:
    if isinstance(content, tuple):
        return content
    count = run.known(Number(content.length), what)
    if count > limits.UNROLLED:
        run.fail(f"{what} is over {limits.UNROLLED}, which is too long to write out")
    return tuple(content.item(ir.constant(each)) for each in range(count))


def unpacked(run: Run, value: Object, count: int, star: int | None) -> list[Object]:
    content = iterated(run, value)
    if isinstance(content, Rows) and star is None:
        run.same_size(content.length, ir.constant(count), "the number of items to unpack is wrong")
        return [content.item(ir.constant(each)) for each in range(count)]
    found = list(unrolled(run, content, "the number of items to unpack"))
    if star is not None and len(found) >= count - 1:
        end = star + len(found) - count + 1
        found[star:end] = [run.new_box(list, tuple(found[star:end]))]
    if len(found) != count:
        run.dead_end(f"cannot unpack {len(found)} items into {count}", ValueError)
    return found


def key_of(run: Run, key: Object) -> Object:
    if isinstance(key, tuple):
        return tuple(key_of(run, each) for each in key)
    return run.known(key, "a key") if isinstance(key, Number | Array | Box) else key


def text_part(run: Run, value: Object) -> Object:
    """Return a value that goes into a string. It must be known while compiling."""
    if isinstance(value, tuple):
        return tuple(text_part(run, each) for each in value)
    if isinstance(value, Number) and value.atom.dtype is ir.BOOL:
        run.fail("a computed bool cannot go into a string; use `if`")
    if not classes.is_immutable(value := key_of(run, value)) or callable(value):
        run.wrong("only numbers and strings can go into a string", value)
    return value


def _fixed_slice(run: Run, key: slice) -> slice:
    ends = (key.start, key.stop, key.step)
    return slice(
        *(each if each is None else run.known(each, "a slice of a tuple") for each in ends)
    )


def _position(run: Run, content: Items, key: Object) -> Atom:
    builder, size = run.builder, length(run, content)
    index = indexing.wrapped(run, run.integer(key, "an index"), size)
    if (
        isinstance(index, ir.Const)
        and isinstance(size, ir.Const)
        and not 0 <= index.value < size.value
    ):
        run.dead_end(f"index out of bounds: {key} among {size.value} items", IndexError)
    if isinstance(content, Rows) and content.array is None:
        builder.require(builder.is_within(index, size), "index out of bounds", raises=IndexError)
    return index


def is_opaque(value: Object) -> bool:
    """Tell whether a value is a live dict or list, of a class that has operations of its own."""
    return isinstance(value, dict | list)


def get(run: Run, owner: Object, key: Object) -> Object:
    if method := run.special_method(owner, "__getitem__"):
        return run.call(method, owner, key)
    if owner is np.r_ or owner is np.c_:
        pieces = key if isinstance(key, tuple) else (key,)
        if owner is np.c_:
            return run.call(np.column_stack, pieces)
        return run.call(np.concatenate, tuple(run.call(np.atleast_1d, each) for each in pieces))
    if isinstance(owner, Box) and owner.kind is dict:
        entries, key = run.store.read(owner.cell), key_of(run, key)
        return (
            entries[key]
            if key in entries
            else run.dead_end(f"this dict has no key {key!r}", KeyError)
        )
    if isinstance(owner, Box) and (last := owner.cell.last) and type(key) is int and key == -1:
        held = last.content
        if run.store.loops and not (isinstance(held, Poison) and not held.choice):
            return run.store.read(last)
    if isinstance(owner, Array) and not (owner.lists and isinstance(key, slice)):
        found = indexing.read(run, indexing.place(run, owner, key))
        return doubts.given(run, found, doubts.for_item(owner, found))
    result_types.need_array(run, owner)
    if isinstance(owner, str) or is_opaque(owner):
        key = _fixed_slice(run, key) if isinstance(key, slice) else key_of(run, key)
        try:
            return owner[key] if type(owner) is str else run.outside.computed(getitem, owner, key)
        except (LookupError, TypeError) as error:
            run.dead_end(f"{run.describe(owner)} has no item {key!r}", type(error))
    if not (isinstance(owner, tuple | range | Rows) or lists.is_list(owner)):
        run.wrong("only arrays, lists, tuples and dicts have items", owner)
    content = iterated(run, owner)
    if not isinstance(key, slice):
        return item_at(content, run, _position(run, content, key))
    if isinstance(content, tuple):
        part: Items = content[_fixed_slice(run, key)]
    else:
        start, step, count = indexing.span(run, key, content.length)
        apply, item = run.builder.apply, content.item
        part = Rows(count, lambda index: item(apply("add", start, apply("multiply", step, index))))
    return as_list(run, part) if lists.is_list(owner) else part


def as_list(run: Run, content: Items) -> Box:
    """A new list, of the items as they are now."""
    if isinstance(content, Rows):
        short = isinstance(content.length, ir.Const) and content.length.value <= 16
        content = unrolled(run, content, "") if short else lists.Table.of(run, content).rows(run)
    return run.new_box(list, content)


def array_under(run: Run, owner: Object, key: Object) -> Array | None:
    """The array that an assignment to this item writes to, if it is one."""
    if isinstance(owner, Box) and owner.kind is list and not isinstance(key, slice):
        content = run.store.sound(run.store.peek(owner.cell))
        if (
            isinstance(content, tuple)
            and isinstance(key, Number)
            and not isinstance(key.atom, ir.Const)
        ):
            if (owner.cell.key, "stacked") not in run.choices and all(
                map(lists.is_number, content)
            ):
                run.store.choose((owner.cell.key, "stacked"))
        if isinstance(content, Rows):
            content = run.store.read(owner.cell)
            if content.array is None or len(content.array.shape) > 1:
                return None  # to replace a row is not to write to it
            run.store.about_to_change(owner.cell)
            owner = content.array
    if isinstance(owner, Array) and owner.lists and len(owner.shape) > 1:
        run.fail("a row of this list cannot be replaced; assign to its items, or use an array")
    return owner if isinstance(owner, Array) else None


def forget_last(run: Run, owner: Object) -> None:
    if isinstance(owner, Box) and (last := owner.cell.last):
        if not isinstance(last.content, Poison) or last.content.choice:
            run.store.overwrite(last, Poison())


def put(run: Run, owner: Object, key: Object, value: Object) -> None:
    result_types.need_array(run, owner)
    if method := run.special_method(owner, "__setitem__"):
        run.call(method, owner, key, value)
    elif array := array_under(run, owner, key):
        indexing.write(run, indexing.place(run, array, key), value)
        forget_last(run, owner)
    elif isinstance(owner, Box) and owner.kind is dict:
        run.store.write(owner.cell, {**run.store.read(owner.cell), key_of(run, key): value})
    elif isinstance(owner, Box) and owner.kind is list:
        content = list(unrolled(run, lists.items(run, owner), "the length of this list"))
        if isinstance(key, slice):
            content[_fixed_slice(run, key)] = unrolled(
                run, iterated(run, value), "the length of this slice"
            )
        else:
            content[run.known(Number(_position(run, tuple(content), key)), "this index")] = value
        lists.replace_items(run, owner, tuple(content))
    else:
        run.wrong("only arrays, lists and dicts can be assigned to", owner)


def delete(run: Run, owner: Object, key: Object) -> None:
    if isinstance(owner, Box) and owner.kind is dict:
        get(run, owner, key)
        entries = dict(run.store.read(owner.cell))
        del entries[key_of(run, key)]
        run.store.write(owner.cell, entries)
    elif isinstance(owner, Box) and owner.kind is list:
        content = list(unrolled(run, lists.items(run, owner), "the length of this list"))
        if isinstance(key, slice):
            del content[_fixed_slice(run, key)]
        else:
            del content[run.known(Number(_position(run, tuple(content), key)), "this index")]
        lists.replace_items(run, owner, tuple(content))
    else:
        run.wrong("only a whole list or a dict can lose an item", owner)
