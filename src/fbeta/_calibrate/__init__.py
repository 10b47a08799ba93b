"""From scores to probabilities, and from one prevalence to another."""
