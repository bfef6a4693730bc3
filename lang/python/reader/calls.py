"""Read calls. A Python function is read where it is called, so the IR has no calls left."""

from __future__ import annotations

import ast
import functools
from types import FunctionType, MethodType
from typing import Any, cast

from chad.lang import ir, limits
from chad.lang.errors import suggestion
from chad.lang.python import library
from chad.lang.python.capture import source
from chad.lang.python.reader import instances
from chad.lang.python.reader.part import Part
from chad.lang.python.values import (
    attributes,
    classes,
    containers,
    libraries,
    lists,
    result_types,
)
from chad.lang.python.values.branches import present
from chad.lang.python.values.lookups import Lookup
from chad.lang.python.values.objects import (
    UNBOUND,
    Array,
    Builtin,
    Cell,
    Conditional,
    DeadEndError,
    Lookalike,
    Number,
    Object,
)
from chad.lang.python.values.scopes import Closure, Frame, assigned, cells_for, own_nodes

_CACHED = type(functools.cache(len))


@functools.lru_cache(1024)
def _parts_of(node: source.FunctionNode) -> tuple[list[ast.stmt], list[str], list[ast.expr]]:
    """Return a function's statements, the variables that they assign to, and their `yield`s."""
    body: list[ast.stmt] = (
        node.body
        if isinstance(node.body, list)
        else [ast.copy_location(ast.Return(node.body), node.body)]
    )
    yields = [each for each in own_nodes(body) if isinstance(each, ast.Yield | ast.YieldFrom)]
    return body, assigned(body), [*yields]


class Calls(Part):
    _depth = 0  # how many calls of Python functions are being read

    def call_node(self, node: ast.Call, frame: Frame) -> Object:
        function = self.evaluate(node.func, frame)
        if function is super and not node.args:
            return self._super(frame)
        if (
            function is cast and len(node.args) == 2
        ):  # a type such as `list[float]` is no value here
            return self.evaluate(node.args[1], frame)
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
            more = {each.arg: value} if each.arg else self.reader.expressions.entries(value)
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

    def _attribute(self, owner: Object, name: Object, *default: Object) -> Object:
        """Model `getattr`."""
        if not isinstance(name, str):
            self.state.wrong("`getattr` needs a string", name)
        is_built_in = isinstance(owner, Number | Array | int | float) or lists.is_list(owner)
        if default and is_built_in and not hasattr(self.state.type_of(owner), name):
            result_types.need_array(self.state, owner)
            return default[0]
        try:
            return attributes.get(self.state, owner, name)
        except DeadEndError as error:
            if not (default and isinstance(error, AttributeError)):
                raise
            return default[0]

    def _cached(self, function: Any, arguments: tuple[Object, ...]) -> Object:
        """Call a `functools.cache` for real. What it holds belongs to the program outside."""
        if not classes.is_immutable(arguments) or any(isinstance(it, Closure) for it in arguments):
            self.state.fail("a cached function can only be given constants here; call it outside")
        return self.state.outside.read(function.__name__, Lookup(function, *arguments))

    def _super(self, frame: Frame) -> attributes.Super:
        while frame.parent:
            frame = frame.parent
        own = self.store.read(next(iter(frame.variables.values()), Cell(None)))
        kind = self.reader.expressions.look_up("__class__", frame)
        assert isinstance(kind, type)
        return attributes.Super(kind, own)

    def call(self, function: Object, /, *arguments: Object, **keywords: Object) -> Object:
        """Return the result of calling any value."""
        if function is getattr and len(arguments) in (2, 3):
            return self._attribute(*arguments)
        if arguments and isinstance(arguments[0], Lookalike) and library.converts(function):
            arguments = (arguments[0].array, *arguments[1:])
        function = library.find(self.state, function, arguments, keywords)
        if isinstance(function, Builtin):
            return function.call(self.state, *arguments, **keywords)
        if isinstance(function, MethodType):
            return self.call(function.__func__, function.__self__, *arguments, **keywords)
        if type(function) is functools.partial:
            held = (
                attributes.get(self.state, function, each) for each in ("func", "args", "keywords")
            )
            inner, first, named = held
            assert isinstance(first, tuple)
            return self.call(
                inner, *first, *arguments, **{**self.reader.expressions.entries(named), **keywords}
            )
        if isinstance(function, type) and instances.can_make(function):
            return instances.made(self.state, function, arguments, keywords)
        if isinstance(function, _CACHED) and not keywords:
            return self._cached(
                function, tuple(containers.key_of(self.state, each) for each in arguments)
            )
        if isinstance(function, FunctionType) and libraries.can_read(function):
            function = self._closure_of(function)
        if isinstance(function, Closure):
            return self._enter(function, arguments, keywords)
        if method := self.state.special_method(function, "__call__"):
            return self.call(method, function, *arguments, **keywords)
        if isinstance(function, Lookalike):
            self.state.refuse_lookalike(function)
        if not callable(function):
            self.state.wrong("only a function can be called", function)
        self.state.fail(library.refusal(function))

    def _closure_of(self, function: FunctionType) -> Closure:
        """Find the source and the defaults of a live function."""
        if (
            text := library.TEXTS.get(function.__module__)
        ) and function.__qualname__.isidentifier():
            node, file = source.read_trusted(function, text)
        else:
            node, file = source.read(function, self.builder.location if self._depth else None)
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
            self.reader.expressions.entries(get("__kwdefaults__"))
            if function.__kwdefaults__
            else {}
        )
        return Closure(node, function, file, None, defaults)

    def _enter(
        self, function: Closure, arguments: tuple[Object, ...], keywords: dict[str, Object]
    ) -> Object:
        """Read the body of a function for these arguments, and return its result."""
        node, location = function.node, self.builder.location
        if self._depth >= (deepest := limits.PYTHON_CALL_DEPTH):
            for each in (*arguments, *keywords.values()):  # a constant may end the recursion
                if isinstance(each, Number):
                    self.state.fix_sources(each.atom)
            self.state.fail(f"calls nest more than {deepest} deep; write recursion as a loop")
        given = self._bound(function, list(arguments), dict(keywords))
        body, variables, yields = _parts_of(node)
        for each in yields:  # even one that is never reached
            self.evaluate(each, Frame(function.home, function.file, None, {}))
        frame = Frame(
            function.home, function.file, function.parent, cells_for([*given, *variables])
        )
        frame.exits.append(returned := Cell(ir.FALSE, "returned"))
        for name, value in given.items():
            frame.variables[name].content = value
        self._depth += 1
        earlier = len(self.store.subscripts)
        before, self.state.floats_raise = (
            self.state.floats_raise,
            library.follows_python(function.home),
        )
        try:
            self.reader.statements.block(body, frame)
        finally:
            self.state.floats_raise = before
            self._depth -= 1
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
        return None if result is UNBOUND else present(self.state, result, "the result")

    def _bound(
        self, function: Closure, arguments: list[Object], keywords: dict[str, Object]
    ) -> dict[str, Object]:
        """Return the value of each parameter, or raise as Python does for a wrong call."""
        wanted, title = function.node.args, getattr(function.node, "name", "lambda")
        if libraries.is_written_model(function.home):
            title = title.strip("_")
        names = [each.arg for each in (*wanted.posonlyargs, *wanted.args)]
        given, extra = dict(zip(names, arguments, strict=False)), tuple(arguments[len(names) :])
        if extra and not wanted.vararg:
            self.state.dead_end(
                f"`{title}` takes {len(names)} arguments, not {len(arguments)}", TypeError
            )
        unnamed = names[: len(wanted.posonlyargs)] if libraries.is_users(function.home) else []
        for name in (*names[len(arguments) :], *(each.arg for each in wanted.kwonlyargs)):
            if name in keywords and name not in unnamed:
                given[name] = keywords.pop(name)
            elif name in function.defaults:
                given[name] = function.defaults[name]
            else:
                self.state.dead_end(f"`{title}` is given no `{name}`", TypeError)
        if wanted.vararg:
            given[wanted.vararg.arg] = extra
        if wanted.kwarg:
            given[wanted.kwarg.arg] = self.state.new_dict(keywords)
        elif keywords:
            name = next(iter(keywords))
            self.state.dead_end(
                f"`{title}` has no parameter `{name}` left{suggestion(name, names)}", TypeError
            )
        return given
