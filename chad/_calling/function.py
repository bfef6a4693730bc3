"""The callable that the Python API hands out: a recipe, compiled on first use."""

from __future__ import annotations

import inspect
import keyword
import operator
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from chad._autodiff.cotangents import Setting
from chad._calling import shortcuts
from chad._calling.arguments import flatten, real_type, with_arrays
from chad._calling.explain import explanation, vectorised
from chad._calling.pipeline import (
    BACKENDS,
    Backend,
    Recipe,
    Runner,
    check_choice,
    check_threads,
    runner,
    situation_of,
)
from chad._calling.results import Assembler, assembler
from chad._calling.stored import key_of, load, save
from chad.interp.automatic import Automatic, is_jax_array, refuse_tracer
from chad.interp.failures import OUT_OF_MEMORY
from chad.interp.reference import Reference
from chad.interp.vector.plans import Planner
from chad.lang import nested
from chad.lang.ad import frontend
from chad.lang.arrays import types
from chad.lang.errors import InputError, RunError, counted, suggestion
from chad.lang.ir import DType

_SHORTCUTS_KEPT = 16


class _Compiled:
    """A program, and the back ends that have run it."""

    def __init__(self, recipe: Recipe, real: DType, backend: str, threads: int | None) -> None:
        self._key = key_of(recipe, real) if backend in ("auto", "native") else ""
        stored = load(self._key) if self._key else None
        self._is_stored, self._threads = bool(stored), threads
        self.program = stored or recipe.program(real)
        self.assemble = assembler(self.program.result)
        self._placement, self._runners = recipe.placement, dict[Hashable, Backend]()

    def runner(self, backend: str, leaves: Sequence[Any]) -> Backend:
        situation = situation_of(backend, leaves, self._placement)
        if (found := self._runners.get((backend, situation))) is None:
            if len(self._runners) >= _SHORTCUTS_KEPT:
                self._runners.clear()
            found = runner(self.program.function, backend, self._threads, situation)
            self._runners[backend, situation] = found
            if backend == "native" and self._key and not self._is_stored:
                save(self._key, self.program)
        return found

    @cached_property
    def automatic(self) -> Automatic:
        return Automatic(self.program.function)


class Function:
    """A compiled function. Call it with NumPy values, by position or by name.

    Get one from `chad.load`, `chad.parse`, `chad.compile` or a derivative such as `chad.grad`.
    """

    def __init__(
        self,
        recipe: Recipe,
        backend: str = "auto",
        names: Sequence[str] = (),
        threads: int | None = None,
    ) -> None:
        check_choice("backend", backend, BACKENDS)
        check_threads(threads)
        self._recipe = recipe
        self._threads = threads
        self._backend = recipe.placement.backend(backend)
        self._definition = recipe.signature
        # Of the parameters, to which a derivative may have added.
        self._names = list(names) or [each.name for each in self._definition.parameters]
        self._assemble: Assembler | None = None  # in place of that of the result's type
        self._compiled: dict[DType, _Compiled] = {}
        self._flats: dict[DType, Any] = {}  # for `_bound`
        self._shortcuts: dict[Hashable, tuple[Runner, Assembler]] = {}
        # The latest native entry, which checks the arguments itself. See Note [Guards].
        self._direct: tuple[Callable[..., Any], Assembler] | None = None
        self.__name__ = recipe.name
        for derivation in recipe.derivations:
            self.__name__ = derivation.name(self.__name__)

    def __copy__(self) -> Function:
        """It shares the compiled code, and remembers calls of its own."""
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), _shortcuts={})
        return twin

    def __getstate__(self) -> Any:
        """Compiled code belongs to one process, so a copy compiles again or uses the cache."""
        return self._recipe, self._backend, self._names, self._threads

    def __setstate__(self, state: Any) -> None:
        Function.__init__(self, *state)

    @property
    def __signature__(self) -> inspect.Signature:
        kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
        names = [f"{each}_" if keyword.iskeyword(each) else each for each in self._names]
        return inspect.Signature([inspect.Parameter(each, kind) for each in names])

    def __repr__(self) -> str:
        return f"<chad.Function {self.__name__}({', '.join(self._names)})>"

    @cached_property
    def source(self) -> str:
        """This function as one self-contained .ad `def`."""
        return self._recipe.text()

    def _with_setting(self, setting: Setting) -> Function:
        return Function(
            replace(self._recipe, inner=setting), self._backend, self._names, self._threads
        )

    def _undifferentiated(self) -> Function:
        recipe = self._recipe
        return Function(replace(recipe, derivations=())) if recipe.derivations else self

    def _seed_count(self) -> int:
        """How many tangents and cotangents it takes."""
        return len(self._names) - len(self._definition.parameters)

    def _when_read(self) -> Any:
        """What stands for this in a Python function that is being compiled."""
        from chad.lang.python.library import derivatives

        recipe = self._recipe
        assert not isinstance(recipe.module, types.Program)
        found = derivatives.definition(recipe.module, recipe.name)
        for each in recipe.derivations:
            kind, wrt = (
                "vjp" if each.seeded else each.kind,
                each.wrt[0] if each.single else each.wrt,
            )
            found = derivatives.derived(kind, found, wrt, each.has_aux)
        return found

    def __call__(self, /, *arguments: Any, **named: Any) -> Any:
        if named or len(arguments) != len(self._names):
            arguments = self._in_order(arguments, named)
        if (direct := self._direct) and (results := direct[0](*arguments)) is not None:
            return direct[1](results)
        leaves: list[Any] = []
        try:
            key = shortcuts.outline(arguments, leaves)
            if (shortcut := self._shortcuts.get(key)) is None:
                return self._checked_call(arguments, key, leaves)
            run, assemble = shortcut
            return assemble(run(leaves))
        except MemoryError:
            raise RunError(OUT_OF_MEMORY, self._definition.location) from None
        except (AttributeError, TypeError):  # which is how JAX refuses to show a traced value
            for leaf in nested.flatten(arguments):
                refuse_tracer(leaf, self._definition.location)
            raise

    def _checked_call(self, arguments: Sequence[Any], key: Hashable, given: list[Any]) -> Any:
        compiled, leaves = self._prepared(arguments)
        backend = (
            compiled.automatic.choose(leaves, given) if self._backend == "auto" else self._backend
        )
        placement = self._recipe.placement
        if backend == "jax" and (placement.device or placement.shard):
            stays = any(map(is_jax_array, leaves))
            leaves = placement.place(leaves, self._split(compiled.program))
            if not stays:
                results = compiled.runner(backend, leaves)(leaves)
                return compiled.assemble([np.array(each) for each in results])
        with frontend.deep_recursion(self._definition.location):
            run = compiled.runner(backend, leaves)
            if isinstance(run, Reference):
                return compiled.assemble(run(leaves))
        plan = run.plan(leaves) if isinstance(run, Planner) else run
        lasts = backend == self._backend or backend != "numpy"
        if key and lasts and shortcuts.pass_unchanged(given, leaves, compiled.program):
            if len(self._shortcuts) >= _SHORTCUTS_KEPT:
                self._shortcuts.clear()
            if isinstance(run, Planner):
                shortcut = shortcuts.with_array_scalars(plan, given)
            elif entry := run.shortcut(given):
                shortcut = partial(shortcuts.entered, entry, run)
                if all(map(operator.is_, given, arguments)):
                    self._direct = (entry, compiled.assemble)
            else:
                shortcut = run
            self._shortcuts[key] = (shortcut, compiled.assemble)
        return compiled.assemble(plan(leaves))

    def _split(self, program: types.Program) -> list[int]:
        """The positions of the leaves that `shard` names."""
        leaves = [(each, leaf) for each in program.parameters for leaf in types.leaves(each.type)]
        found = []
        for name in self._recipe.placement.shard:
            own = [at for at, (each, _) in enumerate(leaves) if each.name.partition("#")[0] == name]
            if not any(leaves[at][1].sizes for at in own):
                raise InputError(f"`{name}` has no axis to shard", program.location)
            found += [at for at in own if leaves[at][1].sizes]
        return found

    def _explanation(self, arguments: Sequence[Any], named: dict[str, Any]) -> list[str]:
        """How a call with these arguments runs. See `_explain`."""
        compiled, leaves = self._prepared(self._in_order(arguments, named))
        backend, function, first = self._backend, compiled.program.function, []
        if backend == "auto":
            backend = compiled.automatic.choose(leaves, (), counts=False)
            first = [f"{self._definition.location}: note: `auto` picks {backend} for this call"]
        run = compiled.runner(backend, leaves)
        if isinstance(run, Reference):
            notes = vectorised(function, None)
        elif isinstance(run, Planner):
            (plan := run.plan(leaves)).graph()
            notes = vectorised(function, plan.notes)
        else:
            notes = run.notes(leaves)
        return first + explanation(function, notes)

    def _prepared(self, arguments: Sequence[Any]) -> tuple[_Compiled, list[Any]]:
        parameters, arguments = (
            frontend.entry_parameters(self._definition),
            with_arrays(arguments),
        )
        compiled = self._compile(real_type(parameters, arguments[: len(parameters)]))
        return compiled, flatten(compiled.program.parameters, arguments)

    def _converted(self, arguments: Sequence[Any]) -> list[Any]:
        """The arguments, checked, with arrays for their lists."""
        compiled, leaves = self._prepared(arguments)
        declared = types.Struct("tuple", tuple(each.type for each in compiled.program.parameters))
        return list(assembler(declared)(leaves))

    def _compile(self, real: DType) -> _Compiled:
        if real not in self._compiled:
            made = _Compiled(self._recipe, real, self._backend, self._threads)
            made.assemble = self._assemble or made.assemble
            self._compiled.setdefault(real, made)  # only now may another thread find it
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


def flat_function(
    recipe: Recipe, backend: str, threads: int | None, assemble: Assembler
) -> Function:
    """Of the leaves of a program's parameters. `assemble` is given those of its result."""
    program = recipe.signature
    assert isinstance(program, types.Program) and not recipe.derivations
    leaves = [(each, leaf) for each in program.parameters for leaf in types.leaves(each.type)]
    parameters = tuple(
        replace(
            each,
            name=each.name
            if isinstance(each.type, types.Scalar | types.Array)
            else f"{each.name}#{at}",
            type=types.array_of(types.Scalar(leaf.dtype), leaf.sizes),
        )
        for at, (each, leaf) in enumerate(leaves)
    )
    function = Function(
        replace(recipe, module=replace(program, parameters=parameters)), backend, (), threads
    )
    function._assemble = assemble
    return function
