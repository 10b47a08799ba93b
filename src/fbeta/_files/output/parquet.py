"""Rows out, as Parquet."""

import io
import tempfile
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, islice
from pathlib import Path
from typing import IO

import polars as pl

from fbeta._saved.output import is_stream, naming_errors
from fbeta._saved.scratch import scratch_folder


def write_parquet(name: str, file: IO[bytes], batches: Iterable[pl.DataFrame]) -> None:
    """Write rows to `file`, which the user knows as `name`."""
    remaining = iter(batches)
    first = list(islice(remaining, 2))
    try:
        if len(first) == 1:
            first[0].write_parquet(file)
        else:
            _merge_parquet(name, file, chain(first, remaining))
    except pl.exceptions.PolarsError as error:
        reason = str(error).partition("\n")[0]
        raise ValueError(f"cannot write {name}: {reason}") from None


def _merge_parquet(name: str, file: IO[bytes], batches: Iterable[pl.DataFrame]) -> None:
    """Polars cannot append to a file, so it merges parts, in bounded memory."""
    # The output's own disk is the one that is known to have room.
    parent = Path(tempfile.gettempdir()) if is_stream(name) else Path(name).resolve().parent
    with scratch_folder(parent) as folder:
        parts: list[Path] = []
        for batch in batches:
            content = io.BytesIO()
            batch.write_parquet(content, compression="lz4")
            parts.append(folder / f"{len(parts)}.parquet")
            with naming_errors(name):
                parts[-1].write_bytes(content.getbuffer())
        merged = pl.scan_parquet(parts, glob=False, hive_partitioning=False)
        # Python handles signals in the main thread, and not while that is inside Polars.
        with ThreadPoolExecutor(1) as pool:
            pool.submit(merged.sink_parquet, file).result()
