"""Models of `scipy.stats`.

Note [Distributions]
Each of SciPy's distributions of one variable, here called a *law*, has methods such as `_logpdf`
and `_cdf` for its standard form. They are SciPy's documented interface for subclasses, and the
reader compiles them from their source. So a user's subclass works as SciPy's own do.

The public methods add `loc`, `scale`, the check of the shape parameters and the support. SciPy's
gather the valid points for that, which would keep the loops from fusing. `univariate.py` instead
computes at every point, and then chooses. A NaN at a point that is not chosen reaches no slope,
since slopes are applied by `scale`.

`continuous.py` and `discrete.py` replace the few methods that are compiled code, and `smooth.py`
those whose source would give a wrong slope. `numerical.py` replaces the base classes' solvers.
"""
