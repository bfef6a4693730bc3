"""Routines that native code inlines, so that they get unrolling and lanes like any other code.

Each is a function of `Term`s that emits IR. The files are named by a record's `Written` spelling.
"""
