"""The score of hard predictions."""
