"""Hand out distinct names to the variables of a printed program."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from itertools import chain, count

from chad.lang import ir

_INDEX_NAMES = "ijklpqrs"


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
