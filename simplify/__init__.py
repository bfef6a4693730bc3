"""Private: rewrites of the IR, and the driver that runs them to a fixpoint."""
