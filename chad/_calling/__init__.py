"""Makes a program callable from Python: it compiles it, checks arguments and builds results."""
