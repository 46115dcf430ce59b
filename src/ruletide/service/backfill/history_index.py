"""The backfilled baskets as they were read, and finding one by its id or by what it holds."""

from __future__ import annotations

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from datetime import UTC, tzinfo
from functools import lru_cache
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from ruletide.model.arrays import Longs
from ruletide.model.event import BasketId, Item
from ruletide.model.event_table import DEFAULT_RULES, BasketRules, EventTable
from ruletide.model.times import DAY, MINUTE, NEVER, SECOND, instant_of_wall, wall_of
from ruletide.service.backfill.history_ids import HistoryIds
from ruletide.windows.basket_lines import BasketLines
from ruletide.windows.history import History

#: Until the stream is past the history, the window knows a backfilled basket by this number plus
#: its index. Its own id may be one that the stream gives to another basket.
_FIRST_PRIVATE_ID = -(1 << 62)
_COLUMN_TYPES = dict.fromkeys(("offsets", "amounts", "customers", "times"), "<i8")
_COLUMN_TYPES |= {"codes": "<i4", "quantities": "<f8", "ops": "u1"}
_N_CACHED_TICKS = 64


class StoredHistory(msgspec.Struct):
    """The baskets that a stream may repeat. Records of kind `history` hold it in chunks.

    A *tick* is the second, minute or day that the history's times were cut to.
    """

    labels: list[Item]
    tags: tuple[str, ...]
    time_tags: tuple[str, ...]
    columns: dict[str, bytes]
    ids: list[BasketId | None]  # empty if they have none
    n_skipped: int  # older baskets, which are not stored
    n_expired: int  # of the stored baskets, the first ones that are too old for the window
    first_time: int  # of all the history; it and the next two are `NEVER` if it has no times
    oldest_time: int  # that the window could hold
    last_time: int
    tick: int
    has_utc_days: bool  # or else its days are those of the window's zone

    @staticmethod
    def of(
        history: History, ids: NDArray[Any] | None, is_timed: bool, zone: tzinfo
    ) -> StoredHistory:
        """Keep what the window holds. For a count window keep all, as sales may have no time."""
        n_skipped, table, times = history.n_expired * is_timed, history.table, history.times
        table = table.take(np.arange(n_skipped, len(table))) if n_skipped else table
        tick, day_zone = _tick_of(times, zone)
        return StoredHistory(
            labels=list(table.labels),
            tags=table.rules.tags,
            time_tags=table.rules.time_tags,
            columns=columns_as_bytes(table),
            ids=[] if ids is None else ids[n_skipped:].tolist(),
            n_skipped=n_skipped,
            n_expired=history.n_expired - n_skipped,
            first_time=NEVER if times is None else times.item(0),
            oldest_time=history.oldest_time,
            last_time=history.last_time,
            tick=tick,
            has_utc_days=day_zone is UTC,
        )


class HistoryIndex:
    """Looks up stored baskets, each of which is known by its index.

    `claims` has those that were found in the stream, each with the id that it has there.
    """

    def __init__(self, stored: StoredHistory, zone: tzinfo) -> None:
        self.stored, self._zone = stored, UTC if stored.has_utc_days else zone
        self.rules = DEFAULT_RULES._replace(tags=stored.tags, time_tags=stored.time_tags)
        self.ids = HistoryIds(stored.ids)
        self.claims: dict[int, BasketId | None] = {}
        columns = columns_from_bytes(stored.columns)
        self._columns, self.n_baskets = columns, len(columns["offsets"]) - 1
        self._times: list[int] = columns["times"].tolist() if self.has_times else []
        self._by_content = lru_cache(_N_CACHED_TICKS)(self._index_tick)
        self._day_end = lru_cache(None)(self._end_of_day)
        #: The start of the last tick, and its end, which is the history's.
        self.last_tick, self.end = NEVER, NEVER
        if self.has_times:
            self.last_tick, self.end = self.tick_around(stored.last_time)
        #: The baskets before `end`. Any others were dated by a wrong clock.
        self.n_until_end = self.between(NEVER, self.end).stop

    @property
    def has_times(self) -> bool:
        return self.stored.first_time != NEVER

    def adopt(self, rules: BasketRules) -> None:
        """Go by a stream's rules. They name only the tags that it has seen, so keep the others."""
        tags = tuple({*self.rules.tags, *rules.tags})
        self.rules = rules._replace(
            tags=tags, time_tags=(*{*self.rules.time_tags, *rules.time_tags},)
        )

    def time_at(self, index: int) -> int:
        return self._times[index] if self._times else NEVER

    def private_id(self, index: int) -> int:
        return _FIRST_PRIVATE_ID + self.stored.n_skipped + index

    def index_of(self, id: BasketId) -> int | None:
        """Return the index of the basket with a private id, or None for any other id."""
        index = id - self.private_id(0) if isinstance(id, int) else -1
        return index if 0 <= index < self.n_baskets else None

    def lines_at(self, index: int) -> BasketLines:
        columns, labels = self._columns, self.stored.labels
        lines = slice(columns["offsets"].item(index), columns["offsets"].item(index + 1))
        return BasketLines.of(
            [labels[code] for code in columns["codes"][lines].tolist()],
            columns["amounts"][lines].tolist() if "amounts" in columns else None,
            columns["customers"].item(index) if "customers" in columns else None,
            columns["quantities"][lines].tolist() if "quantities" in columns else None,
            self.rules,
        )

    def items_of(self, lines: BasketLines) -> frozenset[Item]:
        """Return what a basket sold, with its tags but for those that a cut time would change."""
        sold = frozenset(lines.sold or ())
        return (
            sold - {tag for tag, its in lines.tags.items() if its is None} if lines.tags else sold
        )

    def items_at(self, index: int) -> frozenset[Item]:
        return self.items_of(self.lines_at(index))

    def tick_around(self, time: int) -> tuple[int, int]:
        """Return the start and end of the tick that holds a time."""
        tick = self.stored.tick
        if tick < DAY:
            return time // tick * tick, time // tick * tick + tick
        start = instant_of_wall(wall_of(time, self._zone) // DAY * DAY, self._zone)
        return start, self._day_end(start)

    def distance(self, index: int, time: int) -> int:
        """Return how far a time is outside a basket's tick, or 0 if either has no time."""
        if time == NEVER or not self._times:
            return 0
        own, tick = self._times[index], self.stored.tick
        start = own if tick == DAY else own // tick * tick
        end = self._day_end(start) if tick == DAY else start + tick
        return max(0, start - time, time + 1 - end)

    def between(self, start: int, end: int) -> range:
        """Return the baskets that are dated from `start` until before `end`."""
        return range(bisect_right(self._times, start - 1), bisect_right(self._times, end - 1))

    def unclaimed_like(self, lines: BasketLines, time: int) -> int | None:
        """Return an unclaimed basket of that tick with the same items, and values if one has."""
        by_content = self._by_content(self.tick_around(time))
        for key in self._keys(lines):
            found = by_content.get(key, [])
            while found and found[-1] in self.claims:
                found.pop()
            if found:
                return found[-1]
        return None

    def first_unclaimed(
        self, indices: range, fits: Callable[[frozenset[Item]], bool]
    ) -> int | None:
        """Return the first of some baskets that is unclaimed and whose items fit."""
        unclaimed = (index for index in indices if index not in self.claims)
        return next((index for index in unclaimed if fits(self.items_at(index))), None)

    def release(self, index: int) -> None:
        """Give up a claim."""
        del self.claims[index]
        by_content = self._by_content(self.tick_around(self._times[index]))
        for key in self._keys(self.lines_at(index)):
            by_content[key].append(index)

    def _keys(self, lines: BasketLines) -> Iterator[Hashable]:
        items, amounts = self.items_of(lines), lines.amounts or {}
        if amounts or lines.customer:
            yield lines.customer or 0, frozenset((item, amounts.get(item, 0)) for item in items)
        yield items

    def _index_tick(self, tick: tuple[int, int]) -> dict[Hashable, list[int]]:
        by_content = defaultdict(list)
        for index in reversed(self.between(*tick)):
            for key in self._keys(self.lines_at(index)):
                by_content[key].append(index)
        return by_content

    def _end_of_day(self, start: int) -> int:
        return instant_of_wall(wall_of(start, self._zone) + DAY, self._zone)


def columns_as_bytes(table: EventTable) -> dict[str, bytes]:
    """Return the columns of numbers that a table has, as they are stored."""
    return {
        name: np.asarray(column).astype(type).tobytes()
        for name, type in _COLUMN_TYPES.items()
        if (column := getattr(table, name)) is not None
    }


def columns_from_bytes(stored: dict[str, bytes]) -> dict[str, Any]:
    return {name: np.frombuffer(data, _COLUMN_TYPES[name]) for name, data in stored.items()}


def private_ids(n_baskets: int) -> NDArray[Any]:
    """Return the ids under which a history's baskets are fed."""
    return (np.arange(n_baskets) + _FIRST_PRIVATE_ID).astype(object)


def _tick_of(times: Longs | None, zone: tzinfo) -> tuple[int, tzinfo]:
    """Return what some times seem to have been cut to, and if to days, in which zone."""
    if times is None or (times % MINUTE).any():
        return SECOND, zone
    distinct = np.unique(times).tolist()
    for each in zone, UTC:
        if all(wall_of(time, each) % DAY == 0 for time in distinct):
            return DAY, each
    return MINUTE, zone
