"""Other libraries' arrays and frames: their numbers as NumPy holds them, and their names."""
