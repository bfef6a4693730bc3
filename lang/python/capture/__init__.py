"""Takes in what a call brings: the source of the function, its arguments and its globals."""
