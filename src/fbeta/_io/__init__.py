"""Users' files in and out. The commands enter at `inputs`, and at `saved` for a rule's file.

`reading` drives a table through three stages, each of which imports only those before it:

1. `formats` opens a file as a `Table`.
2. `layout` finds the role of each column, from the flags and the first rows.
3. `score_values`, `label_values`, `joining`, `side_columns` and `conventions` turn those columns
   into a `Dataset`, which holds the arguments of the library's functions.

`writing` then puts a decision into the table's own terms, and `output_files` into a format.
Folders of images and volumes are read and written by `masks`.
"""
