"""A batch that waits, in the state, until the stream has shown whether its ids are shared."""

from __future__ import annotations

from typing import Any

import msgspec
import numpy as np

from ruletide.model.basket_packing import pack, unpack
from ruletide.model.event import BasketId, Item
from ruletide.model.event_table import BasketRules, EventTable
from ruletide.service.backfill.history_index import columns_as_bytes, columns_from_bytes
from ruletide.windows.batches import EventBatch


class HeldBatch(msgspec.Struct):
    """Readable events with their ingestion times: a record of kind `held`."""

    labels: list[Item]  # of each line
    ids: list[BasketId | None] | None
    columns: dict[str, bytes]
    is_zoned: bool
    rules: dict[str, Any]
    ingestion_times: list[int] | None
    is_trusted: bool
    has_stamps: bool

    @staticmethod
    def of(batch: EventBatch, has_stamps: bool) -> HeldBatch:
        table, times = batch.events, batch.ingestion_times
        return HeldBatch(
            unpack(pack([table.labels[code] for code in table.codes.tolist()])),
            None if table.ids is None else table.ids.tolist(),
            columns_as_bytes(table),
            table.zoned,
            table.rules._replace(other_ids=None)._asdict(),  # the next batch has that function
            None if times is None else times.tolist(),
            batch.is_trusted,
            has_stamps,
        )

    def as_batch(self) -> EventBatch:
        columns = {name: each.copy() for name, each in columns_from_bytes(self.columns).items()}
        columns["codes"] = np.arange(len(self.labels), dtype=np.int32)
        if "times" in columns:
            columns["times"] = columns["times"].view("datetime64[us]")
        ids = None if self.ids is None else np.array(self.ids, object)
        rules = BasketRules(**self.rules)
        table = EventTable(labels=self.labels, ids=ids, zoned=self.is_zoned, rules=rules, **columns)
        times = None if self.ingestion_times is None else np.array(self.ingestion_times, np.int64)
        return EventBatch(table, times, self.is_trusted)
