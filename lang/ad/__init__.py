"""The .ad front end: it parses a file, checks its types, and emits IR."""
