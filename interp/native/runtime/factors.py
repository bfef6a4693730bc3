"""Linear algebra on one large matrix, by LAPACK, which sees every matrix as its transpose.

Each routine is `(workspace, a, n, x, columns)`, and gives whether it ran out of memory. `x` comes
in as the right-hand side, or for `cholesky` as a copy of `a`, and goes out as the result.
"""

from __future__ import annotations

import math

from chad.interp.native.assembly import BYTES, I1, I32, I64, POINTER, Module, Routine, Value
from chad.interp.native.runtime import blas, workers
from chad.interp.native.runtime.workspace import Record, Workspace, give_back, take

_SHARE_WORK = 1 << 19
_BAND = 16  # rows that are transposed together


class _Solve(Record):
    FIELDS = ("a", "n", "x", "columns", "triangle", "diagonal")


def evaluate(kind: str, element: str, workspace: Value, *arguments: Value) -> Value:
    return workspace.code.call(f"chad.{kind}.{element}", I1, workspace, *arguments)


def write(module: Module, element: str) -> None:
    task = workers.new_task(module, "substitute")
    job, (share, shares) = _Solve(task.parameters[1]), task.parameters[2:]
    start, stop = workers.share_of(job["columns"], share, shares, 8)
    triangle, diagonal = (job[name].cast("trunc", "i8") for name in ("triangle", "diagonal"))
    sizes, x = (stop - start, job["n"]), job.link("x").at(start, element)
    operands = (task.number(1, element), job.link("a"), job["n"], x, job["columns"])
    blas.call(blas.address(task, "trsm", element), "R", triangle, "N", diagonal, *sizes, *operands)
    task.finish(False)

    for kind in ("cholesky", "logdet", "det_sign", "solve", "solve_lower", "solve_upper"):
        code = Routine(module, f"chad.{kind}.{element}", I1, [POINTER, POINTER, I64, POINTER, I64])
        workspace, a, n, x, columns = code.parameters
        if kind in ("logdet", "det_sign"):
            x.store(code.number(kind == "det_sign", element))
        with code.when((n <= 0) | (columns <= 0)):
            code.give(False)
        with code.when(columns > blas.LARGEST_SIZE):
            code.give(True)
        if kind == "cholesky":
            _cholesky(x, n, element)
        elif kind in ("solve", "logdet", "det_sign"):
            _by_elimination(code, task, element, kind)
        else:
            _substitute(workspace, task, a, "U" if kind == "solve_lower" else "L", "N")
        code.finish(False)


def _substitute(workspace: Value, task: Routine, a: Value, triangle: str, diagonal: str) -> None:
    code = workspace.code
    n, x, columns = code.parameters[2:]
    job = _Solve(code.reserve(I64, len(_Solve.FIELDS)))
    letters = (code.number(ord(each)) for each in (triangle, diagonal))
    for name, value in zip(job.FIELDS, [a, n, x, columns, *letters], strict=True):
        job[name] = value
    shares = (n * n * columns // _SHARE_WORK).at_most(columns // 8)
    shares = shares.at_most(Workspace(workspace)["threads"]).at_least(1)
    with code.when(workers.launch(workspace, task, job.pointer, shares)):
        code.give(True)


def _cholesky(x: Value, n: Value, element: str) -> None:
    code = x.code
    with code.count(n) as i, code.count(i) as j:
        below, above = x.at(i * n + j, element), x.at(j * n + i, element)
        below.store((below.load(element) + above.load(element)) * 0.5)
        above.store(code.number(0, element))
    status = code.reserve(I32)
    blas.call(blas.address(code, "potrf", element), "U", n, x, n, status)
    last = x.at(n * n - 1, element).load(element)
    with code.when(status.load(I32).differs(0) | last.differs(last)), code.count(n * n) as at:
        x.at(at, element).store(last.like(math.nan))


def _by_elimination(code: Routine, task: Routine, element: str, kind: str) -> None:
    """With a^T = P L U, it solves x^T P L U = b^T.

    For a determinant it factorises `a` itself, as NumPy does, and so meets the same zero pivots.
    """
    workspace, a, n, x, columns = code.parameters
    both = take(workspace, n * (n + 1) * BYTES[element])
    with code.when(both.equals(0)):
        code.give(True)
    pivots = both.at(n * n, element)
    if kind == "solve":
        code.copy(both, a, n * n * BYTES[element])
    else:
        with code.count(n, step=_BAND) as first, code.count(n) as j:
            with code.count((first + _BAND).at_most(n), first) as i:
                both.at(j * n + i, element).store(a.at(i * n + j, element).load(element))
    blas.call(blas.address(code, "getrf", element), n, n, both, n, pivots, code.reserve(I32))
    if kind == "logdet":
        with code.count(n) as i:
            pivot = both.at(i * (n + 1), element).load(element)
            x.store(x.load(element) + abs(pivot).intrinsic("log"))
    elif kind == "det_sign":
        with code.count(n) as i:
            pivot, sign = both.at(i * (n + 1), element).load(element), x.load(element)
            swapped = (pivots.at(i, I32).load(I32).cast("sext", I64) - 1).differs(i)
            flipped = ((pivot < 0) ^ swapped).pick(0 - sign, sign)
            x.store(pivot.equals(0).pick(0, flipped))
    else:
        _substitute(workspace, task, both, "U", "N")
        _substitute(workspace, task, both, "L", "U")
        with code.count(n) as back, code.count(columns) as column:
            row = n - 1 - back
            other = pivots.at(row, I32).load(I32).cast("sext", I64) - 1
            first, second = (x.at(each * columns + column, element) for each in (row, other))
            kept = first.load(element)
            first.store(second.load(element))
            second.store(kept)
    give_back(workspace, both)
