"""The reference back end: one scalar at a time, in program order, counting as it goes.

It is the oracle for the other back ends, so it trusts no proof and checks every index.
An operation is a primitive, a read, a step of a loop, or one element filled, copied or added.
It overwrites exactly the arrays that `ownership` says it may.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from chad.interp.calls import ResultType, on_arrays
from chad.interp.failures import failure_of
from chad.lang import ir, limits
from chad.lang.ir.ownership import Ownership
from chad.lang.ops.operations import OPERATIONS
from chad.lang.ops.primitives import PRIMITIVES
from chad.lang.ops.sweeps import SWEEPS


class Reference:
    def __init__(self, function: ir.Function) -> None:
        self.function = function
        self.owned = Ownership(function.body)

    def __call__(self, arguments: Sequence[Any]) -> list[Any]:
        return self.counted(arguments)[0]

    def counted(self, arguments: Sequence[Any]) -> tuple[list[Any], int]:
        """Run the function. Return its results, and the number of operations that they took."""
        run = Run(self)
        with np.errstate(all="ignore"):
            return run.function(self.function, arguments), run.operations


class _Values(dict[ir.Atom, Any]):
    def __missing__(self, atom: ir.Atom) -> Any:
        assert isinstance(atom, ir.Const)
        return self.setdefault(atom, atom.dtype.numpy.type(atom.value))


class Run:
    def __init__(self, reference: Reference) -> None:
        self.owned = reference.owned
        self.values = _Values()
        self.operations = 0

    def function(self, function: ir.Function, arguments: Sequence[Any]) -> list[Any]:
        for parameter, argument in zip(function.parameters, arguments, strict=True):
            self.values.update(zip(parameter.shape, map(np.int64, np.shape(argument)), strict=True))
            self.values[parameter] = np.asarray(argument)[()]
        return [np.array(result) for result in self.block(function.body)]

    def each(self, atoms: Iterable[ir.Atom]) -> list[Any]:
        return [self.values[atom] for atom in atoms]

    def shape(self, sizes: Iterable[ir.Atom]) -> list[int]:
        shape = [max(int(size), 0) for size in self.each(sizes)]
        if limits.has_too_many_elements(shape):
            raise MemoryError
        return shape

    def block(self, block: ir.Block) -> list[Any]:
        for statement in block.statements:
            self.operations += 1
            self.values.update(zip(statement.results, self.statement(statement), strict=True))
        results = self.each(block.results)
        for position, result in enumerate(results):
            if result.ndim and (block, position) not in self.owned.results:
                results[position] = self.copied(result)
        return results

    def copied(self, array: Any) -> Any:
        self.operations += array.size
        return np.array(array)

    def own(self, statement: ir.Statement, atom: ir.Atom) -> Any:
        """Return a value that the statement may overwrite."""
        value = self.values[atom]
        taken = (statement, atom) in self.owned.taken
        return value if taken or not atom.shape else self.copied(value)

    def written(self, array: Any) -> list[Any]:
        self.operations += array.size
        return [array]

    def position(
        self, statement: ir.Statement, array: Any, indices: Sequence[ir.Atom]
    ) -> tuple[int, ...]:
        at = tuple(self.each(indices))
        for index, size in zip(at, array.shape, strict=False):
            if not 0 <= index < size:
                raise failure_of(statement).error((index, size))
        return at

    def statement(self, statement: ir.Statement) -> list[Any]:
        values, op = self.values, statement.op
        match op:
            case ir.Apply():
                arguments = self.each(op.arguments)
                if statement.can_fail and (
                    arguments[1] < 0 if op.primitive == "power" else arguments[1] == 0
                ):
                    raise failure_of(statement).error()
                return [PRIMITIVES[op.primitive].evaluate(*arguments)]
            case ir.Index():
                part = values[op.array][self.position(statement, values[op.array], op.indices)]
                return [self.copied(part) if statement in self.owned.copied_rows else part]
            case ir.Update():
                return [self.update(statement, op)]
            case ir.Loop():
                return self.steps(statement, op)
            case ir.Call():
                return self.call(statement, op)
            case ir.Add():
                total = values[op.accumulator]
                total[self.position(statement, total, op.indices)] += values[op.value]
                self.operations += values[op.value].size - 1
            case ir.For():
                return self.loop(statement, op)
            case ir.If():
                return self.block(op.then if values[op.condition] else op.otherwise)
            case ir.Fill():
                return self.written(np.full(self.shape(op.shape), values[op.value]))
            case ir.Stack():
                return self.written(np.stack(self.each(op.elements)))
            case ir.Reshape():
                array, shape = values[op.array], self.shape(op.shape)
                if array.size != math.prod(shape):
                    raise failure_of(statement).error((array.size, math.prod(shape)))
                return [self.copied(array.reshape(shape))]
            case ir.Sweep():
                kind, vectors = SWEEPS[op.kind], self.each(op.vectors)
                if kind.selects and not vectors[0].size:
                    raise failure_of(statement).error()
                self.operations += vectors[0].size
                return [kind.evaluate(*vectors, axis=0)]
            case ir.Open():
                return [_widened(np.asarray(self.own(statement, op.start)))]
            case ir.Close():
                return [values[op.accumulator].astype(op.accumulator.dtype.numpy, copy=False)[()]]
            case ir.Assert() if not values[op.condition]:
                raise failure_of(statement).error(self.each(op.details))
        return []

    def call(self, statement: ir.Statement, op: ir.Call) -> list[Any]:
        operation, operands = OPERATIONS[op.name], self.each(op.operands)
        sizes = operation.named_sizes([each.shape for each in operands])
        self.operations += operation.work(**sizes)
        types = [ResultType(tuple(self.shape(v.shape)), v.dtype.numpy) for v in statement.results]
        return on_arrays(operation, operands, types)

    def update(self, statement: ir.Statement, op: ir.Update) -> Any:
        array, value = self.own(statement, op.array), self.values[op.value]
        lengths, place = iter(value.shape), list[Any]()
        for index, span, size in zip(self.each(op.indices), op.spans, array.shape, strict=False):
            length = next(lengths) if span else 1
            if not 0 <= index <= size - length:
                raise failure_of(statement).error((index, size))
            place.append(slice(index, index + length) if span else index)
        array[tuple(place)] = value
        self.operations += value.size - 1
        return array

    def zeros(self, results: Iterable[ir.Var]) -> list[Any]:
        return [np.zeros(self.shape(each.shape), each.dtype.numpy) for each in results]

    def steps(self, statement: ir.Statement, op: ir.Loop) -> list[Any]:
        states = [self.own(statement, start) for start in op.starts]
        outputs = self.zeros(statement.results[len(states) :])
        index = 0
        while index < self.values[op.bound] if op.bound else states[0]:
            self.values.update(zip(ir.bound_by(op), (np.int64(index), *states), strict=True))
            self.operations += 1
            results = self.block(op.body)
            states = results[: len(states)]
            for output, value in zip(outputs, results[len(states) :], strict=True):
                output[index] = value
            index += 1
        return states + outputs

    def loop(self, statement: ir.Statement, op: ir.For) -> list[Any]:
        results = [each if each.ndim else _widened(each) for each in self.zeros(statement.results)]
        for index in range(self.values[op.bound]):
            self.values[op.index] = np.int64(index)
            self.operations += 1
            for result, value, summed in zip(results, self.block(op.body), op.summed, strict=True):
                if summed:
                    result += value
                else:
                    result[index] = value
        pairs = zip(results, statement.results, strict=True)
        return [found.astype(result.dtype.numpy, copy=False)[()] for found, result in pairs]


def _widened(total: Any) -> Any:
    """Widen terms of f32 to f64 for adding, since a long sum would lose most of their digits."""
    return total.astype(np.float64) if total.dtype == np.float32 else total
