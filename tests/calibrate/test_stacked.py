import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, special

import fbeta
from fbeta._calibrate import stack_fit
from tests.calibrate import twins


def related(rng, rows, labels, together=2):
    """Runs of labels that tend to hold together, and scores that each see just their own label."""
    causes = rng.normal(size=(rows, labels // together)).repeat(together, axis=1)
    y = causes + 0.3 * rng.normal(size=causes.shape) > 1
    return y, special.expit(2 * y - 2 + rng.normal(size=y.shape))


def stacked(y, scores, **keywords):
    return fbeta.calibrate(y, scores, method="stacked", **keywords)


def log_loss(y, proba):
    return -np.log(np.where(y, proba, 1 - proba)).mean()


@pytest.fixture(params=["all items", "drawn items"])
def drawing(request, monkeypatch):
    """Send small input down the code for large, where the regressions see only some items."""
    if request.param == "drawn items":
        monkeypatch.setattr(stack_fit, "_FEWEST_DRAWN", 0)


@pytest.mark.parametrize("labels", [4, 60])
def test_related_labels_gain_on_new_rows(rng, labels, drawing):
    y, scores = related(rng, 1000, labels)
    new_y, new_scores = related(rng, 2000, labels)
    proba = stacked(y, scores).predict(new_scores)
    plain = fbeta.calibrate(y, scores).predict(new_scores)
    assert log_loss(new_y, proba) < 0.9 * log_loss(new_y, plain)
    assert proba.mean() == pytest.approx(new_y.mean(), abs=0.02)


@pytest.mark.parametrize("shape", [(40, 3), (1000, 5), (600, 60)])
def test_independent_labels_keep_the_plain_calibration(rng, shape, drawing):
    scores = rng.beta(0.5, 2, shape)
    y = rng.random(shape) < scores**1.5
    plain = fbeta.calibrate(y, scores).predict(scores)
    assert_allclose(stacked(y, scores).predict(scores), plain, atol=1e-8)


def test_a_label_finds_its_partner_among_many(rng):
    y, scores = related(rng, 1000, 60)
    # Frequent labels, which say nothing, but vary the most in every row.
    noise = rng.beta(0.3, 0.3, (1000, 8))
    fitted = stacked(np.c_[y, rng.random(noise.shape) < noise], np.c_[scores, noise])
    labels = fitted.to_dict()["stack"][:60]
    strongest = [label["neighbours"][np.argmax(label["weights"])] for label in labels]
    assert_array_equal(strongest, np.arange(60) ^ 1)
    assert max(len(label["neighbours"]) for label in labels) <= 16


@pytest.mark.parametrize("logits", [False, True])
@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, sparse.csr_array])
def test_predictions_are_what_the_file_says_of_each_row_alone(rng, form, logits):
    y, scores = related(rng, 400, 6)
    scores[:, 0] = np.where(scores[:, 0] > 0.3, 0.9, 0.1) + 0.01 * scores[:, 0]  # Its own curve.
    scores = 30 * special.logit(scores) if logits else scores
    if form is sparse.csr_array:
        scores = scores * (rng.random(scores.shape) < np.linspace(0, 3, 400)[:, None])
    fitted = stacked(y, form(scores), logits=logits)
    document = fitted.to_dict()
    assert any(label["weights"] for label in document["stack"])

    found = sparse.csr_array(fitted.predict(form(scores))).toarray()
    for at in range(0, 200, 9):
        expected = twins.stacked_row(document, {k: s for k, s in enumerate(scores[at]) if s})
        assert_allclose(found[at], [expected.get(column, 0) for column in range(6)], rtol=1e-9)
        alone = fitted.predict(form(scores[at : at + 1]))
        assert_array_equal(sparse.csr_array(alone).toarray()[0], found[at])


def test_a_long_batch_is_predicted_as_its_parts(rng):
    y, scores = related(rng, 300, 6)
    fitted = stacked(y, scores)
    long = fitted.predict(np.tile(scores, (40, 1)))
    assert_array_equal(long, np.tile(fitted.predict(scores), (40, 1)))
    assert fitted.predict(scores[:0]).shape == (0, 6)


def test_weights_count_as_rows_in_any_order(rng):
    y, scores = related(rng, 300, 6)
    weights = rng.integers(0, 4, 300)
    rows = rng.permutation(np.repeat(np.arange(300), weights))
    weighted = stacked(y, scores, sample_weight=weights).predict(scores)
    assert_allclose(weighted, stacked(y[rows], scores[rows]).predict(scores), atol=2e-3)


def test_a_label_of_unknown_truth_still_informs_its_row(rng):
    y, scores = related(rng, 1000, 4)
    voided = y.astype(int)
    voided[:, 1] = -100
    label = stacked(voided, scores, ignore_index=-100).to_dict()["stack"][0]
    assert label["neighbours"][np.argmax(label["weights"])] == 1


@pytest.mark.parametrize("average", ["macro", "micro", "samples"])
def test_its_rule_beats_auto_on_new_rows(rng, average):
    y, scores = related(rng, 600, 8)
    new_y, new_scores = related(rng, 3000, 8)
    measure = {"average": average, "zero_division": 1}
    rules = (fbeta.tune(y, scores, method=method, **measure) for method in ("stacked", "auto"))
    ours, auto = (fbeta.score(new_y, rule.predict(new_scores), **measure) for rule in rules)
    assert ours > auto + 0.03


@pytest.mark.parametrize("average", ["macro", "micro", "samples"])
def test_its_rule_keeps_a_floor(rng, average):
    y, scores = related(rng, 400, 4)
    keywords = {"average": average, "zero_division": 1, "min_precision": 0.9}
    with pytest.raises(ValueError, match=r"cannot be certified.*confidence=None"):
        fbeta.tune(y, scores, method="stacked", **keywords)
    rule = fbeta.tune(y, scores, method="stacked", confidence=None, **keywords)
    predicted = rule.predict(scores)
    axis = 0 if average == "macro" else None
    assert np.all((y & predicted).sum(axis) >= 0.9 * predicted.sum(axis))
    assert_allclose(rule.recall, (y & predicted).sum(axis) / y.sum(axis))
    del keywords["min_precision"]
    assert rule.tuning_score == pytest.approx(fbeta.score(y, predicted, **keywords))


@pytest.mark.parametrize("average", ["macro", "micro"])
def test_evaluate_scores_what_tune_gives_on_each_split(rng, average):
    y, scores = related(rng, 400, 4)
    split = np.arange(300), np.arange(300, 400)
    held_out = fbeta.evaluate(y, scores, average=average, cv=[split]).held_out
    for method in "plugin", "stacked":
        rule = fbeta.tune(y[:300], scores[:300], average=average, method=method)
        expected = fbeta.score(y[300:], rule.predict(scores[300:]), average=average)
        assert held_out[method].estimate == pytest.approx(expected)


def test_columns_are_matched_by_name(rng):
    y, scores = (pd.DataFrame(each, columns=[*"abcd"]) for each in related(rng, 300, 4))
    fitted = stacked(y[[*"dcab"]], scores)
    expected = stacked(y.to_numpy(), scores.to_numpy()).predict(scores.to_numpy())
    assert_allclose(fitted.predict(scores[[*"cadb"]]), expected[:, [2, 0, 3, 1]])


def test_it_is_saved_and_pickled(rng, tmp_path):
    y, scores = related(rng, 300, 4)
    fitted = stacked(y, scores)
    fitted.save(tmp_path / "c.json")
    for copy in fbeta.load(tmp_path / "c.json"), pickle.loads(pickle.dumps(fitted)):
        assert copy == fitted != stacked(y[1:], scores[1:])
        assert hash(copy) == hash(fitted)
        assert_array_equal(copy.predict(scores), fitted.predict(scores))


@pytest.mark.compiled
def test_memory_follows_the_stored_scores_and_not_the_pairs_of_labels(rng):
    y, scores = related(rng, 4000, 4)
    # Each row stores the two labels of one common pair, and two of 30,000 others.
    columns = 2 * np.c_[rng.integers(0, 20, 4000), rng.integers(20, 15_000, 4000)]
    places = np.arange(4000).repeat(4), (columns.repeat(2, axis=1) + np.array([0, 1, 0, 1])).ravel()
    wide = [sparse.csr_array((each.ravel(), places), (4000, 30_000)) for each in (y, scores)]
    stacked(y, scores).predict(scores)  # Compiled before memory is traced.
    tracemalloc.start()
    proba = stacked(*wide).predict(wide[1])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 60e6
    plain = fbeta.calibrate(*wide).predict(wide[1])
    assert log_loss(y.ravel(), proba.data) < 0.95 * log_loss(y.ravel(), plain.data)


@pytest.mark.filterwarnings("ignore:the scores point the wrong way", "ignore:y_true has one class")
@settings(max_examples=40)
@given(st.data(), st.integers(1, 12), st.integers(1, 4), st.sampled_from([None, 1e-9, 1e50]))
def test_any_matrix_gives_probabilities(data, rows, labels, scale):
    y = data.draw(arrays(bool, (rows, labels)))
    scores = data.draw(arrays(float, (rows, labels), elements=st.floats(0, 1))) * (scale or 1)
    weights = np.full(rows, data.draw(st.sampled_from([1, 1e-6, 1e6, 1e30])))
    fitted = stacked(y, scores, logits=scale is not None, sample_weight=weights)
    proba = fitted.predict(scores)
    assert np.all((proba >= 0) & (proba <= 1))


@pytest.mark.parametrize(
    ("y", "scores", "keywords", "message"),
    [
        ([0, 1], [0.1, 0.2], {}, r"a column for each label, not the shape \(2,\)"),
        ([0, 1], [[0.9, 0.1], [0.2, 0.8]], {"class_axis": 1}, "not exclusive classes"),
        ([[0, 1]], [[0.1, 3]], {}, "logits=True"),
    ],
)
def test_bad_input(y, scores, keywords, message):
    with pytest.raises(ValueError, match=message):
        stacked(y, scores, **keywords)
