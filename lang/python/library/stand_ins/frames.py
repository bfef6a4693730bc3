"""The stand-in for a pandas DataFrame."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from chad.lang.python.library.stand_ins import labels
from chad.lang.python.library.stand_ins.arithmetic import (
    converted,
    deferred,
    in_python,
    is_a,
    plain,
)
from chad.lang.python.library.stand_ins.labelled import Labelled, gathered, numbers
from chad.lang.python.library.stand_ins.series import Accessor, Groups, Series


def _of_matrix(values: Any, index: Any, columns: Any) -> Any:
    return DataFrame(None, {}, values, index, columns)


def _of_columns(live: Any, own: Any) -> Any:
    return DataFrame(live, own, None, live.index, live.columns)


def _frame(data: Any, index: Any = None, columns: Any = None) -> Any:
    if not isinstance(data, dict):
        values = np.array(plain(data))
        values = values[:, None] if values.ndim == 1 else values
        rows = in_python("pandas.Index", labels.index_of, index, values.shape[0])
        return _of_matrix(
            values, rows, in_python("pandas.Index", labels.index_of, columns, values.shape[1])
        )
    if columns is not None:
        raise NotImplementedError("a DataFrame of differentiated columns takes no `columns`")
    shapes = {name: _blank(each) for name, each in data.items()}
    return _of_columns(in_python("pandas.DataFrame", labels.frame, shapes, index, None), {}).assign(
        **{name: each for name, each in data.items() if _is_numeric(each)}
    )


def _is_numeric(column: Any) -> bool:
    """Tell whether a column may be differentiated, and so is kept apart from the live ones."""
    return (
        is_a(column, Series)
        or isinstance(column, float)
        or (isinstance(column, np.ndarray) and column.dtype.kind == "f")
        or (isinstance(column, list) and isinstance(column[0], float))
    )


def _blank(column: Any) -> Any:
    """Return a column of the same shape and labels, which holds nothing differentiated."""
    if not _is_numeric(column):
        return column
    zeros = np.zeros(np.shape(numbers(column)))
    return column._like(zeros) if is_a(column, Series) else zeros[()]


class DataFrame(Labelled):
    """Its numbers are one `matrix`, or else its columns are those of `live` and of `own`.

    In the second case any column of `live` may hold text or dates, and `own` has arrays in place
    of some of them.
    """

    priority = 3
    makers = {"pandas.DataFrame": _frame}  # noqa: RUF012

    def __init__(self, live: Any, own: Any, matrix: Any, index: Any, columns: Any) -> None:
        self.live, self.own, self.matrix, self.index, self.columns = (
            live,
            own,
            matrix,
            index,
            columns,
        )

    @classmethod
    def stands_for(cls, kind: type) -> bool:
        return labels.is_loaded() and kind is labels.pandas().DataFrame

    @classmethod
    def real_class(cls) -> type:
        return labels.pandas().DataFrame  # type: ignore[no-any-return]

    @staticmethod
    def _of(live: Any) -> Any:
        return _of_columns(live, {})

    @property
    def values(self) -> Any:
        if self.live is None:
            return self.matrix
        if self.own:
            return np.stack([plain(self[each]) for each in self.columns], axis=1)
        return plain(in_python("pandas.DataFrame.to_numpy", labels.numbers_of, self.live))

    def _real(self) -> Any:
        if self.live is None:
            return deferred(labels.frame, self.matrix, self.index, self.columns)
        found = self.live
        for name, values in self.own.items():
            found = deferred(labels.with_column, found, name, values)
        return found

    def _like(self, values: Any) -> Any:
        return _of_matrix(values, self.index, self.columns)

    def _axis(self, axis: Any) -> Any:
        return {"index": 0, "columns": 1}.get(axis, axis)

    def _reduced(self, values: Any, axis: Any) -> Any:
        return (
            values if axis is None else Series(values, self.index if axis else self.columns, None)
        )

    def _lined_up(self, other: Any) -> Any:
        other = converted(other)
        if is_a(other, Series):
            raise NotImplementedError("this takes a number, an array or a DataFrame, not a Series")
        if is_a(other, DataFrame):
            in_python("pandas.DataFrame.align", labels.require_equal, self.index, other.index)
            in_python("pandas.DataFrame.align", labels.require_equal, self.columns, other.columns)
        return numbers(other)

    def _combined(self, function: Any, a: Any, b: Any, axis: Any = "columns") -> Any:
        a, b = converted(a), converted(b)
        values, axes = [numbers(a), numbers(b)], [self.index, self.columns]
        if is_a(a, Labelled) and is_a(b, Labelled):
            has_series = is_a(a, Series) or is_a(b, Series)
            for along in (self._axis(axis),) if has_series else (0, 1):
                own = [it.columns if along and is_a(it, DataFrame) else it.index for it in (a, b)]
                if (
                    joined := in_python("pandas.DataFrame.align", labels.aligned, *own)
                ) is not None:
                    axes[along] = joined[0]
                    values = [
                        gathered(values[k], joined[1 + k], min(along, values[k].ndim - 1))
                        for k in (0, 1)
                    ]
        if not self._axis(axis):
            values = [each[:, None] if np.ndim(each) == 1 else each for each in values]
        return _of_matrix(function(*values), *axes)

    def _compared(self, function: Any, a: Any, b: Any) -> Any:
        return self._like(function(self.values, self._lined_up(b)))

    def dot(self, other: Any) -> Any:
        other = converted(other)
        if is_a(other, Labelled):
            order = in_python("pandas.DataFrame.dot", labels.matched, self.columns, other.index)
            found = self.values @ other.values[order]
        else:
            found = self.values @ numbers(other)
        if found.ndim == 1:
            return Series(found, self.index, None)
        columns = other.columns if is_a(other, DataFrame) else None
        return _of_matrix(
            found, self.index, in_python("pandas.Index", labels.index_of, columns, found.shape[1])
        )

    __matmul__ = dot

    def __rmatmul__(self, other: Any) -> Any:
        found = self.T.dot(other if is_a(other, Series) else np.transpose(numbers(other)))
        return found if is_a(found, Series) else found.T

    @property
    def T(self) -> Any:
        return _of_matrix(self.values.T, self.columns, self.index)

    # Columns and rows

    def _by_columns(self) -> Any:
        """Return this frame with its columns apart."""
        if self.live is not None:
            return self
        blank = in_python("pandas.DataFrame", labels.frame, math.nan, self.index, self.columns)
        return _of_columns(blank, {name: self.matrix[:, k] for k, name in enumerate(self.columns)})

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, slice) or (hasattr(key, "dtype") and key.dtype == bool):
            return self._at(*self._located("", key))
        whole = self._by_columns()
        if isinstance(key, list) or hasattr(key, "dtype"):
            chosen = whole.live[key]
            return _of_columns(chosen, {it: whole.own[it] for it in whole.own if it in chosen})
        return Series(whole.own[key], self.index, key) if key in whole.own else whole.live[key]

    def __setitem__(self, key: Any, value: Any) -> None:
        whole = self._by_columns()
        own = {name: each for name, each in whole.own.items() if name != key}
        if _is_numeric(value):
            found = Series(np.zeros(len(self)), self.index, key)._lined_up(value)
            own[key], value = np.broadcast_to(found, len(self)).copy(), math.nan
        live = in_python("pandas.DataFrame.__setitem__", labels.with_column, whole.live, key, value)
        self._become(_of_columns(live, own))

    def assign(self, **columns: Any) -> Any:
        found = self.copy()
        for name, value in columns.items():
            found[name] = value(found) if callable(value) else value
        return found

    def copy(self, deep: bool = True) -> Any:
        return DataFrame(self.live, self.own, self.matrix, self.index, self.columns)

    def _located(self, accessor: str, key: Any) -> Any:
        rows, *columns = key if isinstance(key, tuple) and accessor else (key,)
        found = in_python(
            "pandas.DataFrame.loc", labels.selected, self.index, accessor.replace("at", "loc"), rows
        )
        return *found, *[
            self.columns[it] if accessor[0] == "i" or it == slice(None) else it for it in columns
        ]

    def _at(self, index: Any, positions: Any, *columns: Any) -> Any:
        chosen = converted(self[columns[0]]) if columns else self
        if is_a(chosen, Series):
            return chosen._at(index, positions)
        if index is None:
            return Series(chosen.values[positions], chosen.columns, None)
        if chosen.live is None:
            return _of_matrix(chosen.matrix[positions], index, chosen.columns)
        live = in_python("pandas.DataFrame.take", labels.taken, chosen.live, positions)
        return _of_columns(live, {name: each[positions] for name, each in chosen.own.items()})

    def _assign(self, accessor: str, key: Any, value: Any) -> None:
        if accessor not in ("loc", "at") or not (
            isinstance(key, tuple) and isinstance(key[1], str)
        ):
            raise NotImplementedError("assign to one named column, as in `table.loc[rows, 'x']`")
        blank = Series(np.full(len(self), math.nan), self.index, key[1])
        column = converted(self[key[1]]).copy() if key[1] in self.columns else blank
        column._assign(accessor, key[0], value)
        self[key[1]] = column

    def __len__(self) -> int:
        return len(self.matrix if self.live is None else self.live)

    def __iter__(self) -> Any:
        return iter(self.columns)

    def __contains__(self, label: Any) -> bool:
        return label in self.columns

    def dropna(self) -> Any:
        keep = (
            self._by_columns()
            .live.drop(columns=[*self._by_columns().own])
            .notna()
            .all(axis=1)
            .to_numpy()
        )
        for each in self._by_columns().own.values():
            keep = keep & ~np.isnan(each)
        return self[keep]

    def apply(self, func: Any, axis: Any = 0) -> Any:
        if not self._axis(axis):
            return Series(np.array([func(self[each]) for each in self.columns]), self.columns, None)
        if self.live is not None and not self.own:
            found = [func(row) for _, row in self.live.iterrows()]
        else:
            found = [func(Series(each, self.columns, None)) for each in self.values]
        return Series(np.array(found), self.index, None)

    def groupby(self, by: Any, **keywords: Any) -> Any:
        whole = self._by_columns()
        if any(
            isinstance(it, str) and it in whole.own for it in (by if isinstance(by, list) else [by])
        ):
            raise NotImplementedError("a differentiated column cannot be the key of `groupby`")
        return _Grouped(
            whole,
            *in_python("pandas.DataFrame.groupby", labels.grouped, whole.live, (by,), keywords),
        )

    def __getattr__(self, name: str) -> Any:
        if name in ("loc", "iloc", "at", "iat"):
            return Accessor(self, name)
        if name == "shape":
            return len(self), len(self.columns)
        if not hasattr(type(self), name):
            if name not in self.columns:
                raise AttributeError("this DataFrame has no such attribute or column")
            return self[name]
        return self._other_attribute(name, "DataFrame")


class _Grouped:
    """A grouped DataFrame, of which one column can be chosen."""

    def __init__(self, frame: Any, index: Any, codes: Any) -> None:
        self._frame, self._index, self._codes = frame, index, codes

    def __getitem__(self, name: Any) -> Any:
        if not is_a(column := converted(self._frame[name]), Series):
            raise NotImplementedError("choose one column of these groups, as in `groups['x']`")
        return Groups(column, self._index, self._codes)

    def __getattr__(self, name: str) -> Any:
        if name not in self._frame:
            raise NotImplementedError("choose one column of these groups, as in `groups['x']`")
        return self[name]
