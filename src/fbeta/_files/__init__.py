"""Tables and arrays, in and out."""
