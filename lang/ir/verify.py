"""Check the IR's invariants. A failure is our bug, never the user's."""

from __future__ import annotations

from collections.abc import Iterable
from typing import assert_never

from chad.lang import ir
from chad.lang.ir import BOOL, I64, Atom, DType, Var
from chad.lang.ops.operations import OPERATIONS
from chad.lang.ops.primitives import PRIMITIVES
from chad.lang.ops.sweeps import SWEEPS

_Type = tuple[DType, int]


class InvalidIRError(Exception):
    pass


def verify(function: ir.Function) -> None:
    """Check that variables are bound once and in scope, types agree, and accumulators close."""
    verifier = _Verifier()
    verifier.block(function.body, dict.fromkeys([*function.sizes, *function.parameters]))


def _require(holds: object, problem: str, where: object) -> None:
    if not holds:
        raise InvalidIRError(f"{problem}: {str(where)[:300]}")


def _type(atom: Atom) -> _Type:
    return atom.dtype, len(atom.shape)


class _Verifier:
    def __init__(self) -> None:
        self.seen: set[Var] = set()
        self.in_scope: set[Var] = set()
        self.accumulators: set[Var] = set()

    def block(self, block: ir.Block, bound: Iterable[Var] = ()) -> list[_Type]:
        own = list(bound)
        self.bind(own)
        for statement in block.statements:
            op = statement.op
            self.read(ir.operands(op)[isinstance(op, ir.Add | ir.Close) :])
            expected = self.result_types(op, block)
            _require(expected == list(map(_type, statement.results)), "wrong results", statement)
            self.bind(statement.results)
            own += statement.results
            if isinstance(op, ir.Open):
                self.accumulators.add(statement.results[0])
        self.read(block.results)
        self.in_scope.difference_update(own)
        return list(map(_type, block.results))

    def bind(self, results: Iterable[Var]) -> None:
        for result in results:
            _require(result not in self.seen, "bound twice", result)
            self.integers(result.shape)
            self.read(result.shape)
            self.seen.add(result)
            self.in_scope.add(result)

    def read(self, atoms: Iterable[Atom]) -> None:
        for atom in ir.variables(atoms):
            _require(atom in self.in_scope, "not in scope", atom)
            _require(atom not in self.accumulators, "an accumulator is read", atom)

    def integers(self, atoms: Iterable[Atom]) -> None:
        for atom in atoms:
            _require(_type(atom) == (I64, 0), "not an i64", atom)

    def element(self, array: Atom, indices: tuple[Atom, ...]) -> _Type:
        self.integers(indices)
        _require(len(indices) <= len(array.shape), "too many indices", array)
        return array.dtype, len(array.shape) - len(indices)

    def result_types(self, op: ir.Operation, block: ir.Block) -> list[_Type]:
        match op:
            case ir.Apply():
                return [_applied_type(op)]
            case ir.Index():
                _require(op.indices, "no indices", op)
                return [self.element(op.array, op.indices)]
            case ir.Fill():
                self.integers(op.shape)
                _require(not op.value.shape, "filled with an array", op)
                return [(op.value.dtype, len(op.shape))]
            case ir.Stack():
                _require(len(set(map(_type, op.elements))) == 1, "elements differ", op)
                return [(op.elements[0].dtype, len(op.elements[0].shape) + 1)]
            case ir.Reshape():
                self.integers(op.shape)
                return [(op.array.dtype, len(op.shape))]
            case ir.Sweep():
                kind, dtype = SWEEPS[op.kind], op.vectors[0].dtype
                _require(set(map(_type, op.vectors)) == {(dtype, 1)}, "not vectors", op)
                return [(kind.gives or dtype, 0 if kind.reduces else 1)]
            case ir.For():
                self.integers([op.bound, op.index])
                yields = list(zip(self.block(op.body, [op.index]), op.summed, strict=True))
                for (dtype, rank), summed in yields:
                    _require(not summed or (rank == 0 and dtype is not BOOL), "bad sum", op)
                return [(dtype, 0 if summed else rank + 1) for (dtype, rank), summed in yields]
            case ir.Call():
                return _called_types(op)
            case ir.Update():
                dtype, rank = self.element(op.array, op.indices)
                _require((dtype, rank + sum(op.spans)) == _type(op.value), "wrong value", op)
                return [_type(op.array)]
            case ir.Loop():
                states, given = list(map(_type, op.states)), self.block(op.body, ir.bound_by(op))
                _require(states == list(map(_type, op.starts)), "wrong starts", op)
                _require(states == given[: len(states)], "a state changes its type", op)
                if op.bound is None:
                    _require(states[:1] == [(BOOL, 0)] and given == states, "bad while", op)
                return [*states, *((dtype, rank + 1) for dtype, rank in given[len(states) :])]
            case ir.Derivative():
                _require(not op.body.writes, "a differentiated function adds", op)
                inputs = list(map(_type, op.inputs))
                values, seeds = op.split(self.block(op.body, op.inputs))
                sides = (inputs, [each for each in values if each[0].is_float])
                _require(seeds == sides[not op.forward], "wrong seeds", op)
                return [*values, *sides[op.forward]]
            case ir.Ruled():
                return list(map(_type, op.values))
            case ir.If():
                _require(_type(op.condition) == (BOOL, 0), "not a condition", op)
                then = self.block(op.then)
                _require(then == self.block(op.otherwise), "sides differ", op)
                return then
            case ir.Open():
                return [_type(op.start)]
            case ir.Add() | ir.Close():
                is_open = op.accumulator in self.accumulators and op.accumulator in self.in_scope
                _require(is_open, "not an open accumulator", op)
                if isinstance(op, ir.Add):
                    place = self.element(op.accumulator, op.indices)
                    _require(place == _type(op.value), "added to another type", op)
                    return []
                _require(op.accumulator in block.definitions, "closed in another block", op)
                self.in_scope.remove(op.accumulator)
                return [_type(op.accumulator)]
            case ir.Assert():
                _require(_type(op.condition) == (BOOL, 0), "not a condition", op)
                return []
            case ir.Copy():
                raise InvalidIRError(f"a draft was not rebuilt: {op}")
            case _:
                assert_never(op)


def _called_types(op: ir.Call) -> list[_Type]:
    operation, real = OPERATIONS[op.name], ir.floats(op.operands)[0].dtype
    _require(len(op.operands) == len(operation.takes), "wrong arity", op)
    for operand, wanted in zip(op.operands, operation.takes, strict=True):
        fits = operand.dtype is wanted.dtype(real) and wanted.allows_rank(len(operand.shape))
        _require(fits, "wrong operand type", op)
    known = {*operation.named_sizes([each.shape for each in op.operands]), *operation.sizes}
    return [
        (each.dtype(real), sum(name in known for name in each.sizes)) for each in operation.gives
    ]


def _applied_type(op: ir.Apply) -> _Type:
    primitive, arguments = PRIMITIVES[op.primitive], op.arguments
    _require(len(arguments) == primitive.arity, "wrong arity", op)
    if op.primitive == "where":
        _require(_type(arguments[0]) == (BOOL, 0), "not a condition", op)
        arguments = arguments[1:]
    dtype = arguments[0].dtype
    _require(set(map(_type, arguments)) == {(dtype, 0)}, "operands differ", op)
    fits = {
        "float": dtype.is_float,
        "number": dtype is not BOOL,
        "bool": dtype is BOOL,
        "any": True,
    }
    _require(fits[primitive.takes], "wrong operand type", op)
    return primitive.gives or dtype, 0
