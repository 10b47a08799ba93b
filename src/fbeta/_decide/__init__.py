"""The prediction with the best expected score, from probabilities."""
