"""Files for the tests, and the arguments that a command would make of them."""

import re
from dataclasses import fields
from pathlib import Path

import numpy as np
import pytest
import xlsxwriter

from fbeta._io.formats import open_file
from fbeta._io.options import Dialect, ReadOptions
from fbeta._io.reading import read_tables


def save(name, content):
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return name


def workbook(name, **sheets):
    with xlsxwriter.Workbook(name) as book:
        for title, rows in sheets.items():
            sheet = book.add_worksheet(title)
            for at, row in enumerate(rows):
                sheet.write_row(at, 0, row)
    return name


def options(file, truth=None, **flags):
    """A file is a name, or content: bytes, or text with a line break."""
    dialect = {f.name: flags.pop(f.name) for f in fields(Dialect) if f.name in flags}
    return ReadOptions(_name(file, "s.csv"), Dialect(**dialect), _name(truth, "t.csv"), **flags)


def _name(file, default):
    return save(default, file) if isinstance(file, bytes) or "\n" in (file or "") else file


def scores(file, **flags):
    return read_tables(options(file, holds="scores", **flags))


def labelled(file, truth=None, **flags):
    return read_tables(options(file, truth, **flags))


def predictions(file, truth=None, against=None, **flags):
    against = _name(against, "a.csv")
    return read_tables(options(file, truth, holds="predictions", against=against, **flags))


def dense(values):
    return np.asarray(values.toarray() if hasattr(values, "toarray") else values).tolist()


def table(file, **dialect):
    """The cells of a file, before any column has a role."""
    return open_file(_name(file, "s.csv"), Dialect(**dialect))


def refused(message):
    return pytest.raises(ValueError, match=re.escape(message))
