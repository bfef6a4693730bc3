"""Subscripts of arrays. Slices and integers give views; index arrays and masks give copies."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from chad.lang import ir
from chad.lang.arrays import notation
from chad.lang.arrays.values import Shape, Tensor
from chad.lang.ir import BOOL, F64, I64, ONE, ZERO, Atom, Const
from chad.lang.python.values import doubts, lists, loops, numbers, python_numbers
from chad.lang.python.values.objects import (
    Array,
    Axis,
    Box,
    Doubt,
    Number,
    Object,
    number,
    whole_axes,
)
from chad.lang.python.values.state import Run
from chad.lang.python.values.unused_values import Subscript, assert_at

# Older versions allow `x[0] = y` for a `y` of the shape (1,).
_ELEMENTS_ARE_STRICT = np.lib.NumpyVersion(np.__version__) >= "2.4.0"
_FARTHEST = 1 << 61  # no axis is this long, and sums of such numbers still fit 64 bits


def wrapped(run: Run, index: Atom, size: Atom) -> Atom:
    """A negative index counts from the end."""
    builder = run.builder
    behind = builder.apply("less", index, ZERO)
    if behind is ir.FALSE:
        return index
    return builder.apply("where", behind, builder.apply("add", index, builder.length(size)), index)


def _checked(run: Run, array: Array, axis: int, index: Atom) -> Atom:
    """Assert that an index is within its axis, unless the IR's own check will do.

    That check is against the memory, so it is not enough for a part of an axis. It is also lost
    with a value that is not used; see `unused_values`.
    """
    builder, size = run.builder, array.shape[axis]
    sizes = run.store.held(array.cell).shape
    whole = any(
        each == Axis(ZERO, axis) and size is own
        for each, own in zip(array.axes, sizes, strict=True)
    )
    if builder.within([index], (size,), here=True):
        return index
    if whole and assert_at(builder.location) not in run.choices:
        run.store.subscripts.append(Subscript(builder.location, index, size))
    else:
        inside = builder.is_within(index, size)
        builder.require(
            inside,
            "index out of bounds",
            "{} on an axis of size {}",
            (index, builder.length(size)),
            raises=IndexError,
        )
    return index


def span(run: Run, part: slice, size: Atom) -> tuple[Atom, Atom, Atom]:
    """The start, step and length of a slice, which is cut to fit as in Python."""
    builder, apply = run.builder, run.builder.apply
    step = (
        1 if part.step is None else _limited(run.known(_limited(part.step), "the step of a slice"))
    )
    if not step:
        run.dead_end("the step of a slice cannot be zero", ValueError)
    if (part.start, part.stop, step) == (None, None, 1):
        return ZERO, ONE, size
    length, lowest = builder.length(size), ir.constant(0 if step > 0 else -1)
    highest = apply("add", length, lowest)

    def end(given: Object, is_low: bool) -> Atom:
        """An end that is beyond the other gives an empty slice, so each is cut on one side only."""
        if given is None:
            return lowest if is_low else highest
        index = run.integer(_limited(given), "the end of a slice")
        if (
            size in run.long_axes
            and isinstance(index, Const)
            and (is_low, index.value) in _NEAR_ENDS
        ):
            builder.require(
                apply("less_equal", ir.constant(abs(index.value)), size), "this axis is too short"
            )
        index = wrapped(run, index, size)
        return apply("max", index, lowest) if is_low else apply("min", index, highest)

    start, stop = end(part.start, step > 0), end(part.stop, step < 0)
    distance = apply("subtract", *((stop, start) if step > 0 else (start, stop)))
    count = apply(
        "floor_divide", apply("add", distance, ir.constant(abs(step) - 1)), ir.constant(abs(step))
    )
    if part.start is not None and part.stop is not None:
        ends = (run.integer(_limited(each), "an end") for each in (part.stop, part.start))
        if operator.sub(*map(builder.ranges.polynomial, ends)).constant == 1:
            count = apply("min", count, ONE)  # so that `x[i : i + 1]` is known to broadcast
    return start, ir.constant(step), count


def _limited(given: Object) -> Object:
    """Replace a huge number in a slice by one that selects the same, and cannot overflow."""
    return max(-_FARTHEST, min(given, _FARTHEST)) if type(given) is int else given


_NEAR_ENDS = {(False, 1), (False, 2), (True, -1), (True, -2)}  # so that `x[:1]` has a size of 1


def viewed(run: Run, array: Array, moves: Sequence[Axis], shape: Sequence[Atom]) -> Object:
    """`moves` say where the new view lies along each axis of the old."""
    apply, axes = run.builder.apply, []
    for each in array.axes:
        if each.own is not None:
            move = moves[each.own]
            start = apply("add", each.start, apply("multiply", each.step, move.start))
            each = (
                Axis(start)
                if move.own is None
                else Axis(start, move.own, apply("multiply", each.step, move.step))
            )
        axes.append(each)
    depth = sum(move.own is not None for move in moves[: array.lists])
    weak = array.weak and array.lists == len(array.shape)
    return Array(array.cell, tuple(shape), tuple(axes), depth, weak, read_only=array.read_only)


def value_of(run: Run, view: Array) -> Object:
    if view.shape:
        return view
    atom = run.elements(view)
    return number(atom, view.weak and atom.dtype in (ir.F64, I64, BOOL))


def row_view(run: Run, array: Array, indices: Sequence[Atom]) -> Array:
    moves = [Axis(_checked(run, array, axis, each)) for axis, each in enumerate(indices)]
    rest = array.shape[len(indices) :]
    view: Array = viewed(run, array, [*moves, *whole_axes(len(rest))], rest)
    return view


def picked(run: Run, array: Array, indices: Sequence[Atom]) -> Object:
    return value_of(run, row_view(run, array, indices))


def transposed(run: Run, array: Array, order: Sequence[int]) -> Object:
    moves = [Axis(ZERO, order.index(axis)) for axis in range(len(order))]
    return viewed(run, array, moves, [array.shape[axis] for axis in order])


@dataclass(frozen=True)
class Place:
    """What a subscript selects: a view, or with index arrays some positions in one."""

    view: Array
    selection: notation.Selection | None = None
    most_axes: int | None = None  # that an assigned value may have, if NumPy has a limit here

    @property
    def shape(self) -> Shape:
        if self.selection is None:
            return self.view.shape
        return self.selection.shape

    def locate(self, run: Run, at: Shape) -> list[Atom]:
        if self.selection:
            at = tuple(
                _checked(run, self.view, *pair) for pair in enumerate(self.selection.locate(at))
            )
        return self.view.locate(run.builder, at)


def _expanded(run: Run, array: Array, key: Object) -> list[Object]:
    """A key for each axis. Index arrays and integers become atoms, and masks index arrays."""
    builder, keys = run.builder, list[Object]()
    for each in key if type(key) is tuple else (key,):
        if each is None or each is Ellipsis or isinstance(each, slice):
            keys.append(each)
            continue
        atom = run.numeric(each, "an index").atom
        if atom.dtype is BOOL and atom.shape:
            keys += [_Mask(atom, axis) for axis in range(len(atom.shape))]
        elif atom.dtype.is_integer or (
            atom.shape == (ZERO,) and run.type_of(each) is not np.ndarray
        ):
            keys.append(builder.cast(atom, I64))
        else:
            problem = f"an index must be an integer, not {atom.dtype.numpy}; use `int(x)` or `//`"
            run.fail(problem, None if atom.dtype is BOOL else IndexError)
    spare = len(array.shape) - sum(each is not None and each is not Ellipsis for each in keys)
    gaps = [at for at, each in enumerate(keys) if each is Ellipsis]
    if spare < 0 or len(gaps) > 1:
        run.dead_end(f"there are too many indices for {run.describe(array)}", IndexError)
    at = (*gaps, len(keys))[0]
    picks = [k for k, each in enumerate(keys) if isinstance(each, _Mask | ir.Var | Const)]
    gathers = _gathers(keys)
    if gathers and not spare and picks[0] < at < picks[-1] and picks[0]:
        run.fail("this `...` stands for no axis, and yet reorders the result; leave it out")
    keys[at : at + 1] = [slice(None)] * spare
    return keys


def _gathers(keys: Sequence[Object]) -> bool:
    return any(isinstance(each, _Mask) or getattr(each, "shape", ()) for each in keys)


@dataclass(frozen=True)
class _Mask:
    atom: Atom
    axis: int

    def indices(self, run: Run, size: Atom) -> Atom:
        builder, shape = run.builder, self.atom.shape
        run.same_size(shape[self.axis], size, "a mask does not have the size of its array")
        flat = lists.positions(run, builder.reshape(self.atom, [builder.count(shape)]))
        whole = numbers.applied(run, "floor_divide", flat, builder.count(shape[self.axis + 1 :]))
        return (
            numbers.applied(run, "remainder", whole, builder.length(size)) if self.axis else whole
        )


def place(run: Run, array: Array, key: Object) -> Place:
    if array.lists and (type(key) is tuple or key is None or isinstance(key, Array | Box)):
        run.dead_end(
            "a list takes one integer or slice as its index; make it an `np.array` first", TypeError
        )
    keys, moves, shape = _expanded(run, array, key), list[Axis](), list[Atom]()
    gathers = _gathers(keys)
    subscripts: list[notation.Subscript] = []
    for each in keys:
        size = array.shape[len(moves)] if each is not None else ONE
        each = each.indices(run, size) if isinstance(each, _Mask) else each
        if isinstance(each, slice):
            start, step, size = span(run, each, size)
            moves.append(Axis(start, len(shape), step))
        elif each is not None and not gathers:
            moves.append(Axis(_checked(run, array, len(moves), wrapped(run, each, size))))
            continue
        elif each is not None:
            moves.append(Axis(ZERO, len(shape)))
        is_pick = each is not None and not isinstance(each, slice)
        subscripts.append(Tensor(_all_wrapped(run, each, size)) if is_pick else notation.Span())
        shape.append(size)
    view = viewed(run, array, moves, shape)
    given = key if type(key) is tuple else (key,)
    if not gathers:
        is_element = not (shape or any(each is Ellipsis for each in given))
        return Place(view, most_axes=0 if is_element and _ELEMENTS_ARE_STRICT else None)
    is_one_mask = len(given) == 1 and all(isinstance(each, _Mask) for each in keys)
    selection = notation.select(run.context, Tensor(ir.Var(I64, view.shape)), subscripts)
    return Place(view, selection, most_axes=1 if is_one_mask else None)


def _all_wrapped(run: Run, indices: Atom, size: Atom) -> Atom:
    return run.builder.array(
        indices.shape, lambda at: wrapped(run, run.builder.index(indices, at), size)
    )


def read(run: Run, part: Place) -> Object:
    if part.selection is None:
        return value_of(run, part.view)
    return run.wrap(
        run.build(part.shape, lambda at: run.store.part(part.view.cell, part.locate(run, at)))
    )


def _fitted(run: Run, part: Place, value: Number) -> Atom:
    """With the type of the array, and a shape that stretches to that of the part."""
    atom, dtype = value.atom, run.dtype(part.view)
    if part.view.read_only:
        run.dead_end("this array is read-only; take a `.copy()`", ValueError)
    if atom.shape and part.view.cell.widens:
        run.fail("this list holds numbers, so it cannot take an array; make it of arrays")
    if part.most_axes is not None and len(atom.shape) > part.most_axes:
        problem = f"{len(atom.shape)} axes do not fit into {part.most_axes}"
        run.dead_end(problem, TypeError if part.selection else ValueError)
    while len(atom.shape) > len(part.shape) and atom.shape[0] is ONE:
        atom = run.builder.index(atom, [ZERO])
    if len(atom.shape) > len(part.shape):
        run.dead_end(f"{len(atom.shape)} axes do not fit into {len(part.shape)}", ValueError)
    atom = notation.stretch_computed_ones(run.context, atom, part.shape)
    notation.require_stretches(run.context, atom.shape, part.shape)
    if part.view.cell.widens:
        dtype = numbers.promoted([Number(ir.Var(dtype), part.view.weak), value])[0]
    elif dtype.is_integer and not value.atom.shape and (value.weak or not part.selection):
        _require_in_range(run, atom, dtype)
    elif part.view.cell.doubts and not part.view.lists and atom.dtype.is_float:
        doubts.rule_out(run, part.view.cell.doubts, doubts.holds(run.builder, Doubt(atom, None)))
    if dtype is BOOL:
        return run.as_bool(atom)
    return numbers.converted(run, Number(atom, value.weak), dtype)


def _require_in_range(run: Run, atom: Atom, dtype: ir.DType) -> None:
    """Raise, as NumPy does, if a single number is stored in integers that cannot hold it."""
    if np.can_cast(atom.dtype.numpy, dtype.numpy):
        return
    builder, limits = run.builder, np.iinfo(dtype.numpy)
    wide = builder.cast(atom, F64 if atom.dtype.is_float else I64)
    if atom.dtype.is_float:
        is_number = builder.apply("equal", wide, wide)
        builder.require(is_number, "an array of integers cannot hold NaN", raises=ValueError)
    low, high = (ir.constant(each, wide.dtype) for each in (limits.min - 1, limits.max + 1))
    for pair in ((low, wide), (wide, high)):
        problem = f"this number does not fit an array of {dtype.numpy}"
        builder.require(builder.apply("less", *pair), problem, raises=OverflowError)


def _each_position(run: Run, shape: Shape, visit: Callable[[Shape], None], at: Shape = ()) -> None:
    if len(at) == len(shape):
        visit(at)
    else:
        key = (run.builder.location, len(at))
        loops.repeat(
            run, key, shape[len(at)], lambda index: _each_position(run, shape, visit, (*at, index))
        )


def write(run: Run, part: Place, value: Object) -> None:
    builder, view = run.builder, part.view
    atom = _fitted(run, part, run.numeric(value, "an array"))

    def element(at: Shape) -> Atom:
        return builder.index(atom, notation.stretched(atom.shape, at))

    moving = [each for each in view.axes if each.own is not None]
    if part.selection or [(each.own, each.step) for each in moving] != [
        (k, ONE) for k in range(len(view.shape))
    ]:
        spans = [False] * len(view.axes)
        _each_position(
            run,
            part.shape,
            lambda at: run.store.update(view.cell, part.locate(run, at), spans, element(at)),
        )
        return
    axes, sizes = list(view.axes), run.store.held(view.cell).shape
    while (
        axes
        and (own := axes[-1].own) is not None
        and axes[-1].start is ZERO
        and view.shape[own] is sizes[len(axes) - 1]
    ):
        axes.pop()
    starts = [
        each.start if each.own is None else run.start_of(each.start, view.shape[each.own])
        for each in axes
    ]
    run.store.update(
        view.cell,
        starts,
        [each.own is not None for each in axes],
        builder.array(view.shape, element),
    )


def can_add(run: Run, part: Place, term: Number) -> bool:
    """Whether `+=` can leave the array unread. With index arrays, NumPy adds once per position."""
    dtype = run.dtype(part.view)
    keeps = dtype is not BOOL and numbers.promoted([Number(ir.Var(dtype)), term])[0] is dtype
    if part.view.weak and dtype is I64:  # Python's integers are checked for overflow as they add
        keeps = keeps and python_numbers.is_small_step(term.atom)
    return bool(run.store.loops) and keeps and part.selection is None


def add(run: Run, part: Place, term: Number) -> None:
    builder, atom = run.builder, _fitted(run, part, term)

    def visit(at: Shape) -> None:
        element = builder.index(atom, notation.stretched(atom.shape, at))
        run.store.add(part.view.cell, part.locate(run, at), element)

    _each_position(run, part.shape, visit)
