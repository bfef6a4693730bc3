"""Written classes that take the place of pandas's and NumPy's own. See Note [Stand-ins]."""
