"""`decide_joint`, which decides from draws of the labels (docs/math.md, "Dependent labels")."""

import numpy as np

from fbeta._core.arithmetic import first_best
from fbeta._core.measure_names import parse_objective
from fbeta._core.measures import Overlap, require_overlap
from fbeta._core.types import Bools, Data, Floats
from fbeta._data.checks import check_non_negative, check_same_index
from fbeta._data.conversion import as_array, as_numbers
from fbeta._data.truth import binary_labels
from fbeta._decide.decision import Decision, warn_of_empty_sets

_ENTRIES_AT_ONCE = 1 << 20


def decide_joint(
    samples: Data, *, weights: Data = None, beta: float = 1.0, zero_division: float | str = "warn"
) -> Decision:
    """The prediction with the highest expected F-beta, for labels that depend on each other.

    It is exact for the distribution that the draws define. Its time grows with the square of the
    number of labels that occur in them.

    Parameters
    ----------
    samples : array-like of shape (n_draws, n_labels) or (n_rows, n_draws, n_labels)
        Whole label vectors of 0 and 1, drawn from an ensemble or a sampler. Each row is a set.
    weights : array-like of shape (n_draws,) or (n_rows, n_draws), optional
        How likely each draw is, on any scale.
    beta, zero_division
        As in `decide`.

    Returns
    -------
    Decision
        Its ``selected`` has the shape of `samples` without the draws.

    Examples
    --------
    Each label has the probability 0.5, but the first two come only together:

    >>> import fbeta
    >>> fbeta.decide_joint([[1, 1, 0], [0, 0, 1]], beta=0.5).selected
    array([ True,  True,  True])
    """
    objective = require_overlap(parse_objective(beta, "fbeta", zero_division), "decide_joint")
    check_same_index(samples=samples, weights=weights)
    draws, _ = binary_labels(as_array(samples, "samples"), None, "samples")
    if draws.ndim not in (2, 3) or draws.shape[-2] == 0:
        raise ValueError(
            "samples needs the shape (draws, labels) or (rows, draws, labels), with at least "
            f"one draw, but has {draws.shape}"
        )
    rows = draws if draws.ndim == 3 else draws[None]
    row_count, draw_count, label_count = rows.shape
    chances = np.broadcast_to(_chances_of_draws(weights, draws.shape[:-1]), (row_count, draw_count))
    selected = np.zeros((row_count, label_count), bool)
    expected = np.empty(row_count)
    chance_of_none = np.empty(row_count)
    step = max(1, _ENTRIES_AT_ONCE // (max(draw_count, label_count) * max(label_count, 1)))
    for start in range(0, row_count, step):
        span = slice(start, start + step)
        occur = np.flatnonzero(rows[span].any(axis=(0, 1)))
        some = rows[span][:, :, occur]
        marks, expected[span], chance_of_none[span] = _best_of_draws(some, chances[span], objective)
        selected[span, occur] = marks
    warn_of_empty_sets(objective, chance_of_none)
    return Decision(
        selected=selected if draws.ndim == 3 else selected[0],
        labels=None,
        expected=objective.mean(expected),
        exact=not objective.skips_undefined,
        set_keys=np.arange(row_count),
        set_expected=expected,
        set_counts=selected.sum(axis=1),
    )


def _chances_of_draws(weights: Data, shape: tuple[int, ...]) -> Floats:
    """Check the weights of the draws, and scale each row's to sum to 1."""
    if weights is None:
        return np.full(shape[-1], 1 / shape[-1])
    given = as_numbers(weights, "weights").astype(np.float64)
    if given.shape not in (shape, shape[-1:]):
        raise ValueError(f"weights needs one a draw, in the shape {shape}, but has {given.shape}")
    check_non_negative(given, "weights")
    totals = given.sum(axis=-1, keepdims=True)
    if not totals.all():
        which = f"[{totals.argmin()}]" if given.ndim > 1 else ""
        raise ValueError(f"weights{which} are all zero")
    return np.asarray(given / totals)


def _best_of_draws(
    draws: Bools, chances: Floats, objective: Overlap
) -> tuple[Bools, Floats, Floats]:
    """Return each row's best selection, its expected score, and the chance of no positive."""
    rows, _, labels = draws.shape
    truth = draws.astype(np.float64)
    positives = draws.sum(axis=2)

    def gains(sizes: Floats) -> Floats:
        """Return what each label adds to the expected score of a selection of each size."""
        denominators = objective.b * positives[:, None] + sizes[..., None]
        worth = (1 + objective.b) * chances[:, None] / denominators
        return np.asarray(worth @ truth)

    none = (chances * (positives == 0)).sum(axis=1)
    # The best selection of each size takes the labels with the highest gains at that size.
    curve = np.empty((rows, labels + 1))
    curve[:, 0] = objective.empty * none
    step = max(1, _ENTRIES_AT_ONCE // (rows * max(draws.shape[1:])))
    for first in range(1, labels + 1, step):
        sizes = np.arange(first, min(first + step, labels + 1))
        in_top = np.arange(labels, 0, -1) <= sizes[:, None]
        curve[:, sizes] = (np.sort(gains(sizes.astype(float))) * in_top).sum(axis=2)
    best = first_best(curve)
    gains_at_best = gains(np.maximum(best, 1.0)[:, None])[:, 0]
    ranks = np.argsort(-gains_at_best, kind="stable").argsort()
    expected = np.minimum(curve[np.arange(rows), best], 1)
    return ranks < best[:, None], expected, none
