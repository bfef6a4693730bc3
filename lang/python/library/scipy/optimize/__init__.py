"""Models of `scipy.optimize`. See Note [Solvers].

The common solvers of one equation are written out, and take SciPy's steps in compiled code. SciPy
itself runs the others (`in_scipy.py`). Either way the slopes come from `implicit.py`.
"""
