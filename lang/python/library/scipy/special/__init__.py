"""Models of `scipy.special`. Most of its ufuncs are primitives, with records in `ops/special/`."""
