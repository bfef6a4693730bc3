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
from chad.lang.python.library.stand_ins.groups import GroupedColumns, groups_of
from chad.lang.python.library.stand_ins.labelled import (
    NO_NUMBERS,
    Labelled,
    covariance,
    gathered,
    numbers,
    require_same_labels,
)
from chad.lang.python.library.stand_ins.series import Accessor, Series, Words

_MOVING = ("head", "tail", "sort_index", "take", "drop", "reset_index", "set_index", "sort_values")


def _of_matrix(values: Any, index: Any, columns: Any) -> Any:
    return DataFrame(None, {}, values, index, columns)


def _of_columns(live: Any, own: Any) -> Any:
    return DataFrame(live, own, None, live.index, live.columns)


def _frame(data: Any, index: Any = None, columns: Any = None) -> Any:
    data = converted(data)
    has_labels = is_a(data, Labelled) or (
        isinstance(data, (list, tuple))
        and any(isinstance(each, dict) or is_a(converted(each), Labelled) for each in data)
    )
    if not (has_labels or isinstance(data, dict)):
        values = np.array(plain(data))
        values = values[:, None] if values.ndim == 1 else values
        rows = in_python("pandas.Index", labels.index_of, index, values.shape[0])
        return _of_matrix(
            values, rows, in_python("pandas.Index", labels.index_of, columns, values.shape[1])
        )
    if columns is not None or (has_labels and index is not None):
        raise NotImplementedError("these differentiated values have labels, and take no others")
    if has_labels:
        if is_a(data, Labelled):
            return data.to_frame() if is_a(data, Series) else data.copy()
        raise NotImplementedError("make this DataFrame from a dict of columns, or from an array")
    shapes = {name: _blank(each) for name, each in data.items()}
    found = _of_columns(in_python("pandas.DataFrame", labels.frame, shapes, index, None), {})
    for name, each in data.items():
        if _is_numeric(each):
            found[name] = each
    return found


def _concat(objs: Any, *, axis: Any = 0, ignore_index: bool = False) -> Any:
    parts = [converted(each) for each in objs]
    if not all(is_a(each, Series) for each in parts):
        raise NotImplementedError("`concat` of differentiated values joins only Series")
    if axis in (0, "index"):
        index = in_python("pandas.concat", labels.joined, [it.index for it in parts], ignore_index)
        name = parts[0].name if all(it.name == parts[0].name for it in parts) else None
        return Series(np.concatenate([each._values for each in parts]), index, name)
    index, columns = in_python(
        "pandas.concat", labels.side_by_side, [(it.index, it.name) for it in parts], ignore_index
    )
    blank = Series(np.zeros(len(index)), index, None)
    return _of_matrix(np.stack([blank._lined_up(each) for each in parts], axis=1), index, columns)


def _is_numeric(column: Any) -> bool:
    """Tell whether a column may be differentiated, and so is kept apart from the live ones."""
    return (
        (is_a(column, Series) and not is_a(column, Words))
        or isinstance(column, float)
        or (isinstance(column, np.ndarray) and column.dtype.kind == "f")
        or (
            isinstance(column, list)
            and (isinstance(column[0], float) or isinstance(column[-1], float))
        )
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
    makers = {"pandas.DataFrame": _frame, "pandas.concat": _concat}  # noqa: RUF012

    def __init__(self, live: Any, own: Any, matrix: Any, index: Any, columns: Any) -> None:
        vars(self).update(
            {"live": live, "own": own, "matrix": matrix, "index": index, "columns": columns}
        )

    def __setattr__(self, name: str, value: Any) -> None:
        if name in ("index", "columns"):
            self._become(self.set_axis(value, axis=name))
        elif name in self.columns and not hasattr(type(self), name):
            self[name] = value
        else:
            raise NotImplementedError(f"assign to `[{name!r}]` of this DataFrame, not to `.{name}`")

    def set_axis(self, names: Any, *, axis: Any = 0) -> Any:
        whole = self._by_columns()
        live = whole.live.set_axis(names, axis=axis)
        pairs = zip(self.columns, live.columns, strict=True)
        return _of_columns(live, {new: whole.own[old] for old, new in pairs if old in whole.own})

    def rename(self, *, columns: Any) -> Any:
        return self.set_axis(self._by_columns().live.rename(columns=columns).columns, axis=1)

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
    def _values(self) -> Any:
        if self.live is None:
            return self.matrix
        if self.own:
            return np.stack([plain(self[each]) for each in self.columns], axis=1)
        if not in_python("pandas.DataFrame.dtypes", labels.holds_numbers, self.live):
            raise NotImplementedError(NO_NUMBERS)
        return plain(in_python("pandas.DataFrame.to_numpy", labels.numbers_of, self.live))

    @property
    def _is_narrow(self) -> Any:
        return self.live is not None and in_python("pandas.dtypes", labels.is_narrow, self.live)

    def _made_of(self, columns: Any) -> Any:
        return _frame(columns)

    def _real(self) -> Any:
        if self.live is None:
            return deferred(labels.frame, self.matrix, self.index, self.columns)
        found = self.live
        for name, values in self.own.items():
            found = deferred(labels.with_column, found, name, values)
        return found

    def _like(self, values: Any) -> Any:
        return _of_matrix(self._checked(values), self.index, self.columns)

    def _axis(self, axis: Any) -> Any:
        return {"index": 0, "columns": 1}.get(axis, axis)

    def _reduced(self, values: Any, axis: Any) -> Any:
        return (
            values if axis is None else Series(values, self.index if axis else self.columns, None)
        )

    def _lined_up(self, other: Any) -> Any:
        """Return the numbers of an operand in the order of this frame's labels."""
        if is_a(other := converted(other), Series):
            raise NotImplementedError("this takes a number, an array or a DataFrame, not a Series")
        values = numbers(other)
        if is_a(other, DataFrame):
            for axis, pair in enumerate([(other.index, self.index), (other.columns, self.columns)]):
                positions = in_python("pandas.DataFrame.reindex", labels.reindexed, *pair)
                values = values if positions is None else gathered(values, positions, axis)
        return values

    def _kept(self, result: Any) -> Any:
        return self._like(self._lined_up(result))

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
                    require_same_labels(function)
                    axes[along] = joined[0]
                    values = [
                        gathered(values[k], joined[1 + k], min(along, values[k].ndim - 1))
                        for k in (0, 1)
                    ]
        if not self._axis(axis):
            values = [each[:, None] if np.ndim(each) == 1 else each for each in values]
        return _of_matrix(self._checked(function(*values)), *axes)

    def _compared(self, function: Any, a: Any, b: Any) -> Any:
        if is_a(b := converted(b), DataFrame):
            in_python("pandas.DataFrame.align", labels.require_equal, self.index, b.index)
        if is_a(b, Labelled):
            names = b.columns if is_a(b, DataFrame) else b.index
            in_python("pandas.DataFrame.align", labels.require_equal, self.columns, names)
        return self._like(function(self._values, numbers(b)))

    def fillna(self, value: Any) -> Any:
        value = converted(value)
        if isinstance(value, dict):
            value = labels.pandas().Series(value)
        if is_a(value := converted(value), Series):
            value = Series(np.zeros(len(self.columns)), self.columns, None)._lined_up(value)
        return Labelled.fillna(self, value)

    def _covariances(self, is_scaled: bool) -> Any:
        values = self._values * 1.0
        found = covariance(values[:, :, None], values[:, None, :], is_scaled)
        return _of_matrix(found, self.columns, self.columns)

    def cov(self) -> Any:
        return self._covariances(False)

    def corr(self) -> Any:
        return self._covariances(True)

    def dot(self, other: Any) -> Any:
        other = converted(other)
        if is_a(other, Labelled):
            order = in_python("pandas.DataFrame.dot", labels.matched, self.columns, other.index)
            found = self._values @ other._values[order]
        else:
            found = self._values @ numbers(other)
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
        return _of_matrix(self._values.T, self.columns, self.index)

    # Columns and rows

    def _by_columns(self) -> Any:
        """Return this frame with its columns apart."""
        if self.live is not None:
            return self
        blank = in_python("pandas.DataFrame", labels.frame, math.nan, self.index, self.columns)
        return _of_columns(blank, {name: self.matrix[:, k] for k, name in enumerate(self.columns)})

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, labels.pandas().DataFrame):
            return self.where(key)
        if isinstance(key, slice) or (hasattr(key, "dtype") and key.dtype == bool):
            return self._at(*self._located("", key))
        whole = self._by_columns()
        if isinstance(key, list) or hasattr(key, "dtype"):
            chosen = whole.live[key]
            return _of_columns(chosen, {it: whole.own[it] for it in whole.own if it in chosen})
        return (
            Series(whole.own[key].copy(), self.index, key) if key in whole.own else whole.live[key]
        )

    def __delitem__(self, key: Any) -> None:
        self._become(self.drop(columns=[key]))

    def __setitem__(self, key: Any, value: Any) -> None:
        if isinstance(key, labels.pandas().DataFrame):
            self._become(self.where(~(self._lined_up(key) == 1), value))
        elif isinstance(key, list) and all(isinstance(each, str) for each in key):
            self._set_columns(key, converted(value))
        elif isinstance(key, (str, int)):
            self._set_column(key, value)
        else:
            raise NotImplementedError("assign to named columns, as in `table.loc[rows, 'x']`")

    def _set_columns(self, names: Any, value: Any) -> None:
        if is_a(value, DataFrame):
            columns = [value[each] for each in value.columns]
        elif is_a(value, Series) or np.ndim(value) == 1:
            raise NotImplementedError("several columns take a number, a matrix or a DataFrame")
        else:
            columns = list(np.transpose(value)) if np.ndim(value) else [value] * len(names)
        for name, column in zip(names, columns, strict=True):
            self._set_column(name, column)

    def _set_column(self, key: Any, value: Any) -> None:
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
        way = accessor.replace("at", "loc")
        found = in_python("pandas.DataFrame.loc", labels.selected, self.index, way, rows)
        return *found, *[
            in_python("pandas.DataFrame.loc", labels.chosen_columns, self.columns, way, each)
            for each in columns
        ]

    def _at(self, index: Any, positions: Any, *columns: Any) -> Any:
        chosen = converted(self[columns[0]]) if columns else self
        if is_a(chosen, Series):
            return chosen._at(index, positions)
        if index is None:
            return Series(chosen._values[positions].copy(), chosen.columns, self.index[positions])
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
            found = [func(self[each]) for each in self.columns]
            if is_a(converted(found[0]), Series):
                return _frame(dict(zip(self.columns, found, strict=True)))
        elif self.live is not None and not self.own:
            found = [func(row) for _, row in self.live.iterrows()]
        else:
            found = [func(Series(each.copy(), self.columns, None)) for each in self._values]
        if (values := np.array(found)).ndim > 1:
            raise NotImplementedError("this function must give one number for each row or column")
        return self._reduced(values, self._axis(axis))

    def _require_plain(self, keys: Any, title: str) -> None:
        for each in keys if isinstance(keys, list) else [keys]:
            if isinstance(each, (str, int)) and each in self._by_columns().own:
                raise NotImplementedError(f"a differentiated column cannot be the key of `{title}`")

    def _moved(self, name: str, given: Any, named: Any) -> Any:
        whole = self._by_columns()
        if (
            len(given) > 1
            or named.get("inplace")
            or (name != "drop" and self._axis(named.get("axis")))
        ):
            raise NotImplementedError(f"`{name}` has no derivative with these options")
        if name in ("sort_values", "set_index"):
            key = given[0] if given else named.get("by", named.get("keys"))
            is_simple = all(each in ("by", "ascending") for each in named) and isinstance(key, str)
            if name == "sort_values" and is_simple and key in whole.own:
                return self.take(self[key]._order(named.get("ascending", True)))
            self._require_plain(key, name)
        live, rows = in_python(
            f"pandas.DataFrame.{name}", labels.moved_rows, whole.live, name, given, named
        )
        return _of_columns(
            live, {key: each[rows] for key, each in whole.own.items() if key in live}
        )

    def groupby(self, by: Any, **keywords: Any) -> Any:
        self._require_plain(by, "groupby")
        whole = self._by_columns()
        keys = by if isinstance(by, list) else [by]
        names = None  # a key that is a Series may be one of the columns, which pandas leaves out
        if all(isinstance(each, str) for each in keys):
            names = [each for each in self.columns if each not in keys]
        return GroupedColumns(whole, names, *groups_of(whole.live, (by,), keywords))

    def __getattr__(self, name: str) -> Any:
        if name in ("loc", "iloc", "at", "iat"):
            return Accessor(self, name)
        if name in _MOVING:
            return lambda *given, **named: self._moved(name, given, named)
        if name == "shape":
            return len(self), len(self.columns)
        if not hasattr(type(self), name):
            if name not in self.columns:
                raise AttributeError("this DataFrame has no such attribute or column")
            return self[name]
        return self._other_attribute(name, "DataFrame")
