from .distinct_rows import DistinctRows
from .engine_cells import EngineCells
from .lazy_table import LazyTable, refuse_lazy
from .named_columns import is_in_engine, read_columns

__all__ = [
    "DistinctRows",
    "EngineCells",
    "LazyTable",
    "is_in_engine",
    "read_columns",
    "refuse_lazy",
]
