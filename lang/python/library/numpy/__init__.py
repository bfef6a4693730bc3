"""Models of NumPy's functions."""
