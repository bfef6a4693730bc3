"""Linear algebra on one large matrix, by LAPACK, which sees every matrix as its transpose.

Each routine is `(workspace, a, n, x, columns)`, and gives whether it ran out of memory. `x` comes
in as the right-hand side, or for `cholesky` as a copy of `a`, and goes out as the result.
Only those for eigenvalues differ.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager

from chad.interp.native.assembly import BYTES, DOUBLE, I1, I32, I64, POINTER, Module, Routine, Value
from chad.interp.native.runtime import blas, workers
from chad.interp.native.runtime.workspace import Record, Workspace, forget_factors, give_back, take

_SHARE_WORK = 1 << 19
_BAND = 16  # rows that are transposed together
_HEADER = 8  # words before a kept matrix, of which the first has its size and its type
EIGENVALUES = ("eigvalsh", "eigh")


class _Solve(Record):
    FIELDS = ("a", "n", "x", "columns", "triangle", "transpose", "diagonal")


def evaluate(kind: str, element: str, workspace: Value, *arguments: Value) -> Value:
    return workspace.code.call(f"chad.{kind}.{element}", I1, workspace, *arguments)


def write(module: Module, element: str) -> None:
    task = workers.new_task(module, "substitute")
    job, (share, shares) = _Solve(task.parameters[1]), task.parameters[2:]
    start, stop = workers.share_of(job["columns"], share, shares, 8)
    letters = (job[name].cast("trunc", "i8") for name in job.FIELDS[-3:])
    sizes, x = (stop - start, job["n"]), job.link("x").at(start, element)
    operands = (task.number(1, element), job.link("a"), job["n"], x, job["columns"])
    blas.call(blas.address(task, "trsm", element), "R", *letters, *sizes, *operands)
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
            _substitute(workspace, task, a, "UNN" if kind == "solve_lower" else "LNN")
        code.finish(False)
    for kind in EIGENVALUES:
        _eigenvalues(module, element, kind)


def _substitute(workspace: Value, task: Routine, a: Value, options: str) -> None:
    """Solve with a triangle. `options` has BLAS's letters for the last three fields of the job."""
    code = workspace.code
    n, x, columns = code.parameters[2:]
    job = _Solve(code.reserve(I64, len(_Solve.FIELDS)))
    letters = (code.number(ord(each)) for each in options)
    for name, value in zip(job.FIELDS, [a, n, x, columns, *letters], strict=True):
        job[name] = value
    shares = (n * n * columns // _SHARE_WORK).at_most(columns // 8)
    shares = shares.at_most(Workspace(workspace)["threads"]).at_least(1)
    with code.when(workers.launch(workspace, task, job.pointer, shares, code.number(0, I1))):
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


@contextmanager
def _each_element(code: Routine, n: Value) -> Iterator[tuple[Value, Value]]:
    """Visit the positions in a matrix, in an order that suits both it and its transpose."""
    with code.count(n, step=_BAND) as first, code.count(n) as j:
        with code.count((first + _BAND).at_most(n), first) as i:
            yield i * n + j, j * n + i


def _is_kept(kept: Value, a: Value, n: Value, element: str, transposed: bool) -> Value:
    """Tell whether the kept matrix is `a`, or its transpose. Most others differ at once."""
    code = a.code
    same, row = code.cell(code.number(1, I1)), code.cell(0)
    with code.repeat() as go_on_if:
        go_on_if(same.value & ((i := row.value) < n))
        with code.count(n) as j:
            own = a.at(j * n + i if transposed else i * n + j, element).load(element)
            same.set(same.value & own.equals(kept.at(i * n + j, element).load(element)))
        row.set(i + 1)
    return same.value


def _factorised(code: Routine, element: str, may_transpose: bool) -> tuple[Value, Value]:
    """Return the factors of `a` with their pivots, and whether they are those of its transpose.

    The workspace keeps them with a copy of the matrix until the call ends. So a solve, its pullback
    and a determinant share one factorisation, as do the steps of a loop with a fixed matrix. A task
    keeps nothing, since its last bits would then depend on which thread took which share.
    """
    own, a, n = code.parameters[:3]
    workspace, size, tag = Workspace(own), n * n * BYTES[element], 16 * n + BYTES[element]
    is_found, is_transposed = code.cell(code.number(0, I1)), code.cell(code.number(0, I1))
    with code.when(workspace["factors"].differs(0) & workspace["stop"].equals(0)):
        with code.when(workspace.link("factors").load().equals(tag)):
            kept = workspace.link("factors").at(_HEADER)
            is_found.set(_is_kept(kept, a, n, element, False))
            with code.when(~is_found.value & code.number(may_transpose, I1)):
                is_transposed.set(_is_kept(kept, a, n, element, True))
    with code.when(~(is_found.value | is_transposed.value)):
        forget_factors(workspace)
        block = take(own, 8 * _HEADER + 2 * size + 4 * n)
        with code.when(block.equals(0)):
            code.give(True)
        workspace["factors"] = block
        block.store(workspace["stop"].equals(0).pick(tag, 0))
        code.copy(block.at(_HEADER), a, size)
        both = block.at(_HEADER).at(n * n, element)
        with _each_element(code, n) as (at, mirror):
            both.at(mirror, element).store(a.at(at, element).load(element))
        pivots = both.at(n * n, element)
        blas.call(blas.address(code, "getrf", element), n, n, both, n, pivots, code.reserve(I32))
    return workspace.link("factors").at(_HEADER).at(n * n, element), is_transposed.value


def _by_elimination(code: Routine, task: Routine, element: str, kind: str) -> None:
    """It factorises `a` itself, as NumPy does, and so meets the same zero pivots."""
    workspace, _, n, x, _ = code.parameters
    both, is_transposed = _factorised(code, element, may_transpose=kind == "solve")
    pivots = both.at(n * n, element)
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
        with code.when(is_transposed):  # x^T P L U = b^T
            _substitute(workspace, task, both, "UNN")
            _substitute(workspace, task, both, "LNU")
            with code.count(n) as back:
                _swap_rows(pivots, n - 1 - back, element)
        with code.when(~is_transposed):  # x^T U^T L^T = b^T P
            with code.count(n) as row:
                _swap_rows(pivots, row, element)
            _substitute(workspace, task, both, "LTU")
            _substitute(workspace, task, both, "UTN")


def _swap_rows(pivots: Value, row: Value, element: str) -> None:
    x, columns = row.code.parameters[3:]
    other = pivots.at(row, I32).load(I32).cast("sext", I64) - 1
    with row.code.count(columns) as column:
        first, second = (x.at(each * columns + column, element) for each in (row, other))
        kept = first.load(element)
        first.store(second.load(element))
        second.store(kept)


def _eigenvalues(module: Module, element: str, kind: str) -> None:
    """Write `(workspace, a, n, values)`, which for `eigh` also takes the vectors' place.

    As NumPy does, it works in doubles.
    """
    places = [POINTER] * (1 + (kind == "eigh"))
    code = Routine(module, f"chad.{kind}.{element}", I1, [POINTER, POINTER, I64, *places])
    workspace, a, n, values, *vectors = code.parameters
    with code.when(n <= 0):
        code.give(False)
    floats, integers = 2 * n * n * len(vectors) + 100 * n + 5000, 5 * n + 3
    with code.when(floats > blas.LARGEST_SIZE):
        code.give(True)
    matrix = take(workspace, 8 * (n * n + n + floats + integers))
    with code.when(matrix.equals(0)):
        code.give(True)
    found, status = matrix.at(n * n), code.reserve(I32)

    def converted(value: Value, to: str) -> Value:
        return (
            value if value.element == to else value.cast("fpext" if to == DOUBLE else "fptrunc", to)
        )

    is_finite = code.cell(code.number(1, I1))
    with _each_element(code, n) as (at, mirror):
        halves = [converted(a.at(k, element).load(element), DOUBLE) * 0.5 for k in (at, mirror)]
        matrix.at(mirror).store(halves[0] + halves[1])
        is_finite.set(is_finite.value & (abs(halves[0]) < math.inf))
    with code.when(is_finite.value):
        work = (found.at(n), floats, found.at(n + floats), integers, status)
        routine = blas.address(code, "syevd", DOUBLE)
        blas.call(routine, "V" if vectors else "N", "L", n, matrix, n, found, *work)
        is_finite.set(status.load(I32).equals(0))
    with code.when(~is_finite.value), code.count(n * n + n) as at:
        matrix.at(at).store(code.number(math.nan, DOUBLE))
    with code.count(n) as at:
        values.at(at, element).store(converted(found.at(at).load(DOUBLE), element))
    for place in vectors:
        with _each_element(code, n) as (at, mirror):
            place.at(mirror, element).store(converted(matrix.at(at).load(DOUBLE), element))
    give_back(workspace, matrix)
    code.finish(False)
