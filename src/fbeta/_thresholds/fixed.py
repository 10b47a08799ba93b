"""The rule for thresholds that were not searched for, and how it does on the rows given."""

from dataclasses import replace

import numpy as np

from fbeta._calibration.fit import columns_of, positives_of
from fbeta._core.measure import Measure, ratio
from fbeta._core.truth import Labelled
from fbeta._core.types import Floats
from fbeta._scoring.counts import Counts, binary_counts
from fbeta._thresholds.rule import Rule


def with_thresholds(rule: Rule, thresholds: Floats, data: Labelled, measure: Measure) -> Rule:
    """A rule like `rule`, but for its thresholds and its figures."""
    per_label = len(thresholds) > 1 or (np.ndim(rule.threshold) == 1 and data.sets.count == 1)
    data = replace(data, truth=positives_of(data), pos_label=None, known_labels=None)
    counts = counts_at(data, thresholds[columns_of(data, per_label)])
    tp, fp, fn = pooled(counts, data, per_label)
    scores = measure.of_counts(counts.tp, counts.fp, counts.fn)

    def shaped(values: Floats) -> float | Floats:
        return values if per_label else float(values[0])

    return replace(
        rule,
        threshold=shaped(thresholds),
        tuning_score=measure.mean(scores, counts.set_weights),
        precision=shaped(ratio(tp, tp + fp)),
        recall=shaped(ratio(tp, tp + fn)),
    )


def counts_at(data: Labelled, thresholds: Floats) -> Counts:
    """Each set's counts, given a threshold for each item."""
    return binary_counts(replace(data, values=data.values >= thresholds))


def pooled(counts: Counts, data: Labelled, per_label: bool) -> Floats:
    """The rows tp, fp and fn, with a column for each threshold."""
    return each_threshold(np.array([counts.tp, counts.fp, counts.fn]), data, per_label)


def each_threshold(per_set: Floats, data: Labelled, per_label: bool) -> Floats:
    """Amounts of each set, summed over the sets that share a threshold."""
    if per_label:
        return per_set
    weighted = per_set if data.set_weights is None else per_set * data.set_weights
    return np.asarray(weighted.sum(axis=-1, keepdims=True))
