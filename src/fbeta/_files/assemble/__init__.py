"""From columns to the library's arguments: the steps that `reading` takes to make a `Dataset`.

A table's values are read as a `Vector` or a `Matrix`, and `joining` lines up the truth with them.
"""
