"""Read a Python function for the argument types of one call, and return its program.

A function that cannot be read for all sizes, such as one that indexes a tuple in a loop, is read
for the size that it has in this call, if that is small.
"""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Collection, Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from chad.lang import ir, limits, nested, progress
from chad.lang.ad import frontend, syntax
from chad.lang.ad.syntax import KEYWORDS
from chad.lang.arrays import types
from chad.lang.arrays.values import UNIT, Compound, Context, Site, Tensor, Value, tuple_of
from chad.lang.compiling import compiling
from chad.lang.errors import CompileError, Location
from chad.lang.foreign import is_tensor
from chad.lang.frozen import frozen
from chad.lang.ir import F64, I64, Atom, Var
from chad.lang.ir.builder import Builder
from chad.lang.python.capture import captures
from chad.lang.python.capture.argument_types import (
    ArgumentType,
    Foreign,
    Identity,
    Numeric,
    numerics,
)
from chad.lang.python.capture.captures import Captures, Guard, Input, Supplied
from chad.lang.python.capture.sizes import (
    FIXED,
    Place,
    Same,
    SizesOfCall,
    brought_together,
    size_at,
)
from chad.lang.python.host.checks import FailedCheckError
from chad.lang.python.host.host import Host
from chad.lang.python.host.imports import remembered
from chad.lang.python.host.journal import Journal, Run, out_of_order
from chad.lang.python.host.steps import Leaf, Step
from chad.lang.python.host.ties import tied
from chad.lang.python.reader.reader import Reader
from chad.lang.python.values import complexes, doubts, refusals, result_types, trees, views
from chad.lang.python.values.decisions import (
    Decision,
    Decisions,
    FixInteger,
    FixSize,
    Follow,
    KeepOrder,
    Postpone,
    RestartError,
    RunWhole,
    Unroll,
)
from chad.lang.python.values.lookups import Lookup
from chad.lang.python.values.objects import Box, Cell, Number, Object
from chad.lang.python.values.state import spelled
from chad.lang.python.values.surveys import Survey, surveying
from chad.lang.python.values.unused_values import with_checks_kept


class Role(NamedTuple):
    """What the caller will do with the program, besides running it on this call's leaves."""

    varying: frozenset[int] = frozenset()  # the leaves that it may differentiate
    # The leaves whose values it does not have, if it is another framework. Then that framework's
    # arrays in globals and closures are such leaves too.
    traced: frozenset[int] | None = None


@frozen
class Call:
    """One call of the function: the names, the types and the leaves of its arguments."""

    function: Object
    location: Location
    name: str
    names: Sequence[str]
    forms: Sequence[ArgumentType]
    keywords: int  # how many of the last arguments are given by name
    leaves: Sequence[Any]
    defaulted: frozenset[str] = frozenset()  # the parameters that the caller has left out
    objects: Sequence[Any] = ()  # the foreign data among the arguments
    role: Role = Role()
    has_data: bool = True  # if not, its arrays are zeros that only have the right shapes

    def leaves_of(self, arguments: Collection[int]) -> frozenset[int]:
        """Return the positions of the leaves of the arguments at these positions."""
        owners = [at for at, form in enumerate(self.forms) for _ in numerics(form)]
        return frozenset(position for position, at in enumerate(owners) if at in arguments)


@frozen
class Reading:
    """The program for a call, and the conditions under which it serves later calls.

    The program's leaves are those of the call, and then those of the `inputs`.
    """

    program: types.Program
    parameters: Sequence[str]  # the program's name for each argument, or "" if it has no leaves
    result: trees.Tree
    inputs: Sequence[Input]
    reads: Sequence[Guard | Input]  # all that has been looked up outside, in order
    equal: Sequence[tuple[Place, Place]]  # the pairs of sizes that must stay equal
    frozen: dict[int, int]  # the integers that are constants, by leaf
    written: Sequence[int]  # the leaves that Python would have changed
    changes_arguments: bool  # it writes to their arrays or to their containers
    prologue: Sequence[Step] = ()  # see Note [Host values]
    keeps_order: bool = False  # all that can change is looked up by the prologue
    whole_calls: tuple[Decision, ...] = ()  # the decisions to run a call in CPython

    @property
    def guards(self) -> list[Guard]:
        """The checks that each later call must make."""
        return [each for each in self.reads if isinstance(each, Guard) and not each.is_fixed]


@dataclass
class _Knowledge:
    """What one attempt to read the function has found out, for the next attempt."""

    changing: set[Lookup]
    decisions: Decisions = field(default_factory=Decisions)
    hints: dict[Site, ir.DType] = field(default_factory=dict)
    inputs: dict[Lookup, Input] = field(default_factory=dict)
    same: Same = field(default_factory=Same)
    may_survey: bool = True  # see Note [Surveys]

    def anew(self, *dropped: type) -> _Knowledge:
        """Return the decisions alone, without those of some kinds, or on particular inputs."""
        kept = (it for it in self.decisions if not isinstance(it, (FixSize, FixInteger, *dropped)))
        return _Knowledge(self.changing, Decisions(kept))


def read(call: Call, changing: set[Lookup], journal: Journal) -> tuple[Reading, list[Any]]:
    """Read a function, starting again after each new decision, until an attempt settles.

    Return the reading, and the leaves of its program for this call. `changing` has the look-ups of
    the global numbers that are to be inputs, and not constants.
    """
    known, work = _Knowledge(changing), limits.Rereading()
    known.decisions |= journal.whole_calls
    if journal.epoch or any(each.function is remembered for each in changing):
        known.decisions.add(KeepOrder())
    with compiling(call.location), progress.about(call.name), progress.stage("reading"):
        while True:
            attempt = _Try(call, known, journal)
            try:
                with contextlib.suppress(RestartError):
                    if reading := attempt.reading():
                        return reading, attempt.leaves
            except FailedCheckError as failure:
                raise failure.error from None
            except MemoryError:  # constants are computed now, as in `"a" * 10**12`
                message = "reading this function goes over the memory limit"
                raise limits.LimitError(message, call.location) from None
            except CompileError as error:
                postpone = Postpone(error.location)
                if error is not attempt.state.refused_in_branch or postpone in known.decisions:
                    error.message = refusals.reworded(error, error.calls)
                    raise
                known = known.anew(Unroll, Follow)
                known.decisions.add(postpone)
            if KeepOrder() in known.decisions and not attempt.state.host.keeps_order:
                known = known.anew()
            work.count(attempt.reader.growth, attempt.state.builder.location)


class _Try:
    """One attempt to read the function, which declares its parameters and calls the reader."""

    def __init__(self, call: Call, known: _Knowledge, journal: Journal) -> None:
        self.call, self.known = call, known
        self.before = self._progress()
        self.positions: dict[Lookup, int] = {}  # of each input's first leaf
        self.forms: list[ArgumentType] = []
        self.leaves: list[Any] = []
        self.names: list[str] = []
        self._from_steps: set[str] = set()  # of those, the ones that the user has not chosen
        self.taken: set[str] = set()
        self.sizes: dict[Place, Var] = {}
        self.variables: list[Var] = []
        self.cells: dict[int, Cell] = {}
        self.boxes: list[Cell] = []
        self.inputs: dict[Lookup, Object] = {}
        self._objects = itertools.count()
        builder = Builder()
        builder.location = call.location
        # If Python would not raise where a check fails, we are refusing the function.
        builder.default_raises = CompileError
        self.reader = Reader(
            Context(builder, known.hints, Tensor(ir.constant(0, F64))), known.decisions
        )
        self.state, self.sizes_now = self.reader.state, SizesOfCall(builder)
        self.state.outside = Captures(self.state, self._input, known.changing)
        self.state.host = Host(
            self.state, Run(journal, self.leaves), self._supplied, known.changing
        )
        self.state.context.may_stretch = self._may_stretch
        self.state.value_now = self.sizes_now.value

    def _may_stretch(self, size: Atom, other: Atom) -> bool:
        """A size of 1 that fails the check of a broadcast must not go to a user's handler."""
        is_handled = issubclass(ValueError, tuple(self.state.handled))
        is_computed = is_handled and self.sizes_now.value(size) is None
        return is_computed or self.sizes_now.may_stretch(size, other)

    def _progress(self) -> object:
        """Return what must not change during an attempt, if the next one is to be like it."""
        known = self.known
        wholes = sum(isinstance(each, RunWhole) for each in known.decisions)
        return dict(known.hints), dict(known.same), len(known.inputs), wholes

    def _declared(
        self, wanted: Sequence[str], forms: Sequence[ArgumentType], leaves: Sequence[Any]
    ) -> list[Object]:
        """Add parameters to the program, and return their symbolic values."""
        state, first, sizes_before = self.state, len(self.leaves), len(self.sizes)
        names = [*map(self._unused, wanted)]
        self.names += names
        steps = {each.name for each in self.known.inputs.values() if isinstance(each, Supplied)}
        self._from_steps.update(it for it, own in zip(names, wanted, strict=True) if own in steps)
        self.forms += forms
        self.leaves += leaves
        position = first
        for name, form in zip(names, forms, strict=True):
            if isinstance(form, Numeric) and form.kind == "number":
                if form.dtype is I64 and form.weak:
                    self.sizes[position, None] = Var(I64, name=ir.Name(name, True))
            position += len(numerics(form))
        types_ = enumerate((leaf for form in forms for leaf in numerics(form)), first)
        variables = [self._variable(*pair) for pair in types_]
        self.variables += variables
        state.builder.add_parameters(variables)
        state.long_axes.update(size for each in variables for size in ir.variables(each.shape))
        for place, size in itertools.islice(self.sizes.items(), sizes_before, None):
            state.inputs.add(size)
            state.context.sizes.add(size)
            self.sizes_now.give(size, now := size_at(self.leaves, place))
            if place[1] is not None and now <= limits.FIXED_LENGTH:
                state.fixable[size] = FixSize(*place)
        positions = itertools.count(first)
        return [self._value(*pair, positions) for pair in zip(forms, names, strict=True)]

    def _input(self, found: Input) -> Object:
        value, position = self._supplied(found)
        captures.lock(value, is_default=False)
        stages = self.state.host.stages
        stages.add_input(variable := self.variables[position], Leaf(position, found.get))
        if self.call.role.traced is not None and is_tensor(type(found.get())):
            stages.varying.add(variable)
            stages.unknown.add(variable)
        return value

    def _supplied(self, found: Input) -> tuple[Object, int]:
        """Return the value of an input, and the position of its leaf. Declare it if it is new."""
        if found.get not in self.inputs:
            self.known.inputs[found.get], self.positions[found.get] = found, len(self.leaves)
            (self.inputs[found.get],) = self._declared([found.name], [found.form], found.leaves())
        return self.inputs[found.get], self.positions[found.get]

    def _unused(self, wanted: str) -> str:
        """Return a name like `wanted` that .ad allows and that no parameter or size has yet."""
        name = spelled(wanted)
        name = next(
            each
            for k in itertools.count(1)
            if (each := f"{name}{k if k > 1 else ''}") not in self.taken and each not in KEYWORDS
        )
        self.taken.add(name)
        return name

    def _size(self, place: Place) -> Atom:
        """Return the atom for the length of an input's axis. Equal sizes share one."""
        first = self.known.same.first(place)
        if FixSize(*first) in self.known.decisions or FixInteger(first[0]) in self.known.decisions:
            self.known.same[first] = (FIXED, size_at(self.leaves, first))
            first = self.known.same[first]
        if first[0] == FIXED:
            return ir.constant(size_at(self.leaves, first))
        if first not in self.sizes:
            self.sizes[first] = Var(
                I64, name=ir.Name(self._unused("nmkdpqr"[len(self.sizes) % 7]), True)
            )
        return self.sizes[first]

    def _variable(self, position: int, form: Numeric) -> Var:
        shape = [
            self._size((position, axis)) if size > 1 else ir.constant(size)
            for axis, size in enumerate(form.sizes)
        ]
        return self.sizes.get((position, None)) or Var(form.dtype, tuple(shape))

    def _value(self, form: ArgumentType, name: str, positions: Iterator[int]) -> Object:
        """Return the symbolic value of an argument."""
        names = ("_".join(map(str, (name, *path))) for path, _ in nested.paths(form))
        return nested.fold(
            form, lambda leaf: self._leaf(leaf, next(names), positions), self._container
        )

    def _container(self, form: nested.Structure[type, ArgumentType], items: list[Object]) -> Object:
        if issubclass(form.kind, tuple):
            return nested.tuple_like(form.kind, items)
        if issubclass(form.kind, complex | np.complexfloating | np.ndarray):
            return complexes.new(self.state, *items)
        if issubclass(form.kind, list):
            return replace(self._box(list, tuple(items)), subclass=form.kind)
        kind = dict if issubclass(form.kind, dict) else form.kind
        box = self._box(kind, dict(zip(form.labels, items, strict=True)))
        return replace(box, subclass=form.kind)

    def _leaf(
        self, form: Numeric | Foreign | Identity, name: str, positions: Iterator[int]
    ) -> Object:
        state = self.state
        if isinstance(form, Identity):
            state.host.imports.note_constant(form.value)
            return form.value
        if isinstance(form, Foreign):
            return state.host.argument(name, next(self._objects))
        state.tensor_class = state.tensor_class or form.tensor
        variable = self.variables[position := next(positions)]
        ir.adopt_name(
            variable, ir.Name(spelled(name), name in self.names and name not in self._from_steps)
        )
        if form.kind != "number" or (form.changeable and result_types.is_real(state, position)):
            array = state.new_array(variable, len(form.sizes) * (form.kind == "list"), form.weak)
            array.cell.key, self.cells[position] = ("argument", position), array.cell
            state.outside_cells.add(array.cell)
            array.cell.doubts = doubts.about(variable, None if form.mixed else doubts.NEVER)
            if form.shared:
                array.cell.locked = f"some rows of `{name}` are one list; pass separate lists"
            return self._box(list, views.rows_of(state, array)) if array.lists else array
        origins = frozenset([position] * form.changeable)
        if form.dtype.is_integer and FixInteger(position) in self.known.decisions:
            fixed = self.leaves[position]
            return fixed if form.weak else Number(ir.constant(fixed, form.dtype), origins=origins)
        if form.dtype.is_integer:
            state.fixable[variable] = FixInteger(position)
        return Number(variable, form.weak, origins=origins)

    def _box(self, kind: type, content: Object) -> Box:
        box = self.state.new_box(kind, content)
        self.boxes.append(box.cell)
        self.state.outside_cells.add(box.cell)
        return box

    def _type(self, form: ArgumentType, variables: Iterator[Var]) -> types.Type | None:
        """Return the .ad type of an argument, or None if it holds no numbers."""
        at = self.call.location

        def of_leaf(leaf: Numeric | Foreign | Identity) -> types.Type | None:
            if not isinstance(leaf, Numeric):
                return None
            sizes = [
                syntax.Number(at, size.value)
                if isinstance(size, ir.Const)
                else syntax.Identifier(at, size.name.text if size.name else "")
                for size in next(variables).shape
            ]
            return types.array_of(types.Scalar(leaf.dtype), tuple(sizes))

        def of_container(
            node: nested.Structure[type, ArgumentType], items: list[types.Type | None]
        ) -> types.Type | None:
            typed = {key: item for key, item in zip(node.labels, items, strict=True) if item}
            labels = _labels(list(typed))
            struct = types.Struct("record" if labels else "tuple", tuple(typed.values()), labels)
            return struct if typed else None

        return nested.fold(form, of_leaf, of_container)

    def _called(self) -> Object:
        """Read the call of the function, and return its result."""
        call, inputs = self.call, self.known.inputs
        values = self._declared(
            [*call.names, *(each.name for each in inputs.values())],
            [*call.forms, *(each.form for each in inputs.values())],
            [*call.leaves, *(leaf for each in inputs.values() for leaf in each.leaves())],
        )
        self.inputs.update(zip(inputs, values[len(call.forms) :], strict=True))
        self.positions.update(zip(inputs, itertools.count(len(call.leaves))))
        stages = self.state.host.stages
        for position, variable in enumerate(self.variables[: len(call.leaves)]):
            stages.add_input(variable, Leaf(position, position))
        stages.varying.update(self.variables[each] for each in call.role.varying)
        stages.unknown.update(self.variables[each] for each in call.role.traced or ())
        self.state.host.checks.has_data = call.has_data
        self.state.host.imports.note_constant(call.function)
        for name, value in zip(call.names, values, strict=False):
            if name in call.defaulted:  # a change to a default would last until the next call
                captures.lock(value, is_default=True)
        count = len(call.forms) - call.keywords
        named = dict(zip(call.names[count:], values[count:], strict=False))
        return self.state.call(call.function, *values[:count], **named)

    def _has_settled(self) -> bool:
        """Join the sizes that have met. Tell whether the next attempt would be like this one."""
        known, builder = self.known, self.state.builder
        for group in brought_together(builder, builder.scope.block([]), self.sizes):
            known.same.join(group, self.leaves)
        return self.before == self._progress()

    def reading(self) -> Reading | None:
        """Return the reading, or None if the function must be read again."""
        call, state, known = self.call, self.state, self.known
        first = surveying(state) if known.may_survey else contextlib.nullcontext(Survey())
        with first as survey, state.host.finishing():
            result = trees.exported(state, found := self._called())
            if call.role.varying:
                state.host.require_slopes([it.leaf.atom for it in result.nodes() if it.leaf])
        known.may_survey = False
        if not (self._has_settled() and survey.is_exact):
            return None
        result_types.check_views(state)
        if late := state.host.late:
            raise CompileError(out_of_order(late.title), late.location)
        changes_arguments = not state.store.touched.isdisjoint([*self.cells.values(), *self.boxes])
        if changes_arguments and found is None and not state.host.run.effects:
            state.builder.location = call.location
            state.fail(
                f"`{call.name}` only changes its arguments, and a compiled function works on copies"
                " of them; return the new values"
            )
        type_, function = frontend.finish(state.builder, _result(result) or UNIT)
        function = with_checks_kept(function, state.store.subscripts, state.decisions)

        variables = iter(self.variables)
        declared = [self._type(form, variables) for form in self.forms]
        parameters = [
            syntax.Parameter(call.location, name, each)
            for name, each in zip(self.names, declared, strict=True)
            if each
        ]
        frozen = {
            at: int(it) for at, it in enumerate(self.leaves) if FixInteger(at) in known.decisions
        }
        supplied = {
            at for get, at in self.positions.items() if isinstance(known.inputs[get], Supplied)
        }
        equal = tied(state.host.steps, known.same, frozen, supplied, call.location)
        return Reading(
            types.Program(spelled(call.name), call.location, tuple(parameters), type_, function),
            [name if each else "" for name, each in zip(self.names, declared, strict=True)],
            _outline(result),
            [*map(_without_data, self.known.inputs.values())],
            state.outside.reads,
            equal,
            {at: value for at, value in frozen.items() if at not in supplied},
            [at for at, cell in self.cells.items() if cell in state.store.touched],
            changes_arguments,
            state.host.steps,
            state.host.keeps_order,
            tuple(each for each in known.decisions if isinstance(each, RunWhole)),
        )


def _without_data(found: Input) -> Input:
    """Return an input that does not keep this call's array alive. Unused zeros take no memory."""
    if not (isinstance(found, Supplied) and isinstance(sample := found.sample, np.ndarray)):
        return found
    return replace(found, sample=np.zeros(sample.shape, sample.dtype))


def _labels(keys: Sequence[Hashable]) -> tuple[str, ...]:
    """Return the keys as the labels of a record, or () if some key is not a valid label."""
    names = [
        each
        for each in keys
        if isinstance(each, str) and each == spelled(each) and each not in KEYWORDS
    ]
    return tuple(names) if len(names) == len(keys) else ()


def _outline(form: trees.Tree) -> trees.Tree:
    """Return the form of a result without its atoms and cells, which only the reader needs."""
    return replace(
        form,
        items=tuple(map(_outline, form.items)),
        value=form.value if form.kind == "static" else None,
        leaf=form.leaf and Number(ir.ZERO, form.leaf.weak),
        cells=frozenset(),
    )


def _result(form: trees.Tree) -> Value | None:
    """Return a result as a value of .ad, or None if it holds no numbers."""
    if form.leaf:
        return Tensor(form.leaf.atom)
    items = {
        key: found
        for key, child in zip(form.keys(), form.items, strict=True)
        if (found := _result(child))
    }
    if form.kind in ("box", "rows") or not items:
        return items.get(0)
    labels = _labels(list(items))
    return (
        Compound("record", tuple(items.values()), labels)
        if labels
        else tuple_of(list(items.values()))
    )
