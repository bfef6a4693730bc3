"""Make values agree in type and size, or report that they cannot.

This applies to the operands of arithmetic, the sides of a branch and the elements of an array.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import NoReturn

from chad.lang import ir
from chad.lang.arrays.values import (
    UNIT,
    Absent,
    Compound,
    Context,
    Shape,
    Tensor,
    Value,
    atoms,
    describe,
    holds_function,
    is_unit,
    map_tensors,
    shape_of,
    show_length,
    with_atoms,
)
from chad.lang.ir import BOOL, F64, I32, I64, ZERO, Atom, Const, DType

# Given the position of a value in a list, a `Place` enters the block where that value was made.
Place = Callable[[int], AbstractContextManager[None]]


def _fits(value: Tensor, dtype: DType) -> bool:
    """Tell whether an integer fits in `dtype`. Only a constant too large for i32 does not."""
    known = value.atom
    return not isinstance(known, Const) or dtype is not I32 or -(1 << 31) <= known.value < 1 << 31


def common_type(context: Context, values: Sequence[Tensor], floating: bool = False) -> Tensor:
    """Find the type that all the values convert to, and return a zero of that type.

    With `floating`, the type is a float even if all the values are integers.
    """
    if any(each.dtype is BOOL for each in values):
        if floating or any(each.dtype is not BOOL for each in values):
            context.fail("a bool is not a number; convert it with `f64(b)` or `where(b, 1, 0)`")
        return Tensor(ir.FALSE)
    floats = [each for each in values if each.dtype.is_float]
    if floating and not floats:
        dtype, loose = context.untyped(F64)
        return Tensor(ir.constant(0, dtype), loose)
    candidates = floats or values
    firm = list(dict.fromkeys(each.dtype for each in candidates if not each.loose))
    if not firm:
        sites = frozenset().union(*(each.loose for each in candidates))
        return Tensor(ir.constant(0, candidates[0].dtype), sites)
    if floats and len(firm) > 1:
        context.fail(f"cannot mix {firm[0]} and {firm[1]}; cast one side with `{firm[0]}(x)`")
    narrow = floats or (firm == [I32] and all(_fits(each, I32) for each in values))
    return Tensor(ir.constant(0, firm[0] if narrow else I64))


def hint_towards(context: Context, value: Tensor, dtype: DType) -> None:
    """Ask for a loosely typed value to be made as a `dtype` when the function is elaborated again.

    See Note [Loose types] in `values`. A constant needs no hint, and nor does an integer that meets
    a float: both are simply converted.
    """
    same_family = value.dtype.is_float == dtype.is_float
    if value.dtype is not dtype and same_family and not isinstance(value.atom, Const):
        context.hint(value, dtype)


def convert(context: Context, value: Tensor, model: Tensor) -> Tensor:
    """Convert the value to the type of `model`. The caller has checked that this is allowed."""
    hint_towards(context, value, model.dtype)
    return Tensor(context.builder.cast(value.atom, model.dtype), model.loose)


def converts(value: Tensor, dtype: DType) -> bool:
    """Tell whether the value may become a `dtype` without a cast in the source."""
    if value.dtype is dtype or BOOL in (value.dtype, dtype):
        return value.dtype is dtype
    if value.dtype.is_float:
        return dtype.is_float and bool(value.loose)
    return dtype is not I32 or (bool(value.loose) and _fits(value, dtype))


def integer(context: Context, value: Value, what: str) -> Atom:
    """Return an integer scalar as an i64 atom, or fail. `what` names the value in the message."""
    if not (isinstance(value, Tensor) and value.dtype.is_integer and not value.atom.shape):
        context.fail(f"{what} must be an integer, not {describe(value)}")
    return context.builder.cast(value.atom, I64)


def condition(context: Context, value: Value) -> Atom:
    """Return the atom of a boolean scalar, or fail if the value is anything else."""
    if not (isinstance(value, Tensor) and value.dtype is BOOL and not value.atom.shape):
        hint = "; use `where`, `any` or `all` on an array" if shape_of(value) else ""
        context.fail(f"a condition must be a bool, not {describe(value)}{hint}")
    return value.atom


def require_same_size(
    context: Context, a: Atom, b: Atom, what: str, excused: Atom = ir.FALSE
) -> None:
    """Require two sizes to be equal, unless the condition `excused` holds.

    A mismatch that shows in the source is a compile error. Any other is checked at run time.
    """
    if a is b:
        return
    builder = context.builder
    same = builder.apply("logical_or", builder.same_length(a, b), excused)
    gap = (builder.ranges.polynomial(a) - builder.ranges.polynomial(b)).constant
    evident = gap and excused is ir.FALSE and same is not ir.TRUE and not builder.scope.floor
    if (evident or (gap and same is ir.FALSE)) and not context.unreachable:
        shown = (show_length(a), show_length(b))
        detail = f"they differ by {abs(gap or 0)}" if "_" in shown else " against ".join(shown)
        context.fail(f"{what}: {detail}", ValueError)
    lengths = (builder.length(a), builder.length(b))
    builder.require(same, what, "{} against {}", lengths, raises=ValueError)


def resize(context: Context, array: Atom, shape: Shape) -> Atom:
    """Return the array with the atoms of `shape` as its sizes.

    They must be equal to its own sizes at run time, unless the result is empty.
    """
    if array.shape == shape:
        return array
    return context.builder.array(shape, lambda at: context.builder.index(array, at))


def unify(
    context: Context, values: Sequence[Value], what: str, place: Place | None = None
) -> list[Value]:
    """Convert the values to one common type, or fail. Their sizes may still differ.

    An absent payload becomes zeros. Each conversion is emitted in the block that `place` enters.
    """
    enter: Place = place or (lambda position: nullcontext())
    if any(map(holds_function, values)):
        context.fail(f"{what} cannot hold functions, which must be known while compiling")

    def mismatch(a: Value, b: Value) -> NoReturn:
        context.fail(f"{what} must have one type, but there are {describe(a)} and {describe(b)}")

    def visit(parts: list[Value], outer: list[Shape]) -> list[Value]:
        present: dict[int, Value] = {
            k: part for k, part in enumerate(parts) if not isinstance(part, Absent)
        }
        if not present:
            return parts
        leader, model = next(iter(present.items()))
        for k, part in present.items():
            if _outline(part) != _outline(model):
                mismatch(values[leader], values[k])
        if isinstance(model, Compound):
            for k in range(len(parts)):
                if k not in present:
                    with enter(k):
                        parts[k] = _zeros_for(context, model, outer[k])
            ordered = [_in_order_of(part, model) for part in parts]
            shapes = [shape_of(part) for part in parts]
            columns = [visit(list(column), shapes) for column in zip(*ordered, strict=True)]
            rows = zip(*columns, strict=True)
            return [replace(model, items=row) for row in rows]
        leaves = [part for part in present.values() if isinstance(part, Tensor)]
        target = common_type(context, leaves)
        for k, part in enumerate(parts):
            with enter(k):
                leaf = part if k in present else _zeros_for(context, model, outer[k])
                assert isinstance(leaf, Tensor)
                parts[k] = convert(context, leaf, target)
        return parts

    return visit(list(values), [()] * len(values))


def _outline(value: Value) -> object:
    """Return a summary of the value's top level, which is equal for values that can be unified."""
    if isinstance(value, Compound):
        return value.kind, len(value.items), sorted(value.labels), value.rank
    return isinstance(value, Tensor) and (value.dtype is BOOL, len(value.atom.shape))


def _in_order_of(value: Value, model: Compound) -> tuple[Value, ...]:
    """Return the items of a tuple or a record, with a record's fields in the order of `model`."""
    assert isinstance(value, Compound)
    if value.labels == model.labels:
        return value.items
    return tuple(value.items[value.labels.index(label)] for label in model.labels)


def pair_items(context: Context, values: Sequence[Compound], what: str) -> list[tuple[Value, ...]]:
    """Zip the items of several tuples or records, or fail if their structures differ."""
    for value in values:
        if _outline(value) != _outline(values[0]):
            context.fail(f"{what} cannot combine {describe(values[0])} and {describe(value)}")
    return list(zip(*(_in_order_of(value, values[0]) for value in values), strict=True))


def _zeros_for(context: Context, model: Value, outer: Shape) -> Value:
    """Return zeros with the structure of `model` and the leading sizes `outer`."""
    builder = context.builder

    def zeros(leaf: Tensor) -> Tensor:
        own = [size if builder.visible(size) else ZERO for size in leaf.atom.shape[len(outer) :]]
        return Tensor(builder.zeros((*outer, *own), leaf.dtype), leaf.loose)

    return map_tensors(model, zeros)


def branch(context: Context, test: Atom, side: Callable[[bool], Value], what: str) -> Value:
    """Emit `if test { side(True) } else { side(False) }`, and return its value.

    Both sides are type-checked, even if the test is a constant.
    """
    builder, values = context.builder, []
    test, location = builder.decide(test), builder.location
    scopes = [builder.begin_branch(test, holds) for holds in (True, False)]
    for holds, scope in zip((True, False), scopes, strict=True):
        outer = context.unreachable
        context.unreachable = outer or (isinstance(test, Const) and test.value != holds)
        with builder.inside(scope):
            values.append(side(holds))
        context.unreachable = outer
    builder.location = location
    # Neither side has a value.
    if all(map(is_unit, values)) and len(set(map(shape_of, values))) > 1:
        values = [UNIT, UNIT]
    values = unify(context, values, what, lambda position: builder.inside(scopes[position]))
    pairs = [list(pair) for pair in zip(*map(atoms, values), strict=True)]
    for pair in pairs:
        if pair[0].shape != pair[1].shape and not _sizes_decide(context, test):
            shape = _common_shape(context, pair[0].shape, pair[1].shape, what)
            for position, scope in enumerate(scopes):
                with builder.inside(scope):
                    pair[position] = _conform(context, pair[position], shape, what)
    joined = builder.end_branches(test, scopes, [(a, b) for a, b in pairs])
    return with_atoms(values[0], joined)


def _sizes_decide(context: Context, test: Atom) -> bool:
    """Tell whether a condition is computed from sizes and constants alone."""
    builder = context.builder
    pending, seen = [test], {test}
    while pending:
        atom = pending.pop()
        op = builder.operation(atom)
        if isinstance(atom, Const) or atom in context.sizes:
            continue
        if not isinstance(op, ir.Apply):
            return False
        pending += set(op.arguments) - seen
        seen.update(op.arguments)
    return True


def _common_shape(context: Context, first: Shape, second: Shape, what: str) -> list[Atom | None]:
    """Return the sizes that both sides of a branch must have, and require them to agree.

    An entry is None if each side computes that size inside itself.
    """
    builder, shape = context.builder, []
    empty: Atom = ir.FALSE
    for a, b in zip(first, second, strict=True):
        known = [size for size in dict.fromkeys((a, b)) if builder.visible(size)]
        size = known[0] if known else None
        if len(known) == 2:
            # An axis with no data to show its size, as in an absent payload, has size 0. It takes
            # the size that the other side gives it.
            unseen = [
                builder.apply(
                    "logical_and",
                    ir.TRUE if each in context.hidden_sizes else empty,
                    builder.apply("equal", each, ZERO),
                )
                for each in known
            ]
            excused = builder.fold("logical_or", unseen)
            require_same_size(context, a, b, f"{what} differ in size", excused)
            size = a if excused is ir.FALSE else builder.apply("max", a, b)
        if size:
            empty = builder.apply("logical_or", empty, builder.apply("less_equal", size, ZERO))
        shape.append(size)
    return shape


def _conform(context: Context, array: Atom, shape: list[Atom | None], what: str) -> Atom:
    """Give one side's array the common shape, and check the sizes that this side computed."""
    builder = context.builder
    for own, size in zip(array.shape, shape, strict=True):
        if size and builder.depth_of([own]) == builder.scope.depth:
            require_same_size(context, own, size, f"{what} differ in size")
    return resize(
        context, array, tuple(size or own for own, size in zip(array.shape, shape, strict=True))
    )


def pad_absent(context: Context, value: Value, shape: Shape, absent: Atom) -> Value:
    """Give a payload the leading sizes `shape`. If it is `absent` it has no data, so use zeros."""
    builder = context.builder

    def sized(leaf: Tensor) -> Tensor:
        full = shape + leaf.atom.shape[len(shape) :]
        chosen = builder.choose(
            absent,
            lambda: builder.zeros(full, leaf.dtype),
            lambda: resize(context, leaf.atom, full),
        )
        return Tensor(chosen, leaf.loose)

    return map_tensors(value, sized)
