"""The syntax tree of a .ad file, which the parser makes and the elaborator reads."""

from __future__ import annotations

from typing import TYPE_CHECKING

from chad.lang.errors import Location
from chad.lang.frozen import frozen

if TYPE_CHECKING:
    from chad.lang.arrays.types import Type

# The reserved words of the grammar. Asking the parser for them would mean building it.
KEYWORDS = frozenset(
    {"accum", "adjoint", "and", "assert", "def", "else", "fn", "for", "if", "import", "let", "loop"}
    | {"match", "not", "or", "scan", "type", "while", "with"}
)


@frozen(eq=False)
class Node:
    """The base class of all syntax. Nodes are compared by identity."""

    location: Location


@frozen(eq=False)
class Bind(Node):
    """A pattern that is one name, or `_`."""

    name: str


@frozen(eq=False)
class Unpack(Node):
    """A pattern that takes a tuple apart: `(a, b)`."""

    parts: tuple[Pattern, ...]


Pattern = Bind | Unpack


@frozen(eq=False)
class Identifier(Node):
    """A name that is read."""

    name: str


@frozen(eq=False)
class Number(Node):
    """A numeric literal."""

    value: int | float


@frozen(eq=False)
class Unary(Node):
    """A prefix operator: `-x` or `not x`."""

    operator: str
    operand: Node


@frozen(eq=False)
class Binary(Node):
    """An infix operator: `left + right`. Its location is the operator's, but for `and` and `or`."""

    operator: str
    left: Node
    right: Node


@frozen(eq=False)
class Keyword(Node):
    """A name with a value.

    It is written `name=value` in a call or an `accum`, `name: value` in a record, and
    `name < value` in a `for`.
    """

    name: str
    value: Node


@frozen(eq=False)
class Call(Node):
    """A call: `function(arguments)`. A named argument is a `Keyword`."""

    function: Node
    arguments: tuple[Node, ...]


@frozen(eq=False)
class Slice(Node):
    """The subscript `start:stop`, in which either end may be left out."""

    start: Node | None
    stop: Node | None


@frozen(eq=False)
class Subscript(Node):
    """An indexed array: `array[subscripts]`."""

    array: Node
    subscripts: tuple[Node, ...]


@frozen(eq=False)
class Field(Node):
    """A field of a record or a tuple: `owner.label` or `owner.0`."""

    owner: Node
    label: str


@frozen(eq=False)
class TupleOf(Node):
    """A tuple literal: `(a, b)`."""

    items: tuple[Node, ...]


@frozen(eq=False)
class ArrayOf(Node):
    """An array literal: `[a, b]`."""

    items: tuple[Node, ...]


@frozen(eq=False)
class RecordOf(Node):
    """A record literal: `{w: a, b: b}`."""

    entries: tuple[Keyword, ...]


@frozen(eq=False)
class Block(Node):
    """Statements in braces, and then the block's value if it has one."""

    statements: tuple[Node, ...]
    value: Node | None


@frozen(eq=False)
class Lambda(Node):
    """An anonymous function: `fn(x, y) { body }`."""

    patterns: tuple[Pattern, ...]
    body: Block


@frozen(eq=False)
class For(Node):
    """An array built element by element: `for i < n, j < m { body }`."""

    ranges: tuple[Keyword, ...]
    body: Block


@frozen(eq=False)
class Fold(Node):
    """A `loop` or a `scan`. `over` is a range such as `i < n`, or the condition of a `while`."""

    pattern: Pattern
    start: Node
    over: Node
    body: Block
    scans: bool = False


@frozen(eq=False)
class Update(Node):
    """The expression `a with [i] = value`. `target` is `a[i]`, the part that is replaced."""

    target: Subscript
    value: Node


@frozen(eq=False)
class Accum(Node):
    """A block with accumulators: `accum h = start { body }`."""

    starts: tuple[Keyword, ...]
    body: Block


@frozen(eq=False)
class If(Node):
    """A branch: `if condition { then } else { otherwise }`."""

    condition: Node
    then: Block
    otherwise: Node | None


@frozen(eq=False)
class Arm(Node):
    """One case of a `match`: `Some(pattern) => value`."""

    constructor: str
    pattern: Pattern | None
    value: Node


@frozen(eq=False)
class Match(Node):
    """A choice by constructor: `match subject { arms }`."""

    subject: Node
    arms: tuple[Arm, ...]


@frozen(eq=False)
class Let(Node):
    """A binding: `let pattern: type = value;`."""

    pattern: Pattern
    type: Type | None
    value: Node


@frozen(eq=False)
class Assert(Node):
    """A check: `assert condition, "message";`."""

    condition: Node
    message: str


@frozen(eq=False)
class AddTo(Node):
    """An addition to an accumulator: `target += value;`, or `-=` if it `subtracts`."""

    target: Node
    value: Node
    subtracts: bool


@frozen(eq=False)
class Parameter(Node):
    """A parameter of a `def`, or a field of a record type: `name: type`."""

    name: str
    type: Type


@frozen(eq=False)
class Definition(Node):
    """A named function: `def name(parameters) -> result { body }`."""

    name: str
    parameters: tuple[Parameter, ...]
    result: Type | None
    body: Block


@frozen(eq=False)
class Adjoint(Node):
    """A user's derivative rule for the `def` of that name: `adjoint name(patterns) { body }`."""

    name: str
    patterns: tuple[Pattern, ...]
    body: Block


@frozen(eq=False)
class Alias(Node):
    """A name for a type: `type name = type;`."""

    name: str
    type: Type


@frozen(eq=False)
class Import(Node):
    """An import of another file: `import "path";`."""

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
    """Return every name that is read anywhere inside a node, once each."""
    pending, found = [root], dict[str, None]()
    while pending:
        node = pending.pop()
        if isinstance(node, Identifier):
            found[node.name] = None
        pending += children(node)
    return list(found)
