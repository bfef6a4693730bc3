"""Read assignments. In a loop, `+=` avoids reading its target, so that the loop can be parallel."""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import cast

import numpy as np

from chad.lang import ir
from chad.lang.frozen import frozen
from chad.lang.python.reader.part import Part
from chad.lang.python.values import (
    attributes,
    containers,
    indexing,
    instance_attributes,
    libraries,
    lists,
    lookalikes,
    numbers,
    operators,
    result_types,
)
from chad.lang.python.values.branches import present
from chad.lang.python.values.objects import Array, Box, Cell, Conditional, DictBox, Number, Object
from chad.lang.python.values.scopes import Frame, own_nodes
from chad.lang.python.values.state import variable_name
from chad.lang.python.values.store import Summing


@frozen
class _Change:
    """The operator and the right side of a statement such as `x += y`."""

    op: ast.operator
    operand: Callable[[], Object]  # evaluates the right side
    adds: bool  # whether it adds or subtracts inside a loop
    in_place: bool


class Assignments(Part):
    def assign(self, target: ast.expr, value: Object, frame: Frame) -> None:
        match target:
            case ast.Name() if cell := frame.find(target.id):
                if cell.title is None:
                    cell.title = variable_name(target.id, libraries.is_users(frame.home))
                self.state.name(value, cell)
                self.store.overwrite(cell, value)
            case ast.Name():
                owner, name, get = self.reader.expressions.place_of(target.id, frame.home)
                self.state.host.writes.assign(
                    owner, name, value, partial(self.state.outside.read, target.id, get)
                )
            case ast.Tuple() | ast.List():
                stars = [k for k, each in enumerate(target.elts) if isinstance(each, ast.Starred)]
                items = containers.unpacked(self.state, value, len(target.elts), (*stars, None)[0])
                for part, item in zip(target.elts, items, strict=True):
                    self.assign(part.value if isinstance(part, ast.Starred) else part, item, frame)
            case ast.Subscript():
                given = (
                    self.evaluate(target.value, frame),
                    self.evaluate(target.slice, frame),
                    value,
                )
                self.state.host.or_else(
                    partial(containers.put, self.state, *given), operator.setitem, *given
                )
            case ast.Attribute():
                instance_attributes.put(
                    self.state, self.evaluate(target.value, frame), target.attr, value
                )

    def moved(self, value: ast.expr, target: ast.expr, frame: Frame) -> Object:
        """Evaluate the right side of an assignment, in which a variable may be None on some paths.

        That is so in `older, old = old, x`, if both start as None.
        """
        match value, target:
            case ast.Name(), ast.Name():
                found = self.reader.expressions.look_up(value.id, frame)
                if isinstance(found, Conditional) and not found.unbound:
                    return found
            case ast.Tuple(), ast.Tuple() if len(value.elts) == len(target.elts):
                if not any(isinstance(each, ast.Starred) for each in (*value.elts, *target.elts)):
                    pairs = zip(value.elts, target.elts, strict=True)
                    return tuple([self.moved(*pair, frame) for pair in pairs])
        return self.evaluate(value, frame)

    def adds_to_itself(self, target: ast.expr, value: ast.BinOp, frame: Frame) -> bool:
        """Read `s = s + e` in a loop as `s += e` if it is safe, and tell whether it was."""
        if not self.store.loops:
            return False
        if isinstance(target, ast.Name):
            return self._adds_terms(target.id, value, frame)
        own = isinstance(target, ast.Subscript) and ast.unparse(target) == ast.unparse(value.left)
        if own and not any(
            isinstance(each, ast.Call | ast.NamedExpr) for each in own_nodes([target])
        ):
            self.augment(target, value.op, value.right, frame, in_place=False)
            return True
        return False

    def _adds_terms(self, name: str, value: ast.BinOp, frame: Frame) -> bool:
        """Read `s = s + a - b` or `s = a + s - b` as adds to `s`, and tell whether it was."""
        if (cell := frame.find(name)) is None:
            return False
        links, first = list[ast.BinOp](), cast(ast.expr, value)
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
                a, b = [self.store.read(cell), term][:: -1 if position < places[0] else 1]
                self.store.overwrite(cell, operators.binary(self.state, link.op, a, b))
        return True

    def _term(self, node: ast.expr, frame: Frame) -> Object:
        """Evaluate a term of a sum. An array is copied, since a later term may write to it."""
        term = self.evaluate(node, frame, summed=True)
        return (
            self.state.wrap(self.state.elements(term))
            if isinstance(term, Array) and not term.lists
            else term
        )

    def _require_unchanged(self, cell: Cell, before: Object) -> None:
        if self.store.peek(cell) is not before:
            self.state.fail(
                f"`{cell.key}` changes while its own sum is computed; use two statements"
            )

    def _add_number(self, cell: Cell, op: ast.operator, term: Object) -> bool:
        """Add to a total or subtract from it without reading it, and return whether we could."""
        if not isinstance(term, Number | int | float):
            return False
        if isinstance(op, ast.Sub):
            if self.state.numeric(term).atom.dtype is ir.BOOL:  # NumPy's cannot be negated
                return False
            held = self.store.peek(cell)
            total = Number(held.accumulator, held.weak) if isinstance(held, Summing) else held
            term = self._negated(self.state.numeric(term), self.state.numeric(total))
        return self.add_to(cell, term)

    def add_to(self, cell: Cell, term: Object) -> bool:
        """Add to a variable without reading it, if it and the term are numbers in a loop."""
        held = self.store.peek(cell)
        if (
            not self.store.loops
            or isinstance(term, Array | Box | tuple)
            or operators.is_live(term)
            or not operators.is_total(held)
        ):
            return False
        operators.accumulate(self.state, cell, self.state.numeric(term))
        return True

    def _negated(self, term: Number, total: Number) -> Object:
        """Negate a term in the type of its total, since the lowest integer has no negative."""
        atom = term.atom
        if atom.dtype.is_integer and not term.weak:
            atom = self.builder.cast(atom, numbers.promoted([total, term])[0])
        value = self.state.wrap(atom) if atom.shape else replace(term, atom=atom)
        return operators.unary(self.state, ast.USub(), value)

    def augment(
        self, target: ast.expr, op: ast.operator, right: ast.expr, frame: Frame, in_place: bool
    ) -> None:
        """Run `target op= right`, or without `in_place` run `target = target op right`."""
        adds = isinstance(op, ast.Add | ast.Sub) and bool(self.store.loops)
        change = _Change(op, partial(self.evaluate, right, frame, adds), adds, in_place)
        if isinstance(target, ast.Subscript):
            owner, key = self.evaluate(target.value, frame), self.evaluate(target.slice, frame)
            self._augment_item(owner, key, change)
        elif isinstance(target, ast.Attribute):
            self._augment_attribute(self.evaluate(target.value, frame), target.attr, change)
        else:
            assert isinstance(target, ast.Name)
            self._augment_variable(target, change, frame)

    # Python stores the result even if it is the old object, changed in place. We leave that store
    # out where it would do nothing, since a loop could not be parallel with it.

    def _augment_variable(self, target: ast.Name, change: _Change, frame: Frame) -> None:
        if (cell := frame.find(target.id)) is None:
            self.assign(target, self._changed(self.evaluate(target, frame), change), frame)
            return
        if change.adds:
            result_types.need_array(self.state, self.store.peek(cell))
        if change.adds and operators.is_total(before := self.store.peek(cell)):
            value = change.operand()
            self._require_unchanged(cell, before)
            if self._add_number(cell, change.op, value):
                return
            change = replace(change, operand=lambda: value)
        old, before = self.evaluate(target, frame), cell.content
        if (new := self._changed(old, change)) is not old or cell.content is not before:
            self.assign(target, new, frame)

    def _augment_item(self, owner: Object, key: Object, change: _Change) -> None:
        if array := containers.array_under(self.state, owner, key):
            part = indexing.place(self.state, array, key)
            keys = key if isinstance(key, tuple) else (key,)
            indices = [(each, _content(each)) for each in keys]
            self._change_part(part, change, in_place=change.in_place and bool(part.shape))
            for each, before in indices:  # Python would store at the indices as they are now
                if _content(each) is not before and each.cell is not array.cell:
                    self.state.fail(
                        "the right side changes the indices on the left; use two statements"
                    )
            containers.forget_last(self.state, owner)
            return
        old, before = containers.get(self.state, owner, key), _content(owner)
        new = self._changed(old, change)
        is_plain = self.state.type_of(owner) in (list, dict) and _content(owner) is before
        is_plain = is_plain and not lists.is_number(old)
        if new is not old or not is_plain:
            containers.put(self.state, owner, key, new)

    def _augment_attribute(self, owner: Object, name: str, change: _Change) -> None:
        old, before = (
            present(self.state, attributes.get(self.state, owner, name), name),
            _content(owner),
        )
        new = self._changed(old, change)
        is_plain = (
            isinstance(owner, Box)
            and _content(owner) is before
            and isinstance(before, dict)
            and before.get(name) is old
            and self.state.member(owner.kind, "__setattr__") is object.__setattr__
        )
        is_itself = isinstance(owner, Array) and name == "real"
        if new is not old or not (is_plain or is_itself):
            instance_attributes.put(self.state, owner, name, new)

    def _changed(self, old: Object, change: _Change) -> Object:
        """Return the result of the operator, which may be `old` after a change in place."""
        op = change.op
        if not change.in_place:
            return operators.binary(self.state, op, old, change.operand())
        result_types.need_array(self.state, old)
        if isinstance(old, Array) and not old.lists:
            self._change_part(indexing.Place(old), change, in_place=True)
            return old
        value = change.operand()
        if method := self.state.special_method(old, operators.method_name(op, "i")):
            if (found := self.state.call(method, old, value)) is not NotImplemented:
                return found
        if operators.is_live(old) and hasattr(type(old), operators.method_name(op, "i")):
            return self._changed_live(old, op, value)
        if isinstance(old, DictBox) and isinstance(op, ast.BitOr):
            self.state.call(attributes.get(self.state, old, "update"), value)
            return old
        # An array on the right takes the operator over from a list, and gives a new array.
        if lists.is_list(old) and not (isinstance(value, Array) and not value.lists):
            if not (isinstance(old, Box) and isinstance(op, ast.Add)):
                self.state.fail("this operator cannot change a list; make it an `np.array`")
            lists.extend(self.state, old.cell, containers.iterated(self.state, value))
            return old
        return operators.binary(self.state, op, old, value)

    def _changed_live(self, old: Object, op: ast.operator, value: Object) -> Object:
        """Apply an operator in place to a live object, such as a set or a pandas Series."""
        state, host = self.state, self.state.host
        if isinstance(old, list) and isinstance(op, ast.Add):
            state.call(attributes.get(state, old, "extend"), value)
            return old
        name = operators.method_name(op, "i")
        if not host.can_run([old, value]) and type(old) is not np.ndarray:
            if method := state.special_method(found := lookalikes.stand_in_for(state, old), name):
                return state.call(method, found, value)
        return host.run_or_refuse(getattr(operator, name), (old, value), {})

    def _change_part(self, part: indexing.Place, change: _Change, in_place: bool) -> None:
        """Change some elements. `in_place`, the result must have their shape and kind of dtype."""
        before = part.view.cell.content
        value = lookalikes.plain(self.state, change.operand())
        if part.view.cell.content is not before and (part.selection or not in_place):
            self.state.fail("the right side changes the array on the left; use two statements")
        given = self.state.numeric(value, "this operator")
        can_add = change.adds and len(given.atom.shape) <= len(part.shape)
        if (
            can_add
            and given.atom.dtype is not ir.BOOL
            and indexing.can_add(self.state, part, given)
        ):
            if isinstance(change.op, ast.Sub):
                given = self.state.numeric(
                    self._negated(given, Number(ir.Var(self.state.dtype(part.view))))
                )
            indexing.add(self.state, part, given)
            return
        changed = self.state.numeric(
            operators.binary(self.state, change.op, indexing.read(self.state, part), value)
        )
        if in_place:
            self._require_same_form(part, changed.atom, change.op)
        indexing.write(self.state, part, changed)

    def _require_same_form(self, part: indexing.Place, result: ir.Atom, op: ast.operator) -> None:
        held, found = self.state.dtype(part.view).numpy, result.dtype.numpy
        if found.kind != held.kind:
            problem = f"this array holds {held}, so it cannot take {found}; make it with floats"
            self.state.dead_end(problem, TypeError)
        problem = "an operator in place cannot change the shape of its array"
        if len(result.shape) != len(part.shape):
            self.state.dead_end(problem, ValueError)
        if isinstance(op, ast.MatMult):
            self.state.same_size(result.shape[-1], part.shape[-1], problem)


def _content(owner: Object) -> Object:
    return owner.cell.content if isinstance(owner, Array | Box) else None
