"""The callable that the Python API hands out: a recipe, compiled on first use."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from chad import _arguments
from chad._explain import explanation
from chad._pipeline import BACKENDS, Recipe, Runner, check_choice, runner
from chad._results import Assembler, assembler
from chad.interp.plans import Planner
from chad.interp.reference import Reference
from chad.lang import frontend, types
from chad.lang.errors import InputError, RunError, counted, suggestion
from chad.lang.ir import DType

_SHORTCUTS_KEPT = 16


@dataclass(frozen=True)
class _Compiled:
    program: types.Program
    run: Reference | Planner
    assemble: Assembler


class Function:
    """A compiled function. Call it with NumPy values, by position or by name.

    Get one from `chad.load`, `chad.parse`, `chad.compile` or a derivative such as `chad.grad`.
    """

    def __init__(self, recipe: Recipe, backend: str = "auto", names: Sequence[str] = ()) -> None:
        check_choice("backend", backend, BACKENDS)
        self._recipe = recipe
        self._backend = backend
        self._definition = recipe.module.definitions[recipe.name]
        # Of the parameters, to which a derivative may have added.
        self._names = list(names) or [each.name for each in self._definition.parameters]
        self._compiled: dict[DType, _Compiled] = {}
        self._shortcuts: dict[Hashable, tuple[Runner, Assembler, list[int]]] = {}
        self.__name__ = recipe.name
        for derivation in recipe.derivations:
            self.__name__ = derivation.name(self.__name__)

    def __repr__(self) -> str:
        return f"<chad.Function {self.__name__}({', '.join(self._names)})>"

    @cached_property
    def source(self) -> str:
        """This function as one self-contained .ad `def`."""
        return self._recipe.text()

    def __call__(self, /, *arguments: Any, **named: Any) -> Any:
        if named or len(arguments) != len(self._names):
            arguments = self._in_order(arguments, named)
        leaves: list[Any] = []
        key = _outline(arguments, leaves)
        try:
            if (shortcut := self._shortcuts.get(key)) is None:
                return self._checked_call(arguments, key, leaves)
            run, assemble, scalars = shortcut
            for position in scalars:
                leaves[position] = np.asarray(leaves[position])
            return assemble(run(leaves))
        except MemoryError:
            raise RunError(
                "there is not enough memory for this call", self._definition.location
            ) from None

    def _checked_call(self, arguments: Sequence[Any], key: Hashable, given: list[Any]) -> Any:
        compiled, leaves = self._prepared(arguments)
        if isinstance(compiled.run, Reference):
            with frontend.deep_recursion(self._definition.location):
                return compiled.assemble(compiled.run(leaves))
        plan = compiled.run.plan(leaves)
        if key and _pass_unchanged(given, leaves, compiled):
            if len(self._shortcuts) >= _SHORTCUTS_KEPT:
                self._shortcuts.clear()
            scalars = [k for k, leaf in enumerate(given) if not _arguments.is_array(leaf)]
            self._shortcuts[key] = (plan, compiled.assemble, scalars)
        return compiled.assemble(plan(leaves))

    def _explanation(self, named: dict[str, Any]) -> list[str]:
        """How a call with these arguments runs. See `_explain`."""
        compiled, leaves = self._prepared(self._in_order((), named))
        if isinstance(compiled.run, Reference):
            return explanation(compiled.program.function, None)
        plan = compiled.run.plan(leaves)
        plan.graph()
        return explanation(compiled.program.function, plan.notes)

    def _prepared(self, arguments: Sequence[Any]) -> tuple[_Compiled, list[Any]]:
        parameters = frontend.entry_parameters(self._definition)
        compiled = self._compile(_arguments.real_type(parameters, arguments[: len(parameters)]))
        return compiled, _arguments.flatten(compiled.program.parameters, arguments)

    def _compile(self, real: DType) -> _Compiled:
        if real not in self._compiled:
            program = self._recipe.program(real)
            with frontend.deep_recursion(program.location):
                run = runner(program.function, self._backend)
            self._compiled[real] = _Compiled(program, run, assembler(program.result))
        return self._compiled[real]

    def _in_order(self, arguments: Sequence[Any], named: dict[str, Any]) -> tuple[Any, ...]:
        names, at = self._names, self._definition.location
        rest = names[len(arguments) :]
        if len(arguments) > len(names):
            raise InputError(
                f"`{self.__name__}` takes {counted(len(names), 'argument')}, not {len(arguments)}",
                at,
            )
        for name in named:
            if name not in rest:
                problem = (
                    "is given twice"
                    if name in names
                    else f"is not a parameter of `{self._definition.name}`{suggestion(name, rest)}"
                )
                raise InputError(f"`{name}` {problem}", at)
        places = {each.name: each.location for each in self._definition.parameters}
        for name in rest:
            if name not in named:
                raise InputError(f"no value is given for `{name}`", places.get(name, at))
        return (*arguments, *(named[name] for name in rest))


def _outline(values: Any, leaves: list[Any]) -> Hashable:
    """All that checking a call looks at, or None if that takes too long to list.

    Calls with one outline pass the same checks and share a plan, so only the first is checked.
    """
    key: list[Any] = []
    for value in values:
        kind = type(value)
        if kind is tuple or kind is dict:
            inner = _outline(value.values() if kind is dict else value, leaves)
            if inner is None:
                return None
            key.append((inner, *value) if kind is dict else (inner,))
            continue
        if kind is float or kind is int or kind is bool:
            key.append(kind if kind is float else (kind, value))
        elif kind is not np.ndarray and (form := getattr(value, "aval", None)) and form.shape:
            key.append(form)  # of a JAX array, whose own `shape` and `dtype` are slow
        elif kind is np.ndarray or _arguments.is_array(value):
            shape, dtype = value.shape, value.dtype
            key.append(
                (shape, dtype)
                if shape or getattr(dtype, "kind", "f") not in "iub"
                else (dtype, int(value))
            )
        else:
            return None
        leaves.append(value)
    return tuple(key)


def _pass_unchanged(given: list[Any], leaves: list[Any], compiled: _Compiled) -> bool:
    """Whether the caller's own values, in their own order, are the leaves."""
    plain = all(
        kind.role == "data" and not kind.among_structs
        for each in compiled.program.parameters
        for kind in types.leaves(each.type)
    )
    return (
        plain
        and len(given) == len(leaves)
        and all(
            mine is theirs
            or (not _arguments.is_array(mine) and np.asarray(mine).dtype == theirs.dtype)
            for mine, theirs in zip(given, leaves, strict=True)
        )
    )
