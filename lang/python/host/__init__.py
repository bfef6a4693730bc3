"""Run in CPython the code that no differentiated value reaches.

Note [Host values]
The reader need not understand a call whose operands are not differentiated. It makes the call a
*step* of the function's *prologue*, a straight list of CPython calls that runs at each call, before
the compiled program. An array or a number that a step gives is one more input of the program.

To read on, the reader must know what kind of thing a step gives. So it takes each step as it meets
it, and goes on with the very object that came back. It learns about that object only through
look-ups, as for any object from outside, and those are steps too. Each step *expects* a result like
the first one. If a later call gives another kind, the prologue stops there, and the function is
read again from the start.

No effect is ever repeated, although a function is read many times. A `Journal` keeps what each
step of the present call gave, and a step that has been taken is answered from there.

Steps with effects must run once each, in CPython's order. So they are taken only at the *top
level*, outside every compiled loop and branch. Elsewhere the reader first unrolls the loop, or
follows only the side of the branch that this call takes.
"""
