"""The records of the special functions, a file for each family. `rows.py` says how to add one.

Most programs need only those in `common.py`, so the others are imported on demand.
"""
