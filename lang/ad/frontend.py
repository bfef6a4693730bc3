"""The entry points of the .ad front end: load and check a module, and compile one `def` to IR."""

from __future__ import annotations

import re
from collections import ChainMap
from contextlib import suppress
from dataclasses import replace
from functools import cache
from importlib import resources
from pathlib import Path

from chad.lang import ir, limits, progress
from chad.lang.ad import ascription, syntax
from chad.lang.ad.elaborate import Elaborator, Environment
from chad.lang.ad.modules import Loader, Module
from chad.lang.arrays import types
from chad.lang.arrays.array_library import define_special_rows
from chad.lang.arrays.library import BUILTINS, HELPERS, NUMBERS
from chad.lang.arrays.values import (
    UNIT,
    Absent,
    Compound,
    Context,
    Function,
    Site,
    Tensor,
    Value,
    atoms,
    describe,
    from_leaves,
    give_name,
    holds_function,
    payloads,
    shape_of,
)
from chad.lang.compiling import compiling
from chad.lang.errors import CompileError, Location, Source
from chad.lang.ir import F32, F64, I64, REAL, Atom, DType, Var
from chad.lang.ir.builder import Builder


@cache
def prelude() -> Module:
    """Return the module of prelude.ad, the part of the library that is written in .ad."""
    define_special_rows()
    return Loader({*BUILTINS, *HELPERS, *NUMBERS}).read(_prelude_source(), Path())


def _prelude_source() -> Source:
    text = resources.files("chad.lang.ad").joinpath("prelude.ad").read_text(encoding="utf-8")
    return Source("prelude.ad", text)


@cache
def library_names() -> frozenset[str]:
    """Return the names that every module has. This needs no parser, which is slow to build."""
    define_special_rows()
    written = re.findall(r"^def (\w+)", _prelude_source().text, re.MULTILINE)
    return frozenset({*BUILTINS, *NUMBERS, *written})


def load(origin: Path | Source) -> Module:
    """Parse and check a file or a text, and all that it imports."""
    loader = Loader(library_names())
    source = Source(str(origin)) if isinstance(origin, Path) else origin
    with (
        compiling(Location(source)),
        progress.about(Path(source.name).name),
        progress.stage("checking"),
    ):
        main = loader.load(origin) if isinstance(origin, Path) else loader.read(origin, Path())
        for module in loader.modules:
            for name in module.definitions:
                signature(module, name)
    return main


def signature(module: Module, name: str) -> str:
    """Return the signature of a `def` as text, and type-check its body.

    If a parameter's type is too vague for that, such as `_`, the body is checked only where it is
    called.
    """
    definition = module.definitions[name]
    with compiling(definition.location):
        result = str(definition.result or "_")
        if all(_can_stand_in(each.type) for each in definition.parameters):
            value = _check_alone(module, definition)[1]
            result = str(definition.result or describe(value))
        parameters = ", ".join(f"{each.name}: {each.type}" for each in definition.parameters)
    return f"def {name}({parameters}) -> {result}"


def _check_alone(module: Module, definition: syntax.Definition) -> tuple[DType, Value]:
    """Elaborate a `def` with `real` as f64, or else as f32. Return that type and the result."""
    try:
        checked = module.checked[definition.name] = _elaborate(module, definition, F64)
        return F64, checked[1]
    except CompileError as error:
        if takes_real(definition) and not isinstance(error, limits.LimitError):
            with suppress(CompileError):
                return F32, _elaborate(module, definition, F32)[1]
        raise error from None


def default_real(module: Module, name: str) -> DType:
    """Return the type of `real` when no argument decides it: f64, unless only f32 checks."""
    return _check_alone(module, module.definitions[name])[0]


def result_type(module: Module, name: str) -> types.Type:
    """Return the declared result type of a `def` if it is plain data, and else the inferred one."""
    declared = module.definitions[name].result
    return (
        declared
        if declared and ascription.is_data(declared)
        else elaborate(module, name, default_real(module, name)).result
    )


def takes_real(definition: syntax.Definition) -> bool:
    return any(types.Scalar(REAL) in types.parts(each.type) for each in definition.parameters)


def _can_stand_in(type_: types.Type) -> bool:
    """Tell whether a symbolic argument can be made up for a parameter of this type."""
    if isinstance(type_, types.Signature):
        result = type_.result
        return ascription.is_data(result) and all(all(leaf.sizes) for leaf in types.leaves(result))
    return ascription.is_data(type_)


def entry_parameters(definition: syntax.Definition | types.Program) -> tuple[syntax.Parameter, ...]:
    """Return the parameters of a `def` that is run from outside. Fail unless all are plain data."""
    for parameter in definition.parameters:
        if not ascription.is_data(parameter.type):
            message = (
                f"`{definition.name}` cannot be an entry: `{parameter.name}` has type"
                f" {parameter.type}; call it from a `def` whose types are all data"
            )
            raise CompileError(message, parameter.location)
    return definition.parameters


def elaborate(module: Module, name: str, real: DType = F64) -> types.Program:
    """Compile a `def` to a `Program` that can be run from outside.

    With `real=REAL`, the program serves both float types.
    """
    definition = module.definitions[name]
    parameters = entry_parameters(definition)
    checked = module.checked.pop(name, None) if real is F64 else None
    builder, value = checked or _elaborate(module, definition, real)
    if holds_function(value):
        raise CompileError(
            f"`{name}` cannot be an entry: it returns a function", definition.location
        )
    parameters = tuple(replace(each, type=_with_real(each.type, real)) for each in parameters)
    return types.Program(name, definition.location, parameters, *finish(builder, value))


def finish(builder: Builder, value: Value) -> tuple[types.Type, ir.Function]:
    """Finish the builder's function with `value` as its result. Return its type and the IR."""
    value = _without_absent(builder, value, ())
    return type_of(value), builder.finish(atoms(value))


def _elaborate(module: Module, definition: syntax.Definition, real: DType) -> tuple[Builder, Value]:
    """Elaborate a `def` until its types settle. See Note [Loose types] in `values`."""
    hints: dict[Site, DType] = {}
    with compiling(definition.location):
        while True:
            before = dict(hints)
            context, names = _start_function(definition, real, hints)
            context.builder.location = definition.location
            scope = Environment(module, ChainMap(names))
            value = Elaborator(context, prelude()).run_body(definition, scope)
            if hints == before:
                break
    return context.builder, value


def declare_leaves(
    type_: types.Type, sizes: dict[str, Atom], outer: tuple[Atom, ...] = ()
) -> list[Var]:
    """Return a fresh variable for each leaf of a parameter. Add new size names to `sizes`."""
    if isinstance(type_, types.Scalar):
        return [Var(type_.dtype, outer)]
    if isinstance(type_, types.Array):
        shape = list(outer)
        for size in type_.sizes:
            if isinstance(size, syntax.Identifier):
                shape.append(sizes.setdefault(size.name, Var(I64, name=ir.Name(size.name, True))))
            else:
                shape.append(
                    ir.constant(size.value) if isinstance(size, syntax.Number) else Var(I64)
                )
        return declare_leaves(type_.element, sizes, tuple(shape))
    assert isinstance(type_, types.Struct)
    tag = [Var(ir.BOOL, outer)] if types.is_tagged(type_.kind) else []
    return tag + [leaf for item in type_.items for leaf in declare_leaves(item, sizes, outer)]


def _start_function(
    definition: syntax.Definition, real: DType, hints: dict[Site, DType]
) -> tuple[Context, dict[str, Value]]:
    """Start the IR function of a `def`. Return its context, and its parameters by name."""
    data = {
        each.name: _with_real(each.type, real)
        for each in definition.parameters
        if ascription.is_data(each.type)
    }
    integers = {name: Var(I64) for name, type_ in data.items() if type_ == types.Scalar(I64)}
    sizes: dict[str, Atom] = dict(integers)
    leaves = {
        name: [integers[name]] if name in integers else declare_leaves(type_, sizes)
        for name, type_ in data.items()
    }
    builder = Builder([leaf for each in leaves.values() for leaf in each])
    context = Context(builder, hints, Tensor(ir.constant(0, real)))
    names: dict[str, Value] = {name: Tensor(size) for name, size in sizes.items()}
    for parameter in definition.parameters:
        if parameter.name in sizes and parameter.name not in integers:
            message = f"`{parameter.name}` is used as a size, so it must be an i64"
            raise CompileError(message, parameter.location)
        if isinstance(parameter.type, types.Signature):
            names[parameter.name] = _stand_in(context, parameter, names)
        else:
            names[parameter.name] = from_leaves(data[parameter.name], iter(leaves[parameter.name]))
            give_name(names[parameter.name], parameter.name)
    declared = [
        pair
        for name, type_ in data.items()
        for pair in zip(types.leaves(type_), leaves[name], strict=True)
    ]
    context.sizes.update(leaf for _, leaf in declared if leaf.dtype.is_integer and not leaf.shape)
    context.sizes.update(size for _, leaf in declared for size in leaf.shape)
    shown = {size for kind, leaf in declared if not kind.optional for size in leaf.shape}
    for kind, leaf in declared:
        builder.location = definition.location
        for size, atom in zip(kind.sizes, leaf.shape, strict=True):
            if size is None or isinstance(size, syntax.Identifier):
                if atom not in shown and atom not in integers.values():
                    context.hidden_sizes.add(atom)
            else:
                same = builder.same_length(atom, ascription.size_value(context, size, names))
                builder.require(same, "a size does not match the signature", implied=True)
    return context, names


def _stand_in(context: Context, parameter: syntax.Parameter, names: dict[str, Value]) -> Value:
    """Make up a function of the parameter's type, so that a `def` that takes one can be checked."""
    type_ = parameter.type
    assert isinstance(type_, types.Signature)

    def call(context: Context, arguments: list[Value], keywords: dict[str, Value]) -> Value:
        bound = dict(names)
        pairs = zip(type_.parameters, arguments, strict=True)
        ascription.ascribe(context, [ascription.Claim(*pair, "") for pair in pairs], bound)
        for name in types.size_names(type_.result):
            bound.setdefault(name, Tensor(Var(I64)))
        return ascription.zeros_of(context, type_.result, bound)

    claim = ascription.Claim(type_, Function(parameter.name, call), f"`{parameter.name}`")
    return ascription.ascribe(context, [claim], names)[0]


def _with_real(type_: types.Type, real: DType) -> types.Type:
    """Return the type with each `real` in it replaced by the given dtype."""
    if isinstance(type_, types.Array):
        return replace(type_, element=_with_real(type_.element, real))
    if isinstance(type_, types.Struct):
        return replace(type_, items=tuple(_with_real(item, real) for item in type_.items))
    return types.Scalar(real) if type_ == types.Scalar(REAL) else type_


def _without_absent(builder: Builder, value: Value, outer: tuple[Atom, ...]) -> Value:
    """Replace each payload of a result that never got a type, as in a bare `None`, with `()`."""
    if isinstance(value, Absent):
        return replace(UNIT, items=(Tensor(builder.fill(outer, ir.FALSE)),), rank=len(outer))
    if isinstance(value, Compound):
        shape = shape_of(value)
        return replace(
            value, items=tuple(_without_absent(builder, item, shape) for item in value.items)
        )
    return value


def type_of(value: Value, outer_axes: int = 0) -> types.Type:
    """Return the type of a value, with every size as `_`."""
    element: types.Type
    if isinstance(value, Compound):
        items = tuple(type_of(item, value.rank) for item in payloads(value))
        element = types.Struct(value.kind, items, value.labels)
    else:
        assert isinstance(value, Tensor)
        element = types.Scalar(value.dtype)
    return types.array_of(element, (None,) * (len(shape_of(value)) - outer_axes))
