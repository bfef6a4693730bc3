"""The interface to LLVM: this machine's processor, and the optimiser, compiler and loader."""

from __future__ import annotations

import ctypes
import enum
import functools
import itertools
import marshal
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import llvmlite
import llvmlite.binding as llvm
from llvmlite.binding import ffi

from chad.interp import cache
from chad.interp.native.assembly import Host as Host

# Facts about the code, as plain data, and the object code of each of its pieces.
Compiled = tuple[Any, list[bytes]]


@functools.cache
def this_host() -> Host:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    triple = llvm.get_process_triple()
    try:
        features = llvm.get_host_cpu_features()
    except RuntimeError:  # some systems do not report them, so the processor's name must do
        features = llvm.FeatureMap()
    width = 64 if features.get("avx512f") else 32 if features.get("avx") else 16
    registers = 16 if triple.startswith("x86") and width < 64 else 32
    return Host(triple, llvm.get_host_cpu_name(), features.flatten(), width, registers)


class Effort(enum.IntEnum):
    """How hard LLVM should optimise a module."""

    LEAST = 0  # takes linear time, and keeps no value in a register for long
    REGISTERS = 1  # for code that is already written as it should run
    USUAL = 2
    PACKING = 3  # all of LLVM's passes, which pack unrolled scalar code into vectors


def _machine(host: Host, effort: Effort) -> Any:
    # Only JITLink keeps code near its constants and the functions that it calls. For the older
    # linker, `jitdefault` makes every address 64 bits wide, and asks for ELF on Windows.
    layout = ("pic", "small") if linker().is_jit_link else ("static", "jitdefault")
    return llvm.Target.from_triple(host.triple).create_target_machine(
        host.processor, host.features, 2 if effort else 0, *layout
    )


def cached(description: object, host: Host, make: Callable[[], Compiled]) -> Compiled:
    """Return compiled code from the disk cache, or else call `make` and store its result."""
    key = cache.key_of(llvmlite.__version__, linker().is_jit_link, host, description)
    if (stored := cache.read(key)) is None:
        cache.write(key, stored := marshal.dumps(make()))
    found: Compiled = marshal.loads(stored)
    return found


def object_code(text: str, host: Host, effort: Effort = Effort.USUAL) -> bytes:
    """Optimise a module of LLVM's assembly, and compile it to object code."""
    machine = _machine(host, effort)
    head = f'target triple = "{machine.triple}"\ntarget datalayout = "{machine.target_data}"\n'
    with llvm.create_context() as context, llvm.parse_assembly(head + text, context) as module:
        module.verify()
        options = llvm.create_pipeline_tuning_options(speed_level=2)
        # We choose the lanes ourselves, since we know which loops are independent, and can also
        # vectorise an outer loop.
        options.loop_vectorization = options.loop_interleaving = False
        # With AVX-512, this pass of LLVM 20 fails an assertion on some code, and ends the process.
        options.slp_vectorization = effort is Effort.PACKING and llvm.llvm_version_info[0] > 20
        passes = llvm.create_pass_builder(machine, options)
        chosen = passes.getModulePassManager() if effort is Effort.PACKING else _few_passes(effort)
        _unlocked("RunNewModulePassManager")(chosen, module, passes)
        return _emitted(machine, module)


def _unlocked(name: str) -> Any:
    """Return a function of llvmlite without the lock that lets only one thread into LLVM.

    LLVM needs no lock between threads that each have their own context and target machine.
    """
    return getattr(ffi.lib, f"LLVMPY_{name}")._cfn


def _emitted(machine: Any, module: Any) -> bytes:
    with ffi.OutputString() as fault:
        if not (buffer := _unlocked("TargetMachineEmitToMemory")(machine, module, 1, fault)):
            raise RuntimeError(str(fault))
    start, size = ffi.lib.LLVMPY_GetBufferStart(buffer), ffi.lib.LLVMPY_GetBufferSize(buffer)
    code = ctypes.string_at(start, size)
    ffi.lib.LLVMPY_DisposeMemoryBuffer(buffer)
    return code


def _few_passes(effort: Effort) -> Any:
    """Return the passes that our code gains from. LLVM's usual ones take five times as long.

    We have already merged common subexpressions, lifted invariants and chosen the lanes.
    """
    passes = llvm.create_new_module_pass_manager()
    passes.add_always_inliner_pass()
    passes.add_sroa_pass()
    passes.add_instruction_combine_pass()
    passes.add_simplify_cfg_pass()
    passes.add_loop_rotate_pass()
    if effort is Effort.USUAL:  # unrolling lets a small array move to registers
        passes.add_loop_unroll_pass()
        passes.add_sroa_pass()
        passes.add_instruction_combine_pass()
        passes.add_simplify_cfg_pass()
    return passes


class Linker(NamedTuple):
    """LLVM's loader, and whether it uses JITLink."""

    jit: Any
    is_jit_link: bool


@functools.cache
def linker() -> Linker:
    """Make LLVM's loader, with JITLink if llvmlite has that here. On Windows it does not."""
    this_host()  # this initialises LLVM's target
    try:
        return Linker(llvm.create_lljit_compiler(use_jit_link=True), True)
    except RuntimeError:
        return Linker(llvm.create_lljit_compiler(), False)


class Loaded:
    """Object code that is loaded into memory, and stays there as long as this object lives.

    The code may call the `imports`, and the C library.
    """

    _numbers = itertools.count()

    def __init__(
        self, pieces: Sequence[bytes], imports: Mapping[str, int], exports: Sequence[str]
    ) -> None:
        library = llvm.JITLibraryBuilder().add_current_process()
        for piece in pieces:
            library.add_object_img(piece)
        for name, address in imports.items():
            library.import_symbol(name, address)
        for name in exports:
            library.export_symbol(name)
        self._tracker = library.link(linker().jit, f"chad.{next(self._numbers)}")
        self.addresses = {name: int(self._tracker[name]) for name in exports}
