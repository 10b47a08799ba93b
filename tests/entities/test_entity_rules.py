"""Deciding, tuning and evaluating whole entities."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from seqeval import metrics
from sklearn.model_selection import KFold

import fbeta
from tests.entities import twins
from tests.entities.taggers import TYPES, argmax, in_pieces, tagged


def tune(truth, logits, names, **keywords):
    return fbeta.tune(truth, logits, classes=names, logits=True, **keywords)


@pytest.mark.parametrize("scheme", twins.SCHEMES)
def test_the_chances_are_those_of_all_valid_sequences(scheme, rng):
    """Each type expects what `decide` does of a sentence's entities, if their chances are right."""
    names = twins.tags_of(scheme, TYPES[:2])
    # These sure entities of a further type show the scheme.
    further = [f"{prefix}-ORG" for prefix in twins.SCHEMES[scheme]]
    sure = np.array(names + further) == twins.write([(0, 1, "ORG")], 1, scheme)[0]
    for length in 1, 2, 3, 4:
        proba = rng.dirichlet(np.full(len(names), 0.7), length)
        sentences = [np.pad(proba, [(0, 0), (0, len(further))]), *[sure[None] * 1.0] * 30]
        decision = fbeta.decide(
            sentences, classes=names + further, average="macro", zero_division=0
        )
        chances = twins.chances(proba, names, scheme)
        selected = twins.read(decision.labels[0])
        for kind, expected in zip(TYPES[:2], decision.set_expected, strict=False):
            own = [entity for entity in chances if entity[2] == kind]
            marks = [entity in selected for entity in own]
            slow = fbeta.expected_score([chances[each] for each in own], marks, zero_division=0)
            assert expected == pytest.approx(slow, abs=1e-3)


@pytest.mark.parametrize("scheme", twins.SCHEMES)
def test_new_sentences_get_valid_tags_that_beat_argmax(scheme):
    rule = fbeta.load(tune(*tagged(200, scheme)).to_dict())
    truth, logits, names = tagged(200, scheme, seed=1)
    calibrated = [2.5 * scores for scores in logits]
    decided = fbeta.decide(calibrated, classes=names, logits=True).labels
    for predicted in rule.predict(logits), decided:
        assert all(twins.is_valid(tags, scheme) for tags in predicted)
        assert fbeta.score(truth, predicted) > fbeta.score(truth, argmax(logits, names)) + 0.02


def test_a_tagger_that_is_too_unsure_does_as_well():
    truth, logits, names = tagged(200)
    faint = [scores / 10 for scores in logits]
    expected = metrics.f1_score(truth, tune(truth, logits, names).predict(logits))
    found = metrics.f1_score(truth, tune(truth, faint, names).predict(faint))
    assert found == pytest.approx(expected, abs=0.01)


def test_decide_mends_a_sure_but_invalid_sequence_and_may_find_nothing():
    names = ["O", "B-PER", "I-PER"]
    (tags,) = fbeta.decide([np.eye(3)[[0, 2, 2, 0]]], classes=names).labels
    assert twins.is_valid(tags, "IOB2")
    assert fbeta.decide([[[0.98, 0.01, 0.01]] * 3], classes=names).labels == [["O"] * 3]


def test_scoring_a_decisions_marks_points_to_its_labels():
    truth = [["B-PER", "O"], ["O"]]
    decision = fbeta.decide([np.eye(2)[[1, 0]], np.eye(2)[[0]]], classes=["O", "B-PER"])
    with pytest.raises(TypeError, match="the labels of a Decision"):
        fbeta.score(truth, decision.selected)
    assert fbeta.score(truth, decision.labels) == 1


def test_a_calibration_takes_the_sentences_that_it_was_fitted_to():
    rng = np.random.default_rng(0)
    names = ["O", "B-PER", "I-PER"]
    logits = [rng.normal(size=(length, 3)) for length in rng.integers(1, 9, 60)]
    truth = argmax([each + rng.gumbel(size=each.shape) for each in logits], names)
    calibration = fbeta.calibrate(truth, logits, classes=names, logits=True)

    proba = calibration.predict(logits)
    assert list(map(len, proba)) == list(map(len, truth))
    assert np.allclose(np.concatenate(proba), calibration.predict(np.concatenate(logits)))


def test_a_tagger_of_iob1_may_lack_b_tags():
    names = ["O", "I-PER", "I-LOC", "B-LOC"]
    truth = [["I-PER", "I-PER", "O", "I-LOC", "B-LOC"], ["O", "I-LOC", "I-PER"]] * 10
    logits = [5.0 * (np.array(tags)[:, None] == names) - 2 for tags in truth]
    assert tune(truth, logits, names).predict(logits) == truth


def test_padded_pieces_give_the_answers_of_their_words():
    truth, logits, names = tagged(100)
    labels, padded = in_pieces(truth, logits, names)
    is_word = labels != -100
    padded[:, -1] = np.nan
    rule = tune(labels, padded, names, ignore_index=-100, class_axis=-1, average="micro")
    of_words = np.concatenate(tune(truth, logits, names).predict(logits))
    positions = rule.predict(padded, where=is_word)
    assert np.array_equal(np.array(names)[positions[is_word]], of_words)
    assert not positions[~is_word].any()
    assert np.array_equal(rule.predict(padded[3], where=is_word[3]), positions[3])
    with pytest.warns(UserWarning, match="first piece of each word with where"):
        rule.predict(padded[:, :-1])

    turned = padded.swapaxes(1, 2)
    other = tune(labels, turned, names, ignore_index=-100, class_axis=1)
    assert np.array_equal(other.predict(turned, where=is_word), positions)
    decision = fbeta.decide(turned, classes=names, class_axis=1, logits=True, where=is_word)
    expected = fbeta.decide(logits, classes=names, logits=True).labels
    assert np.array_equal(decision.labels[is_word], np.concatenate(expected))
    assert np.array_equal(np.array(names)[decision.selected.argmax(axis=1)], decision.labels)


def test_a_sentence_gets_the_same_tags_in_any_batch():
    truth, logits, names = tagged(100)
    rule = tune(truth, logits, names)
    assert rule.predict(logits * 40) == rule.predict(logits) * 40


def test_a_frame_of_tokens_names_its_tags():
    truth, logits, names = tagged(100)
    frame = pd.DataFrame(softmax(np.concatenate(logits), axis=1), columns=names)
    found = fbeta.evaluate(np.concatenate(truth), frame, class_axis=1)
    assert found.held_out["auto"].estimate > found.held_out["default"].estimate
    rule = fbeta.tune(np.concatenate(truth), frame, class_axis=1)
    assert np.array_equal(rule.predict(frame[names[::-1]]), rule.predict(frame.to_numpy()))


def test_a_class_that_is_no_tag_is_never_predicted():
    truth, logits, names = tagged(50)
    wider = [np.pad(scores, [(0, 0), (1, 0)], constant_values=3) for scores in logits]
    rule = tune(truth, wider, ["[PAD]", *names], ignore_class="[PAD]")
    assert set(np.concatenate(rule.predict(wider))) <= set(names)


@pytest.mark.parametrize("average", ["micro", "macro"])
def test_a_type_that_the_tuning_rows_lack_is_still_found(average):
    truth, logits, names = tagged(100, types=TYPES[:2], skill=8)
    rule = tune(truth, logits, names, average=average)
    truth, logits, _ = tagged(100, seed=1, skill=8)
    assert fbeta.set_scores(truth, rule.predict(logits), average="macro").min() > 0.9


def test_rows_without_a_false_candidate_do_not_make_a_rule_select_all():
    rule = tune(*tagged(30, skill=30))
    unlikely = np.array([[[9.0, 8.8, 0, -1, -1, -1, -1]]])
    assert rule.predict(unlikely).tolist() == [["O"]]


def test_without_entities_nothing_is_found():
    truth, logits, names = tagged(20)
    nothing = [["O"] * len(tags) for tags in truth]
    with pytest.warns(UserWarning, match="no positives"):
        rule = tune(nothing, logits, names, lower_is_positive=False)
    assert rule.predict(logits) == nothing
    assert rule.predict([]) == []


@pytest.mark.parametrize(("name", "floor"), [("recall", 0.85), ("precision", 0.9)])
def test_a_floor_holds_for_new_entities(name, floor):
    truth, logits, _ = tagged(1000, seed=99)
    held = []
    for seed in range(8):
        rule = tune(
            *tagged(200, seed=seed), beta=0.1 if name == "recall" else 10, **{f"min_{name}": floor}
        )
        held.append(fbeta.score(truth, rule.predict(logits), metric=name) >= floor)
    assert sum(held) >= 6
    assert rule.certificate == {"confidence": 0.9, f"min_{name}": floor, "exact": False}


def test_each_type_may_have_its_own_floor():
    floors = {"PER": 0.5, "LOC": 1, "ORG": 0.5}
    keywords = {"average": "macro", "confidence": None}
    assert tune(*tagged(100), min_precision=floors, **keywords).precision[1] == 1
    with pytest.raises(ValueError, match="'LOC'"):
        tune(*tagged(100, skill=2), min_recall=floors | {"PER": 0, "ORG": 0}, **keywords)


@pytest.mark.parametrize("cv", [3, KFold(3)], ids=["folds", "splitter"])
def test_evaluate_holds_out_whole_sentences(cv):
    truth, logits, names = tagged(150)
    found = fbeta.evaluate(truth, logits, classes=names, logits=True, cv=cv)
    assert list(found.held_out) == ["default", "auto", "empirical", "decide"]
    assert found.held_out["default"] == fbeta.interval(truth, argmax(logits, names))
    decided = fbeta.decide(logits, classes=names, logits=True).labels
    assert found.held_out["decide"].estimate == pytest.approx(fbeta.score(truth, decided))
    assert found.rule == fbeta.tune(truth, logits, classes=names, **found.tune_keywords)


def test_where_argmax_is_recommended_its_rule_writes_valid_tags():
    truth, logits, names = tagged(30, "BIOES", skill=20)
    found = fbeta.evaluate(truth, logits, classes=names, logits=True, cv=2)
    assert found.recommended == "default"
    predicted = fbeta.load(found.rule.to_dict()).predict(tagged(30, "BIOES", skill=2)[1])
    assert all(twins.is_valid(tags, "BIOES") for tags in predicted)


def test_the_saved_sample_keeps_its_meaning():
    rule = fbeta.load(Path(__file__).parent.parent / "samples" / "rule-3-entities.json")
    assert rule.predict([[[-2, 4, 0], [0, -2, 4], [4, -2, 0]]]) == [["B-PER", "I-PER", "O"]]
    for change in {"entity_cuts": [0.5, 0.5]}, {"tags": ["O", "O", "O"]}, {"class_axis": 0}:
        with pytest.raises(ValueError, match=r"entity_cuts|tags"):
            fbeta.load(rule.to_dict() | change)


def test_faults():
    truth, logits, names = tagged(20)
    labels, padded = in_pieces(truth, logits, names)
    rule = tune(truth, logits, names)
    broken = [logits[0], np.full((2, 7), np.inf)]
    calls = {
        "name the tags in the order": lambda: tune(truth, logits, None),
        r"y_true\[0, 0\] is -100.*ignore_index": lambda: tune(labels, padded, names),
        "classes lists 5": lambda: tune(truth, logits, names[:5]),
        "'stacked'.*'auto'": lambda: tune(truth, logits, names, method="stacked"),
        "logits=True": lambda: fbeta.tune(truth, logits, classes=names),
        "cannot both begin": lambda: fbeta.decide([np.eye(3)], classes=["O", "I-X", "E-X"]),
        'need "O"': lambda: fbeta.decide([np.eye(2)], classes=["B-X", "I-X"]),
        "where is for": lambda: fbeta.decide([0.2, 0.6], where=[True, False]),
        "leave out where": lambda: fbeta.tune([0, 1], [0.2, 0.6]).predict([0.5], where=[True]),
        "no tags to tune on": lambda: tune(
            np.full_like(labels, -1), padded, names, ignore_index=-1
        ),
        "leaves no type": lambda: fbeta.decide(logits, classes=names, ignore_class=TYPES),
        "has 7 tags": lambda: rule.predict(padded[..., :5]),
        r"scores\[1, 0\] is \[inf": lambda: rule.predict(broken),
        r"where\[0\] has 23 tokens": lambda: rule.predict(padded, where=labels[:, 1:] > 0),
        "True or False": lambda: rule.predict(padded, where=labels),
        "from before the sigmoid": lambda: rule.predict(softmax(padded, axis=-1)),
    }
    for message, call in calls.items():
        with pytest.raises(ValueError, match=message):
            call()


def test_each_sentence_may_be_a_frame_whose_columns_name_the_tags(rng):
    truth, logits, names = tagged(40)
    frames = [pd.DataFrame(each, columns=names)[rng.permutation(names)] for each in logits]
    rule = tune(truth, logits, names)
    assert rule.predict(frames) == rule.predict(logits)
    assert fbeta.tune(truth, frames, logits=True).predict(frames) == rule.predict(logits)


def test_scores_may_come_from_parquet_through_pandas(tmp_path):
    truth, logits, names = tagged(40)
    path = tmp_path / "tagged.parquet"
    pd.DataFrame({"tags": truth, "logits": [each.tolist() for each in logits]}).to_parquet(path)
    frame = pd.read_parquet(path)
    rule = tune(frame["tags"], frame["logits"], names)
    assert rule.predict(frame["logits"]) == tune(truth, logits, names).predict(logits)


def test_counting_tokens_takes_no_other_change_to_the_call():
    truth, logits, names = tagged(40)
    rule = tune(truth, logits, names, spans=False)
    assert rule == tune(truth, logits, names, spans=False, class_axis=-1)
    tokens = {"classes": names, "logits": True, "spans": False}
    assert fbeta.evaluate(truth, logits, cv=2, **tokens).rule.class_axis == -1
    decision = fbeta.decide(logits, **tokens)
    assert list(map(len, decision.labels)) == list(map(len, truth))


def test_probabilities_that_are_padded_with_zeros_gain_no_entities():
    _, logits, names = tagged(20)
    proba = [softmax(each, axis=1) for each in logits]
    padded = np.array([np.pad(each, [(0, 15 - len(each)), (0, 0)]) for each in proba])
    expected = [
        tags + ["O"] * (15 - len(tags)) for tags in fbeta.decide(proba, classes=names).labels
    ]
    assert fbeta.decide(padded, classes=names).labels.tolist() == expected
