"""Turn a function, with the classes of its sizes, into the assembly of a kernel.

`schedule_function` runs the passes, and `write_kernel` generates the code. Note [Guards] describes
how a kernel is called.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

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
from chad.interp.native.codegen import scalars
from chad.interp.native.codegen.frame import Kernel
from chad.interp.native.codegen.memory import View
from chad.interp.native.codegen.optimism import has_nan, with_plain_products
from chad.interp.native.codegen.tasks import Tasks
from chad.interp.native.host import Effort
from chad.interp.native.passes.ahead import compute_ahead
from chad.interp.native.passes.blocking import isolate_products
from chad.interp.native.passes.deferring import defer_products
from chad.interp.native.passes.filling import fill_by_loops
from chad.interp.native.passes.gathers import as_gathers
from chad.interp.native.passes.interiors import split_off_edges
from chad.interp.native.passes.joining import Places, sizes_first, split_into_pieces
from chad.interp.native.passes.lowering import lowered
from chad.interp.native.passes.powers import tabulate_powers
from chad.interp.native.passes.recomputing import recompute_elements
from chad.interp.native.passes.refolding import refold
from chad.interp.native.passes.schedule import Schedule
from chad.interp.native.passes.sinking import sink_short_loops
from chad.interp.native.passes.size_classes import SizeClass
from chad.interp.native.passes.storage import Storage, repeat_fills
from chad.interp.native.passes.tuning import copy_reused_rows, merge_adds
from chad.interp.native.passes.wavefronts import along_diagonals
from chad.interp.native.passes.wrapping import risky_statements
from chad.interp.native.runtime import calls
from chad.interp.native.runtime.workspace import Workspace
from chad.interp.rounding import rounded_products
from chad.interp.sizes import Estimates
from chad.lang import ir
from chad.lang.errors import NOWHERE
from chad.lang.frozen import frozen
from chad.lang.ir import Atom
from chad.simplify.accumulators import dissolve_accumulators, sum_fixed_adds
from chad.simplify.dead_code import remove_dead_code
from chad.simplify.fusion import fuse_loops

# A result of a computed size is allocated early only below this many elements.
_MOST_EARLY = 1 << 28
_MOST_ROUNDS = 4
_MOST_SCALARS = 4000  # in one block, since register allocation takes quadratic time


@frozen
class Scheduled:
    """A function after all the passes, with the decisions that code generation needs."""

    function: ir.Function
    schedule: Schedule
    bits: Mapping[Atom, int]
    watched: Sequence[int]  # the results to test for NaN; see `codegen.optimism`

    @property
    def effort(self) -> Effort:
        """How hard LLVM should optimise this kernel."""
        body = self.function.body
        blocks = [body, *(inner for each in body.walk() for inner in ir.blocks(each.op))]
        scalars_in = (sum(not each.shape for each in block.definitions) for block in blocks)
        return Effort.LEAST if max(scalars_in) > _MOST_SCALARS else Effort.USUAL


def schedule_function(
    function: ir.Function, classes: Mapping[Atom, SizeClass], host: Host, careful: bool = False
) -> Scheduled:
    """Run the passes for these classes of sizes. With `careful`, every `scale` stays exact."""
    known = {
        size: ir.constant(each.low, size.dtype) for size, each in classes.items() if each.is_exact
    }
    estimates = {size: each.typical for size, each in classes.items()}
    function = lowered(function, known)

    def after(rewrite: Callable[[ir.Block, Estimates], ir.Block]) -> ir.Function:
        draft = rewrite(function.body, Estimates(function.body, estimates))
        return (
            function if draft is function.body else refold(ir.Function(function.parameters, draft))
        )

    function = after(as_gathers)
    for _ in range(_MOST_ROUNDS):
        start = function
        function = after(lambda body, _: dissolve_accumulators(sum_fixed_adds(body)))
        function = after(lambda body, _: fuse_loops(body))
        function = after(recompute_elements)
        if function is start:
            break
    function = after(defer_products)
    function, watched = (function, []) if careful else with_plain_products(function)
    function = isolate_products(after(tabulate_powers), estimates)
    function = split_off_edges(after(sink_short_loops))
    function = after(split_into_pieces)
    function = after(along_diagonals)
    function = after(compute_ahead)
    body = copy_reused_rows(merge_adds(function.body), Estimates(function.body, estimates))
    body = remove_dead_code(ir.Function(function.parameters, repeat_fills(body))).body
    body = fill_by_loops(body, Estimates(body, estimates))
    schedule = Schedule(body, Estimates(body, estimates), host)
    bits = {size: each.bits for size, each in classes.items()}
    return Scheduled(ir.Function(function.parameters, body), schedule, bits, watched)


def write_kernel(plan: Scheduled) -> Kernel:
    """Generate the assembly of a kernel."""
    function, body = plan.function, plan.function.body
    risky = risky_statements(body, plan.bits)
    kernel = Kernel(
        Module(plan.schedule.host),
        plan.schedule,
        Storage(body),
        Places(body),
        risky,
        rounded_products(body),
    )
    code = Routine(kernel.module, calls.KERNEL, I1, [POINTER, POINTER, POINTER])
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

    given = set(frame.values)
    with frame.block(ir.Block(tuple(sizes_first(body)))):
        pass

    def is_early(result: Atom) -> bool:
        """Tell whether a result can be allocated before the body runs.

        A computed size that may be huge has to wait, since an assert may be there to refuse it.
        """
        sizes, estimates = ir.variables(result.shape), plan.schedule.sizes
        modest = all(map(estimates.knows, sizes)) and estimates.count(result.shape) < _MOST_EARLY
        return sizes <= (frame.values.keys() if modest else given)

    # Making a NumPy array needs the GIL. So results of known sizes are allocated before it is
    # released, and are written in place.
    early = {
        position: new_result(position)
        for position, result in enumerate(body.results)
        if is_early(result)
    }
    for position, view in early.items():
        if view.shape:
            frame.direct(body, position, view, body.results[position].shape)
    workspace["python"] = code.call("PyEval_SaveThread", POINTER)
    with frame.block(body):
        for watched in ir.in_order(ir.variables(body.results[at] for at in plan.watched)):
            frame.fail_if(has_nan(frame.values[watched]), calls.FOUND_NAN)
        code.call("PyEval_RestoreThread", "void", workspace.link("python"))
        workspace["python"] = 0
        for position, result in enumerate(body.results):
            frame.put(early.get(position) or new_result(position), result)
    code.finish(False)
    return kernel


def _read_inputs(frame: Tasks, function: ir.Function) -> None:
    """Bind each parameter to its words in the kernel's inputs."""
    word = frame.code.parameters[1]
    for parameter in function.parameters:
        element = scalars.ELEMENTS[parameter.dtype]
        if parameter.shape:
            for axis, size in enumerate(parameter.shape, 1):
                frame.values.setdefault(size, word.at(axis).load())
            shape = tuple(map(frame.scalar, parameter.shape))
            # Only floats are taken to be unchanging. Otherwise LLVM could check an index, read it
            # again, and find it changed by another thread.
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
