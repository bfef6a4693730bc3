"""The runtime's matrix product, `C += sign * A B`, for any strides and on several threads.

Large products may go to BLAS. For thin ones, its copying of both operands costs about as much as
the arithmetic. So those go to a kernel of our own. It copies only B, one panel of a few columns at
a time, and keeps a few rows of C in registers.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from chad.interp.native.assembly import I1, I64, POINTER, Cell, Module, Routine, Value, gathered
from chad.interp.native.runtime import blas, workers
from chad.interp.native.runtime.workspace import Workspace
from chad.lang.frozen import frozen

_VECTORS = 3  # the width of a panel, in vectors
_DEPTH = 256  # the rows of a panel, which stays in the L1 cache
_ROWS = 128  # the rows of A to take at a time, which stay in the L2 cache
_FEW_ROWS = 32
_SHARE_WORK = 1 << 18  # it takes this many multiplications to be worth a thread
_SLICE_WORK = 1 << 31  # the multiplications between two tests for Ctrl-C


@frozen
class Matrix:
    """A matrix in generated code. `down` and `across` are its strides, in elements."""

    pointer: Value
    down: Value
    across: Value
    element: str

    def at(self, row: Value | int, column: Value | int) -> Value:
        return self.pointer.at(self.down * row + self.across * column, self.element)

    def part(self, row: Value | int, column: Value | int) -> Matrix:
        return Matrix(self.at(row, column), self.down, self.across, self.element)

    @property
    def transposed(self) -> Matrix:
        return Matrix(self.pointer, self.across, self.down, self.element)


@frozen
class Product:
    """The arguments of one product, in which A is m by k and B is k by n.

    With `careful`, zero times anything is zero. `routine` points to BLAS's `gemm`, or is null.
    """

    m: Value
    n: Value
    k: Value
    a: Matrix
    b: Matrix
    c: Matrix
    sign: Value
    careful: Value
    routine: Value

    def stored(self) -> Value:
        """Store the arguments on the stack, and return their address for `read`."""
        matrices = [
            x for each in (self.a, self.b, self.c) for x in (each.pointer, each.down, each.across)
        ]
        words = [self.m, self.n, self.k, *matrices, self.sign, self.careful, self.routine]
        place = self.m.code.reserve(I64, len(words))
        for position, word in enumerate(words):
            place.at(position).store(word)
        return place

    @classmethod
    def read(cls, place: Value, element: str) -> Product:
        kinds = [I64] * 3 + [POINTER, I64, I64] * 3 + [element, I1, POINTER]
        m, n, k, *rest = (place.at(position).load(kind) for position, kind in enumerate(kinds))
        a, b, c = (Matrix(rest[at], rest[at + 1], rest[at + 2], element) for at in (0, 3, 6))
        return cls(m, n, k, a, b, c, *rest[9:])

    def rows(self, start: Value, stop: Value) -> Product:
        a, c = self.a.part(start, 0), self.c.part(start, 0)
        return Product(stop - start, self.n, self.k, a, self.b, c, *self._options)

    @property
    def transposed(self) -> Product:
        a, b, c = self.b.transposed, self.a.transposed, self.c.transposed
        return Product(self.n, self.m, self.k, a, b, c, *self._options)

    @property
    def _options(self) -> tuple[Value, Value, Value]:
        return self.sign, self.careful, self.routine


def multiply(workspace: Value, product: Product) -> Value:
    """Emit a call of the product, and return whether Ctrl-C interrupted it."""
    name = f"chad.multiply.{product.a.element}"
    return workspace.code.call(name, I1, workspace, product.stored())


def write(module: Module, element: str) -> None:
    """Write the routines of the product for one type of float."""
    task = workers.new_task(module, "share")
    workspace, data, share, shares = task.parameters
    whole = Product.read(data, element)
    start, stop = workers.share_of(whole.m, share, shares, 4)
    step = (task.number(_SLICE_WORK) // (whole.n * whole.k)).at_least(_ROWS)
    with task.count(stop, start, step) as row:
        with task.when(row > start), task.when(workers.should_stop(workspace)):
            task.give(True)
        part = whole.rows(row, (row + step).at_most(stop))
        task.call("one", "void", _either(part.c.across.equals(1), part, part.transposed))
    task.finish(False)

    code = Routine(module, f"chad.multiply.{element}", I1, [POINTER, POINTER])
    workspace, whole = code.parameters[0], Product.read(code.parameters[1], element)
    with code.when((whole.m <= 0) | (whole.n <= 0) | (whole.k <= 0)):
        code.give(False)
    # If the rows of C overlap, as in a convolution's gradient, only one thread may add to them.
    apart = _apart(whole.c, whole.m, whole.n) | _apart(whole.c.transposed, whole.n, whole.m)
    most = apart.pick(Workspace(workspace)["threads"], 1)
    shares = (whole.m * whole.n * whole.k // _SHARE_WORK).at_most(most).at_least(1)
    data = _either(whole.m >= whole.n, whole, whole.transposed)
    is_brief = whole.m * whole.n * whole.k < 8 * _SHARE_WORK
    code.finish(workers.launch(workspace, task, data, shares, is_brief))
    _one(module, element)
    _pack_columns(module, element)


def _either(condition: Value, first: Product, second: Product) -> Value:
    return condition.pick(first.stored(), second.stored())


def _apart(matrix: Matrix, rows: Value, columns: Value) -> Value:
    """Emit the test that no two rows of a matrix overlap in memory."""
    return abs(matrix.down) > abs(matrix.across) * (columns - 1)


def _one(module: Module, element: str) -> None:
    """Write the routine that does one product on one thread, by BLAS or by panels."""
    code = Routine(module, "one", "void", [POINTER], private=True)
    p = Product.read(code.parameters[0], element)
    with code.when(p.routine.differs(0)):
        plain = code.cell(~p.careful)
        with code.when(p.careful):  # beside a product that is worth BLAS, this test costs little
            plain.set(_finite(p.a, p.m, p.k) & _finite(p.b, p.k, p.n))
        with code.when(plain.value):
            _by_blas(code, p)
    _by_panels(code, p)
    code.finish()


def _finite(matrix: Matrix, rows: Value, columns: Value) -> Value:
    """Emit the test that every element of a matrix is finite."""
    code, flip = rows.code, abs(matrix.across) > abs(matrix.down)
    outer, inner = flip.pick(matrix.across, matrix.down), flip.pick(matrix.down, matrix.across)
    walked, element = Matrix(matrix.pointer, outer, inner, matrix.element), matrix.element
    lines, length, lanes = (
        flip.pick(columns, rows),
        flip.pick(rows, columns),
        code.module.host.lanes(element),
    )
    whole = inner.equals(1).pick(length & -lanes, 0)
    found = [code.cell(code.number(1, I1).spread(width)) for width in (lanes, 1)]
    with code.count(lines) as i:
        for cell, start, stop in zip(found, (whole.like(0), whole), (whole, length), strict=True):
            with code.count(stop, start, cell.lanes) as j:
                cell.set(
                    cell.value & (abs(walked.at(i, j).load(element, cell.lanes)) < float("inf"))
                )
    return found[0].value.reduced("and") & found[1].value


def _by_blas(code: Routine, p: Product) -> None:
    """Emit a call of BLAS and a return, for the case that BLAS accepts these strides.

    BLAS is column-major, so it computes C^T += B^T A^T.
    """
    forms, fits = [], p.c.across.equals(1) & (p.c.down >= p.n)
    for matrix, rows, columns in ((p.b, p.k, p.n), (p.a, p.m, p.k)):
        plain = matrix.across.equals(1) & (matrix.down >= columns)
        fits &= plain | matrix.down.equals(1) & (matrix.across >= rows)
        letter = plain.pick(code.number(ord("N"), "i8"), ord("T"))
        forms.append((letter, plain.pick(matrix.down, matrix.across)))
    (b_form, b_step), (a_form, a_step) = forms
    for size in (p.m, p.n, p.k, a_step, b_step, p.c.down):
        fits &= size <= blas.LARGEST_SIZE
    with code.when(fits):
        operands = (p.b.pointer, b_step, p.a.pointer, a_step, p.sign.like(1), p.c.pointer, p.c.down)
        blas.call(p.routine, b_form, a_form, p.n, p.m, p.k, p.sign, *operands)
        code.give()


@contextmanager
def _pieces(count: Value, most: int) -> Iterator[tuple[Value, Value]]:
    """Emit a loop over pieces of a range, and yield the start and the length of one."""
    with count.code.count(count, step=most) as start:
        yield start, (count - start).at_most(most)


def _by_panels(code: Routine, p: Product) -> None:
    """Emit our own product, which takes one panel of B at a time."""
    host, element = code.module.host, p.a.element
    lanes = host.lanes(element)
    panel = code.reserve(element, _DEPTH * _VECTORS * lanes, align=64)
    done = code.cell(0)
    with (
        _pieces(p.m, _ROWS) as (i, rows),
        _pieces(p.k, _DEPTH) as (k, depth),
        code.repeat() as go_on_if,
    ):
        j, left = done.value, p.n - done.value
        done.set((left > 0).pick(j + (columns := _panel_width(left, lanes)), 0))
        go_on_if(left > 0)
        for vectors in range(1, _VECTORS + 1):
            with code.when(((columns + (lanes - 1)) // lanes).equals(vectors)):
                a, b, c = p.a.part(i, k), p.b.part(k, j), p.c.part(i, j)
                part = Product(rows, columns, depth, a, b, c, p.sign, p.careful, p.routine)
                name = _panel_routine(code.module, element, vectors)
                code.call(name, "void", part.stored(), panel)


def _panel_width(left: Value, lanes: int) -> Value:
    """Return the width of the next panel, in columns.

    A panel of one vector is slow, so the last four vectors make two panels of two.
    """
    most = _VECTORS * lanes
    return ((left > most) & (left <= most + lanes)).pick(2 * lanes, left.at_most(most))


def _panel_routine(module: Module, element: str, vectors: int) -> str:
    """Write the routine that multiplies by one panel of that many vectors. Return its name."""
    code = Routine(module, f"panel.{vectors}", "void", [POINTER, POINTER], private=True)
    code.attributes += " noinline"
    p, panel = Product.read(code.parameters[0], element), code.parameters[1]
    lanes, height = module.host.lanes(element), module.host.vector_registers // 4
    packed = Matrix(panel, code.number(vectors * lanes), code.number(1), element)
    starts = _vector_starts(p, lanes, vectors)
    # A copy of B pays only if many rows use it, or if its rows are not contiguous.
    is_direct = p.b.across.equals(1) & p.n.equals(vectors * lanes) & (p.m <= _FEW_ROWS)
    with code.when(~is_direct):
        _pack(p, packed, starts, lanes)
    right = Matrix(
        is_direct.pick(p.b.pointer, panel),
        is_direct.pick(p.b.down, packed.down),
        packed.across,
        element,
    )
    with _pieces(p.m, height) as (top, rows):
        zero = p.sign.like(0).spread(lanes)
        sums = [[code.cell(zero) for _ in range(vectors)] for _ in range(height)]
        # A tile that reaches past the last row computes that row again, and drops the result.
        own = [p.a.part(top + (rows - 1).at_most(row), 0) for row in range(height)]
        _sum_tile(own, right, p.k, sums, careful=False)
        # The plain products differ from the careful ones only if they give a NaN.
        everything = functools.reduce(Value.__add__, (cell.value for row in sums for cell in row))
        with code.when(p.careful & everything.differs(everything).reduced("or"), rarely=True):
            for cell in (cell for row in sums for cell in row):
                cell.set(zero)
            _sum_tile(own, right, p.k, sums, careful=True)
        _add_rows(
            p.rows(top, top + rows), starts, [[cell.value for cell in cells] for cells in sums]
        )
    code.finish()
    return code.name


def _sum_tile(
    rows: Sequence[Matrix],
    panel: Matrix,
    depth: Value,
    sums: Sequence[Sequence[Cell]],
    careful: bool,
) -> None:
    """Add the products of a few rows of A with a panel of B to the sums."""
    element, lanes = panel.element, sums[0][0].lanes
    with depth.code.count(depth, unroll=not careful) as k:
        right = [
            panel.at(k, 0).at(lanes * v, element).load(element, lanes) for v in range(len(sums[0]))
        ]
        for row, cells in zip(rows, sums, strict=True):
            left = row.at(0, k).load(element).spread(lanes)
            for cell, vector in zip(cells, right, strict=True):
                if careful:
                    cell.set(cell.value + left.scale(vector))
                else:
                    cell.set(left.intrinsic("fmuladd", vector, cell.value))


def _vector_starts(p: Product, lanes: int, vectors: int) -> list[Value]:
    """Return the first column of each vector in a panel.

    The last vector ends where the panel does, so it may repeat columns of the one before.
    """
    last = (p.n - lanes).at_least(0)
    return [*(p.n.like(lanes * each) for each in range(vectors - 1)), last]


def _pack(p: Product, packed: Matrix, starts: Sequence[Value], lanes: int) -> None:
    """Copy a panel of B into contiguous memory."""
    code, element = p.m.code, p.a.element

    def by_vectors() -> None:
        with code.count(p.k) as k:
            for position, start in enumerate(starts):
                vector = p.b.at(k, 0).at(start, element).load(element, lanes)
                packed.at(k, position * lanes).store(vector)

    def by_elements() -> None:
        for position, start in enumerate(starts):
            source, target = p.b.part(0, start), packed.at(0, position * lanes)
            given = (source.pointer, source.down, source.across, p.k, p.n - start)
            code.call("pack_columns", "void", *given, target, packed.down)

    code.branch(p.b.across.equals(1) & (p.n >= lanes), by_vectors, by_elements)


def _pack_columns(module: Module, element: str) -> None:
    """Write the routine that packs one vector's worth of columns, whose rows are not contiguous."""
    code = Routine(
        module, "pack_columns", "void", [POINTER, *[I64] * 4, POINTER, I64], private=True
    )
    code.attributes += " noinline"
    source, down, across, depth, count, target, pitch = code.parameters
    matrix, packed = Matrix(source, down, across, element), Matrix(target, pitch, pitch, element)
    lanes = module.host.lanes(element)
    columns = [matrix.part(0, (count - 1).at_most(each)) for each in range(lanes)]
    whole = down.equals(1).pick(depth & -lanes, 0)
    with code.count(whole, step=lanes) as k:
        square = [each.pointer.at(k, element).load(element, lanes) for each in columns]
        for row, vector in enumerate(_transposed(square)):
            packed.at(k + row, 0).store(vector)
    with code.count(depth, whole) as k:
        packed.at(k, 0).store(gathered([each.at(k, 0).load(element) for each in columns]))
    code.finish()


def _transposed(square: list[Value]) -> list[Value]:
    """Transpose vectors in registers, by interleaving the first half of them with the second."""
    lanes = len(square)
    half = lanes // 2
    orders = [[at // 2 + start + lanes * (at % 2) for at in range(lanes)] for start in (0, half)]
    for _ in range(half.bit_length()):
        square = [
            square[k].shuffled(order, square[k + half]) for k in range(half) for order in orders
        ]
    return square


def _add_rows(p: Product, starts: Sequence[Value], sums: Sequence[Sequence[Value]]) -> None:
    """Add the sums of a tile, times the sign, to their rows of C."""
    code, element, lanes = p.m.code, p.a.element, sums[0][0].lanes

    def by_vectors() -> None:
        for row, vectors in enumerate(sums):
            with code.when(p.m > row):
                places = [p.c.at(row, 0).at(start, element) for start in starts]
                before = [place.load(element, lanes) for place in places]
                for place, old, vector in zip(places, before, vectors, strict=True):
                    place.store(vector.intrinsic("fmuladd", p.sign, old))

    def by_elements() -> None:
        width = lanes * len(starts)
        block = Matrix(
            code.reserve(element, len(sums) * width), p.n.like(width), p.n.like(1), element
        )
        for row, vectors in enumerate(sums):
            for start, vector in zip(starts, vectors, strict=True):
                block.at(row, start).store(vector)
        with code.count(p.m) as i, code.count(p.n) as j:
            term, place = block.at(i, j).load(element), p.c.at(i, j)
            place.store(term.intrinsic("fmuladd", p.sign, place.load(element)))

    code.branch(p.c.across.equals(1) & (p.n >= lanes), by_vectors, by_elements)
