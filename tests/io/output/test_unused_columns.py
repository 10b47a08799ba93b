"""A column that cannot be read matters only where it is used or copied."""

from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from fbeta._io.output_files import Output
from fbeta._io.writing import write_decision
from tests.io.helpers import scores


def beside_long_decimals(**columns):
    unreadable = pa.array([Decimal("1.5")] * 3, pa.decimal256(50, 2))
    pq.write_table(pa.table(columns | {"x": unreadable}), "s.parquet")
    return "s.parquet"


@pytest.mark.parametrize(
    ("columns", "values"),
    [
        ({"score": [0.25, 0.5, 0.75]}, [0.25, 0.5, 0.75]),
        ({"score": ["1", "9007199254740992", "2.5"]}, [1, 2**53, 2.5]),
        ({"score": [0.9, 0.1, 0.2], "notes": pa.nulls(3, pa.string())}, [0.9, 0.1, 0.2]),
    ],
    ids=["like a total", "long whole number", "empty column"],
)
def test_checks_read_only_what_they_need(columns, values):
    assert scores(beside_long_decimals(**columns)).values.tolist() == values


def test_a_total_is_still_found():
    with pytest.raises(ValueError, match=r"row 3, column 'score': 0\.75 is a total"):
        scores(beside_long_decimals(id=["a", "b", "Total"], score=[0.25, 0.5, 0.75]))


@pytest.mark.parametrize("ids", [{"id": ["0", "1", "2"]}, {}])
def test_lists_copy_only_the_ids(ids):
    name = beside_long_decimals(**ids, prob_a=[0.9, 0.1, 0.6], prob_b=[0.8, 0.7, 0.1])
    data = scores(name, average="samples")
    write_decision(data, data.values > 0.5, Output("o.csv", lists=True))
    assert Path("o.csv").read_text() == "id,labels\n0,a b\n1,b\n2,a\n"
