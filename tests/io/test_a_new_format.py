"""A new format takes a test for its files, a reader, and one line in `FORMATS`."""

import polars as pl

from fbeta._io import formats
from fbeta._io.formats.table import FrameTable
from tests.io.helpers import labelled


def read_feather(probe):
    return FrameTable(probe.source.name, pl.read_ipc(probe.source.path), probe.dialect)


def test_a_registered_format_is_read_like_any_other(monkeypatch):
    feather = (formats.begins(b"ARROW1"), read_feather)
    monkeypatch.setattr(formats, "FORMATS", (feather, *formats.FORMATS))
    pl.DataFrame({"label": ["yes", "no"], "score": [0.9, 0.2]}).write_ipc("s.feather")
    data = labelled("s.feather")
    assert data.values.tolist() == [0.9, 0.2]
    assert data.truth.tolist() == [True, False]
