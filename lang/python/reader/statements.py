"""Read statements, apart from assignments and loops.

`return`, `break` and `continue` set a flag, and whatever follows runs only if no flag is set. If
one side of an `if` always leaves, what follows moves into the other, and the flags cost nothing.
"""

from __future__ import annotations

import ast
import sys
from collections.abc import Callable, Sequence
from functools import partial

from chad.lang import ir
from chad.lang.ir import Atom
from chad.lang.python.reader.part import Part
from chad.lang.python.reader.patterns import Patterns
from chad.lang.python.values import attributes, containers, lookups
from chad.lang.python.values.branches import branch
from chad.lang.python.values.lookups import Lookup
from chad.lang.python.values.objects import UNBOUND, Cell, Object, as_atom
from chad.lang.python.values.scopes import Frame

_ADVICE = {
    ast.Try: "`try` is not supported; test for the case with `if`",
    ast.TryStar: "`try` is not supported; test for the case with `if`",
    ast.With: "`with` is not supported; put it around the call instead",
    ast.ClassDef: "a class cannot be defined here; define it outside the function",
    ast.Global: "`global` is not supported; return the new value instead",
}
_LEAVING = (ast.Return, ast.Break, ast.Continue, ast.Raise)


def _always_leaves(body: Sequence[ast.stmt]) -> bool:
    if body and isinstance(last := body[-1], ast.If):
        return _always_leaves(last.body) and _always_leaves(last.orelse)
    return bool(body) and isinstance(body[-1], _LEAVING)


class Statements(Part):
    def goes_on(self, flags: Sequence[Cell]) -> Atom:
        """Return the condition that none of these flags is set."""
        if all(each.content is ir.FALSE for each in flags):
            return ir.TRUE
        left = self.builder.fold(
            "logical_or",
            [ir.FALSE, *(self.builder.decide(as_atom(each.content)) for each in flags)],
        )
        return self.builder.decide(self.builder.apply("logical_not", left))

    def block(self, body: Sequence[ast.stmt], frame: Frame) -> None:
        for position, node in enumerate(body):
            if self.goes_on(frame.exits) is not ir.TRUE:
                self.unless_left(frame.exits, partial(self.block, body[position:], frame))
                return
            self.locate(node, frame)
            if isinstance(node, ast.If) and _always_leaves(node.body) != _always_leaves(
                node.orelse
            ):
                self._if(node, frame, body[position + 1 :])
                return
            self._statement(node, frame)

    def unless_left(self, flags: Sequence[Cell], rest: Callable[[], object]) -> None:
        """Run `rest` on the paths where none of these flags is set."""

        def side(holds: bool) -> None:
            if holds:
                for flag in flags:
                    self.store.put(flag, ir.FALSE)
                rest()

        branch(self.state, self.goes_on(flags), side)

    def _if(self, node: ast.If, frame: Frame, rest: Sequence[ast.stmt] = ()) -> None:
        sides = [own if _always_leaves(own) else [*own, *rest] for own in (node.orelse, node.body)]
        branch(
            self.state,
            self.reader.expressions.test(node.test, frame),
            lambda holds: self.block(sides[holds], frame),
        )

    def _statement(self, node: ast.stmt, frame: Frame) -> None:
        match node:
            case ast.Assign(
                targets=[target], value=ast.BinOp(op=ast.Add() | ast.Sub()) as value
            ) if self.reader.assignments.adds_to_itself(target, value, frame):
                pass
            case ast.Assign(targets=[target]):
                found = self.reader.assignments.moved(node.value, target, frame)
                self.reader.assignments.assign(target, found, frame)
            case ast.Assign():
                found = self.evaluate(node.value, frame)
                for target in node.targets:
                    self.reader.assignments.assign(target, found, frame)
            case ast.AnnAssign():
                if node.value:
                    self.reader.assignments.assign(
                        node.target, self.evaluate(node.value, frame), frame
                    )
            case ast.AugAssign():
                self.reader.assignments.augment(
                    node.target, node.op, node.value, frame, in_place=True
                )
            case ast.Expr():
                self.evaluate(node.value, frame)
            case ast.If():
                self._if(node, frame)
            case ast.Match():
                Patterns(self.reader).statement(node, frame)
            case ast.For() | ast.While():
                self.reader.iteration.loop_node(node, frame)
            case ast.Return():
                self.store.overwrite(frame.result, node.value and self.evaluate(node.value, frame))
                self.store.put(frame.exits[0], ir.TRUE)
            case ast.Break() | ast.Continue():
                self.store.put(frame.exits[-2 if isinstance(node, ast.Break) else -1], ir.TRUE)
            case ast.Assert() if sys.flags.optimize and not frame.is_model:
                pass
            case ast.Assert():
                said = (
                    node.msg.value
                    if isinstance(node.msg, ast.Constant)
                    else f"assert {ast.unparse(node.test)}"
                )
                raises = None if frame.is_model else AssertionError
                self.builder.require(
                    self.reader.expressions.test(node.test, frame), str(said), raises=raises
                )
            case ast.Raise():
                self._raise(node, frame)
            case ast.FunctionDef():
                function: Object = self.reader.expressions.closure(node, frame)
                for decorator in reversed(node.decorator_list):
                    function = self.state.call(self.evaluate(decorator, frame), function)
                self.reader.assignments.assign(ast.Name(node.name), function, frame)
            case ast.Import() | ast.ImportFrom(level=0):
                self._import(node, frame)
            case ast.Delete() if all(isinstance(each, ast.Name) for each in node.targets):
                for target in node.targets:
                    self.reader.assignments.assign(target, UNBOUND, frame)
            case ast.Delete(targets=[ast.Subscript() as item]):
                owner = self.evaluate(item.value, frame)
                containers.delete(self.state, owner, self.evaluate(item.slice, frame))
            case ast.Pass() | ast.Nonlocal():
                pass
            case _:
                self.state.fail(_ADVICE.get(type(node), "this kind of statement is not supported"))

    def _raise(self, node: ast.Raise, frame: Frame) -> None:
        """Read a `raise`. Its arguments are not evaluated, so the message shows the statement."""
        message, named = ast.unparse(node), node.exc
        if isinstance(named, ast.Call):
            if frame.is_model:
                message = str(self.evaluate(named.args[0], frame))
            named = named.func
        kind = self.evaluate(named, frame) if isinstance(named, ast.Name | ast.Attribute) else None
        kind = kind if isinstance(kind, type) else type(kind)
        self.state.dead_end(message, kind if issubclass(kind, Exception) else None)

    def _import(self, node: ast.Import | ast.ImportFrom, frame: Frame) -> None:
        for each in node.names:
            module = self._imported(getattr(node, "module", None) or each.name)
            name = each.asname or each.name.partition(".")[0]
            if isinstance(node, ast.ImportFrom):
                module = attributes.get(self.state, module, each.name)
            elif not each.asname:
                module = self._imported(name)
            self.reader.assignments.assign(ast.Name(name), module, frame)

    def _imported(self, name: str) -> Object:
        module = self.state.outside.guarded(name, Lookup(lookups.imported, name), is_fixed=True)
        if isinstance(module, str):
            self.state.dead_end(module, ImportError)
        return module
