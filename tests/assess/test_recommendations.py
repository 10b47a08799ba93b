"""Whatever `evaluate` may recommend, for any shape and average, the library does."""

import numpy as np
import pytest
from scipy import sparse

import fbeta
from fbeta._tune.methods import METHODS
from tests.networks import network


def problems():
    rng = np.random.default_rng(0)
    proba = rng.dirichlet([2, 1, 0.6], 48)
    matrix = rng.random(proba.shape) < proba
    classes = (rng.random((48, 1)) > proba.cumsum(axis=1)).sum(axis=1)
    maps, pixels = network(6, 3, (5, 5))
    yield "vector", matrix[:, 1], proba[:, 1], {}
    yield "keys", matrix[:, 0], proba[:, 0], {"by": np.arange(48) // 4}
    for average in ("macro", "weighted", "micro", "samples"):
        yield f"labels {average}", matrix, proba, {"average": average}
    yield "sparse", matrix, sparse.csr_array(proba * (proba > 0.1)), {"average": "samples"}
    yield "logits", matrix, np.log(proba / (1 - proba)), {"average": "samples", "logits": True}
    yield "limits", matrix, proba, {"average": "samples", "min_items": 1, "max_items": 2}
    yield "macro limits", matrix, proba, {"average": "macro", "max_items": 1}
    yield "floors", matrix, proba, {"average": "macro", "min_recall": 0.5}
    for average in ("macro", "weighted", "micro"):
        for ignored in (None, 0):
            keywords = {"average": average, "ignore_class": ignored}
            yield f"classes {average} {ignored}", classes, proba, keywords
    yield "keyed classes", classes, proba, {"class_axis": 1, "by": np.arange(48) // 8}
    yield "masks", maps == 1, pixels[:, 1], {"axis": (1, 2), "ignore_empty": True}
    yield "all pixels", maps, pixels, {"class_axis": 1}
    void = np.where(rng.random(maps.shape) < 0.1, 255, maps)
    images = {"axis": (-2, -1), "class_axis": 1, "ignore_index": 255}
    yield "label maps", void, pixels, images
    yield "label maps nan", void, pixels, images | {"zero_division": np.nan}


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("problem", list(problems()), ids=lambda problem: problem[0])
def test_every_approach_can_be_followed(problem, monkeypatch, recommend):
    _, truth, scores, keywords = problem
    keywords = {"zero_division": 1} | keywords
    for approach in fbeta.evaluate(truth, scores, cv=2, **keywords).held_out:
        recommend(approach)
        # The other approaches would only take time.
        alone = [METHODS[approach]]
        monkeypatch.setattr("fbeta._assess.evaluate._rivals", lambda *_, alone=alone: alone)
        follow(fbeta.evaluate(truth, scores, cv=2, **keywords), truth, scores, keywords)


def follow(found, truth, scores, keywords):
    """Make the call that the evaluation names, and apply its rule."""
    if found.tune_keywords:
        tuned = fbeta.tune(truth, scores, **keywords | found.tune_keywords)
        assert tuned == found.rule
    if found.recommended.startswith("decide"):
        has_classes = np.ndim(truth) < scores.ndim
        calibrated = scores
        if found.recommended == "decide_calibrated" and scores.ndim <= 2:
            of_scores = {"class_axis": 1} if has_classes else {}
            of_scores["logits"] = keywords.get("logits", False)
            calibrated = fbeta.calibrate(truth, scores, **of_scores).predict(scores)
            keywords = keywords | {"logits": False}
        of_decide = {k: v for k, v in keywords.items() if k not in ("ignore_index", "ignore_empty")}
        if has_classes:
            of_decide["class_axis"] = 1
        assert fbeta.decide(calibrated, **of_decide).selected.shape == scores.shape
    else:
        assert found.rule is not None
    if found.rule is not None:
        rule = fbeta.load(found.rule.to_dict())
        assert rule.predict(scores, by=keywords.get("by")).shape == truth.shape
