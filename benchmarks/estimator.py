"""FBetaClassifier against scikit-learn's TunedThresholdClassifierCV."""

import argparse
import warnings
from collections import defaultdict
from pathlib import Path

import numpy as np
from harness import fastest, load_dataset, publish
from joblib import Memory
from many_labels import CACHE
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_selection import r_regression
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, make_scorer
from sklearn.model_selection import StratifiedKFold, TunedThresholdClassifierCV, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from summaries import mean_and_worst

from fbeta import FBetaClassifier

MULTILABEL = "yeast", "scene", "emotions", "medical", "enron", "reuters_modapte"
BINARY = "mammography", "oil_spill", "satimage", "abalone19"
LINEAR = LogisticRegression(solver="liblinear")
MODELS = {
    "logistic": make_pipeline(StandardScaler(), LINEAR),
    "class-weighted": make_pipeline(
        StandardScaler(), clone(LINEAR).set_params(class_weight="balanced")
    ),
    "forest": RandomForestClassifier(50, random_state=0),
}
SPLITS = 10
SHUFFLED = StratifiedKFold(5, shuffle=True, random_state=0)
HEADER = ["Data", "scikit-learn", "Plain call", '`"expected"`']


def fitted_attributes(X, y):
    return vars(clone(LINEAR).fit(X, y))


class Remembered(LogisticRegression):
    """`LINEAR`, fitted only once to the same rows: the rivals share many of their fits."""

    memory = Memory()

    def fit(self, X, y):
        vars(self).update(self.memory.cache(fitted_attributes)(X, y.astype(np.uint8)))
        self.classes_ = np.unique(y)
        return self


@make_scorer
def f1(y, predicted):
    """The scoring "f1" without its input checks, which take most of the peer's time."""
    return 2 * np.sum(y * predicted) / max(1, y.sum() + predicted.sum())


def peer(model, cv, X, y, new):
    try:
        return TunedThresholdClassifierCV(model, scoring=f1, cv=cv).fit(X, y).predict(new)
    except ValueError:  # Some fold has no positive to train on.
        return clone(model).fit(X, y).predict(new)


def ours(model, X, y, new):
    """The predictions of "auto" and of "expected", whose `rule_` is that of "auto"."""
    fitted = FBetaClassifier(model, method="expected").fit(X, y)
    proba = fitted.predict_proba(new)
    return fitted.rule_.predict(proba if y.ndim == 2 else proba[:, 1]), fitted.predict(new)


def gains(scores):
    """The peer's score, then our gains over it."""
    return [f"{scores[0]:.1f}", *(f"{score - scores[0]:+z.1f}" for score in scores[1:])]


def multilabel(folder, cache):
    Remembered.memory = Memory(cache, verbose=0)
    model = Remembered(solver="liblinear")
    scores = {}
    for name in MULTILABEL:
        data = load_dataset(folder, name)
        train = data["is_train"].astype(bool) ^ (name == "medical")  # Its larger part.
        Y = data["Y"][:, data["Y"][train].any(axis=0) & data["Y"][~train].any(axis=0)]
        X, new = data["X"][train], data["X"][~train]
        theirs = np.column_stack([peer(model, 5, X, y, new) for y in Y[train].T])
        stacked = FBetaClassifier(model, method="stacked").fit(X, Y[train]).predict(new)
        predictions = [theirs, *ours(model, X, Y[train], new), stacked]
        scores[name] = [100 * f1_score(Y[~train], p, average="macro") for p in predictions]
    scores["**mean**"] = np.mean(list(scores.values()), axis=0)
    rows = [[name, *gains(each)] for name, each in scores.items()]
    publish("estimator.md", "multilabel", [*HEADER, '`"stacked"`'], rows)


def binary_problem(folder, name):
    data = load_dataset(folder, name)
    return data["X"], data["y"] == np.bincount(data["y"]).argmin()


def binary_scores(model, X, y):
    """The mean test F1 of the peer, of "auto" and of "expected"."""
    scores = []
    for seed in range(SPLITS):
        train, new, known, unknown = train_test_split(
            X, y, test_size=0.3, stratify=y, random_state=seed
        )
        predictions = peer(model, SHUFFLED, train, known, new), *ours(model, train, known, new)
        scores.append([100 * f1_score(unknown, p) for p in predictions])
    return np.mean(scores, axis=0)


def binary(folder):
    scores = {}
    for name in BINARY:
        X, y = binary_problem(folder, name)
        scores[name] = [binary_scores(model, X, y) for model in MODELS.values()]
    scores["**all**"] = np.vstack(list(scores.values()))
    rows = [[name, *mean_and_worst(each)] for name, each in scores.items()]
    publish("estimator.md", "binary", HEADER, rows)


def folds(folder):
    """The score that the wrapper reports and the true one, when its rows are sorted or copied."""
    splitters = {"the default": 5, "`StratifiedKFold(5)`": StratifiedKFold(5)}
    scores = defaultdict(list)
    for name in BINARY:
        X, y = binary_problem(folder, name)
        train, new, known, unknown = train_test_split(
            X, y, test_size=0.5, stratify=y, random_state=0
        )
        telling = np.argmax(np.abs(r_regression(train, known)))
        orders = {
            "sorted": np.argsort(train[:, telling], kind="stable"),
            "copied": np.random.default_rng(0).permutation(np.tile(np.arange(len(known)), 3)),
        }
        for kind, order in orders.items():
            for splitter, cv in splitters.items():
                model = FBetaClassifier(MODELS["forest"], cv=cv).fit(train[order], known[order])
                scores[kind, splitter].append([model.held_out_score_, model.score(new, unknown)])
    rows = [
        [*case, *(f"{100 * mean:.1f}" for mean in np.mean(each, axis=0))]
        for case, each in scores.items()
    ]
    publish("estimator.md", "folds", ["Rows", "`cv`", "`held_out_score_`", "Test F1"], rows)


def time_ratio(model, X, y):
    ours = FBetaClassifier(model)
    theirs = TunedThresholdClassifierCV(model, scoring="f1")
    our_time, their_time = fastest(lambda: ours.fit(X, y), lambda: theirs.fit(X, y), repeats=1)
    return our_time / their_time


def speed(folder):
    problems = [binary_problem(folder, name) for name in BINARY]
    rows = []
    for kind, model in MODELS.items():
        ratios = [time_ratio(model, X, y) for X, y in problems]
        rows.append([kind, f"{min(ratios):.2f}", f"{max(ratios):.2f}"])
    publish("estimator.md", "speed", ["Model", "Best", "Worst"], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=["multilabel", "binary", "folds", "speed"])
    parser.add_argument("--data", required=True, metavar="FOLDER")
    parser.add_argument("--cache", type=Path, default=CACHE, metavar="FOLDER")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")  # Both sides warn of rare labels.
    if arguments.table == "multilabel":
        multilabel(arguments.data, arguments.cache)
    else:
        {"binary": binary, "folds": folds, "speed": speed}[arguments.table](arguments.data)
