"""Read and write subscripts of arrays. Slices give views, but index arrays give copies."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from types import EllipsisType

import numpy as np

from chad.lang import ir
from chad.lang.arrays import notation
from chad.lang.arrays.values import Shape, Tensor
from chad.lang.frozen import frozen
from chad.lang.ir import BOOL, F64, I64, ONE, ZERO, Atom, Const
from chad.lang.python.values import (
    doubts,
    lists,
    lookalikes,
    loops,
    numbers,
    python_numbers,
    result_types,
    views,
)
from chad.lang.python.values.objects import (
    Array,
    Axis,
    Box,
    Doubt,
    Number,
    Object,
)
from chad.lang.python.values.state import ReaderState

# Older versions allow `x[0] = y` for a `y` of the shape (1,).
_ELEMENTS_ARE_STRICT = np.lib.NumpyVersion(np.__version__) >= "2.4.0"


@frozen
class Place:
    """What a subscript selects: a view, or with index arrays some positions in one."""

    view: Array
    selection: notation.Selection | None = None
    most_axes: int | None = None  # that an assigned value may have, if NumPy has a limit here
    is_copied: bool = False  # a read copies the view, since an index is an array with no axes
    mask: Atom | None = None  # the array of bools that is the whole subscript, if one is

    @property
    def shape(self) -> Shape:
        if self.selection is None:
            return self.view.shape
        return self.selection.shape

    def locate(self, state: ReaderState, at: Shape) -> list[Atom]:
        if self.selection:
            at = tuple(
                views.checked(state, self.view, *pair)
                for pair in enumerate(self.selection.locate(at))
            )
        return self.view.locate(state.builder, at)


def _expanded(state: ReaderState, array: Array, key: Object) -> list[slice | Atom | _Mask | None]:
    """Return a key for each axis. Integers and index arrays become atoms, and `...` slices."""
    builder, keys = state.builder, list[slice | Atom | _Mask | EllipsisType | None]()
    for each in key if type(key) is tuple else (key,):
        if isinstance(each, str):
            state.dead_end("an array cannot be indexed by a string", IndexError)
        if each is None or each is Ellipsis or isinstance(each, slice):
            keys.append(each)
            continue
        atom = state.numeric(lookalikes.plain(state, each), "an index").atom
        if atom.dtype is BOOL and atom.shape:
            keys += [_Mask(atom, axis) for axis in range(len(atom.shape))]
        elif atom.dtype.is_integer or (
            atom.shape == (ZERO,) and state.type_of(each) is not np.ndarray
        ):
            keys.append(builder.cast(atom, I64))
        else:
            problem = f"an index must be an integer, not {atom.dtype.numpy}; use `int(x)` or `//`"
            state.fail(problem, None if atom.dtype is BOOL else IndexError)
    spare = len(array.shape) - sum(each is not None and each is not Ellipsis for each in keys)
    gaps = [at for at, each in enumerate(keys) if each is Ellipsis]
    if spare < 0 or len(gaps) > 1:
        state.dead_end(f"there are too many indices for {state.describe(array)}", IndexError)
    at = (*gaps, len(keys))[0]
    picks = [k for k, each in enumerate(keys) if isinstance(each, _Mask | ir.Var | Const)]
    gathers = _gathers(keys)
    if gathers and not spare and picks[0] < at < picks[-1] and picks[0]:
        state.fail("this `...` stands for no axis, and yet reorders the result; leave it out")
    keys[at : at + 1] = [slice(None)] * spare
    return [each for each in keys if each is not Ellipsis]


def _gathers(keys: Sequence[Object]) -> bool:
    return any(isinstance(each, _Mask) or getattr(each, "shape", ()) for each in keys)


@frozen
class _Mask:
    """One axis of an array of bools that is used as an index."""

    atom: Atom
    axis: int

    def indices(self, state: ReaderState, size: Atom) -> Atom:
        builder, shape = state.builder, self.atom.shape
        state.same_size(shape[self.axis], size, "a mask does not have the size of its array")
        flat = lists.positions(state, builder.reshape(self.atom, [builder.count(shape)]))
        whole = numbers.applied(state, "floor_divide", flat, builder.count(shape[self.axis + 1 :]))
        return (
            numbers.applied(state, "remainder", whole, builder.length(size)) if self.axis else whole
        )


def place(state: ReaderState, array: Array, key: Object) -> Place:
    """Return what `array[key]` selects."""
    if array.lists and (type(key) is tuple or key is None or isinstance(key, Array | Box)):
        state.dead_end(
            "a list takes one integer or slice as its index; make it an `np.array` first", TypeError
        )
    keys, moves, shape = _expanded(state, array, key), list[Axis](), list[Atom]()
    gathers = _gathers(keys)
    subscripts: list[notation.Subscript] = []
    for each in keys:
        size = array.shape[len(moves)] if each is not None else ONE
        each = each.indices(state, size) if isinstance(each, _Mask) else each
        if isinstance(each, slice):
            start, step, size = views.span(state, each, size)
            moves.append(Axis(start, len(shape), step))
        elif each is not None and not gathers:
            moves.append(
                Axis(views.checked(state, array, len(moves), views.wrapped(state, each, size)))
            )
            continue
        elif each is not None:
            moves.append(Axis(ZERO, len(shape)))
        if each is None or isinstance(each, slice):
            subscripts.append(notation.Span())
        else:
            subscripts.append(Tensor(_all_wrapped(state, each, size)))
        shape.append(size)
    view = views.viewed(state, array, moves, shape)
    given = key if type(key) is tuple else (key,)
    if not gathers:
        is_element = not (shape or any(each is Ellipsis for each in given))
        if is_element:
            return Place(view, most_axes=0 if _ELEMENTS_ARE_STRICT else None)
        for each in () if array.lists else given:
            result_types.need_array(state, each)
        is_copied = not array.lists and any(isinstance(each, Array) for each in given)
        if is_copied and not shape:
            state.fail("this `...` stands for no axis, beside an array as an index; leave it out")
        return Place(view, is_copied=is_copied)
    is_one_mask = len(given) == 1 and all(isinstance(each, _Mask) for each in keys)
    selection = notation.select(state.context, Tensor(ir.Var(I64, view.shape)), subscripts)
    mask = keys[0].atom if len(given) == 1 and isinstance(keys[0], _Mask) else None
    return Place(view, selection, most_axes=1 if is_one_mask else None, mask=mask)


def _all_wrapped(state: ReaderState, indices: Atom, size: Atom) -> Atom:
    return state.builder.array(
        indices.shape, lambda at: views.wrapped(state, state.builder.index(indices, at), size)
    )


def read(state: ReaderState, part: Place) -> Object:
    if part.is_copied:
        return state.wrap(state.elements(part.view))
    if part.selection is None:
        return views.value_of(state, part.view)
    return state.wrap(
        state.build(part.shape, lambda at: state.store.part(part.view.cell, part.locate(state, at)))
    )


def _fitted(state: ReaderState, part: Place, value: Number) -> Atom:
    """Convert a value to the array's dtype, and check that it broadcasts to the part's shape."""
    atom, dtype = value.atom, state.dtype(part.view)
    if part.view.read_only:
        state.dead_end("this array is read-only; take a `.copy()`", ValueError)
    if part.view.cell.widens and len(atom.shape) == len(part.shape) == part.view.lists == 1:
        is_as_long = state.builder.same_length(*atom.shape, *part.shape)
        state.builder.require(is_as_long, "this slice would change the length of a list in a loop")
    elif atom.shape and part.view.cell.widens:
        state.fail("this list holds numbers, so it cannot take an array; make it of arrays")
    if part.most_axes is not None and len(atom.shape) > part.most_axes:
        problem = f"{len(atom.shape)} axes do not fit into {part.most_axes}"
        state.dead_end(problem, TypeError if part.selection else ValueError)
    while len(atom.shape) > len(part.shape) and atom.shape[0] is ONE:
        atom = state.builder.index(atom, [ZERO])
    if len(atom.shape) > len(part.shape):
        state.dead_end(f"{len(atom.shape)} axes do not fit into {len(part.shape)}", ValueError)
    atom = notation.stretch_computed_ones(state.context, atom, part.shape)
    notation.require_stretches(state.context, atom.shape, part.shape)
    if part.view.cell.widens:  # its other items keep their values, so it never gets narrower
        dtype = numbers.promoted([Number(ir.Var(dtype)), value])[0]
    elif dtype.is_integer and not value.atom.shape and (value.weak or not part.selection):
        _require_in_range(state, atom, dtype)
    elif part.view.cell.doubts and not part.view.lists and atom.dtype.is_float:
        doubts.rule_out(
            state, part.view.cell.doubts, doubts.holds(state.builder, Doubt(atom, None))
        )
    if dtype is BOOL:
        return state.as_bool(atom)
    return numbers.converted(state, Number(atom, value.weak), dtype)


def _require_in_range(state: ReaderState, atom: Atom, dtype: ir.DType) -> None:
    """Raise, as NumPy does, if a single number is stored in integers that cannot hold it."""
    if np.can_cast(atom.dtype.numpy, dtype.numpy):
        return
    builder, limits = state.builder, np.iinfo(dtype.numpy)
    wide = builder.cast(atom, F64 if atom.dtype.is_float else I64)
    if atom.dtype.is_float:
        is_number = builder.apply("equal", wide, wide)
        builder.require(is_number, "an array of integers cannot hold NaN", raises=ValueError)
    low, high = (ir.constant(each, wide.dtype) for each in (limits.min - 1, limits.max + 1))
    for pair in ((low, wide), (wide, high)):
        problem = f"this number does not fit an array of {dtype.numpy}"
        builder.require(builder.apply("less", *pair), problem, raises=OverflowError)


def _each_position(
    state: ReaderState, shape: Shape, visit: Callable[[Shape], None], at: Shape = ()
) -> None:
    if len(at) == len(shape):
        visit(at)
    else:
        key = (state.builder.location, len(at))
        loops.repeat(
            state,
            key,
            shape[len(at)],
            lambda index: _each_position(state, shape, visit, (*at, index)),
        )


def _spread(
    state: ReaderState, part: Place, mask: Atom, dtype: ir.DType, element: Callable[[Shape], Atom]
) -> Atom:
    """Return an array shaped like the view, which has the part's elements where the mask holds."""
    builder, count = state.builder, state.builder.count(mask.shape)
    places = lists.positions(state, builder.reshape(mask, [count]))
    blank = ir.constant(-0.0, dtype)
    flat = builder.open(builder.fill([count, *part.shape[1:]], blank))

    def add(at: Shape) -> Atom:
        builder.add(flat, [builder.index(places, at[:1]), *at[1:]], element(at))
        return ZERO

    builder.total(part.shape, add)
    return builder.reshape(builder.close(flat), part.view.shape)


def write(state: ReaderState, part: Place, value: Object) -> None:
    builder, view = state.builder, part.view
    atom = _fitted(state, part, state.numeric(lookalikes.plain(state, value), "an array"))

    def element(at: Shape) -> Atom:
        return builder.index(atom, notation.stretched(atom.shape, at))

    is_uniform = len(atom.shape) < len(part.shape) or atom.shape[:1] == (ONE,)
    if part.mask is not None and (is_uniform or atom.dtype is not BOOL):
        # One parallel pass, since a mask chooses no place twice.
        mask, old = part.mask, state.elements(view)
        new = (
            element
            if is_uniform
            else partial(builder.index, _spread(state, part, mask, atom.dtype, element))
        )

        def chosen(at: Shape) -> Atom:
            test = builder.index(mask, at[: len(mask.shape)])
            return builder.apply("where", test, new(at), builder.index(old, at))

        write(state, Place(view), state.wrap(builder.array(view.shape, chosen)))
        return
    moving = [each for each in view.axes if each.own is not None]
    if part.selection or [(each.own, each.step) for each in moving] != [
        (k, ONE) for k in range(len(view.shape))
    ]:
        spans = [False] * len(view.axes)
        _each_position(
            state,
            part.shape,
            lambda at: state.store.update(view.cell, part.locate(state, at), spans, element(at)),
        )
        return
    axes, sizes = list(view.axes), state.store.held(view.cell).shape
    while (
        axes
        and (own := axes[-1].own) is not None
        and axes[-1].start is ZERO
        and view.shape[own] is sizes[len(axes) - 1]
    ):
        axes.pop()
    starts = [
        each.start if each.own is None else state.start_of(each.start, view.shape[each.own])
        for each in axes
    ]
    state.store.update(
        view.cell,
        starts,
        [each.own is not None for each in axes],
        builder.array(view.shape, element),
    )


def can_add(state: ReaderState, part: Place, term: Number) -> bool:
    """Tell whether `+=` can add to the part without reading it.

    With index arrays it cannot, since NumPy adds only once to a position that is repeated.
    """
    dtype = state.dtype(part.view)
    keeps = dtype is not BOOL and numbers.promoted([Number(ir.Var(dtype)), term])[0] is dtype
    if part.view.weak and dtype is I64:  # Python's integers are checked for overflow as they add
        keeps = keeps and python_numbers.is_small_step(term.atom)
    return bool(state.store.loops) and keeps and part.selection is None


def add(state: ReaderState, part: Place, term: Number) -> None:
    """Add to a part, once for each time that a position is selected, as `np.add.at` does."""
    builder, atom = state.builder, _fitted(state, part, term)

    def visit(at: Shape) -> None:
        element = builder.index(atom, notation.stretched(atom.shape, at))
        state.store.add(part.view.cell, part.locate(state, at), element)

    _each_position(state, part.shape, visit)
