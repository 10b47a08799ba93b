"""Which column plays which part: `ReadOptions` go in, and a `Plan` comes out.

A choice rests on a flag, a saved rule, a name, a format's specification, or being the only
possibility. Where none of those settles it, the user is asked.
"""
