"""Folders of cases: a file for each image or volume, matched by name and read one at a time.

Start at `case_folder`, which opens a folder in these steps:

- `pairing` lists the cases, and finds each one's mask by its name;
- `case_files` and `pictures` read one file;
- `channels` finds the axis of classes or channels;
- `orientation` lays each mask's voxels on its case's;
- `mask_labels` finds what the masks' numbers mean.

`mask_writing` goes through a folder of new scores, and writes a mask for each case.
"""
