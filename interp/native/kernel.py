"""From a function and the classes of its sizes to the text of a kernel. See Note [Guards]."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from chad.interp.native import scalars
from chad.interp.native.ahead import computed_ahead
from chad.interp.native.assembly import (
    DOUBLE,
    FLOAT,
    I1,
    I32,
    POINTER,
    Host,
    Module,
    Routine,
    Value,
)
from chad.interp.native.blocking import blocked
from chad.interp.native.frame import Kernel
from chad.interp.native.host import Effort
from chad.interp.native.lowering import lowered
from chad.interp.native.memory import View
from chad.interp.native.runtime import calls
from chad.interp.native.runtime.workspace import Workspace
from chad.interp.native.schedule import Schedule
from chad.interp.native.size_classes import SizeClass
from chad.interp.native.storage import Storage, with_own_fills
from chad.interp.native.tasks import Tasks
from chad.interp.native.wrapping import risky_statements
from chad.interp.sizes import Estimates
from chad.lang import ir
from chad.lang.errors import NOWHERE
from chad.lang.ir import Atom
from chad.simplify.driver import fold

NAME = "kernel"
_MOST_SCALARS = 4000  # in one block; finding registers for them takes time for their square


@dataclass(frozen=True)
class Scheduled:
    function: ir.Function
    schedule: Schedule
    bits: Mapping[Atom, int]

    @property
    def effort(self) -> Effort:
        body = self.function.body
        blocks = [body, *(inner for each in body.walk() for inner in ir.blocks(each.op))]
        scalars_in = (sum(not each.shape for each in block.definitions) for block in blocks)
        if max(scalars_in) > _MOST_SCALARS:
            return Effort.LEAST
        states = (state for each in body.walk() for state in ir.bound_by(each.op))
        small_matrices = any(each.shape and not ir.variables(each.shape) for each in states)
        return Effort.PACKING if small_matrices else Effort.USUAL


def scheduled(function: ir.Function, classes: Mapping[Atom, SizeClass], host: Host) -> Scheduled:
    known = {
        size: ir.constant(each.low, size.dtype) for size, each in classes.items() if each.is_exact
    }
    estimates = {size: each.typical for size, each in classes.items()}
    function = blocked(lowered(function, known), estimates)
    draft = computed_ahead(function.body, Estimates(function.body, estimates))
    if draft is not function.body:
        function = fold(ir.Function(function.parameters, draft))
    body = with_own_fills(function.body)
    schedule = Schedule(body, Estimates(body, estimates), host)
    bits = {size: each.bits for size, each in classes.items()}
    return Scheduled(ir.Function(function.parameters, body), schedule, bits)


def written(plan: Scheduled) -> Kernel:
    function, body = plan.function, plan.function.body
    risky = risky_statements(body, plan.bits)
    kernel = Kernel(Module(plan.schedule.host), plan.schedule, Storage(body), risky)
    code = Routine(kernel.module, NAME, I1, [POINTER, POINTER, POINTER])
    frame, workspace = Tasks(kernel, code), Workspace(code.parameters[0])
    _read_inputs(frame, function)

    def new_result(position: int) -> View:
        result = body.results[position]
        maker = body.definitions.get(result) if isinstance(result, ir.Var) else None
        frame.location = maker.location if maker else NOWHERE
        shape, element = frame.lengths(result.shape), scalars.ELEMENTS[result.dtype]
        data = calls.new_result(code.parameters[2], position, element, shape)
        frame.out_of_memory_if(data.equals(0))
        return frame.at_pointer(data, shape, element)

    # NumPy's arrays need the GIL. Those of known sizes come first, and are written in place.
    early = {
        position: new_result(position)
        for position, result in enumerate(body.results)
        if ir.variables(result.shape) <= frame.values.keys()
    }
    for position, view in early.items():
        if view.shape:
            frame.direct(body, position, view, body.results[position].shape)
    workspace["python"] = code.call("PyEval_SaveThread", POINTER)
    with frame.block(body):
        code.call("PyEval_RestoreThread", "void", workspace.link("python"))
        workspace["python"] = 0
        for position, result in enumerate(body.results):
            frame.put(early.get(position) or new_result(position), result)
    code.finish(False)
    return kernel


def _read_inputs(frame: Tasks, function: ir.Function) -> None:
    word = frame.code.parameters[1]
    for parameter in function.parameters:
        element = scalars.ELEMENTS[parameter.dtype]
        if parameter.shape:
            for axis, size in enumerate(parameter.shape, 1):
                frame.values.setdefault(size, word.at(axis).load())
            shape = tuple(map(frame.scalar, parameter.shape))
            # An index could be checked, read again, and found changed by another thread.
            fixed = parameter.dtype.is_float
            view = View(word.load(POINTER), frame.code.number(0), shape, element, fixed=fixed)
            frame.values[parameter] = view
        else:
            frame.values[parameter] = _scalar(word, element)
        word = word.at(1 + len(parameter.shape))


def _scalar(word: Value, element: str) -> Value:
    if element in (DOUBLE, FLOAT):
        return scalars.OPERATIONS["f64" if element == DOUBLE else "f32"](word.load(DOUBLE))
    return word.load().cast("trunc", element) if element in (I32, I1) else word.load()
