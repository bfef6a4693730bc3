"""A compiled function whose types are declared: a `def` of a .ad file, or a program in the IR."""

from __future__ import annotations

import inspect
import keyword
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from chad._autodiff.cotangents import Setting
from chad._autodiff.derivations import Derivation, Signature
from chad._calling import pipeline, shortcuts
from chad._calling.arguments import flatten, real_type, with_arrays
from chad._calling.explain import explanation, vectorised
from chad._calling.footprint import OverBudgetError
from chad._calling.function import Function
from chad._calling.options import Running
from chad._calling.pipeline import Recipe
from chad._calling.results import Assembler, assembler
from chad._calling.shortcuts import Shortcut
from chad._calling.thrift import Ladder, Rung
from chad.interp.automatic import is_jax_array, refuse_tracer
from chad.interp.failures import OUT_OF_MEMORY
from chad.interp.reference import Reference
from chad.interp.vector.plans import Planner
from chad.lang import nested, parameters, progress
from chad.lang.ad import frontend
from chad.lang.arrays import types
from chad.lang.compiling import compiling
from chad.lang.errors import InputError, RunError
from chad.lang.ir import DType

Recipes = Callable[[int], Recipe]  # for each rung; see Note [Budgets]


class ProgramFunction(Function):
    """A recipe that is compiled on its first call."""

    def __init__(
        self,
        recipe: Recipe,
        names: Sequence[str] = (),
        assemble: Assembler | None = None,
        recipes: Recipes | None = None,
    ) -> None:
        """`names` includes any parameters that derivatives add. `assemble` makes the result.

        `recipes` is needed if the recipe's program has been differentiated already.
        """
        super().__init__(recipe.name, recipe.signature.location, recipe.derivations)
        self._recipe, self._definition, self._assemble = recipe, recipe.signature, assemble
        self._names = list(names) or [each.name for each in self._definition.parameters]
        self._recipes = recipes or (lambda rung: replace(recipe, rung=rung))
        self._compiled: dict[DType, Ladder] = {}
        self._flats: dict[DType, Any] = {}  # `bound.py` keeps its `Flat` programs here
        self._shortcuts: dict[Hashable, Shortcut] = {}  # by the outline of a call's arguments
        self._latest_shortcut: Shortcut | None = None  # that of the latest call, if it has one

    def __call__(self, /, *arguments: Any, **named: Any) -> Any:
        # Note [Shortcuts] explains this.
        if (shortcut := self._latest_shortcut) and (entry := shortcut.entry) and not named:
            if (results := entry(*arguments)) is not None:
                return shortcut.assemble(results)
        leaves: list[Any] = []
        outline = None if named else shortcuts.outline(arguments, leaves)
        try:
            if shortcut := self._shortcuts.get(outline):
                self._latest_shortcut = shortcut
                try:
                    return shortcut.assemble(shortcut.run(leaves))
                except OverBudgetError:  # a checked call will take the next rung
                    self._shortcuts.clear()
                    shortcuts.outline(arguments, leaves := [])
            self._latest_shortcut = None
            given = None if outline is None else leaves
            result, shortcut = self._checked_call(arguments, named, given)
        except MemoryError:
            raise RunError(OUT_OF_MEMORY, self._location) from None
        if shortcut:
            if len(self._shortcuts) >= shortcuts.KEPT:
                self._shortcuts.clear()
            if not shortcuts.are_same(leaves, arguments):  # an entry cannot take a tuple apart
                shortcut = replace(shortcut, entry=None)
            self._shortcuts[outline] = self._latest_shortcut = shortcut
        return result

    def __reduce__(self) -> tuple[Any, ...]:
        """Compiled code belongs to one process, so a copy compiles again or uses the cache."""
        return ProgramFunction, (self._recipe, self._names)

    @property
    def __signature__(self) -> inspect.Signature:
        kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
        names = [f"{each}_" if keyword.iskeyword(each) else each for each in self._names]
        return inspect.Signature([inspect.Parameter(each, kind) for each in names])

    def __repr__(self) -> str:
        return f"<chad.Function {self.__name__}({', '.join(self._names)})>"

    @cached_property
    def source(self) -> str:
        compiled = self._compiled.get(DType.F64)
        return self._recipe.text(compiled=compiled.program if compiled else None)

    def _derived(self, derivation: Derivation) -> Function:
        recipe = self._recipe
        signature: Signature
        if recipe.derivations:
            signature = recipe.any_program()
            result = signature.result
        else:
            signature = recipe.signature
            frontend.entry_parameters(signature)
            result = recipe.result_type()
        derivation.check(signature, result)
        inner = recipe.inner if recipe.derivations else derivation.setting
        recipe = replace(recipe, derivations=(*recipe.derivations, derivation), inner=inner)
        return ProgramFunction(
            recipe, [*self._names, *derivation.added_names(signature.parameters)]
        )

    def _undifferentiated(self) -> Function:
        return ProgramFunction(replace(self._recipe, derivations=())) if self._derivations else self

    def _with_options(self, options: Running) -> ProgramFunction:
        changed, definition = self._recipe.options.changed(options), self._definition
        names = [each.name for each in definition.parameters]
        shard = parameters.chosen(changed.shard, names, definition.name, self._location)
        recipe = replace(self._recipe, options=replace(changed, shard=shard))
        return ProgramFunction(recipe, self._names)

    def _with_setting(self, setting: Setting) -> Function:
        return ProgramFunction(replace(self._recipe, inner=setting), self._names)

    def _when_read(self) -> Any:
        from chad.lang.python.library import derivatives

        recipe = self._recipe
        assert not isinstance(recipe.module, types.Program)
        found = derivatives.definition(recipe.module, recipe.name)
        for each in self._derivations:
            found = derivatives.derived(each.kind, found, each.wrt, each.has_aux)
        return found

    def _ingredients(self) -> tuple[object, ...]:
        recipe = self._recipe
        assert not isinstance(recipe.module, types.Program)
        return recipe.module.texts(), recipe.name, repr(self._derivations)

    def _checked_call(
        self, arguments: Sequence[Any], named: dict[str, Any], given: list[Any] | None
    ) -> tuple[Any, Shortcut | None]:
        """Check the arguments, compile if need be, and run. Return the result and any shortcut.

        `given` holds the leaves of the arguments, or is None if the call can have no shortcut.
        """
        if named or len(arguments) != len(self._names):
            return self(*self._in_order(arguments, named)), None
        try:
            with progress.about(self.__name__):
                return self._run(arguments, given)
        except (AttributeError, TypeError):  # which is how JAX refuses to show a traced value
            for leaf in nested.flatten(arguments):
                refuse_tracer(leaf, self._location)
            raise

    def _run(
        self, arguments: Sequence[Any], given: list[Any] | None
    ) -> tuple[Any, Shortcut | None]:
        ladder, leaves = self._prepared(arguments)
        options, assemble = self._recipe.options, self._assemble or ladder.assemble
        backend = options.backend
        if backend == "auto":
            backend = ladder.automatic.choose(leaves, given or arguments)
        if backend == "jax" and (options.device or options.shard):
            if not any(map(is_jax_array, leaves)):
                assemble, given = partial(_as_numpy, assemble), None
            leaves = pipeline.placed(leaves, self._split(ladder.program), options)
        while True:
            rung = ladder.rung_for(leaves, backend)
            try:
                result, shortcut = self._run_on(rung, backend, leaves, given, assemble)
                break
            except (MemoryError, RunError) as error:
                if not (_lacks_memory(error) and ladder.climbs(rung, leaves)):
                    raise
        if shortcut and rung.may_stop:
            stop = partial(self._stop, ladder, rung, ladder.footprint.sizes(leaves))
            shortcut = shortcuts.stopping(shortcut, stop)
        return result, shortcut

    def _stop(self, ladder: Ladder, rung: Rung, sizes: Hashable) -> None:
        """Give up a rung that has gone over its budget on a shortcut."""
        ladder.start_at(rung.height + 1, sizes)
        self._shortcuts.clear()
        self._latest_shortcut = None

    def _run_on(
        self,
        compiled: Rung,
        backend: str,
        leaves: list[Any],
        given: list[Any] | None,
        assemble: Assembler,
    ) -> tuple[Any, Shortcut | None]:
        options = self._recipe.options
        with compiling(self._location):
            run = compiled.runner(backend, leaves)
            if isinstance(run, Reference):
                return assemble(run(leaves)), None
        plan = run.plan(leaves) if isinstance(run, Planner) else run
        is_final = backend == options.backend or backend != "numpy"  # `auto` moves on to native
        has_shortcut = given is not None and is_final
        if not (has_shortcut and shortcuts.pass_unchanged(given or [], leaves, compiled.program)):
            shortcut = None
        elif isinstance(run, Planner):
            shortcut = shortcuts.of_plan(plan, assemble, given or [])
        else:
            shortcut = shortcuts.of_native(run, assemble, run.shortcut(given or []))
        return assemble(plan(leaves)), shortcut

    def _split(self, program: types.Program) -> list[int]:
        """Return the positions of the leaves that `shard` names."""
        leaves = [(each, leaf) for each in program.parameters for leaf in types.leaves(each.type)]
        found = []
        for name in self._recipe.options.shard:
            own = [at for at, (each, _) in enumerate(leaves) if each.name.partition("#")[0] == name]
            if not any(leaves[at][1].sizes for at in own):
                raise InputError(f"`{name}` has no axis to shard", program.location)
            found += [at for at in own if leaves[at][1].sizes]
        return found

    def _explanation(self, arguments: Sequence[Any], named: dict[str, Any]) -> list[str]:
        compiled, leaves = self._prepared(self._in_order(arguments, named))
        backend, first = self._recipe.options.backend, []
        if backend == "auto":
            backend = compiled.automatic.choose(leaves, (), counts=False)
            first = [f"{self._location}: note: `auto` picks {backend} for this call"]
        if (rung := compiled.rung_for(leaves, backend)).height:
            first.append(f"{self._location}: note: this call uses checkpoints, to save memory")
        run = rung.runner(backend, leaves)
        function = run.function
        if isinstance(run, Reference):
            notes = vectorised(function, None)
        elif isinstance(run, Planner):
            (plan := run.plan(leaves)).graph()
            notes = vectorised(function, plan.notes)
        else:
            notes = run.notes(leaves)
        return first + explanation(function, notes)

    def _prepared(self, arguments: Sequence[Any]) -> tuple[Ladder, list[Any]]:
        """Check the arguments. Return the program for their kind of float, and their leaves."""
        declared, arguments = frontend.entry_parameters(self._definition), with_arrays(arguments)
        compiled = self._compile(real_type(declared, arguments[: len(declared)]))
        return compiled, flatten(compiled.program.parameters, arguments)

    def _converted(self, arguments: Sequence[Any]) -> list[Any]:
        """Check the arguments, and return them with arrays in place of their lists."""
        compiled, leaves = self._prepared(arguments)
        declared = types.Struct("tuple", tuple(each.type for each in compiled.program.parameters))
        return list(assembler(declared)(leaves))

    def _compile(self, real: DType) -> Ladder:
        if real not in self._compiled:  # if two threads compile it, the first one's is kept
            self._compiled.setdefault(real, Ladder(self._recipes, real))
        return self._compiled[real]

    def _in_order(self, arguments: Sequence[Any], named: dict[str, Any]) -> tuple[Any, ...]:
        """Return one argument for each parameter, or raise an `InputError`."""
        places = {each.name: each.location for each in self._definition.parameters}
        return parameters.in_order(
            arguments, named, self._names, self.__name__, self._location, declared_at=places
        )


def _as_numpy(assemble: Assembler, results: Sequence[Any]) -> Any:
    return assemble([*map(np.array, results)])


def _lacks_memory(error: Exception) -> bool:
    is_refused = isinstance(error, RunError) and error.message == OUT_OF_MEMORY
    return is_refused or isinstance(error, MemoryError | OverBudgetError)


def flat_function(
    recipe: Recipe, assemble: Assembler, recipes: Recipes | None = None
) -> ProgramFunction:
    """Compile a program to take each leaf of its parameters as an argument of its own.

    `assemble` is given the leaves of the program's result, and makes what a call returns.
    """
    flat = _flattened(recipe)
    higher = recipes and (lambda rung: _flattened(recipes(rung)) if rung else flat)
    return ProgramFunction(flat, assemble=assemble, recipes=higher)


def _flattened(recipe: Recipe) -> Recipe:
    program = recipe.signature
    assert isinstance(program, types.Program) and not recipe.derivations
    leaves = [(each, leaf) for each in program.parameters for leaf in types.leaves(each.type)]
    declared = tuple(
        replace(
            each,
            name=each.name
            if isinstance(each.type, types.Scalar | types.Array)
            else f"{each.name}#{at}",
            type=types.array_of(types.Scalar(leaf.dtype), leaf.sizes),
        )
        for at, (each, leaf) in enumerate(leaves)
    )
    return replace(recipe, module=replace(program, parameters=declared))
