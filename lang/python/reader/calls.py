"""Read calls. A Python function is read where it is called, so the IR has no calls left."""

from __future__ import annotations

import ast
import functools
from collections.abc import Callable, Hashable
from contextlib import nullcontext
from types import FunctionType, MethodType
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np

from chad.lang import ir, limits
from chad.lang.compiled import Compiled
from chad.lang.errors import CompileError, suggestion
from chad.lang.foreign import is_sparse
from chad.lang.python import library
from chad.lang.python.capture import source
from chad.lang.python.host import contexts, effects
from chad.lang.python.host.steps import Role
from chad.lang.python.host.titles import public_name, title_of
from chad.lang.python.reader import instances, managers
from chad.lang.python.reader.complex_calls import numpys_name
from chad.lang.python.reader.part import Part
from chad.lang.python.values import (
    attributes,
    classes,
    complexes,
    containers,
    libraries,
    loading,
    lookalikes,
    lookups,
    refusals,
    result_types,
)
from chad.lang.python.values.classes import MISSING
from chad.lang.python.values.instance_attributes import Super
from chad.lang.python.values.lookups import Lookup
from chad.lang.python.values.objects import (
    UNBOUND,
    Array,
    Builtin,
    Cell,
    Conditional,
    DeadEndError,
    Deferred,
    IteratorBox,
    LazyItems,
    Number,
    Object,
    Symbolic,
    UnsupportedError,
)
from chad.lang.python.values.scopes import Closure, Consumer, Frame, assigned, cells_for, own_nodes

if TYPE_CHECKING:
    from chad.lang.python.reader.reader import Reader

Arguments = tuple[Object, ...]
Keywords = dict[str, Object]

_CACHED, _DISPATCHER = type(functools.cache(len)), type(np.sum)
_SEE_THEIR_CALLER = (globals, locals, vars, dir, eval, exec)
_OF_PARTIAL = ("func", "args", "keywords")
# How many levels of a recursion are read with both sides of its tests: if its constant arguments
# stay the same, and if they do not.
_REPEATS_READ, _LEVELS_READ = 2, 7


class _Parts(NamedTuple):
    body: list[ast.stmt]
    variables: list[str]
    shared: frozenset[str]  # the names that it declares `global`
    is_generator: bool


class _Open(NamedTuple):
    """A call that is being read."""

    node: ast.AST | None
    regions: int  # the branches and loops around it
    constants: Hashable  # among its arguments


@functools.lru_cache(1024)
def _parts_of(node: source.FunctionNode) -> _Parts:
    body: list[ast.stmt] = (
        node.body
        if isinstance(node.body, list)
        else [ast.copy_location(ast.Return(node.body), node.body)]
    )
    nodes = list(own_nodes(body))
    shared = frozenset(name for it in nodes if isinstance(it, ast.Global) for name in it.names)
    is_generator = any(isinstance(each, ast.Yield | ast.YieldFrom) for each in nodes)
    return _Parts(body, assigned(body), shared, is_generator)


class Calls(Part):
    def __init__(self, reader: Reader) -> None:
        super().__init__(reader)
        self._open: list[_Open] = []
        self._next = _Open(None, 0, None)
        self._in_library = False
        self._dispatching: set[str] = set()  # the library functions that stand-ins are handling

    @property
    def depth(self) -> int:
        """How many calls of Python functions are being read."""
        return len(self._open)

    def call_node(self, node: ast.Call, frame: Frame) -> Object:
        function = self.evaluate(node.func, frame)
        if function is super and not node.args:
            return self._super(frame)
        if (
            function is cast and len(node.args) == 2
        ):  # a type such as `list[float]` is no value here
            return self.evaluate(node.args[1], frame)
        if any(function is each for each in _SEE_THEIR_CALLER) and not node.keywords:
            if len(node.args) == (function is eval or function is exec):
                return self._variables(function, frame)
        sums = library.is_sum(function)
        if function is sum and len(node.args) == 1 and not node.keywords:
            if isinstance(terms := node.args[0], ast.GeneratorExp | ast.ListComp):
                return self.reader.comprehensions.sum(terms, frame)
        arguments, keywords = (
            self.reader.expressions.spread(node.args, frame, sums),
            dict[str, Object](),
        )
        for each in node.keywords:
            value = self.evaluate(each.value, frame)
            more = {each.arg: value} if each.arg else containers.entries_of(self.state, value)
            if not all(isinstance(name, str) for name in more):
                self.state.dead_end("the keys after `**` must be strings", TypeError)
            for name in more.keys() & keywords.keys():
                self.state.dead_end(f"`{name}` is given twice", TypeError)
            keywords.update(more)
        self.locate(node, frame)
        outer, self.state.call_chain = self.state.call_chain, hash((self.state.call_chain, node))
        try:
            result = self.call(function, *arguments, **keywords)
            if not frame.is_model and (name := library.numpy_name(self.state, function)):
                given = (function, arguments, keywords, result)
                result = result_types.after_call(self.state, self.state.call_chain, name, *given)
            return result
        finally:
            self.state.call_chain = outer

    def _variables(self, function: Any, frame: Frame) -> Object:
        """Read a call that looks at the variables of its caller, which CPython does not have."""
        if function is globals:
            self.state.host.keep_order()
            return frame.home.__globals__
        if function is not locals and function is not vars:
            self.state.fail(f"`{function.__name__}` cannot see these variables; give it a dict")
        cells = {name: it for name, it in frame.variables.items() if it.content is not UNBOUND}
        settled = self.reader.expressions.settled
        return self.state.new_dict({k: settled(self.store.read(it), k) for k, it in cells.items()})

    def _super(self, frame: Frame) -> Super:
        while frame.parent:
            frame = frame.parent
        own = self.store.read(next(iter(frame.variables.values()), Cell(None)))
        kind = self.reader.expressions.look_up("__class__", frame)
        assert isinstance(kind, type)
        return Super(kind, self.state.host.writes.resolved(own))

    def call(self, function: Object, /, *arguments: Object, **keywords: Object) -> Object:
        """Return the result of calling any value."""
        state, host = self.state, self.state.host
        if isinstance(function, MethodType):
            return self.call(function.__func__, function.__self__, *arguments, **keywords)
        model = library.find(state, function, arguments, keywords)
        if complexes.are_among((*arguments, *keywords.values())):
            if name := numpys_name(function, model):
                complex_calls = self.reader.complex_calls
                if found := complex_calls.way_to_read(name, function, model, arguments, keywords):
                    return found()
                model = function  # its own Python may serve
        if isinstance(model, Builtin):
            return self._modelled(function, model, arguments, keywords)
        function = model
        if type(function) is functools.partial:
            inner, first, named = (attributes.get(state, function, it) for it in _OF_PARTIAL)
            assert isinstance(first, tuple)
            named = {**containers.entries_of(state, named), **keywords}
            return self.call(inner, *first, *arguments, **named)
        if not isinstance(function, Symbolic):
            if (result := self._without_reading(function, arguments, keywords)) is not MISSING:
                return result
        read = self._way_to_read(function, arguments, keywords)
        if read is None and (isinstance(function, Symbolic) or not callable(function)):
            state.dead_end(f"{state.describe(function)} cannot be called", TypeError)
        if read is None and any(isinstance(each, IteratorBox) for each in arguments):
            arguments = tuple(map(self._listed, arguments))
        run = functools.partial(host.run_or_refuse, function, arguments, keywords, True)
        if read is not None:
            run = functools.partial(
                self.reader.whole_calls.read_or_run, read, function, arguments, keywords
            )
        if (
            isinstance(function, Symbolic)
            or not libraries.library_of(_home_of(function)).is_run_first
        ):
            return run()
        return self._of_library(run, function, arguments, keywords)

    def _listed(self, value: Object) -> Object:
        """Return an iterator that CPython can be given, in place of one of the reader's own."""
        if not isinstance(value, IteratorBox):
            return value
        items = LazyItems(containers.source(self.state, value).items)
        content, _ = containers.looked_ahead(self.state, items, "", may_stop=True)
        return Deferred(iter, (containers.as_list(self.state, content),))

    def _of_library(
        self, run: Callable[[], Object], function: Object, arguments: Arguments, keywords: Keywords
    ) -> Object:
        """Read NumPy's or SciPy's own code. Only the outermost call can go without its slopes."""
        if self._in_library:
            return run()
        self._in_library = True
        try:
            read = functools.partial(self._inside_library, run, title_of(function))
            return self.state.host.without_slopes(read, function, arguments, keywords)
        finally:
            self._in_library = False

    def _inside_library(self, read: Callable[[], Object], title: str) -> Object:
        """Read NumPy's or SciPy's own code. A refusal inside that is reported at the call."""
        location, calls = self.builder.location, tuple(self.state.calls)
        try:
            return read()
        except (DeadEndError, limits.LimitError):
            raise
        except CompileError as error:
            inner = error.calls[len(calls) :]
            is_own = all(libraries.library_of(name).is_run_first for _, name in inner)
            if inner and is_own:
                error.message, error.location, error.calls = (
                    refusals.no_derivative(title),
                    location,
                    calls,
                )
            raise

    def _modelled(
        self, function: Object, model: Builtin, arguments: Arguments, keywords: Keywords
    ) -> Object:
        """Apply a model. If it refuses, and nothing is differentiated, CPython makes the call."""
        state = self.state
        read = functools.partial(model.call, state, *arguments, **keywords)
        if name := numpys_name(function, model):
            complex_calls, call = self.reader.complex_calls, (function, model, arguments, keywords)
            other = functools.partial(complex_calls.way_to_read, name, *call)
            read = functools.partial(complex_calls.real_or_complex, read, other)
        if isinstance(function, Builtin):
            is_array_method = isinstance(function.owner, Array | Number)
            if is_array_method and lookalikes.has_special(state, [*arguments, *keywords.values()]):
                return lookalikes.method_call(state, function, arguments, keywords)
            if function.stands_for is None or function.stands_for.function is not getattr:
                return read()
        elif isinstance(function, Compiled) or model.name.startswith("chad."):
            return read()
        elif libraries.library_of(model.name).is_run_first:
            if lookalikes.has_special(state, [*arguments, *keywords.values()]):
                return lookalikes.library_call(state, function, model.name, arguments, keywords)
        return state.host.or_else(read, function, *arguments, **keywords)

    def _without_reading(self, function: Any, arguments: Arguments, keywords: Keywords) -> Object:
        """Make a call of a library that is better left to CPython, or else return `MISSING`."""
        state, host, operands = self.state, self.state.host, (*arguments, *keywords.values())
        if effects.only_shows(function):
            host.output.show(function, arguments, keywords, title_of(function))
            return None
        if any(function is each for each in (*contexts.MANAGERS, *contexts.FILTERS)):
            if setting := host.contexts.setting(function, arguments, keywords):
                return setting if function in contexts.MANAGERS else None
        if (manager := managers.made(state, function, arguments, keywords)) is not None:
            return manager
        if isinstance(function, _CACHED) and not keywords and classes.is_constant(arguments):
            return state.outside.read(function.__name__, Lookup(function, *arguments))
        home = _home_of(function)
        if libraries.is_users_package(home) or home.startswith("chad.") or not self.depth:
            return MISSING
        if isinstance(function, type) and instances.is_record(function):
            return MISSING
        if maker := lookalikes.maker_for(function, for_constants=True):
            make = functools.partial(self.call, maker, *arguments, **keywords)
            return host.or_else(make, function, *arguments, **keywords)
        is_first = libraries.library_of(home).is_run_first or host.is_at_top
        if libraries.library_of(home).is_run_first and isinstance(function, FunctionType):
            is_first = effects.role_of(function, (), {}) is not Role.EFFECT  # as for a private one
        stand_ins = [*filter(lookalikes.is_stand_in, operands)]
        if is_first and all(map(complexes.is_pair, stand_ins)):
            if host.can_run([function, *operands]):
                return host.call(function, arguments, keywords)
        is_taken = lookalikes.maker_for(function) or is_sparse(effects.owner_of(function))
        if complexes.are_among(operands) and not is_taken:
            return MISSING
        return self._with_lookalikes(function, home, arguments, keywords)

    def _with_lookalikes(
        self, function: Any, home: str, arguments: Arguments, keywords: Keywords
    ) -> Object:
        """Read a library's call that makes or takes a stand-in, or else return `MISSING`."""
        state, name, first = self.state, title_of(function), next(iter(arguments), None)
        if method := lookalikes.method_for(state, first, function):
            return self.call(method, *arguments[1:], **keywords)
        if maker := lookalikes.maker_for(function):
            return self.call(maker, *arguments, **keywords)
        own = str(getattr(function, "__name__", ""))
        if lookalikes.is_live_array(first) and classes.member(type(first), own) is function:
            if (found := lookalikes.for_method(state, first, own)) is not first:
                return self.call(attributes.get(state, found, own), *arguments[1:], **keywords)
        if is_sparse(owner := effects.owner_of(function)):  # a compiled method, such as `solve`
            if (found := lookalikes.converted(state, owner)) is not owner:
                return self.call(attributes.get(state, found, own), *arguments, **keywords)
        if not libraries.library_of(home).is_run_first or isinstance(function, type):
            return MISSING
        if "." in getattr(function, "__qualname__", "") and isinstance(function, FunctionType):
            return MISSING
        if name in self._dispatching or not lookalikes.has_special(
            state, [*arguments, *keywords.values()]
        ):
            return MISSING
        self._dispatching.add(name)
        try:
            return lookalikes.library_call(state, function, name, arguments, keywords)
        finally:
            self._dispatching.remove(name)

    def _way_to_read(
        self, function: Any, arguments: Arguments, keywords: Keywords
    ) -> Callable[[], Object] | None:
        """Return what reads a call from its source, or None if it has none that we may read."""
        state = self.state
        if isinstance(function, Closure):
            return lambda: self._enter(function, arguments, keywords)
        if isinstance(function, FunctionType):
            if not libraries.can_read(function):
                return None
            return lambda: self._enter(self._closure_of(function), arguments, keywords)
        if isinstance(function, _CACHED | _DISPATCHER):
            inner = state.outside.fixed("__wrapped__", getattr, function, "__wrapped__")
            return lambda: self.call(inner, *arguments, **keywords)
        if function is type.__call__ and isinstance(kind := arguments[0], type):
            return lambda: instances.made(state, kind, arguments[1:], keywords)
        if method := state.special_method(function, "__call__"):
            return lambda: self.call(method, function, *arguments, **keywords)
        if isinstance(function, type) and instances.can_make(function):
            return lambda: instances.made(state, function, arguments, keywords)
        return None

    def _closure_of(self, function: FunctionType) -> Closure:
        """Find the source and the defaults of a live function."""
        if (
            text := loading.text_of(str(function.__module__))
        ) and function.__qualname__.isidentifier():
            node, file = source.read_trusted(function, text)
        else:
            node, file = source.read(function, self.builder.location if self.depth else None)
        names = [each.arg for each in (*node.args.posonlyargs, *node.args.args)]
        if libraries.is_written_model(function):  # which nobody changes
            defaults = dict(zip(names[::-1], (function.__defaults__ or ())[::-1], strict=False))
            return Closure(node, function, file, None, defaults | (function.__kwdefaults__ or {}))

        def get(name: str) -> Object:
            lookup = Lookup(getattr, function, name, classes.MISSING)
            return self.state.outside.read(name, lookup)

        get("__code__")
        given = get("__defaults__") if function.__defaults__ else ()
        assert isinstance(given, tuple)
        defaults = dict(zip(names[::-1], given[::-1], strict=False))
        defaults |= (
            containers.entries_of(self.state, get("__kwdefaults__"))
            if function.__kwdefaults__
            else {}
        )
        return Closure(node, function, file, None, defaults)

    def _enter(self, function: Closure, arguments: Arguments, keywords: Keywords) -> Object:
        """Read a call of a function from its source, and return its result."""
        self._check_depth(function, (*arguments, *keywords.values()))
        given = self._bound(function, list(arguments), dict(keywords))
        if not _parts_of(function.node).is_generator:
            return self.run(function, given)
        return self.reader.generators.new(function, given)

    def _check_depth(self, function: Closure, operands: Arguments) -> None:
        """Stop a recursion that tests at run time would have to end."""
        regions, state = len(self.store.regions), self.state
        constants = [each if classes.is_constant(each) else MISSING for each in operands]
        earlier = [each for each in self._open if each.node is function.node]
        if earlier and earlier[-1].regions < regions:
            levels = len({each.regions for each in earlier})
            repeats = len(
                {it.regions for it in earlier if it.constants == lookups.key_of(tuple(constants))}
            )
            if not (self.store.loops or state.host.stages.unknown):
                if repeats >= _REPEATS_READ or levels >= _LEVELS_READ:
                    state.fail("this recursion is too deep to read both sides of its tests")
            elif repeats >= _LEVELS_READ:
                raise UnsupportedError(
                    f"inside a compiled loop, recursion can go {_LEVELS_READ} levels deep on a test"
                    " of computed values; write it as a loop",
                    self.builder.location,
                )
        if self.depth >= (deepest := limits.PYTHON_CALL_DEPTH):
            for each in operands:  # a constant may end the recursion
                if isinstance(each, Number):
                    state.fix_sources(each.atom)
            state.fail(f"calls nest more than {deepest} deep; write recursion as a loop")
        self._next = _Open(function.node, regions, lookups.key_of(tuple(constants)))

    def run(self, function: Closure, given: Keywords, consumer: Consumer | None = None) -> Object:
        """Read a function's body with these values for its parameters, and return its result."""
        parts, location, state = _parts_of(function.node), self.builder.location, self.state
        frame = Frame(
            function.home, function.file, function.parent, cells_for([*given, *parts.variables])
        )
        frame.shared, frame.consumer = parts.shared, consumer
        frame.exits += [
            returned := Cell(ir.FALSE, "returned"),
            *(consumer.stops if consumer else ()),
        ]
        for name, value in given.items():
            frame.variables[name].content = value
        earlier, calls = len(self.store.subscripts), len(state.calls)
        was_in_library = self._in_library
        self._in_library &= (
            frame.is_model or libraries.library_of(_home_of(function.home)).is_run_first
        )
        if self._open and not frame.is_model:
            state.calls.append((location, _full_name(function)))
        self._open.append(self._next)
        before, state.floats_raise = state.floats_raise, library.follows_python(function.home)
        try:
            with (
                nullcontext() if frame.is_model else self.reader.complex_calls.in_real_model(False)
            ):
                self.reader.statements.block(parts.body, frame)
        except CompileError as error:
            error.calls = error.calls or tuple(state.calls)
            raise
        finally:
            state.floats_raise = before
            self._open.pop()
            self._in_library = was_in_library
            del state.calls[calls:]
        if frame.is_model:  # a library function's own subscripts need no asserts
            del self.store.subscripts[earlier:]
        result = self.store.readable(self.store.peek(frame.result))
        if isinstance(result, Conditional) and result.unbound:
            result = (
                result.value
                if returned.content is ir.TRUE
                else Conditional(result.value, result.present, False)
            )
        self.builder.location = location
        return None if result is UNBOUND else self.reader.expressions.settled(result, "the result")

    def _bound(
        self, function: Closure, arguments: list[Object], keywords: dict[str, Object]
    ) -> dict[str, Object]:
        """Return the value of each parameter, or raise as Python does for a wrong call."""
        wanted, title = function.node.args, getattr(function.node, "name", "lambda")
        wrong_call = functools.partial(self.state.dead_end, raises=TypeError)
        if libraries.is_written_model(function.home):  # the real one may have more parameters
            title, wrong_call = title.strip("_"), functools.partial(self.state.fail)
        names = [each.arg for each in (*wanted.posonlyargs, *wanted.args)]
        given, extra = dict(zip(names, arguments, strict=False)), tuple(arguments[len(names) :])
        if extra and not wanted.vararg:
            wrong_call(f"`{title}` takes {len(names)} arguments, not {len(arguments)}")
        unnamed = names[: len(wanted.posonlyargs)] if libraries.is_users(function.home) else []
        for name in (*names[len(arguments) :], *(each.arg for each in wanted.kwonlyargs)):
            if name in keywords and name not in unnamed:
                given[name] = keywords.pop(name)
            elif name in function.defaults:
                given[name] = function.defaults[name]
            else:
                wrong_call(f"`{title}` is given no `{name}`")
        if wanted.vararg:
            given[wanted.vararg.arg] = extra
        if wanted.kwarg:
            given[wanted.kwarg.arg] = self.state.new_dict(keywords)
        elif keywords:
            name = next(iter(keywords))
            wrong_call(f"`{title}` has no parameter `{name}` left{suggestion(name, names)}")
        return given


def _home_of(function: Any) -> str:
    """Return the module whose code a call runs. `functools.wraps` cannot change that."""
    if isinstance(function, FunctionType):
        return str(function.__globals__.get("__name__") or function.__module__)
    return effects.home_of(function)


def _full_name(function: Closure) -> str:
    name = function.home.__code__.co_qualname
    if function.parent:
        name = getattr(function.node, "name", "lambda")
    module = public_name(str(function.home.__globals__.get("__name__")))
    return name if module == "__main__" else f"{module}.{name}"
