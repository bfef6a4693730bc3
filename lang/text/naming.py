"""Choose the names of printed variables.

A value keeps the user's name if it has one. Otherwise a name is made up from what computes it, such
as `total` for a sum. `Namer` then makes the names distinct.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from itertools import chain, count

from chad.lang import ir
from chad.lang.ops.operations import OPERATIONS
from chad.lang.ops.primitives import CASTS, PRIMITIVES

_INDEX_NAMES = "ijklpqrs"
_WORDS = {
    "add": "total",
    "add_terms": "total",
    "subtract": "difference",
    "negative": "opposite",
    "multiply": "product",
    "product": "product",
    "scale": "term",
    "divide": "ratio",
    "floor_divide": "quotient",
    "remainder": "remainder",
    "power": "power",
    "where": "choice",
    "max": "largest",
    "min": "smallest",
    "argmax": "best",
    "argmin": "best",
    "argsort": "order",
    "prod": "product",
    "sqrt": "root",
    "stop_gradient": "fixed",
}
_BY_FORM: dict[type, str] = {
    ir.Index: "element",
    ir.Fill: "filled",
    ir.Reshape: "reshaped",
    ir.If: "choice",
}


def default_name(statement: ir.Statement, result: ir.Var) -> ir.Name:
    """Return the result's own name, or else make one up from its statement."""
    return result.name or ir.Name(_word(statement, result))


def tape_name(name: ir.Name) -> ir.Name:
    """Return the name for an array that saves a variable's values for the reverse pass."""
    return ir.Name(f"{name.text.removesuffix('_tape')}_tape")


def _word(statement: ir.Statement, result: ir.Var) -> str:
    """Make up a name that says what a statement computes, such as `ratio` or `exp_x`."""
    op = statement.op
    if isinstance(op, ir.Apply | ir.Sweep):
        name = op.primitive if isinstance(op, ir.Apply) else op.kind
        if result.dtype is ir.BOOL:
            return "test"
        if name in _WORDS or name in CASTS:
            return _WORDS.get(name, "number")
        operand = ir.operands(op)[-1]
        subject = operand.name if isinstance(operand, ir.Var) else None
        return f"{name}_{subject.text if subject else 'value'}"
    if isinstance(op, ir.Call):
        return OPERATIONS[op.name].gives[statement.results.index(result)].name
    if isinstance(op, ir.Index) and isinstance(op.array, ir.Var) and op.array.name:
        return f"{op.array.name.text}_{'row' if result.shape else 'at'}"
    if isinstance(op, ir.Update):
        return op.array.name.text if isinstance(op.array, ir.Var) and op.array.name else "updated"
    position = statement.results.index(result)
    if isinstance(op, ir.Loop) and position < len(op.states):
        return (op.states[position].name or ir.Name("state")).text
    for block in ir.blocks(op):
        value = block.results[position]
        maker = block.definitions.get(value) if isinstance(value, ir.Var) else None
        if isinstance(op, ir.For) and op.summed[position]:
            return _sum_word(maker.op if maker else None)
        if maker and isinstance(value, ir.Var) and (not isinstance(op, ir.If) or value.shape):
            return default_name(maker, value).text
    return _BY_FORM.get(type(op), "values")


def _sum_word(term: ir.Operation | None) -> str:
    """Make up a name for a sum, from the operation that computes its terms."""
    if isinstance(term, ir.Index) and isinstance(term.array, ir.Var) and term.array.name:
        return f"sum_{term.array.name.text}"
    if isinstance(term, ir.Apply) and PRIMITIVES[term.primitive].costly:
        return f"sum_{term.primitive}"
    return "total"


class Namer:
    """Hands out variable names that shadow no other name in scope."""

    def __init__(self, reserved: Collection[str], fixed: Collection[str]) -> None:
        self._fixed = fixed  # the names in the signature, which may shadow library names
        self._taken = {*reserved, *fixed}
        self._scopes: list[list[str]] = [[]]
        self._chosen: dict[ir.Name, str] = {}
        self._next_number: Counter[str] = Counter()

    def library(self, name: str) -> str:
        """Return how to spell a library name: `std.name` if the signature shadows it."""
        return f"std.{name}" if name in self._fixed else name

    @contextmanager
    def scope(self) -> Iterator[None]:
        """Open a nested scope. The names chosen inside it are free again afterwards."""
        self._scopes.append([])
        numbers = self._next_number
        self._next_number = Counter()
        yield
        self._next_number = numbers
        self._taken.difference_update(self._scopes.pop())

    def _spelling(self, name: ir.Name) -> str:
        if name.cotangent_of:
            return "d_" + self._spelling(name.cotangent_of)
        return self._chosen.get(name, name.text)

    def fresh(self, name: ir.Name, alternatives: Iterable[str] = ()) -> str:
        """Reserve and return a free spelling: the name, an alternative, or `name2` and so on."""
        stem = self._spelling(name)
        gap = "_" if stem[-1].isdigit() else ""
        numbered = (f"{stem}{gap}{number}" for number in count(2 + self._next_number[stem]))
        chosen = next(
            each for each in chain([stem], alternatives, numbered) if each not in self._taken
        )
        self._next_number[stem] += chosen != stem
        self._taken.add(chosen)
        self._scopes[-1].append(chosen)
        self._chosen.setdefault(name, chosen)
        return chosen

    def index(self, name: ir.Name | None) -> str:
        """Reserve and return a name for a loop index: its own, or else `i`, `j` and so on."""
        return self.fresh(
            ir.Name(name.text if name else "i"), () if name and len(name.text) > 1 else _INDEX_NAMES
        )
