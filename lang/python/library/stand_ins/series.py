"""The stand-in for a pandas Series."""

from __future__ import annotations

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
from chad.lang.python.library.stand_ins.groups import Groups, groups_of
from chad.lang.python.library.stand_ins.labelled import (
    NO_NUMBERS,
    Labelled,
    covariance,
    gathered,
    numbers,
    require_same_labels,
)
from chad.lang.python.library.stand_ins.windows import Decaying, Windows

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
            np.array(found._values, dtype), found.index, data.name if name is None else name
        )
    values = np.array(plain(data), dtype)
    if not values.ndim:
        values = np.full(1 if index is None else len(index), values)
    return Series(values, in_python("pandas.Index", labels.index_of, index, len(values)), name)


class Series(Labelled):
    makers = {"pandas.Series": _series}  # noqa: RUF012

    def __init__(self, values: Any, index: Any, name: Any) -> None:
        vars(self).update({"_values": values, "index": index, "name": name, "_is_narrow": False})

    def __setattr__(self, name: str, value: Any) -> None:
        if name not in ("index", "name"):
            raise NotImplementedError(f"assign to `[{name!r}]` of this Series, not to `.{name}`")
        if name == "index":
            value = in_python("pandas.Index", labels.index_of, value, len(self))
        self._set(name, value)

    @classmethod
    def stands_for(cls, kind: type) -> bool:
        return labels.is_loaded() and kind is labels.pandas().Series

    @classmethod
    def real_class(cls) -> type:
        return labels.pandas().Series  # type: ignore[no-any-return]

    @staticmethod
    def _of(live: Any) -> Any:
        if not in_python("pandas.Series.dtype", labels.holds_numbers, live):
            return Words(live)
        values = in_python("pandas.Series.to_numpy", labels.numbers_of, live)
        found = Series(plain(values), live.index, live.name)
        found._set("_is_narrow", found._values.dtype != values.dtype)
        return found

    def _real(self) -> Any:
        return deferred(labels.series, self._values, self.index, self.name)

    def _like(self, values: Any) -> Any:
        return self._relabelled(values, self.index)

    def _relabelled(self, values: Any, index: Any) -> Any:
        return Series(self._checked(values), index, self.name)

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
        return other._values if positions is None else gathered(other._values, positions)

    def _kept(self, result: Any) -> Any:
        return self._like(self._lined_up(result))

    def _combined(self, function: Any, a: Any, b: Any, axis: Any = 0) -> Any:
        a, b = converted(a), converted(b)
        if not (is_a(a, Series) and is_a(b, Series)):
            found = function(numbers(a), numbers(b))
            if found.shape != self._values.shape:
                raise ValueError("the other operand does not have the length of this Series")
            return self._like(found)
        index, left, right = a.index, a._values, b._values
        if (
            joined := in_python("pandas.Series.align", labels.aligned, a.index, b.index)
        ) is not None:
            require_same_labels(function)
            index, left, right = joined[0], gathered(left, joined[1]), gathered(right, joined[2])
        found = a._checked(b._checked(function(left, right)))
        return Series(found, index, a.name if a.name == b.name else None)

    def _compared(self, function: Any, a: Any, b: Any) -> Any:
        if is_a(b, Series):
            in_python("pandas.Series.align", labels.require_equal, a.index, b.index)
        return self._combined(function, a, b)

    def dot(self, other: Any) -> Any:
        other = converted(other)
        if not is_a(other, Labelled):
            return self._values @ numbers(other)
        order = in_python("pandas.Series.dot", labels.matched, self.index, other.index)
        found = self._values @ other._values[order]
        return found if is_a(other, Series) else Series(found, other.columns, None)

    __matmul__ = dot

    def __rmatmul__(self, other: Any) -> Any:
        return numbers(other) @ self._values

    # Selecting

    def _at(self, index: Any, positions: Any) -> Any:
        if index is None:
            return self._values[positions]
        return self._relabelled(gathered(self._values, positions), index)

    def _located(self, accessor: str, key: Any) -> Any:
        if accessor in ("iloc", "iat") and isinstance(key, (int, np.integer)):
            return None, key
        return in_python("pandas.Series.loc", labels.selected, self.index, accessor, key)

    def _assign(self, accessor: str, key: Any, value: Any) -> None:
        if not in_python("pandas.Series.loc", labels.is_assignable, self.index, accessor, key):
            if not (isinstance(key, str) and np.ndim(value) == 0 and self.dtype == np.float64):
                raise NotImplementedError("this would add labels; use `pd.concat` or `reindex`")
            self._set("_values", np.append(self._values, value))
            self._set("index", in_python("pandas.Index", labels.extended, self.index, key))
            return
        index, positions = self._located(accessor, key)
        if is_a(value := converted(value), Series) and index is not None:
            if in_python("pandas.Series.loc", labels.aligns, accessor, key):
                value = self._at(index, positions)._lined_up(value)
        if np.result_type(self._values, numbers(value)) != self._values.dtype:
            raise NotImplementedError(
                "this value may not fit the dtype; use `.astype(float)` first"
            )
        self._values[positions] = numbers(value)

    def __getitem__(self, key: Any) -> Any:
        return self._at(*self._located("", key))

    def __setitem__(self, key: Any, value: Any) -> None:
        self._assign("", key, value)

    def __iter__(self) -> Any:
        return iter(self._values.tolist())

    def __contains__(self, label: Any) -> bool:
        return label in self.index

    def items(self) -> Any:
        return zip(self.index, self._values.tolist(), strict=True)

    def tolist(self) -> Any:
        return self._values.tolist()

    to_list = tolist

    def item(self) -> Any:
        return self._values.item()

    def rename(self, name: Any) -> Any:
        if not (name is None or isinstance(name, str)):
            return self._moved("rename", (name,), {})
        found = self.copy()
        found.name = name
        return found

    def get(self, key: Any, default: Any = None) -> Any:
        return (
            self[key]
            if in_python("pandas.Series.get", labels.is_assignable, self.index, "", key)
            else default
        )

    def to_frame(self, name: Any = None) -> Any:
        name = self.name if name is None else name
        return labels.pandas().DataFrame({0 if name is None else name: self})

    def between(self, left: Any, right: Any) -> Any:
        return (self >= left) & (self <= right)

    def idxmax(self) -> Any:
        return self.index[np.nanargmax(self._values)]

    def idxmin(self) -> Any:
        return self.index[np.nanargmin(self._values)]

    def nlargest(self, n: int = 5) -> Any:
        return self.sort_values(ascending=False).head(max(n, 0))

    def nsmallest(self, n: int = 5) -> Any:
        return self.sort_values().head(max(n, 0))

    def dropna(self) -> Any:
        return self[~np.isnan(self._values)]

    def sort_values(self, *, ascending: bool = True) -> Any:
        return self.take(self._order(ascending))

    def _order(self, ascending: bool) -> Any:
        return np.argsort(self._values if ascending else -1 * self._values, kind="stable")

    def quantile(self, q: float = 0.5) -> Any:
        if np.ndim(q):
            return _series(np.nanquantile(self._values, q), q, None, self.name)
        return np.nanquantile(self._values, q)

    def apply(self, func: Any, args: Any = (), **keywords: Any) -> Any:
        return self._like(np.array([func(each, *args, **keywords) for each in self]))

    def map(self, func: Any) -> Any:
        if callable(func):
            return self.apply(func)
        if type(func) is dict:
            keys, values = [*func], np.array([*func.values()])
        elif is_a(other := converted(func), Series):
            keys, values = other.index, other._values
        else:
            raise NotImplementedError("`map` takes a function, a plain dict or a Series")
        positions = in_python("pandas.Series.map", labels.looked_up, self, keys)
        return Series(gathered(values, positions), self.index, self.name)

    def _covariance(self, other: Any, is_scaled: bool) -> Any:
        left = self._combined(lambda own, _: own * 1.0, self, other)
        right = self._combined(lambda _, theirs: theirs * 1.0, self, other)
        return covariance(left._values, right._values, is_scaled)

    def cov(self, other: Any) -> Any:
        return self._covariance(other, False)

    def corr(self, other: Any) -> Any:
        return self._covariance(other, True)

    def groupby(self, *arguments: Any, **keywords: Any) -> Any:
        return Groups(self, *groups_of(self.index, arguments, keywords))

    def rolling(self, window: Any, min_periods: Any = None, center: bool = False) -> Any:
        if not isinstance(window, (int, np.integer)) or window < 1:
            raise NotImplementedError("a window of differentiated values needs a positive length")
        if min_periods is not None and not 0 <= min_periods <= window:
            raise ValueError("`min_periods` must be between 0 and the length of the window")
        return Windows(
            self, int(window), int(window if min_periods is None else min_periods), center
        )

    def expanding(self, min_periods: int = 1) -> Any:
        return Windows(self, None, min_periods, False)

    def ewm(
        self,
        com: Any = None,
        span: Any = None,
        halflife: Any = None,
        alpha: Any = None,
        *,
        adjust: bool = True,
    ) -> Any:
        if sum([each is not None for each in (com, span, halflife, alpha)]) != 1:
            raise ValueError("`ewm` takes one of `com`, `span`, `halflife` and `alpha`")
        if halflife is not None:
            alpha = 1 - 0.5 ** (1 / halflife)
        elif alpha is None:
            alpha = 1 / (1 + com) if span is None else 2 / (1 + span)
        return Decaying(self, alpha, adjust)

    def __getattr__(self, name: str) -> Any:
        if name in ("loc", "iloc", "at", "iat"):
            return Accessor(self, name)
        if name == "dtype":
            return self._values.dtype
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


class Words(Series):
    """A Series of text, dates or categories. It can only be mapped to differentiated numbers."""

    def __init__(self, live: Any) -> None:
        vars(self).update(
            {"live": live, "index": live.index, "name": live.name, "_is_narrow": False}
        )

    @classmethod
    def stands_for(cls, kind: type) -> bool:
        return False

    @property
    def _values(self) -> Any:
        raise NotImplementedError(NO_NUMBERS)

    def _real(self) -> Any:
        return self.live

    def __len__(self) -> int:
        return len(self.live)

    def __iter__(self) -> Any:
        return iter(self.live)


class Accessor:
    """What `.loc`, `.iloc`, `.at` and `.iat` give."""

    def __init__(self, owner: Any, name: str) -> None:
        self.owner, self.name = owner, name

    def __getitem__(self, key: Any) -> Any:
        return self.owner._at(*self.owner._located(self.name, key))

    def __setitem__(self, key: Any, value: Any) -> None:
        self.owner._assign(self.name, key, value)
