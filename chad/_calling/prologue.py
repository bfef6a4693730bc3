"""Run the prologue of a reading, which gives the program the rest of its leaves.

Note [Host values] explains prologues. A warm call runs one as straight-line Python, like this:

    s0 = c0(objects, 0)                      # the argument `table`
    if not (type(s0) is c1): return locals()
    s1 = c2(s0, c3)                          # `table["x"]`
    ...

Every value and every name of the user's is a constant `c`, and never part of the text.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from types import FunctionType
from typing import Any

import numpy as np

from chad._calling.flat import program_of
from chad._calling.options import RunOptions
from chad._calling.pipeline import Recipe
from chad._calling.program_function import flat_function
from chad.lang import ir
from chad.lang.errors import NOWHERE, CompileError
from chad.lang.ir.fingerprint import fingerprint
from chad.lang.python.capture.sizes import FIXED, Place, size_at
from chad.lang.python.host.journal import Journal, Run, Stage
from chad.lang.python.host.loose_ends import LooseEnds, WithheldError
from chad.lang.python.host.steps import (
    Again,
    Applied,
    Expression,
    Given,
    Kind,
    Leaf,
    Numbers,
    Raised,
    Same,
    Slot,
    Step,
    holds,
    parts_of,
)

_STAGES_KEPT = 1024
_PATIENCE = 30  # a stage runs at each attempt to read a function, and most are then thrown away


class DivergedError(Exception):
    """A step has given what its reading does not expect. The `journal` has the steps so far."""

    def __init__(self, journal: Journal) -> None:
        self.journal = journal


class StageCompiler:
    """Compiles the stages of one function. Its many readings have most of them in common."""

    def __init__(self, options: RunOptions) -> None:
        backend = "auto" if options.backend in ("jax", "native") else options.backend
        self._options = replace(options, backend=backend, device=None, shard=(), patience=_PATIENCE)
        self._stages: dict[object, Stage] = {}

    def __call__(self, function: ir.Function) -> Stage:
        code = fingerprint(function)
        key = (code.text, *code.locations, *code.raises, *code.rules)
        if key not in self._stages:
            if len(self._stages) >= _STAGES_KEPT:
                self._stages.clear()
            program = program_of("stage", (*code.locations, NOWHERE)[1], function)
            self._stages[key] = flat_function(Recipe(program, "stage", (), self._options), list)
        return self._stages[key]


def replayed(steps: Sequence[Step], journal: Journal, leaves: list[Any]) -> tuple[Step, Any] | None:
    """Take the steps that the journal lacks. Return the first that is not as expected, if any."""
    run = Run(journal, leaves)
    for step in steps:
        entry = run.take(step)
        if entry.is_doubtful or not holds(step.expected, entry.value, run.slots):
            return step, entry.value
        if isinstance(step.expected, Numbers):
            leaves[step.expected.position] = entry.value
        if any(size_at(leaves, a) != size_at(leaves, b) for a, b in step.ties):
            return step, entry.value
    return None


class Prologue:
    """The steps of one reading as a Python function, which is written at its first use."""

    def __init__(self, steps: Sequence[Step], compiled: StageCompiler) -> None:
        self._steps, self._compiled = steps, compiled
        parts = (part for each in steps for part in parts_of(each.expression))
        self._has_loose_ends = any(each is Given.LOOSE_ENDS for each in parts)

    @functools.cached_property
    def _run(self) -> Callable[..., dict[str, Any] | None]:
        return _Writer().function(self._steps)

    def __call__(self, leaves: list[Any], objects: Sequence[Any]) -> list[Any]:
        """Fill in the leaves that steps give, or raise a `DivergedError`."""
        if not self._has_loose_ends:
            if (stopped := self._run(leaves, objects, None)) is None:
                return leaves
            raise self._diverged(stopped, leaves, objects, LooseEnds())
        ends = LooseEnds()
        try:
            stopped = self._run(leaves, objects, ends)
        except BaseException as error:
            ends.tie_up(error)
            raise
        if stopped is not None:
            raise self._diverged(stopped, leaves, objects, ends)
        ends.tie_up()
        if ends.was_used:
            problem = "code in CPython has used a differentiated value that this function stored"
            raise CompileError(problem, self._steps[-1].location)
        return leaves

    def _diverged(
        self, variables: dict[str, Any], leaves: list[Any], objects: Sequence[Any], ends: LooseEnds
    ) -> DivergedError:
        journal = Journal(objects, self._compiled)
        journal.loose_ends, run = ends, Run(journal, leaves)
        for number, step in enumerate(self._steps):
            if f"s{number}" not in variables:
                if "raised" in variables:
                    run.take(step, variables["raised"])
                break
            run.take(step, variables[f"s{number}"])
        return DivergedError(journal)


class _Writer:
    def __init__(self) -> None:
        self._constants: dict[str, Any] = {"Raised": Raised, "FAULTS": (Exception, WithheldError)}
        self._names: dict[int, str] = {}

    def _constant(self, value: object) -> str:
        name = self._names.setdefault(id(value), f"c{len(self._names)}")
        self._constants[name] = value
        return name

    def _expression(self, part: Expression) -> str:
        if (kind := type(part)) is Applied:
            operands = [*map(self._expression, part.operands)]
            named = [f"{self._constant(k)}: {self._expression(v)}" for k, v in part.keywords]
            operands += [f"**{{{', '.join(named)}}}"] * bool(named)
            return f"{self._expression(part.function)}({', '.join(operands)})"
        if kind is Slot:
            return f"s{part.number}"
        if kind is Leaf:
            return f"leaves[{part.position}]"
        return str(part.value) if kind is Given else self._constant(part)

    def _test(self, step: Step, value: str) -> str:
        """Return a quick spelling of `holds`."""
        constant, expected = self._constant, step.expected
        slow = f"{constant(holds)}({constant(expected)}, {value}, ())"
        match expected:
            case Same():
                return f"{value} is {constant(expected.value)} or {slow}"
            case Again():
                return f"{value} is s{expected.slot.number}"
            case Kind() if not issubclass(expected.kind, (tuple, FunctionType, Raised)):
                return f"type({value}) is {constant(expected.kind)}"
            case Numbers(form=form) if form.sizes:
                sizes = (
                    f"shape[{k}] {'>=' if n > 1 else '=='} {n}" for k, n in enumerate(form.sizes)
                )
                return (
                    f"type({value}) is {constant(np.ndarray)}"
                    f" and {value}.dtype == {constant(form.dtype.numpy)}"
                    f" and len(shape := {value}.shape) == {len(form.sizes)}"
                    f" and {' and '.join(sizes)}"
                )
            case Numbers(form=form) if form.dtype.is_float and not form.changeable:
                return f"type({value}) is {constant(float if form.weak else form.dtype.numpy.type)}"
        return "True" if expected is None else slow

    def _lines(self, step: Step, value: str) -> list[str]:
        lines = [f"{value} = {self._expression(step.expression)}"]
        if isinstance(step.expected, Kind) and step.expected.kind is Raised:
            lines = [f"try: {lines[0]}", f"except Exception as error: {value} = Raised(error)"]
        lines.append(f"if not ({self._test(step, value)}): return locals()")
        if isinstance(step.expected, Numbers):
            lines.append(f"leaves[{step.expected.position}] = {value}")
        return lines + [f"if {_size(a)} != {_size(b)}: return locals()" for a, b in step.ties]

    def function(self, steps: Sequence[Step]) -> Callable[..., dict[str, Any] | None]:
        lines = [line for k, step in enumerate(steps) for line in self._lines(step, f"s{k}")]
        exec(compile(_TEXT.format("\n        ".join(lines)), "<prologue>", "exec"), self._constants)
        made: Callable[..., dict[str, Any] | None] = self._constants["prologue"]
        return made


_TEXT = """
def prologue(leaves, objects, loose_ends):
    try:
        {}
    except FAULTS as error:
        raised = Raised(error)
        return locals()
"""


def _size(place: Place) -> str:
    position, axis = place
    if position == FIXED:
        return str(axis or 0)
    return f"leaves[{position}]" + ("" if axis is None else f".shape[{axis}]")
