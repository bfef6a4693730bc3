"""The printer of IR programs and the formatter of source files, which both write .ad text."""
