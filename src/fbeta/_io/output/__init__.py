"""Decisions out. Start at `decisions`, which chooses the new columns.

`labels` makes cells of labels, `rows` puts the columns beside the input's, `writers` encodes them,
and `destination` stores them.
"""
