"""Probabilities under a new prevalence (label shift), and tests of that assumption."""

from typing import Any

import numpy as np

from fbeta._core.arithmetic import logit, ratio, sigmoid
from fbeta._core.messages import listing, warn
from fbeta._core.threads import postponing_forks
from fbeta._core.types import Data, Floats
from fbeta._data.checks import SLACK, describe_first
from fbeta._data.conversion import Names, as_numbers, column_names, match_columns

_MOST_STEPS = 100
_CONVERGED = 1e-12

# The test against a reference has so many bins, and this level.
_BINS = 10
_FALSE_ALARMS = 1e-4
# Without a reference, an estimate of 0 or 1 is refused only if all these limits are exceeded.
_FEWEST_EXPECTED = 30
_LEAST_OVERLAP = 1 / 3
_STANDARD_ERRORS = 4
_MOST_UNSEEN = 20


def adjust_prior(proba: Data, train_prevalence: Data, prevalence: Data) -> Floats:
    """Correct probabilities for a population with another share of positives.

    It assumes that each class looks the same in both populations.

    Parameters
    ----------
    proba : array-like of shape (n_rows,) or (n_rows, n_labels)
        Calibrated probabilities of the positive class. Each column is a label of its own.
    train_prevalence : float in (0, 1), or one for each column
        The share of positives for which `proba` is calibrated: 0.5 for a model trained with
        balanced class weights.
    prevalence : float in [0, 1], or one for each column
        The share of positives now. `estimate_prevalence` can find it.

    Returns
    -------
    ndarray
        In the shape of `proba`. A probability of exactly 0 or 1 stays so.

    Examples
    --------
    >>> import fbeta
    >>> fbeta.adjust_prior([0.5, 0.9], train_prevalence=0.5, prevalence=0.1).round(3)
    array([0.1, 0.5])
    """
    log_odds, names = _parse_proba(proba, "proba")
    before = _parse_prevalence(train_prevalence, "train_prevalence", log_odds, names, ends=False)
    after = _parse_prevalence(prevalence, "prevalence", log_odds, names, ends=True)
    # A certainty is not shifted: opposite infinities would give NaN.
    shift = np.where(np.isinf(log_odds), 0, logit(after) - logit(before))
    return sigmoid(log_odds + shift)


def estimate_prevalence(proba: Data, train_prevalence: Data, *, reference: Data = None) -> Any:
    """Estimate the share of positives among unlabelled rows, from their probabilities.

    This is the maximum-likelihood estimate, the fixed point of the EM algorithm of Saerens,
    Latinne and Decaestecker (2002): the prevalence at which the adjusted probabilities average
    to that prevalence. It assumes that each class still scores as it did, and tests that.

    Parameters
    ----------
    proba : array-like of shape (n_rows,) or (n_rows, n_labels)
        Calibrated probabilities of the positive class. Each column is a label of its own.
    train_prevalence : float in (0, 1), or one for each column
        The share of positives for which `proba` is calibrated.
    reference : array-like with the columns of `proba`, optional
        The same model's probabilities for earlier rows that it was not trained on, such as those
        of the calibration. Without them, only some estimates of 0 or 1 can be seen to be wrong.

    Returns
    -------
    float, or ndarray of shape (n_labels,)
        The estimate for each column.

    Raises
    ------
    ValueError
        If the probabilities have clearly moved in a way that no change of prevalence explains.

    Examples
    --------
    >>> import fbeta
    >>> round(fbeta.estimate_prevalence([0.9, 0.1, 0.1, 0.1], train_prevalence=0.5), 4)
    0.1875
    """
    log_odds, names = _parse_rows(proba, "proba")
    before = _parse_prevalence(train_prevalence, "train_prevalence", log_odds, names, ends=False)
    evidence = log_odds - logit(before)
    if np.any(np.all(np.abs(evidence) < _CONVERGED, axis=0)):
        warn("proba equals train_prevalence throughout a column, so it cannot show a shift")
    columns = evidence.reshape(len(evidence), -1)
    starts = np.broadcast_to(before, columns.shape[1])
    estimate = _likeliest_prevalence(sigmoid(columns), starts)

    if reference is None:
        fails = list(map(_is_pinned_implausibly, columns.T, starts, estimate))
        fault = "have moved so far to one side that the estimate would be 0 or 1"
    else:
        old = _parse_reference(reference, log_odds.shape, names) - logit(before)
        fails = _differ_from(old.reshape(len(old), -1), columns, starts, estimate)
        fault = "differ from those of reference"
    if any(fails):
        failing = [names[at] if names else at for at in np.flatnonzero(fails)]
        where = f" (columns {listing(failing)})" if log_odds.ndim == 2 else ""
        raise ValueError(
            f"the values of proba{where} {fault}, in a way that no change of prevalence explains: "
            "the classes no longer score as they did. Keep your threshold, or decide on proba "
            "as it is; or label some new rows, and calibrate again"
        )
    return estimate if log_odds.ndim == 2 else float(estimate[0])


def _differ_from(old: Floats, new: Floats, starts: Floats, estimate: Floats) -> list[bool]:
    """Return, for each column of log-likelihood ratios, whether it clearly fails the test."""
    # The old rows have a prevalence of their own, if the model was trained on balanced classes.
    old_prevalence = _likeliest_prevalence(sigmoid(old), starts)
    is_pinned = (old_prevalence == 0) | (old_prevalence == 1)
    old_proba = sigmoid(old + logit(np.where(is_pinned, starts, old_prevalence)))
    p_values = map(_p_value, new.T, old.T, old_proba.T, estimate)
    return [p_value < _FALSE_ALARMS / len(estimate) for p_value in p_values]


def _likeliest_prevalence(even: Floats, start: Floats) -> Floats:
    """Find where EM ends, given each item's probability `even` under a prevalence of one half.

    EM's own steps can number millions when the scores are weak. The likelihood is concave, so
    Newton's method, kept within a bracket, reaches the same point in about ten.
    """
    low = np.zeros_like(start)
    high = np.ones_like(start)
    share = start
    contrast = np.where(np.abs(2 * even - 1) < _CONVERGED, 0, 2 * even - 1)
    for _ in range(_MOST_STEPS):
        gradients = contrast / (share * even + (1 - share) * (1 - even))
        slope = gradients.sum(axis=0)
        curvature = (gradients**2).sum(axis=0)
        low = np.where(slope >= 0, share, low)
        high = np.where(slope <= 0, share, high)
        newton = share + slope / np.where(curvature > 0, curvature, 1)
        inside = (low <= newton) & (newton <= high) & (newton > 0) & (newton < 1)
        previous = share
        share = np.where(inside, newton, (low + high) / 2)
        share = np.clip(share, _CONVERGED / 2, 1 - _CONVERGED / 2)
        if np.all(np.abs(share - previous) <= _CONVERGED * share):
            break
    return np.select([share < 2 * _CONVERGED, share > 1 - 2 * _CONVERGED], [0, 1], share)


def _p_value(new: Floats, old: Floats, old_proba: Floats, prevalence: float) -> float:
    """Test whether the `new` scores are a mixture of the `old` ones' classes at this prevalence.

    `old_proba` is each old row's chance of being positive, which stands in for its label. The test
    is a two-sample chi-squared, on quantiles of the old scores.
    """
    with postponing_forks():
        from scipy.special import chdtrc  # It is slow to import.

    edges = np.unique(np.quantile(old, np.arange(1, _BINS) / _BINS, method="lower"))
    count = len(edges) + 1
    old_bins = edges.searchsorted(old)
    observed = np.bincount(edges.searchsorted(new), minlength=count) / len(new)

    expected = np.zeros(count)
    old_variance = np.zeros(count)
    for share, membership in (prevalence, old_proba), (1 - prevalence, 1 - old_proba):
        rows = membership.sum()
        if rows < 1:  # The old rows cannot show how this class scores.
            return 1.0
        density = np.bincount(old_bins, membership, count) / rows
        expected += share * density
        old_variance += share**2 * density / rows

    # The larger count keeps a few rows in a thin bin from looking decisive. And a batch counts for
    # no more than the old rows do, since one that was resampled repeats its rows.
    new_variance = np.maximum(np.maximum(observed, expected) / len(new), old_variance)
    statistic = ratio((observed - expected) ** 2, old_variance + new_variance).sum()
    return float(chdtrc(count - 1, statistic))


def _is_pinned_implausibly(evidence: Floats, before: float, prevalence: float) -> bool:
    """Return whether an estimate of 0 or 1 comes from moved scores, and not from a lost class.

    `evidence` is each row's log-likelihood ratio, and `before` the prevalence in training.
    """
    if prevalence == 0:
        return _lacks_positives_implausibly(evidence, before)
    return prevalence == 1 and _lacks_positives_implausibly(-evidence, 1 - before)


def _lacks_positives_implausibly(evidence: Floats, before: float) -> bool:
    """Return whether rows that are all said to be negative score lower than negatives can.

    The likelihood ratios of negatives average 1. A sample falls short of that by chance, and by
    missing the rare high ratios, which make up nearly all of the mean if the classes lie apart.
    """
    ratios = np.exp(evidence)
    if sigmoid(evidence + logit(before)).sum() < _FEWEST_EXPECTED or ratios.mean() < _LEAST_OVERLAP:
        return False
    by_chance = _STANDARD_ERRORS * np.linalg.norm(1 - ratios)
    unseen = _MOST_UNSEEN * ratios.max()
    return bool(np.sum(1 - ratios) > max(by_chance, unseen))


def _parse_proba(proba: Data, name: str) -> tuple[Floats, Names | None]:
    """Return the log-odds, and the names of their columns."""
    values = as_numbers(proba, name)
    if fault := describe_first(values, name, lambda p: ~((p >= -SLACK) & (p <= 1 + SLACK))):
        raise ValueError(f"{name} must be in [0, 1], but {fault}; calibrate raw scores first")
    return logit(values), column_names(proba)


def _parse_rows(proba: Data, name: str) -> tuple[Floats, Names | None]:
    log_odds, names = _parse_proba(proba, name)
    if log_odds.ndim > 2 or not log_odds.size:
        raise ValueError(f"{name} must be a vector or a matrix with rows, not {log_odds.shape}")
    return log_odds, names


def _parse_reference(reference: Data, shape: tuple[int, ...], names: Names | None) -> Floats:
    """Return its log-odds, with the columns of probabilities of this shape and these names."""
    log_odds, own_names = _parse_rows(reference, "reference")
    log_odds = match_columns(log_odds, own_names, names, "reference")
    if log_odds.shape[1:] != shape[1:]:
        raise ValueError(
            f"reference needs the columns of proba, but has the shape {log_odds.shape} "
            f"and proba {shape}"
        )
    return log_odds


def _parse_prevalence(
    value: Data, name: str, proba: Floats, names: Names | None, *, ends: bool
) -> Floats:
    """Return one share, or one for each column. With `ends`, 0 and 1 are allowed."""
    single = np.ndim(value) == 0
    shares = as_numbers([value] if single else value, name).astype(np.float64)
    if not single and (proba.ndim != 2 or shares.shape != proba.shape[1:]):
        raise ValueError(
            f"{name} must be a number, or one for each column of a matrix, "
            f"but has the shape {shares.shape} and proba {proba.shape}"
        )
    if hasattr(value, "iloc"):  # A pandas series, such as labels.mean(), names its entries.
        shares = match_columns(shares[None], column_names(value.to_frame().T), names, name)[0]
    if ends:
        allowed = (shares >= 0) & (shares <= 1)
        interval = "[0, 1]"
    else:
        allowed = (shares > 0) & (shares < 1)
        interval = "(0, 1)"
    if not allowed.all():
        fault = f"it is {shares[0]}" if single else describe_first(shares, name, lambda _: ~allowed)
        raise ValueError(f"{name} must be in {interval}, but {fault}")
    return shares.reshape(()) if single else shares
