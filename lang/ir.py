"""The IR: flat typed statements over scalars and dense arrays, with nested blocks.

    statement ::= results = Apply(primitive, scalars)
                          | Index(array, indices)          an element or a row
                          | Fill(shape, scalar) | Stack(elements) | Reshape(array, shape)
                          | Sweep(kind, vectors)           max, cumsum, argsort, ...
                          | For(bound, index, block)       each result is stacked or summed
                          | If(condition, block, block)
                          | Open(start) | Add(accumulator, indices, value) | Close(accumulator)
                          | Assert(condition, message)

Every variable is bound once. An array's shape is a tuple of integer atoms that are in scope
where the array is; the length of an axis is its atom or 0, whichever is greater. An accumulator
is opened and closed in one block, and in between only `Add` may name it, from any depth.
"""

from __future__ import annotations

import enum
import itertools
import weakref
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from chad.lang.errors import NOWHERE, Location


class DType(enum.Enum):
    F64 = "f64"
    F32 = "f32"
    # Stands for either float in a program that is checked or printed. It computes as f64.
    REAL = "real"
    I64 = "i64"
    I32 = "i32"
    BOOL = "bool"

    def __init__(self, text: str) -> None:
        self.is_float = text in ("f64", "f32", "real")
        self.is_integer = text in ("i64", "i32")
        spelled = {"f32": "float32", "i64": "int64", "i32": "int32", "bool": "bool"}
        self.numpy: np.dtype[Any] = np.dtype(spelled.get(text, "float64"))

    def __str__(self) -> str:
        return self.value


F64, F32, REAL, I64, I32, BOOL = DType


@dataclass(frozen=True, eq=False, slots=True)
class Name:
    """What the printer calls a variable. Copies of a variable share one `Name`."""

    text: str
    written: bool = False  # by the user, rather than made up
    cotangent_of: Name | None = None


@dataclass(eq=False, slots=True)
class Var:
    dtype: DType
    shape: tuple[Atom, ...] = ()
    name: Name | None = None
    serial: int = field(default_factory=itertools.count().__next__)

    def __repr__(self) -> str:
        return f"{self.name.text if self.name else 'v'}%{self.serial}"


@dataclass(frozen=True, eq=False)
class Const:
    """Made only by `constant`, so equal constants are one object and `is` compares atoms."""

    value: Any
    dtype: DType
    shape: ClassVar[tuple[Atom, ...]] = ()

    def __repr__(self) -> str:
        return repr(self.value)


Atom = Var | Const

_constants: weakref.WeakValueDictionary[tuple[str, str], Const] = weakref.WeakValueDictionary()


def constant(value: Any, dtype: DType = I64) -> Const:
    if dtype.is_integer:
        half = 1 << (63 if dtype is I64 else 31)
        value = (int(value) + half) % (2 * half) - half
    elif dtype is F32:
        with np.errstate(over="ignore"):
            value = float(np.float32(value))
    else:
        value = float(value) if dtype.is_float else bool(value)
    return _constants.setdefault((repr(value), dtype.value), Const(value, dtype))


ZERO, ONE, TRUE, FALSE = constant(0), constant(1), constant(True, BOOL), constant(False, BOOL)


def equals(atom: Atom, value: float) -> bool:
    return isinstance(atom, Const) and bool(atom.value == value)


def adopt_name(atom: Atom, name: Name | None) -> None:
    """Name a variable, unless it already has as good a name."""
    if name and isinstance(atom, Var) and (not atom.name or name.written > atom.name.written):
        atom.name = name


@dataclass(frozen=True, slots=True)
class Apply:
    primitive: str
    arguments: tuple[Atom, ...]


@dataclass(frozen=True, slots=True)
class Index:
    array: Atom
    indices: tuple[Atom, ...]
    checked: bool = True  # False if in bounds wherever the operands are in scope


@dataclass(frozen=True, slots=True)
class Fill:
    shape: tuple[Atom, ...]
    value: Atom


@dataclass(frozen=True, slots=True)
class Stack:
    elements: tuple[Atom, ...]


@dataclass(frozen=True, slots=True)
class Reshape:
    array: Atom
    shape: tuple[Atom, ...]
    checked: bool = True  # False if the counts are known to agree


@dataclass(frozen=True, slots=True)
class Sweep:
    """One pass along whole vectors. `sweeps.SWEEPS` has the kinds."""

    kind: str
    vectors: tuple[Atom, ...]
    checked: bool = False  # True if an empty vector is an error and not ruled out


@dataclass(frozen=True, slots=True)
class For:
    """Independent iterations. Result k is the sum of the scalars yielded if `summed[k]`."""

    bound: Atom
    index: Var
    body: Block
    summed: tuple[bool, ...]


@dataclass(frozen=True, slots=True)
class If:
    condition: Atom
    then: Block
    otherwise: Block


@dataclass(frozen=True, slots=True)
class Open:
    start: Atom


@dataclass(frozen=True, slots=True)
class Add:
    accumulator: Var
    indices: tuple[Atom, ...]
    value: Atom
    checked: bool = True


@dataclass(frozen=True, slots=True)
class Close:
    accumulator: Var


@dataclass(frozen=True, slots=True)
class Assert:
    """`message` may be a user's and is never formatted; `template` is ours and shows `details`."""

    condition: Atom
    message: str
    template: str = ""
    details: tuple[Atom, ...] = ()
    implied: bool = False  # by the signature: a fact for proofs, which is not printed


@dataclass(frozen=True, slots=True)
class Copy:
    """Only in the drafts that passes hand to `rebuild`, which removes it."""

    value: Atom


Operation = (
    Apply | Index | Fill | Stack | Reshape | Sweep | For | If | Open | Add | Close | Assert | Copy
)

_OPERANDS: dict[type, Callable[[Any], tuple[Atom, ...]]] = {
    Apply: lambda op: op.arguments,
    Index: lambda op: (op.array, *op.indices),
    Fill: lambda op: (*op.shape, op.value),
    Stack: lambda op: op.elements,
    Reshape: lambda op: (op.array, *op.shape),
    Sweep: lambda op: op.vectors,
    For: lambda op: (op.bound,),
    If: lambda op: (op.condition,),
    Open: lambda op: (op.start,),
    Add: lambda op: (op.accumulator, *op.indices, op.value),
    Close: lambda op: (op.accumulator,),
    Assert: lambda op: (op.condition, *op.details),
    Copy: lambda op: (op.value,),
}


def operands(op: Operation) -> tuple[Atom, ...]:
    """What an operation reads itself, leaving out its blocks."""
    return _OPERANDS[type(op)](op)


def blocks(op: Operation) -> tuple[Block, ...]:
    if isinstance(op, For):
        return (op.body,)
    return (op.then, op.otherwise) if isinstance(op, If) else ()


def variables(atoms: Iterable[Atom]) -> set[Var]:
    return {atom for atom in atoms if isinstance(atom, Var)}


def in_order(found: Iterable[Var]) -> list[Var]:
    """Sets of variables iterate by address; output must not depend on that."""
    return sorted(found, key=lambda variable: variable.serial)


@dataclass(frozen=True, eq=False)
class Statement:
    results: tuple[Var, ...]
    op: Operation
    location: Location = NOWHERE

    @cached_property
    def free(self) -> set[Var]:
        """What must be bound before this statement, the sizes of its results included."""
        found = variables(operands(self.op))
        for block in blocks(self.op):
            found |= block.free
        for result in self.results:
            if result.shape:
                found |= variables(result.shape).difference(self.results)
        if isinstance(self.op, For):
            found.discard(self.op.index)
        return found

    @cached_property
    def writes(self) -> set[Var]:
        """The accumulators from outside that this statement adds to."""
        if isinstance(self.op, Add):
            return {self.op.accumulator}
        return {each for block in blocks(self.op) for each in block.writes}

    @cached_property
    def asserts(self) -> bool:
        return isinstance(self.op, Assert) or any(each.asserts for each in self.children())

    @cached_property
    def pure(self) -> bool:
        """Whether it may be merged with its twin, or dropped when its results are unused."""
        return not (isinstance(self.op, Open | Close) or self.writes or self.asserts)

    @cached_property
    def can_fail(self) -> bool:
        op = self.op
        if isinstance(op, Index | Add | Reshape | Sweep):
            return op.checked
        if isinstance(op, Apply):
            return is_partial(op)
        return isinstance(op, Assert) or any(each.can_fail for each in self.children())

    @cached_property
    def loops(self) -> bool:
        return isinstance(self.op, For | Sweep) or any(each.loops for each in self.children())

    def children(self) -> Iterator[Statement]:
        for block in blocks(self.op):
            yield from block.statements

    def map_blocks(self, change: Callable[[Block], Block]) -> Statement:
        """This very statement if `change` gives each block back as it was."""
        op, before = self.op, blocks(self.op)
        after = tuple(map(change, before))
        if after == before:
            return self
        if isinstance(op, For):
            return replace(self, op=replace(op, body=after[0]))
        assert isinstance(op, If)
        return replace(self, op=If(op.condition, *after))


def is_partial(op: Apply) -> bool:
    """Whether this is an integer division or power that its right operand could make fail."""
    if op.primitive not in ("floor_divide", "remainder", "power"):
        return False
    right = op.arguments[1]
    if not right.dtype.is_integer:
        return False
    if isinstance(right, Var):
        return True
    return bool(right.value < 0 if op.primitive == "power" else right.value == 0)


@dataclass(frozen=True, eq=False)
class Block:
    statements: tuple[Statement, ...]
    results: tuple[Atom, ...] = ()

    @cached_property
    def definitions(self) -> dict[Var, Statement]:
        return {result: each for each in self.statements for result in each.results}

    @cached_property
    def free(self) -> set[Var]:
        found = variables(self.results)
        for statement in self.statements:
            found |= statement.free
        return found.difference(self.definitions)

    @cached_property
    def writes(self) -> set[Var]:
        written = {each for statement in self.statements for each in statement.writes}
        return written.difference(self.definitions)

    def with_statements(self, statements: Iterable[Statement]) -> Block:
        """This very block if the statements are the ones it has."""
        changed = tuple(statements)
        return self if changed == self.statements else Block(changed, self.results)

    def walk(self) -> Iterator[Statement]:
        """Every statement at every depth, parents first."""
        pending = list(reversed(self.statements))
        while pending:
            statement = pending.pop()
            yield statement
            pending.extend(reversed(list(statement.children())))

    def needed_for(self, wanted: Iterable[Atom]) -> list[Statement]:
        """The statements of this block that `wanted` is computed from, in order."""
        live, kept = variables(wanted), []
        for statement in reversed(self.statements):
            if not (live.isdisjoint(statement.results) and live.isdisjoint(statement.writes)):
                live |= statement.free
                kept.append(statement)
        return kept[::-1]


@dataclass(frozen=True, eq=False)
class Function:
    """The variables in the parameters' shapes are bound by the call too."""

    parameters: tuple[Var, ...]
    body: Block

    @cached_property
    def sizes(self) -> list[Var]:
        return in_order(variables(size for each in self.parameters for size in each.shape))
