"""Users' files in and out, in four stages. Imports point from each to those before it.

========== ============================== ==============================================
Stage      Takes                          Gives
========== ============================== ==============================================
`formats`  a file's name                  a `Table`
`layout`   that, and the `ReadOptions`    a `Plan`: the part that each column plays
`assemble` a `Plan`                       a `Dataset`: the library's arguments
`output`   a `Dataset` and a decision     a file in the input's terms
========== ============================== ==============================================

Folders of images and volumes take another way, through `cases`.

Start at `reading`. Every choice made on the way is logged, for the command to print.
"""
