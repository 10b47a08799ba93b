"""The keywords that public functions share, as the user gave them."""

import operator
from collections.abc import Hashable, Mapping, Set
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from fbeta._core.constraints import FLOOR_CONFIDENCE
from fbeta._core.messages import argument, plain
from fbeta._core.types import Axis, Data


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
    ignore_class: Data = None
    # The truth.
    pos_label: Hashable = None
    ignore_index: Data = None
    sample_weight: Data = None
    missed_positives: Data = 0
    groups: Data = None
    # The search.
    method: object = None
    presence: Data = None
    logits: object = False
    lower_is_positive: object = None
    min_precision: object = None
    min_recall: object = None
    max_rate: object = None
    floor_confidence: object = FLOOR_CONFIDENCE  # Users call it ``confidence``.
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
        return self.class_axis is not None or self.classes is not None or bool(self.ignored_classes)

    @property
    def void_labels(self) -> tuple[Hashable, ...]:
        """The labels in `ignore_index`."""
        return _one_or_several(self.ignore_index, "ignore_index")

    @property
    def ignored_classes(self) -> tuple[Hashable, ...]:
        """The labels in `ignore_class`."""
        return _one_or_several(self.ignore_class, "ignore_class")

    @property
    def is_plain(self) -> bool:
        """Whether all is left at its default but `beta`, `metric`, `zero_division`, `threads`."""
        given: tuple[object, ...] = self
        return all(map(operator.is_, given[_BEYOND_PLAIN], _DEFAULTS[_BEYOND_PLAIN]))


def _one_or_several(given: Data, name: str) -> tuple[Hashable, ...]:
    if given is None:
        return ()
    is_several = isinstance(given, Set) or np.ndim(given) > 0
    labels = tuple(map(plain, given if is_several else [given]))
    if not all(isinstance(label, str | bytes | Real) for label in labels):
        raise TypeError(f"{argument(name)} must be a label or a list of labels, not {given!r}")
    return labels


_DEFAULTS: tuple[object, ...] = tuple(Arguments())
_BEYOND_PLAIN = slice(Arguments._fields.index("ignore_empty"), Arguments._fields.index("threads"))
