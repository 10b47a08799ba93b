"""Where output goes: in the format that its name asks for, and whole or not at all."""

import gzip
import os
import stat
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from fbeta._files.formats.parquet import parquet_files
from fbeta._saved.output import check_writable, writing, writing_to

_FORMATS = {
    **dict.fromkeys(("", ".csv", ".txt"), "csv"),
    **dict.fromkeys((".jsonl", ".ndjson"), "jsonl"),
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
    **{f".{name}": name for name in ("tsv", "json", "xlsx", "npy", "npz")},
}
_TEXT_FORMATS = ("csv", "tsv", "jsonl", "json")


def output_format(name: str) -> str:
    """The format for a file of this name, or for "-"."""
    plain = name.lower().removesuffix(".gz")
    found = _FORMATS.get(Path(plain).suffix)
    if found is None or (plain != name.lower() and found not in _TEXT_FORMATS):
        raise ValueError(
            f"cannot tell the format of {name}: end it in .csv, .tsv, .jsonl or .json (each "
            "also with .gz), or in .parquet, .xlsx, .npy or .npz"
        )
    return found


def names_a_file(name: str) -> bool:
    """Whether this is standard output, or has the suffix of one of the formats."""
    suffix = Path(name.lower().removesuffix(".gz")).suffix
    return name == "-" or (bool(suffix) and suffix in _FORMATS)


def check_output(name: str, inputs: Iterable[str | None]) -> None:
    """Refuse, before any work is done, to write over an input or where no file can be."""
    if name != "-":
        check_writable(name)
    written = _regular_file(name)
    for given in filter(None, inputs):
        if name != "-" and _is_within(name, given):
            raise ValueError(f"{name} is within an input; write somewhere else")
        if written and any(os.path.samestat(written, read) for read in _stats(given)):
            raise ValueError(f"{_shown(name)} is an input; write somewhere else")


def _regular_file(output: str) -> os.stat_result | None:
    """The file that is there already, also if the shell has sent standard output to it."""
    with suppress(OSError):
        status = os.fstat(sys.stdout.fileno()) if output == "-" else Path(output).stat()
        if stat.S_ISREG(status.st_mode):
            return status
    return None


def _is_within(name: str, folder: str) -> bool:
    return Path(folder).is_dir() and Path(folder).resolve() in Path(name).resolve().parents


def _stats(name: str) -> Iterator[os.stat_result]:
    with suppress(OSError):  # Reading will report it.
        if name == "-":
            yield os.fstat(sys.stdin.fileno())
        else:
            yield from (file.stat() for file in parquet_files(name) or [Path(name)])


def _shown(output: str) -> str:
    return "standard output" if output == "-" else output


@contextmanager
def opened(name: str) -> Iterator[IO[bytes]]:
    """Standard output, or a file that appears if the block succeeds; gzipped if named .gz."""
    destination = writing_to(sys.stdout.buffer, _shown(name)) if name == "-" else writing(name)
    with ExitStack() as stack:
        file: Any = stack.enter_context(destination)
        if name.lower().endswith(".gz"):
            file = stack.enter_context(gzip.GzipFile("", "wb", 6, file, mtime=0))
        yield file
