"""Surface types, and how a value of each is flattened into the IR's scalars and arrays.

Note [Leaves]
A value is a list of leaves. A tuple or record is the leaves of its items. `Maybe` and `Either`
are a boolean tag, true for `Some` and `Left`, then every payload; the absent one is zeros. An
array of any of these gives each leaf its axes first. `()` is one boolean that nothing reads, so
that an array of `()` has a shape.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Literal

from chad.lang import ir
from chad.lang.ad import syntax
from chad.lang.errors import Location
from chad.lang.frozen import frozen
from chad.lang.ir import DType

Kind = Literal["unit", "tuple", "record", "Maybe", "Either"]
Size = syntax.Node | None  # None is `_`

CONSTRUCTORS = {"Maybe": ("Some", "None"), "Either": ("Left", "Right")}


@frozen
class Scalar:
    dtype: DType

    def __str__(self) -> str:
        return str(self.dtype)


@frozen
class Array:
    element: Type  # once aliases are expanded, never an array
    sizes: tuple[Size, ...]

    def __str__(self) -> str:
        return f"{self.element}[{', '.join(map(show_size, self.sizes))}]"


@frozen
class Struct:
    kind: Kind
    items: tuple[Type, ...] = ()
    labels: tuple[str, ...] = ()  # of a record

    def __str__(self) -> str:
        return show_struct(self.kind, [str(item) for item in self.items], self.labels)


@frozen
class Signature:
    parameters: tuple[Type, ...]
    result: Type

    def __str__(self) -> str:
        return f"fn({', '.join(map(str, self.parameters))}) -> {self.result}"


@frozen
class Anything:
    def __str__(self) -> str:
        return "_"


@frozen
class Named:
    """An alias, until its module expands it."""

    name: str
    location: Location


Type = Scalar | Array | Struct | Signature | Anything | Named

UNIT = Struct("unit")


def is_tagged(kind: Kind) -> bool:
    """Tell whether values of this kind start with a boolean leaf of their own."""
    return kind not in ("tuple", "record")


def array_of(element: Type, sizes: tuple[Size, ...]) -> Type:
    if isinstance(element, Array):
        return Array(element.element, sizes + element.sizes)
    return Array(element, sizes) if sizes else element


def show_struct(kind: Kind, items: list[str], labels: tuple[str, ...]) -> str:
    if kind == "record":
        return (
            "{"
            + ", ".join(f"{label}: {item}" for label, item in zip(labels, items, strict=True))
            + "}"
        )
    if kind in CONSTRUCTORS:
        return f"{kind}<{', '.join(items)}>"
    return f"({', '.join(items)}{',' * (len(items) == 1)})"


def show_size(size: Size, context: int = 0) -> str:
    match size:
        case syntax.Identifier():
            return size.name
        case syntax.Number():
            return str(size.value)
        case syntax.Unary():
            level, text = 3, "-" + show_size(size.operand, 4)
        case syntax.Binary():
            level = {"+": 1, "-": 1, "**": 4}.get(size.operator, 2)
            left = show_size(size.left, level + (size.operator == "**"))
            text = f"{left} {size.operator} {show_size(size.right, level + 1)}"
        case syntax.Call():
            return f"{show_size(size.function)}({', '.join(map(show_size, size.arguments))})"
        case _:
            return "_"
    return f"({text})" if level < context else text


def parts(type_: Type) -> Iterator[Type]:
    """List a type and every type inside it, apart from those in a function's signature."""
    yield type_
    if isinstance(type_, Array):
        yield from parts(type_.element)
    elif isinstance(type_, Struct):
        for item in type_.items:
            yield from parts(item)


def sizes_in(type_: Type) -> list[syntax.Node]:
    return [size for part in parts(type_) if isinstance(part, Array) for size in part.sizes if size]


def size_names(type_: Type) -> list[str]:
    """List the names that stand alone for an axis, and so can be bound by one."""
    return [size.name for size in sizes_in(type_) if isinstance(size, syntax.Identifier)]


def names_in(type_: Type) -> list[str]:
    """List all the names in a type's sizes, and in those of a function's signature."""
    found = [name for size in sizes_in(type_) for name in syntax.identifiers(size)]
    for part in parts(type_):
        if isinstance(part, Signature):
            found += [name for each in (*part.parameters, part.result) for name in names_in(each)]
    return found


def holds_float(type_: Type) -> bool:
    return any(isinstance(part, Scalar) and part.dtype.is_float for part in parts(type_))


def cotangent_type(type_: Type) -> Type:
    """Return the type of a tangent or a cotangent, which has `()` for all that is not a float."""
    if isinstance(type_, Struct):
        return replace(type_, items=tuple(map(cotangent_type, type_.items)))
    element = type_.element if isinstance(type_, Array) else type_
    if isinstance(element, Scalar):
        return type_ if element.dtype.is_float else UNIT
    assert isinstance(type_, Array)
    return replace(type_, element=cotangent_type(element))


def differentiated_part(result: Type, has_aux: bool) -> Type:
    """Return the part of a result that is differentiated: with `has_aux`, its first item."""
    return result.items[0] if has_aux and isinstance(result, Struct) else result


def needs_cotangent(result: Type) -> bool:
    """Tell whether a result is anything but one float, so that it has no plain gradient."""
    return not (isinstance(result, Scalar) and result.dtype.is_float)


@frozen
class Leaf:
    dtype: DType
    sizes: tuple[Size, ...]
    role: Literal["data", "tag", "unit"] = "data"
    optional: bool = False  # it is in a payload
    among_structs: bool = False  # it is part of an array of tuples, records or sum types


def leaves(type_: Type, sizes: tuple[Size, ...] = (), optional: bool = False) -> list[Leaf]:
    """List the arrays and scalars that store a value of this type. See Note [Leaves]."""
    if isinstance(type_, Scalar):
        return [Leaf(type_.dtype, sizes, "data", optional)]
    if isinstance(type_, Array):
        return leaves(type_.element, sizes + type_.sizes, optional)
    assert isinstance(type_, Struct)
    found = []
    if is_tagged(type_.kind):
        found.append(Leaf(ir.BOOL, sizes, "unit" if type_.kind == "unit" else "tag", optional))
    for item in type_.items:
        found += leaves(item, sizes, optional or type_.kind in CONSTRUCTORS)
    return [replace(leaf, among_structs=True) for leaf in found] if sizes else found


@frozen
class Program:
    """A function of the IR with the signature that users call it by."""

    name: str
    location: Location
    parameters: tuple[syntax.Parameter, ...]
    result: Type  # its sizes are all `_`
    function: ir.Function
    has_tapes: bool = False  # whether a reverse pass made it, which could have saved more memory

    def parameter_leaves(self) -> dict[str, tuple[ir.Var, ...]]:
        remaining = iter(self.function.parameters)
        return {
            parameter.name: tuple(next(remaining) for _ in leaves(parameter.type))
            for parameter in self.parameters
        }
