"""Finding the role of each column. Start at `plan`. Without firm evidence, the user is asked."""
