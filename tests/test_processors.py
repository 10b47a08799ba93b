"""Results do not depend on the instruction set, by which NumPy's default sort breaks ties."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest

# Every call gets many equal scores or rows, and prints its answer as a list of numbers.
CALLS = """
import json, numpy as np, fbeta

rng = np.random.default_rng(0)
y = rng.random(1800) < 0.1
first, second = y ^ (rng.random((2, 1800)) < 0.03)
scores = (0.3 * y + 0.7 * rng.random(1800)).round(1)
weights = rng.lognormal(size=1800)
X = (y[:, None] + rng.normal(size=(1800, 3))).round()
Y, S = y.reshape(-1, 6), scores.reshape(-1, 6)
classes = (S + rng.normal(0, 0.2, S.shape)).argmax(axis=1)
proba = (S + 0.1) / (S + 0.1).sum(axis=1, keepdims=True)
tally = fbeta.Tally()
tally.update(y, scores, sample_weight=weights)
comparison = fbeta.compare(y, first, second)
answers = {
    "compare": [comparison.low, comparison.high, comparison.p_value],
    "tune": [fbeta.tune(y, scores, sample_weight=weights).threshold],
    "calibrate": fbeta.calibrate(y, scores, sample_weight=weights).predict(scores[:20]).tolist(),
    "rows": fbeta.tune(Y, S, average="samples", zero_division=1).predict(S).sum(axis=0).tolist(),
    "labels": fbeta.tune(Y, S, average="macro", method="auto").threshold.tolist(),
    "classes": fbeta.tune(classes, proba, average="micro", ignore_class=0).offset.tolist(),
    "tally": [tally.tune().threshold],
    "decide": np.flatnonzero(fbeta.decide(S, average="samples", max_items=2).selected).tolist(),
    "evaluate": [each.low for each in fbeta.evaluate(y, scores).held_out.values()],
    "train": fbeta.FBetaSVC().fit(X, y).decision_function(X[:20]).tolist(),
}
print(json.dumps(answers))
"""


def answers_without(instruction_sets):
    environment = os.environ | {"NPY_DISABLE_CPU_FEATURES": " ".join(instruction_sets)}
    return json.loads(subprocess.check_output([sys.executable, "-c", CALLS], env=environment))


@pytest.mark.compiled
def test_ties_are_broken_alike_without_the_wider_instructions():
    wider = np.show_config("dicts")["SIMD Extensions"].get("found")
    if not wider:
        pytest.skip("NumPy uses no wider instructions here")
    plain = answers_without(wider)
    for call, answer in answers_without([]).items():
        assert answer == pytest.approx(plain[call], rel=1e-7), call
