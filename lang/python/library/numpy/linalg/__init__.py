"""Models of `numpy.linalg`. Those of `scipy.linalg` also use `stacks.py` and `embedding.py`."""
