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


def test_a_comment_may_end_in_a_word_that_looks_like_a_tag(run):
    Path("true.txt").write_text("# text = so am I\nAda B-PER\n# O\n\nKent B-LOC\n")
    Path("ours.txt").write_text("# text = so am I\nAda O\n# B-PER\n\nKent B-LOC\n")
    assert run("score ours.txt --truth true.txt --json").json["score"] == 0.5


@pytest.mark.parametrize(
    ("text", "flags"),
    [
        ("a I-X I-X\n-X- O O\nb I-X O\nc O I-Y\n", ""),
        ("a B B\nb O O\nc B B\nd I O\n", ""),
        ("a B-X B-X\nb B-X O\nc O B-X\n[SEP] SEP SEP\n", "--ignore-class SEP"),
    ],
)
def test_boundaries_bare_tags_and_markers(run, text, flags):
    assert run(f"score - {flags} --json", stdin=text.encode()).json["score"] == 0.5


@pytest.mark.parametrize("form", ["parquet", "jsonl", "printed", "spaced", "positions"])
def test_a_table_may_have_a_sentence_a_row(run, form):
    def cell(tags):
        others = {"printed": str, "spaced": " ".join, "positions": positions}
        return others.get(form, list)(tags)

    def positions(tags):
        return [-100, *map(NAMES.index, tags)]

    weights = np.arange(len(TRUTH))
    sides = {"label": map(cell, TRUTH), "prediction": map(cell, PREDICTED), "w": weights}
    frame = pl.DataFrame({name: list(cells) for name, cells in sides.items()})
    writers = {"jsonl": frame.write_ndjson, "printed": frame.write_csv, "spaced": frame.write_csv}
    writers.get(form, frame.write_parquet)("rows")
    flags = f"--classes {','.join(NAMES)} --ignore-index -100" if form == "positions" else ""
    found = run(f"score rows {flags} --sample-weight w --json").json
    assert found["score"] == pytest.approx(fbeta.score(TRUTH, PREDICTED, sample_weight=weights))


def test_a_table_of_tokens_needs_no_average(run):
    true, predicted, logits = map(np.concatenate, (TRUTH, PREDICTED, LOGITS))
    pl.DataFrame({"label": true, "prediction": predicted}).write_csv("tags.csv")
    assert run("score tags.csv --json").json["score"] == fbeta.score(true, predicted)

    pl.DataFrame({"label": true} | dict(zip(NAMES, logits.T, strict=True))).write_csv("logits.csv")
    run("tune logits.csv --logits --cv 2 -o rule.json")
    expected = fbeta.tune(true, logits, classes=NAMES, logits=True)
    assert fbeta.load("rule.json").tuning_score == pytest.approx(expected.tuning_score)

    run("decide logits.csv --logits -o decided.csv")
    decision = fbeta.decide(logits, classes=NAMES, logits=True)
    assert pl.read_csv("decided.csv")["selected"].to_list() == decision.labels.tolist()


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
        ("score a.txt --truth b.txt", "B-X O O\nO B-X\n", "seems to have a sentence a line"),
        ("score a.txt --truth a.txt", 'prediction\n"[""B-X"", ""O""]"\n', "a sentence a row"),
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
