"""Triton kernels for tensors on a CUDA device (docs/gpu.md). Importing it needs torch and Triton.

Everything here is queued on the current stream of its tensors' device, and only `fetch` waits.
"""

from fbeta._cuda.class_search import (
    Contenders,
    find_by_gradient,
    find_by_sharing,
    pick_rules,
    probably_present,
)
from fbeta._cuda.classes import FEWEST_ITEMS, MOST_CLASSES, apply_rule
from fbeta._cuda.counts import count_labels
from fbeta._cuda.launching import MOST_ITEMS, fetch, trial_size
from fbeta._cuda.layout import class_rows, set_rows, unrow, unrow_classes
from fbeta._cuda.problem import Problem
from fbeta._cuda.scores import extremes, scaled_classes, scaled_log_odds, softmax
from fbeta._cuda.sets import cut_sets, mark_sets
from fbeta._cuda.summaries import summarise
from fbeta._cuda.table import Columns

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
