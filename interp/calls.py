"""Evaluate the IR form `Call` with NumPy. Every back end that needs `evaluate` comes through here.

This file adds what all operations have in common: empty operands, vectors that count as one column,
padding, and NaN for values that the library rejects.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from chad.lang.ops.records import COLUMNS, ArrayOperation

# What NumPy and SciPy raise for bad values. `LinAlgError` is a `ValueError`.
_REJECTIONS = (ValueError, ArithmeticError, RuntimeError)


class ResultType(NamedTuple):
    """The shape of a result, with the axes of the batch, and its NumPy dtype."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]


def on_arrays(
    operation: ArrayOperation,
    operands: Sequence[Any],
    types: Sequence[ResultType],
    order: Literal["C", "K"] = "C",
) -> list[Any]:
    """Return the results for operands that are shaped as in the IR, with no batch."""
    if not (operation.is_callback or all(each.size for each in operands)):
        return [np.full(shape, operation.if_empty, dtype)[()] for shape, dtype in types]
    found = _of_one(operation, operands)
    return _failed(types) if found is None else _typed(found, types, order)


def on_batch(
    operation: ArrayOperation,
    operands: Sequence[Any],
    types: Sequence[ResultType],
    transposed: bool,
) -> list[Any]:
    """Return the results for a batch. The caller has applied the operation's factorisation."""
    if (found := _attempt(operation, operands, transposed)) is not None:
        return _typed(found, types)
    # One bad member must not spoil the others.
    results = _failed(types)
    batch = _batch_shape(operation, types)
    for at in np.ndindex(batch) if batch else ():
        members = [
            tuple(factor[at] for factor in each) if isinstance(each, tuple) else each[at]
            for each in operands
        ]
        if found := _attempt(operation, members, transposed):
            for result, part in zip(results, found, strict=True):
                result[at] = part
    return results


def on_padded_batch(
    operation: ArrayOperation, given: Sequence[Any], types: Sequence[ResultType]
) -> list[Any]:
    """Return the results for a batch whose members differ in size. See Note [Capacities].

    `given` has the operands, and then the members' true lengths for each of `padded_sizes`.
    """
    count = len(operation.takes)
    lengths = dict(zip(padded_sizes(operation), given[count:], strict=True))
    results = [np.full(shape, operation.if_empty, dtype) for shape, dtype in types]
    for at in np.ndindex(_batch_shape(operation, types)):
        spans = {name: slice(max(each[at], 0)) for name, each in lengths.items()}
        members = [
            operand[(*at, *(spans.get(name, slice(None)) for name in wanted.sizes))]
            for operand, wanted in zip(given, operation.takes, strict=False)
        ]
        if not (operation.is_callback or all(each.size for each in members)):
            continue
        found = _of_one(operation, members)
        for position, result in enumerate(results):
            room = result[(*at, ...)]
            part = _blank(room.shape, room.dtype) if found is None else np.asarray(found[position])
            # A dead lane may have lengths that do not fit.
            corner = tuple(slice(min(pair)) for pair in zip(part.shape, room.shape, strict=True))
            room[corner] = part[corner]
    return [each[()] for each in results]


def padded_sizes(operation: ArrayOperation) -> list[str]:
    """Name the operands' sizes whose padding would change the answer. Extra columns do not."""
    names = (name for each in operation.takes for name in each.sizes)
    return [name for name in dict.fromkeys(names) if name != COLUMNS]


def _batch_shape(operation: ArrayOperation, types: Sequence[ResultType]) -> tuple[int, ...]:
    shape = types[0].shape
    return shape[: len(shape) - len(operation.gives[0].sizes)]


def _of_one(operation: ArrayOperation, operands: Sequence[Any]) -> tuple[Any, ...] | None:
    given = [
        each[..., None] if each.ndim < len(wanted.sizes) else each
        for each, wanted in zip(operands, operation.takes, strict=True)
    ]
    if operation.factorisation:
        given[0] = operation.factorisation.evaluate(given[0])
    return _attempt(operation, given, transposed=False)


def _attempt(
    operation: ArrayOperation, operands: Sequence[Any], transposed: bool
) -> tuple[Any, ...] | None:
    """Return the results, or None if the library rejects the values."""
    options = {"transposed": transposed} if operation.transposable else {}
    try:
        found = operation.evaluate(*operands, **options)
    except _REJECTIONS as fault:
        if isinstance(fault, RecursionError | NotImplementedError):  # not caused by the values
            raise
        return None
    return tuple(found) if len(operation.gives) > 1 else (found,)


def _typed(
    found: Sequence[Any], types: Sequence[ResultType], order: Literal["C", "K"] = "C"
) -> list[Any]:
    pairs = zip(found, types, strict=True)
    return [np.asarray(each, dtype, order).reshape(shape)[()] for each, (shape, dtype) in pairs]


def _blank(shape: tuple[int, ...], dtype: np.dtype[Any]) -> Any:
    return np.full(shape, np.nan if dtype.kind == "f" else 0, dtype)


def _failed(types: Sequence[ResultType]) -> list[Any]:
    return [_blank(*each)[()] for each in types]
