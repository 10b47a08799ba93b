"""`--at-most-one` in the commands."""

import numpy as np
import polars as pl
import pytest
from scipy.special import expit

import fbeta
from tests.cli.conftest import run as run

BOTH = "--at-most-one shop --at-most-one catalogue"


def write(truth, scores, keys):
    """Write the pairs with their labels and without, and the true ones with one more."""
    pairs = pl.DataFrame({"shop": keys[0], "catalogue": keys[1], "score": scores})
    pairs.write_csv("pairs.csv")
    pairs.with_columns(label=truth).write_csv("labelled.csv")
    unscored = pl.DataFrame({"shop": [9999], "catalogue": [9999]})
    pl.concat([pairs.filter(truth).drop("score"), unscored]).write_csv("matches.csv")


def selected():
    return pl.read_csv("out.csv")["selected"].to_numpy()


@pytest.mark.parametrize(("flags", "key_count"), [(BOTH, 2), ("--at-most-one shop", 1)])
def test_a_rule_remembers_its_columns(run, draw, flags, key_count):
    truth, scores, keys = draw()
    write(truth, scores, keys)
    keys = keys[:key_count]
    rule = fbeta.tune(truth, scores, at_most_one=keys, missed_positives=1)

    tuned = run(f"tune pairs.csv --truth matches.csv {flags} --method auto -o rule.json --json")
    assert tuned.json["tuning_score"] == pytest.approx(rule.tuning_score)
    run("apply rule.json pairs.csv -o out.csv")
    assert np.array_equal(selected(), rule.predict(scores, at_most_one=keys))


def test_unlabelled_rows_are_still_rivals(run, draw):
    truth, scores, keys = draw()
    labels = np.where(keys[0] < 50, truth, -1)
    table = {"shop": keys[0], "catalogue": keys[1], "score": scores, "label": labels}
    pl.DataFrame(table).write_csv("some.csv")
    run(f"tune some.csv {BOTH} --ignore-index -1 -o rule.json")
    assert fbeta.load("rule.json") == fbeta.tune(labels, scores, at_most_one=keys, ignore_index=-1)


def test_a_rule_from_python_needs_the_flag(run, draw):
    truth, scores, keys = draw()
    write(truth, scores, keys)
    fbeta.tune(truth, scores, at_most_one=keys).save("rule.json")
    assert "needs --at-most-one" in run("apply rule.json pairs.csv", status=2).err
    run(f"apply rule.json pairs.csv {BOTH}")


def test_features_beside_the_score_are_not_taken_for_labels(run, draw):
    truth, scores, keys = draw()
    write(truth, scores, keys)
    proba = expit(scores - 2)
    table = {"shop": keys[0], "catalogue": keys[1], "cosine": proba**2, "model": proba}
    pl.DataFrame(table).write_csv("pairs.csv")
    fbeta.tune(truth, proba, at_most_one=keys).save("rule.json")

    assert "needs --at-most-one twice" in run("apply rule.json pairs.csv", status=2).err
    for command in ("evaluate --truth matches.csv", "decide", "apply rule.json"):
        refusal = run(f"{command} pairs.csv {BOTH}", status=2).err
        assert "any of 'cosine', 'model' may be the scores" in refusal
        run(f"{command} pairs.csv {BOTH} --score model")


def test_a_recommended_threshold_needs_no_keys(run, draw):
    truth, scores, keys = draw(partners=3)
    write(truth, scores, keys)
    found = run(f"evaluate labelled.csv {BOTH} -o rule.json")
    assert "breaks --at-most-one" in found.err
    assert "without --at-most-one" in found.out
    run("apply rule.json pairs.csv -o out.csv")
    assert np.array_equal(selected(), fbeta.tune(truth, scores).predict(scores))


def test_decide_reads_tables_and_arrays(run, draw):
    truth, scores, keys = draw()
    proba = expit(scores - 2)
    expected = fbeta.decide(proba, at_most_one=keys).selected
    write(truth, proba, keys)
    run(f"decide pairs.csv {BOTH} -o out.csv")
    assert np.array_equal(selected(), expected)

    np.savez("pairs.npz", shop=keys[0], catalogue=keys[1], score=proba)
    run(f"decide pairs.npz {BOTH} -o out.npy")
    assert np.array_equal(np.load("out.npy"), expected)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (BOTH, "the pair ('1', '2') is also at"),
        ("--at-most-one shop --at-most-one shop", "two different ones"),
        ("--at-most-one shop --at-most-one other", "the second --at-most-one is 'other'"),
    ],
)
def test_bad_keys_are_refused(run, flags, message):
    write(np.array([True, False]), [0.9, 0.1], ([1, 1], [2, 2]))
    assert message in run(f"tune labelled.csv {flags}", status=2).err
