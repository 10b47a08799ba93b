"""A call's columns in a lazy frame, and the grouped queries that its engine answers."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, NoReturn, TypeAlias

import narwhals as nw
import numpy as np
from narwhals.dtypes import DType

from fbeta._core.messages import argument, listing
from fbeta._core.sets import Grid
from fbeta._core.types import Array, Bools, Data, Floats, Ints
from fbeta._data.arguments import Arguments
from fbeta._data.backends import open_array
from fbeta._data.backends.backend import Predicate
from fbeta._data.backends.dense import Dense
from fbeta._data.checks import HEAVIEST
from fbeta._data.conversion import as_array, as_names, as_numbers, is_missing
from fbeta._data.frames.named_columns import find_columns, find_values, is_name
from fbeta._data.parsing import parse_scores
from fbeta._data.tag_parsing import counts_entities
from fbeta._data.task import LabelledTask
from fbeta._data.truth import existing_items

Query: TypeAlias = nw.LazyFrame[Any]

_MOST_GROUPS = 1 << 20
# Engines limit the depth of a query, which grows with each set in it.
_SETS_A_QUERY = 32
# These keywords need the rows of each set, or of each group, together.
_NEEDING_ROWS = ("axis", "by", "groups", "at_most_one", "min_items", "max_items")


class Groups(NamedTuple):
    """What an engine found in each group of one set's rows."""

    table: nw.DataFrame[Any]
    counts: Ints
    weights: Floats

    def column(self, name: str) -> Array:
        return as_array(self.table[name].to_native(), name)


class _EngineColumn(NamedTuple):
    position: int
    name: str
    dtype: DType


class LazyTable:
    """The truth, the values and the weights that a call names, under plain names of our own.

    A user's names may mean something to an engine, or clash with those of its results.
    """

    def __init__(
        self, data: Data, y_true: Data, values: Data, name: str, arguments: Arguments
    ) -> None:
        _check_keywords(arguments)
        names, frame = _without_names(data)
        dtypes = frame.collect_schema().dtypes()
        columns = [_EngineColumn(at, names[at], dtype) for at, dtype in enumerate(dtypes)]
        truth = [columns[at] for at in find_columns(names, y_true, "y_true")]
        scored = [columns[at] for at in find_values(names, values, name)]
        self.columns = [column.name for column in scored]
        self.name = name
        self.is_matrix = not (is_name(y_true) or is_name(values))
        if len(truth) != len(self.columns):
            refuse_lazy(
                f"{name} with {len(self.columns)} columns beside y_true with {len(truth)}",
                remedy="name a column of truth for each label, or collect exclusive classes",
            )
        if len(truth) > 1 and arguments.average == "binary":
            raise ValueError(
                f"{name} names several labels, so pass {argument('average', 'macro')} (each column "
                f"is a set) or {argument('average', 'micro')} (the whole is)"
            )
        self.arguments = arguments
        self.is_weighted = arguments.sample_weight is not None
        self.dtypes = {column.name: column.dtype for column in scored}

        selected = _numbered("truth", truth) | _numbered("value", scored)
        if self.is_weighted:
            (at,) = find_columns(names, arguments.sample_weight, "sample_weight")
            _check_numbers("sample_weight", {names[at]: dtypes[at]})
            selected["weight"] = nw.nth(at).cast(nw.Float64)
        self.frame: Query = frame.select(**selected)
        self._rows: int | None = None

    def placeholder_task(self) -> LabelledTask:
        """Check a call of labelled scores. One row of zeros stands in for the task's data."""
        _check_numbers("scores", self.dtypes)
        if self.arguments.names_classes:
            refuse_lazy("the scores of exclusive classes")
        # DuckDB sums integers in 128 bits, which NumPy lacks.
        dtypes = {
            name: nw.Int64() if dtype == nw.Int128 else dtype for name, dtype in self.dtypes.items()
        }
        empty = nw.from_dict(dict.fromkeys(dtypes, ()), dtypes, backend="polars")
        scores = np.zeros((1, len(self.columns)), as_numbers(empty.to_native(), "scores").dtype)
        weights = np.ones(1) if self.is_weighted else None
        arguments = self.arguments._replace(sample_weight=weights, ignore_index=None)
        return parse_scores(*self.as_arguments(scores.astype(bool), scores), arguments)

    def items(self, label: int) -> Query:
        """Return the columns "truth", "value" and any "weight" of one label."""
        weight = ["weight"] if self.is_weighted else []
        return self.frame.select(*weight, truth=f"truth{label}", value=f"value{label}")

    def as_arguments(self, truth: Array, values: Array) -> tuple[Data, Data]:
        """Give two matrices with a column a label the form that the call's names describe."""
        if not self.is_matrix:
            return truth[:, 0], values[:, 0]
        return truth, open_array(values, self.name, numeric=False).named(as_names(self.columns))

    def group(self, rows: Query, keys: Sequence[str], **aggregates: nw.Expr) -> Query:
        """Count the rows that share their `keys`, and sum their weights."""
        if not self.is_weighted:
            return rows.group_by(*keys).agg(count=nw.len(), **aggregates)
        weight = nw.col("weight")
        # The upper bound also keeps out NaN, which most engines order above every number.
        is_heavy = (weight > 0) & (weight <= HEAVIEST)
        sign = nw.when(is_heavy).then(1).otherwise(nw.when(weight == 0).then(0).otherwise(-1))
        # An engine's plain sum would drift by more than a tie allows. That of the leading bits is
        # nearly exact, and the drift in the rest is too small to matter.
        leading = without_last_bits(weight, 27)
        parts = rows.with_columns(sign=sign, leading=leading, rest=weight - leading)
        sums = nw.col("leading", "rest").sum()
        return parts.group_by(*keys, "sign").agg(sums, count=nw.len(), **aggregates)

    def fetch(self, queries: Sequence[Query], *, recount: bool = False) -> list[Groups]:
        """Run several results of `group` together. `recount` checks the table's length too."""
        found = []
        for start in range(0, len(queries), _SETS_A_QUERY):
            batch = queries[start : start + _SETS_A_QUERY]
            union = nw.concat([each.with_columns(set=nw.lit(at)) for at, each in enumerate(batch)])
            if recount:
                union = union.join(self.frame.select(rows=nw.len()), how="cross")
            table = union.collect()
            if recount and len(table):
                self.check_length(table["rows"][0])
            found += [self._groups(table.filter(nw.col("set") == at)) for at in range(len(batch))]
        return found

    def fetch_labels(self, queries: Sequence[Query]) -> list[Groups]:
        """Do the same for groups of labels that are unchecked, and so may be very many."""
        found = self.fetch([query.head(_MOST_GROUPS) for query in queries])
        if any(len(groups.counts) == _MOST_GROUPS for groups in found):
            refuse_lazy(
                f"{_MOST_GROUPS:,} or more distinct rows of labels (and for an interval, weights)",
                remedy="check that no column of labels holds scores, or pass a sample of its rows",
            )
        return found

    def check_length(self, rows: int) -> None:
        """Refuse a number of rows that is not the one that earlier queries found."""
        if self._rows not in (None, rows):
            refuse_change()
        self._rows = rows

    def are_real(self, truth: Array) -> Bools:
        """Mark the true labels that are not void."""
        labels = open_array(truth, "y_true", numeric=False)
        exists = existing_items(labels, Grid.whole(truth.shape), self.arguments, sizes=None)
        return np.ones(truth.shape, bool) if exists is None else exists

    def _groups(self, table: nw.DataFrame[Any]) -> Groups:
        counts = table["count"].to_numpy().astype(np.int64)
        if not self.is_weighted:
            return Groups(table, counts, counts.astype(np.float64))
        if bad := counts[table["sign"].to_numpy() < 0].sum():
            raise ValueError(
                "sample_weight must be finite, not negative and at most 1e100, but is missing or "
                f"out of that range for {share_of_items(bad, counts)}"
            )
        return Groups(table, counts, (table["leading"] + table["rest"]).to_numpy())


class CountedLabels(Dense):
    """Labels that each stand for many items. These have no place, so errors give their number."""

    def __init__(self, array: Array, name: str, counts: Ints) -> None:
        super().__init__(array, name)
        self.counts = counts

    @property
    def is_in_memory(self) -> bool:
        """The items that they stand for are not."""
        return False

    def describe(self, name: str, test: Predicate) -> str | None:
        is_faulty = test(self.array) & (self.counts > 0)
        if not is_faulty.any():
            return None
        labels = sorted(set(self.array[is_faulty].tolist()), key=str)
        shown = "null or NaN" if all(map(is_missing, labels)) else listing(labels)
        return f"{name} is {shown} for {share_of_items(self.counts[is_faulty].sum(), self.counts)}"


def share_of_items(some: int, counts: Ints) -> str:
    return f"{some:,} of {counts.sum():,} items"


def without_last_bits(values: nw.Expr, bits: int) -> nw.Expr:
    """Round floats to so many `bits` fewer, by Veltkamp's splitting, which keeps their order.

    This takes only arithmetic that every engine has. The values times ``2**bits`` must be finite.
    """
    stretched = values * (2.0**bits + 1)
    return stretched - (stretched - values)


def refuse_lazy(
    what: str, remedy: str = "collect its columns, or a sample of its rows, into memory first"
) -> NoReturn:
    raise ValueError(f"a lazy frame cannot take {what}; {remedy}")


def refuse_change() -> NoReturn:
    raise ValueError(
        "data changed between two queries; if its table is being written, or its rows are random, "
        "pass a snapshot, a cached frame or a file"
    )


def check_no_entities(arguments: Arguments, *labels: Array) -> None:
    if counts_entities(arguments, *labels):
        refuse_lazy(
            "entities, since its rows have no order",
            remedy=f"collect it, or count tokens with {argument('spans', False)}",
        )


def _check_keywords(arguments: Arguments) -> None:
    if keyword := arguments.first_given(_NEEDING_ROWS):
        refuse_lazy(argument(keyword))
    if arguments.average == "samples":
        refuse_lazy(argument("average", "samples"))
    check_no_entities(arguments)
    if arguments.threads is not None:
        refuse_lazy(argument("threads"), remedy="its engine sets them, so leave it out")
    if not (arguments.sample_weight is None or is_name(arguments.sample_weight)):
        refuse_lazy("an array as sample_weight", remedy="name a column of it")


def _check_numbers(name: str, dtypes: Mapping[str, DType]) -> None:
    for column, dtype in dtypes.items():
        if not _is_number(dtype):
            raise TypeError(f"{name} must hold numbers, but the column {column!r} holds {dtype}")


def _is_number(dtype: DType) -> bool:
    return dtype.is_numeric() or dtype == nw.Boolean


def _without_names(data: Data) -> tuple[list[str], Query]:
    """Return the columns' names, and a frame in which each can be found by its position.

    Narwhals turns a position back into a name. But after a join, DuckDB and Spark may have a name
    twice. They also ignore its case, and may give a meaning to a dot or a star.
    """
    frame = nw.from_native(data)
    native = frame.to_native()
    if frame.implementation.is_duckdb():
        numbered = (f"#{at + 1} AS c{at}" for at in range(len(native.columns)))
        # Straight after a join, a number would count the columns of both its tables.
        renamed = native.project("*").project(", ".join(numbered))
    elif frame.implementation.is_spark_like():
        renamed = native.toDF(*(f"c{at}" for at in range(len(native.columns))))
    else:
        return frame.collect_schema().names(), frame
    return native.columns, nw.from_native(renamed)


def _numbered(role: str, columns: Sequence[_EngineColumn]) -> dict[str, nw.Expr]:
    """Name the columns by their `role` and their label, and give them the one type of a union."""
    dtypes = {column.dtype for column in columns}
    if any(dtype.is_nested() for dtype in dtypes):
        names = listing(column.name for column in columns)
        refuse_lazy(f"lists or structs in {names}", remedy="give each label a column")
    selected = [nw.nth(column.position) for column in columns]
    if len(dtypes) > 1:
        common: DType = nw.String()
        if all(dtype.is_integer() or dtype == nw.Boolean for dtype in dtypes):
            common = nw.Int64()
        elif all(map(_is_number, dtypes)):
            common = nw.Float64()
        selected = [column.cast(common) for column in selected]
    return {f"{role}{label}": column for label, column in enumerate(selected)}
