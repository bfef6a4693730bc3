"""The vectoriser: it turns loops of the IR into a graph of whole-array operations."""
