"""Write sums over lanes. A sum of products is `@` or `np.einsum`, which stores no products."""

from __future__ import annotations

import itertools
import math
import string
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial, reduce

from chad._export.code import Code, Live, form
from chad._export.facts import NOUGHT
from chad._export.places import integer
from chad._export.scalars import apply, cast, negated, reduced
from chad._export.space import (
    Axis,
    Lane,
    Recipe,
    Space,
    Value,
    common_axes,
    in_order,
    transposed,
    zero,
)
from chad.lang.ir import BOOL, I32

_PLAIN = ("multiply", "product")
_LINEAR = ("add", "add_terms", "subtract")
_LETTERS = string.ascii_lowercase[8:] + string.ascii_lowercase[:8] + string.ascii_uppercase


def is_outer(value: Value) -> bool:
    """Tell whether a value is made of products with more axes than any of their factors has."""
    if factors := value.made_by(*_PLAIN, "scale"):
        if all(len(each.axes) < len(value.axes) for each in factors):
            return True
    parts = factors or value.made_by(*_LINEAR, "negative") or value.made_by("where")[1:]
    return any(is_outer(each) for each in parts if len(each.axes) == len(value.axes))


def shared(value: Value) -> Value:
    """Return a value that has several uses. A sum then starts from it, and not from its parts."""
    is_cheap = not value.made_by(*_PLAIN, *_LINEAR, "scale", "power", "sum")
    return value if is_cheap or is_outer(value) else replace(value, recipe=None)


def total(space: Space, value: Value, lanes: Sequence[Lane]) -> Value:
    """Return the sum of a scalar over some lanes."""
    if not lanes:
        return value
    if value.recipe and value.recipe.kind == "sum":
        return total(space, value.recipe.operands[0], [*lanes, *value.recipe.lanes])
    if inner := value.made_by("negative"):
        return negated(space, total(space, inner[0], lanes))
    if value.recipe and value.made_by(*_LINEAR) and is_outer(value):
        terms = (total(space, each, lanes) for each in value.recipe.operands)
        return apply(space, value.recipe.kind, *terms)
    if (choice := value.made_by("where")) and choice[2].constant == 0:
        if found := _masked(space, choice[0], choice[1], lanes):
            return found
    found = _of_products(space, value, [each for each in lanes if each in value.axes])
    if absent := [each.length for each in lanes if each not in value.axes]:
        count = integer(space, math.prod(map(space.facts.clamped, absent), start=NOUGHT + 1))
        is_safe = not value.dtype.is_float or all(map(space.facts.is_positive, absent))
        name, factor = "product" if is_safe else "scale", cast(space, count, value.dtype)
        return factor if found.constant == 1 else apply(space, name, factor, found)
    return replace(found, recipe=Recipe("sum", (value,), tuple(lanes)))


def _masked(space: Space, mask: Value, term: Value, lanes: Sequence[Lane]) -> Value | None:
    """Sum `where(mask, term, 0)` without storing the terms, if that is possible and needed."""
    nought = zero(term.dtype)
    if len(mask.axes) == 2 and set(mask.axes) == set(lanes) == set(term.axes):
        if mask.made_by("eye"):
            return space.let(form("np.trace({})", term.code), (), term.dtype, "trace")
    if set(mask.axes).isdisjoint(lanes):
        return apply(space, "where", mask, total(space, term, lanes), nought)
    if not is_outer(term):
        return None
    if inner := term.made_by("negative"):
        return negated(space, total(space, apply(space, "where", mask, inner[0], nought), lanes))
    for factor, other in itertools.permutations(term.made_by("scale") or (), 2):
        if set(mask.axes) <= set(factor.axes):
            kept = apply(space, "where", mask, factor, nought)
            return total(space, apply(space, "scale", kept, other), lanes)
    return None


def _factors(value: Value, lanes: Collection[Lane], is_careful: bool) -> list[Value]:
    """Take a product apart. One of `scale` does not mix with a plain one, but constants may."""
    parts = value.made_by("scale" if is_careful else "", *_PLAIN)
    if is_careful and not value.made_by("scale"):
        parts *= any(each.constant and math.isfinite(each.constant) for each in parts)
    if not parts or set(lanes).isdisjoint(value.axes):
        return [value]
    return [factor for each in parts for factor in _factors(each, lanes, is_careful)]


def _has_scale(value: Value) -> bool:
    parts = value.made_by(*_PLAIN)
    is_scaled = any(each.constant and math.isfinite(each.constant) for each in parts)
    return bool(value.made_by("scale")) or (is_scaled and any(map(_has_scale, parts)))


def _of_products(space: Space, value: Value, lanes: Sequence[Lane]) -> Value:
    """Sum a value over some of its lanes. If it is a product, contract its factors in pairs."""
    if not lanes:
        return value
    is_careful = _has_scale(value)
    times = partial(apply, space, "scale" if is_careful else "product")
    factors = _factors(value, lanes, is_careful)
    if (square := value.made_by("power")) and square[1].constant == 2:
        factors = [square[0]] * 2 if len(lanes) < len(value.axes) else factors
    # A sum of no terms is 0, even if a factor that has been taken out of it is NaN.
    may_factor = is_careful or all(space.facts.is_positive(each.length) for each in lanes)
    outside = [
        each
        for each in factors
        if set(lanes).isdisjoint(each.axes)
        and (may_factor or math.isfinite(each.constant or math.inf))
    ]
    inside = [each for each in factors if each not in outside]
    for at, factor in enumerate(inside if may_factor or len(inside) == 1 else ()):
        others = {axis for each in (*inside[:at], *inside[at + 1 :]) for axis in each.axes}
        inside[at] = _summed(space, factor, [each for each in lanes if each not in others])

    def ended(pair: tuple[int, int]) -> list[Lane]:
        """Return the lanes that no other factor has, and which this pair can therefore sum."""
        others = {axis for at, each in enumerate(inside) if at not in pair for axis in each.axes}
        own = common_axes(inside[at] for at in pair)
        return [each for each in lanes if each in own and each not in others]

    def cost(pair: tuple[int, int]) -> tuple[int, int]:
        count = len(common_axes(inside[at] for at in pair))
        return count - len(ended(pair)), count

    while len(inside) > 1:
        pair = min(itertools.combinations(range(len(inside)), 2), key=cost)
        a, b, summed = inside[pair[0]], inside[pair[1]], ended(pair)
        inside[pair[0]] = _contracted(space, a, b, summed, is_careful) if summed else times(a, b)
        del inside[pair[1]]
    return reduce(times, [*outside, *inside])


def _summed(space: Space, value: Value, lanes: Sequence[Lane]) -> Value:
    if set(lanes).isdisjoint(value.axes):
        return value
    for flags in value.made_by("cast"):
        if flags.dtype is BOOL:
            kind = space.type_of(value.dtype, is_brief=True)
            return replace(reduced(space, "np.sum", flags, lanes, kind), dtype=value.dtype)
    return reduced(space, "np.sum", value, lanes, *[space.type_of(I32)] * (value.dtype is I32))


def _contracted(
    space: Space, a: Value, b: Value, summed: Sequence[Lane], is_careful: bool
) -> Value:
    """Return the sum of the products of two factors."""
    kept = in_order({*a.axes, *b.axes}.difference(summed))
    if set(kept) == set(space.wanted_order):
        kept = tuple(space.wanted_order)
    batch = [each for each in kept if each in a.axes and each in b.axes]
    own = [each for each in kept if each not in batch]
    if own and own[0] in b.axes and own[-1] in a.axes:
        a, b = b, a
    left, right = ([each for each in own if each in it.axes] for it in (a, b))
    is_matched = all(each in a.axes and each in b.axes for each in summed)
    if not (own or batch) and (len(summed) > 1 or not is_matched):
        product = apply(space, "scale" if is_careful else "product", a, b)
        return _summed(space, product, summed)
    if is_matched and len(summed) == 1:
        is_stacked = len(left) == len(right) == 1
        if is_stacked or not (batch or left[1:] or right[1:]) or (len(right) == 1 and not batch):
            if (not right and left and a.axes[0] is summed[0]) or (
                not left and right and b.axes[0] is not summed[0]
            ):  # `v @ a` needs no transpose
                a, b, left, right = b, a, right, left
            first = transposed(a, [*batch, *left, *summed])
            second = transposed(b, [*batch, *summed, *right])
            code = form("scale_dot({}, {})" if is_careful else "{} @ {}", first, second)
            return space.let(code, [*batch, *left, *right], a.dtype, "product")
    needs_blas = bool(own and is_matched and ((left and right) or not batch))
    return space.let(_einsum(a, b, kept, is_careful, needs_blas), kept, a.dtype, "product")


def _einsum(a: Value, b: Value, kept: Sequence[Axis], is_careful: bool, needs_blas: bool) -> Code:
    letters = dict(zip(in_order({*a.axes, *b.axes}), _LETTERS, strict=False))
    first, second, result = ("".join(letters[it] for it in own) for own in (a.axes, b.axes, kept))
    function = "scale_einsum" if is_careful else "np.einsum"
    template = f"{function}({{}}, {{}}, {{}}{', optimize=True' * needs_blas})"
    return form(template, Live(f"{first},{second}->{result}"), a.code, b.code)
