"""Where output goes: in the format that its name asks for, and whole or not at all."""

import glob
import gzip
import os
import stat
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, Any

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
    given = list(filter(None, inputs))
    if name != "-":
        check_writable(name)
        parents = Path(os.path.realpath(name)).parents
        if any(Path(os.path.realpath(folder)) in parents for folder in given):
            raise ValueError(f"{name} is within an input; write somewhere else")
    refuse_inputs([name], given)


def refuse_inputs(outputs: Iterable[str], inputs: Iterable[str]) -> None:
    """Refuse to write any file that is an input, or that an input folder or glob has.

    Files are compared by their inodes, so it does not matter by which links they were reached.
    """
    # Writing resolves the path first, which makes "absent/../input" an input too.
    written = {_inode(sys.stdout if n == "-" else os.path.realpath(n)): n for n in outputs}
    written.pop(None, None)
    if not written:
        return
    for given in inputs:
        for file in [sys.stdin] if given == "-" else _files_of(given):
            if output := written.get(_inode(file)):
                shown = "standard output" if output == "-" else output
                raise ValueError(f"{shown} is an input; write somewhere else")


def _files_of(name: str) -> Iterator[str]:
    pattern = glob.escape(name) if Path(name).exists() else name
    for each in (pattern, f"{pattern}/**"):
        yield from glob.iglob(each, recursive=True)  # noqa: PTH207


def _inode(file: str | IO[str]) -> tuple[int, int] | None:
    """None for a file that is missing, and for a pipe or a device, which is never replaced."""
    with suppress(OSError):
        status = Path(file).stat() if isinstance(file, str) else os.fstat(file.fileno())
        if stat.S_ISREG(status.st_mode):
            return status.st_dev, status.st_ino
    return None


@contextmanager
def opened(name: str) -> Iterator[IO[bytes]]:
    """Standard output, or a file that appears if the block succeeds; gzipped if named .gz."""
    destination = writing_to(sys.stdout.buffer, "standard output") if name == "-" else writing(name)
    with ExitStack() as stack:
        file: Any = stack.enter_context(destination)
        if name.lower().endswith(".gz"):
            file = stack.enter_context(gzip.GzipFile("", "wb", 6, file, mtime=0))
        yield file
