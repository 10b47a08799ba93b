"""The keywords that public functions share, as the user gave them."""

import operator
from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

from fbeta._base.types import Axis, Data


class Arguments(NamedTuple):
    """Unchecked. A function that lacks a keyword leaves it at its default."""

    # The measure.
    beta: object = 1.0
    metric: object = "fbeta"
    zero_division: object = "warn"
    ignore_empty: object = False
    none_label: object = False
    # What a set is.
    average: str = "binary"
    axis: Axis = None
    by: Data = None
    class_axis: object = None
    classes: Data = None
    ignore_class: Hashable = None
    # The truth.
    pos_label: Hashable = None
    ignore_index: Hashable = None
    sample_weight: Data = None
    missed_positives: Data = 0
    groups: Data = None
    # The search.
    method: object = "empirical"
    presence: Data = None
    logits: object = False
    min_precision: object = None
    min_recall: object = None
    max_rate: object = None
    floor_confidence: object = None  # Called ``confidence``, which is also an interval's.
    infeasible: object = "raise"
    min_items: object = 0
    max_items: object = None
    threads: object = None

    @classmethod
    def among(cls, parameters: Mapping[str, Any]) -> "Arguments":
        """Those of a function's ``locals()`` that are shared, so that none can be left behind."""
        return cls._make(map(parameters.get, cls._fields, _DEFAULTS))

    @property
    def names_classes(self) -> bool:
        """Whether a keyword describes exclusive classes."""
        return not (self.class_axis is None and self.classes is None and self.ignore_class is None)

    @property
    def is_plain(self) -> bool:
        """Whether all is left at its default but `beta`, `metric`, `zero_division`, `threads`."""
        given: tuple[object, ...] = self
        return all(map(operator.is_, given[_BEYOND_PLAIN], _DEFAULTS[_BEYOND_PLAIN]))


_DEFAULTS: tuple[object, ...] = tuple(Arguments())
_BEYOND_PLAIN = slice(Arguments._fields.index("ignore_empty"), Arguments._fields.index("threads"))
