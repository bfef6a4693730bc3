"""Fourier transforms by the inner loops of NumPy's own, which need neither Python nor the GIL.

A transform of 512 points takes a quarter of the time that way, and a batch can run on threads.
"""

from __future__ import annotations

from chad.interp.native.assembly import BYTES, I1, I64, POINTER, Module, Routine, Value
from chad.interp.native.runtime import workers
from chad.interp.native.runtime.special import inner_loop
from chad.interp.native.runtime.workspace import Record, Workspace

PREFIX = "numpy_fft."  # of the library, and of the symbol, that stands for one loop
_TYPES = {"fft": "DdD", "ifft": "DdD", "rfft_n_even": "ddD", "rfft_n_odd": "ddD", "irfft": "Ddd"}
_SHARE_ELEMENTS = 1 << 11  # it takes this many to be worth a thread
_UNIT = 4  # NumPy transforms up to this many lines side by side


class _Job(Record):
    """A transform of `[before, given, after]` to `[before, wanted, after]`. Widths are in bytes."""

    FIELDS = (
        *("loop", "data", "factor", "source", "target", "source width", "target width"),
        *("before", "given", "wanted", "after"),
    )


def library_of(name: str, element: str) -> str:
    return f"{PREFIX}{name}.{element}"


def symbols(library: str) -> dict[str, int]:
    from numpy.fft import _pocketfft_umath  # type: ignore[attr-defined]

    name, element = library.removeprefix(PREFIX).split(".")
    types = _TYPES[name].translate(str.maketrans("dD", "fF") if BYTES[element] == 4 else {})
    loop, data = inner_loop(getattr(_pocketfft_umath, name), types)
    return {f"chad.{library}": loop, f"chad.{library}.data": data or loop}  # a symbol is never null


def loops_for(name: str) -> list[str]:
    """Return the names of the loops for one of NumPy's transforms, of an even and an odd length."""
    return [f"{name}_n_even", f"{name}_n_odd"] if name == "rfft" else [name, name]


def transform(
    workspace: Value, name: str, element: str, source: Value, target: Value, *sizes: Value
) -> Value:
    """Emit a transform that does not divide by the length. The sizes are those of a `_Job`."""
    code, size = workspace.code, BYTES[element]
    job, is_even = _Job(code.reserve(I64, len(_Job.FIELDS))), (sizes[1] & 1).equals(0)
    for field, ending in (("loop", ""), ("data", ".data")):
        own = (code.external(f"chad.{library_of(it, element)}{ending}") for it in loops_for(name))
        job[field] = is_even.pick(*own)
    (factor := code.reserve(element)).store(code.number(1, element))
    widths = size * (1 + (name != "rfft")), size * (1 + (name != "irfft"))
    words: list[Value | int] = [factor, source, target, *widths, *sizes]
    for field, word in zip(_Job.FIELDS[2:], words, strict=True):
        job[field] = word
    return code.call("chad.fourier", I1, workspace, job.pointer)


def write(module: Module) -> None:
    task = workers.new_task(module, "share")
    _, data, share, shares = task.parameters
    job = _Job(data)
    # A call of the loop takes many lines: those along `after`, unless that has only one.
    is_rows, after = job["after"].equals(1), job["after"]
    start, stop = workers.share_of(is_rows.pick(job["before"], after), share, shares, _UNIT)
    places, lengths, steps = (task.reserve(I64, 5) for _ in range(3))
    with task.when(stop > start), task.count(is_rows.pick(1, job["before"])) as block:
        for at, side, length in ((0, "source", job["given"]), (2, "target", job["wanted"])):
            width = job[f"{side} width"]
            line = is_rows.pick(length, 1) * width
            offset = block * length * after * width + start * line
            places.at(at).store(job.link(side).at(offset, "i8"))
            steps.at(at).store(line)
            steps.at(3 + at // 2).store(after * width)
            lengths.at(1 + at // 2).store(length)
        places.at(1).store(job.link("factor"))
        steps.at(1).store(0)
        lengths.store(stop - start)
        task.call(job.link("loop"), "void", places, lengths, steps, job.link("data"))
    task.finish(False)

    code = Routine(module, "chad.fourier", I1, [POINTER, POINTER])
    workspace, job = code.parameters[0], _Job(code.parameters[1])
    count = job["before"] * job["wanted"] * job["after"]
    with code.when(count.equals(0) | job["given"].equals(0)):
        zeros = (code.number(0, "i8"), count * job["target width"], code.number(0, I1))
        code.call("llvm.memset.p0.i64", "void", job.link("target"), *zeros)
        code.give(False)
    lines = job["after"].equals(1).pick(job["before"], job["after"])
    most = Workspace(workspace)["threads"].at_most(lines // _UNIT)
    shares = (count // _SHARE_ELEMENTS).at_most(most).at_least(1)
    code.finish(workers.launch(workspace, task, job.pointer, shares, count < 8 * _SHARE_ELEMENTS))
