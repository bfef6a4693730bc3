"""The back ends, which run functions of the IR.

Each makes a callable from the leaves of the arguments to the leaves of the result. See
Note [Leaves] in `lang.arrays.types`.
"""
