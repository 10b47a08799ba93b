"""The plain call on masks, in every form that they come in; and on what only resembles them."""

import dask.array as da
import numpy as np
import pytest
import torch
from scipy import signal, sparse, special

import fbeta
from fbeta._core.messages import quietly
from fbeta._data.arguments import Arguments
from fbeta._data.parsing import parse_scores
from fbeta._tune.fitted_rule import as_rule
from fbeta._tune.methods.expected import deciding_each_set
from fbeta.torch import Decide
from tests.decide.hazes import hazy_masks
from tests.networks import network

IMAGES = {"axis": (-2, -1)}
TRUTH, PROBA = hazy_masks()
ROWS = PROBA.reshape(6, -1)
KEYS = np.arange(6).repeat(ROWS.shape[1])
CLASSES = np.stack([1 - PROBA, PROBA], axis=1)
FOREGROUND = {"class_axis": 1, "ignore_class": 0}

FORMS = {
    "stack": (PROBA, IMAGES),
    "volumes": (PROBA.reshape(6, 2, 12, 30), {"axis": (1, 2, 3)}),
    "logits": (special.logit(PROBA), {**IMAGES, "logits": True}),
    "tensor": (torch.tensor(PROBA).float(), IMAGES),
    "Dask": (da.from_array(PROBA, (2, 10, 30)), IMAGES),
    "list": ([image[: 24 - at] for at, image in enumerate(PROBA)], IMAGES),
    "classes": (CLASSES, IMAGES | FOREGROUND),
    "rows": (ROWS, {"average": "samples"}),
    "rows of logits": (special.logit(ROWS), {"axis": 1, "logits": True}),
    "rows with a spare axis": (ROWS[:, None], {"axis": (1, 2)}),
    "sparse rows": (sparse.csr_array(ROWS), {"average": "samples"}),
    "Dask rows": (da.from_array(ROWS, (4, 300)), {"axis": -1}),
    "list of rows": ([row[: 720 - 30 * at] for at, row in enumerate(ROWS)], {"axis": 1}),
    "rows of classes": (CLASSES.reshape(6, 2, -1), {"axis": 2} | FOREGROUND),
    "keys": (ROWS.ravel(), {"by": KEYS}),
    "interleaved keys": (ROWS.T.ravel(), {"by": KEYS.reshape(6, -1).T.ravel()}),
}


@pytest.mark.parametrize("convention", [{}, {"zero_division": 1}, {"zero_division": np.nan}])
@pytest.mark.parametrize("form", FORMS)
def test_empty_images_stay_empty(form, convention):
    proba, keywords = FORMS[form]
    found = fbeta.decide(proba, **keywords, **convention)
    np.testing.assert_array_equal(found.set_counts, TRUTH.sum(axis=(1, 2)))
    by_peak = fbeta.decide(proba, presence="peak", **keywords, **convention)
    assert found.expected == by_peak.expected
    if "Dask" not in form:
        again = fbeta.expected_score(proba, found.selected, **keywords, **convention)
        assert again == pytest.approx(found.expected)


@pytest.mark.parametrize("form", FORMS)
def test_independence_paints_them(form):
    proba, keywords = FORMS[form]
    assert fbeta.decide(proba, presence="independent", zero_division=1, **keywords).set_counts.all()


@pytest.mark.parametrize(
    "sets", [IMAGES, {"average": "micro"}, {"class_axis": 0, "ignore_class": 0}]
)
def test_one_image(sets):
    for image, truth in zip(CLASSES if "class_axis" in sets else PROBA, TRUTH, strict=True):
        assert fbeta.decide(image, **sets).set_counts == truth.sum()


def test_one_flattened_image():
    for row, truth in zip(ROWS, TRUTH, strict=True):
        for vector in row, row[:, None], sparse.csr_matrix(row[:, None]):
            assert fbeta.decide(vector, axis=0, zero_division=1).set_counts == truth.sum()


def test_a_module_takes_the_same_default():
    assert Decide(**IMAGES)(torch.tensor(PROBA)).equal(torch.tensor(TRUTH))


def test_without_a_convention_a_mask_needs_a_presence_above_a_half():
    proba = np.full((3, 16, 16), 0.01)
    proba[:, 0, 0] = 0.5, 0.51, 0.9
    found = fbeta.decide(proba, **IMAGES)
    assert found.set_counts.tolist() == [0, 1, 1]
    assert not found.exact
    assert fbeta.decide(proba[1:], **IMAGES).exact
    assert fbeta.decide(proba, presence=[0.9, 0.9, 0.2], **IMAGES).set_counts.tolist() == [1, 1, 0]
    assert fbeta.decide(proba, zero_division=0, **IMAGES).set_counts.all()


@pytest.mark.parametrize("side", [16, 80])
def test_without_a_convention_a_class_needs_a_peak_above_a_half(side):
    _, proba = network(6, 4, (side, side))
    is_likely = proba.max(axis=(2, 3)) > 0.5
    assert not is_likely.all()
    found = fbeta.decide(proba, class_axis=1, **IMAGES)
    assert not found.selected[~is_likely].any()


def lookalikes():
    rng = np.random.default_rng(0)
    tags = special.expit(rng.normal(size=(20, 600)) - 6)
    by_rate = special.expit(0.1 * rng.normal(size=tags.shape) - np.linspace(3, 8, 600))
    wandering = signal.lfilter([0.3], [1, -0.95], rng.normal(size=tags.shape))
    rows = {"average": "samples"}
    return {
        "tags": (tags, rows),
        "tags in the order of their rates": (by_rate, rows),
        "pooled tags": (by_rate, {"average": "micro"}),
        "a column": (tags.reshape(-1, 1), {}),
        "labels": (ROWS.T, {"average": "macro"}),
        "ranked lists": (-np.sort(-tags), rows),
        "ranked lists by key": (-np.sort(-tags).ravel(), {"by": np.arange(20).repeat(600)}),
        "time series": (special.expit(wandering - 5), rows),
        "small grids": (PROBA[:, :15, :17], IMAGES),
    }


@pytest.mark.parametrize("kind", lookalikes())
def test_all_else_keeps_the_exact_answer(kind):
    proba, keywords = lookalikes()[kind]
    plain, exact = (
        fbeta.decide(proba, zero_division=1, presence=presence, **keywords)
        for presence in (None, "independent")
    )
    np.testing.assert_array_equal(plain.set_expected, exact.set_expected)
    np.testing.assert_array_equal(plain.selected, exact.selected)
    by_peak = fbeta.decide(proba, zero_division=1, presence="peak", **keywords)
    assert by_peak.expected != plain.expected


@pytest.mark.parametrize("bad", [np.nan, np.inf, 7])
def test_a_bad_value_in_a_flattened_mask_is_located(bad):
    rows = ROWS.copy()
    rows[2, 300] = bad
    with pytest.raises(ValueError, match=r"proba\[2, 300\] is"):
        fbeta.decide(rows, axis=1)


@pytest.mark.parametrize("zero_division", ["warn", 0, 0.5, 1])
def test_the_rule_that_evaluate_gives_for_decide_follows_it(zero_division):
    task = parse_scores(TRUTH, PROBA, Arguments(zero_division=zero_division, **IMAGES))
    with quietly():
        rule = as_rule(deciding_each_set(task, None), task)
    decision = fbeta.decide(PROBA, zero_division=zero_division, **IMAGES)
    np.testing.assert_array_equal(rule.predict(PROBA), decision.selected)


@pytest.mark.parametrize(("proba", "keywords"), [(PROBA, {}), (CLASSES, FOREGROUND)])
def test_a_rule_tuned_without_a_convention_leaves_empty_images_empty(proba, keywords):
    rule = fbeta.tune(TRUTH.astype(int), proba, method="expected", **IMAGES, **keywords)
    np.testing.assert_array_equal(rule.predict(proba), TRUTH)


@pytest.mark.parametrize("form", ["stack", "logits", "list", "rows", "Dask"])
def test_probabilities_of_being_negative(form):
    proba, keywords = FORMS[form]
    if form == "list":
        turned = [1 - image for image in proba]
    else:
        turned = -proba if form == "logits" else 1 - proba
    found = fbeta.decide(turned, lower_is_positive=True, **keywords)
    np.testing.assert_array_equal(found.set_counts, TRUTH.sum(axis=(1, 2)))
    if form != "Dask":
        again = fbeta.expected_score(turned, found.selected, lower_is_positive=True, **keywords)
        assert again == pytest.approx(fbeta.decide(proba, **keywords).expected)
