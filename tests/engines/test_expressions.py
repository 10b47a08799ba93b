"""Expressions and SQL answer as `predict` does in memory, in the real engines."""

import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import duckdb
import narwhals as nw
import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.special import softmax

import fbeta

SAMPLES = Path(__file__).parent.parent / "samples"
ODD_NAMES = ["it's", 'a "b"', "back\\slash\\", "`tick`", "p.1", "select", "x -- y", "猫 %s {0}"]
ODD_LABELS = [*ODD_NAMES, "", "007", "NULL", "two\nlines", "\a\f\v\t", "${spark.app.name}", "'; --"]


# Each takes a rule, a Polars frame and the names of columns. It returns a list of answers for each
# expression that the rule gives.


def expressions(rule, names, column):
    if isinstance(names, str):
        return [rule.predict(column(names))]
    return listed(rule.predict({name: column(name) for name in names}))


def listed(answer):
    return list(answer.values()) if isinstance(answer, dict) else [answer]


def aliased(columns):
    return [each.alias(f"answer_{at}") for at, each in enumerate(columns)]


def select_list(rule, names, dialect):
    return ", ".join(listed(rule.to_sql(names, dialect=dialect)))


def in_polars(rule, frame, names):
    return frame.lazy().select(aliased(expressions(rule, names, pl.col))).collect().rows()


def in_narwhals(rule, native, names):
    table = nw.from_native(native).lazy()
    return table.select(aliased(expressions(rule, names, nw.col))).collect("polars").rows()


def in_narwhals_on_polars(rule, frame, names):
    return in_narwhals(rule, frame, names)


def in_duckdb(rule, frame, names):
    columns = expressions(rule, names, lambda name: duckdb.SQLExpression(quoted(name, '"')))
    return duckdb.sql("FROM frame").select(*aliased(columns)).fetchall()


def in_duckdb_sql(rule, frame, names):
    return duckdb.sql(f"SELECT {select_list(rule, names, 'duckdb')} FROM frame").fetchall()


def in_sqlite(rule, frame, names):
    with closing(sqlite3.connect(":memory:")) as connection:
        columns = ", ".join(quoted(name, '"') for name in frame.columns)
        connection.execute(f"CREATE TABLE scored ({columns})")
        marks = ", ".join("?" * frame.width)
        connection.executemany(f"INSERT INTO scored VALUES ({marks})", frame.rows())
        query = f"SELECT {select_list(rule, names, 'sqlite')} FROM scored"
        return connection.execute(query).fetchall()


def quoted(name, mark):
    return mark + name.replace(mark, 2 * mark) + mark


def in_spark(spark, rule, frame, names):
    """Run both the columns and the SQL, in one job."""
    types = {pl.Float64: "double", pl.Float32: "float", pl.Int64: "long"}
    schema = ", ".join(f"{quoted(name, '`')} {types[kind]}" for name, kind in frame.schema.items())
    table = spark.createDataFrame(frame.rows(), schema)
    columns = aliased(expressions(rule, names, lambda name: table[quoted(name, "`")]))
    table.select("*", *columns).createOrReplaceTempView("scored")
    answers = ", ".join(f"answer_{at}" for at in range(len(columns)))
    rows = spark.sql(f"SELECT {answers}, {select_list(rule, names, 'spark')} FROM scored").collect()
    assert [row[: len(columns)] for row in rows] == [row[len(columns) :] for row in rows]
    return [row[: len(columns)] for row in rows]


ENGINES = [in_polars, in_narwhals_on_polars, in_duckdb, in_duckdb_sql, in_sqlite, in_spark]


@pytest.fixture(params=ENGINES, ids=lambda engine: engine.__name__.removeprefix("in_"))
def run(request):
    """A function of a rule, a frame and any names, which gives a list of answers for each label."""
    engine = request.param
    session = [request.getfixturevalue("spark")] if engine is in_spark else []

    def run(rule, frame, names=None):
        rows = engine(*session, rule, frame, names or frame.columns)
        return [list(answers) for answers in zip(*rows, strict=True)]

    return run


def threshold_rule(threshold, **fields):
    """A rule with one threshold, or with a list of them."""
    y = np.eye(len(threshold)) if isinstance(threshold, list) else [0, 1]
    rule = fbeta.tune(y, y, average="macro" if isinstance(threshold, list) else "binary")
    return fbeta.load(rule.to_dict() | {"threshold": threshold, "score_range": None} | fields)


def class_rule(scale, offset, **fields):
    count = len(scale)
    rule = fbeta.tune(np.arange(count), np.eye(count), average="macro")
    changes = {"scale": list(scale), "offset": list(offset), "score_range": None}
    return fbeta.load(rule.to_dict() | changes | fields)


@pytest.mark.parametrize("lower_is_positive", [False, True])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_scores_at_and_beside_a_threshold(run, dtype, lower_is_positive):
    rng = np.random.default_rng(0)
    awkward = [0.0, 0.1, 0.7, -0.283, 1 / 3, 1e-7, 5e-324, 1e22, float(np.float32(0.1))]
    awkward += [0.843528, -0.390514, 9.252122467297012e-291]  # SQLite 3.40 misreads these.
    thresholds = [*awkward, *(rng.normal(size=6) * 10.0 ** rng.integers(-30, 30, 6)).tolist()]
    rule = threshold_rule(thresholds, lower_is_positive=lower_is_positive)
    at = np.array(thresholds, dtype)
    scores = np.stack([np.nextafter(at, dtype(-np.inf)), at, np.nextafter(at, dtype(np.inf)), -at])
    assert run(rule, pl.DataFrame(scores)) == rule.predict(scores).T.tolist()


@pytest.mark.parametrize("sign", [1, -1])
def test_missing_scores_and_infinities(run, sign):
    infinities = ["inf", "-inf"][::sign]
    rule = threshold_rule([0.0, *infinities], lower_is_positive=sign < 0)
    scores = [None, np.nan, -np.nan, sign * np.inf, sign * 1e308, sign * -1e308]
    assert run(rule, pl.DataFrame(dict.fromkeys("abc", scores))) == [
        [False, False, False, True, True, False],
        [False, False, False, False, False, False],
        [False, False, False, True, True, True],
    ]


def test_one_threshold_on_a_column_of_integers(run):
    rule = fbeta.tune(["ok", "ok", "bad"], [-3, 2, 3], pos_label="bad")
    frame = pl.DataFrame({"count": [2, 3, None, -(2**63)]})
    assert run(rule, frame, "count") == [[False, True, False, False]]


def test_labels_are_found_by_their_odd_names(run):
    rng = np.random.default_rng(0)
    frame = pl.DataFrame(rng.random((40, len(ODD_NAMES))), ODD_NAMES)
    rule = fbeta.tune(rng.random(frame.shape) < frame.to_numpy(), frame, average="macro")
    shuffled = frame[ODD_NAMES[::-1]]
    assert run(rule, shuffled) == rule.predict(shuffled).T.tolist()


@pytest.mark.parametrize(("count", "dtype"), [(2, np.float64), (3, np.float32), (7, np.float64)])
@pytest.mark.parametrize("logits", [False, True])
def test_tuned_classes(run, count, dtype, logits):
    rng = np.random.default_rng(count)
    scores = rng.normal(size=(300, count)).round() * 2 - np.arange(count)
    y = (scores + rng.gumbel(size=scores.shape) + np.arange(count) / 2).argmax(axis=1)
    scores = (scores if logits else softmax(scores, axis=1)).astype(dtype)
    rule = fbeta.tune(y, scores, average="macro", logits=logits)
    assert run(rule, pl.DataFrame(scores)) == [rule.predict(scores).tolist()]


@pytest.mark.parametrize("lower_is_positive", [False, True])
@pytest.mark.parametrize("logits", [False, True])
def test_the_first_of_tied_classes_wins_at_any_size_of_score(run, logits, lower_is_positive):
    fields = {"logits": logits, "lower_is_positive": lower_is_positive}
    rule = class_rule([1, 0.5, 1, 0, 0.5], [0.25, 0, 0.25, -0.125, 0], **fields)
    scores = np.random.default_rng(0).choice([-1e4, -800, 0, 0.25, 0.5, 1, 800], (400, 5))
    assert run(rule, pl.DataFrame(scores)) == [rule.predict(scores).tolist()]


@pytest.mark.parametrize("logits", [False, True])
def test_a_row_with_a_bad_score_has_no_class(run, logits):
    rule = class_rule([1, 1], [0, 0], logits=logits)
    bad = [None, np.nan, np.inf, -np.inf]
    frame = pl.DataFrame({"a": [0.2, *bad, *[0.5] * 4], "b": [0.8, *[0.5] * 4, *bad]})
    assert run(rule, frame) == [[1, *[None] * 8]]


@pytest.mark.parametrize("labels", [ODD_LABELS, [-1, 0, 2**40], [False, True], [0.1, 2.0]])
def test_classes_keep_their_values(run, labels):
    rule = class_rule([1] * len(labels), [0] * len(labels), labels=labels)
    assert run(rule, pl.DataFrame(np.eye(len(labels)))) == [labels]


def test_sql_keeps_its_meaning_under_not():
    condition = threshold_rule(0.5).to_sql("p")
    rows = "(VALUES (0.2), (0.8), (NULL), ('NaN'::DOUBLE)) AS scored(p)"
    assert duckdb.sql(f"SELECT count(*) FROM {rows} WHERE NOT {condition}").fetchall() == [(3,)]


def test_sqlite_reports_a_misspelt_column():
    with pytest.raises(sqlite3.OperationalError, match="no such column"):
        in_sqlite(threshold_rule(0.5), pl.DataFrame({"score": [0.7]}), "scroe")


def test_a_list_of_expressions_goes_by_position_and_a_mapping_by_key():
    frame = pl.DataFrame({"a": [0.5], "b": [0.5]})
    a, b = pl.col("a"), pl.col("b")
    named = threshold_rule([0.2, 0.8], columns=["cat", "dog"])
    assert frame.select(named.predict([b, a])).to_dicts() == [{"b": True, "a": False}]
    by_label = named.predict({"dog": a, "cat": b})
    assert frame.select(**by_label).to_dicts() == [{"dog": False, "cat": True}]
    assert named.to_sql({"dog": "a", "cat": "b"})["dog"] == threshold_rule(0.8).to_sql("a")
    assert threshold_rule([0.2, 0.8]).to_sql({1: "a", 0: "b"})[1] == threshold_rule(0.8).to_sql("a")
    assert frame.select(threshold_rule(0.5).predict([a, b])).row(0) == (True, True)


@pytest.mark.parametrize("column", [pl.col, duckdb.ColumnExpression])
def test_a_list_of_the_rules_own_columns_in_another_order_is_refused(column):
    names = ["cat", "hot dog"]
    classes = class_rule([1, 1], [0, 0], labels=names)
    for rule in threshold_rule([0.2, 0.8], columns=names), classes:
        rule.predict([column("cat"), column("hot dog")])
        with pytest.raises(ValueError, match="order is 'cat', 'hot dog', not 'hot dog', 'cat'"):
            rule.predict([column("hot dog"), column("cat")])


def test_to_sql_takes_the_columns_of_a_pandas_frame():
    rule = threshold_rule([0.2, 0.8], columns=["cat", "dog"])
    assert rule.to_sql(pd.Index(["dog", "cat"])) == rule.to_sql(["dog", "cat"])


def test_classes_are_found_by_their_own_names_or_their_columns():
    rule = class_rule([1, 1], [0, 0], labels=["cat", "dog"], columns=["p", "q"])
    assert rule.to_sql(["q", "p"]) == rule.to_sql({"dog": "q", "cat": "p"})


@pytest.mark.parametrize(
    ("fields", "scores", "fault"),
    [
        ({}, "cat", "a list or a mapping of 2 columns, one for each class$"),
        ({}, ["a", "b", "c"], "of 2 columns, one for each class, not 3"),
        ({}, {"dgo": "a", "cat": "b"}, "this rule's are 'cat', 'dog', not 'dgo', 'cat'"),
        ({"columns": ["p", "q"]}, ["a", "b"], "pass a mapping"),
    ],
)
def test_the_wrong_columns_are_refused(fields, scores, fault):
    with pytest.raises(ValueError, match=fault):
        class_rule([1, 1], [0, 0], labels=["cat", "dog"], **fields).to_sql(scores)


@pytest.mark.skipif(not hasattr(pd, "col"), reason="needs pandas 3")
def test_an_expression_of_pandas_is_refused_with_a_remedy():
    for scores in pd.col("score"), [pd.col("cat"), pd.col("dog")]:
        with pytest.raises(TypeError, match="pass the column itself"):
            threshold_rule(0.5).predict(scores)


def test_a_lazy_frame_in_the_place_of_scores_is_refused_with_a_remedy(lazy):
    frame = lazy({"score": [0.2, 0.8]})
    for call in threshold_rule(0.5).predict, lambda scores: fbeta.tune([0, 1], scores):
        with pytest.raises(TypeError, match=r"pass it as data, or give predict an expression"):
            call(frame)


def test_bad_arguments_are_refused():
    rule = threshold_rule(0.5)
    with pytest.raises(TypeError, match="names of columns"):
        rule.to_sql(pl.col("score"))
    with pytest.raises(ValueError, match="Unknown dialect"):
        rule.to_sql("score", dialect="postgress")
    with pytest.raises(TypeError, match="dialect must be a name"):
        rule.to_sql("score", dialect=None)
    with pytest.raises(TypeError, match="all be expressions of one library"):
        rule.predict([pl.col("a"), "b"])
    with pytest.raises(ValueError, match="store probabilities"):
        class_rule([1] * 51, [0] * 51, logits=True).predict([pl.col("a")] * 51)
    with pytest.raises(ValueError, match="leave out by"):
        rule.predict(pl.col("score"), by=pl.col("key"))


def test_only_sql_needs_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "sqlglot", None)
    assert isinstance(threshold_rule(0.5).predict(pl.col("score")), pl.Expr)
    with pytest.raises(ImportError, match="'sql' extra"):
        threshold_rule(0.5).to_sql("score")


@pytest.mark.parametrize("path", sorted(SAMPLES.glob("rule-*.json")), ids=lambda path: path.stem)
def test_every_kind_of_rule_is_expressed_or_refused(path):
    rule = fbeta.load(path)
    names = rule.columns or [f"p{at}" for at in range(np.size(rule.precision))]
    is_plain = rule.threshold is not None or rule.scale is not None
    calls = [lambda: rule.to_sql(names), lambda: rule.predict([pl.col(name) for name in names])]
    for call in calls:
        if is_plain and not (rule.min_items or rule.max_items):
            assert call() is not None
        else:
            with pytest.raises(ValueError, match="cannot be an expression or SQL; fetch"):
                call()
