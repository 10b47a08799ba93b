"""Where output goes: in the format that its name asks for, and whole or not at all."""

import glob
import gzip
import os
import stat
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from fbeta._core.output import check_writable, writing, writing_to

_FORMATS = {
    "": "csv",
    ".csv": "csv",
    ".txt": "csv",
    ".tsv": "tsv",
    ".json": "json",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".parquet": "parquet",
    ".pq": "parquet",
    ".xlsx": "xlsx",
    ".npy": "npy",
    ".npz": "npz",
}
_TEXT_FORMATS = ("csv", "tsv", "jsonl", "json")


@dataclass(frozen=True)
class Output:
    """Where a decision goes, and whether as label lists."""

    name: str
    lists: bool = False
    list_separator: str | None = None
    lists_column: str | None = None
    none_label: str | None = None

    @property
    def format(self) -> str:
        return output_format(self.name)

    @property
    def is_delimited(self) -> bool:
        return self.format in ("csv", "tsv")

    @property
    def is_json(self) -> bool:
        return self.format in ("json", "jsonl")

    @property
    def is_array(self) -> bool:
        return self.format in ("npy", "npz")

    def check(self, inputs: list[str | None]) -> None:
        """Refuse, before any work, what cannot be written."""
        check_output(self.name, inputs)
        if self.is_array and self.lists:
            raise ValueError(f"--lists is a table, which {self.name} cannot hold")
        if self.none_label is not None and not self.lists:
            raise ValueError("--none-label is written in lists: pass --lists too")


def output_format(name: str) -> str:
    """The format for a file of this name, or for "-"."""
    found = _FORMATS.get(_suffix(name))
    if found is None or (_is_gzip(name) and found not in _TEXT_FORMATS):
        raise ValueError(
            f"cannot tell the format of {name}: end it in .csv, .tsv, .jsonl or .json (each "
            "also with .gz), or in .parquet, .xlsx, .npy or .npz"
        )
    return found


def names_a_file(name: str) -> bool:
    """Whether this is standard output, or has the suffix of one of the formats."""
    suffix = _suffix(name)
    return name == "-" or (suffix != "" and suffix in _FORMATS)


def _suffix(name: str) -> str:
    return Path(name.lower().removesuffix(".gz")).suffix


def _is_gzip(name: str) -> bool:
    return name.lower().endswith(".gz")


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
    written = {}
    for name in outputs:
        # Writing resolves the path first, which makes "absent/../input" an input too.
        if inode := _inode(sys.stdout if name == "-" else os.path.realpath(name)):
            written[inode] = "standard output" if name == "-" else name
    if not written:
        return
    for given in inputs:
        files = [sys.stdin] if given == "-" else _files_of(given)
        for inode in map(_inode, files):
            if inode in written:
                raise ValueError(f"{written[inode]} is an input; write somewhere else")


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
        if _is_gzip(name):
            file = stack.enter_context(gzip.GzipFile("", "wb", 6, file, mtime=0))
        yield file
