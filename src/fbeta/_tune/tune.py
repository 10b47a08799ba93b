"""`tune`: parse the task, fit it by one of the `methods`, and wrap the fit as a `Rule`."""

from collections.abc import Hashable

import numpy as np

from fbeta._calibrate.sample import check_scores
from fbeta._core.constraints import FLOOR_CONFIDENCE
from fbeta._core.measure_names import parse_objective
from fbeta._core.measures import Overlap
from fbeta._core.messages import check_integer
from fbeta._core.streams import ArrayStream, Items
from fbeta._core.types import Array, Axis, Data, Metric
from fbeta._data import frames
from fbeta._data.arguments import Arguments
from fbeta._data.backends import open_array
from fbeta._data.checks import check_finite, check_same_index
from fbeta._data.conversion import numeric_vector
from fbeta._data.lazy_cases import LazyCases
from fbeta._data.parsing import parse_scores
from fbeta._data.score_scale import check_direction, range_of, upright
from fbeta._data.task import LabelledTask
from fbeta._data.truth import distinct_labels, resolve_labels
from fbeta._rule.pipeline import Pipeline
from fbeta._rule.predictors import Threshold
from fbeta._rule.rule import Rule
from fbeta._rule.rule_file import FileLayout, RateBasis
from fbeta._tune.case_by_case import tune_cases
from fbeta._tune.cuts.best_cut import NO_LIFT, positives_of, readable_thresholds
from fbeta._tune.cuts.pruning import prune_medium
from fbeta._tune.fitted_rule import as_rule, turned_back
from fbeta._tune.in_engine import tune_in_engine
from fbeta._tune.methods import method_for
from fbeta._tune.methods.expected import EXPECTED
from fbeta._tune.methods.method import Method

_NONE_MISSED = np.zeros(1)


def tune(
    y_true: Data,
    scores: Data,
    *,
    data: Data = None,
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
    spans: bool | None = None,
    at_most_one: Data = None,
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
    data : data frame, optional
        A frame, eager or lazy, in which `y_true`, `scores`, `sample_weight` and any keys name
        columns, as in `score`.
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
    spans : bool, optional
        Whether to aim at whole entities, as in `score`. `classes` names the tags, which lie along
        the last axis unless `class_axis` says otherwise. The rule gives valid sequences, and floors
        hold for entities. The method is "auto", or else "empirical".
    at_most_one : array-like of shape (n_pairs,), or a tuple of two, optional
        The records of each pair, as ``(left, right)`` if they match one to one, or as `left` alone
        if several may share a partner. The rule never selects two pairs with a key in common. By
        default it weighs each pair against its rivals, on any scale; "empirical" pairs greedily by
        score. A pair whose label is `ignore_index` is still a rival.
    pos_label, ignore_index, sample_weight, missed_positives
        The truth, as in `score`.
    groups : array-like of shape (n_rows,), optional
        Rows with the same key, such as a patient's, may err together. They count as one draw
        behind a floor, and stay in one fold under "expected".
    method : {"empirical", "plugin", "auto", "stacked", "expected"}, optional
        "empirical" is the exact best on these rows, for scores of any scale. "plugin" calibrates
        the scores and takes the threshold that is best in expectation. "auto" aims at the best
        score on new rows. "stacked" lets a row's other scores inform each label. "expected" learns
        how to `decide` each row, image or key, and whether to leave it empty; it compares a key's
        scores with each other if that helps, as in retrieval. All but the first take
        probabilities, or log-odds with `logits`. The default is "empirical", but "expected" for
        the probabilities of exclusive classes within images.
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
    arguments = Arguments.among(locals())
    if data is not None:
        if frames.is_in_engine(data):
            table = frames.LazyTable(data, y_true, scores, "scores", arguments)
            return tune_in_engine(table, method)
        y_true, scores, arguments = frames.read_columns(data, y_true, scores, "scores", arguments)
    if method is None and (rule := plain_rule(y_true, scores, arguments)):
        return rule
    if isinstance(scores, LazyCases):
        if method == EXPECTED.name:
            return tune_cases(y_true, scores, arguments)
        y_true, scores = list(y_true), list(scores)
    task = parse_scores(y_true, scores, arguments)
    return tuned_rule(task, method_for(task, method))


def tuned_rule(given: LabelledTask, method: Method) -> Rule:
    """Return the method's rule. Scores whose low values are the positives are turned for it."""
    method.check(given)
    probabilities = method.needs_probabilities and not given.logits
    task = upright(given, probabilities=probabilities)
    fit = method.fit(task if method.checks_input else _checked(task, method))
    return turned_back(as_rule(fit, task), given, probabilities=probabilities)


def _checked(task: LabelledTask, method: Method) -> LabelledTask:
    """Check the labels, the scores and their direction, for a method that does not."""
    values = task.values.in_memory(method.keyword)
    task = task.with_boolean_truth()
    if method.needs_probabilities:
        check_scores(values, task.logits)
    else:
        check_finite(values, values.name)
    check_direction(task)
    return task


def plain_rule(y_true: Data, scores: Data, arguments: Arguments) -> Rule | None:
    """Answer the commonest call, of two vectors with nothing to warn of; or return None.

    The general way builds a task, and works on arrays with an entry a set. For one set of a few
    thousand items, that costs several times as much as finding the cut does.
    """
    vectors = _plain_vectors(y_true, scores) if arguments.is_plain else None
    if vectors is None:
        return None
    y_true, scores = vectors
    if arguments.threads is not None:
        check_integer(arguments.threads, "threads", 1)
    objective = parse_objective(arguments.beta, arguments.metric, arguments.zero_division)
    rows = scores[None]
    if not (isinstance(objective, Overlap) and ArrayStream(Items(rows)).is_medium):
        return None

    pruned = prune_medium(rows, positives_of(y_true[None], None), _NONE_MISSED, objective)
    tp = pruned.tp.item()
    fp = pruned.fp.item()
    positives = pruned.positives.item()
    has_lift = tp * pruned.negatives.item() > NO_LIFT * fp * positives
    if pruned.least_area.item() < 0 or not has_lift:
        return None

    values = open_array(scores, "scores")
    hits = objective.hit * tp
    threshold = readable_thresholds(pruned.lower, pruned.upper, values.precision).item()
    return Rule(
        _pipeline=Pipeline(Threshold(threshold)),
        tuning_score=hits / (hits + objective.b * (positives - tp) + fp),
        precision=tp / (tp + fp),
        recall=tp / positives,
        rate=(tp + fp) / len(scores),
        _rate_basis=RateBasis(float(len(scores))),
        beta=objective.beta,
        metric=objective.metric,
        labels=tuple(resolve_labels(distinct_labels(y_true), None, y_true)),
        _score_range=range_of(values),
        _file_layout=FileLayout(is_matrix=False),
    )


def _plain_vectors(y_true: Data, scores: Data) -> tuple[Array, Array] | None:
    """Return both as NumPy vectors, if they hold numbers and floats for the same items."""
    labels = numeric_vector(y_true)
    values = numeric_vector(scores)
    if labels is None or values is None:
        return None
    if values.dtype.char not in "fd" or not 0 < len(values) == len(labels):
        return None
    if labels is not y_true and values is not scores:
        check_same_index(y_true=y_true, scores=scores)
    return labels, values
