"""`Lines`, the columns of cells that a table or a batch of messages gives the normaliser."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ruletide.ingest.mapping import Fields
from ruletide.ingest.reader_group import SINGLE_READER, ReaderGroup
from ruletide.ingest.table import Report
from ruletide.model.arrays import Bools, Indices

Reading = TypeVar("Reading", bound=str)


class EncodedColumn(NamedTuple):
    """A dictionary-encoded column: line `i` holds `values[codes[i]]`.

    Python looks at each distinct value once, and only NumPy looks at every line. If it `is_number`,
    the source types it so, and its decimal mark is a point.
    """

    values: list[Any]  # texts, but a message's numbers and times may stay what they are
    codes: Indices
    is_number: bool = False

    def mask(self, test: Callable[[str], object]) -> Bools:
        """Return a mask of the lines whose value passes `test`."""
        passes: Bools = np.array([bool(test(value)) for value in self.values], np.bool_)
        return passes[self.codes]

    def filled(self) -> Bools:
        """Return a mask of the lines whose value is not blank."""
        return self.mask(str.strip)


class Lines(ABC):
    """Some sales, with a line for each item of each.

    `settled` has what earlier lines of the same stream have shown, such as the order of a date.
    """

    options: Fields
    report: Report
    settled: dict[str, Any]
    readers: ReaderGroup = SINGLE_READER
    #: The roles whose cells, if they can't be read, are taken for blanks and cost no sale.
    optional: Collection[str] = ()

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def column(self, name: str) -> EncodedColumn:
        """Return the column for a role: quantity, amount or price."""

    @abstractmethod
    def refuse(self, is_bad: Bools, problem: str, quoting: str | None = None) -> None:
        """Refuse some lines. A table raises `InputError`, and a stream rejects their messages.

        `quoting` is a role whose cell opens the message, as in "the time '25:00' ...".
        """

    def best_readings(self, key: str, failures: Mapping[Reading, Bools]) -> list[Reading]:
        """Return those ways to read a column that fail on the fewest lines.

        A stream's earlier lines count too, as `settled` has them under `key`. So the first to show
        a reading settles it, and one odd line can't settle it wrongly for good.
        """
        now = {reading: self.readers.count(failed) for reading, failed in failures.items()}
        before = self.settled.get(key, {})
        so_far = {reading: n + before.get(reading, 0) for reading, n in now.items()}
        if len(set(so_far.values())) > 1:
            self.settled[key] = so_far
        least = min((so_far[reading], n) for reading, n in now.items())
        return [reading for reading, n in now.items() if (so_far[reading], n) == least]

    def settled_reading(self, key: str) -> str | None:
        """Return the way to read a column that has failed least, if any has stood out."""
        failures: dict[str, int] = self.settled.get(key, {})
        return min(failures, key=failures.__getitem__, default=None)
