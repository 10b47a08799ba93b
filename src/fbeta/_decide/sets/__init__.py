"""The best selection from each set of independent items, and its expected score."""
