"""Rewrites of the vectoriser's graph into the forms that an expert would give XLA."""
