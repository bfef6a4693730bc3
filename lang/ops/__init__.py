"""The operations of the IR, each with its type, its value and its derivative."""
