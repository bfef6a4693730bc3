"""Models of `itertools`."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from chad.lang.python.library import intrinsics
from chad.lang.python.values import containers
from chad.lang.python.values.objects import Builtin, Object, Rows, number
from chad.lang.python.values.registry import written
from chad.lang.python.values.state import ReaderState


@written("itertools.product")
def _product(*given: Any, repeat: int = 1) -> Any:
    pools = tuple([list(each) for each in given]) * repeat
    count = math.prod([len(each) for each in pools])
    return _lazily(count, lambda position: _digits(pools, position))


def _digits(pools: Any, position: Any) -> Any:
    """Return the tuple at this position in the product of the pools."""
    found: Any = ()
    for pool in pools[::-1]:
        found = (pool[position % max(len(pool), 1)], *found)
        position //= max(len(pool), 1)
    return found


@written("itertools.combinations")
def _combinations(items: Any, r: int) -> Any:
    if intrinsics.constant_if_possible(r) != 2:
        raise NotImplementedError("`combinations` gives only pairs; write nested loops")
    pool = list(items)
    first, second = np.triu_indices(len(pool), 1)
    return _lazily(len(first), lambda k: (pool[first[k]], pool[second[k]]))


@written("itertools.pairwise")
def _pairwise(items: Any, /) -> Any:
    def pairs(pool: Any) -> Any:
        return zip(pool[:-1], pool[1:], strict=True)  # noqa: RUF007

    return (pair for each in (items,) for pair in pairs(list(each)))


@written("itertools.accumulate")
def _accumulate(iterable: Any, func: Any = None, *, initial: Any = None) -> Any:
    return (total for each in (iterable,) for total in _running_totals(each, func, initial))


def _running_totals(items: Any, combine: Any, total: Any) -> Any:
    found = [] if total is None else [total]
    for item in items:
        if total is None:
            total = item
        elif combine is None:
            total = total + item
        else:
            total = combine(total, item)
        found.append(total)
    return found


@written("itertools.chain")
def _chain(*given: Any) -> Any:
    return (item for each in given for item in each)


def _on_demand(state: ReaderState, count: Object, item: Object) -> Object:
    """Return an iterator of `count` items, which calls `item(index)` for each as it is needed."""
    rows = Rows(state.integer(count, "a count"), lambda index: state.call(item, number(index)))
    return containers.iterator(state, lambda: rows)


_lazily: Any = Builtin("lazily", _on_demand)
