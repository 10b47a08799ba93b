"""From bytes to cells: a file's name goes in, and a `Table` or `Arrays` comes out.

`registry.open_file` asks each `Format` in turn whether the file is its own. `cells` and `vectors`
turn a table's cells into numbers and text. Nothing here knows what a column is for.
"""
