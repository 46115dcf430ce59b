"""Moving snapshots' arrays to a temporary file, when one batch closes many large windows."""

from __future__ import annotations

import os
import weakref
from collections.abc import Iterator, Mapping
from pathlib import Path
from tempfile import TemporaryFile
from threading import Lock
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ruletide.results.packed import PackedSnapshot


class SpillFile:
    """It has no name, and goes when the last snapshot in it does. Any thread may read it."""

    def __init__(self, folder: Path | None) -> None:
        self._file = TemporaryFile(dir=folder)  # noqa: SIM115
        self._lock = Lock()
        weakref.finalize(self, self._file.close)

    def add(self, packed: PackedSnapshot) -> PackedSnapshot:
        """The same snapshot, which reads each array from the file whenever it is needed."""
        places = {}
        with self._lock:
            for name, array in packed.arrays.items():
                places[name] = self._file.seek(0, os.SEEK_END)
                np.save(self._file, array)
        return packed._replace(arrays=_SpilledArrays(self, places))

    def read(self, place: int) -> NDArray[Any]:
        with self._lock:
            self._file.seek(place)
            array: NDArray[Any] = np.load(self._file)
        return array


class _SpilledArrays(Mapping[str, NDArray[Any]]):
    def __init__(self, file: SpillFile, places: dict[str, int]) -> None:
        self._file, self._places = file, places

    def __getitem__(self, name: str) -> NDArray[Any]:
        return self._file.read(self._places[name])

    def __iter__(self) -> Iterator[str]:
        return iter(self._places)

    def __len__(self) -> int:
        return len(self._places)
