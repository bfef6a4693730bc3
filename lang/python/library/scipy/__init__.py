"""Models of SciPy's functions."""
