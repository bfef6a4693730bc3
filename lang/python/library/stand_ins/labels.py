"""What pandas does with labels, which runs in CPython for the stand-ins of its classes.

The real operation is applied to the *positions* 0, 1, 2, ... in place of the numbers. Its result
then says where each number goes, with -1 for a NaN. So alignment and indexing are pandas's own.
"""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

_POSITION = "the position of a row"  # the name of a passing column


def pandas() -> Any:
    """Return the module. Only a program that has imported it can get here."""
    return sys.modules["pandas"]


def is_loaded() -> bool:
    return "pandas" in sys.modules


def _dtypes(live: Any) -> Any:
    return list(live.dtypes) if live.ndim == 2 else [live.dtype]


def holds_numbers(live: Any) -> bool:
    """Tell whether all dtypes are NumPy's numbers. `pd.NA` compares in its own way, unlike NaN."""
    return all(isinstance(each, np.dtype) and each.kind in "biuf" for each in _dtypes(live))


def is_narrow(live: Any) -> bool:
    return any(it.kind == "u" or (it.kind == "i" and it.itemsize < 4) for it in _dtypes(live))


def numbers_of(live: Any) -> Any:
    """Return the numbers of a Series or a DataFrame. Bools beside other numbers become floats."""
    found = live.to_numpy()
    return found.astype(float) if found.dtype.kind == "O" else found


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


def is_assignable(index: Any, accessor: str, key: Any) -> bool:
    """Tell whether an assignment to this key adds no label."""
    try:
        selected(index, accessor, key)
    except KeyError:
        return False
    return True


def extended(index: Any, label: str) -> Any:
    """Return the index that a Series has after an assignment to a new label."""
    series = pandas().Series(0.0, index)
    series[label] = 0.0
    return series.index


def aligns(accessor: str, key: Any) -> bool:
    """Tell whether a Series that is assigned to this key is first aligned by its labels."""
    return accessor in ("loc", "at") or (not accessor and np.asarray(key).dtype == bool)


def looked_up(live: Any, keys: Any) -> Any:
    """Return the position among `keys` of each element of a Series."""
    return _listed(live.astype(object).map(_positions(pandas().Index(keys))))


def moved_rows(live: Any, method: str, arguments: Any, keywords: Any) -> Any:
    """Call a method of a DataFrame that moves or drops rows. Also return their old positions."""
    marked = with_column(live, _POSITION, np.arange(len(live)))
    found = getattr(marked, method)(*arguments, **keywords)
    return found, found.pop(_POSITION).to_numpy()


def moved(index: Any, method: str, arguments: Any, keywords: Any) -> Any:
    """Call a method that only moves or drops elements, such as `shift`."""
    return _found(getattr(_positions(index), method)(*arguments, **keywords))


def reindexed(index: Any, wanted: Any) -> Any:
    return None if index.equals(wanted) else _listed(_positions(index).reindex(wanted))


def taken(live: Any, positions: Any) -> Any:
    return live.take(positions)


def grouped(live: Any, arguments: Any, keywords: Any) -> Any:
    """Return the labels of the groups, and the group of each row, which is -1 for none.

    Return None if the result would have other rows than one for each group with members.
    """
    rows = live if isinstance(live, pandas().DataFrame) else _positions(live)
    groups = rows.groupby(*arguments, **keywords)
    sizes = groups.size()
    if not isinstance(sizes, pandas().Series) or (sizes == 0).any():
        return None
    return sizes.index, _listed(groups.ngroup())


def with_column(live: Any, name: Any, value: Any) -> Any:
    found = live.copy(deep=False)
    found[name] = value
    return found


def joined(indices: Any, ignore_index: bool) -> Any:
    return pandas().concat([*map(_positions, indices)], ignore_index=ignore_index).index


def side_by_side(parts: Any, ignore_index: bool) -> Any:
    """Return the index and the columns of joined Series, given the index and the name of each."""
    blanks = [series(0.0, *each) for each in parts]
    found = pandas().concat(blanks, axis=1, ignore_index=ignore_index)
    return found.index, found.columns


def chosen_columns(columns: Any, accessor: str, key: Any) -> Any:
    """Return the name of the column that `.loc` or the like selects, or a list of several."""
    index, positions = selected(columns, accessor, key)
    return columns[positions] if index is None else list(index)
