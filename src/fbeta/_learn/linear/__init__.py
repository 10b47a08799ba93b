"""The linear models that are trained for F-beta."""
