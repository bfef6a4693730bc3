"""The determinant that `numpy.linalg.det` and `scipy.linalg.det` share.

The value is computed as NumPy computes it, from a sign and a logarithm. That formula has no slope
at a singular matrix, and its second slopes are inexact near one. So the slopes come from another
formula, which is removed from the program unless a derivative is taken.

Most of this is NumPy code that chad compiles. See Note [Written functions].
"""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from chad.lang import ir
from chad.lang.ir.regions import ruled
from chad.lang.ir.replay import Replay
from chad.lang.python.library import intrinsics
from chad.lang.python.values.objects import Builtin, Object
from chad.lang.python.values.state import ReaderState


def on_each(function: Any, a: Any) -> Any:
    """Apply a function that gives a number to each matrix of a stack."""
    if a.ndim == 2:
        return function(a)
    found = np.zeros(a.shape[:-2], a.dtype)
    for k in range(len(a)):
        found[k] = on_each(function, a[k])
    return found


def determinant(a: Any) -> Any:
    """Return the determinant of one matrix, with slopes that are right even if it is singular."""
    return _with_slopes_of(_by_logarithm(a), _smoothly, a)


def _by_logarithm(a: Any) -> Any:
    sign = intrinsics.det_sign(a)
    return sign * np.exp(np.where(sign == 0, 0, intrinsics.logdet(a)))


def _smoothly(a: Any) -> Any:
    """Compute the determinant by a formula that is smooth at singular matrices."""
    return _by_expansion(a) if len(a) <= 3 else _by_blocks(a)


def _by_expansion(a: Any) -> Any:
    """Compute the determinant of at most three rows as a polynomial."""
    if len(a) < 2:
        return a[0, 0] if len(a) else 1.0
    first = a[0, 0] * a[1, 1] - a[0, 1] * a[1, 0]
    if len(a) == 2:
        return first
    second = a[0, 0] * a[1, 2] - a[0, 2] * a[1, 0]
    third = a[0, 1] * a[1, 2] - a[0, 2] * a[1, 1]
    return a[2, 2] * first - a[2, 1] * second + a[2, 0] * third


def _by_blocks(a: Any) -> Any:
    """Compute det [[A, B], [C, D]] = det(A) det(D - C A^-1 B), where D has three rows.

    The rows and columns are first ordered so that A is as far from singular as it can be. The last
    factor is a polynomial, so all slopes are right if the rank is at most 3 short of full. If it is
    lower still, the slopes are given as zero, which is right up to the third order.
    """
    count = len(a) - 3
    rows, columns = _pivot_order(intrinsics.stop_gradient(a), count)
    whole = a[rows[:, None], columns]
    corner = whole[:count, :count]
    # The slopes solve with the transpose too, whose elimination rounds differently.
    regular = intrinsics.det_sign(corner) * intrinsics.det_sign(corner.T) != 0
    corner = np.where(regular, corner, np.eye(count))
    last = np.arange(3) + count
    right, below = whole[:count, last], whole[last, :count]
    rest = whole[last[:, None], last] - below @ intrinsics.solve(corner, right)
    sign = _parity(rows) * _parity(columns) * regular
    return sign * _by_logarithm(corner) * _by_expansion(rest)


def _pivot_order(rest: Any, count: Any) -> Any:
    """Order the rows and the columns by `count` steps of elimination with complete pivoting."""
    size = len(rest)
    row_steps, column_steps = np.full(size, size), np.full(size, size)
    for step in range(count):
        # Sums are quicker than maxima, and find an element that is nearly as large.
        row = np.argmax(np.where(row_steps == size, np.sum(np.abs(rest), 1), -1))
        column = np.argmax(np.where(column_steps == size, np.abs(rest[row]), -1))
        row_steps[row], column_steps[column] = step, step
        pivot = rest[row, column]
        ratios = rest[row] / np.where(pivot == 0, 1, pivot)
        rest = rest - np.outer(rest[:, column], ratios)
    return np.argsort(row_steps), np.argsort(column_steps)


def _parity(order: Any) -> Any:
    """Return the sign of a permutation."""
    places = np.arange(len(order))
    return 1 - 2 * (np.sum((places[:, None] < places) & (order[:, None] > order)) % 2)


def _ruled_by(state: ReaderState, value: Object, model: Object, matrix: Object) -> Object:
    """Return `value`, but give it the derivatives of `model(matrix)`."""
    builder, kept = state.builder, state.numeric(value).atom
    with builder.inside(scope := builder.new_scope([])):
        found = state.numeric(state.call(model, matrix)).atom
    # Drop the model's bounds checks. They cannot fail, and would keep unused code in the program.
    (moving,) = Replay(builder, effects=False).block(scope.block([found]))
    rule = ir.Rule("det", partial(_passing_on, kept.dtype))
    return state.wrap(ruled(builder, [kept], [moving], [], rule)[0])


def _passing_on(dtype: ir.DType) -> ir.Function:
    parameters = tuple(ir.Var(dtype) for _ in ("argument", "value", "cotangent"))
    return ir.Function(parameters, ir.Block((), parameters[-1:]))


_with_slopes_of: Any = Builtin("with_slopes_of", _ruled_by)
