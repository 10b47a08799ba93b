"""Held-out gains on real data: tags for each row, and masks from a model of single pixels."""

import argparse

import numpy as np
from harness import gain_cells, load_dataset, publish
from scipy import ndimage
from scipy.special import xlogy
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import fbeta

# F1 for each row with independent labels, from Dembczyński et al., ICML 2013.
PUBLISHED = {"scene": 74.38, "yeast": 65.02, "medical": 81.27, "enron": 56.86}
STRENGTHS = (0.1, 1, 10, 100, 1000)
SPLITS = 20


def fit_predict(X, y, new, C):
    if y.min() == y.max():
        return np.full(new.shape[0], (y.sum() + 0.5) / (len(y) + 1))
    return (
        LogisticRegression(C=C, solver="liblinear", random_state=0)
        .fit(X, y)
        .predict_proba(new)[:, 1]
    )


def label_probabilities(X, y, new):
    """Out-of-fold and new probabilities, at the strength with the best cross-validated log loss."""
    held_out = np.empty((len(STRENGTHS), len(y)))
    for train, test in KFold(5, shuffle=True, random_state=0).split(y):
        held_out[:, test] = [fit_predict(X[train], y[train], X[test], C) for C in STRENGTHS]
    best = np.argmax((xlogy(y, held_out) + xlogy(1 - y, 1 - held_out)).sum(axis=1))
    return held_out[best], fit_predict(X, y, new, STRENGTHS[best])


def tags(folder):
    rows, options = [], {"average": "samples", "zero_division": 1}
    for name, published in PUBLISHED.items():
        data = load_dataset(folder, name)
        X, Y, train = data["X"].astype(float), data["Y"].astype(int), data["is_train"].astype(bool)
        columns = [label_probabilities(X[train], y[train], X[~train]) for y in Y.T]
        held_out, p = map(np.column_stack, zip(*columns, strict=True))
        predictions = [
            p >= 0.5,
            fbeta.tune(Y[train], held_out, **options).predict(p),
            fbeta.decide(p, **options).selected,
            fbeta.decide(p, min_items=1, **options).selected,
        ]
        scores = [fbeta.score(Y[~train], predicted, **options) for predicted in predictions]
        rows.append([name, *(f"{100 * score:.1f}" for score in scores), published])
    header = [
        "Data",
        "Threshold 0.5",
        "`tune`",
        "`decide`, `zero_division=1`",
        "`decide`, `min_items=1`",
        "Published",
    ]
    publish("many-labels.md", "rows", header, rows)


def pixel_features(image):
    """How dark and how ridge-like each pixel is, at a few scales."""
    grey = image.astype(float).reshape(*image.shape[:2], -1).mean(axis=2)
    grey = (grey - ndimage.gaussian_filter(grey, 12)) / grey.std()
    filters = ndimage.gaussian_filter, ndimage.gaussian_laplace, ndimage.gaussian_gradient_magnitude
    return np.stack([apply(grey, sigma) for apply in filters for sigma in (0.7, 1.5, 3)], axis=-1)


def masks(folder):
    data = load_dataset(folder, "crackforest")
    X, truth = np.array([pixel_features(image) for image in data["images"]]), data["masks"] > 0
    scores, options = [], {"axis": (-2, -1), "zero_division": 1}
    for seed in range(SPLITS):
        train, tuning, test = np.split(np.random.default_rng(seed).permutation(len(X)), [15, 25])
        model = make_pipeline(StandardScaler(), LogisticRegression())
        model.fit(X[train].reshape(-1, X.shape[-1])[::7], truth[train].ravel()[::7])
        p = model.predict_proba(X.reshape(-1, X.shape[-1]))[:, 1].reshape(truth.shape)
        predictions = [
            p[test] >= 0.5,
            fbeta.tune(truth[tuning], p[tuning], **options).predict(p[test]),
            fbeta.decide(p[test], **options).selected,
        ]
        scores.append([fbeta.score(truth[test], each, **options) for each in predictions])
    publish(
        "masks.md",
        "masks",
        ["Data", "Threshold 0.5", "`tune`", "`decide`"],
        [["CrackForest", *gain_cells(scores)]],
    )


if __name__ == "__main__":
    parts = {"tags": tags, "masks": masks}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--data", required=True, help="a folder of data sets: see docs/measurements/data.md"
    )
    parser.add_argument("--only", choices=parts)
    arguments = parser.parse_args()
    for part in [arguments.only] if arguments.only else parts:
        parts[part](arguments.data)
