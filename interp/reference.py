"""The reference back end: one scalar at a time, in program order, counting as it goes.

It is the oracle for the other back ends, so it trusts no proof and checks every index.
An operation is a primitive, a read, a step of a loop, or one element filled, copied or added.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from chad.interp.failures import failure_of
from chad.lang import ir
from chad.lang.ownership import ownership
from chad.lang.primitives import PRIMITIVES
from chad.lang.sweeps import SWEEPS


class Reference:
    def __init__(self, function: ir.Function) -> None:
        self.function = function
        self.owned = ownership(function)

    def __call__(self, arguments: Sequence[Any]) -> list[Any]:
        return self.counted(arguments)[0]

    def counted(self, arguments: Sequence[Any]) -> tuple[list[Any], int]:
        """The results, and the number of operations that they took."""
        run = _Run(self)
        for parameter, argument in zip(self.function.parameters, arguments, strict=True):
            run.values.update(zip(parameter.shape, map(np.int64, np.shape(argument)), strict=True))
            run.values[parameter] = np.asarray(argument)[()]
        with np.errstate(all="ignore"):
            results = run.block(self.function.body)
        return [np.array(result) for result in results], run.operations


class _Values(dict[ir.Atom, Any]):
    def __missing__(self, atom: ir.Atom) -> Any:
        assert isinstance(atom, ir.Const)
        return self.setdefault(atom, atom.dtype.numpy.type(atom.value))


class _Run:
    def __init__(self, reference: Reference) -> None:
        self.owned = reference.owned
        self.values = _Values()
        self.operations = 0

    def each(self, atoms: Iterable[ir.Atom]) -> list[Any]:
        return [self.values[atom] for atom in atoms]

    def shape(self, sizes: Iterable[ir.Atom]) -> list[int]:
        return [max(int(size), 0) for size in self.each(sizes)]

    def block(self, block: ir.Block) -> list[Any]:
        for statement in block.statements:
            self.operations += 1
            self.values.update(zip(statement.results, self.statement(statement), strict=True))
        results = self.each(block.results)
        for position, result in enumerate(results):
            if result.ndim and (block, position) not in self.owned.results:
                self.operations += result.size
        return results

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
                return [values[op.array][self.position(statement, values[op.array], op.indices)]]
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
                return self.written(array.reshape(shape))
            case ir.Sweep():
                kind, vectors = SWEEPS[op.kind], self.each(op.vectors)
                if kind.selects and not vectors[0].size:
                    raise failure_of(statement).error()
                self.operations += vectors[0].size
                return [kind.evaluate(*vectors, axis=0)]
            case ir.Open():
                start = np.array(values[op.start])
                return [start] if statement in self.owned.starts else self.written(start)
            case ir.Close():
                return [values[op.accumulator][()]]
            case ir.Assert() if not values[op.condition]:
                raise failure_of(statement).error(self.each(op.details))
        return []

    def loop(self, statement: ir.Statement, op: ir.For) -> list[Any]:
        results = [np.zeros(self.shape(each.shape), each.dtype.numpy) for each in statement.results]
        for index in range(self.values[op.bound]):
            self.values[op.index] = np.int64(index)
            self.operations += 1
            for result, value, summed in zip(results, self.block(op.body), op.summed, strict=True):
                if summed:
                    result += value
                else:
                    result[index] = value
        return [result[()] for result in results]
