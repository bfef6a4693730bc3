"""Whole-array values, types and operations, which both front ends use to emit IR."""
