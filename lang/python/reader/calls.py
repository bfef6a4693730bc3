"""Calls. A Python function is read where it is called, so none is left in the IR."""

from __future__ import annotations

import ast
import functools
from functools import partial
from types import FunctionType, MethodType

from chad.lang import ir, limits
from chad.lang.errors import suggestion
from chad.lang.python import library
from chad.lang.python.capture import source
from chad.lang.python.reader import instances
from chad.lang.python.reader.iteration import Iteration
from chad.lang.python.values import (
    attributes,
    classes,
    containers,
    libraries,
    lists,
    operators,
    result_types,
)
from chad.lang.python.values.branches import present
from chad.lang.python.values.objects import (
    UNBOUND,
    Array,
    Box,
    Builtin,
    Cell,
    DeadEndError,
    Lookalike,
    Number,
    Object,
    Partial,
    Rows,
)
from chad.lang.python.values.scopes import Closure, Frame, assigned, cells_for, own_nodes

_CACHED = type(functools.cache(len))


class Reader(Iteration):
    depth = 0

    def call_node(self, node: ast.Call, frame: Frame) -> Object:
        function = self.evaluate(node.func, frame)
        if function is super and not node.args:
            return self._super(frame)
        sums = library.is_sum(function)
        if function is sum and len(node.args) == 1 and not node.keywords:
            if isinstance(terms := node.args[0], ast.GeneratorExp | ast.ListComp):
                return self._sum(terms, frame)
        arguments, keywords = self.spread(node.args, frame, sums), dict[str, Object]()
        for each in node.keywords:
            value = self.evaluate(each.value, frame)
            more = {each.arg: value} if each.arg else self.entries(value)
            for name in more.keys() & keywords.keys():
                self.dead_end(f"`{name}` is given twice", TypeError)
            keywords.update(more)
        self.locate(node, frame)
        outer, self.calls = self.calls, hash((self.calls, node))
        try:
            result = self.call(function, *arguments, **keywords)
            if not frame.is_ours and (name := library.numpy_name(self, function)):
                given = (function, arguments, keywords, result)
                result = result_types.after_call(self, self.calls, name, *given)
            return result
        finally:
            self.calls = outer

    def _attribute(self, owner: Object, name: Object, *default: Object) -> Object:
        if not isinstance(name, str):
            self.wrong("`getattr` needs a string", name)
        is_built_in = isinstance(owner, Number | Array | int | float) or lists.is_list(owner)
        if default and is_built_in and not hasattr(self.type_of(owner), name):
            result_types.need_array(self, owner)
            return default[0]
        try:
            return attributes.get(self, owner, name)
        except DeadEndError as error:
            if not (default and isinstance(error, AttributeError)):
                raise
            return default[0]

    def _cached(self, function: Object, arguments: tuple[Object, ...]) -> Object:
        """What a `functools.cache` holds belongs to the program outside."""
        if not classes.is_immutable(arguments) or any(isinstance(it, Closure) for it in arguments):
            self.fail("a cached function can only be given constants here; call it outside")
        key = (id(function), repr(arguments))
        return self.outside.read(key, function.__name__, partial(function, *arguments))

    def _super(self, frame: Frame) -> attributes.Super:
        while frame.parent:
            frame = frame.parent
        own = self.store.read(next(iter(frame.variables.values()), Cell(None)))
        return attributes.Super(self.look_up("__class__", frame), own)

    def _sum_of_arrays(self, terms: Box) -> Object:
        """One by one they would be the state of a sequential loop."""
        content = containers.iterated(self, terms)
        array = content.array if isinstance(content, Rows) else None
        if not (array and array.lists == 1 < len(array.shape) and self.dtype(array).is_float):
            return self.call(sum, terms)
        if array.shape[0] is ir.ZERO or self.follows_an_index(array.shape[0]):
            return self.call(sum, terms)
        some = self.builder.apply("greater", array.shape[0], ir.ZERO)
        self.builder.require(some, "a `sum` of no arrays is the number 0; give it a `start`")
        return self.wrap(lists.builtin(self, "sum", self.elements(array), axis=ir.ZERO))

    def _sum(self, terms: ast.GeneratorExp | ast.ListComp, frame: Frame) -> Object:
        if (terms, "of arrays") in self.choices:
            return self._sum_of_arrays(self._collected(terms, frame))
        total = Cell(0, "total")

        def add(inner: Frame) -> None:
            term = self.evaluate(terms.elt, inner, summed=True)
            if not self.add_to(total, term):
                if self.store.loops and total.serial < self.store.loops[-1].serial:
                    self.store.choose((terms, "of arrays"))
                self.store.overwrite(
                    total, operators.binary(self, ast.Add(), self.store.read(total), term)
                )

        self.comprehend(terms.generators, frame, add)
        return self.store.read(total)

    def call(self, function: Object, /, *arguments: Object, **keywords: Object) -> Object:
        if function is getattr and len(arguments) in (2, 3):
            return self._attribute(*arguments)
        if arguments and isinstance(arguments[0], Lookalike) and library.converts(function):
            arguments = (arguments[0].array, *arguments[1:])
        function = library.find(self, function, arguments, keywords)
        if isinstance(function, Builtin):
            return function.call(self, *arguments, **keywords)
        if isinstance(function, MethodType):
            return self.call(function.__func__, function.__self__, *arguments, **keywords)
        if type(function) is functools.partial:
            held = (attributes.get(self, function, each) for each in ("func", "args", "keywords"))
            inner, first, named = held
            return self.call(inner, *first, *arguments, **{**self.entries(named), **keywords})
        if isinstance(function, type) and instances.can_make(function):
            return instances.made(self, function, arguments, keywords)
        if isinstance(function, _CACHED) and not keywords:
            return self._cached(function, containers.key_of(self, arguments))
        if isinstance(function, FunctionType) and libraries.can_read(function):
            function = self._closure_of(function)
        if isinstance(function, Closure):
            return self._enter(function, arguments, keywords)
        if method := self.special_method(function, "__call__"):
            return self.call(method, function, *arguments, **keywords)
        if isinstance(function, Lookalike):
            self.refuse_lookalike(function)
        if not callable(function):
            self.wrong("only a function can be called", function)
        self.fail(library.refusal(function))

    def _closure_of(self, function: FunctionType) -> Closure:
        node, file = source.read(function, self.builder.location if self.depth else None)
        get = partial(attributes.get, self, function)
        get("__code__")
        names = [each.arg for each in (*node.args.posonlyargs, *node.args.args)]
        given = get("__defaults__") if function.__defaults__ else ()
        defaults = dict(zip(names[::-1], given[::-1], strict=False))
        defaults |= self.entries(get("__kwdefaults__")) if function.__kwdefaults__ else {}
        return Closure(node, function, file, None, defaults)

    def _enter(
        self, function: Closure, arguments: tuple[Object, ...], keywords: dict[str, Object]
    ) -> Object:
        node, location = function.node, self.builder.location
        if self.depth >= (deepest := limits.PYTHON_CALL_DEPTH):
            for each in (*arguments, *keywords.values()):  # a constant may end the recursion
                if isinstance(each, Number):
                    self.freeze_sources(each.atom)
            self.fail(f"calls nest more than {deepest} deep; write recursion as a loop")
        given = self._bound(function, list(arguments), dict(keywords))
        body = (
            node.body
            if isinstance(node.body, list)
            else [ast.copy_location(ast.Return(node.body), node.body)]
        )
        for each in own_nodes(body):
            if isinstance(each, ast.Yield | ast.YieldFrom):  # even one that is never reached
                self.evaluate(each, Frame(function.home, function.file, None, {}))
        frame = Frame(
            function.home, function.file, function.parent, cells_for([*given, *assigned(body)])
        )
        frame.exits.append(returned := Cell(ir.FALSE, "returned"))
        for name, value in given.items():
            frame.variables[name].content = value
        self.depth += 1
        earlier = len(self.store.subscripts)
        before, self.floats_raise = self.floats_raise, library.follows_python(function.home)
        try:
            self.block(body, frame)
        finally:
            self.floats_raise = before
            self.depth -= 1
        if frame.is_ours:  # a library function's own subscripts need no asserts
            del self.store.subscripts[earlier:]
        result = self.store.sound(self.store.peek(frame.result))
        if isinstance(result, Partial) and result.unbound:
            result = (
                result.value
                if returned.content is ir.TRUE
                else Partial(result.value, result.present, False)
            )
        self.builder.location = location
        return None if result is UNBOUND else present(self, result, "the result")

    def _bound(
        self, function: Closure, arguments: list[Object], keywords: dict[str, Object]
    ) -> dict[str, Object]:
        wanted, title = function.node.args, getattr(function.node, "name", "lambda")
        if libraries.is_written_model(function.home):
            title = title.strip("_")
        names = [each.arg for each in (*wanted.posonlyargs, *wanted.args)]
        given, extra = dict(zip(names, arguments, strict=False)), tuple(arguments[len(names) :])
        if extra and not wanted.vararg:
            self.dead_end(
                f"`{title}` takes {len(names)} arguments, not {len(arguments)}", TypeError
            )
        unnamed = names[: len(wanted.posonlyargs)] if libraries.is_users(function.home) else []
        for name in (*names[len(arguments) :], *(each.arg for each in wanted.kwonlyargs)):
            if name in keywords and name not in unnamed:
                given[name] = keywords.pop(name)
            elif name in function.defaults:
                given[name] = function.defaults[name]
            else:
                self.dead_end(f"`{title}` is given no `{name}`", TypeError)
        if wanted.vararg:
            given[wanted.vararg.arg] = extra
        if wanted.kwarg:
            given[wanted.kwarg.arg] = self.new_box(dict, keywords)
        elif keywords:
            name = next(iter(keywords))
            self.dead_end(
                f"`{title}` has no parameter `{name}` left{suggestion(name, names)}", TypeError
            )
        return given
