"""Numba's cache of compiled kernels, made safe to lose: any fault in it means compiling again."""

import pickle
import zlib
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from numba.core.caching import FunctionCache, IndexDataCacheFile


class KernelCache(FunctionCache):  # type: ignore[misc]
    """The cache of one kernel. Making it raises RuntimeError if no folder can be written.

    Numba notices a change to the kernel's own file. This also watches those of its `callees`.
    """

    def __init__(self, function: object, callees: Iterable[str] = ()) -> None:
        super().__init__(function)
        stamp = self._impl.locator.get_source_stamp(), sorted(map(_checksum, callees))
        self._cache_file = _CheckedFiles(self.cache_path, self._impl.filename_base, stamp)

    def save_overload(self, signature: object, compiled: object) -> None:
        """Save if the disk allows it: the kernel is compiled, and works either way."""
        with suppress(OSError):
            super().save_overload(signature, compiled)


def _checksum(file: str) -> int:
    with suppress(OSError):  # A zipped or frozen package has no files, and does not change.
        return zlib.crc32(Path(file).read_bytes())
    return 0


class _CheckedFiles(IndexDataCacheFile):  # type: ignore[misc]
    """Entries that carry a checksum, and say what they were compiled for.

    Damaged machine code would crash the process. And Numba writes its index first, so after a
    failed write the index points at whichever older entry had the same file name.
    """

    def save(self, key: object, compiled: object) -> None:
        entry = self._dump((self._identity(key), compiled))
        super().save(key, (zlib.crc32(entry), entry))

    def load(self, key: object) -> Any:
        with suppress(Exception):  # Unpickling a damaged file can raise anything.
            checksum, entry = super().load(key)
            if checksum == zlib.crc32(entry):
                identity, compiled = pickle.loads(entry)
                if identity == self._identity(key):
                    return compiled
        return None

    def _load_index(self) -> dict[object, str]:
        with suppress(Exception):
            index = super()._load_index()
            file_names = {self._data_name(number + 1) for number in range(len(index))}
            if set(index.values()) == file_names:
                return dict(index)
        return {}

    def _identity(self, key: object) -> tuple[object, ...]:
        return self._version, self._source_stamp, key
