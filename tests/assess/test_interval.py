import itertools
import pickle

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import sparse, stats

from fbeta import interval, score
from fbeta._assess.interval import limits_of_counts
from fbeta._assess.report import practical_sample_size
from fbeta._core.measures import Confusion, FBeta
from tests.assess import twins
from tests.cases import NAMES, binary_cases, classified, labelled


def rows(tp, fp, fn, tn=3):
    return np.repeat([[1, 0, 1, 0], [1, 1, 0, 0]], [tp, fp, fn, tn], axis=1)


def limits(*arguments, **keywords):
    result = interval(*arguments, **{"zero_division": 0} | keywords)
    return result.low, result.high


@pytest.mark.parametrize("counts", [(5, 0, 0), (0, 2, 1), (0, 0, 0), (30, 7, 11)])
@pytest.mark.parametrize("confidence", [0.5, 0.95])
def test_f1_has_a_binomial_interval(counts, confidence):
    expected = twins.f1_limits(counts[0], sum(counts[1:]), confidence)
    assert limits(*rows(*counts), confidence=confidence) == pytest.approx(expected)


@pytest.mark.parametrize("beta", [0.5, 1, 2])
@pytest.mark.parametrize(("prevalence", "f"), list(itertools.product([0.02, 0.1, 0.5], [0.3, 0.9])))
def test_coverage_by_enumeration(prevalence, f, beta):
    counts = np.array([c for c in itertools.product(range(51), repeat=3) if sum(c) <= 50])
    cells = prevalence * np.array([f, 1 - f, 1 - f])
    chance = stats.multinomial.pmf(np.c_[counts, 50 - counts.sum(1)], 50, [*cells, 1 - sum(cells)])
    low, high = limits_of_counts(Confusion(*counts.T * 1.0, negatives=np.inf), FBeta(beta), 0.95)
    assert chance @ ((low <= f) & (f <= high)) >= 0.93


@pytest.mark.parametrize("name", NAMES)
def test_it_agrees_with_the_bootstrap(rng, name):
    y, proba, keywords = binary_cases(rng, 400)[name]
    weights = keywords.pop("sample_weight", None)

    def statistic(at):
        own = None if weights is None else weights[at]
        return score(y[at], proba[at] > 0.3, **keywords, sample_weight=own, zero_division=0)

    expected = twins.bootstrap_limits(statistic, np.arange(400), rng)
    found = limits(y, proba > 0.3, **keywords, sample_weight=weights)
    assert found == pytest.approx(expected, abs=0.1 * np.ptp(expected))


@pytest.mark.parametrize(
    "keywords",
    [{"average": "macro"}, {"average": "micro"}, {"average": "weighted"}, {"ignore_class": 0}],
)
def test_classes_agree_with_the_bootstrap(rng, keywords):
    y, proba = classified(rng, (500,))
    predicted = proba.argmax(axis=1)
    expected = twins.bootstrap_limits(
        lambda at: score(y[at], predicted[at], **keywords), np.arange(500), rng
    )
    assert limits(y, predicted, **keywords) == pytest.approx(expected, abs=0.1 * np.ptp(expected))


@pytest.mark.parametrize("perfect", [False, True])
@pytest.mark.parametrize("name", NAMES)
def test_copies_within_a_group_add_nothing(rng, name, perfect):
    y, proba, keywords = binary_cases(rng, 200)[name]
    keywords.pop("sample_weight", None)
    predicted, copies = y if perfect else proba > 0.3, np.repeat(np.arange(200), 5)
    once = limits(y, predicted, **keywords, groups=np.arange(200))
    grouped = limits(y[copies], predicted[copies], **keywords, groups=copies.astype(str))
    assert grouped == pytest.approx(once, abs=0.06 * np.ptp(once))
    assert np.ptp(limits(y[copies], predicted[copies], **keywords)) < 0.6 * np.ptp(once)


def test_forms_of_one_problem_agree(rng):
    y, proba = labelled(rng, (120, 3))
    predicted, row, column = proba > 0.3, *np.indices(y.shape).reshape(2, -1)
    flat = y.ravel(), predicted.ravel()
    macro, samples = (limits(y, predicted, average=a) for a in ("macro", "samples"))
    frames = [pd.DataFrame(each, columns=list("abc")) for each in (y, predicted)]
    words = [np.where(each, "yes", "no") for each in (y, predicted)]
    for same in (
        limits(*map(sparse.csr_array, (y, predicted)), average="macro"),
        limits(frames[0], frames[1][list("cab")], average="macro"),
        limits(*words, average="macro", pos_label="yes"),
        limits(words[0], predicted, average="macro", pos_label="yes"),
        limits(~y, ~predicted, average="macro", pos_label=False),
        limits(y, predicted, axis=0, sample_weight=np.full(120, 1e-3)),
    ):
        assert same == pytest.approx(macro)
    assert limits(*flat, by=column, groups=row) == pytest.approx(macro)
    assert limits(*flat, by=row) == pytest.approx(samples)
    assert limits(*flat, by=row, groups=row) == pytest.approx(samples)
    assert limits(*flat, sample_weight=np.full(360, 7)) == pytest.approx(limits(*flat))
    assert limits(*map(da.from_array, flat)) == limits(*flat)


@pytest.mark.parametrize("keywords", [{}, {"sample_weight": np.ones(20)}])
def test_missed_positives_are_false_negatives(keywords):
    found = limits(*rows(10, 4, 3), missed_positives=5, beta=2, **keywords)
    assert found == pytest.approx(limits(*rows(10, 4, 8), beta=2))


@pytest.mark.filterwarnings("ignore:y_true is a matrix of one column")
@given(
    arrays(bool, st.tuples(st.just(2), st.integers(0, 6), st.integers(1, 3))),
    st.sampled_from(["macro", "micro", "weighted", "samples"]),
    st.sampled_from([0, 1]),
    st.sampled_from([0.001, 1, 1000]),
)
def test_it_holds_the_score_and_has_width(pair, average, zero_division, beta):
    keywords = {"average": average, "zero_division": zero_division, "beta": beta}
    result = interval(*pair, **keywords)
    assert 0 <= result.low <= result.estimate <= result.high <= 1
    assert result.low < result.high
    assert result.estimate == score(*pair, **keywords)
    assert pickle.loads(pickle.dumps(result)) == result


def test_nothing_to_go_on_warns_once():
    with pytest.warns(UserWarning, match="zero_division") as caught:
        result = interval([0, 0], [0, 0])
    assert (result.low, result.high, len(caught)) == (0, 1, 1)


@pytest.mark.parametrize(
    ("keywords", "error", "message"),
    [
        ({"confidence": 95}, ValueError, "confidence must be in"),
        ({"groups": [1]}, ValueError, "each of 2 rows"),
        ({"groups": [1, 1]}, ValueError, "single key"),
        ({"groups": [1, None]}, ValueError, "missing value"),
        ({"random_state": "x"}, TypeError, "random_state"),
    ],
)
def test_bad_input(keywords, error, message):
    with pytest.raises(error, match=message):
        interval([0, 1], [0, 1], **keywords)


@pytest.mark.parametrize("beta", [0.5, 1, 2])
def test_the_practical_sample_size_gives_that_margin(beta):
    positives = practical_sample_size(0.01, 0.1, beta=beta) / 10
    widths = []
    for f in np.arange(0.1, 1, 0.1):
        counts = np.rint(positives * np.array([f, 1 - f, 1 - f])).astype(int)
        widths.append(np.ptp(limits(*rows(*counts), beta=beta)))
    assert max(widths) == pytest.approx(0.02, rel=0.01)


def test_groups_must_share_the_index_of_the_prediction():
    y = pd.Series([1, 1, 0, 0])
    with pytest.raises(ValueError, match="y_pred and groups have different pandas indexes"):
        interval(y.to_numpy(), y, groups=y[::-1])


@pytest.mark.parametrize("zero_division", [0, 1])
def test_labels_that_are_all_empty_rule_nothing_out(zero_division):
    empty = np.zeros((10, 3), bool)
    result = interval(empty, empty, average="macro", zero_division=zero_division)
    assert (result.low, result.estimate, result.high) == (0, zero_division, 1)
