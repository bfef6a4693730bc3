"""The Python front end, which runs a function's syntax tree on symbolic values and emits IR.

A function gives what CPython and NumPy give, or it is refused at its line. `entry.py` is the way
in. `values/` has the symbolic values and their operations, `capture/` what comes from the caller,
`library/` the models of NumPy and other libraries, and `reader/` the walk over the syntax tree.
"""
