"""Where the reverse pass keeps the cotangents that it has not finished yet.

A scalar's cotangent is a list of terms. An array's is a list of dense terms, or an accumulator
into which reading `a[i]` backwards is one `add`. The settings choose between these:

- `let`: an array has one accumulator for the rest of its scope, which its rows share. Without,
  each use makes a dense cotangent, and these are summed.
- `case`: a branch gets accumulators for the arrays that it reads. Without, it gives back dense
  cotangents for those that have none yet.

A loop always gets accumulators. Only with both is the gradient's cost a constant times the
function's.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from chad._autodiff.checkpoint import THRIFTS, Thrift
from chad.lang import ir
from chad.lang.frozen import frozen
from chad.lang.ir import Atom, Var
from chad.lang.ir.builder import Builder
from chad.lang.ir.replay import Replay


@frozen
class Setting:
    """The options of the reverse pass. `let` and `case` are explained above."""

    let: bool
    case: bool
    checkpoint: bool | None = None  # None leaves it to the budget of memory
    rung: int = 0  # the position in `THRIFTS` that the budget asks for

    @property
    def thrift(self) -> Thrift:
        if self.checkpoint is None:
            return THRIFTS[self.rung]
        if self.checkpoint:
            return replace(THRIFTS[max(self.rung, 1)], splits_inner=True, hurries=False)
        return THRIFTS[0]


SETTINGS = {
    "all": Setting(let=True, case=True),
    "let": Setting(let=True, case=False),
    "case": Setting(let=False, case=True),
    "none": Setting(let=False, case=False),
}


@dataclass
class Frame:
    """The unfinished cotangents of one block of the backward sweep, by primal variable."""

    terms: dict[Var, list[Atom]] = field(default_factory=dict)
    accumulators: dict[Var, Var] = field(default_factory=dict)

    def unfinished(self) -> set[Var]:
        return {*self.terms, *self.accumulators}


class Cotangents:
    def __init__(self, primal: Replay, setting: Setting, active: set[Atom]) -> None:
        self.builder: Builder = primal.builder
        self.primal = primal
        self.setting = setting
        self.active = active
        self.rows: dict[Var, ir.Index] = {}
        self._frames = [Frame()]

    @contextmanager
    def within(self, frame: Frame) -> Iterator[None]:
        self._frames.append(frame)
        yield
        self._frames.pop()

    def _owner(self, variable: Atom, path: Sequence[Atom]) -> tuple[Atom, Sequence[Atom]]:
        while self.setting.let and isinstance(variable, Var) and (row := self.rows.get(variable)):
            variable, path = row.array, (*self.primal.each(row.indices), *path)
        return variable, path

    def _accumulator(self, variable: Var) -> Var | None:
        found = (frame.accumulators.get(variable) for frame in reversed(self._frames))
        return next(filter(None, found), None)

    def add(self, variable: Atom, term: Atom, path: Sequence[Atom] = ()) -> None:
        """Emit or record `d_variable[path] += term`."""
        variable, path = self._owner(variable, path)
        if (
            not isinstance(variable, Var)
            or variable not in self.active
            or self.builder.is_zero(term)
        ):
            return
        if accumulator := self._accumulator(variable):
            self.builder.add(accumulator, path, term)
        elif path:
            with self.accumulating([variable]):
                self.add(variable, term, path)
        else:
            self._frames[-1].terms.setdefault(variable, []).append(term)

    @contextmanager
    def accumulating(self, variables: Iterable[Var]) -> Iterator[None]:
        """Make sure that the active arrays among these have accumulators for a while."""
        frame, builder = self._frames[-1], self.builder
        owners = ir.variables(self._owner(each, ())[0] for each in variables if each.shape)
        opened = [
            each
            for each in ir.in_order(owners)
            if each in self.active and not self._accumulator(each)
        ]
        for variable in opened:
            start = self._sum(frame.terms.pop(variable, [])) if self.setting.let else None
            accumulator = builder.open(start or self.zeros(variable))
            frame.accumulators[variable] = accumulator
            ir.adopt_name(accumulator, cotangent_name(variable))
        yield
        for variable in () if self.setting.let else opened:
            frame.terms.setdefault(variable, []).append(
                builder.close(frame.accumulators.pop(variable))
            )

    def finish(self, variable: Var) -> Atom | None:
        """Return all that this block has added to a variable's cotangent, or None for zero."""
        frame = self._frames[-1]
        terms = frame.terms.pop(variable, [])
        if accumulator := frame.accumulators.pop(variable, None):
            terms.append(self.builder.close(accumulator))
        total = self._sum(terms)
        if total:
            ir.adopt_name(total, cotangent_name(variable))
        return total

    def dense(self, variable: Var) -> Atom:
        return self.finish(variable) or self.zeros(variable)

    def zeros(self, variable: Var) -> Atom:
        return self.builder.zeros(self.primal(variable).shape, variable.dtype)

    def _sum(self, terms: list[Atom]) -> Atom | None:
        builder = self.builder
        if len(terms) < 2:
            return terms[0] if terms else None
        return builder.array(
            terms[0].shape,
            lambda at: builder.fold("add_terms", (builder.index(each, at) for each in terms)),
        )


def cotangent_name(variable: Var) -> ir.Name | None:
    name = variable.name
    subject = f"d_{name.subject}" if name and name.subject else ""
    return ir.Name(f"d_{name.text}", cotangent_of=name, subject=subject) if name else None
