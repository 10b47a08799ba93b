"""How good a result is, how sure the number, and which approach suits the data."""
