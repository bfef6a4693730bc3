"""The models for complex operands. See Note [Complex numbers]."""
