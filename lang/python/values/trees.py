"""Values as trees with atoms at the leaves, so that they can come out of a branch or a loop.

`freeze` takes a value as it is now. `common` gives a form that two trees fit, `leaves` the atoms of
one of them in that form, and `Thawing` the value that new atoms stand for.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from chad.lang import ir, limits, nested
from chad.lang.ir import Atom
from chad.lang.python.values import doubts, numbers
from chad.lang.python.values.objects import (
    UNBOUND,
    Array,
    Box,
    Cell,
    Number,
    Object,
    Partial,
    Poison,
    Rows,
    number,
)
from chad.lang.python.values.state import ReaderState

MIXED = object()  # in place of a value that is not the same in all cases


@dataclass(frozen=True, eq=False)
class Tree:
    """`kind` is a word, or a pair of a word and what the children are labelled by."""

    kind: Hashable
    value: Object = MIXED
    leaf: Number | None = None
    children: tuple[Tree, ...] = ()
    cells: frozenset[Cell] = frozenset()  # the memory that it may be

    @property
    def word_and_label(self) -> tuple[str, Object]:
        return self.kind if isinstance(self.kind, tuple) else (str(self.kind), None)

    def nodes(self) -> Iterator[Tree]:
        """Those that differ between cases."""
        if self.value is MIXED:
            yield self
            for child in self.children:
                yield from child.nodes()

    def all_cells(self) -> frozenset[Cell]:
        return self.cells.union(*(each.all_cells() for each in self.children))

    @property
    def signature(self) -> Hashable:
        return tuple(
            (each.kind, each.leaf and _type_of(each.leaf), each.cells) for each in self.nodes()
        )


def _type_of(leaf: Number) -> Hashable:
    values = doubts.values_of([leaf]) if leaf.doubts else doubts.NEVER
    return leaf.atom.dtype, leaf.weak, values, leaf.origins, leaf.is_bool_on_some_paths


class MismatchError(Exception):
    """`args` has the poison that stands for the two values."""


def _memory(cell: Cell) -> frozenset[Cell]:
    return frozenset([cell, *cell.links])


def freeze(state: ReaderState, value: Object, is_result: bool = False) -> Tree:
    return _frozen(state, value, is_result, itertools.count(1))


def _frozen(state: ReaderState, value: Object, is_result: bool, parts: Iterator[int]) -> Tree:
    def branches(kind: Hashable, items: Sequence[Object], cells: frozenset[Cell]) -> Tree:
        children = [_frozen(state, each, is_result, parts) for each in items]
        return Tree(kind, value, None, tuple(children), cells)

    limits.check_parts(next(parts), 1, state.builder.location)
    none = frozenset[Cell]()
    if isinstance(value, Array | Box) and isinstance(stale := state.store.peek(value.cell), Poison):
        return Tree("poison", stale)
    match value:
        case Number() | bool() | int() | float() | np.number() | np.bool_():
            return Tree("number", value, state.numeric(value))
        case ir.Var() | ir.Const():
            return Tree(("data", len(value.shape)), value, Number(value))
        case Array():
            kind = ("array", (len(value.shape), value.lists))
            leaf = replace(state.numeric(value), weak=value.weak)
            return Tree(kind, value, leaf, (), _memory(value.cell))
        case Box():
            content = state.store.look(value.cell)
            if is_result and isinstance(content, Rows) and not content.array:
                count = state.known(Number(content.length), "the length of this list")
                limits.check_parts(count, 1, state.builder.location)
                content = tuple(content.item(ir.constant(each)) for each in range(count))
            return branches(("box", value.kind), [content], _memory(value.cell))
        case Rows(array=Array() as array):
            return branches("rows", [array], none)
        case tuple():
            return branches(("tuple", type(value)), value, none)
        case dict():
            return branches(("dict", tuple(value)), list(value.values()), none)
        case Partial():
            return branches(("partial", value.unbound), [value.present, value.value], none)
    return Tree("poison" if isinstance(value, Poison) else "static", value)


def _same(a: Object, b: Object) -> bool:
    plain = type(a) is type(b) and isinstance(a, int | float | str)
    return a is not MIXED and (
        a is b or (plain and repr(a) == repr(b)) or (isinstance(a, Number) and a == b)
    )


def _is_partial(tree: Tree) -> bool:
    return tree.kind in (("partial", True), ("partial", False))


def _is_absent(tree: Tree) -> bool:
    return tree.value is None or tree.value is UNBOUND


def opened(tree: Tree) -> Tree:
    """A form in which every number and array may differ."""
    if tree.kind in ("static", "poison"):
        return tree
    return replace(tree, value=MIXED, children=tuple(map(opened, tree.children)))


def exported(state: ReaderState, value: Object) -> Tree:
    """The form of a result."""
    form = opened(freeze(state, value, is_result=True))
    pending = [form]
    while pending:
        node = pending.pop()
        pending += node.children
        state.store.sound(node.value)
        if _is_partial(node) or (node.kind == "static" and not isinstance(node.value, str | None)):
            state.fail(
                "a result must be numbers and arrays, in tuples, lists, dicts or dataclasses"
            )
    return form


def common(a: Tree, b: Tree, problem: str) -> Tree:
    for each in (a, b):
        if each.kind == "poison":
            raise MismatchError(each.value)
    if _same(a.value, b.value):
        return a
    if any(map(_is_absent, (a, b))) or _is_partial(a) or _is_partial(b):
        present = [
            each.children[1] if _is_partial(each) else each
            for each in (a, b)
            if not _is_absent(each)
        ]
        unbound = any(each.value is UNBOUND or each.kind == ("partial", True) for each in (a, b))
        if not present:
            return Tree("static", None)
        inner = opened(present[0]) if len(present) == 1 else common(present[0], present[1], problem)
        flag = Tree(("data", 0), MIXED, Number(ir.TRUE))
        return Tree(("partial", unbound), MIXED, None, (flag, inner))
    if a.kind != b.kind or a.kind == "static" or len(a.children) != len(b.children):
        raise MismatchError(Poison(problem))
    leaf = numbers.merged([a.leaf, b.leaf]) if a.leaf and b.leaf else None
    if leaf and leaf.is_bool_on_some_paths and a.word_and_label[0] == "array":
        raise MismatchError(Poison(problem))
    children = tuple(common(*pair, problem) for pair in zip(a.children, b.children, strict=True))
    return Tree(a.kind, MIXED, leaf, children, a.cells | b.cells)


def aligned(form: Tree, tree: Tree | None) -> Iterator[tuple[Tree, Tree | None]]:
    """Each node of the form that differs between cases, with that of the tree if it has one."""
    if form.value is not MIXED:
        return
    if tree and _is_partial(form) and not _is_partial(tree):
        flag = Tree("data", leaf=Number(ir.constant(not _is_absent(tree), ir.BOOL)))
        yield form, tree
        yield form.children[0], flag
        yield from aligned(form.children[1], None if _is_absent(tree) else tree)
        return
    yield form, tree
    for position, child in enumerate(form.children):
        yield from aligned(child, tree and tree.children[position])


def leaves(state: ReaderState, form: Tree, tree: Tree) -> list[Atom]:
    """Zeros stand for what the tree lacks."""
    builder, found = state.builder, []
    for model, own in aligned(form, tree):
        if model.leaf and own and own.leaf:
            found.append(numbers.converted(state, own.leaf, model.leaf.atom.dtype))
        elif model.leaf:
            shape = [size if builder.visible(size) else ir.ZERO for size in model.leaf.atom.shape]
            found.append(builder.zeros(shape, model.leaf.atom.dtype))
    return found


def twins(pairs: Sequence[tuple[Tree, Tree]]) -> set[tuple[int, int]]:
    """By their places among the forms' nodes, those that may be the same memory in these trees."""
    nodes = [own for pair in pairs for _, own in aligned(*pair)]
    sharing = [(at, own) for at, own in enumerate(nodes) if own and own.cells]
    return {
        (first, second)
        for first, a in sharing
        for second, b in sharing
        if first != second and (a.value.cell in b.cells or b.value.cell in a.cells)
    }


class Thawing:
    """Makes values of forms, and at the end links their new cells. See Note [Aliases]."""

    def __init__(self, state: ReaderState, atom_for: Callable[[], Atom], older_than: int) -> None:
        self._run, self._atom_for, self._older_than = state, atom_for, older_than
        self._made: list[tuple[Tree, Cell | None]] = []

    def value(self, form: Tree) -> Object:
        if form.value is not MIXED:
            return form.value
        self._made.append((form, None))
        place, state = len(self._made) - 1, self._run
        word, label = form.word_and_label
        items = [self.value(each) for each in form.children]
        made: Object
        if form.leaf:
            made, weak = self._atom_for(), form.leaf.weak
            found = doubts.about(made, doubts.values_of([form.leaf]))
            if word == "number":
                is_plain = not (found or form.leaf.origins or form.leaf.is_bool_on_some_paths)
                made = (
                    number(made, weak) if is_plain else replace(form.leaf, atom=made, doubts=found)
                )
            elif word == "array":
                made = doubts.given(state, state.new_array(made, label[1], weak), found)
        elif word == "partial":
            present = state.builder.decide(items[0])
            made = items[1] if present is ir.TRUE else Partial(items[1], present, label)
        else:
            made = rebuilt(state, word, label, items)
        if isinstance(made, Array | Box):
            self._made[place] = (form, made.cell)
        return made

    @property
    def cells(self) -> set[Cell]:
        return {cell for _, cell in self._made if cell}

    def link(self, shared: set[tuple[int, int]]) -> None:
        for form, cell in self._made:
            if cell:
                older = (each for each in form.cells if each.serial < self._older_than)
                cell.links.update((each, each.content) for each in older)
        for first, second in shared:
            (_, cell), (_, other) = self._made[first], self._made[second]
            if cell and other:
                cell.links[other] = other.content


def rebuilt(state: ReaderState, word: str, label: Object, items: list[Object]) -> Object:
    if word == "box":
        return state.new_box(label, items[0])
    if word == "rows":
        return state.rows_of(items[0])
    return (
        dict(zip(label, items, strict=True)) if word == "dict" else nested.tuple_like(label, items)
    )
