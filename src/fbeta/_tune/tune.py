"""`tune`."""

from collections.abc import Hashable

from fbeta._core.constraints import FLOOR_CONFIDENCE
from fbeta._core.types import Axis, Data, Metric
from fbeta._data.arguments import Arguments
from fbeta._data.parsing import parse_scores
from fbeta._rule.rule import Rule
from fbeta._tune.one_set import plain_rule
from fbeta._tune.tuning import users_rule, with_default_method


def tune(
    y_true: Data,
    scores: Data,
    *,
    beta: float = 1.0,
    metric: Metric = "fbeta",
    zero_division: float | str = "warn",
    ignore_empty: bool = False,
    average: str = "binary",
    axis: Axis = None,
    by: Data = None,
    class_axis: int | None = None,
    classes: Data = None,
    ignore_class: Data = None,
    pos_label: Hashable = None,
    ignore_index: Data = None,
    sample_weight: Data = None,
    missed_positives: Data = 0,
    groups: Data = None,
    method: str | None = None,
    logits: bool = False,
    lower_is_positive: bool | None = None,
    min_precision: Data = None,
    min_recall: Data = None,
    max_rate: Data = None,
    confidence: float | None = FLOOR_CONFIDENCE,
    infeasible: str = "raise",
    min_items: int = 0,
    max_items: int | None = None,
    threads: int | None = None,
) -> Rule:
    """The best rule for new scores, from labelled ones.

    Tune on scores that the model gave to rows it was not trained on.

    Parameters
    ----------
    y_true : array-like, sparse matrix or Dask array
        The true labels, shaped like `scores`; with exclusive classes, without their axis.
    scores : array-like, sparse matrix or Dask array
        Higher means more likely positive. An absent sparse entry is never selected. Data frames
        are matched by column name.
    beta, metric, zero_division, ignore_empty
        The measure, as in `score`.
    average : {"binary", "macro", "samples", "micro", "weighted"}, default "binary"
        What a set is, as in `score`. "macro" and "weighted" give each column a threshold of its
        own, and all else gives one threshold. If `y_true` is a vector beside a matrix of scores,
        the columns are exclusive classes.
    axis, by
        Other ways to say what a set is, as in `score`.
    class_axis, classes, ignore_class
        Exclusive classes, as in `decide`. They take probabilities or, with `logits`, their logs.
        `classes` defaults to a frame's column names; to 0, 1, 2... for label maps; or else to the
        sorted labels.
    pos_label, ignore_index, sample_weight, missed_positives
        The truth, as in `score`.
    groups : array-like of shape (n_rows,), optional
        Rows with the same key, such as a patient's, may err together. They count as one draw
        behind a floor, and stay in one fold under "expected".
    method : {"empirical", "plugin", "auto", "stacked", "expected"}, optional
        "empirical" is the exact best on these rows, for scores of any scale. "plugin" calibrates
        the scores and takes the threshold that is best in expectation. "auto" aims at the best
        score on new rows. "stacked" lets a row's other scores inform each label. "expected" learns
        how to `decide` each row, image or key, and whether to leave it empty. All but the first
        take probabilities, or log-odds with `logits`. The default is "empirical", but "expected"
        for the probabilities of exclusive classes within images.
    logits : bool, default False
        Whether the scores are unbounded, with their natural cut at 0. An empirical threshold is
        the same either way.
    lower_is_positive : bool, optional
        True if low scores are the positives, as with distances. By default high ones are, and
        scores that clearly point the other way are refused; False takes them as they are.
    min_precision, min_recall, max_rate : float in [0, 1], or one for each label, optional
        Constraints: for each label under "macro", and otherwise on the pooled counts. `max_rate`
        is the weighted share of items selected. Selecting nothing never meets `min_precision`.
    confidence : float in [0.5, 1) or None, default 0.9
        The chance that the constraints, all of a label's together, hold on the population that the
        rows were drawn from. With weights, groups or pooled sets the bound is approximate. With
        None they hold on these rows, and on new ones only about half the time.
    infeasible : {"raise", "skip"}, default "raise"
        If a label cannot meet its constraints: an error, or the threshold ``inf`` and a warning.
    min_items, max_items : int, optional
        Limits on what is selected from each row, or each set of `axis` or `by`. The rule keeps
        them, by adding or dropping items in order of score.
    threads : int, optional
        By default, all cores once the input is large. The result does not depend on it.

    Returns
    -------
    Rule
        Of cuts within 1e-13 of the best, the one that selects least. With no positives, as in
        empty input, the threshold is ``inf`` and there is a warning.

    Raises
    ------
    ValueError
        If the constraints cannot be met or certified. The message gives the nearest that can.

    Examples
    --------
    >>> import fbeta
    >>> rule = fbeta.tune([0, 1, 1, 0], [0.9, 0.7, 0.6, 0.1])
    >>> rule.threshold, rule.tuning_score
    (0.3, 0.8)
    >>> rule.predict([0.2, 0.5])
    array([0, 1])
    """
    arguments = Arguments.among(locals())._replace(floor_confidence=confidence)
    if rule := plain_rule(y_true, scores, arguments):
        return rule
    task = parse_scores(y_true, scores, arguments)
    return users_rule(with_default_method(task) if method is None else task)
