"""Each operation of the whole-array IR in NumPy, with its attributes resolved once.

A kernel takes the operands. One that is not a view also takes `out`, a C-ordered array to fill.
"""

from __future__ import annotations

import math
import string
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from chad.lang.primitives import PRIMITIVES
from chad.lang.sweeps import SWEEPS

if TYPE_CHECKING:
    from chad.interp.graph import Node

Kernel = Callable[..., Any]

VIEWS = frozenset({"align", "reshape", "broadcast", "slice", "window", "diagonal"})
IN_PLACE = frozenset({"update", "scatter"})  # `out` may be the first operand


def kernel(node: Node) -> Kernel:
    return _MAKERS[node.op](node, *node.attributes)


def takes_out(node: Node) -> bool:
    """Whether the kernel really computes into `out`; the others make their own result."""
    if node.op == "map":
        return node.attributes[0] == "where" or isinstance(kernel(node), np.ufunc)
    return node.op not in VIEWS and node.op not in ("sweep", "iota")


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


def _contract(node: Node, left: tuple[int, ...], right: tuple[int, ...], blocked: bool) -> Kernel:
    """Axes are numbered by their place in the result; the summed ones come after those."""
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
    def update(base: Any, value: Any, *offsets: Any, out: Any = None) -> Any:
        out, shifts = _filled(out, base), dict(zip(moving, offsets, strict=True))
        place = out[
            tuple(
                strided(start + shifts.get(axis, 0), count, step)
                for axis, (start, count, step) in enumerate(parts)
            )
        ]
        if adds:
            place += value
        else:
            place[...] = value
        return out

    return update


def _scatter(node: Node, last: bool) -> Kernel:
    """Adds into rows of a matrix, or with `last` into its columns, by a vector of indices."""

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
    "reshape": lambda node: lambda array: array.reshape(node.shape),
    "broadcast": lambda node: lambda array: np.broadcast_to(array, node.shape),
    "slice": _slice,
    "window": _window,
    "diagonal": lambda node, first, second: lambda array: array.diagonal(0, first, second),
    "copy": lambda node: lambda array, out=None: _filled(out, array),
    "pad": _pad,
    "stack": lambda node: lambda *arrays, out=None: np.stack(arrays, out=out),
    "take": lambda node, axis: lambda table, at, out=None: table.take(at, axis, out, "clip"),
    "sum": lambda node, axes: partial(np.add.reduce, axis=axes, dtype=node.dtype.numpy),
    "sweep": _sweep,
    "contract": _contract,
    "update": _update,
    "scatter": _scatter,
}
