"""Read generator functions. The code that takes the items is read at each `yield`."""

from __future__ import annotations

import ast
from collections.abc import Callable

from chad.lang.python.reader.part import Part
from chad.lang.python.values import lists
from chad.lang.python.values.objects import Array, Box, Cell, Items, LazyItems, Object
from chad.lang.python.values.scopes import Closure, Consumer, Frame, own_nodes

_ITEM = ast.Name("the item", ast.Store())


def _is_endless(function: Closure) -> bool:
    """Tell whether a generator has a `while True` that nothing in it leaves."""
    body = function.node.body if isinstance(function.node.body, list) else []
    return any(
        isinstance(loop, ast.While)
        and isinstance(loop.test, ast.Constant)
        and not any(
            isinstance(it, ast.Break | ast.Return | ast.Raise) for it in own_nodes(loop.body)
        )
        for loop in own_nodes(body)
    )


class Generators(Part):
    def new(self, function: Closure, given: dict[str, Object]) -> Object:
        """Return the generator that a call makes. `given` has the value of each parameter."""
        state, chain, is_endless = self.state, self.state.call_chain, _is_endless(function)
        if is_endless:  # CPython can stop it after any item, and go on later
            state.host.prefer_whole()

        def run(consumer: Consumer) -> None:
            outer, state.call_chain = state.call_chain, chain
            try:
                self.reader.calls.run(function, given, consumer)
            finally:
                state.call_chain = outer

        def items() -> Items:
            if is_endless:
                state.fail("this generator never ends; take its items in a `for` with a `break`")
            box, shown = state.new_list(()), list[tuple[Cell, Object]]()

            def keep(item: Object) -> None:
                parts = item if isinstance(item, tuple) else (item,)
                cells = [it.cell for it in parts if isinstance(it, Array | Box)]
                shown.extend((each, each.content) for each in cells if not self.store.loops)
                lists.extend(state, box.cell, (item,))

            run(Consumer(keep))
            if any(cell.content is not content for cell, content in shown):
                state.fail("this generator changes what it has yielded; yield a `.copy()`")
            return lists.items(state, box)

        def each(visit: Callable[[Object], object], stops: list[Cell]) -> None:
            is_outside, state.throws_in = not state.throws_in, False
            run(Consumer(visit, stops, is_outside))

        return state.new_iterator(LazyItems(items, repeatable=False, each=each))

    def yielded(self, node: ast.Yield | ast.YieldFrom, frame: Frame) -> None:
        consumer = frame.consumer
        assert consumer
        if consumer.is_outside and frame.tries:
            self.state.fail("this `yield` is inside a `try` with handlers; move it out")
        value = node.value and self.evaluate(node.value, frame)
        if isinstance(node, ast.Yield):
            consumer.visit(value)
            return
        inner = Frame(frame.home, frame.file, frame, {_ITEM.id: (item := Cell(None, _ITEM.id))})
        self.reader.iteration.each_item(
            node,
            _ITEM,
            value,
            inner,
            lambda: consumer.visit(self.store.read(item)),
            [*consumer.stops],
        )
