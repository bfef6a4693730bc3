"""Operations on lists. One of known length is a tuple of values, and any other is arrays."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from typing import TypeGuard

import numpy as np

from chad.lang import ir
from chad.lang.arrays import notation
from chad.lang.arrays.library import BUILTINS
from chad.lang.arrays.values import Tensor, Value, atoms, tuple_of
from chad.lang.frozen import frozen
from chad.lang.ir import I64, Atom
from chad.lang.python.values import doubts, trees, views
from chad.lang.python.values.objects import (
    UNBOUND,
    Array,
    Box,
    Cell,
    Items,
    ListBox,
    Number,
    Object,
    Poison,
    Rows,
    as_items,
    is_conditional_item,
    is_optional,
)
from chad.lang.python.values.state import ReaderState

_UNLIKE = "the items of this list are not alike, so its length must be known while compiling"
_SHARING = "the items of this list may be the same array; make it of `.copy()`s"


def is_list(value: Object) -> TypeGuard[ListBox | Array]:
    return isinstance(value, ListBox) or (isinstance(value, Array) and value.lists > 0)


def items(state: ReaderState, value: ListBox | Array) -> Items:
    if isinstance(value, Array):
        return views.rows_of(state, value)
    return _settled(state, state.store.items(value))


def _settled(state: ReaderState, content: Items) -> Items:
    if isinstance(content, tuple) and any(map(is_optional, content)):
        return Table.of(state, content).rows(state)
    return content


def builtin(state: ReaderState, name: str, *given: Atom, **options: Atom) -> Atom:
    """Call a function of the .ad library, such as `concat`."""
    function = BUILTINS[name]
    keywords: dict[str, Value] = {label: Tensor(each) for label, each in options.items()}
    return atoms(function.call(state.context, [*map(Tensor, given)], keywords))[0]  # type: ignore[union-attr]


def positions(state: ReaderState, mask: Atom) -> Atom:
    """Return the positions at which a vector of bools is true."""
    builder = state.builder
    count = builder.total(mask.shape, lambda at: builder.cast(builder.index(mask, at), I64))
    # `simplify/selections.py` and native code know this form, and neither needs to sort.
    keys = builder.array(
        mask.shape,
        lambda at: builder.cast(builder.apply("logical_not", builder.index(mask, at)), I64),
    )
    order = builder.sweep("argsort", keys)
    return state.build([count], lambda at: builder.index(order, at))


def _snapshot(state: ReaderState, item: Object) -> trees.Tree:
    """Return the tree of an item, in which a list of numbers, or of such lists, is an array."""
    depth, inner, cells = 0, item, frozenset[Cell]()
    while isinstance(inner, ListBox):
        content = items(state, inner)
        if isinstance(content, Rows) and content.array:
            inner = content.array
        elif isinstance(content, tuple) and content:
            depth, inner = depth + 1, content[0]
        else:
            break
    tree = trees.snapshot(state, inner)
    if inner is item or not tree.leaf:
        return tree if inner is item else trees.snapshot(state, item)
    cells = trees.snapshot(state, item).all_cells()
    depth += inner.lists if isinstance(inner, Array) else 0
    whole = state.new_array(state.numeric(item).atom, depth, tree.leaf.weak)
    return replace(trees.snapshot(state, whole), cells=cells)


@frozen
class Table:
    """A list of items of one form, stored as an array for each leaf of that form.

    `present` says which items are there, if some were appended on a condition.
    """

    form: trees.Tree
    columns: Sequence[Atom]
    cells: frozenset[Cell]  # that the items may be
    present: Atom | None = None

    @classmethod
    def of(cls, state: ReaderState, content: Items) -> Table:
        if isinstance(content, Rows):
            return cls._of_rows(state, content)
        there = [each for each in content if each is not UNBOUND]
        flags = [each.present if is_conditional_item(each) else ir.TRUE for each in there]
        snapshot = [
            _snapshot(state, each.value if is_conditional_item(each) else each) for each in there
        ]
        form = _common(state, [trees.opened(each) for each in snapshot])
        rows = [trees.leaves(state, form, each) for each in snapshot]
        columns = [state.stack(column) for column in zip(*rows, strict=True)]
        present = None if set(flags) == {ir.TRUE} else state.stack(flags)
        return cls(
            form, columns, frozenset().union(*(each.all_cells() for each in snapshot)), present
        )

    @classmethod
    def _of_rows(cls, state: ReaderState, rows: Rows) -> Table:
        forms: list[trees.Tree] = []

        def element(index: Atom) -> Value:
            forms.append(trees.opened(snapshot := _snapshot(state, rows.item(index))))
            return tuple_of([*map(Tensor, trees.leaves(state, forms[0], snapshot))])

        columns = atoms(notation.build_axis(state.context, rows.length, element))
        return cls(forms[0], columns, forms[0].all_cells())

    def compacted(self, state: ReaderState) -> Table:
        """Return the table without the items that are not there."""
        if self.present is None:
            return self
        order = Tensor(positions(state, self.present))
        columns = [
            atoms(notation.read(state.context, Tensor(each), [order]))[0] for each in self.columns
        ]
        return replace(self, columns=columns, present=None)

    def rows(self, state: ReaderState) -> Rows:
        """Return the items, each of which is read from the arrays when it is needed."""
        columns, form = self.compacted(state).columns, self.form
        if form.leaf:
            lists = 1 + form.lists
            array = state.new_array(columns[0], lists, form.leaf.weak)
            array.cell.links.update((each, each.content) for each in self.cells)
            array.cell.doubts = doubts.about(columns[0], doubts.values_of([form.leaf]))
            array.cell.locked = _SHARING * bool(self.cells)
            return views.rows_of(state, array)
        watcher = Cell(None, links={each: each.content for each in self.cells})

        def item(index: Atom) -> Object:
            state.store.readable(state.store.peek(watcher))
            unflattener = trees.Unflattener(
                state, (state.builder.index(each, [index]) for each in columns).__next__, 0
            )
            value = unflattener.value(form)
            for cell in unflattener.cells:
                cell.links.update(watcher.links)
                cell.locked = "an item of a list of tuples cannot be changed; take a `.copy()`"
            return value

        if not columns:
            state.fail("a list whose length is not known while compiling must hold numbers")
        return Rows(columns[0].shape[0], item)


def _common(state: ReaderState, forms: Sequence[trees.Tree]) -> trees.Tree:
    try:
        return reduce(lambda a, b: trees.common(a, b, Poison(_UNLIKE)), forms, forms[0])
    except trees.MismatchError as mismatch:
        state.store.readable(mismatch.poison)
        raise


class Appended:
    """What one iteration of a loop appends to a list."""

    def __init__(self, state: ReaderState, content: Object) -> None:
        content = as_items(state.store.readable(content))
        self._state, self._table = state, Table.of(state, content or (0.0,))
        present = self._table.present if content else state.builder.fill([ir.ONE], ir.FALSE)
        self.atoms = [*self._table.columns, *([present] if present else [])]
        self._is_one = isinstance(content, tuple) and len(content) <= 1
        if self._is_one:
            self.atoms = [state.builder.index(each, [ir.ZERO]) for each in self.atoms]

    def stacked(self, found: list[Atom]) -> Table:
        """Return the table for all iterations, given the loop's results for `atoms`."""
        builder, count = self._state.builder, len(self._table.columns)
        if not self._is_one:
            found = [
                builder.reshape(each, [builder.count(each.shape[:2]), *each.shape[2:]])
                for each in found
            ]
        return replace(
            self._table, columns=found[:count], present=found[count] if found[count:] else None
        )


def joined(state: ReaderState, first: Items, second: Items | Table) -> Items:
    """Return the items of `first + second`."""
    if isinstance(first, Rows) and first.length is ir.ZERO:  # its dtype says nothing
        first = ()
    if isinstance(first, tuple) and isinstance(second, tuple):
        return first + second
    parts = [
        each if isinstance(each, Table) else Table.of(state, each)
        for each in (first, second)
        if each != ()
    ]
    if len(parts) == 1:
        return parts[0].rows(state)
    form, parts = (
        _common(state, [each.form for each in parts]),
        [each.compacted(state) for each in parts],
    )
    models = [each.leaf.atom.dtype for each in form.nodes() if each.leaf]
    if any(len(each.columns) != len(models) for each in parts):
        state.fail(_UNLIKE)
    for a, b in zip(parts[0].columns, parts[1].columns, strict=True):
        for sizes in zip(a.shape[1:], b.shape[1:], strict=True):  # Python would have a ragged list
            if (same := state.builder.same_length(*sizes)) is ir.FALSE:
                state.fail(_UNLIKE)
            state.builder.require(same, _UNLIKE)
    columns = [
        builtin(state, "concat", *(state.builder.cast(each.columns[at], dtype) for each in parts))
        for at, dtype in enumerate(models)
    ]
    return Table(form, columns, parts[0].cells | parts[1].cells).rows(state)


def extend(state: ReaderState, cell: Cell, more: Items | Table) -> None:
    """Append items to the list in a cell, without reading the earlier ones."""
    store = state.store
    store.about_to_change(cell)
    store.use(cell).appended = True
    store.put(cell, joined(state, as_items(store.readable(store.peek(cell))), more))
    if cell.last and not isinstance(more, Table):
        store.overwrite(cell.last, more[-1] if more and isinstance(more, tuple) else Poison())


def replace_items(state: ReaderState, box: Box, content: Items) -> None:
    state.store.write(box.cell, content)
    if box.cell.last:
        state.store.overwrite(box.cell.last, Poison())


def is_number(item: Object) -> bool:
    return isinstance(item, Number | int | float | np.number | np.bool_)


def repeated(state: ReaderState, content: Items, count: Atom) -> Items:
    """Return the items of `content * count`."""
    builder = state.builder
    if isinstance(content, tuple):
        short = isinstance(count, ir.Const) and count.value * len(content) <= 16
        if short or not (content and all(map(is_number, content))):
            return content * state.known(Number(count), "the number of times to repeat this list")
        if len(content) == 1:
            element = state.scalar(content[0], "a repeated list")
            array = state.new_array(builder.fill([count], element.atom), 1, element.weak)
            return views.rows_of(state, doubts.given(state, array, element.doubts))
        content = Table.of(state, content).rows(state)
    if not (content.array and len(content.array.shape) == 1):
        state.fail("`*` would repeat the same rows; use a comprehension, or `np.array` to multiply")
    size, item = builder.length(content.length), content.item
    period = builder.apply("max", size, ir.ONE)
    total = builder.apply("multiply", size, count)
    return Table.of(
        state, Rows(total, lambda at: item(builder.apply("remainder", at, period)))
    ).rows(state)
