"""LatentFBetaSVC on multiple-instance data, beside an instance-level baseline.

python benchmarks/train_bags.py --data FOLDER
"""

import argparse
import warnings

import numpy as np
from harness import load_dataset, publish
from scipy import sparse
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold, RepeatedStratifiedKFold
from sklearn.preprocessing import StandardScaler

import fbeta

# Andrews, Tsochantaridis and Hofmann (2002), as quoted by Krummenacher et al. (2013).
MI_SVM_ACCURACY = {"musk1": 0.779, "musk2": 0.843, "elephant": 0.814, "fox": 0.578, "tiger": 0.840}
MULTI_LABEL = ("gids_subset", "riedel_nyt_subset", "miml_birds")


def scaled_bags(data, train):
    """All the bags, scaled by the instances of the training bags."""
    X = data["X"].astype(float)
    scaler = TfidfTransformer() if sparse.issparse(X) else StandardScaler()
    X = scaler.fit(X[np.isin(data["bag"], train)]).transform(X)
    return [X[data["bag"] == bag] for bag in range(data["bag"].max() + 1)]


def stacked(bags):
    stack = sparse.vstack if sparse.issparse(bags[0]) else np.vstack
    return stack(bags), np.array([bag.shape[0] for bag in bags])


def instance_scores(bags, Y, new, C):
    """Logistic regression with each bag's labels on all its instances; a bag scores as its best."""
    (X, sizes), (new_X, new_sizes) = stacked(bags), stacked(new)
    scores = np.full((new_X.shape[0], Y.shape[1]), -100.0)
    for label in np.flatnonzero(Y.any(axis=0)):
        model = LogisticRegression(C=C, max_iter=1000).fit(X, np.repeat(Y[:, label], sizes))
        scores[:, label] = model.decision_function(new_X)
    return np.maximum.reduceat(scores, np.cumsum(new_sizes) - new_sizes)


def baseline(bags, Y, new, C):
    """The instance-level model with a threshold tuned out of fold, as ours has."""
    held_out = np.empty(Y.shape)
    for train, test in KFold(5, shuffle=True, random_state=0).split(Y):
        held_out[test] = instance_scores(take(bags, train), Y[train], take(bags, test), C)
    return fbeta.tune(Y, held_out, average="micro").predict(instance_scores(bags, Y, new, C))


def take(bags, indices):
    return [bags[index] for index in indices]


def one_label(folder, name, C):
    data = load_dataset(folder, name)
    y, results = data["y"] == 1, []
    for train, test in RepeatedStratifiedKFold(n_splits=10, n_repeats=2, random_state=0).split(
        y, y
    ):
        bags = scaled_bags(data, train)
        known, new = take(bags, train), take(bags, test)
        ours = fbeta.LatentFBetaSVC(C=C).fit(known, y[train]).predict(new)
        theirs = baseline(known, y[train, None], new, C)[:, 0]
        results.append(np.column_stack([y[test], ours, theirs]))
    truth, *guesses = np.concatenate(results).T
    f1 = [fbeta.score(truth, guess) for guess in guesses]
    accuracy = [np.mean(truth == guess) for guess in guesses]
    return [name, f"{C:g}", *(f"{x:.3f}" for x in (*f1, *accuracy, MI_SVM_ACCURACY[name]))]


def many_labels(folder, name):
    data = load_dataset(folder, name)
    Y, results = data["Y"] == 1, []
    splits = KFold(3, shuffle=True, random_state=0).split(Y)
    if "is_train" in data:
        splits = [(np.flatnonzero(data["is_train"]), np.flatnonzero(data["is_train"] == 0))]
    for train, test in splits:
        bags = scaled_bags(data, train)
        known, new = take(bags, train), take(bags, test)
        ours = fbeta.LatentFBetaSVC(average="micro").fit(known, Y[train]).predict(new)
        results.append([Y[test], ours, baseline(known, Y[train], new, 1.0)])
    truth, *guesses = np.concatenate(results, axis=1)
    scores = [fbeta.score(truth, guess, average="micro") for guess in guesses]
    return [name, *Y.shape, *(f"{score:.3f}" for score in scores)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True, metavar="FOLDER")
    parser.add_argument("--only", choices=["single", "multi"])
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    if arguments.only != "multi":
        header = ["Data", "C", "F1", "baseline F1", "Accuracy", "baseline", "MI-SVM, published"]
        rows = [one_label(arguments.data, name, C) for C in (1, 0.1) for name in MI_SVM_ACCURACY]
        publish("train.md", "bags", header, rows)
    if arguments.only != "single":
        rows = [many_labels(arguments.data, name) for name in MULTI_LABEL]
        publish("train.md", "relations", ["Data", "Bags", "Labels", "Micro-F1", "baseline"], rows)


if __name__ == "__main__":
    main()
