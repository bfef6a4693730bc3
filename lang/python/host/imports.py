"""Turn what a step has given into a value of the reader, and record what the step expects.

An array or a number becomes an input, and an immutable object a constant. The reader uses any other
object as it is, and `source_of` says which step gives its like in a later call.

Note [Missing slopes]
A pure function of NumPy or SciPy that chad cannot differentiate may still take differentiated
values, as in `if kendalltau(a, b)[0] > 0`. CPython runs it on their plain values. The floats that
come of that have lost their slopes, so the function is refused if its result has a slope by one.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from operator import getitem
from types import BuiltinFunctionType, FunctionType, MethodType
from typing import TYPE_CHECKING, Any

import numpy as np

from chad.lang import ir, nested
from chad.lang.errors import CompileError
from chad.lang.foreign import as_array, is_plain_array
from chad.lang.frozen import frozen
from chad.lang.python.capture.argument_types import Numeric
from chad.lang.python.capture.captures import Input, Supplied, is_same
from chad.lang.python.host import effects
from chad.lang.python.host.exports import Export, sample_of
from chad.lang.python.host.journal import Entry
from chad.lang.python.host.loose_ends import Withheld
from chad.lang.python.host.steps import (
    Again,
    Expression,
    Kind,
    Numbers,
    Role,
    Same,
    Slot,
    Step,
    applied,
    facts_of,
    form_of,
    itself,
)
from chad.lang.python.values import classes, complexes, libraries, lookups, result_types
from chad.lang.python.values.lookups import Lookup
from chad.lang.python.values.objects import Array, Object, as_atom

if TYPE_CHECKING:
    from chad.lang.python.host.host import Host

_LENT = "an object in CPython holds this array, so it cannot be changed; give that object a copy"


@frozen
class Origin:
    """Where a result comes from, as far as that decides how to import it."""

    is_computed: bool = False  # so its numbers are likely to differ from call to call
    is_lasting: bool = False  # it was there before the call, and will be there after it
    is_argument: bool = False
    is_stale: bool = False  # see Note [Values from an earlier call]
    # The refusal for a call that was given differentiated values; see Note [Missing slopes].
    lost_in: CompileError | None = None
    call: Export | None = None  # of a call that changes nothing, and so may give a new array


class Imports:
    def __init__(
        self, host: Host, declare: Callable[[Input], tuple[Object, int]], changing: set[Lookup]
    ) -> None:
        self._host, self._state, self.declare, self.changing = host, host.state, declare, changing
        # By `id`: the object itself, which keeps the `id` in use, and what gives it.
        self._sources: dict[int, tuple[Any, Expression]] = {}
        self._values: dict[int, Object] = {}  # what the reader has in place of some of those
        self._constants: dict[int, Any] = {}  # the objects that it has from guards
        self._origins: dict[int, Origin] = {}
        # The inputs that have lost their slopes, and what to report if the result needs those.
        self.slopeless: dict[ir.Atom, CompileError] = {}

    def source_of(self, value: Object) -> Expression:
        """Return the expression for a live object that has come from a step, and else None."""
        found = self._sources.get(id(value))
        return found and found[1]

    def register(self, sample: Any, source: Expression, value: Object = classes.MISSING) -> None:
        """Note what gives an object, and the `value` that stands for it if that is not itself."""
        self._sources[id(sample)] = (sample, source)
        if value is not classes.MISSING:
            self._values[id(sample)] = value

    def forget(self, sample: Any) -> None:
        self._sources.pop(id(sample), None)
        self._values.pop(id(sample), None)

    def is_constant(self, value: Object) -> bool:
        return id(value) in self._constants

    def has_lost_slopes(self, value: Object) -> bool:
        return self._origins.get(id(value), Origin()).lost_in is not None

    def require_slopes_of(self, objects: Sequence[Object]) -> None:
        for each in objects:
            if error := self._origins.get(id(each), Origin()).lost_in:
                raise error

    def is_argument(self, value: Object) -> bool:
        return self._origins.get(id(value), Origin()).is_argument

    def is_lasting(self, value: Object) -> bool:
        return id(value) not in self._origins or self._origins[id(value)].is_lasting

    def note_constant(self, value: Any) -> None:
        """Note an object that a guard has found, so that no step can give another in its place."""
        if not (lookups.is_plain(value) or id(value) in self._constants):
            self._constants[id(value)] = value
            if (source := self.source_of(value)) is not None:
                self._host.take(applied(itself, source), Role.PURE, "an object")[0].expected = Same(
                    value
                )
            if (owner := effects.owner_of(value)) is not None:
                self.note_constant(owner)

    def looked_up(self, step: Step, slot: Slot, entry: Entry, get: Lookup) -> Object:
        known = [self._origins.get(id(each)) for each in get.operands]
        origins = [each for each in known if each]
        places = (remembered(*get.operands[:2]), remembered(*get.operands[:1]))
        is_stale = any(each.is_stale for each in origins) or not self.changing.isdisjoint(places)
        is_lasting = all(each.is_lasting for each in origins)
        lost_in = next((each.lost_in for each in origins if each.lost_in), None)
        origin = Origin(get.function is len, is_lasting, is_stale=is_stale, lost_in=lost_in)
        return self.value(step, slot, entry, origin)

    def returned(
        self, step: Step, slot: Slot, entry: Entry, export: Export, lost_in: CompileError | None
    ) -> Object:
        origins = [self._origins.get(id(each), Origin()) for each in export.objects]
        is_stale = any(each.is_stale for each in origins) or any(
            remembered(each) in self.changing for each in export.objects
        )
        call = None if step.role is Role.EFFECT else export
        if isinstance(step.expected, Kind):  # a loop's body is being read again
            self.forget(entry.value)
        found = self.value(
            step, slot, entry, Origin(True, is_stale=is_stale, lost_in=lost_in, call=call)
        )
        if export.lent and self.source_of(found) is not None:
            reach = self._host.run.reach([found])
            for array, expression in export.lent:
                if reach.has(sample_of(self._host, expression)):
                    array.cell.locked = array.cell.locked or _LENT
        return found

    def value(self, step: Step, slot: Slot, entry: Entry, origin: Origin) -> Object:
        value = entry.value
        if (source := self.source_of(value)) not in (None, slot) and isinstance(source, Slot):
            step.expected = Again(source)
            return self._values.get(id(value), value)
        if type(value) is Withheld:
            self._state.fail(f"`{step.title}` holds what is left of an earlier call's value")
        earlier = self._host.run.journal.earlier.get(step.site)
        if earlier and form_of(value) and not any(is_same(value, each) for each in earlier):
            self.changing.add(step.site)
        if nested.is_complex(value):
            step.expected = Kind(type(value), facts_of(value))
            parts = [self._part(step, origin, getattr, slot, name) for name in complexes.PARTS]
            return complexes.new(self._state, *parts)
        if origin.lost_in and isinstance(value, str | bytes):  # which may spell a float
            raise origin.lost_in
        varies = origin.is_stale or bool(origin.lost_in) or step.site in self.changing
        if form := form_of(value):
            is_data = form.sizes or form.changeable
            if is_data or varies or (origin.is_computed and form.dtype is not ir.BOOL):
                return self._numbers(step, slot, entry, form, origin)
        is_whole = type(value) is not tuple or not (varies or origin.is_computed)
        if id(value) in self._constants or (is_whole and _is_constant(value)):
            step.expected = Same(value)
            return value
        step.expected = Kind(type(value), facts_of(value))
        if is_plain_array(value) and not form_of(value) and form_of(np.zeros((), _dtype(value))):
            return self._converted(step, slot, origin)
        if isinstance(value, tuple) and nested.parts_of(value) is not None:
            inner = dataclasses.replace(origin, is_computed=origin.is_computed or varies)
            parts = [self._part(step, inner, getitem, slot, k) for k in range(len(value))]
            return nested.tuple_like(type(value), parts)
        self.register(value, slot)
        self._origins[id(value)] = origin
        if effects.owner_of(value) is not None:  # the reader takes a method apart
            names = ("__self__", "__func__" if isinstance(value, MethodType) else "__name__")
            for name in names:
                self._part(step, origin, getattr, slot, name)
        return value

    def _part(self, whole: Step, origin: Origin, *get: Any) -> Object:
        taken = self._host.take(applied(*get), Role.PURE, f"{whole.title}_{get[-1]}")
        return self.value(*taken, origin)

    def _converted(self, step: Step, slot: Slot, origin: Origin) -> Object:
        """Import another library's array, such as JAX's."""
        if self._host.stages.unknown:
            self._state.fail(f"`{step.title}` may be traced; pass it as an argument")
        return self.value(*self._host.take(applied(_as_numpy, slot), Role.PURE, step.title), origin)

    def as_input(self, step: Step, slot: Slot, entry: Entry, form: Numeric) -> tuple[Object, int]:
        """Make a step's result a parameter of the program. Return its value and its position."""
        supplied = Supplied(step.title.rpartition(".")[2], Lookup(int, entry.serial), form)
        value, position = self.declare(dataclasses.replace(supplied, sample=entry.value))
        step.expected = Numbers(form, position)
        variable = self._host.builder.parameters[position]
        self._host.stages.add_input(variable, slot)
        return value, position

    def _numbers(
        self, step: Step, slot: Slot, entry: Entry, form: Numeric, origin: Origin
    ) -> Object:
        value, position = self.as_input(step, slot, entry, form)
        variable = self._host.builder.parameters[position]
        if origin.is_stale or origin.lost_in:
            self.slopeless[variable] = origin.lost_in or left_by_earlier_call(step)
        if origin.lost_in:
            self._host.stages.varying.add(variable)
        sample, call = entry.value, origin.call if type(entry.value) is np.ndarray else None
        # An operand with no axes is made anew each time, so its memory tells nothing.
        for each in call.without_axes if call and form.changeable else ():
            result_types.need_array(self._state, each)
        viewed = [
            other
            for other, expression in (call.lent if call else ())
            if np.may_share_memory(sample, sample_of(self._host, expression))
            or (form.changeable and not other.shape)
        ]
        if viewed:
            result_types.need_array(self._state, value)
        if not isinstance(value, Array):
            return value
        array = self._state.new_array(as_atom(value.cell.content))
        for other in viewed:
            array.cell.links.update((it, it.content) for it in (other.cell, *other.cell.links))
        if origin.call is None or self._host.run.reach(origin.call.objects).has(sample):
            self.register(sample, slot, array)
            self._host.writes.back(array, slot, sample, position, origin.is_lasting)
        return array


def left_by_earlier_call(step: Step) -> CompileError:
    return CompileError(
        f"the result depends on `{step.title}`, where each call leaves a differentiated value for"
        " the next, and that value has lost its slope; compute it afresh, or store"
        " `chad.stop_gradient` of it if it is meant as a constant",
        step.location,
    )


def remembered(*place: Any) -> Lookup:
    """Return the mark for an attribute or a container that gets a differentiated value."""
    return Lookup(remembered, *place)


def _is_constant(value: Any) -> bool:
    """Tell whether each call should find this very object again, or an equal one."""
    if type(value) is Withheld:
        return False
    if isinstance(value, tuple):
        return type(value) is tuple and all(map(_is_constant, value))
    if isinstance(value, np.generic):
        return form_of(value) is not None
    if isinstance(value, FunctionType):
        return "<locals>" not in value.__code__.co_qualname or not libraries.is_users(value)
    if isinstance(value, BuiltinFunctionType | MethodType):
        return effects.owner_of(value) is None or _is_constant(value.__self__)
    return classes.is_code(value) or lookups.is_plain(value) or classes.is_label(value)


def _dtype(value: Any) -> Any:
    return as_array(value).dtype.newbyteorder("=")


def _as_numpy(value: Any) -> Any:
    return np.asarray(as_array(value), _dtype(value))
