"""Writes .ad text: the printer of IR programs, and the formatter of source files."""
