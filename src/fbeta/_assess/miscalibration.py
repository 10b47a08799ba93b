"""The reliability diagram of some probabilities, and a test of whether they are calibrated."""

from dataclasses import dataclass, field

import numpy as np
from scipy import special

from fbeta._calibrate.calibration import one_against_rest
from fbeta._calibrate.curves import cache_sized_slices
from fbeta._core.arithmetic import sigmoid, sums
from fbeta._core.types import Floats
from fbeta._data.tag_task import LabelledTagTask
from fbeta._data.task import LabelledClassTask, LabelledTask
from fbeta._decide.likely_entities import candidate_entities

# Narrow at the ends, where most probabilities of a rare class lie.
_EDGES = np.array([0.01, 0.03, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.97, 0.99])
_SIGNIFICANCE = 0.01
# A miscalibration is worth mention if it misplaces this share of the rarer class.
_NOTABLE = 0.1


@dataclass(frozen=True)
class Miscalibration:
    """How far the raw probabilities are from the rates observed, in bins of probability.

    Attributes
    ----------
    error : float
        The expected calibration error: the mean of ``abs(observed - predicted)`` over the items.
    expected_positives, observed_positives : float
        The sum of the probabilities, and the number of positives.
    significant : bool
        Whether the error is both beyond chance and large enough to matter.
    predicted, observed, weight : tuple of float
        For each bin that has items: their mean probability, their rate of positives, and their
        share of all items.
    """

    error: float
    expected_positives: float
    observed_positives: float
    significant: bool
    predicted: tuple[float, ...] = field(repr=False)
    observed: tuple[float, ...] = field(repr=False)
    weight: tuple[float, ...] = field(repr=False)

    @property
    def summary(self) -> str:
        """The finding, in a sentence."""
        if not self.significant:
            return f"The probabilities show no clear miscalibration (error {self.error:.2g})."
        expected, observed = self.expected_positives, self.observed_positives
        fault = f"they are off by {self.error:.2g} on average"
        if abs(expected - observed) > _NOTABLE * observed:
            fault += f", and add up to {expected:,.0f} positives where there are {observed:,.0f}"
        return f"The probabilities are miscalibrated: {fault}. Calibrate them before using decide."


def totals_by_bin(task: LabelledTask) -> Floats:
    """Sum the weights, squared weights, probabilities and positives in each bin of probability.

    The totals of several tasks can be added.
    """
    if isinstance(task, LabelledTagTask):
        task = task.table_of_candidates(*candidate_entities(task))
    elif isinstance(task, LabelledClassTask):
        task = one_against_rest(task)
    items = task.pooled().labelled_items().items.map(np.ravel)
    size = len(_EDGES) + 1
    totals = np.zeros((4, size))
    for part in cache_sized_slices(len(items.values)):
        scores, truth, weights, _ = items.at(part)
        proba = sigmoid(scores) if task.logits else np.clip(scores, 0, 1, dtype=np.float64)
        # With so few edges, this takes a tenth of the time of a search.
        bins = np.asarray(np.sum(proba >= _EDGES[:, None], axis=0, dtype=np.uint8), np.intp)
        if weights is None:
            counts = np.bincount(2 * bins + truth, minlength=2 * size).reshape(size, 2)
            totals += counts.sum(axis=1), counts.sum(axis=1), sums(bins, proba, size), counts[:, 1]
        else:
            weights = weights.astype(np.float64)
            totals += [sums(bins, weights * each, size) for each in (1, weights, proba, truth)]
    return totals


def miscalibration_of(totals: Floats) -> Miscalibration:
    """Judge the probabilities by their `totals_by_bin`."""
    size, squares, expected, observed = totals[:, totals[0] > 0]
    predicted = expected / size
    rate = observed / size

    # The likelihood-ratio test: unlike Pearson's, one surprise in a small bin does not set it off.
    safe = np.clip(predicted, 1e-4, 1 - 1e-4)
    divergence = special.rel_entr(rate, safe) + special.rel_entr(np.maximum(1 - rate, 0), 1 - safe)
    is_only_clipped = ((rate == 0) & (predicted < safe)) | ((rate == 1) & (predicted > safe))
    effective_size = size**2 / squares
    p_value = special.chdtrc(len(size), 2 * effective_size @ (divergence * ~is_only_clipped))

    misplaced = np.abs(observed - expected).sum()
    positives = observed.sum()
    notable = misplaced > _NOTABLE * min(positives, size.sum() - positives)
    return Miscalibration(
        error=float(misplaced / size.sum()),
        expected_positives=float(expected.sum()),
        observed_positives=float(positives),
        significant=bool(p_value < _SIGNIFICANCE and notable),
        predicted=tuple(predicted.tolist()),
        observed=tuple(rate.tolist()),
        weight=tuple((size / size.sum()).tolist()),
    )
