"""Apply a derivative of the API to a whole program, giving a program with its own signature."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from chad._autodiff import repeats
from chad._autodiff.cotangents import Setting
from chad._autodiff.nesting import without_rules
from chad._autodiff.reverse import reverse
from chad._autodiff.seeds import checked_cotangent, seed_parameter, unused_name
from chad.lang import ir, parameters
from chad.lang.ad import frontend, syntax
from chad.lang.arrays import derivatives, types
from chad.lang.arrays.driver import KINDS, Differentiation
from chad.lang.arrays.types import Program
from chad.lang.arrays.values import Compound, Context, Tensor, Value, atoms, from_leaves
from chad.lang.errors import CompileError
from chad.lang.frozen import frozen
from chad.lang.ir.builder import Builder
from chad.lang.ir.replay import Replay
from chad.lang.parameters import Wrt
from chad.simplify.dead_code import remove_dead_code

Signature = syntax.Definition | Program


@frozen
class Derivation:
    """A request for one derivative, such as `chad.grad(f, wrt="w")`."""

    kind: str  # a key of `KINDS`
    wrt: Wrt
    setting: Setting
    has_aux: bool = False
    # A gradient gives the record `{value, grad}`, as it does on the command line and when printed.
    as_record: bool = False

    @property
    def is_gradient(self) -> bool:
        return KINDS[self.kind].is_gradient

    @property
    def seed(self) -> str:
        """The usual name of the derivative's extra last parameter, or "" if it has none."""
        return KINDS[self.kind].seed

    def name(self, function: str) -> str:
        """Return the name of this derivative of a function, such as `loss_grad`."""
        return f"{function}_{'grad' if self.is_gradient else self.kind}"

    def added_names(self, declared: Sequence[syntax.Parameter]) -> list[str]:
        """Return the name of the parameter that the derivative adds to these, if it adds one."""
        return [unused_name(self.seed, declared)] if self.seed else []

    def chosen(self, signature: Signature) -> list[syntax.Parameter]:
        """Return the parameters that `wrt` chooses."""
        names = [each.name for each in signature.parameters]
        found = parameters.differentiated(self.wrt, names, signature.name, signature.location)
        return [signature.parameters[at] for at in found]

    def check(self, signature: Signature, result: types.Type) -> None:
        """Raise a `CompileError` if a function with these types has no such derivative."""
        name, at = signature.name, signature.location
        for each in self.chosen(signature):
            if not types.holds_float(each.type):
                message = f"`{each.name}` is {each.type}, and holds no float to differentiate"
                raise CompileError(message, each.location)
        is_pair = (
            isinstance(result, types.Struct) and result.kind == "tuple" and len(result.items) == 2
        )
        if self.has_aux and not is_pair:
            raise CompileError(f"with `has_aux`, `{name}` must give a pair, not {result}", at)
        result = types.differentiated_part(result, self.has_aux)
        if KINDS[self.kind].needs_float and types.needs_cotangent(result):
            hint = "`has_aux=True`" if is_pair and not self.has_aux else "`chad.jacobian`"
            message = f"`{name}` does not give a float, so it needs a cotangent; use `chad.vjp`"
            raise CompileError(f"{message} or {hint}", at)

    def of(self, program: Program) -> Program:
        """Return the derivative of a program that has no pending `Derivative`. The result may."""
        function, chosen = program.function, self.chosen(program)
        leaves = program.parameter_leaves()
        inputs = [leaf for each in chosen for leaf in leaves[each.name]]
        x_type = self._type_of_point(chosen)
        # The seed of a gradient is like the result, and any other is like the point.
        like = (
            (types.differentiated_part(program.result, self.has_aux), function.body.results)
            if self.is_gradient
            else (x_type, inputs)
        )
        seeds = [
            seed_parameter(program, name, *like) for name in self.added_names(program.parameters)
        ]
        builder = Builder([*function.parameters, *(leaf for _, own in seeds for leaf in own)])
        seed = next((from_leaves(each.type, iter(own)) for each, own in seeds), None)

        def replayed(point: Value) -> Value:
            replay = Replay(builder, values=dict(zip(inputs, atoms(point), strict=True)))
            result = from_leaves(program.result, iter(replay.block(function.body)))
            builder.location = program.location
            return result

        if not self.is_gradient:
            _assume_signature(builder, function.body)
        builder.location = program.location
        context = Context(builder, {}, Tensor(ir.constant(0, ir.F64)))
        tangent, cotangent = (None, seed) if self.is_gradient else (seed, None)
        differentiation = _OfProgram(
            *(context, self.kind, replayed, from_leaves(x_type, iter(inputs))),
            *(tangent, cotangent, self.has_aux),
            program=program,
            setting=self.setting,
        )
        if self.as_record:
            found: Value = Compound(
                "record", differentiation.value_and_gradient(), ("value", "grad")
            )
        else:
            found = differentiation.answer_as_value()
        result, function = frontend.finish(builder, found)
        if self.is_gradient:
            function = remove_dead_code(without_rules(function, repeats.MARK))
        declared = (*program.parameters, *(each for each, _ in seeds))
        return Program(self.name(program.name), program.location, declared, result, function)

    def with_record(self, gradient: Program) -> Program | None:
        """Return what `as_record` would give in place of this gradient, if that has the value."""
        if self.as_record:
            return gradient
        if not KINDS[self.kind].gives_value:
            return None
        own = gradient.parameters[: len(gradient.parameters) - bool(self.seed)]
        names = tuple(each.name for each in self.chosen(replace(gradient, parameters=own)))
        assert isinstance(gradient.result, types.Struct)
        value, found = gradient.result.items
        is_several = parameters.is_several(self.wrt)
        items = found.items if is_several and isinstance(found, types.Struct) else (found,)
        by_name = types.Struct("record", items, names)
        return replace(gradient, result=types.Struct("record", (value, by_name), ("value", "grad")))

    def _type_of_point(self, chosen: Sequence[syntax.Parameter]) -> types.Type:
        """Return the type that holds the chosen parameters. A gradient is nested like it."""
        items = tuple(each.type for each in chosen)
        if self.as_record:
            return types.Struct("record", items, tuple(each.name for each in chosen))
        return types.Struct("tuple", items) if parameters.is_several(self.wrt) else items[0]


@dataclass
class _OfProgram(Differentiation):
    """The differentiation of a whole program with respect to some of its own parameters."""

    program: Program = field(kw_only=True)
    setting: Setting = field(kw_only=True)

    def value_and_gradient(self) -> tuple[Value, Value]:
        """Run the reverse pass at once, on the program's own body.

        That body is already simplified. A pending `Derivative` would copy it and simplify it again.
        """
        builder, program = self.context.builder, self.program
        inputs = [each for each in derivatives.float_atoms(self.x) if isinstance(each, ir.Var)]
        body = repeats.prepared(program.function.body, inputs)
        values, backpropagate = reverse(builder, body, inputs, self.setting)
        builder.location = program.location
        seeds: list[ir.Atom | None]
        if self.cotangent is None:
            seeds = [ir.constant(1, values[0].dtype)]
        else:
            assert not callable(self.cotangent)
            kinds = types.leaves(types.differentiated_part(program.result, self.has_aux))
            leaves = zip(kinds, values, atoms(self.cotangent), strict=False)
            seeds = [checked_cotangent(builder, *each) for each in leaves]
        found = backpropagate([*seeds, *[None] * (len(values) - len(seeds))])
        gradient = derivatives.change_of(self.context, self.x, iter(found))
        return from_leaves(program.result, iter(values)), gradient


def _assume_signature(builder: Builder, body: ir.Block) -> None:
    """Repeat the asserts that the signature implies at the top, where the printer drops them."""
    implied = [
        each for each in body.statements if isinstance(each.op, ir.Assert) and each.op.implied
    ]
    needed = body.needed_for(read for each in implied for read in each.free)
    Replay(builder).block(ir.Block((*needed, *implied)))
