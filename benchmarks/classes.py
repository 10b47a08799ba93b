"""Exclusive classes: held-out gains over argmax, and how near `decide` comes to enumeration."""

import argparse
import itertools
import warnings

import numpy as np
from harness import load_dataset, publish
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from summaries import mean_and_worst

import fbeta

DATASETS = "page_blocks", "wine_quality_white", "glass"
MODELS = {"unweighted": None, "class-weighted": "balanced"}
SPLITS = 20
SMALL_INPUTS = 200
AVERAGES = {"macro": "Macro", "micro": "Micro", "weighted": "Weighted"}


def model_outputs(data, class_weight):
    """For each split: labels and out-of-fold probabilities to tune on, and the same of new rows."""
    model = make_pipeline(
        StandardScaler(), LogisticRegression(class_weight=class_weight, max_iter=500)
    )
    for seed in range(SPLITS):
        X, new_X, y, new_y = train_test_split(
            data["X"], data["y"], test_size=0.4, stratify=data["y"], random_state=seed
        )
        held_out = cross_val_predict(model, X, y, cv=3, method="predict_proba")
        yield y, held_out, new_y, model.fit(X, y).predict_proba(new_X)


def scores_of_split(average, y, held_out, new_y, p):
    keywords = {"average": average, "zero_division": 0, "classes": np.unique(y)}
    if average == "micro":
        keywords["ignore_class"] = np.bincount(y).argmax()
    calibrated = fbeta.calibrate(y, held_out, class_axis=1).predict(p)
    predictions = [
        np.unique(y)[p.argmax(axis=1)],
        fbeta.tune(y, held_out, **keywords).predict(p),
        fbeta.tune(y, held_out, method="plugin", **keywords).predict(p),
        fbeta.decide(p, class_axis=1, **keywords).labels,
        fbeta.decide(calibrated, class_axis=1, **keywords).labels,
    ]
    return [100 * fbeta.score(new_y, each, **keywords) for each in predictions]


def largest_error(scores):
    """From scores by data set, split and rival: the largest standard error of a gain."""
    gains = scores[..., 1:] - scores[..., :1]
    return gains.std(axis=1, ddof=1).max() / SPLITS**0.5


def held_out(folder):
    rows = []
    for model, class_weight in MODELS.items():
        outputs = [list(model_outputs(load_dataset(folder, n), class_weight)) for n in DATASETS]
        for average, title in AVERAGES.items():
            scores = np.array(
                [[scores_of_split(average, *split) for split in splits] for splits in outputs]
            )
            cells = mean_and_worst(scores.mean(axis=1))
            rows.append([model, title, *cells, f"{largest_error(scores):.1f}"])
    rivals = ["`tune`", '`tune`, `"plugin"`', "`decide`", "`decide`, calibrated"]
    publish("classes.md", "classes", ["Model", "F1", "Argmax", *rivals, "Error"], rows)


def enumerated(p, counted, average, jaccard):
    """The expected score of every prediction for these few items, by summing over every truth."""
    every = np.array(list(itertools.product(range(p.shape[1]), repeat=len(p))))
    chances = p[np.arange(len(p)), every].prod(axis=1)
    marks = (every[:, None, :] == np.array(counted)[:, None]).astype(float)
    hits = np.einsum("tci,pci->tpc", marks, marks)
    true = marks.sum(axis=2)[:, None]
    sizes = true + marks.sum(axis=2)
    if average == "micro":
        hits, sizes = hits.sum(axis=2, keepdims=True), sizes.sum(axis=2, keepdims=True)
    scores = hits / np.maximum(sizes - hits, 1) if jaccard else 2 * hits / np.maximum(sizes, 1)
    shares = true / len(p) if average == "weighted" else 1 / scores.shape[2]
    return every, chances @ (scores * shares).sum(axis=2)


def nearness(_):
    rows = []
    for average, metric in [*itertools.product(AVERAGES, ["fbeta"]), ("micro", "jaccard")]:
        ignored = 0 if average == "micro" else None
        counted = [c for c in range(3) if c != ignored]
        rng = np.random.default_rng(0)
        gaps = []
        for _ in range(SMALL_INPUTS):
            p = rng.dirichlet([2, 1, 0.5], 5)
            every, expected = enumerated(p, counted, average, metric == "jaccard")
            keywords = {"average": average, "metric": metric, "ignore_class": ignored}
            labels = fbeta.decide(p, class_axis=1, zero_division=0, **keywords).labels
            gaps.append(expected.max() - expected[(every == labels).all(axis=1)].item())
        gaps = 100 * np.array(gaps)
        name = f"{AVERAGES[average]}, {'F1' if metric == 'fbeta' else 'Jaccard'}"
        rows.append([name, f"{np.mean(gaps < 1e-9):.0%}", f"{gaps.max():.2f}"])
    header = ["Average", "Finds the best", "Largest shortfall"]
    publish("classes.md", "nearness", header, rows)


if __name__ == "__main__":
    parts = {"held-out": held_out, "nearness": nearness}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--data", required=True, help="a folder of data sets: see docs/measurements/data.md"
    )
    parser.add_argument("--only", choices=parts)
    arguments = parser.parse_args()
    warnings.filterwarnings("ignore", "The least populated class")
    for part in [arguments.only] if arguments.only else parts:
        parts[part](arguments.data)
