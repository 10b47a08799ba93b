"""Folders of cases: a file for each image or volume, matched by name and read one at a time.

`opening` reads the headers and checks all that they allow. It gives a `Folder`, whose cases a
command reads in turn, and `writing` puts a mask for each into another folder.
"""
