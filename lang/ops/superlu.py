"""Solve sparse systems with SciPy's SuperLU, and keep the factors for later solves.

Note [Sparse factors]
The size of the factors depends on the values, so they cannot be an array of the IR. They are
remembered instead, by the contents of the matrix. The operation stays pure, and a matrix is still
factorised only once for its solves, those of their derivatives, and all the steps of a loop.
"""

from __future__ import annotations

import atexit
import functools
import os
import threading
from collections.abc import Callable
from queue import SimpleQueue
from typing import Any

import numpy as np

from chad.lang.memo import Memo

# An ordering is a position here. It decides how sparse the factors are.
ORDERINGS = ("COLAMD", "NATURAL", "MMD_ATA", "MMD_AT_PLUS_A")
TRIANGULAR = len(ORDERINGS)  # keeps the rows in their order too, so such a matrix gains no entries
FACTORS = Memo(capacity=1 << 27, least=2)


@functools.cache
def _keeper(process: int) -> SimpleQueue[Callable[[], object]]:
    """Return the jobs of the thread that makes and frees all factors. A fork gets its own.

    SciPy frees their memory only on the thread that made them, and JAX's threads come and go.
    """
    jobs: SimpleQueue[Callable[[], object]] = SimpleQueue()

    def work() -> None:
        while True:
            jobs.get()()

    def free_all() -> None:
        """SciPy leaves a stray exception if a thread ends with factors, as at an exit or a fork."""
        if os.getpid() == process:
            FACTORS.clear()
            jobs.put((done := threading.Event()).set)
            done.wait()

    threading.Thread(target=work, name="chad's sparse factors", daemon=True).start()
    atexit.register(free_all)
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=free_all)
    return jobs


class _Factors:
    def __init__(self, entries: Any, rows: Any, columns: Any, ordering: int, size: int) -> None:
        from scipy.sparse import csc_array, linalg

        held: list[Any] = []  # the only reference to the factors, or empty if it is singular
        self._held, self._jobs = held, _keeper(os.getpid())
        matrix = csc_array((entries, (rows, columns)), (size, size))
        matrix.eliminate_zeros()
        options = ("NATURAL", 0.0) if ordering == TRIANGULAR else (ORDERINGS[ordering],)
        outcome: SimpleQueue[Exception | None] = SimpleQueue()

        def factorise() -> None:
            try:
                held.append(linalg.splu(matrix, *options))
                outcome.put(None)
            except Exception as fault:
                outcome.put(None if "singular" in str(fault) else fault)

        self._jobs.put(factorise)
        if fault := outcome.get():
            raise fault
        self.nbytes = 16 * sum(each.nnz for each in held)
        self._is_finite = np.isfinite(matrix.data).all()

    def __del__(self) -> None:
        self._jobs.put(self._held.clear)

    def solve(self, b: Any, transposed: bool) -> Any:
        if not self._held:
            return np.nan
        return b if self._is_finite and not b.any() else self._held[0].solve(b, "NT"[transposed])


def solve(*operands: Any) -> Any:
    """Evaluate `sparse_solve` for a batch. A singular matrix gives NaN."""
    entries, rows, columns, ordering, b = map(np.asarray, operands)
    if np.any((ordering < 0) | (ordering > TRIANGULAR)):
        raise ValueError("there is no such ordering")
    found = np.empty_like(b)
    for at in np.ndindex(b.shape[:-2]):
        # A matrix and its transpose agree on which of them to factorise. For CSC and CSR this is
        # usually the one that SciPy chooses.
        first = (*at, np.argmax(rows[at] != columns[at]))
        transposed = bool(rows[first] < columns[first])
        places = (columns[at], rows[at]) if transposed else (rows[at], columns[at])
        factors = FACTORS.call(_Factors, entries[at], *places, int(ordering[at]), b.shape[-2])
        found[at] = factors.solve(b[at], transposed)
    return found
