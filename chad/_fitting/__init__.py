"""Uses gradients: the optimisers, and the check against finite differences."""
