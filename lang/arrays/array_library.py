"""The built-in maths, reductions, shapes and linear algebra."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from chad.lang import ir
from chad.lang.arrays import coercion, notation
from chad.lang.arrays.notation import build, element_at, elementwise, known_integer, numeric
from chad.lang.arrays.registry import BUILTINS, builtin, define
from chad.lang.arrays.values import (
    Absent,
    Compound,
    Context,
    Shape,
    Tensor,
    Value,
    describe,
    holds_function,
    map_tensors,
    shape_of,
)
from chad.lang.errors import counted
from chad.lang.ir import BOOL, I64, ONE, REAL, ZERO, Atom, Const, DType
from chad.lang.ops.operations import OPERATIONS
from chad.lang.ops.primitives import CASTS, PRIMITIVES
from chad.lang.ops.records import ArrayOperation, ArrayType
from chad.lang.ops.sweeps import SWEEPS

_FALSE, _FIRST, _LAST = Tensor(ir.FALSE), Tensor(ZERO), Tensor(ir.constant(-1))


def _axis(context: Context, array: Value, axis: Value) -> int:
    rank, number = len(shape_of(array)), known_integer(context, axis, "`axis`")
    if not -rank <= number < rank:
        context.fail(f"there is no axis {number} in {describe(array)}")
    return number % rank


def _without(shape: Shape, axis: int) -> Shape:
    return shape[:axis] + shape[axis + 1 :]


def _inserted(at: Shape, axis: int, index: Atom) -> Shape:
    return (*at[:axis], index, *at[axis:])


# Maths


def _maths(name: str, context: Context, /, *operands: Value) -> Value:
    if len(operands) != PRIMITIVES[name].arity:
        context.fail(f"`{name}` takes {counted(PRIMITIVES[name].arity, 'argument')}")
    return elementwise(context, name, *operands, may_wait=True)


def _cast(dtype: DType, context: Context, x: Value) -> Value:
    model = context.real if dtype is REAL else Tensor(ir.constant(0, dtype))

    def cast(leaf: Tensor) -> Value:
        return Tensor(context.builder.cast(leaf.atom, model.dtype), model.loose)

    return notation.leaf_by_leaf(context, [x], f"`{dtype}`", cast)


@builtin
def _where(context: Context, condition: Value, a: Value, b: Value) -> Value:
    if isinstance(a, Tensor) and isinstance(b, Tensor):
        return elementwise(context, "where", numeric(context, condition, "`where`"), a, b)
    operands = (condition, a, b)

    def element(at: Shape) -> Value:
        test, *sides = (
            element_at(context, each, notation.stretched(shape_of(each), at)) for each in operands
        )
        chosen = coercion.condition(context, test)
        return coercion.branch(
            context, chosen, lambda holds: sides[not holds], "the sides of `where`"
        )

    return build(
        context, notation.broadcast(context, [shape_of(each) for each in operands]), element
    )


@builtin
def _stop_gradient(context: Context, x: Value) -> Value:
    return map_tensors(
        x, lambda leaf: Tensor(context.builder.map("stop_gradient", leaf.atom), leaf.loose)
    )


def _construct(kind: Any, first: bool, context: Context, payload: Value) -> Value:
    if holds_function(payload):
        context.fail(f"a `{kind}` cannot hold functions, which must be known while compiling")
    items = (payload, Absent()) if first else (Absent(), payload)
    return Compound(kind, (Tensor(ir.constant(first, BOOL)), *items[: 1 + (kind == "Either")]))


# Reductions


def _reduce(
    name: str, context: Context, a: Value, *, axis: Value | None = None, keepdims: Value = _FALSE
) -> Value:
    keep = coercion.condition(context, keepdims)
    if not isinstance(keep, Const):
        context.fail("`keepdims` must be `true` or `false`")
    shape = shape_of(a)
    axes = range(len(shape)) if axis is None else [_axis(context, a, axis)]
    kept = [k for k in range(len(shape)) if k not in axes]
    outer = [ONE if k in axes else shape[k] for k in (range(len(shape)) if keep.value else kept)]
    inner = tuple(shape[k] for k in axes)

    def reduced(at: Shape) -> Value:
        fixed = dict(enumerate(at)) if keep.value else dict(zip(kept, at, strict=True))

        def element(along: Shape) -> Value:
            position = fixed | dict(zip(axes, along, strict=True))
            return element_at(context, a, [position[k] for k in range(len(shape))])

        gathered = build(context, inner, element)
        if (
            name in ("sum", "mean")
            and isinstance(gathered, Compound)
            and gathered.kind in ("tuple", "record")
        ):
            return map_tensors(
                gathered, lambda leaf: _total(context, name, leaf, len(inner)), -len(inner)
            )
        leaf = numeric(context, gathered, f"`{name}`")
        if name in ("sum", "mean"):
            return _total(context, name, leaf, len(inner))
        return _sweep(context, name, _flat(context, leaf))

    return build(context, outer, reduced)


def _total(context: Context, name: str, terms: Tensor, axes: int) -> Tensor:
    builder, shape = context.builder, terms.atom.shape
    dtype = I64 if terms.dtype is BOOL else terms.dtype

    def summed(rest: Shape) -> Atom:
        return builder.total(
            shape[:axes], lambda at: builder.cast(builder.index(terms.atom, at + rest), dtype)
        )

    total = Tensor(builder.array(shape[axes:], summed), terms.loose)
    if name == "sum":
        return total
    mean = elementwise(context, "divide", total, Tensor(builder.count(shape[:axes])))
    return numeric(context, mean, "`mean`")


def _flat(context: Context, array: Tensor) -> Tensor:
    builder, atom = context.builder, array.atom
    if len(atom.shape) != 1:
        atom = (
            builder.reshape(atom, [builder.count(atom.shape)])
            if atom.shape
            else builder.stack([atom])
        )
    return Tensor(atom, array.loose)


def _sweep(context: Context, name: str, vector: Tensor) -> Tensor:
    builder, logical, atom = context.builder, name in ("any", "all"), vector.atom
    if logical and vector.dtype is not BOOL:
        context.fail(f"`{name}` needs bools, not {vector.dtype}")
    if vector.dtype is BOOL and not logical:
        atom = builder.cast(atom, I64)
    return Tensor(builder.sweep(name, atom), frozenset() if SWEEPS[name].gives else vector.loose)


def _along(context: Context, a: Value, axis: Value, change: Callable[[Value], Value]) -> Value:
    """Apply a function from vectors to vectors along one axis."""
    k, shape = _axis(context, a, axis), shape_of(a)

    def changed(at: Shape) -> Value:
        return change(
            build(context, [shape[k]], lambda i: element_at(context, a, _inserted(at, k, i[0])))
        )

    rows = build(context, _without(shape, k), changed)
    return build(context, shape, lambda at: element_at(context, rows, (*_without(at, k), at[k])))


def _running(name: str, context: Context, a: Value, axis: Value = _FIRST) -> Value:
    return _along(
        context, a, axis, lambda v: _sweep(context, name, numeric(context, v, f"`{name}`"))
    )


@builtin
def _argsort(context: Context, a: Value, axis: Value = _LAST) -> Value:
    return _running("argsort", context, a, axis)


@builtin
def _sort(context: Context, a: Value, axis: Value = _LAST) -> Value:
    def ordered(vector: Value) -> Value:
        order = _sweep(context, "argsort", numeric(context, vector, "`sort`"))
        return notation.read(context, vector, [order])

    return _along(context, a, axis, ordered)


@builtin
def _recurrence(context: Context, factors: Value, terms: Value) -> Value:
    pair = [numeric(context, each, "`recurrence`") for each in (factors, terms)]
    if any(len(each.atom.shape) != 1 for each in pair):
        context.fail("`recurrence` takes two vectors")
    model = coercion.common_type(context, pair, floating=True)
    a, b = (coercion.convert(context, each, model).atom for each in pair)
    coercion.require_same_size(context, a.shape[0], b.shape[0], "array sizes do not match")
    return Tensor(context.builder.sweep("recurrence", a, b), model.loose)


# Shapes


def _sizes(context: Context, sizes: Sequence[Value]) -> list[Atom]:
    return [coercion.integer(context, size, "a size") for size in sizes]


@builtin
def _size(context: Context, a: Value, axis: Value = _FIRST) -> Value:
    length = context.builder.length(shape_of(a)[_axis(context, a, axis)])
    context.sizes.add(length)
    return Tensor(length)


def _filled(value: float, context: Context, /, *sizes: Value) -> Value:
    element = context.literal(value)
    return Tensor(context.builder.fill(_sizes(context, sizes), element.atom), element.loose)


@builtin
def _zeros_like(context: Context, x: Value) -> Value:
    if isinstance(x, Compound):  # a tag stays, so the zero has the same constructor
        tags = int(x.kind not in ("tuple", "record"))
        items = (*x.items[:tags], *(_zeros_like(context, item) for item in x.items[tags:]))
        return Compound(x.kind, items, x.labels, x.rank)
    if isinstance(x, Absent):
        return x
    leaf = numeric(context, x, "`zeros_like`")
    return Tensor(context.builder.zeros(leaf.atom.shape, leaf.dtype), leaf.loose)


@builtin
def _arange(context: Context, n: Value) -> Value:
    return build(context, _sizes(context, [n]), lambda at: Tensor(at[0]))


@builtin
def _reshape(context: Context, a: Value, /, *sizes: Value) -> Value:
    builder, old, new = context.builder, shape_of(a), _sizes(context, sizes)
    if not (old and new):
        context.fail("`reshape` takes an array and at least one size")
    free = [k for k, size in enumerate(new) if ir.equals(size, -1)]
    if len(free) > 1:
        context.fail("only one size in a `reshape` can be -1")
    for k in free:
        others = builder.apply("max", builder.count(_without(tuple(new), k)), ONE)
        new[k] = builder.apply("floor_divide", builder.count(old), others)
    before, after = builder.count(old), builder.count(tuple(new))
    if isinstance(before, Const) and isinstance(after, Const):  # else `Reshape` checks as it runs
        coercion.require_same_size(
            context, before, after, "`reshape` cannot change an array's size"
        )

    def reshaped(leaf: Tensor) -> Tensor:
        return Tensor(builder.reshape(leaf.atom, (*new, *leaf.atom.shape[len(old) :])), leaf.loose)

    return map_tensors(a, reshaped, len(new) - len(old))


@builtin
def _transpose(context: Context, a: Value, /, *order: Value) -> Value:
    shape = shape_of(a)
    if not order and len(shape) != 2:
        context.fail(f"`transpose` takes a matrix, not {describe(a)}, unless it is given the axes")
    axes = [_axis(context, a, axis) for axis in order] or [1, 0]
    if sorted(axes) != list(range(len(shape))):
        context.fail(f"`transpose` must name each axis of {describe(a)} once")

    def element(at: Shape) -> Value:
        return element_at(context, a, [at[axes.index(k)] for k in range(len(shape))])

    return build(context, [shape[k] for k in axes], element)


@builtin
def _concat(context: Context, first: Value, /, *others: Value, axis: Value = _FIRST) -> Value:
    builder, k = context.builder, _axis(context, first, axis)
    pieces = coercion.unify(context, [first, *others], "the arrays of a `concat`")
    shape = shape_of(first)
    starts: list[Atom] = [ZERO]
    for piece in pieces:
        for sizes in zip(_without(shape, k), _without(shape_of(piece), k), strict=True):
            coercion.require_same_size(context, *sizes, "the arrays of a `concat` differ in size")
        starts.append(builder.apply("add", starts[-1], builder.length(shape_of(piece)[k])))

    def among(low: int, high: int, at: Shape) -> Value:
        if high - low == 1:
            index = builder.apply("subtract", at[k], starts[low])
            return element_at(context, pieces[low], _inserted(_without(at, k), k, index))
        middle = (low + high) // 2
        return coercion.branch(
            context,
            builder.apply("less", at[k], starts[middle]),
            lambda early: among(low, middle, at) if early else among(middle, high, at),
            "the arrays of a `concat`",
        )

    return build(
        context, _inserted(_without(shape, k), k, starts[-1]), partial(among, 0, len(pieces))
    )


@builtin
def _unzip(context: Context, a: Value) -> Value:
    if not (isinstance(a, Compound) and a.rank and a.kind in ("tuple", "record")):
        context.fail(f"`unzip` takes an array of tuples or records, not {describe(a)}")
    return Compound(a.kind, a.items, a.labels)


# Operations on whole arrays

_ARRAYS_BY_RANK = ("a number", "a vector", "a matrix")


def _operation(operation: ArrayOperation, context: Context, /, *operands: Value) -> Value:
    """Check the operands against the operation's signature. Several results come as a tuple."""
    what, takes = f"`{operation.name}`", operation.takes
    if len(operands) != len(takes):
        context.fail(f"{what} takes {counted(len(takes), 'argument')}")
    given = [numeric(context, each, what) for each in operands]
    floats = [each for each, wanted in zip(given, takes, strict=True) if wanted.is_float]
    model = coercion.common_type(context, floats, floating=True)
    sizes: dict[str, Atom] = {}
    checked = []
    for value, wanted in zip(given, takes, strict=True):
        _check_operand(context, what, value, wanted)
        for name, size in zip(wanted.sizes, value.atom.shape, strict=False):
            if name.isdigit():
                sizes[name] = ir.constant(int(name))
            is_square = wanted.sizes.count(name) > 1
            problem = (
                f"{what} needs a square matrix" if is_square else f"the sizes in {what} differ"
            )
            coercion.require_same_size(context, sizes.setdefault(name, size), size, problem)
        atom = coercion.convert(context, value, model if wanted.is_float else Tensor(ZERO)).atom
        shape = tuple(sizes[name] for name in wanted.sizes[: len(atom.shape)])
        checked.append(coercion.resize(context, atom, shape))
    results = tuple(
        Tensor(each, model.loose if each.dtype.is_float else frozenset())
        for each in context.builder.call(operation.name, *checked)
    )
    return Compound("tuple", results) if len(results) > 1 else results[0]


def _check_operand(context: Context, what: str, value: Tensor, wanted: ArrayType) -> None:
    if not (wanted.is_float or value.dtype.is_integer):
        context.fail(f"{what} needs integers for `{wanted.name}`, not {describe(value)}")
    rank, most = len(value.atom.shape), len(wanted.sizes)
    if not wanted.allows_rank(rank):
        allowed = " or ".join(
            _ARRAYS_BY_RANK[k] if k < len(_ARRAYS_BY_RANK) else f"an array with {k} axes"
            for k in filter(wanted.allows_rank, range(most + 1))
        )
        advice = "; use `for` over a batch" * (rank > most)
        context.fail(f"{what} takes {allowed} for `{wanted.name}`, not {describe(value)}{advice}")


# Registering


def _extreme(
    name: str, context: Context, a: Value, b: Value | None = None, **options: Value
) -> Value:
    if b is None and options.keys() <= {"axis", "keepdims"}:
        return _reduce(name, context, a, **options)
    if b is None or options:
        context.fail(f"`{name}` takes two values, or one array with `axis=` and `keepdims=`")
    return elementwise(context, name, a, b)


def register() -> None:
    for name in ("sum", "mean", "prod", "argmax", "argmin", "any", "all"):
        define(name, partial(_reduce, name))
    for name in ("max", "min"):
        define(name, partial(_extreme, name))
    for name in ("cumsum", "cumprod"):
        define(name, partial(_running, name))
    for name, operation in OPERATIONS.items():
        define(name, partial(_operation, operation))
    for name in CASTS:
        define(name, partial(_cast, DType(name)))
    for name, primitive in PRIMITIVES.items():
        if not primitive.symbol and name not in BUILTINS:
            define(name, partial(_maths, name), is_elementwise=True)
    define("zeros", partial(_filled, 0.0))
    define("ones", partial(_filled, 1.0))
    define("Some", partial(_construct, "Maybe", True))
    define("Left", partial(_construct, "Either", True))
    define("Right", partial(_construct, "Either", False))
