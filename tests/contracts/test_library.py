"""What every combination of options keeps to, unless it is refused."""

import json
import pickle
import re
from dataclasses import replace

import dask
import dask.array as da
import numpy as np
import polars as pl
import pytest
from scipy import sparse

import fbeta
from tests.contracts import twins
from tests.contracts.problems import BY_ROW, ROWS, VOID

TOLERANCE = 1e-9
# Methods that fit a model may differ by this much, where the exact search may not differ at all.
NOISE = 0.04


def figures(rule):
    return np.hstack([rule.tuning_score, rule.precision, rule.recall])


def assert_same_answer(problem, rule, other):
    assert np.array_equal(problem.predict(other), problem.predict(rule))
    assert figures(other) == pytest.approx(figures(rule), abs=TOLERANCE, nan_ok=True)


def assert_like_answer(problem, rule, other):
    """The same for the exact search; otherwise as good."""
    if problem.method == "empirical":
        assert_same_answer(problem, rule, other)
    else:
        assert other.tuning_score == pytest.approx(rule.tuning_score, abs=NOISE)


def names_an_option(refusal, problem):
    return bool(set(re.findall(r"\w+", str(refusal))) & problem.keywords.keys())


def tuned_unless_refused(problem):
    try:
        return problem.tune()
    except (ValueError, TypeError) as refusal:
        if not names_an_option(refusal, problem):
            raise
        return None


def test_a_refusal_names_an_option(outcomes):
    for _, problem, found in outcomes:
        assert isinstance(found, fbeta.Rule) or names_an_option(found, problem), found


def keeps_its_claims(problem, rule):
    predicted = problem.predict(rule)
    assert problem.score(predicted) == pytest.approx(rule.tuning_score, abs=TOLERANCE)
    class_count = problem.has_classes and problem.scores.shape[1]
    precision, recall, rate = twins.pooled_figures(
        problem.truth, predicted, problem.keywords, class_count
    )
    assert np.ravel(rule.precision) == pytest.approx(precision, abs=TOLERANCE)
    if problem.has("missed_positives"):
        assert np.all(rule.recall <= recall + TOLERANCE)
    else:
        assert np.ravel(rule.recall) == pytest.approx(recall, abs=TOLERANCE)
    assert np.all(precision >= problem.keywords.get("min_precision", 0) - TOLERANCE)
    assert np.all(rule.recall >= problem.keywords.get("min_recall", 0) - TOLERANCE)
    assert np.all(rate <= problem.keywords.get("max_rate", 1) + TOLERANCE)
    assert np.ravel(getattr(rule, "rate", rate)) == pytest.approx(rate, abs=TOLERANCE)


def test_a_rule_has_the_figures_that_it_claims(check):
    check(keeps_its_claims)


def test_no_method_is_far_behind_the_exact_search(check):
    def contract(problem, rule):
        if problem.method in ("auto", "plugin") and not problem.is_certified:
            exact = problem.given(method="empirical").tune()
            assert rule.tuning_score >= exact.tuning_score - 2 * NOISE

    check(contract)


def test_a_weight_of_2_is_the_row_twice(check):
    def contract(problem, _):
        weights = np.resize([1, 2, 1, 1, 0, 2, 1], ROWS)
        weighted = problem.given(sample_weight=weights)
        repeated = problem.without("sample_weight").take(np.repeat(np.arange(ROWS), weights))
        rule = tuned_unless_refused(weighted)
        if rule is None:
            return
        keeps_its_claims(weighted, rule)
        # A copy would take a place under a key's limit, and tell a key's model of another item.
        if problem.has_rivals:
            return
        assert repeated.score(repeated.predict(rule)) == pytest.approx(rule.tuning_score)
        # To a certificate, a row of weight 2 is one draw, and the row twice is two.
        if not problem.is_certified:
            assert_like_answer(repeated, rule, repeated.tune())

    check(contract)


def test_a_void_item_is_no_item(check):
    def contract(problem, rule):
        # A rule cannot know which items are void, so they compete with the rest of their key.
        if problem.has_rivals:
            return
        # A further set would have missed positives of its own.
        if problem.has("missed_positives") and problem.keywords.get("average") in (None, "samples"):
            return
        padded = problem.take(np.arange(ROWS + 30) % ROWS).given(ignore_index=VOID)
        padded.truth[ROWS:] = VOID
        padded.scores[ROWS:] = (padded.scores[ROWS:] + padded.scores[-31:-1]) / 2
        assert_like_answer(problem, rule, padded.tune())

    check(contract)


def test_the_order_of_rows_changes_nothing(check):
    def contract(problem, rule):
        order = np.random.default_rng(0).permutation(ROWS)
        assert_like_answer(problem, rule, problem.take(order).tune())

    check(contract)


def test_the_order_of_columns_changes_nothing(check):
    def contract(problem, rule):
        if problem.scores.ndim == 1:
            return
        mirrored = replace(problem, scores=problem.scores[:, ::-1])
        if problem.has_classes:
            names = problem.keywords.get("classes", range(problem.scores.shape[1]))
            mirrored = mirrored.given(classes=names[::-1])
        else:
            mirrored = replace(mirrored, truth=problem.truth[:, ::-1])
        other = mirrored.tune()
        margin = TOLERANCE if problem.method == "empirical" else NOISE
        assert other.tuning_score == pytest.approx(rule.tuning_score, abs=margin)

    check(contract)


def test_saving_and_pickling_change_nothing(check):
    def contract(problem, rule):
        saved = fbeta.load(json.loads(json.dumps(rule.to_dict())))
        for stored in saved, pickle.loads(pickle.dumps(rule)):
            assert_same_answer(problem, rule, stored)
            assert stored.to_dict() == rule.to_dict()

    check(contract)


def on_storage(problem, store, kind):
    """The rule for the problem on other storage; None if a refusal names that kind."""
    try:
        return fbeta.tune(store(problem.truth), store(problem.scores), **problem.arguments())
    except (ValueError, TypeError) as refusal:
        if not re.search(kind, str(refusal)):
            raise
        return None


def test_sparse_storage_changes_nothing(check):
    def store(array):
        return sparse.csr_array(array) if array.ndim == 2 else array

    def contract(problem, rule):
        if problem.scores.ndim != 2 or problem.has("pos_label"):
            return
        if other := on_storage(problem, store, "sparse|dense"):
            assert_like_answer(problem, rule, other)
            if not problem.has_classes:
                predicted = other.predict(store(problem.scores)).toarray()
                assert np.array_equal(predicted, problem.predict(other))

    check(contract)


def test_dask_storage_changes_nothing(check):
    def store(array):
        return da.from_array(array, chunks=(ROWS // 2, *array.shape[1:]))

    def contract(problem, rule):
        # Out of memory, "auto" is the exact search.
        expected = problem.given(method="empirical").tune() if problem.method == "auto" else rule
        with dask.config.set(scheduler="synchronous"):
            if other := on_storage(problem, store, "Dask|memory"):
                assert_same_answer(problem, expected, other)

    check(contract)


def in_a_frame(problem, values, keywords):
    """The names of the truth and of the values, their frame, and the keywords for it."""
    columns = {name: keywords[name] for name in BY_ROW if name in keywords}
    keywords = keywords | {name: name for name in columns}
    names = []
    for prefix, array in ("y", problem.truth), ("s", values):
        own = {f"{prefix}{at}": each for at, each in enumerate(array.reshape(ROWS, -1).T)}
        names.append(list(own) if array.ndim == 2 else f"{prefix}0")
        columns |= own
    return names, pl.DataFrame(columns), keywords


def test_a_lazy_frame_changes_nothing(check):
    def contract(problem, rule):
        if problem.scores.ndim > 2:
            return
        names, frame, keywords = in_a_frame(problem, problem.scores, problem.arguments())
        try:
            other = fbeta.tune(*names, data=frame.lazy(), **keywords)
        except ValueError as refusal:
            if "lazy frame" not in str(refusal):
                raise
            return
        assert_same_answer(problem, rule, other)
        assert np.array_equal(other.threshold, rule.threshold)
        names, frame, keywords = in_a_frame(problem, problem.predict(rule), problem.measure())
        score = fbeta.score(*names, data=frame.lazy(), **keywords)
        assert score == pytest.approx(rule.tuning_score, abs=TOLERANCE)

    check(contract)
