"""The place that is being translated: its lanes, and the array code so far.

See Note [Lanes in exported code].
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from chad._export.code import (
    TARGET,
    Check,
    Code,
    Form,
    Let,
    Live,
    Statement,
    Variable,
    Write,
    call,
    form,
    joined,
    packed,
    view,
)
from chad._export.facts import NOUGHT, Facts
from chad.lang import ir
from chad.lang.errors import NOWHERE
from chad.lang.ir import BOOL, F32, F64, I32, I64, REAL, Atom, DType, Name, Var
from chad.lang.ir.ranges import Polynomial

_TYPES = {F64: "np.float64", F32: "np.float32", I64: "np.int64", I32: "np.int32", BOOL: "np.bool_"}
_PYTHON_TYPES = {F64: "float", BOOL: "bool"}


@dataclass(eq=False)
class Lane:
    """The values of an index, from `start` on. A `length` below 0 counts as 0."""

    variable: Var
    length: Polynomial
    start: Polynomial = NOUGHT
    loops: frozenset[Var] = frozenset()  # the indices of the `for`s whose iterations it has
    depth: int = field(default_factory=itertools.count().__next__)


Axis = Lane | int  # a number is one of the value's own axes, as it has them in the IR


@dataclass(frozen=True, eq=False)
class Value:
    """The array that holds a value in all lanes. It lacks the axes along which it is constant."""

    code: Code
    axes: tuple[Axis, ...]
    dtype: DType
    is_weak: bool = False  # it may be a number of Python's own, whose arithmetic differs
    constant: float | None = None
    recipe: Recipe | None = None
    is_count: bool = False  # it is made of sizes, and so is finite and not 0

    @property
    def lanes(self) -> list[Lane]:
        return [each for each in self.axes if isinstance(each, Lane)]

    def made_by(self, *kinds: str) -> tuple[Value, ...]:
        """Return the operands, if one of these operations has made the value."""
        return self.recipe.operands if self.recipe and self.recipe.kind in kinds else ()


@dataclass(frozen=True)
class Recipe:
    """How a value was made, so that a use of it can choose a better form."""

    kind: str  # a primitive, or "sum" or "cast"
    operands: tuple[Value, ...]
    lanes: tuple[Lane, ...] = ()  # those of a sum


class NoArrayFormError(Exception):
    """The innermost of the `for`s of these lanes must be a Python loop."""

    def __init__(self, lanes: Iterable[Lane]) -> None:
        self.loops = frozenset().union(*(each.loops for each in lanes))


class UnmaskableError(Exception):
    """This must run only in the lanes that take the branch around it."""


@dataclass
class Scope:
    """A Python block that is being written, with the values that it can use again."""

    statements: list[Statement] = field(default_factory=list)
    known: dict[Code, Variable] = field(default_factory=dict)


def literal(value: float, dtype: DType) -> Value:
    if not dtype.is_float or math.isfinite(value):
        text = str(dtype.numpy.type(value)) if dtype is F32 else repr(value)
    else:
        text = "np.nan" if math.isnan(value) else "np.inf" if value > 0 else "-np.inf"
    return Value(Form(text), (), dtype, is_weak=True, constant=value)


def zero(dtype: DType) -> Value:
    return literal(ir.constant(0, dtype).value, dtype)


def common_axes(values: Iterable[Value]) -> tuple[Axis, ...]:
    """Return all the axes of some values, if possible in the order that one of them has."""
    own = [each.axes for each in values]
    found = dict.fromkeys(axis for each in own for axis in each)
    return next((each for each in own if len(each) == len(found)), in_order(found))


def in_order(axes: Iterable[Axis]) -> tuple[Axis, ...]:
    """Sort axes as the loops are nested, with a value's own axes last."""
    return tuple(sorted(axes, key=lambda it: (0, it.depth) if isinstance(it, Lane) else (1, it)))


def transposed(value: Value, axes: Sequence[Axis]) -> Code:
    """Return the array with its axes in the order that they have among these."""
    order = [value.axes.index(each) for each in axes if each in value.axes]
    if order == sorted(order):
        return value.code
    if len(order) == 2:
        return view("{}.T", value.code)
    if order[:-2] == list(range(len(order) - 2)):
        return view("{}.mT", value.code)
    return view(f"{{}}.transpose({', '.join(map(str, order))})", value.code)


def aligned(value: Value, axes: Sequence[Axis]) -> Code:
    """Return the array, arranged to broadcast against one with these axes."""
    later = itertools.dropwhile(lambda each: each not in value.axes, axes)
    places = [":" if each in value.axes else "None" for each in later]
    code = transposed(value, axes)
    return view(f"{{}}[{', '.join(places)}]", code) if "None" in places else code


def spelled(polynomial: Polynomial, code_of: Callable[[Var], Code]) -> Code:
    """Write a polynomial, with the terms that it adds before those that it subtracts."""
    total: Code | None = None
    for unknowns, factor in polynomial.in_written_order():
        number = factor if total is None else abs(factor)
        factors = [*[Form(str(number))] * (number != 1 or not unknowns), *map(code_of, unknowns)]
        if number == -1 and unknowns:
            factors[:2] = [form("-{}", factors[1])]
        term = (
            Form(" * ".join(["{}"] * len(factors)), tuple(factors)) if factors[1:] else factors[0]
        )
        total = term if total is None else form("{} + {}" if factor > 0 else "{} - {}", total, term)
    return total or Form("0")


class Space:
    def __init__(self, facts: Facts) -> None:
        self.facts, self.location = facts, NOWHERE
        self.real: Code | None = None  # the type of that name, if the program has it
        self.scopes = [Scope()]
        self.values: dict[Var, Value] = {}
        # What each index of a `for` is here: a lane, or in a selection an array of its values.
        self.indices: dict[Var, Lane | Value] = {}
        self.lanes: list[Lane] = []  # those that the present statement runs in
        self.mask: Value | None = None
        self.wanted_order: Sequence[Axis] = ()  # of the axes of the latest place that is added to
        self.totals: dict[Var, Value] = {}  # what each open accumulator holds
        self.total_lanes: dict[Var, tuple[Lane, ...]] = {}  # the lanes in which it was opened
        # For each array of indices that count from the end if negative: those, and the size.
        self.wrapped: dict[Code, tuple[Code, Polynomial]] = {}
        self.definitions: dict[Code, Code] = {}  # of the variables that `bound` has made
        self.single_solves: set[Code] = set()  # those with one matrix, and no batch
        self.cleared: dict[Code, tuple[Value, Form]] = {}  # after `a[place] = 0`: `a`, `a[place]`

    # Statements

    def emit(self, statement: Statement) -> None:
        self.scopes[-1].statements.append(statement)

    def variable(self, word: str, is_array: bool = True) -> Variable:
        return Variable(Name(word), is_array, is_placeholder=True)

    def bound(self, code: Code, is_array: bool = True, word: str = "values") -> Variable:
        """Return a variable that holds this value, which an earlier one may."""
        if isinstance(code, Variable):
            return code
        for scope in self.scopes:
            if code in scope.known:
                return scope.known[code]
        made = self.scopes[-1].known[code] = self.variable(word, is_array)
        self.definitions[made] = code
        self.emit(Let([made], [code], self.location))
        return made

    def let(
        self,
        code: Code,
        axes: Sequence[Axis],
        dtype: DType,
        word: str = "values",
        is_weak: bool = False,
        recipe: Recipe | None = None,
    ) -> Value:
        made = self.bound(code, bool(axes), word)
        return Value(made, tuple(axes), dtype, is_weak and not axes, recipe=recipe)

    def write(self, array: Value, template: str, *parts: Code) -> Value:
        """Emit a change in place, whose first `{}` is the array. Return the new version."""
        made = self.variable("updated")
        self.emit(Write([made], [array.code, form(template, TARGET, *parts)], self.location))
        return Value(made, array.axes, array.dtype)

    def check(
        self, fails: Value, error: type[Exception] | Code, message: str, tells_line: bool = True
    ) -> None:
        """Emit a check, which counts only if some iteration makes it."""
        self.require_unmasked()
        tests = [self.is_running(each) for each in self.doubtful_lanes(fails.axes)]
        if not fails.constant or not tests:
            holds = fails.made_by("logical_not")
            anywhere = (
                form("not np.all({})", holds[0].code) if holds else call("np.any", fails.code)
            )
            tests.append(anywhere if fails.axes else fails.code)
        maker = Live(error, location=self.location) if isinstance(error, type) else error
        text = (
            f"line {self.location.line}: " * (tells_line and bool(self.location.source.text))
            + message
        )
        key = form("raise {}", test := joined("and", tests))
        if not any(key in scope.known for scope in self.scopes):
            self.scopes[-1].known[key] = TARGET
            self.emit(Check([], [test, form("{}({})", maker, Live(text))], self.location))

    @contextmanager
    def inside(self, scope: Scope) -> Iterator[Scope]:
        """Emit into an inner Python block. It may be left and entered again."""
        self.scopes.append(scope)
        try:
            with self.facts.scope():
                yield scope
        finally:
            self.scopes.pop()

    @contextmanager
    def attempt(self) -> Iterator[None]:
        """Take back what has been emitted in here, if that ends with an exception."""
        scope, totals, location = self.scopes[-1], dict(self.totals), self.location
        statements, known = len(scope.statements), len(scope.known)
        try:
            yield
        except Exception:
            del scope.statements[statements:]
            while len(scope.known) > known:
                scope.known.popitem()
            self.totals, self.location = totals, location
            raise

    # Lanes

    @contextmanager
    def running(
        self, lane: Lane, replaced: Sequence[Lane] = (), indices: Sequence[Value] = ()
    ) -> Iterator[None]:
        """Run in one more lane. Those that it replaces have these `indices` in it, if any."""
        before = self.lanes, dict(self.indices)
        self.lanes = [*(each for each in self.lanes if each not in replaced), lane]
        self.indices.update(zip((each.variable for each in replaced), indices, strict=False))
        self.indices[lane.variable] = lane
        try:
            with self.facts.scope():
                yield
        finally:
            self.lanes, self.indices = before

    @contextmanager
    def masked(self, mask: Value | None) -> Iterator[None]:
        before, self.mask = self.mask, mask
        try:
            yield
        finally:
            self.mask = before

    def require_unmasked(self) -> None:
        if self.mask:
            raise UnmaskableError

    def lanes_over(self, shape: Sequence[Atom]) -> list[Lane]:
        """Make a lane for each axis of an array, by which to work on its elements."""
        made = [Lane(Var(I64), self.facts.of(size)) for size in shape]
        for each in made:
            self.indices[each.variable] = each
        return made

    def doubtful_lanes(self, apart_from: Iterable[Axis] = ()) -> list[Lane]:
        """Return the lanes that may have no iteration, so that nothing may fail in them."""
        lanes = (each for each in self.lanes if each not in set(apart_from))
        return [each for each in lanes if not self.facts.is_positive(each.length)]

    def is_running(self, lane: Lane) -> Code:
        return self.is_nonnegative(lane.length - 1)

    # Integers that are the same in all lanes

    def size(self, polynomial: Polynomial) -> Code:
        return spelled(polynomial, self.unknown)

    def unknown(self, variable: Var) -> Code:
        if extreme := self.facts.extremes.get(variable):
            name, a, b = extreme
            first, second = sorted((a, b), key=lambda each: each.constant is not None)
            word = "larger" if name == "max" else "smaller"
            return self.bound(call(name, self.size(first), self.size(second)), False, word)
        return self.values[variable].code

    def is_nonnegative(self, polynomial: Polynomial) -> Code:
        """Write that test with positive terms on both sides, as in `n > 2`."""
        is_strict = polynomial.terms.get((), 0) < 0
        terms = (polynomial + is_strict).terms
        high = Polynomial({each: factor for each, factor in terms.items() if factor > 0})
        left, right = high, high - Polynomial(terms)
        symbol = ">" if is_strict else ">="
        if left.constant is not None:
            left, right, symbol = right, left, symbol.replace(">", "<")
        return form(f"{{}} {symbol} {{}}", self.size(left), self.size(right))

    def count(self, length: Polynomial) -> Code:
        return self.size(self.facts.clamped(length))

    def lengths(self, axes: Sequence[Axis], shape: Sequence[Atom] = ()) -> list[Code]:
        sizes = (it.length if isinstance(it, Lane) else self.facts.of(shape[it]) for it in axes)
        return [*map(self.count, sizes)]

    # Arrays

    def type_of(self, dtype: DType, is_brief: bool = False) -> Code:
        """Return the code for a type of NumPy. `is_brief` allows Python's, where it means that."""
        if dtype is REAL:
            assert self.real
            return self.real
        return Form(_PYTHON_TYPES[dtype] if is_brief and dtype in _PYTHON_TYPES else _TYPES[dtype])

    def strong(self, value: Value) -> Value:
        """Return the value as one of NumPy's."""
        if not value.is_weak:
            return value
        return Value(form("{}({})", self.type_of(value.dtype), value.code), (), value.dtype)

    def typed(self, value: Value) -> Value:
        """Return the value as one of NumPy's, unless Python's own would have the same type."""
        return value if value.dtype in (F64, I64, BOOL) else self.strong(value)

    def new_array(self, function: str, lengths: Sequence[Code], dtype: DType) -> Code:
        types = [] if dtype is F64 else [self.type_of(dtype, is_brief=True)]
        return call(function, packed(lengths), *types)

    def full(self, value: Value, axes: Sequence[Axis], shape: Sequence[Atom] = ()) -> Value:
        """Return the value with just these axes. `shape` has the sizes of its own."""
        if len(value.axes) == len(axes):
            code = transposed(value, axes)
            return value if code is value.code else Value(code, tuple(axes), value.dtype)
        lengths = self.lengths(axes, shape)
        if value.axes:
            code = view("np.broadcast_to({}, {})", aligned(value, axes), packed(lengths))
        elif value.constant == 1 or (value.constant == 0 and str(value.constant)[0] != "-"):
            code = self.new_array("np.ones" if value.constant else "np.zeros", lengths, value.dtype)
        else:
            code = call("np.full", packed(lengths), self.typed(value).code)
        return Value(code, tuple(axes), value.dtype)

    def whole(self, value: Value, shape: Sequence[Atom], lanes: Iterable[Lane] = ()) -> Value:
        """Return the value with all its own axes in order, after its lanes and these."""
        axes = in_order({*value.lanes, *lanes, *range(len(shape))})
        return self.full(value, axes, shape)

    def spread(self, value: Value, lanes: Iterable[Lane]) -> Value:
        """Return a scalar with these axes too, so that nothing is done with it if one is empty."""
        return self.full(value, in_order({*value.axes, *lanes})) if lanes else value
