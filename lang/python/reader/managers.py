"""Read `with`."""

from __future__ import annotations

import ast
import contextlib
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from types import FunctionType
from typing import Any

from chad.lang.frozen import frozen
from chad.lang.python.capture import source
from chad.lang.python.host.contexts import Setting
from chad.lang.python.host.loose_ends import LooseEnds
from chad.lang.python.host.steps import Given, Role
from chad.lang.python.reader.exceptions import Handler
from chad.lang.python.reader.part import Part
from chad.lang.python.values import containers
from chad.lang.python.values.objects import DeadEndError, Object, Symbolic, number
from chad.lang.python.values.scopes import Frame, own_nodes
from chad.lang.python.values.state import ReaderState

_OF_GENERATOR: Any = contextlib.contextmanager(lambda: iter([None]))


@frozen
class _Simple(Symbolic):
    """What `contextlib.suppress` or `contextlib.nullcontext` gives."""

    suppressed: tuple[Object, ...] = ()
    value: Object = None


@frozen
class _OfGenerator(Symbolic):
    """What a function that is decorated with `contextlib.contextmanager` gives."""

    generator: Object


def made(
    state: ReaderState, function: Any, arguments: Sequence[Object], keywords: Mapping[str, Object]
) -> Object:
    """Return the context manager that a call makes, or None unless it is one that is read here."""
    if function is contextlib.suppress:
        return _Simple(suppressed=tuple(arguments))
    if function is contextlib.nullcontext:
        return _Simple(value=(*arguments, *keywords.values(), None)[0])
    if not (type(function) is FunctionType and function.__code__ is _OF_GENERATOR.__code__):
        return None
    if state.host.is_at_top and state.host.can_run([function, *arguments, *keywords.values()]):
        return None
    inner = state.call(getattr, function, "__wrapped__")
    return _OfGenerator(state.call(inner, *arguments, **keywords))


def _may_be_true(function: Object) -> bool:
    """Tell whether a function has a `return` of something other than None or False."""
    if not isinstance(function, FunctionType):
        return True
    if not isinstance(body := source.read(function, None)[0].body, list):
        return True
    results = (it.value for it in own_nodes(body) if isinstance(it, ast.Return) and it.value)
    return any(not isinstance(each, ast.Constant) or each.value for each in results)


class Managers(Part):
    def with_node(self, node: ast.With, frame: Frame) -> None:
        (item, *others), exceptions = node.items, self.reader.exceptions
        inner = [ast.copy_location(ast.With(others, node.body), node)] if others else node.body
        manager = self.evaluate(item.context_expr, frame)

        def body(value: Object, handlers: Sequence[Handler] = ()) -> None:
            if item.optional_vars:
                self.reader.assignments.assign(item.optional_vars, value, frame)
            if handlers:
                exceptions.attempt(node.body if not others else inner, handlers, frame)
            else:
                self.reader.statements.block(inner, frame)

        self.locate(node, frame)
        if isinstance(manager, Setting):
            with self.state.host.contexts.entered(manager):
                body(None)
        elif isinstance(manager, _Simple):
            suppressed = exceptions.classes_in(manager.suppressed)
            body(manager.value, [Handler(suppressed, lambda _: None)] if suppressed else ())
        elif isinstance(manager, _OfGenerator):
            self._around_yield(manager, body)
        elif self._is_read(manager):
            value = self.state.call(self.state.special_method(manager, "__enter__"), manager)
            may_swallow = _may_be_true(self.state.special_method(manager, "__exit__"))
            exceptions.finally_(
                lambda: body(value), partial(self._exit, manager), frame, may_swallow
            )
        else:
            value = self._by_host(LooseEnds.enter, manager, "__enter__")
            exceptions.finally_(lambda: body(value), self._leave, frame, True)

    def _is_read(self, manager: Object) -> bool:
        return all(self.state.special_method(manager, it) for it in ("__enter__", "__exit__"))

    def _exit(self, manager: Object, error: DeadEndError | None) -> bool:
        raised = (error.raises, self.reader.exceptions.value_of(error)) if error else (None, None)
        manager = self.state.host.writes.resolved(manager)
        found = self.state.call(
            self.state.special_method(manager, "__exit__"), manager, *raised, None
        )
        return bool(
            error and self.state.known(number(self.state.truth(found)), "the result of `__exit__`")
        )

    def _by_host(self, method: Callable[..., Object], operand: Object, title: str) -> Object:
        host = self.state.host
        if not host.can_run([operand], may_withhold=True):
            host.refuse(title, [operand])
        return host.call(method, (Given.LOOSE_ENDS, operand), {}, title, Role.EFFECT)

    def _leave(self, error: DeadEndError | None) -> bool:
        raised = error and self.reader.exceptions.value_of(error)
        return bool(self._by_host(LooseEnds.leave, raised, "__exit__"))

    def _around_yield(self, manager: _OfGenerator, body: Callable[[Object], None]) -> None:
        each, visits = containers.source(self.state, manager.generator).each, list[Object]()

        def visit(value: Object) -> None:
            visits.append(value)
            body(value)

        if each is None:
            self.state.fail("this context manager must be a generator that is written in Python")
        self.state.throws_in = True
        each(visit, [])
        if not visits:
            self.state.dead_end("the generator of this context manager did not yield", RuntimeError)
