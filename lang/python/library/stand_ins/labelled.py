"""What the stand-ins for a Series and a DataFrame share: pandas's rules for missing values."""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy as np

from chad.lang.python.library.stand_ins.arithmetic import (
    InPlace,
    in_python,
    plain,
    with_plain_operands,
)

# NumPy passes these on to the method of the same name, with its own defaults.
_DELEGATED = {
    **{name: name for name in ("sum", "mean", "prod", "min", "max", "var", "std", "any", "all")},
    "amin": "min",
    "amax": "max",
    "cumsum": "cumsum",
    "cumprod": "cumprod",
    "clip": "clip",
    "round": "round",
    "around": "round",
}
# These give a pandas object or skip NaN, so they are not the same as on an array.
_NOT_PLAIN = (
    *("take", "repeat", "transpose", "squeeze", "argmax", "argmin", "argsort", "ptp", "fix"),
    *("reduce", "accumulate", "outer", "at", "real", "isposinf", "isneginf", "swapaxes", "split"),
    *("flip", "rollaxis", "matmul", "vecdot", "multi_dot", "lexsort"),
)
_OPERATORS = {"subtract": "sub", "multiply": "mul", "div": "truediv", "divide": "truediv"}
NO_NUMBERS = "only NumPy's numbers can meet a differentiated value; use `.astype(float)` or `.map`"
_COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")


def _is_delegated(name: str) -> Any:
    return _DELEGATED.get(name)


def gathered(values: Any, positions: Any, axis: int = 0) -> Any:
    """Return the elements at some positions along an axis, and NaN where a position is -1."""
    if not values.shape[axis]:
        values = np.full([max(each, 1) for each in values.shape], math.nan)
    found = np.take(values, np.maximum(positions, 0), axis)
    is_there = positions >= 0 if axis == values.ndim - 1 else (positions >= 0)[:, None]
    if values.dtype.kind == "f":
        return np.where(is_there, found, math.nan)
    return found if in_python("reindex", np.all, is_there) else np.where(is_there, found, math.nan)


def without_missing(values: Any, neutral: Any) -> Any:
    return np.where(np.isnan(values), neutral, values) if values.dtype.kind == "f" else values


def _count(values: Any, axis: Any) -> Any:
    return np.sum(~np.isnan(values), axis)


def _mean(values: Any, axis: Any) -> Any:
    return np.sum(without_missing(values, 0), axis) / _count(values, axis)


def _variance(values: Any, axis: Any, ddof: Any) -> Any:
    middle = _mean(values, axis)
    squares = (values - (middle if axis is None else np.expand_dims(middle, axis))) ** 2
    count = _count(values, axis) - ddof
    return np.where(
        count > 0, np.sum(np.where(np.isnan(values), 0, squares), axis) / count, math.nan
    )[()]


class Labelled(InPlace):
    """A subclass has `_values`, and `_like(values)`, which gives those the labels of this object.

    Its `_reduced(values, axis)` labels a reduction's result, and `_axis(axis)` numbers an axis.
    """

    priority = 2
    _values: Any
    _is_narrow: Any  # its integers have been widened, so arithmetic on them would not wrap
    _kept: Any
    _like: Any
    _reduced: Any
    _axis: Any
    _lined_up: Any

    def _plain(self) -> Any:
        return self.values

    @property
    def values(self) -> Any:
        return np.broadcast_to(self._values, self._values.shape)  # which is read-only, as in pandas

    def to_numpy(self, dtype: Any = None, copy: bool = False) -> Any:
        return np.array(self._values, dtype) if copy else np.asarray(self.values, dtype)

    def _checked(self, values: Any) -> Any:
        """Return the numbers of a result, unless pandas would keep them in a small dtype."""
        if values.dtype.kind == "i" and self._is_narrow:
            raise NotImplementedError("pandas keeps these integers small; use `.astype(int)` first")
        return values

    def _become(self, other: Any) -> Any:
        vars(self).update(vars(other))
        return self

    def _changed(self, function: Any, other: Any) -> Any:
        return self._become(self._kept(function(self, other)))

    def _mapped(self, function: Any) -> Any:
        inverts = function is operator.neg and self._values.dtype == bool
        return self._like(~self._values if inverts else function(self._values))

    def _numpy(self, function: Any, name: str, arguments: Any, keywords: Any) -> Any:
        own = name.rpartition(".")[2]
        if function is np.matmul:
            return arguments[0] @ arguments[1]
        if isinstance(function, np.ufunc):
            if keywords or len(arguments) > 2:
                raise NotImplementedError(f"`{name}` of a pandas object takes only its operands")
            if len(arguments) == 1:
                return self._mapped(function)
            return self._combined(function, *arguments)
        if name == f"numpy.{own}" and (method := _is_delegated(own)) and arguments[0] is self:
            named = {"ddof": 0, **keywords} if own in ("var", "std") else keywords
            if self._values.ndim == 2 and len(arguments) == 1 and "axis" not in named:
                if own in ("sum", "prod", "var", "std", "cumsum", "cumprod"):
                    raise NotImplementedError(f"`{name}` of a DataFrame needs an `axis`")
                named = named if own in ("clip", "round", "around") else {"axis": None, **named}
            return getattr(self, method)(*arguments[1:], **named)
        if own in _NOT_PLAIN:
            raise NotImplementedError(f"`{name}` has its own meaning in pandas; pass `.to_numpy()`")
        return with_plain_operands(function, arguments, keywords)

    # Reductions

    def _total(self, found: Any, axis: Any, skipna: bool) -> Any:
        if not skipna:
            found = np.where(np.any(np.isnan(self._values), axis), math.nan, found)[()]
        return self._reduced(found, axis)

    def count(self, axis: Any = 0) -> Any:
        return self._total(_count(self._values, self._axis(axis)), self._axis(axis), True)

    def _folded(self, function: Any, neutral: int, axis: Any, skipna: bool, least: int) -> Any:
        found = function(without_missing(self._values, neutral), axis)
        if least:
            found = np.where(_count(self._values, axis) < least, math.nan, found)[()]
        return self._total(found, axis, skipna)

    def sum(self, axis: Any = 0, skipna: bool = True, *, min_count: int = 0) -> Any:
        return self._folded(np.sum, 0, self._axis(axis), skipna, min_count)

    def prod(self, axis: Any = 0, skipna: bool = True, *, min_count: int = 0) -> Any:
        return self._folded(np.prod, 1, self._axis(axis), skipna, min_count)

    def mean(self, axis: Any = 0, skipna: bool = True) -> Any:
        return self._total(_mean(self._values, self._axis(axis)), self._axis(axis), skipna)

    def var(self, axis: Any = 0, skipna: bool = True, ddof: Any = 1) -> Any:
        return self._total(
            _variance(self._values, self._axis(axis), ddof), self._axis(axis), skipna
        )

    def std(self, axis: Any = 0, skipna: bool = True, ddof: Any = 1) -> Any:
        return self.var(axis, skipna, ddof) ** 0.5

    def sem(self, axis: Any = 0, skipna: bool = True, ddof: Any = 1) -> Any:
        return self.std(axis, skipna, ddof) / self.count(axis) ** 0.5

    def agg(self, func: Any) -> Any:
        if not isinstance(func, str):
            raise NotImplementedError("`agg` of differentiated values takes a name, such as 'mean'")
        return getattr(self, func)()

    def median(self, axis: Any = 0, skipna: bool = True) -> Any:
        return self._total(np.nanmedian(self._values, self._axis(axis)), self._axis(axis), skipna)

    def _extreme(self, function: Any, neutral: float, axis: Any, skipna: bool) -> Any:
        if self._values.dtype.kind == "f":
            found = function(without_missing(self._values, neutral), axis, initial=neutral)
            found = np.where(_count(self._values, axis) > 0, found, math.nan)[()]
        elif self._values.size:
            found = function(self._values, axis)
        else:
            raise NotImplementedError("the extreme of no integers is NaN; use `.astype(float)`")
        return self._total(found, axis, skipna)

    def max(self, axis: Any = 0, skipna: bool = True) -> Any:
        return self._extreme(np.max, -math.inf, self._axis(axis), skipna)

    def min(self, axis: Any = 0, skipna: bool = True) -> Any:
        return self._extreme(np.min, math.inf, self._axis(axis), skipna)

    def any(self, axis: Any = 0) -> Any:
        return self._total(
            np.any(without_missing(self._values, 0), self._axis(axis)), self._axis(axis), True
        )

    def all(self, axis: Any = 0) -> Any:
        return self._total(np.all(self._values, self._axis(axis)), self._axis(axis), True)

    def _running(self, function: Any, neutral: float, axis: Any, skipna: bool) -> Any:
        values = self._values
        found = function(
            without_missing(values, neutral) if skipna else values, self._axis(axis or 0)
        )
        is_float = values.dtype.kind == "f"
        return self._like(np.where(np.isnan(values), math.nan, found) if is_float else found)

    def cumsum(self, axis: Any = 0, skipna: bool = True) -> Any:
        return self._running(np.cumsum, 0, axis, skipna)

    def cumprod(self, axis: Any = 0, skipna: bool = True) -> Any:
        return self._running(np.cumprod, 1, axis, skipna)

    def cummax(self, axis: Any = 0, skipna: bool = True) -> Any:
        return self._running(np.maximum.accumulate, -math.inf, axis, skipna)

    def cummin(self, axis: Any = 0, skipna: bool = True) -> Any:
        return self._running(np.minimum.accumulate, math.inf, axis, skipna)

    # Element by element

    def abs(self) -> Any:
        return self._mapped(np.abs)

    def round(self, decimals: int = 0) -> Any:
        return self._like(np.round(self._values, decimals))

    def astype(self, dtype: Any) -> Any:
        found = self._values.astype(dtype)
        if found.dtype.kind == "i" and not np.all(np.isfinite(self._values)):
            raise ValueError("integers cannot hold NaN or an infinity")
        return self._like(found)

    def copy(self, deep: bool = True) -> Any:
        return self._like(self._values.copy())

    def isna(self) -> Any:
        return self._mapped(np.isnan)

    def notna(self) -> Any:
        return ~self.isna()

    isnull, notnull = isna, notna

    def fillna(self, value: Any) -> Any:
        return self._like(np.where(np.isnan(self._values), self._lined_up(value), self._values))

    def where(self, cond: Any, other: Any = math.nan) -> Any:
        holds = without_missing(np.asarray(self._lined_up(cond)), 0) != 0
        return self._like(np.where(holds, self._values, self._lined_up(other)))

    def mask(self, cond: Any, other: Any = math.nan) -> Any:
        return self.where(np.asarray(self._lined_up(cond)) == 0, other)

    def _filled_from(self, step: int) -> Any:
        """Give each NaN the last number before it, in the direction `step`."""
        values = self._values[::step]
        rows = np.arange(len(values)) if values.ndim == 1 else np.arange(len(values))[:, None]
        sources = np.maximum.accumulate(np.where(np.isnan(values), 0, rows), axis=0)
        return self._like(np.take_along_axis(values, sources, 0)[::step])

    def ffill(self) -> Any:
        return self._filled_from(1)

    def bfill(self) -> Any:
        return self._filled_from(-1)

    def clip(self, lower: Any = None, upper: Any = None) -> Any:
        low = -math.inf if lower is None else self._lined_up(lower)
        high = math.inf if upper is None else self._lined_up(upper)
        if lower is not None and upper is not None and not (np.ndim(low) or np.ndim(high)):
            low, high = np.where(low > high, high, low), np.where(low > high, low, high)
        found = values = self._values
        if lower is not None:
            found = np.where(values < low, low, found)
        if upper is not None:
            found = np.where(values > high, high, found)
        return self._like(found.astype(values.dtype) if values.dtype.kind == "f" else found)

    def shift(self, periods: int = 1, fill_value: Any = math.nan) -> Any:
        sources = np.arange(len(self._values)) - periods
        is_there = (sources >= 0) & (sources < len(self._values))
        found = self._values[np.where(is_there, sources, 0)]
        return self._like(
            np.where(is_there if found.ndim == 1 else is_there[:, None], found, fill_value)
        )

    def diff(self, periods: int = 1) -> Any:
        if self._values.dtype == bool:
            raise NotImplementedError("`diff` of bools gives objects; use `.astype(float)` first")
        return self - self.shift(periods)

    def pct_change(self, periods: int = 1) -> Any:
        return self / self.shift(periods) - 1

    def pipe(self, function: Any, *arguments: Any, **keywords: Any) -> Any:
        return function(self, *arguments, **keywords)

    def __len__(self) -> int:
        return len(self._values)

    def __bool__(self) -> bool:
        raise ValueError("a pandas object is neither true nor false; use `.any()` or `.all()`")

    def _other_attribute(self, name: str, title: str) -> Any:
        """Return an operator by its name, such as `rsub`, or else leave the attribute to pandas."""
        if name in ("shape", "ndim", "size"):
            return getattr(self._values, name)
        if name == "empty":
            return 0 in getattr(self, "shape")  # noqa: B009 (`__getattr__` gives it)
        if name in _COMPARISONS:
            return lambda other: self._combined(getattr(operator, name), self, other)
        own = _OPERATORS.get(name, name)
        if own.removeprefix("r") in (
            "add",
            "sub",
            "mul",
            "div",
            "truediv",
            "pow",
            "mod",
            "floordiv",
        ):
            function = getattr(
                operator, _OPERATORS.get(own.removeprefix("r"), own.removeprefix("r"))
            )
            return lambda other, **options: self._flexible(
                function, other, own[0] == "r", **options
            )
        return in_python(f"pandas.{title}.{name}", getattr, self, name)

    def _flexible(
        self, function: Any, other: Any, is_swapped: bool, fill_value: Any = None, **options: Any
    ) -> Any:
        def filled(a: Any, b: Any) -> Any:
            if fill_value is None:
                return function(a, b)
            both = np.isnan(a) & np.isnan(b)
            found = function(*[without_missing(np.asarray(each), fill_value) for each in (a, b)])
            return np.where(both, math.nan, found)

        return self._combined(filled, *((other, self) if is_swapped else (self, other)), **options)


def require_same_labels(function: Any) -> None:
    """Refuse `&` and `|` of operands that must be aligned, which pandas fills unevenly."""
    if function is operator.and_ or function is operator.or_:
        raise NotImplementedError("the operands of `&` and `|` need the same labels")


def covariance(a: Any, b: Any, is_scaled: bool) -> Any:
    """Return the covariance or the correlation along axis 0, of the pairs that have no NaN."""
    is_missing = np.isnan(a) | np.isnan(b)
    count = np.sum(~is_missing, 0)
    a, b = np.where(is_missing, 0.0, a), np.where(is_missing, 0.0, b)
    a, b = [np.where(is_missing, 0.0, each - np.sum(each, 0) / count) for each in (a, b)]
    scale = np.sqrt(np.sum(a**2, 0) * np.sum(b**2, 0)) if is_scaled else count - 1
    return np.where(count > 1, np.sum(a * b, 0) / scale, math.nan)[()]


def numbers(value: Any) -> Any:
    """Return an operand that has no labels as a number or an array."""
    found = plain(value)
    return np.asarray(found) if isinstance(found, (list, tuple)) else found
