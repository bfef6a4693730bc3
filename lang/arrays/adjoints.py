"""Attach a user's own derivative rule, an `adjoint`, to the result of a call.

The rule may call its own function, so it is elaborated only when a derivative asks for it, in a
builder of its own. By then the passes have renamed every variable. So every value that the rule can
read is listed as an operand of the `Ruled` statement, and is a parameter of the rule.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache

from chad.lang import ir
from chad.lang.arrays.derivatives import change_of, float_atoms, floats_of_change, with_floats
from chad.lang.arrays.values import Compound, Context, Function, Tensor, Value, describe, tuple_of
from chad.lang.errors import counted
from chad.lang.ir import Atom, Var
from chad.lang.ir.builder import Builder
from chad.lang.ir.regions import ruled


def attach(
    context: Context,
    name: str,
    arguments: Sequence[Value],
    sizes: Sequence[Value],
    result: Value,
    body: Callable[[list[Value]], Value],
) -> Value:
    """Return `result`, marked so that its derivative comes from the rule `body`.

    `body` takes the arguments, the result and the result's cotangent, and returns the cotangents of
    the arguments. It may also read `sizes`.
    """
    given = tuple_of([*arguments, result])
    captured = ir.in_order(ir.variables(_other_reads(tuple_of([given, *sizes]))))
    state, location = replace(context, in_adjoint=True), context.builder.location

    def elaborate() -> ir.Function:
        builder = context.builder = Builder()
        builder.location = location
        inputs = [Var(each.dtype, each.shape) for each in float_atoms(given)]
        seeds = [Var(each.dtype, each.shape) for each in float_atoms(result)]
        values = with_floats(given, inputs)
        assert isinstance(values, Compound)
        found = body([*values.items, change_of(context, values.items[-1], iter(seeds))])
        parts = found.items if isinstance(found, Compound) and found.kind == "tuple" else ()
        parts = (found,) if len(arguments) == 1 else parts
        if len(parts) != len(arguments):
            wanted = f"a tuple of {counted(len(arguments), 'cotangent')}, one for each parameter"
            context.fail(f"the `adjoint` of `{name}` must give {wanted}, not {describe(found)}")
        what = f"a cotangent from the `adjoint` of `{name}`"
        pairs = zip(values.items, parts, strict=False)
        block = builder.scope.block(
            [leaf for pair in pairs for leaf in floats_of_change(context, *pair, what)]
        )
        if block.writes:
            context.fail("an `adjoint` cannot add to an accumulator outside it")
        return ir.Function((*captured, *inputs, *seeds), block)

    @cache
    def function() -> ir.Function:
        now = replace(context)
        try:
            while True:  # see Note [Loose types] in `values`
                vars(context).update(vars(state))
                hints, elaborated = dict(context.hints), elaborate()
                if hints == context.hints:
                    return elaborated
        finally:
            vars(context).update(vars(now))

    if not context.in_adjoint:
        function()  # elaborate once, to report faults even if no derivative is taken
    rule, inputs = ir.Rule(name, function), float_atoms(tuple_of(arguments))
    return with_floats(result, ruled(context.builder, float_atoms(result), inputs, captured, rule))


def _other_reads(value: Value) -> list[Atom]:
    """Return the atoms that a rule could reach through a value, other than the value's own floats.

    These are its sizes, its integers and booleans, and all that its functions capture.
    """
    found: list[Atom] = []
    pending, seen = [(value, False)], set[int]()
    while pending:
        item, in_closure = pending.pop()
        if isinstance(item, Tensor):
            found += [*item.atom.shape, *[item.atom] * (in_closure or not item.dtype.is_float)]
        elif isinstance(item, Compound):
            pending += [(each, in_closure) for each in item.items]
        elif isinstance(item, Function) and id(item) not in seen:
            seen.add(id(item))
            pending += [(each, True) for each in item.captures()]
    return found
