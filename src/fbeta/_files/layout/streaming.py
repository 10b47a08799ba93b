"""Whether to stream a table: decided once, before any of it is loaded."""

import polars as pl

from fbeta._files.layout.layout import Layout, may_be_classes
from fbeta._files.options import ReadOptions

IN_MEMORY_VALUES = 50_000_000


def should_stream(layout: Layout, truth: Layout | None, options: ReadOptions, joined: bool) -> bool:
    """Whether a Parquet table is to be read in pieces. A join or a shuffle is done in memory."""
    width = _values_in_a_row(layout)
    if not options.scheduler and layout.table.height * (width or 1) <= IN_MEMORY_VALUES:
        return False
    needs_pivot = options.wants_matrix and not layout.is_matrix
    obstacles = {
        "a second file": joined,
        "--by, --groups or --presence COL": options.by or options.groups or options.presence,
        "--ignore-index or --none-label": options.ignore_index or options.none_label,
        "exclusive classes": may_be_classes(truth, options) or options.ignore_class,
        "a long table, label lists or maps": width is None or needs_pivot,
    }
    obstacle = next((what for what, present in obstacles.items() if present), None)
    if obstacle and options.scheduler:
        raise ValueError(f"--scheduler cannot be used with {obstacle}, which must fit in memory")
    return obstacle is None


def _values_in_a_row(layout: Layout) -> int | None:
    """Going by the first row; None if rows may differ, as maps and lists of labels do."""
    if not layout.has_nested_cells:
        return len(layout.columns)
    cells = layout.table.head[layout.columns[0]]
    are_numbers = isinstance(cells.dtype, pl.List | pl.Array) and cells.dtype.inner.is_numeric()
    if not are_numbers or layout.entry_labels:
        return None
    if cells[0] is None:
        return 1
    return len(cells[0])
