"""Stacking, labels without positives and exclusive classes on new rows; and calibration's speed.

The base models take many minutes, so their scores are kept in the --cache folder.
"""

import argparse
import json
import tempfile
import warnings
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import combinations_with_replacement
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
from harness import fastest, load_dataset, publish
from scipy import sparse, special
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, log_loss
from sklearn.model_selection import StratifiedKFold, StratifiedShuffleSplit, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from summaries import gain_cell

import fbeta

CACHE = Path(tempfile.gettempdir(), "fbeta-benchmarks")
SEVEN = "emotions", "medical", "yeast", "scene", "enron", "bibtex", "reuters_modapte"
OTHERS = "miml_birds", "independent", "one cause"
AVERAGES = "macro", "micro", "samples"
FOLDS = 5
# The constants of the fit, with values to try. Those of its speed and its arithmetic are left out.
CONSTANTS = {
    "_calibrate.stack_fit._NEIGHBOURS": [8, 16, 24],
    "_calibrate.stack_fit._LEAST_PENALTY": [0.25, 0.5, 1, 2],
    "_calibrate.stack_fit._TOLERATED": [0.3, 1, 3],
    "_calibrate.stack_fit._CONVINCING": [1, 3, 6],
    "_calibrate.stack_fit._OWN_PRECISION": [(2, 20), (5, 50), (12, 120)],
    "_calibrate.curve_fit._PRECISION": [(2, 20), (5, 50), (12, 120)],
    "_calibrate.curve_fit._BY_CHANCE": [0.1, 0.3, 1],
    "_calibrate.curve_fit._ENOUGH_TO_LEAVE": [5, 10, 20],
    "_calibrate.curve_fit._WORTH_LEAVING": [3, 6, 12],
    "_tune.methods.plugin._PLENTY": [500, 2000, 8000],
    "_tune.methods.plugin._CONVINCING": [5, 10, 20],
}
SETTINGS_TRIED = 30


class Split(NamedTuple):
    """Rows to tune on, and rows to test."""

    truth: np.ndarray
    scores: np.ndarray | sparse.csr_array
    new_truth: np.ndarray
    new_scores: np.ndarray

    def f1(self, method, average):
        """In percent. Macro-F1 is over the labels with a positive in both parts."""
        rule = fbeta.tune(self.truth, self.scores, average=average, method=method)
        kept = self.new_truth.any(axis=0) | (average != "macro")
        predicted = rule.predict(self.new_scores)[:, kept]
        return 100 * fbeta.score(self.new_truth[:, kept], predicted, average=average)


def features_and_labels(folder, name):
    data = load_dataset(folder, name)
    X = data["X"].astype(float)
    if "bag" in data:
        bags = [X[data["bag"] == bag] for bag in range(len(data["Y"]))]
        X = StandardScaler().fit_transform([[*bag.mean(axis=0), *bag.max(axis=0)] for bag in bags])
    return X, data["Y"].astype(bool)


def nested_scores(X, Y, folds):
    """For each test fold, every row's score by a model that saw neither that fold nor the row."""
    scores = np.zeros((FOLDS, *Y.shape))
    for first, second in combinations_with_replacement(range(FOLDS), 2):
        held = (folds == first) | (folds == second)
        known = X[~held]
        proba = np.zeros(Y.shape)
        for label in np.flatnonzero(Y[~held].any(axis=0)):
            model = LogisticRegression(solver="liblinear").fit(known, Y[~held, label])
            proba[held, label] = model.predict_proba(X[held])[:, 1]
        scores[first, folds == second] = proba[folds == second]
        scores[second, folds == first] = proba[folds == first]
    return scores


def simulated(name):
    """30 labels, which are independent, or share one cause that no score sees directly."""
    rng = np.random.default_rng(0)
    cause = rng.normal(size=(3000, 1)) * (name == "one cause")
    Y = rng.random((3000, 30)) < special.expit(cause + np.linspace(-5, -1, 30))
    scores = special.expit(2 * Y + rng.normal(size=Y.shape) - 3)
    return Y, np.arange(3000) % FOLDS, [scores] * FOLDS


def modelled(folder, cache, name):
    path = cache / f"{name}.npz"
    if not path.exists():
        X, Y = features_and_labels(folder, name)
        folds = np.random.default_rng(0).permutation(len(Y)) % FOLDS
        cache.mkdir(parents=True, exist_ok=True)
        np.savez(path, Y=Y, folds=folds, scores=nested_scores(X, Y, folds))
    with np.load(path) as file:
        return file["Y"], file["folds"], file["scores"]


def splits_of(folder, cache, name):
    Y, folds, scores = simulated(name) if name in OTHERS[1:] else modelled(folder, cache, name)
    splits = []
    for fold in range(FOLDS):
        test = folds == fold
        seen = Y[~test].any(axis=0)
        truth = Y[:, seen]
        proba = scores[fold][:, seen]
        # As in FBetaClassifier, a model that saw no positive gives no score to tune on.
        tuning = proba[~test] if proba[~test].all() else sparse.csr_array(proba[~test])
        splits.append(Split(truth[~test], tuning, truth[test], proba[test]))
    return splits


def mean_f1(splits, method, averages=AVERAGES):
    return np.mean([[split.f1(method, each) for each in averages] for split in splits], axis=0)


@contextmanager
def constants(setting):
    with ExitStack() as stack:
        for name, value in setting.items():
            stack.enter_context(patch(f"fbeta.{name}", value))
        yield


def left_out_constants(folder, cache):
    """For each data set, the random setting with the best macro-F1 on the other six."""
    rng = np.random.default_rng(0)
    settings = [
        {name: values[rng.integers(len(values))] for name, values in CONSTANTS.items()}
        for _ in range(SETTINGS_TRIED)
    ]
    path = cache / "settings.json"
    if not path.exists():
        data = [splits_of(folder, cache, name) for name in SEVEN]
        figures = []
        for setting in settings:
            with constants(setting):
                figures.append([mean_f1(splits, "stacked", ["macro"])[0] for splits in data])
        path.write_text(json.dumps(figures))
    figures = np.array(json.loads(path.read_text()))
    on_the_others = figures.sum(axis=1, keepdims=True) - figures
    best = on_the_others.argmax(axis=0)
    return {name: settings[at] for name, at in zip(SEVEN, best, strict=True)}


def stacked(folder, cache):
    chosen = left_out_constants(folder, cache)
    auto = {}
    gains = {}
    for name in (*SEVEN, *OTHERS):
        splits = splits_of(folder, cache, name)
        baseline = mean_f1(splits, "auto")
        auto[name] = baseline[0]
        gains[name] = list(mean_f1(splits, "stacked") - baseline)
        if name in chosen:
            with constants(chosen[name]):
                gains[name].append(mean_f1(splits, "stacked", ["macro"])[0] - auto[name])
    by_average = np.transpose([gains[name] for name in SEVEN])
    level = np.mean([auto[name] for name in SEVEN])
    rows = [["seven sets", f"{level:.1f}", *map(gain_cell, by_average)]]
    for name in OTHERS:
        rows.append([name, f"{auto[name]:.1f}", *(f"{gain:+z.1f}" for gain in gains[name]), ""])
    header = ["Data", 'Macro-F1 of `"auto"`', "Macro", "Micro", "Samples", "Macro, left out"]
    publish("many-labels.md", "stacked", header, rows)


def detections(folder, _):
    data = load_dataset(folder, "net_detections")
    counts = data["truth_counts"]

    def boxes(images):
        """The truth and the scores, a row a box; and the objects that no box found."""
        kept = images[data["image"]]
        places = np.arange(kept.sum()), data["category"][kept]
        shape = kept.sum(), counts.shape[1]
        hits, scores = (sparse.csr_array((data[k][kept], places), shape) for k in ("hit", "score"))
        return hits, scores, counts[images].sum(axis=0) - hits.sum(axis=0)

    rivals = {
        "One threshold": {"axis": 0},
        '`"empirical"`': {"average": "macro"},
        '`"auto"`': {"average": "macro", "method": "auto"},
    }
    rows = []
    for tuned in 32, 64, 96:
        figures = []
        for seed in range(10):
            images = np.random.default_rng(seed).permutation(len(counts)) < tuned
            hits, scores, missed = boxes(images)
            new_hits, new_scores, new_missed = boxes(~images)
            for keywords in rivals.values():
                rule = fbeta.tune(hits, scores, missed_positives=missed, **keywords)
                each = fbeta.set_scores(
                    new_hits, rule.predict(new_scores), average="macro", missed_positives=new_missed
                )
                figures.append(100 * np.asarray(each)[counts[~images].any(axis=0)].mean())
        means = np.reshape(figures, (-1, len(rivals))).mean(axis=0)
        rows.append([tuned, *(f"{mean:.1f}" for mean in means)])
    publish("many-labels.md", "detections", ["Tuning images", *rivals], rows)


def classes(folder, _):
    model = make_pipeline(StandardScaler(), LogisticRegression(class_weight="balanced"))
    folds = StratifiedKFold(FOLDS, shuffle=True, random_state=0)
    halves = StratifiedShuffleSplit(10, test_size=0.5, random_state=0)
    rows = []
    for name in "page_blocks", "wine_quality_white", "glass":
        data = load_dataset(folder, name)
        y = data["y"]
        scores = cross_val_predict(model, data["X"], y, cv=folds, method="predict_proba")
        figures = []
        for known, new in halves.split(scores, y):
            calibration = fbeta.calibrate(y[known], scores[known], class_axis=1)
            for proba in scores[new], calibration.predict(scores[new]):
                decided = fbeta.decide(proba, class_axis=1).labels
                f1 = 100 * f1_score(y[new], decided, average="macro")
                figures.append([log_loss(y[new], proba, labels=np.unique(y)), f1])
        raw, calibrated = np.reshape(figures, (-1, 2, 2)).mean(axis=0)
        losses = f"{raw[0]:.3f}", f"{calibrated[0]:.3f}"
        rows.append([name, *losses, f"{raw[1]:.1f}", f"{calibrated[1]:.1f}"])
    header = ["Data", "Log loss before", "after", "Macro-F1 of `decide` before", "after"]
    publish("classes.md", "calibrated", header, rows)


def speed_cases(rng):
    def related(rows, labels):
        causes = rng.normal(size=(rows, labels // 5)).repeat(5, axis=1)
        Y = causes + 0.6 * rng.normal(size=causes.shape) > rng.uniform(1.3, 2.8, labels)
        return Y, special.expit(2.5 * Y + 1.2 * rng.normal(size=Y.shape) - 3)

    yield "10⁵ by 100", *related(10**5, 100)
    yield "10⁴ by 1,000", *related(10**4, 1000)
    yield "1,000 by 10⁴", *related(1000, 10**4)


def speed(*_):
    rows = []
    for name, Y, proba in speed_cases(np.random.default_rng(0)):
        cut, empirical, auto, plain, stack = fastest(
            partial(np.greater_equal, proba, 0.2),
            partial(fbeta.tune, Y, proba, average="macro", threads=1),
            partial(fbeta.tune, Y, proba, average="macro", method="auto", threads=1),
            partial(fbeta.calibrate, Y, proba),
            partial(fbeta.calibrate, Y, proba, method="stacked"),
            repeats=2,
        )
        rows.append([name, *(f"{each / cut:.0f}" for each in (empirical, auto, plain, stack))])
    header = ["Rows by labels", "`tune`", '`tune`, `"auto"`', "`calibrate`", "`calibrate`, stacked"]
    publish("many-labels.md", "speed", header, rows)


if __name__ == "__main__":
    tables = {table.__name__: table for table in (stacked, detections, classes, speed)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=tables)
    parser.add_argument("--data", metavar="FOLDER", help="for all tables but speed")
    parser.add_argument("--cache", type=Path, default=CACHE, metavar="FOLDER")
    arguments = parser.parse_args()
    if arguments.table != "speed" and arguments.data is None:
        parser.error("this table needs --data")
    warnings.simplefilter("ignore")  # Of rare labels.
    tables[arguments.table](arguments.data, arguments.cache)
