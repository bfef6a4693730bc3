"""The stand-ins for what `groupby` gives."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from chad.lang.python.library.stand_ins import labels
from chad.lang.python.library.stand_ins.arithmetic import converted, in_python
from chad.lang.python.library.stand_ins.labelled import gathered, without_missing

_REDUCTIONS = ("count", "sum", "prod", "mean", "var", "std", "max", "min")


def groups_of(rows: Any, arguments: Any, keywords: Any) -> Any:
    """Return the labels of the groups, and the group of each row."""
    found = in_python("pandas.groupby", labels.grouped, rows, arguments, keywords)
    if found is None:
        raise NotImplementedError("chad needs `as_index=True` and `observed=True` for `groupby`")
    return found


class Groups:
    """A grouped Series. `codes` has the group of each element, or -1 if it is in none."""

    def __init__(self, series: Any, index: Any, codes: Any) -> None:
        self.series, self.index, self.codes = series, index, codes

    def _totals(self, terms: Any) -> Any:
        totals = np.zeros(len(self.index) + 1, terms.dtype)
        np.add.at(totals, self.codes, terms)
        return totals[:-1]

    def _by_group(self, values: Any) -> Any:
        return self.series._relabelled(values, self.index)

    def count(self) -> Any:
        return self._by_group(self._totals((~np.isnan(self.series._values)).astype(int)))

    def size(self) -> Any:
        return self._by_group(self._totals(np.ones(len(self.codes), int)))

    def sum(self) -> Any:
        return self._by_group(self._totals(without_missing(self.series._values * 1, 0)))

    def prod(self) -> Any:
        terms = without_missing(self.series._values * 1, 1)
        found = np.ones(len(self.index) + 1, terms.dtype)
        np.multiply.at(found, self.codes, terms)
        return self._by_group(found[:-1])

    def cumsum(self) -> Any:
        values = self.series._values * 1.0
        totals, found = np.zeros(len(self.index) + 1), np.full(len(values), math.nan)
        for row, group in enumerate(self.codes):
            if group >= 0 and not np.isnan(values[row]):
                totals[group] += values[row]
                found[row] = totals[group]
        return self.series._like(found)

    def mean(self) -> Any:
        return self._by_group(self.sum()._values / self.count()._values)

    def var(self, ddof: int = 1) -> Any:
        squares = (self.series._values - gathered(self.mean()._values, self.codes)) ** 2
        count = self.count()._values - ddof
        total = self._totals(without_missing(squares, 0))
        return self._by_group(np.where(count > 0, total / count, math.nan))

    def std(self, ddof: int = 1) -> Any:
        return self.var(ddof) ** 0.5

    def _extreme(self, function: Any, neutral: float) -> Any:
        found = np.full(len(self.index) + 1, neutral)
        function.at(found, self.codes, without_missing(self.series._values, neutral))
        return self._by_group(np.where(self.count()._values > 0, found[:-1], math.nan))

    def max(self) -> Any:
        return self._extreme(np.maximum, -math.inf)

    def min(self) -> Any:
        return self._extreme(np.minimum, math.inf)

    def agg(self, func: str) -> Any:
        return self._by_name(func)

    def transform(self, func: str) -> Any:
        found = self._by_name(func)
        return found if func == "cumsum" else self.series._like(gathered(found._values, self.codes))

    def _by_name(self, name: Any) -> Any:
        if not isinstance(name, str):
            raise NotImplementedError("groups of differentiated values take a name, such as 'mean'")
        return getattr(self, name)()

    def __getattr__(self, name: str) -> Any:
        raise NotImplementedError(f"`{name}` of groups of differentiated values has no derivative")


class GroupedColumns:
    """A grouped DataFrame. Its reductions are of the columns `names`, unless that is None."""

    def __init__(self, frame: Any, names: Any, index: Any, codes: Any) -> None:
        self._frame, self._names, self._index, self._codes = frame, names, index, codes

    def __getitem__(self, name: Any) -> Any:
        if isinstance(name, list):
            return GroupedColumns(self._frame, name, self._index, self._codes)
        return Groups(converted(self._frame[name]), self._index, self._codes)

    def _each(self, function: Any) -> Any:
        if self._names is None:
            raise NotImplementedError("choose columns of these groups, as in `groups[['x', 'y']]`")
        return self._frame._made_of({name: function(self[name]) for name in self._names})

    def agg(self, func: Any) -> Any:
        if isinstance(func, dict):
            return self._frame._made_of({name: self[name].agg(it) for name, it in func.items()})
        return self._each(lambda groups: groups.agg(func))

    def transform(self, func: str) -> Any:
        return self._each(lambda groups: groups.transform(func))

    def __getattr__(self, name: str) -> Any:
        if name in _REDUCTIONS or name == "cumsum":
            return lambda **options: self._each(lambda groups: getattr(groups, name)(**options))
        if name not in self._frame:
            raise NotImplementedError(
                f"`{name}` of groups of differentiated values has no derivative"
            )
        return self[name]
