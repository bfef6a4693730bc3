"""Read `print`, logging and warnings. They may show a differentiated value, as its plain value.

Inside a compiled loop or branch, each such call appends its operands to a hidden list. Back at the
top level a stage computes those lists, and one step then makes all the calls in their order.
"""

from __future__ import annotations

import ast
import logging
import warnings
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from chad.lang.errors import Location
from chad.lang.frozen import frozen
from chad.lang.ir import Atom
from chad.lang.python.host.exports import Export, UnavailableError
from chad.lang.python.host.steps import Applied, Expression, Leaf, Role, applied, evaluated
from chad.lang.python.values import classes, lists, lookups, operators
from chad.lang.python.values.lookups import Lookup
from chad.lang.python.values.objects import Array, Cell, ListBox, Object
from chad.lang.python.values.store import Region

if TYPE_CHECKING:
    from chad.lang.python.host.host import Host

_LEVELS = {
    "exception": logging.ERROR,
    **{k.lower(): v for k, v in logging.getLevelNamesMapping().items()},
}


@frozen
class _Template:
    """One call. Its leaves are the `objects`, and then the numbers and arrays of one event."""

    call: Applied


@dataclass
class _Site:
    template: _Template
    objects: Sequence[Expression]
    events: ListBox  # each has the count of the events before it, and then its numbers and arrays


class _Abstraction(Export):
    """Exports operands with leaves in the place of all that differs between events and calls."""

    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self.atoms: list[Atom] = []
        self.sources: list[Expression] = []

    def of_atom(self, atom: Atom) -> Expression:
        self.atoms.append(atom)
        return Leaf(len(self.atoms) - 1, "atom")

    def of_live(self, value: Any) -> Expression:
        if lookups.is_plain(value):
            return value
        self.sources.append(super().of_live(value))
        return Leaf(len(self.sources) - 1, "object")

    def whole_array(self, cell: Cell, content: Atom) -> Expression:
        return self.of_atom(content)

    def lend(self, arrays: Sequence[Array], made: Applied) -> Expression:
        return made

    def settle_type(self, value: Object) -> None:
        pass


class Output:
    def __init__(self, host: Host) -> None:
        self._host, self._state, self._store = host, host.state, host.state.store
        self._sites: dict[Hashable, _Site] = {}
        self._clock = Cell(0, "the count of messages", serial=-1)

    def show(
        self, function: Any, arguments: Sequence[Object], keywords: Mapping[str, Object], title: str
    ) -> None:
        """Read a call of a function for which `effects.only_shows` holds."""
        host, state = self._host, self._state
        if self._is_disabled(function, arguments):
            return
        if function is warnings.warn:
            function, arguments = warn_at, (host.builder.location, *arguments)
        export = _Abstraction(host)
        try:
            call = host.contexts.around(export.call(function, arguments, keywords))
        except UnavailableError:
            state.fail(f"`{title}` cannot be given this value here; show numbers and arrays")
        if host.is_at_top and not self._store.has_stand_ins:
            self._show_now(_Template(call), export, title)
            return
        if host.keeps_order and not all(map(_cannot_change, export.objects)):
            host.require_top(title)  # it would be shown as it is after the loop
        types = tuple((each.dtype, len(each.shape)) for each in export.atoms)
        key = (host.builder.location, call, types, lookups.key_of(tuple(export.objects)))
        if key not in self._sites:
            events = ListBox(list, Cell((), ("messages", len(self._sites)), serial=-1))
            events.cell.last = Cell(None, "the last message", serial=-1)
            self._sites[key] = _Site(_Template(call), export.sources, events)
        count = self._store.read(self._clock)
        event = (count, *(state.wrap(each) for each in export.atoms))
        lists.extend(state, self._sites[key].events.cell, (event,))
        self._store.overwrite(self._clock, operators.binary(state, ast.Add(), count, 1))

    def _is_disabled(self, function: Any, arguments: Sequence[Object]) -> bool:
        """Tell whether a logger drops such messages, which then need not be computed."""
        logger, level = next(iter(arguments), None), _LEVELS.get(function.__name__)
        if not (isinstance(logger, logging.Logger) and level):
            return False
        is_enabled = self._state.outside.read("level", Lookup(_is_enabled, logger, level))
        return not self._state.is_true(is_enabled)

    def _show_now(self, template: _Template, export: _Abstraction, title: str) -> None:
        host = self._host
        host.prefer_whole()
        host.require_top(title)
        self.flush()
        host.writes.reveal(export.objects, title, changes=False)
        self._supply(export.atoms, title)
        objects, event = (
            applied(packed, *export.sources),
            map(host.stages.expression, export.atoms),
        )
        host.take(applied(show, template, objects, *event), Role.DRAW, title)[0].is_shown = True

    def _supply(self, atoms: Sequence[Atom], title: str) -> None:
        if not self._host.stages.can_give(atoms):
            self._host.refuse(title, ())
        self._host.supply(atoms)

    def flush(self, region: Region | None = None) -> None:
        """Add the step that shows the events so far. `region` is that of a derivative that ends."""
        host, tables = self._host, []
        for site in self._sites.values():
            if (events := self._store.items(site.events)) != ():
                tables.append((site, lists.Table.of(self._state, events).compacted(self._state)))
        if tables:
            host.require_top("print")
            self._supply([column for _, table in tables for column in table.columns], "print")
            listed = [
                applied(
                    packed,
                    site.template,
                    applied(packed, *site.objects),
                    *map(host.stages.expression, table.columns),
                )
                for site, table in tables
            ]
            host.take(applied(show_all, *listed), Role.DRAW, "print")[0].is_shown = True
        cells = [
            it for site in self._sites.values() for it in (site.events.cell, site.events.cell.last)
        ]
        for each in self._store.regions:
            for cell in (*cells, self._clock):
                each.before.pop(cell, None)  # type: ignore[arg-type]
        self._sites.clear()
        self._clock.content = 0


def _cannot_change(value: Any) -> bool:
    is_channel = isinstance(value, logging.Logger | Location) or hasattr(type(value), "write")
    return is_channel or classes.is_immutable(value)


def packed(*items: Any) -> tuple[Any, ...]:
    return items


def _is_enabled(logger: logging.Logger, level: int) -> bool:
    return logger.isEnabledFor(level)


def show(template: _Template, objects: Sequence[Any], *event: Any) -> None:
    evaluated(template.call, lambda leaf: (event if leaf.key == "atom" else objects)[leaf.position])


def show_all(*sites: tuple[Any, ...]) -> None:
    events = [(row, site[:2]) for site in sites for row in zip(*site[2:], strict=True)]
    for (_, *event), (template, objects) in sorted(events, key=lambda each: each[0][0]):
        show(template, objects, *event)


_WARNED: dict[Any, Any] = {}  # Python shows a warning once for each line


def warn_at(
    at: Location, message: Any, category: Any = None, stacklevel: int = 1, **_: Any
) -> None:
    """Warn as from the line that asks for it, and not from chad's own code."""
    registry = _WARNED.setdefault(at.source.name, {})
    warnings.warn_explicit(
        message, category or UserWarning, at.source.name, at.line, registry=registry
    )
