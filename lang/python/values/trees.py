"""Flatten values into atoms and back, so that they can come out of a branch, a loop or a program.

The IR only passes flat lists of atoms around. `snapshot` records a value as a `Tree` with atoms at
its leaves. `common` merges the trees of two paths into a *form*, a tree that both fit. `leaves`
lists one tree's atoms in the order of a form, and an `Unflattener` makes the value that a new list
of atoms stands for.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from chad.lang import ir, limits, nested
from chad.lang.frozen import frozen
from chad.lang.ir import Atom
from chad.lang.python.values import complexes, doubts, lookalikes, numbers, views
from chad.lang.python.values.objects import (
    UNBOUND,
    Array,
    Box,
    Cell,
    Conditional,
    Instance,
    Number,
    Object,
    Poison,
    Rows,
    as_atom,
    number,
)
from chad.lang.python.values.state import DTYPES, ReaderState

MIXED = object()  # in place of a value that is not the same on all paths


Kind = Literal[
    "number",
    "array",
    "atom",  # an atom of the IR that is no Python value, such as a flag
    "tuple",
    "dict",  # the content of a `DictBox` or an `Instance`
    "rows",  # the rows of an array, which is its one item
    "box",  # its one item is the content of the cell
    "conditional",  # its items are the flag and the value
    "static",  # any other object, which must be the same on all paths
    "poison",
]


@frozen(eq=False)
class Tree(nested.Structure[Kind, "Tree"]):
    """A snapshot of a value, or the form that the snapshots of several paths have in common."""

    value: Object = MIXED
    leaf: Number | None = None  # of a number, an array or an atom
    cells: frozenset[Cell] = frozenset()  # the memory that it may be
    container: type = tuple  # the class of a tuple or of a box
    lists: int = 0  # how many of an array's first axes are Python lists
    unbound: bool = False  # as for a `Conditional`

    __eq__, __hash__ = object.__eq__, object.__hash__

    @property
    def outline(self) -> Hashable:
        """What two nodes must share to be merged."""
        rank = len(self.leaf.atom.shape) if self.leaf else None
        return self.kind, self.labels, self.container, self.lists, self.unbound, rank

    def nodes(self) -> Iterator[Tree]:
        """Yield the nodes that differ between paths."""
        found = nested.nodes(self, is_leaf=lambda node: node.value is not MIXED)
        return (each for each in found if each.value is MIXED)

    def all_cells(self) -> frozenset[Cell]:
        return frozenset[Cell]().union(*(each.cells for each in nested.nodes(self)))

    @property
    def signature(self) -> Hashable:
        """What must stop changing before a loop's state has its final form."""
        return tuple(
            (each.outline, each.leaf and _type_of(each.leaf), each.cells) for each in self.nodes()
        )


def _type_of(leaf: Number) -> Hashable:
    values = doubts.values_of([leaf]) if leaf.doubts else doubts.NEVER
    return leaf.atom.dtype, leaf.weak, values, leaf.origins, leaf.is_bool_on_some_paths


class MismatchError(Exception):
    """Two trees have no form in common. `poison` stands for their merged value."""

    def __init__(self, poison: Poison) -> None:
        self.poison = poison


def _memory(cell: Cell) -> frozenset[Cell]:
    return frozenset([cell, *cell.links])


class _CycleError(Exception):
    """A container holds itself, as through a child's pointer to its parent."""

    def __init__(self, box: Box) -> None:
        self.box = box


@dataclass
class _Walk:
    is_result: bool
    older_than: float  # containers with a lower serial exist on every path
    parts: Iterator[int] = field(default_factory=lambda: itertools.count(1))
    path: set[Box] = field(default_factory=set)


def snapshot(
    state: ReaderState, value: Object, is_result: bool = False, older_than: float | None = None
) -> Tree:
    """Return the tree of a value as it is now. In a result, every list has a constant length."""
    if older_than is None:
        is_at_top = state.host.is_at_top or not state.store.regions
        older_than = math.inf if is_at_top else state.store.regions[-1].serial
    return _snapshot(state, value, _Walk(is_result, older_than))


def _of_box(state: ReaderState, box: Box, walk: _Walk) -> Tree:
    """A container that holds itself cannot be rebuilt, so it must be the same on all paths."""
    if box in walk.path:
        raise _CycleError(box)
    content = state.store.look(box.cell)
    if walk.is_result and isinstance(content, Rows) and not content.array:
        count = state.known(Number(content.length), "the length of this list")
        limits.check_parts(count, 1, state.builder.location)
        content = tuple([content.item(ir.constant(each)) for each in range(count)])
    walk.path.add(box)
    try:
        items = (_snapshot(state, content, walk),)
    except _CycleError as cycle:
        if cycle.box is not box:
            raise
        if box.cell.serial < walk.older_than:
            return Tree("static", value=box)
        problem = "this object refers to itself, so make it outside the loop or the branch"
        return Tree("poison", value=Poison(problem))
    finally:
        walk.path.remove(box)
    return Tree("box", items, value=box, cells=_memory(box.cell), container=box.kind)


def _snapshot(state: ReaderState, value: Object, walk: _Walk) -> Tree:
    def of_each(*items: Object) -> tuple[Tree, ...]:
        return tuple([_snapshot(state, each, walk) for each in items])

    limits.check_parts(next(walk.parts), 1, state.builder.location)
    value = complexes.converted(state, state.host.writes.resolved(value))
    if isinstance(value, Array | Box) and isinstance(stale := state.store.peek(value.cell), Poison):
        return Tree("poison", value=stale)
    if walk.is_result:
        value = _as_result(state, value)
    if state.host.imports.source_of(value) is not None:
        return Tree("static", value=value)
    match value:
        case np.number() if value.dtype not in DTYPES:
            pass
        case Number() | bool() | int() | float() | np.number() | np.bool_():
            return Tree("number", value=value, leaf=state.numeric(value))
        case ir.Var() | ir.Const():
            return Tree("atom", value=value, leaf=Number(value))
        case Array():
            leaf, cells = replace(state.numeric(value), weak=value.weak), _memory(value.cell)
            return Tree("array", value=value, leaf=leaf, cells=cells, lists=value.lists)
        case Box():
            return _of_box(state, value, walk)
        case Rows(array=Array() as array):
            return Tree("rows", of_each(array), value=value)
        case tuple():
            return Tree("tuple", of_each(*value), value=value, container=type(value))
        case dict() if not state.host.imports.is_constant(value):
            return Tree("dict", of_each(*value.values()), tuple(value), value=value)
        case Conditional():
            items = of_each(value.present, value.value)
            return Tree("conditional", items, value=value, unbound=value.unbound)
    return Tree("poison" if isinstance(value, Poison) else "static", value=value)


def _as_result(state: ReaderState, value: Object) -> Object:
    """Return the array for a lookalike, and the reader's own container for a live one."""
    if complexes.is_complex(value):
        return value
    if lookalikes.is_stand_in(value) or lookalikes.is_live_array(value):
        value = lookalikes.converted(state, value)
        if isinstance(value, Instance) and issubclass(value.kind, lookalikes.StandIn):
            if not value.kind.is_array:
                state.fail(f"a result cannot be a `{value.kind.__name__}`; return its arrays")
            dtype = state.store.entries(value).get("dtype")
            if dtype is not None and value.kind.real_class() is np.ndarray:  # a small one
                state.fail(f"a result cannot have the dtype {dtype}; convert it with `.astype`")
        return lookalikes.plain(state, value)
    if type(value) in (list, dict) and state.host.holds(value):
        return state.call(type(value), value)
    return state.host.forced(state.unwrapped(value))


def _same(a: Object, b: Object) -> bool:
    plain = type(a) is type(b) and isinstance(a, int | float | str)
    return a is not MIXED and (
        a is b or (plain and repr(a) == repr(b)) or (isinstance(a, Number) and a == b)
    )


def _is_absent(tree: Tree) -> bool:
    return tree.value is None or tree.value is UNBOUND


def opened(tree: Tree) -> Tree:
    """Return a form like this tree, in which every number and array may differ between paths."""
    if tree.kind in ("static", "poison"):
        return tree
    return replace(tree, value=MIXED, items=tuple(map(opened, tree.items)))


def exported(state: ReaderState, value: Object) -> Tree:
    """Return the form of a function's result, or refuse a result that cannot leave a program."""
    form = opened(snapshot(state, value, is_result=True))
    pending = [form]
    while pending:
        node = pending.pop()
        pending += node.items
        state.store.readable(node.value)
        if node.kind == "conditional" or (
            node.kind == "static" and not isinstance(node.value, str | None)
        ):
            state.fail(
                "a result must be numbers and arrays, in tuples, lists, dicts or dataclasses"
            )
    return form


def common(a: Tree, b: Tree, problem: Poison) -> Tree:
    """Return a form that both trees fit, or raise a `MismatchError` with the `problem`."""
    for each in (a, b):
        if isinstance(each.value, Poison):
            raise MismatchError(each.value)
    if _same(a.value, b.value):
        return a
    if any(map(_is_absent, (a, b))) or a.kind == "conditional" or b.kind == "conditional":
        present = [
            each.items[1] if each.kind == "conditional" else each
            for each in (a, b)
            if not _is_absent(each)
        ]
        unbound = any(each.value is UNBOUND or each.unbound for each in (a, b))
        if not present:
            return Tree("static", value=None)
        inner = opened(present[0]) if len(present) == 1 else common(present[0], present[1], problem)
        flag = Tree("atom", leaf=Number(ir.TRUE))
        return Tree("conditional", (flag, inner), unbound=unbound)
    if a.outline != b.outline or a.kind == "static" or len(a.items) != len(b.items):
        raise MismatchError(problem)
    leaf = numbers.merged([a.leaf, b.leaf]) if a.leaf and b.leaf else None
    if leaf and leaf.is_bool_on_some_paths and a.kind == "array":
        raise MismatchError(problem)
    items = tuple(common(*pair, problem) for pair in zip(a.items, b.items, strict=True))
    return replace(a, items=items, value=MIXED, leaf=leaf, cells=a.cells | b.cells)


def aligned(form: Tree, tree: Tree | None) -> Iterator[tuple[Tree, Tree | None]]:
    """Yield each node of the form that differs between paths, with the tree's node if any."""
    if form.value is not MIXED:
        return
    if tree and form.kind == "conditional" and tree.kind != "conditional":
        flag = Tree("atom", leaf=Number(ir.constant(not _is_absent(tree), ir.BOOL)))
        yield form, tree
        yield form.items[0], flag
        yield from aligned(form.items[1], None if _is_absent(tree) else tree)
        return
    yield form, tree
    for position, child in enumerate(form.items):
        yield from aligned(child, tree and tree.items[position])


def leaves(state: ReaderState, form: Tree, tree: Tree) -> list[Atom]:
    """Return a tree's atoms in the order of a form, with zeros for those that it lacks."""
    builder, found = state.builder, []
    for model, own in aligned(form, tree):
        if model.leaf and own and own.leaf:
            found.append(numbers.converted(state, own.leaf, model.leaf.atom.dtype))
        elif model.leaf:
            shape = [size if builder.visible(size) else ir.ZERO for size in model.leaf.atom.shape]
            found.append(builder.zeros(shape, model.leaf.atom.dtype))
    return found


def twins(pairs: Sequence[tuple[Tree, Tree]]) -> set[tuple[int, int]]:
    """Return the pairs of nodes, by position in the forms, that may share memory in these trees."""
    nodes = [own for pair in pairs for _, own in aligned(*pair)]
    sharing = [
        (at, own.value.cell, own.cells)
        for at, own in enumerate(nodes)
        if own and own.cells and isinstance(own.value, Array | Box)
    ]
    return {
        (first, second)
        for first, cell, cells in sharing
        for second, other, other_cells in sharing
        if first != second
        and not cells.isdisjoint(other_cells)
        and (cell.family is not other.family or cell in other_cells)
    }


class Unflattener:
    """Makes values from forms and new atoms, and then links their cells. See Note [Aliases]."""

    def __init__(self, state: ReaderState, atom_for: Callable[[], Atom], older_than: int) -> None:
        self._state, self._atom_for, self._older_than = state, atom_for, older_than
        self._made: list[tuple[Tree, Cell | None]] = []

    def value(self, form: Tree) -> Object:
        """Return a value of this form. Each leaf takes the next atom."""
        if form.value is not MIXED:
            return form.value
        self._made.append((form, None))
        place, state = len(self._made) - 1, self._state
        items = [self.value(each) for each in form.items]
        made: Object
        if form.leaf:
            made = self._leaf(form, form.leaf)
        elif form.kind == "conditional":
            present = state.builder.decide(as_atom(items[0]))
            made = items[1] if present is ir.TRUE else Conditional(items[1], present, form.unbound)
        else:
            made = rebuilt(state, form, items)
        if isinstance(made, Array | Box):
            self._made[place] = (form, made.cell)
        return made

    def _leaf(self, form: Tree, leaf: Number) -> Object:
        state, atom = self._state, self._atom_for()
        found = doubts.about(atom, doubts.values_of([leaf]))
        if form.kind == "array":
            return doubts.given(state, state.new_array(atom, form.lists, leaf.weak), found)
        if form.kind == "atom":
            return atom
        is_plain = not (found or leaf.origins or leaf.is_bool_on_some_paths)
        return number(atom, leaf.weak) if is_plain else replace(leaf, atom=atom, doubts=found)

    @property
    def cells(self) -> set[Cell]:
        return {cell for _, cell in self._made if cell}

    def link(self, shared: set[tuple[int, int]]) -> None:
        """Link each new cell to the older ones that it may be, and to its `shared` twins."""
        family = object()
        for form, cell in self._made:
            if cell:
                cell.family = family
                older = (each for each in form.cells if each.serial < self._older_than)
                cell.links.update((each, each.content) for each in older)
        for first, second in shared:
            (_, cell), (_, other) = self._made[first], self._made[second]
            if cell and other:
                cell.links[other] = other.content


def rebuilt(state: ReaderState, form: Tree, items: list[Object]) -> Object:
    """Return the container that `form` describes, with these items."""
    if form.kind == "box":
        return state.new_box(form.container, items[0])
    if form.kind == "rows":
        assert isinstance(items[0], Array)
        return views.rows_of(state, items[0])
    if form.kind == "dict":
        return dict(zip(form.labels, items, strict=True))
    return nested.tuple_like(form.container, items)
