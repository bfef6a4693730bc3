"""The Python front end. It runs a function's AST on symbolic values, and emits the same IR.

A function gives what CPython and NumPy give, or it is refused. `entry` is the way in.

    Values, and the cells that hold all that can change: objects, store
    Cells under control that is not known while compiling: trees, branches, loops
    The reader, a layer in each: run, expressions, assignments, statements, iteration, calls
    What values can do: attributes, containers, indexing, lists, numbers, operators
    What can be called: library, derivatives
    What comes from the caller: source, outside, forms, sizes
"""
