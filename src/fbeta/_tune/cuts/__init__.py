"""Finding the best cut of one ranking of scores, under a goal."""
