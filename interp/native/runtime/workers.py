"""The runtime's pool of threads, and its test for Ctrl-C.

Note [Shares]
A job is a task and a number of shares, which are the parts that its work is cut into. Each share
has its own sums, so a result does not depend on which thread ran it. The workers and the caller
claim shares until none is left. If the workers are busy with another job, asleep, or lost in a
`fork`, the caller runs all the shares, with the same result. If several shares fail, the first
one's failure is reported. Each share runs in the caller's floating-point mode, and not in that of
the thread which happened to start its worker.

A *brief* job takes only microseconds, so a worker that has to wait for a core delays it many times
over. If that keeps happening, as when other programs are busy, the caller runs the brief jobs alone
for a while.

A task is a routine that takes `(workspace, data, share, shares)`, and returns whether it failed.
"""

from __future__ import annotations

from chad.interp.native.assembly import I1, I32, I64, POINTER, Module, Routine, Value
from chad.interp.native.runtime.workspace import INTERRUPTED, REPORT, Record, Workspace

MOST_THREADS = 256
_SPINS = 10_000  # a worker spins for a few tenths of a millisecond, to bridge the gap between calls
_NAP_MICROSECONDS = 50
# Each brief job adds its delay to a score, or takes 1 off if it had none.
_NAP_DELAY, _WAKING_DELAY, _MOST_DELAYS = 400, 8, 1000
_JOBS_ALONE = 4000


class _Board(Record):
    """The state that all threads share, which describes the current job."""

    FIELDS = (
        "busy",
        "workers",
        "task",
        "data",
        "shares",
        "unclaimed",
        "unfinished",
        "failed",
        "nap",
        "float mode",
        "delays",  # a score of how late the workers have been for brief jobs
        "alone",  # the brief jobs that the caller has yet to run by itself
    )


class _Worker(Record):
    """The state of one worker. It sleeps on the lock `bell`, which a caller releases to wake it."""

    FIELDS = ("asleep", "bell", "workspace", *REPORT)  # record k holds the report of share k


def _board(code: Routine) -> _Board:
    return _Board(code.variable("board", len(_Board.FIELDS)))


def _worker(code: Routine, number: Value) -> _Worker:
    words = len(_Worker.FIELDS)
    return _Worker(code.variable("workers", MOST_THREADS * words).at(number * words))


def launch(workspace: Value, task: Routine, data: Value, shares: Value, is_brief: Value) -> Value:
    """Emit a call that runs all the shares of a task, and return whether one failed."""
    code = workspace.code
    return code.call("chad.launch", I1, workspace, code.symbol(task.name), data, shares, is_brief)


def new_task(module: Module, name: str) -> Routine:
    return Routine(module, name, I1, [POINTER, POINTER, I64, I64], private=True)


def should_stop(workspace: Value) -> Value:
    """Emit a test for Ctrl-C, and for the failure of an earlier share."""
    attributes = "cold nounwind memory(argmem: readwrite, inaccessiblemem: readwrite)"
    return workspace.code.call("chad.should_stop", I1, workspace, attributes=attributes)


def share_of(count: Value, share: Value, shares: Value, unit: int) -> tuple[Value, Value]:
    """Return the start and the stop of one share of a range.

    Each share is a whole number of units, but for the one that ends the range.
    """
    units = (count + (unit - 1)) // unit
    each, extra = units // shares, units % shares
    start, stop = (((k * each + k.at_most(extra)) * unit) for k in (share, share + 1))
    return start.below(count).pick(start, count), stop.below(count).pick(stop, count)


def write(module: Module) -> None:
    """Write the routines of the pool."""
    for write_routine in (_should_stop, _run_share, _launch, _work, _hire):
        write_routine(module)
    code = Routine(module, "chad.after_fork", "void", [])
    board = _board(code)
    board["busy"] = board["workers"] = board["unclaimed"] = board["nap"] = 0
    code.finish()


def pause(code: Routine) -> None:
    """Tell the processor that this is one turn of a loop that waits."""
    if code.module.host.triple.startswith("x86"):
        code.call("llvm.x86.sse2.pause", "void")
    elif code.module.host.triple.startswith(("aarch64", "arm64")):
        code.call("llvm.aarch64.isb", "void", code.number(15, I32))


def _float_mode(code: Routine) -> Value:
    """Read this thread's rounding mode, and whether it flushes subnormal numbers to zero."""
    if code.module.host.triple.startswith("x86"):
        code.call("llvm.x86.sse.stmxcsr", "void", place := code.reserve(I32))
        return place.load(I32).cast("zext", I64)
    if code.module.host.triple.startswith(("aarch64", "arm64")):
        return code.call("llvm.aarch64.get.fpcr", I64)
    return code.number(0)


def _set_float_mode(code: Routine, mode: Value) -> None:
    if code.module.host.triple.startswith("x86"):
        (place := code.reserve(I32)).store(mode.cast("trunc", I32))
        code.call("llvm.x86.sse.ldmxcsr", "void", place)
    elif code.module.host.triple.startswith(("aarch64", "arm64")):
        code.call("llvm.aarch64.set.fpcr", "void", mode)


def _should_stop(module: Module) -> None:
    code = Routine(module, "chad.should_stop", I1, [POINTER])
    workspace = Workspace(code.parameters[0])
    with code.when(workspace["stop"].differs(0)):
        with code.when(workspace.link("stop").load_atomic() < workspace["share"]):
            workspace["failure"] = INTERRUPTED
            code.give(True)
    with code.when(workspace["python"].differs(0)):
        code.call("PyEval_RestoreThread", "void", workspace.link("python"))
        raised = code.call("PyErr_CheckSignals", I32).differs(0)
        code.call("PyEval_SaveThread", POINTER)
        with code.when(raised):
            workspace["raised"] = 1
            workspace["failure"] = INTERRUPTED
            code.give(True)
    code.finish(False)


def _run_share(module: Module) -> None:
    """Write the routine that runs one share, unless an earlier one has failed."""
    code = Routine(module, "run_share", "void", [POINTER, I64], private=True)
    workspace, share, board = Workspace(code.parameters[0]), code.parameters[1], _board(code)
    workspace["stop"], workspace["share"] = board.place("failed"), share
    with code.when(board.place("failed").load_atomic() > share):
        arguments = (workspace.pointer, board.link("data"), share, board["shares"])
        with code.when(code.call(board.link("task"), I1, *arguments)):
            for name in REPORT:
                _worker(code, share)[name] = workspace[name]
            board.place("failed").atomic("min", workspace["raised"].equals(0).pick(share, -1))
    workspace["stop"] = 0
    board.place("unfinished").atomic("sub", 1)
    code.finish()


def _claim_shares(code: Routine, workspace: Value) -> None:
    """Emit a loop that claims and runs shares until none is left."""
    board = _board(code)
    with code.repeat() as go_on_if:
        left = board.place("unclaimed").atomic("sub", 1)
        go_on_if(left > 0)
        _set_float_mode(code, board["float mode"])
        code.call("run_share", "void", workspace, board["shares"] - left)


def _launch(module: Module) -> None:
    """Write the routine that posts a job, wakes the workers, and joins in until it is done."""
    code = Routine(module, "chad.launch", I1, [POINTER, POINTER, POINTER, I64, I1])
    own, task, data, shares, is_brief = code.parameters
    workspace, board = Workspace(own), _board(code)
    with code.when(shares.equals(1)):
        code.give(code.call(task, I1, own, data, 0, 1))
    threads = workspace["threads"]
    workspace["threads"] = 1
    is_alone = code.cell(board.place("busy").atomic("xchg", 1).equals(1))
    with code.when(~is_alone.value & is_brief), code.when(board["alone"] > 0):
        board["alone"] -= 1
        board.place("busy").atomic("xchg", 0)
        is_alone.set(1)
    with code.when(is_alone.value):
        with code.count(shares) as share, code.when(code.call(task, I1, own, data, share, shares)):
            code.give(True)
        workspace["threads"] = threads
        code.give(False)

    board["task"], board["data"], board["shares"] = task, data, shares
    board["unfinished"] = board["failed"] = shares
    board["float mode"] = _float_mode(code)
    board.place("unclaimed").atomic("xchg", shares - 1)
    delay = code.cell(-1)
    with code.count(board.place("workers").load_atomic().at_most(shares - 1)) as number:
        worker = _worker(code, number)
        with code.when(worker.place("asleep").atomic("xchg", 0).equals(1)):
            code.call("PyThread_release_lock", "void", worker.link("bell"))
            delay.set(_WAKING_DELAY)
    code.call("run_share", "void", own, 0)
    _claim_shares(code, own)
    has_napped = _wait(code, workspace)
    with code.when(is_brief):
        delays = board["delays"] + has_napped.pick(_NAP_DELAY, delay.value)
        board["alone"] = (delays > _MOST_DELAYS).pick(_JOBS_ALONE, 0)
        board["delays"] = (delays > _MOST_DELAYS).pick(0, delays.at_least(0))
    failed = board["failed"]
    with code.when(failed.below(shares)):
        for name in REPORT:
            workspace[name] = _worker(code, failed)[name]
    workspace["threads"] = threads
    board.place("busy").atomic("xchg", 0)
    code.finish(failed < shares)


def _wait(code: Routine, workspace: Workspace) -> Value:
    """Emit the caller's wait for the other shares, and return whether it was long.

    It spins, and then naps and tests for Ctrl-C.
    """
    board, spins = _board(code), code.cell(0)
    with code.repeat() as go_on_if:
        go_on_if(board.place("unfinished").load_atomic() > 0)
        spins.set(spins.value + 1)
        pause(code)
        with code.when(spins.value > _SPINS):
            # The lock is always held, so this is a sleep that works on every system.
            nap = (board.link("nap"), _NAP_MICROSECONDS, code.number(0, I32))
            code.call("PyThread_acquire_lock_timed", I32, *nap)
            with code.when((spins.value & 255).equals(0) & workspace["raised"].equals(0)):
                with code.when(should_stop(workspace.pointer)):
                    board.place("failed").atomic("min", -1)
    return spins.value > _SPINS


def _work(module: Module) -> None:
    """Write a worker's main loop, which runs shares, spins for a while, and then sleeps."""
    code = Routine(module, "work", "void", [POINTER], private=True)
    worker, board, spins = _Worker(code.parameters[0]), _board(code), code.cell(0)
    workspace = Workspace(worker.link("workspace"))
    with code.repeat():
        with code.when(board.place("unclaimed").load_atomic() > 0):
            workspace["threads"] = 1
            _claim_shares(code, workspace.pointer)
            code.call("chad.tidy", "void", workspace.pointer)
            spins.set(0)
        pause(code)
        spins.set(spins.value + 1)
        with code.when(spins.value > _SPINS):
            worker.place("asleep").atomic("xchg", 1)
            sleeps = code.cell(board.place("unclaimed").load_atomic() <= 0)
            # Work has come, but if the bell was rung too, it must be taken.
            with code.when(~sleeps.value):
                sleeps.set(worker.place("asleep").atomic("xchg", 0).equals(0))
            with code.when(sleeps.value):
                _acquire(worker.link("bell"))
            spins.set(0)
    code.finish()


def _acquire(lock: Value) -> None:
    lock.code.call("PyThread_acquire_lock", I32, lock, lock.code.number(1, I32))


def _held_lock(code: Routine) -> Value:
    """Emit the making of a lock that is held. The routine returns if there is no memory for it."""
    lock = code.call("PyThread_allocate_lock", POINTER)
    with code.when(lock.equals(0)):
        code.give()
    _acquire(lock)
    return lock


def _hire(module: Module) -> None:
    """Write the routine that starts workers, up to a given number or as many as can start.

    Only one thread at a time may call that routine.
    """
    code = Routine(module, "chad.hire", "void", [I64])
    board = _board(code)
    with code.when(board["nap"].equals(0)):
        board["nap"] = _held_lock(code)
    with code.count(code.parameters[0], board["workers"]) as number:
        worker, workspace = _worker(code, number), code.call("calloc", POINTER, Workspace.WORDS, 8)
        with code.when(workspace.equals(0)):
            code.give()
        worker["asleep"], worker["bell"], worker["workspace"] = 0, _held_lock(code), workspace
        started = code.call("PyThread_start_new_thread", I32, code.symbol("work"), worker.pointer)
        with code.when(started.equals(-1)):
            code.give()
        board.place("workers").atomic("add", 1)
    code.finish()
