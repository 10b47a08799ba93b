"""`tune` and `curve` on a lazy frame give what they give on its columns in memory."""

import sys

import duckdb
import narwhals as nw
import numpy as np
import polars as pl
import pytest
from scipy.special import expit

import fbeta
from tests.tune import twins

ROWS = 4000
LARGEST = sys.float_info.max
SCALES = {
    "probabilities": expit,
    "logits": lambda z: z,
    "tied": lambda z: z.round(1),
    "float32": lambda z: expit(z).astype(np.float32),
    "integers": lambda z: (1000 * z).astype(np.int64),
    "constant_but_for_rounding": lambda z: 0.7 + np.spacing(0.7) * (20 * z).round(),
    "nearly_constant": lambda z: -3 + 1e-9 * z,
    "outlying": lambda z: np.select([z > 2, z < -3], [LARGEST, -LARGEST], z),
    "every_octave": lambda z: np.exp(100 * z),
    "subnormal": lambda z: 1e-321 * z,
}
OPTIONS = {
    "weights": {"sample_weight": "weight", "beta": 2},
    "mcc": {"metric": "mcc", "missed_positives": 30},
    "function": {"metric": lambda tp, fp, fn, tn: np.sin(tp / 40) - fp / 1000},
    "floor": {"min_recall": 0.9, "confidence": None, "sample_weight": "weight"},
    "certificate": {"min_precision": 0.8},
    "certificates": {"min_precision": 0.5, "min_recall": 0.7, "max_rate": 0.4, "metric": "recall"},
}
TRUTHS = ["a", "b", "c"]
SCORES = ["of a", "of b", "of c"]


@pytest.fixture(autouse=True)
def _few_groups(monkeypatch):
    """Make a few thousand rows take as many queries as millions do."""
    for name, groups in ("SCORE", 32), ("BUCKET", 128), ("FEWEST", 16):
        monkeypatch.setattr(f"fbeta._data.frames.engine_cells._{name}_GROUPS", groups)


def draw(rng):
    truth = rng.random(ROWS) < 0.25
    return truth.astype(np.int64), rng.normal(size=ROWS) + 2 * truth - 1.5


def draw_labels(rng):
    columns = {"weight": rng.choice([0, 0.1, 0.7], ROWS)}
    for truth, score, dtype in zip(TRUTHS, SCORES, [bool, np.int8, np.int64], strict=True):
        y, z = draw(rng)
        columns |= {truth: y.astype(dtype), score: z + rng.normal()}
    return columns


def assert_same_rule(lazy, columns, y_true="y", scores="s", **options):
    rule = fbeta.tune(y_true, scores, data=lazy(columns), **options)
    expected = fbeta.tune(y_true, scores, data=pl.DataFrame(columns), **options)
    assert np.array_equal(rule.threshold, expected.threshold)
    for name in "tuning_score", "precision", "recall", "rate":
        assert getattr(rule, name) == pytest.approx(getattr(expected, name), rel=1e-13)
    for name in "labels", "columns", "certificate", "lower_is_positive":
        assert repr(getattr(rule, name)) == repr(getattr(expected, name))
    return rule


@pytest.mark.parametrize("scale", SCALES)
def test_scores_of_any_scale(lazy, rng, scale):
    y, z = draw(rng)
    scores = SCALES[scale](z)
    rule = assert_same_rule(lazy, {"y": y, "s": scores})
    lowest, best = twins.best_by_sorting(y, scores)
    assert rule.tuning_score == pytest.approx(best)
    assert np.array_equal(rule.predict(scores), scores >= lowest)


@pytest.mark.parametrize("option", OPTIONS)
def test_any_goal(lazy, rng, option):
    y, z = draw(rng)
    weights = rng.exponential(size=ROWS) * (rng.random(ROWS) < 0.8)
    assert_same_rule(lazy, {"y": y, "s": z, "weight": weights}, **OPTIONS[option])


def test_a_floor_that_is_met_exactly_survives_long_sums(lazy):
    columns = {"y": np.repeat([1, 0, 1], [80_000, 50_000, 20_000]), "weight": [0.1] * 150_000}
    columns["s"] = np.repeat([0.9, 0.5, 0.1], [80_000, 50_000, 20_000])
    floor = {"metric": "precision", "min_recall": 0.8, "confidence": None}
    assert assert_same_rule(lazy, columns, sample_weight="weight", **floor).precision == 1


def test_distances_with_text_labels_and_void_rows(lazy, rng):
    y, z = draw(rng)
    labels = np.where(rng.random(ROWS) < 0.1, "?", np.array(["it's ok", "fraud"])[y])
    options = {"pos_label": "fraud", "ignore_index": "?", "lower_is_positive": True}
    rule = assert_same_rule(lazy, {"y": labels, "s": expit(-z).astype(np.float32)}, **options)
    with pytest.raises(ValueError, match=r"made for scores in \[0, 1\]"):
        rule.predict(z)


@pytest.mark.parametrize(
    "options",
    [
        {"average": "macro", "min_precision": dict(zip(SCORES, [0.6, 0.7, 0.8], strict=True))},
        {"average": "weighted", "sample_weight": "weight"},
        {"average": "micro", "missed_positives": 100},
    ],
    ids=lambda options: options["average"],
)
def test_many_labels(lazy, rng, monkeypatch, options):
    monkeypatch.setattr("fbeta._data.frames.lazy_table._SETS_A_QUERY", 2)
    assert_same_rule(lazy, draw_labels(rng), TRUTHS, SCORES, **options)


@pytest.mark.parametrize(
    "names", [("a.b", 'the "score"'), ("value0", "key"), ("`y`", "^s.*$"), ("c1", "*")]
)
def test_odd_names(lazy, names):
    columns = dict(zip(names, [[0, 1, 1], [0.2, 0.6, 0.9]], strict=True)) | {"s": [1, 2, 3]}
    assert assert_same_rule(lazy, columns, *names).threshold == 0.4


def test_a_join_may_repeat_the_names_that_are_not_asked_for(lazy):
    truth = lazy({"id": [1, 2, 3], "batch": [1, 0, 0], "y": [0, 1, 1]})
    scores = lazy({"id": [1, 2, 3], "batch": [0, 0, 1], "s": [0.2, 0.6, 0.9], "guess": [0, 0, 1]})
    joined = truth.join(scores, "id")
    assert fbeta.tune("y", "s", data=joined).threshold == 0.4
    assert fbeta.score("y", "guess", data=joined) == pytest.approx(2 / 3)


def test_duckdb_has_names_that_differ_only_in_case_or_not_at_all():
    rows = "(VALUES (0, 0.2), (1, 0.6), (1, 0.9)) AS rows(y, s)"
    table = duckdb.sql(f'SELECT 7 AS id, 8 AS id, 1 - s AS "S", y, s FROM {rows}')
    assert fbeta.tune("y", "s", data=table).threshold == 0.4
    with pytest.raises(ValueError, match="names 'id', but data has several such columns"):
        fbeta.tune("y", "id", data=table)


@pytest.mark.parametrize("kind", ["HUGEINT", "DECIMAL(38, 0)"])
def test_the_wide_integers_of_a_warehouse(kind):
    rows = "(VALUES (0, 2), (1, 6), (1, 9)) AS rows(y, s)"
    table = duckdb.sql(f"SELECT y::{kind} AS y, s::{kind} AS s FROM {rows}")
    saved = fbeta.tune("y", "s", data=table).to_dict()
    assert repr((saved["threshold"], saved["labels"])) == "(4.0, [0, 1])"
    with pytest.raises(ValueError, match="cannot hold integers exactly"):
        fbeta.tune("y", "s", data=table.select(f"y, s + {2**60} AS s"))


@pytest.mark.parametrize(
    ("y", "scores", "warning"),
    [
        ([], [], "no positives"),
        ([0, 0], [1, 2], "no positives"),
        ([0, 1], [0.0, -0.0], "all equal"),
    ],
)
def test_trivial_tables_warn(lazy, y, scores, warning):
    with pytest.warns(UserWarning, match=warning):
        assert_same_rule(lazy, {"y": np.array(y, int), "s": np.array(scores, float)})


@pytest.mark.parametrize(
    ("sign", "options"), [(-1, {}), (1, {"min_precision": 0.95, "min_recall": 0.5})]
)
def test_refusals_are_those_in_memory(lazy, rng, sign, options):
    y, z = draw(rng)
    columns = {"y": y[:500], "s": sign * z[:500]}
    with pytest.raises(ValueError, match=r"wrong way|cannot be certified") as expected:
        fbeta.tune(*columns.values(), **options)
    with pytest.raises(ValueError, match=r"wrong way|cannot be certified") as found:
        fbeta.tune("y", "s", data=lazy(columns), **options)
    assert str(found.value) == str(expected.value)


@pytest.mark.parametrize(
    ("column", "values", "message"),
    [
        ("s", [None, np.nan, np.inf, -np.inf, 1], "'s' is missing, NaN or infinite for 4 of 5"),
        ("s", [2**53 + 1, 2**53, 0, 1, 2], "cannot hold integers exactly"),
        ("y", [0, 1, None, None, 1], "missing label: y_true is null or NaN for 2 of 5 items$"),
        ("y", [0.0, 1.0, np.nan, 1.0, 1.0], "missing label: y_true is null or NaN for 1 of 5"),
        ("y", [0, 1, 7, 7, 2], "y_true is 2, 7 for 3 of 5"),
        ("y", list("ababa"), "say which is positive"),
        ("w", [None, np.nan, np.inf, -1.0, 0.0], "sample_weight must .* for 4 of 5"),
    ],
)
def test_bad_values_are_counted(lazy, column, values, message):
    columns = {"y": [0, 1, 0, 1, 1], "s": [1, 2, 3, 4, 5], "w": [1] * 5}
    columns[column] = pl.Series(values, strict=False)
    with pytest.raises(ValueError, match=message):
        fbeta.tune("y", "s", data=lazy(columns), sample_weight="w")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "plugin"}, "cannot take method='plugin'; collect"),
        ({"by": "a"}, "cannot take by; collect"),
        ({"groups": "a"}, "cannot take groups; collect"),
        ({"max_items": 1}, "cannot take max_items; collect"),
        ({"average": "samples"}, "cannot take average='samples'; collect"),
        ({"threads": 2}, "its engine sets them"),
        ({"sample_weight": np.ones(ROWS)}, "name a column"),
        ({"sample_weight": "weight", "min_recall": 0.5}, "certified .* confidence=None"),
        ({"average": "micro", "min_recall": 0.5}, "certified .* confidence=None"),
        ({"y_true": "a"}, "exclusive classes"),
        ({"class_axis": 1}, "exclusive classes"),
        ({"y_true": ["a", "b"]}, "a column of truth for each label"),
        ({"scores": ["of a", "of b", "text"]}, "must hold numbers, but the column 'text'"),
        ({"average": "binary"}, "several labels, so pass average='macro'"),
        ({"spans": True}, "cannot take entities"),
        ({"y_true": "list", "scores": "of a"}, "give each label a column"),
        ({"beta": -1}, "beta must be"),
    ],
)
def test_refusals_come_before_any_query(rng, queries, options, message):
    frame = pl.LazyFrame(draw_labels(rng)).with_columns(text=pl.lit("x"), list=pl.lit([0, 1]))
    with pytest.raises((TypeError, ValueError), match=message):
        fbeta.tune(data=frame, **{"y_true": TRUTHS, "scores": SCORES, "average": "macro"} | options)
    assert not queries


@pytest.fixture
def queries(monkeypatch):
    """The number of rows that each query has returned."""
    lengths = []
    collect = nw.LazyFrame.collect

    def counting(frame):
        table = collect(frame)
        lengths.append(len(table))
        return table

    monkeypatch.setattr(nw.LazyFrame, "collect", counting)
    return lengths


def test_few_rows_leave_the_engine(rng, queries, monkeypatch):
    monkeypatch.setattr("fbeta._data.frames.engine_cells._SCORE_GROUPS", 1 << 10)
    monkeypatch.setattr("fbeta._data.frames.engine_cells._BUCKET_GROUPS", 1 << 11)
    scores = np.sort(rng.beta(0.3, 2.7, 300_000))
    fbeta.tune("y", "s", data=pl.LazyFrame({"y": rng.random(len(scores)) < scores, "s": scores}))
    assert len(queries) == 3
    assert sum(queries) < 5000


@pytest.mark.parametrize(
    "change",
    [
        "INSERT INTO scored VALUES (0, -99)",
        "UPDATE scored SET y = 1 - y",
        "UPDATE scored SET s = s + 1e-9",
        "DELETE FROM scored",
    ],
)
def test_a_table_that_changes_is_refused(rng, monkeypatch, change):
    database = duckdb.connect()
    database.from_arrow(pl.DataFrame(draw(rng), ["y", "s"]).to_arrow()).create("scored")
    collect = nw.LazyFrame.collect

    def collect_and_change(frame):
        table = collect(frame)
        database.execute(change)
        monkeypatch.setattr(nw.LazyFrame, "collect", collect)
        return table

    monkeypatch.setattr(nw.LazyFrame, "collect", collect_and_change)
    with pytest.raises(ValueError, match="changed between two queries"):
        fbeta.tune("y", "s", data=database.table("scored"))


@pytest.mark.parametrize("rows", [8, ROWS])
@pytest.mark.parametrize("average", ["binary", "micro", "weighted"])
def test_each_point_of_a_curve_is_exact(lazy, rng, average, rows):
    columns = {name: column[:rows] for name, column in draw_labels(rng).items()}
    names = ("a", "of a") if average == "binary" else (TRUTHS, SCORES)
    options = {"average": average, "sample_weight": "weight", "zero_division": 0}
    options["lower_is_positive"] = average == "weighted"
    found = fbeta.curve(*names, data=lazy(columns), **options)
    whole = fbeta.curve(*names, data=pl.DataFrame(columns), **options)
    is_listed = np.isin(whole.thresholds, found.thresholds)
    assert found.thinned == (rows == ROWS) == (not is_listed.all())
    for name in "thresholds", "precision", "recall", "score":
        assert getattr(found, name) == pytest.approx(getattr(whole, name)[is_listed], abs=1e-12)
    if average != "weighted":
        assert found.score.max() == pytest.approx(whole.score.max(), abs=1e-13)
