import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import sparse

from fbeta import compare, score, set_scores
from tests.assess import twins
from tests.cases import NAMES, binary_cases, labelled


def noisy(rng, y, rate):
    return y ^ (rng.random(y.shape) < rate)


@pytest.mark.parametrize("name", NAMES)
def test_it_agrees_with_the_paired_bootstrap(rng, name):
    y, proba, keywords = binary_cases(rng, 400)[name]
    keywords["zero_division"] = 0
    a, b, weights = proba > 0.3, proba > 0.5, keywords.pop("sample_weight", np.ones(400))

    def statistic(at):
        scores = (score(y[at], p[at], **keywords, sample_weight=weights[at]) for p in (a, b))
        return np.subtract(*scores)

    expected = twins.bootstrap_limits(statistic, np.arange(400), rng, draws=200)
    found = compare(y, a, b, **keywords, sample_weight=weights)
    assert found.difference == pytest.approx(expected.mean())
    assert (found.low, found.high) == pytest.approx(expected, abs=0.12 * np.ptp(expected))


def test_over_sets_it_is_the_permutation_test(rng):
    y, _ = labelled(rng, (12, 30))
    a, b = noisy(rng, y, 0.15), noisy(rng, y, 0.2)
    gaps = np.subtract(*(set_scores(y, p, average="samples") for p in (a, b)))
    found = compare(y, a, b, average="samples")
    assert found.p_value == pytest.approx(twins.permutation_p_value(gaps), abs=0.02)


def test_groups_keep_its_size(rng):
    groups, rejected = np.repeat(np.arange(40), 8), []
    for _ in range(150):
        y = rng.random(40) < 0.4
        arrays = [each[groups] for each in (y, noisy(rng, y, 0.2), noisy(rng, y, 0.2))]
        rejected.append([compare(*arrays, groups=g).p_value < 0.05 for g in (groups, None)])
    grouped, naive = np.mean(rejected, axis=0)
    assert grouped < 0.09
    assert naive > 0.3


@pytest.mark.filterwarnings("ignore:y_true is a matrix of one column")
@given(
    arrays(bool, st.tuples(st.just(3), st.integers(0, 25), st.integers(1, 3)), fill=st.nothing()),
    st.sampled_from(["macro", "micro", "weighted", "samples"]),
    st.sampled_from([0, 1]),
    st.sampled_from([0.5, 0.95]),
)
def test_it_is_coherent(triple, average, zero_division, confidence):
    y, a, b = triple
    keywords = {"average": average, "zero_division": zero_division, "confidence": confidence}
    found, swapped = compare(y, a, b, **keywords), compare(y, b, a, **keywords)
    assert -1 <= found.low <= found.difference <= found.high <= 1
    assert (found.p_value < round(1 - confidence, 2)) == (found.low > 0 or found.high < 0)
    assert (swapped.low, swapped.high) == pytest.approx((-found.high, -found.low), abs=0.05)
    same = compare(y, a, a, **keywords)
    assert same.low < same.difference == 0 < same.high
    assert same.p_value == 1


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_forms_of_one_problem_agree(rng, frame):
    y, proba = labelled(rng, (100, 3))
    arrays = y, proba > 0.3, proba > 0.5
    expected = compare(*arrays, average="macro")
    frames = [
        frame({name: array[:, "abc".index(name)] for name in order})
        for array, order in zip(arrays, ["abc", "cab", "bca"], strict=True)
    ]
    assert compare(*frames, average="macro") == expected
    assert compare(*map(sparse.csr_array, arrays), average="macro") == expected
    assert compare(*arrays, average="macro", random_state=1) != expected


def test_missed_positives_are_false_negatives_of_both(rng):
    y, proba = labelled(rng, (300,))
    a, b = proba > 0.2, proba > 0.5
    found = compare(y, a, b, missed_positives=60)
    padded = compare(*(np.r_[v, [v is y] * 60] for v in (y, a, b)))
    assert (found.low, found.high) == pytest.approx((padded.low, padded.high), abs=0.005)


def test_both_are_scored_on_the_same_classes():
    found = compare([0, 1, 1], [0, 1, 1], [0, 1, 2], average="macro", zero_division=0)
    assert found.difference == pytest.approx(2 / 3 - 5 / 9)


def test_too_few_groups_or_draws_prove_nothing():
    y = np.tile([True, False], 50)
    assert compare(y, y, ~y, groups=np.arange(100) // 25).p_value > 0.1
    assert str(compare(y, y, ~y, confidence=1 - 1e-9)).count("-1.000 to +1.000") == 1


def test_an_error_names_the_prediction():
    with pytest.raises(ValueError, match=r"pred_b has \(3,\)"):
        compare([0, 1], [0, 1], [0, 1, 1])


def test_the_predictions_must_share_an_index_even_if_the_truth_has_none():
    y = pd.Series([1, 1, 0, 0])
    with pytest.raises(ValueError, match="pred_a and pred_b have different pandas indexes"):
        compare(y.to_numpy(), y, y[::-1])


@pytest.mark.parametrize("keywords", [{}, {"missed_positives": 40}, {"metric": "precision"}])
@pytest.mark.parametrize(("positives", "changed"), [(1500, 0.3), (1500, 0.004), (6, 0.01)])
def test_counting_like_rows_gives_what_listing_them_does(
    monkeypatch, rng, positives, changed, keywords
):
    y = np.arange(5000) < positives
    a = noisy(rng, y, 0.2)
    b = noisy(rng, a, changed)
    truth = np.where(rng.random(5000) < 0.1, 255, y)
    listed = compare(truth, a, b, ignore_index=255, **keywords)
    monkeypatch.setattr("fbeta._assess.compare._MOST_LISTED", 0)
    counted = compare(truth, a, b, ignore_index=255, **keywords)
    # Units that are drawn singly come in another order, and so take other random numbers.
    noise = 1e-9 if changed > 0.1 else 0.03
    width = listed.high - listed.low
    assert counted.difference == listed.difference
    assert (counted.low, counted.high) == pytest.approx(
        (listed.low, listed.high), abs=noise * width
    )
    assert counted.p_value == pytest.approx(listed.p_value, abs=noise)
