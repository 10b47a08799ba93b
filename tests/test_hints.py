"""Each hint in the library's errors and warnings leads to a result when it is followed."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import logit

import fbeta
from fbeta import Tally, calibrate, decide, evaluate, interval, score, tune

Y = np.array([0, 1, 1, 0, 0, 1] * 2)
P = np.array([0.1, 0.8, 0.6, 0.3, 0.7, 0.9] * 2)
TWO = np.c_[1 - P, P]
LABELS = np.c_[1 - Y, Y]
CLASSES = np.array([0, 1, 2] * 4)
THREE = np.eye(3)[CLASSES] * 0.7 + 0.1
LAZY, LAZY_TWO = da.from_array(P, 5), da.from_array(TWO, 5)
KEYS = np.arange(12) // 3
SERIES = pd.Series(P)[::-1]
FRAME = pd.DataFrame(TWO, columns=["a", "b"])
MISSED = pd.Series([0, 1], ["b", "a"])


def tally(y, scores):
    counts = Tally()
    counts.update(y, scores)
    return counts.tune(average="micro")


# The words of a hint, a call that gets it, and that call once the hint is followed.
# fmt: off
HINTS = [
    (r"pass scores\[:, 1\]", lambda: tune(Y, TWO), lambda: tune(Y, TWO[:, 1])),
    (r"pass scores\[:, 0\]",
     lambda: tune(Y, TWO, pos_label=0), lambda: tune(Y, TWO[:, 0], pos_label=0)),
    (r"pass scores\[:, 0\]",
     lambda: tune(np.where(Y, "ok", "bad"), TWO, pos_label="bad"),
     lambda: tune(np.where(Y, "ok", "bad"), TWO[:, 0], pos_label="bad")),
    ("average='samples'", lambda: decide(TWO), lambda: decide(TWO, average="samples")),
    ("the positive one's column", lambda: decide(TWO), lambda: decide(TWO[:, 1])),
    (r"set is: axis .* or average='micro' \(the whole\)$",
     lambda: decide(TWO[None]), lambda: decide(TWO[None], average="micro")),
    ("use axis", lambda: decide(TWO[None], average="macro"), lambda: decide(TWO[None], axis=1)),
    ("leave it out for one set", lambda: tune(CLASSES, P, average="macro"), lambda: tune(Y, P)),
    ("pass only one of them", lambda: decide(P, axis=0, by=KEYS), lambda: decide(P, by=KEYS)),
    ("a vector of them, with average='macro' and any scores in a column each",
     lambda: tune(CLASSES, P), lambda: tune(CLASSES, THREE, average="macro")),
    ("a vector of them, with average='macro'",
     lambda: score(CLASSES.reshape(6, 2), LABELS[:6], average="macro"),
     lambda: score(CLASSES, LABELS[:6].ravel(), average="macro")),
    ("compare it with the positive label", lambda: tune(CLASSES, P), lambda: tune(CLASSES > 0, P)),
    ("with pos_label", lambda: tune(Y + 1, P), lambda: tune(Y + 1, P, pos_label=2)),
    ("compare it with the positive label", lambda: score(Y, Y + 1), lambda: score(Y, Y + 1 == 2)),
    ("pass y_true == 0", lambda: score(Y, P < 0.5, pos_label=0), lambda: score(Y == 0, P < 0.5)),
    ("pass logits=True", lambda: decide(logit(P)), lambda: decide(logit(P), logits=True)),
    ("shift or rank the scores", lambda: tune(Y, Y + 2**60), lambda: tune(Y, Y)),
    ("one flat array and by=",
     lambda: decide([[0.9], [0.8, 0.1]]), lambda: decide([0.9, 0.8, 0.1], by=[0, 1, 1])),
    (r"scores.loc\[y_true.index\]",
     lambda: tune(pd.Series(Y), SERIES), lambda: tune(pd.Series(Y), SERIES.loc[range(12)])),
    ("pass an array to match by position",
     lambda: tune(FRAME.set_axis(["a", "c"], axis=1) > 0.5, FRAME, average="macro"),
     lambda: tune(TWO > 0.5, FRAME, average="macro")),
    ("reindex it",
     lambda: tune(LABELS, FRAME, average="macro", missed_positives=MISSED),
     lambda: tune(LABELS, FRAME, average="macro", missed_positives=MISSED.reindex(["a", "b"]))),
    (r"pass proba.toarray\(\)",
     lambda: decide(sparse.csr_array(THREE), class_axis=1), lambda: decide(THREE, class_axis=1)),
    ("use average or axis",
     lambda: decide(sparse.csr_array(TWO), by=LABELS),
     lambda: decide(sparse.csr_array(TWO), axis=1)),
    (r"pass proba.compute\(\)",
     lambda: fbeta.expected_curve(LAZY), lambda: fbeta.expected_curve(LAZY.compute())),
    (r"call .compute\(\)", lambda: decide(LAZY, by=KEYS), lambda: decide(LAZY.compute(), by=KEYS)),
    (r"call .compute\(\)", lambda: calibrate(Y, LAZY), lambda: calibrate(Y, LAZY.compute())),
    (r"call .compute\(\)", lambda: evaluate(Y, LAZY), lambda: evaluate(Y, LAZY.compute())),
    (r"use astype\(float\)",
     lambda: decide(LAZY.astype(object)), lambda: decide(LAZY.astype(object).astype(float))),
    ("use average='micro'",
     lambda: tune(LABELS, LAZY_TWO, axis=0), lambda: tune(LABELS, LAZY_TWO, average="micro")),
    ("leave it out", lambda: decide(LAZY, threads=2), lambda: decide(LAZY)),
    ("tune itself takes the others", lambda: tally(Y, LAZY), lambda: tune(Y, LAZY)),
    ("flatten it", lambda: tally(LABELS[None], TWO[None]), lambda: tally(LABELS, TWO)),
    ("flatten it and y_true",
     lambda: calibrate(LABELS[None], TWO[None]), lambda: calibrate(LABELS.ravel(), TWO.ravel())),
    ("rescale the scores",
     lambda: calibrate(Y, P * 1e200, logits=True), lambda: calibrate(Y, P * 9, logits=True)),
    ("calibrate raw scores first",
     lambda: fbeta.adjust_prior(9 * P, 0.5, 0.1),
     lambda: fbeta.adjust_prior(calibrate(Y, 9 * P, logits=True).predict(9 * P), 0.5, 0.1)),
    ("pass class_axis too",
     lambda: decide(THREE, ignore_class=0), lambda: decide(THREE, ignore_class=0, class_axis=1)),
    ("name them all, in order, with classes",
     lambda: tune(CLASSES[:2], THREE[:2], class_axis=1),
     lambda: tune(CLASSES[:2], THREE[:2], class_axis=1, classes=[0, 1, 2])),
    ("list all the labels in classes",
     lambda: score(CLASSES, CLASSES, classes=[0, 1]),
     lambda: score(CLASSES, CLASSES, classes=[0, 1, 2])),
    ("list it in classes",
     lambda: score(Y, Y, ignore_class=2), lambda: score(Y, Y, ignore_class=2, classes=[0, 1, 2])),
    ("highest attainable recall with max_rate=0.2 is 0.333333",
     lambda: tune(Y, P, min_recall=1, max_rate=0.2, confidence=None),
     lambda: tune(Y, P, min_recall=0.333333, max_rate=0.2, confidence=None)),
    ("zero_division=0 or zero_division=1",
     lambda: score([0], [0]), lambda: score([0], [0], zero_division=1)),
    ("want zero_division=1", lambda: decide([0.1]), lambda: decide([0.1], zero_division=1)),
    ("pass zero_division=1",
     lambda: tune(Y, P, by=Y), lambda: tune(Y, P, by=Y, zero_division=1)),
    ("scale sample_weight up",
     lambda: interval(Y, Y, sample_weight=P * 1e-200, missed_positives=1),
     lambda: interval(Y, Y, sample_weight=P, missed_positives=1)),
]
# fmt: on


@pytest.mark.parametrize(("words", "call", "followed"), HINTS, ids=[hint[0] for hint in HINTS])
def test_a_hint_works_when_followed(words, call, followed):
    with pytest.raises((ValueError, TypeError, UserWarning), match=words):
        call()
    assert followed() is not None
