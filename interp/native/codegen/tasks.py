"""Generate code for a long `for` as a routine of its own, which is called a task.

Equal loops then share one task, and LLVM can compile several tasks at once. A task may also run on
threads. See Note [Shares].

An accumulator is common to all shares if each iteration adds to a part of its own. Otherwise every
share but the first gets a spare copy, and the copies are added up in order.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from chad.interp.native.assembly import DOUBLE, I1, I64, Ramp, Routine, Value
from chad.interp.native.codegen import scalars
from chad.interp.native.codegen.loops import Loops
from chad.interp.native.codegen.memory import View
from chad.interp.native.codegen.statements import Results
from chad.interp.native.passes.contention import contended
from chad.interp.native.runtime import workers
from chad.interp.native.runtime.workspace import Workspace, give_back
from chad.lang import ir
from chad.lang.ir import Statement, Var

_CYCLES_FOR_CALL = 2000  # beside a loop that takes this long, a call costs nothing
_BRIEF_CYCLES = 200_000  # see Note [Shares]
_PADDING = 128  # the elements between two shares' accumulators, so that they share no cache line
_RAGGED_ROUNDS = 8  # each share takes this many pieces of a loop whose iterations differ in cost


class Tasks(Loops):
    """The whole code generator. It adds threads to `Loops`."""

    def loop(self, statement: Statement, op: ir.For | ir.Loop) -> Results:
        schedule = self.kernel.schedule
        if isinstance(op, ir.For) and self.lanes == 1 and statement not in schedule.nests:
            if statement in schedule.threaded:
                return self._on_threads(statement, op)
            if schedule.cycles[statement] >= _CYCLES_FOR_CALL:
                return self._called(statement, op)
        return super().loop(statement, op)

    def _called(self, statement: Statement, op: ir.For) -> Results:
        """Emit a call of a task that runs the whole loop on this thread."""
        outputs = [self.allocate(each) if each.shape else None for each in statement.results]
        sums = self.code.reserve(I64, len(summed := _summed(statement)))
        task, data = self._task(statement, op, outputs, None, sums)
        self.stop_if(self.code.call(task.name, I1, self.workspace, data, 0, 1))
        self.spend(self.scalar(op.bound).at_least(0) * self._step_cycles(statement, op))
        totals = [sums.at(at).load(element) for at, element in enumerate(summed)]
        return [each or totals.pop(0) for each in outputs]

    def _on_threads(self, statement: Statement, op: ir.For) -> Results:
        code, own = self.code, {each: self.view(each) for each in contended(statement, op)}
        outputs = [self.allocate(each) if each.shape else None for each in statement.results]
        shares = self._shares(statement, op, list(own.values()))
        spares = {
            accumulator: self.fresh((shares - 1, view.count + _PADDING), view.element, pooled=True)
            for accumulator, view in own.items()
        }
        sums = code.reserve(I64, workers.MOST_THREADS * len(summed := _summed(statement)))
        task, data = self._task(statement, op, outputs, spares, sums)
        is_brief = self._work(statement, op) < _BRIEF_CYCLES
        self.stop_if(workers.launch(self.workspace, task, data, shares, is_brief))

        totals = [code.cell(sums.at(at).load(element)) for at, element in enumerate(summed)]
        with code.count(shares, 1) as share:
            for at, total in enumerate(totals):
                total.set(total.value + sums.at(share * len(totals) + at).load(total.element))
            for accumulator, spare in spares.items():
                self._merge(own[accumulator], spare.part([share - 1]))
        for spare in spares.values():
            give_back(self.workspace, spare.pointer)
        self.spend(self.scalar(op.bound).at_least(0) * self._step_cycles(statement, op))
        return [each or totals.pop(0).value for each in outputs]

    def _step_cycles(self, statement: Statement, loop: ir.For) -> int:
        schedule = self.kernel.schedule
        return int(min(schedule.cycles[statement] / max(schedule.steps(loop), 1), 1e9)) + 1

    def _work(self, statement: Statement, loop: ir.For) -> Value:
        count = self.scalar(loop.bound).at_least(0)
        return count.cast("sitofp", DOUBLE) * self._step_cycles(statement, loop)

    def _unit(self, statement: Statement) -> int:
        """Return the loop's widest number of lanes. Shares are cut at multiples of that."""
        lanes = self.kernel.schedule.lanes.get(statement)
        return lanes.widths[0] if lanes else 1

    def _shares(self, statement: Statement, loop: ir.For, own: Sequence[View]) -> Value:
        """Emit the choice of how many shares to cut a loop into, from its estimated work."""
        count = self.scalar(loop.bound).at_least(0)
        work = self._work(statement, loop)
        # Each share clears its own accumulators, and then one thread adds them all up.
        merged = sum((each.count for each in own), count.like(1)).cast("sitofp", DOUBLE)
        least = self.kernel.schedule.least_share(statement)
        worth = (work / (least + 2 * merged)).at_most((work / merged).intrinsic("sqrt"))
        shares = worth.at_most(workers.MOST_THREADS).cast("fptosi", I64)
        most = Workspace(self.workspace)["threads"].at_most(count // self._unit(statement))
        return shares.at_most(most).at_least(1)

    def _merge(self, total: View, spare: View) -> None:
        """Add one share's spare accumulator to the total."""
        width, count = 2 * self.kernel.module.host.lanes(total.element), total.count
        for start, stop, lanes in (
            (count.like(0), count & -width, width),
            (count & -width, count, 1),
        ):
            with self.code.count(stop, start, lanes) as at:
                position = Ramp(at, at.like(1), lanes) if lanes > 1 else at
                total.flat(position).add(spare.flat(position).load(), lanes)

    def _task(
        self,
        statement: Statement,
        loop: ir.For,
        outputs: Sequence[View | None],
        spares: dict[Var, View] | None,
        sums: Value,
    ) -> tuple[Routine, Value]:
        """Write the routine that runs one share. Return it, and the data to pass it.

        Without `spares` it runs the whole loop.
        """
        module = self.kernel.module
        task = Loops(self.kernel, workers.new_task(module, f"task.{len(self.kernel.tasks)}"))
        _, data, share, _ = task.code.parameters
        sent: dict[Value, Value] = {}

        def send(value: Value) -> Value:
            """Pass a value of the caller to the task, and return it as the task sees it."""
            if value.known is not None:
                return task.code.number(value.known, value.element)
            if value not in sent:
                sent[value] = data.at(len(sent)).load(value.element)
            return sent[value]

        for variable in ir.in_order(statement.free):
            value = self.values[variable]
            task.values[variable] = _sent(value, send) if isinstance(value, View) else send(value)
        rows, place = [each and _sent(each, send) for each in outputs], send(sums)
        if spares is None:
            zero = task.code.number(0)
            totals = task.iterate(statement, loop, zero, task.scalar(loop.bound), rows)
        else:
            task.shared = statement.writes.difference(spares)
            for accumulator, spare in spares.items():
                first, mine = task.view(accumulator), _sent(spare, send).part([share - 1]).start
                task.values[accumulator] = own = replace(
                    first, pointer=share.equals(0).pick(first.pointer, mine)
                )
                with task.code.when(share > 0):
                    task.fill(own, task.code.number(0, own.element))
            totals = self._one_share(task, statement, loop, rows)
        for at, total in enumerate(totals):
            place.at(share * len(totals) + at).store(total)
        task.code.finish(False)

        words = self.code.reserve(I64, len(sent))
        for at, value in enumerate(sent):
            words.at(at).store(value)
        if (routine := self.kernel.tasks.setdefault(task.code.body, task.code)) is not task.code:
            del module.routines[task.code.name]
        return routine, words

    def _one_share(
        self, task: Loops, statement: Statement, loop: ir.For, rows: Sequence[View | None]
    ) -> list[Value]:
        """Emit the iterations of the task's own share, and return their sums."""
        code, (_, _, share, shares) = task.code, task.code.parameters
        totals = [code.cell(code.number(0, element)) for element in _summed(statement)]
        pieces = shares * (_RAGGED_ROUNDS if self.kernel.schedule.is_ragged(loop) else 1)
        with code.count(pieces, share, shares) as piece:
            count = task.scalar(loop.bound).at_least(0)
            start, stop = workers.share_of(count, piece, pieces, self._unit(statement))
            for total, part in zip(
                totals, task.iterate(statement, loop, start, stop, rows), strict=True
            ):
                total.set(total.value + part)
        return [each.value for each in totals]


def _summed(statement: Statement) -> list[str]:
    """Return the element type of each sum that a `for` gives."""
    return [scalars.ELEMENTS[each.dtype] for each in statement.results if not each.shape]


def _sent(view: View, send: Callable[[Value], Value]) -> View:
    pointer, shape = send(view.start), tuple(map(send, view.shape))
    return replace(view, pointer=pointer, offset=pointer.code.number(0), shape=shape, pooled=False)
