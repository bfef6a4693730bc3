"""The path from a definition to something that runs or prints: the passes, in order."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from chad._cotangents import SETTINGS
from chad._gradient import gradient
from chad.interp import numpy_backend
from chad.interp.plans import Planner
from chad.interp.reference import Reference
from chad.lang import frontend, ir
from chad.lang.errors import CompileError, Error, suggestion
from chad.lang.modules import Module
from chad.lang.program_text import program_text
from chad.lang.types import Program
from chad.simplify.dead_code import remove_dead_code
from chad.simplify.driver import Trace, simplify
from chad.simplify.presentation import present, without_implied_asserts

BACKENDS = ("auto", "reference", "numpy", "jax")

Runner = Callable[[Sequence[Any]], list[Any]]


@dataclass(frozen=True)
class Recipe:
    """What to make of a definition."""

    module: Module
    name: str
    wrt: tuple[str, ...] | None = None  # None for the function itself
    seeded: bool = False  # whether the gradient takes the result's cotangent
    accum: str = "all"
    simplify: bool = True

    def __post_init__(self) -> None:
        check_choice("accum", self.accum, tuple(SETTINGS))

    def program(self, real: ir.DType = ir.F64, trace: Trace | None = None) -> Program:
        """`trace` sees the function after every pass."""

        def tidied(program: Program, stage: str) -> Program:
            if trace:
                trace(stage, program.function)
            function = (
                simplify(program.function, trace=trace)
                if self.simplify
                else remove_dead_code(program.function)
            )
            return replace(program, function=function)

        program = frontend.elaborate(self.module, self.name, real)
        with frontend.deep_recursion(program.location):
            program = tidied(program, "elaborate")
            if self.wrt is not None:
                program = tidied(gradient(program, self.wrt, self.accum, self.seeded), "reverse")
        return program

    def text(self, trace: Trace | None = None) -> str:
        try:
            program = self.program(
                ir.REAL if frontend.takes_real(self.module.definitions[self.name]) else ir.F64,
                trace,
            )
        except CompileError:  # it mixes `real` with a fixed type, and so has only one reading
            program = self.program(frontend.only_real(self.module, self.name), trace)
        with frontend.deep_recursion(program.location):
            function = present(program.function, trace) if self.simplify else program.function
            return program_text(replace(program, function=without_implied_asserts(function)))


def check_choice(option: str, choice: str, choices: Sequence[str]) -> None:
    if choice not in choices:
        listed = ", ".join(choices)
        raise Error(
            f"`{option}` must be one of {listed}, not {choice!r}{suggestion(str(choice), choices)}"
        )


def runner(function: ir.Function, backend: str) -> Reference | Planner:
    if backend == "reference":
        return Reference(function)
    if backend == "jax":
        from chad.interp import jax_backend  # JAX takes most of a second to import

        return Planner(function, jax_backend.target())
    return Planner(function, numpy_backend.TARGET)
