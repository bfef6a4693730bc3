"""Everything that turns source into IR, and IR back into text. Users import `chad` alone.

The modules at this level are used by every part of chad: errors, limits and facts about the machine.
"""
