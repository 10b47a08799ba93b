"""The score of whole entities, against seqeval's."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from seqeval import metrics
from seqeval.metrics.sequence_labeling import precision_recall_fscore_support
from seqeval.scheme import BILOU, IOB2, IOBES

import fbeta
from tests.entities import twins
from tests.entities.taggers import TYPES, argmax, in_pieces, sentence, tagged

AVERAGES = ["micro", "macro", "weighted"]
TRUE = [["B-PER", "I-PER", "O"], ["B-LOC"]]
PREDICTED = [["B-PER", "O", "O"], ["B-LOC"]]


def with_errors(rng, truth, names):
    return [
        [str(rng.choice(names)) if rng.random() < 0.2 else tag for tag in tags] for tags in truth
    ]


def as_bioes(sentences):
    """Outside its strict mode, seqeval does not know the letters of BILOU."""
    letters = {"L": "E", "U": "S"}
    return [[letters.get(tag[0], tag[0]) + tag[1:] for tag in tags] for tags in sentences]


@pytest.mark.parametrize("scheme", twins.SCHEMES)
@pytest.mark.parametrize("average", AVERAGES)
def test_any_sequences_score_as_in_seqeval(scheme, average, rng):
    names = twins.tags_of(scheme, TYPES)
    for count in 2, 3, 5, 40:
        truth = [rng.choice(names, rng.integers(1, 8)).tolist() for _ in range(count)] + [[]]
        predicted = with_errors(rng, truth, names)
        theirs = precision_recall_fscore_support(
            as_bioes(truth), as_bioes(predicted), average=average, beta=2, zero_division=0
        )
        measures = {"metric": "precision"}, {"metric": "recall"}, {"beta": 2}
        for measure, expected in zip(measures, theirs, strict=False):
            ours = fbeta.score(truth, predicted, average=average, zero_division=0, **measure)
            assert ours == pytest.approx(expected)


@pytest.mark.parametrize(("scheme", "strict"), [("IOB2", IOB2), ("BIOES", IOBES), ("BILOU", BILOU)])
def test_valid_sequences_score_as_in_its_strict_mode(scheme, strict, rng):
    truth = [sentence(rng, scheme) for _ in range(60)]
    noisy = with_errors(rng, truth, twins.tags_of(scheme, TYPES))
    predicted = [twins.write(twins.read(tags), len(tags), scheme) for tags in noisy]
    theirs = metrics.f1_score(truth, predicted, average=None, mode="strict", scheme=strict)
    assert fbeta.set_scores(truth, predicted, average="macro") == pytest.approx(theirs)


@pytest.mark.parametrize(
    "form",
    [
        list,
        pd.Series,
        pl.Series,
        pa.array,
        lambda rows: tuple(map(tuple, rows)),
        lambda rows: list(map(np.array, rows)),
        lambda rows: np.array(rows, object),
        lambda rows: [tag for tags in rows for tag in tags],
        lambda rows: pd.Series([tag for tags in rows for tag in tags], dtype="category"),
        lambda rows: np.array([[*tags, "O", "O"][:3] for tags in rows]),
        lambda rows: [[], *rows],
        lambda rows: [[tag.replace("-", "_") for tag in tags] for tags in rows],
        lambda rows: [[tag[0] for tag in tags] for tags in rows],
    ],
)
def test_the_plain_call_is_the_micro_average_in_any_form(form):
    assert fbeta.score(form(TRUE), form(PREDICTED)) == 0.5


@pytest.mark.parametrize("average", AVERAGES)
def test_padding_and_pieces_are_skipped(average):
    truth, logits, names = tagged(50)
    labels, padded = in_pieces(truth, logits, names)
    keywords = {"classes": names, "ignore_index": -100, "average": average}
    expected = metrics.f1_score(truth, argmax(logits, names), average=average)
    assert fbeta.score(labels, padded.argmax(axis=-1), **keywords) == pytest.approx(expected)
    named = np.array(names)[padded.argmax(axis=-1)]
    assert fbeta.score(labels, named, **keywords) == pytest.approx(expected)


def test_a_void_label_that_is_predicted_is_outside():
    truth = [["B-PER", "X", "I-PER", "B-LOC"]]
    assert fbeta.score(truth, [["B-PER", "O", "I-PER", "X"]], ignore_index="X") == 2 / 3


def test_a_type_that_is_absent_or_ignored_is_left_out():
    keywords = {"classes": twins.tags_of("IOB2", TYPES), "average": "macro"}
    np.testing.assert_array_equal(fbeta.set_scores(TRUE, PREDICTED, **keywords), [0, 1, np.nan])
    assert fbeta.score(TRUE, PREDICTED, **keywords) == 0.5
    assert fbeta.score(TRUE, PREDICTED, ignore_class="PER") == 1
    assert fbeta.score(TRUE, PREDICTED, ignore_class="O") == 0.5


def test_no_entities_score_zero_division():
    nothing = [["O", "O"], ["O"]]
    for average in AVERAGES:
        assert fbeta.score(nothing, nothing, average=average, zero_division=1) == 1
    with pytest.warns(UserWarning, match="zero_division"):
        assert fbeta.interval(nothing, nothing).estimate == 0


def test_tokens_are_counted_on_request():
    names = ["O", "B-PER", "I-PER", "B-LOC"]
    numbered = [[list(map(names.index, tags)) for tags in each] for each in (TRUE, PREDICTED)]
    keywords = {"spans": False, "average": "micro", "ignore_class": "O"}
    assert fbeta.score(TRUE, PREDICTED, **keywords) == 0.8
    assert fbeta.score(*numbered, classes=names, **keywords) == 0.8


@pytest.mark.parametrize("names", [["B-cell", "T-cell", "NK"], [*"ABO"], ["S-class", "E-class"]])
def test_other_classes_are_not_taken_for_tags(names):
    assert len(fbeta.set_scores(names, names, average="macro")) == len(names)


def test_a_sentence_of_inside_tags_alone_has_entities():
    truth = ["I-PER", "I-PER", "I-LOC", "I-ORG"]
    predicted = ["I-PER", "I-LOC", "I-LOC", "I-ORG"]
    assert fbeta.score(truth, predicted, average="micro") == pytest.approx(1 / 3)


@pytest.mark.parametrize(
    "store", [list, np.array, lambda tags: [tags], lambda tags: np.array([tags])]
)
def test_tags_in_bytes_are_not_counted_as_tokens(store):
    tags = store([b"O", b"B-PER", b"I-PER"])
    with pytest.raises(ValueError, match="not bytes; decode them"):
        fbeta.score(tags, tags, average="micro")


def test_sentences_are_the_independent_draws():
    truth, logits, names = tagged(100)
    predicted = argmax(logits, names)
    once = fbeta.interval(truth, predicted)
    assert once.estimate == fbeta.score(truth, predicted)

    def width_of(rows, **keywords):
        found = fbeta.interval(rows(truth), rows(predicted), **keywords)
        return (found.high - found.low) / (once.high - once.low)

    assert width_of(lambda rows: [[*tags, "O"] * 9 for tags in rows]) > 0.75
    assert width_of(lambda rows: rows * 9) < 0.4
    assert width_of(lambda rows: rows * 9, groups=[*range(100)] * 9) > 0.75


@pytest.mark.parametrize("average", AVERAGES)
def test_a_comparison_is_of_entities(average):
    truth, logits, names = tagged(100)
    worse = argmax(logits, names)
    found = fbeta.compare(truth, truth, worse, average=average)
    assert found.difference == pytest.approx(1 - metrics.f1_score(truth, worse, average=average))
    assert found.p_value < 0.01


@pytest.mark.parametrize(
    ("predicted", "keywords", "message"),
    [
        ([["B-PER", "PER", "O"], ["O"]], {}, r"y_pred\[0, 1\] is 'PER', which is no tag"),
        ([["B-PER", None, "O"], ["O"]], {}, r"y_pred\[0, 1\] is None"),
        ([["B-PER", "E-PER", "O"], ["U-LOC"]], {}, "mix the schemes"),
        ([["O", "O", "O"], ["O", "O"]], {}, r"y_true\[1\] has 1 tokens, but y_pred\[1\] has 2"),
        ([["O", "O", "O"]], {}, "number of sentences: 2 and 1"),
        ([[0, 0, 0], [1]], {}, "name the tags that are numbered in classes"),
        (PREDICTED, {"classes": ["O", "B-PER", "I-PER"]}, r"y_true\[1, 0\] is 'B-LOC'"),
        (PREDICTED, {"classes": ["O", "B-PER", "I-PER", "LOC"]}, "classes has 'LOC'"),
        (PREDICTED, {"ignore_class": "B-PER"}, "the types of entity are 'LOC', 'PER'"),
        (PREDICTED, {"ignore_class": "PRE"}, "the types of entity are 'LOC', 'PER'"),
        (PREDICTED, {"axis": 1}, "axis does not apply to whole entities.*spans=False"),
        (PREDICTED, {"average": "samples"}, "does not apply to whole entities"),
        (PREDICTED, {"metric": "mcc"}, "true negatives"),
    ],
)
def test_faults(predicted, keywords, message):
    with pytest.raises(ValueError, match=message):
        fbeta.score(TRUE, predicted, **keywords)


def test_a_lazy_frame_has_no_order_of_words():
    frame = pl.DataFrame({"true": TRUE, "predicted": PREDICTED})
    assert fbeta.score("true", "predicted", data=frame) == 0.5
    tokens = pl.LazyFrame({"true": TRUE[0], "predicted": PREDICTED[0]})
    for function in fbeta.score, fbeta.interval:
        with pytest.raises(ValueError, match="lazy frame cannot take entities"):
            function("true", "predicted", data=tokens, average="micro")


def test_spans_true_insists():
    with pytest.raises(ValueError, match=r"y_true\[0\] is 'cat', which is no tag"):
        fbeta.score(["cat", "dog"], ["cat", "dog"], average="macro", spans=True)
    with pytest.raises(ValueError, match="classes"):
        fbeta.tune(np.array([0, 1]), np.array([0.2, 0.6]), spans=True)


@pytest.mark.parametrize("keyword", ["ignore_class", "ignore_index"])
@pytest.mark.parametrize("has_classes", [False, True])
def test_markers_that_are_skipped_do_not_hide_the_scheme(keyword, has_classes):
    markers = ["[CLS]", "[SEP]", "[PAD]", "X"]
    true = [["[CLS]", "B-PER", "I-PER", "X", "O", "B-PER", "[SEP]", "[PAD]"]]
    predicted = [["[CLS]", "B-PER", "O", "X", "O", "B-PER", "[SEP]", "[PAD]"]]
    classes = ["O", "B-PER", "I-PER", *markers] if has_classes else None
    found = fbeta.score(true, predicted, average="micro", classes=classes, **{keyword: markers})
    assert found == 0.5


def test_a_stray_space_makes_no_new_type():
    with pytest.raises(ValueError, match="'B-LOC ', which is no tag"):
        fbeta.score(TRUE, [TRUE[0], ["B-LOC "]])


@pytest.mark.parametrize("empty", [(), np.array([])])
def test_many_empty_sentences_may_come_first(empty):
    assert fbeta.score([empty] * 20 + TRUE, [empty] * 20 + PREDICTED) == 0.5
