"""Models of SciPy's functions, with a file for each of its modules."""
