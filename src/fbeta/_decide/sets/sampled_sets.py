"""The best selection from a long set in memory, in one pass (docs/math.md, "Long sets")."""

from typing import NamedTuple

import numpy as np

from fbeta._core.arithmetic import TIE
from fbeta._core.memory import as_floats
from fbeta._core.streams import ArrayStream, Stream
from fbeta._core.threads import map_threads
from fbeta._core.types import Array, Bools, Floats
from fbeta._decide.criterion import ABOVE_VALID, BELOW_VALID, Criterion
from fbeta._decide.sets.band_kernels import HIGH, LOW, UNSETTLED
from fbeta._decide.sets.expectation import COUNT
from fbeta._decide.sets.medium_sets import decide_by_band, kernel_probabilities
from fbeta._decide.sets.survey import SMALL, SUMS_SHAPE, Survey, survey

_STANDARD_ERRORS = 4
_MOST_STEPS = 20
# With fewer sampled items above its threshold, or a smaller sum, a set's top is listed whole.
_FEWEST_ABOVE = 64
_LEAST_MASS = 2000
_BAND_WIDTH = 0.01  # Relative to the threshold, at that sum.
_MOST_LISTED = 1 / 8


class _Window(NamedTuple):
    """What the pass lists: probabilities in (low, high], and those from `large` up."""

    low: float
    high: float
    large: float


def decide_sampled(stream: ArrayStream, criterion: Criterion, selected: Bools) -> Floats:
    """As `decide_medium`. A set whose sample misleads is left unsettled."""
    rows = stream.items.values
    samples = (kernel_probabilities(sample, criterion) for sample in sample_of(stream))
    guesses = (_window(sample, rows.shape[1], criterion.objective.b) for sample in samples)
    windows = {row: window for row, window in enumerate(guesses) if window is not None}

    def survey_span(span: slice) -> list[Survey]:
        parts = []
        chunk = stream.chunk(span).values
        for row, (low, high, large) in windows.items():
            p = kernel_probabilities(chunk[row], criterion)
            part = survey(p, p, (BELOW_VALID, low, high, large), selected[row, span])
            parts.append(part._replace(positions=part.positions + span.start))
        return parts

    by_span = list(map_threads(survey_span, stream.spans(), stream.threads))
    results = np.full((HIGH + 1, len(rows)), UNSETTLED)
    for (row, window), *parts in zip(windows.items(), *by_span, strict=True):
        results[:, row] = _settle(parts, window, criterion, selected[row])
    return results


def sample_of(stream: Stream) -> Array:
    """Enough of each set that sampling it costs about as much as listing the items in doubt."""
    size = stream.shape[1]
    samples: Array = stream.sample(max(1, min(size // 16, int(6 * size**0.5), 1 << 17))).values
    return samples


def probable_threshold(p: Floats, b: float) -> tuple[float, float]:
    """The best threshold of the population behind this sample, and a margin for its error."""
    chosen = p[p > 0]
    if len(chosen) == 0:
        return 0.0, 0.0
    offset = b * p.sum()
    for _ in range(_MOST_STEPS):  # Dinkelbach's iteration for the maximum of P / (k + offset).
        count = len(chosen)
        threshold = chosen.sum() / (count + offset)
        chosen = chosen.compress(chosen >= threshold * (1 - TIE))
        if len(chosen) >= 0.99 * count:
            break
    influence = np.maximum(p - threshold, 0) - threshold * b * p
    margin = _STANDARD_ERRORS * influence.std() * len(p) ** 0.5 / (len(chosen) + offset)
    return float(threshold), float(margin)


def _window(sample: Floats, size: int, b: float) -> _Window | None:
    """One that probably holds the band; or None, if it would hold too much of the set."""
    if len(sample) == 0:
        return None
    p = np.fmin(np.fmax(sample, 0, dtype=np.float64), 1)
    threshold, margin = probable_threshold(p, b)
    mass = float(p.mean()) * size
    low = (threshold - margin) * (1 - _BAND_WIDTH / 10)
    high = (threshold + margin) * (1 + _BAND_WIDTH * (0.1 + _LEAST_MASS / max(mass, 1)))
    is_vague = np.count_nonzero(p >= threshold) < _FEWEST_ABOVE
    if is_vague:
        low = float(np.sort(p)[-_FEWEST_ABOVE:][0]) * (1 - _BAND_WIDTH)
    if is_vague or mass < _LEAST_MASS or high >= 1:
        high = np.inf
    if np.mean((p > low) & (p <= high)) > _MOST_LISTED:
        return None
    large = SMALL * max(mass / 4, 1)
    return _Window(max(low, 0.0), high, large if large < 1 else ABOVE_VALID)


def _settle(parts: list[Survey], window: _Window, criterion: Criterion, marks: Bools) -> Floats:
    """Decide among the listed items, and check that the others could make no difference."""
    outer = np.zeros(SUMS_SHAPE)
    # NumPy sums along the last axis in pairs, which keeps the rounding error flat.
    outer[:2] = np.stack([part.sums for part in parts], axis=-1).sum(axis=-1)
    listed = as_floats(np.concatenate([part.keys for part in parts])[None])
    chosen = np.empty(listed.shape, bool)
    results: Floats = decide_by_band(listed, outer, criterion, chosen)[:, 0]
    if results[COUNT] == UNSETTLED:
        return results

    mass = outer[:, 1].sum() + listed.sum(dtype=np.float64)
    are_small = min(window.large, 1) <= SMALL * max(mass, 1)
    if are_small and window.low <= results[LOW] and results[HIGH] <= window.high:
        marks[np.concatenate([part.positions for part in parts])] = chosen[0]
        if results[COUNT] == 0:
            marks[:] = False
    else:
        results[COUNT] = UNSETTLED
    return results
