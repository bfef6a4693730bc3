"""Writes LLVM's assembly language for a function that the passes have prepared."""
