"""Convert between the arrays that a back end holds and the Python values that a callback sees.

All of this runs while the program does. A `Tree` from the reading says how the values are nested.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from types import MethodType
from typing import Any

import numpy as np

from chad.lang import nested
from chad.lang.errors import counted
from chad.lang.python.library import changes
from chad.lang.python.library.live_functions import Maker
from chad.lang.python.values.objects import Builtin, Object, Symbolic
from chad.lang.python.values.trees import Tree


def exists(value: Object) -> bool:
    """Tell whether a constant is an object of the program, or a method of one."""
    if isinstance(value, Builtin):
        return value.method is not None and exists(value.method) and exists(value.owner)
    if isinstance(value, slice):
        return all(map(exists, (value.start, value.stop, value.step)))
    return not isinstance(value, Symbolic)


def can_be_made(form: Tree) -> bool:
    """Tell whether `value` can make what a tree stands for."""
    return all(
        exists(each.value) if each.kind == "static" else each.kind != "conditional"
        for each in nested.nodes(form)
    )


def value(form: Tree, arrays: Iterator[Any], made: list[Any]) -> Any:
    """Return a new value of this form, with the next array at each leaf.

    Its arrays and its containers are added to `made`.
    """
    items, own = [value(each, arrays, made) for each in form.items], form.value
    if form.leaf:
        array = np.array(next(arrays), form.leaf.atom.dtype.numpy, order="C")  # as C expects
        if form.kind != "array":
            return array.item() if form.leaf.weak else array[()]
        made.append(nested.as_lists(array, form.lists, form.leaf.weak))
    elif form.kind != "static":
        made.append(_container(form, items))
    elif isinstance(own, Builtin) and callable(own.method):
        return MethodType(own.method, own.owner)
    else:
        return own(items) if isinstance(own, Maker) else own
    return made[-1]


def contents(made: Any) -> Any:
    """Return what would differ if one of the things that `value` has made were changed."""
    if isinstance(made, np.ndarray):
        return made.shape, made.tobytes()
    parts = nested.parts_of(made) or getattr(made, "__dict__", {})
    return [
        (
            key,
            contents(each)
            if isinstance(each, list)
            else repr(each)
            if np.isscalar(each)
            else id(each),
        )
        for key, each in parts.items()
    ]


def change(form: Tree, arrays: Iterator[Any], shapes: Iterator[tuple[int, ...]]) -> Any:
    """Return the change with these floats, as `changes.change` does. `shapes` has every leaf's."""
    if form.leaf:
        shape, dtype = next(shapes), form.leaf.atom.dtype
        array = np.array(next(arrays), dtype.numpy) if dtype.is_float else np.zeros(shape)
        return nested.as_lists(array, form.lists, False) if form.kind == "array" else array[()]
    if form.kind == "static":
        return None
    return _container(form, [change(each, arrays, shapes) for each in form.items])


def _container(form: Tree, items: list[Any]) -> Any:
    if form.kind == "dict":
        return dict(zip(form.labels, items, strict=True))
    if form.kind == "tuple":
        return nested.tuple_like(form.container, items)
    if form.kind == "rows" or form.container is list:
        return list(items[0])
    return nested.container(form.container, items[0], list(items[0].values()))


def arrays_of(
    form: Tree, given: Any, shapes: Iterator[tuple[int, ...]], what: str, is_change: bool
) -> list[Any]:
    """Check a value, or a change of one, against its form. Return the arrays of its leaves.

    Only the floats count in a change. `shapes` has the shape of each array to return.
    """
    if is_change and (given is None or not changes.floats(form)):
        return [np.zeros(next(shapes)) for _ in changes.floats(form)]
    if form.leaf:
        return [_array(form, given, next(shapes), what, is_change)]
    if form.kind == "static":
        if type(given) is not type(form.value) or given != form.value:
            raise TypeError(f"{what} has {_described(given)} in place of {form.value!r}")
        return []
    if not (is_change or form.kind in ("rows", "dict") or isinstance(given, form.container)):
        if form.container is not tuple or not isinstance(given, list):
            raise TypeError(
                f"{what} has {_described(given)} in place of a {form.container.__name__}"
            )
    if form.kind in ("box", "rows"):
        return arrays_of(form.items[0], given, shapes, what, is_change)
    pairs = zip(form.items, _parts(form, given, what), strict=True)
    return [each for pair in pairs for each in arrays_of(*pair, shapes, what, is_change)]


def _parts(form: Tree, given: Any, what: str) -> Sequence[Any]:
    if form.kind == "dict":
        entries = nested.parts_of(given) or getattr(given, "__dict__", {})
        if entries.keys() != set(form.labels):
            keys = ", ".join(map(repr, form.labels))
            raise TypeError(f"{what} must have the keys or the fields {keys}")
        return [entries[each] for each in form.labels]
    is_sequence = isinstance(given, tuple | list) or np.ndim(given)
    if not is_sequence or len(given) != len(form.items):
        wanted = counted(len(form.items), "item")
        raise ValueError(f"{what} has {_described(given)} in place of {wanted}")
    return list(given)


def _array(form: Tree, given: Any, shape: tuple[int, ...], what: str, is_change: bool) -> Any:
    assert form.leaf
    array, wanted = np.asarray(given), form.leaf.atom.dtype.numpy
    if not np.can_cast(array.dtype, wanted, "same_kind"):
        raise TypeError(f"{what} has {_described(given)} in place of numbers of type {wanted}")
    if array.shape != shape:
        raise ValueError(f"{what} has the shape {array.shape}, and not {shape}")
    # The code that follows would take `2 * result` for arithmetic, where Python repeats a list.
    if not (is_change or form.lists) and isinstance(given, tuple | list):
        raise TypeError(f"{what} has {_described(given)} in place of an array")
    return array.astype(wanted)


def _described(given: Any) -> str:
    if isinstance(given, tuple | list):
        return f"a {type(given).__name__} of {counted(len(given), 'item')}"
    if isinstance(given, np.ndarray):
        return f"an array of {given.dtype}"
    return "None" if given is None else f"a {type(given).__name__}"
