"""Emit the forms whose steps run in order: `loop`, `scan`, and `a with [i] = v`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext

from chad.lang import ir
from chad.lang.arrays import coercion, notation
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
    map_tensors,
    shape_of,
    tensors,
    with_atoms,
)
from chad.lang.ir import ZERO, Atom
from chad.lang.ir.builder import RaggedError
from chad.lang.ir.regions import Steps

# The body of a loop. It takes the state and the index, and returns the next state and the output to
# stack, which is None unless the loop is a `scan`.
Step = Callable[[Value, Atom], tuple[Value, Value | None]]


def fold(
    context: Context, start: Value, until: Atom | Callable[[Value], Atom], step: Step
) -> tuple[Value, Value]:
    """Emit a loop, and return its last state and the array of its outputs.

    `until` is the number of steps. For a `while` it is a function of the state instead, which
    returns the condition for going on.
    """
    builder, location = context.builder, context.builder.location
    if holds_function(start):
        context.fail("a loop's state cannot hold functions, which must be known while compiling")

    def place(position: int) -> AbstractContextManager[None]:
        return builder.inside(steps.scope) if position else nullcontext()

    # A start such as `0` or `None` learns its type from the body, which is then elaborated again.
    while True:
        steps = Steps(builder, None if callable(until) else until)
        if callable(until):
            steps.carry(ir.TRUE, ir.Name("running"))
        state = with_atoms(start, [steps.carry(each) for each in atoms(start)])
        with builder.inside(steps.scope):
            following, output = step(state, steps.index)
        builder.location = location
        before = start
        start, following = _unify_keeping(context, start, following, "the states of a loop", place)
        if _types(start) == _types(before):
            break
    with builder.inside(steps.scope):
        for old, new in zip(atoms(start), atoms(following), strict=True):
            for sizes in zip(old.shape, new.shape, strict=True):
                coercion.require_same_size(context, *sizes, "the state of a loop changes size")
        tests = [until(following)] if callable(until) else []
    if callable(until):
        steps.starts[0] = until(start)
    builder.location = location
    if output and holds_function(output):
        context.fail("an array cannot hold functions, which must be known while compiling")
    try:
        results = steps.finish([*tests, *atoms(following)], atoms(output) if output else ())
    except RaggedError:
        context.fail("this array is ragged: the size of its elements changes from step to step")
    count = len(steps.states)
    last = with_atoms(start, results[len(tests) : count])
    return last, with_atoms(output, results[count:], axes=1) if output else UNIT


def scan_pair(context: Context, value: Value) -> tuple[Value, Value]:
    """Split the value of a `scan`'s body into the next state and the output, or fail."""
    is_tuple = isinstance(value, Compound) and value.kind == "tuple" and not value.rank
    if not (isinstance(value, Compound) and is_tuple and len(value.items) == 2):
        context.fail(f"the body of a `scan` must give (next state, output), not {describe(value)}")
    return value.items[0], value.items[1]


def _types(value: Value) -> list[ir.DType]:
    return [each.dtype for each in tensors(value)]


def _unify_keeping(
    context: Context, kept: Value, other: Value, what: str, place: coercion.Place | None = None
) -> list[Value]:
    """Convert two values to one type. Only the loose and the absent parts of `kept` may change."""
    unified = coercion.unify(context, [kept, other], what, place)
    pending = [(kept, unified[0])]
    while pending:
        old, new = pending.pop()
        if isinstance(old, Compound) and isinstance(new, Compound):
            pending += zip(old.items, new.items, strict=True)
        elif isinstance(old, Tensor) and not old.loose and _types(new) != [old.dtype]:
            kinds = f"{describe(kept)} and {describe(other)}"
            context.fail(f"{what} must have one type, but there are {kinds}")
    return unified


def update(
    context: Context, array: Value, subscripts: Sequence[notation.Subscript], value: Value
) -> Value:
    """Emit `array with [subscripts] = value`, with the value broadcast over what is selected."""
    if notation.NewAxis() in subscripts:
        context.fail("`with` cannot make a new axis, so its indices cannot include `None`")
    old = notation.read(context, array, subscripts)
    shape, given = shape_of(old), shape_of(value)
    if len(given) > len(shape):
        context.fail(f"cannot put {describe(value)} in place of {describe(old)}")
    notation.require_stretches(context, given, shape)
    if given != shape:
        value = _spread(context, value, shape, lambda at: notation.stretched(given, at))
    what = "the old and the new elements of `with`"
    if _types(_unify_keeping(context, old, value, what)[0]) != _types(old):
        model = _spread(context, value, shape_of(array), lambda at: (ZERO,) * len(shape))
        array = coercion.unify(context, [array, model], what)[0]
    value = coercion.unify(context, [notation.read(context, array, subscripts), value], what)[1]
    if any(isinstance(each, Tensor) and each.atom.shape for each in subscripts):
        return _update_one_by_one(
            context, array, notation.select(context, array, subscripts), value
        )
    while subscripts and subscripts[-1] == notation.Span():
        subscripts = subscripts[:-1]
    selection = notation.select(context, array, subscripts)
    spans = [isinstance(each, notation.Span) for each in subscripts]
    return _put(context, array, selection.locate((ZERO,) * len(selection.shape)), spans, value)


def _spread(context: Context, value: Value, shape: Shape, at: Callable[[Shape], Shape]) -> Value:
    """Build an array of `shape` whose element at each position is `value[at(position)]`."""
    return notation.build(
        context, shape, lambda place: notation.element_at(context, value, at(place))
    )


def _put(
    context: Context, array: Value, indices: Shape, spans: Sequence[bool], value: Value
) -> Value:
    """Emit one `Update` for each leaf of the array."""
    values = iter(tensors(value))

    def put(old: Tensor) -> Tensor:
        new = next(values)
        for sizes in zip(old.atom.shape[len(indices) :], new.atom.shape[sum(spans) :], strict=True):
            coercion.require_same_size(context, *sizes, "array sizes do not match")
        updated = context.builder.update(old.atom, indices, spans, new.atom)
        return Tensor(updated, old.loose and new.loose)

    return map_tensors(array, put)


def _update_one_by_one(
    context: Context, array: Value, selection: notation.Selection, value: Value, at: Shape = ()
) -> Value:
    """Update the selected elements one at a time, in a loop.

    Index arrays may repeat a position, and then the last write wins, as in NumPy.
    """
    if len(at) == len(selection.shape):
        place, element = selection.locate(at), notation.element_at(context, value, at)
        return _put(context, array, place, [False] * len(place), element)

    def step(state: Value, index: Atom) -> tuple[Value, None]:
        return _update_one_by_one(context, state, selection, value, (*at, index)), None

    return fold(context, array, selection.shape[len(at)], step)[0]
