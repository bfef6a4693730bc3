"""Read statements, apart from assignments and loops.

`return`, `break` and `continue` set a flag, and whatever follows runs only if no flag is set. If
one side of an `if` always leaves, what follows moves into the other, and the flags cost nothing.
"""

from __future__ import annotations

import ast
import sys
from collections.abc import Callable, Sequence
from functools import partial
from importlib.util import resolve_name

from chad.lang import ir
from chad.lang.ir import Atom
from chad.lang.python.reader.part import Part
from chad.lang.python.reader.patterns import Patterns
from chad.lang.python.values import attributes, containers, instance_attributes, lookups
from chad.lang.python.values.branches import branch
from chad.lang.python.values.lookups import Lookup
from chad.lang.python.values.objects import UNBOUND, Cell, Object, as_atom
from chad.lang.python.values.scopes import Frame

_ADVICE = {
    ast.TryStar: "`except*` is not supported; use `except`",
    ast.ClassDef: "a class cannot be defined here; define it outside the function",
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
            case ast.Expr(value=ast.Yield() | ast.YieldFrom() as value):
                self.reader.generators.yielded(value, frame)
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
                self.reader.exceptions.raise_node(node, frame)
            case ast.Try():
                self.reader.exceptions.try_node(node, frame)
            case ast.With():
                self.reader.managers.with_node(node, frame)
            case ast.FunctionDef():
                function: Object = self.reader.expressions.closure(node, frame)
                for decorator in reversed(node.decorator_list):
                    function = self.state.call(self.evaluate(decorator, frame), function)
                self.reader.assignments.assign(ast.Name(node.name), function, frame)
            case ast.Import() | ast.ImportFrom():
                self._import(node, frame)
            case ast.Delete():
                for target in node.targets:
                    self._delete(target, frame)
            case ast.Pass() | ast.Nonlocal() | ast.Global():
                pass
            case _:
                self.state.fail(_ADVICE.get(type(node), "this kind of statement is not supported"))

    def _delete(self, target: ast.expr, frame: Frame) -> None:
        match target:
            case ast.Subscript():
                owner = self.evaluate(target.value, frame)
                containers.delete(self.state, owner, self.evaluate(target.slice, frame))
            case ast.Attribute():
                instance_attributes.delete(
                    self.state, self.evaluate(target.value, frame), target.attr
                )
            case ast.Tuple() | ast.List():
                for each in target.elts:
                    self._delete(each, frame)
            case ast.Name() if frame.find(target.id):
                self.reader.assignments.assign(target, UNBOUND, frame)
            case _:
                self.state.fail("only a local variable can be deleted here")

    def _import(self, node: ast.Import | ast.ImportFrom, frame: Frame) -> None:
        for each in node.names:
            name = each.asname or each.name.partition(".")[0]
            if isinstance(node, ast.ImportFrom):
                package = frame.home.__globals__.get("__package__")
                home = resolve_name("." * node.level + (node.module or ""), package)
                found = self._imported(home)
                if attributes.has(self.state, found, each.name):
                    found = attributes.get(self.state, found, each.name)
                else:
                    found = self._imported(f"{home}.{each.name}")
            else:
                found = self._imported(each.name)
                found = found if each.asname else self._imported(name)
            self.reader.assignments.assign(ast.Name(name), found, frame)

    def _imported(self, name: str) -> Object:
        module = self.state.outside.guarded(name, Lookup(lookups.imported, name), is_fixed=True)
        if isinstance(module, str):
            self.state.dead_end(module, ModuleNotFoundError)
        return module
