"""Array code: NumPy expressions and Python statements, in which each variable is bound once."""

from __future__ import annotations

import ast
import keyword
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from chad.lang.errors import NOWHERE, Location
from chad.lang.ir import Name


@dataclass(eq=False)
class Variable:
    """A local variable. `name` is only a wish, and `names.py` makes the choice."""

    name: Name
    is_array: bool = True
    is_given: bool = False  # it is bound before the array code starts
    is_placeholder: bool = False  # no value of the IR has lent it a name
    is_borrowed: bool = False  # its value belongs to the caller or to the user's code


@dataclass(frozen=True)
class Form:
    """A piece of Python, with a `{}` for each part. See Note [Text stays text]."""

    template: str
    parts: tuple[Code, ...] = ()
    is_view: bool = False  # its value may share memory with its first part


@dataclass(frozen=True, eq=False)
class Live:
    """An object of this process, which is written as a literal, an import or a copy."""

    value: object
    hint: str = ""  # a name for it
    location: Location = NOWHERE  # where it is refused, if it cannot be written


@dataclass(frozen=True, eq=False)
class Ready:
    """As the value of a `Live`, a tree that we have made. A user's own tree is only data."""

    tree: ast.expr


Code = Variable | Form | Live


def named(name: str) -> Live:
    """Return the code for a name of the exported module."""
    return Live(Ready(ast.Name(name)))


def form(template: str, *parts: Code) -> Form:
    return Form(template, parts)


def view(template: str, *parts: Code) -> Form:
    return Form(template, parts, is_view=True)


def holes(count: int) -> str:
    return ", ".join(["{}"] * count)


def call(function: str, *arguments: Code) -> Form:
    return Form(f"{function}({holes(len(arguments))})", arguments)


def tuple_of(items: Sequence[Code]) -> Form:
    return Form(f"({holes(len(items))}{',' * (len(items) == 1)})", tuple(items))


def list_of(items: Sequence[Code]) -> Form:
    return Form(f"[{holes(len(items))}]", tuple(items))


def packed(items: Sequence[Code]) -> Code:
    """Return several items as a tuple, or a single one as itself."""
    return items[0] if len(items) == 1 else tuple_of(items)


def joined(operator: str, items: Sequence[Code]) -> Code:
    """Join conditions with `and` or `or`."""
    return Form(f" {operator} ".join(["{}"] * len(items)), tuple(items))


def is_plain_name(text: object) -> bool:
    """Tell whether a user's text may stand in a template, as an attribute or a keyword."""
    if type(text) is not str or not text.isidentifier() or keyword.iskeyword(text):
        return False
    return unicodedata.is_normalized("NFKC", text) and text != "__debug__"  # as Python reads it


def attribute(owner: Code, name: object) -> Form:
    return (
        form(f"{{}}.{name}", owner) if is_plain_name(name) else call("getattr", owner, Live(name))
    )


def applied(function: Code, operands: Sequence[Code], keywords: Mapping[str, Code]) -> Form:
    """Return a call with any keywords."""
    slots, parts = ["{}"] * len(operands), [function, *operands]
    for name, value in keywords.items():
        slots.append(f"{name}={{}}" if is_plain_name(name) else "**{{{}: {}}}")
        parts += [value] if is_plain_name(name) else [Live(name), value]
    return Form(f"{{}}({', '.join(slots)})", tuple(parts))


def dict_of(keys: Iterable[object], items: Sequence[Code]) -> Form:
    parts = (part for key, item in zip(keys, items, strict=True) for part in (Live(key), item))
    return Form("{{" + ", ".join(["{}: {}"] * len(items)) + "}}", tuple(parts))


def pieces(code: Code) -> Iterator[Code]:
    """Yield some code and all its parts, at every depth."""
    yield code
    for part in code.parts if isinstance(code, Form) else ():
        yield from pieces(part)


def variables_in(codes: Iterable[Code]) -> list[Variable]:
    """List each use of a variable."""
    return [each for code in codes for each in pieces(code) if isinstance(each, Variable)]


def viewed(code: Code) -> Code:
    """Return what some code is a view of, or else the code itself."""
    return viewed(code.parts[0]) if isinstance(code, Form) and code.is_view else code


def substituted(code: Code, values: Mapping[Variable, Code]) -> Code:
    if isinstance(code, Form) and code.parts:
        parts = tuple(substituted(each, values) for each in code.parts)
        return Form(code.template, parts, code.is_view)
    return values.get(code, code) if isinstance(code, Variable) else code


def flattened(code: Code) -> Code:
    """Write `scale(scale(a, b), c)` as `scale(a, b, c)`."""
    if not (isinstance(code, Form) and code.parts):
        return code
    parts = tuple(map(flattened, code.parts))
    if code.template.startswith("scale(") and isinstance(first := parts[0], Form):
        if first.template.startswith("scale("):
            return call("scale", *first.parts, *parts[1:])
    return Form(code.template, parts, code.is_view)


def width(code: Code) -> int:
    """Estimate how many columns some code takes."""
    if isinstance(code, Form):
        return len(code.template) + sum(width(each) - 2 for each in code.parts)
    if isinstance(code, Variable):
        return len(code.name.text)
    return len(code.value) + 2 if isinstance(code.value, str) else len(code.hint) or 8


@dataclass(eq=False)
class Block:
    statements: list[Statement] = field(default_factory=list)
    results: list[Code] = field(default_factory=list)

    def walk(self) -> Iterator[Statement]:
        for statement in self.statements:
            yield statement
            for inner in statement.blocks:
                yield from inner.walk()

    def free(self) -> set[Variable]:
        found = set(variables_in(self.results))
        for statement in reversed(self.statements):
            found = found.difference(statement.targets) | statement.free()
        return found


@dataclass(eq=False)
class Statement:
    """What all statements have: the variables that they bind, and the code that they read."""

    targets: list[Variable]
    operands: list[Code]
    location: Location
    blocks: list[Block] = field(default_factory=list)
    is_derivative: bool = False

    def inner_free(self) -> set[Variable]:
        """Return the variables from outside that are read once the statement has begun."""
        return {each for block in self.blocks for each in block.free()}

    def free(self) -> set[Variable]:
        return self.inner_free().union(variables_in(self.operands))

    def is_bookkeeping(self) -> bool:
        """Tell whether it only makes something of sizes, for any line that needs it."""
        is_own = any(
            it.name.is_users or it.name.cotangent_of or it.is_borrowed for it in self.targets
        )
        is_of_sizes = all(each.is_borrowed and not each.is_array for each in self.free())
        return isinstance(self, Let) and bool(self.targets) and is_of_sizes and not is_own

    def change(self, changed: Callable[[Code], Code]) -> None:
        self.operands = [*map(changed, self.operands)]


@dataclass(eq=False)
class Let(Statement):
    """`targets = operands[0]`"""

    has_effects: bool = False
    unpacks: bool = False  # the value is a sequence, even if there is one target


class Enter(Let):
    """`with operands[0] as target`, for the rest of the function."""


class Write(Statement):
    """A new version of the array `operands[0]`. `operands[1]` changes its `TARGET` in place."""

    def free(self) -> set[Variable]:
        return super().free().difference(self.targets)


class Check(Statement):
    """`if operands[0]: raise operands[1]`"""


class Branch(Statement):
    """`if operands[0]`, with a block for each side. Their results go to the targets."""


@dataclass(eq=False)
class Repeat(Statement):
    """A loop. Its targets are its states, which start as its operands and follow its block.

    It is `for index in header`, or without an index `while header`.
    """

    header: Code = Form("True")
    index: Variable | None = None

    def inner_free(self) -> set[Variable]:
        found = super().inner_free().union(variables_in([self.header]))
        return found.difference(self.targets, [self.index])


# The one name that templates may bind around code with variables, with or without a number.
BOUND = "each"
TARGET = Variable(Name("target"), is_given=True)
