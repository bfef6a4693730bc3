"""Read calls of `chad.grad` and the other derivatives, and calls of .ad functions.

The derivatives themselves are defined in `lang/arrays/driver.py`, on the values of .ad. This file
presents a Python function to that driver, and converts what the driver gives back.
"""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from chad.lang import ir, parameters
from chad.lang.ad import frontend
from chad.lang.ad.elaborate import Elaborator
from chad.lang.ad.modules import Module
from chad.lang.arrays import derivatives
from chad.lang.arrays.driver import KINDS, Differentiation, Kind, Part
from chad.lang.arrays.values import (
    Compound,
    Context,
    Function,
    Tensor,
    Value,
    atoms,
    tuple_of,
    with_atoms,
)
from chad.lang.errors import NOWHERE
from chad.lang.foreign import is_lookalike
from chad.lang.ir.regions import Differentiand
from chad.lang.ir.replay import Replay
from chad.lang.python.capture import signatures
from chad.lang.python.values import complexes, containers, lists, lookalikes, trees
from chad.lang.python.values.objects import (
    Array,
    Box,
    Builtin,
    DictBox,
    Instance,
    Object,
    Rows,
    number,
)
from chad.lang.python.values.registry import define
from chad.lang.python.values.scopes import Closure
from chad.lang.python.values.state import ReaderState
from chad.lang.python.values.store import Region
from chad.lang.python.values.trees import Tree

UNNAMED_ARGUMENTS = (
    "this call does not fit the function inside the decorator, so its names do not say which"
    " argument is which; give `wrt` as a position"
)
SHARED_ARGUMENTS = "two arguments share memory, and the function writes to one; pass a `.copy()`"
_LOOSE = frozenset([(0, NOWHERE)])


def declared_parameters(function: Object) -> list[str]:
    """Return a function's parameters as a `def` spells them, such as `["x", "*rest", "scale"]`."""
    if isinstance(function, Builtin):
        return list(function.parameters)
    if not isinstance(function, Closure):
        return signatures.spelled(signatures.naming(function))
    given: ast.arguments = function.node.args
    star = f"*{given.vararg.arg if given.vararg else ''}"
    positional = [each.arg for each in (*given.posonlyargs, *given.args)]
    return [*positional, star, *(each.arg for each in given.kwonlyargs)]


def _leaves(form: Tree) -> list[ir.Atom]:
    return [each.leaf.atom for each in form.nodes() if each.leaf]


def _floats(form: Tree) -> Value:
    return tuple_of([*map(Tensor, ir.floats(_leaves(form)))])


def _like(state: ReaderState, form: Tree, leaf: Callable[[Tree], Object]) -> Object:
    """Return a derivative that is nested like `form`, with None for all that is not a float."""
    if form.leaf or form.value is not trees.MIXED:
        return leaf(form) if form.leaf and form.leaf.atom.dtype.is_float else None
    if form.kind == "box" and form.items[0].kind == "rows":  # a list that is held as one array
        found = _like(state, form.items[0].items[0], leaf)
        if not (isinstance(found, Array) and found.lists):
            return found
        return trees.rebuilt(state, form, [trees.rebuilt(state, form.items[0], [found])])
    items = [_like(state, each, leaf) for each in form.items]
    if issubclass(form.container, complexes.Pair):
        assert isinstance(items[0], dict)
        if complexes.are_among(items[0].values()):
            state.fail(
                "this derivative of complex values by complex values has four parts;"
                " use `chad.jvp` or `chad.vjp`, or pass the real and imaginary parts apart"
            )
    elif issubclass(form.container, lookalikes.StandIn):  # whose derivative is a plain array
        assert isinstance(items[0], dict)
        return next(
            it for it in items[0].values() if isinstance(it, Array) or complexes.is_pair(it)
        )
    if form.kind == "box" and not isinstance(items[0], tuple | dict | Rows):
        return items[0]
    return trees.rebuilt(state, form, items)


def _shaped_as(state: ReaderState, form: Tree, found: Iterator[ir.Atom]) -> Object:
    return _like(state, form, lambda node: trees.Unflattener(state, found.__next__, 0).value(node))


def _seeds(state: ReaderState, form: Tree, given: Object) -> list[ir.Atom]:
    """Check a tangent or a cotangent against the value that `form` is of, and return its floats."""
    if form.leaf or not ir.floats(_leaves(form)):
        floats = ir.floats(_leaves(form))
        return [
            state.builder.cast(state.numeric(given, "a tangent or cotangent").atom, each.dtype)
            for each in floats
        ]
    if issubclass(form.container, complexes.Pair):
        given = state.call(np.asarray, given, complex)
    elif issubclass(form.container, lookalikes.StandIn) and isinstance(given, Array):
        fields = [each for each in form.items[0].items if ir.floats(_leaves(each))]
        if len(fields) == 1:  # a plain array, as its derivative is
            return _seeds(state, fields[0], given)
    if form.kind in ("box", "rows"):
        return _seeds(state, form.items[0], given)
    if form.kind == "dict":
        entries = state.store.read(given.cell) if isinstance(given, Box) else None
        if not isinstance(entries, dict) or entries.keys() != set(form.labels):
            state.fail(
                "a tangent or cotangent must have the keys of its value: "
                + ", ".join(map(str, form.labels))
            )
        parts = [entries[each] for each in form.labels]
    else:
        parts = containers.unpacked(state, given, len(form.items), None)
    return [seed for pair in zip(form.items, parts, strict=True) for seed in _seeds(state, *pair)]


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
        self.keys = self._keys(chosen, len(arguments), [*keywords])
        self.point = trees.opened(
            trees.snapshot(state, tuple(self.given[each] for each in self.keys))
        )
        self.x = self.point if self.several else self.point.items[0]
        self.y = self.aux = Tree("static", value=None)
        self._is_at_top = state.host.is_at_top
        self._recorded: tuple[Sequence[ir.Atom], ir.Block, Value] | None = None

    def _keys(self, wrt: Sequence[Object], count: int, keywords: list[str]) -> list[int | str]:
        """Return the keys in `given` of the arguments that `wrt` chooses."""
        state, function = self.state, self.function
        if any(isinstance(each, str) for each in wrt) and hasattr(function, "__wrapped__"):
            if not signatures.accepts(signatures.naming(function), count, keywords):
                state.fail(UNNAMED_ARGUMENTS)
        choice = [each if isinstance(each, str) else state.known(each, "`wrt`") for each in wrt]
        names = parameters.names_in_call(declared_parameters(function), count, keywords)
        keys: list[int | str] = []
        for at in parameters.differentiated(
            choice, names, _title(function), state.builder.location
        ):
            name = names[at]
            keys.append(at if at < count else name)
            if keys[-1] not in self.given:
                state.fail(f"this call has no argument `{name}` to differentiate")
            self.given[keys[-1]] = _differentiable(state, self.given[keys[-1]])
            leaves = _leaves(trees.opened(trees.snapshot(state, self.given[keys[-1]])))
            if not ir.floats(leaves):
                holds = "integers" if leaves and leaves[0].dtype.is_integer else "no number"
                advice = "pass a float, such as 2.0 for 2"
                state.fail(f"`{name}` holds {holds}, and has no derivative; {advice}")
        return keys

    def again(self, point: Value) -> Value:
        """Do what `whole` does, but read the function only once, since it may have effects."""
        builder, subscripts = self.state.builder, self.state.store.subscripts
        earlier = len(subscripts)
        if self._recorded is None:
            function = Differentiand(builder, atoms(point))
            with builder.inside(function.scope):
                found = self.whole(with_atoms(point, function.inputs))
            self._recorded = (function.inputs, function.scope.block(atoms(found)), found)
        inputs, block, found = self._recorded
        location, replay = (
            builder.location,
            Replay(builder, values=dict(zip(inputs, atoms(point), strict=True))),
        )
        results = replay.block(block)
        subscripts[earlier:] = [
            replace(each, index=replay(each.index), size=replay(each.size))
            for each in subscripts[earlier:]
        ]
        builder.location = location
        return with_atoms(found, results)

    def whole(self, point: Value) -> Value:
        """Call the function. Return the leaves of its result, paired with those of any extra."""
        state, floats = self.state, iter(atoms(point))
        leaves = [next(floats) if each.dtype.is_float else each for each in _leaves(self.point)]
        points = dict(zip(atoms(point), ir.floats(_leaves(self.point)), strict=True))
        with (
            state.store.trying(region := Region()) as changes,
            state.host.differentiating(points, self._is_at_top),
            state.host.finishing(region),
        ):
            unflattener = trees.Unflattener(state, iter(leaves).__next__, 0)
            values = unflattener.value(self.point)
            assert isinstance(values, tuple)
            given = {**self.given, **dict(zip(self.keys, values, strict=True))}
            arguments = [value for key, value in given.items() if isinstance(key, int)]
            result = state.call(
                self.function,
                *arguments,
                **{key: value for key, value in given.items() if isinstance(key, str)},
            )
            if self.has_aux and not (isinstance(result, tuple) and len(result) == 2):
                state.wrong("with `has_aux`, the function must give a pair", result)
            pair = result if self.has_aux and isinstance(result, tuple) else (result, None)
            self.y, self.aux = (trees.exported(state, each) for each in pair)
            state.host.require_slopes(_leaves(self.y))
        if not unflattener.cells.isdisjoint(state.store.touched):
            self._note_written()
        others = (
            {
                each
                for value in self.given.values()
                for each in trees.snapshot(state, value).all_cells()
            }
            if changes
            else set()
        )
        if changes.keys() - others:
            state.fail(
                "a function being differentiated cannot change what is outside it; "
                "return the new value"
            )
        y, aux = (tuple_of([*map(Tensor, _leaves(each))]) for each in (self.y, self.aux))
        return tuple_of([y, aux]) if self.has_aux else y

    def _note_written(self) -> None:
        """Record that the function wrote to its copy of an argument, where Python has no copy."""
        state = self.state
        arguments = {
            key: trees.snapshot(state, each).all_cells() for key, each in self.given.items()
        }
        for key in self.keys:
            state.store.touched |= arguments[key]
            if any(arguments[key] & cells for other, cells in arguments.items() if other != key):
                state.fail(SHARED_ARGUMENTS)

    def cotangent(self, given: Object, y: Value) -> Value:
        """Return the cotangent for the leaves `y` of the result. None stands for a gradient's 1."""
        if given is None and not (self.y.kind == "number" and self.y.leaf):
            advice = "`has_aux=True`, " * bool(self.y.items)
            self.state.fail(
                f"a gradient needs a function that gives one float; "
                f"sum the result, or use {advice}`chad.vjp` or `chad.jacobian`"
            )
        seeds = _seeds(self.state, self.y, 1.0 if given is None else given)
        return derivatives.change_of(self.state.context, y, iter(seeds))

    def presented(self, kind: Kind, part: Part, found: Value) -> Object:
        """Convert one part of the driver's answer to the Python value that it stands for."""
        state = self.state
        if part != "derivative":
            form = self.y if part == "result" else self.aux
            return trees.Unflattener(state, iter(atoms(found)).__next__, 0).value(form)
        outer, *inner = (self.x if each == "x" else self.y for each in kind.nested_like)
        floats = iter(derivatives.float_atoms(found))
        if not inner:
            return _shaped_as(state, outer, floats)
        return _like(
            state, outer, lambda _: _like(state, inner[0], lambda _: state.wrap(next(floats)))
        )


def _differentiable(state: ReaderState, value: Object) -> Object:
    """Return an argument with its numbers in the IR. A live Series is replaced by its stand-in."""
    if not is_lookalike(value):
        return value
    found = lookalikes.converted(state, value)
    return (
        lookalikes.call_method(state, found, "_mapped", operator.pos)
        if found is not value
        else value
    )


def _title(function: Object) -> str:
    """Return the name by which an error calls a function."""
    if isinstance(function, Builtin):
        return function.name
    if isinstance(function, Closure):
        return getattr(function.node, "name", "lambda")
    return str(getattr(function, "__name__", "function")).strip("<>")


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
    given, row = list(arguments), KINDS[kind]
    if row.seed and not given:
        state.dead_end(f"`{kind}` needs its `{row.seed}` as a last argument")
    seed = given.pop() if row.seed else None
    f = _Differentiated(state, function, wrt, has_aux, given, keywords)
    has_tangent = row.seed and not row.is_gradient
    tangent = tuple_of([*map(Tensor, _seeds(state, f.x, seed))]) if has_tangent else None
    cotangent = partial(f.cotangent, None if has_tangent else seed)
    is_repeated = len(row.nested_like) > 1 or (has_aux and kind == "hvp")
    differentiation = Differentiation(
        state.context,
        kind,
        f.again if is_repeated else f.whole,
        _floats(f.point),
        tangent,
        cotangent,
        has_aux,
    )
    return differentiation.answer(partial(f.presented, row))


def derived(kind: str, function: Object, wrt: Object, has_aux: bool) -> Builtin:
    """Return a derivative of a function, as a value that the reader can call."""
    names = declared_parameters(function)
    if seed := KINDS[kind].seed:  # it is the last of the positional arguments
        names.insert(names.index("*") if "*" in names else len(names), seed)
    return Builtin(kind, partial(_derivative, kind, function, wrt, has_aux), tuple(names))


def _from_the_api(
    kind: str,
    state: ReaderState,
    f: Object,
    wrt: Object = 0,
    *,
    has_aux: bool = False,
    **options: Object,
) -> Object:
    """Read `chad.grad(f, ...)` or the like. Its other options are the outermost function's."""
    if options.get("sparse", False) is not False:
        state.fail("compiled code cannot call a sparse derivative; leave out `sparse=True`")
    return derived(kind, f, wrt, has_aux)


for _kind in KINDS:
    define(f"chad.{_kind}", partial(_from_the_api, _kind))


# Functions of the language


def _to_value(state: ReaderState, value: Object) -> Value:
    if isinstance(value, tuple):
        return tuple_of([_to_value(state, each) for each in value])
    if isinstance(value, DictBox | Instance):
        entries = state.store.entries(value)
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
        return state.new_dict(dict(zip(value.labels, items, strict=True)))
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
