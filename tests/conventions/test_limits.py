"""``min_items`` and ``max_items`` in `tune`, and the top k of `evaluate`."""

import numpy as np
import pytest
from scipy import sparse

import fbeta
from tests.conventions import twins

LIMITS = [(1, None), (0, 2), (1, 3), (2, 2)]


def rows(seed, shape=(25, 5)):
    rng = np.random.default_rng(seed)
    scores = (rng.random(shape) ** 2).round(2)
    return rng.random(shape) < scores, scores


@pytest.mark.parametrize(("least", "most"), LIMITS)
@pytest.mark.parametrize("average", ["samples", "micro"])
@pytest.mark.parametrize("seed", range(3))
def test_the_threshold_is_the_best_within_the_limits(least, most, average, seed):
    truth, scores = rows(seed)

    def selected(threshold):
        return np.array([twins.limited(row, threshold, least, most) for row in scores])

    def at(threshold):
        if average == "micro":
            return twins.overlap(truth, selected(threshold))
        return twins.mean_by_case(
            [[pair] for pair in zip(truth, selected(threshold), strict=True)], 1
        )

    limits = {"min_items": least, "max_items": most}
    rule = fbeta.tune(truth, scores, average=average, zero_division=1, **limits)
    assert rule.tuning_score == pytest.approx(max(map(at, [np.inf, *np.unique(scores)])))
    np.testing.assert_array_equal(rule.predict(scores), selected(rule.threshold))
    np.testing.assert_array_equal(rule.predict(scores[3]), selected(rule.threshold)[3])


@pytest.mark.parametrize("method", ["empirical", "auto", "plugin", "stacked", "expected"])
@pytest.mark.parametrize("average", ["macro", "samples"])
def test_every_method_keeps_the_limits_in_its_saved_rule(method, average):
    if (method, average) == ("expected", "macro"):
        pytest.skip("its sets run across rows")
    truth, scores = rows(0, (80, 6))
    keywords = {"average": average, "zero_division": 1}
    rule = fbeta.tune(truth, scores, method=method, min_items=1, max_items=2, **keywords)
    loaded = fbeta.load(rule.to_dict())
    assert loaded == rule
    assert set(loaded.predict(rows(1, (80, 6))[1]).sum(axis=1)) == {1, 2}
    assert fbeta.score(truth, loaded.predict(scores), **keywords) == pytest.approx(
        rule.tuning_score
    )


def test_keys_and_sparse_rows_are_limited_like_dense_rows():
    truth, scores = rows(2)
    scores += 0.01
    keywords = {"zero_division": 1, "min_items": 1, "max_items": 2}
    dense = fbeta.tune(truth, scores, average="samples", **keywords)
    keys = np.repeat(np.arange(25), 5)
    keyed = fbeta.tune(truth.ravel(), scores.ravel(), by=keys, **keywords)
    stored = fbeta.tune(truth, sparse.csr_array(scores), average="samples", **keywords)
    assert dense.threshold == keyed.threshold == stored.threshold
    expected = dense.predict(scores)
    np.testing.assert_array_equal(keyed.predict(scores.ravel(), by=keys), expected.ravel())
    np.testing.assert_array_equal(stored.predict(sparse.csr_array(scores)).toarray(), expected)
    with pytest.raises(ValueError, match="needs by"):
        keyed.predict(scores.ravel())
    with pytest.raises(ValueError, match="leave out by"):
        dense.predict(scores, by=keys)
    np.testing.assert_array_equal(dense.predict(scores.ravel(), by=keys), expected.ravel())
    by_label = fbeta.tune(truth, scores, average="macro", max_items=2)
    with pytest.raises(ValueError, match="leave out by"):
        by_label.predict(scores.ravel(), by=keys)


def test_floors_hold_within_the_limits():
    truth, scores = rows(3, (200, 5))
    keywords = {"average": "micro", "min_items": 1, "confidence": None}
    free = fbeta.tune(truth, scores, **keywords)
    rule = fbeta.tune(truth, scores, min_precision=free.precision + 0.03, **keywords)
    assert rule.precision >= free.precision + 0.03
    with pytest.raises(ValueError, match=r"min_precision=0\.99 cannot be met within"):
        fbeta.tune(truth, scores, min_precision=0.99, **keywords)
    with pytest.raises(ValueError, match="could break the floors"):
        fbeta.tune(truth, scores, average="macro", min_recall=0.5, max_items=1)


def test_a_vector_has_nothing_to_limit():
    with pytest.raises(ValueError, match="use max_rate"):
        fbeta.tune([0, 1], [0.1, 0.9], max_items=1)


def test_evaluate_finds_a_top_k_where_the_scores_of_queries_have_no_common_scale():
    rng = np.random.default_rng(0)
    truth = np.arange(10) < np.full((60, 1), 3)
    scores = (truth + rng.normal(0, 0.2, truth.shape)) * 0.1 + rng.uniform(0.1, 0.8, (60, 1))
    found = fbeta.evaluate(truth, scores, average="samples")
    assert found.recommended == "top_k"
    assert found.tune_keywords == {"min_items": 3, "max_items": 3}
    assert fbeta.tune(truth, scores, average="samples", **found.tune_keywords) == found.rule


def test_stacking_leaves_rows_empty_where_they_are_left_out_of_the_mean():
    truth, scores = rows(0, (300, 3))
    truth[100:] = False
    scores[100:] *= 0.05
    rule = fbeta.tune(truth, scores, average="samples", method="stacked", zero_division=np.nan)
    assert rule.predict(scores[100:]).any(axis=1).mean() < 0.05


@pytest.mark.parametrize("average", ["micro", "macro"])
@pytest.mark.parametrize("method", ["auto", "plugin"])
def test_a_calibrated_cut_knows_of_the_limits(rng, method, average):
    """Rows differ so much in level that, without the limit, the best cut is far higher."""
    truth = np.eye(10, dtype=int)[rng.integers(10, size=1500)]
    scores = 2 * truth + rng.normal(size=truth.shape) + 2 * rng.normal(size=(1500, 1))
    keywords = {"average": average, "max_items": 1, "logits": True}
    best = fbeta.tune(truth, scores, **keywords).tuning_score
    assert fbeta.tune(truth, scores, method=method, **keywords).tuning_score > best - 0.02
