"""Whole entities under each option, and under each pair of them with --every-layout."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from scipy.special import softmax

import fbeta
from tests.contracts.problems import CROSSINGS, OPTIONS, PAIRS, ROWS, Problem
from tests.contracts.test_library import NOISE, tuned_unless_refused
from tests.entities import twins
from tests.entities.taggers import in_pieces, tagged

TRUTH, LOGITS, NAMES = tagged(ROWS)
LABELS, PADDED = in_pieces(TRUTH, LOGITS, NAMES)
# Tags are void and named in their own way.
OWN = [options for options in CROSSINGS if {"void", "other_labels"}.isdisjoint(options)]


def pytest_generate_tests(metafunc):
    is_full = metafunc.config.getoption("--every-layout")
    crossings = [options for options in OWN if is_full or options not in PAIRS]
    metafunc.parametrize("options", crossings, ids=lambda options: "+".join(options) or "plain")


@pytest.mark.parametrize("average", ["micro", "macro"])
def test_a_rule_for_entities_keeps_the_contracts(average, options):
    keywords = {"classes": NAMES, "ignore_index": -100, "average": average, "zero_division": 0}
    problem = Problem(LABELS, softmax(PADDED, axis=-1), keywords)
    for name in options:
        problem = OPTIONS[name](problem)
    rule = tuned_unless_refused(problem)
    if rule is None:
        return

    is_word = LABELS != -100
    predicted = rule.predict(problem.scores, where=is_word)
    for tags, own in zip(np.array(NAMES)[predicted], is_word, strict=True):
        assert twins.is_valid(tags[own], "IOB2")
    assert problem.score(predicted) == pytest.approx(rule.tuning_score)
    for figure in "precision", "recall":
        measure = problem.measure() | {"metric": figure, "beta": 1}
        assert getattr(rule, figure) == pytest.approx(
            fbeta.set_scores(LABELS, predicted, **measure)
        )
        assert np.all(getattr(rule, figure) >= problem.keywords.get(f"min_{figure}", 0))

    for stored in fbeta.load(rule.to_dict()), pickle.loads(pickle.dumps(rule)):
        assert stored == rule
        assert np.array_equal(stored.predict(problem.scores, where=is_word), predicted)

    mirrored = replace(problem, truth=np.where(is_word, len(NAMES) - 1 - LABELS, -100))
    mirrored = replace(mirrored, scores=problem.scores[..., ::-1]).given(classes=NAMES[::-1])
    if not problem.has("ignore_class"):
        shuffled = mirrored.take(np.random.default_rng(0).permutation(ROWS))
        assert shuffled.tune().tuning_score == pytest.approx(rule.tuning_score, abs=NOISE)

    if problem.has("sample_weight"):
        rows = np.repeat(np.arange(ROWS), problem.keywords["sample_weight"])
        repeated = problem.without("sample_weight").take(rows)
        assert repeated.score(predicted[rows]) == pytest.approx(rule.tuning_score)
