"""From a program to the program that gives `{value, grad}`, signature and all."""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence
from dataclasses import replace

from chad._autodiff.cotangents import Setting
from chad._autodiff.reverse import reverse
from chad.lang import ir
from chad.lang.ad import syntax
from chad.lang.ad.frontend import declare_leaves
from chad.lang.arrays import types
from chad.lang.arrays.derivatives import require_same_tags
from chad.lang.arrays.types import Program, Type
from chad.lang.arrays.values import from_leaves, give_name
from chad.lang.errors import CompileError
from chad.lang.ir import ZERO, Atom, Var
from chad.lang.ir.builder import Builder
from chad.simplify.dead_code import remove_dead_code


def cotangent_type(type_: Type) -> Type:
    if isinstance(type_, types.Struct):
        return replace(type_, items=tuple(map(cotangent_type, type_.items)))
    element = type_.element if isinstance(type_, types.Array) else type_
    if isinstance(element, types.Scalar):
        return type_ if element.dtype.is_float else types.UNIT
    assert isinstance(type_, types.Array)
    return replace(type_, element=cotangent_type(element))


def differentiated_part(result: Type, has_aux: bool) -> Type:
    return result.items[0] if has_aux and isinstance(result, types.Struct) else result


def needs_cotangent(result: Type) -> bool:
    return not (isinstance(result, types.Scalar) and result.dtype.is_float)


def unused_name(name: str, parameters: Sequence[syntax.Parameter]) -> str:
    taken = {name for each in parameters for name in (each.name, *types.size_names(each.type))}
    while name in taken:
        name += "_"
    return name


def check_wrt(definition: syntax.Definition | Program, wrt: Sequence[str]) -> None:
    name, declared = definition.name, {each.name: each for each in definition.parameters}
    if not wrt:
        raise CompileError(
            f"`{name}` has no parameter that holds a float to differentiate", definition.location
        )
    for each in wrt:
        if wrt.count(each) > 1:
            raise CompileError(f"`{each}` is named twice in `wrt`", declared[each].location)
        if not types.holds_float(declared[each].type):
            message = f"`{each}` is {declared[each].type}, and holds no float to differentiate"
            raise CompileError(message, declared[each].location)


def gradient(
    program: Program, wrt: Sequence[str], setting: Setting, seeded: bool, has_aux: bool = False
) -> Program:
    """`seeded` adds a last parameter for the result's cotangent, which is otherwise 1.

    With `has_aux` the result is a pair, of which only the first is differentiated.
    """
    function, leaves = program.function, program.parameter_leaves()
    parameters, given = program.parameters, list[Var]()
    output = differentiated_part(program.result, has_aux)
    kinds = types.leaves(output)
    if seeded:
        name = unused_name("ct", program.parameters)
        parameter, given = change_parameter(program, name, output, function.body.results)
        parameters = (*parameters, parameter)
    builder = Builder([*function.parameters, *given])
    inputs = [leaf for name in wrt for leaf in leaves[name] if leaf.dtype.is_float]
    values, backpropagate = reverse(builder, function.body, inputs, setting)
    builder.location = program.location
    seeds = (
        [_seed(builder, *each) for each in zip(kinds, values, given, strict=False)]
        if seeded
        else [ir.constant(1, values[0].dtype)]
    )
    found = dict(
        zip(inputs, backpropagate([*seeds, *[None] * len(values[len(kinds) :])]), strict=True)
    )

    declared = {each.name: each.type for each in program.parameters}
    grad = types.Struct("record", tuple(cotangent_type(declared[name]) for name in wrt), tuple(wrt))
    results = list(values)
    # A value and its cotangent have the same leaves: a () stands for each integer or bool.
    for kind, leaf in zip(
        types.leaves(grad), (leaf for name in wrt for leaf in leaves[name]), strict=True
    ):
        is_unit = kind.role == "unit"
        results.append(
            builder.fill(leaf.shape[: len(kind.sizes)], ir.FALSE)
            if is_unit
            else found.get(leaf, leaf)
        )
    result = types.Struct("record", (program.result, grad), ("value", "grad"))
    function = remove_dead_code(builder.finish(results))
    return Program(f"{program.name}_grad", program.location, parameters, result, function)


def change_parameter(
    program: Program, name: str, of: Type, like: Sequence[Atom]
) -> tuple[syntax.Parameter, list[Var]]:
    """A parameter for a tangent or cotangent of the leaves `like`, which have the type `of`.

    Its type names their sizes, where those are sizes of the signature.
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

    type_ = sized(cotangent_type(of), 0)
    leaves = declare_leaves(type_, named)
    give_name(from_leaves(type_, iter(leaves)), name)
    return syntax.Parameter(program.location, name, type_), list(leaves)


def _seed(builder: Builder, kind: types.Leaf, value: Atom, given: Var) -> Atom | None:
    """The given cotangent of one leaf of the result, once it is checked against that leaf."""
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
