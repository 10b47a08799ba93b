"""Held-out F1 of the direct learners beside logistic regression, LinearSVC and an RBF SVC.

python benchmarks/train_quality.py --data FOLDER [--cache FOLDER] [kernel] [optima] [quality]
"""

import numpy as np
from harness import load_dataset, publish
from sklearn.base import clone
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import RepeatedStratifiedKFold
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, LinearSVC
from train_shared import Rival, cached, held_out_scores, parse_arguments, timed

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
BINARY = DATASETS[:4]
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
        scores = clone(peer).fit(X, y).decision_function(new)
        yield scores >= 0
        yield fbeta.tune(y, held_out_scores(peer, X, y)).predict(scores)
    svc = fbeta.FBetaSVC().fit(X, y)
    yield svc.decision_function(new) + svc.threshold_ >= 0
    yield svc.predict(new)
    yield fbeta.FBetaLogisticRegression().fit(X, y).predict(new)


def linear_fold(known, y, new, truth):
    return [fbeta.score(truth, guess) for guess in predictions(known, y, new)]


def kernel_fold(known, y, new, truth):
    """The F1 of the recommended call and of a tuned RBF SVC, and then their seconds to fit."""
    fbeta.FBetaSVC(kernel="rbf", n_components=20).fit(known, y)  # Loads the compiled code.
    ours, our_time = timed(fbeta.FBetaSVC(kernel="rbf", C="auto").fit, known, y)
    theirs, their_time = timed(Rival(SVC(), 4.0 ** np.arange(6), known, y).for_f1, 2)
    return [ours.score(new, truth), fbeta.score(truth, theirs(new)), our_time, their_time]


def mean_over_folds(measure, X, y, repeats, cache, key):
    splitter = RepeatedStratifiedKFold(n_splits=4, n_repeats=repeats, random_state=0)
    results = []
    for number, (train, test) in enumerate(splitter.split(X, y)):
        scaler = StandardScaler() if isinstance(X, np.ndarray) else TfidfTransformer()
        known = scaler.fit_transform(X[train])
        new = scaler.transform(X[test])
        results.append(cached(cache, f"{key}-{number}", measure, known, y[train], new, y[test]))
    return np.mean(results, axis=0)


def kernel(arguments):
    scores = []
    for name in BINARY:
        X, y = binary_problem(arguments.data, name)
        repeats = 3 if len(y) < 1000 else 1
        results = mean_over_folds(kernel_fold, X, y, repeats, arguments.cache, f"kernel-{name}")
        scores.append(results[:2])
        times = [f"{seconds:.1f} s" for seconds in results[2:]]
        yield [name, f"{len(y):,}", *(f"{score:.3f}" for score in scores[-1]), *times]
    yield ["**mean**", "", *(f"**{score:.3f}**" for score in np.mean(scores, axis=0)), "", ""]


def quality(arguments):
    scores = []
    for name in DATASETS:
        X, y = binary_problem(arguments.data, name)
        scores.append(mean_over_folds(linear_fold, X, y, 3, arguments.cache, f"quality-{name}"))
        yield [name, f"{y.mean():.1%}", *(f"{score:.3f}" for score in scores[-1])]
    yield ["**mean**", "", *(f"**{score:.3f}**" for score in np.mean(scores, axis=0))]


def optima(arguments):
    X, y = binary_problem(arguments.data, "mammography")
    X = StandardScaler().fit_transform(X)
    for beta, reference in REFERENCE_OPTIMA.items():
        model = fbeta.FBetaSVC(beta=beta, tol=1e-6, tune_threshold=False).fit(X, y)
        yield [beta, reference, f"{model.objective_:.3f}", f"{model.duality_gap_:.1g}"]


TABLES = {
    "kernel": (kernel, ["Data", "Rows", "FBetaSVC", "SVC", "FBetaSVC's fit", "SVC's fit"]),
    "optima": (optima, ["beta", "Reference", "Objective", "Gap"]),
    "quality": (quality, ["Data", "Positive", *LEARNERS]),
}


def main():
    arguments = parse_arguments(__doc__, list(TABLES))
    for name in arguments.tables:
        rows, header = TABLES[name]
        publish("train.md", name, header, rows(arguments))


if __name__ == "__main__":
    main()
