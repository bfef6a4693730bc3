"""Read a `match` statement, as a chain of branches.

A pattern becomes nested tests, each of which is read only where those before it hold. The innermost
one binds the names and evaluates the guard. So, as in CPython, a pattern that fails binds nothing,
and a guard that fails leaves the names bound.
"""

from __future__ import annotations

import ast
import enum
from collections.abc import Callable, Sequence
from functools import partial

from chad.lang import ir
from chad.lang.errors import counted
from chad.lang.ir import Atom
from chad.lang.ops.primitives import CASTS
from chad.lang.python.reader.part import Part
from chad.lang.python.values import containers, lists, lookalikes, operators
from chad.lang.python.values.branches import branch, choose
from chad.lang.python.values.classes import MISSING
from chad.lang.python.values.objects import (
    Box,
    Conditional,
    DictBox,
    Number,
    Object,
    Rows,
    number,
)
from chad.lang.python.values.scopes import Frame

_Bindings = dict[str, Object]
_Then = Callable[[_Bindings], Atom]  # reads what follows a pattern that has matched
_Part = tuple[ast.pattern, Callable[[], Object]]  # a pattern, and what emits its subject

# Bits in the `__flags__` of a class, by which CPython itself decides.
_SEQUENCE, _MAPPING, _MATCHES_SELF = 1 << 5, 1 << 6, 1 << 22
# These may give one of several values, whose types have then been merged.
_CHOOSING = {"where", "min", "max", "logical_and", "logical_or", "logical_not", *CASTS}


class Patterns(Part):
    def statement(self, node: ast.Match, frame: Frame) -> None:
        self._cases(node.cases, self._subject(node.subject, frame), frame)

    def _subject(self, node: ast.expr, frame: Frame) -> Object:
        """Evaluate the subject, in which a variable may be None on some paths."""
        if isinstance(node, ast.Name):
            found = self.reader.expressions.look_up(node.id, frame)
            if isinstance(found, Conditional) and not found.unbound:
                return found
        if isinstance(node, ast.Tuple) and not any(isinstance(it, ast.Starred) for it in node.elts):
            return tuple([self._subject(each, frame) for each in node.elts])
        return self.evaluate(node, frame)

    def _cases(self, cases: Sequence[ast.match_case], subject: Object, frame: Frame) -> None:
        for position, case in enumerate(cases):
            accept = partial(self._accept, case, frame)
            test = self.builder.decide(self._match(case.pattern, subject, frame, accept, {}))
            if test is not ir.FALSE:
                sides = (
                    partial(self._cases, cases[position + 1 :], subject, frame),
                    partial(self.reader.statements.block, case.body, frame),
                )
                branch(self.state, test, partial(_either, sides))
                return

    def _accept(self, case: ast.match_case, frame: Frame, bound: _Bindings) -> Atom:
        for name, value in bound.items():
            self.reader.assignments.assign(ast.Name(name), value, frame)
        return self.reader.expressions.test(case.guard, frame) if case.guard else ir.TRUE

    def _if(self, test: Atom, then: Callable[[], Atom], otherwise: Callable[[], Atom]) -> Atom:
        found = choose(self.state, test, lambda holds: number(then() if holds else otherwise()))
        return self.state.truth(found)

    def _and(self, test: Atom, then: Callable[[], Atom]) -> Atom:
        return self._if(test, then, lambda: ir.FALSE)

    def _match(
        self, pattern: ast.pattern, subject: Object, frame: Frame, then: _Then, bound: _Bindings
    ) -> Atom:
        """Return the condition that the pattern matches, and that `then` holds after it."""
        self.locate(pattern, frame)
        if isinstance(pattern, ast.MatchAs | ast.MatchStar):
            bound = {**bound, pattern.name: subject} if pattern.name else bound
            inner = getattr(pattern, "pattern", None)
            return self._match(inner, subject, frame, then, bound) if inner else then(bound)
        if isinstance(subject, Conditional):
            sides = (
                partial(self._match, pattern, each, frame, then, bound)
                for each in (subject.value, None)
            )
            return self._if(subject.present, *sides)
        parts: Sequence[_Part] = ()
        match pattern:
            case ast.MatchOr():
                return self._any(pattern.patterns, subject, frame, then, bound)
            case ast.MatchValue():
                test = self._equals(subject, self.evaluate(pattern.value, frame))
            case ast.MatchSingleton():
                test = self._is(subject, pattern.value)
            case ast.MatchSequence():
                test, parts = self._sequence(pattern.patterns, subject)
            case ast.MatchMapping():
                test, parts = self._mapping(pattern, subject, frame)
            case _:
                assert isinstance(pattern, ast.MatchClass)
                test, parts = self._instance(pattern, subject, frame)
        return self._and(test, partial(self._all, parts, frame, then, bound))

    def _all(self, parts: Sequence[_Part], frame: Frame, then: _Then, bound: _Bindings) -> Atom:
        if not parts:
            return then(bound)
        (pattern, subject), *rest = parts
        return self._match(pattern, subject(), frame, partial(self._all, rest, frame, then), bound)

    def _any(
        self,
        options: Sequence[ast.pattern],
        subject: Object,
        frame: Frame,
        then: _Then,
        bound: _Bindings,
    ) -> Atom:
        """Read `a | b`. Once an option has matched, no later one is tried, even if `then` fails."""

        def fits(option: ast.pattern) -> Atom:
            return self._match(option, subject, frame, lambda _: ir.TRUE, {})

        def some(rest: Sequence[ast.pattern]) -> Atom:
            return (
                self._if(fits(rest[0]), lambda: ir.TRUE, lambda: some(rest[1:]))
                if rest
                else ir.FALSE
            )

        if not _binds(options[0]):  # all options bind the same names
            return self._and(some(options), partial(then, bound))
        first = partial(self._match, options[0], subject, frame, then, bound)
        later = partial(self._any, options[1:], subject, frame, then, bound)
        return self._if(fits(options[0]), first, later) if options[1:] else first()

    # Values

    def _equals(self, subject: Object, value: Object) -> Atom:
        """Compare as `==` does. That refuses values of unlike kinds, which a `match` often has."""
        state, pair = self.state, (subject, value)
        has_own = any(state.special_method(each, "__eq__") for each in pair)
        is_array = any(state.type_of(each).__module__ == "numpy" for each in pair)
        if not (has_own or lookalikes.is_special(subject)):
            is_label = isinstance(value, str | bytes | enum.Enum) and not lists.is_number(value)
            if is_label and isinstance(subject, Number):
                return ir.FALSE
            is_compound = isinstance(subject, tuple | Box | Rows) or lists.is_list(subject)
            if is_compound and not is_array and (is_label or lists.is_number(value)):
                return ir.FALSE
        return state.truth(operators.compare(state, ast.Eq(), subject, value))

    def _is(self, subject: Object, value: bool | None) -> Atom:
        builder = self.builder
        if value is None or not isinstance(subject, Number):
            return ir.constant(subject is value, ir.BOOL)
        same = builder.apply("equal", subject.atom, ir.constant(value, subject.atom.dtype))
        if subject.weak and subject.atom.dtype is ir.BOOL:
            return same
        if self._may_be_merged(subject):
            problem = f"this equals {value}, but may not be Python's own `bool`; match `bool(...)`"
            builder.require(builder.apply("logical_not", same), problem)
        return ir.FALSE

    def _may_be_merged(self, subject: Number) -> bool:
        """Tell whether a number may be one of Python's bools on some paths, despite its type."""
        op = self.builder.operation(subject.atom)
        if isinstance(op, ir.Apply):
            return op.primitive in _CHOOSING
        is_element = isinstance(op, ir.Index) and not subject.weak
        return not (is_element or subject.atom in self.builder.parameters)

    # Containers and instances. Each gives a test, and the parts to match where that holds.

    def _sequence(
        self, patterns: Sequence[ast.pattern], subject: Object
    ) -> tuple[Atom, list[_Part]]:
        state, count = self.state, len(patterns)
        if not state.type_of(subject).__flags__ & _SEQUENCE:  # an array and a string are none
            return ir.FALSE, []
        content = containers.iterated(state, subject)
        if (length := containers.length(state, content)) in state.inputs:
            state.fix_sources(length)  # the other cases may make no sense for such items
        stars = (at for at, each in enumerate(patterns) if isinstance(each, ast.MatchStar))
        star = next(stars, count)

        def item(at: int) -> Object:
            if at != star:
                return containers.get(state, content, at if at < star else at - count)
            rest = containers.get(state, content, slice(at, at + 1 - count or None))
            return containers.as_list(state, containers.iterated(state, rest))

        relation, least = ("greater_equal", count - 1) if star < count else ("equal", count)
        test = self.builder.apply(relation, length, ir.constant(least))
        used = ((at, each) for at, each in enumerate(patterns) if not _is_wildcard(each))
        return test, [(each, partial(item, at)) for at, each in used]

    def _mapping(
        self, pattern: ast.MatchMapping, subject: Object, frame: Frame
    ) -> tuple[Atom, list[_Part]]:
        state = self.state
        if not state.type_of(subject).__flags__ & _MAPPING:
            return ir.FALSE, []
        if not isinstance(subject, DictBox):
            kind = state.type_of(subject).__name__
            state.fail(f"a `{kind}` has its own way to look up keys; match a plain `dict`")
        entries, keys = self.store.entries(subject), list[Object]()
        if len(entries) < len(pattern.keys):
            return ir.FALSE, []
        for key in [containers.key_of(state, self.evaluate(it, frame)) for it in pattern.keys]:
            if key in keys:
                state.dead_end(f"this pattern has the key {key!r} twice", ValueError)
            if key not in entries:
                return ir.FALSE, []
            keys.append(key)
        pairs = zip(pattern.patterns, keys, strict=True)
        parts: list[_Part] = [(each, partial(entries.__getitem__, key)) for each, key in pairs]
        if pattern.rest:
            rest = {key: value for key, value in entries.items() if key not in keys}
            name = ast.copy_location(ast.MatchAs(None, pattern.rest), pattern)
            parts.append((name, partial(state.new_dict, rest)))
        return ir.TRUE, parts

    def _instance(
        self, pattern: ast.MatchClass, subject: Object, frame: Frame
    ) -> tuple[Atom, list[_Part]]:
        state, kind = self.state, self.evaluate(pattern.cls, frame)
        if not isinstance(kind, type):
            state.dead_end(f"a class pattern needs a class, not {state.describe(kind)}", TypeError)
        if not state.call(isinstance, subject, kind):
            return ir.FALSE, []
        listed = state.call(getattr, kind, "__match_args__", None) if pattern.patterns else ()
        if listed is None:  # None stands for the subject itself, as in `float(x)`
            listed = (None,) * bool(kind.__flags__ & _MATCHES_SELF)
        if type(listed) is not tuple:
            state.dead_end(f"`{kind.__name__}.__match_args__` must be a tuple", TypeError)
        if len(pattern.patterns) > len(listed):
            most = counted(len(listed), "pattern")
            state.dead_end(f"`{kind.__name__}` takes at most {most} by position", TypeError)
        names, values = [*listed[: len(pattern.patterns)], *pattern.kwd_attrs], list[Object]()
        for at, name in enumerate(names):
            if name in names[:at]:
                state.dead_end(f"this pattern has the attribute `{name}` twice", TypeError)
            values.append(state.call(getattr, subject, name, MISSING) if name else subject)
            if values[-1] is MISSING:
                return ir.FALSE, []
        patterns = enumerate((*pattern.patterns, *pattern.kwd_patterns))
        return ir.TRUE, [(each, partial(values.__getitem__, at)) for at, each in patterns]


def _either(sides: Sequence[Callable[[], None]], holds: bool) -> None:
    sides[holds]()


def _is_wildcard(pattern: ast.pattern) -> bool:
    is_name = isinstance(pattern, ast.MatchAs | ast.MatchStar)
    return is_name and not (_binds(pattern) or getattr(pattern, "pattern", None))


def _binds(pattern: ast.pattern) -> bool:
    return any(getattr(it, "name", None) or getattr(it, "rest", None) for it in ast.walk(pattern))
