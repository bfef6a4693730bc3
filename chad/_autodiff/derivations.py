"""The derivatives that the Python API offers, each as a function from programs to programs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from chad._autodiff.cotangents import Setting
from chad._autodiff.gradient import change_parameter, gradient, unused_name
from chad.lang import ir
from chad.lang.ad import frontend, syntax
from chad.lang.arrays import derivatives, types
from chad.lang.arrays.types import Program
from chad.lang.arrays.values import Compound, Context, Tensor, Value, atoms, from_leaves, tuple_of
from chad.lang.ir.builder import Builder
from chad.lang.ir.replay import Replay

Kind = Literal["record", "grad", "value_and_grad", "jvp", "hvp", "jacobian", "hessian"]

_DIRECTIONS = {"jvp": "dx", "hvp": "v"}


@dataclass(frozen=True)
class Derivation:
    """ "record" is the command line's `{value, grad}`, which is also how a gradient is printed."""

    kind: Kind
    wrt: tuple[str, ...]
    setting: Setting
    seeded: bool = False  # whether a gradient takes the result's cotangent
    single: bool = False  # one derivative, rather than a tuple with one for each of `wrt`
    has_aux: bool = False

    @property
    def is_gradient(self) -> bool:
        return self.kind in ("record", "grad", "value_and_grad")

    def name(self, function: str) -> str:
        return f"{function}_{'grad' if self.is_gradient else self.kind}"

    def added_names(self, parameters: Sequence[syntax.Parameter]) -> list[str]:
        stem = "ct" if self.seeded else _DIRECTIONS.get(self.kind)
        return [unused_name(stem, parameters)] if stem else []

    def of(self, program: Program) -> Program:
        """The program must have no pending derivative. The result may."""
        if not self.is_gradient:
            return self._through_the_language(program)
        record = gradient(program, self.wrt, self.setting, self.seeded, self.has_aux)
        return record if self.kind == "record" else self._selected(record)

    def _selected(self, record: Program) -> Program:
        value, named = _items(from_leaves(record.result, iter(record.function.body.results)))
        found = _items(named)[0] if self.single else tuple_of(_items(named))
        if self.kind == "value_and_grad":
            found = tuple_of([value, found])
        elif self.has_aux:
            found = tuple_of([found, _items(value)[1]])
        body = ir.Block(record.function.body.statements, tuple(atoms(found)))
        function = replace(record.function, body=body)
        return replace(record, result=frontend.type_of(found), function=function)

    def _through_the_language(self, program: Program) -> Program:
        function, leaves = program.function, program.parameter_leaves()
        declared = {each.name: each.type for each in program.parameters}
        kinds = tuple(declared[name] for name in self.wrt)
        type_ = kinds[0] if self.single else types.Struct("tuple", kinds)
        inputs = [leaf for name in self.wrt for leaf in leaves[name]]
        added = [
            change_parameter(program, name, type_, inputs)
            for name in self.added_names(program.parameters)
        ]
        builder = Builder([*function.parameters, *(leaf for _, own in added for leaf in own)])
        context = Context(builder, {}, Tensor(ir.constant(0, ir.F64)))
        _assume_signature(builder, function.body)

        def whole(point: Value) -> Value:
            replay = Replay(builder, values=dict(zip(inputs, atoms(point), strict=True)))
            result = from_leaves(program.result, iter(replay.block(function.body)))
            builder.location = program.location
            return result

        builder.location = program.location
        x = from_leaves(type_, iter(inputs))
        directions = [from_leaves(each.type, iter(own)) for each, own in added]
        found = self._build(context, whole, x, directions)
        parameters = (*program.parameters, *(each for each, _ in added))
        name = self.name(program.name)
        return Program(name, program.location, parameters, *frontend.finish(builder, found))

    def _build(
        self, context: Context, whole: Callable[[Value], Value], x: Value, directions: list[Value]
    ) -> Value:
        def f(point: Value) -> Value:
            return _items(whole(point))[0] if self.has_aux else whole(point)

        def slope(point: Value) -> Value:
            return derivatives.vjp(context, f, point)[1]

        if self.kind == "jvp":
            value, tangent = derivatives.jvp(context, whole, x, *directions)
            if not self.has_aux:
                return tuple_of([value, tangent])
            return tuple_of([value, _items(tangent)[0]])
        if self.kind == "hvp":
            found = derivatives.jvp(context, slope, x, *directions)[1]
        elif self.kind == "hessian":
            found = derivatives.hessian(context, f, x)
        else:
            found = derivatives.jacobian(context, f, x)
        return tuple_of([found, _items(whole(x))[1]]) if self.has_aux else found


def _items(value: Value) -> tuple[Value, ...]:
    assert isinstance(value, Compound)
    return value.items


def _assume_signature(builder: Builder, body: ir.Block) -> None:
    """Repeat the implied asserts at the top, where they are known not to need printing."""
    implied = [
        each for each in body.statements if isinstance(each.op, ir.Assert) and each.op.implied
    ]
    needed = body.needed_for(read for each in implied for read in each.free)
    Replay(builder).block(ir.Block((*needed, *implied)))
