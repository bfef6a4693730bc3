"""Reads and writes users' data files: JSON, NumPy's formats and tables."""
