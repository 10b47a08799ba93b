"""Giving a new file the access rights of the one that it will replace."""

import os
import stat
import sys
from contextlib import suppress
from pathlib import Path

_ACCESS_LIST = "system.posix_acl_access"


def create_like(path: Path, target: Path) -> int:
    """Create `path`, at no moment more open than `target`, and return its descriptor.

    If there is no target, the umask decides, as for any new file.
    """
    flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL | getattr(os, "O_BINARY", 0)
    if sys.platform == "win32" or not target.exists():
        return os.open(path, flags, 0o666)
    status = target.stat()
    descriptor = os.open(path, flags, status.st_mode & stat.S_IRWXU)
    # A file system may have no owners or modes. The file then stays as private as it began.
    with suppress(OSError):
        _share_like(descriptor, target, status)
    return descriptor


def _share_like(descriptor: int, target: Path, status: os.stat_result) -> None:
    with suppress(OSError):  # Only the group's members may.
        os.fchown(descriptor, -1, status.st_gid)
    same_group = os.fstat(descriptor).st_gid == status.st_gid
    if sys.platform == "linux":
        with suppress(OSError):  # There is one only if the folder hands one down.
            os.removexattr(descriptor, _ACCESS_LIST)
        if _has_access_list(target):
            if not same_group:
                return
            os.setxattr(descriptor, _ACCESS_LIST, os.getxattr(target, _ACCESS_LIST))
    mode = status.st_mode & 0o777
    os.fchmod(descriptor, mode if same_group else _for_another_group(mode))
    os.fchown(descriptor, status.st_uid, -1)  # Last, because only root may.


def _has_access_list(path: Path) -> bool:
    try:
        return _ACCESS_LIST in os.listxattr(path)
    except OSError:  # The file system has none.
        return False


def _for_another_group(mode: int) -> int:
    """Anyone but the owner gets only what both the old group and everyone else had."""
    common = (mode >> 3) & mode & 0o7
    return (mode & stat.S_IRWXU) | (common << 3) | common
