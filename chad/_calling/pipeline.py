"""The path from a definition to something that runs or prints: the passes, in order."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral
from typing import TYPE_CHECKING, Any, TypeAlias

from chad._autodiff.cotangents import SETTINGS, Setting
from chad._autodiff.derivations import Derivation
from chad._autodiff.nesting import expanded, without_rules
from chad.interp.native import availability
from chad.interp.numpy.backend import TARGET
from chad.interp.reference import Reference
from chad.interp.vector.plans import Planner
from chad.lang import ir, machine
from chad.lang.ad import frontend, syntax
from chad.lang.ad.modules import Module
from chad.lang.arrays import types
from chad.lang.arrays.types import Program
from chad.lang.errors import CompileError, Error, suggestion
from chad.lang.text.program_text import program_text
from chad.simplify.dead_code import remove_dead_code
from chad.simplify.driver import Trace, simplify
from chad.simplify.presentation import present, without_implied_asserts

if TYPE_CHECKING:
    from chad.interp.native.backend import Native

BACKENDS = ("auto", "reference", "numpy", "jax", "native")
DEVICES = ("cpu", "gpu")

Runner = Callable[[Sequence[Any]], list[Any]]
Backend: TypeAlias = "Reference | Planner | Native"


@dataclass(frozen=True)
class Placement:
    """Where the jax back end runs. `shard` has the parameters whose first axis is split."""

    device: str | None = None
    shard: tuple[str | int, ...] = ()
    tf32: bool = False

    def __post_init__(self) -> None:
        if self.device is not None:
            check_choice("device", self.device, DEVICES)

    def backend(self, chosen: str) -> str:
        needs = "a GPU" if self.device == "gpu" else "`shard`" if self.shard else ""
        if needs and chosen not in ("auto", "jax"):
            raise Error(f"{needs} needs the jax back end, not {chosen}")
        return "jax" if needs else chosen

    def place(self, leaves: Sequence[Any], split: Sequence[int]) -> list[Any]:
        from chad.interp.jax.devices import placed

        return placed(leaves, split, self.device)


@dataclass(frozen=True)
class Recipe:
    """What to make of a definition."""

    module: Module | Program  # a program is one that needs no more elaborating
    name: str
    derivations: tuple[Derivation, ...] = ()  # each of the one before
    simplify: bool = True
    inner: Setting = SETTINGS["all"]  # for the derivatives that the program takes itself
    placement: Placement = Placement()

    @property
    def signature(self) -> syntax.Definition | Program:
        """Before any derivation."""
        return (
            self.module if isinstance(self.module, Program) else self.module.definitions[self.name]
        )

    def result_type(self) -> types.Type:
        return (
            self.module.result
            if isinstance(self.module, Program)
            else frontend.result_type(self.module, self.name)
        )

    def program(
        self, real: ir.DType = ir.F64, trace: Trace | None = None, keep_rules: bool = False
    ) -> Program:
        """`trace` sees the function after every pass. `keep_rules` allows for more derivatives."""

        def tidied(stage: str, function: ir.Function) -> ir.Function:
            if trace:
                trace(stage, function)
            return simplify(function, trace=trace) if self.simplify else remove_dead_code(function)

        def settled(program: Program, stage: str, setting: Setting) -> Program:
            function = tidied(stage, program.function)
            return replace(program, function=expanded(function, setting, partial(tidied, "expand")))

        if isinstance(self.module, Program):  # the Python front end leaves abandoned tries behind
            program = replace(self.module, function=remove_dead_code(self.module.function))
        else:
            program = frontend.elaborate(self.module, self.name, real)
        with frontend.deep_recursion(program.location):
            program = settled(program, "elaborate", self.inner)
            for derivation in self.derivations:
                program = settled(derivation.of(program), "derive", derivation.setting)
            if not keep_rules and (bare := without_rules(program.function)) is not program.function:
                program = replace(program, function=tidied("without rules", bare))
        return program

    def any_program(self, trace: Trace | None = None) -> Program:
        """For both meanings of `real`, unless it meets a fixed type and so has only one."""
        if isinstance(self.module, Program):
            return self.program(trace=trace)
        takes_real = frontend.takes_real(self.module.definitions[self.name])
        try:
            return self.program(ir.REAL if takes_real else ir.F64, trace)
        except CompileError:
            return self.program(frontend.default_real(self.module, self.name), trace)

    def as_printed(self) -> Recipe:
        """A gradient is printed as the program that gives `{value, grad}`."""
        if not (self.derivations and self.derivations[-1].is_gradient):
            return self
        printed = replace(self.derivations[-1], kind="record")
        return replace(self, derivations=(*self.derivations[:-1], printed))

    def text(self, trace: Trace | None = None) -> str:
        program = self.as_printed().any_program(trace)
        with frontend.deep_recursion(program.location):
            function = present(program.function, trace) if self.simplify else program.function
            return program_text(replace(program, function=without_implied_asserts(function)))


def check_choice(option: str, choice: str, choices: Sequence[str]) -> None:
    if choice not in choices:
        listed = ", ".join(choices)
        raise Error(
            f"`{option}` must be one of {listed}, not {choice!r}{suggestion(str(choice), choices)}"
        )


def setting(accum: str, checkpoint: bool) -> Setting:
    check_choice("accum", accum, tuple(SETTINGS))
    return replace(SETTINGS[accum], checkpoint=checkpoint)


def check_threads(threads: object, name: str = "`threads`") -> None:
    if threads is not None and not (isinstance(threads, Integral) and int(threads) > 0):
        raise Error(f"{name} must be a whole number above 0, not {threads!r}")


def default_threads() -> int:
    if text := os.environ.get("CHAD_THREADS", "").strip():
        check_threads(int(text) if text.isdecimal() else text, "CHAD_THREADS")
        return int(text)
    return machine.usable_cpus()


def situation_of(backend: str, leaves: Sequence[Any], placement: Placement) -> Any:
    """What a back end's runner is made for, besides its program."""
    if backend != "jax":
        return None
    from chad.interp.jax.backend import Situation

    return Situation.of(leaves, placement.tf32)


def runner(
    function: ir.Function, backend: str, threads: int | None = None, situation: Any = None
) -> Backend:
    if backend == "native":
        availability.require_native()
        from chad.interp.native.backend import Native  # LLVM is slow to import

        return Native(function, int(threads or default_threads()))
    if backend == "reference":
        return Reference(function)
    if backend == "jax":
        from chad.interp.jax import backend as jax_backend  # JAX takes most of a second to import

        return Planner(function, jax_backend.target(situation or jax_backend.Situation.of(())))
    return Planner(function, TARGET)
