"""The functions that exported code may call. A module gets the text of those that it needs.

They are short, since users read them, and they use nothing of chad.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import scipy.linalg
import scipy.sparse.linalg


def scale(a: Any, b: Any, *more: Any) -> Any:
    """Multiply, but give 0 where a factor is 0, so that an unused NaN or infinity has no slope."""
    product = a * b
    if np.isnan(product).any():
        product = np.where((a == 0) | (b == 0), 0, product)[()]
    return scale(product, *more) if more else product


def scale_dot(a: Any, b: Any, dot: Any = np.matmul) -> Any:
    """Return `a @ b`, but count 0 times NaN or infinity as 0, so that those have no slope."""
    if not np.isnan(found := dot(a, b)).any():
        return found
    tame_a, tame_b = np.where(np.isfinite(a), a, 0), np.where(np.isfinite(b), b, 0)
    is_spoilt = dot(a != tame_a, b != 0) | dot(a != 0, b != tame_b)
    return np.where(is_spoilt, found, dot(tame_a, tame_b))[()]


def scale_einsum(subscripts: str, a: Any, b: Any, optimize: bool = False) -> Any:
    """Do for `np.einsum` what `scale_dot` does for `@`."""
    return scale_dot(a, b, lambda x, y: np.einsum(subscripts, x, y, optimize=optimize))


def within(index: Any, size: Any) -> Any:
    """Return an index after checking it, since NumPy would count a negative one from the end."""
    if np.size(index) and (np.min(index) < 0 or np.max(index) >= size):
        raise IndexError(f"index out of bounds for an axis of size {size}")
    return index


def by_rows(ufunc: np.ufunc, target: Any, rows: Any, terms: Any) -> None:
    """Do `ufunc.at(target, rows, terms)` a column at a time, which is several times as fast."""
    for k in range(target.shape[1]):
        ufunc.at(target[:, k], rows.ravel(), terms[..., k].ravel())


def segments(counts: Any) -> tuple[Any, ...]:
    """List each position of `counts` that many times. Last comes which time it is."""
    flat = np.maximum(counts, 0).ravel()
    owners = np.repeat(np.arange(flat.size), flat)
    steps = np.arange(owners.size) - (np.cumsum(flat) - flat)[owners]
    return *np.indices(counts.shape).reshape(counts.ndim, flat.size)[:, owners], steps


def truncated(x: Any, dtype: Any) -> Any:
    """Convert floats to integers. One that does not fit gives the nearest that does, and NaN 0."""
    least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
    whole = np.where(np.abs(x) < -float(least), x, 0).astype(dtype)
    return np.where(x >= -float(least), most, np.where(x <= least, least, whole))[()]


# Linear algebra, which gives NaN for a matrix that it cannot use


def cholesky(a: Any) -> Any:
    """Return the lower Cholesky factor, or NaN if `a` is not positive definite."""
    try:
        factor = np.linalg.cholesky((a + a.mT) / 2)
    except np.linalg.LinAlgError:
        return np.array([cholesky(each) for each in a]) if a.ndim > 2 else a * np.nan
    return np.where(np.isnan(factor).any(axis=(-2, -1), keepdims=True), np.nan, factor)


def solve(a: Any, b: Any) -> Any:
    """Solve `a @ x == b`, or give NaN if `a` is singular."""
    try:
        return (
            np.linalg.solve(a, b[..., None])[..., 0] if b.ndim < a.ndim else np.linalg.solve(a, b)
        )
    except np.linalg.LinAlgError:
        return np.array([*map(solve, a, b)]) if a.ndim > 2 else b * np.nan


def solve_lower(a: Any, b: Any) -> Any:
    """Solve `np.tril(a) @ x == b`, or give NaN if that is singular."""
    if a.ndim > 2 or not np.diagonal(a).all():
        return solve(np.tril(a), b)
    return scipy.linalg.solve_triangular(a, b, lower=True, check_finite=False)


def solve_upper(a: Any, b: Any) -> Any:
    """Solve `np.triu(a) @ x == b`, or give NaN if that is singular."""
    if a.ndim > 2 or not np.diagonal(a).all():
        return solve(np.triu(a), b)
    return scipy.linalg.solve_triangular(a, b, check_finite=False)


def scale_solve(solve: Any, a: Any, b: Any) -> Any:
    """Solve, but give zeros for a column of zeros, so that an unused bad matrix has no slope."""
    x = solve(a, b)
    return np.where(np.isnan(x) & ~b.any(axis=0), 0, x)


def sparse_solve(entries: Any, rows: Any, columns: Any, ordering: Any, b: Any) -> Any:
    """Solve with the sparse matrix that has these entries."""
    if entries.ndim > 1:
        return np.array([*map(sparse_solve, entries, rows, columns, ordering, b)])
    matrix = scipy.sparse.csc_array((entries, (rows, columns)), (len(b), len(b)))
    return scipy.sparse.linalg.splu(matrix).solve(b)


def attempted(
    function: Any, operands: Sequence[Any], results: Sequence[Any], batch: int = 0
) -> Any:
    """Fill in the results of a function, but leave those of the operands that it rejects.

    The arrays have `batch` more axes in front, along which they are treated separately.
    """
    try:
        found = function(*operands) if all(each.size for each in operands) else [0] * len(results)
        for result, part in zip(
            results, found if isinstance(found, list | tuple) else [found], strict=True
        ):
            result[...] = part
    except (ValueError, ArithmeticError, RuntimeError):
        for k in range(len(operands[0]) if batch else 0):
            attempted(
                function, [it[k] for it in operands], [it[k, ...] for it in results], batch - 1
            )
    return tuple(each[()] for each in results) if len(results) > 1 else results[0][()]


def on_real_parts(function: Any, counts: Sequence[int]) -> Callable[..., Any]:
    """Make a function of a matrix work on real arrays. `counts` has 2 for each complex one."""

    def apply(a: Any, *others: Any) -> Any:
        a, others = (a + 1j * others[0], others[1:]) if counts[0] == 2 else (a, others)
        if not np.isfinite(a).all():
            raise ValueError("LAPACK needs finite numbers")
        found = function(np, a, *others)
        pairs = zip(found if counts[2:] else [found], counts[1:], strict=True)
        return [part for each, count in pairs for part in (each.real, each.imag)[:count]]

    return apply


# Arguments and results


def integers(given: Any, dtype: Any) -> Any:
    """Convert to integers or to bools, but refuse numbers that this would change."""
    found = (given := np.asarray(given)).astype(dtype, copy=False)
    if found is not given and np.any((found != given) | (bool in (found.dtype, given.dtype))):
        raise TypeError(f"this function was exported for values of type {found.dtype} here")
    return found[()]


def complex_of(real: Any, imag: Any) -> Any:
    """Join two parts exactly. `real + 1j * imag` would spread a NaN."""
    made = np.empty(np.shape(real), np.result_type(real, np.complex64))
    made.real, made.imag = real, imag
    return made[()]


def instance(kind: type, fields: dict[str, Any]) -> Any:
    """Make an object with these attributes, without running its constructor."""
    made: Any = (BaseException if issubclass(kind, BaseException) else object).__new__(kind)
    for name, value in fields.items():
        object.__setattr__(made, name, value)
    return made


@dataclasses.dataclass(frozen=True)
class Some:
    value: Any


@dataclasses.dataclass(frozen=True)
class Left:
    value: Any


@dataclasses.dataclass(frozen=True)
class Right:
    value: Any


def picked(given: Any, path: Sequence[Any]) -> Any:
    """Follow keys into a value. `...` is every item, and `(case,)` a payload or else None.

    A last `[case]` asks whether the value is that case.
    """
    if not path:
        return given
    if isinstance(key := path[0], list | tuple):
        is_named = isinstance(given, dict) and key[0] in given
        is_case = is_named or type(given).__name__ == key[0]
        if isinstance(key, list) or not is_case:
            return is_case if isinstance(key, list) else None
        return picked(given[key[0]] if is_named else given.value, path[1:])
    if given is None:
        return None
    return [picked(it, path[1:]) for it in given] if key is ... else picked(given[key], path[1:])


def length_of(*places: tuple[Any, int]) -> int:
    """Return the length of the first of these axes that has data, in arrays with None for gaps."""
    for rows, axis in places:
        level = [rows]
        for _ in range(axis):
            level = [item for each in level if each is not None for item in each]
        if lengths := [len(each) for each in level if each is not None]:
            return lengths[0]
    return 0


def gathered(rows: Any, shape: Sequence[int], dtype: Any) -> Any:
    """Make an array of nested lists, with zeros where they have None."""
    if rows is None:
        return np.zeros(shape, dtype)[()]
    if not shape:
        return dtype(rows)
    if len(rows) != shape[0]:
        raise ValueError(f"an argument has an axis of size {len(rows)} in place of {shape[0]}")
    return np.array([gathered(each, shape[1:], dtype) for each in rows], dtype).reshape(shape)


# Code that runs as the user wrote it


def raised(step: Callable[[], object], kind: type[Exception]) -> Exception:
    """Return the exception that a step raised in the call that this function was exported for."""
    try:
        step()
    except kind as error:
        return error
    raise ValueError(f"this function was exported for a call that raises {kind.__name__} here")


def shown(*places: Any) -> None:
    """Make the output of loops. Each place is a function, the times of its calls, and operands."""
    calls = [(row, show) for show, *columns in places for row in zip(*columns, strict=True)]
    for (_, *operands), show in sorted(calls, key=lambda each: each[0][0]):
        show(*operands)


class NoMemo:
    """Computes a result anew each time, where the compiled function remembers it."""

    def call(self, function: Any, /, *arguments: Any, **named: Any) -> Any:
        return function(*arguments, **named)


class WithRule:
    """A function and its derivative rule."""

    def __init__(self, **fields: Any) -> None:
        vars(self).update(fields)

    def __call__(self, /, *arguments: Any, **named: Any) -> Any:
        return vars(self)["fun"](*arguments, **named)


def part_of(given: Any, path: Sequence[Any], shape: Sequence[int], dtype: Any) -> Any:
    """Return a part of what a function or its rule gave, as a new array. None stands for zeros."""
    for key in path:
        is_object = isinstance(key, str) and not isinstance(given, dict)
        given = None if given is None else getattr(given, key) if is_object else given[key]
    found = np.zeros(shape, dtype) if given is None else np.array(given, dtype)
    if found.shape != tuple(shape):
        raise ValueError(f"a function with a rule gave the shape {found.shape}, and not {shape}")
    return found[()]
