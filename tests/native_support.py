"""Run native code under an allocator that notices misuse, and as if for other sizes and CPUs."""

import contextlib
import ctypes
from dataclasses import replace

import numpy as np
from support import lowered

from chad.interp.native import runtime
from chad.interp.native.passes.size_classes import SizeClass

_FENCE = 64
_POISON = 0xFF  # NaN as a float, and a negative index


class StrictAllocator:
    """An allocator that fences its blocks, and poisons them when taken and when freed."""

    def __init__(self):
        self.live, self.dead, self.faults = {}, [], []

    def take(self, workspace, size):
        block = np.full(size + 2 * _FENCE, _POISON, np.uint8)
        self.live[block.ctypes.data + _FENCE] = block
        return block.ctypes.data + _FENCE

    def give_back(self, workspace, address):
        if (block := self.live.pop(address, None)) is None:
            self.faults.append("a block is given back twice")
            return
        if (block[:_FENCE] != _POISON).any() or (block[-_FENCE:] != _POISON).any():
            self.faults.append("a write is out of bounds")
        block[:] = _POISON
        self.dead = [*self.dead[-100:], block]

    def check(self):
        assert not self.faults
        assert not self.live, "a block is never given back"
        assert all((each == _POISON).all() for each in self.dead), "a dead block is written to"


@contextlib.contextmanager
def strict_memory():
    """Give a `StrictAllocator` to the kernels that are loaded inside the `with`."""
    for name in runtime.LIBRARIES:
        runtime.load("blas" if name.startswith("factors") else name)
        runtime.load(name)
    allocator, kept, word = StrictAllocator(), dict(runtime.SYMBOLS), ctypes.c_int64
    callbacks = {
        "chad.take": ctypes.CFUNCTYPE(word, word, word)(allocator.take),
        "chad.give_back": ctypes.CFUNCTYPE(None, word, word)(allocator.give_back),
    }
    for name, callback in callbacks.items():
        runtime.SYMBOLS[name] = ctypes.cast(callback, ctypes.c_void_p).value
    try:
        yield
    finally:
        runtime.SYMBOLS.update(kept)
    allocator.check()


def run_as_if(f, arguments, hint=None, vector_bytes=None, threads=3):
    """Run native code. `hint` gives the size to tell the compiler in place of a real one.

    Large sizes are only hints, so small arrays can take the routes that are meant for large ones.
    """
    run, leaves, assemble = lowered(f, "native", *arguments)
    run.threads = threads
    run.host = replace(run.host, vector_bytes=vector_bytes or run.host.vector_bytes)
    if hint:
        run.classify.class_of = lambda size: SizeClass.of(hint(size) or size)
        run.classify.tangled = set()
    with strict_memory():
        return assemble(run(leaves))
