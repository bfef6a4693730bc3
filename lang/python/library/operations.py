"""Make the records in `lang/ops/` available to Python: the primitives, and those on arrays."""

from __future__ import annotations

from chad.lang.arrays import notation
from chad.lang.arrays.library import BUILTINS
from chad.lang.arrays.values import Function, Shape, Tensor, Value, atoms
from chad.lang.ops.primitives import PRIMITIVES
from chad.lang.ops.records import ArrayOperation
from chad.lang.python.library.arrays import atom_of
from chad.lang.python.library.ufuncs import define_primitives
from chad.lang.python.values.objects import Object
from chad.lang.python.values.state import ReaderState


def on_stacks(operation: ArrayOperation, state: ReaderState, /, *stacks: Object) -> Object:
    """Apply an operation to stacks of its operands, whose leading axes broadcast."""
    builder, function = state.builder, BUILTINS[operation.name]
    assert isinstance(function, Function)
    given = [atom_of(state, each) for each in stacks]
    batches = [
        each.shape[: max(len(each.shape) - len(wanted.sizes), 0)]
        for each, wanted in zip(given, operation.takes, strict=True)
    ]

    def element(at: Shape) -> Value:
        operands: list[Value] = [
            Tensor(builder.index(each, notation.stretched(batch, at)))
            for each, batch in zip(given, batches, strict=True)
        ]
        return function.call(state.context, operands, {})

    found = notation.build(state.context, notation.broadcast(state.context, batches), element)
    results = tuple(map(state.wrap, atoms(found)))
    return results if len(results) > 1 else results[0]


define_primitives(PRIMITIVES.values())
