"""What expressions evaluate to while a program is elaborated: trees with IR atoms at the leaves.

Note [Loose types]
A literal, `zeros(n)` or `n / 2` has no type of its own. It starts as f64 or i64 and remembers
the sites in the source that it came from. A constant simply converts when it meets another type.
Anything else records that type as a hint for its sites, and the function is elaborated again.
That gives what unification would, without type variables in the IR.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NoReturn

from chad.lang import ir, limits, nested
from chad.lang.arrays import types
from chad.lang.errors import NOWHERE, CompileError, Location, Raises, suggestion
from chad.lang.frozen import frozen
from chad.lang.ir import F64, I64, Atom, Const, DType
from chad.lang.ir.builder import Builder

Site = tuple[int, Location]  # a chain of calls, by number, and a place at the end of it
Shape = tuple[Atom, ...]


@frozen
class Tensor:
    """A scalar, or an array of scalars."""

    atom: Atom
    loose: frozenset[Site] = frozenset()

    @property
    def dtype(self) -> DType:
        return self.atom.dtype


@frozen
class Compound(nested.Structure[types.Kind, "Value"]):
    """A tuple, record, `Maybe`, `Either` or `()`, or an array of them with `rank` axes.

    Its items follow Note [Leaves] in `types`, so a tag comes first.
    """

    labels: tuple[str, ...] = ()
    rank: int = 0


@frozen
class Absent:
    """A payload that is never there, and whose type nothing has told us yet."""


@frozen
class Function:
    name: str
    call: Callable[[Context, list[Value], dict[str, Value]], Value]
    captures: Callable[[], Iterable[Value]] = tuple  # what a call may read beside its arguments
    # An elementwise function also has a version of `call` that takes and gives `Pending` arrays.
    waiting: Callable[[Context, list[Value], dict[str, Value]], Value] | None = None


@frozen
class Accumulator:
    name: str
    places: Value  # its leaves are accumulators of the IR


Value = Tensor | Compound | Absent | Function | Accumulator

UNIT = Compound("unit", (Tensor(ir.FALSE),))


@dataclass
class Context:
    """What every step of one elaboration shares."""

    builder: Builder
    hints: dict[Site, DType]
    real: Tensor  # a zero of the type that `real` stands for
    calls: int = 0  # the number of the current chain of calls
    place: Location = NOWHERE  # unlike the builder's location, this follows into the prelude
    unreachable: bool = False  # in a branch that is known not to be taken
    # Sizes that only a payload shows, which are 0 when it is absent.
    hidden_sizes: set[Atom] = field(default_factory=set)
    sizes: set[Atom] = field(default_factory=set)  # atoms known to be lengths of axes
    # In Python, any size of 1 stretches. This says which of two sizes that meet need a test for it.
    may_stretch: Callable[[Atom, Atom], bool] | None = None

    in_adjoint: bool = False

    def fail(self, message: str, raises: Raises = None) -> NoReturn:
        raise CompileError(message, self.builder.location, raises)

    @contextmanager
    def real_as(self, real: Tensor) -> Iterator[None]:
        outer, self.real = self.real, real
        yield
        self.real = outer

    def untyped(self, default: DType) -> tuple[DType, frozenset[Site]]:
        """Give a type to something that has none of its own. See Note [Loose types]."""
        site = (self.calls, self.place)
        dtype = self.hints.get(site, default)
        if default.is_float and not dtype.is_float:
            dtype = default
        return dtype, frozenset([site] if dtype in (F64, I64) else ())

    def literal(self, value: float) -> Tensor:
        if isinstance(value, int) and not -(1 << 63) <= value < 1 << 63:
            self.fail(f"{value} does not fit an i64; write {value}.0 for a float")
        dtype, loose = self.untyped(I64 if isinstance(value, int) else F64)
        return Tensor(ir.constant(value, dtype), loose)

    def hint(self, value: Tensor, dtype: DType) -> None:
        self.hints.update(dict.fromkeys(value.loose, dtype))


def tensors(value: Value) -> list[Tensor]:
    return [leaf for leaf in nested.leaves(value) if isinstance(leaf, Tensor)]


def check_extent(value: Value, location: Location) -> None:
    level, count, depth = [value], 0, 0
    while level:
        count, depth, inner = count + len(level), depth + 1, list[Value]()
        for each in level:
            if isinstance(each, Compound):
                inner += each.items
                limits.check_parts(count + len(inner), depth, location)
            elif isinstance(each, Tensor) and len(each.atom.shape) > limits.AXES:
                raise limits.too_many_axes(location)
        level = inner


def atoms(value: Value) -> list[Atom]:
    return [leaf.atom for leaf in tensors(value)]


def map_tensors(value: Value, change: Callable[[Tensor], Tensor], axes: int = 0) -> Value:
    """Apply `change` to each leaf. It must add `axes` leading axes, or remove them if negative."""

    def on_compound(node: Compound, items: list[Value]) -> Value:
        return Compound(node.kind, tuple(items), node.labels, node.rank + axes)

    return nested.fold(
        value, lambda leaf: change(leaf) if isinstance(leaf, Tensor) else leaf, on_compound
    )


def with_atoms(value: Value, new: Sequence[Atom], axes: int = 0) -> Value:
    remaining = iter(new)
    return map_tensors(value, lambda leaf: Tensor(next(remaining), leaf.loose), axes)


def shape_of(value: Value) -> Shape:
    """Return a value's shape as an array. A tuple has no axes, even if it holds arrays."""
    if isinstance(value, Compound):
        return tensors(value)[0].atom.shape[: value.rank] if value.rank else ()
    return value.atom.shape if isinstance(value, Tensor) else ()


def is_unit(value: Value) -> bool:
    """Tell whether a value is `()`, or an array of those."""
    return isinstance(value, Compound) and value.kind == "unit"


def holds_function(value: Value) -> bool:
    return any(isinstance(leaf, Function) for leaf in nested.leaves(value))


def tuple_of(items: Sequence[Value]) -> Compound:
    return Compound("tuple", tuple(items)) if items else UNIT


def item_of(context: Context, value: Value, label: str) -> Value:
    """Return `value.label`. For an array of tuples or records, that is an array of those items."""
    if not (isinstance(value, Compound) and value.kind in ("tuple", "record")):
        context.fail(f"{describe(value)} has no field `{label}`")
    labels = value.labels or tuple(map(str, range(len(value.items))))
    if label not in labels:
        context.fail(f"{describe(value)} has no field `{label}`{suggestion(label, labels)}")
    return value.items[labels.index(label)]


def give_name(value: Value, text: str, written: bool = True) -> None:
    if isinstance(value, Tensor) and text != "_":
        ir.adopt_name(value.atom, ir.Name(text, written))
    elif isinstance(value, Compound) and text != "_":
        for position, item in enumerate(value.items):
            if value.kind == "record":
                give_name(item, f"{text}_{value.labels[position]}", written=False)
            elif value.kind == "tuple":
                give_name(item, f"{text}_{position}", written=False)
            else:
                part = ("tag", "some") if value.kind == "Maybe" else ("tag", "left", "right")
                give_name(item, f"{text}_{part[position]}", written=False)


def from_leaves(type_: types.Type, leaves: Iterator[Atom], rank: int = 0) -> Value:
    if isinstance(type_, types.Array):
        return from_leaves(type_.element, leaves, rank + len(type_.sizes))
    if not isinstance(type_, types.Struct):
        return Tensor(next(leaves))
    tag = [Tensor(next(leaves))] if types.is_tagged(type_.kind) else []
    items = [from_leaves(item, leaves, rank) for item in type_.items]
    return Compound(type_.kind, (*tag, *items), type_.labels, rank)


def payloads(value: Compound) -> tuple[Value, ...]:
    """Return the items that the value's type lists, which leaves out a tag."""
    return value.items[types.is_tagged(value.kind) :]


def show_length(size: Atom) -> str:
    if isinstance(size, Const):
        return str(max(size.value, 0))
    return size.name.text if size.name and size.name.written else "_"


def describe(value: Value, outer_axes: int = 0) -> str:
    """Return a value's type as users would write it."""
    if isinstance(value, Tensor):
        element = str(value.dtype)
    elif isinstance(value, Compound):
        items = [describe(item, value.rank) for item in payloads(value)]
        element = types.show_struct(value.kind, items, value.labels)
    else:
        return {Function: "a function", Accumulator: "an accumulator"}.get(type(value), "_")
    sizes = shape_of(value)[outer_axes:]
    return f"{element}[{', '.join(map(show_length, sizes))}]" if sizes else element
