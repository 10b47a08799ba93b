"""The prediction with the best expected score, from probabilities (docs/math.md).

`decide` hands a task to `independent_sets`, `none_label` or `exclusive_classes`, unless
`cuda_decisions` can finish it on a device. Independent sets are searched by `tiny_sets`, `band` or
`long_sets`, and the classes of one set by `assignment`. `presence` judges which sets to leave
empty, from their `set_summaries`. Most expected scores come from `quadrature`.
"""
