"""numba's cache on disk, made safe against damaged files and concurrent writers."""

from __future__ import annotations

import pickle
import zlib
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from numba.core.caching import FunctionCache, IndexDataCacheFile


class CheckedCache(FunctionCache):  # type: ignore[misc]
    """An entry that is damaged, or is another signature's, is compiled and written again."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        stamp = self._impl.locator.get_source_stamp()
        self._cache_file = _CheckedFiles(self.cache_path, self._impl.filename_base, stamp)


class _CheckedFiles(IndexDataCacheFile):  # type: ignore[misc]
    """Each data file holds its own key and a checksum.

    Two processes that compile different signatures at once choose the same name for the data file.
    The index of one can then point to the machine code of the other.
    """

    def save(self, key: object, data: object) -> None:
        entry = self._dump((key, data))
        with suppress(OSError):  # on a full disk, the next process compiles again
            super().save(key, (zlib.crc32(entry), entry))

    def load(self, key: object) -> object:
        with suppress(Exception):  # a damaged pickle can raise anything
            checksum, entry = super().load(key)
            if zlib.crc32(entry) == checksum:
                own_key, data = pickle.loads(entry)
                return data if own_key == key else None
        return None

    def _load_index(self) -> Any:
        with suppress(Exception):
            return super()._load_index()
        return {}
