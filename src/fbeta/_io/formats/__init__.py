"""From a file's name to a `Table`. Each module reads a format, and `registry` chooses one."""
