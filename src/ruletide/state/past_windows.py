"""Stores the windows that have closed, which later ones are tested against."""

from __future__ import annotations

from collections.abc import Iterable

import msgspec
import numpy as np

from ruletide.engine.tree.dictionary import Dictionary
from ruletide.model.amounts import BasketValues
from ruletide.model.arrays import Longs, Rows
from ruletide.model.tuning import tuning
from ruletide.state.database import StateDatabase
from ruletide.state.records import StoredItems
from ruletide.windows.basket_copy import BasketCopy

_KIND = "past"


class _PastBaskets(msgspec.Struct):
    """Some baskets of a closed window. The arrays are int64."""

    items: StoredItems
    keys: bytes
    amounts: bytes | None
    customers: bytes | None


def write_past(database: StateDatabase, copies: Iterable[BasketCopy]) -> None:
    database.delete(_KIND)
    for copy in copies:
        # An empty copy has a record too, since it shows that its window was kept.
        for start in range(0, len(copy.keys) or 1, tuning.segment_baskets):
            stop = start + tuning.segment_baskets
            rows, amounts, customers = copy.columns(start, stop)
            items, keys = StoredItems.of(rows, copy.dictionary), copy.keys[start:stop]
            record = _PastBaskets(items, _packed(keys) or b"", _packed(amounts), _packed(customers))
            database.put(_KIND, record)


def read_past(database: StateDatabase) -> tuple[BasketCopy, ...]:
    """Return the baskets that `write_past` stored, as one copy or none."""
    if not (records := [record for _, record in database.get(_KIND, _PastBaskets)]):
        return ()
    dictionary = Dictionary()
    blocks = [record.items.rows(dictionary) for record in records]
    keys = np.frombuffer(b"".join(record.keys for record in records), "<i8")
    amounts = _joined([each.amounts for each in records], [len(each.values) for each in blocks])
    customers = _joined([each.customers for each in records], [each.n for each in blocks])

    def values() -> BasketValues:
        return BasketValues(Rows.concatenate(blocks), amounts, customers)

    has_values = amounts is not None or customers is not None
    return (BasketCopy(keys, blocks, dictionary, values if has_values else None),)


def _packed(numbers: Longs | None) -> bytes | None:
    return None if numbers is None else numbers.astype("<i8").tobytes()


def _joined(parts: list[bytes | None], lengths: list[int]) -> Longs | None:
    """Return a column from its parts. One that is missing has zeros: no money, or no customer."""
    if all(part is None for part in parts):
        return None
    whole = b"".join(part or bytes(8 * n) for part, n in zip(parts, lengths, strict=True))
    return np.frombuffer(whole, "<i8").astype(np.int64)
