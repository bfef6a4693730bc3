"""Read `chad.stop_gradient`, and calls of functions made by `custom_jvp` and `custom_vjp`.

Note [Reading rules]
A call becomes the function's body, and a `Ruled` statement on its results. The body gets its
arguments without their slopes. So if its results still have one, that came through a closure, which
the rule knows nothing of, and the program is refused.

The rule is read at once, into a `Function` of its own, so that all that it reads gets a guard. Its
faults are kept until a derivative asks for it. A rule often calls its own function on its own
arguments. That call is not read, since the statement has its result, and so such a rule serves
derivatives of any order. The rules of other calls are read within it, down to a limited depth.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress
from types import FunctionType

import numpy as np

from chad.lang import ir, limits, nested
from chad.lang.custom import CustomFunction, custom_jvp, custom_vjp, initial_fields
from chad.lang.errors import CompileError, Location, Source
from chad.lang.ir import Atom, Var, rules
from chad.lang.ir.linearity import dependence
from chad.lang.ir.regions import ruled
from chad.lang.ir.scopes import Scope
from chad.lang.ops.operations import OPERATIONS
from chad.lang.python.library import called_back, changes, live_functions, live_values
from chad.lang.python.library.derivatives import _title, declared_parameters
from chad.lang.python.values import attributes, containers, libraries, lookups, trees
from chad.lang.python.values.classes import MISSING
from chad.lang.python.values.lookups import Lookup
from chad.lang.python.values.objects import Builtin, DeadEndError, Instance, Object
from chad.lang.python.values.registry import builtin, define
from chad.lang.python.values.scopes import Closure
from chad.lang.python.values.state import ReaderState
from chad.lang.python.values.store import Region
from chad.lang.python.values.trees import Tree

# Rules within rules are always read to the first depth, and to the second while they are small.
_SURE_DEPTH, _GREATEST_DEPTH = 2, 4
_SMALL = 1000  # variables of the IR


@builtin("chad.stop_gradient")
def _stop_gradient(state: ReaderState, x: Object) -> Object:
    tree = changes.snapshot(state, x)
    for each in nested.nodes(tree):
        held = each.value
        if each.kind == "static" and not (live_values.exists(held) or _is_function(held)):
            state.wrong("`stop_gradient` needs numbers and arrays, or containers of them", x)
    stopped = [
        state.builder.map("stop_gradient", each) if isinstance(each, Var) else each
        for each in changes.floats(tree)
    ]
    return changes.with_floats(state, tree, stopped, shares=True)


def _is_function(value: Object) -> bool:
    return isinstance(value, Closure | Builtin) or callable(value)


def _decorated(
    kind: type,
    state: ReaderState,
    fun: Object,
    nondiff_argnums: Object = (),
    *,
    result_like: Object = None,
) -> Object:
    given = containers.iterated(state, nondiff_argnums)
    listed = containers.unrolled(state, given, "the length of `nondiff_argnums`")
    positions = tuple(state.known(each, "`nondiff_argnums`") for each in listed)
    return state.new_box(kind, initial_fields(fun, positions, result_like))


for _kind in (custom_jvp, custom_vjp):
    define(f"chad.{_kind.__name__}", partial(_decorated, _kind))


def model_of(function: Object) -> Builtin | None:
    """Return what reads a call of a function that has a rule, or None for any other value."""
    kind = function.kind if isinstance(function, Instance) else type(function)
    if not issubclass(kind, CustomFunction):
        return None
    return Builtin(
        kind.__name__,
        lambda state, /, *given, **named: _Call(state, function, kind, given, named).result(),
    )


class _Trial(Region):
    """A reading of a body that only finds out whether the body can be read."""


@dataclass(eq=False)
class _InRule(Region):
    """The reading of a rule, with what a call of its own function must be like, and then gives."""

    function: Object = None
    arguments: Tree | None = None
    result: Callable[[], Object] | None = None
    start: int = 0  # how many variables the builder had


def _default(function: Callable[..., object], name: str) -> object:
    default = inspect.signature(function).parameters[name].default
    return MISSING if default is inspect.Parameter.empty else default


class _Call:
    """One call of a function that has a rule. See Note [Reading rules]."""

    def __init__(
        self,
        state: ReaderState,
        function: Object,
        kind: type[CustomFunction],
        arguments: Sequence[Object],
        keywords: dict[str, Object],
    ) -> None:
        self.state, self.builder, self.function, self.kind = state, state.builder, function, kind
        self.body = self._field("fun")
        self.title, self.forward = _title(self.body), issubclass(kind, custom_jvp)
        self.location = self.builder.location
        if not self.location.source.text and isinstance(self.body, FunctionType):
            code = self.body.__code__  # no line calls it, since it was given to `chad.grad` itself
            self.location = Location(Source(code.co_filename), code.co_firstlineno)
        self.arguments = changes.snapshot(state, self._by_position(arguments, dict(keywords)))
        positions, count = self._field("nondiff_argnums"), len(self.arguments.items)
        assert isinstance(positions, tuple)
        self.fixed = sorted({state.known(each, "`nondiff_argnums`") for each in positions})
        if not all(0 <= each < count for each in self.fixed):
            problem = f"`nondiff_argnums` of `{self.title}` lists an argument that this call lacks"
            state.fail(problem, TypeError)
        self.primals = Tree("tuple", called_back.split(self.arguments.items, self.fixed)[1])
        self.inputs = changes.floats(self.primals)
        self.enclosing = [each for each in state.store.regions if isinstance(each, _InRule)]

    def _field(self, name: str) -> Object:
        return attributes.get(self.state, self.function, name)

    def _by_position(self, given: Sequence[Object], named: dict[str, Object]) -> tuple[Object, ...]:
        """Return the arguments as a rule takes them: all by position, with the defaults."""
        state, body, found = self.state, self.body, list(given)
        declared = [*declared_parameters(body), "*"]
        count = next(at for at, each in enumerate(declared) if each.startswith("*"))
        # A rule of such a function does not expect its many options, such as `out`.
        is_library = isinstance(body, np.ufunc) or libraries.package_of(body) in ("numpy", "scipy")
        for name in declared[len(given) : count]:
            if name in named:
                value = named.pop(name)
            elif isinstance(body, Closure):
                value = body.defaults.get(name, MISSING)
            elif isinstance(body, Builtin | Instance) or (is_library and not named):
                break
            else:
                value = state.outside.read(name, Lookup(_default, body, name))
            if value is MISSING:
                state.dead_end(f"`{self.title}` is given no `{name}`", TypeError)
            found.append(value)
        for name in named:
            problem = f"`{self.title}` has a rule, and `{name}` has no position among its arguments"
            state.fail(problem, TypeError)
        return tuple(found)

    def result(self) -> Object:
        """Emit the call, and return its value."""
        state, builder = self.state, self.builder
        for each in self.enclosing:
            if each.function is self.function and each.arguments and each.result:
                if _is_same(each.arguments, self.arguments):
                    return each.result()
        variables = [each for each in self.inputs if isinstance(each, Var)]
        seals = iter(rules.sealed(builder, variables))
        inputs = [next(seals) if isinstance(each, Var) else each for each in self.inputs]
        form = self._read_or_called(inputs)
        values = changes.floats(form)
        needs_rule = bool(variables) and not self._is_trial()
        if needs_rule and len(values) < len(changes.atoms(form)):
            self._refuse_slope_of_integers(form)
        if needs_rule and values:
            rule, captured = self._rule(form)
            builder.location = self.location
            # A slope in the values themselves is refused like one in what the rule has captured.
            values = ruled(builder, values, self.inputs, [*values, *captured], rule)
        return changes.with_floats(state, form, values, shares=True)

    def _is_trial(self) -> bool:
        return any(isinstance(each, _Trial) for each in self.state.store.regions)

    def _with_inputs(self, inputs: Sequence[Atom], shares: bool) -> tuple[Object, ...]:
        """Return the arguments, with other floats in those that have a derivative."""
        whole = replace(self.primals, value=tuple(each.value for each in self.primals.items))
        primals = changes.with_floats(self.state, whole, inputs, shares)
        assert isinstance(primals, tuple)
        moving = iter(primals)
        return tuple(
            each.value if at in self.fixed else next(moving)
            for at, each in enumerate(self.arguments.items)
        )

    @contextmanager
    def _apart(self, bound: Sequence[Var] = ()) -> Iterator[Scope]:
        """Emit into a block that is no part of the program. Only sizes are lifted out of it."""
        builder, subscripts = self.builder, self.state.store.subscripts
        depth, earlier = builder.scope.depth + 1, len(subscripts)
        builder.declare(bound, scope := Scope(depth, depth))
        builder.location = self.location
        try:
            with builder.inside(scope):
                yield scope
        finally:
            del subscripts[earlier:]
            builder.location = self.location

    # The body

    def _read(self, function: Object, inputs: Sequence[Atom], region: Region) -> Tree:
        """Read a call on the arguments, and return the tree of its result."""
        state = self.state
        with state.store.trying(region) as written:
            result = state.call(function, *self._with_inputs(inputs, shares=True))
            trees.exported(state, result)
            form = changes.snapshot(state, result)
        if written and not isinstance(region, _Trial):
            state.fail(
                f"`{self.title}` has a rule, so it cannot change its arguments or what is outside"
                " it; work on a `.copy()`, and return the new value"
            )
        return form

    def _read_or_called(self, inputs: Sequence[Atom]) -> Tree:
        """Read the body, or emit a callback if it cannot be read. Return the tree of its result."""
        try:
            if self._is_trial():  # a trial within each trial would take exponential time
                return self._read(self.body, inputs, _Trial())
            with self._apart():  # a reading that fails leaves half of its statements behind
                self._read(self.body, inputs, _Trial())
        except limits.LimitError:
            raise
        except CompileError as error:  # if the body itself raises, so will the callback
            self.builder.location = self.location
            if not (live := self._live(self.body, error.message)):
                raise
            return self._called(live, inputs)
        return self._read(self.body, inputs, Region())

    def _leaves(self, live: called_back.Live, inputs: Sequence[Atom]) -> list[Atom]:
        """Return the atoms of the arguments and the function, with other `inputs` among them."""
        new = iter(inputs)
        return [
            next(new) if each.dtype.is_float and at not in self.fixed else each
            for at, tree in enumerate(live.arguments.items)
            for each in changes.atoms(tree)
        ] + changes.atoms(live.function)

    def _live(self, function: Object, reason: str) -> called_back.Live | None:
        """Return a call that has no result yet, or None if CPython cannot be given all it needs."""
        state = self.state
        callee = live_functions.prepared(state, changes.snapshot(state, function))
        items = [
            live_functions.prepared(state, each) if at in self.fixed else each
            for at, each in enumerate(self.arguments.items)
        ]
        if not all(map(live_values.can_be_made, (callee, *items))):
            return None
        arguments = Tree("tuple", tuple(items))
        nodes = (each for tree in (callee, arguments) for each in nested.nodes(tree))
        if not state.host.writes.allows_callback([it.value for it in nodes if it.kind == "static"]):
            return None
        return called_back.Live(callee, arguments, self.fixed, Tree("tuple"), reason)

    def _called(self, live: called_back.Live, inputs: Sequence[Atom]) -> Tree:
        """Emit a call of the body in CPython, and return the tree of its result."""
        state, form = self.state, self._declared_result(inputs, live.reason)
        found = called_back.emit(
            self.builder,
            self.title,
            replace(live, result=form).body,
            self._leaves(live, inputs),
            changes.atoms(form),
            f"`{self.title}` runs in CPython, so only its rule can differentiate it",
        )
        value = trees.Unflattener(state, iter(found).__next__, 0).value(trees.opened(form))
        return changes.snapshot(state, value)

    def _declared_result(self, inputs: Sequence[Atom], reason: str) -> Tree:
        state, example = self.state, self._field("result_like")
        if _is_function(example):
            return self._read(example, inputs, Region())
        if example is None:
            example = next((each.value for each in self.primals.items), None)
            first = changes.snapshot(state, example)
            if not changes.atoms(first):
                state.fail(
                    f"chad cannot read `{self.title}` ({reason}), and its first argument does not"
                    " show what its result is like; declare that with `result_like`"
                )
            if first.leaf and not first.leaf.atom.dtype.is_float:  # as in `sinh(2)`
                example = state.wrap(self.builder.zeros(first.leaf.atom.shape, ir.F64))
        trees.exported(state, example)
        return changes.snapshot(state, example)

    # The rule

    def _rule(self, result: Tree) -> tuple[ir.Rule, list[Var]]:
        """Return the rule, and the variables that it reads from outside."""
        title, values = self.title, changes.floats(result)
        on_capture = (
            f"`{title}` has a rule, but a value that is being differentiated reaches it through a"
            " closure or `nondiff_argnums`; pass that value as an ordinary argument"
        )
        known = [*rules.like(self.inputs), *rules.like(values)]
        try:
            pair, restated = self._directions(result, known)
        except limits.LimitError:
            raise
        except CompileError as error:
            refusal = rules.refused(error.message, error.location, error.raises)
            return ir.Rule(title, refusal, refusal, on_capture=on_capture), []

        free = {each for part in pair if part for each in part.body.free - {*part.parameters}}
        captured = ir.in_order(free | ir.variables(size for it in known for size in it.shape))

        def closed(part: ir.Function) -> ir.Function:
            return ir.Function((*rules.like(values), *captured, *part.parameters), part.body)

        own, other = pair
        assert own
        seeds = len(own.parameters) - len(known)
        transposed = rules.given(closed(other)) if other else rules.transposed(closed(own), seeds)
        mode = ("forward" if self.forward else "reverse") * bool(other or not transposed)
        needs, seed = ("reverse", "tangents") if self.forward else ("forward", "cotangent")
        problem = (
            f"the rule of `{title}` is not plainly linear in its {seed}, so it cannot be"
            f" transposed for {needs} mode"
        )
        codes = [rules.given(closed(own)), transposed or rules.refused(problem, self.location)]
        pullback, pushforward = codes[::-1] if self.forward else codes
        again = restated and closed(restated)
        return ir.Rule(title, pullback, pushforward, again, mode, on_capture), captured

    def _directions(
        self, result: Tree, known: list[Var]
    ) -> tuple[list[ir.Function | None], ir.Function | None]:
        """Return the rule as written, its transpose if CPython computes that, and its result.

        Each takes the `known` floats of the arguments and the result, and any seeds.
        """
        self._check_rule()
        try:
            function, count = self._read_rule(result, known), len(changes.floats(result))
        except limits.LimitError:
            raise
        except CompileError as error:
            if isinstance(error, DeadEndError) and not isinstance(error, NotImplementedError):
                raise  # the rule is at fault; a model refuses a call with that other class
            if not (live := self._live(self.function, error.message)):
                raise
            return [self._called_rule(live, result, known, each) for each in (False, True)], None
        body, other = function.body, None
        own = ir.Function(function.parameters, ir.Block(body.statements, body.results[count:]))
        again = ir.Block(tuple(body.needed_for(body.results[:count])), body.results[:count])
        seeds = function.parameters[len(known) :]
        if any(map(_is_callback, body.walk())) and not rules.transposed(own, len(seeds)):
            if live := self._live(self.function, "it needs a function that runs in CPython"):
                other = self._called_rule(live, result, known, transposes=True)
        # A loop may compute the result together with its tangent, and then it names the seeds.
        with self._apart(known) as scope:
            zeros = [self.builder.zeros(each.shape, each.dtype) for each in seeds]
            found = rules.inlined(self.builder, ir.Function(seeds, again), zeros, effects=False)
        return [own, other], ir.Function(tuple(known), scope.block(found))

    def _refuse_slope_of_integers(self, result: Tree) -> None:
        """Refuse a rule that gives a slope to a result like `round(x)`, which would lose it."""
        builder = self.builder
        zeros = [builder.zeros(each.shape, ir.F64) for each in changes.atoms(result)]
        as_floats = trees.Unflattener(self.state, iter(zeros).__next__, 0)
        form = changes.snapshot(self.state, as_floats.value(trees.opened(result)))
        known = [*rules.like(self.inputs), *rules.like(zeros)]
        try:
            (own, in_cpython), _ = self._directions(form, known)
        except limits.LimitError:
            raise
        except CompileError:
            return
        assert own
        if in_cpython and changes.floats(result):  # all that a callback gives depends on all seeds
            return
        is_integer = [not each.dtype.is_float for each in changes.atoms(result)]
        seeds, found = own.parameters[len(known) :], own.body.results
        varied, _ = dependence(own.body, seeds if self.forward else compress(seeds, is_integer))
        if not varied.isdisjoint(compress(found, is_integer) if self.forward else found):
            self.state.fail(
                f"`{self.title}` gives an integer or a bool, which cannot carry the slope of its"
                " rule; return a float, as `np.round` does"
            )

    def _check_rule(self) -> None:
        """Refuse a rule that is missing, or that lies too deep within other rules."""
        if all(self._field(each) is None for each in ("jvp", "jvps", "bwd")):
            method = "defjvp" if self.forward else "defvjp"
            problem = f"`{self.title}` has no rule yet; give it one with `.{method}`"
            raise CompileError(problem, self.location)
        if (depth := len(self.enclosing)) >= _SURE_DEPTH:
            size = len(self.builder.definitions) - self.enclosing[0].start
            if depth >= _GREATEST_DEPTH or size > _SMALL:
                raise CompileError(
                    f"this derivative needs the rule of `{self.title}` within {depth} other rules,"
                    " which is deeper than chad reads them",
                    self.location,
                )

    def _read_rule(self, result: Tree, known: list[Var]) -> ir.Function:
        """Read the rule. It gives the floats of the result, and then what it makes of the seeds."""
        state, count = self.state, len(self.inputs)
        source, target = (self.primals, result) if self.forward else (result, self.primals)
        seeds = rules.like(changes.floats(source))
        pairs = zip(self.inputs, known, strict=False)
        inputs = [new if isinstance(old, Var) else old for old, new in pairs]
        region = _InRule(function=self.function, start=len(self.builder.definitions))
        region.result = partial(changes.with_floats, state, result, known[count:], shares=False)
        with self._apart([*known, *seeds]) as scope, state.store.trying(region) as written:
            arguments = self._with_inputs(inputs, shares=False)
            region.arguments = changes.snapshot(state, arguments)
            parts = called_back.split(arguments, self.fixed)
            seed = changes.change(state, source, iter(seeds))
            pair = state.call(self.kind._applied, self.function, arguments, *parts, seed)
            assert isinstance(pair, tuple)
            rule = f"from the rule of `{self.title}`"
            what = f"the tangent {rule}" if self.forward else f"a cotangent {rule}"
            found = changes.floats_of_change(state, result, pair[0], f"the result {rule}")
            found += changes.floats_of_change(state, target, pair[1], what)
        if written:
            state.fail(f"the rule of `{self.title}` cannot change what is outside it")
        return ir.Function((*known, *seeds), scope.block(found))

    def _called_rule(
        self, live: called_back.Live, result: Tree, known: list[Var], transposes: bool
    ) -> ir.Function:
        """Return a function that applies the rule, or its transpose, in CPython."""
        inputs, values = known[: len(self.inputs)], known[len(self.inputs) :]
        source, target = (inputs, values) if self.forward != transposes else (values, inputs)
        seeds, new = rules.like(source), iter(values)
        results = [next(new) if each.dtype.is_float else each for each in changes.atoms(result)]
        with self._apart([*known, *seeds]) as scope:
            found = called_back.emit(
                self.builder,
                f"{self.title}.{'jvp' if self.forward else 'bwd'}",
                partial(replace(live, result=result).rule, self.forward, transposes),
                [*self._leaves(live, inputs), *results, *seeds],
                target,
                f"the rule of `{self.title}` runs in CPython, so it gives only first derivatives;"
                f" chad cannot read it ({live.reason})",
            )
        return ir.Function((*known, *seeds), scope.block(found))


def _is_callback(statement: ir.Statement) -> bool:
    return isinstance(statement.op, ir.Call) and OPERATIONS[statement.op.name].is_callback


def _is_same(a: Tree, b: Tree) -> bool:
    """Tell whether two trees stand for equal values."""
    if a.outline != b.outline or len(a.items) != len(b.items):
        return False
    if a.leaf and b.leaf:
        return a.leaf.atom is b.leaf.atom
    if a.kind == "static":
        return a.value is b.value or (lookups.is_plain(a.value) and repr(a.value) == repr(b.value))
    return all(map(_is_same, a.items, b.items))
