"""The simplifier: rewrites of the IR, and the driver that runs them until none applies."""
