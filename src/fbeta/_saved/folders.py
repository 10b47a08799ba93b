"""Writing many files, of which none appears until all are whole."""

import io
import os
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from fbeta._saved.output import PathLike, check_writable, naming_errors
from fbeta._saved.permissions import create_like
from fbeta._saved.scratch import scratch_path


@contextmanager
def writing_folder(
    path: PathLike, names: Collection[str]
) -> Iterator[Callable[[str, bytes], None]]:
    """A function that writes one of these files. They reach `path` if the block succeeds.

    A folder that exists is never removed: it may be a mount point, or have rights of its own.
    """
    target = Path(os.path.realpath(path))
    exists = target.exists()
    if exists:
        _check_replaceable(Path(path), names)
    else:
        check_writable(Path(path))
    with scratch_path(target if exists else target.parent) as scratch:
        with naming_errors(path):
            scratch.mkdir()

        def write(name: str, content: bytes) -> None:
            with naming_errors(Path(path, name)):
                raw = io.FileIO(create_like(scratch / name, target / name), "w")
                with io.BufferedWriter(raw) as file:
                    file.write(content)
                    file.flush()
                    os.fsync(raw.fileno())  # Some file systems report a full disk no sooner.

        yield write
        with naming_errors(path):
            if exists:
                for name in names:
                    (scratch / name).replace(target / name)
            else:
                scratch.rename(target)


def _check_replaceable(folder: Path, names: Collection[str]) -> None:
    """Files of an earlier run that this one did not replace would be taken for its own."""
    if not folder.is_dir():
        raise NotADirectoryError(f"cannot write {folder}: it is not a folder")
    present = {entry.name for entry in folder.iterdir() if not entry.name.startswith(".")}
    if others := present.difference(names):
        raise FileExistsError(
            f"cannot write {folder}: it holds other files, such as {min(others)}; "
            "name a new or an empty folder"
        )
    for name in names:
        check_writable(folder / name)
