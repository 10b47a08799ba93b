"""From columns to the library's arguments: a `Plan` goes in, and a `Dataset` comes out.

Each kind of plan has a module: `tables`, `arrays` and `streamed`. A table's values are first read
as a `Vector` or a `Matrix`, and `joining` then lines up the truth with them, as `Joined`.
"""
