"""From columns to the library's arguments: the steps that `reading` takes to make a `Dataset`."""
