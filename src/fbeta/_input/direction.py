"""Noticing scores that run against the labels, as distances and p-values do."""

import numpy as np

from fbeta._backends.backend import Backend
from fbeta._base.arithmetic import ratio
from fbeta._base.messages import advice, warn
from fbeta._base.types import Array, Bools, Floats

# In standard errors below chance: enough by itself, and enough beside an extreme area.
_CLEAR, _SUGGESTIVE = 3.5, 1.8
_EXTREME_AREA = 0.2
# For one label among many, of which some will look reversed by chance.
_BEYOND_DOUBT = 4.5
_MOST_SORTED = 1 << 15
_LOST_BESIDE_ONE = 1e-15


def reversal(tp: Floats, fp: Floats, items: Floats) -> Floats:
    """How surely each ROC curve lies below chance: its Mann-Whitney z, or 0 if that says little.

    `tp` and `fp` run along the last axis from nothing selected to all `items`.
    """
    positives = tp[..., -1]
    negatives = fp[..., -1]
    recall = ratio(tp, positives[..., None])
    area = np.trapezoid(recall, ratio(fp, negatives[..., None]))
    prevalence = ratio(positives, positives + negatives)
    pairs = prevalence * (1 - prevalence) * items**2
    z = (0.5 - area) * np.sqrt(12 * pairs / (items + 1))
    shows = (z >= _CLEAR) | ((z >= _SUGGESTIVE) & (area <= _EXTREME_AREA))
    return np.where(shows, z, 0.0)


def reversed_labels(reversals: Floats) -> Bools:
    """Which of several labels to warn of: all that look reversed, if they are the most."""
    suspects = reversals > 0
    if 2 * suspects.sum() > len(suspects):
        return suspects
    return reversals >= _BEYOND_DOUBT


def warn_of_reversal(where: str = "") -> None:
    """Say that the scores point the wrong way, and how to turn them."""
    remedy = advice(
        python="pass -scores, or 1 - scores for probabilities; or check which label is positive",
        shell="pass --lower-is-positive (or drop it, if you did); or check which label is positive",
    )
    warn(
        f"the scores point the wrong way{where}: positives score lower than negatives, as "
        f"distances do. To turn them, {remedy}"
    )


def check_direction(scores: Array, positives: Array, weights: Array) -> None:
    """Warn if flat `scores` run against `positives`, the part of each weight that is positive."""
    step = len(scores) // _MOST_SORTED | 1
    _, ranks = np.unique(scores[::step], return_inverse=True)
    hits = np.bincount(ranks, positives[::step])[::-1]
    totals = np.bincount(ranks, weights[::step])[::-1]
    tp = np.append(0, hits.cumsum())
    fp = np.append(0, (totals - hits).cumsum())
    if reversal(tp, fp, np.array(float(len(ranks)))):
        warn_of_reversal()


def warn_of_ties_on_turning(probabilities: Backend) -> None:
    """Warn of p-values so small that one minus each is the same float."""
    items = probabilities.items
    tiny = np.unique(items[items < _LOST_BESIDE_ONE])
    if len(tiny) > 1:
        warn(
            f"{len(tiny)} different scores are below {_LOST_BESIDE_ONE:g}, and tie when read as "
            "probabilities of the negative class; give their logarithms, with --logits"
        )


def turn(scores: Backend, *, probabilities: bool) -> Backend:
    """The scores in reverse order: probabilities of the opposite, or else negated."""
    wide = scores.items.astype(np.float64)
    return scores.holding(scores.from_items(1 - wide if probabilities else -wide))
