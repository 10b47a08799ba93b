"""Held-out F1 of the direct learners beside logistic regression and LinearSVC, raw and tuned.

python benchmarks/train_quality.py --data FOLDER
"""

import argparse
import warnings

import numpy as np
from harness import load_dataset, publish
from sklearn.base import clone
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import RepeatedStratifiedKFold, StratifiedKFold, cross_val_predict
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

import fbeta

# Of a set with several labels, the commonest one that is true of under a quarter of the rows.
DATASETS = [
    "mammography",
    "oil_spill",
    "satimage",
    "abalone19",
    "page_blocks",
    "wine_quality_white",
    "yeast",
    "scene",
    "emotions",
    "medical",
    "enron",
    "reuters_modapte",
]
# On mammography, from an independent cutting-plane solver. SVM-perf agrees at beta = 1.
REFERENCE_OPTIMA = {0.5: "296.650", 1: "475.049", 2: "1191.985"}
LEARNERS = ["logistic", "tuned", "LinearSVC", "tuned", "FBetaSVC, raw", "FBetaSVC", "smooth F"]


def binary_problem(folder, name):
    data = load_dataset(folder, name)
    labels = data["Y"] == 1 if "Y" in data else data["y"][:, None] == np.unique(data["y"])
    shares = labels.mean(axis=0)
    return data["X"].astype(float), labels[:, np.where(shares < 0.25, shares, 0).argmax()]


def predictions(X, y, new):
    """Each learner's prediction for `new`, in the order of LEARNERS."""
    for peer in (LogisticRegression(max_iter=1000), LinearSVC(random_state=0)):
        folds = StratifiedKFold(5, shuffle=True, random_state=0)
        held_out = cross_val_predict(peer, X, y, cv=folds, method="decision_function")
        scores = clone(peer).fit(X, y).decision_function(new)
        yield scores >= 0
        yield fbeta.tune(y, held_out).predict(scores)
    svc = fbeta.FBetaSVC().fit(X, y)
    yield svc.decision_function(new) + svc.threshold_ >= 0
    yield svc.predict(new)
    yield fbeta.FBetaLogisticRegression().fit(X, y).predict(new)


def held_out_f1(X, y):
    scores = []
    for train, test in RepeatedStratifiedKFold(n_splits=4, n_repeats=3, random_state=0).split(X, y):
        scaler = StandardScaler() if isinstance(X, np.ndarray) else TfidfTransformer()
        known, new = scaler.fit_transform(X[train]), scaler.transform(X[test])
        scores.append([fbeta.score(y[test], guess) for guess in predictions(known, y[train], new)])
    return np.mean(scores, axis=0)


def optima(folder):
    X, y = binary_problem(folder, "mammography")
    X = StandardScaler().fit_transform(X)
    for beta, reference in REFERENCE_OPTIMA.items():
        model = fbeta.FBetaSVC(beta=beta, tol=1e-6, tune_threshold=False).fit(X, y)
        yield [beta, reference, f"{model.objective_:.3f}", f"{model.duality_gap_:.1g}"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True, metavar="FOLDER")
    folder = parser.parse_args().data
    warnings.simplefilter("ignore")
    publish("train.md", "optima", ["beta", "Reference", "Objective", "Gap"], optima(folder))
    rows, results = [], []
    for name in DATASETS:
        X, y = binary_problem(folder, name)
        results.append(held_out_f1(X, y))
        rows.append([name, f"{y.mean():.1%}", *(f"{score:.3f}" for score in results[-1])])
        print(*rows[-1], flush=True)
    rows.append(["**mean**", "", *(f"**{score:.3f}**" for score in np.mean(results, axis=0))])
    publish("train.md", "quality", ["Data", "Positive", *LEARNERS], rows)


if __name__ == "__main__":
    main()
