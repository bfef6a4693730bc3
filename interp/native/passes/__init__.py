"""Prepares IR for machine code: it lowers and rearranges loops, and chooses how each runs."""
