"""How well a prediction does, how sure that is, and which method suits the data."""
