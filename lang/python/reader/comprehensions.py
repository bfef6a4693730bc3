"""Read comprehensions, generators, and `sum` of either."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from functools import partial

from chad.lang import ir
from chad.lang.python.reader.part import Part
from chad.lang.python.values import (
    containers,
    lists,
    operators,
)
from chad.lang.python.values.branches import branch
from chad.lang.python.values.decisions import StackTerms
from chad.lang.python.values.objects import (
    Box,
    Cell,
    Items,
    LazyItems,
    ListBox,
    Object,
    Rows,
)
from chad.lang.python.values.scopes import Frame, assigned, cells_for


class Comprehensions(Part):
    def comprehend(
        self,
        loops: Sequence[ast.comprehension],
        frame: Frame,
        body: Callable[[Frame], object],
        first: Object = None,
        stops: Sequence[Cell] = (),
    ) -> None:
        """Run a comprehension's loops around `body`, until one of the flags `stops` is set.

        `first` is what the outer loop runs over, if that has been evaluated.
        """
        inner = Frame(
            frame.home, frame.file, frame, cells_for(assigned(each.target for each in loops))
        )

        def filtered(position: int, tests: Sequence[ast.expr]) -> None:
            if tests:
                branch(
                    self.state,
                    self.reader.expressions.test(tests[0], inner),
                    lambda holds: filtered(position, tests[1:]) if holds else None,
                )
            elif position == len(loops):
                body(inner)
            else:
                loop = loops[position]
                items = (
                    self.evaluate(loop.iter, inner)
                    if position
                    else self.evaluate(loop.iter, frame)
                    if first is None
                    else first
                )
                rest = partial(filtered, position + 1, loop.ifs)
                self.reader.iteration.each_item(loop, loop.target, items, inner, rest, list(stops))

        filtered(0, ())

    def new_generator(self, node: ast.GeneratorExp, frame: Frame) -> Box:
        outer = containers.source(self.state, self.evaluate(node.generators[0].iter, frame))

        def items() -> Items:
            location = self.builder.location
            found = lists.items(
                self.state, self.new_list_of(node, frame, self.state.new_iterator(outer))
            )
            self.builder.location = location
            return found

        def each(visit: Callable[[Object], object], stops: list[Cell]) -> None:
            first = self.state.new_iterator(outer)
            self.comprehend(
                node.generators, frame, lambda it: visit(self.evaluate(node.elt, it)), first, stops
            )

        return self.state.new_iterator(LazyItems(items, repeatable=False, each=each))

    def new_list_of(
        self,
        node: ast.ListComp | ast.SetComp | ast.GeneratorExp,
        frame: Frame,
        first: Object = None,
    ) -> ListBox:
        box = self.state.new_list(())
        self.comprehend(
            node.generators,
            frame,
            lambda inner: lists.extend(self.state, box.cell, (self.evaluate(node.elt, inner),)),
            first,
        )
        self.locate(node, frame)
        return self.reader.expressions.list_display(self.store.items(box))

    def new_dict_of(self, node: ast.DictComp, frame: Frame) -> Object:
        box = self.state.new_dict({})

        def put(inner: Frame) -> None:
            key, value = self.evaluate(node.key, inner), self.evaluate(node.value, inner)
            containers.put(self.state, box, key, value)

        self.comprehend(node.generators, frame, put)
        return box

    def _sum_of_arrays(self, terms: Box) -> Object:
        """Sum a list of arrays along a first axis. Adding them in turn would be sequential."""
        content = containers.iterated(self.state, terms)
        array = content.array if isinstance(content, Rows) else None
        if not (array and array.lists == 1 < len(array.shape) and self.state.dtype(array).is_float):
            return self.state.call(sum, terms)
        if array.shape[0] is ir.ZERO or self.state.follows_an_index(array.shape[0]):
            return self.state.call(sum, terms)
        some = self.builder.apply("greater", array.shape[0], ir.ZERO)
        self.builder.require(some, "a `sum` of no arrays is the number 0; give it a `start`")
        return self.state.wrap(
            lists.builtin(self.state, "sum", self.state.elements(array), axis=ir.ZERO)
        )

    def sum(self, terms: ast.GeneratorExp | ast.ListComp, frame: Frame) -> Object:
        """Read `sum(term for ...)` as a loop that adds to a total, with no list of terms."""
        if StackTerms(terms) in self.state.decisions:
            return self._sum_of_arrays(self.new_list_of(terms, frame))
        total = Cell(0, "total")

        def add(inner: Frame) -> None:
            term = self.evaluate(terms.elt, inner, summed=True)
            if not self.reader.assignments.add_to(total, term):
                if self.store.loops and total.serial < self.store.loops[-1].serial:
                    self.state.decisions.take(StackTerms(terms))
                self.store.overwrite(
                    total, operators.binary(self.state, ast.Add(), self.store.read(total), term)
                )

        self.comprehend(terms.generators, frame, add)
        return self.store.read(total)
