"""Walks a function's syntax tree, and runs each construct on symbolic values."""
