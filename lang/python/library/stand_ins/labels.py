"""What pandas does with labels, which runs in CPython for the stand-ins of its classes.

The real operation is applied to the *positions* 0, 1, 2, ... in place of the numbers. Its result
then says where each number goes, with -1 for a NaN. So alignment and indexing are pandas's own.
"""

from __future__ import annotations

import sys
from typing import Any

import numpy as np


def pandas() -> Any:
    """Return the module. Only a program that has imported it can get here."""
    return sys.modules["pandas"]


def is_loaded() -> bool:
    return "pandas" in sys.modules


def numbers_of(live: Any) -> Any:
    """Return the numbers of a Series or a DataFrame, with NaN for those that are missing."""
    found = live.to_numpy()
    if found.dtype.kind == "O":
        kinds = live.dtypes if live.ndim == 2 else [live.dtype]
        if all(map(pandas().api.types.is_numeric_dtype, kinds)):
            return live.to_numpy(float, na_value=np.nan)
    return found


def series(values: Any, index: Any, name: Any) -> Any:
    return pandas().Series(values, index, name=name)


def frame(values: Any, index: Any, columns: Any) -> Any:
    return pandas().DataFrame(values, index, columns)


def index_of(labels: Any, count: int) -> Any:
    found = pandas().RangeIndex(count) if labels is None else pandas().Index(labels)
    if len(found) != count:
        raise ValueError(f"there are {count} values for an index of {len(found)} labels")
    return found


def _positions(index: Any) -> Any:
    return pandas().Series(np.arange(len(index)), index)


def _listed(positions: Any) -> Any:
    return positions.fillna(-1).to_numpy(np.int64)


def aligned(left: Any, right: Any) -> Any:
    """Return the index of a result and the positions in both operands, or None if they agree."""
    if left is right or left.equals(right):
        return None
    first, second = _positions(left).align(_positions(right))
    return first.index, _listed(first), _listed(second)


def require_equal(left: Any, right: Any) -> None:
    if not left.equals(right):
        raise ValueError("only objects with the same labels can be compared")


def matched(inner: Any, other: Any) -> Any:
    """Return the position in `other` of each label of `inner`, for a matrix product."""
    if len(inner.union(other)) > min(len(inner), len(other)):
        raise ValueError("matrices are not aligned")
    return (
        np.arange(len(inner)) if inner.equals(other) else _listed(_positions(other).reindex(inner))
    )


def _found(result: Any) -> Any:
    """Return the index and the positions of a selection. A single element has no index."""
    if isinstance(result, pandas().Series):
        return result.index, _listed(result)
    return None, int(result)


def selected(index: Any, accessor: str, key: Any) -> Any:
    """Select by `series[key]`, or by `series.loc[key]` and the like."""
    positions = _positions(index)
    return _found((getattr(positions, accessor) if accessor else positions)[key])


def moved(index: Any, method: str, arguments: Any, keywords: Any) -> Any:
    """Call a method that only moves or drops elements, such as `shift`."""
    return _found(getattr(_positions(index), method)(*arguments, **keywords))


def reindexed(index: Any, wanted: Any) -> Any:
    return None if index.equals(wanted) else _listed(_positions(index).reindex(wanted))


def taken(live: Any, positions: Any) -> Any:
    return live.take(positions)


def grouped(live: Any, arguments: Any, keywords: Any) -> Any:
    """Return the labels of the groups, and the group of each row, which is -1 for none."""
    rows = live if isinstance(live, pandas().DataFrame) else _positions(live)
    groups = rows.groupby(*arguments, **keywords)
    sizes = groups.size()
    if not isinstance(sizes, pandas().Series) or (sizes == 0).any():
        raise NotImplementedError("chad needs `as_index=True` and `observed=True` for `groupby`")
    return sizes.index, _listed(groups.ngroup())


def with_column(live: Any, name: Any, value: Any) -> Any:
    found = live.copy(deep=False)
    found[name] = value
    return found


def joined(indices: Any, ignore_index: bool) -> Any:
    return pandas().concat([*map(_positions, indices)], ignore_index=ignore_index).index
