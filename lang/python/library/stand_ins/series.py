"""The stand-ins for a pandas Series, and for what its `groupby` and `rolling` give."""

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
from chad.lang.python.library.stand_ins.labelled import Labelled, gathered, numbers, without_missing

_MOVING = (
    "head",
    "tail",
    "sort_index",
    "reindex",
    "drop",
    "take",
    "reset_index",
    "set_axis",
    "repeat",
)


def _series(data: Any, index: Any = None, dtype: Any = None, name: Any = None) -> Any:
    if isinstance(data, dict):
        return _series(_series([*data.values()], [*data]), index, dtype, name)
    data = converted(data)
    if is_a(data, Series):
        found = data if index is None else data.reindex(index)
        return Series(
            np.array(found.values, dtype), found.index, data.name if name is None else name
        )
    values = np.array(plain(data), dtype)
    if not values.ndim:
        values = np.full(1 if index is None else len(index), values)
    return Series(values, in_python("pandas.Index", labels.index_of, index, len(values)), name)


def _concat(objs: Any, ignore_index: bool = False) -> Any:
    parts = [converted(each) for each in objs]
    if not all(is_a(each, Series) for each in parts):
        raise NotImplementedError("`concat` of differentiated values joins only Series, end to end")
    index = in_python("pandas.concat", labels.joined, [it.index for it in parts], ignore_index)
    return Series(np.concatenate([each.values for each in parts]), index, None)


class Series(Labelled):
    makers = {"pandas.Series": _series, "pandas.concat": _concat}  # noqa: RUF012

    def __init__(self, values: Any, index: Any, name: Any) -> None:
        self.values, self.index, self.name = values, index, name

    @classmethod
    def stands_for(cls, kind: type) -> bool:
        return labels.is_loaded() and kind is labels.pandas().Series

    @classmethod
    def real_class(cls) -> type:
        return labels.pandas().Series  # type: ignore[no-any-return]

    @staticmethod
    def _of(live: Any) -> Any:
        values = in_python("pandas.Series.to_numpy", labels.numbers_of, live)
        return Series(plain(values), live.index, live.name)

    def _real(self) -> Any:
        return deferred(labels.series, self.values, self.index, self.name)

    def _like(self, values: Any) -> Any:
        return Series(values, self.index, self.name)

    def _axis(self, axis: Any) -> Any:
        if axis not in (0, None, "index"):
            raise ValueError("a Series has only the axis 0")
        return 0

    def _reduced(self, values: Any, axis: Any) -> Any:
        return values

    def _lined_up(self, other: Any) -> Any:
        """Return the numbers of an operand in the order of this Series's labels."""
        other = converted(other)
        if not is_a(other, Series):
            return numbers(other)
        positions = in_python("pandas.Series.reindex", labels.reindexed, other.index, self.index)
        return other.values if positions is None else gathered(other.values, positions)

    def _kept(self, result: Any) -> Any:
        return self._like(self._lined_up(result))

    def _combined(self, function: Any, a: Any, b: Any, axis: Any = 0) -> Any:
        a, b = converted(a), converted(b)
        if not (is_a(a, Series) and is_a(b, Series)):
            found = function(numbers(a), numbers(b))
            if found.shape != self.values.shape:
                raise ValueError("the other operand does not have the length of this Series")
            return self._like(found)
        name = a.name if a.name == b.name else None
        if (joined := in_python("pandas.Series.align", labels.aligned, a.index, b.index)) is None:
            return Series(function(a.values, b.values), a.index, name)
        index, left, right = joined
        return Series(function(gathered(a.values, left), gathered(b.values, right)), index, name)

    def _compared(self, function: Any, a: Any, b: Any) -> Any:
        if is_a(b, Series):
            in_python("pandas.Series.align", labels.require_equal, a.index, b.index)
        return self._combined(function, a, b)

    def dot(self, other: Any) -> Any:
        other = converted(other)
        if not is_a(other, Labelled):
            return self.values @ numbers(other)
        order = in_python("pandas.Series.dot", labels.matched, self.index, other.index)
        found = self.values @ other.values[order]
        return found if is_a(other, Series) else Series(found, other.columns, None)

    __matmul__ = dot

    def __rmatmul__(self, other: Any) -> Any:
        return numbers(other) @ self.values

    # Selecting

    def _at(self, index: Any, positions: Any) -> Any:
        if index is None:
            return self.values[positions]
        return Series(gathered(self.values, positions), index, self.name)

    def _located(self, accessor: str, key: Any) -> Any:
        if accessor in ("iloc", "iat") and isinstance(key, (int, np.integer)):
            return None, key
        return in_python("pandas.Series.loc", labels.selected, self.index, accessor, key)

    def _assign(self, accessor: str, key: Any, value: Any) -> None:
        index, positions = self._located(accessor, key)
        changed = self.values.astype(np.result_type(self.values, numbers(value)))
        changed[positions] = (
            numbers(value) if index is None else self._at(index, positions)._lined_up(value)
        )
        self.values = changed

    def __getitem__(self, key: Any) -> Any:
        return self._at(*self._located("", key))

    def __setitem__(self, key: Any, value: Any) -> None:
        self._assign("", key, value)

    def __iter__(self) -> Any:
        return iter(self.values.tolist())

    def __contains__(self, label: Any) -> bool:
        return label in self.index

    def items(self) -> Any:
        return zip(self.index, self.values.tolist(), strict=True)

    def tolist(self) -> Any:
        return self.values.tolist()

    to_list = tolist

    def item(self) -> Any:
        return self.values.item()

    def rename(self, name: str) -> Any:
        return Series(self.values, self.index, name + "")

    def dropna(self) -> Any:
        return self[~np.isnan(self.values)]

    def sort_values(self, *, ascending: bool = True) -> Any:
        return self.take(np.argsort(self.values if ascending else -self.values))

    def quantile(self, q: float = 0.5) -> Any:
        return np.nanquantile(self.values, float(q))

    def pct_change(self, periods: int = 1) -> Any:
        return self / self.shift(periods) - 1

    def apply(self, func: Any, args: Any = (), **keywords: Any) -> Any:
        return self._like(np.array([func(each, *args, **keywords) for each in self]))

    def map(self, func: Any) -> Any:
        return self.apply(func)

    def _pairs(self, other: Any) -> Any:
        """Return the two Series without the labels for which either lacks a number."""
        return (self + 0 * converted(other)).values, (converted(other) + 0 * self).values

    def cov(self, other: Any) -> Any:
        a, b = self._pairs(other)
        products = (a - np.nanmean(a)) * (b - np.nanmean(b))
        return np.nansum(products) / (np.sum(~np.isnan(products)) - 1)

    def corr(self, other: Any) -> Any:
        a, b = self._pairs(other)
        return self.cov(other) / (np.nanstd(a, ddof=1) * np.nanstd(b, ddof=1))

    def groupby(self, *arguments: Any, **keywords: Any) -> Any:
        found = in_python("pandas.Series.groupby", labels.grouped, self.index, arguments, keywords)
        return Groups(self, *found)

    def rolling(self, window: int) -> Any:
        return Windows(self, window)

    def __getattr__(self, name: str) -> Any:
        if name in ("loc", "iloc", "at", "iat"):
            return Accessor(self, name)
        if name == "dtype":
            return self.values.dtype
        if name in _MOVING:
            return lambda *given, **named: self._moved(name, given, named)
        if not hasattr(type(self), name):
            if name not in self.index:
                raise AttributeError("this Series has no such attribute or label")
            return self[name]
        return self._other_attribute(name, "Series")

    def _moved(self, name: str, given: Any, named: Any) -> Any:
        if (
            "fill_value" in named
            or named.get("inplace")
            or (name == "reset_index" and not named.get("drop"))
        ):
            raise NotImplementedError(
                f"this call of `{name}` has no derivative; leave out its options"
            )
        return self._at(
            *in_python(f"pandas.Series.{name}", labels.moved, self.index, name, given, named)
        )


class Accessor:
    """What `.loc`, `.iloc`, `.at` and `.iat` give."""

    def __init__(self, owner: Any, name: str) -> None:
        self.owner, self.name = owner, name

    def __getitem__(self, key: Any) -> Any:
        return self.owner._at(*self.owner._located(self.name, key))

    def __setitem__(self, key: Any, value: Any) -> None:
        self.owner._assign(self.name, key, value)


class Groups:
    """A grouped Series. `codes` has the group of each element, or -1 if it is in none."""

    def __init__(self, series: Any, index: Any, codes: Any) -> None:
        self.series, self.index, self.codes = series, index, codes

    def _totals(self, terms: Any) -> Any:
        totals = np.zeros(len(self.index) + 1, terms.dtype)
        np.add.at(totals, self.codes, terms)
        return totals[:-1]

    def _by_group(self, values: Any) -> Any:
        return Series(values, self.index, self.series.name)

    def count(self) -> Any:
        return self._by_group(self._totals((~np.isnan(self.series.values)).astype(int)))

    def size(self) -> Any:
        return self._by_group(self._totals(np.ones(len(self.codes), int)))

    def sum(self) -> Any:
        return self._by_group(self._totals(without_missing(self.series.values * 1, 0)))

    def mean(self) -> Any:
        return self._by_group(self.sum().values / self.count().values)

    def var(self, ddof: int = 1) -> Any:
        squares = (self.series.values - gathered(self.mean().values, self.codes)) ** 2
        count = self.count().values - ddof
        total = self._totals(without_missing(squares, 0))
        return self._by_group(np.where(count > 0, total / count, math.nan))

    def std(self, ddof: int = 1) -> Any:
        return self.var(ddof) ** 0.5

    def _extreme(self, function: Any, neutral: float) -> Any:
        found = np.full(len(self.index) + 1, neutral)
        function.at(found, self.codes, without_missing(self.series.values, neutral))
        return self._by_group(np.where(self.count().values > 0, found[:-1], math.nan))

    def max(self) -> Any:
        return self._extreme(np.maximum, -math.inf)

    def min(self) -> Any:
        return self._extreme(np.minimum, math.inf)

    def agg(self, func: str) -> Any:
        return self._by_name(func)

    def transform(self, func: str) -> Any:
        return self.series._like(gathered(self._by_name(func).values, self.codes))

    def _by_name(self, name: Any) -> Any:
        if not isinstance(name, str):
            raise NotImplementedError("groups of differentiated values take a name, such as 'mean'")
        return getattr(self, name)()

    def __getattr__(self, name: str) -> Any:
        raise NotImplementedError(f"`{name}` of groups of differentiated values has no derivative")


class Windows:
    """What `rolling` gives."""

    def __init__(self, series: Any, size: int) -> None:
        self.series, self.size = series, size + 0

    def _reduced(self, function: Any) -> Any:
        padded = np.concatenate([np.full(self.size - 1, math.nan), self.series.values])
        windows = np.lib.stride_tricks.sliding_window_view(padded, self.size)
        return self.series._like(function(np.where(np.isinf(windows), math.nan, windows)))

    def __getattr__(self, name: str) -> Any:
        if name not in ("sum", "mean", "min", "max", "var", "std"):
            raise NotImplementedError(
                f"`{name}` of windows of differentiated values has no derivative"
            )
        options = {"ddof": 1} if name in ("var", "std") else {}
        return lambda: self._reduced(lambda windows: getattr(windows, name)(axis=1, **options))
