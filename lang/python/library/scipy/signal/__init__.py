"""Models of `scipy.signal`."""
