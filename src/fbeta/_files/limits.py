"""What no real input comes near. docs/formats.md states them."""

COLUMNS = 100_000
LINE_BYTES = 1 << 26
LABELS = 50_000_000
ARRAY_BYTES = 1 << 35
SHEET_CELLS = 200_000_000
# Compressed text may grow to this many bytes, or by this factor if that is more.
EXPANDED_BYTES = 1 << 28
EXPANSION = 250


def check_limit(name: str, found: int, limit: int, what: str) -> None:
    """Refuse a file that has more of something than its limit."""
    if found > limit:
        raise ValueError(f"{name} is past the limit of {limit:,} {what}")


def check_expansion(name: str, packed: int, expanded: int) -> None:
    """Refuse a decompression bomb."""
    limit = max(EXPANDED_BYTES, EXPANSION * packed)
    check_limit(name, expanded, limit, "bytes when decompressed, for a file of its size")
