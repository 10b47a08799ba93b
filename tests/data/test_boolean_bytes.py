"""NumPy takes any byte but 0 for True. The array of a Pillow image of mode "1" has 255."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

import fbeta
from tests.tune import twins


def as_pillow_does(mask):
    return (mask * np.uint8(255)).view(bool)


def tallied(y, p):
    tally = fbeta.Tally()
    for _ in range(2):
        tally.update(y, p)
    return tally.tune(average="macro")


# Each takes the truth, a selection and the probabilities, all matrices.
CALLS = {
    "tune": lambda y, s, p: fbeta.tune(y.ravel(), p.ravel()),
    "tune by label": lambda y, s, p: fbeta.tune(y, p, average="macro"),
    "tune for rows": lambda y, s, p: fbeta.tune(y, p, average="samples", zero_division=0),
    "tune with a floor": lambda y, s, p: fbeta.tune(y, p, average="micro", min_recall=0.9),
    "tune with weights": lambda y, s, p: fbeta.tune(y[:, 0], p[:, 0], sample_weight=s[:, 1]),
    "tune for False": lambda y, s, p: fbeta.tune(y.ravel(), -p.ravel(), pos_label=False),
    "tune for True": lambda y, s, p: fbeta.tune(y.ravel(), p.ravel(), pos_label=True),
    "tune on booleans": lambda y, s, p: fbeta.tune(y.ravel(), s.ravel()),
    "tally": lambda y, s, p: tallied(y, p),
    "curve": lambda y, s, p: fbeta.curve(y.ravel(), p.ravel()).score,
    "score": lambda y, s, p: fbeta.score(y, s, average="macro"),
    "score of classes": lambda y, s, p: fbeta.score(y[:, 0], s[:, 0], average="macro"),
    "score of groups": lambda y, s, p: fbeta.score(y[:, 0], s[:, 0], by=s[:, 1]),
    "interval": lambda y, s, p: fbeta.interval(y.ravel(), s.ravel()),
    "compare": lambda y, s, p: fbeta.compare(y[:, 0], s[:, 0], s[:, 1]),
    "expected score": lambda y, s, p: fbeta.expected_score(p, s, average="macro"),
    "calibrate": lambda y, s, p: fbeta.calibrate(y[:, 0], p[:, 0]).predict(p[:, 1]),
    "evaluate": lambda y, s, p: fbeta.evaluate(y[:, 0], p[:, 0], cv=2).held_out,
}


@pytest.mark.parametrize("call", CALLS)
def test_the_byte_makes_no_difference(call, path, rng):
    p = rng.random((5000 if call == "tally" else 300, 30 if call == "tally" else 3)) ** 2
    y = rng.random(p.shape) < p
    selected = p > 0.4
    found = CALLS[call](as_pillow_does(y), as_pillow_does(selected), p)
    np.testing.assert_equal(found, CALLS[call](y, selected, p))


@pytest.mark.compiled
def test_a_long_mask_gets_its_best_cut(rng):
    p = rng.random(1_100_003) ** 3
    y = rng.random(len(p)) < p
    lowest_selected, value = twins.best_by_sorting(y, p, beta=1)
    rule = fbeta.tune(as_pillow_does(y), p)
    assert rule.tuning_score == pytest.approx(value, abs=1e-14)
    assert np.array_equal(rule.predict(p), p >= lowest_selected)


@pytest.mark.parametrize(
    "model",
    [fbeta.FBetaLogisticRegression(), fbeta.FBetaClassifier(LogisticRegression(), random_state=0)],
)
def test_estimators_learn_the_same(model, rng):
    X = rng.random((600, 3)) ** 2
    y = rng.random(600) < X[:, 0]
    expected = model.fit(X, y).decision_function(X)
    assert np.array_equal(model.fit(X, as_pillow_does(y)).decision_function(X), expected)
