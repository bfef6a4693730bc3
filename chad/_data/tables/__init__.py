"""Reads tables of numbers as people save them, with `reading.read_table`.

Whatever is skipped gets a note, and a row that may or may not be data is refused.
"""
