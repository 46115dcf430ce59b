"""`ReceiptList`: the baskets behind a result, as a sequence that prints and exports as a table."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

from ruletide.model.event import Item
from ruletide.model.receipt import Receipt
from ruletide.results.record_list import ColumnType, RecordList

if TYPE_CHECKING:
    from rich.console import Group


class ReceiptList(RecordList[Receipt]):
    """An immutable sequence of `Receipt`, the oldest first.

    It prints as a table. Its exports have the columns `id`, `time`, `items` and `amount`, which is
    the whole receipt's. The ids are ints there if all are, and otherwise text.

    >>> import ruletide
    >>> miner = ruletide.Miner()
    >>> miner.add(["tea", "jam"], id="r1", amounts=[2.1, 3])
    >>> print(miner.baskets("tea"))
    1 basket
    id  amount  items
    r1    5.10  tea, jam
    """

    def __init__(
        self, receipts: Iterable[Receipt], asked: Iterable[Iterable[Item]], notes: Iterable[str]
    ) -> None:
        """Internal: users get one from `Miner.baskets`."""
        super().__init__(receipts)
        self._asked = {label for labels in asked for label in labels}
        #: Such as that no basket holds an item.
        self.notes = tuple(notes)

    @cached_property
    def _COLUMNS(self) -> Mapping[str, ColumnType]:  # type: ignore[override]
        ids = [each.id for each in self._records if each.id is not None]
        are_ints = ids and all(isinstance(id, int) and id < 2**63 for id in ids)
        columns = {"id": ColumnType(int if are_ints else str, True), "time": ColumnType(object)}
        return columns | {"items": ColumnType(tuple), "amount": ColumnType(float, True)}

    def _cells(self, record: Receipt) -> Mapping[str, Any]:
        id = record.id if record.id is None or self._COLUMNS["id"].type is int else str(record.id)
        return {"id": id, "time": record.time, "items": record.items, "amount": record.amount}

    def __rich__(self) -> Group:
        from ruletide.results.receipt_display import receipts_table  # here, since it loads rich

        return receipts_table(self._records, self._asked, self.notes)
