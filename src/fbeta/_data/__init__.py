"""From a user's arrays and keywords to a checked task, whatever the storage.

`parsing` makes a `task` from the `arguments`. Its arrays lie in `backends`, after any `conversion`
or `padding`. `truth` and `classes` read the labels, and `checks` and `score_scale` refuse bad
values. `counts`, `folds` and `lazy_cases` serve the layers above. For whole entities, `tag_parsing`
makes a `tag_task` from `sentences` in one of the `tag_schemes`.
"""
