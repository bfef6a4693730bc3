"""Models of `scipy.integrate`."""
