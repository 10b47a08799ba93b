"""Which column plays which part: `ReadOptions` go in, and a `Plan` comes out.

`plan` opens the files and finds a `Layout` for each part, going by names and by the first rows.
`scores`, `labels` and `ids` each hold lists of rules, which `rules.choose` tries in turn.
"""
