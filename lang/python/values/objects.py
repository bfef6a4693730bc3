"""What Python expressions evaluate to while a function is read.

A value that is known while compiling is itself: a number, a string, a module, a function. A tuple
is a tuple of values. All that can be changed, a variable too, keeps its contents in a `Cell`.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any

from chad.lang import ir
from chad.lang.arrays.values import Shape
from chad.lang.errors import CompileError
from chad.lang.ir import Atom
from chad.lang.ir.builder import Builder

Object = Any
SERIALS = itertools.count()


@dataclass(frozen=True)
class Doubt:
    """The condition that every element is one of `values`, or with None that each is whole."""

    atom: Atom
    values: frozenset[int] | None


Doubts = frozenset[Doubt]


@dataclass(frozen=True)
class Number:
    """A `weak` one is Python's own, and takes the type of a NumPy value that it meets."""

    atom: Atom
    weak: bool = False
    doubts: Doubts = frozenset()  # see Note [Doubts]
    origins: frozenset[Hashable] = frozenset()  # see Note [Arrays with no axes]
    is_bool_on_some_paths: bool = False  # NumPy's, where on other paths it has another type


def number(atom: Atom, weak: bool = True) -> Object:
    return atom.value if weak and isinstance(atom, ir.Const) else Number(atom, weak)


@dataclass(eq=False)
class Cell:
    content: Object
    key: Hashable = None  # the same each time that the function is read
    locked: str = ""  # why it may not be written
    # The cells that may be the same memory, with what they held when this one was made.
    links: dict[Cell, Object] = field(default_factory=dict)
    widens: bool = False  # as a list of integers does when it is given a float
    last: Cell | None = None  # of a list: its last item, which can be read while it grows
    defined_in: object = None  # the loop whose present iteration has overwritten it
    doubts: Doubts = frozenset()  # of an array; see Note [Doubts]
    serial: int = field(default_factory=SERIALS.__next__)


@dataclass(frozen=True)
class Axis:
    """Where a view lies along one axis of its memory: at `start`, plus `step` times its `own`."""

    start: Atom
    own: int | None = None
    step: Atom = ir.ONE


@dataclass(frozen=True, eq=False)
class Array:
    """A view of a cell that holds an array of the IR.

    Its first `lists` axes are Python lists, and if all are, its numbers may be `weak`.
    """

    cell: Cell
    shape: Shape
    axes: tuple[Axis, ...]
    lists: int = 0
    weak: bool = False
    read_only: bool = False  # as the result of `np.broadcast_to` is

    def locate(self, builder: Builder, at: Sequence[Atom]) -> list[Atom]:
        return [
            each.start
            if each.own is None
            else builder.apply(
                "add", each.start, builder.apply("multiply", each.step, at[each.own])
            )
            for each in self.axes
        ]


def whole_axes(rank: int) -> tuple[Axis, ...]:
    return tuple(Axis(ir.ZERO, own) for own in range(rank))


@dataclass(frozen=True, eq=False)
class Box:
    """A list, a dict or a dataclass. It holds a tuple or a dict of values, or else `Rows`."""

    kind: type
    cell: Cell
    subclass: type | None = None  # of a list or a dict, such as `OrderedDict`, for `isinstance`


@dataclass(frozen=True, eq=False)
class Lookalike:
    """An input such as a pandas Series, which can give an array but has a meaning of its own."""

    kind: type
    array: Object


@dataclass(frozen=True, eq=False)
class Rows:
    """Items whose number is not known while compiling."""

    length: Atom
    item: Callable[[Atom], Object]
    array: Array | None = None  # that they are the rows of


class Iterator:
    """The kind of box that a generator or a `zip` is. It holds a `Source`, and is read once."""


class DictView:
    """The kind of box that `.keys()` and its kin give. It holds a `Source`."""


@dataclass(frozen=True, eq=False)
class Source:
    """Python finds items only as they are needed, so we find them where they are used."""

    items: Callable[[], tuple[Object, ...] | Rows]
    repeatable: bool = True  # to ask again gives the later items as Python would find them
    # Of a generator: runs its loops, and visits each item as it is made, until a flag is set.
    each: Callable[[Callable[[Object], object], list[Cell]], None] | None = None


@dataclass(frozen=True, eq=False)
class Builtin:
    name: str
    call: Callable[..., Object]  # takes the `ReaderState` first
    parameters: tuple[str, ...] = ()
    # If it is a bound method: the function, and the value that it takes first.
    method: Object = None
    owner: Object = None


@dataclass(frozen=True, eq=False)
class Partial:
    """A value that is there only if `present`. Else it is None, or `unbound`."""

    value: Object
    present: Atom
    unbound: bool


class Unbound:
    pass


UNBOUND = Unbound()


def is_optional(item: Object) -> bool:
    """Whether an item of a list is there on some paths only."""
    return item is UNBOUND or (isinstance(item, Partial) and item.unbound)


@dataclass(frozen=True, eq=False)
class Poison:
    """Contents that we do not have. To read them is refused, or else makes that `choice`."""

    message: str = ""
    choice: Hashable = None
    by: Cell | None = None


class RestartError(Exception):
    """The function must be read again, since a choice has been added."""


class DeadEndError(CompileError):
    """Python would raise here. Under a branch that is a check, and elsewhere a refusal."""
