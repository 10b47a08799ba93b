"""The best selection from a long set, without a sort (docs/math.md, "Long sets")."""

from functools import partial

import numpy as np

from fbeta._core.arrays import as_floats
from fbeta._core.buckets import COUNT
from fbeta._core.checks import SLACK, BadValueError
from fbeta._core.measure import TIE
from fbeta._core.narrowing import Reply, Search, Split, merge_replies, narrow, room_for_items
from fbeta._core.streams import ArrayStream, Chunk, Stream
from fbeta._core.threads import map_threads
from fbeta._core.types import Array, Bools, Floats
from fbeta._expected.edges import Cut, Referee
from fbeta._expected.long_kernels import POWERS, item_powers, mark_from, outer_sums
from fbeta._expected.probabilities import as_probabilities
from fbeta._expected.request import Request

_STANDARD_ERRORS = 4


def best_cuts(stream: Stream, request: Request) -> list[Cut]:
    """Each set's best cut. A sample suggests where it is, so that one pass is usually enough."""
    size, room = stream.shape[1], room_for_items(stream)
    samples = stream.sample(max(1, min(size // 16, int(6 * size**0.5), 1 << 17)))[0]
    splits = [_guess(as_floats(sample), size, room, request) for sample in samples]
    outer, replies = stream.fold(partial(_survey, splits, request), _merge_surveys)
    referees, searches = [Referee(request, size) for _ in splits], []
    for referee, split, (above, below), reply in zip(referees, splits, outer, replies, strict=True):
        least, greatest = _valid_range(request)
        cells = [
            [np.nextafter(split.highs[0], np.inf), greatest, *above],
            [least, np.nextafter(split.lows[0], -np.inf), *below],
        ]
        searches.append(Search(np.array(cells), referee.review))
        searches[-1].absorb(split, reply)
    narrow(stream, partial(_amounts, request.logits), searches)
    return [referee.best_cut() for referee in referees]


def mark_cuts(stream: ArrayStream, cuts: list[Cut], selected: Bools) -> None:
    """Write each set's selection to its row of `selected`."""
    rows, spans = stream.arrays[0], stream.spans()

    def mark(span: slice) -> None:
        for row, marks, cut in zip(rows, selected, cuts, strict=True):
            mark_from(as_floats(row[span]), cut.threshold, marks[span])

    list(map_threads(mark, spans, stream.threads))
    for row, marks, cut in zip(rows, selected, cuts, strict=True):
        spare = cut.spare
        for span in reversed(spans if spare else []):
            ties = np.flatnonzero(row[span] == np.float64(cut.threshold))[::-1][:spare]
            marks[span][ties], spare = False, spare - len(ties)


def _guess(sample: Floats, size: int, room: int, request: Request) -> Split:
    """The scores between which the best threshold probably lies."""
    least, greatest = _valid_range(request)
    sample = sample[(sample > least) & (sample < greatest)] if len(sample) else sample
    p = as_probabilities(sample, request.logits)
    offset, threshold, chosen = request.measure.b * p.sum(), 0.0, p[p > 0]
    if len(chosen) == 0:
        return Split.of(np.zeros(1), np.zeros(1), np.zeros(1), room)
    for _ in range(20):  # Dinkelbach's iteration for the maximum of P / (k + offset).
        threshold, count = chosen.sum() / (len(chosen) + offset), len(chosen)
        chosen = chosen[chosen >= threshold * (1 - TIE)]
        if len(chosen) >= 0.999 * count:
            break
    influence = np.maximum(p - threshold, 0) - threshold * request.measure.b * p
    margin = _STANDARD_ERRORS * influence.std() * len(p) ** 0.5 / (len(chosen) + offset)
    # One sampled item beyond the margin: it may be the first of a large tie.
    near = sample[(p >= threshold - margin) & (p <= p[p > threshold + margin].min(initial=1))]
    ends = np.array([[near.min()], [near.max()]] if len(near) else [[0], [0]], np.float64)
    return Split.of(ends[0], ends[1], np.array([len(near) / len(p) * size]), room)


def _valid_range(request: Request) -> Floats:
    """Valid values lie strictly between these two."""
    if request.logits:
        return np.array([-np.inf, np.inf])
    return np.nextafter([-SLACK, 1 + SLACK], [-1, 2])


def _amounts(logits: bool, values: Array) -> Floats:
    return item_powers(as_probabilities(values, logits))


def _survey(splits: list[Split], request: Request, chunk: Chunk) -> tuple[Floats, list[Reply]]:
    """For each set: the sums above and below the guessed interval, and that interval's buckets."""
    outer, replies = np.empty((len(splits), 2, 1 + POWERS)), []
    least, greatest = _valid_range(request)
    for row, split in enumerate(splits):
        values = as_floats(chunk[0][row])
        p = as_floats(as_probabilities(values, True)) if request.logits else values
        outer[row] = outer_sums(values, p, (least, split.lows[0], split.highs[0], greatest))
        replies.append(split.run(partial(_amounts, request.logits), (values,)))
        if outer[row, :, 0].sum() + replies[-1].cells[:, COUNT].sum() != len(values):
            raise BadValueError
    return outer, replies


def _merge_surveys(
    first: tuple[Floats, list[Reply]], second: tuple[Floats, list[Reply]]
) -> tuple[Floats, list[Reply]]:
    return first[0] + second[0], merge_replies(first[1], second[1])
