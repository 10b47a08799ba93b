"""`Rule`: how it is applied, and how it is saved."""
