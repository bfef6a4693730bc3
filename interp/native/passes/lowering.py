"""Specialise a function to its small sizes, and reduce it to the forms that have code of their own.

Short loops are unrolled, so that their arrays become scalars. These forms become loops, which get
lanes and threads like any others: each `Sweep` but a long `max` or `min`, a `Call` on a small
matrix, a primitive that has a routine, and an `Add` of a whole array.
"""

from __future__ import annotations

import importlib
import itertools
import math
from collections.abc import Mapping, Sequence

from chad.interp.failures import OUT_OF_BOUNDS, failure_of
from chad.interp.native.passes import routines
from chad.interp.native.passes.refolding import TrustingBuilder
from chad.lang import ir
from chad.lang.ir import ONE, ZERO, Atom, Const, Statement, Var, constant
from chad.lang.ir.builder import Builder
from chad.lang.ir.regions import Steps
from chad.lang.ir.replay import Replay
from chad.lang.ops.formulas import Term, call
from chad.lang.ops.operations import OPERATIONS
from chad.lang.ops.primitives import PRIMITIVES, is_trivial
from chad.lang.ops.records import ArrayOperation
from chad.lang.ops.spellings import Formula, Written
from chad.lang.ops.sweeps import SWEEPS
from chad.simplify.dead_code import remove_dead_code
from chad.simplify.driver import rewritten
from chad.simplify.fusion import fuse_repeats

_LONGEST_UNROLLED = 4
_LONGEST_PIECED = 16  # for a loop whose index picks its branches, as that of a `concat` does
_LARGEST_SCATTERED = 16  # elements of an array that a branch gives as scalars
_MOST_UNROLLED = 600  # statements, from one loop
_LARGEST_JAMMED = 60  # statements of a short loop that holds long ones
_LARGEST_INLINE_MATRIX = 16
_STEPS = {
    "prod": "multiply",
    "cumprod": "multiply",
    "cumsum": "add",
    "any": "logical_or",
    "all": "logical_and",
}


def lowered(function: ir.Function, known: Mapping[Atom, Atom]) -> ir.Function:
    parameters = [
        Var(each.dtype, tuple(known.get(size, size) for size in each.shape), each.name)
        if each.shape
        else each
        for each in function.parameters
    ]
    values: dict[Atom, Atom] = dict(zip(function.parameters, parameters, strict=True))
    values.update(known)
    if any(isinstance(each.op, ir.If) and each.loops for each in function.body.walk()):
        # The sizes may settle a branch, and so bring together loops that it kept apart.
        function = rewritten(_replayed(Replay, function, parameters, values), [fuse_repeats])
        values = {}
    return _replayed(_Lowering, function, parameters, values)


def _replayed(
    kind: type[Replay], function: ir.Function, parameters: Sequence[Var], values: dict[Atom, Atom]
) -> ir.Function:
    builder = TrustingBuilder(parameters)
    return remove_dead_code(builder.finish(kind(builder, values=values).block(function.body)))


class _Lowering(Replay):
    def _emit(self, statement: Statement) -> Sequence[Atom]:
        op = statement.op
        match op:
            case ir.For() | ir.Loop() if self._unrolled_weight(statement, set()) <= _MOST_UNROLLED:
                return self._unroll(op)
            case ir.For() if self._picks_columns(op):
                return self._unroll(op)
            case ir.If() if any(map(self._is_small, statement.results)):
                return self._branch_of_scalars(statement, op)
            case ir.Sweep():
                return [self._sweep(statement, op.kind, self.each(op.vectors))]
            case ir.Call():
                return self._operation(statement, OPERATIONS[op.name], self.each(op.operands))
            case ir.Apply() if isinstance(routine := PRIMITIVES[op.primitive].native, Written):
                wide = [self.builder.cast(each, ir.F64) for each in self.each(op.arguments)]
                (result,) = self._inline(statement, routine, wide)
                return [self.builder.cast(result, statement.results[0].dtype)]
            case ir.Apply() if isinstance(formula := PRIMITIVES[op.primitive].native, Formula):
                terms = (Term(self.builder, each) for each in self.each(op.arguments))
                return [formula.function(call, *terms).atom]
            case ir.Add() if op.value.shape:
                self._add_elements(self._accumulator(op.accumulator), self.each(op.indices), op)
                return []
        return super()._emit(statement)

    def _inline(self, statement: Statement, routine: Written, given: Sequence[Atom]) -> list[Atom]:
        """Emit a routine apart, and then lower it here, which unrolls its short loops."""
        sizes: dict[Atom, Atom] = {
            size: Var(ir.I64) for each in given for size in each.shape if isinstance(size, Var)
        }
        parameters = [
            Var(each.dtype, tuple(sizes.get(it, it) for it in each.shape)) for each in given
        ]
        apart = Builder(parameters)
        apart.location = statement.location
        home = importlib.import_module(f"{routines.__name__}.{routine.file}")
        result = getattr(home, routine.name)(*(Term(apart, each) for each in parameters))
        values: dict[Atom, Atom] = dict(zip(parameters, given, strict=True))
        values |= {own: self.builder.length(size) for size, own in sizes.items()}
        body = remove_dead_code(apart.finish([result.atom])).body
        return _Lowering(self.builder, values=values).block(body)

    def _add_elements(self, accumulator: Var, indices: list[Atom], op: ir.Add) -> None:
        builder, value = self.builder, self(op.value)
        if not builder.within(indices, accumulator.shape):
            # Even an empty row must be there.
            for index, size in zip(indices, accumulator.shape, strict=False):
                length = builder.length(size)
                inside = builder.is_within(index, length)
                builder.require(inside, *OUT_OF_BOUNDS, (index, length), raises=IndexError)

        def add(at: tuple[Atom, ...]) -> None:
            if len(at) == len(value.shape):
                return builder.add(accumulator, [*indices, *at], builder.index(value, at))
            size = accumulator.shape[len(indices) + len(at)]
            if isinstance(size, Const) and size.value <= _LONGEST_UNROLLED and len(value.shape) < 3:
                for position in range(size.value):
                    add((*at, constant(position)))
                return None
            loop = builder.begin_loop(size)
            with builder.inside(loop.scope):
                add((*at, loop.index))
            builder.end_loop(loop, [], [])
            return None

        add(())

    # Small arrays

    def _is_small(self, array: Atom) -> bool:
        sizes = [each.value if isinstance(each, Const) else 0 for each in self.each(array.shape)]
        return bool(sizes) and min(sizes) > 0 and math.prod(sizes) <= _LARGEST_SCATTERED

    def _branch_of_scalars(self, statement: Statement, op: ir.If) -> list[Atom]:
        """Emit a branch that gives small arrays as scalars, which can differ between lanes."""
        builder = self.builder
        shapes = [
            [size.value for size in self.each(each.shape) if isinstance(size, Const)]
            * self._is_small(each)
            for each in statement.results
        ]

        def side(holds: bool) -> list[Atom]:
            results = self.block(op.then if holds else op.otherwise)
            return [
                builder.index(result, [*map(constant, at)])
                for result, shape in zip(results, shapes, strict=True)
                for at in itertools.product(*map(range, shape))
            ]

        def stacked(shape: list[int]) -> Atom:
            return (
                builder.stack([stacked(shape[1:]) for _ in range(shape[0])])
                if shape
                else next(found)
            )

        found = iter(builder.branch(self(op.condition), side))
        return [*map(stacked, shapes)]

    # Unrolling

    def _unrolled_weight(self, statement: Statement, fixed: set[Atom]) -> float:
        """Count the statements after unrolling. `fixed` collects what would be constant."""
        op = statement.op

        def is_fixed(atom: Atom) -> bool:
            return atom in fixed or isinstance(self(atom), Const)

        if isinstance(op, ir.Apply) and all(map(is_fixed, op.arguments)):
            fixed.update(statement.results)
            return 0
        steps = 1
        if isinstance(op, ir.For | ir.Loop):
            if op.bound is None or not is_fixed(op.bound):
                return float("inf")
            bound = self(op.bound)
            steps = bound.value if isinstance(bound, Const) else _LONGEST_UNROLLED
            if not 0 < steps <= _LONGEST_PIECED:
                return float("inf")
            fixed.add(op.index)
        inside = list(statement.children())
        weight = steps * sum(self._unrolled_weight(each, fixed) for each in inside)
        if isinstance(op, ir.If) and is_fixed(op.condition):
            return weight / 2  # one side is left
        if steps > _LONGEST_UNROLLED:
            picks = any(
                isinstance(each.op, ir.If) and each.op.condition in fixed for each in inside
            )
            moves = all(
                is_trivial(each) or ir.blocks(each.op) for each in ir.Block((statement,)).walk()
            )
            if not (picks and moves) or any(each.loops for each in inside):
                return float("inf")
        picked = (
            isinstance(op, ir.Index)
            and op.array.dtype.is_integer
            and all(map(is_fixed, op.indices))
        )
        return 0 if picked else 1 + weight  # a list of positions is mostly known by then

    def _picks_columns(self, loop: ir.For) -> bool:
        """Tell whether a short loop runs over a last axis, around long loops that could be fused.

        The sum of an `(n, 3)` array's rows is such a loop.
        """
        bound = self(loop.bound)
        if not (isinstance(bound, Const) and 1 < bound.value <= _LONGEST_UNROLLED):
            return False
        inner = [each for own in loop.body.statements if own.loops for each in own.children()]
        if len([*loop.body.walk()]) > _LARGEST_JAMMED or any(each.loops for each in inner):
            return False
        places = (each.op for each in inner if isinstance(each.op, ir.Index | ir.Add))
        return any(len(each.indices) > 1 and each.indices[-1] is loop.index for each in places)

    def _unroll(self, op: ir.For | ir.Loop) -> list[Atom]:
        builder, location, bound = self.builder, self.builder.location, self(op.bound or ZERO)
        assert isinstance(bound, Const)
        states = self.each(op.starts) if isinstance(op, ir.Loop) else []
        rows = []
        for position in range(bound.value):
            self.values.update(zip(ir.bound_by(op), (constant(position), *states), strict=True))
            results = self.block(op.body)
            states = results[: len(states)]
            rows.append(results[len(states) :])
            # The next copy has constants of its own.
            for statement in op.body.walk():
                for variable in (*statement.results, *ir.bound_by(statement.op)):
                    self.values.pop(variable, None)
        for variable in ir.bound_by(op):
            del self.values[variable]
        builder.location = location
        summed = op.summed if isinstance(op, ir.For) else [False] * len(rows[0])
        return states + [
            builder.fold("add_terms", column) if sums else builder.stack(column)
            for column, sums in zip(zip(*rows, strict=True), summed, strict=True)
        ]

    # Whole vectors and matrices

    def _sweep(self, statement: Statement, kind: str, vectors: list[Atom]) -> Atom:
        builder, (size,) = self.builder, vectors[0].shape
        if kind == "argsort":
            routine = "partition" if self._is_of_bools(vectors[0]) else kind
            return self._inline(statement, Written("sorting", routine), vectors)[0]
        short = isinstance(size, Const) and 0 < size.value <= _LONGEST_UNROLLED
        if kind in ("max", "min") and not short:
            return builder.sweep(kind, *vectors)
        if kind in ("argmax", "argmin") and not (
            isinstance(size, Const) and size.value <= _LONGEST_PIECED
        ):
            builder.require(
                builder.apply("greater", size, ZERO),
                failure_of(statement).message,
                raises=ValueError,
            )
            return _first_extreme(builder, kind.removeprefix("arg"), vectors[0])
        if SWEEPS[kind].selects:
            builder.require(
                builder.apply("greater", size, ZERO),
                failure_of(statement).message,
                raises=ValueError,
            )
            states = [builder.index(vectors[0], [ZERO]), ZERO]
        else:
            states = [constant(kind in ("prod", "cumprod", "all"), vectors[0].dtype)]
        if isinstance(size, Const) and short:
            partials = []
            for position in map(constant, range(size.value)):
                states = _sweep_step(builder, kind, states, vectors, position)
                partials.append(states[0])
            states += [] if SWEEPS[kind].reduces else [builder.stack(partials)]
        else:
            steps = Steps(builder, size)
            states = [steps.carry(each) for each in states]
            with builder.inside(steps.scope):
                states = _sweep_step(builder, kind, states, vectors, steps.index)
            states = steps.finish(states, [] if SWEEPS[kind].reduces else states)
        return states[-1]

    def _is_of_bools(self, vector: Atom) -> bool:
        """Tell whether a vector holds bools as integers, as it does to find a mask's positions."""
        maker = self.builder.definitions.get(vector)
        if not (maker and isinstance(maker.op, ir.For)):
            return False
        source = self.builder.applied(maker.op.body.results[maker.results.index(vector)], "i64")
        return source is not None and source[0].dtype is ir.BOOL

    def _operation(
        self, statement: Statement, operation: ArrayOperation, operands: list[Atom]
    ) -> Sequence[Atom]:
        """Inline the operation's routine for small arrays, if it has one and they are small."""
        builder, first = self.builder, operands[0].shape
        is_small = all(
            isinstance(size, Const) and 0 < size.value <= _LARGEST_INLINE_MATRIX for size in first
        )
        if not (operation.small and is_small):
            return builder.call(operation.name, *operands)

        def with_column(array: Atom) -> Atom:
            return builder.array((*array.shape, ONE), lambda at: builder.index(array, at[:-1]))

        def without_column(array: Atom) -> Atom:
            return builder.array(array.shape[:-1], lambda at: builder.index(array, [*at, ZERO]))

        given = [
            with_column(each) if len(each.shape) < len(wanted.sizes) else each
            for each, wanted in zip(operands, operation.takes, strict=True)
        ]
        found = zip(self._inline(statement, operation.small, given), statement.results, strict=True)
        return [without_column(v) if len(v.shape) > len(old.shape) else v for v, old in found]


def _first_extreme(builder: Builder, kind: str, vector: Atom) -> Atom:
    """Find the first extreme in separate passes, which have lanes where one loop would not."""
    best, apply = builder.sweep(kind, vector), builder.apply

    def position(at: tuple[Atom, ...]) -> Atom:
        element = builder.index(vector, at)
        wins = apply("equal", element, best)
        if element.dtype.is_float:
            wins = apply("logical_or", wins, apply("isnan", element))
        return apply("where", wins, at[0], vector.shape[0])

    return builder.sweep("min", builder.array(vector.shape, position))


def _sweep_step(
    builder: Builder, kind: str, states: list[Atom], vectors: list[Atom], index: Atom
) -> list[Atom]:
    apply, best = builder.apply, states[0]
    element, *others = (builder.index(each, [index]) for each in vectors)
    if kind in _STEPS:
        return [apply(_STEPS[kind], best, element)]
    if kind == "recurrence":
        return [apply("add", apply("scale", element, best), *others)]
    if kind in ("max", "min"):
        return [element if element is best else apply(kind, best, element)]
    wins = apply("greater" if kind == "argmax" else "less", element, best)
    if best.dtype.is_float:  # the first NaN wins
        first_nan = apply("logical_and", apply("isnan", element), apply("equal", best, best))
        wins = apply("logical_or", wins, first_nan)
    return [apply("where", wins, element, best), apply("where", wins, index, states[1])]
