"""A rule or a calibration refuses scores that cannot be on the scale it was made for."""

import json

import dask.array as da
import numpy as np
import pytest
from scipy import sparse
from scipy.special import expit, softmax

import fbeta

BEYOND, WITHIN = r"made for scores beyond \[0, 1\]", r"made for scores in \[0, 1\]"


@pytest.fixture
def logits(rng):
    z = rng.normal(0, 2, 400)
    return rng.random(400) < expit(z), z


def reloaded(thing, folder):
    thing.save(folder / "saved.json")
    return fbeta.load(folder / "saved.json"), json.loads((folder / "saved.json").read_text())


@pytest.mark.parametrize("method", ["empirical", "plugin"])
def test_logits_and_probabilities_are_not_mistaken_for_each_other(logits, method):
    y, z = logits
    of_logits = fbeta.tune(y, z, logits=True, method=method)
    of_probabilities = fbeta.tune(y, expit(z), method=method)
    with pytest.raises(ValueError, match=BEYOND):
        of_logits.predict(expit(z))
    with pytest.raises(ValueError, match=WITHIN):
        of_probabilities.predict(z)
    assert (of_logits.predict(z) == of_probabilities.predict(expit(z))).mean() > 0.99


def test_the_scale_is_known_without_the_flag_and_in_other_shapes(logits):
    y, z = logits
    tally = fbeta.Tally()
    tally.update(y, z)
    labels = fbeta.tune(y.reshape(-1, 2), z.reshape(-1, 2), average="macro")
    for rule in (fbeta.tune(y, z), tally.tune(), labels):
        with pytest.raises(ValueError, match=BEYOND):
            rule.predict(sparse.csr_array(expit(z).reshape(-1, 2)))
    with pytest.raises(ValueError, match=WITHIN):
        fbeta.tune(y, expit(z)).predict(100 * expit(z))


def test_exclusive_classes(rng, tmp_path):
    z = rng.normal(0, 2, (200, 3))
    y = (z + rng.gumbel(size=z.shape)).argmax(axis=1)
    saved, _ = reloaded(fbeta.tune(y, z, average="macro", logits=True), tmp_path)
    with pytest.raises(ValueError, match=BEYOND):
        saved.predict(softmax(z, axis=1))
    with pytest.raises(ValueError, match=WITHIN):
        fbeta.tune(y, softmax(z, axis=1), average="macro").predict(z)


@pytest.mark.parametrize("shift", [-3, 1.2])
def test_a_saved_rule_for_logits_keeps_its_scale(logits, tmp_path, shift):
    y, z = logits
    rule = fbeta.tune(y, z + shift, logits=True)
    saved, document = reloaded(rule, tmp_path)
    assert saved == rule
    with pytest.raises(ValueError, match=BEYOND):
        saved.predict(expit(z))
    assert reloaded(saved, tmp_path)[1] == document


def test_a_saved_rule_for_probabilities_keeps_its_scale(logits, tmp_path):
    y, z = logits
    saved, _ = reloaded(fbeta.tune(y, expit(z)), tmp_path)
    with pytest.raises(ValueError, match=f"{WITHIN}.*logits.*check_scale=False"):
        saved.predict(z)
    assert np.array_equal(saved.predict(z, check_scale=False), z >= saved.threshold)


def test_a_rule_tuned_on_dask_knows_its_scale(logits):
    y, z = logits
    with pytest.raises(ValueError, match=WITHIN):
        fbeta.tune(y, da.from_array(expit(z), 100)).predict(z)


def test_each_block_of_dask_input_is_checked_but_sorted_logits_pass(logits, rng):
    rule = fbeta.tune(*logits)
    ordered = np.sort(rng.normal(0, 2, 4000))
    predicted = rule.predict(da.from_array(ordered, 200)).compute()
    assert np.array_equal(predicted, ordered >= rule.threshold)
    with pytest.raises(ValueError, match=BEYOND):
        rule.predict(da.from_array(expit(logits[1]), 200)).compute()


@pytest.mark.parametrize("size", [1, 2, 5, 20, 400])
def test_no_batch_on_the_scale_is_refused(rng, size):
    for center, spread in (0, 2), (0.5, 0.2), (0.5, 0.4), (-4, 1), (0.1, 0.1):
        scores = rng.normal(center, spread, 300)
        rule = fbeta.tune(scores > center, scores)
        for batch in rng.normal(center, spread, (40, size)):
            assert np.array_equal(rule.predict(batch), batch >= rule.threshold)


def test_a_calibration_of_logits(logits, tmp_path):
    y, z = logits
    calibration = fbeta.calibrate(y, z - 2, logits=True)
    for each in (calibration, reloaded(calibration, tmp_path)[0]):
        with pytest.raises(ValueError, match=f"calibration was {BEYOND}"):
            each.predict(expit(z))


def test_probabilities_that_are_called_logits(logits):
    y, z = logits
    with pytest.raises(ValueError, match="as probabilities do; leave it out"):
        fbeta.decide(expit(z), logits=True)
    with pytest.raises(ValueError, match="as probabilities do; leave it out"):
        fbeta.evaluate(y, expit(z), logits=True)
    assert fbeta.decide(expit(z)).set_counts == fbeta.decide(z, logits=True).set_counts


def test_similarities_that_are_called_logits_are_not_refused(rng):
    similarities = np.tanh(rng.normal(2, 0.4, 500))
    with pytest.warns(UserWarning, match="if they are probabilities, leave it out"):
        assert fbeta.decide(similarities, logits=True).selected.all()
    rule = fbeta.tune([0, 1, 1, 1], [-0.1, 0.6, 0.7, 0.9], logits=True)
    assert rule.predict(similarities).all()


def test_what_may_be_on_the_scale_is_quiet(logits, tmp_path):
    y, z = logits
    margins = fbeta.tune(y, z + 1.2)
    assert margins.predict([0.01, 0.99]).tolist() == [False, True]
    assert not margins.predict(np.zeros(1000)).any()
    assert reloaded(margins, tmp_path)[0].predict([-9, 9]).tolist() == [False, True]
    similarities = fbeta.tune(y, expit(z))
    assert not similarities.predict(np.append(expit(z), -0.1))[-1]


def test_the_scores_of_void_items_do_not_set_the_scale(logits):
    y, z = logits
    padded_truth = np.append(y, np.full(1000, -100))
    of_logits = fbeta.tune(padded_truth, np.pad(z, (0, 1000)), ignore_index=-100)
    with pytest.raises(ValueError, match=BEYOND):
        of_logits.predict(expit(z))

    padded = np.pad(expit(z), (0, 1000), constant_values=-100)
    of_proba = fbeta.tune(padded_truth, padded, ignore_index=-100)
    assert np.array_equal(of_proba.predict(expit(z)), of_logits.predict(z))
    assert np.array_equal(of_proba.predict(padded)[:400], of_logits.predict(z))
