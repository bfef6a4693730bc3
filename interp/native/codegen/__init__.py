"""The code generator, which writes LLVM's assembly for a function after the passes."""
