"""Each operation of the whole-array IR in NumPy, with its attributes resolved once.

A kernel takes the operands. One that is not a view also takes `out`, a C-ordered array to fill.
"""

from __future__ import annotations

import math
import operator
import string
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from chad.interp import calls
from chad.interp.numpy.long_sums import in_stretches
from chad.lang.ops.operations import OPERATIONS
from chad.lang.ops.primitives import PRIMITIVES
from chad.lang.ops.sweeps import SWEEPS

if TYPE_CHECKING:
    from chad.interp.vector.graph import Node

Kernel = Callable[..., Any]

VIEWS = frozenset({"align", "reshape", "broadcast", "slice", "row", "window", "diagonal", "stored"})
IN_PLACE = frozenset({"update", "scatter", "put"})  # `out` may be the first operand
# These give several arrays. Only a `call` reads a `factorise`, and only a `part` reads the others.
CALLS = frozenset({"factorise", "call", "padded_call"})

# On scalars these are twenty times quicker than the ufuncs, and a sequential loop has little else.
_ON_SCALARS: dict[str, Kernel] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "negative": operator.neg,
    "abs": abs,
    "less": operator.lt,
    "less_equal": operator.le,
    "greater": operator.gt,
    "greater_equal": operator.ge,
    "equal": operator.eq,
    "not_equal": operator.ne,
    "logical_and": operator.and_,
    "logical_or": operator.or_,
    "logical_not": operator.invert,
    "where": lambda test, a, b: a if test else b,
    "max": lambda a, b: a if a > b or a != a else b,
    "min": lambda a, b: a if a < b or a != a else b,
}


def kernel(node: Node) -> Kernel:
    return in_stretches(node, _plain) if node.op in ("sum", "contract") else _plain(node)


def _plain(node: Node) -> Kernel:
    return _MAKERS[node.op](node, *node.attributes)


def takes_out(node: Node) -> bool:
    """Tell whether the kernel computes into `out`. The others make their own result."""
    if node.op == "map":
        is_ufunc = node.attributes[0] == "where" or isinstance(kernel(node), np.ufunc)
        return is_ufunc and bool(node.shape)
    return node.op not in VIEWS | CALLS | {"part", "sweep", "iota", "item", "pick"}


def strided(start: int, count: int, step: int) -> slice:
    stop = start + count * step
    return slice(start, stop if stop >= 0 else None, step)


def _at(axis: int, part: Any) -> tuple[Any, ...]:
    return (*[slice(None)] * axis, part)


def _filled(out: Any, value: Any) -> Any:
    if out is None:
        return np.array(value, order="C")
    if out is not value:
        out[...] = value
    return out


def _map(node: Node, primitive: str) -> Kernel:
    if not node.shape and primitive in _ON_SCALARS:
        return _ON_SCALARS[primitive]
    if primitive != "where":
        return PRIMITIVES[primitive].evaluate

    def where(test: Any, a: Any, b: Any, out: Any = None) -> Any:
        return np.where(test, a, b) if out is None else _filled(out, np.where(test, a, b))

    return where


def _align(node: Node, order: tuple[int, ...], present: tuple[bool, ...]) -> Kernel:
    spread = tuple(slice(None) if each else None for each in present)
    if order == tuple(sorted(order)):
        return lambda array: array[spread]
    return lambda array: array.transpose(order)[spread]


def _slice(node: Node, axis: int, start: int, step: int) -> Kernel:
    count = node.shape[axis]
    if len(node.arguments) > 1:
        return lambda array, offset: array[_at(axis, strided(start + offset, count, step))]
    part = _at(axis, strided(start, count, step))
    return lambda array: array[part]


def _row(node: Node, axes: tuple[int, ...]) -> Kernel:
    """Read a row. An index out of bounds belongs to a dead lane, or has failed its check."""
    sizes = [node.arguments[0].shape[axis] for axis in axes]
    place: list[Any] = [slice(None)] * (axes[-1] + 1)
    if axes == (0,):
        return lambda array, index: array[index if 0 <= index < sizes[0] else 0]

    def row(array: Any, *indices: Any) -> Any:
        at = place.copy()
        for axis, index, size in zip(axes, indices, sizes, strict=True):
            at[axis] = index if 0 <= index < size else 0
        return array[tuple(at)]

    return row


def _pick(array: Any, *indices: Any) -> Any:
    pairs = zip(indices, array.shape, strict=True)
    return array[tuple(np.minimum(np.maximum(index, 0), size - 1) for index, size in pairs)]


def _put(node: Node, adds: bool) -> Kernel:
    def put(base: Any, value: Any, mask: Any, *indices: Any, out: Any = None) -> Any:
        out = _filled(out, base)
        for index, size in zip(indices, node.shape, strict=True):
            mask = mask & (index >= 0) & (index < size)
        mask, *operands = np.broadcast_arrays(mask, value, *indices)
        value, *place = (each[mask] for each in operands)
        if adds:
            np.add.at(out, tuple(place), value)
        else:
            out[tuple(place)] = value
        return out

    return put


def _window(node: Node, axis: int, start: int, steps: tuple[int, ...]) -> Kernel:
    def window(array: Any) -> Any:
        strides = list(array.strides)
        strides[axis : axis + 1] = [step * strides[axis] for step in steps]
        return as_strided(
            array[_at(axis, slice(start, None))], node.shape, strides, writeable=False
        )

    return window


def _pad(node: Node, axis: int, before: int) -> Kernel:
    end = before + node.arguments[0].shape[axis]

    def pad(array: Any, out: Any = None) -> Any:
        out = np.empty(node.shape, array.dtype) if out is None else out
        out[_at(axis, slice(before))] = out[_at(axis, slice(end, None))] = 0
        out[_at(axis, slice(before, end))] = array
        return out

    return pad


def _sweep(node: Node, kind: str, axis: int) -> Kernel:
    return partial(SWEEPS[kind].evaluate, axis=axis)


def _call(node: Node, name: str, types: Sequence[calls.ResultType], transposed: bool) -> Kernel:
    return lambda *operands: calls.on_batch(OPERATIONS[name], operands, types, transposed)


def _padded_call(node: Node, name: str, types: Sequence[calls.ResultType]) -> Kernel:
    return lambda *given: calls.on_padded_batch(OPERATIONS[name], given, types)


def _contract(node: Node, left: tuple[int, ...], right: tuple[int, ...], blocked: bool) -> Kernel:
    """Sum a product. Axes are numbered by their place in the result, and summed ones come last."""
    kept = range(len(node.shape))
    if not blocked:
        letters = (
            "".join(string.ascii_letters[axis] for axis in each) for each in (left, right, kept)
        )
        return partial(np.einsum, "{},{}->{}".format(*letters))
    sizes = dict(zip(left + right, node.arguments[0].shape + node.arguments[1].shape, strict=True))
    batch = [axis for axis in kept if axis in left and axis in right]
    rows, columns = ([axis for axis in kept if axis not in other] for other in (right, left))
    summed = [axis for axis in left if axis not in kept]

    def as_matrix(axes: tuple[int, ...], first: list[int], second: list[int]) -> Kernel | None:
        order = tuple(map(axes.index, batch + first + second))
        merged = [
            math.prod(sizes[axis] for axis in each) for each in (first, second) if each or batch
        ]
        shape = (*(sizes[axis] for axis in batch), *merged)
        if shape != tuple(sizes[axes[position]] for position in order):
            return lambda array: array.transpose(order).reshape(shape)
        return None if order == tuple(sorted(order)) else lambda array: array.transpose(order)

    first, second = as_matrix(left, rows, summed), as_matrix(right, summed, columns)
    product = as_matrix(tuple(kept), rows, columns)
    if not (first or second or product):
        return np.matmul

    def contract(a: Any, b: Any, out: Any = None) -> Any:
        a, b = first(a) if first else a, second(b) if second else b
        if out is None:
            return np.matmul(a, b).reshape(node.shape)
        np.matmul(a, b, out=product(out) if product else out)
        return out

    return contract


def _update(
    node: Node, parts: tuple[tuple[int, int, int], ...], moving: tuple[int, ...], adds: bool
) -> Kernel:
    single = not node.arguments[1].shape  # then an index will do for a slice of one element
    place: list[Any] = [part[0] if single and part[1] == 1 else strided(*part) for part in parts]

    def update(base: Any, value: Any, *offsets: Any, out: Any = None) -> Any:
        out, at = base if out is base else _filled(out, base), place.copy()
        for axis, offset in zip(moving, offsets, strict=True):
            start, count, step = parts[axis]
            start += offset
            at[axis] = start if single and count == 1 else strided(start, count, step)
        if adds:
            out[tuple(at)] += value
        else:
            out[tuple(at)] = value
        return out

    return update


def _scatter(node: Node, last: bool, pattern: object) -> Kernel:
    """Add into the rows of a matrix, or with `last` into its columns, by a vector of indices."""

    def scatter(base: Any, indices: Any, values: Any, out: Any = None) -> Any:
        out = _filled(out, base)
        # `add.at` is quick on vectors alone, so give it one row, or one flat array, at a time.
        if last:
            for row, terms in zip(out, values, strict=True):
                np.add.at(row, indices, terms)
        else:
            flat = indices[:, None] * out.shape[1] + np.arange(out.shape[1])
            np.add.at(out.reshape(-1), flat.reshape(-1), values.reshape(-1))
        return out

    return scatter


_MAKERS: dict[str, Callable[..., Kernel]] = {
    "iota": lambda node: partial(np.arange, node.shape[0], dtype=np.int64),
    "map": _map,
    "align": _align,
    "reshape": lambda node: lambda array: array.reshape(node.shape)[()],
    "broadcast": lambda node: lambda array: np.broadcast_to(array, node.shape),
    "slice": _slice,
    "row": _row,
    "item": _row,
    "along": lambda node, axis: (
        lambda table, at: np.take_along_axis(
            table, at.clip(0, table.shape[axis] - 1), axis
        ).squeeze(axis)
    ),
    "pick": lambda node: _pick,
    "put": _put,
    "factorise": lambda node, factorisation: factorisation.evaluate,
    "call": _call,
    "padded_call": _padded_call,
    "part": lambda node, position: operator.itemgetter(position),
    "window": _window,
    "diagonal": lambda node, first, second: lambda array: array.diagonal(0, first, second),
    "copy": lambda node: lambda array, out=None: _filled(out, array),
    "stored": lambda node: lambda array: array,
    "pad": _pad,
    "stack": lambda node, axis: lambda *arrays, out=None: np.stack(arrays, axis, out=out),
    "take": lambda node, axis: lambda table, at, out=None: table.take(at, axis, out, "clip"),
    "sum": lambda node, axes: partial(np.add.reduce, axis=axes, dtype=node.dtype.numpy),
    "sweep": _sweep,
    "contract": _contract,
    "update": _update,
    "scatter": _scatter,
}
