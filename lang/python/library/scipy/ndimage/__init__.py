"""Models of `scipy.ndimage`. Filters such as `sobel` are read from SciPy, and call these."""
