"""`sample_to_label`: which rows are worth a label, and how many rows each then stands for.

A row's chance is a mixture of a few shapes over the ranks. The scores' scale only places one of
them, so a wrong scale wastes some labels and biases nothing (docs/labelling.md).
"""

import math
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from fbeta._core.arithmetic import sigmoid, sums
from fbeta._core.measure_names import check_beta
from fbeta._core.messages import check_flag, check_integer, check_number
from fbeta._core.types import Array, Bools, Data, Floats, Ints
from fbeta._data.arguments import as_vector
from fbeta._data.checks import are_probabilities, check_finite
from fbeta._data.conversion import as_numbers

# For tuning, these shares of the labels are spread evenly, and put near the cut that the scores
# imply. The rest taper off from the top. docs/measurements/labelling.md says how they were chosen.
_EVENLY = 0.25
_NEAR_THE_CUT = 0.4
# An audit's doubt comes mostly from the misses, which may lie anywhere.
_EVENLY_IN_AN_AUDIT = 0.5

# Under F1, the taper is level over this share of the rows. Then it falls as this power of the rank.
_LEVEL_SHARE = 0.01
_TAPER = 1.25
# Most labels near the cut go below it, where a missed positive would otherwise weigh too much.
_BEYOND_THE_CUT = 1.25

# A shortlist is this many times as long as it must be.
_SPARE = 2
# Before a systematic draw, each row moves at random by up to so many of its steps.
_SHUFFLED_STEPS = 1


@dataclass(frozen=True, eq=False)
class RowsToLabel:
    """What `sample_to_label` returns."""

    rows: Ints
    weights: Floats


def sample_to_label(
    scores: Data,
    size: int,
    *,
    beta: float = 1.0,
    logits: bool = False,
    lower_is_positive: bool = False,
    threshold: float | None = None,
    random_state: int = 0,
) -> RowsToLabel:
    """Choose the rows whose labels would tell most about the best threshold, or about a given one.

    Label them all, and pass the weights as ``sample_weight`` to `tune`, `evaluate`, `calibrate` or
    `interval`. Every row has a chance, so the figures are those of all the rows.

    Parameters
    ----------
    scores : array-like of shape (n_rows,)
        Scores of any scale, which need not be calibrated.
    size : int
        How many rows you can label. If there are no more than that, all are chosen.
    beta : float, default 1.0
        The measure that the labels are for, as in `score`.
    logits : bool, default False
        Whether the scores are log-odds. Those, and probabilities, hint at where the cut will be.
    lower_is_positive : bool, default False
        True if low scores are the positives, as with distances. Without labels, nothing shows it.
    threshold : float, optional
        A cut to audit, such as a rule's. By default, the sample is for tuning one.
    random_state : int, default 0
        The seed of the draw.

    Returns
    -------
    object
        ``rows`` has distinct positions in `scores`, in random order. ``weights`` has the number of
        rows that each stands for, which is one over its chance.

    Examples
    --------
    >>> import fbeta, numpy as np
    >>> scores = np.linspace(0, 1, 100_000)
    >>> sample = fbeta.sample_to_label(scores, 300)
    >>> labels = scores[sample.rows] > 0.99
    >>> rule = fbeta.tune(labels, scores[sample.rows], sample_weight=sample.weights)
    >>> round(rule.threshold, 2), round(rule.rate, 2)
    (0.99, 0.01)
    """
    size = check_integer(size, "size", 1)
    beta = check_beta(beta)
    logits = check_flag(logits, "logits")
    is_turned = check_flag(lower_is_positive, "lower_is_positive")
    cut = None if threshold is None else check_number(threshold, "threshold")
    rng = np.random.default_rng(check_integer(random_state, "random_state"))
    given = _checked_scores(scores)

    ranking = _RankedRows.of(-given.astype(np.float64) if is_turned else given, size, rng)
    ranked = given[ranking.rows]
    if cut is not None:
        shares = _shares_for_audit(ranking, ranked <= cut if is_turned else ranked >= cut, beta)
    else:
        shares = _shares_for_tuning(ranking, _as_probabilities(ranked, logits, is_turned), beta)

    chances = _chances(shares, size)
    drawn = rng.permutation(_draw_systematically(chances, rng))
    return RowsToLabel(ranking.rows[drawn], ranking.counts[drawn] / chances[drawn])


def _checked_scores(scores: Data) -> Array:
    vector = as_numbers(as_vector(scores, "scores"), "scores")
    if vector.ndim != 1:
        raise ValueError(
            f"scores must have one score a row, not the shape {vector.shape}; pass the positive "
            "class's column, or flatten them to choose among all the items"
        )
    if not len(vector):
        raise ValueError("scores is empty, so there is nothing to label")
    check_finite(vector, "scores")
    return vector


class _RankedRows(NamedTuple):
    """Rows from the highest score down, with ties in random order."""

    rows: Ints
    counts: Floats  # How many of all the rows each stands for.
    ranks: Floats  # The share of all the rows that score higher, with half of those that tie.

    @classmethod
    def of(cls, scores: Array, size: int, rng: np.random.Generator) -> Self:
        """Rank enough of the rows to draw `size` of them."""
        rows, counts = _shortlist(scores, size, rng)
        order = rng.permutation(len(rows))
        order = order[np.argsort(scores[rows[order]], kind="stable")[::-1]]
        rows, counts = rows[order], counts[order]

        ranked = scores[rows]
        ties = np.append(0, np.cumsum(ranked[1:] != ranked[:-1]))
        tie_sizes = sums(ties, counts)
        middles = tie_sizes.cumsum() - tie_sizes / 2
        return cls(rows, counts, middles[ties] / len(scores))

    def spread(self, density: Floats | Bools | float) -> Floats:
        """Divide a whole among these rows, given how much any one of all the rows should get."""
        amounts = self.counts * density
        return np.asarray(amounts / amounts.sum())

    def tapering_from(self, rank: float) -> Floats:
        return self.spread(1 / (1 + (self.ranks / rank) ** _TAPER))

    def around(self, rank: float) -> Floats:
        """Spread a whole by a log-logistic density, half of which lies on either side of `rank`."""
        return self.spread(self.ranks / (rank**2 + self.ranks**2) ** 2)


def _shortlist(scores: Array, size: int, rng: np.random.Generator) -> tuple[Ints, Floats]:
    """Return the top rows and a uniform sample of the others, with the number that each stands for.

    That spares sorting them all. The chance at rank r is at most about size / r, so below the top
    k rows, a sample of k is enough once k * k exceeds size * len(scores).
    """
    total = len(scores)
    length = _SPARE * math.isqrt(size * total)
    if 2 * length >= total:
        return np.arange(total), np.ones(total)
    bar = np.partition(scores, -length)[-length]
    top = np.flatnonzero(scores > bar)
    others = rng.choice(total, length, replace=False)
    others = others[scores[others] <= bar]
    counts = np.repeat([1, (total - len(top)) / len(others)], [len(top), len(others)])
    return np.append(top, others), counts


def _as_probabilities(scores: Array, logits: bool, is_turned: bool) -> Floats | None:
    """Return the chances of being positive that the scores claim, if they claim any."""
    if not (logits or are_probabilities(scores.min(), scores.max())):
        return None
    proba = sigmoid(scores) if logits else scores.astype(np.float64).clip(0, 1)
    return 1 - proba if is_turned else proba


def _shares_for_tuning(ranking: _RankedRows, proba: Floats | None, beta: float) -> Floats:
    """Return each row's share of the labels. Most go where a best cut may be."""
    tapering = ranking.tapering_from(_LEVEL_SHARE * beta)
    near = tapering
    if proba is not None and proba.any():
        hits = np.cumsum(ranking.counts * proba)
        selected = np.cumsum(ranking.counts)
        best = np.argmax(hits / (selected + beta**2 * hits[-1]))
        near = ranking.around(_BEYOND_THE_CUT * float(selected[best] / selected[-1]))
    rest = 1 - _EVENLY - _NEAR_THE_CUT
    return np.asarray(_EVENLY * ranking.spread(1) + _NEAR_THE_CUT * near + rest * tapering)


def _shares_for_audit(ranking: _RankedRows, is_selected: Bools, beta: float) -> Floats:
    """Return each row's share of the labels. The selected rows get fewer as misses matter more."""
    if not is_selected.any():
        return _shares_for_tuning(ranking, None, beta)
    rate = float(np.average(is_selected, weights=ranking.counts))
    uneven = (ranking.spread(is_selected) + beta * ranking.tapering_from(rate)) / (1 + beta)
    return _EVENLY_IN_AN_AUDIT * ranking.spread(1) + (1 - _EVENLY_IN_AN_AUDIT) * uneven


def _chances(shares: Floats, size: int) -> Floats:
    """Return chances that add up to `size`, in proportion to the shares but never above 1."""
    chances = np.ones(len(shares))
    is_open = np.full(len(shares), size < len(shares))
    while is_open.any():
        left = size - np.count_nonzero(~is_open)
        chances[is_open] = left * shares[is_open] / shares[is_open].sum()
        if chances.max() <= 1:
            break
        is_open &= chances < 1
        chances[~is_open] = 1
    return chances


def _draw_systematically(chances: Floats, rng: np.random.Generator) -> Ints:
    """Lay the chances end to end, and take the rows at steps of 1 from a random start.

    Each row is drawn with just its chance, never twice, and no stretch of the ranks is passed over.
    Neighbours are shuffled first, or a step of ten rows would allow only ten different samples.
    """
    places = np.cumsum(chances) + _SHUFFLED_STEPS * rng.random(len(chances))
    order = np.argsort(places, kind="stable")
    ends = np.cumsum(chances[order])
    steps = rng.random() + np.arange(round(ends[-1]))
    return order[np.searchsorted(ends[:-1], steps, side="right")]
