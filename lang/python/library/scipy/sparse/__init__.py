"""Models of `scipy.sparse`, in which a matrix is a vector of entries and a pattern.

Note [Sparse patterns]
Where a matrix has entries is not differentiated, so SciPy itself works that out in the prologue. It
applies the real operation to matrices of ones, or of the positions 1, 2, 3, ... The result has
SciPy's class, layout and errors, and says where each entry comes from. The program then only
gathers, multiplies and adds entries. Plans are remembered, so a warm call only compares indices.

SciPy drops some entries that come out as zero. We keep them, since they may have slopes. Each
matrix knows whether that has happened, and then refuses to show its `data`, `nnz` or indices.
"""
