"""Check values against written types, and bind the size names in those types."""

from __future__ import annotations

from collections.abc import Iterator, MutableMapping, Sequence
from dataclasses import replace
from typing import NoReturn

from chad.lang import ir
from chad.lang.ad import syntax
from chad.lang.arrays import coercion, types
from chad.lang.arrays.values import (
    Absent,
    Compound,
    Context,
    Function,
    Shape,
    Tensor,
    Value,
    describe,
    from_leaves,
    payloads,
    shape_of,
)
from chad.lang.errors import counted
from chad.lang.frozen import frozen
from chad.lang.ir import REAL, ZERO, Atom
from chad.lang.ops.primitives import PRIMITIVES

Names = MutableMapping[str, Value]

OPERATORS = {each.symbol: each.name for each in reversed(PRIMITIVES.values()) if each.arity == 2}


@frozen
class Claim:
    """A claim, still to be checked, that `value` has `type`. `what` names the value in messages."""

    type: types.Type
    value: Value
    what: str


def ascribe(context: Context, claims: Sequence[Claim], names: Names) -> list[Value]:
    """Check each claim, and return the values converted to their claimed types.

    A size name that is not yet in `names` is bound there to the length of its axis.
    """
    shown = [pair for claim in claims for pair in _axes(claim.type, claim.value)]
    for size, atom in sorted(shown, key=lambda pair: pair[1] in context.hidden_sizes):
        if isinstance(size, syntax.Identifier) and size.name not in names:
            length = context.builder.length(atom)
            ir.adopt_name(length, ir.Name(size.name, written=True))
            names[size.name] = Tensor(length)
            context.sizes.add(length)
    for claim in claims:
        for name in types.size_names(claim.type):
            names.setdefault(name, Tensor(ZERO))
    return [_Check(context, claim, names).value(claim.type, claim.value, ()) for claim in claims]


def find_real(context: Context, claims: Sequence[Claim]) -> Tensor:
    """Return a zero of the type that `real` stands for in a call.

    That is the type of the arguments that are declared `real`. Without any, it is the caller's.
    """
    found = [
        value
        for claim in claims
        for type_, value, _ in _pairs(claim.type, claim.value, 0)
        if type_ == types.Scalar(REAL) and isinstance(value, Tensor) and value.dtype.is_float
    ]
    return coercion.common_type(context, found) if found else context.real


def size_value(context: Context, size: syntax.Node, names: Names) -> Atom:
    """Emit the arithmetic of a size that is written in a type, such as `n + 1`."""
    builder = context.builder
    match size:
        case syntax.Number():
            return ir.constant(size.value)
        case syntax.Identifier():
            if size.name not in names:
                context.fail(f"unknown size `{size.name}`")
            return coercion.integer(context, names[size.name], f"the size `{size.name}`")
        case syntax.Unary():
            return builder.apply("negative", size_value(context, size.operand, names))
        case syntax.Binary():
            primitive, operands = OPERATORS[size.operator], (size.left, size.right)
            return builder.apply(
                primitive, *(size_value(context, each, names) for each in operands)
            )
    assert isinstance(size, syntax.Call)
    arguments = (size_value(context, each, names) for each in size.arguments)
    return builder.apply(types.show_size(size.function), *arguments)


def zeros_of(context: Context, type_: types.Type, names: Names, outer: Shape = ()) -> Value:
    """Return zeros of a written type, with the extra leading axes `outer`. A size `_` becomes 0."""
    leaves = []
    for leaf in types.leaves(type_):
        shape = [size_value(context, size, names) if size else ZERO for size in leaf.sizes]
        dtype = context.real.dtype if leaf.dtype is REAL else leaf.dtype
        leaves.append(context.builder.zeros((*outer, *shape), dtype))
    return from_leaves(type_, iter(leaves), len(outer))


def is_data(type_: types.Type) -> bool:
    """Tell whether a type describes plain data, with no function and no `_` type in it."""
    return not any(
        isinstance(part, types.Anything | types.Signature) for part in types.parts(type_)
    )


def _items_for(type_: types.Struct, value: Value) -> Sequence[Value] | None:
    """Return the value's items in the type's order, or None if the two structures differ."""
    if not isinstance(value, Compound) or value.kind != type_.kind:
        return None
    items = payloads(value)
    if len(items) != len(type_.items) or sorted(value.labels) != sorted(type_.labels):
        return None
    return [items[value.labels.index(label)] for label in type_.labels] or items


def _pairs(type_: types.Type, value: Value, axes: int) -> Iterator[tuple[types.Type, Value, int]]:
    """Yield each part of a type, the matching part of the value, and its count of outer axes."""
    yield type_, value, axes
    if isinstance(type_, types.Array):
        yield from _pairs(type_.element, value, axes + len(type_.sizes))
    elif isinstance(type_, types.Struct):
        for item_type, item in zip(type_.items, _items_for(type_, value) or (), strict=False):
            yield from _pairs(item_type, item, axes)


def _axes(type_: types.Type, value: Value) -> Iterator[tuple[types.Size, Atom]]:
    """Yield each size that is written in a type, with the value's actual size on that axis."""
    for part, item, axes in _pairs(type_, value, 0):
        if isinstance(part, types.Array):
            yield from zip(part.sizes, shape_of(item)[axes:], strict=False)


@frozen
class _Check:
    """Checks one claim, by walking its type and its value together."""

    context: Context
    claim: Claim
    names: Names

    def mismatch(self) -> NoReturn:
        claim = self.claim
        self.context.fail(f"{claim.what} must be {claim.type}, not {describe(claim.value)}")

    def value(self, type_: types.Type, value: Value, outer: Shape) -> Value:
        """Check and convert a part of the value, which is inside arrays of the sizes `outer`."""
        context = self.context
        if isinstance(type_, types.Anything):
            return value
        if isinstance(value, Absent):
            return zeros_of(context, type_, self.names, outer) if is_data(type_) else value
        if isinstance(type_, types.Array):
            return self.array(type_, value, outer)
        if len(shape_of(value)) != len(outer):
            self.mismatch()
        if isinstance(type_, types.Signature) and isinstance(value, Function):
            return self.function(type_, value)
        if isinstance(type_, types.Scalar) and isinstance(value, Tensor):
            model = context.real if type_.dtype is REAL else Tensor(ir.constant(0, type_.dtype))
            if not coercion.converts(value, model.dtype):
                self.mismatch()
            return coercion.convert(context, value, model)
        items = _items_for(type_, value) if isinstance(type_, types.Struct) else None
        if items is None:
            self.mismatch()
        assert isinstance(type_, types.Struct) and isinstance(value, Compound)
        checked = [self.value(*pair, outer) for pair in zip(type_.items, items, strict=True)]
        tag = value.items[: types.is_tagged(value.kind)]
        return replace(value, items=(*tag, *checked), labels=type_.labels)

    def array(self, type_: types.Array, value: Value, outer: Shape) -> Value:
        context, builder = self.context, self.context.builder
        rank = len(outer) + len(type_.sizes)
        shape = list(shape_of(value)[:rank])
        if len(shape) < rank:
            self.mismatch()
        for axis, size in enumerate(type_.sizes, len(outer)):
            if size is None:
                continue
            own, wanted = shape[axis], size_value(context, size, self.names)
            unseen = builder.apply("equal", own, ZERO) if own in context.hidden_sizes else ir.FALSE
            what = f"{self.claim.what} does not have the size `{types.show_size(size)}`"
            coercion.require_same_size(context, own, wanted, what, unseen)
            if unseen is not ir.FALSE and own is not wanted:
                shape[axis] = wanted
                value = coercion.pad_absent(context, value, tuple(shape), unseen)
        return self.value(type_.element, value, tuple(shape))

    def function(self, type_: types.Signature, function: Function) -> Function:
        """Wrap a function so that each call checks its arguments and result against the type."""
        what, real = self.claim.what, self.context.real

        def call(context: Context, arguments: list[Value], keywords: dict[str, Value]) -> Value:
            if keywords or len(arguments) != len(type_.parameters):
                context.fail(f"{what} takes {counted(len(type_.parameters), 'argument')}")
            names = dict(self.names)

            def checked(claims: list[Claim]) -> list[Value]:
                with context.real_as(real):
                    return ascribe(context, claims, names)

            pairs = zip(type_.parameters, arguments, strict=True)
            arguments = checked([Claim(*pair, f"the argument of {what}") for pair in pairs])
            result = function.call(context, arguments, {})
            return checked([Claim(type_.result, result, f"the result of {what}")])[0]

        sizes = [self.names[name] for name in types.names_in(type_) if name in self.names]
        return Function(function.name, call, lambda: [function, *sizes])
