"""Put the leaves of a Python function's result back into its own containers."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from operator import itemgetter
from typing import Any

from chad._calling.results import Assembler, scalar_at, tuple_of
from chad.lang import nested
from chad.lang.python.values.complexes import Pair
from chad.lang.python.values.trees import Tree


def python_assembler(form: Tree, positions: Iterator[int] | None = None) -> Assembler:
    """Return a function that makes a Python function's result from its leaves."""
    positions = positions or itertools.count()
    if form.leaf:
        position, weak = next(positions), form.leaf.weak
        if form.kind == "number":
            return scalar_at(position)
        if form.lists:
            return lambda leaves: nested.as_lists(leaves[position], form.lists, weak)
        return itemgetter(position)
    items, labels = [python_assembler(each, positions) for each in form.items], form.labels
    if form.kind == "static":
        return lambda leaves: form.value
    if form.kind == "dict":
        return lambda leaves: dict(zip(labels, [item(leaves) for item in items], strict=True))
    if form.kind == "rows" or form.container is dict:
        return items[0]
    if form.kind == "box":
        return lambda leaves: _boxed(form.container, items[0](leaves))
    if form.container is tuple:
        return tuple_of(items)
    return lambda leaves: nested.tuple_like(form.container, [item(leaves) for item in items])


def _boxed(kind: type, content: Any) -> Any:
    if issubclass(kind, Pair):
        return nested.complex_of(*content.values())
    return (
        nested.container(kind, content, [*content.values()])
        if isinstance(content, dict)
        else list(content)
    )
