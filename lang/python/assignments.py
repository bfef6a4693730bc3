"""Assignment. In a loop, `+=` leaves its target unread if it can, so the loop can be parallel."""

from __future__ import annotations

import ast
from typing import cast

from chad.lang import ir
from chad.lang.python import attributes, containers, indexing, lists, operators, result_types
from chad.lang.python.expressions import Expressions
from chad.lang.python.objects import UNBOUND, Array, Box, Cell, Number, Object
from chad.lang.python.scopes import Frame, own_nodes


class Assignments(Expressions):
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
        if not self.store.loops:
            return False
        if isinstance(target, ast.Name):
            return self._adds_terms(target.id, value, frame)
        own = isinstance(target, ast.Subscript) and ast.unparse(target) == ast.unparse(value.left)
        if own and not any(
            isinstance(each, ast.Call | ast.NamedExpr) for each in own_nodes([target])
        ):
            self._augment(target, value.op, value.right, frame, in_place=False)
            return True
        return False

    def _adds_terms(self, name: str, value: ast.BinOp, frame: Frame) -> bool:
        """`s = s + a - b`, or `s = a + s - b`."""
        cell, links, first = self._variable(name, frame), list[ast.BinOp](), cast(ast.expr, value)
        while isinstance(first, ast.BinOp) and isinstance(first.op, ast.Add | ast.Sub):
            links.insert(0, first)
            first = first.left
        nodes = [first, *(each.right for each in links)]
        places = [at for at, each in enumerate(nodes) if getattr(each, "id", None) == name]
        leads = places == [0] or (places == [1] and isinstance(links[0].op, ast.Add))
        if not (leads and operators.is_total(before := self.store.peek(cell))):
            return False
        del nodes[places[0]]
        terms = [self._term(each, frame) for each in nodes]
        self._require_unchanged(cell, before)
        for position, (link, term) in enumerate(zip(links, terms, strict=True)):
            self.locate(link, frame)
            if not self._add_number(cell, link.op, term):
                pair = [self.store.read(cell), term][:: -1 if position < places[0] else 1]
                self.store.overwrite(cell, operators.binary(self, link.op, *pair))
        return True

    def _term(self, node: ast.expr, frame: Frame) -> Object:
        """An array as it is now, since a later term may write to it."""
        term = self.evaluate(node, frame, summed=True)
        return (
            self.wrap(self.elements(term)) if isinstance(term, Array) and not term.lists else term
        )

    def _require_unchanged(self, cell: Cell, before: Object) -> None:
        if self.store.peek(cell) is not before:
            self.fail(f"`{cell.key}` changes while its own sum is computed; use two statements")

    def _add_number(self, cell: Cell, op: ast.operator, term: Object) -> bool:
        if not isinstance(term, Number | int | float):
            return False
        if isinstance(op, ast.Sub):
            if self.numeric(term).atom.dtype is ir.BOOL:  # NumPy's cannot be negated
                return False
            term = operators.unary(self, ast.USub(), term)
        return self.add_to(cell, term)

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
                    f"so it cannot take {changed.atom.dtype.numpy}; make it with floats",
                    TypeError,
                )
            indexing.write(self, part, changed)

        def changed(old: Object, value: Object = UNBOUND) -> Object:
            if in_place:
                result_types.need_array(self, old)
            if in_place and isinstance(old, Array) and not old.lists:
                change_part(indexing.Place(old), whole=True)
                return old
            value = self.evaluate(right, frame, adds) if value is UNBOUND else value
            if in_place and (method := self.special_method(old, operators.method_name(op, "i"))):
                if (found := self.call(method, old, value)) is not NotImplemented:
                    return found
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
            result_types.need_array(self, before := self.store.peek(cell))
            if operators.is_total(before):
                value = self.evaluate(right, frame, summed=True)
                self._require_unchanged(cell, before)
                if self._add_number(cell, op, value):
                    return
        if (new := changed(old := self.evaluate(target, frame), value)) is not old:
            self.assign(target, new, frame)
