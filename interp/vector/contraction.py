"""Vectorise sums over axes.

A sum of products becomes a contraction, as in `einsum`, so the products are never stored. For
example, `sum(for k < n { a[i, k] * b[k, j] })` inside loops over `i` and `j` becomes one matrix
product.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from chad.interp.vector.graph import is_window
from chad.interp.vector.lanes import SHORT, Axis, Lanes, Value, natural_order, union, volume
from chad.lang.ir import BOOL

_SMALL_MATRICES = 512  # below this many multiply-adds, a BLAS call for each matrix does not pay
_MOST_PARTS = 16
_WORTH_COUNTING = 8  # `_careful_sum` needs this many terms for each element of the factors


def total(lanes: Lanes, value: Value, axes: Sequence[Axis], masks: Sequence[Value] = ()) -> Value:
    """Return the sum of the value over `axes`, counting only where all the masks hold."""
    zero = lanes.number(0, value.dtype)
    inner = [mask for mask in masks if any(axis in axes for axis in mask.axes)]
    result = _careful_sum(lanes, value, list(axes), inner) if lanes.careful else None
    result = result or _sum(
        lanes, lanes.apply("where", lanes.all_of(inner), value, zero), list(axes), _MOST_PARTS
    )
    return lanes.apply(
        "where", lanes.all_of(mask for mask in masks if mask not in inner), result, zero
    )


def _careful_sum(lanes: Lanes, value: Value, axes: list[Axis], masks: list[Value]) -> Value | None:
    """Sum a large matrix product of `scale`s without storing its terms, or return None.

    The finite elements give a plain product. Further products count the terms in which an infinity
    or a NaN meets anything but zero, and add up the signs of the infinite ones. If the signs
    account for the whole count, the sum is that infinity. Otherwise it is NaN.
    """
    apply, (primitive, factors) = lanes.apply, lanes.made_from(value)
    if primitive == "negative":
        found = _careful_sum(lanes, factors[0], axes, masks)
        return found and apply("negative", found)
    if primitive != "scale" or not (axes and set(axes) <= set(value.axes)):
        return None
    if value.node.size < _WORTH_COUNTING * sum(each.node.size for each in factors):
        return None
    zero, infinity, nan = (lanes.number(each, value.dtype) for each in (0, math.inf, math.nan))
    for mask in masks:
        covering = [k for k, each in enumerate(factors) if set(mask.axes) <= set(each.axes)]
        if not covering:
            return None
        factors[covering[0]] = apply("where", mask, factors[covering[0]], zero)

    def product(a: Value, b: Value) -> Value:
        return _Product(lanes, [a, b]).summed(axes)

    def either_way(firsts: list[Value], seconds: list[Value]) -> Value:
        return apply("add", product(firsts[0], seconds[1]), product(seconds[0], firsts[1]))

    def on_both(function: Callable[[Value], Value]) -> list[Value]:
        return [function(each) for each in factors]

    def is_finite(x: Value) -> Value:
        return apply("less", apply("abs", x), infinity)

    def sign(x: Value) -> Value:
        return apply("where", apply("isnan", x), zero, apply("sign", x))

    finite = product(*on_both(lambda x: apply("where", is_finite(x), x, zero)))
    count = either_way(
        on_both(lambda x: apply(x.dtype.value, apply("logical_not", is_finite(x)))),
        on_both(lambda x: apply(x.dtype.value, apply("not_equal", x, zero))),
    )
    signs = either_way(
        on_both(lambda x: apply("where", is_finite(x), zero, sign(x))), on_both(sign)
    )
    rest = apply(
        "where", apply("equal", apply("abs", signs), count), apply("scale", signs, infinity), nan
    )
    return apply("add", finite, rest)


def _sum(lanes: Lanes, value: Value, axes: list[Axis], parts: int) -> Value:
    """Sum a value over `axes`. An inflated sum or difference is split, up to `parts` deep."""
    present = [axis for axis in axes if axis in value.axes]
    if len(present) < len(axes):
        count = lanes.number(volume(axis for axis in axes if axis not in present), value.dtype)
        return lanes.apply("multiply", count, _sum(lanes, value, present, parts))
    if not axes:
        return value
    primitive, operands = lanes.made_from(value)
    if value.node in lanes.inflated and parts > 1:
        zero = lanes.number(0, value.dtype)
        if primitive == "where" and not any(each.equals(0) for each in operands[1:]):
            test, a, b = operands
            primitive, operands = (
                "add",
                [lanes.apply("where", test, a, zero), lanes.apply("where", test, zero, b)],
            )
        if primitive in ("add", "subtract"):
            return lanes.apply(
                primitive, *(_sum(lanes, each, axes, parts - 1) for each in operands)
            )
        if primitive == "divide" and not any(axis in axes for axis in operands[1].axes):
            return lanes.apply(primitive, _sum(lanes, operands[0], axes, parts - 1), operands[1])
    product = _Product(lanes)
    product.take_apart(value)
    return product.summed(axes)


@dataclass
class _Product:
    """A product, taken apart into factors and masks so that it can be summed without storing it."""

    lanes: Lanes
    factors: list[Value] = field(default_factory=list)
    masks: list[Value] = field(default_factory=list)
    negative: bool = False
    risky: bool = False

    def take_apart(self, value: Value) -> None:
        """Collect the factors of a value, by looking through the operations that made it."""
        lanes, pending = self.lanes, [(value, True)]
        while pending:
            value, outermost = pending.pop()
            primitive, operands = lanes.made_from(value)
            inflated = (
                value.node in lanes.inflated and len(self.factors) + len(pending) < _MOST_PARTS
            )
            scalars = [each for each in operands if not each.axes and primitive == "multiply"]
            # A scalar factor may be there to keep the terms in range, as in `sum((x * c) ** 2)`.
            scaled = any(outermost or _is_moderate(each) for each in scalars) or (
                bool(scalars) and value.node in lanes.graph.risky
            )
            if primitive == "negative":
                self.negative = not self.negative
                pending.append((operands[0], outermost))
            elif primitive == "multiply" and value.axes and (outermost or inflated or scaled):
                self.risky = self.risky or value.node in lanes.graph.risky
                pending += [(each, outermost and scaled) for each in reversed(operands)]
            elif primitive == "where" and inflated and any(each.equals(0) for each in operands[1:]):
                test, a, b = operands
                self.masks.append(test if b.equals(0) else lanes.apply("logical_not", test))
                pending.append((a if b.equals(0) else b, False))
            else:
                self.factors.append(value)

    def summed(self, axes: list[Axis]) -> Value:
        """Sum the product over `axes`. Contract the factors in pairs, the cheapest pair first."""
        lanes, dtype = self.lanes, self.factors[0].dtype
        for mask in self.masks:
            self._apply_mask(mask)
        inside = [each for each in self.factors if any(axis in axes for axis in each.axes)]
        outside = [each for each in self.factors if not any(axis in axes for axis in each.axes)]
        while True:
            inside = [self._sum_own_axes(k, inside, axes) for k in range(len(inside))]
            if len(inside) == 1:
                break
            first, second = min(
                itertools.combinations(range(len(inside)), 2),
                key=lambda pair: _cost(inside, pair, axes),
            )
            merged = _contract(
                lanes, inside[first], inside[second], _axes_only_in(inside, (first, second), axes)
            )
            inside = [
                merged if k == first else each for k, each in enumerate(inside) if k != second
            ]
        result = inside[0]
        for factor in outside:
            result = lanes.apply("multiply", factor, result)
        if (self.risky or self.masks) and dtype.is_float:
            if result.node.op == "constant":  # a constant is not checked for NaN, so copy it
                result = Value(
                    lanes.graph.fresh("copy", [result.node], (), result.node.shape, dtype),
                    result.axes,
                )
            lanes.graph.risky.add(result.node)
        return lanes.apply("negative", result) if self.negative else result

    def _apply_mask(self, mask: Value) -> None:
        """Apply a mask to the smallest factor that has its axes, or else make it a factor."""
        lanes, dtype = self.lanes, self.factors[0].dtype
        assert mask.dtype is BOOL
        covering = [k for k, each in enumerate(self.factors) if set(mask.axes) <= set(each.axes)]
        if covering:
            k = min(covering, key=lambda k: self.factors[k].node.size)
            self.factors[k] = lanes.apply("where", mask, self.factors[k], lanes.number(0, dtype))
        else:
            self.factors.append(lanes.apply(dtype.value, mask))

    def _sum_own_axes(self, k: int, factors: list[Value], axes: list[Axis]) -> Value:
        """Sum factor `k` over the summed axes that no other factor has."""
        value, own = factors[k], _axes_only_in(factors, (k,), axes)
        if not own:
            return value
        if merged := _contract_further(self.lanes, value, own):
            return self._sum_own_axes(0, [merged], own)
        places = tuple(sorted(map(value.axes.index, own)))
        return self.lanes.emit(
            "sum", [value.node], (places,), [axis for axis in value.axes if axis not in own]
        )


def _contract_further(lanes: Lanes, value: Value, axes: list[Axis]) -> Value | None:
    """Sum a contraction over those of `axes` that both its factors have, as one contraction.

    Nested sums then make one matrix product or convolution, whose partial sums are never stored.
    Return None if the value is no such contraction.
    """
    if (node := value.node).op != "contract":
        return None
    names = dict(enumerate(value.axes))
    a, b = (
        Value(
            factor,
            tuple(names.setdefault(k, Axis(n)) for k, n in zip(labels, factor.shape, strict=True)),
        )
        for factor, labels in zip(node.arguments, node.attributes, strict=False)
    )
    shared = [axis for axis in a.axes if axis in b.axes]
    is_matrix = len(shared) < min(len(a.axes), len(b.axes))
    if set(shared).isdisjoint(axes) or not (is_matrix or any(map(is_window, node.arguments))):
        return None
    result = _contract(lanes, a, b, [k for k in shared if k in axes or k not in value.axes])
    if node in lanes.graph.risky:
        lanes.graph.risky.add(result.node)
    return result


def _is_moderate(factor: Value) -> bool:
    """Tell whether a factor is a constant near enough to 1 to be moved out of a sum safely."""
    return factor.node.op == "constant" and bool(1e-3 < abs(factor.node.value) < 1e3)


def _axes_only_in(factors: list[Value], chosen: tuple[int, ...], axes: list[Axis]) -> list[Axis]:
    """Return the summed axes that only the chosen factors have."""
    others = union(each for k, each in enumerate(factors) if k not in chosen)
    return [
        axis for axis in union(factors[k] for k in chosen) if axis in axes and axis not in others
    ]


def _cost(factors: list[Value], pair: tuple[int, ...], axes: list[Axis]) -> float:
    """Estimate the cost of contracting a pair of factors, in elements written.

    A multiply-add inside a contraction is far cheaper than writing an element.
    """
    work = volume(union(factors[k] for k in pair))
    return work / volume(_axes_only_in(factors, pair, axes)) + work / SHORT


def _contract(lanes: Lanes, a: Value, b: Value, summed: list[Axis]) -> Value:
    """Multiply two values and sum over `summed`. The node is `blocked` if BLAS should do it."""
    if not summed:
        return lanes.apply("multiply", a, b)
    batch = [axis for axis in a.axes if axis in b.axes and axis not in summed]
    rows = [axis for axis in a.axes if axis not in b.axes]
    columns = [axis for axis in b.axes if axis not in a.axes]
    blocked = a.dtype.is_float and (
        not batch or (bool(rows and columns) and volume(rows + columns + summed) >= _SMALL_MATRICES)
    )
    if not blocked:
        larger = max((a, b), key=lambda each: each.node.size)
        kept = [axis for axis in union([larger, a, b]) if axis not in summed]
        kept = kept if not (rows and columns) else list(natural_order(kept))
    elif rows and natural_order(rows + columns)[-1] in rows:
        a, b, kept = b, a, batch + columns + rows
    else:
        kept = batch + rows + columns
    numbered = kept + summed
    left, right = (tuple(map(numbered.index, each.axes)) for each in (a, b))
    return lanes.emit("contract", [a.node, b.node], (left, right, blocked), kept)
