"""Models of NumPy's products of vectors and matrices, and of `np.trace`."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from chad.lang.arrays import notation
from chad.lang.arrays.values import Shape
from chad.lang.ir import BOOL, Atom
from chad.lang.python.library import intrinsics
from chad.lang.python.library.arrays import atom_of, linked
from chad.lang.python.library.ufuncs import Casting
from chad.lang.python.values import numbers, operators
from chad.lang.python.values.objects import Number, Object
from chad.lang.python.values.registry import builtin, written
from chad.lang.python.values.state import ReaderState

_OPERAND = r"[a-zA-Z ]*(\.\.\.[a-zA-Z ]*)?"
_MOST_LABELS = 52  # that NumPy can plan for
_SOME_SIZE = 32  # stands for a size that depends on data


@builtin("numpy.matmul")
def _matmul(
    state: ReaderState,
    a: Object,
    b: Object,
    /,
    *,
    dtype: Object = None,
    casting: Casting = "same_kind",
) -> Object:
    a, b = _converted(state, (a, b), dtype, casting)
    return operators.matmul(state, state.numeric(a), state.numeric(b))


def _converted(
    state: ReaderState, operands: Sequence[Object], dtype: Object, casting: str
) -> Sequence[Object]:
    """Return the operands in the dtype of their product, if the rule `casting` allows it."""
    if dtype is None and casting not in ("no", "equiv"):
        return operands
    if dtype is None:
        dtype = numbers.promoted([Number(atom_of(state, each)) for each in operands])[0].numpy
    return [state.call(intrinsics.cast_by_rule, each, dtype, casting) for each in operands]


@written("numpy.vecdot")
def _vecdot(
    a: Any,
    b: Any,
    /,
    *,
    axis: Any = -1,
    keepdims: bool = False,
    dtype: Any = None,
) -> Any:
    if np.ndim(a) == 0 or np.ndim(b) == 0:
        raise ValueError("`vecdot` needs arrays with at least one axis")
    if not isinstance(keepdims, bool):
        raise TypeError("`keepdims` must be True or False")
    axis = intrinsics.known(axis, "`axis`")
    rows, columns = np.moveaxis(a, axis, -1)[..., None, :], np.moveaxis(b, axis, -1)[..., None]
    found = np.matmul(rows, columns, dtype=dtype)[..., 0, 0]
    return np.expand_dims(found, axis) if keepdims else found


@written("numpy.matvec")
def _matvec(a: Any, b: Any, /, *, dtype: Any = None) -> Any:
    if np.ndim(a) < 2 or np.ndim(b) < 1:
        raise ValueError("`matvec` needs a matrix and a vector, or stacks of them")
    return np.matmul(a, np.asarray(b)[..., None], dtype=dtype)[..., 0]


@written("numpy.vecmat")
def _vecmat(a: Any, b: Any, /, *, dtype: Any = None) -> Any:
    if np.ndim(a) < 1 or np.ndim(b) < 2:
        raise ValueError("`vecmat` needs a vector and a matrix, or stacks of them")
    return np.matmul(np.asarray(a)[..., None, :], b, dtype=dtype)[..., 0, :]


@builtin("numpy.einsum")
def _einsum(
    state: ReaderState,
    subscripts: Object,
    /,
    *operands: Object,
    optimize: Object = False,
    dtype: Object = None,
    casting: Casting = "safe",
) -> Object:
    if not isinstance(optimize, bool | str | None):
        state.fail("`optimize` of `einsum` must be a bool or a name; it makes no difference here")
    if (dtype is not None or casting in ("no", "equiv")) and (optimize or len(operands) < 2):
        state.fail("`dtype` and `casting` of `einsum` need two operands, and no `optimize`")
    given = [Number(atom_of(state, each)) for each in _converted(state, operands, dtype, casting)]
    inputs, output = _labels(state, subscripts, [len(each.atom.shape) for each in given])
    builder, kind, sizes = state.builder, numbers.promoted(given)[0], dict[str, Atom]()
    for labels, each in zip(inputs, given, strict=True):
        for label, size in zip(labels, each.atom.shape, strict=True):
            first = each.atom.shape[labels.index(label)]
            state.same_size(first, size, f"the axes `{label}` of one operand differ in size")
            sizes[label] = notation.broadcast(state.context, [(sizes.get(label, size),), (size,)])[
                0
            ]
    summed = [each for each in sizes if each not in output]
    if kind is BOOL:
        state.fail("`einsum` of bools is not supported; convert them with `.astype(int)`")
    if not set(output) <= sizes.keys() or len(set(output)) < len(output):
        state.dead_end(f"`einsum` cannot give `{output}` of these operands", ValueError)

    def contracted(factors: Sequence[tuple[str, Atom]], kept: str) -> Atom:
        gone = [
            each for each in dict.fromkeys("".join(own for own, _ in factors)) if each not in kept
        ]

        def term(at: Shape) -> Atom:
            where = dict(zip([*kept, *gone], at, strict=True))
            elements = (
                builder.index(
                    array, notation.stretched(array.shape, tuple(where[it] for it in own))
                )
                for own, array in factors
            )
            return builder.fold(
                "product" if summed else "multiply", (builder.cast(each, kind) for each in elements)
            )

        def element(outer: Shape) -> Atom:
            return builder.total([sizes[each] for each in gone], lambda inner: term(outer + inner))

        return builder.array([sizes[each] for each in kept], element)

    left = [(labels, each.atom) for labels, each in zip(inputs, given, strict=True)]
    for group in _order_of_pairs(state, inputs, output, sizes)[:-1]:
        chosen = [left.pop(each) for each in sorted(group, reverse=True)][::-1]
        needed = output + "".join(labels for labels, _ in left)
        kept = "".join(dict.fromkeys(it for labels, _ in chosen for it in labels if it in needed))
        left.append((kept, contracted(chosen, kept)))
    found = state.wrap(contracted(left, output))
    return found if summed or operands[1:] else linked(state, found, operands[0])


def _order_of_pairs(
    state: ReaderState, inputs: list[str], output: str, sizes: dict[str, Atom]
) -> list[tuple[int, ...]]:
    """Ask NumPy which operands to contract first, at this call's sizes. Any order is right."""
    if len(inputs) < 3 or len(sizes) > _MOST_LABELS:
        return []
    numbers = {label: at for at, label in enumerate(sizes)}
    lengths = {label: max(state.value_now(size) or _SOME_SIZE, 2) for label, size in sizes.items()}
    given: list[Any] = []
    for labels in inputs:
        blank = np.broadcast_to(0.0, [lengths[each] for each in labels])
        given += [blank, [numbers[each] for each in labels]]
    path, _ = np.einsum_path(*given, [numbers[each] for each in output], optimize=("greedy", 2**40))
    return path[1:]


def _labels(state: ReaderState, subscripts: Object, ranks: Sequence[int]) -> tuple[list[str], str]:
    """Return the labels of each operand and of the result. Digits stand for the axes of `...`."""
    if not isinstance(subscripts, str):
        state.fail("`einsum` takes its subscripts as a string, such as 'ij,j->i'")
    if not re.fullmatch(rf"{_OPERAND}(,{_OPERAND})*(->{_OPERAND})?", subscripts):
        state.dead_end(f"`{subscripts}` are not valid subscripts of `einsum`", ValueError)
    left, arrow, right = subscripts.replace(" ", "").partition("->")
    inputs, widest = [], ""
    for labels, rank in zip(left.split(","), ranks, strict=False):
        rest = "9876543210"[10 - rank + len(labels) - 3 :] if "..." in labels else ""
        inputs.append(labels.replace("...", rest))
        widest = max(widest, rest, key=len)
    if list(map(len, inputs)) != list(ranks) or left.count(",") + 1 != len(ranks):
        state.dead_end(
            f"the subscripts `{subscripts}` do not fit the operands of `einsum`", ValueError
        )
    if widest and arrow and "..." not in right:
        state.fail(f"the result in `{subscripts}` needs `...` too")  # unless NumPy optimises
    once = "".join(sorted(each for each in left if each.isalpha() and left.count(each) == 1))
    return inputs, (right if arrow else f"...{once}").replace("...", widest)


@written("numpy.tensordot")
def _tensordot(a: Any, b: Any, axes: Any = 2) -> Any:
    a, b = np.asarray(a), np.asarray(b)
    if not isinstance(axes, (tuple, list, np.ndarray)):
        summed = intrinsics.counted(axes)
        axes = (tuple([k - len(summed) for k in summed]), summed)
    own, other = axes
    left, right = intrinsics.axes(own, a.ndim), intrinsics.axes(other, b.ndim)
    if tuple([a.shape[k] for k in left]) != tuple([b.shape[k] for k in right]):
        raise ValueError("the axes that `tensordot` sums over differ in size")
    first = ["abcdefgh"[k] for k in intrinsics.counted(a.ndim)]
    second = ["ijklmnop"[k] for k in intrinsics.counted(b.ndim)]
    for own, other in zip(left, right, strict=True):
        second[other] = first[own]
    return np.einsum("".join(first) + "," + "".join(second), a, b)


@written("numpy.dot array:dot")
def _dot(a: Any, b: Any, /) -> Any:
    a, b = np.asarray(a), np.asarray(b)
    if a.ndim == 0 or b.ndim == 0:
        return a * b
    if b.ndim > 2 and a.ndim > 1:
        return np.tensordot(a, b, (-1, -2))
    return a @ b


@written("numpy.inner")
def _inner(a: Any, b: Any, /) -> Any:
    return np.tensordot(a, b, (-1, -1)) if np.ndim(a) and np.ndim(b) else np.dot(a, b)


@written("numpy.vdot")
def _vdot(a: Any, b: Any, /) -> Any:
    return np.ravel(a) @ np.ravel(b)


@written("numpy.outer")
def _outer(a: Any, b: Any, /) -> Any:
    return np.ravel(a)[:, None] * np.ravel(b)


@written("numpy.kron")
def _kron(a: Any, b: Any, /) -> Any:
    if np.ndim(a) == 0 or np.ndim(b) == 0:
        return np.dot(a, b)
    rank = max(np.ndim(a), np.ndim(b))
    a, b = np.array(a, ndmin=rank), np.array(b, ndmin=rank)
    blocks = a[(slice(None), None) * rank] * b[(None, slice(None)) * rank]
    return blocks.reshape([m * n for m, n in zip(a.shape, b.shape, strict=True)])


@written("numpy.cross")
def _cross(
    a: Any, b: Any, axisa: Any = -1, axisb: Any = -1, axisc: Any = -1, axis: Any = None
) -> Any:
    if axis is not None:
        axisa = axisb = axisc = axis
    a, b = (
        np.moveaxis(a, intrinsics.axis(axisa, np.ndim(a)), -1),
        np.moveaxis(b, intrinsics.axis(axisb, np.ndim(b)), -1),
    )
    if not (2 <= a.shape[-1] <= 3 and 2 <= b.shape[-1] <= 3):
        raise ValueError("`cross` needs vectors of 3")
    if a.shape[-1] == 2 or b.shape[-1] == 2:
        raise NotImplementedError("`cross` needs vectors of 3; pad those of 2 with a zero")
    found = a[..., [1, 2, 0]] * b[..., [2, 0, 1]] - a[..., [2, 0, 1]] * b[..., [1, 2, 0]]
    return np.moveaxis(found, -1, intrinsics.axis(axisc, found.ndim))


@written("numpy.trace array:trace")
def _trace(a: Any, offset: Any = 0, axis1: Any = 0, axis2: Any = 1, dtype: Any = None) -> Any:
    return np.sum(np.diagonal(a, offset, axis1, axis2), -1, dtype)
