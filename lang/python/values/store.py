"""Read and write cells. The store can undo a region's writes, and notes how loops use cells.

Note [Aliases]
Views of one cell are exact. But after `a = b if c else d`, or a `reshape`, we have a new cell that
may be the same memory as old ones. It is linked to them, and once one of the two is written, to
read the other is refused. Two buffers that a loop swaps may each be either of the old ones, but are
never the same as each other. So a write to one cell does not count against another of its `family`.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple, NoReturn, TypeVar, cast

from chad.lang import ir
from chad.lang.errors import CompileError
from chad.lang.frozen import frozen
from chad.lang.ir import Atom, Open, Var
from chad.lang.ir.builder import Builder
from chad.lang.python.values.decisions import Decisions, KeepOrder, RestartError
from chad.lang.python.values.objects import (
    SERIALS,
    Cell,
    DictBox,
    DictViewBox,
    Instance,
    Items,
    IteratorBox,
    LazyItems,
    ListBox,
    Number,
    Object,
    Poison,
    as_atom,
    as_items,
)
from chad.lang.python.values.unused_values import Subscript

Pattern = dict[int, Atom]  # the indices that every access has in common, by axis
Changes = dict[Cell, tuple[Object, object]]  # contents, and `defined_in`
_Content = TypeVar("_Content")
SHARED = (
    "this may share memory with an array or a list that has been changed since;"
    " take a `.copy()` where the two part"
)


@dataclass
class Use:
    """How one iteration of a loop uses the content that a cell had when the iteration began."""

    read: bool = False
    written: bool = False
    patched: bool = False  # a part of it is written
    appended: bool = False
    added: list[Number] = field(default_factory=list)
    pattern: Pattern | None = None


@dataclass(eq=False)
class Region:
    """A side of a branch or a loop's body, with the old contents of the cells that it wrote."""

    serial: int = field(default_factory=SERIALS.__next__)
    before: Changes = field(default_factory=dict)
    uses: dict[Cell, Use] = field(default_factory=dict)  # only a loop records these
    appending: set[Cell] = field(default_factory=set)
    taken: tuple[Atom, bool] | None = None  # of a branch: its test, and the value on this side
    runs: bool = False  # whether it is a loop that is sure to take a step
    given_floats: set[Cell] = field(default_factory=set)  # the sums that are sure to get a float


class Mark(NamedTuple):
    """A point in the reading of one region."""

    puts: int
    statements: int


class WrongModeError(Exception):
    """A loop uses a cell in a way that the mode chosen for that cell does not allow."""

    def __init__(self, loop: Region, cell: Cell) -> None:
        self.loop, self.cell = loop, cell


@frozen(eq=False)
class Summing:
    """The content of a cell while a loop only adds to it."""

    accumulator: Var
    loop: Region
    weak: bool
    magnitude: Var | None = None  # sums the terms' sizes, so that Python's integers cannot wrap


@frozen(eq=False)
class Redirected:
    """The content of an array's cell while each iteration of a loop uses only its own `row`."""

    array: Atom
    row: Cell
    pattern: Pattern
    loop: Region


class Store:
    def __init__(self, builder: Builder, decisions: Decisions) -> None:
        self.builder, self.decisions = builder, decisions
        self.regions: list[Region] = []
        self.loops: list[Region] = []
        self.touched: set[Cell] = set()  # all the cells that have been written
        self.subscripts: list[Subscript] = []  # those that only their own read or write checks
        self.is_surveying = self.has_stand_ins = False  # see Note [Surveys]
        self.log: list[
            tuple[Cell, int, int]
        ] = []  # each write, with how many checks precede it, and how many loops are around it
        self._puts: Counter[int] = Counter()  # by how many regions were around them
        self._watchers: list[set[Cell]] = []
        self._write_watchers: list[set[Cell]] = []

    def fail(self, message: str) -> NoReturn:
        raise CompileError(message, self.builder.location)

    @contextmanager
    def trying(self, region: Region, is_loop: bool = False) -> Iterator[Changes]:
        """Run a region, and then undo its writes to older cells.

        The dict that this yields is filled at the end, with the contents that the region left.
        """
        self.regions.append(region)
        self.loops += [region] * is_loop
        changes: Changes = {}
        try:
            yield changes
        finally:
            self.regions.pop()
            del self.loops[len(self.loops) - is_loop :]
            for cell, before in region.before.items():
                changes[cell] = (cell.content, cell.defined_in)
                cell.content, cell.defined_in = before

    @contextmanager
    def watching(self, writes: bool = False) -> Iterator[set[Cell]]:
        """Yield a set that collects the older cells that are read, or else those written."""
        serial, seen = next(SERIALS), set[Cell]()
        watchers = self._write_watchers if writes else self._watchers
        watchers.append(seen)
        try:
            yield seen
        finally:
            watchers.pop()
            seen -= {each for each in seen if each.serial > serial}

    def mark(self) -> Mark:
        return Mark(self._puts[len(self.regions)], len(self.builder.scope.statements))

    def is_as_at(self, mark: Mark) -> bool:
        """Tell whether this region has written no cell since the mark, and emitted no effect."""
        emitted = self.builder.scope.statements[mark.statements :]
        is_harmless = all(each.pure or isinstance(each.op, Open) for each in emitted)
        return is_harmless and self.mark().puts == mark.puts

    def writes_so_far(self) -> tuple[int, int]:
        return len(self.log), next(SERIALS)

    def written_since(self, point: tuple[int, int]) -> list[tuple[Cell, int, int]]:
        """Return the part of the `log` since a point that has the cells which are older than it."""
        return [each for each in self.log[point[0] :] if each[0].serial < point[1]]

    def has_written_since(self, point: tuple[int, int]) -> bool:
        return bool(self.written_since(point))

    def surely_reached(self, loop: Region) -> bool:
        """Tell whether the present statement runs at least once whenever that loop does."""
        return all(each.runs for each in self.regions[self.regions.index(loop) :])

    def put(self, cell: Cell, content: Object) -> None:
        """Set a cell's content, without recording a use for the loop around it."""
        if self.regions and cell.serial < self.regions[-1].serial:
            self.regions[-1].before.setdefault(cell, (cell.content, cell.defined_in))
        cell.content = content
        if cell.title and isinstance(content, ir.Var):
            ir.adopt_name(content, cell.title)
        self._puts[len(self.regions)] += 1
        self.log.append((cell, len(self.builder.checks), len(self.loops)))
        if not isinstance(content, Poison):
            for seen in self._write_watchers:
                seen.add(cell)

    def use(self, cell: Cell, pattern: Pattern | None = None) -> Use:
        """Return the record of how the innermost loop uses a cell.

        If this iteration has made or overwritten the cell, the use does not count, and is thrown
        away.
        """
        if (
            not self.loops
            or cell.serial > self.loops[-1].serial
            or cell.defined_in is self.loops[-1]
        ):
            return Use()
        use, given = self.loops[-1].uses.setdefault(cell, Use()), pattern or {}
        common = given if use.pattern is None else use.pattern
        use.pattern = {axis: index for axis, index in common.items() if given.get(axis) is index}
        return use

    def peek(self, cell: Cell) -> Object:
        """Return a cell's content, which may be `Poison`, without recording a read."""
        for other, seen in cell.links.items():
            now = other.content
            if now is not seen and not (isinstance(now, Poison) and now.by is cell.family):
                return Poison(SHARED)
        return cell.content

    def readable(self, content: _Content) -> _Content:
        """Return a cell's content, unless it is `Poison`, which raises or takes its decision."""
        if isinstance(content, Poison):
            if content.decision:
                self.decisions.add(content.decision)  # a survey may have found it already
                found = content.stand_in() if content.stand_in and self.is_surveying else None
                if found is None:
                    raise RestartError
                self.has_stand_ins = True
                return cast(_Content, found)
            raise content.error(content.message, self.builder.location)
        return content

    def held(self, cell: Cell) -> Atom:
        """Return an atom with the dtype and shape of an array's cell. This counts as no read."""
        content = self.readable(self.peek(cell))
        if isinstance(content, Summing):
            return content.accumulator
        return content.array if isinstance(content, Redirected) else as_atom(content)

    def _in_plain_mode(self, cell: Cell) -> None:
        if isinstance(cell.content, Summing | Redirected):
            raise WrongModeError(cell.content.loop, cell)
        for loop in self.loops:
            if cell in loop.appending:
                raise WrongModeError(loop, cell)

    def look(self, cell: Cell, pattern: Pattern | None = None) -> Object:
        """Record a read of a cell, and return its content, which may be `Poison`."""
        self._in_plain_mode(cell)
        self.use(cell, pattern).read = True
        for seen in self._watchers:
            seen.add(cell)
        return self.peek(cell)

    def read(self, cell: Cell, pattern: Pattern | None = None) -> Object:
        """Record a read of a cell, and return its content."""
        return self.readable(self.look(cell, pattern))

    def items(self, box: ListBox) -> Items:
        """Read the items of a list."""
        return as_items(self.read(box.cell))

    def entries(self, box: DictBox | Instance) -> Mapping[Any, Object]:
        """Read the entries of a dict, or the attributes of an instance."""
        content = self.read(box.cell)
        assert isinstance(content, dict)
        return content

    def lazy_items(self, box: IteratorBox | DictViewBox) -> LazyItems:
        """Read what an iterator has yet to give."""
        content = self.read(box.cell)
        assert isinstance(content, LazyItems)
        return content

    def about_to_change(self, cell: Cell) -> None:
        """Check that a cell may be written, and poison its aliases. See Note [Aliases]."""
        for each in (cell, *cell.links):
            if each.locked:
                self.fail(each.locked)
            if each.needs_order:
                self.decisions.take(KeepOrder())
            self.touched.add(each)
        if cell.links:
            self.readable(self.peek(cell))
        for other in cell.links:
            if not (isinstance(other.content, Poison) and other.content.by is cell.family):
                self.overwrite(other, Poison(SHARED, by=cell.family))

    def overwrite(self, cell: Cell, content: Object) -> None:
        """Replace a cell's content, as an assignment to a variable does."""
        self._in_plain_mode(cell)
        self.use(cell).written = True
        self.put(cell, content)
        cell.defined_in = self.loops[-1] if self.loops else None

    def write(self, cell: Cell, content: Object) -> None:
        """Replace the content of an array or a container, which its aliases would see."""
        self.about_to_change(cell)
        self.overwrite(cell, content)

    # Parts of arrays

    def _resolved(
        self, cell: Cell, indices: Sequence[Atom], spans: Sequence[bool] = ()
    ) -> tuple[Cell, list[Atom], list[bool]]:
        at, wide = list(indices), list(spans or [False] * len(indices))
        while isinstance(content := self.peek(cell), Redirected):
            if not content.pattern.items() <= _pattern(at, wide).items():
                raise WrongModeError(content.loop, cell)
            kept = [axis for axis in range(len(at)) if axis not in content.pattern]
            cell, at, wide = content.row, [at[k] for k in kept], [wide[k] for k in kept]
        return cell, at, wide

    def part(self, cell: Cell, indices: Sequence[Atom]) -> Atom:
        """Read an element or a row of the array in a cell."""
        cell, at, wide = self._resolved(cell, indices)
        return self.builder.index(as_atom(self.read(cell, _pattern(at, wide))), at)

    def update(
        self, cell: Cell, indices: Sequence[Atom], spans: Sequence[bool], value: Atom
    ) -> None:
        """Write a value at these indices. Where `spans` is true, the index starts a slice."""
        self.about_to_change(cell)
        cell, at, wide = self._resolved(cell, indices, spans)
        if not at:
            self.overwrite(cell, value)
            return
        self._in_plain_mode(cell)
        self.use(cell, _pattern(at, wide)).patched = True
        old = self.builder.cast(self.held(cell), value.dtype)  # a list may widen
        self.put(cell, self.builder.update(old, at, wide, value))

    def add(self, cell: Cell, indices: Sequence[Atom], term: Atom) -> None:
        """Add a term to one element of an array. The term has the array's dtype."""
        self.about_to_change(cell)
        cell, at, wide = self._resolved(cell, indices)
        builder, content = self.builder, self.readable(self.peek(cell))
        self.use(cell, _pattern(at, wide)).added.append(Number(term))
        if isinstance(content, Summing):
            for seen in self._write_watchers:
                seen.add(cell)
            self.log.append((cell, len(builder.checks), len(self.loops)))
            builder.add(content.accumulator, at, term)
        else:
            total = builder.apply("add", builder.index(array := as_atom(content), at), term)
            self.put(cell, builder.update(array, at, wide, total))


def _pattern(indices: Sequence[Atom], spans: Sequence[bool]) -> Pattern:
    return {axis: index for axis, index in enumerate(indices) if not spans[axis]}
