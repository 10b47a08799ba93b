"""`tune` and `curve` against exhaustive search, down every path."""

from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import fbeta
from tests.tune import twins

pytestmark = pytest.mark.filterwarnings(
    "ignore:y_true has no positives", "ignore:the scores are all"
)

scores = st.sampled_from([0.0, -0.0, 0.1, 0.2, 0.5, 1.0, -3.0]) | st.floats(
    allow_nan=False, allow_infinity=False
)
items = st.lists(
    st.tuples(st.booleans(), scores, st.sampled_from([1, 1, 0, 2, 0.25]), st.integers(0, 3)),
    max_size=14,
)
measures = st.builds(
    lambda measure, empty: {**measure, "zero_division": empty},
    st.sampled_from([{}, {"beta": 2.0}, {"beta": 0.001}, {"beta": 1000.0}, {"metric": "jaccard"}]),
    st.sampled_from([0, 1, 0.5]),
)
shares = st.sampled_from([0.0, 0.2, 0.5, 0.7, 1.0])
constraints = st.just({}) | st.fixed_dictionaries(
    {}, optional={"min_precision": shares, "min_recall": shares, "max_rate": shares}
)
tune = partial(fbeta.tune, confidence=None, lower_is_positive=False)


def columns(rows):
    y, s, w, keys = np.array(rows, float).reshape(-1, 4).T
    return y.astype(bool), s, w, keys.astype(int)


def check(best, values, call):
    if best is None:
        with pytest.raises(ValueError, match=r"cannot be met.*highest attainable"):
            call()
        return
    rule, (threshold, score, precision, recall) = call(), best
    assert np.array_equal(values >= rule.threshold, values >= threshold)
    found = rule.tuning_score, rule.precision, rule.recall
    assert found == pytest.approx((score, precision or 0, recall or 0), abs=1e-13)


@given(
    rows=items,
    options=measures,
    limits=constraints,
    weighted=st.booleans(),
    missed=st.integers(0, 2),
)
def test_one_set(path, rows, options, limits, weighted, missed):
    y, s, w, _ = columns(rows)
    weights = w if weighted else None
    best = twins.best_cut(y, s, weights=weights, missed=[missed], **limits, **options)
    given = {"sample_weight": weights, "missed_positives": missed, **limits, **options}
    check(best, s[w > 0] if weighted else s, lambda: tune(y, s, **given))


@given(
    rows=items.filter(len),
    options=measures,
    limits=constraints,
    weighted=st.booleans(),
    data=st.data(),
)
def test_one_threshold_for_many_sets(path, rows, options, limits, weighted, data):
    y, s, w, keys = columns(rows)
    weights, missed = w if weighted else None, [data.draw(st.integers(0, 1)) for _ in set(keys)]
    best = twins.best_cut(y, s, keys=keys, weights=weights, missed=missed, **limits, **options)
    given = {"by": keys, "sample_weight": weights, "missed_positives": missed, **limits, **options}
    check(best, s[w > 0] if weighted else s, lambda: tune(y, s, **given))


@given(rows=items, options=measures, keyed=st.booleans())
def test_curve(rows, options, keyed):
    y, s, w, keys = columns(rows)
    keys = keys if keyed else None
    found = fbeta.curve(y, s, by=keys, sample_weight=w, lower_is_positive=False, **options)
    slow = [[x or 0 for x in cut[:4]] for cut in twins.every_cut(y, s, keys, w, **options)]
    fast = np.column_stack([found.thresholds, found.score, found.precision, found.recall])
    np.testing.assert_allclose(fast, np.array(slow, float), atol=1e-13, rtol=0)


@given(seed=st.integers(0, 10**6), options=measures, limits=constraints, weighted=st.booleans())
def test_sparse_matrices(path, seed, options, limits, weighted):
    rng = np.random.default_rng(seed)
    y, stored = rng.random((5, 3)) < 0.5, rng.random((5, 3)) < 0.7
    s, w = rng.integers(-2, 6, (5, 3)) / 5, rng.integers(1, 4, 5) if weighted else np.ones(5, int)
    matrix = sparse.coo_array((s[stored], stored.nonzero()), shape=s.shape)
    given = {"sample_weight": w if weighted else None, **limits, **options}
    truth = sparse.csr_array(y) if seed % 2 else y
    y, s, stored = (np.repeat(array, w, axis=0) for array in (y, s, stored))

    for average, keys in ("micro", None), ("samples", np.arange(y.size) // 3):
        best = twins.best_cut(
            y.ravel(), s.ravel(), keys=keys, stored=stored.ravel(), **limits, **options
        )
        check(best, s[stored], lambda a=average: tune(truth, matrix, average=a, **given))

    cuts = [
        twins.best_cut(y[:, j], s[:, j], stored=stored[:, j], **limits, **options) for j in range(3)
    ]
    if None in cuts:
        check(None, s, lambda: tune(truth, matrix, average="macro", **given))
    else:
        rule = tune(truth, matrix, average="macro", **given)
        assert np.array_equal((s >= rule.threshold)[stored], (s >= [c[0] for c in cuts])[stored])
        assert rule.tuning_score == pytest.approx(float(sum(c[1] for c in cuts) / 3), abs=1e-13)


RESCALINGS = {
    "as they are": lambda p: p,
    "float32": lambda p: p.astype(np.float32),
    "float16": lambda p: p.astype(np.float16),
    "two decimals": lambda p: p.round(2),
    "logits": lambda p: np.log(p) - np.log1p(-p) + 1.2,
    "outliers": lambda p: np.append([1e308, -1e308], p[2:]),
    "tiny": lambda p: p**10 * 1e-100,
    "nearly constant": lambda p: 0.3 + 1e-13 * p,
    "integers": lambda p: (p * 1000).astype(np.int16),
    "uninformative": lambda p: np.arange(len(p)) / 7,
    "mostly zero": lambda p: p * (p > 0.9),
}


@pytest.mark.compiled
@pytest.mark.parametrize("rescaling", RESCALINGS)
@pytest.mark.parametrize(("beta", "weighted"), [(1, False), (0.001, False), (5, True)])
def test_long_sets(rescaling, beta, weighted, rng):
    p = rng.beta(0.3, 2.7, 150_000)
    y, s = rng.random(len(p)) < p, RESCALINGS[rescaling](p)
    weights = rng.choice([0.1, 0.7], len(p)) if weighted else None
    threshold, score = twins.best_by_sorting(y, s, weights, beta)
    rule = tune(y, s, beta=beta, sample_weight=weights)
    assert rule.tuning_score == pytest.approx(score, abs=1e-14)
    assert np.array_equal(s >= rule.threshold, s >= threshold)
    assert np.array_equal(rule.predict(s), s >= threshold)
