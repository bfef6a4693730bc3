"""Random Python programs, compared with CPython. `fuzz/python_programs.py` runs them.

expressions, statements   the templates that programs are made of
hosted                    more of them, for effects, exceptions and what runs in CPython
surroundings              the globals, helpers and classes that templates may name
writer                    fills in templates, and so writes a program
cases                     gives a program its back end, its sizes and its arguments
effects                   records and compares what a call prints, and the state that it leaves
comparison                runs a case in CPython and in chad, and judges the two answers
paths                     finds out whether a result's dtype depends on the path taken
shrinking                 makes a faulty program smaller
"""
