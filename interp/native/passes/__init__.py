"""The passes that prepare IR for machine code: they rearrange loops, and choose how each runs."""
