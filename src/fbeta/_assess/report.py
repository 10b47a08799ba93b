"""What the command reports beyond the public results: a page, class scores and a sample size.

These functions take the user's arrays and the public keywords. Only the page loads heavy libraries.
"""

import math
from collections.abc import Hashable, Sequence
from itertools import compress
from statistics import NormalDist
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fbeta._assess.predictions import count_cases
from fbeta._core.arithmetic import ratio
from fbeta._core.measures import Objective
from fbeta._core.messages import check_integer, quietly
from fbeta._core.types import Bools, Data, Floats
from fbeta._data.arguments import Arguments
from fbeta._data.counts import SetCounts, count_classes, count_predictions
from fbeta._data.lazy_cases import CaseTasks, LazyCases
from fbeta._data.parsing import CLASS_AVERAGES, parse_predictions, parse_scores
from fbeta._data.tag_parsing import counts_entities, with_tags_as_classes
from fbeta._data.tag_task import EntityTask
from fbeta._data.task import PER_LABEL_AVERAGES, LabelledClassTask

if TYPE_CHECKING:
    from fbeta._assess.evaluate import Evaluation


def evaluate_with_report(
    y_true: Data,
    scores: Data,
    *,
    title: str,
    labels: Sequence[Hashable] | None = None,
    positive: Hashable = None,
    keys: Sequence[str] = (),
    pair_keys: Sequence[str] = (),
    score_column: str | None = None,
    cv: int = 5,
    random_state: int = 0,
    **keywords: Any,
) -> tuple["Evaluation", str]:
    """Do what `evaluate` does with the same keywords, and also return its page of HTML.

    The page calls a matrix's columns by their `labels`, the positives by the label `positive`,
    and the keys of ``by``, or the rows and columns of a long table, by the names in `keys`.
    The `pair_keys` name those of ``at_most_one``. It tells which `score_column` the rule is for.
    """
    from fbeta._assess.evaluate import RowContest, evaluation_of, hold_contest
    from fbeta._assess.report_findings import findings_of_cases, findings_of_rows
    from fbeta._assess.report_page import render

    arguments = Arguments(**keywords)
    seed = check_integer(random_state, "random_state")
    contest = hold_contest(y_true, scores, arguments, cv, seed)
    evaluation = evaluation_of(contest, bool(arguments.logits), seed)
    with quietly():  # The evaluation has given the warnings.
        if isinstance(contest, RowContest):
            findings = findings_of_rows(contest, evaluation, labels)
        else:
            cases = CaseTasks(y_true, scores, arguments, parse_scores)
            findings = findings_of_cases(contest, evaluation, cases)
        columns = {"keys": keys, "pair_keys": pair_keys, "score_column": score_column}
        page = render(evaluation, findings, title=title, positive=positive, **columns, folds=cv)
    return evaluation, page


class ClassScores(NamedTuple):
    """Each class's own score, and the classes that only one side has."""

    names: list[Hashable]
    scores: Floats  # Its mean over the cases in which it counts; NaN if there are none.
    mean: float
    within_cases: bool  # Whether each class was scored in several cases.
    only_true: list[Hashable]
    only_predicted: list[Hashable]


def class_scores(
    y_true: Data,
    y_pred: Data,
    *,
    labels: Sequence[Hashable] | None = None,
    spans: bool | None = None,
    **keywords: Any,
) -> ClassScores | None:
    """Break `score` down by class or label. Return None if it is no average over those.

    `labels` names the columns of a matrix, or the channels of lazy cases.
    """
    arguments = Arguments(spans=spans, **keywords)
    with quietly():  # The score itself has given any warning.
        if isinstance(y_pred, LazyCases):
            return _class_scores_of_cases(y_true, y_pred, labels, arguments)
        return _class_scores_of_arrays(y_true, y_pred, labels, arguments)


def _class_scores_of_arrays(
    y_true: Data, y_pred: Data, labels: Sequence[Hashable] | None, arguments: Arguments
) -> ClassScores | None:
    if counts_entities(arguments, y_true, y_pred):
        missed = arguments.missed_positives if arguments.average in PER_LABEL_AVERAGES else 0
        arguments = arguments._replace(average="macro", missed_positives=missed)
    elif not with_tags_as_classes(arguments, y_true, y_pred).names_classes:
        if arguments.average not in CLASS_AVERAGES:
            return None
        if y_pred.ndim == 2:  # There is a column for each label.
            missed = 0 if arguments.average == "micro" else arguments.missed_positives
            arguments = arguments._replace(average="macro", missed_positives=missed)
    (task,) = parse_predictions(y_true, arguments, y_pred=y_pred)
    if isinstance(task, LabelledClassTask):
        names = task.classes.labels[task.classes.counted].tolist()
        return _by_class(names, count_classes(task), task.objective)
    if not task.per_label:
        return None
    counts = SetCounts(count_predictions(task).confusion)
    if isinstance(task, EntityTask):  # A type that is absent or ignored has no figure.
        counts = count_predictions(task)
        labels = task.truth.values.columns
    return _by_class(labels or range(task.sets.count), counts, task.objective)


def _class_scores_of_cases(
    y_true: Data, y_pred: LazyCases, channels: Sequence[Hashable] | None, arguments: Arguments
) -> ClassScores | None:
    names = channels
    if arguments.classes is not None:
        left_out = {*arguments.ignored_classes, *arguments.void_labels}
        names = [label for label in arguments.classes if label not in left_out]
    if not names:
        return None
    prediction = count_cases(y_true, y_pred, arguments)
    confusion = prediction.counts.confusion
    if arguments.classes is None and len(confusion.tp) != len(names) * len(y_pred):
        return None  # The sets are not the channels.
    has_items = np.sum(confusion, axis=0) > 0
    return _by_class(names, SetCounts(confusion, has_items.astype(float)), prediction.objective)


def _by_class(names: Sequence[Hashable], counts: SetCounts, objective: Objective) -> ClassScores:
    """Summarise the counts of each class in each case, in which the classes vary fastest."""

    def over_cases(values: Floats) -> Floats:
        return np.asarray(values.reshape(-1, len(names)).sum(axis=0))

    def named(marks: Bools) -> list[Hashable]:
        return list(compress(names, marks))

    confusion = counts.confusion
    is_kept = ~objective.is_left_out(confusion)
    weights = is_kept * (1.0 if counts.weights is None else counts.weights)
    scores = ratio(over_cases(weights * objective(confusion)), over_cases(weights), math.nan)
    defined = scores[~np.isnan(scores)]
    is_true = over_cases(confusion.positives) > 0
    is_predicted = over_cases(confusion.selected) > 0
    return ClassScores(
        names=list(names),
        scores=scores,
        mean=float(defined.mean()) if len(defined) else math.nan,
        within_cases=len(confusion.tp) > len(names),
        only_true=named(is_true & ~is_predicted),
        only_predicted=named(is_predicted & ~is_true),
    )


def practical_sample_size(
    epsilon: float, prevalence: float, *, beta: float = 1.0, confidence: float = 0.95
) -> int:
    """Return the rows at which `interval` reaches about `epsilon` either side of the score.

    It takes precision and recall both to equal the score that varies most. The arguments are those
    that `bounds.sample_size` has checked.
    """
    b = beta**2
    f = np.linspace(0, 1, 1001)
    # The delta method's variance, for one positive.
    imbalance = (1 + b**2) / (1 + b) ** 2
    variance = float(np.max(f * (1 - f) * (1 - f + f * imbalance)))
    z = -NormalDist().inv_cdf((1 - confidence) / 2)
    return max(1, math.ceil(variance / prevalence * (z / epsilon) ** 2))
