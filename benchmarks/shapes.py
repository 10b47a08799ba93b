"""Held-out gains on real data: tags for each row, exclusive classes and masks."""

import argparse
import warnings

import numpy as np
from harness import load_dataset, publish
from scipy import ndimage
from scipy.special import xlogy
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold, cross_val_predict, train_test_split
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
        rows.append([name, *(f"{100 * score:.2f}" for score in scores), published])
    header = [
        "Data",
        "Cut at 0.5",
        "`tune`",
        "`decide`, `zero_division=1`",
        "`decide`, `min_items=1`",
        "Published",
    ]
    publish("many-labels.md", "rows", header, rows)


def summary(name, scores):
    """The baseline's mean, then each gain over it with its standard error."""
    scores = 100 * np.array(scores)
    gains = (scores[:, 1:] - scores[:, :1]).T
    cells = [f"{gain.mean():+.1f} ± {gain.std(ddof=1) / len(gain) ** 0.5:.1f}" for gain in gains]
    return [name, f"{scores[:, 0].mean():.1f}", *cells]


def classes(folder):
    rows = []
    for name in ("page_blocks", "wine_quality_white", "glass"):
        data = load_dataset(folder, name)
        for weights in (None, "balanced"):
            model = make_pipeline(
                StandardScaler(), LogisticRegression(class_weight=weights, max_iter=500)
            )
            scores = []
            for seed in range(SPLITS):
                split = train_test_split(
                    data["X"], data["y"], test_size=0.4, stratify=data["y"], random_state=seed
                )
                X, new_X, y, new_y = split
                held_out = cross_val_predict(model, X, y, cv=3, method="predict_proba")
                p = model.fit(X, y).predict_proba(new_X)
                predictions = [
                    p.argmax(axis=1),
                    fbeta.tune(y, held_out, average="macro").predict(p),
                    fbeta.decide(p, class_axis=1, zero_division=0).labels,
                ]
                scores.append([fbeta.score(new_y, each, average="macro") for each in predictions])
            rows.append(summary(name + ", class-weighted" * bool(weights), scores))
    publish("classes.md", "classes", ["Data", "Argmax", "`tune`", "`decide`"], rows)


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
        ["Data", "Cut at 0.5", "`tune`", "`decide`"],
        [summary("CrackForest", scores)],
    )


if __name__ == "__main__":
    parts = {"tags": tags, "classes": classes, "masks": masks}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True, help="a folder of data sets: see docs/data.md")
    parser.add_argument("--only", choices=parts)
    arguments = parser.parse_args()
    warnings.filterwarnings("ignore", "The least populated class")
    for part in [arguments.only] if arguments.only else parts:
        parts[part](arguments.data)
