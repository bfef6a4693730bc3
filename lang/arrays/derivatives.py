"""Emit forward mode, reverse mode and Jacobians for a function of values.

Each mode becomes a pending `ir.Derivative`, which `chad/_autodiff/nesting.py` expands later. A
tangent or a cotangent is nested like its value, with `()` in place of all that is not a float.
`driver.py` builds the derivatives that users ask for out of these.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from chad.lang import ir
from chad.lang.arrays import coercion, notation, types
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
    map_tensors,
    shape_of,
    tuple_of,
    with_atoms,
)
from chad.lang.ir import Atom, rules
from chad.lang.ir.builder import Builder
from chad.lang.ir.regions import Differentiand

Call = Callable[[Value], Value]


def float_atoms(value: Value) -> list[Atom]:
    return ir.floats(atoms(value))


def with_floats(value: Value, new: Sequence[Atom]) -> Value:
    """Return the value with its floats replaced, in order, by the `new` ones."""
    remaining = iter(new)
    return with_atoms(value, [next(remaining) if a.dtype.is_float else a for a in atoms(value)])


def change_of(context: Context, value: Value, leaves: Iterator[Atom], outer: Shape = ()) -> Value:
    """Return the tangent or cotangent of `value` whose floats are taken from `leaves`."""
    if isinstance(value, Compound) and value.kind == "unit":
        outer = shape_of(value)
    elif isinstance(value, Compound):
        tags, shape = types.is_tagged(value.kind), shape_of(value)
        items = (change_of(context, item, leaves, shape) for item in value.items[tags:])
        return replace(value, items=(*value.items[:tags], *items))
    if isinstance(value, Tensor) and value.dtype.is_float:
        return Tensor(next(leaves), value.loose)
    nothing = Tensor(context.builder.fill(outer, ir.FALSE))
    return value if isinstance(value, Absent) else replace(UNIT, items=(nothing,), rank=len(outer))


def floats_of_change(context: Context, value: Value, change: Value, what: str) -> list[Atom]:
    """Check a tangent or cotangent against its value, and return its floats."""
    builder = context.builder

    def visit(own: Value, given: Value) -> list[Atom]:
        if isinstance(given, Absent) or not float_atoms(own):
            return [builder.zeros(each.shape, each.dtype) for each in float_atoms(own)]
        if isinstance(own, Compound) and isinstance(given, Compound):
            pairs = coercion.pair_items(context, [own, given], what)
            if types.is_tagged(own.kind):
                a, b = (atoms(each)[0] for each in pairs.pop(0))
                require_same_tags(builder, a, b, f"{what} does not have its value's constructor")
            return [leaf for pair in pairs for leaf in visit(*pair)]
        if not (
            isinstance(own, Tensor)
            and isinstance(given, Tensor)
            and len(own.atom.shape) == len(given.atom.shape)
            and (coercion.converts(given, own.dtype) or (own.loose and given.dtype.is_float))
        ):
            context.fail(f"{what} must be like {describe(value)}, not {describe(change)}")
        if not given.loose:
            coercion.hint_towards(context, own, given.dtype)
        for sizes in zip(own.atom.shape, given.atom.shape, strict=True):
            coercion.require_same_size(context, *sizes, f"{what} does not have its value's size")
        return [coercion.convert(context, given, own).atom]

    return visit(value, change)


def require_same_tags(builder: Builder, a: Atom, b: Atom, message: str) -> None:
    """Emit a check that two tags, or two arrays of tags, are equal."""

    def check(at: Shape) -> Atom:
        builder.require(builder.apply("equal", builder.index(a, at), builder.index(b, at)), message)
        return ir.FALSE

    builder.array(a.shape, check)


def _as_floats(context: Context, x: Value) -> Value:
    """Return the point at which to differentiate. If it holds no float, its literals convert."""

    def floated(leaf: Tensor) -> Tensor:
        if not leaf.loose:
            return leaf
        return coercion.convert(context, leaf, coercion.common_type(context, [leaf], floating=True))

    x = x if float_atoms(x) else map_tensors(x, floated)
    if not float_atoms(x):
        context.fail(f"{describe(x)} holds no float to differentiate")
    return x


def _open(context: Context, f: Call, x: Value) -> tuple[Differentiand, Value]:
    """Begin a `Derivative` whose body is `f`. Return it, and the result of `f` inside it."""
    builder = context.builder
    function = Differentiand(builder, float_atoms(x))
    with builder.inside(function.scope):
        y = f(with_floats(x, function.inputs))
    block = function.scope.block(())
    for statement in block.walk() if block.writes else ():
        if isinstance(statement.op, ir.Add) and statement.op.accumulator in block.writes:
            builder.location = statement.location
            context.fail("a function being differentiated cannot add to an accumulator outside it")
    builder.location = function.location
    if holds_function(y):
        context.fail("a function being differentiated cannot give a function")
    return function, y


def jvp(context: Context, f: Call, x: Value, dx: Value) -> tuple[Value, Value]:
    """Emit forward mode. Return `f(x)`, and its tangent when that of `x` is `dx`."""
    x = _as_floats(context, x)
    seeds = floats_of_change(context, x, dx, "the tangent")
    function, y = _open(context, f, x)
    results = function.finish(atoms(y), True, seeds)
    y = with_atoms(y, results)
    return y, change_of(context, y, iter(results[len(atoms(y)) :]))


def vjp(
    context: Context, f: Call, x: Value, ct: Value | Call | None = None, has_aux: bool = False
) -> tuple[Value, Value]:
    """Emit reverse mode. Return `f(x)`, and the cotangent of `x` when that of the result is `ct`.

    `ct` may be a function of the result. Without it, the result must be one float. With `has_aux`,
    `f` gives a pair, and only its first item counts as the result.
    """
    builder, x = context.builder, _as_floats(context, x)
    function, whole = _open(context, f, x)
    y, *extra = whole.items if has_aux and isinstance(whole, Compound) else [whole]
    with builder.inside(function.scope):
        if ct is None:
            if not isinstance(y, Tensor) or y.atom.shape or y.dtype is ir.BOOL:
                problem = f"a gradient needs a function that gives a float, not {describe(y)}"
                context.fail(f"{problem}; use `vjp` or `jacobian`")
            y = coercion.convert(context, y, coercion.common_type(context, [y], floating=True))
            ct = Tensor(ir.constant(1, y.dtype), y.loose)
        seeds = floats_of_change(context, y, ct(y) if callable(ct) else ct, "the cotangent")
        for each in extra:
            seeds += floats_of_change(context, each, Absent(), "the cotangent")
    whole = tuple_of([y, *extra]) if has_aux else y
    results = function.finish(atoms(whole), False, seeds)
    return with_atoms(whole, results), change_of(context, x, iter(results[len(atoms(whole)) :]))


def jacobian(context: Context, f: Call, x: Value, forward: bool = False) -> Value:
    """Emit a block for each array of `f(x)` and each of `x`, with the axes of both in that order.

    Unless `forward` is set, the sizes pick the mode that takes fewer passes.
    """
    builder, x = context.builder, _as_floats(context, x)
    earlier, y = len(builder.definitions), f(x)
    mode = rules.only_mode(list(builder.definitions.values())[earlier:])
    for each in (x, y):
        if not _is_plain(each):
            kinds = "floats, arrays of floats, and tuples and records of those"
            context.fail(f"a Jacobian needs {kinds}, not {describe(each)}")
    inputs, outputs = float_atoms(x), float_atoms(y)

    def passes(model: Value, run: Callable[[Value], Value]) -> list[list[Atom]]:
        """For each float leaf of `model`, stack what `run` gives for each of its unit vectors."""
        leaves = float_atoms(model)

        def one(leaf: int, at: Shape) -> Value:
            units = [
                _unit(builder, each, at) if k == leaf else builder.zeros(each.shape, each.dtype)
                for k, each in enumerate(leaves)
            ]
            return run(change_of(context, model, iter(units)))

        built = (notation.build(context, a.shape, partial(one, k)) for k, a in enumerate(leaves))
        return [float_atoms(each) for each in built]

    def blocks(forwards: bool) -> list[Atom]:
        if not forwards:
            rows = passes(y, lambda ct: vjp(context, f, x, ct)[1])
            return [block for row in rows for block in row]
        columns = passes(x, lambda dx: jvp(context, f, x, dx)[1])
        return [
            _inner_axes_first(builder, column[k], output.shape, leaf.shape)
            for k, output in enumerate(outputs)
            for leaf, column in zip(inputs, columns, strict=True)
        ]

    few, many = (
        builder.fold("add", [ir.ZERO, *(builder.count(each.shape) for each in leaves)])
        for leaves in (inputs, outputs)
    )
    if forward or not any(each.shape for each in outputs):
        found = iter(blocks(forward or mode == "forward"))
    elif mode:
        found = iter(blocks(mode == "forward"))
    else:
        found = iter(builder.branch(builder.apply("less_equal", few, many), blocks))

    def expanded(value: Value) -> Value:
        if isinstance(value, Compound) and value.kind != "unit":
            return replace(value, items=tuple(map(expanded, value.items)))
        return change_of(context, x, found) if float_atoms(value) else UNIT

    return expanded(y)


def _is_plain(value: Value) -> bool:
    """Tell whether a value has no sum type, and no array of tuples or records."""
    if isinstance(value, Compound) and not value.rank and value.kind not in types.CONSTRUCTORS:
        return all(map(_is_plain, value.items))
    return isinstance(value, Tensor)


def _unit(builder: Builder, like: Atom, position: Shape) -> Atom:
    """Emit an array shaped like `like`, with 1 at `position` and 0 elsewhere."""
    one, zero = ir.constant(1, like.dtype), ir.constant(0, like.dtype)

    def element(at: Shape) -> Atom:
        tests = [builder.apply("equal", *pair) for pair in zip(at, position, strict=True)]
        return builder.apply("where", builder.fold("logical_and", [ir.TRUE, *tests]), one, zero)

    return builder.array(like.shape, element)


def _inner_axes_first(builder: Builder, array: Atom, inner: Shape, outer: Shape) -> Atom:
    return builder.array(
        inner + outer, lambda at: builder.index(array, at[len(inner) :] + at[: len(inner)])
    )
