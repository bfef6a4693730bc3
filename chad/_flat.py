"""A program from arrays to arrays, with the derivatives that another framework asks of it."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace

from chad._function import Function, flat_function
from chad._pipeline import Recipe
from chad.interp.reference import Reference
from chad.lang import arrays, derivatives, frontend, ir, syntax, types
from chad.lang.builder import Builder
from chad.lang.errors import InputError
from chad.lang.ir import Atom, DType, Var
from chad.lang.rebuild import Replay
from chad.lang.values import Context, Tensor, Value, atoms, tuple_of
from chad.simplify.dead_code import remove_dead_code

Positions = tuple[int, ...]


class Flat:
    """A derivative takes the same leaves, and then tangents or cotangents."""

    def __init__(
        self, recipe: Recipe, backend: str, threads: int | None, real: DType = ir.F64
    ) -> None:
        self.program = recipe.program(real, keep_rules=True)
        self.function, self.backend, self._threads = self.program.function, backend, threads
        self.float_results = _floats(self.function.body.results)
        self.tangent_of: tuple[Flat, Positions] | None = None
        self._recipe = replace(recipe, module=self.program, derivations=())
        self._derived: dict[Hashable, Flat] = {}
        self._compiled: dict[str, Function] = {}

    def __repr__(self) -> str:
        return self.program.name

    def compiled(self, backend: str) -> Function:
        """It gives a list of arrays. Not for `auto`, whose first call differs in the last bit."""
        if backend not in self._compiled:
            program = _program(self.program, "", self.function)
            recipe = replace(self._recipe, module=program)
            self._compiled[backend] = flat_function(recipe, backend, self._threads, list)
        return self._compiled[backend]

    def result_shapes(
        self, shapes: Sequence[Sequence[int]], known: Mapping[int, int]
    ) -> list[tuple[int, ...]]:
        """`known` has the values of the scalar integers that are, by position."""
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
        """From the tangents of those leaves to the tangents of the float results."""

        def build(context: Context, x: Value, tangents: Value) -> Value:
            return derivatives.jvp(context, self._of(context, active), x, tangents)[1]

        like = [self.function.parameters[at] for at in active]
        found = self._derivative("jvp", active, like, build)
        found.tangent_of = (self, active)
        return found

    def pulled(self, active: Positions) -> Flat:
        """From the cotangents of the float results to the cotangents of those leaves."""

        def build(context: Context, x: Value, cotangents: Value) -> Value:
            return derivatives.vjp(context, self._of(context, active), x, cotangents)[1]

        return self._derivative("vjp", active, ir.floats(self.function.body.results), build)

    def mapped(self, batched: Positions) -> Flat:
        """Those leaves, and all the results, get one more first axis."""
        if (key := ("batch", batched)) not in self._derived:
            count, inner = Var(ir.I64), self.function.parameters
            wider = {inner[at]: Var(inner[at].dtype, (count, *inner[at].shape)) for at in batched}
            context = self._context([wider.get(each, each) for each in inner])

            def row(index: Atom) -> Value:
                rows = {old: context.builder.index(new, [index]) for old, new in wider.items()}
                return _tensors(self._replayed(context, dict(rows.items())))

            self._add(key, context, arrays.build_axis(context, count, row))
        return self._derived[key]

    def _derivative(
        self,
        kind: str,
        active: Positions,
        like: Sequence[Atom],
        build: Callable[[Context, Value, Value], Value],
    ) -> Flat:
        if (key := (kind, active)) not in self._derived:
            parameters, sizes = self.function.parameters, set(self.function.sizes)

            def size_like(size: Atom) -> Atom:
                return size if size in sizes or isinstance(size, ir.Const) else Var(ir.I64)

            seeds = [Var(each.dtype, tuple(map(size_like, each.shape))) for each in like]
            context = self._context([*parameters, *seeds])
            x = _tensors([parameters[at] for at in active])
            self._add(key, context, build(context, x, _tensors(seeds)))
        return self._derived[key]

    def _context(self, parameters: Sequence[Var]) -> Context:
        builder = Builder(parameters)
        builder.location = self.program.location
        return Context(builder, {}, Tensor(ir.constant(0, ir.F64)))

    def _replayed(self, context: Context, values: dict[Atom, Atom]) -> list[Atom]:
        with frontend.deep_recursion(self.program.location):
            results = Replay(context.builder, values=values).block(self.function.body)
        context.builder.location = self.program.location
        return results

    def _of(self, context: Context, active: Positions) -> Callable[[Value], Value]:
        inputs: list[Atom] = [self.function.parameters[at] for at in active]
        return lambda x: _tensors(
            ir.floats(self._replayed(context, dict(zip(inputs, atoms(x), strict=True))))
        )

    def _add(self, key: tuple[str, Positions], context: Context, result: Value) -> None:
        program = _program(self.program, f"_{key[0]}", context.builder.finish(atoms(result)))
        self._derived[key] = Flat(
            replace(self._recipe, module=program), self.backend, self._threads
        )


def _floats(leaves: Sequence[Atom]) -> Positions:
    return tuple(at for at, each in enumerate(leaves) if each.dtype.is_float)


def _tensors(leaves: Sequence[Atom]) -> Value:
    return tuple_of([*map(Tensor, leaves)])


def _program(like: types.Program, suffix: str, function: ir.Function) -> types.Program:
    """With a parameter for each leaf, of any size: the caller's own types have been checked."""

    def type_of(leaf: Atom) -> types.Type:
        return types.array_of(types.Scalar(leaf.dtype), (None,) * len(leaf.shape))

    parameters = tuple(
        syntax.Parameter(like.location, f"leaf{at}", type_of(each))
        for at, each in enumerate(function.parameters)
    )
    result = types.Struct("tuple", tuple(map(type_of, function.body.results)))
    return types.Program(like.name + suffix, like.location, parameters, result, function)
