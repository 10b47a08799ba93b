"""Writing many files, of which none appears until all are whole."""

import glob
import io
import os
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from fbeta._core.output import PathLike, check_writable, naming_errors
from fbeta._core.permissions import create_like
from fbeta._core.scratch import scratch_path, uninterrupted


@contextmanager
def writing_folder(
    path: PathLike, names: Collection[str]
) -> Iterator[Callable[[str, bytes], None]]:
    """A function that writes one of these files. They reach `path` if the block succeeds.

    A name may have folders in it. A folder that exists is never removed: it may be a mount point,
    or have rights of its own.
    """
    target = Path(os.path.realpath(path))
    exists = target.exists()
    if exists:
        _check_replaceable(Path(path), names)
    else:
        check_writable(Path(path))
    with scratch_path(target if exists else target.parent) as scratch:

        def write(name: str, content: bytes) -> None:
            with naming_errors(Path(path, name)):
                (scratch / name).parent.mkdir(parents=True, exist_ok=True)
                raw = io.FileIO(create_like(scratch / name, target / name), "w")
                with io.BufferedWriter(raw) as file:
                    file.write(content)
                    file.flush()
                    os.fsync(raw.fileno())  # Some file systems report a full disk no sooner.

        with naming_errors(path):
            scratch.mkdir()
        yield write
        with naming_errors(path), uninterrupted():
            if exists:
                _swap_in(scratch, target, names)
            else:
                scratch.rename(target)


def _swap_in(scratch: Path, target: Path, names: Collection[str]) -> None:
    """Move the files into `target`, and if one move fails, undo them all.

    Every old file leaves before a new one arrives, so not even a process that is killed outright
    leaves some of each.
    """
    old = [name for name in names if os.path.lexists(target / name)]
    moves = [(target / name, scratch / f".old-{at}") for at, name in enumerate(old)]
    moves += [(scratch / name, target / name) for name in names]
    with ExitStack() as undoing:
        for source, destination in moves:
            destination.parent.mkdir(parents=True, exist_ok=True)
            source.replace(destination)
            undoing.callback(destination.replace, source)
        undoing.pop_all()


def _check_replaceable(folder: Path, names: Collection[str]) -> None:
    """Files of an earlier run that this one did not replace would be taken for its own."""
    if not folder.is_dir():
        raise NotADirectoryError(f"cannot write {folder}: it is not a folder")
    own = {Path(name) for name in names}
    subfolders = {parent for name in own for parent in name.parents}
    for entry in map(Path, glob.iglob("**", root_dir=folder, recursive=True)):  # noqa: PTH207
        if entry in own:
            check_writable(folder / entry)
        elif entry not in subfolders:
            raise FileExistsError(
                f"cannot write {folder}: it holds other files, such as {entry}; "
                "name a new or an empty folder"
            )
