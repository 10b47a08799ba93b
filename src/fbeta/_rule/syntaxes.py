"""How Polars, Narwhals, Spark, DuckDB and SQL spell the few operations that a rule needs.

A library whose expression a user holds has been imported already, so none is imported to find out.
"""

import re
import sys
from collections.abc import Callable, Mapping
from functools import partial
from operator import methodcaller, neg
from typing import Any, NamedTuple, NoReturn, TypeAlias

import numpy as np

from fbeta._core.messages import require
from fbeta._core.types import Data

Expression: TypeAlias = Any

_TINY = 2.0**-900  # Scaling by a power of two is exact.
# How Polars and Narwhals, Spark, and DuckDB print a plain column. Not all can be asked its name.
_PRINTED_COLUMN = re.compile(r"""col\("?(.*?)"?\)|Column<'(.*)'>|"?(.*?)"?""", re.DOTALL)


class EngineSyntax(NamedTuple):
    """What differs between engines. Arithmetic, comparisons and ``&`` are Python's operators."""

    as_double: Callable[[Data], Expression]
    literal: Callable[[Any], Expression]
    is_not_null: Callable[[Expression], Expression]
    negated: Callable[[Expression], Expression]
    abs: Callable[[Expression], Expression]
    exp: Callable[[Expression], Expression]
    greatest: Callable[..., Expression]
    where: Callable[[Expression, Expression, Expression], Expression]


def syntax_of(scores: Data) -> EngineSyntax | None:
    """Return the syntax of an expression, or of a list or a mapping of them; otherwise None."""
    if isinstance(scores, Mapping):
        scores = list(scores.values())
    columns = scores if isinstance(scores, list | tuple) and scores else [scores]
    for module_name, class_name, build in _LIBRARIES:
        module = sys.modules.get(module_name)
        kind = getattr(module, class_name, ())
        if isinstance(columns[0], kind):
            if not all(isinstance(column, kind) for column in columns):
                raise TypeError("the columns in scores must all be expressions of one library")
            return build(module)
    return None


def name_of(column: Expression) -> str:
    """Return the name of a plain column. Any other expression gives some of its text."""
    found = _PRINTED_COLUMN.fullmatch(str(column))
    assert found is not None
    return "".join(found.groups(default=""))


def _polars_like(library: Any) -> EngineSyntax:
    return EngineSyntax(
        as_double=methodcaller("cast", library.Float64),
        # Polars fails to find a common type for integers of very different sizes.
        literal=lambda value: library.lit(value, library.Int64 if type(value) is int else None),
        is_not_null=lambda value: ~value.is_null(),
        negated=lambda value: value * -1,  # Narwhals 2.0 has no unary minus.
        abs=methodcaller("abs"),
        exp=methodcaller("exp"),
        greatest=library.max_horizontal,
        where=lambda test, yes, no: library.when(test).then(yes).otherwise(no),
    )


def _spark(spark: Any) -> EngineSyntax:
    functions = spark.functions
    return EngineSyntax(
        as_double=methodcaller("cast", "double"),
        literal=functions.lit,
        is_not_null=methodcaller("isNotNull"),
        negated=neg,
        abs=functions.abs,
        exp=functions.exp,
        greatest=functions.greatest,
        where=lambda test, yes, no: functions.when(test, yes).otherwise(no),
    )


def _duckdb(duckdb: Any) -> EngineSyntax:
    return EngineSyntax(
        as_double=methodcaller("cast", "double"),
        literal=duckdb.ConstantExpression,
        is_not_null=methodcaller("isnotnull"),
        negated=neg,
        abs=partial(duckdb.FunctionExpression, "abs"),
        exp=partial(duckdb.FunctionExpression, "exp"),
        greatest=partial(duckdb.FunctionExpression, "greatest"),
        where=lambda test, yes, no: duckdb.CaseExpression(test, yes).otherwise(no),
    )


def _refuse_pandas(_: Any) -> NoReturn:
    raise TypeError(
        "predict takes no expression of pandas; pass the column itself, as in "
        "rule.predict(frame['score']), or a frame of the rule's columns"
    )


_LIBRARIES = (
    ("polars", "Expr", _polars_like),
    ("narwhals", "Expr", _polars_like),
    ("pyspark.sql", "Column", _spark),
    ("duckdb", "Expression", _duckdb),
    ("pandas.api.typing", "Expression", _refuse_pandas),
)


class SqlWriter:
    """Builds SQLGlot's trees from the names of columns, and writes them in one dialect."""

    def __init__(self, dialect: str) -> None:
        if not isinstance(dialect, str):
            raise TypeError(f"dialect must be a name, such as 'duckdb', not {dialect!r}")
        sqlglot = require("sqlglot", "sql")
        self._nodes = sqlglot.exp
        self._dialect = sqlglot.Dialect.get_or_raise(dialect)
        self._is_sqlite = self._dialect == "sqlite"
        if self._is_sqlite:  # It would take a misspelt name in double quotes for text.
            self._dialect.IDENTIFIER_START = self._dialect.IDENTIFIER_END = "`"

    @property
    def syntax(self) -> EngineSyntax:
        nodes = self._nodes
        # SQLGlot's own function guards against nulls, at a cost that is quadratic for SQLite.
        greatest = "MAX" if self._is_sqlite else "GREATEST"
        return EngineSyntax(
            as_double=self._column,
            literal=self._literal,
            is_not_null=lambda value: ~value.is_(nodes.null()),
            negated=neg,
            abs=partial(nodes.func, "abs"),
            exp=partial(nodes.func, "exp"),
            greatest=lambda *values: nodes.Anonymous(this=greatest, expressions=list(values)),
            where=lambda test, yes, no: nodes.Case(ifs=[nodes.If(this=test, true=yes)], default=no),
        )

    def text(self, tree: Expression) -> str:
        """Write it in parentheses, so that it keeps its meaning beside any operator."""
        return str(self._nodes.paren(tree).sql(self._dialect))

    def _column(self, name: object) -> Expression:
        if not isinstance(name, str):
            raise TypeError(f"to_sql takes the names of columns, not {name!r}")
        return self._nodes.cast(self._nodes.column(name, quoted=True), "double")

    def _literal(self, value: object) -> Expression:
        if isinstance(value, float):
            return self._double(value)
        if isinstance(value, str) and "${" in value:  # Spark expands variables even within quotes.
            head, tail = value.split("${", 1)
            return self._nodes.DPipe(
                this=self._literal(head + "$"), expression=self._literal("{" + tail)
            )
        return self._nodes.convert(value)

    def _double(self, value: float) -> Expression:
        # Without an exponent, a number is a DECIMAL, which may be rounded to another double.
        digits = np.format_float_scientific(value, trim="0")
        # SQLite may misread the shortest digits in the last bit, and any digits of a tiny number.
        if self._is_sqlite:
            if 0 < abs(value) < _TINY:
                return self._double(value / _TINY) * self._double(_TINY)
            digits = f"{value:.17e}"
        return self._nodes.Literal(this=digits, is_string=False)
