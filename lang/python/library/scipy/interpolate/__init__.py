"""Stand-ins for the interpolators of `scipy.interpolate`. See Note [Stand-ins].

CPython makes and calls an interpolator for as long as nothing differentiated is involved. A live
one is replaced only for the call of a method, which reads its arrays as they are then. `interp1d`
is mostly read from SciPy's own Python, which uses these for its splines.
"""
