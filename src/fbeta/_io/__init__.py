"""Users' files in and out. Start at `reading`; each stage imports only those before it.

`formats` makes a `Table` of a file. `layout` finds the part that each column plays, as a `Plan`.
`assemble` has the steps from that to a `Dataset`, the library's arguments. `output` writes a
decision in the input's terms. Folders of images and volumes take another way, through `cases`.
"""
