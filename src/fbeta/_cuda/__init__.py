"""Triton kernels for tensors on a CUDA device (docs/gpu.md). Importing it needs torch and Triton.

Everything here is queued on the current stream of its tensors' device, and only `fetch` waits.
"""

from fbeta._cuda.class_passes import FEWEST_ITEMS, MOST_CLASSES, apply_rule
from fbeta._cuda.class_search import (
    Contenders,
    find_by_gradient,
    find_by_sharing,
    pick_rules,
    probably_present,
)
from fbeta._cuda.label_counts import count_labels
from fbeta._cuda.launching import MOST_ITEMS, fetch, trial_size
from fbeta._cuda.operators import (
    class_rows,
    extremes,
    scaled_classes,
    scaled_log_odds,
    set_rows,
    softmax,
    unrow,
    unrow_classes,
)
from fbeta._cuda.set_cuts import cut_sets, mark_sets
from fbeta._cuda.set_table import Columns, Problem, summarise

__all__ = [
    "FEWEST_ITEMS",
    "MOST_CLASSES",
    "MOST_ITEMS",
    "Columns",
    "Contenders",
    "Problem",
    "apply_rule",
    "class_rows",
    "count_labels",
    "cut_sets",
    "extremes",
    "fetch",
    "find_by_gradient",
    "find_by_sharing",
    "mark_sets",
    "pick_rules",
    "probably_present",
    "scaled_classes",
    "scaled_log_odds",
    "set_rows",
    "softmax",
    "summarise",
    "trial_size",
    "unrow",
    "unrow_classes",
]
