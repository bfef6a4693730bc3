"""The workspace of one running thread: its spare blocks of memory, and its failure report.

Note [Blocks]
An array that is not on the stack lives in a block of memory. A dead array's block goes on a free
list for its size, and the next array of that size takes it. So `malloc` runs only in the first
iteration of the first call, and later calls find their pages already mapped. Each power of two is
divided into four sizes of block.
"""

from __future__ import annotations

import ctypes
import sys
from collections.abc import Sequence

from chad.interp.native.assembly import I1, I64, POINTER, Module, Operand, Routine, Value

MOST_DETAILS = 4
INTERRUPTED = -1  # the number of a failure that has no report of its own
_SIZES = 256
_KEPT_BYTES = 256 << 20  # the most that a workspace keeps between calls
_LARGEST_REUSED_RESULT = 16 << 20
_HUGE_PAGE = 2 << 20
_LINE = 64


class Record:
    """A struct of 64-bit words in generated code. Indexing it by name loads or stores a field."""

    FIELDS: Sequence[str] = ()

    def __init__(self, pointer: Value) -> None:
        self.pointer = pointer

    def place(self, name: str) -> Value:
        """Return the address of a field."""
        return self.pointer.at(self.FIELDS.index(name))

    def link(self, name: str) -> Value:
        """Load a field as a pointer."""
        return self.place(name).load(POINTER)

    def __getitem__(self, name: str) -> Value:
        return self.place(name).load()

    def __setitem__(self, name: str, value: Operand) -> None:
        self.place(name).store(value)


REPORT = ("failure", *(f"detail {each}" for each in range(MOST_DETAILS)))


class Workspace(Record):
    """The first argument of every kernel and task. The free lists follow it."""

    FIELDS = (
        *REPORT,
        "next",  # the next in the list of idle workspaces
        "python",  # Python's thread state while the GIL is released, or null on a worker
        "raised",  # whether Python has an exception waiting
        "threads",
        "stop",  # points to the number of the job's first failed share, or is null
        "share",
        "blocks",  # the list of all its blocks
        "bytes",
        "factors",  # the block with the call's latest LU factorisation, or null; see `factors.py`
        "spare",  # the head of the first free list; there is one for each size
    )
    WORDS = len(FIELDS) + _SIZES


class _Header(Record):
    """The record just before each block."""

    FIELDS = ("next spare", "size", "next", "allocation")

    @classmethod
    def of(cls, block: Value) -> _Header:
        return cls(block.at(-len(cls.FIELDS)))


def take(workspace: Value, size: Value) -> Value:
    """Emit the allocation of a block of that many bytes. It is null if memory has run out."""
    attributes = "nounwind willreturn memory(inaccessiblemem: readwrite)"
    call = workspace.code.call
    return call("chad.take", POINTER, workspace, size, attributes=attributes, fresh=True)


def give_back(workspace: Value, block: Value) -> None:
    """Emit the return of a block to its free list."""
    attributes = "nounwind willreturn memory(argmem: readwrite, inaccessiblemem: readwrite)"
    workspace.code.call("chad.give_back", "void", workspace, block, attributes=attributes)


def forget_factors(workspace: Workspace) -> None:
    with workspace.pointer.code.when(workspace["factors"].differs(0)):
        give_back(workspace.pointer, workspace.link("factors"))
        workspace["factors"] = 0


def keep_freed_results() -> None:
    """Have glibc keep the memory of results that were freed, for those of the next call.

    It gives free memory back to the system once it holds twice the largest block that was ever
    freed. A gradient with three equal results would so get fresh pages at each call, and their
    faults can take several times as long as its arithmetic. Freeing one large block raises that
    limit, just as a large temporary array would. It leaves a user's own settings alone.
    """
    if sys.platform == "linux":
        library = ctypes.CDLL(None)
        library.malloc.restype = ctypes.c_void_p
        library.free(ctypes.c_void_p(library.malloc(ctypes.c_size_t(_LARGEST_REUSED_RESULT))))


def write(module: Module) -> None:
    """Write the routines that manage blocks."""
    _take(module)
    code = Routine(module, "chad.give_back", "void", [POINTER, POINTER])
    workspace, block = Workspace(code.parameters[0]), code.parameters[1]
    spare = workspace.place("spare").at(_Header.of(block)["size"])
    _Header.of(block)["next spare"] = spare.load(POINTER)
    spare.store(block)
    code.finish()
    _tidy(module)


def _take(module: Module) -> None:
    code = Routine(module, "chad.take", POINTER, [POINTER, I64])
    workspace, below = Workspace(code.parameters[0]), code.parameters[1].at_least(_LINE) - 1
    shift = 61 - code.call("llvm.ctlz.i64", I64, below, code.number(1, I1))
    quarters = below >> shift
    size = 4 * shift + quarters
    spare = workspace.place("spare").at(size)
    found = spare.load(POINTER)
    with code.when(found.differs(0)):
        spare.store(_Header.of(found).link("next spare"))
        code.give(found)

    # Large blocks would all start at the same offset in a page, and so compete for the same sets of
    # the cache. So their starts are staggered.
    length = (quarters + 1) << shift
    stagger = (length > 1 << 16).pick((workspace["bytes"] // _LINE * 5 & 63) * _LINE, 0)
    allocation = code.call("malloc", POINTER, length + stagger + 2 * _LINE)
    with code.when(allocation.equals(0)):
        code.give(allocation)
    start = allocation.cast("ptrtoint", I64)
    if sys.platform == "linux":
        with code.when(length >= _HUGE_PAGE):
            code.call("madvise", "i32", start & -(1 << 16), length, code.number(14, "i32"))
    block = ((start + stagger + 2 * _LINE) & -_LINE).cast("inttoptr", POINTER)
    header = _Header.of(block)
    header["size"], header["next"], header["allocation"] = size, workspace["blocks"], allocation
    workspace["blocks"], workspace["bytes"] = block, workspace["bytes"] + (length & -4096) + _LINE
    code.finish(block)


def _tidy(module: Module) -> None:
    """Write the routine that frees all blocks after a call, if it failed or kept too many.

    A call that failed has not given its blocks back.
    """
    code = Routine(module, "chad.tidy", "void", [POINTER])
    workspace = Workspace(code.parameters[0])
    forget_factors(workspace)
    with code.when(workspace["failure"].differs(0) | (workspace["bytes"] > _KEPT_BYTES)):
        with code.repeat() as go_on_if:
            header = _Header.of(workspace.link("blocks"))
            go_on_if(workspace["blocks"].differs(0))
            workspace["blocks"] = header["next"]
            code.call("free", "void", header.link("allocation"))
        with code.count(_SIZES) as size:
            workspace.place("spare").at(size).store(0)
        workspace["bytes"] = workspace["failure"] = 0
    code.finish()
