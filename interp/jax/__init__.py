"""The jax back end: it runs the graph of the vectoriser as one compiled JAX function."""
