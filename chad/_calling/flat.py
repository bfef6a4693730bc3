"""A program from arrays to arrays, with the derivatives that are asked of it."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from chad._autodiff.halves import parameter_like
from chad._calling import stored
from chad._calling.pipeline import Recipe
from chad._calling.program_function import ProgramFunction, Recipes, flat_function
from chad.interp.automatic import for_repeated_calls, is_jax_array
from chad.interp.reference import Reference
from chad.lang import ir
from chad.lang.ad import syntax
from chad.lang.arrays import derivatives, notation, types
from chad.lang.arrays.values import Context, Tensor, Value, atoms, tuple_of
from chad.lang.compiling import compiling
from chad.lang.errors import InputError, Location
from chad.lang.ir import Atom, DType, Var
from chad.lang.ir.builder import Builder
from chad.lang.ir.replay import Replay
from chad.simplify.dead_code import remove_dead_code

Positions = tuple[int, ...]


class Flat:
    """A simplified program whose parameters and results are all arrays or scalars, its leaves.

    Each of its derivatives is a `Flat` that takes the same leaves, and then tangents or cotangents.
    """

    def __init__(
        self, recipe: Recipe, real: DType = ir.F64, recipes: Recipes | None = None
    ) -> None:
        """`recipes` is needed if the recipe's program has been differentiated already."""
        self._real, self._recipes = real, recipes or (lambda rung: replace(recipe, rung=rung))
        self._rungs: dict[int, Flat] = {}
        self.program = stored.program(recipe, real, keep_rules=True)
        self.function, self.backend = self.program.function, recipe.options.backend
        self.float_results = _floats(self.function.body.results)
        # How many leaves and results count for its derivatives. Only a `Half` has others.
        self.takes, self.gives = len(self.function.parameters), len(self.function.body.results)
        self.tangent_of: tuple[Flat, Positions] | None = None  # set on the result of `pushed`
        options = replace(recipe.options, shard=())  # the caller has split the leaves already
        self.recipe = replace(recipe, module=self.program, derivations=(), options=options)
        self.splits: dict[Positions, Any] = {}  # `_interop/splits.py` keeps its work here
        self._derived: dict[Hashable, Flat] = {}
        self._compiled: dict[str, ProgramFunction] = {}

    def __repr__(self) -> str:
        return self.program.name

    def compiled(self, backend: str) -> ProgramFunction:
        """Compile it to give a list of arrays. `auto` never changes, so all calls round alike."""
        if backend not in self._compiled:
            chosen = for_repeated_calls(self.function) if backend == "auto" else backend
            options = replace(self.recipe.options, backend=chosen)

            def recipe(rung: int) -> Recipe:
                program = self._program(self.program.name, self._on(rung).function)
                return replace(self.recipe, module=program, options=options)

            self._compiled[backend] = flat_function(recipe(0), list, recipe)
        return self._compiled[backend]

    def _on(self, rung: int) -> Flat:
        """Return this program as it is on that rung. See Note [Budgets] in `thrift.py`."""
        if rung and self.program.has_tapes and rung not in self._rungs:
            self._rungs[rung] = Flat(self._recipes(rung), self._real)
        return self._rungs.get(rung, self)

    def _program(self, name: str, function: ir.Function) -> types.Program:
        program = program_of(name, self.program.location, function)
        return replace(program, has_tapes=self.program.has_tapes)

    def result_shapes(
        self, shapes: Sequence[Sequence[int]], known: Mapping[int, int]
    ) -> list[tuple[int, ...]]:
        """Compute the results' shapes. `known` has the scalar integers' values, by position."""
        parameters, results = self.function.parameters, self.function.body.results
        wanted = tuple(size for each in results for size in each.shape)
        sizes = ir.Block(tuple(self.function.body.needed_for(wanted)), wanted)
        body = remove_dead_code(ir.Function(parameters, sizes)).body
        given: dict[Atom, int] = {parameters[at]: value for at, value in known.items()}
        for parameter, shape in zip(parameters, shapes, strict=True):
            given.update(zip(parameter.shape, shape, strict=True))
        if not body.free <= given.keys():
            problem = f"the size of the result of `{self}` depends on a value that is being traced"
            raise InputError(f"{problem}; make that a static argument", self.program.location)
        needed = tuple(body.free)
        found = iter(
            Reference(ir.Function(needed, body))([e.dtype.numpy.type(given[e]) for e in needed])
        )
        return [tuple(max(int(next(found)), 0) for _ in each.shape) for each in results]

    def pushed(self, active: Positions) -> Flat:
        """Return the forward derivative, from tangents of the active leaves to the results'."""

        def build(flat: Flat, context: Context, x: Value, tangents: Value) -> Value:
            return derivatives.jvp(context, flat._of(context, active), x, tangents)[1]

        found = self._derivative("jvp", active, lambda it: _chosen(it.parameters, active), build)
        found.tangent_of = (self, active)
        return found

    def pulled(self, active: Positions) -> Flat:
        """Return the reverse derivative, from cotangents of the results to the active leaves'."""

        def build(flat: Flat, context: Context, x: Value, cotangents: Value) -> Value:
            return derivatives.vjp(context, flat._of(context, active), x, cotangents)[1]

        return self._derivative("vjp", active, lambda it: ir.floats(it.body.results), build)

    def with_gradient(self, active: Positions) -> Flat:
        """Return a program that gives the first result, a float, and then its gradient."""

        def build(flat: Flat, context: Context, x: Value, _: Value) -> Value:
            whole = flat._of(context, active)
            return tuple_of(derivatives.vjp(context, lambda at: Tensor(atoms(whole(at))[0]), x))

        return self._derivative("grad", active, lambda _: [], build)

    def mapped(self, batched: Positions) -> Flat:
        """Return a program in which the batched leaves and all results have a new first axis."""

        def make(flat: Flat) -> ir.Function:
            count, inner = Var(ir.I64), flat.function.parameters
            wider = {inner[at]: Var(inner[at].dtype, (count, *inner[at].shape)) for at in batched}
            context = self.context([wider.get(each, each) for each in inner])

            def row(index: Atom) -> Value:
                rows = {old: context.builder.index(new, [index]) for old, new in wider.items()}
                return tensors(flat.replayed(context, dict(rows.items())))

            return context.builder.finish(atoms(notation.build_axis(context, count, row)))

        return self.derived("batch", batched, make)

    def _derivative(
        self,
        kind: str,
        active: Positions,
        seeded: Callable[[ir.Function], Sequence[Atom]],
        build: Callable[[Flat, Context, Value, Value], Value],
    ) -> Flat:
        def make(flat: Flat) -> ir.Function:
            parameters, sizes = flat.function.parameters, set(flat.function.sizes)
            seeds = [parameter_like(each, sizes) for each in seeded(flat.function)]
            context = self.context([*parameters, *seeds])
            x = tensors(_chosen(parameters, active))
            return context.builder.finish(atoms(build(flat, context, x, tensors(seeds))))

        return self.derived(kind, active, make)

    def context(self, parameters: Sequence[Var]) -> Context:
        builder = Builder(parameters)
        builder.location = self.program.location
        return Context(builder, {}, Tensor(ir.constant(0, ir.F64)))

    def replayed(self, context: Context, values: dict[Atom, Atom]) -> list[Atom]:
        with compiling(self.program.location):
            results = Replay(context.builder, values=values).block(self.function.body)
        context.builder.location = self.program.location
        return results

    def _of(self, context: Context, active: Positions) -> Callable[[Value], Value]:
        inputs: list[Atom] = [self.function.parameters[at] for at in active]
        return lambda x: tensors(
            ir.floats(self.replayed(context, dict(zip(inputs, atoms(x), strict=True))))
        )

    def derived(self, name: str, key: Hashable, make: Callable[[Flat], ir.Function]) -> Flat:
        """Return the program that `make` builds from this one, once for each name and key."""

        def recipe(rung: int) -> Recipe:
            program = self._program(f"{self}_{name}", make(self._on(rung)))
            return replace(self.recipe, module=program, rung=rung)

        if (name, key) not in self._derived:
            self._derived[name, key] = Flat(recipe(0), recipes=recipe)
        return self._derived[name, key]

    def backend_for(self, leaves: Sequence[object]) -> str:
        return "jax" if self.backend == "auto" and any(map(is_jax_array, leaves)) else self.backend


def _chosen(leaves: Sequence[Atom], positions: Positions) -> list[Atom]:
    return [leaves[at] for at in positions]


def _floats(leaves: Sequence[Atom]) -> Positions:
    return tuple(at for at, each in enumerate(leaves) if each.dtype.is_float)


def tensors(leaves: Sequence[Atom]) -> Value:
    return tuple_of([*map(Tensor, leaves)])


def program_of(name: str, at: Location, function: ir.Function) -> types.Program:
    """Give a function a parameter of any size for each leaf. The caller has checked the sizes."""

    def type_of(leaf: Atom) -> types.Type:
        return types.array_of(types.Scalar(leaf.dtype), (None,) * len(leaf.shape))

    parameters = tuple(
        syntax.Parameter(at, f"leaf{k}", type_of(each))
        for k, each in enumerate(function.parameters)
    )
    result = types.Struct("tuple", tuple(map(type_of, function.body.results)))
    return types.Program(name, at, parameters, result, function)
