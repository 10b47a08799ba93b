"""A paired test and its interval, from random subsamples of the units (Hartigan, 1969).

If the true difference is δ, each unit's ``gain - δ * share`` is as likely to be negative as
positive. Flipping those signs at random is the paired permutation test, and the δ that it does
not reject are the central values of ``sum(gains) / sum(shares)`` over random subsamples,
each of which takes a unit with probability one half.
"""

import math

import numpy as np

from fbeta._core.types import Floats

# The largest units are drawn one by one. The sum of the rest is as good as normal.
_DRAWN_SINGLY = 64
_FEWEST_DRAWS = 10_000
_MOST_DRAWS = 200_000
_ROUNDING = 1e-13
_BITS = np.unpackbits(np.arange(256, dtype=np.uint8)[None], axis=0)


def paired_test(
    gains: Floats, shares: Floats, copies: Floats, confidence: float, seed: int
) -> tuple[float, float, float]:
    """The two limits and the p-value. Each entry stands for that many `copies` of a unit."""
    tail = (1 - confidence) / 2
    draws = min(max(_FEWEST_DRAWS, math.ceil(25 / tail)), _MOST_DRAWS) - 1
    gain, share = _subsample_sums(
        np.array([gains, shares]), copies, draws, np.random.default_rng(seed)
    )
    gain[np.abs(gain) < _ROUNDING] = 0
    extreme = min(np.count_nonzero(gain <= 0), np.count_nonzero(gain >= 0))
    p_value = min(1.0, 2 * (int(extreme) + 1) / (draws + 1))

    rank = math.ceil(round(tail * (draws + 1), 6)) - 2  # Zero is outside just when p < 2 * tail.
    if rank < 0:
        return -math.inf, math.inf, p_value
    share = np.maximum(share, _ROUNDING)
    empty = (share == _ROUNDING) & (gain == 0)  # An empty subsample rules out nothing.
    ratios = gain / share
    low = float(np.partition(np.where(empty, -np.inf, ratios), rank)[rank])
    high = -float(np.partition(np.where(empty, -np.inf, -ratios), rank)[rank])
    return low, high, p_value


def _subsample_sums(terms: Floats, copies: Floats, draws: int, rng: np.random.Generator) -> Floats:
    """The sums of both rows of `terms` over each of `draws` random subsamples."""
    gains, shares = terms
    size = np.abs(gains) + np.abs(gains @ copies) * shares + _ROUNDING * shares
    size[copies != 1] = 0  # An entry that stands for several units cannot be drawn singly.
    largest = np.flatnonzero(size > _largest_of_the_rest(size))
    singly = np.zeros((2, draws))
    for start in range(0, len(largest), 8):  # A random byte picks a subset of eight units.
        eight = terms[:, largest[start : start + 8]]
        subsets = eight @ _BITS[: eight.shape[1]]
        singly += subsets.take(rng.integers(256, size=draws, dtype=np.uint8), axis=1)

    rest = copies.copy()
    rest[largest] = 0
    # The Cholesky factor, by hand, since either variance may be zero.
    (gain_squares, cross), (_, share_squares) = (terms * rest) @ terms.T / 4
    spread = math.sqrt(gain_squares)
    along = cross / spread if spread else 0
    across = share_squares - along**2
    if across < _ROUNDING * share_squares:  # The root would magnify the rounding error.
        across = 0
    factor = np.array([[spread, 0], [along, math.sqrt(across)]])
    mean = terms @ rest / 2
    return np.asarray(singly + mean[:, None] + factor @ rng.normal(size=(2, draws)))


def _largest_of_the_rest(size: Floats) -> float:
    """The size above which units are drawn singly.

    Units of equal size fall on one side. Choosing among them by a partition would make the answer
    depend on the processor, whose instruction set decides how NumPy breaks ties.
    """
    rest = len(size) - _DRAWN_SINGLY
    return float(np.partition(size, rest - 1)[rest - 1]) if rest > 0 else 0.0
