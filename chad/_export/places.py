"""Read and write parts of arrays, with slices where possible and else with arrays of indices."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from chad._export.code import Code, Form, call, form, joined, packed, view
from chad._export.facts import NOUGHT, lone, unknown
from chad._export.space import (
    Axis,
    Lane,
    Space,
    Value,
    aligned,
    common_axes,
    literal,
    spelled,
)
from chad.lang.ir import BOOL, I64, Atom, Var
from chad.lang.ir.ranges import Polynomial

OUT_OF_BOUNDS = "index out of bounds"
_ALL = Form(":")


class Run(NamedTuple):
    """The indices `first`, `first + step` and so on, along a lane."""

    lane: Lane
    first: Polynomial
    step: int

    def ends(self) -> tuple[Polynomial, Polynomial]:
        """Return the least and the greatest index, which mean something if the lane has any."""
        last = self.first.plus(self.lane.length - 1, self.step)
        return (self.first, last) if self.step > 0 else (last, self.first)


# Values as they are in the present lanes


def current(space: Space, value: Value) -> Value:
    """Cut a value down to the part of its lanes that is running."""
    if all(space.indices[each.variable] is each for each in value.lanes):
        return value
    return read(space, value, (), ())


def _of_unknown(space: Space, variable: Var) -> Value:
    if isinstance(index := space.indices.get(variable), Lane):
        return _counted(space, index, index.start)
    if variable in space.facts.extremes:
        return Value(space.unknown(variable), (), I64, is_weak=True)
    return current(space, index or space.values[variable])


def _counted(space: Space, lane: Lane, first: Polynomial) -> Value:
    ends = [first] * (first.constant != 0) + [first + lane.length]
    name = lane.variable.name.text if lane.variable.name else "indices"
    return space.let(call("np.arange", *map(space.size, ends)), [lane], I64, name)


def lanes_of(space: Space, polynomial: Polynomial) -> set[Lane]:
    found: set[Lane] = set()
    for each in polynomial.unknowns - space.facts.extremes.keys():
        held = space.indices.get(each) or space.values[each]
        for lane in [held] if isinstance(held, Lane) else held.lanes:
            now = space.indices[lane.variable]
            found |= {now} if isinstance(now, Lane) else lanes_of(space, unknown(lane.variable))
    return found


def run_of(space: Space, polynomial: Polynomial) -> Run | None:
    """Return the run of indices that a polynomial stands for, if it does."""
    if len(lanes := lanes_of(space, polynomial)) != 1:
        return None
    (lane,) = lanes
    slope, rest = polynomial.split(lane.variable)
    if not slope.constant or lanes_of(space, rest):
        return None
    return Run(lane, rest.plus(lane.start, slope.constant), slope.constant)


def integer(space: Space, polynomial: Polynomial) -> Value:
    if polynomial.constant is not None:
        return literal(polynomial.constant, I64)
    if variable := lone(polynomial):
        return _of_unknown(space, variable)
    if (run := run_of(space, polynomial)) and run.step == 1:
        return _counted(space, run.lane, run.first)
    unknowns = sorted(polynomial.unknowns, key=lambda each: each.serial)
    values = {each: _of_unknown(space, each) for each in unknowns}
    axes = common_axes(values.values())
    code = spelled(polynomial, lambda each: aligned(values[each], axes))
    if axes:
        return space.let(code, axes, I64, "indices")
    return Value(code, (), I64, all(each.is_weak for each in values.values()))


# Places


@dataclass
class _Index:
    """What one axis of an array is indexed by: a run of indices, or else a value."""

    position: Polynomial
    size: Polynomial
    is_checked: bool
    run: Run | None = None
    shift: Polynomial | None = None  # if the run goes round the end of the axis, where it starts
    may_be_negative: bool = False  # and then counts from the end


@dataclass
class Place:
    """A part of an array. Its `axes` are those of the array that it selects."""

    subscripts: list[Code] = field(default_factory=list)
    axes: list[Axis] = field(default_factory=list)
    arrays: int = 0  # how many of the subscripts are arrays of indices
    is_unique: bool = True  # it has no element twice
    reversed_lanes: list[Lane] = field(default_factory=list)
    shifts: list[tuple[Lane, Polynomial]] = field(default_factory=list)

    @property
    def is_whole(self) -> bool:
        return not self.subscripts

    @property
    def is_rows(self) -> bool:
        return self.arrays == len(self.subscripts) == 1

    def template(self) -> str:
        """Return the brackets, with a `{}` for each of `parts`."""
        inside = (it.template if _is_slice(it) else "{}" for it in self.subscripts)  # type: ignore[union-attr]
        return f"[{', '.join(inside)}]" if self.subscripts else ""

    def parts(self) -> list[Code]:
        return [p for it in self.subscripts for p in (it.parts if _is_slice(it) else [it])]  # type: ignore[union-attr]

    def turned(self, space: Space, value: Value, is_read: bool) -> Value:
        """Reverse and roll a value that is read from the place, or is to be written there."""
        code = value.code
        if flipped := [at for at, each in enumerate(value.axes) if each in self.reversed_lanes]:
            steps = ("::-1" if at in flipped else ":" for at in range(flipped[-1] + 1))
            code = view(f"{{}}[{', '.join(steps)}]", code)
        for lane, shift in self.shifts:
            if lane in value.axes:
                axis = f", axis={value.axes.index(lane)}" * (len(value.axes) > 1)
                code = form(
                    f"np.roll({{}}, {{}}{axis})", code, space.size(-shift if is_read else shift)
                )
        return value if code is value.code else space.let(code, value.axes, value.dtype, "shifted")


def _is_slice(code: Code) -> bool:
    return isinstance(code, Form) and ":" in code.template.partition("[")[0]


def _slice(space: Space, run: Run, size: Polynomial) -> Form:
    """Write a slice that is also right if the lane's length is negative, and so must be empty."""
    facts, step, length = space.facts, abs(run.step), run.lane.length
    start = run.ends()[0]
    stop: Code | None = None
    safe_stop = start.plus(facts.clamped(length), step)
    if not facts.proves(safe_stop - size):
        from_end = (start.plus(length, step) - size).constant
        if from_end is None or size.constant is not None:
            plain = start.plus(length, step)
            stop = space.size(plain if facts.proves(plain) else safe_stop)
        elif from_end < 0:
            stop = Form(str(from_end))
        elif not (step == 1 or facts.proves(length)):
            stop = space.size(safe_stop)
    first = None if start.constant == 0 else space.size(start)
    template = f"{'{}' * bool(first)}:{'{}' * bool(stop)}" + f":{step}" * (step > 1)
    return Form(template, tuple(each for each in (first, stop) if each))


def _unproved(space: Space, index: _Index) -> list[Polynomial]:
    """Return what must be at least 0 for an index to be in bounds, and cannot be proved to be."""
    low, high = index.run.ends() if index.run else (index.position, index.position)
    with space.facts.scope():
        if index.run:
            space.facts.assume(index.run.lane.length - 1)
        return [each for each in (low, index.size - 1 - high) if not space.facts.proves(each)]


def _analysed(space: Space, position: Polynomial, size: Polynomial, is_checked: bool) -> _Index:
    facts, variable = space.facts, lone(position)
    if (wrapping := facts.wrapping(variable)) and facts.same(wrapping[1], size):
        raw = _Index(wrapping[0], size, is_checked, run_of(space, wrapping[0]))
        if raw.run and len(_unproved(space, replace(raw, size=raw.run.ends()[1] + 1))) == 0:
            return raw
        return replace(raw, run=None, may_be_negative=True)
    if (turning := facts.applied(variable, "remainder")) and turning[0].dtype is I64:
        run, period = run_of(space, facts.of(turning[0])), facts.of(turning[1])
        sizes = (size, facts.extreme("max", size, NOUGHT + 1))
        if run and run.step == 1 and facts.ranges.cannot_wrap(turning[0]):
            if facts.same(run.lane.length, size) and any(facts.same(period, it) for it in sizes):
                return _Index(position, size, False, run._replace(first=NOUGHT), run.first)
    return _Index(position, size, is_checked, run_of(space, position))


def _check_run(space: Space, index: _Index, harmless: Sequence[Lane]) -> bool:
    """Check the ends of a run. Return False if that cannot be done apart from other lanes."""
    assert index.run
    if not (index.is_checked and (claims := _unproved(space, index))):
        return True
    space.require_unmasked()
    if space.doubtful_lanes([index.run.lane, *harmless]):
        return False
    fails = joined("or", [space.is_nonnegative(-each - 1) for each in claims])
    if not space.facts.is_positive(index.run.lane.length):
        fails = joined("and", [space.is_running(index.run.lane), fails])
    lanes, space.lanes = space.lanes, []
    space.check(Value(fails, (), BOOL), IndexError, OUT_OF_BOUNDS)
    space.lanes = lanes
    return True


def _by_value(space: Space, index: _Index, harmless: Sequence[Lane]) -> Value:
    """Return an index as a number or an array, which NumPy will check as far as it can."""
    value, facts = integer(space, index.position), space.facts
    claims = _unproved(space, index) if index.is_checked else []
    is_safe = index.may_be_negative or not claims or facts.proves(index.position)
    from_end = (index.position - index.size).constant
    if from_end and from_end < 0 and value.constant is None and not index.may_be_negative:
        value, is_safe = literal(from_end, I64), True
    elif (wrapped := space.wrapped.get(value.code)) and facts.same(wrapped[1], index.size):
        if not index.may_be_negative:
            value, is_safe = replace(value, code=wrapped[0]), True
    if claims:
        space.require_unmasked()
        value = space.spread(value, space.doubtful_lanes([*value.axes, *harmless]))
    if is_safe:
        return value
    checked = view("within({}, {})", value.code, space.size(index.size))
    return space.let(checked, value.axes, I64, "checked")


def place_in(
    space: Space,
    axes: Sequence[Axis],
    shape: Sequence[Atom],
    positions: Sequence[Polynomial],
    is_checked: bool,
) -> Place:
    """Find the part of an array with these axes that has these positions on its first own axes."""
    sizes = [*map(space.facts.of, shape)]
    indices: dict[Axis, _Index] = {}
    for axis in axes:
        if isinstance(axis, Lane):
            position = unknown(axis.variable) - axis.start
            indices[axis] = _Index(position, axis.length, False, run_of(space, position))
        elif axis < len(positions):
            indices[axis] = _analysed(space, positions[axis], sizes[axis], is_checked)
    uses = Counter(lane for it in indices.values() for lane in lanes_of(space, it.position))
    values: dict[Axis, Value] = {}
    for axis, index in indices.items():
        # An index that is out of bounds is an error even if its rows are empty, as in NumPy.
        harmless = [
            other.run.lane
            for other in indices.values()
            if other.run and other.run.lane.length.key == other.size.key != index.size.key
        ] * (not index.run and isinstance(axis, int))
        if not (index.run and uses[index.run.lane] == 1 and _check_run(space, index, harmless)):
            values[axis] = _by_value(space, index, harmless)
    gathered = common_axes(values.values())
    for axis, index in indices.items():  # a check may have spread an index over a run's lane
        if axis not in values and index.run and index.run.lane in gathered:
            values[axis] = _by_value(space, replace(index, is_checked=False), ())
    gathered = common_axes(values.values())
    place = Place(arrays=sum(bool(each.axes) for each in values.values()))
    place.is_unique = set(gathered) <= {each.run.lane for each in indices.values() if each.run}
    for axis in axes:
        if axis in values:
            place.subscripts.append(aligned(values[axis], gathered))
        elif (own := indices.get(axis)) and (run := own.run):
            place.subscripts.append(_slice(space, run, own.size))
            place.axes.append(run.lane)
            place.reversed_lanes += [run.lane] * (run.step < 0)
            place.shifts += [(run.lane, own.shift)] if own.shift else []
        else:
            assert isinstance(axis, int)
            place.subscripts.append(_ALL)
            place.axes.append(axis - len(positions))
    # NumPy puts the axes of arrays of indices in their place if they are adjacent, and else first.
    at = [number for number, axis in enumerate(axes) if axis in values]
    first = at[0] if at and at[-1] - at[0] < len(at) else 0
    place.axes[first:first] = gathered
    while place.subscripts and place.subscripts[-1] == _ALL:
        place.subscripts.pop()
    return place


def read(
    space: Space,
    array: Value,
    shape: Sequence[Atom],
    positions: Sequence[Polynomial],
    is_checked: bool = False,
) -> Value:
    """Return an element or a row, in the present lanes."""
    if is_checked and (lacking := [k for k in range(len(positions)) if k not in array.axes]):
        array = space.full(array, [*array.axes, *lacking], shape)
    if not array.axes:
        return array
    if len(array.axes) == len(positions) == 2 and not array.lanes:
        if (
            positions[0].key == positions[1].key
            and shape[0] is shape[1]
            and run_of(space, positions[0])
        ):
            diagonal = space.let(view("np.diagonal({})", array.code), [0], array.dtype, "diagonal")
            return read(space, diagonal, shape, positions[:1], is_checked)
    place = place_in(space, array.axes, shape, positions, is_checked)
    if place.is_whole:
        found = Value(array.code, tuple(place.axes), array.dtype)
    elif place.is_rows and len(array.axes) > 1:  # which is several times as fast as a subscript
        taken = form("{}.take({}, axis=0)", array.code, *place.subscripts)
        found = space.let(taken, place.axes, array.dtype, "rows")
    else:
        is_view = bool(place.axes) and not place.arrays
        code = Form("{}" + place.template(), (array.code, *place.parts()), is_view)
        found = space.let(code, place.axes, array.dtype, "part")
    return place.turned(space, found, is_read=True)


def positions_of(lanes: Sequence[Lane]) -> list[Polynomial]:
    return [unknown(each.variable) for each in lanes]


def closed(value: Value, lanes: Sequence[Lane]) -> Value:
    """Return the array that has these lanes as its first own axes."""
    axes = (
        it + len(lanes) if isinstance(it, int) else lanes.index(it) if it in lanes else it
        for it in value.axes
    )
    return replace(value, axes=tuple(axes), recipe=None)


def assigned(space: Space, array: Value, place: Place, value: Value, symbol: str = "=") -> Value:
    """Emit `array[place] = value`, or the same with `+=` or `-=`. Return the new array."""
    value = place.turned(space, value, is_read=False)
    if place.is_unique or symbol == "=":
        brackets = place.template() or "[:]" * (symbol == "=")
        template = f"{{}}{brackets} {symbol} {{}}"
        part = Form("{}" + place.template(), (array.code, *place.parts()))
        if symbol == "+=" and (cleared := space.cleared.get(array.code)):
            before, held = cleared
            if (held.template, held.parts[1:]) == (part.template, part.parts[1:]):
                return _refilled(space, before, held, place, value)
        found = space.write(array, template, *place.parts(), aligned(value, place.axes))
        if symbol == "=" and value.constant == 0:
            space.cleared[found.code] = (array, part)
        return found
    terms = space.full(value, place.axes).code if value.axes else value.code
    ufunc = "np.add" if symbol == "+=" else "np.subtract"
    if place.is_rows and len(array.axes) == 2 and value.axes:
        return space.write(array, f"by_rows({ufunc}, {{}}, {{}}, {{}})", *place.subscripts, terms)
    index = packed(place.subscripts)
    if any(map(_is_slice, place.subscripts)):
        index = Form("np.s_" + place.template(), tuple(place.parts()))
    return space.write(array, f"{ufunc}.at({{}}, {{}}, {{}})", index, terms)


def _refilled(space: Space, array: Value, part: Form, place: Place, value: Value) -> Value:
    """Write a value into a place, where the program clears that and then adds the value to it."""
    code = aligned(value, place.axes)
    made = space.definitions.get(code)
    if isinstance(made, Form) and (made.template, made.parts) == (part.template, part.parts):
        return array  # which has that value there already
    return space.write(array, f"{{}}{place.template() or '[:]'} = {{}}", *place.parts(), code)
