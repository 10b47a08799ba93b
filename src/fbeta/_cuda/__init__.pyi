from .class_kernels import (
    FEWEST_ITEMS,
    MOST_CLASSES,
    DeviceClasses,
    apply_rule,
    find_by_gradient,
    find_by_sharing,
    pick_rules,
    probably_present,
)
from .label_counts import count_labels
from .launching import MOST_ITEMS, fetch, trial_size
from .operators import (
    class_rows,
    extremes,
    scaled_classes,
    scaled_log_odds,
    set_rows,
    softmax,
    unrow,
    unrow_classes,
)
from .set_cuts import cut_sets, mark_sets
from .set_table import DeviceCriterion, TableColumns, summarise

__all__ = [
    "FEWEST_ITEMS",
    "MOST_CLASSES",
    "MOST_ITEMS",
    "DeviceClasses",
    "DeviceCriterion",
    "TableColumns",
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
