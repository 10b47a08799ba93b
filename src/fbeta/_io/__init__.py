"""Users' files in and out. `reading` has the call that reads, and `writing` the one that writes.

Reading has three stages, and each imports only those before it:

1. `formats` opens a file as a `Table`.
2. `layout` finds the role of each column, from the flags and the first rows.
3. `score_values`, `label_values`, `joining`, `side_columns` and `conventions` turn those columns
   into a `Dataset`, which holds the arguments of the library's functions.

Folders of images and volumes are read by `masks`.
"""
