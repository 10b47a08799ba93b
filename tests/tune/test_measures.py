"""Every measure's threshold against exhaustive search, and its score against scikit-learn."""

import math

import dask.array as da
import numpy as np
import pytest
from matplotlib.figure import Figure
from sklearn import metrics

import fbeta

pytestmark = pytest.mark.filterwarnings(
    "ignore:the scores point the wrong way", "ignore:y_true has no positives"
)


def share(part, whole):
    return part / whole if whole else 0.0


def correlation(tp, fp, fn, tn):
    return share(tp * tn - fp * fn, math.sqrt((tp + fp) * (tp + fn) * (tn + fp) * (tn + fn)))


def cost(tp, fp, fn, tn):
    return -fp - 3 * fn


def wavy(tp, fp, fn, tn):
    return np.sin(tp) + np.cos(2 * fp) - 0.01 * tn


MEASURES = {
    "fbeta": lambda tp, fp, fn, tn: share(2 * tp, 2 * tp + fp + fn),
    "jaccard": lambda tp, fp, fn, tn: share(tp, tp + fp + fn),
    "precision": lambda tp, fp, fn, tn: share(tp, tp + fp),
    "recall": lambda tp, fp, fn, tn: share(tp, tp + fn),
    "mcc": correlation,
    "balanced_accuracy": lambda tp, fp, fn, tn: (tp / (tp + fn) + tn / (tn + fp)) / 2,
    cost: cost,
    wavy: wavy,
}
FLOORS = (
    {},
    {"min_precision": 0.55},
    {"min_recall": 0.7},
    {"max_rate": 0.3},
    {"min_precision": 0.45, "min_recall": 0.3, "max_rate": 0.6},
)


def counts(y, selected, weights):
    masks = y & selected, ~y & selected, y & ~selected, ~y & ~selected
    return [weights[mask].sum() for mask in masks]


def best_by_trying(y, scores, weights, measure, min_precision=0, min_recall=0, max_rate=1):
    """The best allowed selection that selects least, and its score; or None."""
    best = None
    for threshold in [np.inf, *np.unique(scores)[::-1]]:
        selected = scores >= threshold
        tp, fp, fn, tn = counts(y, selected, weights)
        is_allowed = (
            share(tp, tp + fp) >= min_precision
            and tp / (tp + fn) >= min_recall
            and (tp + fp) / weights.sum() <= max_rate
        )
        value = measure(tp, fp, fn, tn)
        if is_allowed and (best is None or value > best[1] + 1e-11):
            best = selected, value
    return best


def draw(rng, rows=90):
    scores = rng.random(rows).round(rng.choice([1, 2, 6]))
    y = rng.random(rows) < scores
    weights = rng.choice([0.25, 1, 2], rows) if rng.random() < 0.5 else np.ones(rows)
    return y, scores, weights


def check(rng, metric, floors, wrap):
    y, scores, weights = draw(rng)
    best = best_by_trying(y, scores, weights, MEASURES[metric], **floors)
    keywords = {"metric": metric, "zero_division": 0, "confidence": None, **floors}
    if (weights != 1).any():
        keywords["sample_weight"] = wrap(weights)
    if best is None:
        with pytest.raises(ValueError, match="cannot be met"):
            fbeta.tune(wrap(y), wrap(scores), **keywords)
        return
    rule = fbeta.tune(wrap(y), wrap(scores), **keywords)
    assert np.array_equal(scores >= rule.threshold, best[0])
    assert rule.tuning_score == pytest.approx(best[1], abs=1e-12)


@pytest.mark.parametrize("metric", MEASURES)
def test_arrays(rng, path, metric):
    for floors in 4 * FLOORS:
        check(rng, metric, floors, np.asarray)


@pytest.mark.parametrize("metric", MEASURES)
def test_dask(rng, metric):
    for floors in FLOORS:
        check(rng, metric, floors, lambda values: da.from_array(values, chunks=40))


@pytest.mark.parametrize("metric", MEASURES)
def test_rows_that_share_a_threshold(rng, metric):
    scores = rng.random((12, 8)).round(2)
    y = rng.random(scores.shape) < scores
    y[:, :2] = True, False

    def mean(selected):
        rows = zip(y, selected, strict=True)
        return np.mean([MEASURES[metric](*counts(*row, np.ones(8))) for row in rows])

    rule = fbeta.tune(y, scores, metric=metric, average="samples", zero_division=0)
    best = max(mean(scores >= threshold) for threshold in [np.inf, *np.unique(scores)])
    assert [rule.tuning_score, mean(scores >= rule.threshold)] == pytest.approx([best, best])


@pytest.mark.parametrize(
    ("metric", "theirs"),
    [
        ("precision", metrics.precision_score),
        ("recall", metrics.recall_score),
        ("mcc", metrics.matthews_corrcoef),
        ("balanced_accuracy", metrics.balanced_accuracy_score),
    ],
)
def test_scores_agree_with_scikit_learn(rng, metric, theirs):
    for _ in range(5):
        y, scores, weights = draw(rng)
        found = fbeta.score(y, scores > 0.4, metric=metric, sample_weight=weights)
        assert found == pytest.approx(theirs(y, scores > 0.4, sample_weight=weights))


def test_a_rule_for_a_function_loads_without_it(rng, tmp_path):
    y, scores, _ = draw(rng)
    rule = fbeta.tune(y, scores, metric=lambda tp, fp, fn, tn: -fp - 3 * fn)
    rule.save(tmp_path / "rule.json")
    assert fbeta.load(tmp_path / "rule.json") == rule
    assert rule.metric == "custom"


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"metric": "mcc", "beta": 2}, "takes no beta"),
        ({"metric": lambda tp, fp, fn, tn: 1.0}, "a score for each entry"),
        ({"metric": lambda tp, fp, fn, tn: (tp + 1) / fp}, "must be finite"),
        ({"metric": "mcc", "method": "plugin"}, "not MCC"),
    ],
)
def test_refusals(rng, keywords, message):
    with pytest.raises(ValueError, match=message):
        fbeta.tune(*draw(rng)[:2], **keywords)


def test_decide_keeps_to_overlap():
    with pytest.raises(ValueError, match="not MCC"):
        fbeta.decide([0.2, 0.9], metric="mcc")


@pytest.mark.parametrize("metric", ["mcc", cost])
def test_the_plot_shows_the_whole_curve(rng, metric):
    y, scores, _ = draw(rng)
    curve = fbeta.curve(y, np.where(scores > 0.9, -scores, scores), metric=metric)
    figure = Figure()
    curve.plot(figure.add_subplot())
    bottom, top = figure.axes[-1].get_ylim()
    assert bottom < curve.score[1:].min() < 0
    assert top > curve.score[1:].max()


def test_a_cut_that_wins_by_nan_gets_a_warning_whose_remedy_works(rng):
    def error_rates(tp, fp, fn, tn):
        return -fp / (tp + fp) - fn / (tp + fn)

    y, scores, _ = draw(rng)
    with pytest.warns(UserWarning, match="NaN at the best cut"):
        fbeta.tune(y, scores, metric=error_rates)
    rule = fbeta.tune(y, scores, metric=lambda *counts: np.nan_to_num(error_rates(*counts), nan=-2))
    assert rule.recall > 0.5
