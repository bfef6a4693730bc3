"""Keep the reader's cells in step with the real objects that the function changes.

An assignment to an attribute of a live object, or to a global, goes to a cell first. So does a
write to an array from outside. They can then be in loops and branches. The real object is brought
up to date before a step that could see it, and when the function ends.

Note [Values from an earlier call]
A differentiated value that is left in an outside object is written there as its plain value. To a
later call it would be a constant, so a function that caches its result would get a slope of zero.
So such places are *remembered*, and a result that has a slope by their old contents is refused.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from chad.lang import ir
from chad.lang.errors import CompileError
from chad.lang.ir import Atom
from chad.lang.python.host.exports import Contents, Export
from chad.lang.python.host.imports import left_by_earlier_call, remembered
from chad.lang.python.host.loose_ends import LooseEnds
from chad.lang.python.host.reaching import Reach
from chad.lang.python.host.steps import (
    Applied,
    Expression,
    Given,
    Kind,
    Numbers,
    Role,
    Same,
    Slot,
    applied,
    facts_of,
    form_of,
    itself,
    snapshot,
)
from chad.lang.python.values import classes
from chad.lang.python.values.classes import MISSING
from chad.lang.python.values.decisions import RestartError
from chad.lang.python.values.objects import (
    UNBOUND,
    Array,
    Box,
    Cell,
    DeadEndError,
    Object,
    Poison,
    UnsupportedError,
    as_atom,
    whole_axes,
)
from chad.lang.python.values.scopes import Closure
from chad.lang.python.values.store import Region

if TYPE_CHECKING:
    from chad.lang.python.host.host import Host

_ESCAPED = "this has been given to code that runs in CPython; give that code a copy"
_CHANGED = (
    "a function that was differentiated has changed this array; read it from its object again"
)


@dataclass
class Backing:
    """The real array that a cell stands for."""

    real: Slot
    sample: Any
    synced: Atom  # what the cell held when the two were last equal
    is_lasting: bool = False
    position: int | None = None  # of the program's leaf that is the real array itself, if one is
    copy: Expression = None  # gives the contents that the real array had then


@dataclass
class _Overlay:
    """An attribute or a global that has been assigned to."""

    owner: Any
    name: str
    cell: Cell
    synced: Object


@dataclass
class _Ticket:
    """A `Withheld` in an outside object, and the value that it stands for."""

    slot: Slot
    sample: Any
    value: Object
    home: tuple[Any, ...]  # its owner, and its name there if it has one

    def is_within(self, reach: Reach) -> bool:
        return reach.has(self.sample) or reach.has(*self.home)


class Writes:
    def __init__(self, host: Host) -> None:
        self._host, self._state, self._store = host, host.state, host.state.store
        self.backings: dict[Cell, Backing] = {}
        self._overlays: dict[tuple[int, str], _Overlay] = {}
        self._tickets: dict[object, _Ticket] = {}  # by their place
        self._escaped: dict[Cell, Any] = {}
        self._superseded: dict[int, tuple[Object, Object]] = {}
        self._called_back: list[Reach] = []
        self._captured: list[tuple[Any, dict[Cell, Object]]] = []  # by escaped functions

    # Containers

    def resolved(self, value: Object) -> Object:
        """Return the live object that has taken the place of a container, or else the value."""
        if self._superseded and id(value) in self._superseded:
            return self.resolved(self._superseded[id(value)][1])
        if isinstance(value, Closure):
            return self._escaped.get(value.attributes, value)
        if not (self._escaped and isinstance(value, Box)):
            return value
        found = self._escaped.get(value.cell, value)
        return found if isinstance(found, value.kind) else value  # as for its `__dict__`

    def supersede(self, old: Object, new: Object) -> None:
        """Put a new value in the place of an object under all its names, as a stand-in is."""
        title, imports, regions = (
            self._state.type_of(old).__name__,
            self._host.imports,
            self._store.regions,
        )
        if isinstance(old, Array):
            is_outside = old.cell.serial < 0
        else:
            is_outside = imports.is_lasting(old) and not imports.is_argument(old)
        if not (isinstance(old, Array) and regions and old.cell.serial > regions[-1].serial):
            self._host.require_top(f"{title}.__setitem__")
        if is_outside:
            self._state.fail(
                f"this {title} belongs to the program outside, and cannot be changed in this way;"
                " take a `.copy()`, or pass it as an argument"
            )
        self._superseded[id(old)] = (old, new)

    def escape(self, value: Box | Closure, made: Applied) -> Any:
        """Make the real container or function, which a step may keep and change."""
        step, slot, entry = self._host.take(made, Role.COPY, self._state.type_of(value).__name__)
        step.expected = Kind(type(entry.value), facts_of(entry.value))
        self._host.imports.register(entry.value, slot)
        if isinstance(value, Box):
            self._escaped[value.cell] = entry.value
            self._set_for_good(value.cell, Poison(_ESCAPED))
        elif frame := value.parent:
            if value.attributes.content:  # which CPython may now change
                self._escaped[value.attributes] = entry.value
            cells = (frame.find(each) for each in entry.value.__code__.co_freevars)
            self._captured.append((entry.value, {it: it.content for it in cells if it}))
        return entry.value

    def _set_for_good(self, cell: Cell, content: Object) -> None:
        """Set a cell's content so that the end of a derivative does not undo it."""
        cell.content = content
        for region in self._store.regions:
            region.before.pop(cell, None)

    # Attributes and globals

    def assigned(self, owner: Any, name: str) -> Object:
        """Return what the function has assigned to an attribute or a global, or `MISSING`."""
        found = self._overlays.get((id(owner), name))
        value = self._store.read(found.cell) if found else UNBOUND
        return MISSING if value is UNBOUND else value

    def assign(self, owner: Any, name: str, value: Object, old: Any) -> None:
        """Assign to a plain attribute, or to an entry of a module's dict. `old()` looks it up."""
        self._host.keep_order()
        self._remember(value, owner, name)
        self._check_callbacks(owner, name)
        if (found := self._overlays.get((id(owner), name))) is None:
            before = UNBOUND if self._host.is_at_top else old()
            cell = Cell(UNBOUND if before is MISSING else before, name, serial=-1)
            found = self._overlays[id(owner), name] = _Overlay(owner, name, cell, cell.content)
        self._store.overwrite(found.cell, value)

    def _remember(self, value: Object, *place: Any) -> None:
        imports, mark = self._host.imports, remembered(*place)
        if mark not in imports.changing and imports.is_lasting(place[0]):
            if self._host.are_differentiated([value]):
                imports.changing.add(mark)
                raise RestartError

    def store_in(self, container: Any, method: str, operands: Sequence[Object]) -> Object:
        """Call a method of a live list or dict that keeps its last operand, whatever that is."""
        host, (*keys, value) = self._host, operands
        host.keep_order()
        self._remember(value, container)
        host.prefer_whole()
        host.require_top(f"{type(container).__name__}.{method}")
        ticket = self._withheld(object(), value, container)
        target = Export(host).expression(container)
        host.take(applied(LooseEnds.note, Given.LOOSE_ENDS, target, ticket.slot), Role.DRAW, method)
        if not host.can_run(keys):
            host.refuse(f"{type(container).__name__}.{method}", keys)
        host.supply(Contents.of(host, keys).atoms)
        given = (*map(Export(host).expression, keys), ticket.slot)
        host.take(applied(applied(getattr, target, method), *given), Role.EFFECT, method)
        return None

    def _withheld(self, place: object, value: Object, *home: Any) -> _Ticket:
        made = applied(LooseEnds.withhold, Given.LOOSE_ENDS)
        _, slot, entry = self._host.take(made, Role.COPY, "a withheld value")
        self._host.imports.register(entry.value, slot, value)
        self._tickets[place] = _Ticket(slot, entry.value, value, home)
        return self._tickets[place]

    def _changed_overlays(self) -> list[_Overlay]:
        return [each for each in self._overlays.values() if each.cell.content is not each.synced]

    def flush(self) -> None:
        """Put a `Withheld` in each attribute and global that has been assigned to."""
        if not (changed := self._changed_overlays()):
            return
        self._host.prefer_whole()
        self._host.require_top(changed[0].name)
        for each in changed:
            ticket = self._withheld(
                (id(each.owner), each.name), self._store.read(each.cell), each.owner, each.name
            )
            self._assign_really(each, ticket.slot)
        self._drop_overlays()

    def flush_if_seen(self, value: Any) -> None:
        """Flush if a look-up in a live object could see what has been assigned, as in `vars(x)`."""
        if changed := self._changed_overlays():
            owners = [each.owner for each in changed]
            if any(value is each or value is getattr(each, "__dict__", None) for each in owners):
                self.flush()

    def _assign_really(self, overlay: _Overlay, value: Expression) -> None:
        owner = Export(self._host).expression(overlay.owner)
        assign = applied(LooseEnds.assign, Given.LOOSE_ENDS, owner, overlay.name, value)
        self._host.take(assign, Role.EFFECT, overlay.name)

    def _drop_overlays(self) -> None:
        for each in self._overlays.values():
            self._set_for_good(each.cell, UNBOUND)
        self._overlays.clear()

    # Arrays

    def back(self, array: Array, real: Slot, sample: Any, position: int, is_lasting: bool) -> None:
        """Note that a new cell stands for a real array, which is also a leaf of the program."""
        cell = array.cell
        cell.serial, cell.needs_order = -1, not self._host.keeps_order
        for other, backing in self.backings.items():
            if np.may_share_memory(sample, backing.sample):
                cell.links[other], other.links[cell] = backing.synced, cell.content
        self.backings[cell] = Backing(real, sample, as_atom(cell.content), is_lasting, position)
        self._rewind(self.backings[cell])

    def _rewind(self, backing: Backing) -> None:
        """Read on with the array as it was here, if an earlier reading has gone on to change it."""
        if self._host.run.snapshot_of(backing.sample) is not None:
            self._keep_copy(backing)

    def is_in_step(self, cell: Cell) -> bool:
        return cell in self.backings and self.backings[cell].synced is cell.content

    def backed(self, cell: Cell, content: Atom) -> Backing:
        """Return the real array for a cell. Make one if there is none."""
        if cell not in self.backings:
            source = self._host.stages.expression(content)
            _, slot, entry = self._host.take(applied(np.array, source), Role.COPY, "an array")
            self.backings[cell] = Backing(slot, entry.value, content, copy=source)
            whole = Array(cell, content.shape, whole_axes(len(content.shape)))
            self._host.imports.register(entry.value, slot, whole)
        return self.backings[cell]

    def _changed_arrays(self) -> list[Cell]:
        def is_changed(cell: Cell) -> bool:
            return not (self.is_in_step(cell) or isinstance(cell.content, Poison))

        return [*filter(is_changed, self.backings)]

    def _keep_copy(self, backing: Backing) -> None:
        """Give the program a copy of a real array, since a step is about to change that."""
        if backing.copy is None:
            step, slot, entry = self._host.take(
                applied(snapshot, backing.real), Role.COPY, "a copy"
            )
            backing.copy, form = slot, form_of(entry.value)
            assert backing.position is not None and form
            step.expected = Numbers(form, backing.position)
            self._host.run.leaves[backing.position] = entry.value
            self._host.stages.sources[self._host.builder.parameters[backing.position]] = slot

    def _write_array(self, cell: Cell) -> None:
        backing, content = self.backings[cell], as_atom(self._store.read(cell))
        self._check_callbacks(backing.sample)
        self._keep_copy(backing)
        self._host.supply([content])
        backing.synced, backing.copy = content, self._host.stages.expression(content)
        self._host.take(applied(np.copyto, backing.real, backing.copy), Role.EFFECT, "an array")

    # Steps

    def _pending(self, reach: Reach) -> tuple[list[Object], list[Cell]]:
        """Return the assigned values and the changed arrays that are within reach."""
        values = [
            it.cell.content for it in self._changed_overlays() if reach.has(it.owner, it.name)
        ]
        values += [each.value for each in self._tickets.values() if each.is_within(reach)]
        return values, [it for it in self._changed_arrays() if reach.has(self.backings[it].sample)]

    def has_pending(self) -> bool:
        return bool(self._tickets or self._changed_overlays() or self._changed_arrays())

    def hides_from(self, objects: Sequence[Any]) -> bool:
        """Tell whether code that is given these objects could reach a differentiated value."""
        if not (self.has_pending() or self._superseded):
            return False
        values, cells = self._pending(reach := self._host.run.reach(objects))
        if any(reach.has(live) for live, _ in self._superseded.values()):
            return True
        atoms = [it.content for it in cells if isinstance(it.content, ir.Var)]
        return self._host.are_differentiated(values) or self._host.stages.are_differentiated(atoms)

    def allows_callback(self, values: Sequence[Object]) -> bool:
        """Tell whether compiled code may call CPython with these constants, after the prologue.

        What they can reach must then be as it is here, so the function may not change it.
        """
        objects = Contents.of(self._host, values, is_lenient=True).objects
        reach = self._host.run.reach([*map(self._host.pinned, objects)])
        self._called_back.append(reach)
        return not any(self._pending(reach))

    def _check_callbacks(self, *place: Any) -> None:
        if any(each.has(*place) for each in self._called_back):
            self._state.fail(
                "this may change what an earlier function with a rule can read, and that runs"
                " later in CPython; pass the function what it needs as arguments"
            )

    def reveal(self, objects: Sequence[Any], title: str, changes: bool) -> None:
        """Bring up to date all that a step could see, unless it is differentiated."""
        host = self._host
        for each in objects if changes and self._called_back else ():
            if not classes.is_immutable(each):
                self._check_callbacks(each)
        if self._captured and changes:
            self._check_captured(self._host.run.reach(objects), title)
        for live, _ in self._superseded.values() if changes else ():
            if self._host.run.reach(objects).has(live):
                problem = f"`{title}` runs in CPython, and could read a {type(live).__name__}"
                raise UnsupportedError(
                    f"{problem} that has been given differentiated values;"
                    " change a `.copy()` of it",
                    host.builder.location,
                )
        if not self.has_pending() or not (
            changes or any(self._pending(self._host.run.reach(objects)))
        ):
            return
        host.require_top(title)
        self.flush()
        while self._reveal_some(self._host.run.reach(objects), title):
            pass

    def _reveal_some(self, reach: Reach, title: str) -> bool:
        host, revealed = self._host, False
        for cell in self._pending(reach)[1]:
            content = [as_atom(cell.content)]
            if host.stages.are_differentiated(content) or not host.stages.can_give(content):
                raise UnsupportedError(
                    f"`{title}` runs in CPython, and could read an outside array to which this"
                    " function has written a differentiated value; write to a `.copy()` of it",
                    host.builder.location,
                )
            self._write_array(cell)
        for place, ticket in list(self._tickets.items()):
            if ticket.is_within(reach) and (found := host.contents([ticket.value], whole=True)):
                if not host.stages.are_differentiated(found.atoms):
                    host.supply(found.atoms)
                    self._settle(place, Export(host, escapes=True))
                    revealed = True
        return revealed

    def _settle(self, place: object, export: Export) -> None:
        ticket = self._tickets.pop(place)
        settle = (LooseEnds.settle, Given.LOOSE_ENDS, ticket.slot, export.expression(ticket.value))
        self._host.take(applied(*settle), Role.EFFECT, "a stored value")

    def _check_captured(self, reach: Reach, title: str) -> None:
        for function, variables in self._captured:
            for cell, content in variables.items() if reach.has(function) else ():
                if cell.content is not content:
                    self._state.fail(
                        f"`{title}` could call a function that uses `{cell.key}`, which has been"
                        " assigned to since that function went to CPython; use another name"
                    )

    @contextmanager
    def watching(self, objects: Sequence[Any], changes: bool) -> Iterator[None]:
        """Take a step that may change the arrays within reach, and find out which it does."""
        reach = self._host.run.reach(objects) if changes and self.backings else None
        cells = [it for it, real in self.backings.items() if reach and reach.has(real.sample)]
        cells = [*filter(self.is_in_step, cells)]
        for cell in cells:
            self._keep_copy(self.backings[cell])
        if changes:
            self._drop_overlays()
        try:
            yield
        except DeadEndError:
            self._refresh(cells)
            raise
        self._refresh(cells)

    def _refresh(self, cells: Sequence[Cell]) -> None:
        host = self._host
        for cell in cells:
            backing = self.backings[cell]
            compare = applied(is_unchanged, backing.real, backing.copy)
            step, _, entry = host.take(compare, Role.COPY, "a comparison")
            step.expected = Same(entry.value)
            if not entry.value:
                step, slot, entry = host.take(applied(itself, backing.real), Role.COPY, "changed")
                if (form := form_of(entry.value)) is None or len(form.sizes) != len(
                    backing.synced.shape
                ):
                    self._state.fail("code in CPython has changed the type of this array")
                _, backing.position = host.imports.as_input(step, slot, entry, form)
                new = host.builder.parameters[backing.position]
                for sizes in zip(new.shape, backing.synced.shape, strict=True):
                    self._state.same_size(*sizes, "code in CPython has resized this array")
                links = {each: it for each, it in cell.links.items() if each not in self.backings}
                backing.synced, backing.copy = host.builder.reshape(new, backing.synced.shape), None
                cell.links = links
                self._store.write(cell, backing.synced)
                self._rewind(backing)

    # The end

    def finish(self, region: Region | None, is_nested: bool) -> None:
        """Write all that is pending to the real objects, as plain values."""
        host, location = self._host, self._host.builder.location
        cells = self._changed_arrays()
        overlays = self._changed_overlays()
        for each in overlays:
            self._tickets.pop((id(each.owner), each.name), None)
        values = [self._store.read(each.cell) for each in overlays]
        values += [each.value for each in self._tickets.values()]
        atoms = [as_atom(self._store.read(each)) for each in cells]
        if values or atoms:
            found, whole = host.contents(values), [*atoms]
            whole += found.atoms if found else ()
            if found is None or not host.stages.can_give(whole):
                raise CompileError(_NOT_STORED, location)
            if is_nested and host.stages.are_differentiated(whole):
                raise CompileError(_NOT_STORED, location)
            host.require_top("the end of the function")
            host.supply(whole)
            self._check_apart(cells)
        for cell in cells:
            self._write_array(cell)
        for each in overlays:
            self._assign_really(each, _Result(host).expression(self._store.read(each.cell)))
        for place in list(self._tickets):
            self._settle(place, _Result(host))
        self._drop_overlays()
        for cell in self.backings.keys() & (region.before if region else ()):
            host.imports.forget(self.backings.pop(cell).sample)
            self._set_for_good(cell, Poison(_CHANGED))

    def _check_apart(self, cells: Sequence[Cell]) -> None:
        """Have each later call check that a written array shares memory as it does in this one."""
        arrays = [each.real for each in self.backings.values()]
        for cell in cells if len(arrays) > 1 else ():
            overlaps = applied(_overlaps, self.backings[cell].real, *arrays)
            step, _, entry = self._host.take(overlaps, Role.PURE, "shared memory")
            step.expected = Same(entry.value)

    def note_caches(self) -> None:
        """Note the outside arrays that get differentiated values on a condition, as caches do."""
        host, builder = self._host, self._host.builder
        for cell in self._changed_arrays():
            backing, content = self.backings[cell], as_atom(self._store.read(cell))
            if backing.is_lasting and isinstance(builder.operation(content), ir.If):
                if backing.position is not None and host.stages.are_differentiated([content]):
                    error = left_by_earlier_call(host.steps[backing.real.number])
                    host.imports.slopeless[builder.parameters[backing.position]] = error


_NOT_STORED = (
    "this function leaves a value in an outside object that CPython cannot be given here;"
    " return the value instead"
)


class _Result(Export):
    """Exports what is left in an outside object. An array there must not be a caller's own."""

    def _array(self, array: Array) -> Expression:
        found = super()._array(array)
        return found if array.cell in self.host.writes.backings else applied(np.array, found)


def is_unchanged(real: Any, copy: Any) -> bool:
    copy = np.asarray(copy)
    return (
        bool((real.shape, real.dtype) == (copy.shape, copy.dtype))
        and real.tobytes() == copy.tobytes()
    )


def _overlaps(array: Any, *others: Any) -> tuple[bool, ...]:
    return tuple([np.may_share_memory(array, each) for each in others])
