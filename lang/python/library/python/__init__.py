"""Models of Python's built-in functions and standard library, with a file for each module."""
