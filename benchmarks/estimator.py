"""FBetaClassifier against scikit-learn's TunedThresholdClassifierCV."""

import argparse
import warnings
from pathlib import Path

import numpy as np
from harness import fastest, load_dataset, publish
from joblib import Memory
from many_labels import CACHE, constants, left_out_constants
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_selection import r_regression
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, make_scorer
from sklearn.model_selection import (
    KFold,
    StratifiedKFold,
    TunedThresholdClassifierCV,
    train_test_split,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from fbeta import FBetaClassifier

MULTILABEL = "yeast", "scene", "emotions", "medical", "enron", "reuters_modapte"
BINARY = "mammography", "oil_spill", "satimage", "abalone19"
FOLDS = {"one shuffled `KFold`": KFold(5, shuffle=True, random_state=0), "`cv=5`": 5}
LINEAR = LogisticRegression(solver="liblinear")
MODELS = {
    "plain": make_pipeline(StandardScaler(), LINEAR),
    "class-weighted": make_pipeline(
        StandardScaler(), clone(LINEAR).set_params(class_weight="balanced")
    ),
    "forest": RandomForestClassifier(50, random_state=0),
}
SPLITS = 10
SHUFFLED = StratifiedKFold(5, shuffle=True, random_state=0)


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


def ours(model, cv, X, y, new):
    """The predictions of "auto" and of "expected", whose `rule_` is that of "auto"."""
    fitted = FBetaClassifier(model, method="expected", cv=cv).fit(X, y)
    proba = fitted.predict_proba(new)
    return fitted.rule_.predict(proba if y.ndim == 2 else proba[:, 1]), fitted.predict(new)


def with_mean(labels, figures):
    """Rows of the peer's figure and ours, then their means and our lead."""
    mean = np.mean(figures, axis=0)
    rows = [
        [*label, *(f"{f:.1f}" for f in row)] for label, row in zip(labels, figures, strict=True)
    ]
    leads = [f"**{f:.2f}** ({f - mean[0]:+.2f})" for f in mean[1:]]
    return [*rows, ["**mean**", "", f"**{mean[0]:.2f}**", *leads]]


def multilabel(folder, cache):
    Remembered.memory = Memory(cache, verbose=0)
    model = Remembered(solver="liblinear")
    chosen = left_out_constants(folder, cache)
    rows = []
    for folds, cv in FOLDS.items():
        figures = []
        for name in MULTILABEL:
            data = load_dataset(folder, name)
            train = data["is_train"].astype(bool) ^ (name == "medical")  # Its larger part.
            Y = data["Y"][:, data["Y"][train].any(axis=0) & data["Y"][~train].any(axis=0)]
            X, new = data["X"][train], data["X"][~train]
            theirs = np.column_stack([peer(model, cv, X, y, new) for y in Y[train].T])
            stacked = FBetaClassifier(model, method="stacked", cv=cv)
            predictions = [theirs, *ours(model, cv, X, Y[train], new)]
            for setting in {}, chosen[name]:
                with constants(setting):
                    predictions.append(stacked.fit(X, Y[train]).predict(new))
            figures.append([100 * f1_score(Y[~train], p, average="macro") for p in predictions])
        rows += with_mean([(name, folds) for name in MULTILABEL], figures)
    header = ["Data", "Folds", "Peer", "auto", "expected", "stacked", "stacked, left out"]
    publish("estimator.md", "multilabel", header, rows)


def binary_problem(folder, name):
    data = load_dataset(folder, name)
    return data["X"], data["y"] == np.bincount(data["y"]).argmin()


def binary(folder):
    labels, figures = [(name, kind) for name in BINARY for kind in MODELS], []
    for name, kind in labels:
        X, y = binary_problem(folder, name)
        scores = []
        for seed in range(SPLITS):
            train, new, known, unknown = train_test_split(
                X, y, test_size=0.3, stratify=y, random_state=seed
            )
            model, rows = MODELS[kind], (train, known, new)
            predictions = peer(model, SHUFFLED, *rows), *ours(model, 5, *rows)
            scores.append([100 * f1_score(unknown, p) for p in predictions])
        figures.append(np.mean(scores, axis=0))
    header = ["Data", "Model", "Peer", "auto", "expected"]
    publish("estimator.md", "binary", header, with_mean(labels, figures))


def folds(folder):
    """The score that the wrapper reports and the true one, when its rows are sorted or copied."""
    rows = []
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
            cells = []
            for cv in StratifiedKFold(5), 5:
                model = FBetaClassifier(MODELS["forest"], cv=cv).fit(train[order], known[order])
                cells += [model.held_out_score_, model.score(new, unknown)]
            rows.append([name, kind, *(f"{100 * cell:.1f}" for cell in cells)])
    header = ["Data", "Rows", "`StratifiedKFold(5)` reports", "scores", "`cv=5` reports", "scores"]
    publish("estimator.md", "folds", header, rows)


def speed(folder):
    rows = []
    for name in BINARY:
        X, y = binary_problem(folder, name)
        cells = []
        for model in MODELS.values():
            rivals = FBetaClassifier(model), TunedThresholdClassifierCV(model, scoring="f1")
            fits = [lambda rival=rival, X=X, y=y: rival.fit(X, y) for rival in rivals]
            mine, theirs = fastest(*fits, repeats=1)
            cells.append(f"{mine / theirs:.2f} ({mine:.2f} s)")
        rows.append([name, *cells])
    publish("estimator.md", "speed", ["Data", *MODELS], rows)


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
