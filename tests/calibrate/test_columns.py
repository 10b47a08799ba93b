"""Columns are fitted all at once, and long ones in bins. Neither may show in the result."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, special

import fbeta
from fbeta._calibrate import sample


@pytest.mark.parametrize("method", ["platt", "isotonic"])
def test_a_column_that_leaves_the_pool_gets_the_curve_that_it_would_alone(rng, method):
    scores = rng.normal(size=(600, 5)).round(2)
    y = rng.random(scores.shape) < np.where(scores > 0, 0.9, [0, 0.1, 0, 0.1, 0])
    scores = (scores + 3) * 10.0 ** np.arange(5)
    fitted = fbeta.calibrate(y, scores, method=method, logits=True)
    leavers = np.flatnonzero([line["link"] for line in fitted.to_dict()["lines"]])
    assert len(leavers) >= 4
    for column in leavers:
        own = scores[:, column]
        alone = fbeta.calibrate(y[:, column], own, method=method, logits=True)
        assert_allclose(fitted.predict(scores)[:, column], alone.predict(own), atol=1e-6)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_bins_cost_no_accuracy(rng, monkeypatch, form):
    scores = rng.normal(size=(1500, 150))
    proba = special.expit(scores * rng.uniform(1, 3, 150) - rng.uniform(0, 5, 150))
    y = rng.random(proba.shape) < proba
    scores[:, :3] *= [1e-3, 1e3, 1]
    scores[0, 2] = -1e9
    scores[:, 3:6] *= rng.random((1500, 3)) < [0, 0.001, 0.1]
    stored = scores != 0

    def error():
        found = fbeta.calibrate(y, form(scores), logits=True).predict(scores)
        return np.abs(found - proba).mean(where=stored)

    binned = error()
    monkeypatch.setattr(sample, "_ITEMS_A_BIN", np.inf)
    assert binned == pytest.approx(error(), rel=0.05)
    assert binned != error()


@pytest.mark.parametrize(
    "form",
    [
        special.expit,
        lambda z: special.expit(6 * z),
        lambda z: special.expit(z + 25),
        lambda z: special.expit(z).astype(np.float32).round(2),
        lambda z: np.where(z > 6, 1, 0.5 + 1e-9 * z),
    ],
)
@pytest.mark.parametrize("weighted", [False, True])
def test_bins_of_probabilities_give_the_line_that_the_items_do(rng, monkeypatch, form, weighted):
    log_odds = rng.normal(-1, 2, 30_000)
    y = rng.random(30_000) < special.expit(log_odds)
    proba = form(log_odds)
    weights = rng.integers(0, 3, 30_000) if weighted else None

    def calibrated():
        return fbeta.calibrate(y, proba, method="platt", sample_weight=weights).predict(proba)

    binned = calibrated()
    monkeypatch.setattr(sample, "_ITEMS_A_BIN", np.inf)
    assert_allclose(binned, calibrated(), atol=1e-5)


def test_bins_part_probabilities_that_differ_only_in_their_last_digits(rng):
    proba = rng.beta(0.5, 3, 30_000)
    y = rng.random(30_000) < proba
    squeezed = 0.5 + 1e-13 * proba
    found = fbeta.calibrate(y, squeezed).predict(squeezed)
    assert np.abs(found - proba).mean() < 0.015
