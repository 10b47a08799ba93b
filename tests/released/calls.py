"""Library calls of the release: each function, on each shape of problem."""

import dataclasses
import hashlib
import warnings
from functools import cache, partial

import dask.array as da
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC

import fbeta

MEASURES = {
    "F1": {"zero_division": 0},
    "F2": {"beta": 2, "zero_division": 1},
    "Jaccard": {"metric": "jaccard", "zero_division": 1},
}


def _draw(*shape):
    random = np.random.RandomState(len(shape))  # Its stream is frozen, unlike a Generator's.
    proba = random.beta(0.6, 1.8, shape).round(3)
    return random.rand(*shape) < proba**1.3, proba


def _draw_classes(*shape):
    random = np.random.RandomState(7)
    proba = random.dirichlet([3, 1, 0.5], shape)
    return (random.rand(*shape, 1) > proba.cumsum(axis=-1)).sum(axis=-1), proba


@cache
def problems():
    """For each: the truth, the probabilities, what a set is, and what else describes the truth."""
    y, p = _draw(120)
    Y, P = _draw(60, 4)
    masks, maps = _draw(12, 5, 6)
    c, C = _draw_classes(90)
    pixels, channels = _draw_classes(10, 4, 5)
    weights, keys = np.arange(120) % 4 / 2, np.arange(120) * 7 % 15
    stored = sparse.csr_array(P * (P > 0.03))
    frames = pd.DataFrame(Y, columns=[*"abcd"]).iloc[:, ::-1], pd.DataFrame(P, columns=[*"abcd"])
    macro, samples, images = {"average": "macro"}, {"average": "samples"}, {"axis": (-2, -1)}
    return {
        "vector": (y, p, {}, {}),
        "long vector": (*_draw(300_000), {}, {}),
        "text labels": (np.where(y, "bad", "ok"), p.astype("f4"), {}, {"pos_label": "bad"}),
        "weights": (y, p, {}, {"sample_weight": weights, "missed_positives": 3}),
        "keys": (y, p, {"by": keys}, {}),
        "keys, weights": (y, p, {"by": keys}, {"sample_weight": weights}),
        "keys, missed": (y, p, {"by": keys}, {"missed_positives": np.arange(15) % 2}),
        "macro": (Y, P, macro, {}),
        "macro, missed": (Y, P, macro, {"missed_positives": [0, 1, 2, 0]}),
        "long columns": (*_draw(9_000, 2), macro, {}),
        "frames": (*frames, macro, {}),
        "micro": (Y, P, {"average": "micro"}, {"sample_weight": weights[:60]}),
        "samples": (Y, P, samples, {}),
        "samples, weights": (Y, P, samples, {"sample_weight": weights[:60]}),
        "columns by axis": (Y, P, {"axis": 0}, {}),
        "masks": (masks * np.uint8(255), maps, images, {}),
        "sparse macro": (sparse.csr_array(Y), stored, macro, {"sample_weight": weights[:60]}),
        "sparse samples": (Y, stored, samples, {}),
        "sparse truth": (sparse.csr_array(Y), P, {"average": "micro"}, {}),
        "lazy vector": (da.from_array(y, 50), da.from_array(p, 50), {}, {}),
        "lazy macro": (Y, da.from_array(P, 25), macro, {"sample_weight": weights[:60]}),
        "lazy samples": (Y, da.from_array(P, 25), samples, {}),
        "classes": (c, C, macro | {"class_axis": 1}, {}),
        "named classes": (
            np.array([*"xyz"])[c],
            C,
            {"class_axis": -1, "classes": [*"xyz"], "ignore_class": "x"},
            {"sample_weight": weights[:90]},
        ),
        "classes by key": (c, C, {"class_axis": 1, "by": keys[:90]}, {}),
        "classes in images": (pixels, np.moveaxis(channels, -1, 1), images | {"class_axis": 1}, {}),
    }


def _calls_on(name, measure):
    truth, proba, sets, rest = problems()[name]
    labelled = measure | sets | rest
    scoring = {key: value for key, value in labelled.items() if key != "class_axis"}
    if "class_axis" in sets:
        scoring.setdefault("classes", [0, 1, 2])
    decision = fbeta.decide(proba, **measure, **sets)
    decided = decision.selected if decision.labels is None else decision.labels
    # The method and the confidence are those that the changelog gives for the released answers.
    tune = partial(fbeta.tune, truth, proba, **labelled, method="empirical")
    tuned = tune().predict(proba)
    groups = np.arange(proba.shape[0]) % 5

    calls = {
        "decide": lambda: decision,
        "predict": lambda: tuned,
        "tune": tune,
        "score": partial(fbeta.score, truth, tuned, **scoring),
        "set_scores": partial(fbeta.set_scores, truth, decided, **scoring),
        "interval": partial(fbeta.interval, truth, tuned, **scoring),
    }
    if "class_axis" not in sets:
        calls["curve"] = partial(fbeta.curve, truth, proba, **labelled)
        calls["limits"] = partial(fbeta.decide, proba, **measure, **sets, min_items=2, max_items=3)
        calls["floors"] = partial(tune, min_recall=0.7, confidence=None)
    if name.startswith("lazy"):
        del calls["interval"]
        return calls
    calls["expected"] = partial(fbeta.expected_score, proba, decided, **measure, **sets)
    calls["plugin"] = partial(tune, method="plugin")
    calls["auto"] = partial(tune, method="auto")
    calls["compare"] = partial(fbeta.compare, truth, tuned, decided, **scoring)
    calls["groups"] = partial(fbeta.interval, truth, tuned, **scoring, groups=groups)
    if measure == MEASURES["F2"]:
        calls["evaluate"] = partial(fbeta.evaluate, truth, proba, **labelled)
    return calls


def features():
    random = np.random.RandomState(3)
    X = random.normal(size=(120, 4))
    return X, X[:, :3] + 0.6 * random.normal(size=(120, 3))


def stored_things():
    """One of each thing that a user may have pickled."""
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


def stored_things_of_format_2():
    """Those, and one of each thing that came with format 2."""
    y, p = _draw(120)
    Y, P = _draw(60, 4)
    c, C = _draw_classes(90)
    X, signal = features()
    binary, rows = signal[:, 0] > 0.7, {"average": "samples", "zero_division": 1}
    bags, kernel = list(X.reshape(40, 3, 4)), {"kernel": "rbf", "n_components": 10}
    pooled = fbeta.LatentFBetaSVC(**kernel, pooling="mean", standardize=True)
    return stored_things() | {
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


def run_calls(name):
    """The result of each call on one problem, and the number of its warnings."""
    results = {}
    for measure_name, measure in MEASURES.items():
        with warnings.catch_warnings(action="ignore"):
            calls = _calls_on(name, measure)
        for call_name, call in calls.items():
            with warnings.catch_warnings(record=True, action="always") as caught:
                result = describe(call())
            results[f"{call_name}, {measure_name}"] = {"result": result, "warnings": len(caught)}
    return results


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
