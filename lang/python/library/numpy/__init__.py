"""Models of NumPy's functions.

`linalg/` models `numpy.linalg`, and `ndarray.py` the attributes of an array. NumPy's flat
namespace is divided by the topics of its reference manual. A method such as `.sum()` is beside the
function of the same name.
"""
