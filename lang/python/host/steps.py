"""The steps of a prologue, and what each expects of its result. See Note [Host values]."""

from __future__ import annotations

import enum
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from types import FunctionType
from typing import Any, TypeAlias

import numpy as np

from chad.lang.errors import Location
from chad.lang.frozen import frozen
from chad.lang.ir import DType
from chad.lang.python.capture.argument_types import Numeric
from chad.lang.python.capture.captures import is_same
from chad.lang.python.capture.sizes import Place
from chad.lang.python.values.lookups import Lookup
from chad.lang.python.values.state import DTYPES

# A `Slot`, a `Leaf`, an `Applied` or one of the `Given`. Any other object stands for itself.
Expression: TypeAlias = Any


@frozen
class Slot:
    """The result of an earlier step."""

    number: int


@frozen
class Leaf:
    """An argument's array or number, or an outside array that was fetched before the prologue."""

    position: int
    key: Hashable  # names it in every reading, in which its position may differ


class Given(enum.Enum):
    """What each run of a prologue is given, besides the leaves."""

    OBJECTS = "objects"  # the list of the arguments that only CPython can use
    LOOSE_ENDS = "loose_ends"  # see `loose_ends.py`


@frozen
class Applied:
    """A call of a function, in which each part is an expression."""

    function: Expression
    operands: tuple[Expression, ...] = ()
    keywords: tuple[tuple[str, Expression], ...] = ()


def applied(function: Expression, *operands: Expression) -> Applied:
    return Applied(function, operands)


def itself(value: Any) -> Any:
    return value


def own_wording(message: str) -> str:
    """Marks the text of an exception that chad raises, which is not the text that Python has."""
    return message


def snapshot(array: Any) -> Any:
    """Copy an array that is about to change. A later reading finds the copy in the journal."""
    return np.array(array)


class Role(enum.Enum):
    """What a step does to the world, which decides where it may be taken."""

    PURE = "it changes nothing"
    STAGE = "it runs a part of the compiled program"
    COPY = "it makes an object for a later step to change"
    DRAW = "it changes only what the reader never looks at, as a random draw or a `print` does"
    EFFECT = "it may change anything"


@frozen
class Raised:
    """Stands for the result of a step that has raised."""

    error: BaseException


@frozen
class Same:
    """Expects this very object, or an equal constant."""

    value: Any


@frozen
class Again:
    """Expects the object that an earlier step gave."""

    slot: Slot


@frozen
class Kind:
    """Expects an object of this class, with these `facts_of`."""

    kind: type
    facts: object = None


@frozen
class Numbers:
    """Expects a number or an array of this type, which is the program's leaf at `position`."""

    form: Numeric
    position: int


Expected: TypeAlias = Same | Again | Kind | Numbers | None


@dataclass
class Step:
    expression: Applied
    role: Role
    title: str  # what to call it in a message
    location: Location
    expected: Expected = None
    ties: Sequence[tuple[Place, Place]] = ()  # the pairs of sizes that must be equal after it
    is_shown: bool = False  # it is the user's own operation, which `--explain` lists

    @property
    def site(self) -> Lookup:
        """A name for this place in the function, which is the same in every reading."""
        return Lookup(itself, (str(self.location), self.title))


def facts_of(value: Any) -> object:
    """Return what the reader may learn about an object without a look-up, besides its class."""
    if issubclass(type(value), tuple):
        return tuple.__len__(value)
    if type(value) is FunctionType:
        return value.__code__, id(value.__globals__)
    return type(value.error) if type(value) is Raised else None


def form_of(value: Any) -> Numeric | None:
    """Return the type of a number or a plain array that a program can take, and else None."""
    if (kind := type(value)) is float:
        return Numeric("number", DType.F64, weak=True)
    if kind is bool or (kind is int and abs(value) < 1 << 63):
        return Numeric("number", DType.BOOL if kind is bool else DType.I64, weak=True)
    if (kind is np.ndarray or issubclass(kind, np.generic)) and value.dtype in DTYPES:
        sizes = tuple([min(each, 2) for each in value.shape])
        changeable = kind is np.ndarray and not sizes
        kind_name: Any = "array" if sizes else "number"
        return Numeric(kind_name, DTYPES[value.dtype], sizes, changeable=changeable)
    return None


def holds(expected: Expected, value: Any, slots: Sequence[Any]) -> bool:
    """Tell whether a step has given what it expects."""
    match expected:
        case Same():
            return is_same(value, expected.value)
        case Again():
            return value is slots[expected.slot.number]
        case Kind():
            return type(value) is expected.kind and facts_of(value) == expected.facts
        case Numbers():
            return form_of(value) == expected.form
    return type(value) is not Raised


def evaluated(expression: Expression, value_of: Callable[[Any], Any]) -> Any:
    """Compute an expression. `value_of` gives each `Slot`, `Leaf` and `Given`."""
    if type(expression) is Applied:
        function = evaluated(expression.function, value_of)
        operands = [evaluated(each, value_of) for each in expression.operands]
        named = {name: evaluated(each, value_of) for name, each in expression.keywords}
        return function(*operands, **named)
    return value_of(expression) if type(expression) in (Slot, Leaf, Given) else expression


def parts_of(expression: Expression) -> list[Expression]:
    """Return the functions and the operands of an expression, at every depth."""
    if type(expression) is not Applied:
        return [expression]
    inner = (expression.function, *expression.operands, *(it for _, it in expression.keywords))
    return [part for each in inner for part in parts_of(each)]
