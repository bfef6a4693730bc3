"""`chad.grad` and its kin on values of this front end, and calls of .ad functions."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from chad.lang import ir
from chad.lang.ad import frontend
from chad.lang.ad.elaborate import Elaborator
from chad.lang.ad.modules import Module
from chad.lang.arrays import derivatives
from chad.lang.arrays.values import (
    UNIT,
    Absent,
    Compound,
    Context,
    Function,
    Tensor,
    Value,
    atoms,
    tuple_of,
)
from chad.lang.errors import NOWHERE, suggestion
from chad.lang.python.capture import signatures
from chad.lang.python.values import containers, lists, trees
from chad.lang.python.values.objects import Array, Box, Builtin, Object, Rows, number
from chad.lang.python.values.registry import define
from chad.lang.python.values.scopes import Closure
from chad.lang.python.values.state import ReaderState
from chad.lang.python.values.store import Region
from chad.lang.python.values.trees import Tree

SEEDED = {"vjp": "ct", "jvp": "dx", "hvp": "v"}  # with the name of their last argument
UNNAMED_ARGUMENTS = (
    "this call does not fit the function inside the decorator, so its names do not say which"
    " argument is which; give `wrt` as a position"
)
SHARED_ARGUMENTS = "two arguments share memory, and the function writes to one; pass a `.copy()`"
_LOOSE = frozenset([(0, NOWHERE)])


def parameter_names(function: Object) -> list[str]:
    if isinstance(function, Closure):
        given: ast.arguments = function.node.args
        return [each.arg for each in (*given.posonlyargs, *given.args, *given.kwonlyargs)]
    if isinstance(function, Builtin):
        return list(function.parameters)
    return list(signatures.naming(function).parameters)


def _leaves(form: Tree) -> list[ir.Atom]:
    return [each.leaf.atom for each in form.nodes() if each.leaf]


def _floats(form: Tree) -> Value:
    return tuple_of([*map(Tensor, ir.floats(_leaves(form)))])


def _like(state: ReaderState, form: Tree, leaf: Callable[[Tree], Object]) -> Object:
    """A derivative of a value of that form. None stands for all that is no float."""
    if form.leaf or form.value is not trees.MIXED:
        return leaf(form) if form.leaf and form.leaf.atom.dtype.is_float else None
    word, label = form.word_and_label
    items = [_like(state, each, leaf) for each in form.children]
    if word in ("rows", "box") and not isinstance(items[0], tuple | dict | Rows):
        if not (isinstance(items[0], Array) and items[0].lists):
            return items[0]
    return trees.rebuilt(state, word, label, items)


def _shaped_as(state: ReaderState, form: Tree, found: Iterator[ir.Atom]) -> Object:
    return _like(state, form, lambda node: trees.Thawing(state, found.__next__, 0).value(node))


def _seeds(state: ReaderState, form: Tree, given: Object) -> list[ir.Atom]:
    """The floats of a tangent or a cotangent."""
    if form.leaf or not ir.floats(_leaves(form)):
        floats = ir.floats(_leaves(form))
        return [
            state.builder.cast(state.numeric(given, "a tangent or cotangent").atom, each.dtype)
            for each in floats
        ]
    word, label = form.word_and_label
    if word in ("box", "rows"):
        return _seeds(state, form.children[0], given)
    if word == "dict":
        entries = state.store.read(given.cell) if isinstance(given, Box) else None
        if not isinstance(entries, dict) or entries.keys() != set(label):
            state.fail(
                "a tangent or cotangent must have the keys of its value: "
                + ", ".join(map(str, label))
            )
        parts = [entries[each] for each in label]
    else:
        parts = containers.unpacked(state, given, len(form.children), None)
    return [
        seed for pair in zip(form.children, parts, strict=True) for seed in _seeds(state, *pair)
    ]


class _Differentiated:
    """One call of a function, as a function of the floats in some of its arguments."""

    def __init__(
        self,
        state: ReaderState,
        function: Object,
        wrt: Object,
        has_aux: bool,
        arguments: Sequence[Object],
        keywords: dict[str, Object],
    ) -> None:
        self.state, self.function, self.has_aux = state, function, has_aux
        self.given: dict[int | str, Object] = {**dict(enumerate(arguments)), **keywords}  # type: ignore[dict-item]
        self.several = isinstance(wrt, tuple) or lists.is_list(wrt)
        chosen = (
            containers.unrolled(state, containers.iterated(state, wrt), "`wrt`")
            if self.several
            else [wrt]
        )
        self.keys = [self._key(each, len(arguments)) for each in chosen]
        if len(set(self.keys)) < max(len(self.keys), 1):
            state.fail("`wrt` must name each parameter once")
        self.point = trees.opened(
            trees.freeze(state, tuple(self.given[each] for each in self.keys))
        )
        self.x = self.point if self.several else self.point.children[0]
        self.y = self.aux = Tree("static", None)

    def _key(self, wrt: Object, count: int) -> int | str:
        state, names = self.state, parameter_names(self.function)
        if isinstance(wrt, str) and hasattr(self.function, "__wrapped__"):
            keywords = [each for each in self.given if isinstance(each, str)]
            if not signatures.accepts(signatures.naming(self.function), count, keywords):
                state.fail(UNNAMED_ARGUMENTS)
        key = wrt if isinstance(wrt, str) else state.known(wrt, "`wrt`")
        key = key + max(len(names), count) if isinstance(key, int) and key < 0 else key
        position = names.index(key) if key in names else key
        name = names[position] if isinstance(position, int) and 0 <= position < len(names) else key
        found = next((each for each in (name, position) if each in self.given), None)
        if found is None:
            state.fail(
                f"this call has no argument `{name}` to differentiate{suggestion(str(name), names)}"
            )
        leaves = _leaves(trees.opened(trees.freeze(state, self.given[found])))
        if not ir.floats(leaves):
            holds = "holds integers" if leaves and leaves[0].dtype.is_integer else "holds no number"
            state.fail(f"`{name}` {holds}, and has no derivative; pass a float, such as 2.0 for 2")
        return found

    def whole(self, point: Value) -> Value:
        """All the leaves of the result, and then those of the extra."""
        state, floats = self.state, iter(atoms(point))
        leaves = [next(floats) if each.dtype.is_float else each for each in _leaves(self.point)]
        with state.store.trying(Region()) as changes:
            values = (thawing := trees.Thawing(state, iter(leaves).__next__, 0)).value(self.point)
            given = {**self.given, **dict(zip(self.keys, values, strict=True))}
            arguments = [value for key, value in given.items() if isinstance(key, int)]
            result = state.call(
                self.function,
                *arguments,
                **{key: value for key, value in given.items() if isinstance(key, str)},
            )
            if self.has_aux and not (isinstance(result, tuple) and len(result) == 2):
                state.wrong("with `has_aux`, the function must give a pair", result)
            pair = result if self.has_aux else (result, None)
            self.y, self.aux = (trees.exported(state, each) for each in pair)
        if not thawing.cells.isdisjoint(state.store.touched):
            self._note_written()
        others = (
            {
                each
                for value in self.given.values()
                for each in trees.freeze(state, value).all_cells()
            }
            if changes
            else set()
        )
        if changes.keys() - others:
            state.fail(
                "a function being differentiated cannot change what is outside it; "
                "return the new value"
            )
        return tuple_of(
            [
                tuple_of([*map(Tensor, _leaves(each))]) if _leaves(each) else UNIT
                for each in (self.y, self.aux)
            ]
        )

    def _note_written(self) -> None:
        """The function has written to its copy of an argument, which Python would not have made."""
        state = self.state
        arguments = {key: trees.freeze(state, each).all_cells() for key, each in self.given.items()}
        for key in self.keys:
            state.store.touched |= arguments[key]
            if any(arguments[key] & cells for other, cells in arguments.items() if other != key):
                state.fail(SHARED_ARGUMENTS)

    def values(self, found: Value) -> tuple[Object, Object]:
        assert isinstance(found, Compound)
        y, aux = (
            trees.Thawing(self.state, iter(atoms(each)).__next__, 0).value(form)
            for each, form in zip(found.items, (self.y, self.aux), strict=True)
        )
        return y, aux

    def floats(self, point: Value) -> Value:
        self.whole(point)
        return _floats(self.y)

    def pulled(self, point: Value, ct: Object = None) -> tuple[Value, Value]:
        def seed(found: Value) -> Value:
            if ct is None and not (self.y.kind == "number" and self.y.leaf):
                advice = "`has_aux=True`, " * isinstance(self.y.kind, tuple) * (not self.y.leaf)
                self.state.fail(
                    f"a gradient needs a function that gives one float; "
                    f"sum the result, or use {advice}`chad.vjp` or `chad.jacobian`"
                )
            seeds = iter(_seeds(self.state, self.y, 1.0 if ct is None else ct))
            own = [Tensor(next(seeds)) if each.dtype.is_float else UNIT for each in _leaves(self.y)]
            return tuple_of([tuple_of(own), Absent()])

        return derivatives.vjp(self.state.context, self.whole, point, seed)


def _derivative(
    kind: str,
    function: Object,
    wrt: Object,
    has_aux: bool,
    state: ReaderState,
    /,
    *arguments: Object,
    **keywords: Object,
) -> Object:
    given = list(arguments)
    if kind in SEEDED and not given:
        state.dead_end(f"`{kind}` needs its `{SEEDED[kind]}` as a last argument")
    seed = given.pop() if kind in SEEDED else None
    f = _Differentiated(state, function, wrt, has_aux, given, keywords)
    context, x = state.context, _floats(f.point)

    def slope(point: Value) -> Value:
        return f.pulled(point)[1]

    def like_x(found: Value) -> Object:
        return _shaped_as(state, f.x, iter(ir.floats(atoms(found))))

    def blocks(outer: Tree, found: Value) -> Object:
        each = iter(ir.floats(atoms(found)))
        return _like(state, outer, lambda _: _like(state, f.x, lambda _: state.wrap(next(each))))

    if kind in ("jvp", "hvp"):
        dx = tuple_of([*map(Tensor, _seeds(state, f.x, seed))])
        value, change = derivatives.jvp(context, f.whole if kind == "jvp" else slope, x, dx)
        found = (
            _shaped_as(state, f.y, iter(ir.floats(atoms(change))))
            if kind == "jvp"
            else like_x(change)
        )
    elif kind == "jacobian":
        matrix = derivatives.jacobian(context, f.floats, x)
        found = blocks(f.y, matrix)
    elif kind == "hessian":
        found = blocks(f.x, derivatives.jacobian(context, slope, x, forward=True))
    else:
        value, change = f.pulled(x, seed)
        found = like_x(change)
    if kind in ("value_and_grad", "vjp", "jvp"):
        pair = f.values(value)
        return (pair if has_aux else pair[0]), found
    return (found, f.values(value if kind == "grad" else f.whole(x))[1]) if has_aux else found


def derived(kind: str, function: Object, wrt: Object, has_aux: bool) -> Builtin:
    names = (*parameter_names(function), *([SEEDED[kind]] if kind in SEEDED else []))
    return Builtin(kind, partial(_derivative, kind, function, wrt, has_aux), names)


def _from_the_api(
    kind: str,
    state: ReaderState,
    f: Object,
    wrt: Object = 0,
    *,
    has_aux: bool = False,
    **options: Object,
) -> Object:
    """The other options are those of the outermost function."""
    return derived(kind, f, wrt, has_aux)


for _kind in ("grad", "value_and_grad", "jacobian", "hessian", *SEEDED):
    define(f"chad.{_kind}", partial(_from_the_api, _kind))


# Functions of the language


def _to_value(state: ReaderState, value: Object) -> Value:
    if isinstance(value, tuple):
        return tuple_of([_to_value(state, each) for each in value])
    if isinstance(value, Box) and value.kind is not list:
        entries = state.store.read(value.cell)
        return Compound(
            "record", tuple(_to_value(state, each) for each in entries.values()), tuple(entries)
        )
    if isinstance(value, Closure | Builtin) or callable(value):

        def call(context: Context, arguments: list[Value], keywords: dict[str, Value]) -> Value:
            with state.store.trying(Region()) as changes:
                result = _to_value(
                    state, state.call(value, *(_from_value(state, each) for each in arguments))
                )
            if changes:
                state.fail("a function given to a .ad function cannot change what is outside it")
            return result

        return Function("fn", call)
    found = state.numeric(value, "a .ad function")
    return Tensor(
        found.atom, _LOOSE if found.weak and found.atom.dtype is not ir.BOOL else frozenset()
    )


def _from_value(state: ReaderState, value: Value) -> Object:
    if isinstance(value, Tensor):
        return state.wrap(value.atom) if value.atom.shape else number(value.atom, weak=False)
    if not isinstance(value, Compound) or value.rank or value.kind in ("Maybe", "Either"):
        state.fail("here a .ad function must give numbers, arrays, tuples and records")
    items = [_from_value(state, each) for each in value.items]
    if value.kind == "record":
        return state.new_box(dict, dict(zip(value.labels, items, strict=True)))
    return None if value.kind == "unit" else tuple(items)


def definition(module: Module, name: str) -> Builtin:
    found = module.definitions[name]

    def call(state: ReaderState, /, *arguments: Object, **keywords: Object) -> Object:
        elaborator, context = Elaborator(state.context, frontend.prelude()), state.context
        named = {label: _to_value(state, each) for label, each in keywords.items()}
        return _from_value(
            state,
            elaborator.call_definition(
                module, found, context, [_to_value(state, each) for each in arguments], named
            ),
        )

    return Builtin(name, call, tuple(each.name for each in found.parameters))
