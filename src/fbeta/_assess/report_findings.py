"""What the report says of the recommended rule, found from the contest that `evaluate` held."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from fbeta._assess.evaluate import CaseContest, Evaluation, RowContest
from fbeta._assess.outlook import Outlook, outlook_of, outlook_of_sets, outlook_of_tuned_rule
from fbeta._assess.predictions import classes_in_mean, labelled_row_weights
from fbeta._assess.report_cuts import Choice, PlainCuts
from fbeta._assess.report_gallery import Gallery, gallery_of, gallery_of_rows, has_masks
from fbeta._core.measures import Confusion, FBeta
from fbeta._core.sets import Grid, Keyed
from fbeta._data.counts import count_classes, count_predictions
from fbeta._data.lazy_cases import CaseTasks
from fbeta._data.tag_task import EntityTask, TagTask
from fbeta._data.task import LabelledClassTask, LabelledTask
from fbeta._rule.rule import Rule
from fbeta._tune.methods.baselines import DEFAULT


class LabelRow(NamedTuple):
    """How the rule does on one label, held out."""

    name: str
    positives: float
    parameters: list[float]  # The rule's own values for it, such as a threshold.
    score: float
    precision: float
    recall: float


@dataclass(frozen=True)
class Findings:
    """What the page shows beside the evaluation."""

    task: LabelledTask  # Of lazy cases, it is the first.
    rows: int  # Those that are labelled.
    stands_for: float  # Their weight.
    outlook: Outlook
    default: Outlook | None  # That of the untuned rule, if it competed and did not win.
    labels: list[LabelRow]  # From the commonest.
    gallery: Gallery | None
    unweighted: Outlook | None = None  # Under weights, this counts the rows themselves.
    cuts: PlainCuts | None = None  # Exclusive classes and lazy cases have none.
    menu: Sequence[Choice] = ()  # From the one that selects least.

    @property
    def shape(self) -> str:
        """What the rows hold: "tags", "masks", "classes", "labels" or one "score" each."""
        if isinstance(self.task, TagTask):
            return "tags"
        if has_masks(self.task):
            return "masks"
        if isinstance(self.task, LabelledClassTask):
            return "classes"
        return "labels" if len(self.task.sets.shape) > 1 else "score"

    @property
    def has_keys(self) -> bool:
        return isinstance(self.task.sets, Keyed)

    @property
    def classifies_all(self) -> bool:
        """Whether every item gets a class that counts, so that it is simply right or wrong."""
        return _classifies_all(self.task)


def findings_of_rows(
    contest: RowContest, evaluation: Evaluation, names: Sequence[Hashable] | None
) -> Findings:
    """Describe a task in memory. `names` are those of a matrix's columns."""
    # The evaluation has judged the direction of the scores.
    task = replace(contest.given, checks_direction=False).with_boolean_truth()
    rule = evaluation.rule
    predicted = held_out = contest.predicted[evaluation.recommended]
    outlook = outlook_of(held_out)
    if rule is not None:
        (predicted,) = task.with_predictions({"own": rule._pipeline.predict(task)}).values()
        outlook = outlook_of_tuned_rule(outlook_of(predicted), outlook)

    unweighted = None
    if (truth := predicted.truth).weights is not None:
        each_once = replace(truth, weights=(truth.weights > 0).astype(np.float64))
        unweighted = outlook_of(replace(predicted, truth=each_once))
    default = None
    if DEFAULT.name in contest.predicted.keys() - {evaluation.recommended}:
        default = outlook_of(contest.predicted[DEFAULT.name])
    counts = _label_counts(held_out)
    if isinstance(held_out, EntityTask):
        names = held_out.truth.values.columns
    cuts = None if isinstance(task, LabelledClassTask) else PlainCuts.of(task)
    weights = labelled_row_weights(task)
    return Findings(
        task=task,
        rows=int(np.count_nonzero(weights)),
        stands_for=float(weights.sum()),
        outlook=outlook,
        default=default,
        labels=[] if counts is None else _label_rows(task, counts, names, rule),
        gallery=gallery_of_rows(task, _tuned_rule(evaluation)) if has_masks(task) else None,
        unweighted=unweighted,
        cuts=cuts,
        menu=_menu(contest, evaluation, outlook, cuts),
    )


def findings_of_cases(contest: CaseContest, evaluation: Evaluation, cases: CaseTasks) -> Findings:
    """Describe lazy cases, of which only the held-out counts have been kept."""
    first = cases[0]
    set_weights = np.ones(len(cases) * first.sets.count)
    outlooks = {name: outlook_of_sets(each, set_weights) for name, each in contest.counted.items()}
    labels = []
    if isinstance(first, LabelledClassTask):
        confusion = contest.counted[evaluation.recommended].counts.confusion
        by_class = np.reshape(confusion, (len(confusion), -1, classes_in_mean(first))).sum(axis=1)
        labels = _label_rows(first, Confusion(*by_class), None, None)
    return Findings(
        task=first,
        rows=len(cases),
        stands_for=len(cases),
        outlook=outlooks.pop(evaluation.recommended),
        default=outlooks.get(DEFAULT.name),
        labels=labels,
        gallery=gallery_of(cases, cases.names, _tuned_rule(evaluation)),
    )


def _classifies_all(task: LabelledTask) -> bool:
    if not isinstance(task, LabelledClassTask) or isinstance(task, TagTask):
        return False
    return bool(task.classes.counted.all())


def _menu(
    contest: RowContest, evaluation: Evaluation, outlook: Outlook, cuts: PlainCuts | None
) -> list[Choice]:
    """Offer plain cuts or, where those would be no rivals, the approach under other betas."""
    task = contest.given
    objective = task.objective
    decides_sets = evaluation.rule is not None and evaluation.rule._pipeline.predictor.decides_sets
    if task.pairs is not None:
        cuts = None
    has_beta = isinstance(objective, FBeta) and not (task.floors.given or _classifies_all(task))
    # Cross-validating masks twice more would take too long.
    if not (has_beta and (cuts is None or decides_sets)) or has_masks(task):
        return cuts.menu(outlook) if cuts else []

    choices = []
    for beta in objective.beta / 2, objective.beta * 2:
        predicted = contest.predicted_under(replace(objective, beta=beta), evaluation.recommended)
        choices.append(Choice(outlook_of(predicted), beta=beta))
    return [each for each in choices if each.outlook.selected.estimate != outlook.selected.estimate]


def _tuned_rule(evaluation: Evaluation) -> Rule | None:
    return None if evaluation.recommended == DEFAULT.name else evaluation.rule


def _label_counts(predicted: LabelledTask) -> Confusion | None:
    """Count each class or label, whatever the sets were. Return None if there are no such."""
    pooled = replace(predicted.pooled(), objective=FBeta(zero_division=0))
    if isinstance(pooled, LabelledClassTask):
        return count_classes(pooled).confusion
    if len(predicted.values.shape) != 2 or predicted.average == "binary":
        return None
    columns = Grid(predicted.sets.shape, (0,))
    # Unless each label is a set, the positives that were never scored have no label.
    missed = predicted.truth.missed if predicted.per_label else np.zeros(columns.count)
    truth = replace(pooled.truth, missed=missed)
    return count_predictions(replace(pooled, sets=columns, average="macro", truth=truth)).confusion


def _label_rows(
    task: LabelledTask, counts: Confusion, names: Sequence[Hashable] | None, rule: Rule | None
) -> list[LabelRow]:
    shown = np.ones(len(counts.tp), bool)
    if isinstance(task, LabelledClassTask) and not isinstance(task, TagTask):
        shown = task.classes.counted
        names = task.classes.labels[shown].tolist()
    parameters = rule._pipeline.predictor.parameters().values() if rule else ()
    table = np.reshape([each for each in parameters if each.ndim], (-1, len(shown)))
    scores = task.objective(counts)
    columns = counts.positives, table.T[shown], scores, counts.precision, counts.recall
    rows = map(LabelRow, map(str, names or range(len(shown))), *(each.tolist() for each in columns))
    return sorted(rows, key=lambda row: -row.positives)
