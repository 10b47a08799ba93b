"""Decisions out: `decisions` makes the rows, `writers` encodes them, `destination` stores them."""
