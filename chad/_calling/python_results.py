"""Put the leaves of a Python function's result back into its own containers."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from operator import itemgetter
from typing import Any

import numpy as np

from chad._calling.results import Assembler, scalar_at, tuple_of
from chad.lang import nested
from chad.lang.python.values.trees import Tree


def python_assembler(form: Tree, positions: Iterator[int] | None = None) -> Assembler:
    """For the result of a Python function, with its own containers."""
    positions = positions or itertools.count()
    word, label = form.word_and_label
    if form.leaf:
        position, weak = next(positions), form.leaf.weak
        if word == "number":
            return scalar_at(position)
        return (
            (lambda leaves: _listed(leaves[position], label[1], weak))
            if label[1]
            else itemgetter(position)
        )
    items = [python_assembler(each, positions) for each in form.children]
    if word == "static":
        return lambda leaves: form.value
    if word == "dict":
        return lambda leaves: dict(zip(label, [item(leaves) for item in items], strict=True))
    if word == "rows" or (word == "box" and label is dict):
        return items[0]
    if word == "box":
        return lambda leaves: _boxed(label, items[0](leaves))
    return (
        tuple_of(items)
        if label is tuple
        else lambda leaves: nested.tuple_like(label, [item(leaves) for item in items])
    )


def _listed(array: Any, depth: int, weak: bool) -> Any:
    if weak and isinstance(array, np.ndarray):
        return array.tolist()
    return [_listed(row, depth - 1, weak) for row in array] if depth else array


def _boxed(kind: type, content: Any) -> Any:
    return (
        nested.container(kind, content, [*content.values()])
        if isinstance(content, dict)
        else list(content)
    )
