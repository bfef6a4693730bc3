"""Everything that turns source into IR, and IR back into text. Users import `chad` alone.

Every part of chad uses the modules at this level: errors, limits and facts about the machine.
"""
