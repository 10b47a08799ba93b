"""What `FBetaClassifier` is asked to predict, and what it is to maximise."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from sklearn.frozen import FrozenEstimator

from fbeta._core.constraints import NO_FLOORS, NO_ITEM_LIMITS, Floors, ItemLimits
from fbeta._core.measure_names import parse_objective
from fbeta._core.measures import Custom, Objective
from fbeta._core.messages import check_choice, listing
from fbeta._core.types import Array, Data, Ints
from fbeta._data.arguments import Arguments, parse_floors
from fbeta._data.classes import encode_classes
from fbeta._data.conversion import Names, column_names
from fbeta._data.parsing import check_suits_classes
from fbeta._learn.response import Response
from fbeta._learn.targets import Targets, parse_targets
from fbeta._moved import with_current_names
from fbeta._rule.rule import Rule


class Settings(NamedTuple):
    """The parameters that say what to tune for. All but the first are checked beside `y`."""

    objective: Objective
    constraints: Arguments
    average: str
    pos_label: Hashable


class LabelledRows(NamedTuple):
    """What is known of each row, apart from its features."""

    truth: Array  # Class numbers, or a boolean matrix of labels.
    weights: Array | None
    groups: Ints | None


@dataclass(frozen=True)
class Target:
    """The kind of target, and what is to be maximised on it."""

    response: Response
    labels: Array  # What to answer with: the negative and the positive, or the classes.
    average: str
    objective: Objective
    floors: Floors
    item_limits: ItemLimits = NO_ITEM_LIMITS

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "goal" in state:  # The first release kept the measure and the floors in one object.
            goal = state.pop("goal")
            state["objective"] = parse_objective(**vars(goal.measure))
            state["floors"] = Floors(goal.min_precision, goal.min_recall, goal.max_rate)
        vars(self).update(with_current_names(state))

    @property
    def exclusive(self) -> bool:
        """Whether each row gets one of several classes, all of which count."""
        return not self.response.multilabel and self.response.positive is None

    @property
    def pos_label(self) -> Any:
        """The positive one of two classes, or None."""
        return None if self.response.positive is None else self.labels[1]

    @property
    def measure(self) -> dict[str, Any]:
        """The objective, as the public functions take it."""
        objective = self.objective
        metric = objective.function if isinstance(objective, Custom) else objective.metric
        return {"beta": objective.beta, "metric": metric, "zero_division": objective.zero_division}


def parse_target(y: Data, rows: int, estimator: Any, settings: Settings) -> tuple[Target, Array]:
    """The target, and `y` as class numbers or as a boolean matrix."""
    average = settings.average
    check_choice(average, "average", ("auto", "binary", "macro", "micro", "samples"))
    targets = parse_targets(y, "auto" if average == "samples" else average, rows)
    if settings.pos_label is not None and targets.average != "binary":
        raise ValueError("pos_label applies only to two classes under average='binary'")
    limits = ItemLimits.parse(settings.constraints.min_items, settings.constraints.max_items)
    if limits.given and targets.off_and_on is None:
        raise ValueError("min_items and max_items limit a row's labels, but y is a vector")
    logits = not hasattr(estimator, "predict_proba")

    if targets.off_and_on is not None:
        if isinstance(estimator, FrozenEstimator):
            _check_label_order(estimator.estimator, column_names(y))
        if average == "auto":
            average = "macro"
        response = Response(classes=targets.classes, logits=logits, multilabel=True)
        labels = len(targets.classes) if average == "macro" else None
        floors = parse_floors(settings.constraints, labels, column_names(y))
        target = Target(response, targets.off_and_on, average, settings.objective, floors, limits)
        return target, targets.truth

    if average == "samples":
        raise ValueError("average='samples' needs a matrix of labels, but y is a vector of classes")
    classes, truth = _numbered_classes(targets, estimator)
    if targets.average == "macro" or (len(classes) > 2 and average == "auto"):
        return _exclusive_target(classes, logits, settings), truth
    return _binary_target(classes, logits, settings), truth


def _numbered_classes(targets: Targets, estimator: Any) -> tuple[Array, Ints]:
    """The classes, and each row's position among them."""
    truth = targets.truth
    if not isinstance(estimator, FrozenEstimator):
        return targets.classes, truth
    known = np.sort(estimator.classes_)  # It may know classes that these rows lack.
    if unknown := [label for label in targets.classes.tolist() if label not in known.tolist()]:
        raise ValueError(
            f"y has {listing(unknown)}, but the frozen estimator knows only {listing(known)}"
        )
    _, (truth,) = encode_classes(known, y=targets.classes[truth])
    return known, truth


def _exclusive_target(classes: Array, logits: bool, settings: Settings) -> Target:
    check_suits_classes(settings.constraints)
    response = Response(classes=classes, logits=logits)
    return Target(response, classes, "macro", settings.objective, NO_FLOORS)


def _binary_target(classes: Array, logits: bool, settings: Settings) -> Target:
    if len(classes) > 2:
        raise ValueError(
            f"average='binary' needs two classes, but the estimator has {len(classes)}"
        )
    positive = 1
    if settings.pos_label is not None:
        if settings.pos_label not in classes.tolist():
            raise ValueError(_unknown_positive(settings.pos_label, classes))
        positive = classes.tolist().index(settings.pos_label)
    response = Response(classes=classes, logits=logits, positive=positive)
    labels = classes[[1 - positive, positive]]
    floors = parse_floors(settings.constraints, None)
    return Target(response, labels, "binary", settings.objective, floors)


def _check_label_order(model: Any, names: Names | None) -> None:
    """Refuse a frame of labels in another order than a fitted model's. Only ours keep theirs."""
    known = getattr(model, "_label_names", None)
    if isinstance(rule := getattr(model, "rule_", None), Rule):
        known = rule.columns
    if known and names and names != known and set(names) == set(known):
        raise ValueError(
            f"the frozen estimator scores the labels {listing(known)}; "
            "give the columns of y in that order"
        )


def _unknown_positive(pos_label: Hashable, classes: Array) -> str:
    message = f"pos_label is {pos_label!r}, but y has the classes {listing(classes)}"
    if classes.tolist() != [0, 1]:
        return message
    return (
        f"{message}. Ensembles such as VotingClassifier renumber the classes: within one, "
        "pass pos_label=0 for the earlier class in sorted order, or 1 for the later"
    )
