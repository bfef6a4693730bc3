"""The reader's way to CPython, which writes the prologue as it goes. See Note [Host values]."""

from __future__ import annotations

import itertools
from collections import UserString
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from operator import getitem
from typing import Any, NoReturn

import numpy as np

from chad.lang import ir, limits
from chad.lang.errors import CompileError, Error
from chad.lang.ir import Atom
from chad.lang.python.capture.argument_types import SHORTEST_DATA
from chad.lang.python.capture.captures import Input
from chad.lang.python.host import effects
from chad.lang.python.host.checks import Checks
from chad.lang.python.host.contexts import Contexts
from chad.lang.python.host.draws import Draws
from chad.lang.python.host.exports import Contents, Export, UnavailableError
from chad.lang.python.host.imports import Imports, Origin
from chad.lang.python.host.journal import Entry, Run
from chad.lang.python.host.loose_ends import WithheldError
from chad.lang.python.host.output import Output
from chad.lang.python.host.stages import Stages
from chad.lang.python.host.steps import (
    Applied,
    Expression,
    Given,
    Kind,
    Raised,
    Role,
    Same,
    Slot,
    Step,
    applied,
    evaluated,
    itself,
    own_wording,
)
from chad.lang.python.host.titles import title_of
from chad.lang.python.host.writes import Writes, is_unchanged
from chad.lang.python.values import classes, lookups, refusals, views
from chad.lang.python.values.decisions import KeepOrder
from chad.lang.python.values.lookups import Lookup
from chad.lang.python.values.objects import (
    Array,
    DeadEndError,
    Deferred,
    Items,
    LayoutError,
    Object,
    UnsupportedError,
)
from chad.lang.python.values.state import ReaderState
from chad.lang.python.values.store import Region


@dataclass(eq=False)
class Activation:
    """A call of a Python function that is being read, and that began at the top level."""

    operands: Sequence[Object]  # the function, and then its arguments
    effects: int  # how many the prologue had when it began
    may_run_whole: bool = True


class RunWholeError(Exception):
    """A call that is being read needs the prologue, and had better run in CPython as a whole."""

    def __init__(self, activation: Activation) -> None:
        self.activation = activation


class Host:
    """`declare` makes an input a parameter of the program, and returns its value and position."""

    def __init__(
        self,
        state: ReaderState,
        run: Run,
        declare: Callable[[Input], tuple[Object, int]],
        changing: set[Lookup],
    ) -> None:
        self.state, self.builder, self.run = state, state.builder, run
        self.steps: list[Step] = []
        self.stages, self.imports = Stages(state.builder), Imports(self, declare, changing)
        self.writes, self.output, self.contexts = Writes(self), Output(self), Contexts(self)
        self.draws, self.checks = Draws(self), Checks(self)
        self.activations: list[Activation] = []
        self.late: Step | None = None  # a step whose answer may be out of date; see `Entry`
        self.keeps_order = KeepOrder() in state.decisions
        self._tops = [0]  # the depth of the builder's scope in each derivative at the top level
        self._answers: dict[Hashable, Object] = {}  # to the pure steps since the latest effect
        self.listings = 0  # the effects so far that only list the items of an iterator
        self._guards = 0

    # Where the reader is

    @property
    def is_at_top(self) -> bool:
        return self.levels_below_top == (0, 0)

    @property
    def levels_below_top(self) -> tuple[int, int]:
        """How many regions of the store, and how many blocks of the IR, are open below it."""
        regions = len(self.state.store.regions) - len(self._tops) + 1
        return regions, self.builder.scope.depth - self._tops[-1]

    @property
    def acts(self) -> int:
        """How many effects there have been, apart from the `listings`."""
        return self.run.effects - self.listings

    @contextmanager
    def differentiating(self, points: Mapping[Atom, Atom], was_at_top: bool) -> Iterator[None]:
        """Read a function that is being differentiated. `points` has the value of each input."""
        known = self.stages.points
        added = points.keys() - known.keys()
        known.update(points)
        self._tops += [self.builder.scope.depth] * was_at_top
        try:
            yield
        finally:
            del self._tops[len(self._tops) - was_at_top :]
            for each in added:
                del known[each]

    @contextmanager
    def finishing(self, region: Region | None = None) -> Iterator[None]:
        """Read the whole function or a derivative's `region`, whose values cannot outlive it.

        What it has written to outside objects stays written, even if it raises.
        """
        try:
            yield
        except DeadEndError:
            if self.checks.can_be_made:  # an earlier failure may be the cause
                self.checks.make()
            with suppress(*(() if self.state.handled else (CompileError,))):
                self._finish(region)
            raise
        self._finish(region)

    def _finish(self, region: Region | None) -> None:
        if not self.is_at_top:
            return
        self.output.flush(region)
        self.writes.finish(region, is_nested=len(self._tops) > 2)

    def require_slopes(self, results: Sequence[Atom]) -> None:
        """Refuse results that are to be differentiated, if they need a slope that has been lost."""
        if self.is_at_top:
            self.writes.note_caches()
        if (lost := self.imports.slopeless) and self.stages.depends_on(results, lost):
            raise next(it for atom, it in lost.items() if self.stages.depends_on(results, [atom]))

    def keep_order(self) -> None:
        """Make every look-up a step, as it must be once a step can change what it finds."""
        if not self.keeps_order:
            self.state.decisions.take(KeepOrder())

    def require_top(self, title: str) -> None:
        """Prepare for a step with an effect, or refuse it. The reader may then unroll a loop."""
        if self.state.looking_ahead:  # at the items of a generator, which must be made in turn
            self.state.decisions.take(self.state.looking_ahead[-1])
        if self.state.store.has_stand_ins or not self.is_at_top:
            self.state.fail(
                f"`{title}` runs in CPython and may have effects, so it cannot be part of this"
                " compiled loop or branch; call it beforehand, and keep its results"
            )

    # Steps

    def take(self, expression: Applied, role: Role, title: str) -> tuple[Step, Slot, Entry]:
        """Add a step to the prologue, and take it. If it raises, so does the function here."""
        if role in (Role.DRAW, Role.EFFECT):
            self.checks.make()
        step = Step(expression, role, title, self.builder.location)
        entry, slot = self.run.take(step), Slot(len(self.steps))
        self.steps.append(step)
        if entry.is_doubtful:
            self.late = self.late or step
        if role is Role.EFFECT:
            self._answers.clear()
        if type(entry.value) is Raised:
            step.expected = Kind(Raised, type(entry.value.error))
            self._raise(step, slot, entry.value.error)
        return step, slot, entry

    def _raise(self, step: Step, slot: Slot, error: BaseException) -> NoReturn:
        if isinstance(error, WithheldError):
            raise UnsupportedError(
                f"`{step.title}` runs in CPython, and uses a differentiated value that this"
                " function has stored in an object; pass the value to it, and give it a rule with"
                " `chad.custom_vjp`",
                step.location,
            )
        assert isinstance(error, Exception)
        if isinstance(error, Error):
            found = DeadEndError(error.message, error.location, error.raises)
        else:
            problem = f"`{step.title}` raised {type(error).__name__}: {error}"
            found = DeadEndError(problem, step.location, type(error))
        self.imports.register(error, applied(getattr, slot, "error"))
        found.exception = error
        raise found from error

    def supply(self, atoms: Sequence[Atom]) -> None:
        """Add the stage that computes these atoms, if they need one."""
        if self.state.store.has_stand_ins and atoms:
            self.state.fail("this value is not known while looking ahead")
        if found := self.stages.program_for(atoms):
            slot = self.take(self.stage(found[0]), Role.STAGE, "a stage")[1]
            self.stages.note_results(found[1], slot)

    def look_up(self, name: str, get: Lookup, as_it_is: bool = False) -> Object:
        """Make a look-up a step. With `as_it_is`, each call must find the very same object."""
        if (get, as_it_is) not in self._answers:
            step, slot, entry = self.take(self._expression(get), Role.PURE, name)
            if as_it_is:
                step.expected = Same(entry.value)
            found = entry.value if as_it_is else self.imports.looked_up(step, slot, entry, get)
            self._answers[get, as_it_is] = found
        return self._answers[get, as_it_is]

    def stage(self, function: ir.Function) -> Applied:
        """Return the expression that runs a part of the program."""
        leaves = map(self.stages.expression, function.parameters)
        return applied(self.run.journal.compiled(function), *leaves)

    def argument(self, name: str, position: int) -> Object:
        """Return one of the arguments that only CPython can use."""
        taken = self.take(applied(getitem, Given.OBJECTS, position), Role.PURE, name)
        return self.imports.value(*taken, Origin(is_lasting=True, is_argument=True))

    def _expression(self, part: Object) -> Expression:
        if isinstance(part, tuple) and Contents.of(self, [part], is_lenient=True).atoms:
            self.state.fail("this needs a look-up in CPython, in a tuple of computed values")
        if not isinstance(part, Lookup):
            return Export(self).expression(part)
        if part.function is lookups.item:
            return applied(getitem, *self._operands(part))
        return applied(self._expression(part.function), *self._operands(part))

    def _operands(self, get: Lookup) -> list[Expression]:
        return [*map(self._expression, get.operands)]

    def holds(self, value: Object) -> bool:
        """Tell whether a live object has come from a step, so that each call may have another."""
        if type(value) is tuple:
            return any(map(self.holds, value))
        return self.imports.source_of(value) is not None

    def pinned(self, value: Object) -> Object:
        """Return a live object, and have each later call check that it has an equal one."""
        if (source := self.imports.source_of(value)) is None:
            return value
        by_identity = type(value).__hash__ is None or type(value).__eq__ is object.__eq__
        if by_identity or classes.is_immutable(value):
            self.take(applied(itself, source), Role.PURE, "a key")[0].expected = Same(value)
        else:
            self.take(applied(_is_same_key, source, value), Role.PURE, "a key")[0].expected = Same(
                True
            )
        return value

    def decided(self, atom: Atom) -> Any:
        """Return a scalar's value in this call, which each later call checks, or else None."""
        store = self.state.store
        if store.has_stand_ins or not self.stages.can_give([atom]):
            return None
        if (key := ("decided", atom)) not in self._answers:
            self.prefer_whole()
            self._guards += 1
            if self._guards > limits.FOLLOWED:
                self.state.fail(
                    f"this needs over {limits.FOLLOWED} decisions to be made in CPython, one after"
                    " another; move what cannot be compiled out of the loop or the recursion"
                )
            self.supply([atom])
            value = applied(bool if atom.dtype is ir.BOOL else int, self.stages.expression(atom))
            step, _, entry = self.take(value, Role.PURE, "a condition")
            step.expected, step.is_shown = Same(entry.value), True
            self._answers[key] = entry.value
        return self._answers[key]

    def forced(self, value: Object) -> Object:
        """Return the result of a deferred call, such as the text of an f-string, or the value."""
        if not isinstance(value, Deferred):
            return value
        for atom in Contents.of(self, [value], is_lenient=True).atoms:
            if atom.dtype.is_integer and not atom.shape:
                self.state.fix_sources(atom)
        if not self.can_run([value]):
            self.refuse("str", [value])
        return self.call(itself, [value], {}, "str", Role.PURE)

    def later(self, function: Object, operands: Sequence[Object]) -> Object:
        """Make a text now, and return an object that holds it, whatever it is in a later call."""
        return self.call(_held_text, (function, *operands), {}, "str", Role.PURE)

    def items_of(self, container: Any) -> Items:
        """Return the items of a live iterable. An iterator is used up."""
        is_iterator = hasattr(type(container), "__next__")
        title = f"{type(container).__name__}.__iter__"
        if is_iterator:
            self.listings += 1
            found = self.call(_items, [container], {}, title, Role.EFFECT)
        else:
            self.writes.flush_if_seen(container)
            found = self.look_up(title, Lookup(_items, container))
        if isinstance(found, Array):
            return views.rows_of(self.state, replace(found, lists=1, weak=True))
        assert isinstance(found, tuple)
        if not is_iterator and self.holds(container) and any(type(it) is str for it in found):
            self.prefer_whole()  # else each call with other labels would read the function again
        if len(found) > limits.UNROLLED:
            self.state.fail(f"this has over {limits.UNROLLED:,} items; make it an array first")
        return found

    # Calls

    def contents(self, values: Sequence[Object], whole: bool = False) -> Contents | None:
        """Return what some values are made of, or None if CPython cannot be given them here."""
        try:
            found = Contents.of(self, values, whole)
        except UnavailableError:
            return None
        return found if self.stages.can_give(found.atoms) else None

    def are_differentiated(self, values: Sequence[Object]) -> bool:
        return self.stages.are_differentiated(Contents.of(self, values, is_lenient=True).atoms)

    @property
    def is_differentiating(self) -> bool:
        return bool(self.stages.points or self.stages.varying)

    def may_vary(self, atom: Atom) -> bool:
        """Tell whether a float is differentiated, or could become so in a later step of a loop."""
        if not self.is_differentiating:
            return False
        return self.stages.are_differentiated([atom]) or self.stages.reads_a_state(atom)

    def can_run(self, values: Sequence[Object], may_withhold: bool = False) -> bool:
        """Tell whether code in CPython can be given these, and reach nothing differentiated."""
        is_barred = self.state.store.has_stand_ins or self.state.outside.is_sealed
        found = None if is_barred else self.contents(values)
        if found is None or self.stages.are_differentiated(found.atoms):
            return False
        if any(map(self.imports.has_lost_slopes, found.objects)):
            return False
        return may_withhold or not self.writes.hides_from(found.objects)

    def can_run_whole(self, values: Sequence[Object], may_withhold: bool = False) -> bool:
        """Tell whether CPython can be given these, and may also keep and change them."""
        return self.can_run(values, may_withhold) and bool(self.contents(values, whole=True))

    def prefer_whole(self) -> None:
        """Leave the outermost call that nothing differentiated reaches, to run it as one step.

        Without a derivative that would be all of the function, which is to be compiled.
        """
        if self.run.is_repeating or not self.is_differentiating:
            return
        for each in self.activations:
            if each.may_run_whole and each.effects == self.run.effects:
                if self.can_run_whole(each.operands):
                    raise RunWholeError(each)
                each.may_run_whole = False

    def call(
        self,
        function: Object,
        arguments: Sequence[Object],
        keywords: Mapping[str, Object],
        title: str = "",
        role: Role | None = None,
        lost_in: CompileError | None = None,
    ) -> Object:
        """Make a call in CPython. Its operands must be ones that `contents` allows."""
        values, title = [function, *arguments, *keywords.values()], title or title_of(function)
        contents = Contents.of(self, values)
        role = role or self._role_of(function, arguments, keywords)
        if any(each is own_wording for each in contents.objects):
            if Role.PURE in (role, effects.role_of(contents.sample_of(function), (), {})):
                self.state.fail(
                    "compiled code words this exception in its own way, so its text can be shown"
                    " but not examined; catch it by its class"
                )
        if role is Role.PURE and not keywords and self._is_constant(values):
            if (found := self._folded(title, function, arguments)) is not classes.MISSING:
                return found
        if role is not Role.PURE:
            self.prefer_whole()
            if role is Role.DRAW and self.draws.can_hoist():
                self.supply(contents.atoms)
                found = self.draws.hoisted(Export(self).call(function, arguments, keywords))
                if found is not None:
                    return found
            if role is Role.EFFECT:
                self.keep_order()
            self.require_top(title)
            self.output.flush()
        if changes := role is Role.EFFECT:
            if (whole := self.contents(values, whole=True)) is None:
                self.state.fail(f"`{title}` cannot be given a part of this array; give it a copy")
            contents = whole
        self.writes.reveal(contents.objects, title, changes)
        self.supply(contents.atoms)
        export = Export(self, escapes=changes)
        call = self.contexts.around(export.call(function, arguments, keywords))
        arrays = (evaluated(each, self.run.value_of) for _, each in export.lent)
        lent = [(each, each.copy()) for each in arrays]
        with self.writes.watching(export.objects, changes):
            step, slot, entry = self._taken_once(call, role, title)
        for array, copy in lent:
            if not is_unchanged(array, copy):
                np.copyto(array, copy)
                self.state.fail(f"`{title}` changes an array that it is given; give it a copy")
        step.is_shown = True
        return self.imports.returned(step, slot, entry, export, lost_in)

    def _role_of(
        self, function: Object, arguments: Sequence[Object], keywords: Mapping[str, Object]
    ) -> Role:
        others = Contents.of(self, [*arguments, *keywords.values()])
        if others.has_code or any(map(effects.can_act, others.objects)):
            return Role.EFFECT
        return effects.role_of(others.sample_of(function), arguments, keywords)

    def without_slopes(
        self,
        read: Callable[[], Object],
        function: Object,
        arguments: Sequence[Object],
        keywords: Mapping[str, Object],
    ) -> Object:
        """Return what `read` gives for a library's call, or else follow Note [Missing slopes]."""
        store, location = self.state.store, self.builder.location
        since, count = store.writes_so_far(), self.run.effects
        try:
            return read()
        except (DeadEndError, LayoutError, limits.LimitError):
            raise
        except CompileError as error:
            self.builder.location = location
            if store.has_stand_ins or store.has_written_since(since) or self.run.effects != count:
                raise
            found = self.contents([function, *arguments, *keywords.values()])
            if not (found and self.is_at_top) or self.writes.hides_from(found.objects):
                raise
            if self._role_of(function, arguments, keywords) is not Role.PURE:
                raise
            error.calls = error.calls or tuple(self.state.calls)
            return self.call(function, arguments, keywords, lost_in=error)

    def _taken_once(self, call: Applied, role: Role, title: str) -> tuple[Step, Slot, Entry]:
        """Take a step. The body of a loop is read several times, but its steps are taken once."""
        if self.is_at_top:
            return self.take(call, role, title)
        if (key := (self.builder.location, self.run.name_of(call))) not in self._answers:
            self._answers[key] = self.take(call, role, title)
        found: Any = self._answers[key]
        step, slot, entry = found
        return step, slot, entry

    def _is_constant(self, values: Sequence[Object]) -> bool:
        return classes.is_constant(tuple(values)) and not self.holds(tuple(values))

    def _folded(self, title: str, function: Any, arguments: Sequence[Object]) -> Object:
        """Return the result of a pure call on constants if it is a constant too, or `MISSING`."""
        try:
            with np.errstate(all="ignore"):
                is_constant = classes.is_immutable(function(*arguments))
        except Exception:
            return classes.MISSING
        return (
            self.state.outside.fixed(title, function, *arguments)
            if is_constant
            else classes.MISSING
        )

    def run_or_refuse(
        self,
        function: Object,
        arguments: Sequence[Object],
        keywords: Mapping[str, Object],
        may_withhold: bool = False,
    ) -> Object:
        """Make a call that cannot be read. With `may_withhold` it may reach withheld values."""
        values = [function, *arguments, *keywords.values()]
        if not self.can_run(values, may_withhold):
            self.refuse(title_of(Contents.of(self, [], True).sample_of(function)), values)
        return self.call(function, arguments, keywords)

    def or_else(
        self, read: Callable[[], Object], function: Object, *arguments: Object, **keywords: Object
    ) -> Object:
        """Return what `read` gives. If that is refused, make the call in CPython if possible."""
        store = self.state.store
        since, location = store.writes_so_far(), self.builder.location
        try:
            return read()
        except (DeadEndError, LayoutError, limits.LimitError):
            raise
        except CompileError:
            self.builder.location = location
            values = [function, *arguments, *keywords.values()]
            if store.has_written_since(since) or not self.can_run(values):
                raise
            if self.contents(values, whole=True) is None:
                if self._role_of(function, arguments, keywords) is Role.EFFECT:
                    raise  # CPython could not make it either, and this refusal says more
        return self.call(function, arguments, keywords)

    def refuse(self, title: str, values: Sequence[Object]) -> NoReturn:
        """Refuse a call that has no model and cannot be read, and that `can_run` forbids."""
        objects = Contents.of(self, values, is_lenient=True).objects
        self.imports.require_slopes_of(objects)
        is_sealed = self.state.outside.is_sealed
        if is_sealed or self.are_differentiated(values) or self.writes.hides_from(objects):
            raise UnsupportedError(refusals.no_derivative(title), self.builder.location)
        if self.stages.unknown:
            self.state.fail(
                f"`{title}` runs in CPython, which may not have the values that JAX or PyTorch"
                " holds; pass NumPy arrays for its operands"
            )
        self.state.fail(
            f"`{title}` runs in CPython, so its operands cannot change from step to step of a"
            " compiled loop; call it beforehand, and keep its results in an array"
        )


def _held_text(function: Callable[..., str], *operands: Any) -> UserString:
    return UserString(function(*operands))


def _is_same_key(key: Any, other: Any) -> bool:
    return type(key) is type(other) and key in {other}


def _items(container: Any) -> Any:
    """Return the items as a tuple, or as an array if they are many of Python's own numbers."""
    if type(container) is list and len(container) >= SHORTEST_DATA:
        if set(map(type, container)) == {float}:
            return np.array(container)
    return tuple(itertools.islice(container, limits.UNROLLED + 1))
