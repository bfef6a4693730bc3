"""The symbolic values that stand for Python values, and the operations on them."""
