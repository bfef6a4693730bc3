"""The path from a definition to something that runs or prints: the passes, in order."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, TypeAlias

from chad._autodiff.cotangents import SETTINGS, Setting
from chad._autodiff.derivations import Derivation
from chad._autodiff.nesting import expanded, without_rules
from chad._calling.options import RunOptions, default_threads
from chad.interp.native import availability
from chad.interp.numpy.backend import TARGET
from chad.interp.reference import Reference
from chad.interp.vector.plans import Planner
from chad.lang import ir, progress
from chad.lang.ad import frontend, syntax
from chad.lang.ad.modules import Module
from chad.lang.arrays import types
from chad.lang.arrays.types import Program
from chad.lang.compiling import COLLECTION_THRESHOLD, compiling
from chad.lang.errors import CompileError
from chad.lang.frozen import frozen
from chad.lang.text.program_text import program_text
from chad.simplify.dead_code import remove_dead_code
from chad.simplify.driver import Trace, simplify
from chad.simplify.presentation import present, without_implied_asserts

if TYPE_CHECKING:
    from chad.interp.native.backend import Native

Runner = Callable[[Sequence[Any]], list[Any]]
Backend: TypeAlias = "Reference | Planner | Native"


@frozen
class Recipe:
    """A function, the derivatives to take of it, and the options to compile the result with."""

    module: Module | Program  # the module that has the `def`, or a program that is elaborated
    name: str
    derivations: tuple[Derivation, ...] = ()  # each is taken of the one before
    options: RunOptions = RunOptions()
    inner: Setting = SETTINGS["all"]  # for the derivatives that the program takes itself
    rung: int = 0  # of all its reverse passes; see Note [Budgets] in `thrift.py`

    @property
    def signature(self) -> syntax.Definition | Program:
        """The function as it is declared, before any derivative is taken."""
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
        """Run the passes, with `real` as the type of that name, and return the simplified program.

        `trace` sees the function after every pass. `keep_rules` keeps the program's custom
        derivative rules, so that it can be differentiated again.
        """

        def tidied(stage: str, function: ir.Function) -> ir.Function:
            if trace:
                trace(stage, function)
            return (
                simplify(function, trace=trace)
                if self.options.simplify
                else remove_dead_code(function)
            )

        reverses: list[Setting] = []

        def settled(program: Program, stage: str, setting: Setting) -> Program:
            function, setting = tidied(stage, program.function), replace(setting, rung=self.rung)
            reverses.extend([setting] * _has_reverse_derivative(function))
            return replace(program, function=expanded(function, setting, partial(tidied, "expand")))

        doing = progress.stage("making the program of")
        with compiling(self.signature.location), progress.about(self.name), doing:
            if isinstance(self.module, Program):  # the reader leaves abandoned tries behind
                program = replace(self.module, function=remove_dead_code(self.module.function))
            else:
                program = frontend.elaborate(self.module, self.name, real)
            program = settled(program, "elaborate", self.inner)
            has_tapes = program.has_tapes
            for derivation in self.derivations:
                setting = replace(derivation.setting, rung=self.rung)
                reverses += [setting] * derivation.is_gradient
                derived = replace(derivation, setting=setting).of(program)
                program = settled(derived, "derive", setting)
            has_tapes |= any(each.checkpoint is not False for each in reverses)
            program = replace(program, has_tapes=has_tapes)
            if not keep_rules and (bare := without_rules(program.function)) is not program.function:
                program = replace(program, function=tidied("without rules", bare))
        return program

    def any_program(self, trace: Trace | None = None) -> Program:
        """Return a program for both meanings of `real`, or for the only one that type-checks."""
        if isinstance(self.module, Program):
            return self.program(trace=trace)
        takes_real = frontend.takes_real(self.module.definitions[self.name])
        try:
            return self.program(ir.REAL if takes_real else ir.F64, trace)
        except CompileError:
            return self.program(frontend.default_real(self.module, self.name), trace)

    def as_printed(self) -> Recipe:
        """Return the recipe to print. A gradient is printed to give the record `{value, grad}`."""
        if not (self.derivations and self.derivations[-1].is_gradient):
            return self
        printed = replace(self.derivations[-1], as_record=True)
        return replace(self, derivations=(*self.derivations[:-1], printed))

    def _printed_from(self, compiled: Program) -> Program | None:
        """Return the program to print, if it differs from the one that runs only in its type."""
        signature, last = self.signature, self.derivations[-1] if self.derivations else None
        if isinstance(signature, syntax.Definition) and frontend.takes_real(signature):
            return None
        return last.with_record(compiled) if last and last.is_gradient else compiled

    def text(self, trace: Trace | None = None, compiled: Program | None = None) -> str:
        """Return the program as one self-contained .ad `def`.

        `compiled` is what `program()` has given, if it has been called. That may save calling it.
        """
        program = (compiled and self._printed_from(compiled)) or self.as_printed().any_program(
            trace
        )
        with compiling(program.location), progress.about(self.name), progress.stage("printing"):
            function, is_python = program.function, isinstance(self.module, Program)
            function = present(function, is_python, trace) if self.options.simplify else function
            program = replace(program, function=without_implied_asserts(function))
            return program_text(program, has_long_axes=is_python)


def _has_reverse_derivative(function: ir.Function) -> bool:
    return any(
        isinstance(it.op, ir.Derivative) and not it.op.forward for it in function.body.walk()
    )


def situation_of(backend: str, leaves: Sequence[Any], options: RunOptions) -> Any:
    """Return the devices that a runner of the jax back end is made for, or None for another."""
    if backend != "jax":
        return None
    from chad.interp.jax.backend import Situation

    return Situation.of(leaves, options.tf32)


def runner(
    function: ir.Function, backend: str, threads: int | None = None, situation: Any = None
) -> Backend:
    """Return an object of the named back end that runs the function on its leaves."""
    if backend == "native":
        availability.require_native(loads=False)
        with COLLECTION_THRESHOLD:
            from chad.interp.native.backend import Native  # LLVM is slow to import

        return Native(function, int(threads or default_threads()))
    if backend == "reference":
        return Reference(function)
    if backend == "jax":
        from chad.interp.jax import backend as jax_backend  # JAX takes most of a second to import

        return Planner(function, jax_backend.target(situation or jax_backend.Situation.of(())))
    return Planner(function, TARGET)


def placed(leaves: Sequence[Any], split: Sequence[int], options: RunOptions) -> list[Any]:
    """Put the leaves on the chosen devices, with those at the positions `split` divided up."""
    from chad.interp.jax import devices

    return devices.placed(leaves, split, options.device)
