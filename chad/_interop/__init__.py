"""Makes our functions into operations of JAX and PyTorch."""
