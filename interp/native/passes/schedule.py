"""Choose how each `for` runs: in lanes, on threads, as a matrix product, or one step at a time.

The choice rests on a rough count of cycles. Each loop of a nest is tried as the one with the lanes
(Note [Lanes]), at several widths. Many lanes hide the latency of a sum, and share the work that is
the same in all of them. Few lanes waste less at the end of a short range.
"""

from __future__ import annotations

from chad.interp.native.assembly import BYTES, DOUBLE, Host
from chad.interp.native.codegen import scalars
from chad.interp.native.passes import costs
from chad.interp.native.passes.costs import CALL, PLAIN, primitive_cycles
from chad.interp.native.passes.sites import Dependence, Nest
from chad.interp.native.passes.variance import Kind, Variance
from chad.interp.sizes import Estimates
from chad.lang import ir
from chad.lang.frozen import frozen
from chad.lang.ir import Block, Const, Statement
from chad.lang.ops.operations import OPERATIONS
from chad.lang.ops.primitives import is_heavy

# The least work that is worth handing to another thread. In a loop of steps, that one is awake.
_SHARE, _REPEATED_SHARE, _REPEATS = 20_000, 2_500, 8
_LATENCY = 4.0  # the cycles before the next term can be added to a sum
_LOOP_ENTRY = 4.0
_MASKED = 1.5  # how much longer a step takes under a mask
_ACROSS_LANES = 3.5
_LARGEST_WIDE_BODY = 300  # in statements, since each is compiled once for each register of lanes
_CODE_PRICE = 5e-5  # the share of the running time that one more compiled statement must save
_ROUTINE_WEIGHT, _LOOP_WEIGHT = 10, 10  # what a maths routine and a loop count as, in statements
_BLAS_AXIS = 200


@frozen
class Lanes:
    """How a loop runs in lanes: at each width in turn, while that many iterations are left."""

    widths: tuple[int, ...]
    masked: bool  # the last width takes the rest under a mask; if not, they run one at a time
    variance: Variance
    # If true there is one width, and the last step ends with the range, so it repeats iterations.
    backs_up: bool = False


class Schedule:
    """Decides how each `for` of a function runs.

    `lanes`, `nests` and `threaded` hold the loops that get lanes, are matrix products, and get
    threads. `obstacles` says why a loop cannot have lanes.
    """

    def __init__(self, body: Block, sizes: Estimates, host: Host) -> None:
        self.sizes, self.host = sizes, host
        self.lanes: dict[Statement, Lanes] = {}
        self.nests: dict[Statement, Nest] = {}
        self.threaded: set[Statement] = set()
        self.obstacles: dict[Statement, str] = {}
        # The estimated cost of each `for` outside any lanes.
        self.cycles: dict[Statement, float] = {}
        self._dependence = Dependence(body)
        self._frequencies: dict[Statement, float] = {}
        self._variances: dict[Statement, Variance] = {}
        self._steps_in_lanes: dict[tuple[Statement, int], float] = {}  # the cycles at each width
        self._count(body, 1)
        # Choose twice. The first choice is for speed alone, and gives the total time. The second
        # uses that to see where more code would not pay.
        self._total = 0.0
        self._total = self._choose_in(body)
        self.lanes.clear()
        self._choose_in(body)
        self._choose_threads(body)

    def uses_blas(self, nest: Nest) -> bool:
        """Tell whether a product is large enough for BLAS.

        BLAS copies its operands, and uses each copied element at least as many times as the
        shortest axis is long. With AVX-512 our own kernel is as fast at any size, and BLAS may
        not have been built for that.
        """
        is_large = min(self.sizes(each.bound) for each in nest.axes) >= _BLAS_AXIS
        return is_large and self.host.vector_bytes < 64

    def is_hot(self, statement: Statement) -> bool:
        """Tell whether a function call at this statement would show in the total time."""
        return self._frequencies[statement] * CALL > self._total / 20

    def least_share(self, statement: Statement) -> int:
        """Return the least work that is worth handing to another thread, in cycles."""
        return _REPEATED_SHARE if self._frequencies[statement] >= _REPEATS else _SHARE

    def _count(self, block: Block, times: float) -> None:
        """Estimate how many times each statement runs."""
        for statement in block.statements:
            self._frequencies[statement], op = times, statement.op
            for inner in ir.blocks(op):
                self._count(
                    inner, times * (self.steps(op) if isinstance(op, ir.For | ir.Loop) else 1)
                )

    def is_ragged(self, loop: ir.For) -> bool:
        """Tell whether the bounds of a loop's inner loops depend on its index."""
        inner = (each.op for each in loop.body.walk())
        bounds = [each.bound for each in inner if isinstance(each, ir.For | ir.Loop) and each.bound]
        return loop.index in self._dependence.on(*bounds)

    def steps(self, loop: ir.For | ir.Loop) -> float:
        return costs.steps(loop, self.sizes)

    def _choose_in(self, block: Block) -> float:
        """Choose lanes for the loops in a block, and return the block's estimated cycles."""
        total = 0.0
        for statement in block.statements:
            op = statement.op
            if isinstance(op, ir.For):
                self.cycles[statement] = self._choose_lanes(statement, op)
                total += self.cycles[statement]
            elif isinstance(op, ir.Loop):
                total += _LOOP_ENTRY + self.steps(op) * max(self._choose_in(op.body) + 1, _LATENCY)
            elif isinstance(op, ir.If):
                total += 1 + (self._choose_in(op.then) + self._choose_in(op.otherwise)) / 2
            else:
                total += self._simple_cycles(statement, None, 1, 1)
        return total

    def _choose_lanes(self, statement: Statement, loop: ir.For) -> float:
        """Choose the cheapest way to run a `for`, and return its estimated cycles."""
        inside = list(loop.body.walk())
        dtypes = {atom.dtype for each in inside for atom in (*each.results, *ir.operands(each.op))}
        elements = [scalars.ELEMENTS[each] for each in dtypes if each.is_float]
        register = self.host.lanes(max(elements, key=BYTES.__getitem__, default="double"))
        if nest := Nest.of(statement, self._dependence, self.sizes):
            self.nests[statement] = nest
            return 100 + self.sizes.count(each.bound for each in nest.axes) / (1.5 * register)
        count, stores = self.steps(loop), PLAIN * len(statement.results)
        step = max(self._choose_in(loop.body) + stores + 0.5, _LATENCY * any(loop.summed))
        if statement not in self._variances:
            self._variances[statement] = Variance(loop)
        best, variance = _LOOP_ENTRY + count * step, self._variances[statement]
        if variance.obstacle or not self.nests.keys().isdisjoint(inside):
            self.obstacles[statement] = variance.obstacle or "it holds a matrix product"
            return best

        def at(width: int) -> float:
            if (statement, width) not in self._steps_in_lanes:
                self._steps_in_lanes[statement, width] = one_step(width)
            return self._steps_in_lanes[statement, width]

        def one_step(width: int) -> float:
            cycles = self._cycles_in_lanes(loop.body, variance, width, -(-width // register)) + 1
            for result in statement.results:  # the rows of neighbouring lanes are far apart
                row = self.sizes.count(result.shape[1:])
                cycles += width * row if len(result.shape) > 1 else 0.5 * width / register
            return max(cycles, _LATENCY * any(loop.summed))

        chosen, score = None, 0.9 * best
        weight = len(inside) + _ROUTINE_WEIGHT * sum(map(is_heavy, inside)) + _LOOP_WEIGHT
        price = _CODE_PRICE * weight * self._total / max(self._frequencies[statement], 1)
        for widths, masked in self._options(loop, register, len(inside)):
            cycles, left = _LOOP_ENTRY + _ACROSS_LANES * sum(loop.summed), count
            for width in widths[: len(widths) - masked]:
                # A range that is not known exactly leaves half a vector over, on average.
                whole = (
                    left // width if isinstance(loop.bound, Const) else max(left / width - 0.5, 0)
                )
                left -= whole * width
                cycles += whole * at(width) + 1
            if masked:
                cycles += _MASKED * at(register) * (left / register + 0.5 * min(left, 1))
            else:
                cycles += left * step
            copies = sum(1 + width / register for width in widths)
            if cycles + price * copies < score:
                best, chosen, score = (
                    cycles,
                    Lanes(widths, masked, variance),
                    cycles + price * copies,
                )
        for width in self._widths(register, len(inside)) if isinstance(loop.bound, Const) else ():
            masks = (
                PLAIN
                * width
                / register
                * (len(statement.writes) + sum(loop.summed))
                * (count % width > 0)
            )
            cycles = _LOOP_ENTRY + _ACROSS_LANES * sum(loop.summed)
            cycles += -(-count // width) * (at(width) + masks)
            if width <= count and cycles + price * (1 + width / register) < score:
                best, score = cycles, cycles + price * (1 + width / register)
                chosen = Lanes((width,), False, variance, backs_up=True)
        if chosen:
            for each in inside:
                self.lanes.pop(each, None)
            self.lanes[statement] = chosen
        return best

    def _widths(self, register: int, weight: int) -> list[int]:
        return [register, *(k * register for k in (2, 4) if k * weight <= 4 * _LARGEST_WIDE_BODY)]

    def _options(
        self, loop: ir.For, register: int, weight: int
    ) -> list[tuple[tuple[int, ...], bool]]:
        """List the choices of widths to try, each with whether its last width is masked."""
        wide = self._widths(register, weight)[1:]
        if isinstance(loop.bound, Const):
            count = loop.bound.value
            if count < 2:
                return []
            if count <= max(wide, default=register):
                return [((count,), False)]
        light = not any(is_heavy(each) for each in loop.body.statements)
        firsts = wide if light else [register, *wide]
        return [((*first, register), not light) for first in ((), *zip(firsts, strict=True))]

    def _cycles_in_lanes(
        self, block: Block, variance: Variance, width: int, registers: int
    ) -> float:
        """Estimate the cycles of one pass over a block, in `width` lanes."""
        total = 0.0
        for statement in block.statements:
            op = statement.op
            inner = sum(
                self._cycles_in_lanes(each, variance, width, registers) for each in ir.blocks(op)
            )
            if isinstance(op, ir.For | ir.Loop):
                inner += 0.5 + 0.5 * registers * len(statement.results)
                chained = isinstance(op, ir.Loop) or any(op.summed)
                total += _LOOP_ENTRY + self.steps(op) * max(inner, _LATENCY * chained)
            elif isinstance(op, ir.If):
                masks = 2 + registers * (1 + len(statement.results))
                total += masks + inner if variance(op.condition) else 1 + inner / 2
            else:
                total += self._simple_cycles(statement, variance, width, registers)
        return total

    def _simple_cycles(
        self, statement: Statement, variance: Variance | None, width: int, registers: int
    ) -> float:
        """Estimate the cycles of a statement that has no block."""
        op, results = statement.op, statement.results
        if isinstance(op, ir.Index | ir.Add | ir.Update):
            adds, array = isinstance(op, ir.Add), ir.operands(op)[0]
            row = 1 if isinstance(op, ir.Index) else self.sizes.count(op.value.shape)
            cycles = row * (1.0 if adds else PLAIN) + PLAIN * op.checked
            kind = variance.access(array, op.indices) if variance else Kind.SAME
            if kind is Kind.SAME:
                return cycles + (_ACROSS_LANES + 0.3 * registers) * (adds and width > 1)
            return cycles * registers if kind is Kind.NEXT else (cycles + 0.3 * kind) * width
        if isinstance(op, ir.Apply):
            kind = variance(*results) if variance else Kind.SAME
            width, registers = (width, registers) if kind is Kind.VARYING else (1, 1)
            return primitive_cycles(op, width, registers)
        arrays = [each for each in (*results, *ir.operands(op)) if each.shape]
        size = max((self.sizes.count(each.shape) for each in arrays), default=0)
        if isinstance(op, ir.Call):
            return 500 + size * self.sizes.count(op.operands[0].shape[:1]) / 8
        if isinstance(op, ir.Open | ir.Close):
            return 0
        if isinstance(op, ir.Sweep):
            return size * max(_LATENCY, registers) if variance else 12 + size / 2
        return PLAIN + 0.5 * size * (registers if variance else 0.25)

    def _choose_threads(self, block: Block) -> None:
        """Give threads to the outermost `for`s that have enough work."""
        for statement in block.statements:
            op = statement.op
            if isinstance(op, ir.For):
                if statement in self.nests or self.cycles[statement] < self.least_share(statement):
                    continue
                # A loop with few iterations leaves the threads to the loops inside it.
                few = isinstance(op.bound, Const) and op.bound.value < 4
                lanes = self.lanes.get(statement)
                if lanes and ir.equals(op.bound, lanes.widths[0]):  # it takes one step
                    continue
                if (lanes or not few) and not _calls_python(op.body):
                    self.threaded.add(statement)
                    if lanes and lanes.backs_up:  # which would reach into another thread's share
                        widths = (*lanes.widths, self.host.lanes(DOUBLE))
                        self.lanes[statement] = Lanes(widths, True, lanes.variance)
                    continue
            for inner in ir.blocks(op):
                self._choose_threads(inner)


def _calls_python(block: Block) -> bool:
    """Tell whether the block needs the GIL, which only the caller's own thread may take."""
    calls = (each.op for each in block.walk() if isinstance(each.op, ir.Call))
    return any(OPERATIONS[each.name].native is None for each in calls)
