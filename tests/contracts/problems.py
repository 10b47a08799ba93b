"""The table of options, and a problem for every pair of them.

To put a new option under all the contracts, add its line to `OPTIONS`, or to `LAYOUTS` if it says
what a set is. A new method of `tune` comes under them by its line in the table of methods.
"""

from dataclasses import dataclass, replace
from functools import cache
from itertools import combinations

import numpy as np
from scipy.special import expit, logit, softmax

import fbeta
from fbeta._tune.methods import METHODS

ROWS = 96
VOID = 255
BY_ROW = ("sample_weight", "groups", "by")
FLOORS = ("min_precision", "min_recall", "max_rate")
OTHER_METHODS = [
    name for name, method in METHODS.items() if not method.is_baseline and name != "empirical"
]
# The keywords of `tune` that `score` has too.
MEASURE = (
    *("beta", "metric", "zero_division", "ignore_empty", "average", "axis", "by", "pos_label"),
    *("ignore_index", "ignore_class", "classes", "sample_weight", "missed_positives"),
)


@dataclass(frozen=True)
class Problem:
    truth: np.ndarray
    scores: np.ndarray
    keywords: dict

    def given(self, **keywords):
        return replace(self, keywords=self.keywords | keywords)

    def without(self, *names):
        kept = {name: value for name, value in self.keywords.items() if name not in names}
        return replace(self, keywords=kept)

    def take(self, rows):
        by_row = {name: self.keywords[name][rows] for name in BY_ROW if name in self.keywords}
        if self.has("at_most_one"):
            by_row["at_most_one"] = tuple(keys[rows] for keys in self.keywords["at_most_one"])
        return Problem(self.truth[rows], self.scores[rows], self.keywords | by_row)

    def has(self, *names):
        return any(name in self.keywords for name in names)

    @property
    def has_classes(self):
        return self.scores.ndim > self.truth.ndim

    @property
    def has_limits(self):
        return self.has("min_items", "max_items")

    @property
    def has_rivals(self):
        """Whether the answer for a row depends on the others with its key."""
        decides_keys = self.has("by") and (self.has_limits or self.method == "expected")
        return decides_keys or self.has("at_most_one")

    @property
    def method(self):
        if self.has("at_most_one"):
            return self.keywords.get("method", "auto")
        has_label_maps = self.has_classes and self.truth.ndim > 1
        return self.keywords.get("method", "expected" if has_label_maps else "empirical")

    @property
    def is_certified(self):
        return self.has(*FLOORS) and not self.has("confidence")

    def arguments(self, names=None):
        """The keywords, or some of them. Each set has missed the same number of positives."""
        chosen = {name: self.keywords[name] for name in names or self.keywords if self.has(name)}
        if "missed_positives" in chosen:
            sets = fbeta.set_scores(
                self.truth, self.truth, **self.without("missed_positives").measure()
            )
            chosen["missed_positives"] = np.full(np.size(sets), chosen["missed_positives"])
        return chosen

    def measure(self):
        """The keywords for `score`."""
        return self.arguments(MEASURE)

    def tune(self):
        return fbeta.tune(self.truth, self.scores, **self.arguments())

    def predict(self, rule):
        return rule.predict(self.scores, **self.arguments(["by", "at_most_one"]))

    def score(self, predicted):
        return fbeta.score(self.truth, predicted, **self.measure())


def labels(*shape, **keywords):
    """Rows differ in level, so that a limit on a row's items is no threshold in disguise."""
    rng = np.random.default_rng(len(shape))
    truth = rng.random((ROWS, *shape)) < 0.35
    level = rng.normal(size=(ROWS, *[1] * len(shape))) if shape else 0
    scores = expit(3 * truth - 2 + rng.normal(size=truth.shape) + 1.5 * level)
    return Problem(truth.astype(int), scores.round(6), keywords)


def rivals(count, **keywords):
    """One true label a row, whose score stands out only within that row, as in matching."""
    rng = np.random.default_rng(0)
    truth = np.eye(count, dtype=int)[rng.integers(count, size=ROWS)]
    scores = expit(2.5 * truth - 2 + rng.normal(size=truth.shape) + 2 * rng.normal(size=(ROWS, 1)))
    return Problem(truth, scores.round(6), keywords)


def pairs():
    """Each of 24 records has four candidates, of which the first is mostly its partner."""
    rng = np.random.default_rng(0)
    place, left = np.divmod(np.arange(ROWS), 24)
    truth = (place == 0) & (left % 8 > 0)
    scores = expit(3 * truth - 2 + rng.normal(size=ROWS))
    keys = left, (left + 5 * place) % 30
    return Problem(truth.astype(int), scores.round(6), {"at_most_one": keys})


def classes(*shape, **keywords):
    rng = np.random.default_rng(len(shape))
    truth = rng.choice(3, (ROWS, *shape), p=[0.6, 0.25, 0.15])
    log_odds = np.moveaxis(2 * np.eye(3)[truth] + rng.normal(size=(*truth.shape, 3)), -1, 1)
    return Problem(truth, softmax(log_odds, axis=1), keywords)


LAYOUTS = {
    "vector": labels(),
    "macro": labels(3, average="macro"),
    "weighted": labels(3, average="weighted"),
    "micro": rivals(6, average="micro"),
    "two_labels": labels(2, average="micro"),
    "samples": labels(4, average="samples"),
    "keys": labels(by=np.arange(ROWS) % 24),
    "pairs": pairs(),
    "images": labels(3, 3, axis=(1, 2)),
    "classes": classes(average="macro"),
    "micro_classes": classes(average="micro"),
    "label_maps": classes(3, 3, axis=(-2, -1), class_axis=1, classes=[0, 1, 2]),
}


def setting(**keywords):
    return lambda problem: problem.given(**keywords)


def as_queries(problem):
    """Keys differ so much in level that a score must be compared with the others of its key."""
    rng = np.random.default_rng(0)
    by = np.arange(ROWS) % 24
    truth = np.arange(ROWS) // 24 == rng.integers(4, size=24)[by]
    scores = expit(2.5 * truth - 2 + rng.normal(size=ROWS) + 2 * rng.normal(size=24)[by])
    problem = replace(problem, truth=truth.astype(int), scores=scores.round(6))
    return problem.given(method="expected")


def with_void(problem):
    is_void = np.random.default_rng(0).random(problem.truth.shape) < 0.15
    truth = np.where(is_void, VOID, problem.truth)
    return replace(problem, truth=truth).given(ignore_index=VOID)


def with_other_labels(problem):
    truth = np.where(problem.truth == VOID, VOID, 7 + 2 * problem.truth)
    names = {"classes": [7, 9, 11]} if problem.has_classes else {"pos_label": 9}
    if problem.has("ignore_class"):
        names["ignore_class"] = 7
    return replace(problem, truth=truth).given(**names)


def as_logits(problem):
    scores = np.log(problem.scores) if problem.has_classes else logit(problem.scores)
    return replace(problem, scores=scores).given(logits=True)


def as_distances(problem):
    scores = -problem.scores if problem.has("logits") else 1 - problem.scores
    return replace(problem, scores=scores).given(lower_is_positive=True)


OPTIONS = {
    "beta": setting(beta=2),
    "jaccard": setting(metric="jaccard"),
    "mcc": setting(metric="mcc"),
    "empty_is_right": setting(zero_division=1),
    "empty_is_left_out": setting(zero_division=np.nan),
    "ignore_empty": setting(ignore_empty=True),
    "ignore_class": setting(ignore_class=0),
    "weights": setting(sample_weight=np.resize([1, 2, 1, 0, 3], ROWS)),
    "groups": setting(groups=np.arange(ROWS) % 24),
    "missed": setting(missed_positives=1),
    **{name: setting(method=name) for name in OTHER_METHODS},
    "queries": as_queries,
    "min_precision": setting(min_precision=0.55),
    "min_recall": setting(min_recall=0.4),
    "max_rate": setting(max_rate=0.35),
    "tuning_floor": setting(min_precision=0.85, confidence=None),
    "min_items": setting(min_items=1),
    "max_items": setting(max_items=1),
    "void": with_void,
    "other_labels": with_other_labels,
    "logits": as_logits,
    "distances": as_distances,
}


def problem_of(layout, *options):
    problem = LAYOUTS[layout].given(zero_division=0)
    for name in sorted(options, key=list(OPTIONS).index):
        problem = OPTIONS[name](problem)
    return problem


def set_the_same_keyword(first, second):
    blank = LAYOUTS["vector"]
    return bool(OPTIONS[first](blank).keywords.keys() & OPTIONS[second](blank).keywords.keys())


@cache
def outcome(layout, *options):
    """The problem's rule, or else the error that refuses it."""
    try:
        return problem_of(layout, *options).tune()
    except (ValueError, TypeError) as refusal:
        return refusal


PAIRS = [pair for pair in combinations(OPTIONS, 2) if not set_the_same_keyword(*pair)]
# What these pairs mean depends so much on the layout that they meet every one.
ENTANGLED = [
    ("weights", "void"),
    ("auto", "max_items"),
    ("auto", "min_items"),
    ("max_items", "void"),
]
CROSSINGS = [(), *((name,) for name in OPTIONS), *PAIRS]


def layouts_for(options, every_layout):
    """One option meets every layout. Pairs take turns, and go on until a layout accepts them."""
    if "queries" in options:
        return ["keys"]
    layouts = list(LAYOUTS)
    if every_layout or options not in PAIRS or options in ENTANGLED:
        return layouts
    *quick, slowest = layouts
    first = PAIRS.index(options) % len(quick)
    tried = []
    for layout in [*quick[first:], *quick[:first], slowest]:
        tried.append(layout)
        if isinstance(outcome(layout, *options), fbeta.Rule):
            break
    return tried
