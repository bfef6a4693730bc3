"""The numpy back end: it runs the graph of the vectoriser with NumPy."""
