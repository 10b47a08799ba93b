"""Setting the share of new items that a rule selects beside its share of the tuning items.

Two rates are far apart if one is twice the other, and chance does not explain that. Chance is
judged by whole rows, keys or cases, since the items of one are often selected together.
"""

from collections import Counter
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from fbeta._core.arithmetic import ratio, sums
from fbeta._core.messages import listing
from fbeta._core.types import Bools, Data, Floats, Ints
from fbeta._rule.rule import Rule
from fbeta._rule.rule_file import RateBasis

_FAR = 2.0
_BY_CHANCE = 1e-3
_UNSEEN_CLUMPS = 2.5  # A batch may lack the few large objects that make up much of a rate.
_FEWEST_DRAWS = 20  # A smaller batch may well have been picked by hand.


class SelectionCounts(NamedTuple):
    """What was selected from a batch: in all, and then for each label or class that has a rate."""

    draws: float
    items: int
    selected: Floats
    squares: Floats  # The sum, over the rows, of the square of what was selected in each.


class Rates(NamedTuple):
    selected: int  # Among exclusive classes, every item is.
    items: int
    rate: Data  # A number, or an array with one for each exclusive class.
    tuned_rate: Data  # Likewise, or None for an old rule.
    warning: str | None


def count_selected(rule: Rule, predicted: Data, items: int, columns: Ints) -> SelectionCounts:
    """Count a prediction of so many scores. `columns` has their places in the rule, or -1."""
    rows = predicted.shape[0]
    if rule.class_axis is not None:
        items = predicted.size
        parts = [np.full(2, items), *_moments_of_classes(predicted, rule.labels)]
        return SelectionCounts(rows, items, *np.transpose(parts))
    marks = predicted if predicted.dtype == bool else predicted == rule.labels[1]
    parts = [_moments(marks)]
    if isinstance(rule.rate, np.ndarray):
        is_known = columns >= 0
        by_column = np.asarray(marks.sum(axis=0), np.float64)
        by_label = sums(columns[is_known], by_column[is_known], len(rule.rate))
        parts += [np.full(2, count) for count in by_label]
    elif marks.ndim == 1 and rule._rate_basis:  # The rows of a long table are items of its keys.
        rows /= rule._rate_basis.width
    return SelectionCounts(rows, items, *np.transpose(parts))


def _moments_of_classes(predicted: Data, classes: Sequence[Hashable]) -> list[Floats]:
    if predicted.ndim > 1:
        return [_moments(predicted == label) for label in classes]
    counts = Counter(predicted.tolist())  # One pass serves any number of classes.
    return [np.full(2, counts[label]) for label in classes]


def _moments(marks: Data) -> Floats:
    """Return how many items are marked, and the sum of the squares of that number in each row."""
    if marks.ndim == 1:
        return np.full(2, float(marks.sum()))
    within_rows = 1 if marks.ndim == 2 else tuple(range(1, marks.ndim))
    counts = marks.sum(axis=within_rows).astype(np.float64)
    return np.asarray(np.stack([counts.sum(), counts @ counts]))


def compare_rates(rule: Rule, batches: Sequence[SelectionCounts]) -> Rates:
    """Add up the batches, and say in words if their rates are far from the rule's own."""
    counts = SelectionCounts._make(map(sum, zip(*batches, strict=True)))
    selected = int(counts.selected[0])
    has_classes = rule.class_axis is not None
    items = np.full(len(counts.selected), float(counts.items))
    if not has_classes and isinstance(rule.rate, np.ndarray):
        items = counts.draws * np.append(len(rule.rate), np.ones(len(rule.rate)))
    rates = ratio(counts.selected, items)
    shown = rates[1:] if has_classes else float(rates[0])
    if rule.rate is None or rule._is_for_entities:  # Its rate is not of the tags that are counted.
        return Rates(selected, counts.items, shown, None, None)

    basis = rule._rate_basis or RateBasis(draws=1e30)
    if isinstance(rule.rate, np.ndarray):
        tuned = np.append(1.0 if has_classes else rule.rate.mean(), rule.rate)
    else:
        tuned = np.array([min(1.0, rule.rate / basis.scored)])
    is_far = _are_far_apart(counts, items, tuned, basis.draws)
    warning = _in_words(rule, rates, tuned, is_far) if is_far.any() else None
    return Rates(selected, counts.items, shown, tuned[1:] if has_classes else tuned[0], warning)


def _are_far_apart(
    counts: SelectionCounts, items: Floats, tuned: Floats, tuned_draws: float
) -> Bools:
    """Test each pair of rates by their likelihood ratio, with Bonferroni's correction."""
    if counts.draws < _FEWEST_DRAWS:
        return np.zeros(len(items), bool)
    rates = ratio(counts.selected, items)
    width = items / counts.draws
    # So many items are selected together, and count as one trial.
    typical = np.maximum(ratio(counts.squares, counts.selected), tuned * width)
    clump = np.minimum(np.maximum(_UNSEEN_CLUMPS * typical, 1), width)
    trials = np.array([items, tuned_draws * width]) / clump

    evidence = np.zeros(len(items))
    is_large = np.zeros(len(items), bool)
    for shares in np.array([rates, tuned]), 1 - np.array([rates, tuned]):
        common = ratio((trials * shares).sum(axis=0), trials.sum(axis=0))
        logs = np.log(np.where(shares > 0, ratio(shares, common, 1.0), 1.0))
        evidence += (trials * shares * logs).sum(axis=0)
        is_large |= shares.max(axis=0) >= _FAR * shares.min(axis=0)
    is_clear: Bools = evidence > np.log(len(items) / _BY_CHANCE)
    return is_large & is_clear


def _in_words(rule: Rule, rates: Floats, tuned: Floats, is_far: Bools) -> str:
    first, *others = np.flatnonzero(is_far).tolist()
    names = rule.labels if rule.class_axis is not None else rule.columns or range(len(rates))
    finding = f"the rule selects {percent(rates[first])} of these items"
    if first:
        finding += f" for {names[first - 1]!r}"
    finding += f", far {'more' if rates[first] > tuned[first] else 'fewer'} than the "
    finding += f"{percent(tuned[first])} in tuning"
    if first and others:
        finding += f"; the rate has also moved for {listing(names[at - 1] for at in others)}"
    return (
        f"{finding}. The model or the items may have changed, and the precision and recall with "
        "them: label a sample to check"
    )


def percent(rate: float) -> str:
    return np.format_float_positional(100 * rate, 3, fractional=False, trim="-") + "%"
