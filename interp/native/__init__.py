"""The native back end, which compiles the IR to machine code with LLVM.

`backend` lists the stages. `passes` rewrites the IR, `codegen` writes LLVM's assembly for it, and
`runtime` holds the routines that the compiled code calls.
"""
