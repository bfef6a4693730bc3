"""The interface of a function whose types are declared, as in .ad. See Note [Leaves]."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from chad._export.arguments import Head, Parameter
from chad._export.code import BOUND, Code, Form, Live, Variable, call, dict_of, form, tuple_of
from chad._export.space import Value
from chad.lang.ad import syntax
from chad.lang.arrays import types
from chad.lang.arrays.types import Program, Type
from chad.lang.ir import I64, REAL, Name, Var

_Path = tuple[object, ...]  # as `helpers.picked` takes it


def is_plain(type_: Type) -> bool:
    """Tell whether a type has only tuples and records around its numbers and arrays."""
    return not any(it.among_structs or it.role != "data" for it in types.leaves(type_))


def _paths(type_: Type, path: _Path = ()) -> Iterator[_Path]:
    """Yield the way to each leaf."""
    if isinstance(type_, types.Array) and isinstance(type_.element, types.Struct):
        yield from _paths(type_.element, (*path, *[...] * len(type_.sizes)))
    elif not isinstance(type_, types.Struct):
        yield path
    elif type_.kind == "unit":
        yield (*path, ["unit"])
    elif cases := types.CONSTRUCTORS.get(type_.kind):
        yield (*path, [cases[0]])
        for case, item in zip(cases, type_.items, strict=False):
            yield from _paths(item, (*path, (case,)))
    else:
        for position, item in enumerate(type_.items):
            yield from _paths(item, (*path, type_.labels[position] if type_.labels else position))


def take_arguments(head: Head, program: Program) -> list[Parameter]:
    """Emit the code that gives the program its leaves."""
    space, leaves = head.space, program.parameter_leaves()
    parameters = [Variable(Name(it.name, True), is_given=True) for it in program.parameters]
    plain: dict[Var, Code] = {}
    nested: dict[Var, Code] = {}  # these are lists, with None where a payload is absent
    for declared, variable in zip(program.parameters, parameters, strict=True):
        for leaf, path in zip(leaves[declared.name], _paths(declared.type), strict=True):
            if all(isinstance(each, str | int) for each in path):
                keys = tuple(map(Live, path))
                plain[leaf] = (
                    Form("{}" + "[{}]" * len(keys), (variable, *keys)) if keys else variable
                )
            else:
                nested[leaf] = head.let(call("picked", variable, Live(path)), "items")
    if any(each.dtype is REAL for each in program.function.parameters):
        given = tuple_of([code for leaf, code in plain.items() if leaf.dtype is REAL])
        is_narrow = form('any(getattr(each, "dtype", "") == "float32" for each in {})', given)
        space.real = head.let(
            form("np.float32 if {} else np.float64", is_narrow), Name("real", True)
        )
    for declared in program.parameters:
        for kind, leaf in zip(types.leaves(declared.type), leaves[declared.name], strict=True):
            for written, atom in zip(kind.sizes, leaf.shape, strict=True):
                if isinstance(atom, Var) and not isinstance(written, syntax.Identifier):
                    atom.name = Name(f"{declared.name}_size")  # and not what a callee calls it
    head.convert(plain)
    head.measure([*plain])
    for size in (it for leaf in nested for it in leaf.shape if isinstance(it, Var)):
        if size not in space.values:
            places = [
                tuple_of([rows, Live(it.shape.index(size))])
                for it, rows in nested.items()
                if size in it.shape
            ]
            length = head.let(call("length_of", *places), size.name or "size")
            space.values[size] = Value(length, (), I64, is_weak=True)
    for leaf, rows in nested.items():
        shape = tuple_of([space.size(space.facts.of(each)) for each in leaf.shape])
        head.give(
            leaf,
            head.let(call("gathered", rows, shape, space.type_of(leaf.dtype)), leaf.name or "part"),
        )
    return [*map(Parameter, parameters)]


def result_of(type_: Type, leaves: Sequence[Code]) -> Code:
    """Put the leaves together as a value of this type."""
    return _packed(type_, list(leaves), 0)


def _packed(type_: Type, leaves: list[Code], depth: int) -> Code:
    """Take the leaves of one value. They are indexed by the `depth` loops around it."""

    def element(leaf: Code) -> Code:
        return (
            form(f"{{}}[{', '.join(f'{BOUND}{k}' for k in range(depth))}]", leaf) if depth else leaf
        )

    if isinstance(type_, types.Array) and isinstance(type_.element, types.Struct):
        first, inner = leaves[0], types.array_of(type_.element, type_.sizes[1:])
        template = f"[{{}} for {BOUND}{depth} in range({{}}.shape[{depth}])]"
        return form(template, _packed(inner, leaves, depth + 1), first)
    if not isinstance(type_, types.Struct):
        return element(leaves.pop(0))
    tag = element(leaves.pop(0)) if types.is_tagged(type_.kind) else Form("None")
    items = [_packed(each, leaves, depth) for each in type_.items]
    if cases := types.CONSTRUCTORS.get(type_.kind):
        other = call(cases[1], items[1]) if items[1:] else Form("None")
        return form("{} if {} else {}", call(cases[0], items[0]), tag, other)
    if type_.kind == "unit":
        return Form("None")
    return dict_of(type_.labels, items) if type_.kind == "record" else tuple_of(items)
