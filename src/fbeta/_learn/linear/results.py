"""What training gives for one problem: a single label, or all labels under micro-F."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from fbeta._core.messages import listing
from fbeta._core.types import Floats
from fbeta._learn.margin.rows import Rows


@dataclass(frozen=True, kw_only=True)
class Trained:
    """The weights, and how the solver ended."""

    w: Floats
    objectives: Floats = field(default_factory=lambda: np.zeros(1))
    n_iter: int = 0
    converged: bool = True
    gap: float = 0.0
    collapsed: bool = False  # Whether the optimum is w = 0.
    positive_weight: float = 1.0
    recovered: bool = False  # Whether it was trained again, after a collapse.

    def scores(self, examples: Rows) -> Floats:
        """The examples' scores. Those of a collapsed model would be rounding errors."""
        return examples.scores(np.zeros_like(self.w) if self.collapsed else self.w)


class Choice(NamedTuple):
    """The settings to train with, whether given or chosen on the folds."""

    C: float
    pooling: str
    positive_weight: float = 1.0


class Thresholded(NamedTuple):
    """A model with its threshold."""

    model: Trained
    choice: Choice
    threshold: float
    margins: Floats  # The held-out scores less the threshold, or zeros if none was tuned.
    unvalidated: bool = False  # Whether the folds that the user asked for could judge nothing.


def for_labels(flags: Sequence[bool], names: Sequence[object]) -> str:
    """Words for the flagged labels. A single problem has no `names`, and needs no words."""
    if not names:
        return ""
    flagged = [name for name, flag in zip(names, flags, strict=True) if flag]
    noun = "label" if len(flagged) == 1 else "labels"
    return f" for {noun} {listing(flagged)}"
