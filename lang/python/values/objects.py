"""The values that Python expressions have while a function is read.

A value that is known while compiling is the live Python object itself: a number, a string, a module
or a function. A tuple is a Python tuple of values. Every other value is an instance of one of the
subclasses of `Symbolic` below. Whatever can be changed, be it a variable, an array or a list, keeps
its contents in a `Cell`, so that the reader can undo and merge changes (see `store.py`).
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from types import GeneratorType
from typing import TypeAlias, TypeGuard

from chad.lang import ir
from chad.lang.arrays.values import Shape
from chad.lang.errors import CompileError
from chad.lang.frozen import frozen
from chad.lang.ir import Atom
from chad.lang.ir.builder import Builder
from chad.lang.ir.caching import record
from chad.lang.python.values.decisions import Decision

# A value of the program that is read: a live Python object, or a `Symbolic`. The type checker
# allows nothing on one until a test has shown its class.
Object: TypeAlias = object

SERIALS = itertools.count()  # orders cells and regions by when they were made


class Symbolic:
    """A value that stands for a Python object that does not exist while the function is read."""


@frozen
class Doubt:
    """The condition that every element of `atom` is one of `values`. See Note [Doubts]."""

    atom: Atom
    values: frozenset[int] | None  # None stands for all the integers


Doubts = frozenset[Doubt]


@record
class Number(Symbolic):
    """A scalar that is computed at run time."""

    atom: Atom
    weak: bool = False  # it is Python's own, and so takes the dtype of a NumPy value that it meets
    doubts: Doubts = frozenset()  # see Note [Doubts]
    origins: frozenset[Hashable] = frozenset()  # see Note [Arrays with no axes]
    is_bool_on_some_paths: bool = False  # it is NumPy's bool after one branch, but not the other


def number(atom: Atom, weak: bool = True) -> Object:
    """Return the value for a scalar of the IR. A constant that is `weak` is a Python number."""
    return atom.value if weak and isinstance(atom, ir.Const) else Number(atom, weak)


@dataclass(eq=False)
class Cell:
    """One piece of memory that the program can change. Read and write it through the `Store`."""

    content: Object
    key: Hashable = None  # names the cell, and is the same each time that the function is read
    locked: str = ""  # if it may not be written, the error message that says why
    needs_order: bool = False  # it is from outside, so a write takes the decision `KeepOrder`
    # The cells that may be the same memory, with what they held when this one was made.
    links: dict[Cell, Object] = field(default_factory=dict)
    # Cells that come out of one branch or loop together have one family. They share no memory
    # unless they are linked to each other.
    family: object = field(default_factory=object)
    widens: bool = False  # its dtype can grow, as that of a list of integers does with a float
    last: Cell | None = None  # holds a list's last item, which can be read while the list grows
    defined_in: object = None  # the loop whose present iteration has overwritten it
    doubts: Doubts = frozenset()  # those of an array; see Note [Doubts]
    serial: int = field(default_factory=SERIALS.__next__)
    order: str = ""  # "C" or "F", if we know how NumPy would lay the array out in memory
    title: ir.Name | None = None  # what printed programs call its successive contents


@record
class Axis:
    """The index into one axis of a view's memory: `start`, plus `step` times the view's `own`."""

    start: Atom
    own: int | None = None  # the axis of the view that moves along this one, if any does
    step: Atom = ir.ONE


@frozen(eq=False)
class Array(Symbolic):
    """A view of a cell that holds an array of the IR.

    Nested lists of numbers are stored in this way too. Then the first `lists` axes are Python
    lists, and if all of them are, the numbers may be `weak`.
    """

    cell: Cell
    shape: Shape
    axes: tuple[Axis, ...]  # one for each axis of the cell's array
    lists: int = 0
    weak: bool = False
    read_only: bool = False  # as the result of `np.broadcast_to` is

    def locate(self, builder: Builder, at: Sequence[Atom]) -> list[Atom]:
        """Convert indices of the view to indices of the cell's array."""
        return [
            each.start
            if each.own is None
            else builder.apply(
                "add", each.start, builder.apply("multiply", each.step, at[each.own])
            )
            for each in self.axes
        ]


@functools.cache
def whole_axes(rank: int) -> tuple[Axis, ...]:
    """Return the axes of a view that shows all of its array, in order."""
    return tuple(Axis(ir.ZERO, own) for own in range(rank))


@frozen(eq=False)
class Rows(Symbolic):
    """A sequence whose length is not known while compiling, such as `range(n)`."""

    length: Atom
    item: Callable[[Atom], Object]  # emits the item at an index
    array: Array | None = None  # the array that these are the rows of, if any


Items: TypeAlias = tuple[Object, ...] | Rows


def as_items(content: Object) -> Items:
    """Return the content of a list's cell, with its type."""
    assert isinstance(content, tuple | Rows)
    return content


def as_atom(content: Object) -> Atom:
    """Return the content of an array's cell or of a flag, with its type."""
    assert isinstance(content, ir.Var | ir.Const)
    return content


@frozen(eq=False)
class LazyItems:
    """The items of an iterator. Python finds them only as they are needed, and so do we."""

    items: Callable[[], Items]
    repeatable: bool = True  # a second call of `items` gives the later ones as Python would
    # Only a generator has this. It visits each item as it is made, until one of the flags is set.
    each: Callable[[Callable[[Object], object], list[Cell]], None] | None = None


@frozen(eq=False)
class Box(Symbolic):
    """A container that can be changed. Its subclass says what the cell holds."""

    kind: type  # its class in Python
    cell: Cell
    subclass: type | None = None  # of a list or a dict, such as `OrderedDict`, for `isinstance`


class ListBox(Box):
    """A list. Its cell holds `Items`."""


class DictBox(Box):
    """A dict. Its cell holds a dict from constant keys to values."""


class Instance(Box):
    """An instance of a user's class, such as a dataclass. Its cell holds a dict of attributes."""


# An instance of a subclass of `float`, `list` or `dict` has its plain value in this attribute.
WRAPPED = "(wrapped)"


class IteratorBox(Box):
    """A generator, or an iterator such as `zip` gives. Its cell holds `LazyItems`, until used."""


class DictViewBox(Box):
    """What `.keys()`, `.values()` or `.items()` gives. Its cell holds `LazyItems`."""


BOXES: dict[type, type[Box]] = {
    list: ListBox,
    dict: DictBox,
    GeneratorType: IteratorBox,
    **{type(view({})): DictViewBox for view in (dict.keys, dict.values, dict.items)},
}


@frozen(eq=False)
class Deferred(Symbolic):
    """A pure call that CPython makes only if a step needs its result, as for most f-strings."""

    function: Object
    operands: tuple[Object, ...]
    keywords: tuple[tuple[str, Object], ...] = ()


@frozen(eq=False)
class Builtin(Symbolic):
    """A function that runs while the program is read, such as the model of `np.sum`."""

    name: str
    call: Callable[..., Object]  # takes the `ReaderState` first
    parameters: tuple[str, ...] = ()
    # If it is a bound method: the function, and the value that it takes first.
    method: Object = None
    owner: Object = None
    stands_for: Deferred | None = None  # what gives the real function, if anything does


@frozen(eq=False)
class Conditional(Symbolic):
    """A value that exists on some paths only. On the others it is None, or is not assigned."""

    value: Object
    present: Atom  # whether it exists
    unbound: bool  # where it does not, the variable is not assigned


class Unbound(Symbolic):
    """The content of a variable that has not been assigned."""


UNBOUND = Unbound()


def is_optional(item: Object) -> bool:
    """Tell whether an item of a list was appended on some paths only."""
    return item is UNBOUND or is_conditional_item(item)


def is_conditional_item(item: Object) -> TypeGuard[Conditional]:
    return isinstance(item, Conditional) and item.unbound


@frozen(eq=False)
class Poison(Symbolic):
    """A placeholder for contents that the reader does not have. It is harmless until read.

    A read takes the `decision` if there is one, and else raises `error` with the `message`.
    """

    message: str = ""
    decision: Decision | None = None
    by: object = None  # the family of the aliases whose changes have made the contents unknown
    error: type[CompileError] = CompileError
    stand_in: Callable[[], Object] | None = None  # see Note [Surveys]


class DeadEndError(CompileError):
    """Python would raise here. Inside a branch that becomes a check, and elsewhere a refusal."""

    exception: Object = None  # the value that a handler gets, if more than its class is known


class NoneGivenError(DeadEndError):
    """None is where a value is needed. NumPy may take it there, as a NaN or an object."""


class UnsupportedError(CompileError):
    """No other way of reading would help. Inside a branch this becomes a check too."""


class ComplexOperandError(UnsupportedError):
    """A model for real operands has met a complex one. See Note [Complex numbers]."""


class LayoutError(CompileError):
    """The result depends on an array's layout. CPython cannot help, since it would get another."""


class ChangesKindError(CompileError):
    """A variable changes its kind or its number of axes from one step of a loop to the next."""
