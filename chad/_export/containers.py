"""Write the code that puts Python's containers together, from the reader's trees."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from chad._export.code import Code, Live, applied, call, dict_of, form, list_of, tuple_of
from chad.lang import nested
from chad.lang.python.values.complexes import Pair
from chad.lang.python.values.trees import Tree

ClassOf = Callable[[type], Code]


def container(
    kind: type, keys: Sequence[object], items: Sequence[Code], class_of: ClassOf = Live
) -> Code:
    """Write what `nested.container` does."""
    if kind is tuple or hasattr(kind, "n_sequence_fields"):
        return tuple_of(items)
    if issubclass(kind, tuple):
        return form("tuple.__new__({}, {})", class_of(kind), list_of(items))
    if issubclass(kind, list):
        return list_of(items) if kind is list else applied(class_of(kind), [list_of(items)], {})
    if issubclass(kind, dict):
        return dict_of(keys, items)
    if issubclass(kind, Pair | complex | np.complexfloating | np.ndarray):
        return call("complex_of", *items)
    return call("instance", class_of(kind), dict_of(keys, items))


def as_lists(array: Code, tree: Tree) -> Code:
    """Write what `nested.as_lists` does for a leaf."""
    assert tree.leaf
    if not tree.lists:
        return array
    if tree.lists == 1:
        return form(
            "{0}.tolist() if {0}.ndim == 1 else list({0})" if tree.leaf.weak else "list({})", array
        )
    return form(
        "{}({}, {}, {})", Live(nested.as_lists), array, Live(tree.lists), Live(tree.leaf.weak)
    )


def assembled(
    tree: Tree,
    leaf: Callable[[Tree], Code],
    static: Callable[[Tree, list[Code]], Code],
    class_of: ClassOf = Live,
) -> Code:
    """Write a value of this form. `leaf` and `static` write its arrays and its constants."""

    def written(node: Tree) -> Code:
        if node.leaf:
            return leaf(node)
        content = node.items[0] if node.kind == "box" else node
        if node.kind == "box" and content.kind not in ("dict", "tuple"):
            return call("list", written(content))
        items = [*map(written, content.items)]
        if node.kind == "static":
            return static(node, items)
        if node.kind == "rows":
            return items[0]
        is_list = node.kind == "box" and content.kind == "tuple"
        kind = dict if node.kind == "dict" else list if is_list else node.container
        return container(kind, list(content.keys()), items, class_of)

    return written(tree)


def paths(tree: Tree, path: tuple[object, ...] = ()) -> Iterator[tuple[Tree, tuple[object, ...]]]:
    """Yield each leaf of a tree, with the keys and the attributes that lead to it."""
    if tree.leaf:
        yield tree, path
    for key, item in zip(tree.keys(), tree.items, strict=True):
        yield from paths(item, path if tree.kind in ("box", "rows") else (*path, key))
