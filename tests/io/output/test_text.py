"""Values that JSON has no type for."""

import json
from decimal import Decimal
from pathlib import Path

import polars as pl

from fbeta._io.output_files import write_json


def test_a_decimal_keeps_every_digit():
    digits = "12345678901234567890.25"
    write_json("out.jsonl", [pl.DataFrame({"id": [Decimal(digits)]})])
    assert json.loads(Path("out.jsonl").read_text()) == {"id": digits}
