"""Sparse Jacobians and Hessians: finding their patterns, colouring those, and filling them in.

Note [Patterns]
A derivative in forward or reverse mode is a linear program, from *seeds* to results, in which all
users' rules have been applied. Its pattern says which seeds each result may depend on.

`tracing.py` rewrites that program into a *tracer*, in which each value that depends on the seeds is
an integer, its *node*. Node 0 stands for no seeds, the next ones for one seed each, and any other
for the union of two earlier nodes, which the tracer writes to a tape. Reading, moving and storing
values are unchanged, so the tracer takes about the work of the program. `closure.py` then lists the
seeds under each result's node.

The tracer takes both sides of a branch on floats. Where floats decide an index or a number of
steps, it computes those floats and follows them. A pattern is kept for as long as the arguments
that its tracer reads stay the same, so it always covers the path that a call takes.
"""
