"""`chad.export`: write a compiled function as a Python module that needs only NumPy and SciPy.

    IR ─ translate ─ array code ─ tidy ─ place copies ─ name ─ text

`translation.py` turns the IR into *array code* (`code.py`), in which each `for` has become
an axis. `driver.py` runs the steps, and puts the function's interface around their text.

Note [Lanes in exported code]
The iterations of a `for` are a *lane*, and a value has an axis for each lane that it depends on.
Unlike the vectoriser of the back ends, this knows no sizes. So integers stay polynomials while
they can, and an index becomes a slice only where that is proved right for all sizes.

A branch takes the first of these forms that fits:

- Python's `if`, if its condition is the same in all lanes.
- Two shorter lanes, if it compares an index with a threshold.
- `np.where`, if neither side can fail. Its adds are then made under a *mask*.
- A *selection*: one new lane that has just the iterations that take a side.

A `for` whose length differs between lanes is a selection too. Whatever has no array form, such as
rows of different lengths, makes the `for` around it a Python loop.

Note [Text stays text]
The templates of array code are all written here, and are put together as syntax trees. A user's
string enters only as a literal, a name only if it is an identifier, and a line of source only in a
comment, with its control characters escaped.
"""
