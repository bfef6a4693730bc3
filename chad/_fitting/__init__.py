"""Uses gradients: the optimisers, and the check against finite differences."""

# The command line lists these without importing the optimisers.
OPTIMIZERS = ("auto", "least_squares", "newton", "lbfgs", "adam")
