"""Read expressions, apart from calls and comprehensions."""

from __future__ import annotations

import ast
import builtins
import operator
from collections.abc import Callable, Sequence
from functools import partial
from types import FunctionType
from typing import Any

from chad.lang import ir, limits
from chad.lang.errors import suggestion
from chad.lang.python.capture.source import FunctionNode
from chad.lang.python.library.python.builtins import text
from chad.lang.python.reader.part import Part
from chad.lang.python.values import (
    attributes,
    containers,
    doubts,
    indexing,
    lists,
    lookups,
    operators,
    result_types,
)
from chad.lang.python.values.branches import choose, present
from chad.lang.python.values.classes import MISSING
from chad.lang.python.values.decisions import StackList
from chad.lang.python.values.lookups import Lookup
from chad.lang.python.values.objects import (
    Array,
    Box,
    Conditional,
    Items,
    ListBox,
    Object,
    number,
)
from chad.lang.python.values.scopes import Closure, Frame

_CONVERSIONS = {ord("s"): str, ord("r"): repr, ord("a"): ascii}


class Expressions(Part):
    def evaluate(self, node: ast.expr, frame: Frame, summed: bool = False) -> Object:
        """Return the value of an expression. `summed` says that it is a term of a sum."""
        outer = self.builder.location
        self.locate(node, frame)
        self.state.count_expression()
        self.reader.growth.count(node, len(self.builder.definitions), self.builder.location)
        value = self.state.host.writes.resolved(self._evaluate(node, frame, summed))
        if isinstance(value, Array) and len(value.shape) > limits.AXES:
            raise limits.too_many_axes(self.builder.location)
        self.builder.location = outer
        return value

    def _evaluate(self, node: ast.expr, frame: Frame, summed: bool) -> Object:
        match node:
            case ast.Name():
                return self.settled(self.look_up(node.id, frame), node.id)
            case ast.Constant():
                return node.value
            case ast.BinOp():
                return self._chain(node, frame, summed)
            case ast.UnaryOp(op=ast.Not()):
                return number(self.builder.apply("logical_not", self.test(node.operand, frame)))
            case ast.UnaryOp():
                return operators.unary(
                    self.state, node.op, self.evaluate(node.operand, frame, summed)
                )
            case ast.Subscript():
                return self._item(node, frame)
            case ast.Call():
                return self.reader.calls.call_node(node, frame)
            case ast.Attribute():
                owner = self.evaluate(node.value, frame)
                if node.attr == "dtype" and not frame.is_model:
                    doubts.rule_out(self.state, doubts.of(owner))
                if lists.is_number(owner) and not frame.is_model:
                    attributes.require_on_number(self.state, owner, node.attr)
                if self.state.tensor_class and isinstance(owner, Array) and not frame.is_model:
                    return attributes.beside_tensors(self.state, owner, node.attr)
                return self.settled(attributes.get(self.state, owner, node.attr), node.attr)
            case ast.Slice():
                ends = (node.lower, node.upper, node.step)
                return slice(*(each and self.evaluate(each, frame) for each in ends))
            case ast.Tuple():
                return tuple(self.spread(node.elts, frame))
            case ast.List():
                return self.list_display(tuple(self.spread(node.elts, frame)))
            case ast.Dict():
                return self._dict(node, frame)
            case ast.Compare():
                return self._compare(node, frame)
            case ast.BoolOp():
                return self._either(
                    node.values, isinstance(node.op, ast.And), partial(self.evaluate, frame=frame)
                )
            case ast.IfExp():
                sides = (node.orelse, node.body)
                return choose(
                    self.state,
                    self.test(node.test, frame),
                    lambda holds: self.evaluate(sides[holds], frame, summed),
                )
            case ast.Lambda():
                return self.closure(node, frame)
            case ast.NamedExpr():
                self.reader.assignments.assign(
                    node.target, value := self.evaluate(node.value, frame), frame
                )
                return value
            case ast.ListComp():
                return self.reader.comprehensions.new_list_of(node, frame)
            case ast.GeneratorExp():
                return self.reader.comprehensions.new_generator(node, frame)
            case ast.DictComp():
                return self.reader.comprehensions.new_dict_of(node, frame)
            case ast.JoinedStr():
                return self._text(node, frame)
            case ast.Set():
                return self.state.call(set, tuple(self.spread(node.elts, frame)))
            case ast.SetComp():
                return self.state.call(set, self.reader.comprehensions.new_list_of(node, frame))
            case ast.Yield() | ast.YieldFrom():
                self.state.fail("the value of a `yield` cannot be used; make it a statement")
        self.state.fail("this kind of expression is not supported")

    def _item(self, node: ast.Subscript, frame: Frame) -> Object:
        owner, key = self.evaluate(node.value, frame), self.evaluate(node.slice, frame)
        read = partial(containers.get, self.state, owner, key)
        found = self.store.readable(self.state.host.or_else(read, operator.getitem, owner, key))
        found = self.settled(found, "this item")
        keys = key if type(key) is tuple else (key,)
        if isinstance(owner, Array) and not frame.is_model and any(it is ... for it in keys):
            if result_types.is_real(
                self.state, site := (node, self.state.call_chain)
            ) and lists.is_number(found):
                return indexing.place(self.state, owner, key).view
            return result_types.without_axes(self.state, site, found, owner)
        return found

    def _text(self, node: ast.expr, frame: Frame) -> Object:
        """Evaluate an f-string, or a part of one."""
        if isinstance(node, ast.JoinedStr):
            return text(_joined, self.state, *(self._text(each, frame) for each in node.values))
        if not isinstance(node, ast.FormattedValue):
            return self.evaluate(node, frame)
        value = self.evaluate(node.value, frame)
        if node.conversion in _CONVERSIONS:
            value = text(_CONVERSIONS[node.conversion], self.state, value)
        return text(
            format,
            self.state,
            value,
            self._text(node.format_spec, frame) if node.format_spec else "",
        )

    def settled(self, value: Object, name: str) -> Object:
        """Return a value that may be None on some paths. Follow this call if it is None."""
        if isinstance(value, Conditional) and not value.unbound and not self.store.loops:
            is_present = self.builder.decide(value.present)
            if not isinstance(is_present, ir.Const) and self.state.host.is_at_top:
                if (found := self.state.host.decided(is_present)) is not None:
                    return value.value if found else None
            if is_present is ir.FALSE:
                return None
        return present(self.state, value, name)

    def list_display(self, content: Items) -> ListBox:
        """Return a new list, which is stored as an array if `StackList` was decided for it."""
        if (
            isinstance(content, tuple)
            and content
            and StackList(self.builder.location) in self.state.decisions
        ):
            content = lists.Table.of(self.state, content).rows(self.state)
        return self.state.new_list(content)

    def look_up(self, name: str, frame: Frame) -> Object:
        """Return the value of a local variable, a closure's variable, a global or a built-in."""
        if cell := frame.find(name):
            return self.store.read(cell)
        home: FunctionType = frame.home
        if frame.is_model:
            return home.__globals__.get(name, getattr(builtins, name, None))
        *place, get = self.place_of(name, home)
        if (value := self.state.host.writes.assigned(*place)) is MISSING:
            value = self.state.outside.read(name, get)
        if value is MISSING and place[0] is home.__globals__:
            value = self.state.outside.fixed(name, getattr, builtins, name, MISSING)
        if value is MISSING:
            self.state.dead_end(
                f"`{name}` is not defined{suggestion(name, [*frame.variables, *home.__globals__])}",
                NameError,
            )
        return value

    def place_of(self, name: str, home: FunctionType) -> tuple[Any, Any, Lookup]:
        """Return the owner and the name of an outside variable, and its look-up."""
        if name not in home.__code__.co_freevars:
            return home.__globals__, name, Lookup(lookups.entry, home.__globals__, name, MISSING)
        if self.state.host.holds(home):
            held = self.state.outside.read(name, Lookup(lookups.cell_of, home, name))
        else:
            self.state.host.imports.note_constant(held := lookups.cell_of(home, name))
        return held, "cell_contents", Lookup(lookups.contents, held, MISSING)

    def spread(self, nodes: Sequence[ast.expr], frame: Frame, summed: bool = False) -> list[Object]:
        """Evaluate a list of expressions, in which some may have a `*`."""
        found: list[Object] = []
        for node in nodes:
            if isinstance(node, ast.Starred):
                items = containers.iterated(self.state, self.evaluate(node.value, frame))
                found += containers.unrolled(self.state, items, "the number of items after `*`")
            else:
                found.append(self.evaluate(node, frame, summed))
        return found

    def _dict(self, node: ast.Dict, frame: Frame) -> Box:
        found = {}
        for key, value in zip(node.keys, node.values, strict=True):
            if key is None:
                found.update(containers.entries_of(self.state, self.evaluate(value, frame)))
            else:
                label = containers.key_of(self.state, self.evaluate(key, frame))
                found[label] = self.evaluate(value, frame)
        return self.state.new_dict(found)

    def closure(self, node: FunctionNode, frame: Frame) -> Closure:
        given, positional = node.args, [*node.args.posonlyargs, *node.args.args]
        pairs = [
            *zip(positional[len(positional) - len(given.defaults) :], given.defaults, strict=True),
            *zip(given.kwonlyargs, given.kw_defaults, strict=True),
        ]
        defaults = {each.arg: self.evaluate(value, frame) for each, value in pairs if value}
        return Closure(node, frame.home, frame.file, frame, defaults)

    # Operators

    def _chain(self, node: ast.BinOp, frame: Frame, summed: bool) -> Object:
        """Evaluate a chain of operators in a loop, since a long sum would overflow the stack."""
        links: list[tuple[ast.BinOp, bool]] = []
        first: ast.expr = node
        while isinstance(first, ast.BinOp):
            summed = summed and isinstance(first.op, ast.Mult)
            links.append((first, summed))
            first = first.left
        value = self.evaluate(first, frame, summed)
        for link, in_sum in reversed(links):
            right = self.evaluate(link.right, frame, in_sum)
            self.locate(link, frame)
            value = operators.binary(self.state, link.op, value, right, in_sum)
            if isinstance(value, ListBox) and isinstance(content := value.cell.content, tuple):
                value = self.list_display(content)
        return value

    def test(self, node: ast.expr, frame: Frame) -> ir.Atom:
        """Evaluate a condition, and return its truth as an atom."""
        if isinstance(node, ast.BoolOp):
            goes_on = isinstance(node.op, ast.And)
            return self.state.truth(
                self._either(node.values, goes_on, lambda each: number(self.test(each, frame)))
            )
        value = self.evaluate(node, frame)
        self.locate(node, frame)
        return self.state.truth(value)

    def _either(
        self, nodes: Sequence[ast.expr], goes_on: bool, value_of: Callable[[ast.expr], Object]
    ) -> Object:
        """Evaluate `and` if `goes_on` is true, and else `or`. Later operands are conditional."""
        first = value_of(nodes[0])
        if len(nodes) == 1:
            return first
        return choose(
            self.state,
            self.state.truth(first),
            lambda holds: self._either(nodes[1:], goes_on, value_of) if holds == goes_on else first,
        )

    def _compare(self, node: ast.Compare, frame: Frame) -> Object:
        if isinstance(node.left, ast.Name) and isinstance(node.ops[0], ast.Is | ast.IsNot):
            left = self.look_up(node.left.id, frame)
            if (
                isinstance(left, Conditional)
                and not left.unbound
                and self.evaluate(node.comparators[0], frame) is None
            ):
                absent = self.builder.apply("logical_not", left.present)
                return number(absent if isinstance(node.ops[0], ast.Is) else left.present)

        def from_link(position: int, left: Object) -> Object:
            other = node.comparators[position]
            if isinstance(other, ast.Set) and isinstance(node.ops[position], ast.In | ast.NotIn):
                right: Object = tuple(self.spread(other.elts, frame))
            else:
                right = self.evaluate(other, frame)
            found = operators.compare(self.state, node.ops[position], left, right)
            if position + 1 == len(node.ops):
                return found
            return choose(
                self.state,
                self.state.truth(found),
                lambda holds: from_link(position + 1, right) if holds else False,
            )

        return from_link(0, self.evaluate(node.left, frame))


def _joined(*parts: str) -> str:
    return "".join(parts)
