"""Private: the back ends. Each turns a function of the IR into one from leaves to leaves."""
