"""Models of `solve_ivp` and `odeint`.

Note [Differential equations]
A solve has three phases. The first is adaptive and has no slopes: it only chooses a *grid* of times
(`grid.py`). The second takes those steps again, as an ordinary loop that every pass can
differentiate (`trajectory.py`). The third finds the state at any other time by one more step, from
the point of the grid before it. That serves `t_eval`, dense output and events alike.

Steps that suit the state can be far too long for its slopes, as when a system is at rest. So the
first phase also carries a *probe*: the tangent of the state, for an arbitrary change in all that is
differentiated. A step must meet the tolerance for both. The probe costs the same for any number of
parameters, and an error in any one slope shows in it.

Where the right side jumps at a time that depends on the parameters, the slopes get a further term,
which no step would show. See `switches.py` and `jumps.py`.
"""
