"""One of each thing that a user may pickle, and what they get out of it.

To keep a release's pickles: ``PYTHONPATH=<its checkout>/src python -m tests.released.stored NAME``.
"""

import dataclasses
import hashlib
import json
import pickle
import sys
from pathlib import Path

import numpy as np
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC

import fbeta

HERE = Path(__file__).parent


def _draw(*shape):
    random = np.random.RandomState(len(shape))  # Its stream is frozen, unlike a Generator's.
    proba = random.beta(0.6, 1.8, shape).round(3)
    return random.rand(*shape) < proba**1.3, proba


def _draw_classes(*shape):
    random = np.random.RandomState(7)
    proba = random.dirichlet([3, 1, 0.5], shape)
    return (random.rand(*shape, 1) > proba.cumsum(axis=-1)).sum(axis=-1), proba


def features():
    random = np.random.RandomState(3)
    X = random.normal(size=(120, 4))
    return X, X[:, :3] + 0.6 * random.normal(size=(120, 3))


def things_of_format_1():
    y, p = _draw(120)
    Y, P = _draw(60, 4)
    c, C = _draw_classes(90)
    X, signal = features()
    binary, classes, labels = signal[:, 0] > 0.7, signal.argmax(axis=1), signal > 0.7
    bags, logistic = list(X.reshape(40, 3, 4)), LogisticRegression()
    tally = fbeta.Tally()
    tally.update(np.tile(Y, (100, 1)), np.tile(P, (100, 1)))
    tally.update(Y, P)
    return {
        "rule": fbeta.tune(y, p, beta=2),
        "rule of labels": fbeta.tune(Y, P, average="macro"),
        "rule of classes": fbeta.tune(c, C, average="macro"),
        "calibration": fbeta.calibrate(y, p, method="platt"),
        "calibration of labels": fbeta.calibrate(Y, P, method="isotonic"),
        "curve": fbeta.curve(y[:9], p[:9]),
        "tally": tally,
        "decision": fbeta.decide(p[:9]),
        "joint decision": fbeta.decide_joint(Y, zero_division=1),
        "interval": fbeta.interval(y, p > 0.3),
        "comparison": fbeta.compare(y, p > 0.3, p > 0.5),
        "evaluation": fbeta.evaluate(y, p),
        "descent": fbeta.optimize.cccp(np.square, abs, np.sign, 3.0),
        "classifier": fbeta.FBetaClassifier(logistic, min_recall=0.8).fit(X, binary),
        "classifier of margins": fbeta.FBetaClassifier(LinearSVC()).fit(X, labels),
        "classifier of classes": fbeta.FBetaClassifier(logistic, method="expected").fit(X, classes),
        "classifier of labels": fbeta.FBetaClassifier(logistic, method="expected").fit(X, labels),
        "svc": fbeta.FBetaSVC().fit(X, binary),
        "svc of classes": fbeta.FBetaSVC().fit(X, classes),
        "logistic": fbeta.FBetaLogisticRegression().fit(X, labels),
        "latent": fbeta.LatentFBetaSVC().fit(bags, binary.reshape(40, 3).any(axis=1)),
    }


def things():
    """Those of format 1, and each that came later."""
    y, p = _draw(120)
    Y, P = _draw(60, 4)
    c, C = _draw_classes(90)
    X, signal = features()
    binary, rows = signal[:, 0] > 0.7, {"average": "samples", "zero_division": 1}
    bags, kernel = list(X.reshape(40, 3, 4)), {"kernel": "rbf", "n_components": 10}
    pooled = fbeta.LatentFBetaSVC(**kernel, pooling="mean", standardize=True)
    return things_of_format_1() | {
        "certified rule": fbeta.tune(y, p, min_recall=0.5, confidence=0.9),
        "limited rule": fbeta.tune(Y, P, **rows, min_items=1, max_items=2),
        "stacked rule": fbeta.tune(Y, P, average="macro", method="stacked"),
        "set rule": fbeta.tune(Y, P, **rows, method="expected"),
        "stacked calibration": fbeta.calibrate(Y, P, method="stacked"),
        "calibration of classes": fbeta.calibrate(c, C, class_axis=1),
        "kernel svc": fbeta.FBetaSVC(**kernel).fit(X, binary),
        "pooled latent": pooled.fit(bags, binary.reshape(40, 3).any(axis=1)),
    }


def use(name, thing):
    """What a user gets out of a stored thing."""
    X, _ = features()
    if isinstance(thing, fbeta.Rule | fbeta.Calibration):
        proba = _draw_classes(90)[1] if name.endswith("classes") else _draw(60, 4)[1]
        return describe([thing, thing.predict(proba)])
    if isinstance(thing, fbeta.Tally):
        return describe((thing + thing).tune(average="macro"))
    if isinstance(thing, fbeta.LatentFBetaSVC):
        return describe(thing.witnesses(list(X.reshape(40, 3, 4))))
    if isinstance(thing, fbeta.FBetaClassifier):
        predicted = thing.predict(X)
        return describe([predicted, thing.held_out_score_, thing.score(X, np.roll(predicted, 1))])
    return describe(thing.predict(X) if hasattr(thing, "predict") else thing)


def describe(value):
    """A result as JSON values. A long array becomes a digest, or a few sums if it has floats."""
    if dataclasses.is_dataclass(value):
        names = [field.name for field in dataclasses.fields(value)]
        return {name: describe(getattr(value, name)) for name in names if name[0] != "_"}
    if isinstance(value, dict):
        return {key: describe(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [describe(each) for each in value]
    if not hasattr(value, "shape"):
        return value
    array = value.toarray() if sparse.issparse(value) else np.asarray(value)
    if array.size <= 4:
        return array.tolist()
    if array.dtype.kind == "f":
        finite = array[np.isfinite(array)].astype(float)
        return [list(array.shape), finite.sum(), finite @ np.linspace(0, 1, len(finite))]
    return hashlib.sha256(repr(array.tolist()).encode()).hexdigest()[:16]


def record(folder):
    """Pickle each thing, and write what it answers on a line of its own."""
    (HERE / folder).mkdir()
    lines = []
    for name, thing in things().items():
        (HERE / folder / f"{name.replace(' ', '_')}.pickle").write_bytes(pickle.dumps(thing))
        lines.append(f"{json.dumps(name)}: {json.dumps(use(name, thing))}")
    (HERE / f"{folder}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    record(sys.argv[1])
