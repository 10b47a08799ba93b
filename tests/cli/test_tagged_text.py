"""CoNLL files, and the commands on entities."""

import gzip
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from seqeval import metrics

import fbeta
from tests.entities.taggers import argmax, in_pieces, tagged

TRUTH, LOGITS, NAMES = tagged(60)
PREDICTED = argmax(LOGITS, NAMES)
TOKENS = [np.resize(['"', "#", "New\xa0York", "1,5", "O"], len(tags)) for tags in TRUTH]


def write(name, *columns, separator=" ", start=""):
    sentences = zip(*columns, strict=True)
    blocks = ["\n".join(map(separator.join, zip(*each, strict=True))) for each in sentences]
    Path(name).write_text(start + "\n\n".join(blocks), encoding="utf-8")


@pytest.mark.parametrize("separator", [" ", "\t"])
@pytest.mark.parametrize("start", ["", "-DOCSTART- -X- O O\n\n", "# text = a b\n"])
def test_a_conll_file_scores_as_in_seqeval(run, separator, start):
    write("out.txt", TOKENS, TRUTH, PREDICTED, separator=separator, start=start)
    found = run("score out.txt --json").json
    assert found["score"] == pytest.approx(metrics.f1_score(TRUTH, PREDICTED))
    assert found["low"] == fbeta.interval(TRUTH, PREDICTED).low
    by_type = metrics.f1_score(TRUTH, PREDICTED, average=None)
    assert found["class_scores"] == pytest.approx(
        dict(zip(["LOC", "ORG", "PER"], by_type, strict=True))
    )


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r").encode("cp1252"),
        lambda text: text.replace("\n", " \t\n").encode("utf-16"),
        lambda text: gzip.compress(f"\n{text}\n\n".replace("\n\n", "\n\n\n").encode()),
    ],
)
def test_a_file_saved_another_way_reads_alike(run, saved):
    text = "Zoë I-PER I-PER\n\nAda I-PER I-PER\nKing I-PER O\n"
    assert run("score - --json", stdin=saved(text)).json["score"] == 0.5


def test_the_truth_and_a_rival_may_have_files_of_their_own(run):
    write("true.conll", TOKENS, PREDICTED, TRUTH)
    write("ours.conll", TOKENS, PREDICTED)
    write("theirs.conll", TRUTH)
    found = run("score ours.conll --truth true.conll --against theirs.conll --average macro --json")
    assert found.json["score"] == pytest.approx(metrics.f1_score(TRUTH, PREDICTED, average="macro"))
    assert found.json["against"] == 1


@pytest.mark.parametrize("name", ["tokens.txt", "tokens.csv"])
def test_tokens_are_counted_only_on_request(run, name):
    true, predicted = np.concatenate(TRUTH), np.concatenate(PREDICTED)
    write("tokens.txt", [true], [predicted])
    pl.DataFrame({"label": true, "prediction": predicted}).write_csv("tokens.csv")
    line = f"score {name} --average micro --ignore-class O --json"
    assert run(line).json["score"] == fbeta.score(true, predicted)
    of_tokens = fbeta.score(true, predicted, average="micro", ignore_class="O", spans=False)
    assert run(f"{line} --no-spans").json["score"] == of_tokens


@pytest.mark.parametrize(
    ("line", "text", "message"),
    [
        (
            "score a.txt",
            "a B-X B-X\nb O O\n\nc O X\n",
            "a.txt, line 4, column 'last': 'X' is no tag",
        ),
        ("score a.txt", "a B-X B-X\nb O\n", "a.txt, line 2, column 'second last': 'b' is no tag"),
        ("score a.txt", "a B-X\nb O\n", "give the true ones with --truth"),
        ("score a.txt --truth b.txt", "a B-X\nc O\n", "b.txt, line 2, column 'token': 'b' is not"),
        ("score a.txt --truth b.txt", "a B-X\n\nb O\n", "the same sentences, from a.txt, line 3"),
        ("score a.txt --groups g", "a O O\nb O B-X\n", "--groups does not apply to a CoNLL file"),
        ("tune a.txt", "a B-X B-X\nb O O\n", "has no scores"),
    ],
)
def test_faults(run, line, text, message):
    Path("a.txt").write_text(text)
    Path("b.txt").write_text("a B-X\nb O\n")
    assert message in run(line, status=2).err


@pytest.mark.parametrize("average", ["micro", "macro"])
def test_arrays_of_logits_give_the_answers_of_the_library(run, average):
    labels, logits = in_pieces(TRUTH, LOGITS, NAMES)
    is_word = labels != -100
    np.savez("tagged.npz", labels=labels, logits=logits, is_word=is_word)
    flags = f"--classes {','.join(NAMES)} --logits --average {average}"
    keywords = {"classes": NAMES, "logits": True, "average": average}

    run(f"tune tagged.npz {flags} --ignore-index -100 --cv 2 -o rule.json")
    run("apply rule.json tagged.npz --where is_word -o tags.npy")
    rule = fbeta.tune(labels, logits, ignore_index=-100, **keywords)
    assert np.array_equal(np.load("tags.npy"), rule.predict(logits, where=is_word))

    run(f"decide tagged.npz {flags} --where is_word -o tags.npy")
    assert np.array_equal(
        np.load("tags.npy"), fbeta.decide(logits, where=is_word, **keywords).labels
    )
    assert "auto" in run(f"evaluate tagged.npz {flags} --ignore-index -100 --cv 2").out
