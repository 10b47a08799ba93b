"""Decisions out: a `Dataset` and the decision on it go in, and a file comes out.

`decisions` makes the rows, in the input's terms. `text`, `parquet`, `workbook` and `arrays` encode
them, and `destination` sees that the file appears whole or not at all.
"""
