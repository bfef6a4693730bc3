"""Turn whole-array notation into `For` loops over single elements.

This covers broadcasting, subscripts, array literals and `@`. For example, `a + b` on two vectors
becomes `for i < n { a[i] + b[i] }`.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from dataclasses import field, replace

from chad.lang import ir
from chad.lang.arrays import coercion
from chad.lang.arrays.values import (
    UNIT,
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
    tensors,
    with_atoms,
)
from chad.lang.errors import counted
from chad.lang.frozen import frozen
from chad.lang.ir import BOOL, I64, ONE, ZERO, Atom, Const
from chad.lang.ir.builder import RaggedError
from chad.lang.ops.primitives import PRIMITIVES

_DEEPEST_PENDING = 30  # each level takes a frame of the stack, and a sum may have any length


def build_axis(
    context: Context, bound: Atom, element: Callable[[Atom], Value], name: str = ""
) -> Value:
    """Emit `for index < bound { element(index) }`, and return the array."""
    builder, location = context.builder, context.builder.location
    loop = builder.begin_loop(bound, ir.Name(name, written=True) if name not in ("", "_") else None)
    with builder.inside(loop.scope):
        value = element(loop.index)
    builder.location = location
    if holds_function(value):
        context.fail("an array cannot hold functions, which must be known while compiling")
    if is_unit(value) and not all(map(builder.visible, shape_of(value))):
        value = UNIT  # a loop that only adds to accumulators may be triangular
    try:
        stacked = builder.end_loop(loop, atoms(value), [False] * len(atoms(value)))
    except RaggedError:
        index = f"`{name}`" if name else "the index"
        context.fail(f"this array is ragged: the size of its elements depends on {index}")
    return with_atoms(value, stacked, axes=1)


def build(
    context: Context, shape: Sequence[Atom], element: Callable[[Shape], Value], at: Shape = ()
) -> Value:
    """Emit one loop for each axis of `shape`, and return the array of `element(indices)`."""
    if not shape:
        return element(at)
    return build_axis(
        context, shape[0], lambda index: build(context, shape[1:], element, (*at, index))
    )


def element_at(context: Context, value: Value, at: Sequence[Atom]) -> Value:
    """Return `value[at]`. The value may be an array of tuples or records."""

    def read(leaf: Tensor) -> Tensor:
        return Tensor(context.builder.index(leaf.atom, at), leaf.loose)

    return map_tensors(value, read, -len(at))


def numeric(context: Context, value: Value, what: str) -> Tensor:
    """Return the value if it is a scalar or an array of scalars, and else fail."""
    if not isinstance(value, Tensor):
        context.fail(f"{what} needs numbers, not {describe(value)}")
    return value


def broadcast(context: Context, shapes: Sequence[Shape]) -> Shape:
    """Return the shape that these shapes broadcast to, and require their sizes to agree.

    Trailing axes line up. An axis stretches only if the source shows that its size is 1.
    """
    result: list[Atom] = []
    for axis in range(-max(map(len, shapes), default=0), 0):
        sizes = [shape[axis] for shape in shapes if -axis <= len(shape) and shape[axis] is not ONE]
        for size in sizes[1:]:
            coercion.require_same_size(context, sizes[0], size, "array sizes do not match")
        result.append(sizes[0] if sizes else ONE)
    return tuple(result)


def require_stretches(context: Context, given: Shape, shape: Shape) -> None:
    """Require that an array of the `given` shape broadcasts to `shape`, without enlarging it."""
    for own, size in zip(reversed(given), reversed(shape), strict=False):
        if own is not ONE:
            coercion.require_same_size(context, size, own, "array sizes do not match")


def stretch_computed_ones(context: Context, array: Atom, shape: Shape) -> Atom:
    """Broadcast the axes whose size may turn out to be 1 at run time, so that they match `shape`.

    An example is the last axis of `p[:, 2:]`. Only Python functions allow this; see
    `Context.may_stretch`.
    """
    builder, may_stretch = context.builder, context.may_stretch
    if may_stretch is None:
        return array
    sizes, steps = list(array.shape), list[Atom]([ONE] * len(array.shape))
    for axis in range(-min(len(sizes), len(shape)), 0):
        own, other = sizes[axis], shape[axis]
        if own is not other and ONE not in (own, other) and may_stretch(own, other):
            is_one = builder.apply("equal", own, ONE)
            sizes[axis] = builder.as_bound(builder.apply("where", is_one, other, own))
            steps[axis] = (
                ZERO if builder.is_at_most_one(own) else builder.apply("where", is_one, ZERO, ONE)
            )
    if all(step is ONE for step in steps):
        return array
    return builder.array(
        sizes,
        lambda at: builder.index(
            array, [builder.apply("multiply", *pair) for pair in zip(at, steps, strict=True)]
        ),
    )


def stretched(shape: Shape, at: Shape) -> Shape:
    """Return the indices to read in an array of `shape`, for position `at` of its broadcast."""
    trailing = at[len(at) - len(shape) :]
    return tuple(
        ZERO if size is ONE else index for size, index in zip(shape, trailing, strict=True)
    )


def leaf_by_leaf(
    context: Context, operands: Sequence[Value], what: str, combine: Callable[..., Value]
) -> Value:
    """Apply `combine` to the matching leaves of tuples and records, and keep their structure.

    An operand that is a plain number or array is combined with every leaf.
    """
    compounds = [each for each in operands if isinstance(each, Compound)]
    if not compounds:
        return combine(*(numeric(context, each, what) for each in operands))
    model = compounds[0]
    if model.kind in ("Maybe", "Either"):
        context.fail(f"{what} needs numbers, not {describe(model)}; use `match` first")
    if any(each.rank for each in compounds):
        shapes = [shape_of(each) for each in operands]

        def element(at: Shape) -> Value:
            pairs = zip(operands, shapes, strict=True)
            items = [element_at(context, each, stretched(shape, at)) for each, shape in pairs]
            return leaf_by_leaf(context, items, what, combine)

        return build(context, broadcast(context, shapes), element)
    rows = coercion.pair_items(context, compounds, what)
    if model.kind == "unit":
        return model
    items = []
    for row in map(iter, rows):
        paired = [next(row) if isinstance(each, Compound) else each for each in operands]
        items.append(leaf_by_leaf(context, paired, what, combine))
    return replace(model, items=tuple(items))


@frozen
class Pending(Tensor):
    """An array whose elements are not computed yet, so that a whole expression can be one loop.

    Its atom only lends its type. So it must go straight to `elementwise` or to `computed`, once.
    """

    element: Callable[[Shape], Atom] = field(kw_only=True)
    depth: int = field(kw_only=True)  # of the pending arrays that it is made from


def computed(context: Context, value: Value) -> Value:
    """Emit the loop of a pending array. Return any other value as it is."""
    if not isinstance(value, Pending):
        return value
    return Tensor(context.builder.array(value.atom.shape, value.element), value.loose)


def elementwise(context: Context, name: str, *operands: Value, may_wait: bool = False) -> Value:
    """Apply the primitive `name` to each element, with broadcasting and conversion of types.

    With `may_wait`, the result may be `Pending`.
    """
    primitive = PRIMITIVES[name]
    what = f"`{primitive.symbol or name}`"
    if len(plain := [each for each in operands if isinstance(each, Tensor)]) == len(operands):
        return _apply(context, name, what, plain, may_wait)
    operands = tuple([computed(context, each) for each in operands])
    if primitive.gives is BOOL or primitive.takes == "bool":
        operands = tuple(numeric(context, each, what) for each in operands)
    return leaf_by_leaf(
        context, operands, what, lambda *leaves: _apply(context, name, what, leaves)
    )


def _apply(
    context: Context, name: str, what: str, operands: Sequence[Tensor], may_wait: bool = False
) -> Value:
    builder, primitive = context.builder, PRIMITIVES[name]
    tests, typed = (operands[:1], operands[1:]) if name == "where" else ((), operands)
    for operand in operands if primitive.takes == "bool" else tests:
        if operand.dtype is not BOOL:
            context.fail(f"{what} needs a bool, not {describe(operand)}")
    model = coercion.common_type(context, typed, floating=primitive.takes == "float")
    if primitive.takes == "number" and model.dtype is BOOL:
        context.fail(f"{what} needs numbers, not bool; convert it with `f64(b)` or `i64(b)`")
    for operand in typed:
        coercion.hint_towards(context, operand, model.dtype)
    arrays = [each.atom for each in operands]
    for own, other in itertools.permutations(range(len(arrays)), 2):
        arrays[own] = stretch_computed_ones(context, arrays[own], arrays[other].shape)
    shape, location = broadcast(context, [each.shape for each in arrays]), builder.location
    waiting = {k: each for k, each in enumerate(operands) if isinstance(each, Pending)}
    for k, pending in list(waiting.items()):
        if pending.atom.shape != shape:  # each of its elements may be read many times
            arrays[k] = builder.array(pending.atom.shape, waiting.pop(k).element)

    def element(at: Shape) -> Atom:
        inner = {k: pending.element(at) for k, pending in waiting.items()}
        builder.location = location
        scalars = [
            inner.get(k) or builder.index(each, stretched(each.shape, at))
            for k, each in enumerate(arrays)
        ]
        converted = [builder.cast(each, model.dtype) for each in scalars[len(tests) :]]
        return builder.apply(name, *scalars[: len(tests)], *converted)

    loose = frozenset() if primitive.gives else model.loose
    depth = 1 + max([each.depth for each in waiting.values()], default=0)
    if may_wait and shape and depth < _DEEPEST_PENDING:
        like = ir.Var(primitive.gives or model.dtype, shape)
        return Pending(like, loose, element=element, depth=depth)
    return Tensor(builder.array(shape, element), loose)


def matmul(context: Context, left: Value, right: Value) -> Value:
    """Emit `left @ right` by NumPy's rule.

    A vector is a row on the left and a column on the right. Axes before the last two are batch
    axes.
    """
    builder = context.builder
    a, b = numeric(context, left, "`@`"), numeric(context, right, "`@`")
    if not (a.atom.shape and b.atom.shape) or BOOL in (a.dtype, b.dtype):
        context.fail(f"`@` needs arrays of numbers, not {describe(a)} and {describe(b)}")
    model = coercion.common_type(context, [a, b])
    first, second = (coercion.convert(context, each, model).atom for each in (a, b))
    rows, columns = first.shape[-2:-1], second.shape[1:][-1:]
    inner = second.shape[-1 - len(columns)]
    coercion.require_same_size(context, first.shape[-1], inner, "the inner sizes of `@` differ")
    batch = broadcast(context, [first.shape[:-2], second.shape[:-2]])

    def element(at: Shape) -> Atom:
        outer, row, column = (
            at[: len(batch)],
            at[len(batch) :][: len(rows)],
            at[len(batch) + len(rows) :],
        )

        def term(k: Shape) -> Atom:
            x = builder.index(first, (*stretched(first.shape[:-2], outer), *row, *k))
            y = builder.index(second, (*stretched(second.shape[:-2], outer), *k, *column))
            return builder.apply("product", x, y)

        return builder.total([inner], term)

    return Tensor(builder.array((*batch, *rows, *columns), element), model.loose)


def stack(context: Context, items: Sequence[Value]) -> Value:
    """Emit the array literal `[items]`. The items must agree in type and size."""
    items = coercion.unify(context, items, "the elements of an array")
    stacked = []
    for column in zip(*map(atoms, items), strict=True):
        for other in column[1:]:
            for sizes in zip(column[0].shape, other.shape, strict=True):
                what = "an array must be rectangular, but its rows differ in size"
                coercion.require_same_size(context, *sizes, what)
        stacked.append(context.builder.stack(column))
    return with_atoms(items[0], stacked, axes=1)


@frozen
class Span:
    """The subscript `start:stop`. An end that was left out is None."""

    start: Atom | None = None
    stop: Atom | None = None


@frozen
class NewAxis:
    """The subscript `None`, which inserts an axis of size 1."""


Subscript = Tensor | Span | NewAxis


@frozen
class Selection:
    """The part of an array that some subscripts select.

    `locate` maps a position within `shape` to the indices of that position in the array.
    """

    shape: Shape
    locate: Callable[[Shape], Shape]


def select(context: Context, array: Value, subscripts: Sequence[Subscript]) -> Selection:
    """Work out which part of the array the subscripts select, without reading it."""
    builder, sizes = context.builder, shape_of(array)
    consuming = sum(not isinstance(each, NewAxis) for each in subscripts)
    if consuming > len(sizes) or not tensors(array):
        axes, given = counted(len(sizes), "axis", "axes"), counted(consuming, "index", "indices")
        verb = "is" if consuming == 1 else "are"
        context.fail(f"{describe(array)} has {axes}, but {given} {verb} given")
    picks = {k: each.atom for k, each in enumerate(subscripts) if isinstance(each, Tensor)}
    gathered = broadcast(context, [pick.shape for pick in picks.values()])
    # As in NumPy, gathered axes stay in place if the index arrays are adjacent, else go first.
    adjacent = bool(picks) and max(picks) - min(picks) < len(picks)
    shape: list[Atom] = []
    gather_at = 0
    # Maps a slice's position among the subscripts to its axis in `shape` and its start.
    spans: dict[int, tuple[int, Atom]] = {}
    remaining = iter(sizes)
    for k, subscript in enumerate(subscripts):
        if isinstance(subscript, NewAxis):
            shape.append(ONE)
        elif isinstance(subscript, Span):
            start, length = _span(context, subscript, next(remaining))
            spans[k] = (len(shape), start)
            shape.append(length)
        else:
            next(remaining)
            gather_at = len(shape) if adjacent else 0

    def locate(at: Shape) -> Shape:
        picked = at[gather_at : gather_at + len(gathered)]
        rest = at[:gather_at] + at[gather_at + len(gathered) :]
        found = {k: builder.apply("add", start, rest[axis]) for k, (axis, start) in spans.items()}
        for k, pick in picks.items():
            found[k] = builder.cast(builder.index(pick, stretched(pick.shape, picked)), I64)
        return tuple(found[k] for k in sorted(found))

    return Selection((*shape[:gather_at], *gathered, *shape[gather_at:]), locate)


def _span(context: Context, span: Span, size: Atom) -> tuple[Atom, Atom]:
    """Return the start and the length of a slice, and require it to be within bounds."""
    if span == Span():
        return ZERO, size
    builder = context.builder
    length = builder.length(size)
    start, stop = span.start or ZERO, span.stop or length
    steps = ((ZERO, start), (start, stop), (stop, length))
    fits = builder.fold("logical_and", [builder.apply("less_equal", *pair) for pair in steps])
    builder.require(
        fits, "slice out of bounds", "{}:{} on an axis of size {}", (start, stop, length)
    )
    return start, builder.apply("subtract", stop, start)


def read(context: Context, array: Value, subscripts: Sequence[Subscript]) -> Value:
    """Emit `array[subscripts]`."""
    selection = select(context, array, subscripts)
    return build(
        context, selection.shape, lambda at: element_at(context, array, selection.locate(at))
    )


def add_into(
    context: Context,
    place: Tensor,
    path: Sequence[Sequence[Subscript]],
    value: Tensor,
    subtracts: bool,
) -> None:
    """Emit `place[...][...] += value`, with `value` broadcast over what the subscripts select."""
    builder, accumulator = context.builder, place.atom
    assert isinstance(accumulator, ir.Var)
    shape, selections = accumulator.shape, []
    for subscripts in path:
        selection = select(context, Tensor(ir.Var(place.dtype, shape)), subscripts)
        used = sum(not isinstance(each, NewAxis) for each in subscripts)
        selections.append(selection)
        shape = selection.shape + shape[used:]
    if len(value.atom.shape) > len(shape):
        context.fail(
            f"cannot add {describe(value)} to {describe(Tensor(ir.Var(place.dtype, shape)))}"
        )
    require_stretches(context, value.atom.shape, shape)

    def add(at: Shape) -> Value:
        term = builder.cast(builder.index(value.atom, stretched(value.atom.shape, at)), place.dtype)
        for selection in reversed(selections):
            at = selection.locate(at[: len(selection.shape)]) + at[len(selection.shape) :]
        builder.add(accumulator, at, builder.apply("negative", term) if subtracts else term)
        return UNIT

    build(context, shape, add)


def known_integer(context: Context, value: Value, what: str) -> int:
    """Return the value of an integer that is known while compiling, or fail."""
    atom = coercion.integer(context, value, what)
    if not isinstance(atom, Const):
        context.fail(f"{what} must be known while compiling")
    return int(atom.value)
