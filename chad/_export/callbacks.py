"""Translate a call of a function with a rule, or of the rule, that chad could not read.

The exported module has a copy of that code, and calls it as `called_back.Live` does.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from types import CellType, FunctionType, MethodType
from typing import Any

from chad._export import containers
from chad._export.code import BOUND, Code, Form, Live, applied, call, form, list_of, tuple_of
from chad._export.context import Context
from chad._export.module import Factory
from chad._export.space import NoArrayFormError, Space, Value, zero
from chad.lang import ir
from chad.lang.custom import CustomFunction, custom_jvp, custom_vjp
from chad.lang.ops.operations import OPERATIONS
from chad.lang.python.library import called_back, changes
from chad.lang.python.library.live_functions import Maker
from chad.lang.python.values.objects import Builtin
from chad.lang.python.values.trees import Tree


def factory_for(
    model: FunctionType, variables: Sequence[str], defaults: Sequence[str], at: Any
) -> Code:
    return Live(Factory(model, tuple(variables), tuple(defaults)), location=at)


def called(context: Context, statement: ir.Statement, op: ir.Call) -> list[Value]:
    space = context.space
    if space.lanes:  # it takes one set of operands at a time
        raise NoArrayFormError(space.lanes)
    evaluate = OPERATIONS[op.name].evaluate.args[0]  # type: ignore[attr-defined]
    live: called_back.Live = getattr(evaluate, "func", evaluate).__self__
    results = statement.results[1:]
    atoms = op.operands[1 : len(op.operands) - sum(len(each.shape) for each in results)]
    operands = [space.whole(context.value(each), each.shape).code for each in atoms]
    shapes = [tuple_of(space.lengths(range(len(it.shape)), it.shape)) for it in (*atoms, *results)]
    call_ = _Call(space, live, operands, shapes[: len(atoms)])
    if isinstance(evaluate, partial):
        found = call_.rule(*evaluate.args, shapes[len(atoms) :])  # type: ignore[call-arg]
    else:
        found = call_.body(shapes[len(atoms) :])
    pairs = zip(found, results, strict=True)
    return [zero(ir.I64), *(space.let(code, range(len(it.shape)), it.dtype) for code, it in pairs)]


class _Call:
    def __init__(
        self, space: Space, live: called_back.Live, operands: list[Code], shapes: Sequence[Code]
    ) -> None:
        self._space, self._live, self._shapes = space, live, shapes
        self._rest = iter(operands)
        self._arguments = [self._value(each, self._rest) for each in live.arguments.items]
        self._function = self._value(live.function, self._rest)

    def _value(self, tree: Tree, leaves: Iterator[Code], is_change: bool = False) -> Code:
        """Write a new value of this form, or a change of one."""

        def leaf(node: Tree) -> Code:
            assert node.leaf
            array = call("np.array", next(leaves), self._space.type_of(node.leaf.atom.dtype, True))
            if node.kind == "array":
                return containers.as_lists(array, node)
            return form("{}.item()" if node.leaf.weak and not is_change else "{}[()]", array)

        def class_of(kind: type) -> Code:
            return (
                Form("WithRule")
                if issubclass(kind, CustomFunction)
                else Live(kind, location=self._space.location)
            )

        static = (lambda node, items: Form("None")) if is_change else self._constant
        return containers.assembled(tree, leaf, static, class_of)

    def _constant(self, node: Tree, items: list[Code]) -> Code:
        own, at = node.value, self._space.location
        if isinstance(own, Builtin) and callable(own.method):
            return Live(MethodType(own.method, own.owner), location=at)
        if not isinstance(own, Maker):
            return Live(own, location=at)
        cells = dict(zip(own.home.__code__.co_freevars, own.home.__closure__ or (), strict=True))
        closure = tuple(cells.get(each, CellType()) for each in own.code.co_freevars)
        model = FunctionType(own.code, own.home.__globals__, closure=closure)
        return applied(factory_for(model, own.variables, own.defaults, at), items, {})

    def _parts(
        self, given: Code, tree: Tree, shapes: Sequence[Code], is_change: bool
    ) -> list[Code]:
        """Write the arrays in a value of this form. Only the floats count in a change."""
        leaves = [(it.leaf.atom, path) for it, path in containers.paths(tree) if it.leaf]
        leaves = [each for each in leaves if each[0].dtype.is_float or not is_change]
        return [
            call(
                "part_of",
                given,
                Live(path),
                shape,
                Form("float" if atom.dtype.is_float else "np.int64"),
            )
            for (atom, path), shape in zip(leaves, shapes, strict=True)
        ]

    def body(self, shapes: Sequence[Code]) -> list[Code]:
        found = self._space.bound(applied(self._function, self._arguments, {}), word="result")
        return self._parts(found, self._live.result, shapes, is_change=False)

    def rule(self, forward: bool, transposes: bool, shapes: Sequence[Code]) -> list[Code]:
        live, rest = self._live, list(self._rest)
        count, start = len(changes.atoms(live.result)), len(self._shapes) - len(rest)
        known = iter(self._shapes)
        sizes = [[next(known) for _ in changes.atoms(each)] for each in live.arguments.items]
        primals = Tree("tuple", called_back.split(live.arguments.items, live.fixed)[1])
        sides = [
            (
                primals,
                [shape for each in called_back.split(sizes, live.fixed)[1] for shape in each],
            ),
            (live.result, list(self._shapes[start : start + count])),
        ]
        (source, source_shapes), (target, _) = sides if forward else sides[::-1]
        seeds, seed_shapes = rest[count:], self._shapes[start + count :]
        rule = Live((custom_jvp if forward else custom_vjp)._applied, "applied_rule")
        parts = [
            tuple_of(each)
            for each in (self._arguments, *called_back.split(self._arguments, live.fixed))
        ]

        def change(given: Sequence[Code]) -> Code:
            floats = iter(given)
            pairs = zip(changes.atoms(source), source_shapes, strict=True)
            leaves = (
                next(floats) if it.dtype.is_float else call("np.zeros", shape)
                for it, shape in pairs
            )
            seed = self._value(source, leaves, is_change=True)
            return form("{}[1]", applied(rule, [self._function, *parts, seed], {}))

        if not transposes:
            return self._parts(
                self._space.bound(change(seeds), word="change"), target, shapes, True
            )
        units = [Form(f"{BOUND}[{k}]") for k in range(len(shapes))]
        inner = list_of(self._parts(Form(f"{BOUND}0"), target, seed_shapes, is_change=True))
        linear = form(f"lambda {BOUND}: (lambda {BOUND}0: {{}})({{}})", inner, change(units))
        whole = applied(Live(called_back.transposed), [linear, list_of(seeds), list_of(shapes)], {})
        found = self._space.bound(whole, word="changes")
        return [form(f"{{}}[{k}][()].copy()", found) for k in range(len(shapes))]
