"""Tables of numbers as people save them. What is skipped is noted, and what is in doubt refused.

`reading` is the way in.
"""
