"""Limits on size that no real input comes near. docs/formats.md states them."""

COLUMNS = 250_000
LINE_BYTES = 1 << 26
NESTING = 200
ARRAY_BYTES = 1 << 35
SHEET_CELLS = 200_000_000
LABELS = 50_000_000

# The limits below grow with a file, so that a small one cannot claim much memory.

# A sparse matrix may declare this many rows or labels, or one for each byte of its file.
SPARSE_LENGTH = 4_000_000
# A table may span this many cells, or a multiple of those that it fills.
SPANNED_CELLS = 4_000_000
SPANNED_PER_FILLED = 250
SPANNED_PER_BYTE = 16
# Parquet stores a run of equal values in a few bytes, however long it is.
PARQUET_ROWS = 10_000_000
PARQUET_ROWS_PER_BYTE = 10_000
# Compressed text may grow to this many bytes, or by this factor if that is more.
EXPANDED_BYTES = 1 << 28
EXPANSION = 250
ARRAY_EXPANSION = 1100  # Just past the most that Deflate can do, which empty masks come near.


def check_limit(name: str, found: int, limit: int, what: str) -> None:
    if found > limit:
        raise ValueError(f"{name} is past the limit of {limit:,} {what}")


def check_columns(name: str, count: int) -> None:
    check_limit(name, count, COLUMNS, "columns")


def check_expansion(name: str, packed: int, expanded: int, factor: int = EXPANSION) -> None:
    """Refuse a decompression bomb."""
    limit = max(EXPANDED_BYTES, factor * packed)
    check_limit(name, expanded, limit, "bytes when decompressed, for a file of its size")


def check_array_bytes(name: str, packed: int, expanded: int) -> None:
    """Refuse arrays that are too large, or far larger than their file."""
    check_limit(name, expanded, ARRAY_BYTES, "bytes of compressed arrays")
    check_expansion(name, packed, expanded, ARRAY_EXPANSION)


def check_sparse_length(name: str, size: int, length: int, what: str) -> None:
    """Refuse a declared number of rows or labels, each of which costs memory even if unused."""
    limit = min(LABELS, max(SPARSE_LENGTH, size))
    check_limit(name, length, limit, f"{what}, for a file of its size: it declares {length:,}")


def check_span(name: str, spanned: int, filled: int, what: str) -> None:
    """Refuse a table that is nearly all gaps, each of which costs as much memory as a value."""
    limit = min(SHEET_CELLS, max(SPANNED_CELLS, SPANNED_PER_FILLED * filled))
    check_limit(name, spanned, limit, what)
