"""Users' files in and out.

Reading goes from bytes (`source`) to a table or arrays (`formats`), to the part that each column
plays (`layout`), to the library's arguments (`problem`). Every choice made on the way is logged,
for the command to print.
"""
