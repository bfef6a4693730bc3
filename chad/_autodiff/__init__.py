"""Differentiates IR: the reverse pass, the forward pass, and the derivatives made of them."""
