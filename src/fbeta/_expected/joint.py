"""`decide_joint` (docs/math.md, "Dependent labels")."""

import numpy as np

from fbeta._arrays.conversion import as_array, as_numbers
from fbeta._arrays.names import check_same_index
from fbeta._base.arithmetic import TIE
from fbeta._base.types import Bools, Data, Floats
from fbeta._expected.decision import Decision, warn_of_empty_sets
from fbeta._input.checks import check_non_negative
from fbeta._input.labels import binary_labels
from fbeta._objectives.overlap import Overlap, require_overlap
from fbeta._objectives.registry import parse_objective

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
    draws = binary_labels(as_array(samples, "samples"), None, "samples")[0]
    if draws.ndim not in (2, 3) or draws.shape[-2] == 0:
        raise ValueError(
            "samples needs the shape (draws, labels) or (rows, draws, labels), with at least "
            f"one draw, but has {draws.shape}"
        )
    rows = draws if draws.ndim == 3 else draws[None]
    chances = np.broadcast_to(_chances(weights, draws.shape[:-1]), rows.shape[:2])
    selected, outcomes = np.zeros(rows.shape[::2], bool), np.empty((2, len(rows)))
    step = max(1, _ENTRIES_AT_ONCE // (max(rows.shape[1:]) * max(rows.shape[2], 1)))
    for span in (slice(at, at + step) for at in range(0, len(rows), step)):
        occur = np.flatnonzero(rows[span].any(axis=(0, 1)))
        marks, outcomes[:, span] = _best(rows[span][:, :, occur], chances[span], objective)
        selected[span, occur] = marks
    expected, chance_of_none = outcomes
    warn_of_empty_sets(objective, chance_of_none)
    shaped, keys = selected if draws.ndim == 3 else selected[0], np.arange(len(rows))
    return Decision(
        shaped, None, objective.mean(expected), True, keys, expected, selected.sum(axis=1)
    )


def _chances(weights: Data, shape: tuple[int, ...]) -> Floats:
    if weights is None:
        return np.full(shape[-1], 1 / shape[-1])
    given = as_numbers(weights, "weights").astype(np.float64)
    if given.shape not in (shape, shape[-1:]):
        raise ValueError(f"weights needs one a draw, in the shape {shape}, but has {given.shape}")
    check_non_negative(given, "weights")
    totals = given.sum(axis=-1, keepdims=True)
    if not totals.all():
        raise ValueError("weights" + f"[{totals.argmin()}]" * (given.ndim > 1) + " are all zero")
    return np.asarray(given / totals)


def _best(draws: Bools, chances: Floats, objective: Overlap) -> tuple[Bools, Floats]:
    """Each row's selection; its expected score, and the chance of no positive."""
    rows, _, labels = draws.shape
    truth, positives = draws.astype(np.float64), draws.sum(axis=2)

    def gains(sizes: Floats) -> Floats:
        """What each label adds to the expected score of a selection of each of these sizes."""
        worth = (
            (1 + objective.b)
            * chances[:, None]
            / (objective.b * positives[:, None] + sizes[..., None])
        )
        return np.asarray(worth @ truth)

    none = (chances * (positives == 0)).sum(axis=1)
    curve = np.empty((rows, labels + 1))
    curve[:, 0] = objective.empty * none
    step = max(1, _ENTRIES_AT_ONCE // (rows * max(draws.shape[1:])))
    for first in range(1, labels + 1, step):
        sizes = np.arange(first, min(first + step, labels + 1))
        in_top = np.arange(labels, 0, -1) <= sizes[:, None]
        curve[:, sizes] = (np.sort(gains(sizes * 1.0)) * in_top).sum(axis=2)
    best = np.argmax(curve >= curve.max(axis=1, keepdims=True) * (1 - TIE), axis=1)
    order = np.argsort(-gains(np.maximum(best, 1.0)[:, None])[:, 0], kind="stable")
    expected = np.minimum(curve[np.arange(rows), best], 1)
    return order.argsort() < best[:, None], np.array([expected, none])
