"""The intermediate representation (IR), and the tools that build, check and analyse it.

This file has its forms: flat typed statements over scalars and dense arrays, with nested blocks.

    statement ::= results = Apply(primitive, scalars)
                          | Index(array, indices)          an element or a row
                          | Fill(shape, scalar) | Stack(elements) | Reshape(array, shape)
                          | Sweep(kind, vectors)           max, cumsum, argsort, ...
                          | Call(name, operands)           cholesky, solve, ...
                          | Update(array, indices, value)  a copy with a part replaced
                          | For(bound, index, block)       each result is stacked or summed
                          | Loop(bound, index, states, starts, block)
                          | If(condition, block, block)
                          | Open(start) | Add(accumulator, indices, value) | Close(accumulator)
                          | Assert(condition, message)
                          | Derivative(inputs, at, block)            until it is expanded
                          | Ruled(values, arguments, rule)           until no derivative is left

Every variable is bound once. An array's shape is a tuple of integer atoms that are in scope
where the array is; the length of an axis is its atom or 0, whichever is greater. An accumulator
is opened and closed in one block, and in between only `Add` may name it, from any depth.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from chad.lang.errors import NOWHERE, Location, Raises
from chad.lang.frozen import frozen
from chad.lang.ir.atoms import (
    BOOL as BOOL,
    F32 as F32,
    F64 as F64,
    FALSE as FALSE,
    I32 as I32,
    I64 as I64,
    ONE as ONE,
    REAL as REAL,
    TRUE as TRUE,
    ZERO as ZERO,
    Atom as Atom,
    Const as Const,
    DType as DType,
    Name as Name,
    Var as Var,
    adopt_name as adopt_name,
    constant as constant,
    equals as equals,
    floats as floats,
    in_order as in_order,
    variables as variables,
)
from chad.lang.ir.caching import cached, record

_Item = TypeVar("_Item")


@record
class Apply:
    """A scalar primitive, such as `add` or `exp`. `lang/ops/primitives.py` has the table."""

    primitive: str
    arguments: tuple[Atom, ...]


@record
class Index:
    """A read of an element, or of a row if there are fewer indices than axes."""

    array: Atom
    indices: tuple[Atom, ...]
    checked: bool = True  # False if in bounds wherever the operands are in scope


@record
class Fill:
    """An array whose elements all have one value."""

    shape: tuple[Atom, ...]
    value: Atom


@record
class Stack:
    """An array whose rows are these values, which have one shape."""

    elements: tuple[Atom, ...]


@record
class Reshape:
    array: Atom
    shape: tuple[Atom, ...]
    checked: bool = True  # False if the counts are known to agree


@record
class Sweep:
    """One pass along whole vectors. `sweeps.SWEEPS` has the kinds."""

    kind: str
    vectors: tuple[Atom, ...]
    checked: bool = False  # True if an empty vector is an error and not ruled out


@record
class Call:
    """An operation on whole arrays, with one result or several. It is pure, and cannot fail.

    `name` is its key in `lang/ops/operations.py`.
    """

    name: str
    operands: tuple[Atom, ...]


@record
class Update:
    """A copy of an array with one part replaced. A back end writes in place if it can.

    Where `spans[k]` is true, index k starts a slice, which is as long as an axis of the value.
    """

    array: Atom
    indices: tuple[Atom, ...]
    spans: tuple[bool, ...]
    value: Atom
    checked: bool = True  # of the single indices; an assert has checked the slices


@record
class For:
    """A loop whose iterations are independent.

    Result k is the sum of the scalars that the body gives if `summed[k]`, and else their array.
    """

    bound: Atom
    index: Var
    body: Block
    summed: tuple[bool, ...]


@record
class Loop:
    """A loop whose steps run in order. The body gives the next states, then values to stack.

    Without a bound it is a `while`: it runs as long as its first state holds, stacks nothing and
    does not use its index.
    """

    bound: Atom | None
    index: Var
    states: tuple[Var, ...]
    starts: tuple[Atom, ...]
    body: Block


@record
class If:
    condition: Atom
    then: Block
    otherwise: Block


@record
class Open:
    """The start of an accumulator, a value that can only be added to until its `Close`."""

    start: Atom


@record
class Add:
    accumulator: Var
    indices: tuple[Atom, ...]
    value: Atom
    checked: bool = True


@record
class Close:
    accumulator: Var


@record
class Assert:
    """A check at run time. `message` may be a user's text, so only our `template` is formatted."""

    condition: Atom
    message: str
    template: str = ""
    details: tuple[Atom, ...] = ()
    implied: bool = False  # by the signature: a fact for proofs, which is not printed
    raises: Raises = None


@record
class Derivative:
    """A derivative that has yet to be expanded.

    It gives the body's results with `inputs` bound to `at`, and then the derivatives.

    The body ends with `seed_count` seeds, which are not given. Forwards they are the tangents of
    the inputs, and one follows for each float result. In reverse they are the cotangents of the
    float results, whose sizes they may need, and one follows for each input.
    """

    forward: bool
    inputs: tuple[Var, ...]
    at: tuple[Atom, ...]
    seed_count: int
    body: Block

    def split(self, results: Sequence[_Item]) -> tuple[Sequence[_Item], Sequence[_Item]]:
        """Split a list with an item for each result of the body into values and seeds."""
        count = len(results) - self.seed_count
        return results[:count], results[count:]


@frozen(eq=False)
class Rule:
    """A user's derivative. It is made on demand, since it may call the function that it is for.

    `function` takes what a `Ruled` has captured, its arguments, its values and their cotangents,
    and gives the cotangents of the arguments.
    """

    name: str
    function: Callable[..., Function]
    # This takes the arguments' tangents last, and gives the values'. Without it, `function` is
    # transposed.
    pushforward: Callable[..., Function] | None = None
    restated: Function | None = None  # takes no seeds; see Note [Restated values]
    mode: str = ""  # "forward" or "reverse", if the other one is refused or is slow
    on_capture: str = ""  # refuses a slope in what has been captured, if the usual words do not fit
    # If true, its code is made for a list that says which of the arguments need a derivative.
    is_selective: bool = False


@record
class Ruled:
    """A marker that gives `values` unchanged, but takes its derivative from a rule."""

    values: tuple[Atom, ...]
    arguments: tuple[Atom, ...]
    captured: tuple[Atom, ...]
    rule: Rule


@record
class Copy:
    """Another name for a value. It occurs only in drafts, and `rebuild` removes it."""

    value: Atom


Operation = (Apply | Index | Fill | Stack | Reshape | Sweep | Call | Update) | (
    For | Loop | If | Open | Add | Close | Assert | Derivative | Ruled | Copy
)

_OPERANDS: dict[type, Callable[[Any], tuple[Atom, ...]]] = {
    Apply: lambda op: op.arguments,
    Index: lambda op: (op.array, *op.indices),
    Fill: lambda op: (*op.shape, op.value),
    Stack: lambda op: op.elements,
    Reshape: lambda op: (op.array, *op.shape),
    Sweep: lambda op: op.vectors,
    Call: lambda op: op.operands,
    Update: lambda op: (op.array, *op.indices, op.value),
    For: lambda op: (op.bound,),
    Loop: lambda op: (op.bound, *op.starts) if op.bound else op.starts,
    Derivative: lambda op: op.at,
    Ruled: lambda op: (*op.values, *op.arguments, *op.captured),
    If: lambda op: (op.condition,),
    Open: lambda op: (op.start,),
    Add: lambda op: (op.accumulator, *op.indices, op.value),
    Close: lambda op: (op.accumulator,),
    Assert: lambda op: (op.condition, *op.details),
    Copy: lambda op: (op.value,),
}


_WITH_BODY = (For, Loop, Derivative)
_COMPOUND = {*_WITH_BODY, If}
_NO_VARIABLES: set[Var] = set()


def operands(op: Operation) -> tuple[Atom, ...]:
    """Return the atoms that an operation reads itself, apart from those that its blocks read."""
    return _OPERANDS[type(op)](op)


def blocks(op: Operation) -> tuple[Block, ...]:
    if type(op) not in _COMPOUND:
        return ()
    return (op.body,) if isinstance(op, _WITH_BODY) else (op.then, op.otherwise)  # type: ignore[union-attr]


def bound_by(op: Operation) -> tuple[Var, ...]:
    """Return the variables that an operation binds in its block."""
    if isinstance(op, For):
        return (op.index,)
    if isinstance(op, Loop):
        return (op.index, *op.states)
    return op.inputs if isinstance(op, Derivative) else ()


@dataclass(frozen=True, eq=False, init=False)
class Statement:
    """One operation, the variables that it binds, and its place in the user's source."""

    results: tuple[Var, ...]
    op: Operation
    location: Location

    def __init__(
        self, results: tuple[Var, ...], op: Operation, location: Location = NOWHERE
    ) -> None:
        known = self.__dict__
        known["results"], known["op"], known["location"] = results, op, location
        if type(op) is Apply or type(op) is Index:  # most are, so this saves much time
            known["wants"] = known["writes"] = _NO_VARIABLES
            known["asserts"] = known["loops"] = False
            known["pure"] = True

    @cached
    def free(self) -> set[Var]:
        """What must be bound before this statement, the sizes of its results included."""
        found = variables(operands(self.op))
        for block in blocks(self.op):
            found |= block.free
        for result in self.results:
            if result.shape:
                found |= variables(result.shape).difference(self.results)
        found.difference_update(bound_by(self.op))
        return found

    @cached
    def wants(self) -> set[Var]:
        """The arrays from outside that it would overwrite if it could. See `ownership.py`."""
        op = self.op
        if isinstance(op, If):
            inner = [each for child in self.children() for each in child.wants]
            wanted = self.free.intersection([*inner, *op.then.results, *op.otherwise.results])
        elif isinstance(op, Update | Open):
            wanted = variables(operands(op)[:1])
        else:
            wanted = variables(op.starts if isinstance(op, Loop) else ())
        return {each for each in wanted if each.shape}

    @cached
    def writes(self) -> set[Var]:
        """The accumulators from outside that this statement adds to."""
        if isinstance(self.op, Add):
            return {self.op.accumulator}
        return {each for block in blocks(self.op) for each in block.writes}

    @cached
    def asserts(self) -> bool:
        return isinstance(self.op, Assert) or any(each.asserts for each in self.children())

    @cached
    def pure(self) -> bool:
        """Whether it may be merged with an equal statement, or dropped if it is unused."""
        return not (isinstance(self.op, Open | Close) or self.writes or self.asserts)

    @cached
    def can_fail(self) -> bool:
        op = self.op
        if isinstance(op, Index | Add | Reshape | Sweep | Update):
            return op.checked
        if isinstance(op, Loop) and op.bound is None:
            return True  # by never ending
        if isinstance(op, Apply):
            return is_partial(op)
        return isinstance(op, Assert) or any(each.can_fail for each in self.children())

    @cached
    def loops(self) -> bool:
        own = isinstance(self.op, For | Loop | Sweep | Call | Derivative)
        return own or any(each.loops for each in self.children())

    @property
    def reads(self) -> tuple[Atom, ...]:
        """Its operands and the results of its blocks, without what the statements in those read."""
        return *operands(self.op), *(each for block in blocks(self.op) for each in block.results)

    def children(self) -> Iterator[Statement]:
        for block in blocks(self.op):
            yield from block.statements

    def map_blocks(self, change: Callable[[Block], Block]) -> Statement:
        """Apply `change` to each block. Return this very statement if none has changed."""
        if type(op := self.op) not in _COMPOUND:
            return self
        if (after := tuple(map(change, before := blocks(op)))) == before:
            return self
        if isinstance(op, _WITH_BODY):
            return Statement(self.results, replace(op, body=after[0]), self.location)
        assert isinstance(op, If)
        return Statement(self.results, If(op.condition, *after), self.location)


def is_partial(op: Apply) -> bool:
    """Tell whether this is an integer division or power that its right operand could make fail."""
    if op.primitive not in ("floor_divide", "remainder", "power"):
        return False
    right = op.arguments[1]
    if not right.dtype.is_integer:
        return False
    if isinstance(right, Var):
        return True
    return bool(right.value < 0 if op.primitive == "power" else right.value == 0)


@dataclass(frozen=True, eq=False, init=False)
class Block:
    statements: tuple[Statement, ...]
    results: tuple[Atom, ...]

    def __init__(self, statements: tuple[Statement, ...], results: tuple[Atom, ...] = ()) -> None:
        self.__dict__.update(statements=statements, results=results)  # quicker than the usual way

    @cached
    def definitions(self) -> dict[Var, Statement]:
        return {result: each for each in self.statements for result in each.results}

    @cached
    def free(self) -> set[Var]:
        found = variables(self.results)
        for statement in self.statements:
            found |= statement.free
        return found.difference(self.definitions)

    @cached
    def writes(self) -> set[Var]:
        written = {each for statement in self.statements for each in statement.writes}
        return written.difference(self.definitions)

    def with_statements(self, statements: Iterable[Statement]) -> Block:
        """Return the block with these statements, or this very block if it has them already."""
        changed = tuple(statements)
        return self if changed == self.statements else Block(changed, self.results)

    def walk(self) -> Iterator[Statement]:
        """Yield every statement at every depth, each before those inside it."""
        pending = list(reversed(self.statements))
        while pending:
            statement = pending.pop()
            yield statement
            for block in reversed(blocks(statement.op)):
                pending += reversed(block.statements)

    def needed_for(self, wanted: Iterable[Atom]) -> list[Statement]:
        """Return the statements of this block that `wanted` is computed from, in order."""
        live, kept = variables(wanted), []
        for statement in reversed(self.statements):
            if not (live.isdisjoint(statement.results) and live.isdisjoint(statement.writes)):
                live |= statement.free
                kept.append(statement)
        return kept[::-1]


@frozen(eq=False)
class Function:
    """A whole program. A call binds the parameters, and also the variables in their shapes."""

    parameters: tuple[Var, ...]
    body: Block

    @cached
    def sizes(self) -> list[Var]:
        return in_order(variables(size for each in self.parameters for size in each.shape))
