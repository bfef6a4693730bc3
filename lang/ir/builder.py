"""The one way to make IR. Every pass emits through a `Builder`.

As it goes the builder infers types and shapes, folds constants, proves indices in bounds, merges
common subexpressions and lifts what a loop does not change (see `scopes`).
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import reduce

from chad.lang import ir
from chad.lang.errors import Raises
from chad.lang.frozen import frozen
from chad.lang.ir import FALSE, I64, ONE, TRUE, ZERO, Atom, Const, DType, Statement, Var, constant
from chad.lang.ir.folding import fold
from chad.lang.ir.ranges import Polynomial
from chad.lang.ir.regions import Differentiand
from chad.lang.ir.replay import Replay
from chad.lang.ir.scopes import Scope, ScopeStack
from chad.lang.ops.formulas import Term
from chad.lang.ops.operations import OPERATIONS
from chad.lang.ops.primitives import COMPARISONS, PRIMITIVES
from chad.lang.ops.sweeps import SWEEPS

Shape = tuple[Atom, ...]


class RaggedError(Exception):
    """The size of what a loop yields depends on the loop's index."""


@frozen
class OpenLoop:
    bound: Atom
    index: Var
    scope: Scope


class Builder(ScopeStack):
    def __init__(self, parameters: Sequence[Var] = ()) -> None:
        super().__init__()
        self.parameters: tuple[Var, ...] = ()
        self.default_raises: Raises = None  # for the checks that name no class of exception
        self.before_check: Callable[[ir.Assert], None] | None = None  # may raise in its place
        self.checks: list[ir.Assert] = []  # all that have been emitted, in order
        self.add_parameters(parameters)

    def add_parameters(self, parameters: Sequence[Var]) -> None:
        self.parameters += tuple(parameters)
        for size in ir.Function(tuple(parameters), ir.Block(())).sizes:
            self.ranges.declare_size(size)

    def finish(self, results: Iterable[Atom]) -> ir.Function:
        return ir.Function(self.parameters, self.scope.block(results))

    def operation(self, atom: Atom) -> ir.Operation | None:
        statement = self.definitions.get(atom)
        return statement.op if statement else None

    def applied(self, atom: Atom, primitive: str) -> tuple[Atom, ...] | None:
        """Return the operands if `atom` is the result of that primitive, and else None."""
        op = self.operation(atom)
        return op.arguments if isinstance(op, ir.Apply) and op.primitive == primitive else None

    def _emit(self, op: ir.Operation, dtype: DType, shape: Shape) -> Var:
        if earlier := self._reusable.get(op):
            return earlier
        result = Var(dtype, shape)
        self._place(Statement((result,), op, self.location), op)
        return result

    # Scalars

    def apply(self, primitive: str, *arguments: Atom) -> Atom:
        if self._decided:
            arguments = tuple(self._decided.get(each, each) for each in arguments)
        op = ir.Apply(primitive, arguments)
        if earlier := self._reusable.get(op):
            return self.decide(earlier)
        if folded := fold(self, op):
            return folded
        if polynomial := self.ranges.combine(op):
            return self._integer(op, polynomial)
        result = self._emit(op, PRIMITIVES[primitive].gives or arguments[-1].dtype, ())
        if result.dtype is I64 and arguments[-1].dtype is I64:
            self.ranges.declare(result, op)
        return result

    def _integer(self, op: ir.Apply, polynomial: Polynomial) -> Atom:
        """Emit integer arithmetic. Integers with one polynomial become one variable."""
        if polynomial.constant is not None:
            return constant(polynomial.constant)
        unknowns = polynomial.unknowns
        if list(polynomial.terms.values()) == [1] and polynomial.degree == 1:
            return unknowns.pop()
        if earlier := self._reusable.get(polynomial.key):
            return earlier
        if any(not self.ranges.polynomial(each).unknowns <= unknowns for each in op.arguments):
            return self._spell(polynomial)  # so that (i + m) - i + 1 does not depend on i
        result = Var(I64)
        self._place(Statement((result,), op, self.location), polynomial.key)
        self.ranges.declare_polynomial(result, polynomial)
        return result

    def _spell(self, polynomial: Polynomial) -> Atom:
        total: Atom = ZERO
        ordered = sorted(polynomial.terms.items(), key=lambda term: (not term[0], term[1] < 0))
        for monomial, factor in ordered:
            term = self.fold("multiply", [constant(abs(factor)), *monomial])
            total = self.apply("add" if factor > 0 else "subtract", total, term)
        return total

    def fold(self, primitive: str, atoms: Iterable[Atom]) -> Atom:
        """Combine the atoms from left to right with a primitive of two operands."""
        return reduce(lambda a, b: self.apply(primitive, a, b), atoms)

    def cast(self, atom: Atom, dtype: DType) -> Atom:
        return atom if atom.dtype is dtype else self.map(dtype.value, atom)

    def decide(self, condition: Atom) -> Atom:
        """Return the condition, or its value if a branch around it or an assert has settled it."""
        return self._decided.get(condition, condition)

    # Sizes

    def length(self, size: Atom) -> Atom:
        """Return the length of an axis with this size. A negative size counts as 0."""
        if isinstance(size, Const):
            return size if size.value > 0 else ZERO
        return size if self.ranges.is_size(size) else self.apply("max", size, ZERO)

    def count(self, shape: Shape) -> Atom:
        return self.fold("multiply", [ONE, *map(self.length, shape)])

    def same_length(self, a: Atom, b: Atom) -> Atom:
        return self.apply("equal", self.length(a), self.length(b))

    def is_at_most_one(self, size: Atom) -> bool:
        """Tell whether a size is known to be 0 or 1, even if its arithmetic could wrap."""
        limited = ONE in (self.applied(size, "min") or ())
        return limited or self.apply("less_equal", size, ONE) is TRUE

    def as_bound(self, size: Atom) -> Atom:
        """Strip `max(size, 0)` from a size. A loop's bound needs none, and proofs go better."""
        clamped = self.applied(size, "max")
        return clamped[0] if clamped and clamped[1] is ZERO else size

    def within(self, indices: Sequence[Atom], shape: Shape, here: bool = False) -> bool:
        """Tell whether the indices are proved in bounds. `here` admits the enclosing conditions."""
        pairs = zip(indices, shape, strict=False)
        return all(self.ranges.proves_within(index, size, here) for index, size in pairs)

    def is_within(self, index: Atom, size: Atom) -> Atom:
        """Emit the test of whether an index is in bounds."""
        low, high = self.apply("less_equal", ZERO, index), self.apply("less", index, size)
        return self.apply("logical_and", low, high)

    # Arrays

    def index(self, array: Atom, indices: Sequence[Atom]) -> Atom:
        if not indices:
            return array
        source, indices = self.operation(array), tuple(indices)
        if isinstance(source, ir.Index) and not self.outlives(array, source.array):
            return self.index(source.array, source.indices + indices)
        if isinstance(source, ir.Fill) and self.within(indices, array.shape, here=True):
            return self.fill(source.shape[len(indices) :], source.value)
        first = indices[0]
        if isinstance(source, ir.Stack) and isinstance(first, Const):
            if 0 <= first.value < len(source.elements):
                return self.index(source.elements[first.value], indices[1:])
        op = ir.Index(array, indices, checked=not self.within(indices, array.shape))
        return self._emit(op, array.dtype, array.shape[len(indices) :])

    def fill(self, shape: Sequence[Atom], value: Atom) -> Atom:
        bounds = tuple(map(self.as_bound, shape))
        return self._emit(ir.Fill(bounds, value), value.dtype, bounds) if shape else value

    def zeros(self, shape: Sequence[Atom], dtype: DType) -> Atom:
        return self.fill(shape, constant(0, dtype))

    def is_zero(self, atom: Atom) -> bool:
        op = self.operation(atom)
        return ir.equals(op.value if isinstance(op, ir.Fill) else atom, 0)

    def stack(self, elements: Sequence[Atom]) -> Atom:
        shape = (constant(len(elements)), *elements[0].shape)
        return self._emit(ir.Stack(tuple(elements)), elements[0].dtype, shape)

    def reshape(self, array: Atom, shape: Sequence[Atom]) -> Atom:
        bounds, source = tuple(map(self.as_bound, shape)), self.operation(array)
        if bounds == array.shape:
            return array
        if isinstance(source, ir.Fill):
            return self.fill(bounds, source.value)
        before, after = (self.ranges.polynomial(self.count(each)) for each in (array.shape, bounds))
        safe = self.ranges.proves(before - after) and self.ranges.proves(after - before)
        return self._emit(ir.Reshape(array, bounds, checked=not safe), array.dtype, bounds)

    def sweep(self, kind: str, *vectors: Atom) -> Atom:
        entry = SWEEPS[kind]
        shape = () if entry.reduces else vectors[0].shape
        checked = entry.selects and not self.within([ZERO], vectors[0].shape)
        op = ir.Sweep(kind, vectors, checked)
        return self._emit(op, entry.gives or vectors[0].dtype, shape)

    def call(self, name: str, *operands: Atom) -> tuple[Var, ...]:
        """Emit an operation of `OPERATIONS`, and return all its results."""
        op = ir.Call(name, operands)
        if earlier := self._reusable.get(op):
            return self.definitions[earlier].results
        types = OPERATIONS[name].result_types([Term(self, each) for each in operands])
        results = tuple(Var(dtype, shape) for dtype, shape in types)
        self._place(Statement(results, op, self.location), op)
        return results

    def transposed(
        self,
        linear: Callable[[Sequence[Atom]], Sequence[Atom]],
        like: Sequence[Atom],
        seeds: Sequence[Atom],
    ) -> list[Atom]:
        """Apply the transpose of a linear map to `seeds`. The map takes floats such as `like`."""
        function = Differentiand(self, [self.zeros(each.shape, each.dtype) for each in like])
        with self.inside(function.scope):
            values = linear(function.inputs)
        return function.finish(values, False, seeds)[-len(like) :]

    def update(
        self, array: Atom, indices: Sequence[Atom], spans: Sequence[bool], value: Atom
    ) -> Atom:
        if not indices:
            return value
        checked = not all(
            span or self.within([index], (size,))
            for index, span, size in zip(indices, spans, array.shape, strict=False)
        )
        op = ir.Update(array, tuple(indices), tuple(spans), value, checked)
        result = self._emit(op, array.dtype, array.shape)
        if isinstance(array, Var) and array.name:
            ir.adopt_name(result, array.name.passed_on())
        return result

    def part(
        self, array: Atom, indices: Sequence[Atom], spans: Sequence[bool], like: Shape
    ) -> Atom:
        """Emit a read of what an update at these indices, with a value shaped `like`, replaces."""

        def element(at: Shape) -> Atom:
            offsets = iter(at)
            pairs = zip(indices, spans, strict=True)
            return self.index(
                array, [self.apply("add", k, next(offsets)) if span else k for k, span in pairs]
            )

        return self.array(like[: sum(spans)], element)

    def array(self, shape: Sequence[Atom], element: Callable[[Shape], Atom]) -> Atom:
        """Emit `for i < shape[0], j < shape[1], ... { element((i, j, ...)) }`."""
        return self._nest(tuple(shape), element, (), summed=False)

    def total(self, shape: Sequence[Atom], element: Callable[[Shape], Atom]) -> Atom:
        """Emit the sum of the elements that `array` would give."""
        return self._nest(tuple(shape), element, (), summed=True)

    def _nest(
        self, shape: Shape, element: Callable[[Shape], Atom], at: Shape, summed: bool
    ) -> Atom:
        if not shape:
            return element(at)
        loop = self.begin_loop(shape[0])
        with self.inside(loop.scope):
            value = self._nest(shape[1:], element, (*at, loop.index), summed)
        return self.end_loop(loop, [value], [summed])[0]

    def map(self, primitive: str, *arrays: Atom) -> Atom:
        """Apply a primitive at each position of some arrays that have one shape."""
        return self.array(
            arrays[0].shape,
            lambda at: self.apply(primitive, *(self.index(each, at) for each in arrays)),
        )

    # Effects

    def open(self, start: Atom) -> Var:
        accumulator = Var(start.dtype, start.shape)
        self._place(Statement((accumulator,), ir.Open(start), self.location))
        return accumulator

    def add(self, accumulator: Var, indices: Sequence[Atom], value: Atom) -> None:
        checked = not self.within(indices, accumulator.shape)
        if checked or not self.is_zero(value):
            op = ir.Add(accumulator, tuple(indices), value, checked)
            self._place(Statement((), op, self.location))

    def close(self, accumulator: Var) -> Var:
        result = Var(accumulator.dtype, accumulator.shape, accumulator.name)
        self._place(Statement((result,), ir.Close(accumulator), self.location))
        return result

    def require(
        self,
        condition: Atom,
        message: str,
        template: str = "",
        details: Sequence[Atom] = (),
        implied: bool = False,
        raises: Raises = None,
    ) -> None:
        """Emit an assert, unless it is known to hold. Later code may assume the condition."""
        if self.decide(condition) is not TRUE:
            raises = raises or self.default_raises
            op = ir.Assert(condition, message, template, tuple(details), implied, raises)
            if self.before_check:
                self.before_check(op)
            self._place(Statement((), op, self.location))
            self.checks.append(op)
            self._assume(condition, True)

    def _assume(self, condition: Atom, holds: bool) -> None:
        scope, pending = self.scope, [(condition, holds)]
        while pending:
            condition, holds = pending.pop()
            if isinstance(condition, Const) or condition in self._decided:
                continue
            self._decided[condition] = scope.decided[condition] = TRUE if holds else FALSE
            op = self.operation(condition)
            if not isinstance(op, ir.Apply):
                continue
            if op.primitive == "logical_not":
                pending.append((op.arguments[0], not holds))
            elif op.primitive == ("logical_and" if holds else "logical_or"):
                pending += [(each, holds) for each in op.arguments]
            elif op.primitive in COMPARISONS and op.arguments[0].dtype is I64:
                for fact in self._consequences(op, holds):
                    scope.facts += self.ranges.assume(fact, local=scope.depth > 0)

    def _consequences(self, comparison: ir.Apply, holds: bool) -> list[Polynomial]:
        """Return the polynomials that the outcome of a comparison shows not to be negative."""
        name, (a, b), polynomial = (
            comparison.primitive,
            comparison.arguments,
            self.ranges.polynomial,
        )
        if not (self.ranges.cannot_wrap(a) and self.ranges.cannot_wrap(b)):
            return []
        if name in ("equal", "not_equal"):
            pairs = ((a, b), (b, a)) if holds == (name == "equal") else ()
            return [
                polynomial(high) - polynomial(low)
                for high, other in pairs
                for low in dict.fromkeys((other, self.as_bound(other)))
                if self.ranges.cannot_wrap(low)
            ]
        gap = polynomial(b) - polynomial(a)
        gap = (gap if name.startswith("less") else -gap) - (not name.endswith("equal"))
        return [gap if holds else -gap - 1]

    # Loops

    def begin_loop(self, bound: Atom, name: ir.Name | None = None) -> OpenLoop:
        index, bound = Var(I64, name=name), self.as_bound(bound)
        scope = self.new_scope([index])
        self.ranges.declare_index(index, bound)
        return OpenLoop(bound, index, scope)

    def end_loop(
        self, loop: OpenLoop, yields: Sequence[Atom], summed: Sequence[bool]
    ) -> list[Atom]:
        wanted = list(zip(yields, summed, strict=True))
        found = {key: known for key in wanted if (known := self._without_loop(loop, *key))}
        rest = [key for key in dict.fromkeys(wanted) if key not in found]
        body = loop.scope.block(value for value, _ in rest)
        if rest or not all(each.pure for each in body.statements):
            results = tuple(
                Var(
                    value.dtype,
                    () if sums else self.stacked_shape(loop.bound, [loop.index], body, value),
                )
                for value, sums in rest
            )
            op = ir.For(loop.bound, loop.index, body, tuple(sums for _, sums in rest))
            placed = self.place_compound(Statement(results, op, self.location))
            found.update(zip(rest, placed, strict=True))
        return [found[key] for key in wanted]

    def _without_loop(self, loop: OpenLoop, value: Atom, summed: bool) -> Atom | None:
        """Return a loop's result if it needs no loop, as `for i < size(a) { a[i] }` does not."""
        if summed:
            never = isinstance(loop.bound, Const) and loop.bound.value <= 0
            return constant(0, value.dtype) if never or ir.equals(value, 0) else None
        op = self.operation(value)
        if self.visible(value) and not value.shape:
            return self.fill((loop.bound,), value)
        if isinstance(op, ir.Fill) and all(map(self.visible, ir.operands(op))):
            return self.fill((loop.bound, *op.shape), op.value)
        if isinstance(op, ir.Index) and op.indices[-1] is loop.index and not op.checked:
            *outer, _ = op.indices
            whole = op.array.shape[len(outer)] is loop.bound
            if whole and all(map(self.visible, (op.array, *outer))):
                return self.index(op.array, outer)
        return None

    def stacked_shape(
        self, bound: Atom, varying: Sequence[Var], body: ir.Block, value: Atom
    ) -> Shape:
        """Return the shape of a loop's array of `value`, whose sizes must not be `varying`."""

        def lifted(size: Atom) -> Atom:
            # A size can be the same in every iteration, yet stay in the loop because it can fail.
            steps = ir.Block(tuple(body.needed_for([size])), (size,))
            if not steps.free.isdisjoint(varying):
                raise RaggedError
            runs, replay = self.apply("greater", bound, ZERO), Replay(self, effects=False)
            return self.choose(runs, lambda: replay.block(steps)[0], lambda: ZERO)

        return (bound, *(size if self.visible(size) else lifted(size) for size in value.shape))

    # Branches

    def begin_branch(self, condition: Atom, holds: bool) -> Scope:
        scope = Scope(self.scope.depth + 1, self.scope.depth + 1)
        with self.inside(scope):
            self._assume(condition, holds)
        return scope

    def end_branches(
        self, condition: Atom, scopes: Sequence[Scope], pairs: Sequence[tuple[Atom, Atom]]
    ) -> list[Atom]:
        """Emit the `If`, and return its results. `pairs` has what the two sides give for each."""
        found: dict[tuple[Atom, Atom], Atom] = {}
        results: dict[tuple[Atom, Atom], Var] = {}

        def join(a: Atom, b: Atom) -> Atom:
            if (a, b) not in found:
                if self.visible(a) and self.visible(b) and (a is b or not a.shape):
                    found[a, b] = a if a is b else self.apply("where", condition, a, b)
                else:
                    shape = tuple(map(join, a.shape, b.shape))
                    found[a, b] = results[a, b] = Var(a.dtype, shape)
            return found[a, b]

        for pair in pairs:
            join(*pair)
        then, otherwise = (
            scope.block(pair[side] for pair in results) for side, scope in enumerate(scopes)
        )
        if results or not all(each.pure for each in then.statements + otherwise.statements):
            op = ir.If(condition, then, otherwise)
            placed = self.place_compound(Statement(tuple(results.values()), op, self.location))
            found.update(zip(results, placed, strict=True))
        return [found[pair] for pair in pairs]

    def branch(self, condition: Atom, side: Callable[[bool], Sequence[Atom]]) -> list[Atom]:
        """Emit `if condition { side(True) } else { side(False) }`."""
        condition = self.decide(condition)
        if isinstance(condition, Const):
            return list(side(condition.value))
        scopes, yields, location = [], [], self.location
        for holds in (True, False):
            scopes.append(self.begin_branch(condition, holds))
            with self.inside(scopes[-1]):
                yields.append(side(holds))
        self.location = location
        return self.end_branches(condition, scopes, list(zip(*yields, strict=True)))

    def choose(
        self, condition: Atom, then: Callable[[], Atom], otherwise: Callable[[], Atom]
    ) -> Atom:
        return self.branch(condition, lambda holds: [then() if holds else otherwise()])[0]
