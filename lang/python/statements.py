"""Statements.

`return`, `break` and `continue` set a flag, and whatever follows runs only if no flag is set. If
one side of an `if` always leaves, what follows moves into the other, and the flags cost nothing.
"""

from __future__ import annotations

import ast
import importlib
from collections.abc import Callable, Sequence
from functools import partial

from chad.lang import ir, limits
from chad.lang.errors import CompileError
from chad.lang.ir import Atom
from chad.lang.python import attributes, containers, indexing, lists, loops, operators
from chad.lang.python.branches import AT_EACH_STEP, branch, choose
from chad.lang.python.expressions import Expressions
from chad.lang.python.objects import UNBOUND, Array, Box, Cell, Number, Object, Rows, number
from chad.lang.python.run import special_method, spelled
from chad.lang.python.scopes import Frame, own_nodes

_ADVICE = {
    ast.Try: "`try` is not supported; test for the case with `if`",
    ast.TryStar: "`try` is not supported; test for the case with `if`",
    ast.With: "`with` is not supported; put it around the call instead",
    ast.ClassDef: "a class cannot be defined here; define it outside the function",
    ast.Global: "`global` is not supported; return the new value instead",
    ast.Match: "`match` is not supported; use `if` and `elif`",
}
_LEAVING = (ast.Return, ast.Break, ast.Continue, ast.Raise)


def _always_leaves(body: Sequence[ast.stmt]) -> bool:
    if body and isinstance(last := body[-1], ast.If):
        return _always_leaves(last.body) and _always_leaves(last.orelse)
    return bool(body) and isinstance(body[-1], _LEAVING)


def _may_stop(body: Sequence[ast.AST], own: bool = True) -> bool:
    """Whether it has a `return`, or a `break` of the loop that it is the body of."""
    for node in body:
        if isinstance(node, ast.Return) or (own and isinstance(node, ast.Break)):
            return True
        if isinstance(node, ast.If) and _may_stop([*node.body, *node.orelse], own):
            return True
        if isinstance(node, ast.For | ast.While) and (
            _may_stop(node.body, False) or _may_stop(node.orelse, own)
        ):
            return True
    return False


class Statements(Expressions):
    def _goes_on(self, flags: Sequence[Cell]) -> Atom:
        left = self.builder.fold(
            "logical_or", [ir.FALSE, *(self.builder.decide(each.content) for each in flags)]
        )
        return self.builder.decide(self.builder.apply("logical_not", left))

    def block(self, body: Sequence[ast.stmt], frame: Frame) -> None:
        for position, node in enumerate(body):
            if (goes_on := self._goes_on(frame.exits)) is not ir.TRUE:
                self._unless_left(goes_on, frame.exits, partial(self.block, body[position:], frame))
                return
            self.locate(node, frame)
            if isinstance(node, ast.If) and _always_leaves(node.body) != _always_leaves(
                node.orelse
            ):
                self._if(node, frame, body[position + 1 :])
                return
            self._statement(node, frame)

    def _unless_left(
        self, goes_on: Atom, flags: Sequence[Cell], rest: Callable[[], object]
    ) -> None:
        def side(holds: bool) -> None:
            if holds:
                for flag in flags:
                    self.store.put(flag, ir.FALSE)
                rest()

        branch(self, goes_on, side)

    def _if(self, node: ast.If, frame: Frame, rest: Sequence[ast.stmt] = ()) -> None:
        sides = [own if _always_leaves(own) else [*own, *rest] for own in (node.orelse, node.body)]
        branch(self, self.test(node.test, frame), lambda holds: self.block(sides[holds], frame))

    def _statement(self, node: ast.stmt, frame: Frame) -> None:
        match node:
            case ast.Assign(
                targets=[target], value=ast.BinOp(op=ast.Add() | ast.Sub()) as value
            ) if self._adds_to_itself(target, value, frame):
                pass
            case ast.Assign():
                found = self.evaluate(node.value, frame)
                for target in node.targets:
                    self.assign(target, found, frame)
            case ast.AnnAssign():
                if node.value:
                    self.assign(node.target, self.evaluate(node.value, frame), frame)
            case ast.AugAssign():
                self._augment(node.target, node.op, node.value, frame, in_place=True)
            case ast.Expr():
                self.evaluate(node.value, frame)
            case ast.If():
                self._if(node, frame)
            case ast.For() | ast.While():
                self._loop(node, frame)
            case ast.Return():
                self.store.overwrite(frame.result, node.value and self.evaluate(node.value, frame))
                self.store.put(frame.exits[0], ir.TRUE)
            case ast.Break() | ast.Continue():
                self.store.put(frame.exits[-2 if isinstance(node, ast.Break) else -1], ir.TRUE)
            case ast.Assert():
                said = (
                    node.msg.value
                    if isinstance(node.msg, ast.Constant)
                    else f"assert {ast.unparse(node.test)}"
                )
                self.builder.require(self.test(node.test, frame), str(said))
            case ast.Raise():
                ours = frame.is_ours and isinstance(node.exc, ast.Call) and node.exc.args[0]
                self.dead_end(str(ast.literal_eval(ours)) if ours else ast.unparse(node))
            case ast.FunctionDef():
                function: Object = self.closure(node, frame)
                for decorator in reversed(node.decorator_list):
                    function = self.call(self.evaluate(decorator, frame), function)
                self.assign(ast.Name(node.name), function, frame)
            case ast.Import() | ast.ImportFrom(level=0):
                self._import(node, frame)
            case ast.Delete() if all(isinstance(each, ast.Name) for each in node.targets):
                for target in node.targets:
                    self.assign(target, UNBOUND, frame)
            case ast.Delete(targets=[ast.Subscript() as item]):
                owner = self.evaluate(item.value, frame)
                containers.delete(self, owner, self.evaluate(item.slice, frame))
            case ast.Pass() | ast.Nonlocal():
                pass
            case _:
                self.fail(_ADVICE.get(type(node), "this kind of statement is not supported"))

    def _import(self, node: ast.Import | ast.ImportFrom, frame: Frame) -> None:
        for each in node.names:
            try:
                module = importlib.import_module(getattr(node, "module", None) or each.name)
            except ImportError as error:
                self.dead_end(str(error))
            name = each.asname or each.name.partition(".")[0]
            if isinstance(node, ast.ImportFrom):
                module = attributes.get(self, self.outside, module, each.name)
            elif not each.asname:
                module = importlib.import_module(name)
            self.assign(ast.Name(name), module, frame)

    # Assignment

    def _variable(self, name: str, frame: Frame) -> Cell:
        return frame.find(name) or self.fail(
            f"`{name}` belongs to the program outside; return the new value instead"
        )

    def assign(self, target: ast.expr, value: Object, frame: Frame) -> None:
        match target:
            case ast.Name():
                self.name(value, target.id)
                self.store.overwrite(self._variable(target.id, frame), value)
            case ast.Tuple() | ast.List():
                stars = [k for k, each in enumerate(target.elts) if isinstance(each, ast.Starred)]
                items = containers.unpacked(self, value, len(target.elts), (*stars, None)[0])
                for part, item in zip(target.elts, items, strict=True):
                    self.assign(part.value if isinstance(part, ast.Starred) else part, item, frame)
            case ast.Subscript():
                containers.put(
                    self,
                    self.evaluate(target.value, frame),
                    self.evaluate(target.slice, frame),
                    value,
                )
            case ast.Attribute():
                attributes.put(self, self.evaluate(target.value, frame), target.attr, value)

    def _adds_to_itself(self, target: ast.expr, value: ast.BinOp, frame: Frame) -> bool:
        """In a loop, `s = s + e` is as good as `s += e`, unless `s` is an array."""
        own = isinstance(target, ast.Name | ast.Subscript) and ast.unparse(target) == ast.unparse(
            value.left
        )
        calls = any(isinstance(each, ast.Call | ast.NamedExpr) for each in own_nodes([target]))
        if own and not calls and self.store.loops:
            self._augment(target, value.op, value.right, frame, in_place=False)
            return True
        return False

    def _augment(
        self, target: ast.expr, op: ast.operator, right: ast.expr, frame: Frame, in_place: bool
    ) -> None:
        adds = isinstance(op, ast.Add | ast.Sub) and bool(self.store.loops)

        def term(value: Object) -> Object:
            return operators.unary(self, ast.USub(), value) if isinstance(op, ast.Sub) else value

        def change_part(part: indexing.Place, whole: bool) -> None:
            before = part.view.cell.content
            value = self.evaluate(right, frame, adds)
            if part.view.cell.content is not before and (part.selection or not whole):
                self.fail("the right side changes the array on the left; use two statements")
            given = self.numeric(value, "this operator")
            if adds and given.atom.dtype is not ir.BOOL and indexing.can_add(self, part, given):
                indexing.add(self, part, self.numeric(term(self.wrap(given.atom, given.weak))))
                return
            changed = self.numeric(operators.binary(self, op, indexing.read(self, part), value))
            if whole and changed.atom.dtype.numpy.kind != self.dtype(part.view).numpy.kind:
                self.dead_end(
                    f"this array holds {self.dtype(part.view).numpy}, "
                    f"so it cannot take {changed.atom.dtype.numpy}; make it with floats"
                )
            indexing.write(self, part, changed)

        def changed(old: Object, value: Object = UNBOUND) -> Object:
            if in_place and isinstance(old, Array) and not old.lists:
                change_part(indexing.Place(old), whole=True)
                return old
            value = self.evaluate(right, frame, adds) if value is UNBOUND else value
            if in_place and (method := special_method(old, operators.method_name(op, "i"))):
                return self.call(method, old, value)
            if in_place and isinstance(old, Box) and old.kind is dict:
                self.fail("this operator cannot change a dict; use `.update`")
            if in_place and isinstance(old, Box) and old.kind is list and isinstance(op, ast.Add):
                lists.extend(self, old.cell, containers.iterated(self, value))
                return old
            if in_place and lists.is_list(old):
                self.fail("this operator cannot change a list; make it an `np.array`")
            return operators.binary(self, op, old, value)

        if isinstance(target, ast.Subscript):
            owner, key = self.evaluate(target.value, frame), self.evaluate(target.slice, frame)
            if array := containers.array_under(self, owner, key):
                part = indexing.place(self, array, key)
                change_part(part, whole=in_place and bool(part.shape))
                containers.forget_last(self, owner)
            elif (new := changed(old := containers.get(self, owner, key))) is not old:
                containers.put(self, owner, key, new)
            return
        value = UNBOUND
        if isinstance(target, ast.Name) and adds:
            cell = self._variable(target.id, frame)
            if operators.is_total(before := self.store.peek(cell)):
                value = self.evaluate(right, frame, summed=True)
                if self.store.peek(cell) is not before:
                    self.fail(
                        f"`{target.id}` changes while its own `+=` is computed; use two statements"
                    )
                if isinstance(value, Number | int | float) and self.add_to(cell, term(value)):
                    return
        if (new := changed(old := self.evaluate(target, frame), value)) is not old:
            self.assign(target, new, frame)

    # Loops

    def each_item(
        self,
        node: ast.AST,
        target: ast.expr,
        items: Object,
        frame: Frame,
        body: Callable[[], object],
    ) -> None:
        self._over(node, target, items, frame, body, [])

    def _over(
        self,
        node: ast.AST,
        target: ast.expr,
        items: Object,
        frame: Frame,
        body: Callable[[], object],
        stops: list[Cell],
    ) -> None:
        source, key = containers.source(self, items), self._key(node, frame)
        with self.store.watching() as watched:
            content = source.items()
        pending = list(content) if isinstance(content, tuple) else []

        def step(item: Object) -> None:
            before = {each: each.content for each in watched}
            self.assign(target, item, frame)
            body()
            if all(each.content is held for each, held in before.items()):
                return
            self.locate(target, frame)
            now = source.items() if source.repeatable and pending else None
            if not (isinstance(now, tuple) and len(now) == len(pending)):
                self.fail("this loop changes what it runs over; loop over a `list(...)` of it")

        if isinstance(content, Rows):
            self._over_rows(key, content, step, stops, getattr(target, "id", ""))
            return
        held = {each: each.content for each in watched}

        def advance(position: int) -> None:
            if any(each.content is not before for each, before in held.items()):
                held.update({each: each.content for each in watched})
                pending[:] = containers.unrolled(self, source.items(), "the length of this loop")
            step(pending[position])

        for position in range(len(pending)):
            self._unless_left(self._goes_on(stops), stops, partial(advance, position))

    def _over_rows(
        self, key: object, rows: Rows, step: Callable[[Object], None], stops: list[Cell], name: str
    ) -> None:
        """As a loop if it can be, else as a first step and a loop, else step by step."""
        builder, length = self.builder, rows.length
        fixed = isinstance(length, ir.Const)
        if length in (ir.ZERO, ir.ONE) or (fixed and (key, "unrolled") in self.choices):
            for item in containers.unrolled(self, rows, "the length of this loop"):
                self._count_written_out()
                self._unless_left(self._goes_on(stops), stops, partial(step, item))
            return
        peels = not self.follows_an_index(length)
        try:
            if peels and (key, "peeled") in self.choices:
                problem = "this loop takes no step, but its first makes a number an array"
                builder.require(
                    builder.apply("greater", length, ir.ZERO), f"{problem}; start from `np.zeros`"
                )
                step(rows.item(ir.ZERO))
                rest = Rows(
                    builder.apply("subtract", length, ir.ONE),
                    lambda index: rows.item(builder.apply("add", index, ir.ONE)),
                )
                self._unless_left(
                    self._goes_on(stops), stops, partial(self._rolled, key, rest, step, stops, name)
                )
            else:
                self._rolled(key, rows, step, stops, name)
        except limits.LimitError:
            raise
        except CompileError as error:
            if peels and AT_EACH_STEP in error.message and (key, "peeled") not in self.choices:
                self.store.choose((key, "peeled"))  # as for `total = 0`, and then arrays
            # With its index known, the body may index a tuple, or change a size.
            self.freeze_sources(length)
            if isinstance(length, ir.Const) and length.value <= limits.UNROLLED:
                self.store.choose((key, "unrolled"))
            raise

    def _count_written_out(self) -> None:
        self.written_out += 1
        if self.written_out > 2 * limits.UNROLLED:
            self.fail(
                "a list or an array changes size in this loop, or a tuple is indexed by it,"
                " and it is too long to write out; fill an array that is made beforehand"
            )

    def _key(self, node: ast.AST, frame: Frame) -> object:
        return node, self.calls

    def _rolled(
        self,
        key: object,
        content: Rows,
        step: Callable[[Object], None],
        stops: list[Cell],
        name: str,
    ) -> None:
        builder = self.builder

        def visit(index: Atom) -> None:
            if self.could_be_known(content.length):
                self.counters.add(index)
            step(content.item(index))

        if not stops:
            loops.repeat(
                self,
                key,
                content.length,
                visit,
                spelled(name) if name.strip("_") else "",
            )
            return
        counter = Cell(0, "step")

        def more() -> Atom:
            return builder.apply("less", self.integer(counter.content, ""), content.length)

        def advance() -> None:
            index = self.integer(self.store.read(counter), "")
            if isinstance(index, ir.Var):
                builder.ranges.declare_size(index)
            self.store.overwrite(counter, number(builder.apply("add", index, ir.ONE)))
            step(content.item(index) if isinstance(index, ir.Var) else content.item(ir.Var(ir.I64)))

        self._while(key, more(), more, advance, stops)

    def _while(
        self,
        key: object,
        first: Atom,
        test: Callable[[], Atom],
        body: Callable[[], object],
        stops: list[Cell],
    ) -> None:
        if first is ir.FALSE:
            return
        running = Cell(first)

        def step(_: Atom) -> None:
            for flag in stops:  # a step begins only if none is set
                self.store.overwrite(flag, ir.FALSE)
            body()
            self.store.put(
                running,
                choose(self, self._goes_on(stops), lambda holds: test() if holds else ir.FALSE),
            )

        self.choices.update((key, each.key) for each in stops)
        loops.repeat(self, key, running, step)

    def _while_node(
        self, key: object, test: Callable[[], Atom], body: Callable[[], object], stops: list[Cell]
    ) -> None:
        """If it cannot stay a loop, it is written out for as long as its condition is known."""
        first, written = test(), (key, "unrolled") in self.choices
        while written and first is ir.TRUE:
            self._count_written_out()
            body()
            if (goes_on := self._goes_on(stops)) is not ir.TRUE:
                self._unless_left(
                    goes_on, stops, lambda: self._while(key, test(), test, body, stops)
                )
                return
            first = test()
        try:
            self._while(key, first, test, body, stops)
        except limits.LimitError:
            raise
        except CompileError:
            if not written:
                self.freeze_sources(first)
                if first is ir.TRUE:
                    self.store.choose((key, "unrolled"))
            raise

    def _loop(self, node: ast.For | ast.While, frame: Frame) -> None:
        left = Cell(ir.FALSE, "left")
        stops = [frame.exits[0], left] if _may_stop(node.body) else []

        def body() -> None:
            frame.exits += [left, Cell(ir.FALSE)]
            try:
                self.block(node.body, frame)
            finally:
                del frame.exits[-2:]

        if isinstance(node, ast.For):
            items = self.evaluate(node.iter, frame)
            self.locate(node, frame)
            self._over(node, node.target, items, frame, body, stops)
        else:
            self._while_node(
                self._key(node, frame), partial(self.test, node.test, frame), body, stops
            )
        if node.orelse:
            self._unless_left(self._goes_on(stops), stops, partial(self.block, node.orelse, frame))
