"""The Python front end. It runs a function's AST on symbolic values, and emits the same IR.

A function gives what CPython and NumPy give, or it is refused. `entry` is the way in.

    objects, store              values, and the cells that hold all that can change
    trees, branches, loops      what comes of cells when control is not known while compiling
    run, expressions, assignments, statements, iteration, calls      the reader, a layer in each
    attributes, containers, indexing, lists, numbers, operators      what values can do
    library, derivatives        what can be called
    source, outside, forms, sizes      what comes from the caller
"""
