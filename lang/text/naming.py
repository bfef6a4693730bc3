"""Hand out distinct names to the variables of a printed program."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from itertools import chain, count

from chad.lang import ir

_INDEX_NAMES = "ijklpqrs"
_ORDINALS = ("second", "third", "fourth")


def other_choices(name: ir.Name, is_next_state: bool) -> list[str]:
    """List what to call a variable if others that are still needed have its name."""
    if name.cotangent_of:
        found = [f"{name.text}_part", *(f"{name.text}_{each}_part" for each in _ORDINALS)]
    else:
        found = [f"{each}_{name.text}" for each in _ORDINALS]
    return [f"next_{name.text}"] * is_next_state + found


class Namer:
    """Hands out variable names that shadow no other name that is still needed."""

    def __init__(self, reserved: Collection[str], fixed: Collection[str]) -> None:
        self._fixed = fixed  # the names in the signature, which may shadow library names
        self._reserved, self._taken = reserved, {*reserved, *fixed}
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

    def fresh(
        self,
        name: ir.Name,
        alternatives: Iterable[str] = (),
        may_shadow: Callable[[str], bool] = lambda _: False,
    ) -> str:
        """Reserve and return a free spelling: the name, an alternative, or `name2` and so on."""
        stem = self._spelling(name)
        gap = "_" if stem[-1].isdigit() else ""
        numbered = (f"{stem}{gap}{number}" for number in count(2 + self._next_number[stem]))
        chosen = next(
            each
            for each in chain([stem], alternatives, numbered)
            if each not in self._taken or (each not in self._reserved and may_shadow(each))
        )
        self._next_number[stem] += chosen[len(stem) :].removeprefix("_").isdigit()
        self._scopes[-1] += [chosen] * (chosen not in self._taken)
        self._taken.add(chosen)
        self._chosen.setdefault(name, chosen)
        return chosen

    def index(self, name: ir.Name | None) -> str:
        """Reserve and return a name for a loop index: its own, or else `i`, `j` and so on."""
        return self.fresh(
            ir.Name(name.text if name else "i"), () if name and len(name.text) > 1 else _INDEX_NAMES
        )


class Lifetimes:
    """Tells when the printed text has mentioned a name for the last time.

    Time is counted in statements, in the order in which they are printed.
    """

    def __init__(self, body: ir.Block) -> None:
        self._spans: dict[ir.Statement, tuple[int, int]] = {}
        self._last: dict[ir.Atom, float] = {}
        self._needed: dict[str, float] = {}
        self._clock = count()
        self._read(body)

    def _read(self, block: ir.Block) -> None:
        for statement in block.statements:
            op, start = statement.op, next(self._clock)
            for inner in ir.blocks(op):
                self._read(inner)
            self._spans[statement] = (start, end := next(self._clock))
            starts = op.starts if isinstance(op, ir.Loop) else ()
            for each in ir.operands(op):
                is_start = each in starts and each is not getattr(op, "bound", None)
                self._last[each] = max(self._last.get(each, 0), start if is_start else end)
        self._last.update(dict.fromkeys(block.results, next(self._clock)))

    def start(self, statement: ir.Statement) -> int:
        return self._spans[statement][0]

    def end(self, statement: ir.Statement) -> int:
        return self._spans[statement][1]

    def note(self, variable: ir.Atom, names: Iterable[str]) -> None:
        """Note that these names are written wherever the variable is used."""
        # An integer may be a size, which is written where no statement uses it.
        is_size = variable.dtype is ir.I64 and not variable.shape
        until = math.inf if is_size else self._last.get(variable, 0)
        for each in names:
            self._needed[each] = max(self._needed.get(each, 0), until)

    def claim(self, name: str, variable: ir.Var, time: int) -> None:
        """Note that a variable has been given a name at this time."""
        self._needed[name] = max(self._needed.get(name, 0), time + 1)
        self.note(variable, [name])

    def is_over(self, name: str, time: int) -> bool:
        return self._needed.get(name, math.inf) <= time
