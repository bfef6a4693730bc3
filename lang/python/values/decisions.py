"""The decisions that make the reader start again, and read one place in another way.

The reader first tries the fastest and most general way to read everything. Where that turns out not
to work, it takes one of these decisions, throws its work away and starts again. Decisions are never
taken back, so this ends. A decision to peel or unroll a loop mostly starts only that loop again.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from typing import NoReturn

from chad.lang.errors import Location
from chad.lang.frozen import frozen

# A place in the program: a node of the syntax tree, with the chain of calls that led to it.
Site = Hashable


class Decision:
    """The base class of the records below."""


@frozen
class Unroll(Decision):
    """Write out every step of a loop, since its body needs to know its index."""

    loop: Site


@frozen
class PeelForKind(Decision):
    """Write out a loop's first step, in which a variable such as `total = 0` becomes an array."""

    loop: Site


@frozen
class PeelForSize(Decision):
    """Write out a loop's first step, which computes the size of an array that the loop carries."""

    loop: Site


@frozen
class Carry(Decision):
    """Make a variable part of a loop's state, since it is read after the step that assigns it."""

    loop: Site
    cell_key: Hashable


@frozen
class IterateLazily(Decision):
    """Make a generator's items one at a time, since making one has an effect or can fail."""

    loop: Site


@frozen
class StackList(Decision):
    """Store a list of numbers as an array, since it is assigned to at a computed index."""

    cell_key: Hashable  # the place that makes the list


@frozen
class StackTerms(Decision):
    """Collect the terms of a `sum` before adding them, since they are arrays."""

    terms: Site


@frozen
class MakeArray(Decision):
    """Read a value as an array, and not as a number. See Note [Arrays with no axes]."""

    origin: Site


@frozen
class AssertBounds(Decision):
    """Give a subscript an assert of its own, since its value is unused. See `unused_values.py`."""

    location: Location


@frozen
class FixSize(Decision):
    """Take the length of an input's axis as a constant, and compile again for any other."""

    leaf: int
    axis: int | None


@frozen
class FixInteger(Decision):
    """Take an integer argument as a constant, and compile again for any other value."""

    leaf: int


@frozen
class KeepOrder(Decision):
    """Make each look-up a step of the prologue, since the function changes what is outside it."""


@frozen
class RunWhole(Decision):
    """Make a call in CPython, and do not read it. See Note [Host values]."""

    call: Site


@frozen
class Follow(Decision):
    """Read only the side of a branch that this call takes, since the two cannot be merged."""

    branch: Site


@frozen
class Postpone(Decision):
    """Report a refusal inside a branch only in a call that takes that branch."""

    location: Location | None


@frozen
class Catch(Decision):
    """Test whether a statement in a `try` would fail, and go to its handler if so."""

    statement: Site


@frozen
class CatchInPrologue(Decision):
    """Leave a statement's checks to the prologue, since its handler needs the exact state."""

    statement: Site


@frozen
class DecideCheck(Decision):
    """Test a check in the prologue, since it has failed. See Note [Checks in the prologue]."""

    location: str


class RestartError(Exception):
    """The function must be read again, since a decision has been taken."""


class OverBudgetError(Exception):
    """A side of a branch is too large to be worth reading, unless this call takes it."""

    def __init__(self, follow: Follow) -> None:
        self.follow = follow


class Decisions(set[Decision]):
    """The decisions that have been taken for one function so far."""

    def take(self, decision: Decision) -> NoReturn:
        """Record a new decision, and start reading again."""
        self.take_all([decision])

    def take_all(self, decisions: Iterable[Decision]) -> NoReturn:
        new = set(decisions) - self
        assert new, "the reader would start again for ever"
        self.update(new)
        raise RestartError
