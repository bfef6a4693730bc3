"""The functions that make sparse matrices of differentiated numbers. See Note [Sparse patterns]."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from chad.lang.python.library.scipy.sparse import patterns
from chad.lang.python.library.scipy.sparse.matrices import (
    CLASSES,
    Sparse,
    as_array,
    made,
    moved,
    operand,
    planned,
)
from chad.lang.python.library.stand_ins.arithmetic import converted, in_python, is_a, is_constant
from chad.lang.python.values.lookalikes import StandIn

# What CPython calls, with the operands in a list


def _with_first(operands: Any, function: Any, arguments: Any, keywords: Any) -> Any:
    return function(*operands, *arguments, **keywords)


def _with_all(operands: Any, function: Any, arguments: Any, keywords: Any) -> Any:
    return function(operands, *arguments, **keywords)


def _with_indices(operands: Any, kind: Any, indices: Any, shape: Any) -> Any:
    return kind((*operands, *indices), shape=shape)


def _with_grid(operands: Any, function: Any, is_given: Any, format: Any) -> Any:
    blocks = iter(operands)
    return function(
        [[next(blocks) if each else None for each in row] for row in is_given], format=format
    )


# What the reader compiles


def _typed(matrix: Any, dtype: Any) -> Any:
    return matrix if dtype is None else matrix.astype(dtype, copy=False)


def _of_class(kind: Any, arg1: Any, shape: Any = None, dtype: Any = None, copy: Any = False) -> Any:
    if isinstance(arg1, tuple) and not np.ndim(arg1[0]):  # the shape of an empty matrix
        return converted(in_python("scipy.sparse", kind, arg1, shape, dtype))
    first = operand(arg1[0] if isinstance(arg1, tuple) else arg1)
    if not is_a(first, Sparse):
        first = first.astype(first.dtype if dtype is None else dtype, copy=bool(copy))
    if not isinstance(arg1, tuple):
        return _typed(moved(_with_first, [first], kind, (shape, None, copy), {}), dtype)
    if len(arg1) == 2 and kind.__name__[:3] in ("csr", "csc", "bsr"):  # these add duplicates up
        return _of_class(kind, moved(_with_indices, [first], sparse.coo_array, arg1[1:], shape))
    return moved(_with_indices, [first], kind, arg1[1:], shape)


def _block(value: Any) -> Any:
    """Return a dense block as a sparse one. Only a constant can leave its zeros out."""
    if is_a(converted(value), Sparse):
        return converted(value)
    if is_constant(value):
        return converted(in_python("scipy.sparse.coo_matrix", sparse.coo_matrix, value))
    return _of_class(sparse.coo_matrix, as_array(value))


def _diagonals(
    function: Any,
    diagonals: Any,
    offsets: Any = 0,
    shape: Any = None,
    format: Any = None,
    dtype: Any = None,
) -> Any:
    options = {"offsets": offsets, "shape": shape, "format": format}
    is_listed = isinstance(diagonals, (list, tuple)) and np.ndim(offsets) > 0
    parts = [as_array(each) for each in (diagonals if is_listed else [diagonals])]
    parts = [each / 1 if dtype is None else each.astype(dtype) for each in parts]
    return moved(_with_all if is_listed else _with_first, parts, function, (), options)


def _spdiags(data: Any, diags: Any, m: Any = None, n: Any = None, format: Any = None) -> Any:
    return moved(_with_first, [as_array(data)], sparse.spdiags, (diags, m, n, format), {})


def _triangle(function: Any, A: Any, k: Any = 0, format: Any = None) -> Any:
    return moved(_with_first, [operand(A)], function, (k, format), {})


def _joined(function: Any, blocks: Any, format: Any = None, dtype: Any = None) -> Any:
    return _typed(moved(_with_all, [_block(it) for it in blocks], function, (format,), {}), dtype)


def _block_diag(mats: Any, format: Any = None, dtype: Any = None) -> Any:
    found = moved(_with_all, [operand(each) for each in mats], sparse.block_diag, (format,), {})
    return _typed(found, dtype)


def _grid(function: Any, blocks: Any, format: Any = None, dtype: Any = None) -> Any:
    is_given = [[each is not None for each in row] for row in blocks]
    given = [_block(each) for row in blocks for each in row if each is not None]
    return _typed(moved(_with_grid, given, function, is_given, format), dtype)


def _kron(A: Any, B: Any, format: Any = None) -> Any:
    first, second = _block(A), _block(B)
    a, b = first._merged(), second._merged()
    pattern, left, right = planned(patterns.kronecker, a.pattern, b.pattern, format)
    is_exact = a is first and b is second and a.is_exact & b.is_exact
    return made(pattern, a.entries[left] * b.entries[right], is_exact, True)


def _for_each(maker: Any, *names: str) -> dict[str, Any]:
    """Return the makers for some real functions, each of which `maker` takes first."""
    return {f"scipy.sparse.{name}": partial(maker, getattr(sparse, name)) for name in names}


class _Makers(StandIn):
    makers = {  # noqa: RUF012
        **_for_each(_of_class, *(each.__name__ for each in CLASSES)),
        **_for_each(_diagonals, "diags", "diags_array"),
        **_for_each(_triangle, "tril", "triu"),
        **_for_each(_joined, "hstack", "vstack"),
        **_for_each(_grid, "bmat", "block_array"),
        "scipy.sparse.spdiags": _spdiags,
        "scipy.sparse.block_diag": _block_diag,
        "scipy.sparse.kron": _kron,
    }
