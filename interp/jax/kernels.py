"""Each operation of the whole-array IR in JAX but `map`. Importing this module imports JAX."""

from __future__ import annotations

import math
import string
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from chad.interp.calls import ResultType, on_batch, on_padded_batch
from chad.interp.jax import maths, matrices
from chad.interp.jax.callbacks import call_back
from chad.interp.jax.passes.building import Part, fill_of
from chad.interp.numpy.kernels import strided
from chad.interp.vector.graph import Node, Pattern
from chad.lang.ir import DType
from chad.lang.ops.operations import OPERATIONS
from chad.lang.ops.spellings import Jax, Own, WithJax

_MOST_SHIFTS = 64
_LONG_ROW = 1 << 16


def compute(node: Node, *operands: Any) -> Any:
    given = [operands] if node.op in _VARIADIC else operands
    return _KERNELS[node.op](node, *given, *node.attributes)


def _align(node: Node, array: Any, order: tuple[int, ...], present: tuple[bool, ...]) -> Any:
    return jnp.transpose(array, order).reshape(node.shape)


def _stepped(array: Any, axis: int, start: Any, count: int, step: int) -> Any:
    span = (count - 1) * abs(step) + 1
    part = lax.dynamic_slice_in_dim(
        array,
        start if step > 0 else start - span + 1,
        span if count else 0,
        axis,
        allow_negative_indices=False,
    )
    return lax.slice_in_dim(part if step > 0 else jnp.flip(part, axis), None, None, abs(step), axis)


def _slice(node: Node, operands: tuple[Any, ...], axis: int, start: int, step: int) -> Any:
    return _stepped(operands[0], axis, start + sum(operands[1:]), node.shape[axis], step)


def _window(node: Node, array: Any, axis: int, start: int, steps: tuple[int, ...]) -> Any:
    counts = node.shape[axis : axis + len(steps)]
    if len(steps) == 2 and min(counts) <= _MOST_SHIFTS:
        short = int(counts[1] < counts[0])
        shifts = range(start, start + counts[short] * steps[short], steps[short])
        return jnp.stack(
            [_stepped(array, axis, each, counts[1 - short], steps[1 - short]) for each in shifts],
            axis + short,
        )
    positions = start + sum(
        step * lax.broadcasted_iota(np.int64, counts, k) for k, step in enumerate(steps)
    )
    return jnp.take(array, positions, axis, mode="clip")


def _pad(node: Node, array: Any, axis: int, before: int) -> Any:
    widths = [(0, 0)] * len(node.shape)
    widths[axis] = (before, node.shape[axis] - before - array.shape[axis])
    return jnp.pad(array, widths)


def _recurrence(factors: Any, terms: Any, axis: int) -> Any:
    def step(last: Any, pair: tuple[Any, Any]) -> tuple[Any, Any]:
        value = maths.call("scale", pair[0], last) + pair[1]
        return value, value

    pairs = (jnp.moveaxis(factors, axis, 0), jnp.moveaxis(terms, axis, 0))
    return jnp.moveaxis(lax.scan(step, jnp.zeros_like(pairs[1][0]), pairs)[1], 0, axis)


def _sweep(node: Node, operands: tuple[Any, ...], kind: str, axis: int) -> Any:
    function: Any = _recurrence if kind == "recurrence" else getattr(jnp, kind)
    return function(*operands, axis=axis).astype(node.dtype.numpy)


def _contract(
    node: Node, a: Any, b: Any, left: tuple[int, ...], right: tuple[int, ...], blocked: bool
) -> Any:
    kept = range(len(node.shape))
    if blocked and node.shape and not _sums_long_rows(node, left, right):
        letters = (
            "".join(string.ascii_letters[axis] for axis in each) for each in (left, right, kept)
        )
        return jnp.einsum("{},{}->{}".format(*letters), a, b)
    # XLA fuses this product into its sum, along with whatever makes the operands.
    order = list(dict.fromkeys(left + right if a.size >= b.size else right + left))

    def spread(array: Any, axes: tuple[int, ...]) -> Any:
        turned = jnp.transpose(array, [axes.index(axis) for axis in order if axis in axes])
        return jnp.expand_dims(turned, [k for k, axis in enumerate(order) if axis not in axes])

    summed = [k for k, axis in enumerate(order) if axis not in kept]
    total = jnp.sum(spread(a, left) * spread(b, right), summed, dtype=node.dtype.numpy)
    return jnp.transpose(total, np.argsort([axis for axis in order if axis in kept]).tolist())


def _sums_long_rows(node: Node, left: tuple[int, ...], right: tuple[int, ...]) -> bool:
    """Tell whether this is an f32 matrix times a vector, with rows too long to add in order.

    NumPy would add them in pairs if the source spells the product with `sum`. So does XLA's `sum`.
    """
    for matrix, own, other in zip(node.arguments, (left, right), (right, left), strict=True):
        if set(other) <= set(own) and own[-1] >= len(node.shape):
            return node.dtype is DType.F32 and matrix.shape[-1] >= _LONG_ROW
    return False


def _update(
    node: Node,
    operands: tuple[Any, ...],
    parts: tuple[tuple[int, int, int], ...],
    moving: tuple[int, ...],
    adds: bool,
) -> Any:
    base, value, *offsets = operands
    shifts, starts, spans, inside = dict(zip(moving, offsets, strict=True)), [], [], []
    for axis, (start, count, step) in enumerate(parts):
        spans.append((count - 1) * abs(step) + 1 if count else 0)
        first = 0 if step > 0 else spans[-1] - 1
        starts.append(jnp.asarray(start - first + shifts.get(axis, 0), np.int64))
        inside.append(strided(first, count, step))
    old = lax.dynamic_slice(base, starts, spans, allow_negative_indices=False)
    if all(step == 1 for _, _, step in parts):
        new = old + value if adds else jnp.broadcast_to(value, spans)
    else:
        new = old.at[tuple(inside)].add(value) if adds else old.at[tuple(inside)].set(value)
    return lax.dynamic_update_slice(base, new, starts, allow_negative_indices=False)


def _place(node: Node, base: Any, value: Any, parts: tuple[Part, ...], adds: bool) -> Any:
    """Do what an `update` of a fixed slice does, with a pad and a selection."""
    shape, dtype = node.shape, node.dtype.numpy
    value = jnp.asarray(value, dtype)
    value = value if value.shape else value.reshape([1] * len(shape))
    fill = fill_of(node.arguments[0])
    is_padding = fill is not None and not (adds and fill)
    widths = []
    inside: Any = True
    for axis, (start, count, step) in enumerate(parts):
        first, last = sorted((start, start + (count - 1) * step))
        # A value that is the same all along an axis needs only a mask there.
        is_padded = value.shape[axis] > 1
        widths.append((first, shape[axis] - 1 - last, abs(step) - 1) if is_padded else (0, 0, 0))
        value = jnp.flip(value, axis) if step < 0 else value
        if count < shape[axis] and not (is_padded and (adds or is_padding)):
            at = lax.broadcasted_iota(np.int32 if shape[axis] < 2**31 else np.int64, shape, axis)
            holds = (at == first) if count == 1 else (at >= first) & (at <= last)
            holds = holds if abs(step) == 1 else holds & ((at - first) % abs(step) == 0)
            inside = holds if inside is True else inside & holds
    outside = np.array(fill if is_padding else -0.0, dtype)  # adding -0 changes no sign of a zero
    placed = lax.pad(value, outside, widths)
    if inside is not True:
        placed = jnp.where(inside, placed, outside if adds or is_padding else base)
    return base + placed if adds and not is_padding else jnp.broadcast_to(placed, shape)


def _scatter(node: Node, base: Any, indices: Any, values: Any, last: bool, pattern: Pattern) -> Any:
    place = (slice(None), indices) if last else indices
    return (
        jnp.asarray(base)
        .at[place]
        .add(
            values,
            mode="drop",
            wrap_negative_indices=False,
            indices_are_sorted=pattern.rising,
            unique_indices=pattern.unique,
        )
    )


def _row(node: Node, operands: tuple[Any, ...], axes: tuple[int, ...]) -> Any:
    array, indices = operands[0], dict(zip(axes, operands[1:], strict=True))
    starts = [indices.get(axis, np.int64(0)) for axis in range(array.ndim)]
    spans = [1 if axis in indices else size for axis, size in enumerate(array.shape)]
    return lax.dynamic_slice(array, starts, spans, allow_negative_indices=False).reshape(node.shape)


def _pick(node: Node, operands: tuple[Any, ...]) -> Any:
    return jnp.asarray(operands[0]).at[operands[1:]].get(mode="clip", wrap_negative_indices=False)


def _put(node: Node, operands: tuple[Any, ...], adds: bool) -> Any:
    value, mask, first, *rest = jnp.broadcast_arrays(*operands[1:])
    place = jnp.asarray(operands[0]).at[(jnp.where(mask, first, -1), *rest)]
    return (place.add if adds else place.set)(value, mode="drop", wrap_negative_indices=False)


def _spelled(spelling: Jax | Own | WithJax) -> Callable[..., Any]:
    if isinstance(spelling, Own):
        return matrices.ROUTINES[spelling.name]
    return maths.from_jax(spelling)


def _call(
    node: Node, operands: tuple[Any, ...], name: str, types: Sequence[ResultType], transposed: bool
) -> list[Any]:
    operation = OPERATIONS[name]
    if operation.jax is None:
        evaluate = partial(on_batch, operation, types=types, transposed=transposed)
        return _on_host(evaluate, operands, types)
    options = {"transposed": transposed} if operation.transposable else {}
    found = _spelled(operation.jax)(*operands, **options)
    pairs = zip(found if len(types) > 1 else [found], types, strict=True)
    return [each.astype(wanted.dtype) for each, wanted in pairs]


def _padded_call(
    node: Node, given: tuple[Any, ...], name: str, types: Sequence[ResultType]
) -> list[Any]:
    return _on_host(partial(on_padded_batch, OPERATIONS[name], types=types), given, types)


def _on_host(
    evaluate: Callable[..., list[Any]], operands: Sequence[Any], types: Sequence[ResultType]
) -> list[Any]:
    def quietly(*arrays: Any) -> list[Any]:
        with np.errstate(all="ignore"):
            return [np.asarray(each) for each in evaluate(arrays)]

    return call_back(quietly, [jax.ShapeDtypeStruct(*each) for each in types], *operands)


# These get all their operands as one tuple.
_VARIADIC = frozenset(
    {
        "slice",
        "row",
        "item",
        "pick",
        "put",
        "stack",
        "sweep",
        "update",
        "call",
        "padded_call",
    }
)

_KERNELS: dict[str, Callable[..., Any]] = {
    "iota": lambda node: lax.iota(np.int64, math.prod(node.shape)),
    "align": _align,
    "reshape": lambda node, array: jnp.reshape(array, node.shape),
    "broadcast": lambda node, array: jnp.broadcast_to(array, node.shape),
    "slice": _slice,
    "row": _row,
    "item": _row,
    "pick": _pick,
    "put": _put,
    "factorise": lambda node, a, factorisation: _spelled(factorisation.jax)(a),
    "call": _call,
    "padded_call": _padded_call,
    "part": lambda node, results, position: results[position],
    "window": _window,
    "diagonal": lambda node, array, first, second: jnp.diagonal(array, 0, first, second),
    "copy": lambda node, array: array,
    "stored": lambda node, array: array,
    "pad": _pad,
    "stack": lambda node, arrays, axis: jnp.stack(arrays, axis),
    "take": lambda node, table, at, axis: jnp.take(table, at, axis, mode="clip"),
    "along": lambda node, table, at, axis: jnp.take_along_axis(table, at, axis, "clip").squeeze(
        axis
    ),
    "sum": lambda node, array, axes: jnp.sum(array, axes, dtype=node.dtype.numpy),
    "sweep": _sweep,
    "contract": _contract,
    "update": _update,
    "place": _place,
    "blank": lambda node: jnp.zeros(node.shape, node.dtype.numpy),
    "scatter": _scatter,
}
