"""The IR, the front ends that turn source into it, and the printer that turns it into text.

The package is internal: users import only `chad`.

Every part of chad uses the modules at this level: errors, limits and facts about the machine.
"""
