"""Convert between nested values and their floats, for the rules that users write.

A *change* is a tangent or a cotangent. It is nested like its value, and None stands for zeros.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from chad.lang import ir, nested
from chad.lang.arrays import coercion
from chad.lang.errors import counted
from chad.lang.ir import Atom
from chad.lang.python.values import containers, lists, trees
from chad.lang.python.values.objects import SERIALS, DictBox, Instance, Object, number
from chad.lang.python.values.state import ReaderState
from chad.lang.python.values.trees import Tree


def atoms(form: Tree) -> list[Atom]:
    return [each.leaf.atom for each in nested.nodes(form) if each.leaf]


def floats(form: Tree) -> list[Atom]:
    return ir.floats(atoms(form))


def snapshot(state: ReaderState, value: Object) -> Tree:
    """Return the tree of a value whose parts can all be read."""
    tree = trees.snapshot(state, value, is_result=True)
    for each in nested.nodes(tree):
        state.store.readable(each.value)
    return tree


def with_floats(state: ReaderState, tree: Tree, new: Sequence[Atom], shares: bool) -> Object:
    """Return a copy of a value with other floats. All else in it stays the same object.

    With `shares`, the copy stands for the value itself. See Note [Aliases].
    """
    form = _with_open_floats(tree)
    unflattener = trees.Unflattener(state, iter(new).__next__, next(SERIALS))
    value = unflattener.value(form)
    if shares:
        unflattener.link(trees.twins([(form, tree)]))
    return value


def _with_open_floats(tree: Tree) -> Tree:
    if not floats(tree):
        return tree
    return replace(tree, value=trees.MIXED, items=tuple(map(_with_open_floats, tree.items)))


def change(state: ReaderState, form: Tree, found: Iterator[Atom]) -> Object:
    """Return the change with these floats. It has zeros for integers, and None for constants."""
    if form.leaf:
        own = form.leaf.atom
        atom = next(found) if own.dtype.is_float else state.builder.zeros(own.shape, ir.F64)
        return state.new_array(atom, form.lists) if form.kind == "array" else number(atom, False)
    if form.kind == "static":
        return None
    items = [change(state, each, found) for each in form.items]
    return items[1] if form.kind == "conditional" else trees.rebuilt(state, form, items)


def floats_of_change(state: ReaderState, form: Tree, given: Object, what: str) -> list[Atom]:
    """Check a change against the form of its value, and return its floats. `what` names it."""
    if given is None or not floats(form):
        return [state.builder.zeros(each.shape, each.dtype) for each in floats(form)]
    if form.leaf:
        return [_fitted(state, form.leaf.atom, given, what)]
    if form.kind in ("box", "rows", "conditional"):
        return floats_of_change(state, form.items[-1], given, what)
    if form.kind == "dict":
        entries = state.store.entries(given) if isinstance(given, DictBox | Instance) else {}
        if entries.keys() != set(form.labels):
            keys = ", ".join(map(repr, form.labels))
            state.dead_end(f"{what} must have the keys or the fields {keys}", TypeError)
        parts: Sequence[Object] = [entries[each] for each in form.labels]
    else:
        if lists.is_number(given) or isinstance(given, DictBox | Instance):
            wanted = counted(len(form.items), "item")
            state.dead_end(f"{what} must have {wanted}, and is {state.describe(given)}", TypeError)
        parts = containers.unpacked(state, given, len(form.items), None)
    pairs = zip(form.items, parts, strict=True)
    return [each for pair in pairs for each in floats_of_change(state, *pair, what)]


def _fitted(state: ReaderState, own: Atom, given: Object, what: str) -> Atom:
    is_numeric = not isinstance(given, DictBox | Instance | str)
    found = state.numeric(given, what).atom if is_numeric else None
    if found is None or len(found.shape) != len(own.shape):
        wanted = f"a {len(own.shape)}-d array" if own.shape else "a number"
        state.dead_end(f"{what} must be {wanted}, not {state.describe(given)}", ValueError)
    for sizes in zip(found.shape, own.shape, strict=True):
        state.same_size(*sizes, f"{what} has the wrong size")
    return coercion.resize(state.context, state.builder.cast(found, own.dtype), own.shape)
