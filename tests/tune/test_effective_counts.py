"""Floors where rows are weighted or err together."""

import numpy as np
import pytest
from scipy import sparse
from scipy.stats import norm

import fbeta
from fbeta._tune.cuts.certificates import RankedItems, effective_evidence


def effective_count(parts, wholes, imagined):
    """The hits and the trials of a ratio over units, with one more unit that has no part."""
    parts, wholes = np.append(parts, 0), np.append(wholes, imagined)
    share = parts.sum() / wholes.sum()
    variance = np.sum((parts - share * wholes) ** 2) / wholes.sum() ** 2
    draws = share * (1 - share) / variance if variance else 0
    return share * draws, max(draws - 1, 0)


def typical(sizes):
    return sizes @ sizes / sizes.sum() if sizes.any() else 0


@pytest.mark.parametrize("seed", range(5))
def test_the_running_sums_are_those_of_each_cut(seed):
    rng = np.random.default_rng(seed)
    is_positive, units = rng.random(40) < 0.5, rng.integers(8, size=40)
    missed = rng.integers(2, size=8).astype(float)
    sample = RankedItems(-np.arange(40.0), is_positive, np.ones(40), units, np.ones(40))
    evidence = effective_evidence(sample, missed)
    positives = np.bincount(units, is_positive, 8) + missed
    for size in range(1, 41):
        selected = np.bincount(units[:size], minlength=8)
        hits = np.bincount(units[:size], is_positive[:size], 8)
        precision = effective_count(hits, selected, typical(selected))
        recall = effective_count(hits, positives, typical(positives))
        assert [each[size] for each in evidence.precision] == pytest.approx(precision)
        assert [each[size] for each in evidence.recall] == pytest.approx(recall)


FLOORS = [{"min_precision": 0.7}, {"min_recall": 0.8}, {"max_rate": 0.2}]


def draw(rng, rows):
    y = rng.random(rows) < 0.3
    return y, 2.5 * y + rng.normal(size=rows)


@pytest.mark.parametrize("floor", FLOORS)
def test_equal_weights_and_groups_of_one_give_the_exact_certificate(rng, floor):
    y, scores = draw(rng, 500)
    exact = fbeta.tune(y, scores, **floor)
    for keywords in {"sample_weight": np.full(500, 7.5)}, {"groups": np.arange(500)}:
        rule = fbeta.tune(y, scores, **floor, **keywords)
        assert rule.threshold == exact.threshold
        assert rule.certificate == exact.certificate | {"exact": False}


@pytest.mark.parametrize("floor", FLOORS)
def test_copies_within_a_group_are_no_further_evidence(rng, floor):
    y, scores = draw(rng, 300)
    copies = np.arange(300).repeat(6)
    grouped = fbeta.tune(y[copies], scores[copies], groups=copies, **floor)
    assert grouped.threshold == fbeta.tune(y, scores, **floor).threshold
    pooled = fbeta.tune(
        y[copies].reshape(-1, 6), scores[copies].reshape(-1, 6), average="micro", **floor
    )
    assert pooled.threshold == grouped.threshold


@pytest.mark.parametrize("average", ["micro", "samples", "macro"])
@pytest.mark.parametrize("floor", [{"min_precision": 0.7}, {"min_recall": 0.6}, {"max_rate": 0.2}])
def test_absent_entries_are_the_evidence_that_zeros_are(rng, average, floor):
    keywords = {"average": average, "zero_division": 0, "metric": "precision", **floor}
    if "min_recall" not in floor:
        keywords["metric"] = "recall"
    for _ in range(5):
        y = rng.random((400, 4)) < 0.3
        scores = np.maximum(3 * y - 1 + rng.normal(size=y.shape) + rng.normal(size=(400, 1)), 0)
        rows = {"sample_weight": rng.choice([1, 1, 2], 400), "groups": rng.integers(200, size=400)}
        dense = fbeta.tune(y, scores, **keywords, **rows)
        stored = fbeta.tune(y, sparse.csr_array(scores), **keywords, **rows)
        assert np.array_equal(stored.predict(scores), dense.predict(scores))


def downsampled(rng):
    """Positives are 30% of the population, and a quarter of its negatives is kept."""
    y, scores = draw(rng, 1500)
    kept = y | (rng.random(1500) < 0.25)
    return y[kept], scores[kept], {"sample_weight": np.where(y[kept], 1, 4)}


def clustered(rng):
    """Half of the noise is shared by each row of ten."""
    y = rng.random((100, 10)) < 0.3
    noise = (rng.normal(size=y.shape) + rng.normal(size=(100, 1))) / 2**0.5
    return y, 2.5 * y + noise, {"average": "micro"}


@pytest.mark.parametrize("design", [downsampled, clustered])
def test_floors_hold_on_the_population(rng, design):
    def thresholds(**goal):
        samples = (design(rng) for _ in range(150))
        return np.array([fbeta.tune(y, s, **given, **goal).threshold for y, s, given in samples])

    cuts = thresholds(metric="recall", min_precision=0.7)
    hits = 0.3 * norm.sf(cuts - 2.5)
    assert np.mean(hits / (hits + 0.7 * norm.sf(cuts)) < 0.7) <= 0.12
    assert np.mean(norm.sf(thresholds(metric="precision", min_recall=0.8) - 2.5) < 0.8) <= 0.12


def test_a_floor_weighs_the_rows_where_some_items_are_void():
    y = np.array([[1, 0, 255], [1, 1, 1], [1, 1, 1]])
    scores = np.array([[0.9, 0.8, 0.1], [0.9, 0.7, 0.7], [0.9, 0.7, 0.7]])
    keywords = {"average": "samples", "sample_weight": [2, 1, 1], "ignore_index": 255}
    rule = fbeta.tune(y, scores, min_precision=0.85, confidence=None, **keywords)
    assert rule.predict(scores).tolist() == [[1, 0, 0]] * 3
    assert (rule.precision, rule.recall) == (1, 0.5)
