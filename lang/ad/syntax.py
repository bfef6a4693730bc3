"""The syntax tree of a .ad file. It ends at the elaborator; no later pass sees it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from chad.lang.errors import Location

if TYPE_CHECKING:
    from chad.lang.arrays.types import Type


@dataclass(frozen=True, eq=False)
class Node:
    location: Location


@dataclass(frozen=True, eq=False)
class Bind(Node):
    name: str


@dataclass(frozen=True, eq=False)
class Unpack(Node):
    parts: tuple[Pattern, ...]


Pattern = Bind | Unpack


@dataclass(frozen=True, eq=False)
class Identifier(Node):
    name: str


@dataclass(frozen=True, eq=False)
class Number(Node):
    value: int | float


@dataclass(frozen=True, eq=False)
class Unary(Node):
    operator: str
    operand: Node


@dataclass(frozen=True, eq=False)
class Binary(Node):
    """Located at its operator."""

    operator: str
    left: Node
    right: Node


@dataclass(frozen=True, eq=False)
class Keyword(Node):
    """`name=value` in a call or `accum`, `name: value` in a record, `name < value` in a `for`."""

    name: str
    value: Node


@dataclass(frozen=True, eq=False)
class Call(Node):
    function: Node
    arguments: tuple[Node, ...]


@dataclass(frozen=True, eq=False)
class Slice(Node):
    start: Node | None
    stop: Node | None


@dataclass(frozen=True, eq=False)
class Subscript(Node):
    array: Node
    subscripts: tuple[Node, ...]


@dataclass(frozen=True, eq=False)
class Field(Node):
    owner: Node
    label: str


@dataclass(frozen=True, eq=False)
class TupleOf(Node):
    items: tuple[Node, ...]


@dataclass(frozen=True, eq=False)
class ArrayOf(Node):
    items: tuple[Node, ...]


@dataclass(frozen=True, eq=False)
class RecordOf(Node):
    entries: tuple[Keyword, ...]


@dataclass(frozen=True, eq=False)
class Block(Node):
    statements: tuple[Node, ...]
    value: Node | None


@dataclass(frozen=True, eq=False)
class Lambda(Node):
    patterns: tuple[Pattern, ...]
    body: Block


@dataclass(frozen=True, eq=False)
class For(Node):
    ranges: tuple[Keyword, ...]
    body: Block


@dataclass(frozen=True, eq=False)
class Fold(Node):
    """`loop` or `scan`. `over` is a range, or else the condition of a `while`."""

    pattern: Pattern
    start: Node
    over: Node
    body: Block
    scans: bool = False


@dataclass(frozen=True, eq=False)
class Update(Node):
    """`target` is the part that is replaced."""

    target: Subscript
    value: Node


@dataclass(frozen=True, eq=False)
class Accum(Node):
    starts: tuple[Keyword, ...]
    body: Block


@dataclass(frozen=True, eq=False)
class If(Node):
    condition: Node
    then: Block
    otherwise: Node | None


@dataclass(frozen=True, eq=False)
class Arm(Node):
    constructor: str
    pattern: Pattern | None
    value: Node


@dataclass(frozen=True, eq=False)
class Match(Node):
    subject: Node
    arms: tuple[Arm, ...]


@dataclass(frozen=True, eq=False)
class Let(Node):
    pattern: Pattern
    type: Type | None
    value: Node


@dataclass(frozen=True, eq=False)
class Assert(Node):
    condition: Node
    message: str


@dataclass(frozen=True, eq=False)
class AddTo(Node):
    target: Node
    value: Node
    subtracts: bool


@dataclass(frozen=True, eq=False)
class Parameter(Node):
    name: str
    type: Type


@dataclass(frozen=True, eq=False)
class Definition(Node):
    name: str
    parameters: tuple[Parameter, ...]
    result: Type | None
    body: Block


@dataclass(frozen=True, eq=False)
class Adjoint(Node):
    name: str
    patterns: tuple[Pattern, ...]
    body: Block


@dataclass(frozen=True, eq=False)
class Alias(Node):
    name: str
    type: Type


@dataclass(frozen=True, eq=False)
class Import(Node):
    path: str


def pattern_names(pattern: Pattern | None) -> list[str]:
    if isinstance(pattern, Unpack):
        return [name for part in pattern.parts for name in pattern_names(part)]
    return [pattern.name] if pattern else []


def children(node: Node) -> list[Node]:
    found = []
    for value in vars(node).values():
        found += [
            each
            for each in (value if isinstance(value, tuple) else [value])
            if isinstance(each, Node)
        ]
    return found


def identifiers(root: Node) -> list[str]:
    """Every name that is read anywhere inside."""
    pending, found = [root], dict[str, None]()
    while pending:
        node = pending.pop()
        if isinstance(node, Identifier):
            found[node.name] = None
        pending += children(node)
    return list(found)
