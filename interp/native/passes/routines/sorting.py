"""A stable merge sort that puts NaN last."""

from __future__ import annotations

from chad.interp.native.passes.routines.writing import (
    Terms,
    array,
    branch,
    loop,
    number,
    replaced,
    total,
)
from chad.lang import ir
from chad.lang.ops.formulas import Term, call


def _overtakes(a: Term, b: Term) -> Term:
    only_b_is_nan = call("logical_and", call("equal", a, a), call("not_equal", b, b))
    return call("logical_or", a < b, only_b_is_nan)


def argsort(vector: Term) -> Term:
    n = vector.length

    def merge_runs(_: Term, going: Term, run: Term, order: Term) -> Terms:
        """Merge each pair of sorted runs, from `left` to `middle` and from `right` to `end`."""

        def take_next(k: Term, *places: Term) -> Terms:
            def of_next_pair() -> Terms:
                return [k, *(call("min", k + runs * run, n) for runs in (1, 1, 2))]

            left, right, middle, end = branch(k < places[-1], lambda: places, of_next_pair)
            (takes_right,) = branch(
                call("logical_and", left < middle, right < end),
                lambda: [_overtakes(vector[order[right]], vector[order[left]])],
                lambda: [call("equal", left, middle)],
            )
            return branch(
                takes_right,
                lambda: [left, right + 1, middle, end, order[right]],
                lambda: [left + 1, right, middle, end, order[left]],
            )

        return [2 * run < n, 2 * run, loop(n, [number(n, 0)] * 4, take_next)[-1]]

    starts = [n > 1, number(n, 1, ir.I64), array(n, lambda k: k)]
    return loop(None, starts, merge_runs)[-1]


def partition(keys: Term) -> Term:
    """Give what `argsort` does for keys that are 0 or 1, in one pass."""
    n = keys.length

    def place(k: Term, front: Term, back: Term, order: Term) -> Terms:
        key = keys[k]
        return [front + 1 - key, back + key, replaced(order, [front + key * (back - front)], k)]

    zero = number(n, 0)
    return loop(n, [zero, n - total(n, keys.__getitem__), array(n, lambda k: zero)], place)[-1]
