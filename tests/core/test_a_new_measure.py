"""The steps of docs/architecture.md for adding a measure, taken with a throw-away one."""

import json

import dask.array as da
import numpy as np
import pytest
from scipy import sparse
from sklearn.metrics import balanced_accuracy_score

import fbeta
from fbeta._cli import app
from fbeta._core.arithmetic import ratio
from fbeta._core.measure_names import METRICS
from fbeta._core.measures import Objective


class Shortfall(Objective):
    """Balanced accuracy less 1: it needs the true negatives, and is never above zero."""

    metric = "shortfall"
    limits = (-1.0, 0.0)

    def __call__(self, counts):
        return (counts.recall + ratio(counts.tn, counts.negatives)) / 2 - 1


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    monkeypatch.setitem(METRICS, "shortfall", f"{__name__}:Shortfall")


@pytest.fixture
def labelled(rng):
    p = rng.random((60, 3)).round(1)
    return rng.random(p.shape) < 0.2 + 0.6 * p, p


def shortfall(y, selected, weights=None):
    return balanced_accuracy_score(y, selected, sample_weight=weights) - 1


def best(y, p, weights=None):
    return max(shortfall(y, p >= cut, weights) for cut in [*np.unique(p), np.inf])


@pytest.mark.parametrize("store", [np.asarray, lambda p: da.from_array(p, 25)])
def test_tune_finds_its_best_threshold(labelled, path, store):
    y, p = labelled
    weights = np.arange(60) % 3
    rule = fbeta.tune(y, store(p), metric="shortfall", average="macro", sample_weight=weights)
    each = [best(*pair, weights) for pair in zip(y.T, p.T, strict=True)]
    assert rule.tuning_score == pytest.approx(np.mean(each))
    found = fbeta.set_scores(
        y, rule.predict(p), metric="shortfall", average="macro", sample_weight=weights
    )
    assert found == pytest.approx(each)


def test_a_shared_threshold_counts_absent_entries_as_negatives(labelled, path):
    y, p = labelled
    rule = fbeta.tune(y, sparse.csr_array(p), metric="shortfall", axis=0)
    means = [
        np.mean([shortfall(*pair) for pair in zip(y.T, cut <= p.T, strict=True)])
        for cut in np.unique(p[p > 0])
    ]
    assert rule.tuning_score == pytest.approx(max(means))


def test_curves_tallies_files_and_commands_know_it(labelled, tmp_path, capsys):
    y, p = (each[:, 0] for each in labelled)
    tally = fbeta.Tally()
    tally.update(y, p)
    rule = fbeta.tune(y, p, metric="shortfall")
    assert tally.tune(metric="shortfall") == rule
    assert fbeta.curve(y, p, metric="shortfall").score.max() == pytest.approx(best(y, p))
    assert "tuning shortfall=-0." in repr(rule)

    np.savez(tmp_path / "rows.npz", label=y, score=p)
    saved = tmp_path / "rule.json"
    with pytest.raises(SystemExit, match="0"):
        app(["tune", str(tmp_path / "rows.npz"), "--metric", "shortfall", "-o", str(saved)])
    assert "Tuning shortfall" in capsys.readouterr().out
    assert fbeta.load(saved).threshold == rule.threshold
    assert json.loads(saved.read_text())["metric"] == "shortfall"


def test_methods_for_overlap_alone_refuse_it(labelled):
    y, p = (each[:, 0] for each in labelled)
    with pytest.raises(ValueError, match="takes F-beta or Jaccard, not shortfall"):
        fbeta.decide(p, metric="shortfall")
    with pytest.raises(ValueError, match="takes F-beta or Jaccard, not shortfall"):
        fbeta.tune(y, p, metric="shortfall", method="plugin")
