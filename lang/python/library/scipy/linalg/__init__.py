"""Models of `scipy.linalg`."""
