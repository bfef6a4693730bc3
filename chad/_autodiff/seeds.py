"""Declare the last parameter of `vjp`, `jvp` or `hvp`, and check a cotangent that it is given."""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence
from dataclasses import replace

from chad.lang import ir
from chad.lang.ad import syntax
from chad.lang.ad.frontend import declare_leaves
from chad.lang.arrays import types
from chad.lang.arrays.derivatives import require_same_tags
from chad.lang.arrays.types import Program, Type
from chad.lang.arrays.values import from_leaves, give_name
from chad.lang.ir import ZERO, Atom, Var
from chad.lang.ir.builder import Builder


def unused_name(name: str, parameters: Sequence[syntax.Parameter]) -> str:
    """Return `name`, with underscores added until no parameter or size has that name."""
    taken = {name for each in parameters for name in (each.name, *types.size_names(each.type))}
    while name in taken:
        name += "_"
    return name


def seed_parameter(
    program: Program, name: str, of: Type, like: Sequence[Atom]
) -> tuple[syntax.Parameter, list[Var]]:
    """Return a parameter, and its variables, for a tangent or cotangent of the leaves `like`.

    Those leaves have the type `of`. The parameter's type names each of their sizes that the
    program's signature names.
    """
    function = program.function
    named: dict[str, Atom] = {
        size.name.text: size for size in function.sizes if size.name and size.name.written
    }
    spellings = {size: text for text, size in named.items()}
    results = deque(like)

    def spelled(size: Atom) -> types.Size:
        if isinstance(size, ir.Const):
            return syntax.Number(program.location, max(size.value, 0))
        return syntax.Identifier(program.location, spellings[size]) if size in spellings else None

    def sized(type_: Type, outer: int) -> Type:
        if isinstance(type_, types.Array):
            sizes = tuple(map(spelled, results[0].shape[outer : outer + len(type_.sizes)]))
            return types.Array(sized(type_.element, outer + len(sizes)), sizes)
        if not isinstance(type_, types.Struct) or types.is_tagged(type_.kind):
            results.popleft()
        if isinstance(type_, types.Struct):
            return replace(type_, items=tuple(sized(item, outer) for item in type_.items))
        return type_

    type_ = sized(types.cotangent_type(of), 0)
    leaves = declare_leaves(type_, named)
    give_name(from_leaves(type_, iter(leaves)), name)
    return syntax.Parameter(program.location, name, type_), list(leaves)


def checked_cotangent(builder: Builder, kind: types.Leaf, value: Atom, given: Atom) -> Atom | None:
    """Check the cotangent for one leaf of the result. Return it, or None if it is no float."""
    if not (value.dtype.is_float or kind.role == "tag"):
        return None
    fits: Atom = ir.TRUE
    empty: Atom = ir.FALSE  # an axis inside an empty array, or in an absent payload, shows no size
    for own, size in zip(given.shape, value.shape, strict=True):
        same = builder.same_length(own, size)
        absent = builder.apply("equal", own, ZERO) if kind.optional else ir.FALSE
        excused = builder.apply("logical_or", empty, absent)
        message = "the cotangent does not have the size of the result"
        builder.require(
            builder.apply("logical_or", same, excused),
            message,
            "{} against {}",
            (own, builder.length(size)),
        )
        fits = builder.apply("logical_and", fits, same)
        empty = builder.apply("logical_or", excused, builder.apply("equal", own, ZERO))
    if kind.role == "tag":
        if not kind.optional:
            message = "the cotangent does not have the constructor of the result"
            require_same_tags(builder, value, given, message)
        return None
    if not kind.optional:
        return given
    return builder.choose(fits, lambda: given, lambda: builder.zeros(value.shape, value.dtype))
